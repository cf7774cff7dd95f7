package repl

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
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
		if got := strings.Join(mentioned(text, isFile), "|"); got != want {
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
		if got := (Chat{Pasted: MentionLines(c.pasted)}).attached(c.typed+c.pasted, isFile); strings.Join(got, "|") != c.want {
			t.Errorf("typing %q and pasting %q attaches %q, want %q", c.typed, c.pasted, got, c.want)
		}
	}
}

func TestAMentionIsFoundWhileItIsTyped(t *testing.T) {
	for line, want := range map[string]string{
		"@": "@|", "see (@src/a": "@src/a|src/a", `@a.go and @"my s`: `@"my s|my s`, `@my\ s`: `@my\ s|my s`, "/goal as in @a": "@a|a",
		"@a.go ": "|", `@"my shot.png"`: "|", "me@example": "|", "`curl -d @a": "|", "!curl -d @a": "|", "/rename @a": "|",
	} {
		if typed, start := Mentioning(line); typed+"|"+start != want {
			t.Errorf("%q ends in %q, for %q; want %q", line, typed, start, want)
		}
	}
}

func TestACompletedNameMentionsThatFileAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.StringOfN(rapid.RuneFrom([]rune("ab.é @()'\"\\`\n\x1b")), 1, 6, -1).Draw(t, "path")
		written := Mention(path)
		if written == "" && !strings.ContainsAny(path, "\"`\n\x1b") {
			t.Fatalf("%q is not offered", path)
		}
		if got := mentioned("see "+written+" now", func(string) bool { return true }); written != "" && (len(got) != 1 || got[0] != path) {
			t.Fatalf("%q is written as %q, which mentions %q", path, written, got)
		}
	})
}
