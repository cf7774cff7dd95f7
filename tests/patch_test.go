package tests

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

const (
	patchBackend = "edit_tool = \"apply_patch\"\n"
	samplePatch  = "*** Begin Patch\n*** Update File: a.txt\n@@\n-one\n+$two\n*** Add File: new/b.txt\n+fresh\n" +
		"*** Update File: c.txt\n*** Move to: d.txt\n*** Delete File: e.txt\n*** End Patch\n"
)

var patchFiles = map[string]string{"a.txt": "one\r\n", "c.txt": "moved\n", "e.txt": "gone\n"}

func editorsOffered(r *pt.Request) string {
	return strings.Join(slices.DeleteFunc(r.ToolNames(), func(name string) bool { return name != "edit_file" && name != "apply_patch" }), " ")
}

func TestTheCommandLineShowsAPatchAndUndoesIt(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Use("apply_patch", pt.Args{"patch": samplePatch}), pt.Say("Done."))
	env.Backend += patchBackend
	env.Workspace.Fill(patchFiles)
	before, srv := env.Workspace.Snapshot(), env.Serve()
	s := srv.NewSession(nil)
	s.Send("go").WantCalls(t, harness.OK)
	harness.Contains(t, env.Workspace.Read("a.txt"), "$two\r\n")
	if files := s.Facts().GetFilesChanged(); len(files) != 4 || !slices.ContainsFunc(files, func(c *reinsv1.FileChange) bool { return c.GetFromPath() == "c.txt" }) {
		t.Errorf("the facts list %v", files)
	}
	srv.Stop()
	env.CLI("sessions", "undo", s.ID).Want(0)
	if after := env.Workspace.Snapshot(); !maps.Equal(before, after) {
		t.Errorf("the undo left %q", after)
	}
	env.Model.Enqueue(pt.Use("apply_patch", pt.Args{"patch": samplePatch}), pt.Say("Done."))
	env.CLI("run", "go").Want(0, "apply_patch a.txt new/b.txt c.txt d.txt e.txt", "modified a.txt", "-one", "+$two", "+fresh", "moved c.txt → d.txt", "-gone")
}

func TestAKillAmongAPatchsRenamesLosesNoFileAndCanBeUndone(t *testing.T) {
	t.Parallel()
	const count = 250
	env := harness.NewFunc(t, "", saysDone)
	env.Backend += patchBackend
	var text strings.Builder
	for i := range count {
		env.Workspace.Write(fmt.Sprint("old", i), "one\n")
		fmt.Fprintf(&text, "*** Update File: old%d\n*** Move to: new%[1]d\n-one\n+two\n", i)
	}
	before, srv := env.Workspace.Snapshot(), env.Serve()
	s := srv.NewSession(nil)
	env.Model.Enqueue(pt.Use("apply_patch", pt.Args{"patch": text.String()}))
	s.Start("go")
	for ctx := harness.Context(t); ctx.Err() == nil && !env.Workspace.Has("new0"); {
		time.Sleep(50 * time.Microsecond)
	}
	srv.Kill()
	left := env.Workspace.Snapshot()
	t.Logf("the kill left %d names", len(left))
	for i := range count {
		if !strings.HasSuffix(left[fmt.Sprint("old", i)], " one\n") && !strings.HasSuffix(left[fmt.Sprint("new", i)], " two\n") {
			t.Errorf("file %d is whole under neither name", i)
		}
	}
	env.CLI("sessions", "undo", s.ID).Want(0)
	after := env.Workspace.Snapshot()
	maps.DeleteFunc(after, func(name, _ string) bool { return strings.HasPrefix(name, ".reins-") })
	if !maps.Equal(before, after) {
		t.Errorf("the undo left %q", after)
	}
}

func TestAPatchSentThroughTheShellIsJudgedAndRunAsTheTool(t *testing.T) {
	t.Parallel()
	line := "apply_patch <<EOF\n" + samplePatch + "EOF"
	env := harness.New(t, "")
	env.Backend += patchBackend
	env.Workspace.Fill(patchFiles)
	before, srv := env.Workspace.Snapshot(), env.Serve()
	try := func(controls *reinsv1.Controls, command string, want reinsv1.CallStatus) harness.Events {
		env.Model.Enqueue(pt.Calls(pt.Command(command)), pt.Say("Done."))
		events := srv.NewSession(&reinsv1.SessionOptions{Controls: controls}).Send("go")
		events.WantCalls(t, want)
		return events
	}
	try(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Tools: []string{"edit_file"}}}, line, harness.Denied)
	harness.Contains(t, try(nil, "touch first && "+line, harness.Failed).Results()[0].GetOutput(), "Nothing ran: apply_patch is a tool")
	if after := env.Workspace.Snapshot(); !maps.Equal(before, after) {
		t.Fatalf("the workspace has %q", after)
	}
	if ran := harness.All(try(nil, line, harness.OK), (*reinsv1.Event).GetToolFinished)[0]; ran.GetTool() != "apply_patch" {
		t.Errorf("the log says that this ran: %v", ran)
	}
	harness.Contains(t, env.Workspace.Read("a.txt"), "$two\r\n")
}

func TestAConversationKeepsTheEditorThatItsBackendAndPersonaGaveIt(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, `
[personas]
editor = { tools = ["read_file", "edit_file"] }
writer = { tools = ["edit_file", "write_file", "delete_file"] }
reader = { tools = ["read_file"] }
patcher = { tools = ["apply_patch"] }
`, func(*pt.Request) pt.Reply { return pt.Say("Done.") })
	env.Backend += env.Model.NamedConfig("patching", pt.Responses) + patchBackend
	srv := env.Serve()
	for _, c := range []struct{ backend, persona, want string }{
		{"main", "", "edit_file"}, {"main", "minimal", "edit_file"}, {"main", "patcher", "apply_patch"},
		{"patching", "", "apply_patch"}, {"patching", "minimal", "apply_patch"}, {"patching", "writer", "apply_patch"},
		{"patching", "editor", "edit_file"}, {"patching", "reader", ""},
	} {
		srv.NewSession(&reinsv1.SessionOptions{Settings: &reinsv1.Settings{Backend: c.backend, Persona: c.persona}}).Send("go")
		if got := editorsOffered(env.Model.Last()); got != c.want {
			t.Errorf("%+v: offered %q", c, got)
		}
	}

	s := srv.NewSession(nil)
	s.Send("go")
	harness.Call(t, srv.Sessions.SetBackend, &reinsv1.SetBackendRequest{SessionId: s.ID, Backend: "patching"})
	env.Model.Enqueue(pt.Use("apply_patch", pt.Args{"patch": "*** Add File: x\n+x"}))
	s.Send("go").WantCalls(t, harness.Denied)
	kept := editorsOffered(env.Model.Last())
	harness.Call(t, srv.Sessions.NewConversation, &reinsv1.NewConversationRequest{SessionId: s.ID})
	s.Send("go")
	if next := editorsOffered(env.Model.Last()); kept != "edit_file" || next != "apply_patch" {
		t.Errorf("the conversation had %q, and the next %q", kept, next)
	}
}
