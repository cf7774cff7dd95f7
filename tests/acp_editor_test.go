package tests

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// object is JSON for an editor to send.
type object = map[string]any

// acpMessage has what these tests read of a message. The client in acp/ checks all the rest against the schema.
type acpMessage struct {
	JSONRPC string
	ID      json.RawMessage
	Method  string
	Params  struct {
		Update    acpUpdate
		ToolCall  acpUpdate
		Options   []struct{ OptionID, Name, Kind string }
		RequestID json.RawMessage
	}
	Result *struct {
		SessionID, StopReason, Title string
		ConfigOptions                acpOptions
		Sessions                     []struct{ SessionID, Cwd, Title string }
	}
	Error *struct {
		Code    int
		Message string
	}
	line string
}

type acpOptions []struct{ ID, CurrentValue string }

func (all acpOptions) String() string {
	var pairs []string
	for _, option := range all {
		pairs = append(pairs, option.ID+"="+option.CurrentValue)
	}
	return strings.Join(pairs, " ")
}

type acpUpdate struct {
	SessionUpdate, ToolCallID, Title, Kind, Status string
	Content                                        json.RawMessage
	Locations                                      []struct{ Path string }
	ConfigOptions                                  acpOptions
}

// editor drives `reins acp` line by line, so that it can also send what no library would.
type editor struct {
	t        testing.TB
	env      *harness.Env
	cmd      *exec.Cmd
	stdin    io.WriteCloser
	stdout   io.Closer
	incoming chan string
	lastID   int
	session  string
	// seen is all that has been read since the last call began.
	seen []acpMessage
}

func startEditor(env *harness.Env, flags ...string) *editor {
	t := env.T
	t.Helper()
	e := &editor{t: t, env: env, cmd: env.Command(append([]string{"acp"}, flags...)...), incoming: make(chan string, 1<<16)}
	stdin, err := e.cmd.StdinPipe()
	harness.Must(t, err)
	stdout, err := e.cmd.StdoutPipe()
	harness.Must(t, err)
	e.stdin, e.stdout, e.cmd.Stderr, e.cmd.Cancel = stdin, stdout, t.Output(), stdin.Close
	harness.Must(t, e.cmd.Start())
	t.Cleanup(func() { _ = e.cmd.Wait() })
	go func() {
		defer close(e.incoming)
		lines := bufio.NewScanner(stdout)
		for lines.Buffer(nil, 64<<20); lines.Scan(); {
			e.incoming <- lines.Text()
		}
	}()
	return e
}

// connectEditor has no session yet.
func connectEditor(env *harness.Env, flags ...string) *editor {
	env.T.Helper()
	e := startEditor(env, flags...)
	e.ok("initialize", object{"protocolVersion": 1})
	return e
}

// openEditor has a new session on the workspace.
func openEditor(env *harness.Env, flags ...string) *editor {
	env.T.Helper()
	e := connectEditor(env, flags...)
	e.session = e.ok("session/new", object{"cwd": env.Workspace.Path, "mcpServers": []object{}}).Result.SessionID
	return e
}

func (e *editor) load(session string) acpMessage {
	e.t.Helper()
	e.session = session
	return e.ok("session/load", object{"sessionId": session, "cwd": e.env.Workspace.Path, "mcpServers": []object{}})
}

func (e *editor) writeLine(line string) {
	e.t.Helper()
	_, err := io.WriteString(e.stdin, line+"\n")
	harness.Must(e.t, err)
}

func (e *editor) write(message object) {
	e.t.Helper()
	message["jsonrpc"] = "2.0"
	line, err := json.Marshal(message)
	harness.Must(e.t, err)
	e.writeLine(string(line))
}

// until reads up to a message. Every line has to be one of the protocol's.
func (e *editor) until(match func(acpMessage) bool) acpMessage {
	e.t.Helper()
	for deadline := time.After(testkit.Patience); ; {
		select {
		case line, open := <-e.incoming:
			m := acpMessage{line: line}
			if err := json.Unmarshal([]byte(line), &m); err != nil || m.JSONRPC != "2.0" {
				e.t.Fatalf("stdout (open: %v) has %q: %v\nafter:\n%s", open, line, err, e.log())
			}
			if e.seen = append(e.seen, m); match(m) {
				return m
			}
		case <-deadline:
			e.t.Fatalf("the message did not come, after:\n%s", e.log())
		}
	}
}

