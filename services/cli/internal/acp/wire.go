package acp

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	// maxMessageBytes has room for the API's 30 MiB of attachments, in base64.
	maxMessageBytes = 48 << 20
	// maxForwardedBytes is well below the 10 MiB at which the SDK drops the connection.
	maxForwardedBytes = 1 << 20
	// heldKey, in a prompt's _meta, names the blocks that were too large to pass through the SDK.
	heldKey = "reins/held"
)

// wire stands between the streams and the SDK, which by itself answers nothing
// to a line that is no message, and hangs up on a long one.
type wire struct {
	// initialized is touched only by receive.
	initialized bool

	writing sync.Mutex
	out     io.Writer
	broken  func()

	mu sync.Mutex
	// unanswered counts the editor's requests that have no response yet.
	unanswered int
	answered   chan struct{}
	held       map[string][]sdk.ContentBlock
}

func newWire(out io.Writer, broken func()) *wire {
	return &wire{out: out, broken: broken, answered: make(chan struct{}, 1), held: map[string][]sdk.ContentBlock{}}
}

// message is any message of JSON-RPC. An id that is null is there, and one that is absent is not.
type message struct {
	Version string            `json:"jsonrpc"`
	ID      json.RawMessage   `json:"id,omitempty"`
	Method  string            `json:"method,omitempty"`
	Params  json.RawMessage   `json:"params,omitempty"`
	Result  json.RawMessage   `json:"result,omitempty"`
	Error   *sdk.RequestError `json:"error,omitempty"`
}

// Write sends one message of the SDK's.
func (w *wire) Write(line []byte) (int, error) {
	err := w.send(line)
	if head := headOf(line); head.ID != nil && head.Method == "" {
		w.count(-1)
	}
	return len(line), err
}

func (w *wire) send(line []byte) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	_, err := w.out.Write(line)
	if err != nil {
		w.broken()
	}
	return err
}

func (w *wire) count(requests int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unanswered += requests
	select {
	case w.answered <- struct{}{}:
	default:
	}
}

// awaitResponses lets the requests that came before the end of the input be answered.
func (w *wire) awaitResponses(patience time.Duration) {
	for deadline := time.After(patience); ; {
		w.mu.Lock()
		done := w.unanswered <= 0
		w.mu.Unlock()
		if done {
			return
		}
		select {
		case <-w.answered:
		case <-deadline:
			return
		}
	}
}

// receive passes on what the SDK can take, and answers the rest itself, until the input ends.
func (w *wire) receive(in io.Reader, toSDK io.Writer) {
	lines := bufio.NewReaderSize(in, 64<<10)
	for {
		line, err := readLine(lines)
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) > 0 {
			forward, refusal := w.judge(line)
			if refusal != nil {
				_ = w.send(encode(refusal)) // A failure ends the connection.
			}
			if forward != nil {
				if forward.ID != nil && forward.Method != "" {
					w.count(1)
				}
				if _, err := toSDK.Write(encode(forward)); err != nil {
					return
				}
			}
		}
		if err != nil {
			return
		}
	}
}

// readLine keeps little more of a line than is needed to tell that it is too long.
func readLine(r *bufio.Reader) (line []byte, _ error) {
	for {
		piece, err := r.ReadSlice('\n')
		if len(line) <= 2*r.Size()+maxMessageBytes {
			line = append(line, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func encode(m *message) []byte {
	m.Version = "2.0"
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(m) // Its parts have all been parsed.
	return line.Bytes()
}

// judge returns the message for the SDK, or the error for the editor, or neither.
func (w *wire) judge(line []byte) (forward, refusal *message) {
	m := &message{}
	if len(line) > maxMessageBytes {
		return reject(headOf(line), codeInvalidRequest, fmt.Sprintf("the message has more than %d MiB; send fewer or smaller files at once", maxMessageBytes>>20))
	}
	err := json.Unmarshal(line, m)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return reject(&message{}, codeParse, "the line is not JSON: "+syntax.Error())
	}
	isResponse := m.Method == "" && (m.Result != nil || m.Error != nil)
	switch {
	case err != nil, m.Version != "2.0", m.Method == "" && !isResponse, m.ID != nil && !isID(m.ID):
		return reject(m, codeInvalidRequest, `a message is one object, with "jsonrpc": "2.0", a method or a result, and any id as a string or a number`)
	case m.ID == nil:
		// A request that lacks its id must not run. No notification is answered.
		if (m.Method == sdk.AgentMethodSessionCancel || m.Method == sdk.ProtocolMethodCancelRequest) && len(line) <= maxForwardedBytes {
			return m, nil
		}
		return nil, nil
	case !isResponse && !w.initialized && m.Method != sdk.AgentMethodInitialize:
		return reject(m, codeInvalidRequest, "send initialize first")
	case len(line) > maxForwardedBytes && m.Method == sdk.AgentMethodSessionPrompt:
		return w.hold(m)
	case len(line) > maxForwardedBytes:
		return reject(m, codeInvalidRequest, fmt.Sprintf("only a prompt may have more than %d MiB", maxForwardedBytes>>20))
	}
	w.initialized = w.initialized || m.Method == sdk.AgentMethodInitialize
	return m, nil
}

// reject answers a request with an error. A response cannot be answered, so it makes its request fail.
func reject(m *message, code int, why string) (forward, refusal *message) {
	failure := &message{ID: json.RawMessage("null"), Error: sdk.NewRequestError(code, why, nil)}
	if isID(m.ID) {
		failure.ID = m.ID
	}
	switch {
	case m.Method != "" || m.Result == nil && m.Error == nil:
		return nil, failure
	case isID(m.ID):
		return failure, nil
	}
	return nil, nil
}

func isID(raw json.RawMessage) bool {
	return len(raw) > 0 && len(raw) <= 1024 && (raw[0] == '"' || raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9')
}

// headOf reads a message only as far as its payload, which most programs write last.
func headOf(line []byte) *message {
	head, decoder := &message{}, json.NewDecoder(bytes.NewReader(line))
	_, err := decoder.Token()
	for err == nil {
		switch key, _ := decoder.Token(); key {
		case "jsonrpc":
			err = decoder.Decode(&head.Version)
		case "id":
			err = decoder.Decode(&head.ID)
		case "method":
			err = decoder.Decode(&head.Method)
		case "result", "error":
			head.Result = json.RawMessage("null")
			return head
		default:
			return head
		}
	}
	return head
}

// hold takes the blocks out of a large prompt, for Prompt to fetch with blocksOf.
func (w *wire) hold(m *message) (forward, refusal *message) {
	var req sdk.PromptRequest
	if err := errors.Join(json.Unmarshal(m.Params, &req), req.Validate()); err != nil {
		return reject(m, codeInvalidParams, "the prompt cannot be read: "+err.Error())
	}
	key := rand.Text()
	m.Params, _ = json.Marshal(sdk.PromptRequest{SessionId: req.SessionId, Prompt: []sdk.ContentBlock{}, Meta: sdk.Meta{heldKey: json.RawMessage(`"` + key + `"`)}})
	if len(m.Params) > maxForwardedBytes {
		return reject(m, codeInvalidParams, "the session's id is too long")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held[key] = req.Prompt
	return m, nil
}

func (w *wire) blocksOf(req sdk.PromptRequest) []sdk.ContentBlock {
	var key string
	_ = req.Meta.Get(heldKey, &key) // Few prompts have one.
	w.mu.Lock()
	defer w.mu.Unlock()
	blocks, held := w.held[key]
	if delete(w.held, key); held {
		return blocks
	}
	return req.Prompt
}
