package copier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

// maxRewritten is larger than any script or build description.
const maxRewritten = 64 << 20

// Tools write the folder's absolute path into these. Other files are left alone, since
// a folder's name, such as /app, can also be an ordinary string.
var (
	generatedNames = []string{
		"pyvenv.cfg", "*.pth", "*.egg-link", "__editable__*", "_editable_impl_*", "*_editable.py", "*_editable_loader.py", "direct_url.json", // Python
		".modules.yaml", ".pnpm-workspace-state*.json", // pnpm
		"compile_commands.json", "config.status", "libtool", "Makefile", "*.la", "*.pc", // C
		"project.assets.json", "*.nuget.*", "package_config.json", // .NET and Dart
	}
	// scriptFolders hold launchers, whose first line names an interpreter.
	scriptFolders = []string{"bin", ".bin"}
	// buildMarkers mark a folder that a build system has generated, with all beneath it.
	buildMarkers = []string{"CMakeCache.txt", "build.ninja"}
)

// A Move makes a copy stand alone: whatever would lead a tool back to the source leads
// into the copy instead, or is removed.
type Move struct {
	// Dir is where the copy lies now, To where it will be used, and From where the source is.
	Dir, From, To string
	// Tracked returns the relative paths of the project's own files, whose text is kept.
	Tracked func() []string
}

// Run gives each file that it rewrites the present time, so that build tools redo what depends on it.
func (m Move) Run(ctx context.Context) error {
	var found []string
	if err := m.folder(ctx, ".", false, &found); err != nil || len(found) == 0 {
		return err
	}
	tracked := m.Tracked()
	slices.Sort(tracked)
	for _, name := range found {
		if _, kept := slices.BinarySearch(tracked, name); !kept {
			if err := m.rewrite(name); err != nil {
				return failed(name, err)
			}
		}
	}
	return nil
}

// folder mends links and repositories, and adds the generated files that name the source to found.
func (m Move) folder(ctx context.Context, at string, generated bool, found *[]string) error {
	entries, err := os.ReadDir(m.path(at))
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return failed(at, err)
	}
	// A build in the top folder lies among the project's files.
	generated = generated || at != "." && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(buildMarkers, e.Name()) })
	scripts := slices.Contains(scriptFolders, path.Base(at))
	for _, entry := range entries {
		switch name := path.Join(at, entry.Name()); {
		case entry.Name() == ".git":
			err = failed(name, m.repository(name, entry.Type()))
		case entry.IsDir():
			err = m.folder(ctx, name, generated || entry.Name() == "CMakeFiles", found)
		case entry.Type() == fs.ModeSymlink:
			err = failed(name, m.relink(name))
		case generated || scripts || isGenerated(entry.Name()):
			if bytes.Contains(m.text(name), []byte(m.From)) {
				*found = append(*found, name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isGenerated(name string) bool {
	return slices.Contains(buildMarkers, name) || slices.ContainsFunc(generatedNames, func(pattern string) bool {
		// Nearly every name is ruled out by the pattern's literal ends.
		first, last := strings.IndexByte(pattern, '*'), strings.LastIndexByte(pattern, '*')
		if first < 0 {
			return name == pattern
		}
		return strings.HasPrefix(name, pattern[:first]) && strings.HasSuffix(name, pattern[last+1:]) &&
			(first == last || strings.Contains(name, pattern[first+1:last]))
	})
}

func (m Move) path(name string) string { return filepath.Join(m.Dir, name) }

// text returns a regular file's content, or nil if it is binary or huge, or a link leads to it.
func (m Move) text(name string) []byte {
	file, err := nofollow.Open(m.path(name))
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() > maxRewritten {
		return nil
	}
	var data []byte
	for _, size := range []int64{min(info.Size(), 1024), info.Size()} {
		data = make([]byte, size)
		if _, err := file.ReadAt(data, 0); err != nil || bytes.IndexByte(data, 0) >= 0 {
			return nil
		}
	}
	return data
}

func (m Move) rewrite(name string) error {
	before := m.text(name)
	after := replacePath(before, m.From, m.To)
	if bytes.Equal(before, after) {
		return nil
	}
	return writable(m.path(name), func() error { return os.WriteFile(m.path(name), after, 0) })
}

// replacePath replaces from where it is a whole path or the start of one.
func replacePath(text []byte, from, to string) (out []byte) {
	inName := func(c byte) bool {
		return c >= 0x80 || c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || strings.IndexByte("._-+~", c) >= 0
	}
	for done, at := 0, 0; ; {
		next := bytes.Index(text[at:], []byte(from))
		if next < 0 {
			return append(out, text[done:]...)
		}
		start, end := at+next, at+next+len(from)
		word := start
		for word > 0 && inName(text[word-1]) {
			word--
		}
		// A compiler's option, such as -I, is joined to its path.
		begins := word == start || text[word] == '-' && (word == 0 || text[word-1] != '/')
		if at = start + 1; begins && (end == len(text) || !inName(text[end])) {
			out, done, at = append(append(out, text[done:start]...), to...), end, end
		}
	}
}

// relink turns an absolute link into the source into one into the copy.
func (m Move) relink(name string) error {
	target, err := os.Readlink(m.path(name))
	if err != nil || !filepath.IsAbs(target) {
		return err
	}
	inside, ok := m.inSource(target)
	if !ok {
		return nil
	}
	if err := m.remove(name); err != nil {
		return err
	}
	return writable(m.path(path.Dir(name)), func() error { return os.Symlink(filepath.Join(m.To, inside), m.path(name)) })
}

// inSource returns an absolute path relative to the source, if it lies there by that name or by another.
func (m Move) inSource(target string) (string, bool) {
	target = filepath.Clean(target)
	// The last name may itself be a link that leads out, as a virtual environment's python does.
	for _, name := range []string{target, filepath.Join(nofollow.Resolve(filepath.Dir(target)), filepath.Base(target)), nofollow.Resolve(target)} {
		if pathname.Within(name, m.From) {
			return path.Join(".", strings.TrimPrefix(name, m.From)), true
		}
	}
	return "", false
}

func (m Move) remove(name string) error {
	return writable(m.path(path.Dir(name)), func() error { return nofollow.RemoveAll(m.path(name)) })
}

// writable lets the owner write a file or folder while change runs.
func writable(name string, change func() error) error {
	info, err := os.Lstat(name)
	if err != nil {
		return err
	}
	if info.Mode()&0o200 != 0 {
		return change()
	}
	return errors.Join(os.Chmod(name, info.Mode()|0o200), change(), os.Chmod(name, info.Mode()))
}
