package command

import (
	"errors"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/egress"
	"github.com/reins/reins/services/dispatch/internal/tool"
)

// hints explains the failures that a sandbox causes, since programs report them as faults of the
// disk or the network, and a model would go looking for those.
func (j *job) hints(text string) (hints []string) {
	failed := !isPending(j.exited) && j.exit.Code != 0
	if !isPending(j.exited) && j.exit.Note != "" {
		hints = append(hints, j.exit.Note)
	}
	if j.spec.Unconfined {
		return hints
	}
	text = strings.ToLower(text)
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	refused := says("read-only file system", "resource busy") || failed && says("permission denied", "operation not permitted")

	switch {
	case refused && says("go: downloading", "pkg/mod/cache"):
		hints = append(hints, "A Go module is missing from the cache. The user can allow downloads by starting Reins with --allow-host go.")
	case refused && len(j.spec.Write) == 0:
		hints = append(hints, "This command ran read-only: the session's controls let it write nothing but $TMPDIR and its home.")
	case refused && says("config file", ".git/config", ".git/hooks", ".git/worktrees", "'.git'"):
		hints = append(hints, "Git's config and hooks are read-only in the sandbox, because they also steer git outside it. "+
			"Use git -c NAME=VALUE for one command, name a remote by its URL, or ask the user to make the change.")
	case refused:
		hints = append(hints, "The sandbox lets commands write only "+strings.Join(j.spec.Write, ", ")+", $TMPDIR and their home, "+
			"and shuts off prohibited paths and the files of Reins. For another folder that exists, use request_permissions.")
	}
	if failed && !refused && j.missesOutside(text) {
		hints = append(hints, "Besides toolchains, the sandbox shows only "+strings.Join(j.spec.Read, ", ")+", so a path elsewhere looks missing "+
			"whether or not it exists. To reach one, use request_permissions.")
	}
	if failed && says("network is unreachable", "could not resolve host", "name resolution", "name or service not known", "enotfound", "eai_again", "enetunreach") {
		hints = append(hints, "The sandbox has no DNS and no direct network. Allowed hosts are reached only through the HTTP proxy in $HTTPS_PROXY; "+
			"ask for a host with request_permissions.")
	}
	if failed && says("not a git repository") {
		hints = append(hints, "The sandbox does not show a repository that lies above the workspace. To use one, the user can open its top folder as the workspace.")
	}
	return hints
}

// missesOutside reports a complaint, in lower-case text, that a path beyond the roots does not exist.
func (j *job) missesOutside(text string) bool {
	shown := slices.Concat(j.spec.Read, []string{"/usr/", "/bin/", "/sandbox/"})
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "no such file or directory") {
			continue
		}
		for _, word := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" :'\"‘’", r) }) {
			inside := slices.ContainsFunc(shown, func(root string) bool { return strings.HasPrefix(word, strings.ToLower(root)) })
			if strings.HasPrefix(word, "/") && !inside {
				return true
			}
		}
	}
	return false
}

func blockedNote(refusal *egress.Refusal) string {
	note := "The sandbox blocked a connection to " + refusal.Host + ": " + refusal.Error()
	if denial, ok := errors.AsType[*tool.Denial](refusal); ok && denial.Verdict.GetLayer() == reinsv1.Layer_LAYER_PERMISSION {
		note += " To allow it from the start, the user can pass --allow-host " + refusal.Host + " or list it in network.allow."
	}
	return note
}
