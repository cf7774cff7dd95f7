package command

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
)

// hints explains the failures that a sandbox causes, since programs report them as faults of the
// disk or the network, and a model would go looking for those. The output only says where to look:
// the sandbox says whether a wall stands there, and policy says why and what can be done.
func (j *job) hints(ctx context.Context, text string) (hints []string) {
	exited := !isPending(j.exited)
	if exited && j.exit.Note != "" {
		hints = append(hints, j.exit.Note)
	}
	if j.spec.Unconfined {
		return hints
	}
	failed := exited && j.exit.Code != 0
	for _, c := range complaints(text, failed) {
		if hint := j.explain(ctx, c); hint != "" {
			hints = append(hints, hint)
			break
		}
	}

	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	notPermitted := says("peration not permitted", "EPERM")
	switch {
	case notPermitted && j.weakerTier() && says("listen", "bind", "socket", "Socket"):
		hints = append(hints, "This host's sandbox is of the Landlock tier, in which a command can listen on no port and open no socket "+
			"but one to the proxy. No permission request changes that: tell the user, who will find the fix with reins doctor.")
	case failed && notPermitted && says("unshare", "namespace"):
		hints = append(hints, "The sandbox lets no program make namespaces, so containers and a browser's own sandbox do not run in it. "+
			"No permission request changes that.")
	case failed && says("etwork is unreachable", "ould not resolve host", "in name resolution", "Name or service not known", " ENOTFOUND", "EAI_AGAIN", "ENETUNREACH"):
		hints = append(hints, "The sandbox has no DNS and no direct network. A program reaches only the allowed hosts, "+
			"and only through the HTTP proxy in $HTTPS_PROXY.")
	}
	if failed && says("not a git repository") && j.hidesRepository() {
		hints = append(hints, "The sandbox does not show the repository that lies above the workspace. To use it, the user can open its top folder as the workspace.")
	}
	return hints
}

func (j *job) weakerTier() bool { return j.process.Tier() == config.TierLandlock }

// explain names the wall behind a complaint, or returns "" if none stands there.
func (j *job) explain(ctx context.Context, c complaint) string {
	for _, name := range c.paths {
		path := pathname.Absolute(j.spec.Workspace, name)
		wall := j.process.WallAt(path)
		// Landlock refuses with the words of a file's own mode, so that has to be ruled out.
		refused := c.kind == readOnly || c.kind == denied && j.weakerTier() && !j.blamesMode(path)
		switch {
		case wall == sandbox.Hidden:
			return j.refusal(ctx, tool.Read(path), name+" holds the user's credentials or belongs to Reins, and is closed to commands.")
		case wall == sandbox.GitControl && (refused || c.kind == busy):
			return "Git's config and hooks are read-only in the sandbox, because they also steer git outside it. " +
				"Use git -c NAME=VALUE for one command, name a remote by its URL, or ask the user to make the change."
		case wall == sandbox.ReadOnly && refused && strings.Contains(path, "/pkg/mod/"):
			return "A Go module is missing from the cache. The user can allow downloads by starting Reins with --allow-host go."
		case wall == sandbox.Outside && j.weakerTier() && refused && pathname.Within(path, "/tmp") && !exists(path):
			return "This host's sandbox is of the Landlock tier, in which /tmp is closed. Use $TMPDIR."
		case wall == sandbox.Outside && (c.kind == missing && !j.weakerTier() && filepath.IsAbs(name) || refused && c.kind == denied && exists(path)):
			return "The sandbox does not show " + path + " for reading or writing, whether or not it exists. " + j.refusal(ctx, tool.Read(path), j.ungranted(path))
		case (wall == sandbox.ReadOnly || wall == sandbox.Outside) && refused:
			return j.explainWrite(ctx, path)
		}
	}
	// The path is unknown, as after a cd, but nothing else in a sandbox is a read-only file system.
	if c.kind == readOnly && c.failed && !j.weakerTier() && !slices.ContainsFunc(c.paths, filepath.IsAbs) {
		if len(j.spec.Write) == 0 {
			return j.explainWrite(ctx, j.spec.Workspace)
		}
		return "The sandbox lets commands write only " + strings.Join(j.spec.Write, ", ") + ", $TMPDIR and their home."
	}
	return ""
}

// blamesMode reports whether a file's own mode explains a denial.
func (j *job) blamesMode(path string) bool {
	const cannotRun = 126
	return errors.Is(unix.Access(path, unix.R_OK), unix.EACCES) ||
		!isPending(j.exited) && j.exit.Code == cannotRun && errors.Is(unix.Access(path, unix.X_OK), unix.EACCES)
}

func (j *job) explainWrite(ctx context.Context, path string) string {
	var above string
	if pathname.Within(path, j.spec.Repository) && !pathname.Within(path, j.spec.Workspace) {
		path, above = j.spec.Repository, "A change above the workspace, a commit included, needs the repository's top. "
	}
	if len(j.spec.Write) > 0 {
		return above + j.refusal(ctx, tool.Write(path), j.ungranted(path))
	}
	return "This command ran read-only. " + above + j.refusal(ctx, tool.Write(path),
		"That was for its read_only, or for running beside other calls: run it again by itself, without read_only.")
}

// refusal returns policy's reason against an action and its way out, or else what to say if it has none.
func (j *job) refusal(ctx context.Context, action *reinsv1.Action, allowed string) string {
	verdict := j.permit.Consult(ctx, action)
	if tool.Allowed(verdict) {
		return allowed
	}
	return (&tool.Denial{Verdict: verdict}).Error()
}

// ungranted says why a path that the controls allow is not open to this command.
func (j *job) ungranted(path string) string {
	for _, root := range slices.Concat(j.spec.Write, j.spec.Read) {
		if pathname.Within(path, root) && !exists(root) {
			return root + " is granted, but a command is given only what exists. Create it with write_file, or ask for the folder that will hold it."
		}
	}
	if slices.Contains(j.spec.Read, "/") {
		return "Under a prohibition or a posture even full-access has a sandbox, which leaves that path out."
	}
	return "The controls have allowed it since this command started, so run it again."
}

// hidesRepository reports one above the local user's workspace that commands are not shown.
func (j *job) hidesRepository() bool {
	for dir := j.spec.Workspace; j.spec.Tenant == config.LocalTenant && dir != "/"; dir = filepath.Dir(dir) {
		if git := filepath.Join(dir, ".git"); exists(git) {
			return j.process.WallAt(git) == sandbox.Outside
		}
	}
	return false
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
