package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
)

// A peer is another vendor's agent, which speaks JSON-RPC on its standard streams.
type peer struct {
	*process
	stdin io.Writer
	calls atomic.Int64

	mu    sync.Mutex
	boxes map[string]chan peerMessage // answers by call id, and the ends of Codex's turns by thread id
}

// A peerMessage has the fields that are read of either peer's.
type peerMessage struct {
	ID     json.RawMessage
	Method string
	Error  json.RawMessage
	Result struct {
		Thread                struct{ ID string }
		SessionID, StopReason string
	}
	Params struct {
		ThreadID string
		Turn     struct{ Status string }
	}
}

func (l *lab) startPeer(cmd *exec.Cmd) (*peer, error) {
	stdin, stdout, err := pipes(cmd)
	if err != nil {
		return nil, err
	}
	p := &peer{stdin: stdin, boxes: map[string]chan peerMessage{}}
	if p.process, err = l.start(cmd); err != nil {
		return nil, err
	}
	go p.sort(stdout)
	return p, nil
}

func (p *peer) sort(stdout io.Reader) {
	for messages := json.NewDecoder(stdout); ; {
		var m peerMessage
		// Notices that are not read here may have fields of other types.
		if err := messages.Decode(&m); err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
			return
		}
		switch m.Method {
		case "":
			p.box(string(m.ID)) <- m
		case "turn/completed":
			p.box(m.Params.ThreadID) <- m
		}
	}
}

func (p *peer) box(key string) chan peerMessage {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.boxes[key] == nil {
		p.boxes[key] = make(chan peerMessage, 64)
	}
	return p.boxes[key]
}

func (p *peer) await(key string) (peerMessage, error) {
	select {
	case m := <-p.box(key):
		return m, nil
	case <-p.exited:
		return peerMessage{}, errors.New("the process ended")
	}
}

func (p *peer) call(method, params string) (peerMessage, error) {
	id := fmt.Sprint(p.calls.Add(1))
	if _, err := fmt.Fprintf(p.stdin, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`+"\n", id, method, params); err != nil {
		return peerMessage{}, err
	}
	answer, err := p.await(id)
	if answer.Error != nil {
		err = fmt.Errorf("%s: %s", method, answer.Error)
	}
	return answer, err
}
