package model

import (
	"bytes"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	goleak.VerifyTestMain(m)
}

const testKey = "sk-dummy-0123456789"

func testPrefix() Prefix {
	return Prefix{
		Base: "Be exact.", Ephemeral: "Modes are described here.", CacheKey: "conversation-1",
		Tools: []*reinsv1.ToolSpec{
			{Name: "read_file", Description: "Reads.", InputSchema: `{"type": "object", "properties": {"path": {"type": "string"}}}`},
			{Name: "run_command", Description: "Runs."},
		},
	}
}

// onEachAPI runs a test against every wire protocol.
func onEachAPI(t *testing.T, test func(*testing.T, pt.API)) {
	t.Parallel()
	for _, api := range pt.APIs() {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			test(t, api)
		})
	}
}

func backend(t testing.TB, table string) *config.Backend {
	t.Helper()
	local, _ := configtest.Parse(t, table, "KEY", testKey).Tenant(config.LocalTenant)
	cfg, err := local.Backend("")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// talk plays the engine's part: it keeps the items, and answers every call.
type talk struct {
	*Window
	t      testing.TB
	items  []*internalv1.Item
	text   string // as a client would have it from the deltas
	thinks string
}

func open(t testing.TB, p *pt.Server, api pt.API, settings ...string) *talk {
	t.Helper()
	return openWith(t, backend(t, p.Config(api)+strings.Join(settings, "\n")), testPrefix())
}

func openWith(t testing.TB, cfg *config.Backend, prefix Prefix, items ...*internalv1.Item) *talk {
	t.Helper()
	backends := NewBackends()
	t.Cleanup(backends.Close)
	w, err := backends.Open(cfg, prefix)
	if err != nil {
		t.Fatal(err)
	}
	c := &talk{Window: w, t: t}
	c.add(items...)
	return c
}

// reopened is the conversation as a restarted server would load it.
func (c *talk) reopened() *talk { return openWith(c.t, c.cfg, testPrefix(), c.items...) }

func (c *talk) add(items ...*internalv1.Item) *talk {
	for _, item := range items {
		c.items = append(c.items, item)
		for _, part := range item.Parts {
			c.Supply(part)
		}
		c.Append(item)
	}
	return c
}

func (c *talk) say(text string) *talk { return c.add(user(text)) }

func (c *talk) try() (*Response, error) {
	c.text, c.thinks = "", ""
	position := 0
	for _, item := range c.items {
		if item.GetReply() != nil {
			position++
		}
	}
	return c.Complete(c.t.Context(), Request{Position: position, OnDelta: func(d *reinsv1.Delta) {
		if d.Restart {
			c.text, c.thinks = "", ""
		}
		c.text, c.thinks = c.text+d.Text, c.thinks+d.Reasoning
	}})
}

// step makes one request, and appends the reply and a result for each call.
func (c *talk) step() *Response {
	c.t.Helper()
	res, err := c.try()
	if err != nil {
		c.t.Fatal(err)
	}
	c.add(&internalv1.Item{Content: &internalv1.Item_Reply{Reply: res.Reply}, Replay: res.Replay})
	for _, call := range res.Reply.Calls {
		c.add(output(call.Id, "result of "+call.Arguments))
	}
	return res
}

// fails makes one request, whose error must hold each phrase.
func (c *talk) fails(phrases ...string) error {
	c.t.Helper()
	_, err := c.try()
	wantError(c.t, err, phrases...)
	return err
}

func wantError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q lacks %q", err, phrase)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func user(text string) *internalv1.Item {
	return &internalv1.Item{Content: &internalv1.Item_UserText{UserText: text}}
}

func output(id, text string) *internalv1.Item {
	return &internalv1.Item{Content: &internalv1.Item_Output{Output: &internalv1.CallOutput{CallId: id, Text: text}}}
}

// callsOf lists a reply's calls, one "name arguments" a line.
func callsOf(reply *reinsv1.Reply) string {
	var lines []string
	for _, call := range reply.Calls {
		lines = append(lines, strings.TrimSpace(call.Name+" "+call.Arguments+" "+call.Defect))
	}
	return strings.Join(lines, "\n")
}

// wantExtending checks that each request starts with every byte of the one before.
func wantExtending(t testing.TB, requests []*pt.Request) {
	t.Helper()
	for i, r := range requests[1:] {
		if before := requests[i].Body; !bytes.HasPrefix(r.Body, before[:len(before)-len(closing)]) {
			t.Errorf("request %d does not start with request %d: %v", i+2, i+1, r.Extends(requests[i]))
		}
	}
}
