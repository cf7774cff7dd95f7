package tests

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/reins/reins/internal/mediatest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

const mcpMayHaveRun = "may have done part of its work"

func TestMCPConnectsToServersOfEveryAge(t *testing.T) {
	t.Parallel()
	for _, quirk := range []mcpQuirk{mcpRefuses, mcpExits, mcpIgnores, mcpWedges, mcpGarbles, mcpNewer, mcpNewerSlow} {
		mcpOnEachTransport(t, quirk, func(t *testing.T, table string) {
			env := harness.New(t, table)
			results := callTools(env, env.Serve().NewSession(nil), mcpCall("wire.echo", "hello"), mcpCall("wire.runs", ""), mcpList()).
				WantCalls(t, harness.OK, harness.OK, harness.OK)
			for i, text := range []string{"hello", "runs: 1", "The server wire says of its tools:\n  Call runs last."} {
				harness.Contains(t, results[i].GetOutput(), text)
			}
		})
	}
}

func TestMCPServerThatIsSlowToStartIsStartedOnce(t *testing.T) {
	t.Parallel()
	for quirk, log := range map[mcpQuirk]string{mcpSlowToRead: "start\n", mcpIgnores: "start\nstart\n"} {
		t.Run(string(quirk), func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, mcpWireCommand(t, quirk))
			callTools(env, env.Serve().NewSession(nil), mcpCall("wire.echo", "")).WantCalls(t, harness.OK)
			if got := env.Workspace.Read("log"); got != log {
				t.Errorf("the server logged %q, want %q", got, log)
			}
		})
	}
}

func TestMCPResultReachesTheModelWhole(t *testing.T) {
	t.Parallel()
	says := func(text string) string { return fmt.Sprintf(`"content":[{"type":"text","text":%q}]`, text) }
	shot, pdf := base64.StdEncoding.EncodeToString(mediatest.Screenshot(8, 4, 0)), base64.StdEncoding.EncodeToString(mediatest.PDF(1, ""))
	cases := []struct{ result, want string }{
		{says("Found 1.") + `,"structuredContent":{"rows":["a<b"]}`, "Found 1.\n" + `{"rows":["a<b"]}`},
		{says("42") + `,"structuredContent":{"total":42}`, "42\n" + `{"total":42}`},
		{`"content":[],"structuredContent":{"id":9007199254740993,"price":1.10}`, `{"id":9007199254740993,"price":1.10}`},
		{`"structuredContent":[0,false]`, `[0,false]`},
		{says("No.") + `,"isError":true,"structuredContent":{"retry":false}`, "Error: No.\n" + `{"retry":false}`},
		// What the text already says is not said twice.
		{says(`{"b": 1, "a": 2}`) + `,"structuredContent":{"a":2,"b":1}`, `{"b": 1, "a": 2}`},
		{says("a\nb") + `,"structuredContent":{"result":"a\nb"}`, "a\nb"},
		{says(`{"id":9007199254740992}`) + `,"structuredContent":{"id":9007199254740993}`, `{"id":9007199254740992}` + "\n" + `{"id":9007199254740993}`},
		// The content decides a file's type, and its base64 is not given as text too.
		{`"content":[{"type":"image","mimeType":"image/jpeg","data":"` + shot + `"}],"structuredContent":{"data":"` + shot + `"}`, "[image, 8x4]\n" + `{"data":"(as above)"}`},
		{`"isError":true,"content":[{"type":"resource","resource":{"uri":"a.pdf","blob":"` + pdf + `"}}]`, `Error: [PDF "a.pdf", 1 page]`},
		{`"content":[{"type":"image","data":"` + shot[:48] + `"}]`, "[Not shown: the file is a PNG image that is damaged or incomplete (unexpected EOF); make or save it again.]"},
		// An odd block does not cost the others.
		{`"content":[{"type":"video"},{"type":"image","data":"?"},{"type":"text","text":"kept"}]`,
			"[a block of type \"video\", 16 bytes, not shown]\n[a malformed block, 27 bytes, not shown]\nkept"},
		{`"content":[{"type":"resource_link","name":"log","uri":"file:///l","description":"All of it."}]`, "[log: file:///l] All of it."},
	}
	mcpOnEachTransport(t, mcpRefuses, func(t *testing.T, table string) {
		env := harness.New(t, table)
		s := env.Serve().NewSession(nil)
		for _, c := range cases {
			callTools(env, s, mcpCall("wire.answer", `"result":{`+c.result+`}`))
			if got := env.Model.Last().LastResult(); got != c.want {
				t.Errorf("for %s the model got\n%s\nwant\n%s", c.result, got, c.want)
			}
		}
		callTools(env, s, providertest.Tool("use_capability", `{"name":"wire.echo","arguments":{"id":9007199254740993}}`))
		harness.Contains(t, env.Model.Last().LastResult(), "9007199254740993")
	})
}

