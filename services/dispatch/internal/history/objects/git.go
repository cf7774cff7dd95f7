package objects

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/reins/reins/services/internal/fault"
)

// ErrDamaged says that an object is missing, or is not what its id says.
var ErrDamaged = errors.New("its stored content is missing or damaged")

// A Repository is a bare one whose config is Reins's own, so that git may run in it on the host.
type Repository struct {
	Dir string
	// MaxObject bounds git's memory, since a small pack can declare an enormous object.
	MaxObject int64
}

// Environment shuts out the config, credentials and proxies of the server's own user.
func (r Repository) Environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ATTR_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1", fmt.Sprint("GIT_ALLOC_LIMIT=", r.MaxObject),
	}
}

func (r Repository) git(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = r.Dir, append(r.Environment(), "GIT_DIR="+r.Dir)
	return cmd
}

func (s *Store) repository() Repository { return Repository{s.dir, 1 << 30} }

func errNoGit(err error) error {
	return fault.New(fault.GitFailed, "reading the history of files needs git, which cannot run on the server: %v", err)
}

// A Reader reads objects, one at a time. It starts git when it is first used.
type Reader struct {
	repository Repository
	// store is nil if the repository is none.
	store *Store
	ctx   context.Context
	// wider also reads the packs that are not trusted, and is asked only for what the others lack.
	wider   *Reader
	isWider bool

	mu  sync.Mutex
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// Reader returns a Reader, which must be closed.
func (r Repository) Reader(ctx context.Context) *Reader { return &Reader{repository: r, ctx: ctx} }

// Reader returns a Reader that also finds what is not sealed yet, or not trusted. It must be closed.
func (s *Store) Reader(ctx context.Context) *Reader {
	return &Reader{repository: s.repository(), store: s, ctx: ctx}
}

// reveal lets git find an object that is still in a draft.
func (s *Store) reveal(id ID) error {
	s.mu.RLock()
	unsealed := s.draft.has(id) || s.sealed.has(id)
	s.mu.RUnlock()
	if !unsealed {
		return nil
	}
	return s.Seal()
}

// Close ends git.
func (r *Reader) Close() {
	if r.stop(); r.wider != nil {
		r.wider.Close()
	}
}

func (r *Reader) stop() {
	if r.cmd != nil {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
		r.cmd = nil
	}
}

func (r *Reader) start() (err error) {
	cmd := r.repository.git(r.ctx, "cat-file", "--batch")
	if r.isWider {
		cmd.Env = append(cmd.Env, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+untrustedFolder)
	}
	var out io.Reader
	if r.in, err = cmd.StdinPipe(); err == nil {
		out, err = cmd.StdoutPipe()
	}
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return cmp.Or(context.Cause(r.ctx), errNoGit(err))
	}
	r.cmd, r.out = cmd, bufio.NewReaderSize(out, 64<<10)
	return nil
}

// Copy writes an object's content to the writer that open returns. With an error,
// what was written must not be used.
func (r *Reader) Copy(id ID, open func(Kind, int64) io.Writer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.store != nil {
		if err := r.store.reveal(id); err != nil {
			return err
		}
	}
	if r.cmd == nil {
		if err := r.start(); err != nil {
			return err
		}
	}
	_, _ = io.WriteString(r.in, id.String()+"\n") // If git has ended, there is no answer.
	line, _ := r.out.ReadString('\n')
	if strings.HasSuffix(line, " missing\n") && r.store != nil {
		r.wider = cmp.Or(r.wider, &Reader{repository: r.repository, ctx: r.ctx, isWider: true})
		return r.wider.Copy(id, open)
	}
	var kind Kind
	var size int64
	if _, err := fmt.Sscan(strings.TrimPrefix(line, id.String()), &kind, &size); err != nil {
		r.stop()
		return cmp.Or(context.Cause(r.ctx), ErrDamaged)
	}
	h := NewHash(kind, size)
	_, err := io.CopyN(io.MultiWriter(open(kind, size), h), r.out, size)
	if errors.Is(err, io.EOF) || err == nil && ID(h.Sum(nil)) != id {
		err = ErrDamaged
	}
	if err != nil {
		r.stop()
		return cmp.Or(context.Cause(r.ctx), err)
	}
	_, err = r.out.Discard(1)
	return err
}

// Read returns a whole object.
func (r *Reader) Read(id ID) (kind Kind, content []byte, err error) {
	var out bytes.Buffer
	err = r.Copy(id, func(k Kind, _ int64) io.Writer { kind = k; return &out })
	return kind, out.Bytes(), err
}

// Patch is that of a Repository, for two stored trees.
func (s *Store) Patch(ctx context.Context, from, to ID, renames bool, limit int) (patch []byte, truncated bool, err error) {
	if err := s.Seal(); err != nil {
		return nil, false, err
	}
	return s.repository().Patch(ctx, from.String(), to.String(), renames, limit)
}

// Patch returns the difference between two trees or commits. Past limit bytes, it leaves out whole files and says so.
func (r Repository) Patch(ctx context.Context, from, to string, renames bool, limit int) (patch []byte, truncated bool, err error) {
	option := "--no-renames"
	if renames {
		option = "--find-renames"
	}
	cmd := r.git(ctx, "diff-tree", "-r", "--patch", "--binary", option, from, to)
	out, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return nil, false, cmp.Or(context.Cause(ctx), errNoGit(err))
	}
	patch, _ = io.ReadAll(io.LimitReader(out, int64(limit)+1))
	out.Close()
	switch failure := cmd.Wait(); {
	case len(patch) > limit:
		return patch[:bytes.LastIndex(patch, []byte("\ndiff --git "))+1], true, nil
	case failure != nil:
		return nil, false, cmp.Or(context.Cause(ctx), ErrDamaged)
	}
	return patch, false, nil
}
