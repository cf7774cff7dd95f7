package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

func TestBrokenStreamIsRetriedWithNothingDoubled(t *testing.T) {
	for name, fault := range map[string]pt.Fault{"stall": pt.Stall, "cut": pt.Cut, "reset": pt.Reset, "error event": pt.ErrorEvent} {
		t.Run(name, func(t *testing.T) {
			onEachAPI(t, func(t *testing.T, api pt.API) {
				p := pt.NewFunc(t, func(*pt.Request) pt.Reply { return pt.Say("Whole.") })
				p.Enqueue(pt.Reply{Text: "Half", Calls: []pt.Call{pt.Command("rm x")}, Fault: fault})
				c := open(t, p, api, `idle_timeout = "500ms"`, "max_attempts = 8").say("go")
				reply := c.step().Reply
				equal(t, "text", reply.Text, "Whole.")
				equal(t, "streamed text", c.text, "Whole.")
				equal(t, "calls", callsOf(reply), "")
			})
		})
	}
}

func TestHardErrorsAreNotRetried(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for want, reply := range map[string]pt.Reply{
			"Check the key in KEY":  pt.Fail(401, "Incorrect API key provided: sk-dummy***6789"),
			"denied access":         pt.Fail(403, "No access for "+testKey),
			"out of credit":         pt.OutOfQuota(),
			"no such model":         pt.Fail(404, "model not found"),
			"bad [31m field [key]":  pt.Fail(400, "bad\x1b[31m\nfield "+testKey),
			"conversation too long": pt.Overflow(),
			"a wait of 1h0m0s":      pt.RateLimited("3600"),
		} {
			p := pt.New(t, reply, pt.Say("fine"))
			c := open(t, p, api, `api_key_env = "KEY"`).say("go")
			err := c.fails("backend main", want)
			equal(t, "requests", p.Count(), 1)
			equal(t, "key shown", strings.Contains(err.Error(), "sk-dummy"), false)
			equal(t, "overflow", errors.Is(err, ErrContextOverflow), want == "conversation too long")
			equal(t, "next reply", c.say("again").step().Reply.Text, "fine")
		}
	})
}

func TestRetriesAreBounded(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.RateLimited("0"), pt.Fail(529, "Overloaded"), pt.RateLimited("0"), pt.Fail(500, "oops"), pt.Say("fine"))
		c := open(t, p, api, "max_attempts = 3").say("go")
		_ = c.fails("limiting requests", "HTTP 429", "3 attempts")
		equal(t, "requests", p.Count(), 3)
		equal(t, "reply", c.step().Reply.Text, "fine")
	})
}

func TestCancelEndsAStreamOrAWaitAtOnce(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for _, reply := range []pt.Reply{{Text: "Half", Fault: pt.Stall}, pt.RateLimited("100")} {
			p := pt.New(t, reply)
			ctx, cancel := context.WithCancel(t.Context())
			_, err := open(t, p, api).say("go").Complete(ctx, Request{
				OnDelta: func(*reinsv1.Delta) { cancel() },
				OnRetry: func(*reinsv1.Notice) { cancel() },
			})
			equal(t, "error", err, context.Canceled)
			<-p.Last().Gone
			equal(t, "requests", p.Count(), 1)
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, c := range []struct {
		header, value string
		least, most   time.Duration
	}{
		{"Retry-After", "7", 7 * time.Second, 7 * time.Second},
		{"Retry-After", "Sat, 01 Jan 2000 00:01:00 GMT", time.Minute, time.Minute}, // the fake clock starts at midnight
		{"Retry-After-Ms", "1500", 1500 * time.Millisecond, 1500 * time.Millisecond},
		{"Retry-After", "soon", 750 * time.Millisecond, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_ = openInMemory(t, memoryChat+"max_attempts = 2", func(*http.Request) *http.Response {
				return respond(429, "{}", c.header, c.value)
			}).fails("2 attempts")
			if waited := time.Since(start); waited < c.least || waited > c.most {
				t.Errorf("%s: %s: waited %v", c.header, c.value, waited)
			}
		})
	}
}

func TestRateLimitInsideAStreamWaitsAsLongAsItSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_ = openInMemory(t, inMemory+"api = \"openai-responses\"\nmax_attempts = 2", func(*http.Request) *http.Response {
			return respond(200, `data: {"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded",`+
				`"message":"Limit reached. Please try again in 31.5s. Visit the docs."}}}`+"\n\n")
		}).fails("limiting requests", "2 attempts")
		equal(t, "wait", time.Since(start), 31500*time.Millisecond)
	})
}

