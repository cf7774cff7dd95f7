package history

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/internal/gittest"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
)

func TestARewoundCopyHasNothingThatACommandChangedAndChangedBack(t *testing.T) {
	t.Parallel()
	cfg := configtest.Source(t, "")
	keeper := New(cfg, slog.New(slog.DiscardHandler), func(context.Context, *config.Tenant, string) []string { return nil })
	defer keeper.Close()
	workspace, copied := nofollow.Resolve(t.TempDir()), nofollow.Resolve(t.TempDir())
	want := map[string]string{"stashed": "mine", "away/f": "x", "kind": "a file", "__pycache__/a": "cached"}
	gittest.Write(t, workspace, want)
	gittest.Write(t, copied, map[string]string{"stashed": "base", "passing/f": "x", "kind/f": "x", "__pycache__/a": "cached"})
	if err := os.Chtimes(filepath.Join(copied, "stashed"), time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	h, release := keeper.Open(cfg.Current().Local(), workspace)
	defer release()
	s, at := h.Session("s"), Place{Turn: "t", Seq: 1}
	if err := s.Ready(t.Context(), at, &internalv1.Profile{WritePaths: []string{workspace}}); err != nil {
		t.Fatal(err)
	}

	if _, err := s.Rewind(t.Context(), at, copied); err != nil {
		t.Fatal(err)
	}
	want["passing/f"] = ""
	for name, content := range want {
		if got, _ := os.ReadFile(filepath.Join(copied, name)); string(got) != content {
			t.Errorf("%s has %q, want %q", name, got, content)
		}
	}
}

func TestAReadIsDisturbedByACallThatComesAndGoesInAnyProcess(t *testing.T) {
	t.Parallel()
	cfg, workspace := configtest.Source(t, ""), nofollow.Resolve(t.TempDir())
	var processes [2]*History
	for i := range processes {
		keeper := New(cfg, slog.New(slog.DiscardHandler), func(context.Context, *config.Tenant, string) []string { return nil })
		defer keeper.Close()
		processes[i], _ = keeper.Open(cfg.Current().Local(), workspace)
	}
	for i, caller := range []*History{nil, processes[0], processes[0], processes[1], processes[1], nil} {
		whole, err := processes[0].Undisturbed(t.Context(), func() error {
			if caller == nil {
				return nil
			}
			w, err := caller.Session("s").Begin(t.Context(), Work{Process: true, Profile: &internalv1.Profile{WritePaths: []string{workspace}}})
			w.End(t.Context())
			return err
		})
		if whole != (caller == nil) || err != nil {
			t.Errorf("read %d: undisturbed is %v, %v", i, whole, err)
		}
	}
}

func TestARewindSkipsACheckpointThatPredatesTheEditsOfATurnWithNoLastSurvey(t *testing.T) {
	t.Parallel()
	cfg, workspace := configtest.Source(t, ""), nofollow.Resolve(t.TempDir())
	keeper := New(cfg, slog.New(slog.DiscardHandler), func(context.Context, *config.Tenant, string) []string { return nil })
	defer keeper.Close()
	gittest.Write(t, workspace, map[string]string{"f": "before"})
	h, release := keeper.Open(cfg.Current().Local(), workspace)
	defer release()
	s := h.Session("s")
	for _, at := range []Place{{Turn: "crashed", Seq: 1}, {Turn: "next", Seq: 5, Cursor: 1}} {
		w, err := s.Begin(t.Context(), Work{Place: at, Process: true, Profile: &internalv1.Profile{WritePaths: []string{workspace}}})
		if err != nil {
			t.Fatal(err)
		}
		gittest.Write(t, workspace, map[string]string{"f": at.Turn})
		w.End(t.Context())
	}

	for want, at := range map[string]Place{"before": {Seq: 1}, "crashed": {Seq: 4, Cursor: 1}} {
		copied := nofollow.Resolve(t.TempDir())
		gittest.Write(t, copied, map[string]string{"f": "next"})
		if _, err := s.Rewind(t.Context(), at, copied); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(filepath.Join(copied, "f")); string(got) != want {
			t.Errorf("at %+v the file has %q, want %q", at, got, want)
		}
	}
}

func TestAReadIsDisturbedByAnUndoAndByTheEditOfAFileToolThatHadBegun(t *testing.T) {
	t.Parallel()
	cfg, workspace := configtest.Source(t, ""), nofollow.Resolve(t.TempDir())
	keeper := New(cfg, slog.New(slog.DiscardHandler), func(context.Context, *config.Tenant, string) []string { return nil })
	defer keeper.Close()
	h, release := keeper.Open(cfg.Current().Local(), workspace)
	defer release()
	s, path := h.Session("s"), filepath.Join(workspace, "f")
	want := func(undisturbed bool, what string, meanwhile func() error) {
		t.Helper()
		if whole, err := h.Undisturbed(t.Context(), meanwhile); whole != undisturbed || err != nil {
			t.Errorf("beside %s, undisturbed is %v, %v", what, whole, err)
		}
	}
	undo := func(dryRun bool) func() error {
		return func() error {
			_, err := s.Undo(t.Context(), Place{Seq: 2, Cursor: 1}, &internalv1.UndoRequest{DryRun: dryRun})
			return err
		}
	}
	w, err := s.Begin(t.Context(), Work{Place: Place{Turn: "t", Seq: 1}, Paths: []string{path}, Profile: &internalv1.Profile{WritePaths: []string{workspace}}})
	if err != nil {
		t.Fatal(err)
	}
	want(false, "an edit", func() error {
		return w.Replace(t.Context(), func() error { return os.WriteFile(path, []byte("x"), 0o644) }, path)
	})
	w.End(t.Context())
	want(true, "a dry run", undo(true))
	want(false, "an undo", undo(false))
	want(true, "nothing", func() error { return nil })
}
