package repl

import (
	"slices"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
)

func TestAMessageThatStartsWithAPathIsNoCommand(t *testing.T) {
	for line, want := range map[string]bool{
		"/mode dev": true, "  /PLAN": true, "/typo": true, "/goal fix a/b.go": true,
		"/etc/hosts is wrong": false, "/main.go fails": false, "// why?": false, "/* why? */": false, "use /mode": false,
	} {
		if got := IsCommand(line); got != want {
			t.Errorf("IsCommand(%q) = %v", line, got)
		}
	}
}

func TestOnlyAPlainYesAllows(t *testing.T) {
	for text, want := range map[string]string{
		"y": "once", " Yes\t": "once", "once": "once", "session": "session", "ALWAYS": "session",
		"no": "deny", "": "deny", "1": "deny", "ok": "deny", "yes, but not that file": "deny", "yes?": "deny",
	} {
		if got, _ := PermissionAnswer(text); names.Of(got) != want {
			t.Errorf("PermissionAnswer(%q) = %v, want %s", text, got, want)
		}
	}
}

func TestANumberPicksAnOptionUnlessItIsOne(t *testing.T) {
	for text, want := range map[string]string{"1": "4", " 3 ": "many", "2": "2", "4": "4", "9": "9", "0": "0", "few": "few"} {
		if got := pickOption([]string{"4", "2", "many"}, text); got != want {
			t.Errorf("pickOption(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestCompletionOffersCommandsAndThenTheirArguments(t *testing.T) {
	choices := &reinsv1.ListChoicesResponse{Postures: []*reinsv1.Choice{{Name: "Audit"}}}
	for start, want := range map[string][]string{
		"/pe":        {"/permission", "/persona"},
		"/posture ":  {"/posture Audit", "/posture off"},
		"/POSTURE a": {"/posture Audit"},
		"/plan re":   {"/plan revise", "/plan reject"},
		"/goal fix":  nil,
		"":           nil,
	} {
		var got []string
		for _, line := range Complete(choices, start) {
			got = append(got, line.GetName())
		}
		if !slices.Equal(got, want) {
			t.Errorf("Complete(%q) = %q, want %q", start, got, want)
		}
	}
}