func TestReasoningThatIsLookedUpByIDIsLeftOut(t *testing.T) {
	t.Parallel()
	c := openInMemory(t, inMemory+`api = "openai-responses"`, func(r *http.Request) *http.Response {
		if strings.Contains(bodyOf(r), "rs_1") {
			return respond(404, `{"error":{"message":"Item with id 'rs_1' not found."}}`)
		}
		return respond(200, `data: {"type":"response.completed","response":{"output":[{"type":"reasoning","id":"rs_1","encrypted_content":"x"},`+
			`{"type":"function_call","call_id":"call_abcd","name":"f","arguments":"{}"}]}}`+"\n\n")
	})
	c.step()
	wantWithin(t, strings.Join(c.step().Warnings, ""), "earlier reasoning")
}

func TestIdleTimerCutsSilenceButNotASlowStream(t *testing.T) {
	for gap, cut := range map[time.Duration]bool{59 * time.Second: false, 61 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			c := openInMemory(t, memoryChat+"idle_timeout = \"1m\"\nmax_attempts = 1", func(r *http.Request) *http.Response {
				body, w := io.Pipe()
				go func() {
					for _, event := range []string{": working", ": working", `data: {"choices":[{"delta":{"content":"slow"}}]}`, "data: [DONE]"} {
						if sleep(r.Context(), gap) == nil {
							_, _ = io.WriteString(w, event+"\n\n")
						}
					}
					w.CloseWithError(r.Context().Err())
				}()
				return &http.Response{StatusCode: http.StatusOK, Body: body}
			})
			if cut {
				_ = c.fails("sent nothing for 1m0s", "idle_timeout")
			} else {
				equal(t, "text", c.step().Reply.Text, "slow")
			}
		})
	}
}

func TestErrorsOfOtherServersAreUnderstood(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status           int
		body, kind, says string
	}{
		{400, `{"error":{"code":400,"message":"the request exceeds the available context size","type":"exceed_context_size_error"}}`, "context_overflow", "available context size"},
		{400, `{"object":"error","message":"This model's maximum context length is 4096 tokens.","code":400}`, "context_overflow", "is 4096 tokens"},
		{413, `<html>Too large</html>`, "context_overflow", "Too large"},
		{404, `{"error":"model 'x' not found, try pulling it first"}`, "not_found", ": model 'x' not found, try pulling it first."},
		{422, `{"detail":"Extra inputs are not permitted"}`, "invalid_request", ": Extra inputs are not permitted."},
		{429, `{"error":{"code":"1113","message":"Insufficient balance or no resource package."}}`, "quota", "Insufficient balance"},
		{429, `{"error":{"message":"Please retry after 2030-01-02."}}`, "rate_limit", "Try again later"},
		{402, `{"error":{"message":"Insufficient Balance"}}`, "quota", "Insufficient Balance"},
		{429, `{"error":{"message":"Limit reached","type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`, "quota", "Limit reached"},
		{429, `{"error":{"message":"Rate limit reached: reduce the length of the messages"}}`, "rate_limit", "Rate limit reached"},
		{429, `{"error":{"message":"Request too large for m: Limit 200000, Requested 208334.","code":"rate_limit_exceeded"}}`, "context_overflow", "context_window below"},
		{400, `{"error":{"message":"To use function tools, use /v1/responses."}}`, "invalid_request", `api = "openai-responses"`},
		{200, `data: {"choices":[{"delta":{}}]}` + "\n\n", "connection", "server's log"},
		{400, `{"error":{"message":"Provider returned error","metadata":{"provider_name":"Mistral","raw":"{\"message\":\"Bad id\"}"}}}`, "invalid_request", ": Mistral said: Bad id."},
		{400, `{"error":{"message":"Provider returned error","metadata":{"raw":{"error":{"message":"prompt is too long"}}}}}`, "context_overflow", "said: prompt is too long."},
		{200, `data: {"choices":[{"error":{"code":402,"message":"Provider returned error","metadata":{"raw":"No funds"}}}]}` + "\n\n", "quota", "said: No funds."},
		{400, `[{"error":{"code":400,"message":"API key not valid."}}]`, "invalid_request", ": API key not valid."},
		{400, `{"success":false,"errors":[{"code":7000,"message":"No route"}]}`, "invalid_request", ": No route."},
		{422, `{"detail":[{"loc":["body","tools",0],"msg":"Field required"}]}`, "invalid_request", ": Field required (body.tools)."},
		{401, `{"error":{"message":"IP not authorized"}}`, "authentication", ": IP not authorized."},
		{200, `{"error":{"code":404,"message":"No such model"}}`, "not_found", ": No such model."},
		{200, `{"choices":[{"message":{"content":"not streamed"}}]}`, "protocol", "event stream"},
		{200, "event: error\ndata: {\"message\":\"Out of memory\"}\n\n", "unavailable", ": Out of memory."},
		{502, strings.Repeat("é", 5000), "unavailable", "é…"},
		{200, `data: {"error":{"message":"Input exceeds the context window","code":"context_length_exceeded"}}` + "\n\n", "context_overflow", "exceeds"},
		{200, `data: {"choices":[{"delta":{},"finish_reason":"abort"}]}` + "\n\n", "unavailable", "abort"},
		{200, "data: {oops\n\n", "protocol", "could not be read"},
		{200, "<!doctype html>", "protocol", "text/html"},
		{200, strings.Repeat(`data: {"choices":[{"delta":{"content":"`+strings.Repeat("a", 1<<20)+`"}}]}`+"\n\n", 3), "reply_too_long", "max_output_tokens"},
	} {
		err := openInMemory(t, memoryChat+"max_attempts = 1", func(*http.Request) *http.Response {
			return respond(c.status, c.body, "Content-Type", "text/html")
		}).fails(c.says)
		equal(t, "kind of "+err.Error(), errorType(t.Context(), err), c.kind)
	}
}

