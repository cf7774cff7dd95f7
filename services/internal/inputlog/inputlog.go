// Package inputlog keeps what a human has sent in a terminal, for later chats to recall.
// It is one private file of JSON lines, which any number of chats may share.
package inputlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// maxEntryBytes leaves out a long paste.
	maxEntryBytes = 32 << 10
	// maxFileBytes is the size at which the older half is dropped.
	maxFileBytes = 1 << 20
	// lockWait is how long another chat, which may be suspended, can hold this one up.
	lockWait = time.Second
)

// Entry is one message or command.
type Entry struct {
	Workspace string `json:"workspace"`
	Session   string `json:"session"`
	Text      string `json:"text"`
	// Pasted is the lines of the text in which @ means nothing.
	Pasted []string `json:"pasted,omitempty"`
}

// Log is the file.
type Log struct{ path string }

// In returns the log of a data folder. Neither has to exist yet.
func In(dataDir string) Log { return Log{filepath.Join(dataDir, "input-history.jsonl")} }

// Read returns a workspace's entries, the oldest first.
func (l Log) Read(workspace string) ([]Entry, error) {
	entries, err := l.all()
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Workspace != workspace }), err
}

// all passes over a line that a crash has cut short, or that is still being written.
func (l Log) all() (entries []Entry, _ error) {
	data, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range bytes.Lines(data) {
		if e := (Entry{}); json.Unmarshal(line, &e) == nil && e.Text != "" {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func encode(e Entry) []byte {
	line, _ := json.Marshal(e) // Strings cannot fail.
	// The line break comes first, so that no entry joins one that was cut short.
	return append([]byte{'\n'}, line...)
}

// Add appends an entry, unless it is too long to keep.
func (l Log) Add(e Entry) error {
	line := encode(e)
	if len(line) > maxEntryBytes {
		return nil
	}
	return l.locked(func() error {
		file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		info, err := file.Stat()
		if err == nil && info.Mode().Perm() != 0o600 {
			err = file.Chmod(0o600)
		}
		if err == nil {
			_, err = file.Write(line)
		}
		if err = errors.Join(err, file.Close()); err != nil || info.Size()+int64(len(line)) <= maxFileBytes {
			return err
		}
		return l.rewrite(maxFileBytes/2, func(Entry) bool { return false })
	})
}

// Forget drops a session's entries.
func (l Log) Forget(session string) error {
	of := func(e Entry) bool { return e.Session == session }
	if entries, err := l.all(); err != nil || !slices.ContainsFunc(entries, of) {
		return err
	}
	return l.locked(func() error { return l.rewrite(maxFileBytes, of) })
}

// rewrite keeps the latest entries that fit. A reader sees the old file or the new one.
func (l Log) rewrite(room int, drop func(Entry) bool) error {
	entries, err := l.all()
	if err != nil {
		return err
	}
	var lines [][]byte
	for _, e := range slices.Backward(slices.DeleteFunc(entries, drop)) {
		line := encode(e)
		if room -= len(line); room < 0 {
			break
		}
		lines = append(lines, line)
	}
	slices.Reverse(lines)
	if err := os.WriteFile(l.path+".new", slices.Concat(lines...), 0o600); err != nil {
		return err
	}
	return os.Rename(l.path+".new", l.path)
}

// locked takes a file of its own, since the log's is replaced.
func (l Log) locked(change func() error) error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(l.path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	for deadline := time.Now().Add(lockWait); ; time.Sleep(time.Millisecond) {
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return change()
		} else if time.Now().After(deadline) {
			return fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
	}
}
