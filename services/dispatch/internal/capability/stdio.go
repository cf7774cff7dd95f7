package capability

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/sandbox"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
)

// A process is a server in a sandbox of its own, spoken to through its standard streams.
type process struct {
	mcp.IOTransport
	stdin   *os.File
	running *sandbox.Process
	stderr  tail
	hidden  []string
}

func start(in invocation, server *config.MCP, profile *internalv1.Profile, permit func() *tool.Permit) (link, error) {
	env, err := server.Environment()
	if err != nil {
		return nil, err
	}
	p := &process{}
	expand := strings.NewReplacer("${workspace}", in.Scope.GetWorkspacePath()).Replace
	cmd := sandbox.Command{Stderr: &p.stderr}
	for _, arg := range server.Command {
		cmd.Args = append(cmd.Args, expand(arg))
	}
	for _, name := range config.Names(env) {
		if _, secret := server.EnvFrom[name]; secret {
			p.hidden = append(p.hidden, env[name])
		} else {
			env[name] = expand(env[name])
		}
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	// Launchers such as npx and python load code from the current folder. An
	// agent must not get its own code run with what only the server was given.
	if len(server.EnvFrom)+len(server.WritePaths)+len(server.Hosts) > 0 {
		cmd.Dir = "/"
	}
	spec := walls(in.Scope, profile, server)
	guard := &egress.Guard{Private: slices.Concat(in.Tenant.Network.Private, server.Addresses()), Allow: func(ctx context.Context, host string) error {
		return reach(ctx, permit(), server, host)
	}}
	spec.Proxy = guard.ServeConn

	stdin, toServer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	fromServer, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, toServer.Close())
	}
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	if p.running, err = in.pool.Start(spec, cmd); err != nil {
		return nil, errors.Join(err, toServer.Close(), fromServer.Close())
	}
	p.stdin = toServer
	p.IOTransport = mcp.IOTransport{Reader: fromServer, Writer: toServer, MaxLineLength: maxMessage}
	return p, nil
}

// walls is the calling profile, plus what the operator listed for the server.
func walls(scope *internalv1.Scope, profile *internalv1.Profile, server *config.MCP) sandbox.Spec {
	spec := sandbox.SpecFor(scope, profile)
	spec.Service = server.Name
	spec.Hosts = slices.Concat(spec.Hosts, server.Hosts)
	spec.Read = slices.Concat(spec.Read, server.ReadPaths, server.WritePaths)
	for _, arg := range server.Command {
		if info, err := os.Stat(arg); err == nil && filepath.IsAbs(arg) && info.Mode().IsRegular() {
			spec.Read = append(spec.Read, arg)
		}
	}
	// Where nothing at all may be written, as behind the Plan gate, that holds for the server too.
	if len(spec.Write) > 0 {
		spec.Write = slices.Concat(spec.Write, server.WritePaths)
	}
	return spec
}

// reach puts a server's connection to policy.
func reach(ctx context.Context, permit *tool.Permit, server *config.MCP, host string) error {
	action := tool.Host(host)
	action.McpServer = server.Name
	if verdict := permit.Ask(ctx, action); !tool.Allowed(verdict) {
		return fmt.Errorf("%s The operator can list the host in mcp.%s.hosts", verdict.GetReason(), server.Name)
	}
	return nil
}

func (*process) setVersion(string) {}

func (p *process) close(session *mcp.ClientSession) {
	_ = errors.Join(p.Writer.Close(), p.Reader.Close())
	p.running.Stop()
	if session != nil {
		_ = session.Close()
	}
}

func (p *process) lastWords() string {
	said := strings.TrimSpace(p.stderr.String() + "\n" + p.running.Wait(context.Background()).Note)
	if said == "" {
		return ""
	}
	return " It runs in a sandbox, with only the paths and hosts that the config lists for it. It last said:\n" + said
}

func (p *process) secrets() []string { return p.hidden }

// tail keeps the last lines that were written to it.
type tail struct {
	mu   sync.Mutex
	text string
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	const most = 2 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text += string(p); len(t.text) > most {
		t.text, t.cut = t.text[len(t.text)-most:], true
	}
	return len(p), nil
}

// String leaves out a line that was cut, which could start with part of a secret.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, rest, _ := strings.Cut(t.text, "\n"); t.cut {
		return rest
	}
	return t.text
}
