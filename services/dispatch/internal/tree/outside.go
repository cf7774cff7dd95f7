package tree

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
)

// Outside is what git knows of a folder from files that a copy of it lacks. The zero value is nothing.
// It is stored beside the copy, where no agent can write. Names are bytes, since JSON would change those that are not UTF-8.
type Outside struct {
	// Global is the text of the user's ignore file, which applies in every repository.
	Global []byte `json:"global,omitempty"`
	// Above has the ignore files that reach the folder itself, the weakest first.
	Above []outerFile `json:"above,omitempty"`
	// Tracked names, in order, the files that the repository tracks in the folder.
	Tracked [][]byte `json:"tracked,omitempty"`
}

type outerFile struct {
	// Way leads from where the rules start to the folder. Unless empty, it ends in a slash.
	Way  []byte `json:"way,omitempty"`
	Text []byte `json:"text"`
}

// OutsideOf reads what the copy of a folder needs. global is the path of the user's
// ignore file, and withRepository says that the copy has the folder's .git.
func OutsideOf(dir, global string, withRepository bool) Outside {
	top, inRepository := Repository(dir)
	if !inRepository {
		top = dir
	}
	if !filepath.IsAbs(global) {
		global = filepath.Join(top, global)
	}
	way := withSlash(dir)[len(withSlash(top)):]
	o := Outside{Global: readUpTo(nofollow.Resolve(global), maxIgnoreBytes)}
	o.Above = []outerFile{{[]byte(way), o.Global}}
	if withRepository || !inRepository {
		return o
	}
	gitDir := GitDir(top)
	exclude := readUpTo(nofollow.Resolve(filepath.Join(CommonDir(gitDir), "info/exclude")), maxIgnoreBytes)
	for g := (*ignores)(nil).withText(top, "", exclude).down(top, dir); g != nil; g = g.outer {
		o.Above = slices.Insert(o.Above, 1, outerFile{[]byte(withSlash(dir)[g.dir:]), g.text})
	}
	for _, name := range Tracked(gitDir) {
		if name, within := strings.CutPrefix(name, way); within && name != "" {
			o.Tracked = append(o.Tracked, []byte(name))
		}
	}
	return o
}

func outsideFile(dir string) string { return dir + ".outside.json" }

// Save stores o for the copy at dir.
func (o Outside) Save(dir string) error {
	data, _ := json.Marshal(o) // bytes, which cannot fail
	return os.WriteFile(outsideFile(dir), data, 0o600)
}

// LoadOutside returns what was saved for the folder at a resolved path, if anything was.
func LoadOutside(dir string) (o Outside, err error) {
	data, err := nofollow.ReadFile(outsideFile(dir), 2*maxIndexBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return o, nil
	} else if err == nil {
		err = json.Unmarshal(data, &o)
	}
	return o, err
}

// Ignores returns the rules that reach the copy at dir.
func (o Outside) Ignores(dir string) (i Ignores) {
	for _, file := range o.Above {
		i.rules = i.rules.withText(dir, string(file.Way), file.Text)
	}
	return i
}

// Nested returns the rules that reach a repository within the copy.
func (o Outside) Nested(top string) Ignores {
	return Ignores{(*ignores)(nil).withText(top, "", o.Global)}
}

// TrackedNames returns Tracked in the form that Lists takes.
func (o Outside) TrackedNames() (names []string) {
	for _, name := range o.Tracked {
		names = append(names, string(name))
	}
	return names
}
