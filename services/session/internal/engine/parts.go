package engine

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/media"
	"github.com/reins/reins/services/session/internal/model"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/store"
)

// partPageBytes keeps an answer of GetPart within what a gRPC client accepts.
const partPageBytes = 2 << 20

// attached is the parts of a request, with their content.
type attached struct {
	parts []*reinsv1.Part
	// noRoom waits for the change, so that a request which has been applied can still be repeated.
	noRoom error
}

// copies returns parts for one attempt at a change, since emitting them takes their content.
func (a attached) copies() (parts []*reinsv1.Part, _ error) {
	for _, part := range a.parts {
		parts = append(parts, proto.CloneOf(part))
	}
	return parts, a.noRoom
}

// attach prepares a request's attachments. That is slow, so it holds no lock, and is
// left to the replica that owns the session.
func (e *Engine) attach(ctx context.Context, call Call, files []*reinsv1.Attachment) (attached, error) {
	if len(files) > 0 && call.Session != "" {
		if err := e.do(ctx, call, changing, nil); err != nil {
			return attached{}, err
		}
	}
	parts, err := media.AttachAll(ctx, call.Tenant, files)
	return attached{parts, e.checkRoomFor(ctx, call.Tenant, parts)}, err
}

// checkRoomFor refuses parts that would take a tenant past its quota.
func (e *Engine) checkRoomFor(ctx context.Context, tenant string, parts []*reinsv1.Part) error {
	if len(parts) == 0 {
		return nil
	}
	quota := uint64(e.Config.Current().For(tenant).Quotas.PartBytes)
	if quota == 0 {
		return nil
	}
	size, err := e.Store.PartBytes(ctx, tenant)
	for _, part := range parts {
		size += uint64(part.Size)
	}
	if err == nil && size > quota {
		return fault.New(fault.QuotaExceeded, "the tenant's images, PDFs and attachments would pass its quota of %d bytes; delete some sessions, or ask the operator to raise quotas.part_bytes", quota)
	}
	return err
}

// dropPartsPastQuota puts a sentence in the place of a result's parts if there is no room for
// them. The call has done its work, so it does not fail.
func (a *agent) dropPartsPastQuota(result *reinsv1.ToolResult) {
	if err := a.e.checkRoomFor(a.ctx, a.tenant, result.GetParts()); fault.ReasonOf(err) == fault.QuotaExceeded {
		result.Output, result.Parts = result.Output+"\n[Not shown: "+fault.Message(err)+".]", nil
	}
}

// keepContent moves the content of an event's parts out of it, and into the same commit.
func (s *session) keepContent(e *reinsv1.Event) {
	for _, part := range state.Brought(e) {
		// That of queued input was kept when it was queued.
		if len(part.Data) > 0 {
			s.batch.Parts = append(s.batch.Parts, store.Part{Hash: part.Hash, MediaType: part.MediaType, Data: part.Data, Seq: e.Seq})
			part.Data = nil
		}
	}
}

// supply reads the content that a window needs for some items.
func (a *agent) supply(w *model.Window, items []*internalv1.Item) (err error) {
	hashes := w.Lacks(items)
	if len(hashes) == 0 {
		return nil
	}
	gone := a.outside(func() {
		for _, hash := range hashes {
			switch part, unread := a.e.Store.Part(a.ctx, a.session.id, hash); {
			case unread == nil:
				w.Supply(part)
			case fault.ReasonOf(unread) != fault.NotFound && fault.ReasonOf(unread) != fault.SessionDamaged:
				err = unread
				return
			}
		}
	})
	return cmp.Or(gone, err)
}

// Part returns a page of the content of one of a session's parts.
func (e *Engine) Part(ctx context.Context, call Call, hash string, offset uint32) (*reinsv1.GetPartResponse, error) {
	if err := e.do(ctx, call, reading, nil); err != nil {
		return nil, err
	}
	part, err := e.Store.Part(ctx, call.Session, hash)
	if err != nil {
		return nil, err
	}
	if int64(offset) > int64(len(part.Data)) {
		return nil, fault.New(fault.InvalidArgument, "offset %d is past the part's end, which is at %d", offset, len(part.Data))
	}
	page := &reinsv1.GetPartResponse{MediaType: part.MediaType, Data: part.Data[offset:]}
	if len(page.Data) > partPageBytes {
		page.Data, page.NextOffset = page.Data[:partPageBytes], offset+partPageBytes
	}
	return page, nil
}
