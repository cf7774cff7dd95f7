package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox/guest"
	"github.com/reins/reins/services/internal/pathname"
)

// addVirtualEnvironments shows the interpreter behind each of the project's virtual environments,
// and the environment that pre-commit's hook names. A command may have written the files that point
// there, so nothing is shown but what is seen to be a Python's own, and only to the local user.
func (l *layout) addVirtualEnvironments() {
	if !l.spec.local() {
		return
	}
	for _, dir := range l.projectDirs() {
		for _, name := range []string{".", ".venv", "venv"} {
			l.support = append(l.support, basePython(filepath.Join(dir, name))...)
		}
	}
	_, common := gitDirs(l.spec.top())
	for line := range strings.Lines(readSmall(filepath.Join(common, "hooks", "pre-commit"))) {
		python, ok := strings.CutPrefix(strings.TrimSpace(line), "INSTALL_PYTHON=")
		if !ok {
			continue
		}
		venv := filepath.Dir(filepath.Dir(strings.Trim(python, "'")))
		if dir := resolve(venv); filepath.IsAbs(venv) && hasLibrary(dir, "site-packages/pre_commit") {
			l.support = slices.Concat(l.support, showParts(dir, venv, "pyvenv.cfg", "bin", "lib"), basePython(venv))
		}
	}
}

// hasLibrary reports whether dir has a folder of Python's libraries that holds name.
func hasLibrary(dir, name string) bool {
	found, _ := filepath.Glob(pathname.Quote(dir) + "/lib/python3*/" + name)
	return found != nil && showParts(dir, dir, "lib") != nil
}

// basePython returns the mounts for the interpreter of the virtual environment in a folder, if any.
func basePython(venv string) (mounts view) {
	settings := readSmall(filepath.Join(venv, "pyvenv.cfg"))
	if settings == "" {
		return nil
	}
	python := resolve(filepath.Join(venv, "bin", "python"))
	var prefixes []string
	for line := range strings.Lines(settings) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "home" {
			prefixes = append(prefixes, filepath.Dir(strings.TrimSpace(value)))
		}
	}
	for _, prefix := range append(prefixes, filepath.Dir(filepath.Dir(python))) {
		dir := resolve(prefix)
		if !filepath.IsAbs(prefix) || !hasLibrary(dir, "os.py") {
			continue
		}
		mounts = append(mounts, showParts(dir, prefix, "bin", "lib", "include")...)
		// The links on the way to the interpreter, such as one in ~/.local/bin.
		link := filepath.Join(venv, "bin", "python")
		for hops := 0; hops < 8 && pathname.Within(python, filepath.Join(dir, "bin")); hops++ {
			target, err := os.Readlink(link)
			if err != nil {
				break
			}
			link = pathname.Absolute(filepath.Dir(link), target)
			if link != python && !pathname.Within(link, filepath.Join(prefix, "bin")) {
				mounts = append(mounts, guest.Mount{Op: guest.OpLink, Path: link, Source: python})
			}
		}
	}
	return mounts
}

// showParts shows those parts of dir that are no links, and shows them under path too, which leads to dir.
// It follows no link itself, since a command may have changed one after the caller looked.
func showParts(dir, path string, parts ...string) (mounts view) {
	for _, part := range parts {
		source := filepath.Join(dir, part)
		if resolved, err := filepath.EvalSymlinks(source); err == nil && resolved == source {
			if mounts = append(mounts, guest.Mount{Op: guest.OpReadOnly, Path: source, Source: source}); path != dir {
				mounts = append(mounts, guest.Mount{Op: guest.OpLink, Path: filepath.Join(path, part), Source: source})
			}
		}
	}
	return mounts
}
