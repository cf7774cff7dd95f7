package project

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/pathmatch"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/fault"
)

const maxPageBytes = 2 << 20

// Match returns the files of the workspace that best complete what a human has typed.
func (p *Project) Match(query string, limit int) (*reinsv1.FindFilesResponse, error) {
	root, err := p.locate(".")
	if err != nil {
		return &reinsv1.FindFilesResponse{}, p.silence
	}
	best, start := pathmatch.NewBest(query, limit), len(strings.TrimSuffix(root, "/"))+1
	err = tree.Walk{
		Root:      root,
		Workspace: p.workspace,
		Skip: func(e tree.Entry) bool {
			return !e.Type.IsDir() && !best.Fits(e.Path[start:]) || !utf8.ValidString(e.Name) || p.view.HidesEntry(e.Path)
		},
		Visit: func(e tree.Entry) {
			if e.Type.IsRegular() || e.Type&fs.ModeSymlink != 0 {
				best.Add(e.Path[start:])
			}
		},
	}.Run(p.ctx)
	if err != nil {
		return nil, fault.New(fault.WorkspaceUnavailable, "the workspace's files could not be listed: %v", fault.Cause(err))
	}
	paths, matches := best.Paths()
	return &reinsv1.FindFilesResponse{Paths: paths, Matches: uint32(matches)}, nil
}

// Fetch returns a page of a file that a human has named.
func (p *Project) Fetch(name string, offset uint64) (*reinsv1.FetchSessionFileResponse, error) {
	if !filepath.IsLocal(name) {
		return nil, fault.New(fault.InvalidArgument, `path %.200q is not inside the workspace; write it like "src/main.go"`, name)
	}
	// What is not there is only that, whatever the rules would say of it.
	if !p.mayExist(filepath.Join(p.workspace, name)) {
		return nil, errNoFile(name)
	}
	path, err := p.locate(name)
	if err != nil {
		return nil, cmp.Or[error](p.silence, fault.New(fault.Forbidden, "%q cannot be read: %v", name, err))
	}
	page, err := readPage(path, offset)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.EISDIR), errors.Is(err, nofollow.ErrNotRegular):
		return nil, errNoFile(name)
	case err != nil:
		return nil, fault.New(fault.InvalidArgument, "%q cannot be read: %v", name, fault.Cause(err))
	}
	return page, nil
}

func errNoFile(name string) error {
	return fault.New(fault.NotFound, "the workspace has no file %.200q", name)
}

func readPage(path string, offset uint64) (*reinsv1.FetchSessionFileResponse, error) {
	file, err := nofollow.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	page := &reinsv1.FetchSessionFileResponse{Size: uint64(info.Size())}
	start := min(offset, page.Size)
	if page.Data, err = io.ReadAll(io.NewSectionReader(file, int64(start), maxPageBytes)); len(page.Data) == maxPageBytes && start+maxPageBytes < page.Size {
		page.NextOffset = start + maxPageBytes
	}
	return page, err
}
