package config

import "time"

// Workspaces bounds the work of WorkspaceService.
type Workspaces struct {
	// MaxBytes and MaxFiles bound an archive or a clone, packed and unpacked, and a copy, diff or push.
	MaxBytes int64 `toml:"max_bytes"`
	MaxFiles int   `toml:"max_files"`
	// Timeout bounds one upload, clone, copy, diff, sync or push.
	Timeout Duration `toml:"timeout"`
}

func (w *Workspaces) resolve(s section) {
	atLeast(s, "max_bytes", &w.MaxBytes, 1024, 2<<30)
	atLeast(s, "max_files", &w.MaxFiles, 1, 250_000)
	s.duration("timeout", &w.Timeout, 10*time.Minute)
}
