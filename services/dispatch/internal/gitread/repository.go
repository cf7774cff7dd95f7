package gitread

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/clip"
)

const (
	maxConfigBytes  = 64 << 10
	maxIndexBytes   = 32 << 20
	maxMessageBytes = 1 << 10
	notInstalled    = 127
)

// A repository is a checkout, and the sandbox in which git reads it.
type repository struct {
	pool *sandbox.Pool
	spec sandbox.Spec
	top  string
	// filters has the names of the settings of git's filters, such as filter.lfs.clean.
	filters []string
}

func newRepository(pool *sandbox.Pool, call *tool.Call, permit *tool.Permit, top string) repository {
	spec := sandbox.SpecFor(call.Scope, permit.Profile)
	spec.Write, spec.Hosts, spec.WholeHistory = nil, nil, true
	// Git needs its own folder even if only a part of the checkout may be read.
	spec.Read = append(spec.Read, filepath.Join(top, ".git"))
	spec.Unconfined = spec.Unconfined || runtime.GOOS != "linux"
	spec.Keep = func(end func()) func() { return permit.Keep(tool.Resident{Stop: end}) }
	return repository{pool: pool, spec: spec, top: top}
}

// withFilters returns the repository, ready to be read.
func (r repository) withFilters(ctx context.Context) (repository, error) {
	names := clip.Buffer{Limit: maxConfigBytes}
	if err := r.git(ctx, &names, "config", "--null", "--name-only", "--list"); err != nil {
		return r, err
	}
	if names.Cut {
		return r, errors.New("the repository's config is too large to be made safe")
	}
	r.filters = slices.DeleteFunc(strings.Split(string(names.Data), "\x00"), func(name string) bool { return !strings.HasPrefix(name, "filter.") })
	return r, nil
}

// read runs git with the repository's means of running programs switched off.
// Those of diff and log are switched off by their own options.
func (r repository) read(ctx context.Context, out io.Writer, words []string) error {
	// Filters have no switch of their own, so each one is emptied by name.
	var settings []string
	for _, name := range r.filters {
		settings = append(settings, "--config-env="+name+"=REINS_EMPTY")
	}
	return r.git(ctx, out, append(settings, words...)...)
}

func (r repository) git(ctx context.Context, out io.Writer, words ...string) error {
	args := []string{"git", "--no-pager", "--no-optional-locks", "--no-replace-objects"}
	for _, setting := range []string{
		"core.fsmonitor=", "core.hooksPath=/dev/null", "diff.autoRefreshIndex=false",
		"core.quotePath=false", "color.status=false", "status.relativePaths=false", "log.follow=false", "mailmap.file=", "mailmap.blob=",
		"i18n.logOutputEncoding=UTF-8",
	} {
		args = append(args, "-c", setting)
	}
	env := []string{
		"GIT_DIR=" + filepath.Join(r.top, ".git"), "GIT_WORK_TREE=" + r.top, "LC_ALL=C", "REINS_EMPTY=",
		// A partial clone would fetch what it lacks, by a transport of its choice.
		"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=",
	}
	if !r.spec.Unconfined {
		env = append(env, "GIT_CONFIG_GLOBAL=/dev/null") // Commands can write the sandbox's home.
	}
	complaint := clip.Buffer{Limit: maxMessageBytes}
	exit, err := r.pool.Run(ctx, r.spec, sandbox.Command{Args: slices.Concat(args, words), Dir: r.top, Env: env, Stdout: out, Stderr: &complaint})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	case exit.Code == notInstalled:
		return errors.New("git is not installed on the server")
	case exit.Code != 0:
		return fmt.Errorf("git exited with %d: %s", exit.Code, strings.TrimSpace(strings.ReplaceAll(string(complaint.Data), "^{commit}", "")+exit.Note))
	}
	return nil
}

// exclusions returns pathspecs that leave out the hidden files that git tracks.
// The sandbox does not let git open them, and a diff would give up at the first.
func (r repository) exclusions(ctx context.Context, hides func(name string) bool) ([]string, error) {
	tracked := clip.Buffer{Limit: maxIndexBytes}
	if err := r.git(ctx, &tracked, "ls-files", "-z"); err != nil {
		return nil, err
	}
	var pathspecs []string
	for name := range strings.SplitSeq(string(tracked.Data), "\x00") {
		if name == "" || !hides(name) {
			continue
		}
		for filepath.Dir(name) != "." && hides(filepath.Dir(name)) {
			name = filepath.Dir(name)
		}
		pathspecs = append(pathspecs, ":(exclude,literal)"+name)
	}
	return slices.Compact(pathspecs), nil
}
