package model

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/config"
)

const (
	keyCommandTimeout = time.Minute
	// keyLifetime is for a key that does not say when it expires.
	keyLifetime = 5 * time.Minute
	// keyMargin is how long before its expiry a key is replaced.
	keyMargin   = 30 * time.Second
	maxKeyBytes = 32 << 10
)

// keyCommands shares each api_key_command's key among all the sessions that use it.
type keyCommands struct {
	mu  sync.Mutex
	all map[string]*keyCommand
}

// of returns nil for a backend that has no command.
func (k *keyCommands) of(cfg *config.Backend) *keyCommand {
	if len(cfg.APIKeyCommand) == 0 {
		return nil
	}
	id := fmt.Sprintf("%q %q", cfg.CommandDir, cfg.APIKeyCommand)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.all[id] == nil {
		k.all[id] = &keyCommand{argv: cfg.APIKeyCommand, dir: cfg.CommandDir, path: cfg.CommandPath, lock: make(chan struct{}, 1)}
	}
	return k.all[id]
}

// keyCommand is a program that prints a short-lived key.
type keyCommand struct {
	argv []string
	dir  string
	path func() string

	// lock guards what follows. It is a channel so that a wait for it can be cancelled.
	lock    chan struct{}
	key     string
	expires time.Time
}

// get returns a key, running the program if the last has expired or is the one
// that the server refused.
func (c *keyCommand) get(ctx context.Context, refused string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, keyCommandTimeout, fmt.Errorf("it did not end within %v", keyCommandTimeout))
	defer cancel()
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if c.key == refused || !time.Now().Before(c.expires) {
		key, err := c.run(ctx)
		if err != nil {
			return "", err
		}
		// Without its monotonic part, the time goes on counting while the machine sleeps.
		c.key, c.expires = key, expiryOf(key).Round(0)
	}
	return c.key, nil
}

func (c *keyCommand) run(ctx context.Context) (string, error) {
	stdout, stderr := &clip.Buffer{Limit: maxKeyBytes}, &clip.Buffer{Limit: maxKeyBytes}
	if !filepath.IsAbs(c.argv[0]) { // exec would search all of PATH
		return "", exec.ErrNotFound
	}
	cmd := exec.CommandContext(ctx, c.argv[0], c.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.dir, stdout, stderr, 200*time.Millisecond
	cmd.Env = append(cmd.Environ(), "PATH="+c.path())
	// With no terminal, a program that wants a password fails and does not hang.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	key := strings.TrimSpace(string(stdout.Data))
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // it may leave a daemon behind
		said := printable(withoutTokens(string(stderr.Data)), key, c.key)
		return "", errors.New(strings.TrimSuffix(fmt.Sprintf("%v: %s", err, said), ": "))
	case key == "":
		return "", errors.New("it printed nothing")
	case stdout.Cut || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }):
		return "", errors.New("it printed more than a key")
	}
	return key, nil
}

// withoutTokens hides the words that look like keys. A script that fails may
// have traced one that Reins has never seen.
func withoutTokens(text string) string {
	const shortest = 16
	words := strings.Fields(text)
	for i, word := range words {
		if len(word) >= shortest && strings.ContainsFunc(word, unicode.IsDigit) && !filepath.IsAbs(word) {
			words[i] = hidden
		}
	}
	return strings.Join(words, " ")
}

// expiryOf returns when to stop using a key. Only a JSON Web Token says so itself.
func expiryOf(key string) time.Time {
	var claims struct{ Exp float64 }
	if parts := strings.Split(key, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 {
			return time.Unix(int64(claims.Exp), 0).Add(-keyMargin)
		}
	}
	return time.Now().Add(keyLifetime)
}

// checkKeyCommand reports a program that is not there, without running it.
func checkKeyCommand(cfg *config.Backend) error {
	if len(cfg.APIKeyCommand) == 0 {
		return nil
	}
	if err := cfg.FindCommand(); err != nil {
		return fmt.Errorf("backend %s cannot run its api_key_command: %w; install the program, or give its path", cfg.Name, err)
	}
	return nil
}
