package project

import (
	"errors"
	"fmt"
	"hash/fnv"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxFileBytes   = 64 << 10
	maxImports     = 32
	maxImportDepth = 5
	// maxMentions bounds the names that are looked up, since one that leads nowhere is no import.
	maxMentions     = 256
	maxMentionBytes = 1024
)

var (
	// exactNames count below the workspace, where an agents.md or claude.md is more often a page of a manual.
	exactNames = []string{"AGENTS.md", "CLAUDE.md"}
	// agentsNames and allNames count from the workspace up.
	agentsNames = []string{"AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "Agents.MD", "agents.MD"}
	allNames    = slices.Concat(agentsNames, []string{"CLAUDE.md", "claude.md", "Claude.md", "CLAUDE.MD"})
)

// A reading collects the files that apply to an agent.
type reading struct {
	*Project
	known *internalv1.Instructions
	files []*internalv1.InstructionFile
	// seen has the files that have been read, by their paths without links.
	seen                    map[string]bool
	room, imports, mentions int
}

// Instructions returns the files that apply, the most general first, with room bytes of text
// at most. Those that are known and unchanged come without their text.
func (p *Project) Instructions(known *internalv1.Instructions, room int) ([]*internalv1.InstructionFile, error) {
	r := &reading{Project: p, known: known, seen: map[string]bool{}, room: room}
	r.addUsers()
	for _, folder := range p.chain() {
		r.add(firstOf(folder, allNames), "", 0)
	}
	for _, folder := range known.GetFolders() {
		r.add(firstOf(filepath.Join(p.workspace, folder), exactNames), "", 0)
	}
	return r.files, p.silence
}

// addUsers adds the local user's own file. Where the config lies in the project, the
// file beside it is the project's, and an agent may have written it.
func (r *reading) addUsers() {
	folder := r.config.User.ConfigDir
	if r.authority.GetScope().GetTenant() != config.LocalTenant || folder == "" {
		return
	}
	path := firstOf(folder, agentsNames)
	if path == "" {
		return
	}
	folder, resolved := nofollow.Resolve(folder), nofollow.Resolve(path)
	if pathname.Within(folder, r.top) && (pathname.Within(r.workspace, folder) || !r.hidden(folder)) {
		r.add(filepath.Join(folder, filepath.Base(path)), "", 0)
		return
	}
	file := &internalv1.InstructionFile{Path: toolspec.Valid(path)}
	// It may be a link into the user's other settings, but not a way to a secret.
	if !isMarkdown(resolved) || filepath.Dir(resolved) != folder && r.hidden(resolved) {
		r.note(file, "", errors.New("it links to a file that is prohibited, private or not Markdown"))
		return
	}
	text, err := readText(resolved, maxFileBytes)
	r.note(file, text, err)
}

// hidden reports whether a path would be closed even to a session that could read the whole host.
func (p *Project) hidden(path string) bool {
	profile := p.permit(tool.ReadFileRef())
	return profile == nil || view.New(p.config, p.workspace, &internalv1.Profile{ReadPaths: []string{"/"}, DeniedPaths: profile.GetDeniedPaths()}).Hides(path)
}

func (r *reading) add(path, importedBy string, depth int) {
	if path == "" {
		return
	}
	file := &internalv1.InstructionFile{Path: toolspec.Valid(r.shown(path)), ImportedBy: importedBy}
	resolved, err := r.locate(path)
	if err != nil {
		r.note(file, "", err)
		return
	}
	if r.seen[resolved] {
		return
	}
	r.seen[resolved] = true
	text, err := readText(resolved, maxFileBytes)
	if r.note(file, text, err); depth == maxImportDepth {
		return
	}
	for _, name := range importsOf(text) {
		if r.mentions++; r.mentions > maxMentions || r.imports == maxImports {
			return
		}
		if imported := pathname.Absolute(filepath.Dir(resolved), name); len(name) <= maxMentionBytes && r.mayExist(imported) {
			r.imports++
			r.add(imported, file.Path, depth+1)
		}
	}
}

func (r *reading) note(file *internalv1.InstructionFile, text string, problem error) {
	if text = strings.TrimSpace(text); problem != nil {
		file.Problem = toolspec.Valid(problem.Error())
	}
	same := func(other *internalv1.InstructionFile) bool { return other.GetPath() == file.Path }
	if text == "" && problem == nil || slices.ContainsFunc(r.files, same) {
		return
	}
	digest := fnv.New64a()
	digest.Write([]byte(file.Problem + "\x00" + text))
	file.Digest, r.files = digest.Sum64(), append(r.files, file)
	kept := clip.Head(text, min(maxFileBytes, r.room))
	if r.room -= len(kept); len(kept) < len(text) {
		kept += fmt.Sprintf("\n[%s is cut off here. Read the file for the rest.]", file.Path)
	}
	if i := slices.IndexFunc(r.known.GetFiles(), same); i < 0 || r.known.GetFiles()[i].GetDigest() != file.Digest {
		file.Text = kept
	}
}

// importsOf returns the Markdown files that text names as @path, outside code.
func importsOf(text string) (names []string) {
	var fenced bool
	for line := range strings.Lines(text) {
		if start := strings.TrimSpace(line); strings.HasPrefix(start, "```") || strings.HasPrefix(start, "~~~") {
			fenced = !fenced
		}
		if fenced || !strings.Contains(line, "@") {
			continue
		}
		for i, part := range strings.Split(line, "`") {
			for word := range strings.FieldsSeq(part) {
				if name, ok := strings.CutPrefix(strings.TrimRight(word, ".,;:)"), "@"); ok && i%2 == 0 && isMarkdown(name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

func isMarkdown(name string) bool {
	return slices.Contains([]string{".md", ".mdc", ".markdown"}, strings.ToLower(filepath.Ext(name)))
}
