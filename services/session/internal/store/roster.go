package store

import (
	"context"
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reins/reins/services/internal/suspend"
)

// roster is the folder in which the processes that share a SQLite database find
// each other. Each has a file there with its address, and keeps it locked. The
// kernel drops the lock as the process ends, so nobody waits for a time-out.
type roster struct {
	dir  string
	mine *os.File
	// locks is for POSIX locks, whose holder the kernel will name. A process locks
	// joinByte while it joins, and the replicaByte of its replica until it leaves.
	locks *os.File
}

const joinByte = 0

func replicaByte(replica string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(replica))
	return joinByte + 1 + int64(hash.Sum64()>>2)
}

// joining keeps apart the stores of one process, which POSIX locks do not.
var joining sync.Mutex

// joinRoster enters a replica, and runs setUp while no other process is joining.
func joinRoster(ctx context.Context, dir, replica, address string, setUp func() error) (_ *roster, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	joining.Lock()
	defer joining.Unlock()
	r := &roster{dir: dir}
	if r.locks, err = os.OpenFile(dir+".lock", os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	unlock, err := r.lockToJoin(ctx)
	if err == nil {
		if err = r.enter(ctx, replica, address); err == nil {
			err = setUp()
		}
		unlock()
	}
	if err != nil {
		return nil, errors.Join(err, r.leave())
	}
	return r, nil
}

// lockToJoin waits as long as the holder is running, since it may be upgrading a large database.
func (r *roster) lockToJoin(ctx context.Context) (unlock func(), err error) {
	var watch StopWatch
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 16*time.Millisecond) {
		done := suspend.Postpone()
		if err = lockByte(r.locks, unix.F_WRLCK, joinByte); err == nil {
			return func() {
				_ = lockByte(r.locks, unix.F_UNLCK, joinByte)
				done()
			}, nil
		}
		done()
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return nil, err
		}
		if err := watch.check(holderOf(r.locks, unix.F_WRLCK, joinByte)); err != nil {
			return nil, err
		}
		time.Sleep(pause)
	}
	return nil, ctx.Err()
}

// enter removes the files of the replicas that have ended, and adds this one's.
func (r *roster) enter(ctx context.Context, replica, address string) error {
	others, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	for _, other := range others {
		if at, err := r.locate(ctx, other.Name()); err == nil && !at.Alive {
			os.Remove(filepath.Join(r.dir, other.Name()))
		}
	}
	if r.mine, err = os.OpenFile(filepath.Join(r.dir, replica), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	_, err = r.mine.WriteString(address)
	return errors.Join(err, flock(r.mine, syscall.LOCK_EX), lockByte(r.locks, unix.F_RDLCK, replicaByte(replica)))
}

func (r *roster) locate(_ context.Context, replica string) (Presence, error) {
	file, err := os.Open(filepath.Join(r.dir, replica))
	if errors.Is(err, fs.ErrNotExist) {
		return Presence{}, nil
	} else if err != nil {
		return Presence{}, err
	}
	defer file.Close()
	if err := flock(file, syscall.LOCK_SH|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		return Presence{}, err
	}
	address, err := io.ReadAll(file)
	return Presence{Alive: true, Address: string(address), Stopped: ifStopped(holderOf(r.locks, unix.F_WRLCK, replicaByte(replica)))}, err
}

func (r *roster) leave() (err error) {
	if r.mine != nil {
		err = errors.Join(os.Remove(r.mine.Name()), r.mine.Close())
	}
	return errors.Join(err, r.locks.Close())
}

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
