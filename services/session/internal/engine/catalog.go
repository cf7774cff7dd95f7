package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// catalogLife lets new conversations see an upgraded dispatch's tools.
const catalogLife = time.Minute

// catalog caches the definitions of all tools: dispatch's, then session's own.
type catalog struct {
	latest atomic.Pointer[toolList]
}

type toolList struct {
	specs   []*reinsv1.ToolSpec
	expires time.Time
}

func (e *Engine) tools(ctx context.Context) ([]*reinsv1.ToolSpec, error) {
	if list := e.catalog.latest.Load(); list != nil && time.Now().Before(list.expires) {
		return list.specs, nil
	}
	listed, err := ask(ctx, e.Dispatch.ListTools, &internalv1.ListToolsRequest{})
	if err != nil {
		return nil, err
	}
	specs := listed.Tools
	for _, tool := range e.ownTools {
		specs = append(specs, tool.spec())
	}
	e.catalog.latest.Store(&toolList{specs: specs, expires: time.Now().Add(catalogLife)})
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

// callable asks policy which tools the working agent can call now.
func (s *session) callable(ctx context.Context) ([]string, error) {
	listed, err := ask(ctx, s.e.Policy.ListCallable, &internalv1.ListCallableRequest{Authority: s.authority(), Tools: refs(s.st.Thread().Prompt.Tools)})
	return listed.GetCallable(), err
}

// authority is what policy is shown for the working agent's current call, or its next.
func (s *session) authority() *internalv1.Authority {
	frame, count := s.st.Frame(), s.st.Turn.CallCount
	if frame.CallStarted {
		count--
	}
	return &internalv1.Authority{Scope: s.scope(), Grant: frame.Grant, Live: s.st.Live, CallCount: count}
}
