package workspace

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

// maxPath also bounds how deep a walk goes, and so its open folders.
const maxPath = 2048

// openFiles opens a workspace's files. An agent may change them at any moment,
// so all access goes through the Root, which follows no link out.
func (s *Service) openFiles(ctx context.Context, id string) (*workspace, *os.Root, error) {
	w, err := s.open(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	root, err := os.OpenRoot(w.files())
	return w, root, fault.Volume(err)
}

func (s *Service) ReadFile(ctx context.Context, req *reinsv1.ReadFileRequest) (*reinsv1.ReadFileResponse, error) {
	_, root, err := s.openFiles(ctx, req.GetWorkspaceId())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name, err := local(req.GetPath())
	if err != nil {
		return nil, err
	}
	file, info, err := openRegular(root, name)
	if err != nil {
		return nil, errFile(name, err)
	}
	defer file.Close()
	size := uint64(info.Size())
	start := min(req.GetOffset(), size)
	data := make([]byte, min(size-start, maxPayload))
	n, err := file.ReadAt(data, int64(start))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errFile(name, err)
	}
	resp := &reinsv1.ReadFileResponse{Size: size}
	if data = data[:n]; n == maxPayload && start+maxPayload < size {
		data = clip.Whole(data)
		resp.NextOffset = start + uint64(len(data))
	}
	if resp.Content = (&reinsv1.ReadFileResponse_Data{Data: data}); utf8.Valid(data) {
		resp.Content = &reinsv1.ReadFileResponse_Text{Text: string(data)}
	}
	return resp, nil
}

func (s *Service) ListFiles(ctx context.Context, req *reinsv1.ListFilesRequest) (*reinsv1.ListFilesResponse, error) {
	_, root, err := s.openFiles(ctx, req.GetWorkspaceId())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	name, err := local(req.GetPath())
	if err != nil {
		return nil, err
	}
	from, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
	if err != nil || len(from) > 0 && !within(string(from), name) {
		return nil, errPageToken()
	}
	p := page{from: string(from), recursive: req.GetRecursive(), size: int(min(cmp.Or(req.GetPageSize(), 1000), 5000))}
	if err := p.add(root, name, name); err != nil {
		return nil, errFile(name, err)
	}
	return &reinsv1.ListFilesResponse{Files: p.files, NextPageToken: base64.RawURLEncoding.EncodeToString([]byte(p.next))}, nil
}

// A page is a stretch of a walk, from one path up to another.
type page struct {
	from, next  string
	recursive   bool
	size, bytes int
	files       []*reinsv1.FileInfo
}

// add lists the folder that is name in parent, and has the given path in the workspace.
func (p *page) add(parent *os.Root, name, at string) error {
	dir, err := enter(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := list(dir)
	for _, entry := range entries {
		full := path.Join(at, entry.Name())
		before := p.from != "" && slices.Compare(strings.Split(full, "/"), strings.Split(p.from, "/")) < 0
		switch {
		case before && !within(p.from, full):
			continue
		case before:
		case len(p.files) == p.size || p.bytes > maxPayload:
			p.next = full
		default:
			p.files, p.bytes = append(p.files, describeFile(full, entry)), p.bytes+len(full)
		}
		if p.next == "" && p.recursive && entry.IsDir() && entry.Name() != ".git" && len(full) < maxPath {
			// One that cannot be read is listed without its entries.
			_ = p.add(dir, entry.Name(), full)
		}
		if p.next != "" {
			break
		}
	}
	return err
}

func describeFile(name string, info fs.FileInfo) *reinsv1.FileInfo {
	file := &reinsv1.FileInfo{Path: toolspec.Valid(name), Kind: reinsv1.FileKind_FILE_KIND_OTHER, ModifiedAt: timestamppb.New(info.ModTime())}
	switch info.Mode().Type() {
	case 0:
		file.Kind, file.Size, file.Executable = reinsv1.FileKind_FILE_KIND_FILE, uint64(info.Size()), info.Mode()&0o100 != 0
	case fs.ModeDir:
		file.Kind = reinsv1.FileKind_FILE_KIND_FOLDER
	case fs.ModeSymlink:
		file.Kind = reinsv1.FileKind_FILE_KIND_LINK
	}
	return file
}

// local cleans a client's path, of which "" is the workspace itself.
func local(name string) (string, error) {
	if clean := path.Clean(name); len(clean) > maxPath {
		return "", fault.New(fault.LimitExceeded, "the path has %d bytes; the limit is %d", len(clean), maxPath)
	} else if filepath.IsLocal(clean) {
		return clean, nil
	}
	return "", fault.New(fault.InvalidArgument, `path %.200q is not inside the workspace; write it like "src/main.go"`, name)
}

// within reports whether a clean path is dir or lies beneath it.
func within(name, dir string) bool { return dir == "." || pathname.Within(name, dir) }

// enter opens a folder. The last dot makes a pipe of that name an error, where
// opening it would wait for a writer.
func enter(parent *os.Root, name string) (*os.Root, error) { return parent.OpenRoot(name + "/.") }

// list returns a folder's entries in the order of their names.
func list(dir *os.Root) ([]fs.FileInfo, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	entries := make([]fs.FileInfo, 0, len(names))
	for _, name := range names {
		switch info, err := dir.Lstat(name); {
		case err == nil:
			entries = append(entries, info)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return entries, err
}

func openRegular(dir *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file")
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func errFile(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.NotFound, "the workspace has no %q; ListFiles shows what it has", name)
	}
	return fault.New(fault.InvalidArgument, "%q cannot be read: %v", name, fault.Cause(err))
}
