package capability

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/toolspec"
)

const maxDescription = 2000

// An entry is one tool of a listing.
type entry struct{ name, description, schema string }

// A section is one server's part of a listing.
type section struct {
	server, instructions string
	entries              []entry
}

// planListing lists the tools whose full names start with prefix.
func (in invocation) planListing(prefix string) tool.Plan {
	var servers []*config.MCP
	for _, name := range config.Names(in.Tenant.MCP) {
		if strings.HasPrefix(name+".", prefix) || strings.HasPrefix(prefix, name+".") {
			servers = append(servers, in.Tenant.MCP[name])
		}
	}
	return tool.Plan{
		Process: slices.ContainsFunc(servers, func(s *config.MCP) bool { return s.URL == "" }),
		Run: func(ctx context.Context, permit *tool.Permit) (*reinsv1.ToolResult, error) {
			sections, notes := make([]section, len(servers)), make([]string, len(servers))
			var asking sync.WaitGroup
			for i, server := range servers {
				asking.Go(func() {
					var err error
					if sections[i], notes[i], err = in.callable(ctx, permit, server, prefix); err != nil {
						notes[i] = "Not listed: " + toolspec.Clip(err.Error(), 1000) + "\n"
					}
				})
			}
			asking.Wait()
			// Session adds the client's tools, which need room too.
			room := in.Tenant.Limits.ToolOutputBytes * 3 / 4
			return toolspec.OK(strings.Join(notes, "") + format(sections, room)), ctx.Err()
		},
	}
}

// callable returns those of a server's tools that policy would allow. A server
// with no tool that could be allowed is not even started.
func (in invocation) callable(ctx context.Context, permit *tool.Permit, server *config.MCP, prefix string) (s section, note string, err error) {
	action, refusal := reasonToStart(ctx, permit, server)
	if action == nil {
		return s, "", fmt.Errorf("the tools of %s. %s %s", server.Name, refusal.GetReason(), refusal.GetWayOut())
	}
	note, err = in.use(ctx, permit, server, action, func(ctx context.Context, c *connection) error {
		_, session := c.current()
		s = section{server: server.Name, instructions: c.redact(strings.TrimSpace(session.InitializeResult().Instructions))}
		tools, err := c.listTools(ctx)
		for _, t := range tools {
			name := server.Name + "." + t.Name
			if strings.HasPrefix(name, prefix) && tool.Allowed(permit.Consult(ctx, tool.MCP(name))) {
				schema, _ := json.Marshal(t.InputSchema) // It came from JSON, and its keys come out sorted.
				s.entries = append(s.entries, entry{name, indent(c.redact(strings.TrimSpace(t.Description)), maxDescription), c.redact(string(schema))})
			}
		}
		return err
	})
	return s, note, err
}

// reasonToStart returns a call on the server that policy would allow, or else why there is none.
func reasonToStart(ctx context.Context, permit *tool.Permit, server *config.MCP) (_ *reinsv1.Action, refusal *reinsv1.Verdict) {
	// No tool can be named "*", so it stands for all that the operator has not listed.
	for _, name := range append(slices.Clone(server.ReadOnlyTools), "*") {
		action := tool.MCP(server.Name + "." + name)
		if refusal = permit.Consult(ctx, action); tool.Allowed(refusal) {
			return action, nil
		}
	}
	return nil, refusal
}

// format gives the instructions of the servers that have a tool to list, in at most
// a third of room bytes, and then the tools.
func format(sections []section, room int) string {
	var entries []entry
	for _, s := range sections {
		entries = append(entries, s.entries...)
	}
	sections = slices.DeleteFunc(sections, func(s section) bool { return len(s.entries) == 0 || s.instructions == "" })
	var text strings.Builder
	for _, s := range sections {
		fmt.Fprintf(&text, "The server %s says of its tools:\n  %s\n", s.server, indent(s.instructions, room/3/len(sections)))
	}
	return text.String() + formatTools(entries, room-text.Len())
}

// indent clips a server's text to about limit bytes, and keeps its lines from passing for those of the listing.
func indent(text string, limit int) string {
	const margin = "\n  "
	clipped := toolspec.Clip(strings.ReplaceAll(text, "\n", margin), limit)
	return strings.ReplaceAll(strings.ReplaceAll(clipped, margin, "\n"), "\n", margin)
}

// formatTools lists the entries in full if that fits in room bytes, and otherwise as many as fit, in brief.
func formatTools(entries []entry, room int) string {
	if len(entries) == 0 {
		return "No MCP tools can be called."
	}
	var text strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&text, "%s: %s\n  arguments: %s\n", e.name, e.description, e.schema)
	}
	if text.Len() <= room || len(entries) == 1 {
		return text.String()
	}
	text.Reset()
	text.WriteString("This list is shortened. To see a tool's arguments, give the start of its name followed by *.\n")
	for i, e := range entries {
		summary, _, _ := strings.Cut(e.description, "\n")
		line := fmt.Sprintf("%s: %.80s\n", e.name, summary)
		if text.Len()+len(line) > room {
			fmt.Fprintf(&text, "… and %d more, from %s on.\n", len(entries)-i, e.name)
			break
		}
		text.WriteString(line)
	}
	return text.String()
}
