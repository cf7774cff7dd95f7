package dispatch_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

func (d *desk) encode(e encoding.Encoding, text string) string {
	d.t.Helper()
	encoded, err := e.NewEncoder().String(text)
	d.must(err)
	return encoded
}

func TestAnEditNeverReplacesHalfOfACharacter(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	for _, c := range []struct {
		encoding       encoding.Encoding
		character, old string
	}{
		{japanese.ShiftJIS, "表", `\`},
		{traditionalchinese.Big5, "功", `\`},
		{simplifiedchinese.GBK, "丂", "@"},
		{simplifiedchinese.GB18030, "\u0080", "0"},
		{japanese.ISO2022JP, "表", "I"},
	} {
		text := d.encode(c.encoding, c.character+" a"+c.old+"b\n")
		d.write("a", text)
		d.refused("edit_file", fields{"path": "a", "old_text": c.old, "new_text": "/", "replace_all": true}, "half of a character")
		d.holds("a", text)
		d.ok("edit_file", fields{"path": "a", "old_text": " a" + c.old, "new_text": " a/"})
		d.holds("a", d.encode(c.encoding, c.character+" a/b\n"))
		d.ok("delete_file", fields{"path": "a"})
	}
	d.write("a", "表\\\n")
	d.ok("edit_file", fields{"path": "a", "old_text": `\`, "new_text": "/"})
}

func TestAFileThatIsNotUTF8IsSaidToBe(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	// The first character is by chance one of UTF-8 too.
	d.write("gbk", d.encode(simplifiedchinese.GBK, "一 name 中文字\n"), "utf8", "name 文\n")
	for _, call := range []struct {
		tool string
		args fields
	}{{"read_file", fields{}}, {"grep", fields{"pattern": "文"}}, {"grep", fields{"pattern": "name"}}} {
		for path, want := range map[string]bool{"gbk": true, "utf8": false} {
			call.args["path"] = path
			if got := d.ok(call.tool, call.args); strings.Contains(got, "is not UTF-8") != want {
				t.Errorf("%s %v: %s", call.tool, call.args, got)
			}
		}
	}
	if got := d.ok("grep", fields{"pattern": "中"}); !strings.Contains(got, "[gbk, and perhaps other files, is not UTF-8") {
		t.Errorf("in the whole workspace: %s", got)
	}
	d.refused("edit_file", fields{"path": "gbk", "old_text": "name", "new_text": "名"}, "not UTF-8")
}

func TestASearchFindsWhatGitTracksUnderAnIgnoreRule(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.write("src/lib/util.js", "needle", "a.log", "needle")
	d.commit("first")
	d.write(".gitignore", "lib/\n*.log\n", "src/lib/built.js", "needle", "lib/x", "needle", "b.log", "needle")
	d.shows("grep", fields{"pattern": "needle", "files_only": true}, "a.log\nsrc/lib/util.js")
	d.shows("find_files", fields{"pattern": "*.js", "path": "src"}, "src/lib/util.js")
}

func TestWhatOnlyLooksLikeANameOrATextIsShownWithEscapes(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "[prohibit]\npaths = ['**/Secret']")
	d.write("cafe\u0301/Shot 9.41\u202fAM.txt", "let a = \"it\u2019s\u00a0b\";\nzero\u200bwidth\n", "Secret", "", "Plain", "")
	const path = "cafe\u0301/Shot 9.41\u202fAM.txt"
	d.refused("read_file", fields{"path": "caf\u00e9/Shot 9.41 AM.txt"}, `"cafe\u0301/Shot 9.41\u202fAM.txt" does`)
	d.refused("read_file", fields{"path": "plain"}, `"Plain" does`)
	d.refused("read_file", fields{"path": "secret"}, "does not exist; look for it")
	d.refused("edit_file", fields{"path": path, "old_text": "it's b", "new_text": "x"}, `it\u2019s\u00a0b`)
	d.refused("edit_file", fields{"path": path, "old_text": "zerowidth\n", "new_text": "x"}, `zero\u200bwidth`)
}

func TestANotebookIsReadWithoutItsBase64AndKeepsIt(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	notebook := "{\"cells\": [\n\"first\",\n  \"image/png\": \"" + strings.Repeat("iVBO", 20_000) + "\",\n\"second\"\n]}\n"
	d.write("a.ipynb", notebook, "a.json", notebook)
	shown := "  \"image/png\": \"[80002 bytes of base64 left out by read_file]"
	d.shows("read_file", fields{"path": "a.ipynb"}, "1\t{\"cells\": [\n2\t\"first\",\n3\t"+shown+" [Not shown: \"a.ipynb, line 3\" is not a PNG, JPEG, GIF or WebP image or a PDF; convert it to one of those.]\n4\t\"second\"\n5\t]}")
	d.refused("write_file", fields{"path": "a.ipynb", "content": "{\"cells\": [\n" + shown}, "would lose that image")
	if got := d.ok("read_file", fields{"path": "a.json"}); !strings.HasSuffix(got, "[The file has 5 lines. Read from offset 3 for more.]") {
		t.Errorf("another file: %.300s", got)
	}
}
