package media

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/textfile"
)

const (
	maxAttachments = 100
	maxTextBytes   = 1 << 20
)

// AttachAll is Prepare for the files of one prompt, which may also be texts.
func AttachAll(ctx context.Context, tenant string, files []*reinsv1.Attachment) ([]*reinsv1.Part, error) {
	if len(files) > maxAttachments {
		return nil, fault.New(fault.LimitExceeded, "there are %d attachments, and the limit is %d; put the others in the workspace", len(files), maxAttachments)
	}
	parts := make([][]*reinsv1.Part, len(files))
	var count atomic.Int64
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(placesPerTenant())
	for i, file := range files {
		all.Go(func() (err error) {
			parts[i], err = attach(ctx, tenant, file.GetName(), file.GetData())
			if err == nil && count.Add(int64(len(parts[i]))) > maxAttachments {
				return fault.New(fault.LimitExceeded, "with the tall images cut into pieces there are more than %d attachments; put some in the workspace", maxAttachments)
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(parts...), nil
}

func attach(ctx context.Context, tenant, name string, data []byte) ([]*reinsv1.Part, error) {
	switch {
	case len(name) > maxNameBytes:
		return nil, fault.New(fault.LimitExceeded, "an attachment's name has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case Recognizes(data):
		return Prepare(ctx, tenant, name, data)
	}
	part, err := prepareText(data)
	return finish(ctx, name, []*reinsv1.Part{part}, err)
}

func prepareText(data []byte) (*reinsv1.Part, error) {
	switch text := textfile.Decode(data[:min(len(data), maxTextBytes)]); {
	case text == "":
		return nil, fault.New(fault.InvalidArgument, "is empty; leave it out, or save it again")
	case strings.ContainsRune(text, 0):
		return nil, fault.New(fault.InvalidArgument, "is not text, a PDF, or a PNG, JPEG, GIF or WebP image; convert it to one of those")
	case len(data) > maxTextBytes:
		return nil, fault.New(fault.LimitExceeded, "is a text of more than %d MiB; put it in the workspace, and name it in the prompt", maxTextBytes>>20)
	default:
		return &reinsv1.Part{MediaType: Text, Data: []byte(text)}, nil
	}
}
