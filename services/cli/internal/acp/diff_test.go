package acp

import (
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"
)

func TestADiffOfAWholeFileGivesBackBothTexts(t *testing.T) {
	file := rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\r\n", "\n", "@@ -1 +1 @@\n", "-- a\n", "\\ b\n", "[The diff goes on.]\n", "c"}), 0, 8)
	rapid.Check(t, func(t *rapid.T) {
		before, after := strings.Join(file.Draw(t, "before"), ""), strings.Join(file.Draw(t, "after"), "")
		unified, err := udiff.ToUnified("a/f", "b/f", before, udiff.Lines(before, after), 100)
		hunks, cut := parseDiff(unified)
		if err != nil || cut || before != after && (len(hunks) != 1 || hunks[0].before != before || hunks[0].after != after) {
			t.Fatalf("%q gave %+v, %v, %v", unified, hunks, cut, err)
		}
	})
}

func TestADiffThatWasCutSaysSo(t *testing.T) {
	hunks, cut := parseDiff("--- a/f\n+++ b/f\n@@ -4,2 +4,2 @@\n a\n-b\n+c\n@@ -20,3 +20,3 @@\n-d\n[The diff goes on.]\n")
	if want := []hunk{{"a\nb\n", "a\nc\n", 5}, {"d\n", "", 20}}; !slices.Equal(hunks, want) || !cut {
		t.Errorf("got %+v, %v", hunks, cut)
	}
	if hunks, cut = parseDiff("Binary files a/f and b/f differ\n"); hunks != nil || cut {
		t.Errorf("got %+v, %v", hunks, cut)
	}
}
