package files

import (
	"cmp"
	"context"
	"fmt"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/toolspec"
)

const defaultFound = 500

type findArguments struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path,omitempty" doc:"The folder to search."`
	Limit   int    `json:"limit,omitempty" doc:"The default is 500." min:"0"`
}

func prepareFind(call *tool.Call, args findArguments) (tool.Plan, error) {
	g, err := parseGlob(args.Pattern)
	if err != nil {
		return tool.Plan{}, err
	}
	return plan(call, cmp.Or(args.Path, "."), func(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, searchTimeout, errSearchTimeout)
		defer cancel()
		found := newRanking(args.Limit, defaultFound)
		if err := t.search(ctx, g, found, func(e tree.Entry) { found.add(hit{path: e.Path}) }); err != nil {
			return nil, err
		}
		return toolspec.OK(t.listPaths(found)), nil
	}, tool.Read)
}

func (t target) listPaths(found *ranking) string {
	if len(found.hits) == 0 {
		return noMatches
	}
	out := page{room: t.room()}
	for i, h := range found.hits {
		if i == found.limit() || !out.add(t.name(h)) {
			return out.end(fmt.Sprintf("These are the first %s. Narrow the search to see the others.", count(i, "file")))
		}
	}
	return out.end("")
}

const noMatches = "[No matches. Files that git ignores were not searched.]"

func (t target) name(h hit) string {
	return printable(pathname.Relative(t.workspace(), t.call.Tmp.Name(h.path)))
}
