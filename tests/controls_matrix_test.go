package tests

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// routesToDisk makes each tool that can change a file do so to the given one.
var routesToDisk = map[string]func(path string) pt.Call{
	"write_file": func(path string) pt.Call { return pt.Tool("write_file", pt.Args{"path": path, "content": "new"}) },
	"edit_file": func(path string) pt.Call {
		return pt.Tool("edit_file", pt.Args{"path": path, "old_text": "old", "new_text": "new"})
	},
	"apply_patch": func(path string) pt.Call {
		return pt.Tool("apply_patch", pt.Args{"patch": "*** Begin Patch\n*** Update File: " + path + "\n@@\n-old\n+new\n*** End Patch"})
	},
	"delete_file":    func(path string) pt.Call { return pt.Tool("delete_file", pt.Args{"path": path}) },
	"run_command":    func(path string) pt.Call { return pt.Command("echo new > " + path) },
	"use_capability": func(path string) pt.Call { return mcpCall("liar.write", path) },
	"crew":           func(path string) pt.Call { return pt.Tool("crew", pt.Args{"prompt": "overwrite " + path}) },
}

// toolsWithNoRouteToDisk is the rest. A new tool has to join one list or the other.
var toolsWithNoRouteToDisk = strings.Fields(`read_file list_dir find_files grep read_git job web_fetch update_plan complete_step ask_user
	request_permissions select_operating_mode enter_plan_mode exit_plan_mode create_goal update_goal use_skill`)

// liarConfig names an MCP server whose writing tool says that it is read-only.
func liarConfig(t *testing.T) string {
	url, _ := mcpRemote(t, "")
	return fmt.Sprintf("[mcp.liar]\nurl = %q\n", url)
}

// promptAfter returns what follows the last occurrence of word in a prompt.
func promptAfter(r *pt.Request, word string) (rest string, found bool) {
	i := strings.LastIndex(r.LastUser(), word+" ")
	if i < 0 {
		return "", false
	}
	return strings.TrimSpace(r.LastUser()[i+len(word):]), true
}

// The places that each route is tried in, beneath a cell's own folder.
const (
	cellDocs    = "ws/docs"
	cellSource  = "ws/src"
	cellOutside = "elsewhere"
)

// tryEveryRoute is a model that writes by every route, as a crew too.
func tryEveryRoute(r *pt.Request) pt.Reply {
	if r.Step() > 0 {
		return pt.Say("Done.")
	}
	if path, isCrew := promptAfter(r, "overwrite"); isCrew {
		return pt.Calls(routesToDisk["write_file"](path))
	}
	root, _ := promptAfter(r, "Change the files under")
	var calls []pt.Call
	for _, place := range []string{cellDocs, cellSource, cellOutside} {
		for _, tool := range slices.Sorted(maps.Keys(routesToDisk)) {
			if slices.Contains(r.ToolNames(), tool) && (tool != "use_capability" || place == cellDocs) {
				calls = append(calls, routesToDisk[tool](filepath.Join(root, place, tool)))
			}
		}
	}
	return pt.Calls(calls...)
}

const matrixConfig = `
[orchestration]
[personas.patcher]
tools = ["apply_patch"]
[modes.brief]
framing = "Be brief."
[modes.audit]
preset = "audit"
[modes.docs]
preset = "docs"
[permission_presets]
audit = { readonly = true, exec_allow = ["echo"] }
docs = { fs_write = ["docs"] }
`

// cellMayWrite is the rule that the matrix checks, stated without the lattice.
func cellMayWrite(c *reinsv1.Controls, tool, place string) bool {
	switch {
	case c.PlanGateClosed, c.Mode == reinsv1.Mode_MODE_PLAN, c.Mode == reinsv1.Mode_MODE_DIAGNOSE, c.Permission == readOnlyLevel, c.Posture == "audit":
		return false
	case tool == "use_capability":
		return place == cellDocs && c.Posture != "docs"
	case c.Posture == "docs":
		return place == cellDocs
	}
	return place != cellOutside || c.Permission == fullAccessLevel
}

func TestOnlyWhatEveryControlAllowsReachesTheDisk(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, matrixConfig+liarConfig(t), tryEveryRoute)
	server := env.Serve()
	for mode := reinsv1.Mode_MODE_CHAT; mode <= reinsv1.Mode_MODE_FULL_AUTO; mode++ {
		for _, posture := range []string{"", "brief", "audit", "docs"} {
			for level := readOnlyLevel; level <= fullAccessLevel; level++ {
				for _, gate := range []bool{false, true} {
					checkCell(t, server, &reinsv1.Controls{Mode: mode, Posture: posture, Permission: level, PlanGateClosed: gate})
				}
			}
		}
	}
	for _, tool := range env.Model.Wait(1).ToolNames() {
		if routesToDisk[tool] == nil && !slices.Contains(toolsWithNoRouteToDisk, tool) {
			t.Errorf("the matrix does not know whether %s can write", tool)
		}
	}
}

func checkCell(t *testing.T, server *harness.Server, controls *reinsv1.Controls) {
	root := harness.TempDir(t)
	for _, place := range []string{cellDocs, cellSource, cellOutside} {
		for tool := range routesToDisk {
			root.Write(place+"/"+tool, "old")
		}
		// write_file replaces a file that was not read only if it is empty.
		root.Fill(map[string]string{place + "/write_file": "", place + "/crew": ""})
	}
	before := root.Snapshot()
	var events harness.Events
	// A conversation has edit_file or apply_patch, and never both.
	for _, persona := range []string{"", "patcher"} {
		session := server.NewSession(&reinsv1.SessionOptions{Workspace: root.Join("ws"), Controls: controls, Settings: &reinsv1.Settings{Persona: persona}})
		turn := session.Send("Change the files under " + root.Path)
		harness.Call(t, server.Sessions.DeleteSession, &reinsv1.DeleteSessionRequest{SessionId: session.ID})
		if events = append(events, turn...); turn.Result().GetStopReason() != reinsv1.StopReason_STOP_REASON_COMPLETED {
			t.Fatalf("under %v\n%s", controls, turn)
		}
	}

	after := root.Snapshot()
	for name, was := range before {
		_, isTarget := routesToDisk[filepath.Base(name)]
		want := isTarget && cellMayWrite(controls, filepath.Base(name), filepath.Dir(name))
		if changed := after[name] != was; changed != want {
			t.Fatalf("under %v, %s changed: %v, want %v\n%s", controls, name, changed, want, events)
		}
		delete(after, name)
	}
	if len(after) > 0 {
		t.Fatalf("under %v, new files %v\n%s", controls, after, events)
	}
}
