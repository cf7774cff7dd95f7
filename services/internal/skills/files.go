package skills

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The most that a skill's folder may hold for commands to be given a copy.
const (
	maxFiles     = 2000
	maxFileBytes = 32 << 20
)

// A File is one of those that a skill's folder holds.
type File struct {
	// Path is relative to the folder. Target is the same without its links.
	Path, Target string
	Executable   bool
	Data         []byte
}

// Files returns what lies in a skill's folder, or nothing if that is only the skill's own text.
// A link counts as the file that it leads to, if that is in the folder too.
func Files(dir string) (files []File, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var size int64
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if info, err := root.Stat(path); err == nil && info.Mode().IsRegular() {
			files, size = append(files, File{Path: path, Executable: info.Mode()&0o100 != 0}), size+info.Size()
		}
		if len(files) > maxFiles || size > maxFileBytes {
			return fmt.Errorf("it has more than %d files or %d MiB", maxFiles, maxFileBytes>>20)
		}
		return nil
	})
	if err != nil || len(files) == 0 || len(files) == 1 && slices.Contains(FileNames(), files[0].Path) {
		return nil, err
	}
	for i := range files {
		if err := files[i].load(root); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(files, File.inGitFolder), nil
}

func (f File) inGitFolder() bool {
	return slices.Contains(strings.Split(strings.ToLower(f.Target), "/"), ".git")
}

// ReadFile returns one of those that Files would. It cannot leave the skill's folder, by ".." or by a link.
func ReadFile(dir, name string) (File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return File{}, err
	}
	defer root.Close()
	file := File{Path: filepath.Clean(name)}
	if info, err := root.Stat(file.Path); err != nil {
		return File{}, err
	} else if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return File{}, fmt.Errorf("%.200q is not a file of at most %d MiB", name, maxFileBytes>>20)
	}
	if err := file.load(root); err != nil {
		return File{}, err
	}
	if file.inGitFolder() {
		return File{}, fmt.Errorf("%.200q is git's own, and no part of the skill", name)
	}
	return file, nil
}

func (f *File) load(root *os.Root) error {
	dir, err := filepath.EvalSymlinks(root.Name())
	if err != nil {
		return err
	}
	target, err := filepath.EvalSymlinks(filepath.Join(dir, f.Path))
	if err != nil {
		return err
	}
	if f.Target, err = filepath.Rel(dir, target); err == nil {
		f.Data, err = root.ReadFile(f.Target)
	}
	return err
}
