package tests

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reins/reins/tests/harness"
)

// mcpWireArgument makes the test binary an mcpWire on its standard streams.
const mcpWireArgument = "mcp-wire"

// An mcpQuirk is how a server takes the opening of a session.
type mcpQuirk string

const (
	mcpRefuses    mcpQuirk = "refuses"      // older: answers server/discover with an error
	mcpExits      mcpQuirk = "exits"        // older: exits on it, or drops the connection
	mcpIgnores    mcpQuirk = "ignores"      // older: never answers it
	mcpWedges     mcpQuirk = "wedges"       // older: never answers anything after it, or over HTTP answers 202
	mcpGarbles    mcpQuirk = "garbles"      // older: answers it with no id
	mcpNewer      mcpQuirk = "newer"        // knows no initialize
	mcpNewerSlow  mcpQuirk = "newer-slow"   // and is slow to answer server/discover
	mcpSlowToRead mcpQuirk = "slow-to-read" // older, and slow to start
)

// mcpLong outlasts the patience of Reins with a silent server.
const mcpLong = 4 * time.Second

// An mcpWire is a server with no SDK, so that it can say what no SDK would. Its tools:
//
//	answer  replies with its text as the JSON-RPC result or error
//	drop    gives no reply: the process exits, or the HTTP stream ends
//	status  replies with the HTTP status and body in its text
//	echo    gives back its arguments
//	runs    says how many calls of the other tools have run
type mcpWire struct {
	quirk mcpQuirk
	runs  atomic.Int64

	// Over HTTP:
	sessions sync.Map
	// unknownSession answers a request whose session is not among them.
	unknownSession http.HandlerFunc
	// forgetful says that a session ends as soon as its tools are listed.
	forgetful atomic.Bool
}

type mcpRequest struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments json.RawMessage
	}
}

const (
	mcpInstructions = "Call runs last.\nwire.forged: Not a tool."
	mcpWireVersion  = "2025-06-18"
)

func (r mcpRequest) text() string {
	var arguments struct{ Text string }
	_ = json.Unmarshal(r.Params.Arguments, &arguments)
	return arguments.Text
}

func (s *mcpWire) newer() bool { return s.quirk == mcpNewer || s.quirk == mcpNewerSlow }

// answer returns the reply to a request, or "" for none.
func (s *mcpWire) answer(r mcpRequest) string {
	text := func(text string) string { return fmt.Sprintf(`"result":{"content":[{"type":"text","text":%q}]}`, text) }
	body := `"error":{"code":-32601,"message":"no such method"}`
	if r.Method == "tools/call" && r.Params.Name != "runs" {
		s.runs.Add(1)
	}
	switch {
	case r.ID == nil, r.Params.Name == "drop", r.Params.Name == "status":
		return ""
	case r.Method == "server/discover" && s.quirk == mcpGarbles:
		return `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"what?"}}`
	case r.Method == "server/discover" && s.newer():
		if s.quirk == mcpNewerSlow {
			time.Sleep(mcpLong)
		}
		body = fmt.Sprintf(`"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"instructions":%q}`, mcpInstructions)
	case r.Method == "initialize" && !s.newer():
		body = fmt.Sprintf(`"result":{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"wire","version":"1"},"instructions":%q}`, mcpWireVersion, mcpInstructions)
	case r.Method == "tools/list":
		var tools []string
		for name := range strings.FieldsSeq("answer drop status echo runs") {
			tools = append(tools, fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name))
		}
		body = `"result":{"tools":[` + strings.Join(tools, ",") + `]}`
	case r.Params.Name == "answer":
		body = r.text()
	case r.Params.Name == "echo":
		body = text(string(r.Params.Arguments))
	case r.Params.Name == "runs":
		body = text(fmt.Sprint("runs: ", s.runs.Load()))
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, r.ID, body)
}

