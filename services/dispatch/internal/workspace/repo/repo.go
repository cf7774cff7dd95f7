// Package repo keeps the host's own git repository for a workspace.
//
// Agents can write anything in their workspace, its .git included, and git runs
// what a repository's config tells it to. So once a workspace has been handed
// over, git never looks at it again: file contents are read by the caller and
// piped into a bare repository that no sandbox can see.
package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

// A Repo is a bare repository.
type Repo struct {
	Dir    string
	Limits config.Workspaces
}

// Init creates the repository. It takes no process, so an empty workspace needs no git.
func (r Repo) Init() error {
	return errors.Join(
		os.MkdirAll(filepath.Join(r.Dir, "objects", "info"), 0o700),
		os.MkdirAll(filepath.Join(r.Dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(r.Dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600),
		os.WriteFile(filepath.Join(r.Dir, "config"), []byte("[core]\n\tbare = true\n"), 0o600),
	)
}

// Overlay creates in dir a repository that sees r's objects and keeps new ones to itself.
func (r Repo) Overlay(dir string) (Repo, error) { return r.Borrowing(dir, r.Dir) }

// Borrowing is Overlay for the objects of any git folder that nothing is writing. Git reads none of that folder's config.
func (r Repo) Borrowing(dir, gitDir string) (Repo, error) {
	overlay := Repo{dir, r.Limits}
	if err := overlay.Init(); err != nil {
		return overlay, err
	}
	return overlay, os.WriteFile(filepath.Join(dir, "objects", "info", "alternates"), []byte(`"`+quoter.Replace(filepath.Join(gitDir, "objects"))+"\"\n"), 0o600)
}

// ClearLocks removes what a git that was killed has left. No other may be at work.
func (r Repo) ClearLocks() {
	_ = filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, _ error) error {
		if path == filepath.Join(r.Dir, "objects") {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".lock") && !entry.IsDir() {
			_ = os.Remove(path)
		}
		return nil
	})
}

// command is one run of git.
type command struct {
	args []string
	// config holds KEY=VALUE settings, which unlike arguments other users cannot list.
	config []string
	env    []string
	stdin  io.Reader
}

// git runs a command and returns what it printed, less the final newline.
func (r Repo) git(ctx context.Context, args ...string) (string, error) {
	return r.output(ctx, command{args: args})
}

func (r Repo) output(ctx context.Context, c command) (string, error) {
	var out []byte
	err := r.stream(ctx, c, func(stdout io.Reader) (err error) {
		out, err = io.ReadAll(io.LimitReader(stdout, 1<<20))
		return err
	})
	return strings.TrimSuffix(string(out), "\n"), err
}

// stream runs a command and gives its output to read. If that fails, git is killed.
func (r Repo) stream(ctx context.Context, c command, read func(io.Reader) error) error {
	cmd := exec.CommandContext(ctx, "git", c.args...)
	cmd.Dir, cmd.Env, cmd.Stdin = r.Dir, r.environment(c), c.stdin
	// Git's helpers must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	stderr := clip.Buffer{Limit: 4 << 10}
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fault.New(fault.GitFailed, "git cannot run on the server: %v", err)
	}
	if err = read(stdout); err != nil {
		_ = cmd.Cancel()
	}
	stdout.Close()
	failure := cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && failure != nil:
		if stderr.Cut { // a line that was cut could end in part of a secret, which redaction would miss
			stderr.Data = stderr.Data[:bytes.LastIndexByte(stderr.Data, '\n')+1]
		}
		said := strings.ReplaceAll(string(stderr.Data), filepath.Dir(r.Dir), "")
		return fault.New(fault.GitFailed, "git %s failed: %s", c.args[0], toolspec.Valid(strings.TrimSpace(said)))
	}
	return err
}

func (r Repo) objects() objects.Repository {
	return objects.Repository{Dir: r.Dir, MaxObject: max(r.Limits.MaxBytes, 256<<20)}
}

func (r Repo) environment(c command) []string {
	env := slices.Concat(r.objects().Environment(), []string{"GIT_CEILING_DIRECTORIES=" + filepath.Dir(r.Dir)}, c.env)
	settings := append([]string{
		"core.hooksPath=" + os.DevNull, "protocol.allow=never", "gc.auto=0", "maintenance.auto=false", "core.compression=1", "core.fsync=committed",
	}, c.config...)
	for i, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, value))
	}
	return append(env, fmt.Sprint("GIT_CONFIG_COUNT=", len(settings)))
}

// checkRef refuses what git would read as an option, a refspec or a pattern.
func (r Repo) checkRef(ctx context.Context, field, name string) error {
	if name != "" && len(name) <= 255 && !strings.ContainsAny(name[:1], "-+") && !strings.ContainsRune(name, 0) {
		_, err := r.git(ctx, "check-ref-format", "--allow-onelevel", name)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if _, missing := exec.LookPath("git"); missing != nil {
			return err
		}
	}
	return fault.New(fault.InvalidArgument, `%s %.80q is not a name that git accepts; write it like "fix/overflow"`, field, name)
}
