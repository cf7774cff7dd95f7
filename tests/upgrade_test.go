package tests

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestUpgradeOpensWhatEachReleaseStoredAndGoesOn(t *testing.T) {
	t.Parallel()
	formats, err := filepath.Glob("testdata/format*")
	harness.Must(t, err)
	if *upgradeWrite != "" {
		formats = []string{*upgradeWrite}
	}
	if len(formats) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, folder := range formats {
		for _, database := range []string{"sqlite", "postgres"} {
			format := filepath.Base(folder)
			t.Run(format+"/"+database, func(t *testing.T) {
				t.Parallel()
				if *upgradeWrite != "" && !t.Run("write", func(t *testing.T) { writeFixture(t, format, database) }) {
					return
				}
				f := newFixture(t, format, database)
				f.unpack()
				srv := f.Serve()
				f.wantTheSame(f.Answers, f.read(srv))
				srv.Restart() // What the upgrade itself has stored must be right too.
				f.wantTheSame(f.Answers, f.read(srv))
				f.wantTheSame(f.Facts, f.facts(srv))
				f.wantTurnsAndOutcomes(srv)
				f.wantCreatorsAndTitles(srv)
				f.wantKeysAsTheyWere(srv)
				f.wantRequestsRecognised(srv)
				if f.Model.Count() > 0 {
					t.Fatalf("nobody asked for work, and the model was sent %s", f.Model.Last().Body)
				}
				f.wantWholeHistories(srv)
				f.wantWaitingTurnsToGoOn(srv)
				f.wantGrantsAsTheyWere(srv)
				f.wantGoalsDisarmedAndResumable(srv)
				f.wantTheCloneToBePushed(srv)

				// Logs that two versions have written load as they stood.
				answers := f.record(f.read(srv))
				srv.Restart()
				f.wantTheSame(answers, f.read(srv))
				f.eachSession(srv, func(c *harness.Client, _, id string) { wantTurnsAsInTheLog(t, c, id) })
			})
		}
	}
}

func (f *fixture) wantTheSame(recorded map[string]json.RawMessage, answers map[string]proto.Message) {
	for name, before := range recorded {
		if answers[name] == nil {
			f.t.Fatalf("%s is no longer asked", name)
		}
		f.wantKept(name, before, answers[name])
	}
}

// wantKept fails the test unless every field of before has the same value now.
func (f *fixture) wantKept(name string, before json.RawMessage, now proto.Message) {
	var old, current structpb.Value
	harness.Must(f.t, old.UnmarshalJSON(before))
	harness.Must(f.t, current.UnmarshalJSON(everyField(f.t, now)))
	if lost := differences(name, &old, &current); len(lost) > 0 {
		f.t.Errorf("%d differences, among them:\n%s", len(lost), strings.Join(lost[:min(len(lost), 5)], "\n"))
	}
}

// differences lists where now departs from before. Fields that only now has are none.
func differences(path string, before, now *structpb.Value) (found []string) {
	items, itemsNow := before.GetListValue().GetValues(), now.GetListValue().GetValues()
	switch {
	case before.GetStructValue() != nil && now.GetStructValue() != nil:
		for name, field := range before.GetStructValue().GetFields() {
			found = append(found, differences(path+"."+name, field, now.GetStructValue().GetFields()[name])...)
		}
	case len(items) != len(itemsNow):
		found = append(found, fmt.Sprintf("%s had %d items, and has %d", path, len(items), len(itemsNow)))
	case len(items) > 0:
		for i := range items {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), items[i], itemsNow[i])...)
		}
	case !proto.Equal(before, now):
		found = append(found, fmt.Sprintf("%s was %.300s, and is %.300s", path, before, now))
	}
	return found
}

func TestUpgradeAllowsAnAddedFieldAndNoOtherDifference(t *testing.T) {
	t.Parallel()
	for now, want := range map[string]int{
		`{"armed": false, "grants": [], "goal": null, "events": [{"seq": 1, "added": 2}], "added": 3}`: 0,
		`{"armed": true, "grants": [{}], "goal": {}, "events": [{"seq": 2}]}`:                          4,
		`{"events": []}`: 4,
	} {
		var old, current structpb.Value
		harness.Must(t, old.UnmarshalJSON([]byte(`{"armed": false, "grants": [], "goal": null, "events": [{"seq": 1}]}`)))
		harness.Must(t, current.UnmarshalJSON([]byte(now)))
		if found := differences("", &old, &current); len(found) != want {
			t.Errorf("%s: %q", now, found)
		}
	}
}

