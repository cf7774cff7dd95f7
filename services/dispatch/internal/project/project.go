// Package project reads what a project keeps for agents, its instructions and its skills, and the files that a human attaches.
//
// No call asks for these reads, and their text goes to the model's provider. So each is put to
// policy as a call of read_file, and no link or import may lead out of the project, whatever
// else the session may read.
package project

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/textfile"
)

// Why a file was not read. Each is a clause for the user.
var (
	errClosed  = errors.New("the session may not read it")
	errOutside = errors.New("it leads out of the project")
	errBinary  = errors.New("it holds NUL bytes; save it as UTF-8")
	errMissing = errors.New("it is a link to nothing")
)

// A Project is a workspace, with its repository, as one agent may read it.
type Project struct {
	ctx       context.Context
	config    *config.Config
	runner    *tool.Runner
	authority *internalv1.Authority
	// top is the repository above the workspace, or else the workspace.
	workspace, top string
	view           *view.View
	// silence is set once policy has not answered. Nothing that was found then can be trusted to be all.
	silence error
}

// Open reads nothing yet. The result serves one request.
func Open(ctx context.Context, cfg *config.Config, runner *tool.Runner, authority *internalv1.Authority) *Project {
	scope := authority.GetScope()
	p := &Project{ctx: ctx, config: cfg, runner: runner, authority: authority, workspace: scope.GetWorkspacePath(), top: scope.GetWorkspacePath()}
	if top := scope.GetRepositoryPath(); pathname.Within(p.workspace, top) && cfg.For(scope.GetTenant()).Sandbox.EnclosingRepository {
		p.top = top
	}
	return p
}

// chain returns the folders from the top down to the workspace.
func (p *Project) chain() []string {
	folders := []string{p.workspace}
	for folder := p.workspace; folder != p.top; {
		folder = filepath.Dir(folder)
		folders = append(folders, folder)
	}
	slices.Reverse(folders)
	return folders
}

func (p *Project) shown(path string) string {
	relative, _ := filepath.Rel(p.workspace, path) // Both are absolute.
	return relative
}

func (p *Project) permit(ref *internalv1.ToolRef, actions ...*reinsv1.Action) *internalv1.Profile {
	if p.silence != nil {
		return nil
	}
	var profile *internalv1.Profile
	profile, p.silence = p.runner.Judge(p.ctx, p.authority, ref, actions...)
	return profile
}

// locate returns a path without its links, if it may be read.
func (p *Project) locate(name string) (string, error) {
	path, err := view.Locate(p.workspace, name)
	if err != nil {
		return "", err
	}
	if !pathname.Within(path.Real, p.top) {
		return "", errOutside
	}
	profile := p.permit(tool.ReadFileRef(), path.Actions(tool.Read)...)
	if profile == nil {
		return "", errClosed
	}
	if p.view == nil {
		p.view = view.New(p.config, p.workspace, profile)
	}
	if p.view.Check(path) != nil {
		return "", errClosed
	}
	return path.Real, nil
}

// mayExist does not look outside the project, so that nothing is learned of what is there.
func (p *Project) mayExist(path string) bool {
	if !pathname.Within(nofollow.Resolve(path), p.top) {
		return true
	}
	_, err := os.Lstat(path)
	return err == nil
}

// readText returns the start of the file at a path without links: more than most bytes of text, if it has that much.
func readText(path string, most int) (string, error) {
	// UTF-16 and CRLF together take up to four bytes for each that is kept.
	data, err := nofollow.ReadFile(path, 4*int64(most)+8)
	if errors.Is(err, fs.ErrNotExist) {
		return "", errMissing
	} else if err != nil {
		return "", err
	}
	text := textfile.Decode(data)
	if strings.ContainsRune(text, 0) {
		return "", errBinary
	}
	return text, nil
}

// firstOf returns the path of the first of the names that a folder has, or "". Trying names
// costs the same in a folder of any size, as a listing would not.
func firstOf(folder string, names []string) string {
	for _, name := range names {
		path := filepath.Join(folder, name)
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return path
		}
	}
	return ""
}
