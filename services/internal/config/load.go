package config

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reins/reins/services/internal/textfile"
)

// Options say where the config is and what the command line overrides.
type Options struct {
	// Path names a file that must exist. If it is empty, the file is
	// $XDG_CONFIG_HOME/reins/reins.toml, which need not.
	Path string
	// DataDir defaults to $XDG_DATA_HOME/reins.
	DataDir string

	// Backend, Model, AllowHosts and AllowPorts are the flags of those names. They apply
	// to the local user alone.
	Backend    string
	Model      string
	AllowHosts []string
	AllowPorts []uint16

	// Getenv reads the environment. It defaults to os.Getenv.
	Getenv func(string) string

	// lastGood has the included files that were last in force, and reloading says that they still are.
	lastGood  map[string]tenantFile
	reloading bool
}

// Error is a fault in the config or in a flag that overrides it.
type Error struct{ err error }

// Invalid marks err as a fault in the config that came to light after loading.
func Invalid(err error) error { return &Error{err} }

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Load reads and checks the config. Every error is an *Error, and lists all
// the faults that were found. Those of included files are in Config.Faults instead.
func Load(opts Options) (*Config, error) {
	optional := opts.Path == ""
	opts, err := opts.complete()
	if err != nil {
		return nil, &Error{err}
	}
	before := stampOf(opts.Path)
	text, err := textfile.Read(opts.Path)
	switch {
	case optional && errors.Is(err, fs.ErrNotExist):
		return parse("", "", opts)
	case err != nil:
		return nil, &Error{fmt.Errorf("read the config: %w", err)}
	}
	cfg, err := parse(text, opts.Path, opts)
	if err != nil {
		return nil, err
	}
	cfg.stamp = before + cfg.stamp
	return cfg, nil
}

// Parse is Load for text that stands in for the file at opts.Path.
func Parse(text string, opts Options) (*Config, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, &Error{err}
	}
	return parse(text, opts.Path, opts)
}

func parse(text, file string, opts Options) (*Config, error) {
	var doc document
	if err := decode(text, file, &doc); err != nil {
		return nil, &Error{err}
	}
	s := section{checker: &checker{file: file, lines: keyLines(text), getenv: opts.Getenv}}
	cfg := doc.resolve(s, opts)
	if len(s.faults) > 0 {
		return nil, &Error{errors.Join(s.faults...)}
	}
	cfg.text, cfg.Digest = text, digestOf(text, cfg.included)
	return cfg, nil
}

func digestOf(main string, included map[string]tenantFile) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(main))
	for _, name := range Names(included) {
		hash.Write([]byte("\x00" + included[name].Text))
	}
	return int64(hash.Sum64() >> 16)
}

// DefaultDataDir returns the data folder that is used when none is given.
func DefaultDataDir() (string, error) { return defaultDataDir(os.Getenv) }

func defaultDataDir(getenv func(string) string) (string, error) {
	dir := xdgDir(getenv, "XDG_DATA_HOME", ".local/share")
	if dir == "" {
		return "", errors.New("neither HOME nor XDG_DATA_HOME is set; pass --data-dir")
	}
	return dir, nil
}

func (o Options) complete() (_ Options, err error) {
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	if o.Path != "" {
		if o.Path, err = filepath.Abs(o.Path); err != nil {
			return o, err
		}
	} else if dir := xdgDir(o.Getenv, "XDG_CONFIG_HOME", ".config"); dir != "" {
		o.Path = filepath.Join(dir, "reins.toml")
	}
	if o.DataDir == "" {
		o.DataDir, err = defaultDataDir(o.Getenv)
	} else {
		o.DataDir, err = filepath.Abs(o.DataDir)
	}
	return o, err
}

// xdgDir ignores relative values, as the XDG specification asks. They would
// point into the current folder, which is usually a workspace.
func xdgDir(getenv func(string) string, variable, underHome string) string {
	if dir := getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "reins")
	}
	if home := getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, underHome, "reins")
	}
	return ""
}
