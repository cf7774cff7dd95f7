package patch_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/reins/reins/services/internal/patch"
)

const wellFormed = "*** Begin Patch\n*** Add File: new file.txt\n+one\n+\n+*** End Patch\n" +
	"*** Update File: a.py\n*** Move to: b.py\n@@ class A:\n@@ def f():\n x\n \n-y\n+z\n*** End of File\n*** Delete File: old\n*** End Patch\n"

func sameSection(a, b patch.Section) bool {
	sameHunk := func(x, y patch.Hunk) bool {
		return slices.Equal(x.Anchors, y.Anchors) && slices.Equal(x.Lines, y.Lines) && x.AtEnd == y.AtEnd
	}
	return a.Operation == b.Operation && a.Path == b.Path && a.MoveTo == b.MoveTo && a.Content == b.Content && slices.EqualFunc(a.Hunks, b.Hunks, sameHunk)
}

func TestSlipsWithOneMeaningReadAsTheWellFormedPatch(t *testing.T) {
	t.Parallel()
	want := []patch.Section{
		{Operation: patch.Add, Path: "new file.txt", Content: "one\n\n*** End Patch\n"},
		{Operation: patch.Update, Path: "a.py", MoveTo: "b.py", Hunks: []patch.Hunk{{
			Anchors: []string{"class A:", "def f():"}, AtEnd: true,
			Lines: []patch.Line{{Mark: patch.Kept, Text: "x"}, {Mark: patch.Kept, Text: ""}, {Mark: patch.Removed, Text: "y"}, {Mark: patch.Added, Text: "z"}},
		}}},
		{Operation: patch.Delete, Path: "old"},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(wellFormed) }
	for name, text := range map[string]string{
		"well formed":          wellFormed,
		"windows":              "\uFEFF" + with("\n", "\r\n"),
		"only CR":              with("\n", "\r"),
		"here-document":        "apply_patch <<'EOF'\n" + wellFormed + "EOF\n",
		"bare here-document":   "<<EOF\n" + wellFormed + "EOF",
		"code fence":           "\n```diff\n" + wellFormed + "```\n",
		"no beginning":         with("*** Begin Patch\n", ""),
		"no envelope":          with("*** Begin Patch\n", "", "old\n*** End Patch", "old"),
		"decorated markers":    with("*** Begin Patch", " *** Begin Patch ***", "Update File: a.py", "update file:a.py  "),
		"two envelopes":        with("*** Delete", "*** End Patch\n*** Begin Patch\n*** Delete"),
		"end twice":            wellFormed + "*** End Patch",
		"end marked as a line": with("old\n*** End", "old\n+*** End"),
		"blank lines":          with("\n***", "\n\n***", "\n+\n", "\n\n", "\n \n", "\n\n"),
		"unified headers":      with("@@ class A:", "--- a/a.py\n+++ b/b.py\n@@ -1,3 +1,3 @@ cut of\n@@ class A: @@"),
		"indented markers":     with("*** Add", "  *** Add", "old\n*** End", "old\n *** End"),
		"a line of one space":  with("@@ class A:", " \n@@ class A:"),
		"deleted lines listed": with("File: old\n", "File: old\n-gone\n"),
	} {
		if got, err := patch.Parse(text); err != nil || !slices.EqualFunc(got, want, sameSection) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestAPatchThatCannotBeReadSaysWhatToWrite(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                                       "names no file",
		"*** Begin Patch\n*** End Patch":         "names no file",
		"*** Begin Patch\n*** Add File: a\n+cut": "may have been cut off",
		"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b":  "Unified diffs are not accepted",
		"*** Add File: a\n+one\ntwo":             `line 3 of the patch, "two": each line of an added file`,
		"*** Update File: a\n@@\nx\n-y":          "each line of a hunk",
		"*** Update File: a\n@@\n x":             "changes no line",
		"*** Update File:\n-x":                   "the path is missing",
		"*** Update File: a\n*** Move to:\n-x":   "the path is missing",
		"*** Update File: a\n-x\n*** Move to: b": "line 3",
		"*** Rename File: a":                     `"*** Update File: PATH"`,
		wellFormed + "rm -rf x":                  `"rm -rf x"`,
	} {
		if got, err := patch.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %+v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestOnlyACommandThatDoesNothingElseIsAPatch(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]bool{
		"apply_patch <<'EOF'\n$x\nEOF\n":          true,
		"applypatch <<PATCH\n$x\nPATCH":           true,
		"apply_patch <<EOF\n$x\nEOF\nmake":        false,
		"apply_patch <<EOF\n$x\nEOF\nmake\nEOF":   false,
		"apply_patch <<EOF && make\n$x\nEOF":      false,
		"cd sub && apply_patch <<'EOF'\n$x\nEOF":  false,
		"cat <<'EOF'\n$x\nEOF":                    false,
		"apply_patch_to_production <<E\n$x\nE\n ": false,
	} {
		if got, ok := patch.FromCommand(line); ok != want || ok && got != "$x" {
			t.Errorf("%q: %q, %t", line, got, ok)
		}
	}
}

func apply(content, hunks string) (string, error) {
	sections, err := patch.Parse("*** Update File: f\n" + hunks)
	if err != nil {
		return "", err
	}
	result, _, err := patch.Apply(content, sections[0].Hunks)
	return result, err
}

const twins = "class A:\n  def get_all(self):\n    x = 1\n  def get(self):\n    x = 1\nclass B:\n  def get(self):\n    x = 1\n"

func TestHunksChangeOnlyTheLinesThatTheyMean(t *testing.T) {
	t.Parallel()
	nth := func(n int) string {
		parts := strings.Split(twins, "x = 1")
		return strings.Join(parts[:n], "x = 1") + "x = 2" + strings.Join(parts[n:], "x = 1")
	}
	const change = "-    x = 1\n+    x = 2"
	for name, c := range map[string]struct{ before, hunks, after string }{
		"mark and CRLF":           {"\uFEFFa\r\nb\r\n", "-a\n+A\n+B\n b\n+c", "\uFEFFA\r\nB\r\nb\r\nc\r\n"},
		"mixed endings":           {"a\nb\r\nc\n", "-a\n-b\n+A\n+B\n c", "A\nB\r\nc\n"},
		"no last ending":          {"a\r\nb", " b\n+c", "a\r\nb\r\nc"},
		"last line removed":       {"a\nb", " a\n-b", "a"},
		"last ending added":       {"a", "-a\n\\ No newline at end of file\n+a", "a\n"},
		"last ending removed":     {"a\n", "-a\n+a\n\\ No newline at end of file", "a"},
		"empty file":              {"", "+a", "a\n"},
		"emptied":                 {"a\n", "-a", ""},
		"appended":                {"a\n", "@@\n+b", "a\nb\n"},
		"after an anchor":         {"a\nb\n", "@@ a\n+x", "a\nx\nb\n"},
		"anchor":                  {twins, "@@ class B:\n" + change, nth(3)},
		"nested partial anchors":  {twins, "@@ class A\n@@ def get\n" + change, nth(2)},
		"anchor among the lines":  {twins, "@@ def get_all(self):\n   def get_all(self):\n" + change, nth(1)},
		"anchor that opens none":  {"# one\nx\n# two\nx\n# three\nx\n", "@@ # two\n-x", "# one\nx\n# two\n# three\nx\n"},
		"end of file":             {twins, change + "\n*** End of File", nth(3)},
		"order settles it":        {"x\na\nx\n", "-a\n+A\n@@\n-x\n+X", "x\nA\nX\n"},
		"a hunk for each twin":    {"x\na\nx\n", "-x\n+1\n@@\n-x\n+2", "1\na\n2\n"},
		"a hunk only to point":    {"x\na\nx\n", " a\n@@\n-x", "x\na\n"},
		"a hunk that points into": {twins, "@@\n   def get_all(self):\n@@\n" + change, nth(1)},
		"near in the named block": {"def a():\n  x \ndef b():\n  x\n", "@@ def a():\n-  x\n+  y", "def a():\n  y\ndef b():\n  x\n"},
		"a blank line past it":    {"a\nb\n", " a\n-b\n+c\n ", "a\nc\n"},
		"appended after that":     {"a\r\n", " a\n \n+b", "a\r\n\r\nb\r\n"},
		"that line removed":       {"a\n", "-a\n-\n+b", "b\n"},
		"a real blank line first": {"a\n\na\n", "-a\n+b\n ", "b\n\na\n"},
		"no ending, but not last": {"a\nb\n", "-a\n+A\n\\ No newline at end of file", "A\nb\n"},
		"out of order":            {"a\nb\nc\n", "-c\n+C\n@@\n-a\n+A", "A\nb\nC\n"},
		"shared kept lines":       {"a\nb\nc\n", "-a\n+A\n b\n@@\n b\n-c\n+C", "A\nb\nC\n"},
		"invisible differences":   {"it’s \nb\u00a0c\t\n", " it's\n-b c\n+d", "it’s \nd\n"},
		"an exact match first":    {"a \na\n", "-a", "a \n"},
		"kept line with no mark":  {"    a\n\tb\nc\n", "    a\n\tb\n-c", "    a\n\tb\n"},
		"bytes that are no UTF-8": {"caf\xe9\na\n", "-a\n+b", "caf\xe9\nb\n"},
	} {
		if got, err := apply(c.before, c.hunks); got != c.after || err != nil {
			t.Errorf("%s: %q, %v; want %q", name, got, err, c.after)
		}
	}
	for name, c := range map[string]struct{ before, hunks, want string }{
		"twins":                   {twins, change, "more than one place, at lines 3, 5, 8"},
		"twins under an anchor":   {twins, "@@ class A:\n" + change, "at lines 3, 5."},
		"twin anchors":            {twins, "@@ def get(self):\n" + change, "at lines 5, 8."},
		"missing anchor":          {"a\n", "@@ def gone():\n-a", `"def gone():"`},
		"above its anchor":        {"a\nb\n", "@@ b\n-a", "above the line"},
		"above what points":       {"a\nb\n", " b\n@@\n-a", "above the line"},
		"twins that it points at": {twins, " class A:\n@@\n" + change, "at lines 3, 5."},
		"only line numbers":       {"a\n", "@@ -0,0 +1 @@\n+import x", "no kept line"},
		"near, or out of order":   {"x\na\nx \n", "-a\n+A\n@@\n-x\n+X", "at lines 1, 3"},
		"other indentation":       {"    a\n", "-  a\n+  b", "not in the file"},
		"half of a line":          {"ab\n", "-a", "not in the file"},
		"overlap":                 {"a\nb\n", "-a\n-b\n@@\n-b", "both change line 2"},
		"the same hunk twice":     {"a\n", " a\n+b\n@@\n a\n+b", "both change"},
		"nothing to place it by":  {"a\n", "+import x\n@@\n-a", "no kept line"},
		"unshown bytes":           {"caf\xe9\n", "-caf\uFFFD", "not in the file"},
	} {
		if got, err := apply(c.before, c.hunks); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %q, %v; want an error with %q", name, got, err, c.want)
		}
	}
}

// A true diff of a file may be refused as ambiguous, and may never give another file.
func TestARandomDiffGivesItsFileOrIsRefused(t *testing.T) {
	t.Parallel()
	var applied int
	const rounds = 5000
	for seed := range uint64(rounds) {
		random := rand.New(rand.NewPCG(seed, 1))
		odd, kinds := []string{"*** End Patch", "@@", "+", "-", "  x", "é"}, 2+random.IntN(40)
		word := func() string {
			if n := random.IntN(kinds); n >= len(odd) {
				return fmt.Sprint("line ", n)
			}
			return odd[random.IntN(min(kinds, len(odd)))]
		}
		script := []string{" " + word()}
		for range 1 + random.IntN(30) {
			script = append(script, string("      -+"[random.IntN(8)])+word())
		}
		script = append(script, "+"+word(), " "+word())
		var before, after, hunks string
		context, ending := 1+random.IntN(3), []string{"\n", "\r\n"}[random.IntN(2)]
		for i, line := range script {
			if line[0] != '+' {
				before += line[1:] + ending
			}
			if line[0] != '-' {
				after += line[1:] + ending
			}
			if slices.ContainsFunc(script[max(i-context, 0):min(i+context+1, len(script))], func(near string) bool { return near[0] != ' ' }) {
				hunks += line + "\n"
			} else {
				hunks += "@@\n"
			}
		}
		if random.IntN(2) == 0 {
			before, after = "\uFEFF"+strings.TrimSuffix(before, ending), "\uFEFF"+strings.TrimSuffix(after, ending)
		}
		got, err := apply(before, hunks+"*** End Patch")
		if err == nil && got != after || err != nil && !strings.Contains(err.Error(), "more than one place") {
			t.Fatalf("seed %d: %q with\n%s\ngave %q, %v; want %q", seed, before, hunks, got, err, after)
		} else if err == nil {
			applied++
		}
	}
	if applied < rounds*3/4 {
		t.Errorf("only %d of %d diffs applied", applied, rounds)
	}
}

func FuzzPatch(f *testing.F) {
	f.Add(wellFormed, "class A:\n def f():\nx\n\ny")
	f.Add("<<E\n*** Update File: a\n@@ b\n+c\n@@\n-a\n\\ No newline at end of file\nE", "\uFEFFb\r\na")
	f.Fuzz(func(t *testing.T, text, content string) {
		sections, err := patch.Parse(text)
		if (err == nil) == (len(sections) == 0) || slices.Contains(patch.Paths(sections), "") {
			t.Fatalf("%+v, %v", sections, err)
		}
		for _, section := range sections {
			got, _, err := patch.Apply(content, section.Hunks)
			if mismatch, ok := errors.AsType[*patch.Mismatch](err); ok && strings.Contains("\n"+content, "\n"+mismatch.Old) && !strings.ContainsAny(content, "\r\uFEFF") {
				t.Fatalf("%q was not found", mismatch.Old)
			}
			if err != nil {
				continue
			}
			want := strings.Count(content, "\n")
			for _, hunk := range section.Hunks {
				for _, line := range hunk.Lines {
					want += map[patch.Mark]int{patch.Added: 1, patch.Removed: -1}[line.Mark]
				}
			}
			// Only the last line's ending can come or go beyond what the marks say.
			if extra := strings.Count(got, "\n") - want; extra < -1 || extra > 1 || len(section.Hunks) == 0 && got != content {
				t.Fatalf("%q became %q", content, got)
			}
		}
	})
}
