package tests

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

func acpPicture(t testing.TB) []byte {
	var data bytes.Buffer
	harness.Must(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, 40, 30))))
	return data.Bytes()
}

// The client's half of this script is acp/client.ts.
func TestAClientOnTheProtocolsOwnSDKGoesThroughASessionAndEveryMessageFitsTheSchema(t *testing.T) {
	t.Parallel()
	script, node := filepath.Join(harness.Root(), "tests/acp/build/client.js"), harness.Program(t, "node")
	if _, err := os.Stat(script); err != nil {
		testkit.Missing(t, "make acp-client")
	}
	for _, where := range []string{"in process", "on a server"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			outside := harness.TempDir(t)
			step := func(status string) pt.Reply {
				return pt.Use("update_plan", pt.Args{"plan": []pt.Args{{"step": "Fix the sum", "status": status}}})
			}
			env := harness.New(t, "checks.test = [\"sh test.sh\"]\n[modes.audit]\nframing = \"Only look.\"",
				pt.Use("read_file", pt.Args{"path": "shot.png"}), pt.Reply{Reasoning: "It is dark.", Text: "A black picture.", Chunk: 4},
				wantsToWrite(outside.Join("note")), writeFile(outside.Join("note"), "x"), pt.Say("Noted."),
				pt.Use("ask_user", pt.Args{"question": "Which sign?", "options": []string{"minus", "plus"}}), step("pending"), pt.Say("I will fix the sum."),
				pt.Use("edit_file", pt.Args{"path": "sum.txt", "old_text": "a - b", "new_text": "a + b"}), pt.Run("sh test.sh"), step("completed"), pt.Say("Fixed."),
				writeFile("one.txt", "1\n"), pt.Say("One."), writeFile("two.txt", "2\n"), pt.Use("update_goal", pt.Args{"status": "complete", "reason": "Both are there."}), pt.Say("Two."),
				pt.Run("echo working; sleep 600"),
				pt.Say("I remember."))
			env.Workspace.Fill(map[string]string{"sum.txt": "sum:\na - b\n", "test.sh": "grep -q + sum.txt", "shot.png": string(acpPicture(t))})
			args := []string{script, harness.Binary(t), "acp"}
			if env.WriteConfig(); where == "on a server" {
				args = append(args, "--server", env.Serve().Addr)
			}
			cmd := exec.Command(node, args...)
			cmd.Dir, cmd.Env = env.Workspace.Path, env.Vars
			harness.Run(t, cmd).Want(0, "messages fit the schema")

			first, last := env.Model.Requests()[0], env.Model.Last()
			if files := first.Files(); len(files) != 1 || files[0].Width != 40 || !first.Contains("an unsaved line") {
				t.Errorf("the first request lacks its attachments: %s", first.Body)
			}
			if !outside.Has("note") || !env.Workspace.Has("two.txt") || !last.Contains("A black picture.") || !last.Contains("answered: plus") {
				t.Errorf("an answer, a round or the history was lost: %s", last.Body)
			}
		})
	}
}

func TestACPEndsEachPromptWithItsStopReason(t *testing.T) {
	t.Parallel()
	env := harness.NewFunc(t, "limits.steps_per_turn = 4", func(r *pt.Request) pt.Reply {
		switch {
		case r.Contains("Be refused."):
			return pt.Reply{Text: "No.", Stop: pt.Refusal}
		case r.Contains("Run on."):
			return pt.Reply{Text: "And so", Stop: pt.MaxTokens}
		case r.Contains("Loop forever."):
			return pt.Use("list_dir", pt.Args{})
		case r.Contains("Fail now."):
			return pt.Fail(400, "the model is retired")
		}
		return pt.Say("Not yet.")
	})
	e := openEditor(env, "--max-rounds", "2")
	for _, c := range [][2]string{
		{"Be refused.", "refusal"}, {"Run on.", "max_tokens"}, {"Loop forever.", "max_turn_requests"}, {"/goal Get there.", "max_turn_requests"}, {"!exit 3", "end_turn"},
	} {
		e.ends(e.send(c[0]), c[1])
		e.prompt("/new")
	}
	e.wantError(e.response(e.send("Fail now.")), -32603, "the model is retired")
	e.prompt("/new")
	harness.Contains(t, e.prompt("Hello."), "Not yet.")
}

