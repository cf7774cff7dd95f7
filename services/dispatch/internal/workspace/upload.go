package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/workspace/archive"
	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/internal/fault"
)

type uploadStream = grpc.ClientStreamingServer[reinsv1.UploadWorkspaceRequest, reinsv1.UploadWorkspaceResponse]

func (s *Service) UploadWorkspace(stream uploadStream) error {
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return fault.New(fault.InvalidArgument, "the upload has no message; send the archive in one chunk or more")
	} else if err != nil {
		return err
	}
	v, err := s.volume(stream.Context())
	if err != nil {
		return err
	}
	w, err := s.create(stream.Context(), v, first.GetRequestId(), first.GetLabels(), upload{first.GetChunk(), stream})
	if err != nil {
		return err
	}
	return stream.SendAndClose(&reinsv1.UploadWorkspaceResponse{Workspace: w.describe()})
}

// An upload is an archive. It is put on disk whole, since a zip is read from its end.
type upload struct {
	first []byte
	rest  uploadStream // nil if first is all of it
}

func spool(w *workspace) string { return filepath.Join(w.dir, "archive") }

func (u upload) receive(ctx context.Context, w *workspace) (string, error) {
	file, err := os.Create(spool(w))
	if err != nil {
		return "", fault.Volume(err)
	}
	defer file.Close()
	hash, spent := sha256.New(), budget.New("the archive", w.volume.limits)
	for chunk := u.first; err == nil; chunk, err = u.next(ctx) {
		if err := spent.Bytes(int64(len(chunk))); err != nil {
			return "", err
		}
		if _, err := io.MultiWriter(hash, file).Write(chunk); err != nil {
			return "", fault.Volume(err)
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// next gives up when ctx ends, so that a silent client cannot keep its slot.
func (u upload) next(ctx context.Context) ([]byte, error) {
	if u.rest == nil {
		return nil, io.EOF
	}
	var part *reinsv1.UploadWorkspaceRequest
	received := make(chan error, 1)
	go func() {
		var err error
		part, err = u.rest.Recv()
		received <- err
	}()
	select {
	case err := <-received:
		return part.GetChunk(), err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (upload) fill(ctx context.Context, s *Service, w *workspace) error {
	w.Source = "archive"
	file, err := os.Open(spool(w))
	if err != nil {
		return fault.Volume(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err := errors.Join(err, os.Mkdir(w.files(), 0o755)); err != nil {
		return fault.Volume(err)
	}
	root, err := os.OpenRoot(w.files())
	if err != nil {
		return fault.Volume(err)
	}
	defer root.Close()
	if err := archive.Unpack(ctx, io.NewSectionReader(file, 0, size), root, w.volume.limits); err != nil {
		return err
	}
	return s.importBase(ctx, w)
}
