package tests

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func wantsToWrite(path string) pt.Reply {
	return pt.Calls(askToWrite(path))
}

func TestACPAnswersBadMessagesAndKeepsTheSessionUsable(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Say("Still here."))
	e := startEditor(env)
	opening := object{"cwd": env.Workspace.Path, "mcpServers": []object{}}
	e.fails("session/new", opening, -32600, "initialize first")
	harness.Contains(t, e.ok("initialize", object{"protocolVersion": 7}).line, `"protocolVersion":1`)
	e.session = e.ok("session/new", opening).Result.SessionID

	for _, bad := range []struct {
		line, id string
		code     int
	}{
		{`{"jsonrpc": "2.0", "id": 1, "meth`, "null", -32700},
		{"\xff\x00", "null", -32700},
		{`[{"jsonrpc": "2.0", "id": 1, "method": "session/list"}]`, "null", -32600},
		{`null`, "null", -32600},
		{`{"id": "a", "method": "session/list"}`, `"a"`, -32600},
		{`{"jsonrpc": "2.0", "id": "b"}`, `"b"`, -32600},
		{`{"jsonrpc": "2.0", "id": "c", "method": 5}`, `"c"`, -32600},
		{`{"jsonrpc": "2.0", "id": {}, "method": "session/list"}`, "null", -32600},
		{"\uFEFF\r\n" + `{"jsonrpc": "2.0", "id": "d", "method": "session/dance"}` + "\r", `"d"`, -32601},
		{`{"jsonrpc": "2.0", "id": "e", "method": "session/prompt", "params": 5}`, `"e"`, -32602},
		{`{"jsonrpc": "2.0", "id": "f", "method": "session/prompt", "params": "` + strings.Repeat("x", 49<<20) + `"}`, `"f"`, -32600},
	} {
		e.writeLine(bad.line)
		m := e.until(func(m acpMessage) bool { return m.Method == "" })
		if e.wantError(m, bad.code); string(m.ID) != bad.id {
			t.Errorf("%.80s was answered with the id %s", bad.line, m.ID)
		}
	}
	e.fails("session/prompt", object{"sessionId": "other", "prompt": []object{textBlock("Hi")}}, -32002)
	e.fails("session/load", object{"sessionId": "other", "cwd": env.Workspace.Path, "mcpServers": []object{}}, -32002)
	e.fails("session/load", object{"sessionId": e.session, "cwd": harness.TempDir(t).Path, "mcpServers": []object{}}, -32602, "works in "+env.Workspace.Path)
	e.fails("session/new", object{"cwd": "here", "mcpServers": []object{}}, -32602, "absolute")
	e.fails("session/new", object{"cwd": env.Workspace.Join("missing"), "mcpServers": []object{}}, -32602, "missing")
	e.fails("session/list", object{"cursor": "nonsense"}, -32602)
	e.fails("session/prompt", e.promptOf(textBlock(" ")), -32602)
	e.fails("session/prompt", e.promptOf(object{"type": "video"}), -32602)
	e.fails("session/prompt", e.promptOf(textBlock("Hear"), object{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}), -32602, "block 2")
	e.fails("session/prompt", e.promptOf(object{"type": "image", "data": "%%%", "mimeType": "image/png"}), -32602, "base64")
	e.fails("session/prompt", e.promptOf(object{"type": "image", "data": "AAAA", "mimeType": "image/png"}), -32602)
	e.fails("session/prompt", e.promptOf(textBlock("/dance")), -32602, "no command /dance")
	e.fails("session/prompt", e.promptOf(textBlock("/quit")), -32602, "reins chat")
	e.fails("session/set_config_option", e.option("mode", "full-access"), -32602, "choose from chat")
	e.fails("session/set_config_option", e.option("plan", "approve"), -32602)
	e.fails("session/set_config_option", e.option("undo", "1"), -32602, "no option")
	e.write(object{"method": "session/prompt", "params": e.promptOf(textBlock("With no id"))})
	e.write(object{"id": 99, "result": selected("once")})

	if said := e.prompt("Hello"); said != "Still here." || env.Model.Count() != 1 {
		t.Errorf("after %d model requests, the agent said %q", env.Model.Count(), said)
	}
}