func (f *fixture) wantTurnsAndOutcomes(srv *harness.Server) {
	for outcome, names := range map[reinsv1.Outcome][]string{
		outcomeFailed:                       {"failed", "stopped goal"},
		reinsv1.Outcome_OUTCOME_PLAN_READY:  {"plan"},
		reinsv1.Outcome_OUTCOME_NEEDS_HUMAN: {"crew", "permission", "narrow"},
		goalCompleted:                       {"long", "compacted", "fork", "steered", "requests", "granted", "cleared", "complete goal"},
	} {
		filter := &reinsv1.SessionFilter{LastOutcome: outcome}
		listed := summaryIDs(harness.Call(f.t, srv.Sessions.ListSessions, &reinsv1.ListSessionsRequest{Filter: filter}).GetSessions())
		for _, name := range names {
			id := f.Sessions[name]
			turns := wantTurnsAsInTheLog(f.t, srv.Client, id)
			if last := turns[len(turns)-1]; !slices.Contains(listed, id) || len(listed) != len(names) || last.GetOutcome() != outcome {
				f.t.Errorf("%v lists %v; the session %q is %s, and its last turn %v", filter, listed, name, id, last)
			}
		}
	}
}

func (f *fixture) wantCreatorsAndTitles(srv *harness.Server) {
	f.eachSession(srv, func(c *harness.Client, name, id string) {
		var creator, prompt string
		for _, e := range c.Session(id).History() {
			if e.GetSessionCreated() != nil || e.GetSessionForked() != nil {
				creator = e.GetActor()
			}
			prompt = cmp.Or(prompt, e.GetTurnStarted().GetInput().GetText(), e.GetGoalChanged().GetGoal().GetObjective())
		}
		filter := &reinsv1.SessionFilter{Mine: true, CreatedBy: creator, Title: prompt[:min(len(prompt), 40)], CreatedAfter: c.Session(id).Get().GetSummary().GetCreatedAt()}
		listed := harness.Call(f.t, c.Sessions.ListSessions, &reinsv1.ListSessionsRequest{Filter: filter}).GetSessions()
		if creator == "" || !slices.ContainsFunc(listed, func(s *reinsv1.SessionSummary) bool {
			return s.GetId() == id && s.GetCreatedBy() == creator && (s.GetTitle() == "") == (prompt == "") && !s.GetPrivate()
		}) {
			f.t.Errorf("the session %q is not among those of %v: %v", name, filter, listed)
		}
	})
	// A request that the first version stored was its sender's, and is not another key's.
	if id := harness.Call(f.t, srv.As("local", reinsv1.Role_ROLE_MEMBER).Sessions.CreateSession, f.createRequest()).GetSession().GetId(); id == f.Sessions["requests"] {
		f.t.Error("another key's request id found the local user's session")
	}
}

func (f *fixture) wantKeysAsTheyWere(srv *harness.Server) {
	t, viewer := f.t, srv.Dial(fixtureViewerKey)
	viewer.Session(f.CloneSession).Get()
	_, err := viewer.Sessions.SendInput(harness.Context(t), &reinsv1.SendInputRequest{SessionId: f.CloneSession, Text: "Write."})
	harness.WantReason(t, err, "FORBIDDEN")
	_, err = viewer.Sessions.GetSession(harness.Context(t), &reinsv1.GetSessionRequest{SessionId: f.Sessions["long"]})
	harness.WantReason(t, err, "NOT_FOUND")
	_, err = srv.Dial(fixtureRevokedKey).Sessions.ListSessions(harness.Context(t), &reinsv1.ListSessionsRequest{})
	harness.WantReason(t, err, "UNAUTHENTICATED")
}

func (f *fixture) wantRequestsRecognised(srv *harness.Server) {
	t, s := f.t, srv.Session(f.Sessions["requests"])
	cursor := s.Get().GetCursor()
	if id := harness.Call(t, srv.Sessions.CreateSession, f.createRequest()).GetSession().GetId(); id != s.ID {
		t.Errorf("creating %s again made %s", s.ID, id)
	}
	input := f.inputRequest()
	harness.Call(t, srv.Sessions.SendInput, input)
	if result := f.repeatableRun(srv); result.GetFinalText() != "Two." {
		t.Errorf("the repeated run ended with %v", result)
	}
	input.Text = "Say something else."
	_, err := srv.Sessions.SendInput(harness.Context(t), input)
	harness.WantReason(t, err, "REQUEST_ID_REUSED")
	if s.Get().GetCursor() != cursor {
		t.Errorf("repeated requests have added to the log:\n%s", s.History())
	}
}

// wantWholeHistories compares the words and their order, and not how they are cut into messages.
func (f *fixture) wantWholeHistories(srv *harness.Server) {
	for name, before := range f.Histories {
		sent := strings.Join(f.goOn(srv, name), "")
		if name == "compacted" && strings.Contains(sent, "Noted fact 1.") {
			f.t.Errorf("what was compacted is back: %s", sent)
		}
		for _, m := range before {
			var found bool
			if _, sent, found = strings.Cut(sent, m); !found {
				f.t.Fatalf("the model is no longer told, in the session %q: %s", name, m)
			}
		}
	}
}

