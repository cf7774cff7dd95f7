package capability

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An exchange records what crossed the link for one request. The SDK does not
// tell: it gives its own faults the error codes that servers use too, and it
// rounds the large numbers in a result.
type exchange struct {
	mu     sync.Mutex
	sent   int               // more than one if the server asked to be called back
	answer *jsonrpc.Response // to the last that was sent
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	e, _ := ctx.Value(exchangeKey{}).(*exchange)
	return e
}

// A failure is a request that got no result.
type failure struct {
	error
	link linkState
	// unknown says that the server may have acted on the request, and has not said how that went.
	unknown bool
}

type linkState int

const (
	linkAlive   linkState = iota
	linkExpired           // the server has ended the HTTP session
	linkBroken
)

// ask has send make one request, and returns the result as the server wrote it.
// If there is no result, the error is a *failure. If the SDK could not use the
// result, its error comes with it.
func ask(ctx context.Context, send func(context.Context) error) (json.RawMessage, error) {
	e := &exchange{}
	err := send(context.WithValue(ctx, exchangeKey{}, e))
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.answer != nil {
		if e.answer.Error == nil {
			return e.answer.Result, err
		}
		if refusal, ok := errors.AsType[*jsonrpc.Error](e.answer.Error); ok {
			return nil, &failure{error: errors.New(describe(refusal))}
		}
		return nil, &failure{error: e.answer.Error, unknown: true} // the answer's HTTP stream ended early
	}
	if err == nil {
		return nil, nil // from the SDK's cache
	}
	if status, ok := errors.AsType[*statusError](err); ok {
		f := &failure{error: status, unknown: e.sent > 1 || status.code >= http.StatusInternalServerError}
		if status.expired {
			f.link = linkExpired
		}
		return nil, f
	}
	if lost, ok := errors.AsType[*url.Error](err); ok {
		op, _ := errors.AsType[*net.OpError](lost)
		return nil, &failure{error: lost.Err, unknown: e.sent > 1 || op == nil || op.Op != "dial"}
	}
	return nil, &failure{error: err, link: linkBroken, unknown: e.sent > 0}
}

func describe(refusal *jsonrpc.Error) string {
	text := fmt.Sprintf("%s (error %d)", refusal.Message, refusal.Code)
	if data := canonical(refusal.Data); data != "" {
		text += "\n" + data
	}
	return text
}

// A tap is a transport that fills in the exchanges of the requests that pass through it.
type tap struct {
	mcp.Connection
	transport mcp.Transport

	mu      sync.Mutex
	waiting map[jsonrpc.ID]*exchange
}

func (t *tap) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.waiting = map[jsonrpc.ID]*exchange{}
	t.Connection, err = t.transport.Connect(ctx)
	return t, err
}

func (t *tap) Write(ctx context.Context, message jsonrpc.Message) error {
	request, ok := message.(*jsonrpc.Request)
	e := exchangeOf(ctx)
	if !ok || !request.IsCall() || e == nil {
		return t.Connection.Write(ctx, message)
	}
	e.mu.Lock()
	e.sent, e.answer = e.sent+1, nil
	e.mu.Unlock()
	t.mu.Lock()
	t.waiting[request.ID] = e
	t.mu.Unlock()
	err := t.Connection.Write(ctx, message)
	if err != nil {
		t.take(request.ID)
	}
	return err
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	if response, ok := message.(*jsonrpc.Response); ok {
		if e := t.take(response.ID); e != nil {
			e.mu.Lock()
			e.answer = response
			e.mu.Unlock()
		}
	}
	return message, err
}

func (t *tap) take(id jsonrpc.ID) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.waiting[id]
	delete(t.waiting, id)
	return e
}
