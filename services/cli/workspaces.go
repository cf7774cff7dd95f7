package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/names"
)

const (
	uploadChunkBytes = 1 << 20
	maxWrittenFile   = 16 << 20
	gitTokenHelp     = "For a private repository, set REINS_GIT_TOKEN, and REINS_GIT_USERNAME if it needs one."
)

func workspacesCommand(start Start) *cobra.Command {
	return group("workspaces", "Create workspaces on a server, read their files and push their changes",
		workspacesCreate(start), workspacesCopy(start), workspacesList(start), workspacesFiles(start), workspacesCat(start),
		workspacesWrite(start), workspacesDiff(start), workspacesSync(start), workspacesPush(start), workspacesDelete(start))
}

// gitCredential comes from the environment, because other users can read a command line.
func gitCredential() *reinsv1.GitCredential {
	token := strings.TrimSpace(os.Getenv("REINS_GIT_TOKEN"))
	if token == "" {
		return nil
	}
	return &reinsv1.GitCredential{Username: os.Getenv("REINS_GIT_USERNAME"), Token: token}
}

func workspacesCreate(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a workspace and print its id",
		Long:  "Create a workspace, empty or from git or an archive, and print its id.\n" + gitTokenHelp,
		Example: `  reins workspaces create --git https://example.com/team/app.git --ref main
  git archive HEAD | reins workspaces create --archive -`,
		Args: cobra.NoArgs,
	}
	git := &reinsv1.GitSource{}
	cmd.Flags().StringVar(&git.Url, "git", "", "clone the repository at `URL`")
	cmd.Flags().StringVar(&git.Ref, "ref", "", "check out this branch, tag or commit `REF`")
	cmd.Flags().Uint32Var(&git.Depth, "depth", 0, "fetch only `N` commits of history")
	archive := cmd.Flags().String("archive", "", "unpack the tar, tar.gz or zip `FILE`; - is stdin")
	labels := labelFlag(cmd, "tag it with")
	return connected(cmd, start, func(ctx context.Context, c call) (err error) {
		var created interface{ GetWorkspace() *reinsv1.Workspace }
		request := &reinsv1.CreateWorkspaceRequest{Labels: labels}
		switch {
		case git.GetUrl() != "" && *archive != "", git.GetUrl() == "" && (git.GetRef() != "" || git.GetDepth() > 0):
			return repl.Usagef("give --git or --archive, not both; --ref and --depth go with --git")
		case *archive != "":
			created, err = upload(ctx, c, *archive, labels)
		case git.GetUrl() != "":
			git.Credential, request.Source = gitCredential(), &reinsv1.CreateWorkspaceRequest_Git{Git: git}
			fallthrough
		default:
			created, err = c.Workspaces.CreateWorkspace(ctx, request)
		}
		if err != nil {
			return err
		}
		return c.show(created.GetWorkspace(), render.OneLine(created.GetWorkspace().GetId()))
	})
}

func upload(ctx context.Context, c call, path string, labels map[string]string) (_ *reinsv1.UploadWorkspaceResponse, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, repl.Usagef("--archive: %w", err)
		}
		defer file.Close()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Workspaces.UploadWorkspace(ctx)
	if err != nil {
		return nil, err
	}
	for {
		chunk := make([]byte, uploadChunkBytes)
		n, err := io.ReadFull(file, chunk)
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return nil, repl.Usagef("--archive: %w", err)
		}
		// If the server has given up, CloseAndRecv says why.
		if stream.Send(&reinsv1.UploadWorkspaceRequest{Labels: labels, Chunk: chunk[:n]}) != nil || last {
			return stream.CloseAndRecv()
		}
	}
}

func workspacesCopy(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "copy WORKSPACE", Short: "Copy a workspace with its installed dependencies, and print the copy's id", Args: needs(1, 1)}
	labels := labelFlag(cmd, "in place of the source's labels, tag the copy with")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		r, err := c.Workspaces.CopyWorkspace(ctx, &reinsv1.CopyWorkspaceRequest{WorkspaceId: c.args[0], Labels: labels})
		if err != nil {
			return err
		}
		return c.show(r.GetWorkspace(), render.OneLine(r.GetWorkspace().GetId()))
	})
}

