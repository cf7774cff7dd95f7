package main

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
)

//go:embed grok.toml
var grokConfig string

// grok is Grok Build over the Agent Client Protocol. Its sandbox confines a whole process to
// one workspace, so each session has a process of its own.
type grok struct {
	lab      *lab
	dir      string
	sessions sync.Map // of *peer, by session id
}

func (l *lab) newGrok() (*grok, error) {
	dir, err := l.folder(map[string]string{
		"home/.grok/config.toml": strings.Replace(grokConfig, "MODEL_URL", l.model.grokURL(), 1),
		"tmp/.keep":              "",
	})
	return &grok{lab: l, dir: dir}, err
}

func (g *grok) open(workspace string) (string, error) {
	cmd := g.lab.command(filepath.Join(g.dir, "home"), g.lab.grok, "agent", "--always-approve", "--no-leader", "-m", "scripted", "stdio")
	cmd.Dir = workspace
	cmd.Env = append(cmd.Env, "TMPDIR="+filepath.Join(g.dir, "tmp"), "DUMMY_KEY=dummy", "XAI_API_KEY=dummy",
		"GROK_SANDBOX=workspace", "GROK_DISABLE_AUTOUPDATER=1", "GROK_MEMORY=0",
		"GROK_XAI_API_BASE_URL="+g.lab.model.grokURL(), "GROK_MODELS_BASE_URL="+g.lab.model.grokURL())
	p, err := g.lab.startPeer(cmd)
	if err != nil {
		return "", err
	}
	if _, err := p.call("initialize", `{"protocolVersion":1,"clientCapabilities":{}}`); err != nil {
		return "", err
	}
	answer, err := p.call("session/new", `{"cwd":`+encode(workspace)+`,"mcpServers":[]}`)
	g.sessions.Store(answer.Result.SessionID, p)
	return answer.Result.SessionID, err
}

func (g *grok) turn(session, prompt string) error {
	p, _ := g.sessions.Load(session)
	answer, err := p.(*peer).call("session/prompt", fmt.Sprintf(`{"sessionId":%q,"prompt":[{"type":"text","text":%q}]}`, session, prompt))
	if reason := answer.Result.StopReason; err == nil && reason != "end_turn" {
		err = fmt.Errorf("a turn ended as %q", reason)
	}
	return err
}

func (g *grok) stop() {
	for _, p := range g.sessions.Range {
		p.(*peer).stop()
	}
}
