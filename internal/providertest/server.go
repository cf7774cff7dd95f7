// Package providertest is a scripted model provider for tests. It listens on
// loopback, speaks Chat Completions, Responses and Anthropic Messages, and is
// as strict about a conversation's history as the strictest real provider.
//
//	p := providertest.New(t,
//		providertest.Run("go test ./..."),
//		providertest.Use("read_file", `{"path":"main.go"}`),
//		providertest.Say("Done."))
//	config := p.Config(providertest.Chat)
//	...
//	result := p.Wait(2).LastResult()
//
// A request that the provider rejects, or that arrives after the script has
// run out, fails the test.
package providertest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// API names a wire protocol, as the api key of a backend does.
type API string

// The protocols that a Server speaks.
const (
	Chat      API = "openai-chat"
	Responses API = "openai-responses"
	Anthropic API = "anthropic"
)

// APIs lists every protocol, for tests that run on each.
func APIs() []API { return []API{Chat, Responses, Anthropic} }

// Model is the model that Config names.
const Model = "test-model"

const patience = 60 * time.Second

// dialect is what differs between the protocols.
type dialect struct {
	api    API
	parse  func(*Request) error
	stream func(*Request, Reply) stream
	fail   func(Failure) object
}

// Server is a running provider. Its methods are safe for concurrent use.
type Server struct {
	// URL is the server's root, without a path.
	URL string
	// AnyOrder lets a user message follow another, or a result.
	AnyOrder atomic.Bool

	t       testing.TB
	respond func(*Request) Reply
	closing chan struct{}

	mu          sync.Mutex
	script      []Reply
	requests    []*Request
	arrived     chan struct{} // closed and replaced at each request
	rejections  []string
	connections int
	thoughts    thoughts
}

// New starts a provider that gives the replies in order, one a request.
func New(t testing.TB, replies ...Reply) *Server {
	s := NewFunc(t, nil)
	s.Enqueue(replies...)
	return s
}

// NewFunc starts a provider that asks respond for each reply, once any
// enqueued replies are used up. Calls to respond may overlap, and may block.
func NewFunc(t testing.TB, respond func(*Request) Reply) *Server {
	s := &Server{t: t, respond: respond, closing: make(chan struct{}), arrived: make(chan struct{})}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", s.handler(dialect{Chat, parseChat, streamChat, openAIError}))
	mux.Handle("POST /v1/responses", s.handler(dialect{Responses, parseResponses, streamResponses, openAIError}))
	mux.Handle("POST /v1/messages", s.handler(dialect{Anthropic, parseAnthropic, streamAnthropic, anthropicError}))
	srv := httptest.NewUnstartedServer(mux)
	srv.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.connections++
		}
	}
	srv.Start()
	s.URL = srv.URL
	t.Cleanup(func() {
		close(s.closing)
		srv.CloseClientConnections()
		srv.Close()
		for _, reason := range s.TakeRejections() {
			t.Errorf("the provider rejected %s", reason)
		}
	})
	return s
}

// BaseURL is the base_url of a backend that speaks api to this server.
func (s *Server) BaseURL(api API) string {
	if api == Anthropic {
		return s.URL
	}
	return s.URL + "/v1"
}

// Config returns a [backends.main] table for this server. Lines appended to it
// belong to that table.
func (s *Server) Config(api API) string { return s.NamedConfig("main", api) }

// NamedConfig is Config for a backend of any name.
func (s *Server) NamedConfig(name string, api API) string {
	return fmt.Sprintf("[backends.%s]\napi = %q\nbase_url = %q\nmodel = %q\n", name, api, s.BaseURL(api), Model)
}

// Enqueue adds replies to the end of the script.
func (s *Server) Enqueue(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, replies...)
}

// Requests returns the requests so far in order of arrival, rejected ones too.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Count returns the number of requests so far.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.requests)
}

// Last returns the latest request, waiting for the first if there is none.
func (s *Server) Last() *Request {
	s.t.Helper()
	return s.Wait(max(1, s.Count()))
}

// Wait returns the nth request, counting from 1, once it has arrived. It must
// be called from the test's goroutine.
func (s *Server) Wait(n int) *Request {
	s.t.Helper()
	deadline := time.After(patience)
	for {
		s.mu.Lock()
		requests, arrived := s.requests, s.arrived
		s.mu.Unlock()
		if len(requests) >= n {
			return requests[n-1]
		}
		select {
		case <-arrived:
		case <-deadline:
			s.t.Fatalf("waited %v for model request %d; %d arrived", patience, n, len(requests))
		}
	}
}

// Connections returns the number of connections accepted so far.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections
}

// TakeRejections returns why requests were rejected. Those it has returned no
// longer fail the test.
func (s *Server) TakeRejections() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.rejections
	s.rejections = nil
	return taken
}

func (s *Server) handler(d dialect) http.HandlerFunc {
	return func(w http.ResponseWriter, hr *http.Request) {
		body, err := io.ReadAll(hr.Body)
		if err != nil {
			return // the client left mid-request
		}
		r := &Request{API: d.api, Header: hr.Header, Body: body, Gone: hr.Context().Done()}
		invalid := d.parse(r)
		if invalid == nil {
			invalid = r.validate()
		}
		if invalid == nil && !s.AnyOrder.Load() {
			invalid = alternates(r.sent)
		}
		r.Messages = slices.DeleteFunc(slices.Clone(r.sent), func(m Message) bool { return m.Role == Assistant && m.Text == StandIn })
		reply, scripted := s.admit(r, invalid)
		if !scripted {
			reply = s.respond(r)
		}
		reply = reply.completed(r)
		s.thoughts.remember(r, reply)
		x := exchange{w: w, gone: r.Gone, closing: s.closing}
		x.answer(d, r, reply)
	}
}

// admit records a request, and returns its reply unless that is left to the
// respond function.
func (s *Server) admit(r *Request, invalid error) (reply Reply, scripted bool) {
	if invalid == nil {
		invalid = s.thoughts.check(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r)
	r.N = len(s.requests)
	close(s.arrived)
	s.arrived = make(chan struct{})

	if invalid == nil && len(s.script) == 0 && s.respond == nil {
		invalid = errors.New("the script has no reply left")
	}
	switch {
	case invalid != nil:
		s.rejections = append(s.rejections, fmt.Sprintf("request %d (%s): %v", r.N, r.API, invalid))
		return Fail(http.StatusBadRequest, invalid.Error()), true
	case len(s.script) > 0:
		reply, s.script = s.script[0], s.script[1:]
		return reply, true
	}
	return Reply{}, false
}
