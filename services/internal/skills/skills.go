// Package skills finds skills: instructions kept in DIR/NAME/SKILL.md, with
// optional YAML front matter.
package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"go.yaml.in/yaml/v3"

	"github.com/reins/reins/services/internal/textfile"
)

const fileName = "SKILL.md"

// FileNames returns the spellings of a skill's file, in the order in which they are tried.
func FileNames() []string { return []string{fileName, "skill.md", "Skill.md", "SKILL.MD"} }

// plainWithColon finds a key whose value has a colon and no quotes.
var plainWithColon = regexp.MustCompile(`(?m)^([\w-]+):[ \t]+([^\s"'\[{|>&*!#].*:(?:[ \t].*)?)$`)

// ErrNotFound is wrapped by Find's error when no folder has the skill.
var ErrNotFound = errors.New("no such skill")

// Skill is one SKILL.md.
type Skill struct {
	Name        string // of its folder, whatever the front matter says
	Description string // from the front matter, on one line; may be empty
	Body        string // the text after the front matter
	Dir         string // its folder
}

// Folder returns that of the named skill in the first of dirs that has it, or "". It may not load.
func Folder(dirs []string, name string) string {
	if !filepath.IsLocal(name) || filepath.Base(name) != name || name == "." {
		return ""
	}
	for _, dir := range dirs {
		if folder := filepath.Join(dir, name); fileIn(folder) != "" {
			return folder
		}
	}
	return ""
}

// fileIn returns the path of a skill's file, or "" if the folder is no skill. A link to nothing is one that does not load.
func fileIn(folder string) string {
	for _, name := range FileNames() {
		if _, err := os.Lstat(filepath.Join(folder, name)); !absent(err) {
			return filepath.Join(folder, name)
		}
	}
	if _, err := os.Readlink(folder); err == nil {
		if _, err := os.Stat(folder); err != nil {
			return folder
		}
	}
	return ""
}

// Find returns the named skill from the first of dirs that has it.
func Find(dirs []string, name string) (Skill, error) {
	if folder := Folder(dirs, name); folder != "" {
		return read(filepath.Dir(folder), name)
	}
	known, _ := List(dirs)
	if len(known) == 0 {
		return Skill{}, fmt.Errorf("%w %q: no folder under [skills] search holds a NAME/%s", ErrNotFound, name, fileName)
	}
	names := make([]string, len(known))
	for i, skill := range known {
		names[i] = skill.Name
	}
	return Skill{}, fmt.Errorf("%w %q: choose from %s", ErrNotFound, name, strings.Join(names, ", "))
}

// List returns the skills in dirs by name; of two with one name, the earlier
// folder's. The error describes those it could not read, and comes with the rest.
func List(dirs []string) ([]Skill, error) {
	var found []Skill
	var errs []error
	seen := map[string]bool{}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil && !absent(err) {
			errs = append(errs, err)
		}
		for _, entry := range entries {
			if seen[entry.Name()] || fileIn(filepath.Join(dir, entry.Name())) == "" {
				continue
			}
			skill, err := read(dir, entry.Name())
			seen[entry.Name()] = true
			if err != nil {
				errs = append(errs, err)
				continue
			}
			found = append(found, skill)
		}
	}
	slices.SortFunc(found, func(a, b Skill) int { return strings.Compare(a.Name, b.Name) })
	return found, errors.Join(errs...)
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func read(dir, name string) (Skill, error) {
	skill := Skill{Name: name, Dir: filepath.Join(dir, name)}
	path := fileIn(skill.Dir)
	// Skills are installed from strangers' repositories, where the file may be a link to a key.
	if target, err := filepath.EvalSymlinks(path); err == nil && !strings.EqualFold(filepath.Ext(target), ".md") {
		return Skill{}, fmt.Errorf("%s: it links to a file that is not Markdown", path)
	}
	text, err := textfile.Read(path)
	if err != nil {
		return Skill{}, err
	}
	if skill.Description, skill.Body, err = Parse(text); err != nil {
		return Skill{}, fmt.Errorf("%s: %w", path, err)
	}
	return skill, nil
}

// Parse splits the text of a skill's file, as textfile decodes it.
func Parse(text string) (description, body string, err error) {
	if strings.ContainsRune(text, 0) {
		return "", "", errors.New("it holds NUL bytes; save it as UTF-8")
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", "", errors.New("it is empty")
	}
	lines := strings.Split(text, "\n")
	isFence := func(line string) bool { return strings.TrimRight(line, " \t") == "---" }
	if !isFence(lines[0]) {
		return "", text, nil
	}
	end := slices.IndexFunc(lines[1:], isFence) + 1
	if end == 0 {
		return "", "", errors.New("the front matter has no closing --- line")
	}
	var front struct {
		Description string `yaml:"description"`
	}
	// The opening fence stays, so that YAML's line numbers are the file's.
	source := strings.ReplaceAll(strings.Join(lines[:end], "\n"), "\u00a0", " ")
	// People write "description: Use when: ...", which to YAML is an error. As a block, the same text is none.
	source = plainWithColon.ReplaceAllString(source, "$1: >-\n $2")
	if err := yaml.Unmarshal([]byte(source), &front); err != nil {
		return "", "", fmt.Errorf("the front matter is not valid YAML: %w", err)
	}
	return strings.Join(strings.Fields(front.Description), " "), strings.TrimSpace(strings.Join(lines[end+1:], "\n")), nil
}
