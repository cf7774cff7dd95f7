package console

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyAFileIsMentioned(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a.go", "my shot.png", "example.com"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for text, want := range map[string]string{
		"@a.go": "a.go",
		"see (@a.go), then @a.go's test and @a.go.":        "a.go",
		`@"my shot.png" @'my shot.png' @my\ shot.png`:      "my shot.png",
		"line\n@a.go\n@missing.PNG":                        "a.go|missing.PNG",
		"me@example.com @Override @types/node @. @ a.go":   "",
		"` @a.go` and\n```\n@a.go\n``` @https://x.y/a.png": "",
	} {
		if got := strings.Join(mentioned(text), "|"); got != want {
			t.Errorf("%q mentions %q, want %q", text, got, want)
		}
	}
}
