// Package running lets a command find the server that runs on a data folder.
package running

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// noteFile is locked for as long as its server listens. The note of a dead one is never
// believed, since anyone may by now have its port, and would be sent the local key.
const noteFile = "server.json"

// Server is one that takes plain text on loopback.
type Server struct {
	Address string `json:"address"`
	// KeyFile holds its local key.
	KeyFile string `json:"key_file"`
}

// Announce notes a server in its data folder, in place of any other, until the file is closed.
func Announce(dataDir string, s Server) (*os.File, error) {
	f, err := os.CreateTemp(dataDir, ".server-*")
	if err != nil {
		return nil, err
	}
	if err = errors.Join(syscall.Flock(int(f.Fd()), syscall.LOCK_EX), json.NewEncoder(f).Encode(s)); err == nil {
		err = os.Rename(f.Name(), filepath.Join(dataDir, noteFile))
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	return f, nil
}

// Find returns the server that was last announced in a data folder, if it still runs.
func Find(dataDir string) (s Server, found bool) {
	f, err := os.Open(filepath.Join(dataDir, noteFile))
	if err != nil {
		return s, false
	}
	defer f.Close()
	held := errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	found = held && json.NewDecoder(f).Decode(&s) == nil
	return s, found
}