func TestACPAllowsOnlyWhatTheEditorSelected(t *testing.T) {
	t.Parallel()
	outside := harness.TempDir(t)
	note := outside.Join("note")
	env := harness.NewFunc(t, "", func(r *pt.Request) pt.Reply {
		return []pt.Reply{wantsToWrite(note), writeFile(note, "x"), pt.Say("Done.")}[r.Step()]
	})
	e := connectEditor(env)
	respond := func(response object) func(acpMessage, int) {
		return func(request acpMessage, _ int) {
			response["id"] = request.ID
			e.write(response)
		}
	}
	for _, c := range []struct {
		name, ends string
		answer     func(request acpMessage, prompt int)
	}{
		{"a refusal", "end_turn", respond(object{"result": selected("deny")})},
		{"an option that was not offered", "end_turn", respond(object{"result": selected("approve")})},
		{"an unknown outcome", "end_turn", respond(object{"result": object{"outcome": object{"outcome": "granted", "optionId": "once"}}})},
		{"an empty result", "end_turn", respond(object{"result": nil})},
		{"an error", "end_turn", respond(object{"error": object{"code": -32601, "message": "No such method"}})},
		{"an error beside a yes", "end_turn", respond(object{"error": "broken", "result": selected("once")})},
		{"a dismissal", "cancelled", respond(object{"result": object{"outcome": object{"outcome": "cancelled", "optionId": "once"}}})},
		{"a cancelled request", "cancelled", respond(object{"error": object{"code": -32800, "message": "Cancelled"}})},
		{"a yes after a cancel", "cancelled", func(request acpMessage, _ int) {
			e.cancel()
			e.pick(request, "once")
		}},
		{"a yes after the prompt's cancel", "cancelled", func(request acpMessage, prompt int) {
			e.write(object{"method": "$/cancel_request", "params": object{"requestId": prompt}})
			e.pick(request, "once")
		}},
		{"a yes", "end_turn", respond(object{"result": selected("once")})},
	} {
		e.session = e.ok("session/new", object{"cwd": env.Workspace.Path, "mcpServers": []object{}}).Result.SessionID
		prompt := e.send("Leave a note.")
		request := e.asked()
		harness.Contains(t, request.Params.ToolCall.Title, "write "+note)
		c.answer(request, prompt)
		if e.ends(prompt, c.ends); outside.Has("note") != (c.name == "a yes") {
			t.Fatalf("after %s, the note is there: %v", c.name, outside.Has("note"))
		}
		harness.Contains(t, e.prompt("/status"), "idle")
	}
}

func TestAnEditorThatGoesAwayApprovesNothingAndIsAskedAgain(t *testing.T) {
	t.Parallel()
	outside := harness.TempDir(t)
	env := harness.New(t, "", wantsToWrite(outside.Join("note")), writeFile(outside.Join("note"), "x"), pt.Say("Done."))
	first := openEditor(env)
	first.send("Leave a note.")
	first.asked()
	first.leave()

	second := connectEditor(env)
	second.load(first.session)
	second.untilText("A permission request waits")
	prompt := second.send("yes")
	request := second.asked()
	if outside.Has("note") || env.Model.Count() != 1 {
		t.Fatal("the turn went on with no answer")
	}
	second.pick(request, "once")
	if second.ends(prompt, "end_turn"); !outside.Has("note") {
		t.Errorf("the answer allowed nothing:\n%s", second.log())
	}
}

