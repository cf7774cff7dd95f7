package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Host is how the toolchains are set up for the user who runs Reins. It comes from that user's
// environment and files alone, never from a workspace.
type Host struct {
	settings map[string]string
	// Copies are the files that a sandbox's home starts with.
	Copies []Copy
}

// A Copy is what commands may see of a [File].
type Copy struct {
	Name, Text string
	Personal   bool
	// Source is the file that ranked highest, and Whole says that the copy leaves nothing of it out.
	Source string
	Whole  bool
}

// Read reads the settings files of all the rows, given the environment as NAME=value entries.
func Read(env []string) *Host {
	h := &Host{settings: map[string]string{}}
	variables := map[string]bool{}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			h.settings[name], variables[name] = value, true
		}
	}
	for name, place := range map[string]string{"XDG_CONFIG_HOME": ".config", "XDG_CACHE_HOME": ".cache", "XDG_DATA_HOME": ".local/share"} {
		h.settings[name] = h.Find("$" + name + " $HOME/" + place)
	}
	for _, t := range All() {
		for _, f := range t.Files {
			h.read(f, variables)
		}
	}
	return h
}

func (h *Host) read(f File, variables map[string]bool) {
	c := Copy{Name: f.Copy, Personal: f.Personal}
	var texts []string
	for _, place := range f.Places {
		path := h.Find(place)
		if data, err := os.ReadFile(path); err == nil {
			c.Source, texts = path, append(texts, strings.TrimPrefix(string(data), "\ufeff"))
		}
	}
	if texts != nil {
		c.Text, c.Whole = f.Format(texts, func(key, value string) {
			if name := f.Prefix + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(key)); !variables[name] {
				h.settings[name] = value
			}
		})
	}
	if c.Text += f.Text; c.Name != "" && (c.Text != "" || c.Source != "") {
		h.Copies = append(h.Copies, c)
	}
}

// Get returns a setting, less any user and password in its URLs.
func (h *Host) Get(name string) string { return withoutCredentials(h.settings[name]) }

// Find returns the path that a place stands for, or "". It need not exist.
func (h *Host) Find(place string) string {
	for template := range strings.FieldsSeq(place) {
		complete := true
		path := os.Expand(template, func(name string) string {
			value, _, _ := strings.Cut(h.settings[name], string(filepath.ListSeparator))
			if program, ok := strings.CutPrefix(name, "prefix:"); ok {
				if path, err := filepath.EvalSymlinks(h.LookPath(program)); err == nil {
					value = filepath.Dir(filepath.Dir(path))
				}
			}
			for _, home := range []string{"~/", "${user.home}/"} {
				if rest, ok := strings.CutPrefix(value, home); ok {
					value = filepath.Join(h.settings["HOME"], rest)
				}
			}
			complete = complete && value != ""
			return value
		})
		if complete && filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
	}
	return ""
}

// FindExisting is Find, but passes over each template whose path does not exist.
func (h *Host) FindExisting(place string) string {
	for template := range strings.FieldsSeq(place) {
		path := h.Find(template)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// DefaultPath is where programs are looked for if PATH is not set.
const DefaultPath = "/usr/local/bin:/usr/bin:/bin"

// Path returns the search path for programs.
func (h *Host) Path() string { return cmp.Or(h.settings["PATH"], DefaultPath) }

// LookPath finds a program, or returns "". It passes over relative folders, which lie in a workspace.
func (h *Host) LookPath(program string) string {
	for _, dir := range filepath.SplitList(h.Path()) {
		path := filepath.Join(dir, program)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

// userInURL does not stop at the commas and bars of a list such as GOPROXY, since a password may hold them too.
var userInURL = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/\s]*@`) })

func withoutCredentials(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	return userInURL().ReplaceAllString(text, "://")
}
