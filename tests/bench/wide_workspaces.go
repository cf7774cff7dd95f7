package main

import (
	"fmt"
	"slices"
	"time"

	v1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/gittest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// wideRepository times workspaces and the tools that walk them, on a big repository.
func wideRepository(s *stage) {
	files := s.size(500)
	remote := gittest.Start(s, sourceTree(files))
	remote.Public.Store(true)
	s.serve(`network.allow = ["127.0.0.1"]`)
	s.subject = fmt.Sprint(files, " files")
	api := s.Workspaces

	var ids []string
	s.time("CreateWorkspace from git", linear, func() {
		clone := &v1.CreateWorkspaceRequest{Source: &v1.CreateWorkspaceRequest_Git{Git: &v1.GitSource{Url: remote.URL}}}
		ids = append(ids, harness.Call(s, api.CreateWorkspace, clone).GetWorkspace().GetId())
	})
	id := ids[0]
	wideWalks(s, id)

	rpc(s, flat, api.GetWorkspace, &v1.GetWorkspaceRequest{WorkspaceId: id})
	rpc(s, flat, api.ReadFile, &v1.ReadFileRequest{WorkspaceId: id, Path: needleFile})
	rpc(s, flat, api.ListFiles, &v1.ListFilesRequest{WorkspaceId: id, Recursive: true, PageSize: 200})
	rpc(s, linear, api.GetDiff, &v1.GetDiffRequest{WorkspaceId: id})
	var branches int
	rpcAfter(s, linear, api.PushBranch, func() *v1.PushBranchRequest {
		branches++
		return &v1.PushBranchRequest{WorkspaceId: id, Branch: fmt.Sprint("change", branches), Message: "Change a file"}
	})
	rpc(s, flat, api.WriteFile, &v1.WriteFileRequest{WorkspaceId: id, Path: "notes.txt", Content: &v1.WriteFileRequest_Text{Text: "A note.\n"}})
	rpc(s, linear, api.CopyWorkspace, &v1.CopyWorkspaceRequest{WorkspaceId: id})
	rpcAfter(s, linear, api.SyncWorkspace, func() *v1.SyncWorkspaceRequest {
		branches++
		remote.Commit(map[string]string{"upstream.txt": fmt.Sprintln(branches)})
		return &v1.SyncWorkspaceRequest{WorkspaceId: id}
	})
	s.cli("workspaces files", linear, id, "--recursive")
	s.cli("workspaces cat", flat, id, needleFile)
	s.cli("workspaces diff", linear, id)

	archive := harness.TempDir(s)
	remote.Git("archive", "--output", archive.Join("files.tar"), "HEAD")
	var uploads []string
	s.time("UploadWorkspace", linear, func() { uploads = append(uploads, s.upload([]byte(archive.Read("files.tar")))) })
	rpcAfter(s, linear, api.DeleteWorkspace, func() *v1.DeleteWorkspaceRequest {
		defer func() { uploads = uploads[1:] }()
		return &v1.DeleteWorkspaceRequest{WorkspaceId: uploads[0]}
	})

	count := s.size(50)
	s.subject = fmt.Sprint(count, " workspaces")
	harness.Must(s, each(count, 4, func(int) error { return failure(api.CreateWorkspace(s.Context(), &v1.CreateWorkspaceRequest{})) }))
	rpc(s, flat, api.CreateWorkspace, &v1.CreateWorkspaceRequest{})
	rpc(s, flat, api.ListWorkspaces, &v1.ListWorkspacesRequest{})
	s.cli("workspaces list", linear)
}

func wideWalks(s *stage, workspace string) {
	session := s.scripted(workspace)
	s.tool(session, flat, "run_command", pt.Args{"command": "echo '// changed' >> " + needleFile})
	s.tool(session, flat, "run_command that is a check", pt.Args{"command": "make --version test"}, pt.Use("write_file", pt.Args{"path": "Makefile", "content": "test:\n"}))
	s.best("a turn that writes a file", flat, func() time.Duration {
		s.env.Model.Enqueue(pt.Run("date > stamp"), pt.Say("Done."))
		return timed(func() { session.Send("Go on.") })
	})
	s.tool(session, flat, "list_dir", pt.Args{})
	s.tool(session, linear, "find_files", pt.Args{"pattern": "rare_*.go"})
	s.tool(session, linear, "grep", pt.Args{"pattern": "RareHandler"})
	for _, operation := range []string{"status", "diff", "log", "show"} {
		s.tool(session, linear, "read_git "+operation, pt.Args{"operation": operation})
	}
	s.tool(session, linear, "read_git blame", pt.Args{"operation": "blame", "path": needleFile})
}

func (s *stage) upload(archive []byte) string {
	stream, err := s.Workspaces.UploadWorkspace(s.Context())
	harness.Must(s, err)
	for chunk := range slices.Chunk(archive, 1<<20) {
		harness.Must(s, stream.Send(&v1.UploadWorkspaceRequest{Chunk: chunk}))
	}
	uploaded, err := stream.CloseAndRecv()
	harness.Must(s, err)
	return uploaded.GetWorkspace().GetId()
}
