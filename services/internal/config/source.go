package config

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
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
	stale   atomic.Bool
}

// Open loads the config into a Source that can reload it.
func Open(opts Options) (*Source, error) {
	if complete, err := opts.complete(); err == nil {
		opts.lastGood = readLastGood(complete)
	}
	cfg, err := Load(opts)
	if err != nil {
		return nil, err
	}
	cfg.keepIncluded(opts.lastGood)
	s := Static(cfg)
	s.opts = opts
	return s, nil
}

// keepIncluded stores the included files that are in force, if they differ from those before.
func (c *Config) keepIncluded(before map[string]tenantFile) {
	if maps.Equal(c.included, before) {
		return
	}
	if err := writeLastGood(Options{Path: c.Path, DataDir: c.DataDir}, c.included); err != nil {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the last good copies of the included files were not saved for the next start: %v", err))
	}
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

// Stale reports whether the latest reload failed.
func (s *Source) Stale() bool { return s.stale.Load() }

// Reload reads the files again. After an error the last good config stays.
func (s *Source) Reload() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.stale.Store(err != nil) }()
	old, opts := s.Current(), s.opts
	// A file that was there is required: its loss must not lift its prohibitions.
	opts.Path, opts.DataDir = old.Path, old.DataDir
	opts.lastGood, opts.reloading = old.included, true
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
	cfg.keepIncluded(old.included)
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
	note("server", reflect.DeepEqual(c.Server, next.Server))
	note("storage", reflect.DeepEqual(c.Storage, next.Storage))
	note("nats", reflect.DeepEqual(c.NATS, next.NATS))
	note("services", reflect.DeepEqual(c.Services, next.Services))
	note("telemetry", c.Telemetry == next.Telemetry)
	return tables
}

const (
	pollInterval = 500 * time.Millisecond
	// cutOffWait is how long files must stay the same if one has lost a key. A file whose writer
	// has stalled between two lines is valid, and would lift the prohibitions that are yet to come.
	cutOffWait = 10 * time.Second
)

// Watch reloads on each signal, and when the files have changed and then stayed
// the same for one poll or for cutOffWait, until ctx ends. Polling also follows the symlink
// swaps by which Kubernetes updates a mounted file.
func (s *Source) Watch(ctx context.Context, signals <-chan os.Signal, log *slog.Logger) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	loaded := s.Current().stamp
	seen, seenAt := loaded, time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			seen = s.Current().stampNow()
		case <-ticker.C:
			if stamp := s.Current().stampNow(); stamp != seen {
				seen, seenAt = stamp, time.Now()
				continue
			} else if seen == loaded || time.Since(seenAt) < cutOffWait && s.Current().mayBeCutOff() {
				continue
			}
		}
		loaded = seen
		if err := s.Reload(); err != nil {
			log.Error("config not reloaded; the last good one stays in force", "error", err)
			continue
		}
		loaded = s.Current().stamp
		s.Current().Report(log)
		log.Info("config reloaded", "path", s.Current().Path)
	}
}

// mayBeCutOff reports whether a file lacks a key or table that its version in force has.
func (c *Config) mayBeCutOff() bool {
	return c.hasLostKey(c.Path, c.text) ||
		slices.ContainsFunc(slices.Collect(maps.Values(c.included)), func(f tenantFile) bool { return c.hasLostKey(f.Path, f.Text) })
}

// hasLostKey compares the file at path with before, the text that is in force.
func (c *Config) hasLostKey(path, before string) bool {
	if strings.Contains(c.stamp, path+stampOf(path)) {
		return false // A tenant's file that has not changed, though it may have a fault.
	}
	text, err := readPlainFile(path)
	if err != nil {
		return false
	}
	// They are counted, since the tables of an array have the same keys.
	counts := map[string]int{}
	for _, key := range writtenKeys(text) {
		counts[keyID(key.parts)]++
	}
	return slices.ContainsFunc(writtenKeys(before), func(key writtenKey) bool {
		counts[keyID(key.parts)]--
		return counts[keyID(key.parts)] < 0
	})
}

// Report logs the warnings and the faults, a line for each.
func (c *Config) Report(log *slog.Logger) {
	for _, warning := range c.Warnings {
		log.Warn(warning)
	}
	for _, fault := range c.Faults {
		message := "a tenant's file has a fault, and the tenant has no config"
		if fault.Kept {
			message = "a tenant's file has a fault; its last good config stays in force"
		}
		log.Error(message, "tenant", fault.Tenant, "error", fault.Err)
	}
}

// stampNow differs from the config's stamp once one of its files has changed, come or gone.
func (c *Config) stampNow() string { return stampOf(c.Path) + stampOfIncluded(c) }

func stampOfIncluded(c *Config) string {
	var stamp strings.Builder
	for _, pattern := range c.Include {
		paths, err := matches(pattern, c.Path)
		fmt.Fprintln(&stamp, err)
		for _, path := range paths {
			stamp.WriteString(path + stampOf(path))
		}
	}
	return stamp.String()
}

// stampOf tells one version of a file from the next.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintln(info.ModTime().UnixNano(), info.Size(), info.Mode())
}
