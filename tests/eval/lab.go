package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"google.golang.org/protobuf/encoding/protojson"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// A lab is a temporary folder in which tasks run one after another. All have the
// same workspace path, so a provider's cache serves them as it would one project.
type lab struct {
	options
	dir string
}

func newLab(o options) (*lab, error) {
	if err := os.MkdirAll(o.transcripts, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "eval")
	return &lab{o, dir}, err
}

func (l *lab) close() { _ = remove(l.dir) }

func (l *lab) workspace() string { return filepath.Join(l.dir, "project") }

// remove deletes a folder, with any in it that an agent has made read-only.
func remove(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// reset leaves the workspace with just these files, and the agent with no home from an earlier task.
func (l *lab) reset(files map[string]string) error {
	if err := errors.Join(remove(l.workspace()), remove(filepath.Join(l.dir, "agent")), os.Mkdir(l.workspace(), 0o755)); err != nil {
		return err
	}
	root, err := os.OpenRoot(l.workspace())
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.WriteFile(name, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// start runs Reins in the workspace, and passes each of its events to see, with
// the line that held it. The turn is cancelled when ctx ends.
func (l *lab) start(ctx context.Context, data, stdin string, args []string, see func(*reinsv1.Event, []byte)) error {
	cmd := exec.CommandContext(ctx, l.reins, append([]string{args[0], "--json", "--data-dir", filepath.Join(l.dir, data)}, args[1:]...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = l.workspace(), l.env, strings.NewReader(stdin), &stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var garbled error
	settled := false
	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break
		}
		event := &reinsv1.Event{}
		garbled = cmp.Or(garbled, protojson.Unmarshal(line, event))
		settled = settled || event.GetResult() != nil
		see(event, line)
	}
	// The result says all that an exit code does.
	if err := cmd.Wait(); !settled && ctx.Err() == nil {
		return fmt.Errorf("reins %s gave no result (%w): %s", args[0], cmp.Or(err, io.EOF), strings.TrimSpace(stderr.String()))
	}
	return garbled
}

// script writes a config whose one backend, NAME, gives the replies, and returns its path.
func script(dir, name string, replies []reply) (config string, err error) {
	text, err := toml.Marshal(map[string][]reply{"reply": replies})
	if err != nil {
		return "", err
	}
	config = filepath.Join(dir, name+".toml")
	backend := fmt.Sprintf("[backends.%s]\napi = 'script'\nscript = '%[1]s-replies.toml'\n", name)
	return config, errors.Join(os.WriteFile(filepath.Join(dir, name+"-replies.toml"), text, 0o600), os.WriteFile(config, []byte(backend), 0o600))
}
