package model

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

// anyItem draws items that no engine should store, along with sound ones.
func anyItem(origin string) *rapid.Generator[*internalv1.Item] {
	text := rapid.SampledFrom([]string{"", " \n", "words", "bad \xff byte", `"]}`})
	id := rapid.SampledFrom([]string{"", "call_one", "call_two", "c00000001", "a.b:0", strings.Repeat("x", 41)})
	call := rapid.Custom(func(t *rapid.T) *reinsv1.ToolCall {
		return &reinsv1.ToolCall{
			Id:        id.Draw(t, "id"),
			Name:      rapid.SampledFrom([]string{"", "read_file", "a b.é", strings.Repeat("n", 65)}).Draw(t, "name"),
			Arguments: rapid.SampledFrom([]string{"", "{}", `{"a":`, "[1]", `{"a":"\ud83d"}`, "{\"a\":\"\xff\"}"}).Draw(t, "arguments"),
		}
	})
	replays := rapid.SampledFrom([]string{
		"", "{", `{"fresh":true}`, `{"parts":[{"kind":"text","len":99}]}`, `{"parts":[{"kind":"text","len":-1}]}`,
		`{"parts":[{"kind":"call"}]}`, `{"parts":[{"kind":"reasoning"},{"kind":"text","len":5}]}`, `{"parts":[{"kind":"new"}]}`,
	})
	return rapid.Custom(func(t *rapid.T) *internalv1.Item {
		switch rapid.IntRange(0, 5).Draw(t, "kind") {
		case 0:
			return &internalv1.Item{}
		case 1:
			return user(text.Draw(t, "text"))
		case 2, 3:
			return output(id.Draw(t, "id"), text.Draw(t, "text"))
		}
		return &internalv1.Item{
			Content: &internalv1.Item_Reply{Reply: &reinsv1.Reply{Text: text.Draw(t, "text"), Calls: rapid.SliceOfN(call, 0, 3).Draw(t, "calls")}},
			Replay:  &internalv1.Replay{Origin: origin, Data: []byte(replays.Draw(t, "replay"))},
		}
	})
}

func TestAnyItemsMakeTheSameValidRequest(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.NewFunc(t, func(*pt.Request) pt.Reply { return pt.Say("ok") })
		cfg, backends := backend(t, p.Config(api)), NewBackends()
		defer backends.Close()
		rapid.Check(t, func(rt *rapid.T) {
			items := rapid.SliceOfN(anyItem(string(api)+" "+pt.Model), 0, 12).Draw(rt, "items")
			var bodies [2][]byte
			for i := range bodies {
				w, err := backends.Open(cfg, testPrefix())
				if err != nil {
					rt.Fatal(err)
				}
				for _, item := range items {
					w.Append(item)
				}
				if _, err := w.Complete(t.Context(), Request{}); err != nil {
					rt.Fatal(p.TakeRejections(), err)
				}
				bodies[i] = p.Last().Body
			}
			if !bytes.Equal(bodies[0], bodies[1]) || bytes.Contains(bodies[0], []byte("ud83d")) {
				rt.Fatalf("the requests differ, or hold half a character:\n%s\n%s", bodies[0], bodies[1])
			}
		})
	})
}

func TestInputAmongResultsWaitsForThem(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Say("ok"))
		calls := []*reinsv1.ToolCall{{Id: "a", Name: "f", Arguments: "{}"}, {Id: "b", Name: "f", Arguments: "{}"}, {Id: "c", Name: "f", Arguments: "{}"}}
		open(t, p, api).add(
			user("go"), &internalv1.Item{Content: &internalv1.Item_Reply{Reply: &reinsv1.Reply{Calls: calls}}},
			output("b", ""), user("stop"), output("a", "first"),
		).step()
		equal(t, "results", strings.Join(p.Last().Results(), "|"), "first|"+noOutput+"|"+noResult)
		equal(t, "last message", p.Last().Messages[5].Text, "stop")
	})
}

func stepper(t testing.TB, earlier int) func() {
	const stream = `data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"run_command","arguments":"{\"command\":\"ls\"}"}}]},"finish_reason":"tool_calls"}]}` +
		"\n\ndata: [DONE]\n\n"
	c := openInMemory(t, memoryChat, func(*http.Request) *http.Response { return respond(http.StatusOK, stream) })
	for i := range earlier {
		c.say(fmt.Sprint("an earlier message, number ", i))
	}
	return func() {
		res, err := c.Complete(t.Context(), Request{})
		if err != nil {
			t.Fatal(err)
		}
		c.add(&internalv1.Item{Content: &internalv1.Item_Reply{Reply: res.Reply}}, output(res.Reply.Calls[0].Id, "ok"))
	}
}

func TestStepAllocatesNoMoreAfterALongHistory(t *testing.T) {
	short, long := testing.AllocsPerRun(50, stepper(t, 1)), testing.AllocsPerRun(50, stepper(t, 5000))
	if long > short*1.2 {
		t.Errorf("a step allocates %v times after 5,000 messages and %v after one", long, short)
	}
}

// BenchmarkStep is what the package adds to a step, without the network.
func BenchmarkStep(b *testing.B) {
	step := stepper(b, 1000)
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

func TestACopyOfTheStandInIsNoAnswerAndNoSummary(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		quoted := "I said " + noReply + " earlier."
		p := pt.New(t, pt.Say(noReply), pt.Say(noReply+"\n"), pt.Say(quoted))
		c := open(t, p, api).say("go").say("after a cancel")
		res, err := c.Complete(t.Context(), Request{Summarize: "Sum up."})
		must(t, err)
		equal(t, "summary", res.Reply.Text, "")
		equal(t, "answer", c.step().Reply.Text, "")
		equal(t, "an answer that only quotes it", c.say("again").reopened().step().Reply.Text, quoted)
		wantExtending(t, p.Requests()[1:])
	})
}

func TestRolesAlternateExceptAtTheProvider(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, thinking("hm", pt.Run("sleep 9")), pt.Fail(400, "no"), pt.Say("here"), pt.Say("the summary"))
		c := open(t, p, api).say("go")
		c.step()
		_ = c.say("after a result").fails("no")
		c.say("after a failure").reopened().step()
		if _, err := c.Complete(t.Context(), Request{Summarize: "after a message"}); err != nil {
			t.Fatal(err)
		}
		wantExtending(t, p.Requests())
		equal(t, "stand-ins", bytes.Count(p.Last().Body, []byte(noReply)), 3)

		// The provider's own API takes them in any order, and this server does not.
		own := *c.cfg
		own.BaseURL = ""
		plain := openWith(t, &own, testPrefix(), c.items...)
		equal(t, "stand-ins for the provider", bytes.Contains(plain.history.request(), []byte(noReply)), false)
		plain.source = c.source
		_ = plain.fails("roles must alternate")
		p.TakeRejections()
	})
}
