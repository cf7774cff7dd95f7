package main

import (
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed codex.toml
var codexConfig string

// codexCommand returns a way to run Codex in a fresh home, with a dummy key.
func (l *lab) codexCommand() (func(args ...string) *exec.Cmd, error) {
	dir, err := l.folder(map[string]string{
		"home/.codex/config.toml": strings.Replace(codexConfig, "MODEL_URL", l.model.url(), 1),
		"tmp/.keep":               "",
	})
	return func(args ...string) *exec.Cmd {
		cmd := l.command(filepath.Join(dir, "home"), l.codex, args...)
		cmd.Env = append(cmd.Env, "DUMMY_KEY=dummy", "TMPDIR="+filepath.Join(dir, "tmp"))
		return cmd
	}, err
}

// codex is "codex app-server".
type codex struct{ *peer }

func (l *lab) serveCodex() (*codex, error) {
	command, err := l.codexCommand()
	if err != nil {
		return nil, err
	}
	p, err := l.startPeer(command("app-server", "--strict-config"))
	if err != nil {
		return nil, err
	}
	if _, err := p.call("initialize", `{"clientInfo":{"name":"bench","version":"1"},"capabilities":{"experimentalApi":true}}`); err != nil {
		return nil, err
	}
	_, err = fmt.Fprintln(p.stdin, `{"method":"initialized"}`)
	return &codex{p}, err
}

func (c *codex) open(workspace string) (string, error) {
	answer, err := c.call("thread/start", `{"cwd":`+encode(workspace)+`}`)
	return answer.Result.Thread.ID, err
}

func (c *codex) turn(session, prompt string) error {
	if _, err := c.call("turn/start", fmt.Sprintf(`{"threadId":%q,"input":[{"type":"text","text":%q}]}`, session, prompt)); err != nil {
		return err
	}
	return c.awaitTurn(session)
}

func (c *codex) awaitTurn(session string) error {
	end, err := c.await(session)
	if status := end.Params.Turn.Status; err == nil && status != "completed" {
		err = fmt.Errorf("a turn ended as %q", status)
	}
	return err
}

func (c *codex) pursue(session, objective string, rounds int) error {
	_, err := c.call("thread/goal/set", fmt.Sprintf(`{"threadId":%q,"objective":%q}`, session, objective))
	for i := 0; err == nil && i < rounds; i++ {
		err = c.awaitTurn(session)
	}
	if err == nil {
		_, err = c.call("thread/goal/clear", fmt.Sprintf(`{"threadId":%q}`, session))
	}
	return err
}
