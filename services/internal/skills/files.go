package skills

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// The most that a skill's folder may hold for commands to be given a copy.
const (
	maxFiles     = 2000
	maxFileBytes = 32 << 20
)

// A File is one of those that a skill's folder holds.
type File struct {
	Path       string
	Executable bool
	Data       []byte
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
		if files[i].Data, err = root.ReadFile(files[i].Path); err != nil {
			return nil, err
		}
	}
	return files, nil
}
