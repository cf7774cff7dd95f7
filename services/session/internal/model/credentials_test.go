package model

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
)

func keyCommandOf(script string) string {
	return fmt.Sprintf("api_key_command = [\"sh\", \"-c\", %q]\n", script)
}

// countingKeys prints a new key at each run.
const countingKeys = `echo >> runs; echo "short-lived-key-$(($(wc -l < runs)))"`

func keyIn(r *pt.Request) string { return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") }

func TestHeadersAreSentAndSecretOnesNeverShown(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.New(t, pt.Say("ok"), pt.Fail(400, "No team red for "+testKey+", nor pasted-0123456789."), pt.Fail(401, "Expired."))
		c := open(t, p, api, `headers = { x-team = "red", X-Token = "Bearer pasted-0123456789" }`, `headers_from = { X-Gateway = "KEY" }`).say("go")
		c.step()
		equal(t, "headers", p.Last().Header.Get("X-Team")+" "+p.Last().Header.Get("X-Gateway"), "red "+testKey)
		_ = c.say("more").fails("No team red for [key], nor [key].")
		_ = c.fails("Expired", "Check the backend's headers")

		wantError(t, Check(backend(t, p.Config(api)+`headers_from = { X-Gateway = "UNSET" }`)), "X-Gateway", "UNSET")
	})
}

func TestBuiltinBackendsSendWhatTheVendorsVariablesSay(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		env  []string
		want map[string]string
	}{
		{[]string{"ANTHROPIC_API_KEY", "key", "ANTHROPIC_WORKSPACE_ID", "wrkspc_1", "OPENAI_CUSTOM_HEADERS", "X-A: 1"},
			map[string]string{"X-Api-Key": "key", "Authorization": "", "Anthropic-Workspace-Id": "wrkspc_1", "X-A": ""}},
		{[]string{"ANTHROPIC_AUTH_TOKEN", "token", "ANTHROPIC_CUSTOM_HEADERS", "x-a: 1:2\r\n\nanthropic-beta: mine"},
			map[string]string{"X-Api-Key": "", "Authorization": "Bearer token", "X-A": "1:2", "Anthropic-Beta": "mine," + progressUpdatesBeta}},
		{[]string{"OPENAI_API_KEY", "key", "OPENAI_ORG_ID", "org", "OPENAI_PROJECT_ID", "proj", "OPENAI_CUSTOM_HEADERS", "X-A: 1", "ANTHROPIC_AUTH_TOKEN", "token"},
			map[string]string{"Authorization": "Bearer key", "OpenAI-Organization": "org", "OpenAI-Project": "proj", "X-A": "1"}},
	} {
		cfg := builtin(t, c.env...)
		openServed(t, cfg, func(r *http.Request) *http.Response {
			for name, want := range c.want {
				equal(t, name, r.Header.Get(name), want)
			}
			return saying(pt.API(cfg.API), "ok")
		}).step()
	}
}

func TestKeyCommandRunsOnceUntilItsKeyIsRefused(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p := pt.NewFunc(t, func(*pt.Request) pt.Reply { return pt.Say("ok") })
		cfg, backends := backend(t, p.Config(api)+keyCommandOf(countingKeys)), NewBackends()
		defer backends.Close()
		session := func() *talk {
			w, err := backends.Open(cfg, testPrefix())
			if err != nil {
				t.Fatal(err)
			}
			return (&talk{Window: w, t: t}).say("go")
		}
		var all sync.WaitGroup
		for range 8 {
			c := session()
			all.Go(func() { _, _ = c.try() })
		}
		all.Wait()
		equal(t, "requests", p.Count(), 8)
		for _, r := range p.Requests() {
			equal(t, "key", keyIn(r), "short-lived-key-1")
		}

		p.Enqueue(pt.Fail(401, "expired"))
		session().step()
		equal(t, "key after a 401", keyIn(p.Last()), "short-lived-key-2")

		p.Enqueue(pt.Fail(401, "expired"), pt.Fail(401, "short-lived-key-3 is revoked"))
		c := session()
		_ = c.fails("[key] is revoked", "api_key_command")
		c.step()
		equal(t, "key after a failure", keyIn(p.Last()), "short-lived-key-4")
	})
}

func TestKeyCommandRunsAgainWhenItsKeyExpires(t *testing.T) {
	t.Parallel()
	for lifetime, runs := range map[time.Duration]int{time.Hour: 1, keyMargin: 2} {
		claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(lifetime).Unix()))
		p := pt.New(t, pt.Say("one"), pt.Say("two"))
		c := open(t, p, pt.Chat, keyCommandOf(`echo >> runs; echo "e30.`+claims+`.$(($(wc -l < runs)))"`))
		c.say("go").step()
		c.say("go").step()
		equal(t, "key", keyIn(p.Last()), fmt.Sprintf("e30.%s.%d", claims, runs))
	}
	equal(t, "a key that names no expiry has one", expiryOf("opaque").After(time.Now().Add(keyLifetime)), false)
}

func TestAnthropicGetsACommandsKeyInTheHeaderForItsKind(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{"sk-ant-api03-x": "sk-ant-api03-x|", "sk-ant-oat01-x": "|Bearer sk-ant-oat01-x"} {
		openInMemory(t, "api = \"anthropic\"\nmodel = \"m\"\n"+keyCommandOf("echo "+key), func(r *http.Request) *http.Response {
			equal(t, "headers", r.Header.Get("X-Api-Key")+"|"+r.Header.Get("Authorization"), want)
			return saying(pt.Anthropic, "ok")
		}).step()
	}
}

func TestFailedKeyCommandIsExplainedWithoutAKey(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"echo 'Please log in.' >&2; exit 3":         "exit status 3: Please log in.",
		"set -x; token=" + testKey + "; exit 1":     "exit status 1",
		"true":                                      "printed nothing",
		"echo Your key is; echo " + testKey:         "more than a key",
		`echo '{"access_token":"` + testKey + `"}'`: "more than a key",
	} {
		p := pt.New(t)
		err := open(t, p, pt.Chat, keyCommandOf(script)).say("go").fails("api_key_command", want, "Run the command yourself")
		equal(t, "key shown in "+err.Error(), strings.Contains(err.Error(), "sk-dummy"), false)
	}
	wantError(t, Check(backend(t, pt.New(t).Config(pt.Chat)+`api_key_command = ["no-such-program"]`)), "no-such-program", "api_key_command")
}

func TestCancelEndsAKeyCommand(t *testing.T) {
	t.Parallel()
	c := open(t, pt.New(t), pt.Chat, keyCommandOf("touch started; sleep 600")).say("go")
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		_, err := c.Complete(ctx, Request{})
		done <- err
	}()
	testkit.Eventually(t, "the command", func() bool {
		_, err := os.Stat(filepath.Join(c.cfg.CommandDir, "started"))
		return err == nil
	})
	cancel()
	equal(t, "error", <-done, context.Canceled)
}

func TestNoFormOfAKeyIsPrinted(t *testing.T) {
	t.Parallel()
	const key = "sk-proj-AbCdEf/0123456789wxyz"
	for said, want := range map[string]string{
		"Incorrect key: sk-proj-****wxyz. See the docs.": "Incorrect key: [key] See the docs.",
		"Your key ****wxyz is invalid":                   "Your key [key] is invalid",
		"Received sk-...wxyz, expired":                   "Received [key] expired",
		`bad "sk-proj-AbCdEf\/0123456789wxyz"`:           "bad [key]",
		"Wait... the x-api-key is of another project":    "Wait... the x-api-key is of another project",
	} {
		equal(t, said, printable(said, key), want)
	}
}