func TestKeyThatNeedsAWorkspaceSaysHowToNameOne(t *testing.T) {
	t.Parallel()
	p := pt.New(t, pt.Fail(400, "anthropic-workspace-id is required when authenticating with an identity-linked API key"))
	_ = open(t, p, pt.Anthropic).say("go").fails("identity-linked", "ANTHROPIC_WORKSPACE_ID")
}

func TestUnreachableServerIsNamedWithoutItsURLsSecrets(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		defer server.Close()
		cfg := backend(t, pt.New(t).Config(api)+"max_attempts = 1")
		cfg.BaseURL = server.URL + "/token-in-path"
		err := openWith(t, cfg, testPrefix()).say("go").fails("could not be reached", "base_url")
		equal(t, "URL shown", strings.Contains(err.Error(), "token-in-path"), false)
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Say("direct"))
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, p.URL+r.URL.Path, http.StatusTemporaryRedirect)
		}))
		defer front.Close()
		cfg := backend(t, strings.Replace(p.Config(api), p.URL, front.URL, 1))
		_ = openWith(t, cfg, testPrefix()).say("go").fails("HTTP 307", "base_url")
		equal(t, "requests", p.Count(), 0)
		open(t, p, api).say("go").step()
	})
}

func TestBaseURLMayBeWrittenInAnyUsualForm(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		endpoint := map[pt.API]string{pt.Chat: "/v1/chat/completions", pt.Responses: "/v1/responses", pt.Anthropic: "/v1/messages"}[api]
		for written, query := range map[string]string{"/v1": "", "/v1/": "", endpoint: "", endpoint + "?api-version=1": "?api-version=1"} {
			_ = openInMemory(t, fmt.Sprintf("api = %q\nmodel = \"m\"\nbase_url = %q", api, "http://127.0.0.1/gateway"+written), func(r *http.Request) *http.Response {
				equal(t, "URL for "+written, r.URL.String(), "http://127.0.0.1/gateway"+endpoint+query)
				return respond(http.StatusBadRequest, "")
			}).fails("HTTP 400")
		}
	})
}

func TestEnvironmentIsNotRead(t *testing.T) {
	elsewhere := pt.New(t)
	for _, vendor := range []string{"OPENAI", "ANTHROPIC"} {
		t.Setenv(vendor+"_BASE_URL", elsewhere.URL)
		t.Setenv(vendor+"_CUSTOM_HEADERS", "X-Extra: ambient")
		for _, name := range []string{"_API_KEY", "_AUTH_TOKEN", "_ADMIN_KEY", "_ORG_ID", "_PROJECT_ID"} {
			t.Setenv(vendor+name, "ambient")
		}
	}
	for _, api := range pt.APIs() {
		p := pt.New(t, pt.Say("ok"))
		open(t, p, api).say("go").step()
		for name, values := range p.Last().Header {
			if name == "Authorization" || strings.Contains(strings.Join(values, ""), "ambient") {
				t.Errorf("%s: sent %s: %v", api, name, values)
			}
		}
	}
}

func TestMissingKeyNamesItsVariable(t *testing.T) {
	t.Parallel()
	cfg := backend(t, pt.New(t).Config(pt.Chat)+`api_key_env = "UNSET"`)
	wantError(t, Check(cfg), "UNSET")
	_, err := NewBackends().Open(cfg, Prefix{})
	wantError(t, err, "UNSET")
}
