package model

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
)

// The tests in this file run on a fake clock, so each wait is exact and takes no time.

func onEachAPIWithFakeClock(t *testing.T, test func(*testing.T, pt.API)) {
	onEachAPI(t, func(t *testing.T, api pt.API) { synctest.Test(t, func(t *testing.T) { test(t, api) }) })
}

// failingFor answers with trouble until the time has passed, and then with "fine".
func failingFor(d time.Duration, api pt.API, trouble func() *http.Response) roundTripper {
	start := time.Now()
	return func(*http.Request) *http.Response {
		if time.Since(start) < d {
			return trouble()
		}
		return saying(api, "fine")
	}
}

func TestOverloadIsRiddenOutForFiveMinutes(t *testing.T) {
	const overloaded = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`
	onEachAPIWithFakeClock(t, func(t *testing.T, api pt.API) {
		for name, trouble := range map[string]func() *http.Response{
			"529":             func() *http.Response { return respond(529, overloaded) },
			"503":             func() *http.Response { return respond(503, `{"error":{"message":"Loading model"}}`) },
			"429":             func() *http.Response { return respond(429, "") },
			"no wait, always": func() *http.Response { return respond(429, "", "Retry-After", "0") },
			"in the stream":   func() *http.Response { return streaming(overloaded) },
			"after a 200":     func() *http.Response { return respond(200, `{"error":{"code":429,"message":"Busy"}}`) },
		} {
			var notices []*reinsv1.Notice
			c := openInMemory(t, memoryTable(api), failingFor(299*time.Second, api, trouble))
			res, err := c.Complete(t.Context(), Request{OnRetry: func(n *reinsv1.Notice) { notices = append(notices, n) }})
			if err != nil || res.Reply.Text != "fine" || len(notices) > 30 {
				t.Fatalf("%s: after %d notices: %v", name, len(notices), err)
			}
			last := notices[len(notices)-1]
			equal(t, name+": the last notice names the time of the last attempt", last.RetryAt.AsTime().Equal(time.Now()), true)
			wantWithin(t, last.Text, "Trying again in", "giving up in")

			_ = openInMemory(t, memoryTable(api), failingFor(6*time.Minute, api, trouble)).fails("attempts", "Try again later")
			_ = openInMemory(t, memoryTable(api)+"max_attempts = 3", failingFor(20*time.Second, api, trouble)).fails("3 attempts")
		}
	})
}

func TestMaxAttemptsMayOutlastFiveMinutes(t *testing.T) {
	onEachAPIWithFakeClock(t, func(t *testing.T, api pt.API) {
		c := openInMemory(t, memoryTable(api)+"max_attempts = 100", failingFor(20*time.Minute, api, func() *http.Response { return respond(529, "") }))
		equal(t, "reply", c.step().Reply.Text, "fine")
	})
}

func TestOnlyAServerThatHasAnsweredIsWaitedFor(t *testing.T) {
	onEachAPIWithFakeClock(t, func(t *testing.T, api pt.API) {
		for name, trouble := range map[string]func() *http.Response{
			"refused":     func() *http.Response { return nil },
			"bad gateway": func() *http.Response { return respond(502, "") },
		} {
			_ = openInMemory(t, memoryTable(api), failingFor(20*time.Second, api, trouble)).fails("5 attempts")

			res, err := openInMemory(t, memoryTable(api), failingFor(4*time.Minute, api, trouble)).Complete(t.Context(), Request{Position: 1})
			if err != nil || res.Reply.Text != "fine" {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestErrorThatTheRequestMayCauseIsNotRiddenOut(t *testing.T) {
	onEachAPIWithFakeClock(t, func(t *testing.T, api pt.API) {
		c := openInMemory(t, memoryTable(api), func(*http.Request) *http.Response { return respond(500, `{"error":"Failed to parse the call"}`) })
		_, err := c.Complete(t.Context(), Request{Position: 1})
		wantError(t, err, "Failed to parse the call", "5 attempts")
	})
}

func TestWaitNamedInTheBodyIsHonoured(t *testing.T) {
	const google = `[{"error":{"code":429,"message":"You exceeded your current quota.","status":"RESOURCE_EXHAUSTED",` +
		`"details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay": "41s"}]}}]`
	onEachAPIWithFakeClock(t, func(t *testing.T, api pt.API) {
		for body, want := range map[string]time.Duration{
			google: 41 * time.Second,
			`{"error":{"message":"Provider returned error","metadata":{"raw":` + string(encode(google)) + `}}}`: 41 * time.Second,
			`{"error":{"message":"Rate limit exceeded. Please retry after 26 seconds."}}`:                       26 * time.Second,
			`{"error":{"message":"Please try again in 2m59.5s. Need more?"}}`:                                   179500 * time.Millisecond,
			`{"error":{"message":"Try again in 2 minutes"}}`:                                                    2 * time.Minute,
			`{"error":{"message":"Slow down","retry_after":12}}`:                                                12 * time.Second,
			`{"error":{"message":"Slow down","retry_after_ms":2500}}`:                                           2500 * time.Millisecond,
		} {
			start := time.Now()
			err := openInMemory(t, memoryTable(api)+"max_attempts = 2", func(*http.Request) *http.Response {
				return respond(429, body, "Retry-After", "0")
			}).fails("limiting requests")
			equal(t, "wait for "+body, time.Since(start), want)
			equal(t, "JSON shown in "+err.Error(), strings.Contains(err.Error(), "{"), false)
		}
	})
}

func TestKeepAlivesAloneDoNotHoldARequestForEver(t *testing.T) {
	onEachAPIWithFakeClock(t, func(t *testing.T, api pt.API) {
		empty := map[pt.API]string{pt.Chat: chatDelta(`{"content":""}`), pt.Responses: `{"type":"keepalive"}`, pt.Anthropic: `{"type":"ping"}`}[api]
		for _, keepAlive := range []string{": working\n\n", "\n", "data: " + empty + "\n\n"} {
			after := func(minutes int) *talk {
				return openInMemory(t, memoryTable(api), func(r *http.Request) *http.Response {
					body, w := io.Pipe()
					go func() {
						for i := 0; i < minutes && sleep(r.Context(), time.Minute) == nil; i++ {
							_, _ = io.WriteString(w, keepAlive)
						}
						if r.Context().Err() == nil {
							_, _ = io.Copy(w, saying(api, "fine").Body)
						}
						w.CloseWithError(r.Context().Err())
					}()
					return &http.Response{StatusCode: http.StatusOK, Body: body}
				})
			}
			equal(t, "reply after 59 minutes", after(59).step().Reply.Text, "fine")
			_ = after(61).fails("nothing but keep-alives for 1h0m0s", "2 attempts", "idle_timeout")
		}
	})
}

func TestSlowReplyThatKeepsGrowingIsNeverCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := openInMemory(t, memoryChat, func(r *http.Request) *http.Response {
			body, w := io.Pipe()
			go func() {
				for i := 0; i < 100 && sleep(r.Context(), 4*time.Minute) == nil; i++ {
					_, _ = io.Copy(w, streaming(chatDelta(`{"content":"a"}`)).Body)
				}
				_, _ = io.Copy(w, streaming("[DONE]").Body)
				w.CloseWithError(errors.New("closed"))
			}()
			return &http.Response{StatusCode: http.StatusOK, Body: body}
		})
		equal(t, "length", len(c.step().Reply.Text), 100)
	})
}
