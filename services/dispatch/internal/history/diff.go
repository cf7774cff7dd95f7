package history

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/index"
	"github.com/reins/reins/services/dispatch/internal/history/journal"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/internal/changelist"
	"github.com/reins/reins/services/internal/pathname"
)

// maxPatchBytes keeps a response within the 4 MiB that gRPC clients take by default.
const maxPatchBytes = 2 << 20

// Diff returns what one turn changed or, with no turn, the session's net changes.
func (s *Session) Diff(ctx context.Context, at Place, req *internalv1.DiffRequest) (*reinsv1.GetTurnDiffResponse, error) {
	records, err := ask(ctx, s.History, func() (records []*journal.Record, _ error) {
		s.attach(at, nil)
		for _, r := range s.journal.All() {
			if r.AfterGap && r.Seq >= req.FromSeq {
				return nil, errUnavailable(nil, "is missing")
			} else if len(r.Edits) > 0 && (req.TurnId == "" || r.TurnId == req.TurnId && r.Undo == nil) {
				records = append(records, r)
			}
		}
		return records, s.errBlind()
	})
	if err != nil || len(records) == 0 {
		return &reinsv1.GetTurnDiffResponse{}, err
	} else if err := s.checkAge(records[0]); err != nil {
		return nil, err
	}
	paths := make([]string, len(req.Paths))
	for i, path := range req.Paths {
		paths[i] = pathname.Absolute(s.workspace, path)
	}
	described, single := s.describe(slices.DeleteFunc(net(decode(records)), func(e edit) bool {
		return len(paths) > 0 && !pathname.WithinAny(e.Path, paths)
	}))
	files, all := changelist.Cut(described.List())
	listed := map[string]bool{}
	for _, file := range files {
		listed[file.Path], listed[file.FromPath] = !file.NotRestorable, true
	}
	patch, cut, err := s.patch(ctx, slices.DeleteFunc(single, func(e edit) bool { return !listed[s.shown(e.Path)] || !restorable(e.Change) }))
	if errors.Is(err, objects.ErrDamaged) {
		return nil, errUnavailable(records[0], "is damaged")
	}
	resp := &reinsv1.GetTurnDiffResponse{Files: files, Truncated: cut || !all, Content: &reinsv1.GetTurnDiffResponse_PatchData{PatchData: patch}}
	if utf8.Valid(patch) {
		resp.Content = &reinsv1.GetTurnDiffResponse_Patch{Patch: string(patch)}
	}
	return resp, err
}

// patch has git compare two trees that hold only the edited files.
func (h *History) patch(ctx context.Context, edits []edit) (patch []byte, truncated bool, err error) {
	before, after := sparseTree{}, sparseTree{}
	for _, e := range edits {
		path, _ := filepath.Rel(h.workspace, e.Path) // Both are absolute.
		before.put(path, e.Before)
		after.put(path, e.After)
	}
	from, one := before.store(h.store)
	to, other := after.store(h.store)
	if err := cmp.Or(one, other); err != nil {
		return nil, false, errStorage(err)
	}
	// "git apply" writes nothing beneath the name of a link that the same patch renames.
	renames := !slices.ContainsFunc(edits, func(e edit) bool { return e.Before.IsLink() && e.After.IsFolder() })
	return h.store.Patch(ctx, from, to, renames, maxPatchBytes)
}

// A sparseTree has files and folders by name.
type sparseTree map[string]*sparseEntry

type sparseEntry struct {
	index.Version
	below sparseTree
}

func (t sparseTree) put(path string, v index.Version) {
	if !v.Exists() || v.IsFolder() {
		return
	}
	name, rest, deeper := strings.Cut(path, "/")
	if t[name] == nil {
		t[name] = &sparseEntry{v, sparseTree{}}
	}
	if deeper {
		t[name].below.put(rest, v)
	}
}

func (t sparseTree) store(s *objects.Store) (id objects.ID, err error) {
	entries := make([]objects.Entry, 0, len(t))
	for name, e := range t {
		entry := objects.Entry{Name: name, Mode: e.GitMode(), ID: e.ID}
		if len(e.below) > 0 {
			entry.Mode = objects.Folder
			if entry.ID, err = e.below.store(s); err != nil {
				return id, err
			}
		}
		entries = append(entries, entry)
	}
	return s.PutTree(entries)
}
