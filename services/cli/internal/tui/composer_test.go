package tui

import (
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"

	"github.com/reins/reins/services/cli/internal/render"
)

func TestAPasteIsSentAsItWasCopied(t *testing.T) {
	long := strings.Repeat("line\n", 20_000)
	for pasted, want := range map[string]string{"a\r\nb": "a\nb", "a\rb": "a\nb", "all:\n\techo": "all:\n\techo", long: long} {
		c := newComposer(render.Screen{Width: 40})
		c.paste("see ")
		c.paste(pasted)
		if got := c.take(); got != "see "+want {
			t.Errorf("pasted %.40q, and sent %.40q of %d bytes", pasted, got, len(got))
		}
	}
}

func TestBrowsingTheHistoryKeepsTheDraft(t *testing.T) {
	c := newComposer(render.Screen{Width: 40})
	for _, text := range []string{"first", "second", "second"} {
		c.set(text)
		c.take()
	}
	c.set("draft")
	for _, move := range []struct {
		key  rune
		want string
	}{{tea.KeyUp, "second"}, {tea.KeyUp, "first"}, {tea.KeyUp, "first"}, {tea.KeyDown, "second"}, {tea.KeyDown, "draft"}} {
		if c.move(tea.KeyPressMsg{Code: move.key}); c.text() != move.want {
			t.Fatalf("the composer holds %q, want %q", c.text(), move.want)
		}
	}
}
