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

// git reads no config but the store's own, and there is none.
func (s *Store) git(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = s.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_DIR=" + s.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ATTR_NOSYSTEM=1",
		"GIT_ALLOC_LIMIT=1g", // A small pack can declare an enormous object.
	}
	return cmd
}

func errNoGit(err error) error {
	return fault.New(fault.GitFailed, "reading the history of files needs git, which cannot run on the server: %v", err)
}

// A Reader reads objects, one at a time. It starts git when it is first used.
type Reader struct {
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
func (s *Store) Reader(ctx context.Context) *Reader { return &Reader{store: s, ctx: ctx} }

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
	cmd := r.store.git(r.ctx, "cat-file", "--batch")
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
	r.store.mu.RLock()
	unsealed := r.store.draft.has(id) || r.store.sealed.has(id)
	r.store.mu.RUnlock()
	if unsealed {
		if err := r.store.Seal(); err != nil {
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
	if strings.HasSuffix(line, " missing\n") && !r.isWider {
		r.wider = cmp.Or(r.wider, &Reader{store: r.store, ctx: r.ctx, isWider: true})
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

// Patch returns the difference between two trees. Past limit bytes, it leaves out whole files and says so.
func (s *Store) Patch(ctx context.Context, from, to ID, renames bool, limit int) (patch []byte, truncated bool, err error) {
	if err := s.Seal(); err != nil {
		return nil, false, err
	}
	cmd := s.git(ctx, "diff-tree", "-r", "--patch", "--binary", map[bool]string{true: "--find-renames", false: "--no-renames"}[renames], from.String(), to.String())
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
