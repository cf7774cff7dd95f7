package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/textfile"
)

// A tenantFile is an included file as it was read.
type tenantFile struct{ Path, Text string }

// includePatterns makes the patterns absolute. The folder of one with a wildcard is private
// as a whole, since whoever could add a file there would configure a tenant.
func (s section) includePatterns(patterns []string) {
	s.words("include", patterns)
	for i, typed := range patterns {
		s.path(&patterns[i])
		if _, err := filepath.Match(filepath.Base(typed), ""); err != nil || strings.ContainsAny(filepath.Dir(typed), "*?[") || strings.Contains(typed, "**") {
			s.in("include").fail(`%q is not valid; write it like "tenants.d/*.toml", with wildcards only in the file's name`, typed)
		} else if info, err := os.Stat(patterns[i]); err == nil && info.IsDir() {
			s.in("include").fail("%q is a folder; write %q", typed, filepath.Join(typed, "*.toml"))
		}
		if strings.ContainsAny(typed, "*?[") {
			s.private = append(s.private, filepath.Dir(patterns[i]))
		} else {
			s.private = append(s.private, patterns[i])
		}
	}
}

// matches lists the files of a pattern. As in a shell it leaves out hidden ones,
// which are what editors and Kubernetes keep beside the real ones.
func matches(pattern, main string) (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Dir(pattern))
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(pattern), entry.Name())
		if ok, _ := filepath.Match(filepath.Base(pattern), entry.Name()); ok && entry.Name()[0] != '.' && !entry.IsDir() && path != main {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// findTenantFiles returns the included files by the tenant that each is named after. A folder
// that cannot be listed, as when a volume is away, still counts as having the files that it had.
func findTenantFiles(s section, patterns []string, lastGood map[string]tenantFile) map[string][]string {
	found := map[string][]string{}
	for _, pattern := range patterns {
		paths, err := matches(pattern, s.file)
		if err != nil {
			s.in("include").warn("%v", err)
			for _, file := range lastGood {
				if ok, _ := filepath.Match(filepath.Base(pattern), filepath.Base(file.Path)); ok && filepath.Dir(file.Path) == filepath.Dir(pattern) {
					paths = append(paths, file.Path)
				}
			}
		}
		for _, path := range paths {
			name := strings.ToLower(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
			if !slices.Contains(found[name], path) {
				found[name] = append(found[name], path)
			}
		}
	}
	return found
}

func readTenantFile(name string, paths []string) (tenantFile, error) {
	if len(paths) > 1 {
		return tenantFile{}, fmt.Errorf("%s are all named after tenant %s; keep one", strings.Join(paths, " and "), name)
	}
	text, err := readPlainFile(paths[0])
	return tenantFile{paths[0], text}, err
}

// readPlainFile does not open a pipe, which would wait for ever.
func readPlainFile(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a plain file", path)
	}
	return textfile.Read(path)
}

// lastGoodPath is where the included files that are in force are kept, so that a
// process which starts while one has a fault agrees with those that are running.
func lastGoodPath(opts Options) string {
	sum := sha256.Sum256([]byte(opts.Path))
	return filepath.Join(opts.DataDir, "included", fmt.Sprintf("%x.json", sum[:8]))
}

func readLastGood(opts Options) (files map[string]tenantFile) {
	if data, err := os.ReadFile(lastGoodPath(opts)); err != nil || json.Unmarshal(data, &files) != nil {
		return nil
	}
	return files
}

func writeLastGood(opts Options, files map[string]tenantFile) error {
	path := lastGoodPath(opts)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(files), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