func TestMCPServerKeepsItsStateAfterAnyErrorThatItAnswers(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		`"error":{"code":-32000,"message":"no","data":{"wait":5}}`:    "no (error -32000)\n" + `{"wait":5}`,
		`"result":{"content":"text"}`:                                 `not a tool's result: {"content":"text"}`,
		`"result":{"resultType":"input_required","requestState":"s"}`: "did not finish",
	}
	// The SDK has codes from -32001 to -32005 for its own faults.
	for _, code := range []int{-32001, -32003, -32004, -32005, -32602, -32700, 0, 404} {
		answers[fmt.Sprintf(`"error":{"code":%d,"message":"no"}`, code)] = fmt.Sprintf("no (error %d)", code)
	}
	for _, quirk := range []mcpQuirk{mcpRefuses, mcpNewer} {
		mcpOnEachTransport(t, quirk, func(t *testing.T, table string) {
			env := harness.New(t, table)
			s := env.Serve().NewSession(nil)
			for answer, want := range answers {
				harness.Contains(t, callTools(env, s, mcpCall("wire.answer", answer)).WantCalls(t, harness.Failed)[0].GetOutput(), want)
			}
			if got := callTools(env, s, mcpCall("wire.runs", "")).Results()[0].GetOutput(); got != fmt.Sprint("runs: ", len(answers)) {
				t.Errorf("after %d calls, the server says %q", len(answers), got)
			}
		})
	}
}

