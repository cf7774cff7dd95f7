package engine

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/session/internal/outage"
	"github.com/reins/reins/services/session/internal/tools"
)

const (
	// serviceTimeout bounds one attempt at a call that runs no tool.
	serviceTimeout = 15 * time.Second
	// catalogLife lets new conversations see an upgraded dispatch's tools.
	catalogLife = time.Minute
)

type rpc[Req, Res any] = func(context.Context, *Req, ...grpc.CallOption) (*Res, error)

// askOnce makes one attempt at a call to another service. Like ask, it must not be
// called with a session's lock held.
func askOnce[Req, Res any](ctx context.Context, call rpc[Req, Res], req *Req) (*Res, error) {
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	return call(ctx, req)
}

// ask makes a call that is safe to repeat, and waits out a short outage of its service.
func ask[Req, Res any](ctx context.Context, e *Engine, service *outage.Service, call rpc[Req, Res], req *Req) (res *Res, err error) {
	service.Ride(ctx, func() time.Duration {
		res, err = askOnce(ctx, call, req)
		code := status.Code(err)
		return patienceIf(code == codes.Unavailable || code == codes.DeadlineExceeded, e.Config.Current())
	})
	return res, err
}

// patienceIf is what an outage.Attempt returns.
func patienceIf(down bool, cfg *config.Config) time.Duration {
	if down {
		return cfg.Local().Limits.OutageWait.Duration
	}
	return 0
}

func askPolicy[Req, Res any](ctx context.Context, e *Engine, call rpc[Req, Res], req *Req) (*Res, error) {
	return ask(ctx, e, &e.policyOutage, call, req)
}

func askDispatch[Req, Res any](ctx context.Context, e *Engine, call rpc[Req, Res], req *Req) (*Res, error) {
	return ask(ctx, e, &e.dispatchOutage, call, req)
}

// catalog holds the definitions of all tools: dispatch's, then session's own.
type catalog struct {
	specs   []*reinsv1.ToolSpec
	expires time.Time
}

func (e *Engine) tools(ctx context.Context) ([]*reinsv1.ToolSpec, error) {
	if known := e.catalog.Load(); known != nil && time.Now().Before(known.expires) {
		return known.specs, nil
	}
	listed, err := askDispatch(ctx, e, e.Dispatch.ListTools, &internalv1.ListToolsRequest{})
	if err != nil {
		return nil, err
	}
	specs := listed.Tools
	for _, tool := range tools.All() {
		specs = append(specs, tool.Spec)
	}
	e.catalog.Store(&catalog{specs: specs, expires: time.Now().Add(catalogLife)})
	return specs, nil
}

func refs(specs []*reinsv1.ToolSpec) []*internalv1.ToolRef {
	out := make([]*internalv1.ToolRef, len(specs))
	for i, spec := range specs {
		out[i] = &internalv1.ToolRef{Name: spec.Name, Kind: spec.Kind}
	}
	return out
}

// findRef gives a name that is not among specs no kind, which policy refuses.
func findRef(specs []*reinsv1.ToolSpec, name string) *internalv1.ToolRef {
	ref := &internalv1.ToolRef{Name: name}
	if i := slices.IndexFunc(specs, func(spec *reinsv1.ToolSpec) bool { return spec.Name == name }); i >= 0 {
		ref.Kind = specs[i].Kind
	}
	return ref
}
