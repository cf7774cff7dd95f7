package view

import (
	"errors"
	"path/filepath"
	"strings"
	"unicode/utf8"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/pathname"
)

const maxPathBytes = 4096

// A Path is a path that a call names.
type Path struct {
	// Real is absolute, with all links resolved.
	Real string
	// Entry is Real, unless the last name is a link: then it is that link.
	Entry string
	// Shown is the path as typed, made relative if it is in the workspace.
	Shown      string
	typed      string // absolute, with its links
	unfollowed bool
	inside     bool // typed lies in the workspace
}

// meant is the name under which a session's temporary folder may hold the path. The links of the
// workspace lead there for the file tools as they do for commands.
func (p Path) meant() string {
	if p.inside {
		return p.Real
	}
	return p.typed
}

// Unfollowed returns the path of the link itself, if the last name is one.
func (p Path) Unfollowed() Path {
	p.Real, p.unfollowed = p.Entry, true
	return p
}

// Locate resolves a path that is absolute or starts at the workspace.
func Locate(workspace, typed string) (Path, error) {
	switch {
	case typed == "":
		return Path{}, errors.New("the path is empty; give one that is relative to the workspace, or absolute")
	case len(typed) > maxPathBytes:
		return Path{}, errors.New("the path is longer than 4096 bytes")
	case strings.ContainsRune(typed, 0):
		return Path{}, errors.New("the path contains a NUL character")
	case typed == "~" || strings.HasPrefix(typed, "~/"):
		return Path{}, errors.New(`"~" is not expanded here; give a path that is relative to the workspace, or absolute`)
	}
	path := pathname.Absolute(workspace, typed)
	entry := filepath.Join(nofollow.Resolve(filepath.Dir(path)), filepath.Base(path))
	p := Path{Real: nofollow.Resolve(entry), Entry: entry, Shown: pathname.Relative(workspace, path), typed: path, inside: pathname.Within(path, workspace)}
	if !utf8.ValidString(p.Real) || !utf8.ValidString(p.Entry) {
		return Path{}, errors.New("the path leads to a name that is not valid UTF-8")
	}
	return p, nil
}

// Actions returns the action on the file and, if a link names it, on the link:
// a rule about either name must hold.
func (p Path) Actions(action func(path string) *reinsv1.Action) []*reinsv1.Action {
	if p.Entry == p.Real {
		return []*reinsv1.Action{action(p.Real)}
	}
	return []*reinsv1.Action{action(p.Real), action(p.Entry)}
}
