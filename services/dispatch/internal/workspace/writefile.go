package workspace

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/fault"
)

const maxWrittenFile = 16 << 20

func (s *Service) WriteFile(ctx context.Context, req *reinsv1.WriteFileRequest) (*reinsv1.WriteFileResponse, error) {
	content := req.GetData()
	if req.GetText() != "" {
		content = []byte(req.GetText())
	}
	put := history.Put{Force: true, Mode: objects.File, Content: func(to io.Writer) error {
		_, err := to.Write(content)
		return err
	}}
	_, err := s.change(ctx, change{
		kind: "write", request: req, needs: int64(len(content)),
		check: func(*workspace) (_ string, err error) {
			switch put.Path, err = local(req.GetPath()); {
			case err != nil:
				return "", err
			case put.Path == "." || strings.HasSuffix(req.GetPath(), "/") || strings.ContainsRune(put.Path, 0) ||
				slices.ContainsFunc(strings.Split(put.Path, "/"), func(name string) bool { return len(name) > 255 }):
				return "", fault.New(fault.InvalidArgument, `path %.200q is not a file's name; write it like "src/main.go"`, req.GetPath())
			case inGitFolder(put.Path):
				return "", fault.New(fault.InvalidArgument, "path %.200q lies in a .git, which only git writes", put.Path)
			case len(content) > maxWrittenFile:
				return "", fault.New(fault.LimitExceeded, "the file is larger than %d bytes; create the workspace from an archive instead", maxWrittenFile)
			}
			put.ID = objects.Sum(objects.Blob, content)
			return digest(put.Path, put.ID.String(), fmt.Sprint(req.Executable != nil, req.GetExecutable())), nil
		},
		run: func(ctx context.Context, w *workspace) (string, error) {
			return "", s.write(ctx, w, put, req.Executable)
		},
	})
	if err != nil {
		return nil, err
	}
	return &reinsv1.WriteFileResponse{}, nil
}

func (s *Service) write(ctx context.Context, w *workspace, put history.Put, executable *bool) error {
	root, err := os.OpenRoot(w.files())
	if err != nil {
		return fault.Volume(err)
	}
	defer root.Close()
	old, err := root.Lstat(put.Path)
	if err == nil && old.IsDir() {
		return fault.New(fault.InvalidArgument, "%q is a folder", put.Path)
	}
	if executable == nil && err == nil && old.Mode().IsRegular() && old.Mode()&0o100 != 0 || executable != nil && *executable {
		put.Mode = objects.Executable
	}
	h, release := s.histories.Open(w.volume.tenant, nofollow.Resolve(w.files()))
	defer release()
	switch conflicts, err := h.Write(ctx, []history.Put{put}); {
	case len(conflicts) == 0 || err != nil:
		return err
	case conflicts[0] == put.Path:
		return fault.New(fault.WorkspaceBusy, "%q changed while it was being written; try again", put.Path)
	default:
		return fault.New(fault.InvalidArgument, "%q cannot be written, because %q is a file or a link", put.Path, conflicts[0])
	}
}