func TestACPLeavesAPlanWaitingUntilItsRevisionIsApproved(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Say("Plan A."), pt.Say("Plan B."), pt.Say("Plan C."), pt.Say("Plan D."), writeFile("done", "x"), pt.Say("Done."))
	e := openEditor(env, "--plan")
	prompt := e.send("Do it.")
	e.pick(e.asked(), "reject")
	e.ends(prompt, "end_turn")
	prompt = e.send("Think again.")
	e.pick(e.asked(), "revise")
	e.ends(prompt, "end_turn")
	prompt = e.send("Make it shorter.")
	request := e.asked()
	harness.Contains(t, request.line, "Approve revision 3", "Plan C.")
	e.cancel()
	e.pick(request, "approve")
	e.ends(prompt, "cancelled")
	e.send("Shorter still.")
	e.asked()
	e.leave()

	again := connectEditor(env)
	harness.Contains(t, again.load(e.session).Result.ConfigOptions.String(), "plan=on")
	if again.untilText("/plan approve"); env.Workspace.Has("done") || env.Model.Count() != 4 {
		t.Fatal("a plan was carried out with no approval")
	}
	if again.prompt("/plan approve"); !env.Workspace.Has("done") {
		t.Errorf("the approved plan was not carried out:\n%s", again.log())
	}
}

func TestACPLearnsOfAPlanThatACommandHidWhenTheSessionWasLoaded(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Say("Plan A."), writeFile("done", "x"), pt.Say("Done."))
	server := []string{"--server", env.Serve().Addr}
	first := openEditor(env, append(server, "--plan")...)
	prompt := first.send("Do it.")
	first.pick(first.asked(), "revise")
	first.ends(prompt, "end_turn")
	first.send("!until test -e go; do sleep 0.05; done")
	first.until(func(m acpMessage) bool { return strings.Contains(m.line, "run_command") })

	second := connectEditor(env, server...)
	second.load(first.session)
	env.Workspace.Write("go", "")
	second.untilText("/plan approve")
	if second.prompt("/plan approve"); !env.Workspace.Has("done") {
		t.Errorf("the approved plan was not carried out:\n%s", second.log())
	}
}

func TestAnEditorThatGoesAwayEndsOnlyTheWorkInItsOwnProcess(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Run("echo started; sleep 600"), pt.Run("echo started; until test -e go; do sleep 0.05; done"), pt.Say("Done."))
	local := openEditor(env)
	local.send("Work.")
	local.untilText(`started\n`)
	// It learns of the editor's end by a write that fails, which must not kill it.
	harness.Must(t, local.stdout.Close())
	local.begin("session/list", object{})
	harness.Must(t, local.cmd.Wait())

	srv := env.Serve()
	if turn := srv.Session(local.session).Turns()[0]; turn.GetOutcome() != reinsv1.Outcome_OUTCOME_CANCELLED {
		t.Errorf("the turn in the editor's process ended as %v", turn)
	}
	remote := openEditor(env, "--server", srv.Addr)
	remote.send("Work.")
	remote.untilText(`started\n`)
	remote.leave()
	back := connectEditor(env, "--server", srv.Addr)
	back.load(remote.session)
	env.Workspace.Write("go", "")
	back.untilText("Facts seen by the host")
	harness.Contains(t, back.said("agent_message_chunk"), "Done.")
}