func (e *editor) untilText(text string) acpMessage {
	e.t.Helper()
	return e.until(func(m acpMessage) bool { return strings.Contains(m.line, text) })
}

func (e *editor) begin(method string, params object) (id int) {
	e.t.Helper()
	e.lastID++
	e.seen = nil
	e.write(object{"id": e.lastID, "method": method, "params": params})
	return e.lastID
}

func (e *editor) response(id int) acpMessage {
	e.t.Helper()
	return e.until(func(m acpMessage) bool {
		if m.Method == "session/request_permission" {
			e.t.Fatalf("the editor was asked:\n%s", e.log())
		}
		return m.Method == "" && string(m.ID) == fmt.Sprint(id)
	})
}

func (e *editor) ok(method string, params object) acpMessage {
	e.t.Helper()
	m := e.response(e.begin(method, params))
	if m.Result == nil {
		e.t.Fatalf("%s failed: %s", method, m.line)
	}
	return m
}

func (e *editor) fails(method string, params object, code int, texts ...string) {
	e.t.Helper()
	e.wantError(e.response(e.begin(method, params)), code, texts...)
}

func (e *editor) wantError(m acpMessage, code int, texts ...string) {
	e.t.Helper()
	if m.Error == nil || m.Error.Code != code {
		e.t.Fatalf("got %s, want the error %d", m.line, code)
	}
	harness.Contains(e.t, m.Error.Message, texts...)
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func (e *editor) promptOf(blocks ...object) object {
	return object{"sessionId": e.session, "prompt": blocks}
}

func (e *editor) send(text string) (id int) {
	e.t.Helper()
	return e.begin("session/prompt", e.promptOf(textBlock(text)))
}

func (e *editor) ends(id int, reason string) {
	e.t.Helper()
	if m := e.response(id); m.Result == nil || m.Result.StopReason != reason {
		e.t.Fatalf("want the stop reason %s:\n%s", reason, e.log())
	}
}

// prompt is for one that asks nothing and ends normally. It returns what the agent said.
func (e *editor) prompt(text string) string {
	e.t.Helper()
	e.ends(e.send(text), "end_turn")
	return e.said("agent_message_chunk")
}

func (e *editor) asked() acpMessage {
	e.t.Helper()
	return e.until(func(m acpMessage) bool {
		if m.Method == "" {
			e.t.Fatalf("the editor was not asked:\n%s", e.log())
		}
		return m.Method == "session/request_permission"
	})
}

func selected(option string) object {
	return object{"outcome": object{"outcome": "selected", "optionId": option}}
}

func (e *editor) pick(request acpMessage, option string) {
	e.t.Helper()
	e.write(object{"id": request.ID, "result": selected(option)})
}

func (e *editor) cancel() {
	e.t.Helper()
	e.write(object{"method": "session/cancel", "params": object{"sessionId": e.session}})
}

func (e *editor) option(id, value string) object {
	return object{"sessionId": e.session, "configId": id, "value": value}
}

// set returns all the options' values.
func (e *editor) set(id, value string) string {
	e.t.Helper()
	return e.ok("session/set_config_option", e.option(id, value)).Result.ConfigOptions.String()
}

// leave closes stdin, and requires a clean exit.
func (e *editor) leave() {
	e.t.Helper()
	harness.Must(e.t, e.stdin.Close())
	for range e.incoming {
	}
	harness.Must(e.t, e.cmd.Wait())
}

func (e *editor) updates(kind string) (all []acpUpdate) {
	for _, m := range e.seen {
		if m.Params.Update.SessionUpdate == kind {
			all = append(all, m.Params.Update)
		}
	}
	return all
}

// said joins the text of one kind of chunk.
func (e *editor) said(kind string) string {
	var text strings.Builder
	for _, update := range e.updates(kind) {
		var content struct{ Text string }
		harness.Must(e.t, json.Unmarshal(update.Content, &content))
		text.WriteString(content.Text)
	}
	return text.String()
}

func (e *editor) titles() string {
	var titles []string
	for _, update := range e.updates("tool_call") {
		titles = append(titles, update.Title)
	}
	return strings.Join(titles, "\n")
}

func (e *editor) log() string {
	var lines []string
	for _, m := range e.seen {
		lines = append(lines, m.line[:min(len(m.line), 2000)])
	}
	return strings.Join(lines, "\n")
}
