package model

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	pt "github.com/reins/reins/internal/providertest"
)

func TestReasoningInTheTextIsPartedFromTheAnswer(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for said, want := range map[string][2]string{
			"<think>Hm.</think>{\"a\":1}":        {"Hm.", `{"a":1}`},
			"\n<think>\nHm.\n</think>\n\nYes.":   {"Hm.", "Yes."},
			"<think>\n\n</think>\n\nYes.":        {"", "Yes."},
			"[THINK]Hm.[/THINK]Yes.":             {"Hm.", "Yes."},
			"◁think▷Hm.◁/think▷Yes.":             {"Hm.", "Yes."},
			"<think>Hm.</think>Close </think>.":  {"Hm.", "Close </think>."},
			"Use <think>Hm.</think> for that.":   {"", "Use <think>Hm.</think> for that."},
			" <thing>":                           {"", " <thing>"},
			"<thi":                               {"", "<thi"},
			"End with:\n```\n</think>\n```":      {"", "End with:\n```\n</think>\n```"},
			"So:\n<think>\nHm.\n</think>\nDone.": {"", "So:\n<think>\nHm.\n</think>\nDone."},
		} {
			p := pt.New(t, pt.Reply{Text: said, Chunk: 4}, pt.Say("ok"))
			c := open(t, p, api).say("go")
			reply := c.step().Reply
			equal(t, "reply to "+said, [2]string{reply.Reasoning, reply.Text}, want)
			equal(t, "deltas of "+said, [2]string{strings.TrimSpace(c.thinks), c.text}, want)
			c.say("more").reopened().step()
			equal(t, "sent back", p.Last().Messages[1].Text, said)
		}
	})
}

func TestReasoningThatLacksATagIsNoAnswer(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t,
			pt.Say("The template opened it.\n</think>\n\nYes."),
			thinking("Apart.", pt.Say("End with\n</think>\nalone.")),
			pt.Reply{Text: "<think>Cut off</thi", Stop: pt.MaxTokens},
			pt.Reply{Text: "<think>Look.</think>", Calls: []pt.Call{pt.Command("ls")}},
			pt.Say("ok"))
		c := open(t, p, api)
		for _, want := range [][2]string{{"The template opened it.", "Yes."}, {"Apart.", "End with\n</think>\nalone."}, {"Cut off</thi", ""}, {"Look.", ""}, {"", "ok"}} {
			reply := c.say("go").step().Reply
			equal(t, "reply", [2]string{reply.Reasoning, reply.Text}, want)
		}
		equal(t, "reasoning that led to a call is sent back", p.Last().Contains("<think>Look.</think>"), true)
		equal(t, "reasoning that led to nothing is sent back", p.Last().Contains("Cut off"), false)
		wantExtending(t, p.Requests())
	})
}

func TestSplitterDoesNotDependOnWhereTheStreamIsCut(t *testing.T) {
	t.Parallel()
	words := rapid.SliceOf(rapid.SampledFrom([]string{"<think>", "</think>", "<thinking>", "</thinking>", "◁think▷", "◁/think▷", "<", "</thi", " ", "\n", "é", "a"}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(words.Draw(t, "words"), "")
		split := func(size func() int) (reasoning, answer string) {
			var s splitter
			for rest := []rune(text); len(rest) > 0; {
				n := min(size(), len(rest))
				r, a := s.feed(string(rest[:n]))
				reasoning, answer, rest = reasoning+r, answer+a, rest[n:]
			}
			r, a := s.flush()
			return reasoning + r, answer + a
		}
		reasoning, answer := split(func() int { return len(text) })
		if r, a := split(func() int { return rapid.IntRange(1, 9).Draw(t, "size") }); r != reasoning || a != answer {
			t.Fatalf("%q is %q and %q whole, but %q and %q in pieces", text, reasoning, answer, r, a)
		}
		lead, isEnd := strings.CutSuffix(text, answer)
		// All that may be lost is one pair of tags, and the space around them.
		lost := strings.Join(strings.Fields(lead), "")
		accounted := lead == ""
		for _, tag := range thoughtTags {
			kept := tag[0] + strings.Join(strings.Fields(reasoning), "")
			accounted = accounted || lost == kept+tag[1] || lost == kept && answer == ""
		}
		if _, whole := splitThought(text, false); !isEnd || !accounted || !strings.HasSuffix(text, whole) {
			t.Fatalf("%q became %q and %q", text, reasoning, answer)
		}
	})
}