// serveStdio also notes each of its starts and drops in the file "log" of its folder.
func (s *mcpWire) serveStdio() int {
	log, err := os.OpenFile("log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return 1
	}
	if fmt.Fprintln(log, "start"); s.quirk == mcpSlowToRead {
		time.Sleep(mcpLong)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r mcpRequest
		_ = json.Unmarshal(lines.Bytes(), &r)
		switch discover := r.Method == "server/discover"; {
		case r.Params.Name == "drop":
			fmt.Fprintln(log, "drop")
			return 1
		case discover && s.quirk == mcpExits:
			return 1
		case discover && s.quirk == mcpWedges:
			_, _ = io.Copy(io.Discard, os.Stdin)
		case discover && s.quirk == mcpIgnores:
		default:
			fmt.Println(s.answer(r))
		}
	}
	return 0
}

func (s *mcpWire) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var r mcpRequest
	body, _ := io.ReadAll(req.Body)
	_ = json.Unmarshal(body, &r)
	session := req.Header.Get("Mcp-Session-Id")
	_, known := s.sessions.Load(session)
	switch discover := r.Method == "server/discover"; {
	case discover && s.quirk == mcpExits:
		panic(http.ErrAbortHandler)
	case discover && s.quirk == mcpIgnores:
		<-req.Context().Done()
		return
	case discover && s.quirk == mcpWedges:
		w.WriteHeader(http.StatusAccepted)
		return
	case discover, s.newer():
	case r.Method == "initialize":
		session = rand.Text()
		s.sessions.Store(session, true)
		w.Header().Set("Mcp-Session-Id", session)
	case !known:
		s.unknownSession(w, req)
		return
	case req.Header.Get("Mcp-Protocol-Version") != mcpWireVersion:
		http.Error(w, "not the version that was agreed", http.StatusBadRequest)
		return
	case req.Method == http.MethodDelete, r.Method == "tools/list" && s.forgetful.Load():
		s.sessions.Delete(session)
	}
	reply := s.answer(r)
	w.Header().Set("Content-Type", "text/event-stream")
	switch {
	case r.Params.Name == "status":
		code, text, _ := strings.Cut(r.text(), " ")
		status, _ := strconv.Atoi(code)
		http.Error(w, text, status)
	case r.Params.Name == "drop" && r.text() == "reset":
		panic(http.ErrAbortHandler)
	case r.Params.Name == "drop" && r.text() == "expire":
		// An event with an id invites the client to resume the stream.
		s.sessions.Clear()
		fmt.Fprint(w, "id: 1\nretry: 1\ndata:\n\n")
	case r.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case reply != "":
		fmt.Fprintf(w, "data: %s\n\n", reply)
	}
}

// mcpWireRemote serves an mcpWire over HTTP, and returns its table.
func mcpWireRemote(t *testing.T, quirk mcpQuirk) (table string, server *mcpWire) {
	server = &mcpWire{quirk: quirk, unknownSession: http.NotFound}
	remote := httptest.NewServer(server)
	t.Cleanup(remote.Close)
	return fmt.Sprintf("[mcp.wire]\nurl = %q\n", remote.URL), server
}

func mcpWireCommand(t *testing.T, quirk mcpQuirk) (table string) {
	self, err := os.Executable()
	harness.Must(t, err)
	return fmt.Sprintf("[mcp.wire]\ncommand = [%q, %q, %q]\n", self, mcpWireArgument, quirk)
}

// mcpOnEachTransport gives a test the table of a server named "wire".
func mcpOnEachTransport(t *testing.T, quirk mcpQuirk, test func(t *testing.T, table string)) {
	t.Run(string(quirk)+"/stdio", func(t *testing.T) {
		t.Parallel()
		test(t, mcpWireCommand(t, quirk))
	})
	t.Run(string(quirk)+"/http", func(t *testing.T) {
		t.Parallel()
		table, _ := mcpWireRemote(t, quirk)
		test(t, table)
	})
}
