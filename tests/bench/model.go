package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"
)

// model is a provider that costs as little as it can: unlike the strict one of
// the tests, it never parses a request. It finds a job's number in the text.
type model struct {
	server *httptest.Server

	mu   sync.Mutex
	jobs map[int]*job
	last int
}

const (
	marker        = "bench-job-"
	bytesPerToken = 4
)

// A job is the script of a conversation, and the record of how it went. Each
// turn is some replies with calls and then a final text.
type job struct {
	steps int
	// calls gives the calls of the job's nth step, from 1. The default is one
	// shell command that appends n to a file.
	calls func(n int) []call
	// before runs when a request has arrived, and may block.
	before func(step int, request *http.Request)
	// keep says to keep the requests' bodies.
	keep bool

	id        int
	mu        sync.Mutex
	step, ran int
	exchanges []exchange
}

// A call names a tool of Reins. For a peer, only shell commands are scripted.
type call struct {
	tool string
	args map[string]string
}

func shell(command string) call { return call{"run_command", map[string]string{"command": command}} }

// An exchange is one request and its reply.
type exchange struct {
	step             int // replies so far in its turn
	arrived, replied time.Time
	body             []byte
}

func newModel() *model {
	m := &model{jobs: map[int]*job{}}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", m.handler(chatStream(ownCall)))
	mux.Handle("POST /grok/v1/chat/completions", m.handler(chatStream(grokCall)))
	mux.Handle("POST /v1/responses", m.handler(responsesStream(codexCall)))
	mux.Handle("POST /own/v1/responses", m.handler(responsesStream(ownCall)))
	mux.Handle("POST /own/v1/messages", m.handler(messagesStream))
	m.server = httptest.NewServer(mux)
	return m
}

func (m *model) url() string { return m.server.URL + "/v1" }

func (m *model) grokURL() string { return m.server.URL + "/grok/v1" }

// backend returns the settings by which Reins reaches the model over an API.
func (m *model) backend(api string) string {
	url := m.server.URL + "/own/v1"
	if api == "openai-chat" {
		url = m.url()
	}
	return fmt.Sprintf("api = %q\nbase_url = %q\n", api, url)
}

func (m *model) close() {
	m.server.CloseClientConnections()
	m.server.Close()
}

func (m *model) add(j *job) *job {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last++
	j.id, m.jobs[m.last] = m.last, j
	return j
}

func (m *model) forget(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.jobs, j.id)
}

// find returns the job that a request mentions last.
func (m *model) find(body []byte) *job {
	var after []byte
	for rest, found := body, true; found; {
		if _, rest, found = bytes.Cut(rest, []byte(marker)); found {
			after = rest
		}
	}
	number, _, _ := bytes.Cut(after, []byte("."))
	id, _ := strconv.Atoi(string(number))
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.jobs[id]
}

func (j *job) prompt() string { return fmt.Sprintf("Carry out %s%d.", marker, j.id) }

// A reply is calls or else text.
type reply struct {
	id     string
	text   string
	calls  []call
	tokens int
}

func (m *model) handler(stream func(reply) []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
		_, err := body.ReadFrom(r.Body)
		x := exchange{arrived: time.Now()}
		j := m.find(body.Bytes())
		if err != nil || j == nil {
			http.Error(w, "the request names no job", http.StatusBadRequest)
			return
		}
		if j.keep {
			x.body = body.Bytes()
		}
		var answer reply
		x.step, answer = j.next(bytes.Contains(body.Bytes(), []byte(`"tool_choice":"none"`)))
		answer.tokens = body.Len() / bytesPerToken
		if j.before != nil {
			j.before(x.step, r)
		}
		events := stream(answer)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Content-Length", strconv.Itoa(len(events)))
		// Taken before the write, after which the client may well run first.
		x.replied = time.Now()
		j.mu.Lock()
		j.exchanges = append(j.exchanges, x)
		j.mu.Unlock()
		_, _ = w.Write(events)
		_ = http.NewResponseController(w).Flush()
	}
}

func (j *job) next(summary bool) (step int, r reply) {
	j.mu.Lock()
	defer j.mu.Unlock()
	step, r.id = j.step, fmt.Sprintf("%d_%d", j.id, len(j.exchanges))
	switch {
	case summary:
		r.text = j.prompt()
	case j.step == j.steps:
		j.step, r.text = 0, "Done."
	default:
		j.step, j.ran = j.step+1, j.ran+1
		if r.calls = []call{shell(fmt.Sprintf("echo %d >> %s", j.ran, proofFile))}; j.calls != nil {
			r.calls = j.calls(j.ran)
		}
	}
	return step, r
}

// proofFile is where the default commands show that they ran.
const proofFile = "steps.txt"

func (j *job) record() []exchange {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.exchanges)
}

// gaps returns the milliseconds from each reply to the next request: within
// turns, and from the end of one turn to the start of the next.
func (j *job) gaps() (steps, turns []float64) {
	record := j.record()
	for i := 1; i < len(record); i++ {
		if gap := ms(record[i].arrived.Sub(record[i-1].replied)); record[i].step > 0 {
			steps = append(steps, gap)
		} else {
			turns = append(turns, gap)
		}
	}
	return steps, turns
}

// firstRequest returns the milliseconds from start to the job's first request.
func (j *job) firstRequest(start time.Time) (float64, error) {
	record := j.record()
	if len(record) == 0 {
		return 0, fmt.Errorf("job %d never reached the model", j.id)
	}
	return ms(record[0].arrived.Sub(start)), nil
}
