package config

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Source holds the config that is in force.
type Source struct {
	current atomic.Pointer[Config]
	opts    Options
	mu      sync.Mutex // orders reloads
	changed atomic.Pointer[chan struct{}]
}

// Open loads the config into a Source that can reload it.
func Open(opts Options) (*Source, error) {
	cfg, err := Load(opts)
	if err != nil {
		return nil, err
	}
	s := Static(cfg)
	s.opts = opts
	return s, nil
}

// Static returns a Source that holds cfg until Set replaces it.
func Static(cfg *Config) *Source {
	s := &Source{}
	s.Set(cfg)
	return s
}

// Current returns the config in force. It is cheap, so call it for each
// request. A reload gives a new pointer, which makes that a good cache key.
func (s *Source) Current() *Config { return s.current.Load() }

// Set puts cfg in force.
func (s *Source) Set(cfg *Config) {
	s.current.Store(cfg)
	if old := s.changed.Swap(new(make(chan struct{}))); old != nil {
		close(*old)
	}
}

// Changed returns a channel that is closed when another config is put in force.
func (s *Source) Changed() <-chan struct{} { return *s.changed.Load() }

// Reload reads the file again. After an error the last good config stays.
func (s *Source) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, opts := s.Current(), s.opts
	// A file that was there is required: its loss must not lift its prohibitions.
	opts.Path, opts.DataDir = old.Path, old.DataDir
	cfg, err := Load(opts)
	if err != nil {
		return err
	}
	if cfg.blank && !old.blank {
		return &Error{fmt.Errorf("%s is now empty, as it is halfway through a save; restart Reins if that is meant", old.Path)}
	}
	if fixed := old.fixedDifferences(cfg); len(fixed) > 0 {
		cfg.Warnings = append(cfg.Warnings, "changes to "+strings.Join(fixed, ", ")+" take effect at the next start")
	}
	s.Set(cfg)
	return nil
}

// fixedDifferences names the changed tables that are read only at the start.
func (c *Config) fixedDifferences(next *Config) (tables []string) {
	note := func(name string, same bool) {
		if !same {
			tables = append(tables, "["+name+"]")
		}
	}
	note("server", c.Server == next.Server)
	note("storage", reflect.DeepEqual(c.Storage, next.Storage))
	note("nats", reflect.DeepEqual(c.NATS, next.NATS))
	note("services", reflect.DeepEqual(c.Services, next.Services))
	note("telemetry", c.Telemetry == next.Telemetry)
	return tables
}

const pollInterval = 500 * time.Millisecond

// Watch reloads on each signal, and when the file has changed and then stayed
// the same for one poll, until ctx ends. Polling also follows the symlink
// swaps by which Kubernetes updates a mounted file.
func (s *Source) Watch(ctx context.Context, signals <-chan os.Signal, log *slog.Logger) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	loaded := s.Current().stamp
	seen := loaded
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			seen = stampOf(s.Current().Path)
		case <-ticker.C:
			before := seen
			if seen = stampOf(s.Current().Path); seen != before || seen == loaded {
				continue
			}
		}
		loaded = seen
		if err := s.Reload(); err != nil {
			log.Error("config not reloaded; the last good one stays in force", "error", err)
			continue
		}
		log.Info("config reloaded", "path", s.Current().Path)
		for _, warning := range s.Current().Warnings {
			log.Warn(warning)
		}
	}
}

// stamp tells one version of a file from the next.
type stamp struct{ modified, size int64 }

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.ModTime().UnixNano(), info.Size()}
}