func (f *fixture) wantWaitingTurnsToGoOn(srv *harness.Server) {
	t, blue := f.t, &reinsv1.Answer{Kind: &reinsv1.Answer_Text{Text: "blue"}}
	answer := func(name string, answer *reinsv1.Answer, replies ...pt.Reply) harness.Events {
		f.Model.Enqueue(replies...)
		events := srv.Session(f.Sessions[name]).Skip().Answer(answer)
		events.WantOutcome(t, reinsv1.Outcome_OUTCOME_COMPLETED)
		return events
	}

	requests := f.Model.Count()
	answer("crew", blue, pt.Run("echo crew-later >>crew.log"), pt.Say("It is blue."), pt.Say("Painted.")).
		WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK, harness.OK)
	if log := f.Workspace.Read("crew.log"); log != "root-before\ncrew-before\ncrew-after\ncrew-later\nroot-after\n" {
		t.Errorf("the commands ran as:\n%s", log)
	}
	crew, root := f.Model.Wait(requests+1), f.Model.Last()
	if !crew.Contains("Find the colour.") || len(crew.Results()) != 3 || !strings.Contains(crew.Results()[1], "blue") ||
		!root.Contains("Paint it.") || len(root.Results()) != 3 || !strings.Contains(root.Results()[1], "It is blue.") {
		t.Errorf("the crew was sent %+v\nand its parent %+v", crew.Messages, root.Messages)
	}

	answer("plan", approvePlan(1), pt.Calls(writeTo("planned"), pt.Tool("complete_step", pt.Args{"step": 1})), pt.Say("Done.")).WantCalls(t, harness.OK, harness.OK)
	answer("permission", permit(reinsv1.PermissionAnswer_PERMISSION_ANSWER_ONCE), pt.Say("Done.")).WantCalls(t, harness.OK, harness.OK, harness.Denied)
	answer("narrow", blue, pt.Say("Done.")).WantCalls(t, harness.OK, harness.Denied)
	if !f.Workspace.Has("planned") || f.top.Read("asked/log") != "once\n" || f.top.Has("asked/twice") || f.Workspace.Has("narrow") {
		t.Errorf("on disk: %v and %v", f.Workspace.Snapshot(), f.top.Sub("asked").Snapshot())
	}
}

func (f *fixture) wantGrantsAsTheyWere(srv *harness.Server) {
	for name, want := range map[string]reinsv1.CallStatus{"granted": harness.OK, "cleared": harness.Denied} {
		f.Model.Enqueue(pt.Calls(writeTo(f.top.Join(name+"/after"))), pt.Say("Done."))
		srv.Session(f.Sessions[name]).Skip().Send("Write again.").WantCalls(f.t, want)
		if written := f.top.Has(name + "/after"); written != (want == harness.OK) {
			f.t.Errorf("in the folder %q, written: %v", name, written)
		}
	}
}

func (f *fixture) wantGoalsDisarmedAndResumable(srv *harness.Server) {
	t, crashed := f.t, srv.Dial(fixtureCrashedKey)
	events := crashed.Session(f.Crashed).History()
	for i, before := range f.CrashedEvents {
		f.wantKept(fmt.Sprint("crashed event ", i), before, events[i])
	}
	for id, c := range map[string]*harness.Client{f.Sessions["stopped goal"]: srv.Client, f.Crashed: crashed} {
		s := c.Session(id)
		s.Settle()
		if goal := s.Skip().Get().GetGoal(); goal.GetArmed() || goal.GetObjective() != "Keep going." {
			t.Fatalf("the Goal is %v", goal)
		}
		f.Model.Enqueue(pt.Run("cat rounds.log"), pt.Use("update_goal", pt.Args{"status": "complete"}), pt.Say("Reached."))
		harness.Call(t, c.Sessions.ResumeGoal, &reinsv1.ResumeGoalRequest{SessionId: id})
		rounds := s.Settle().WantCalls(t, harness.OK, harness.OK)[0].GetOutput()
		if goal := s.Get().GetGoal(); goal.GetPhase() != reinsv1.GoalPhase_GOAL_PHASE_COMPLETE || strings.Count(rounds, "round") != 1 {
			t.Errorf("the Goal is %v, and its first command left %q", goal, rounds)
		}
	}
}

func (f *fixture) wantTheCloneToBePushed(srv *harness.Server) {
	t, acme := f.t, srv.Dial(fixtureAdminKey)
	f.Model.Enqueue(pt.Run("git status --short && make test && echo more >>NOTES"), pt.Say("Done."))
	harness.Contains(t, acme.Session(f.CloneSession).Skip().Send("Add a note.").WantCalls(t, harness.OK)[0].GetOutput(), "M add.sh", "?? NOTES")

	origin := gittest.Start(t, nil)
	origin.Git("fetch", "--quiet", f.top.Join("origin.bundle"), "trunk:cloned")
	harness.Call(t, acme.Workspaces.PushBranch, &reinsv1.PushBranchRequest{
		WorkspaceId: f.Clone, Url: origin.URL, Branch: "fix", Message: "Fix the test", Credential: &reinsv1.GitCredential{Token: gittest.Token},
	})
	harness.Contains(t, origin.Git("show", "fix"), "+echo $(("+harness.MakeProject().Fix, "+notes\n+more")
	changed := strings.Fields(origin.Git("diff", "--name-only", "cloned", "fix"))
	if origin.Git("rev-parse", "fix^") != origin.Git("rev-parse", "cloned") || !slices.Equal(changed, []string{"NOTES", "add.sh"}) {
		t.Errorf("pushed:\n%s", origin.Git("log", "--stat", "fix"))
	}
}
