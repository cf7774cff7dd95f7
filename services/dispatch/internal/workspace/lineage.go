package workspace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/internal/fault"
)

// earlierPrefix, and the time at which it was replaced, name a file with an earlier lineage.
const earlierPrefix = "lineage-"

// A lineage says which commits a workspace's files come from.
type lineage struct {
	// BaseCommit is what a diff starts from.
	BaseCommit string `json:"base_commit,omitempty"`
	// Upstream has the last commit that the files took in from each URL and ref. It is empty until the first sync.
	Upstream map[string]string `json:"upstream,omitempty"`
	// Unfinished is set while a sync writes.
	Unfinished *merge `json:"unfinished,omitempty"`
}

// upstream lists the commits whose changes the files hold, the base first.
func (l lineage) upstream() []string {
	return append([]string{l.BaseCommit}, slices.Sorted(maps.Values(l.Upstream))...)
}

func (l lineage) checkFinished() error {
	if l.Unfinished == nil {
		return nil
	}
	return fault.New(fault.SyncUnfinished, "a sync was cut off, so the files may have only some of upstream's changes; sync the workspace again")
}

// setLineage stores a new lineage, and keeps the old one for forks of earlier turns. The caller has the lock.
func (w *workspace) setLineage(next lineage) error {
	if err := replaceJSON(filepath.Join(w.dir, fmt.Sprint(earlierPrefix, time.Now().UnixNano())), w.lineage); err != nil {
		return err
	}
	w.lineage = next
	return replaceJSON(filepath.Join(w.dir, recordFile), w.record)
}

// lineageAt returns the lineage that the workspace had at a time.
func (w *workspace) lineageAt(when time.Time) (then lineage, err error) {
	entries, err := os.ReadDir(w.dir)
	for _, entry := range entries {
		digits, ok := strings.CutPrefix(entry.Name(), earlierPrefix)
		if until, _ := strconv.ParseInt(digits, 10, 64); ok && until > when.UnixNano() {
			data, err := os.ReadFile(filepath.Join(w.dir, entry.Name()))
			err = cmp.Or(err, json.Unmarshal(data, &then))
			return then, fault.Volume(err)
		}
	}
	return w.lineage, fault.Volume(err)
}

// replaceJSON leaves the old file or the new one, after a power failure too.
func replaceJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = objects.ReplaceFile(path, filepath.Join(filepath.Dir(path), "draft.json"), data)
	}
	return fault.Volume(err)
}
