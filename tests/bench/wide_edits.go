package main

import (
	"fmt"
	"time"

	v1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/mediatest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// wideEdits times what a person does beside the agent: diffs, undo, finding files, and commands and jobs.
func wideEdits(s *stage) {
	s.serve("")
	files := s.size(5000)
	workspace, err := s.lab.repository(files)
	harness.Must(s, err)
	s.subject = fmt.Sprint(files, " files")
	api, session := s.Sessions, s.scripted(workspace)
	id := session.ID
	turn := func(command string) harness.Events {
		s.env.Model.Enqueue(pt.Run(command), pt.Say("Done."))
		events := session.Send("Go on.")
		s.lastCall(session, events)
		return events
	}
	undo := func(growth float64, command, note string) {
		rpcAfter(s, growth, api.GetTurnDiff, func() *v1.GetTurnDiffRequest { turn(command); return &v1.GetTurnDiffRequest{SessionId: id} }, note)
		s.cli("sessions diff", growth, id)
		rpc(s, growth, api.RestoreFiles, &v1.RestoreFilesRequest{SessionId: id, DryRun: true}, "as a preview", note)
		rpcAfter(s, growth, api.RestoreFiles, func() *v1.RestoreFilesRequest { turn(command); return &v1.RestoreFilesRequest{SessionId: id} }, note)
	}
	undo(flat, "echo >> pkg0/sub0/file0.go", "of one file")
	rpc(s, flat, api.GetBranch, &v1.GetBranchRequest{SessionId: id})
	rpc(s, linear, api.FindFiles, &v1.FindFilesRequest{SessionId: id, Query: "sub7file1"})
	rpc(s, flat, api.FetchSessionFile, &v1.FetchSessionFileRequest{SessionId: id, Path: "pkg0/sub0/file0.go"})
	s.time("RunCommand", flat, func() {
		harness.ToResult(s, harness.Call(s, api.RunCommand, &v1.RunCommandRequest{SessionId: id, Command: "true"}))
	})
	s.cli("sessions exec", flat, id, "true")
	undo(linear, "for file in pkg1/*/file?.go; do echo >> $file; done", "of each 100th file")
	rpc(s, linear, api.ForkSession, &v1.ForkSessionRequest{SessionId: id, CopyWorkspace: true}, "with a copy")

	lines := s.scale * 20_000
	s.subject = fmt.Sprint(lines, " lines")
	var callID string
	for _, event := range turn(fmt.Sprint("seq ", lines)) {
		if done := event.GetToolFinished(); done != nil {
			callID = done.GetCallId()
		}
	}
	rpc(s, linear, api.ReadCommandOutput, &v1.ReadCommandOutputRequest{SessionId: id, CallId: callID})
	rpcAfter(s, flat, api.StopJob, func() *v1.StopJobRequest {
		turn(fmt.Sprintf("seq %d; sleep 600 &", lines))
		jobs := harness.Call(s, api.ListJobs, &v1.ListJobsRequest{SessionId: id}).GetJobs()
		return &v1.StopJobRequest{SessionId: id, JobId: jobs[len(jobs)-1].GetId()}
	})
	rpc(s, flat, api.ListJobs, &v1.ListJobsRequest{SessionId: id})

	height := s.size(400)
	s.subject = fmt.Sprint("2560 × ", height, " pixels")
	var seed int
	s.best("read_file of a screenshot", linear, func() time.Duration {
		seed++
		harness.DirAt(s, workspace).Write("shot.png", string(mediatest.Screenshot(2560, height, seed)))
		s.env.Model.Enqueue(pt.Use("read_file", pt.Args{"path": "shot.png"}), pt.Say("Done."))
		return s.lastCall(session, session.Send("Go on."))
	})
}