func TestACPKeepsTheControlsApartAndPausesAndResumesAGoal(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[modes.audit]\nframing = \"Only look.\"",
		writeFile("refused", "x"), pt.Say("I may not."), pt.Hang(), pt.Say("Going on."), pt.Use("update_goal", pt.Args{"status": "complete", "reason": "It is."}), pt.Say("There."))
	e := openEditor(env)
	for _, c := range [][3]string{
		{"permission", "read-only", "mode=chat permission=read-only posture=off plan=off goal=off"},
		{"mode", "full-auto", "mode=full-auto permission=read-only posture=off plan=off goal=off"},
		{"posture", "audit", "mode=full-auto permission=read-only posture=audit plan=off goal=off"},
		{"plan", "on", "mode=full-auto permission=read-only posture=audit plan=on goal=off"},
		{"plan", "off", "mode=full-auto permission=read-only posture=audit plan=off goal=off"},
		{"backend", "main", "backend=main"},
	} {
		harness.Contains(t, e.set(c[0], c[1]), c[2])
	}
	if e.prompt("Write."); env.Workspace.Has("refused") {
		t.Error("the level did not hold")
	}
	e.ok("session/set_mode", object{"sessionId": e.session, "modeId": "admin"})
	harness.Contains(t, e.log(), `"currentModeId":"admin"`)
	harness.Contains(t, e.prompt("/mode dev"), "Mode: dev")
	harness.Contains(t, e.updates("config_option_update")[0].ConfigOptions.String(), "mode=dev")

	e.set("goal", "on")
	prompt := e.send("clear")
	env.Model.Wait(3)
	e.cancel()
	e.ends(prompt, "cancelled")
	harness.Contains(t, e.said("agent_message_chunk"), "Goal set: clear", "Goal paused")
	harness.Contains(t, e.set("mode", "dev"), "goal=paused")
	if e.set("goal", "on"); env.Model.Count() != 3 {
		t.Error("the Goal went on outside a prompt")
	}
	harness.Contains(t, e.prompt("Go on."), "Going on.", "Goal complete")
	harness.Contains(t, e.set("mode", "dev"), "goal=off")
}

func TestACPTakesTheNextMessageAsTheAnswerToAQuestion(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Use("ask_user", pt.Args{"question": "Which name?"}),
		pt.Use("ask_user", pt.Args{"question": "Which colour?", "options": []string{"red"}}), pt.Say("Thanks."))
	e := openEditor(env)
	harness.Contains(t, e.prompt("Name it."), "Which name?")
	prompt := e.send("Bucephalus")
	e.pick(e.asked(), "other")
	e.ends(prompt, "end_turn")
	harness.Contains(t, e.prompt("Dapple grey"), "Thanks.")
	harness.Contains(t, string(env.Model.Last().Body), "Bucephalus", "Dapple grey")
	if echo := e.said("user_message_chunk"); echo != "" {
		t.Errorf("the answer came back as %q", echo)
	}
	e.load(e.session)
	harness.Contains(t, e.said("user_message_chunk"), "Name it.BucephalusDapple grey")
}

func TestACPListsRenamesClosesAndDeletesSessions(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", pt.Hang(), pt.Say("Back."))
	e := openEditor(env)
	link := harness.TempDir(t).Join("link")
	harness.Must(t, os.Symlink(env.Workspace.Path, link))
	e.ok("session/new", object{"cwd": harness.TempDir(t).Path, "mcpServers": []object{}})
	own := object{"sessionId": e.session}

	prompt := e.send("Think hard.")
	env.Model.Wait(1)
	closing := e.begin("session/close", own)
	var ended, closed bool
	e.until(func(m acpMessage) bool {
		ended = ended || m.Result != nil && m.Result.StopReason == "cancelled"
		closed = closed || m.Result != nil && string(m.ID) == strconv.Itoa(closing)
		return ended && closed || m.Error != nil
	})
	if !ended || !closed {
		t.Fatalf("the prompt %d was not cancelled:\n%s", prompt, e.log())
	}
	e.fails("session/prompt", e.promptOf(textBlock("Hi")), -32002)
	e.ok("session/set_title", object{"sessionId": e.session, "title": " Deep\nthoughts "})
	if found := e.ok("session/list", object{"cwd": link}).Result.Sessions; len(found) != 1 || found[0].Title != "Deep thoughts" || found[0].Cwd != link {
		t.Errorf("the folder has the sessions %v", found)
	}
	if e.ok("session/resume", object{"sessionId": e.session, "cwd": link}); e.said("user_message_chunk") != "" || e.prompt("Hi") != "Back." {
		t.Errorf("a resume replayed, or did not go on:\n%s", e.log())
	}
	e.ok("session/delete", own)
	e.ok("session/delete", own)
	if found := e.ok("session/list", object{}).Result.Sessions; len(found) != 1 || found[0].SessionID == e.session {
		t.Errorf("the sessions are %v", found)
	}
}

func TestOnePromptCarriesAGoalThroughItsPlanAPermissionACrewAndARetry(t *testing.T) {
	t.Parallel()
	outside := harness.TempDir(t)
	env := harness.New(t, "[orchestration]", pt.Say("A plan."),
		wantsToWrite(outside.Join("note")), writeFile(outside.Join("note"), "x"), pt.Reply{Text: "Half of it", Chunk: 4, Fault: pt.Cut}, pt.Say("All of it."),
		pt.Use("crew", pt.Args{"prompt": "Look around."}), pt.Use("list_dir", pt.Args{}), pt.Say("For my parent only."),
		pt.Use("update_goal", pt.Args{"status": "complete", "reason": "It is."}), pt.Say("There."))
	e := openEditor(env, "--goal", "--plan")
	prompt := e.send("Get there.")
	e.pick(e.asked(), "approve")
	e.pick(e.asked(), "session")
	e.ends(prompt, "end_turn")
	said := e.said("agent_message_chunk")
	harness.Contains(t, said, "asked for again.\n\nAll of it.", "Goal complete", "There.")
	harness.Contains(t, e.titles(), "Plan revision 1", "Start a crew `Look around.`\nCrew: List", "Facts of the whole Goal")
	if !outside.Has("note") || strings.Contains(said, "For my parent") {
		t.Errorf("the permission was lost, or the crew spoke to the human:\n%s", said)
	}
}
