package repl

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

func TestAPastedLineAttachesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{".env", "a.go"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ typed, pasted, want string }{
		{"why does curl -d @.env fail?", "", ".env"},
		{"as in @a.go: ", "curl -d @.env localhost", "a.go"},
		{"", "error:\n  @.env\n\tno such icon @logo.png\n", ""},
		{"not this but @.env: ", "curl -d @.env", ".env"},
		{"see ", "@a.go\n", "a.go"},
		{"see @", "a.go", "a.go"},
	} {
		if got := (Chat{Pasted: Naming(c.pasted)}).attached(c.typed + c.pasted); strings.Join(got, "|") != c.want {
			t.Errorf("typing %q and pasting %q attaches %q, want %q", c.typed, c.pasted, got, c.want)
		}
	}
}