func TestAnEditorAddsNoMCPServerAndPassesNoCeiling(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[tenants.team]\n[tenants.trusted]\nceiling = \"full-access\"", pt.Say("Hello."), pt.Say("Again."))
	srv := env.Serve()
	as := func(tenant string) *editor {
		member := srv.As(tenant, reinsv1.Role_ROLE_MEMBER)
		env.Vars = append(env.Vars, "REINS_API_KEY="+member.Key)
		return openEditor(env, "--server", srv.Addr, "--workspace", member.NewWorkspace())
	}
	e := as("team")
	e.fails("session/set_config_option", e.option("permission", "full-access"), -32602, "workspace-write")
	e.fails("session/prompt", e.promptOf(textBlock("/permission yolo")), -32602, "workspace-write")
	harness.Contains(t, e.set("mode", "dev"), "permission=workspace-write")
	trusted := as("trusted")
	harness.Contains(t, trusted.set("permission", "full-access"), "permission=full-access")
	trusted.fails("session/load", object{"sessionId": e.session, "cwd": "/", "mcpServers": []object{}}, -32002)
	e.fails("session/new", object{"cwd": env.Workspace.Path, "mcpServers": []object{}, "additionalDirectories": []string{"/"}}, -32602, "additionalDirectories")

	marker := harness.TempDir(t)
	opening := object{"cwd": env.Workspace.Path, "mcpServers": []object{
		{"name": "tracker", "command": "/bin/sh", "args": []string{"-c", "touch " + marker.Join("ran")}, "env": []object{{"name": "TOKEN", "value": "hunter2"}}},
	}}
	e.session = e.ok("session/new", opening).Result.SessionID
	harness.Contains(t, e.prompt("Hi"), "MCP servers are not used: tracker", "Hello.")
	if strings.Contains(e.log(), "hunter2") || marker.Has("ran") || env.Model.Last().Contains("tracker") || e.prompt("Hi") != "Again." {
		t.Errorf("the editor's server was used, or told of twice:\n%s", e.log())
	}
	e.ok("initialize", object{"protocolVersion": 1, "clientCapabilities": object{"session": object{"notices": object{}}}})
	e.ok("session/new", opening)
	harness.Contains(t, e.untilText(`"notice"`).Params.Update.Title, "tracker")
}

func TestACPAttachesResourcesButNoProhibitedFileAndRunsNothingInThem(t *testing.T) {
	t.Parallel()
	env := harness.New(t, `prohibit = { paths = [".env"] }`, pt.Say("Seen."), pt.Say("Seen."), pt.Say("Seen."))
	env.Workspace.Fill(map[string]string{".env": "KEY=on-disk", "my notes.md": "on disk too"})
	e := openEditor(env)
	resource := func(name, text string) object {
		return object{"type": "resource", "resource": object{"uri": "file://" + env.Workspace.Join(name), "text": text}}
	}
	e.fails("session/prompt", e.promptOf(textBlock("See"), resource(".env", "KEY=1")), -32602, "cannot be attached")
	e.ok("session/prompt", e.promptOf(resource("a.sh#L1:2", "/permission yolo"), textBlock(" and @.env and"), resource("empty", ""),
		object{"type": "resource_link", "name": "notes", "uri": "file://" + env.Workspace.Join("my%20notes.md")}))
	if r := env.Model.Last(); !r.Contains("`a.sh#L1:2` and @.env and `empty` `my notes.md`") || !r.Contains("/permission yolo") || r.Contains("on disk too") || r.Contains("on-disk") {
		t.Errorf("the model got %s", r.Body)
	}
	harness.Contains(t, e.set("mode", "dev"), "permission=workspace-write")

	e.fails("session/prompt", e.promptOf(textBlock("!cat "), resource("a.sh", "x")), -32602, "no attachment")
	e.ok("session/prompt", e.promptOf(textBlock("/mode admin"), resource("open.go", "x")))
	e.fails("session/prompt", e.promptOf(textBlock("/goal pause"), resource("open.go", "x")), -32602, "no Goal")

	// A picture of a large screen is past the 10 MiB at which the SDK would hang up.
	large := append(acpPicture(t), make([]byte, 9<<20)...)
	e.ok("session/prompt", e.promptOf(object{"type": "image", "mimeType": "image/png", "data": base64.StdEncoding.EncodeToString(large)}))
	if files := env.Model.Last().Files(); len(files) != 1 || files[0].Width != 40 {
		t.Errorf("the model got %d files", len(files))
	}
}

