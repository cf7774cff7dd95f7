package capability

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxTools = 1000
	maxPages = 100
)

// listTools asks the server for its tools, and returns them in the order of their names.
func (c *connection) listTools(ctx context.Context) ([]*mcp.Tool, error) {
	_, session := c.current()
	var tools []*mcp.Tool
	params := &mcp.ListToolsParams{}
	for range maxPages {
		var page *mcp.ListToolsResult
		if _, err := ask(ctx, func(ctx context.Context) (err error) {
			page, err = session.ListTools(ctx, params)
			return err
		}); err != nil {
			if f, ok := errors.AsType[*failure](err); ok {
				f.unknown = false // a listing changes nothing
			}
			return nil, err
		}
		tools = append(tools, page.Tools...)
		if params = (&mcp.ListToolsParams{Cursor: page.NextCursor}); page.NextCursor == "" || len(tools) >= maxTools {
			break
		}
	}
	tools = slices.DeleteFunc(tools, func(t *mcp.Tool) bool { return t == nil || !isName(t.Name) })
	slices.SortStableFunc(tools, func(a, b *mcp.Tool) int { return strings.Compare(a.Name, b.Name) })
	tools = slices.CompactFunc(tools, func(a, b *mcp.Tool) bool { return a.Name == b.Name })
	tools = tools[:min(len(tools), maxTools)]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tools = tools
	return tools, nil
}

func isName(name string) bool {
	odd := func(r rune) bool { return r == '*' || r == ' ' || !unicode.IsPrint(r) }
	return name != "" && len(name) <= 128 && !strings.ContainsFunc(name, odd)
}

func (c *connection) offers(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.tools, func(t *mcp.Tool) bool { return t.Name == name })
}

// traceMeta is the protocol's place for the trace, which also reaches a server that has no HTTP.
func traceMeta(ctx context.Context) mcp.Meta {
	fields := propagation.MapCarrier{}
	if otel.GetTextMapPropagator().Inject(ctx, fields); len(fields) == 0 {
		return nil
	}
	meta := mcp.Meta{}
	for name, value := range fields {
		meta[name] = value
	}
	return meta
}

// call returns an error if the tool gave no result.
func (c *connection) call(ctx context.Context, tenant, name string, arguments json.RawMessage) (*reinsv1.ToolResult, error) {
	// Policy judged this exact name. A lenient server might take another
	// spelling for a tool that is prohibited.
	if !c.offers(name) {
		if _, err := c.listTools(ctx); err != nil {
			return nil, err
		}
		if !c.offers(name) {
			return toolspec.Failed("%v", errUnknown(c.server.Name+"."+name)), nil
		}
	}
	params := &mcp.CallToolParams{Name: name, Meta: traceMeta(ctx)}
	if arguments != nil {
		params.Arguments = arguments
	}
	_, session := c.current()
	raw, err := ask(ctx, func(ctx context.Context) error {
		_, err := session.CallTool(ctx, params)
		return err
	})
	if _, failed := errors.AsType[*failure](err); failed {
		return nil, err
	}
	result, err := parseResult(raw)
	if err != nil {
		return nil, &failure{error: err, unknown: true}
	}
	files := &gallery{ctx: ctx, tenant: tenant, redact: c.redact}
	text := c.redact(result.text(files))
	answer := toolspec.OK(text)
	if result.IsError {
		answer = toolspec.Failed("%s", text)
	}
	answer.Parts = files.parts
	return answer, nil
}
