package acp

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNoRequestIsLostAndTheSDKGetsOnlyWhatItCanRead(t *testing.T) {
	value := rapid.SampledFrom([]string{`"2.0"`, `"session/list"`, `7`, `null`, `{}`, `[1]`, `{"code":1,"message":"m"}`, `{"code":"x"}`, `tru`})
	rapid.Check(t, func(t *rapid.T) {
		members := []string{`"jsonrpc":"2.0"`}
		fields := rapid.MapOf(rapid.SampledFrom([]string{"id", "method", "params", "result", "error"}), value).Draw(t, "fields")
		for _, key := range []string{"params", "id", "method", "result", "error"} {
			if fields[key] != "" {
				members = append(members, `"`+key+`":`+fields[key])
			}
		}
		var toEditor, toSDK bytes.Buffer
		w := newWire(&toEditor, func() {})
		w.initialized = true
		w.receive(strings.NewReader("{"+strings.Join(members, ",")+"}"), &toSDK)

		all := toEditor.String() + toSDK.String()
		isRequest := fields["id"] != "" && strings.HasPrefix(fields["method"], `"`)
		if lines := strings.Count(all, "\n"); lines > 1 || isRequest && lines == 0 {
			t.Fatalf("%v gave %q", members, all)
		}
		if m := (message{}); all != "" && (json.Unmarshal([]byte(all), &m) != nil || m.ID == nil || toEditor.Len() > 0 && m.Error == nil) {
			t.Fatalf("%v gave %q", members, all)
		}
	})
}
