package project

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
)

// copies is the folder, in the session's temporary one, that holds the skills' files.
const copies = ".skills"

// placing makes a session's copies take turns.
type placing struct{ sync.Mutex }

// Place copies files of a skill that is not the project's to where the session's commands find
// them. A copy works when session runs on another host, and shows commands no more of this one.
func (p *Project) Place(session *tool.Session, tmp view.Tmp, req *internalv1.PlaceSkillRequest) (*internalv1.PlaceSkillResponse, error) {
	profile, err := p.skillProfile()
	if err != nil {
		return nil, err
	}
	source := nofollow.Resolve(req.GetSource())
	direct := profile.GetUnsandboxed() || tmp.Inside == ""
	if _, err := os.Stat(source); err == nil && (direct || pathname.Within(source, p.top)) {
		return &internalv1.PlaceSkillResponse{Folder: source, InPlace: true}, nil
	}
	if !filepath.IsLocal(req.GetName()) || tmp.Host == "" {
		return nil, fault.New(fault.InvalidArgument, "this host has no place for its files")
	}
	turn, folder := tool.State[placing](session), filepath.Join(copies, req.GetName())
	turn.Lock()
	defer turn.Unlock()
	if err := write(tmp.Host, folder, req, p.closedIn(source, profile)); err != nil {
		if cause, ok := errors.AsType[*os.PathError](err); ok {
			err = cause.Err // The path is the host's.
		}
		return nil, fault.New(fault.StorageFailed, "%v", err)
	}
	if direct {
		tmp.Inside = tmp.Host
	}
	return &internalv1.PlaceSkillResponse{Folder: filepath.Join(tmp.Inside, folder)}, nil
}

// CheckSkillFile returns an error if a file of a skill that is not the project's must stay closed.
func (p *Project) CheckSkillFile(source, name string) error {
	profile, err := p.skillProfile()
	if err == nil && p.closedIn(nofollow.Resolve(source), profile)(name) {
		return fault.New(fault.Forbidden, "%.200q was not read: %v", name, errClosed)
	}
	return err
}

func (p *Project) skillProfile() (*internalv1.Profile, error) {
	for _, ref := range []*internalv1.ToolRef{tool.RunCommandRef(), tool.ReadFileRef()} {
		if profile := p.permit(ref); profile != nil {
			return profile, nil
		}
	}
	return nil, errors.Join(p.silence, fault.New(fault.Forbidden, "the session may neither run commands nor read files"))
}

// closedIn tells what is prohibited or private within a skill. A skill that is so as a whole was put there on purpose.
func (p *Project) closedIn(source string, profile *internalv1.Profile) func(name string) bool {
	closed := view.New(p.config, p.workspace, &internalv1.Profile{DeniedPaths: profile.GetDeniedPaths()})
	return func(name string) bool { return closed.Hides(filepath.Join(source, name)) && !closed.Hides(source) }
}

// write stays within tmp, whatever links the session's commands have left there.
func write(tmp, folder string, req *internalv1.PlaceSkillRequest, hides func(name string) bool) error {
	if err := os.MkdirAll(tmp, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(tmp)
	if err != nil {
		return err
	}
	defer root.Close()
	if req.GetFirst() {
		if err := root.RemoveAll(folder); err != nil {
			return err
		}
	}
	for _, piece := range req.GetPieces() {
		if name := string(piece.GetPath()); filepath.IsLocal(name) && !hides(name) && !hides(string(piece.GetTarget())) {
			if err := writePiece(root, filepath.Join(folder, name), piece); err != nil {
				return err
			}
		}
	}
	return nil
}

func writePiece(root *os.Root, name string, piece *internalv1.SkillPiece) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	mode := os.FileMode(0o644)
	if piece.GetExecutable() {
		mode = 0o755
	}
	// Opened for reading too, a pipe that a command has put there is not waited for.
	file, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(piece.GetData(), piece.GetOffset())
	return errors.Join(err, file.Close())
}
