// Package policyclient spares callers of policy from receiving the same long
// list of denied paths with every answer. Verdicts are never cached.
package policyclient

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
)

type deniedPaths struct {
	digest   []byte
	patterns []string
}

type client struct {
	internalv1.PolicyServiceClient
	seed maphash.Seed
	// Workspaces that share a slot only cost each other a full answer.
	slots [256]atomic.Pointer[deniedPaths]
}

// New wraps policy. Its answers are the same, and always complete.
func New(policy internalv1.PolicyServiceClient) internalv1.PolicyServiceClient {
	return &client{PolicyServiceClient: policy, seed: maphash.MakeSeed()}
}

func (c *client) Authorize(ctx context.Context, req *internalv1.AuthorizeRequest, opts ...grpc.CallOption) (*internalv1.AuthorizeResponse, error) {
	slot := &c.slots[maphash.String(c.seed, req.GetAuthority().GetScope().GetWorkspacePath())%uint64(len(c.slots))]
	known := slot.Load()
	if known != nil {
		req = proto.CloneOf(req)
		req.KnownDeniedPaths = known.digest
	}
	resp, err := c.PolicyServiceClient.Authorize(ctx, req, opts...)
	switch digest := resp.GetDeniedPathsDigest(); {
	case len(digest) == 0 || resp.GetProfile() == nil:
	case known != nil && bytes.Equal(digest, known.digest):
		resp.Profile.DeniedPaths = slices.Clone(known.patterns)
	default:
		slot.Store(&deniedPaths{digest, slices.Clone(resp.Profile.GetDeniedPaths())})
	}
	return resp, err
}
