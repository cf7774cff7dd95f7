package skills_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/services/internal/skills"
)

func folder(t *testing.T, texts map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range texts {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name, "SKILL.md"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFindReadsASkillHoweverItWasSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":         "---\nname: other\ndescription: Look hard\n---\nStep one\n---\nStep two\n",
		"windows":       "\ufeff---\r\ndescription: Look hard\r\n---\r\n\r\nStep one\r\n---\r\nStep two",
		"blank lines":   "\n\n--- \ndescription: Look hard\n---\t\nStep one\n---\nStep two\n\n",
		"pasted":        "---\ndescription:\u00a0Look hard\n---\nStep one\n---\nStep two",
		"folded scalar": "---\ndescription: >\n  Look\n  hard\nlicense: MIT\n---\nStep one\n---\nStep two",
	} {
		got, err := skills.Find([]string{folder(t, map[string]string{"review": text})}, "review")
		if err != nil || got.Name != "review" || got.Description != "Look hard" || got.Body != "Step one\n---\nStep two" {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestTheFirstFolderWins(t *testing.T) {
	dirs := []string{"/no/such/folder", folder(t, map[string]string{"b": "first"}), folder(t, map[string]string{"a": "only", "b": "second"})}
	if got, err := skills.Find(dirs, "b"); err != nil || got.Body != "first" {
		t.Errorf("Find: got %+v, %v", got, err)
	}
	if got, err := skills.List(dirs); err != nil || len(got) != 2 || got[0].Body != "only" || got[1].Body != "first" {
		t.Errorf("List: got %+v, %v", got, err)
	}
}

func TestANameCannotLeaveItsFolder(t *testing.T) {
	root := folder(t, map[string]string{"outside": "secret", "search": "parent"})
	for _, name := range []string{"../outside", filepath.Join(root, "outside"), ".", ""} {
		if got, err := skills.Find([]string{filepath.Join(root, "search")}, name); !errors.Is(err, skills.ErrNotFound) {
			t.Errorf("%q: got %+v, %v", name, got, err)
		}
	}
}

func TestADescriptionMayHaveAColonWithoutQuotes(t *testing.T) {
	t.Parallel()
	for front, want := range map[string]string{
		"description: Use when: a test fails\nlicense: MIT":                  "Use when: a test fails",
		"argument-hint: note: x\r\ndescription: Use for:\r\n  C# and \"F#\"": `Use for: C# and "F#"`,
		`description: "Use when: quoted"`:                                    "Use when: quoted",
	} {
		skill, err := skills.Find([]string{folder(t, map[string]string{"a": "---\n" + front + "\n---\nBody"})}, "a")
		if skill.Description != want || err != nil {
			t.Errorf("%q: %q, %v", front, skill.Description, err)
		}
	}
}

func TestABrokenSkillIsReportedAndHidesNoOther(t *testing.T) {
	dirs := []string{folder(t, map[string]string{"good": "text", "empty": "\n", "open": "---\ndescription: x\n", "yaml": "---\ndescription: @a\n---\n"})}
	got, err := skills.List(dirs)
	if len(got) != 1 || err == nil || !strings.Contains(err.Error(), "no closing ---") || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("List: got %+v, %v", got, err)
	}
	if _, err := skills.Find(dirs, "god"); !errors.Is(err, skills.ErrNotFound) || !strings.Contains(err.Error(), "choose from good") {
		t.Errorf("Find: got %v", err)
	}
}