func workspacesList(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List workspaces", Args: cobra.NoArgs}
	labels := labelFlag(cmd, "only those with the label")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		return listing[*reinsv1.Workspace]{
			header: []string{"WORKSPACE", "CREATED", "SOURCE", "LABELS"},
			empty:  "No workspaces.",
			page: func(token string) ([]*reinsv1.Workspace, string, error) {
				r, err := c.Workspaces.ListWorkspaces(ctx, &reinsv1.ListWorkspacesRequest{Labels: labels, PageToken: token})
				return r.GetWorkspaces(), r.GetNextPageToken(), err
			},
			row: func(w *reinsv1.Workspace) []string {
				source := w.GetSource() + " " + cmp.Or(w.GetGitUrl(), w.GetCopiedFrom()) + " " + w.GetGitRef()
				return []string{w.GetId(), render.Ago(w.GetCreatedAt()), source, render.Labels(w.GetLabels())}
			},
		}.print(c.output)
	})
}

func workspacesFiles(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "files WORKSPACE [FOLDER]", Short: "List a workspace's files", Args: needs(1, 2)}
	request := &reinsv1.ListFilesRequest{}
	cmd.Flags().BoolVarP(&request.Recursive, "recursive", "r", false, "also list what is in its folders")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request.WorkspaceId, request.Path = c.args[0], strings.Join(c.args[1:], "")
		return listing[*reinsv1.FileInfo]{
			header: []string{"KIND", "SIZE", "MODIFIED", "PATH"},
			empty:  "No files.",
			page: func(token string) ([]*reinsv1.FileInfo, string, error) {
				request.PageToken = token
				r, err := c.Workspaces.ListFiles(ctx, request)
				return r.GetFiles(), r.GetNextPageToken(), err
			},
			row: func(f *reinsv1.FileInfo) []string {
				return []string{names.Of(f.GetKind()), fmt.Sprint(f.GetSize()), render.Ago(f.GetModifiedAt()), f.GetPath()}
			},
		}.print(c.output)
	})
}

func workspacesCat(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "cat WORKSPACE FILE", Short: "Print a file; into a pipe or file, byte for byte", Args: needs(2, 2)}
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request := &reinsv1.ReadFileRequest{WorkspaceId: c.args[0], Path: c.args[1]}
		for {
			r, err := c.Workspaces.ReadFile(ctx, request)
			if err == nil {
				err = c.content(r, r.GetText()+string(r.GetData()), render.Clean)
			}
			if request.Offset = r.GetNextOffset(); err != nil || request.Offset == 0 {
				return err
			}
		}
	})
}

func workspacesWrite(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "write WORKSPACE FILE",
		Short:   "Add or replace a file, with what is on stdin",
		Example: "  reins workspaces write WORKSPACE docs/ticket.md < ticket.md",
		Args:    needs(2, 2),
	}
	executable := cmd.Flags().Bool("executable", false, "make it executable, or with =false not (default: as it was)")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		// One byte past the limit is enough for the server to refuse it.
		data, err := io.ReadAll(io.LimitReader(os.Stdin, maxWrittenFile+1))
		if err != nil {
			return repl.Usagef("stdin: %w", err)
		}
		request := &reinsv1.WriteFileRequest{WorkspaceId: c.args[0], Path: c.args[1], Content: &reinsv1.WriteFileRequest_Data{Data: data}}
		if cmd.Flags().Changed("executable") {
			request.Executable = executable
		}
		r, err := c.Workspaces.WriteFile(ctx, request)
		if err != nil {
			return err
		}
		return c.show(r, "")
	})
}