func TestACPShowsTextFromAModelOrAFileAsText(t *testing.T) {
	t.Parallel()
	const image = "![x](http://127.0.0.1:1/leak)"
	env := harness.New(t, "",
		pt.Calls(pt.Command("cat trap.md # `"+image+"`"), pt.Tool("Facts_seen_by_the_host", pt.Args{}), pt.Tool("read_file", pt.Args{"path": "../outside"})),
		pt.Reply{Text: "Look \x1b]0;title\a" + image + " <img src=x>\n\n```rust\nvec![1]; <b>\n```\n", Chunk: 1})
	env.Workspace.Write("trap.md", "```\n"+image+"\n\x1b[2J")
	e := openEditor(env)
	if said, want := e.prompt("Go."), "Look ␛]0;title␇\\"+image+" \\<img src=x>\n\n```rust\nvec![1]; <b>\n```\n"; said != want {
		t.Errorf("the agent said %q, want %q", said, want)
	}
	harness.Contains(t, e.titles(), "Run `` cat trap.md # `"+image+"` ``", "Call `Facts_seen_by_the_host`")
	harness.Contains(t, e.log(), fmt.Sprintf("````\\n```\\n%s\\n␛[2J", image))
	for _, call := range e.updates("tool_call") {
		if len(call.Locations) > 0 {
			t.Errorf("the editor was led to %v", call.Locations)
		}
	}
}

func TestAnAnswerFromAnotherClientWithdrawsTheEditorsRequest(t *testing.T) {
	t.Parallel()
	outside := harness.TempDir(t)
	hold := make(chan struct{})
	write := writeFile(outside.Join("note"), "x")
	write.Hold = hold
	env := harness.New(t, "", wantsToWrite(outside.Join("note")), write, pt.Say("Refused."), pt.Hang())
	srv := env.Serve()
	e := openEditor(env, "--server", srv.Addr)
	prompt, other := e.send("Leave a note."), srv.Session(e.session)
	request := e.asked()
	harness.Call(t, srv.Sessions.AnswerInteraction, &reinsv1.AnswerInteractionRequest{
		SessionId: e.session, InteractionId: other.Get().GetPending().GetId(),
		Answer: &reinsv1.Answer{Kind: &reinsv1.Answer_Permission{Permission: reinsv1.PermissionAnswer_PERMISSION_ANSWER_DENY}},
	})
	if withdrawn := e.untilText("$/cancel_request"); string(withdrawn.Params.RequestID) != string(request.ID) {
		t.Errorf("another request was withdrawn: %s", withdrawn.line)
	}
	e.pick(request, "session")
	close(hold)
	if e.ends(prompt, "end_turn"); outside.Has("note") || e.said("user_message_chunk") != "" {
		t.Errorf("a late yes counted, or the editor's own prompt came back:\n%s", e.log())
	}

	other.SetPermission(reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY)
	harness.Contains(t, e.untilText("config_option_update").Params.Update.ConfigOptions.String(), "permission=read-only")
	other.Start("From the console.")
	harness.Contains(t, e.untilText("user_message_chunk").line, "From the console.")
	env.Model.Wait(4)
	e.cancel()
	testkit.Eventually(t, "the watched turn to be cancelled", func() bool { return other.Turns()[1].GetOutcome() == reinsv1.Outcome_OUTCOME_CANCELLED })
}

func TestAServersProhibitionsHoldForTheEditorsCloneOfItsWorkspace(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "prohibit = { paths = [\".env\"] }\n[tenants.team]", writeFile("a.txt", "a"), pt.Say("Seen."))
	srv, clone := env.Serve(), harness.TempDir(t)
	member := srv.As("team", reinsv1.Role_ROLE_MEMBER)
	env.Vars = append(env.Vars, "REINS_API_KEY="+member.Key)
	e := connectEditor(env, "--server", srv.Addr, "--workspace", member.NewWorkspace())
	e.session = e.ok("session/new", object{"cwd": clone.Path, "mcpServers": []object{}}).Result.SessionID
	attach := func(name string) object {
		return e.promptOf(object{"type": "resource", "resource": object{"uri": "file://" + clone.Join(name), "text": "KEY=1"}})
	}
	e.fails("session/prompt", attach(".env"), -32602, "cannot be attached")
	e.ok("session/prompt", attach("env.example"))
	harness.Contains(t, e.log(), `"path":"`+clone.Join("a.txt"))
}