func TestMCPExpiredSessionIsReplaced(t *testing.T) {
	t.Parallel()
	refuse := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"unknown session"}}`, status)
		}
	}
	for name, answer := range map[string]http.HandlerFunc{"404": http.NotFound, "404 with an error": refuse(http.StatusNotFound), "400": refuse(http.StatusBadRequest)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			table, server := mcpWireRemote(t, mcpRefuses)
			server.unknownSession = answer
			env := harness.New(t, table)
			s := env.Serve().NewSession(nil)
			callTools(env, s, mcpCall("wire.echo", "first")).WantCalls(t, harness.OK)

			server.sessions.Clear()
			results := callTools(env, s, mcpCall("wire.echo", "second"), mcpCall("wire.runs", "")).WantCalls(t, harness.OK, harness.OK)
			if harness.Contains(t, results[0].GetOutput(), "second", "lost its earlier state"); results[1].GetOutput() != "runs: 2" {
				t.Errorf("then the server says %q", results[1].GetOutput())
			}

			server.sessions.Clear()
			harness.Contains(t, callTools(env, s, mcpList()).Results()[0].GetOutput(), "wire.echo:", "lost its earlier state")

			// A server that keeps no session for long gets one more try, not many.
			server.sessions.Clear()
			server.forgetful.Store(true)
			harness.Contains(t, callTools(env, s, mcpCall("wire.echo", "")).WantCalls(t, harness.Failed)[0].GetOutput(), "HTTP 40")
		})
	}
}

func TestMCPCallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		env := harness.New(t, mcpWireCommand(t, mcpRefuses))
		results := callTools(env, env.Serve().NewSession(nil), mcpCall("wire.echo", ""), mcpCall("wire.drop", ""), mcpCall("wire.echo", "")).
			WantCalls(t, harness.OK, harness.Failed, harness.OK)
		if harness.Contains(t, results[1].GetOutput(), mcpMayHaveRun); env.Workspace.Read("log") != "start\ndrop\nstart\n" {
			t.Errorf("the server logged %q", env.Workspace.Read("log"))
		}
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		table, server := mcpWireRemote(t, mcpRefuses)
		env := harness.New(t, table)
		s := env.Serve().NewSession(nil)
		sessions := func() (all []string) {
			for id := range server.sessions.Range {
				all = append(all, id.(string))
			}
			return all
		}
		callTools(env, s, mcpList())
		first := sessions()
		for _, c := range []struct{ tool, text, want string }{
			// The session lives, so these are the tool's own.
			{"status", "404 no such ticket", "HTTP 404 Not Found: no such ticket"},
			{"status", `400 {"error":{"code":7,"message":"bad date"}}`, "bad date (error 7)"},
			{"status", "403 not yours", "not yours"},
			{"status", "429 later", "later"},
			{"status", "502 upstream", mcpMayHaveRun},
			{"drop", "", mcpMayHaveRun},
			{"drop", "reset", mcpMayHaveRun},
			// The session ends while the call runs.
			{"drop", "expire", mcpMayHaveRun},
		} {
			if now := sessions(); len(now) != 1 || now[0] != first[0] {
				t.Fatalf("before %v, the session %v has become %v", c, first, now)
			}
			before := server.runs.Load()
			harness.Contains(t, callTools(env, s, mcpCall("wire."+c.tool, c.text)).WantCalls(t, harness.Failed)[0].GetOutput(), c.want)
			if ran := server.runs.Load() - before; ran != 1 {
				t.Errorf("%v ran %d times", c, ran)
			}
		}
		callTools(env, s, mcpCall("wire.echo", "")).WantCalls(t, harness.OK)
	})
}

func TestMCPInstructionsComeWithTheToolsThatMayBeCalled(t *testing.T) {
	t.Parallel()
	mcpOnEachTransport(t, mcpRefuses, func(t *testing.T, table string) {
		other, _ := mcpCommand(t)
		env := harness.New(t, "limits.tool_output_bytes = 800\n"+table+other)
		results := callTools(env, env.Serve().NewSession(nil), mcpList(), mcpCallWith("wire", nil), mcpCallWith("wire.ec*", nil), mcpCallWith("wire.none*", nil), mcpCallWith("test", nil)).Results()
		harness.Contains(t, results[0].GetOutput(), "This list is shortened")
		for i, want := range []bool{true, true, true, false, false} {
			listing := results[i].GetOutput()
			if strings.Contains(listing, "  Call runs last.\n  wire.forged") != want || strings.Contains(listing, "\nwire.forged") {
				t.Errorf("listing %d:\n%s", i, listing)
			}
		}
		if first := env.Model.Requests()[0]; first.Contains("Call runs last") {
			t.Error("the instructions are in the prompt")
		}
	})
}

func TestMCPSecretIsRemovedFromDataErrorsAndInstructions(t *testing.T) {
	t.Parallel()
	table, _ := mcpWireRemote(t, mcpRefuses)
	env := harness.New(t, table+`headers_from = { X-Key = "KEY", X-Other = "OTHER" }`)
	env.Vars = append(env.Vars, "KEY=a/long&secret", "OTHER=wire.forged")
	for _, result := range callTools(env, env.Serve().NewSession(nil), mcpList(),
		mcpCall("wire.answer", `"result":{"structuredContent":{"key":"a\/long\u0026secret"}}`),
		mcpCall("wire.answer", `"error":{"code":1,"message":"no","data":"a\/long&secret"}`),
		mcpCall("wire.status", "401 a/long&secret is wrong"),
	).WantCalls(t, harness.OK, harness.OK, harness.Failed, harness.Failed) {
		harness.Contains(t, result.GetOutput(), "[secret]")
	}
}
