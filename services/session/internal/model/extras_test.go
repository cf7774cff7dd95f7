package model

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
)

func TestRefusedExtraIsLeftOutFromThenOn(t *testing.T) {
	for name, c := range map[string]struct {
		api                   pt.API
		model, settings       string
		refuses, error, keeps string
	}{
		"summaries": {pt.Responses, "m", `reasoning_effort = "high"`, `"summary":"auto"`,
			`{"error":{"message":"Your organization must be verified to generate reasoning summaries.","param":"reasoning.summary"}}`, `"effort":"high"`},
		"encrypted reasoning": {pt.Responses, "m", "", `"include"`,
			`{"error":{"message":"Encrypted content is not supported with this model.","param":"include"}}`, "prompt_cache_key"},
		"cache key": {pt.Responses, "m", "", "prompt_cache_key", `{"error":{"message":"Unknown parameter.","param":"prompt_cache_key"}}`, `"include"`},
		"usage": {pt.Chat, "m", "", "stream_options",
			`{"message":{"detail":[{"loc":["body","stream_options"],"msg":"Extra inputs are not permitted"}]}}`, `"stream":true`},
		"old name of the limit": {pt.Chat, "m", "max_output_tokens = 99", `"max_tokens"`,
			`{"error":{"message":"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}`, `"max_completion_tokens":99`},
		"marker on a chat request": {pt.Chat, "claude-sonnet-5", "", `"ephemeral"},"tools"`, `{"error":"Unrecognized argument: cache_control"}`, "cache_control"},
		"any marker in chat":       {pt.Chat, "claude-sonnet-5", "", "cache_control", `{"error":"Unrecognized argument: cache_control"}`, `"content":"Be exact.`},
		"marker on a request": {pt.Anthropic, "m", "", `"ephemeral"},"tools"`,
			`{"error":{"message":"cache_control: Extra inputs are not permitted"}}`, "cache_control"},
		"progress updates": {pt.Anthropic, "claude-opus-5-5", "", `"updates"`,
			`{"error":{"message":"thinking.adaptive.display: Input should be 'summarized' or 'omitted'"}}`, `"summarized"`},
		"output limit": {pt.Anthropic, "claude-opus-5-5", "", "128000",
			`{"error":{"message":"max_tokens: 128000 > 64000, which is the maximum allowed"}}`, `"max_tokens":32000`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := pt.NewFunc(t, func(r *pt.Request) pt.Reply {
				if bytes.Contains(r.Body, []byte(c.refuses)) {
					return pt.Reply{Failure: &pt.Failure{Status: http.StatusBadRequest, Body: c.error}}
				}
				return thinking("hm", pt.Say("fine"))
			})
			talk := openWith(t, backend(t, strings.Replace(p.Config(c.api), pt.Model, c.model, 1)+c.settings), testPrefix()).say("go")
			res := talk.step()
			refusals := p.Count() - 1
			if refusals == 0 || len(res.Warnings) != refusals {
				t.Errorf("%d refusals, and the warnings %q", refusals, res.Warnings)
			}
			talk.say("more").step()
			equal(t, "warnings after a restart", len(talk.say("and more").reopened().step().Warnings), 0)
			equal(t, "requests", p.Count(), refusals+3)
			wantExtending(t, p.Requests()[refusals:])
			wantWithin(t, string(p.Last().Body), c.keeps)
			equal(t, "reasoning", p.Last().Messages[1].Reasoning, "hm")
			equal(t, "beta header", p.Last().Header.Get("Anthropic-Beta") != "", bytes.Contains(p.Last().Body, []byte(`"updates"`)))
		})
	}
}

func TestNothingIsGivenUpIfThatDoesNotHelp(t *testing.T) {
	t.Parallel()
	refusal := pt.Fail(400, "Something about reasoning summaries.")
	p := pt.New(t, thinking("hm", pt.Say("one")), refusal, refusal, refusal, pt.Say("two"))
	c := open(t, p, pt.Responses, `reasoning_effort = "high"`).say("go")
	c.step()
	_ = c.say("more").fails("Something about", "Check the backend's settings")
	equal(t, "warnings", len(c.step().Warnings), 0)
	equal(t, "the request is as it was", string(p.Last().Body), string(p.Wait(2).Body))
}