func workspacesSync(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync WORKSPACE [REF]",
		Short: "Merge upstream's new commits into a workspace, and print its base",
		Long: "Merge the new commits of the cloned ref, or of REF, into a workspace, and print its base.\n" +
			"If there are conflicts it names them, changes nothing and exits with 1.\n" + gitTokenHelp,
		Example: "  reins workspaces sync WORKSPACE fix/overflow",
		Args:    needs(1, 2),
	}
	request := &reinsv1.SyncWorkspaceRequest{}
	cmd.Flags().StringVar(&request.Url, "url", "", "fetch from `URL` (default: where it was cloned from)")
	cmd.Flags().BoolVar(&request.MarkConflicts, "mark-conflicts", false, "merge in spite of conflicts, and leave them marked in the files")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request.WorkspaceId, request.Ref, request.Credential = c.args[0], strings.Join(c.args[1:], ""), gitCredential()
		r, err := c.Workspaces.SyncWorkspace(ctx, request)
		if err != nil {
			return err
		}
		for _, path := range r.GetConflicts() {
			c.progress("conflict: " + render.OneLine(path))
		}
		if r.GetSynced() {
			return c.show(r, render.OneLine(r.GetWorkspace().GetBaseCommit()))
		}
		return cmp.Or(c.show(r, ""), errors.New("nothing was changed; repeat with --mark-conflicts and have the agent resolve them, or move an ignored file that is in the way"))
	})
}

func workspacesDiff(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diff WORKSPACE [PATH]...",
		Short:   "Print what has changed since the workspace was created or last synced",
		Example: "  reins workspaces diff WORKSPACE | git apply",
		Args:    needs(1, -1),
	}
	return connected(cmd, start, func(ctx context.Context, c call) error {
		r, err := c.Workspaces.GetDiff(ctx, &reinsv1.GetDiffRequest{WorkspaceId: c.args[0], Paths: c.args[1:]})
		if err != nil {
			return err
		}
		return c.patch(r)
	})
}

func workspacesPush(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "push WORKSPACE BRANCH",
		Short:   "Commit a workspace's changes, push them and print the commit",
		Long:    "Commit a workspace's changes, push them to a branch and print the commit.\n" + gitTokenHelp,
		Example: `  reins workspaces push WORKSPACE fix/overflow -m "Fix the overflow"`,
		Args:    needs(2, 2),
	}
	request := &reinsv1.PushBranchRequest{}
	cmd.Flags().StringVarP(&request.Message, "message", "m", "", "the commit's `MESSAGE`")
	cmd.Flags().StringVar(&request.ExpectedTree, "expected-tree", "", "push only if the files are those of this `TREE`, from the facts or diff --json")
	cmd.Flags().BoolVar(&request.KeepCommits, "keep-commits", false, "push the agent's own commits, and one more for the rest")
	cmd.Flags().StringVar(&request.Url, "url", "", "push to `URL` (default: where it was cloned from)")
	cmd.Flags().StringVar(&request.AuthorName, "author-name", "", "the author's `NAME`")
	cmd.Flags().StringVar(&request.AuthorEmail, "author-email", "", "the author's `ADDRESS`")
	return connected(cmd, start, func(ctx context.Context, c call) error {
		request.WorkspaceId, request.Branch, request.Credential = c.args[0], c.args[1], gitCredential()
		r, err := c.Workspaces.PushBranch(ctx, request)
		if err != nil {
			return err
		}
		return c.show(r, render.OneLine(r.GetCommit()))
	})
}

func workspacesDelete(start Start) *cobra.Command {
	cmd := &cobra.Command{Use: "delete WORKSPACE...", Short: "Delete a workspace and its files", Args: needs(1, -1)}
	return connected(cmd, start, forEachArgument(func(ctx context.Context, c call, id string) error {
		r, err := c.Workspaces.DeleteWorkspace(ctx, &reinsv1.DeleteWorkspaceRequest{WorkspaceId: id})
		if err != nil {
			return err
		}
		return c.show(r, "Deleted "+render.OneLine(id)+".")
	}))
}
