package policy

import (
	"cmp"
	"context"
	"strconv"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/names"
)

// fataler is what testing.T, testing.B and rapid.T share.
type fataler interface {
	Helper()
	Fatal(...any)
}

var (
	testKey = []byte("a key for tests")
	ctx     = context.Background()
)

func must[T any](value T, err error) func(fataler) T {
	return func(t fataler) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// serverFiles is where the config and the data folder are said to be.
const serverFiles = "/srv/reins/"

func parseConfig(t fataler, text string) *config.Config {
	t.Helper()
	return must(config.Parse(text, config.Options{Path: serverFiles + "reins.toml", DataDir: serverFiles + "data", Getenv: func(string) string { return "" }}))(t)
}

func newService(t fataler, text string) *Service {
	t.Helper()
	return New(Options{Config: config.Static(parseConfig(t, text)), Key: testKey})
}

// tools has one of each kind, in the order of the kinds, and a second that writes.
var tools = func() (refs []*internalv1.ToolRef) {
	for i, name := range []string{
		"read_file", "write_file", "run_command", "web_fetch", "use_capability", "update_plan", "complete_step", "ask_user",
		"request_permissions", "select_operating_mode", "enter_plan_mode", "exit_plan_mode", "create_goal", "update_goal", "crew", "job", "use_skill",
	} {
		refs = append(refs, &internalv1.ToolRef{Name: name, Kind: reinsv1.ToolKind(i + 1)})
	}
	return append(refs, &internalv1.ToolRef{Name: "delete_file", Kind: reinsv1.ToolKind_TOOL_KIND_WRITE})
}()

func toolNamed(name string) *internalv1.ToolRef {
	for _, tool := range tools {
		if tool.Name == name {
			return tool
		}
	}
	return &internalv1.ToolRef{Name: name}
}

// An act is a tool call, or a human's grant, as the case files write it.
type act struct {
	Tool, Read, Write, Run, Host, MCP, Client, Complete string
	Once                                                bool
}

func (a act) call() (*internalv1.ToolRef, []*reinsv1.Action) {
	var usual string
	action := &reinsv1.Action{}
	switch {
	case a.Read != "":
		usual, action.Target = "read_file", &reinsv1.Action_ReadPath{ReadPath: a.Read}
	case a.Write != "":
		usual, action.Target = "write_file", &reinsv1.Action_WritePath{WritePath: a.Write}
	case a.Run != "":
		usual, action.Target = "run_command", &reinsv1.Action_Command{Command: a.Run}
	case a.Host != "":
		usual, action.Target = "web_fetch", &reinsv1.Action_Host{Host: a.Host}
	case a.MCP != "":
		usual, action.Target = "use_capability", &reinsv1.Action_McpTool{McpTool: a.MCP}
	case a.Client != "":
		usual, action.Target = "use_capability", &reinsv1.Action_ClientTool{ClientTool: a.Client}
	case a.Complete != "":
		action.Target = &reinsv1.Action_Completion{Completion: a.Complete}
	default:
		return toolNamed(a.Tool), nil
	}
	return toolNamed(cmp.Or(a.Tool, usual)), []*reinsv1.Action{action}
}

type controls struct {
	Mode, Permission, Posture string
	Gate, Phase               bool
	Prohibit                  config.Prohibit
	Grants                    []act
}

func (c controls) live(t fataler) *internalv1.LiveControls {
	t.Helper()
	p := c.Prohibit
	live := &internalv1.LiveControls{PlanPhase: c.Phase, Controls: &reinsv1.Controls{
		Mode:           must(names.Parse[reinsv1.Mode](cmp.Or(c.Mode, "chat")))(t),
		Permission:     must(names.Parse[reinsv1.PermissionLevel](cmp.Or(c.Permission, "workspace-write")))(t),
		Posture:        c.Posture,
		PlanGateClosed: c.Gate,
		Prohibitions:   &reinsv1.Prohibitions{Commands: p.Commands, Paths: p.Paths, Hosts: p.Hosts, Tools: p.Tools},
	}}
	for i, g := range c.Grants {
		_, actions := g.call()
		live.HumanGrants = append(live.HumanGrants, &reinsv1.HumanGrant{Id: strconv.Itoa(i + 1), Action: actions[0], Once: g.Once})
	}
	return live
}

func localScope() *internalv1.Scope {
	return &internalv1.Scope{Tenant: config.LocalTenant, SessionId: "s", TurnId: "t", WorkspacePath: "/ws"}
}

// freeze starts a turn, with the local scope and every tool unless req has others.
func freeze(t fataler, s *Service, req *internalv1.FreezeRequest) *internalv1.Authority {
	t.Helper()
	req.Scope = cmp.Or(req.Scope, localScope())
	if req.Tools == nil {
		req.Tools = tools
	}
	return &internalv1.Authority{Scope: req.Scope, Live: req.Live, Grant: must(s.Freeze(ctx, req))(t).Grant}
}

func authorize(t fataler, s *Service, authority *internalv1.Authority, a act) *internalv1.AuthorizeResponse {
	t.Helper()
	tool, actions := a.call()
	return must(s.Authorize(ctx, &internalv1.AuthorizeRequest{Authority: authority, Tool: tool, Actions: actions}))(t)
}

// outcome is "allow", "ask", or the layer that denies.
func outcome(v *reinsv1.Verdict) string {
	if v.Decision == reinsv1.Decision_DECISION_DENY {
		return names.Of(v.Layer)
	}
	return names.Of(v.Decision)
}
