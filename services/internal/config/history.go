package config

import (
	"path/filepath"
	"time"
)

// History bounds what is kept of each workspace's files, for undo.
type History struct {
	// MaxAge is how long a turn can be undone.
	MaxAge Duration `toml:"max_age"`
	// MaxBytes bounds one workspace's history on the disk.
	MaxBytes int64 `toml:"max_bytes"`
	// MaxFileBytes is the largest file that is held, and MaxIgnoredBytes the largest that git ignores.
	MaxFileBytes    int64 `toml:"max_file_bytes"`
	MaxIgnoredBytes int64 `toml:"max_ignored_bytes"`
	// MaxFiles bounds the files and folders that are followed in one workspace.
	MaxFiles int `toml:"max_files"`
}

func (h *History) resolve(s section) {
	s.duration("max_age", &h.MaxAge, 30*24*time.Hour)
	atLeast(s, "max_bytes", &h.MaxBytes, 1024, 4<<30)
	atLeast(s, "max_file_bytes", &h.MaxFileBytes, 1024, 256<<20)
	atLeast(s, "max_ignored_bytes", &h.MaxIgnoredBytes, 0, 32<<20)
	atLeast(s, "max_files", &h.MaxFiles, 1, 2_000_000)
}

// HistoryRoot is the folder that holds the histories of a tenant's workspaces.
func (t *Tenant) HistoryRoot() string { return filepath.Join(t.WorkspaceRoot, ".history") }
