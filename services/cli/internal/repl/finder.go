package repl

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/media"
)

// maxNameBytes is the longest word that is looked for in a workspace.
const maxNameBytes = 1024

// finder looks for the files of one message: in the session's workspace, which
// may be on another machine, and then from this machine's current folder.
type finder struct {
	chat    Chat
	session *reinsv1.Session
	// inWorkspace has the paths that were asked for there.
	inWorkspace map[string]bool
	// err is the first failure to learn whether a file exists.
	err error
}

// isOwnPath reports a path, or the start of one, that can only mean this machine.
func isOwnPath(path string) bool {
	return strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../")
}

func (f *finder) has(ctx context.Context, path string) bool {
	if _, asked := f.inWorkspace[path]; !asked && f.err == nil && !isOwnPath(path) && filepath.IsLocal(path) && len(path) <= maxNameBytes && f.elsewhere(ctx) {
		_, err := f.fetch(ctx, path, math.MaxUint64)
		switch reason := client.Reason(err); reason {
		case reinsv1.ErrorReason_ERROR_REASON_NOT_FOUND:
			f.inWorkspace[path] = false
		case reinsv1.ErrorReason_ERROR_REASON_FORBIDDEN, reinsv1.ErrorReason_ERROR_REASON_INVALID_ARGUMENT:
			// It is there, so no file of the same name may stand in for it. Reading it says what is wrong.
			f.inWorkspace[path] = true
		default:
			f.inWorkspace[path], f.err = true, err
		}
	}
	return f.inWorkspace[path] || isFile(path)
}

// elsewhere reports that the workspace is not the current folder.
func (f *finder) elsewhere(ctx context.Context) bool {
	if f.session == nil {
		f.session, f.err = f.chat.state(ctx)
		f.inWorkspace = map[string]bool{}
	}
	here, _ := os.Stat(".")
	there, _ := os.Stat(f.session.GetSummary().GetWorkspace())
	return f.err == nil && !os.SameFile(here, there)
}

func (f *finder) fetch(ctx context.Context, path string, offset uint64) (*reinsv1.FetchSessionFileResponse, error) {
	return f.chat.Client.Sessions.FetchSessionFile(ctx, &reinsv1.FetchSessionFileRequest{SessionId: f.chat.Session, Path: strings.ToValidUTF8(path, "\uFFFD"), Offset: offset})
}

func (f *finder) read(ctx context.Context, path string) (data []byte, _ error) {
	c := f.chat
	if !f.inWorkspace[path] {
		return readHere(ctx, c.Client, c.Session, nil, path)
	}
	err := refuseProhibited(ctx, c.Client, c.Session, nil, path, path)
	// A folder of the user's own can hold their credentials.
	if folder := f.session.GetSummary().GetWorkspace(); err == nil && filepath.IsAbs(folder) {
		err = MayAttach(ctx, c.Client, c.Session, nil, folder+"/"+path)
	}
	if err != nil {
		return nil, err
	}
	for more := true; more && len(data) <= media.MaxBytes; {
		page, err := f.fetch(ctx, path, uint64(len(data)))
		if err != nil {
			return nil, errUnreadable(err)
		}
		data, more = append(data, page.GetData()...), page.GetNextOffset() > 0
	}
	return data[:min(len(data), media.MaxBytes+1)], nil
}

// Found is what the start of a path can become.
type Found struct {
	// Paths are the best of them. A folder's ends in a slash.
	Paths   []string
	Matches int
	// Whole says that the start names a file already, if only an ignored one.
	Whole bool
}

// FindFiles completes a path of this machine's own a folder at a time, and any other from the workspace.
func (c Chat) FindFiles(ctx context.Context, start string) (found Found, _ error) {
	found.Whole = (&finder{chat: c}).has(ctx, start)
	if !isOwnPath(start) {
		r, err := c.Client.Sessions.FindFiles(ctx, &reinsv1.FindFilesRequest{SessionId: c.Session, Query: start})
		found.Paths, found.Matches = r.GetPaths(), int(r.GetMatches())
		return found, err
	}
	const most = 50
	folder, name := filepath.Split(start)
	// One that cannot be read has nothing to offer.
	entries, _ := os.ReadDir(expandHome(folder))
	for _, entry := range entries {
		if !strings.HasPrefix(strings.ToLower(entry.Name()), strings.ToLower(name)) || name == "" && entry.Name()[0] == '.' {
			continue
		}
		if found.Matches++; found.Matches > most {
			continue
		}
		path := folder + entry.Name()
		if !isFile(path) {
			path += "/"
		}
		found.Paths = append(found.Paths, path)
	}
	return found, nil
}