// builtin returns the backend that an environment of name and value pairs gives.
func builtin(t testing.TB, env ...string) *config.Backend {
	t.Helper()
	cfg, err := configtest.Parse(t, "", env...).Local().Backend("")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestGuessedAPIGivesWayToTheOneThatTakesTools(t *testing.T) {
	t.Parallel()
	for _, refusal := range []pt.Reply{
		pt.Fail(400, "Function tools with reasoning_effort are not supported in /v1/chat/completions. To use function tools, use /v1/responses."),
		pt.Fail(404, "No such route."),
	} {
		p := pt.NewFunc(t, func(r *pt.Request) pt.Reply {
			if r.API == pt.Chat {
				return refusal
			}
			return thinking("new", pt.Run("ls"))
		})
		p.Enqueue(thinking("old", pt.Say("A server that takes Chat Completions keeps it.")))
		c := openWith(t, builtin(t, "OPENAI_BASE_URL", p.BaseURL(pt.Chat)), testPrefix()).say("go")
		c.step()
		wantWithin(t, strings.Join(c.say("more").step().Warnings, ""), "Responses API")
		c.reopened().step()
		equal(t, "requests", p.Count(), 4)
		wantExtending(t, p.Requests()[2:])
		equal(t, "reasoning", p.Last().Messages[1].Reasoning+p.Last().Messages[3].Reasoning, "new")

		// An API that the config names is never changed.
		_ = open(t, p, pt.Chat).say("go").fails("api")
		equal(t, "requests", p.Count(), 5)
	}
}

func TestMissingModelIsNotHiddenByAMissingAPI(t *testing.T) {
	t.Parallel()
	c := openServed(t, builtin(t, "OPENAI_BASE_URL", "http://127.0.0.1/v1"), func(r *http.Request) *http.Response {
		if strings.HasSuffix(r.URL.Path, "/responses") {
			return respond(404, "page not found")
		}
		return respond(404, `{"error":"model 'x' not found, try pulling it first"}`)
	})
	_ = c.fails("try pulling it first")
}

func TestClaudesProgressNotesAreTextForTheHumanAndThinkingForClaude(t *testing.T) {
	t.Parallel()
	for _, api := range []pt.API{pt.Anthropic, pt.Chat} {
		for model, shown := range map[string]string{"claude-opus-5-5": "Now the tests.", "anthropic/claude-fable-5": "Now the tests.", "claude-sonnet-5": ""} {
			p := pt.New(t, thinking("Now the tests.", pt.Run("ls")), thinking("Only reasoning.", pt.Say("Done.")), pt.Say("ok"))
			c := openWith(t, backend(t, strings.Replace(p.Config(api), pt.Model, model, 1)), testPrefix()).say("go")
			equal(t, "note of "+model, c.step().Reply.Text, shown)
			equal(t, "streamed", c.text, shown)
			equal(t, "answer", c.reopened().step().Reply.Text, "Done.")
			said := p.Last().Messages[1]
			equal(t, "sent back", [2]string{said.Reasoning, said.Text}, [2]string{"Now the tests.", ""})
		}
	}
}

func TestOnlyTheThinkingRightBeforeACallIsANote(t *testing.T) {
	t.Parallel()
	blocks := []string{
		`{"type":"thinking","thinking":"reasoning","signature":"s0"}`,
		`{"type":"thinking","thinking":"First a.","signature":"s1"}`,
		`{"type":"tool_use","id":"toolu_one","name":"f","input":{"a":1}}`,
		`{"type":"thinking","thinking":"Then b.","signature":"s2"}`,
		`{"type":"tool_use","id":"toolu_two","name":"f","input":{"b":1}}`,
	}
	var events []string
	for _, block := range blocks {
		events = append(events, `{"type":"content_block_start","content_block":`+block+`}`)
	}
	res, next := afterStream(t, "api = \"anthropic\"\nmodel = \"claude-opus-5-5\"", append(events, `{"type":"message_stop"}`)...)
	equal(t, "text", res.Reply.Text, "First a.\n\nThen b.")
	wantWithin(t, next, `"content":[`+strings.Join(blocks, ",")+`]`)
}
