package acp

import (
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"pgregory.net/rapid"

	"github.com/reins/reins/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	m.Run()
}

// kindsIn is what an editor would make of the Markdown.
func kindsIn(markdown string) map[ast.NodeKind]bool {
	kinds := map[ast.NodeKind]bool{}
	tree := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser().Parse(text.NewReader([]byte(markdown)))
	_ = ast.Walk(tree, func(node ast.Node, _ bool) (ast.WalkStatus, error) {
		kinds[node.Kind()] = true
		return ast.WalkContinue, nil
	})
	return kinds
}

func loads(markdown string) bool {
	kinds := kindsIn(markdown)
	return kinds[ast.KindImage] || kinds[ast.KindRawHTML] || kinds[ast.KindHTMLBlock]
}

func markdownPieces() *rapid.Generator[[]string] {
	return rapid.SliceOfN(rapid.SampledFrom([]string{
		"![a](u)", "!", "[", "]", "(", ")", "[a](", "<", "<img src=u>", "<div>", "<!--", ">", "`", "``", "```", "```\n", "~~~\n", "\\",
		"\n", "\n", "\n\n", " ", "    ", "\t", "a", "- ", "> ", "|", "|-|-|\n", "[a]: u\n", "![a]", "\x1b[0m", "é",
	}), 0, 25)
}

func TestInertEscapesImagesAndHTMLAndLeavesCodeAlone(t *testing.T) {
	for source, want := range map[string]string{
		"See ![a](u).":                       `See \![a](u).`,
		`\\![a](u)`:                          `\\\![a](u)`,
		"<div>\n```\n</div><img src=u>":      "\\<div>\n```\n</div><img src=u>",
		"`vec![1]` <img src=u> 1 < 2!":       "`vec![1]` \\<img src=u> 1 < 2!",
		"a|b\n-|-\n`x|![a](u)`":              "a|b\n-|-\n`x|\\![a](u)`",
		"- ```\n  <b>\n![a](u)":              "- ```\n  <b>\n\\![a](u)",
		"[a](<x `y>) `![a](u)`":              "[a](\\<x `y>) `\\![a](u)`",
		"!\x1b[0m[a](u)\n\n    vec![1]; <b>": "\\![a](u)\n\n    vec![1]; <b>",
	} {
		if got := inert(source); got != want || loads(got) {
			t.Errorf("inert(%q) = %q, want %q", source, got, want)
		}
	}
	if !loads("![a](u)") || !loads("a <img src=u>") || !loads("<div>") {
		t.Error("the check sees nothing in Markdown that was not escaped")
	}
}

func TestNoStreamedMarkdownLoadsAnythingAtAnyPoint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream inertStream
		var shown string
		pieces := markdownPieces().Draw(t, "pieces")
		for _, piece := range pieces {
			if shown += stream.add(piece); loads(shown) {
				t.Fatalf("%q loads something", shown)
			}
		}
		if shown += stream.end(); loads(shown) {
			t.Fatalf("%q loads something", shown)
		}
		if bare := strings.NewReplacer(`\`, "", "\x1b[0m", ""); bare.Replace(shown) != bare.Replace(strings.Join(pieces, "")) {
			t.Fatalf("text was lost from %q", shown)
		}
	})
}

func TestCodeStreamsLineByLine(t *testing.T) {
	var stream inertStream
	if got := stream.add("```html\n<p>") + "|" + stream.add("Hi</p>\n<b"); got != "```html\n|<p>Hi</p>\n" {
		t.Errorf("got %q", got)
	}
}

func TestNothingBreaksOutOfCode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content := "a" + strings.Join(markdownPieces().Draw(t, "pieces"), "")
		for _, shown := range []string{codeBlock(content), "Run " + codeSpan(content), literal(content)} {
			kinds := kindsIn(shown)
			for _, kind := range []ast.NodeKind{ast.KindDocument, ast.KindParagraph, ast.KindText, ast.KindCodeSpan, ast.KindFencedCodeBlock} {
				delete(kinds, kind)
			}
			if len(kinds) > 0 {
				t.Fatalf("%q has %v", shown, kinds)
			}
		}
	})
}

func BenchmarkStreamingAMegabyteOfHTMLCode(b *testing.B) {
	for b.Loop() {
		var stream inertStream
		stream.add("```html\n")
		for range 1 << 16 {
			stream.add("<p>Some text<p>\n")
		}
	}
}
