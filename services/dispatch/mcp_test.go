package dispatch_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
)

// A counter is an MCP server at a URL. Its tool "add" returns at once, and "hold" when it is let go.
type counter struct {
	runs, sessions atomic.Int64
	letGo          func()
	latest, ended  atomic.Pointer[string] // session ids
}

func newCounter(t *testing.T) (*counter, *desk) {
	held := make(chan struct{})
	c := &counter{letGo: sync.OnceFunc(func() { close(held) })}
	server := mcp.NewServer(&mcp.Implementation{Name: "counter"}, &mcp.ServerOptions{
		InitializedHandler: func(_ context.Context, req *mcp.InitializedRequest) {
			c.latest.Store(new(req.Session.ID()))
			c.sessions.Add(1)
		},
	})
	for _, name := range []string{"add", "hold"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
			if c.runs.Add(1); name == "hold" {
				<-held
			}
			return nil, struct{}{}, nil
		})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ended := c.ended.Load(); ended != nil && *ended == r.Header.Get("Mcp-Session-Id") {
			http.NotFound(w, r)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(remote.Close)
	d := newDesk(t, fmt.Sprintf("[mcp.counter]\nurl = %q", remote.URL))
	t.Cleanup(c.letGo)
	return c, d
}

// begin starts a call of one of the counter's tools.
func (d *desk) begin(ctx context.Context, name string) <-chan *reinsv1.ToolResult {
	done := make(chan *reinsv1.ToolResult, 1)
	go func() {
		resp, _ := d.service.Execute(ctx, d.request("use_capability", fields{"name": "counter." + name}))
		done <- resp.GetResult()
	}()
	return done
}

func TestMCPCallsSideBySideShareAConnectionAndItsReplacement(t *testing.T) {
	t.Parallel()
	c, d := newCounter(t)
	const calls = 8
	addMany := func(wantSessions, wantRuns int64) {
		t.Helper()
		var all []<-chan *reinsv1.ToolResult
		for range calls {
			all = append(all, d.begin(t.Context(), "add"))
		}
		for _, done := range all {
			if result := <-done; result.GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
				t.Error(result)
			}
		}
		if c.sessions.Load() != wantSessions || c.runs.Load() != wantRuns {
			t.Fatalf("%d sessions and %d runs, want %d and %d", c.sessions.Load(), c.runs.Load(), wantSessions, wantRuns)
		}
	}
	addMany(1, calls)

	slow := d.begin(t.Context(), "hold")
	testkit.Eventually(t, "the slow call to run", func() bool { return c.runs.Load() == calls+1 })
	c.ended.Store(c.latest.Load())
	addMany(2, 2*calls+1)
	if c.letGo(); (<-slow).GetStatus() != reinsv1.CallStatus_CALL_STATUS_OK {
		t.Error("a call that was under way in the old session lost its answer")
	}
}

func TestMCPCallThatAnotherCallsCancelCutsOffSaysSoAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	c, d := newCounter(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled, other := d.begin(ctx, "hold"), d.begin(t.Context(), "hold")
	testkit.Eventually(t, "both calls to run", func() bool { return c.runs.Load() == 2 })
	cancel()
	<-cancelled
	if output := (<-other).GetOutput(); !strings.Contains(output, "another call") || !strings.Contains(output, "may have done part") || c.runs.Load() != 2 {
		t.Errorf("after %d runs: %s", c.runs.Load(), output)
	}
	d.ok("use_capability", fields{"name": "counter.add"})
}
