package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolchain"
)

// An api_key_command runs outside every sandbox, so no agent may choose what it runs. Its own
// scripts are hidden. Its compiled programs, which agents may need too, are kept from being changed.
// And a folder on PATH that an agent could ever write is never searched for it, as a program may
// have been planted there in an earlier run of Reins.

// searchPath is the PATH of Reins, with a record in the data folder of what agents could write.
type searchPath struct {
	dirs   []searchDir
	record string
}

type searchDir struct {
	path string
	// names are all the paths by which it could be changed.
	names []string
}

func newSearchPath(list, dataDir string) *searchPath {
	p := &searchPath{record: filepath.Join(dataDir, "writable-path")}
	for _, dir := range filepath.SplitList(list) {
		if filepath.IsAbs(dir) {
			p.dirs = append(p.dirs, searchDir{dir, namesOf(dir)})
		}
	}
	return p
}

func (p *searchPath) markOf(dir searchDir) string {
	return filepath.Join(p.record, fmt.Sprintf("%x", sha256.Sum256([]byte(filepath.Clean(dir.path)))))
}

// safe returns the folders that no agent could write.
func (p *searchPath) safe() (dirs []string) {
	if p == nil {
		return nil
	}
	for _, dir := range p.dirs {
		if _, err := os.Lstat(p.markOf(dir)); err != nil {
			dirs = append(dirs, dir.path)
		}
	}
	return dirs
}

// namesOf returns a path, and what it becomes as each symbolic link in it is followed.
func namesOf(path string) []string {
	const mostLinks = 40
	names := []string{filepath.Clean(path)}
	for at, rest := "/", names[0][1:]; rest != "" && len(names) < mostLinks; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if target, err := os.Readlink(filepath.Join(at, name)); err == nil {
			next := filepath.Join(pathname.Absolute(at, target), rest)
			names, at, rest = append(names, next), "/", next[1:]
		} else {
			at = filepath.Join(at, name)
		}
	}
	return names
}

// NoteWritable must succeed before an agent is let write some paths. The whole host does not count,
// since whoever may write that needs no key command to leave the sandbox.
func (c *Config) NoteWritable(paths []string) error {
	if c.keySearch == nil || slices.Contains(paths, "/") {
		return nil
	}
	for _, dir := range c.keySearch.dirs {
		if !slices.ContainsFunc(dir.names, func(name string) bool {
			return slices.ContainsFunc(paths, func(path string) bool { return pathname.Within(name, path) || filepath.Dir(path) == name })
		}) {
			continue
		}
		mark := c.keySearch.markOf(dir)
		if _, err := os.Lstat(mark); err == nil {
			continue
		}
		_ = os.MkdirAll(c.keySearch.record, 0o700) // the write says why not
		if err := os.WriteFile(mark, []byte(dir.path+"\n"), 0o600); err != nil {
			return fmt.Errorf("cannot record that %s, which is on PATH, is open to the agent: %w", dir.path, err)
		}
	}
	return nil
}

// KeyPrograms lists the paths that lead to a key command's programs. Agents may run them, and
// not change them.
func (c *Config) KeyPrograms() []string { return c.keyPrograms }

// CommandPath returns the PATH that the key command runs with.
func (c *Credentials) CommandPath() string {
	return strings.Join(c.search.safe(), string(filepath.ListSeparator))
}

// FindCommand reports why the key command's program cannot be run, if it cannot.
func (c *Credentials) FindCommand() error {
	switch program := c.APIKeyCommand[0]; {
	case !filepath.IsAbs(program):
		return fmt.Errorf("%q was in no folder on PATH when the config was read, other than those that an agent could write", program)
	case !isProgram(program):
		return fmt.Errorf("%s is missing, or is no program", program)
	}
	return nil
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (c *Credentials) resolveCommand(s section) {
	switch {
	case len(c.APIKeyCommand) == 0 || strings.TrimSpace(c.APIKeyCommand[0]) == "":
		s.fail(`needs a program and its arguments, such as ["gcloud", "auth", "print-access-token"]`)
		return
	case c.APIKeyEnv != "":
		s.fail("cannot go with api_key_env; remove one of them")
	}
	if s.keySearch == nil {
		s.keySearch = newSearchPath(cmp.Or(s.getenv("PATH"), toolchain.DefaultPath), s.dataDir)
	}
	c.CommandDir, c.search = filepath.Dir(s.file), s.keySearch
	for i, path := range c.APIKeyCommand {
		if !strings.ContainsRune(path, filepath.Separator) {
			// An argument may name a program too, as that of env does.
			dirs := c.search.safe()
			if j := slices.IndexFunc(dirs, func(dir string) bool { return isProgram(filepath.Join(dir, path)) }); j >= 0 {
				found := filepath.Join(dirs[j], path)
				if s.keyPrograms = append(s.keyPrograms, namesOf(found)...); i == 0 {
					c.APIKeyCommand[0] = found
				}
			}
			if i == 0 {
				continue
			}
		}
		if s.path(&path); i == 0 {
			c.APIKeyCommand[0] = path
		}
		switch info, err := os.Stat(path); {
		case err != nil && i == 0, err == nil && isOwnFile(path, info, c.CommandDir):
			s.private = append(s.private, path)
		case isProgram(path):
			s.keyPrograms = append(s.keyPrograms, namesOf(path)...)
		}
	}
}

// isOwnFile tells a key command's scripts and data from a compiled program that is
// installed outside the config's folder, such as a shell, which is for everyone.
func isOwnFile(path string, info fs.FileInfo, configDir string) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	if info.Mode()&0o111 == 0 || pathname.Within(path, configDir) {
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false // nor can an agent read it
	}
	defer file.Close()
	start := make([]byte, 2)
	_, err = file.Read(start)
	return err == nil && string(start) == "#!"
}
