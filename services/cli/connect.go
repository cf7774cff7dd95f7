package cli

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"
	"mvdan.cc/sh/v3/syntax"

	"github.com/reins/reins/client"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/certs"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/internal/inputlog"
)

// restartPatience is the default handover window: a server that is back within it goes on with the work.
const restartPatience = 2 * time.Minute

// link holds the flags that say where the services are.
type link struct {
	start  Start
	server string
	// keyFile holds the key of a server that was found through the data folder.
	keyFile   string
	local     config.Options
	tls       config.TLS
	plaintext bool
	json      bool
	onRetry   func(error)
	publish   []repl.Mapping
}

// add gives a command the flags that all clients of the services have.
func (l *link) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.server, "server", "", "use the server at `HOST:PORT`, with the key in REINS_API_KEY or in --data-dir")
	flags.StringVar(&l.local.Path, "config", "", "config `FILE` (default ~/.config/reins/reins.toml)")
	flags.StringVar(&l.local.DataDir, "data-dir", "", "`FOLDER` for sessions and keys (default ~/.local/share/reins)")
	flags.StringVar(&l.tls.CA, "tls-ca", "", "trust the server's certificate if the CA in `FILE` signed it")
	flags.StringVar(&l.tls.Cert, "tls-cert", "", "present the client certificate in `FILE`")
	flags.StringVar(&l.tls.Key, "tls-key", "", "`FILE` with the key of --tls-cert")
	flags.BoolVar(&l.plaintext, "plaintext", false, "use no TLS, even if --server is not on this machine")
	flags.BoolVar(&l.json, "json", false, "print one protojson message a line")
}

// addNetwork gives a command the flags that open the sandbox's network for one run.
func (l *link) addNetwork(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&l.local.AllowHosts, "allow-host", nil, "let the agent reach `HOST`, or the registry of go, npm, pypi, crates or maven; may be repeated")
	cmd.Flags().Func("allow-port", "let commands reach this machine's TCP `PORT`; may be repeated", l.local.AllowPort)
}

// addPublish gives --publish to a command that follows a session's work.
func (l *link) addPublish(cmd *cobra.Command) {
	cmd.Flags().Func("publish", "bring the session's `PORT`, or LOCAL:PORT, to this machine's loopback; may be repeated", func(text string) error {
		m, err := repl.ParseMapping(text)
		l.publish = append(l.publish, m)
		return err
	})
}

// command is a line for a human to paste, which reaches a session as this run did.
func (l *link) command(name, session string) string {
	line := "reins " + name
	flags := [][2]string{
		{"server", l.server}, {"tls-ca", l.tls.CA}, {"tls-cert", l.tls.Cert}, {"tls-key", l.tls.Key},
		{"config", l.local.Path}, {"data-dir", l.local.DataDir}, {"backend", l.local.Backend},
	}
	for _, host := range l.local.AllowHosts {
		flags = append(flags, [2]string{"allow-host", host})
	}
	for _, port := range l.local.AllowPorts {
		flags = append(flags, [2]string{"allow-port", fmt.Sprint(port)})
	}
	for _, m := range l.publish {
		flags = append(flags, [2]string{"publish", m.String()})
	}
	if l.plaintext {
		line += " --plaintext"
	}
	for _, flag := range append(flags, [2]string{"session", session}) {
		if quoted, err := syntax.Quote(flag[1], syntax.LangBash); err == nil && flag[1] != "" {
			line += " --" + flag[0] + " " + quoted
		}
	}
	return line
}

// call is one run of a command.
type call struct {
	*client.Client
	output
	args  []string
	link  *link
	ports *repl.Ports
}

// action is the body of a command that needs the services.
type action func(context.Context, call) error

// connected makes cmd run act with the services at hand.
func connected(cmd *cobra.Command, start Start, act action) *cobra.Command {
	l := &link{start: start}
	l.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return l.do(cmd.Context(), args, act) }
	return cmd
}

func (l *link) do(ctx context.Context, args []string, act action) error {
	out := newOutput(l.json)
	if l.onRetry == nil {
		sometimes := &rate.Sometimes{Interval: 10 * time.Second}
		l.onRetry = func(err error) {
			sometimes.Do(func() { out.progress(out.stderr.Warning("Trying again: " + err.Error())) })
		}
	}
	if l.server != "" {
		// A mere client waits and prints. More threads would only wake each other.
		runtime.GOMAXPROCS(1)
		c, err := l.dial(out)
		if err != nil {
			return err
		}
		defer c.Close()
		return l.withPorts(ctx, call{Client: c, output: out, args: args, link: l}, act)
	}
	cfg, err := config.Open(l.local)
	if err != nil {
		return err
	}
	conn, stop, err := l.start(context.WithoutCancel(ctx), cfg)
	if err != nil {
		return err
	}
	defer stop()
	return l.withPorts(ctx, call{Client: client.New(conn, client.Options{OnRetry: l.onRetry}), output: out, args: args, link: l}, act)
}

// withPorts opens the published ports first, so that one which is taken starts no work.
func (l *link) withPorts(ctx context.Context, c call, act action) error {
	c.ports = repl.NewPorts(c.Client, l.server == "", func(text string) { c.progress(c.stderr.Warning(text)) })
	defer c.ports.Close()
	for _, m := range l.publish {
		if err := c.ports.Publish(m); err != nil {
			return repl.Usagef("--publish %v: %w", m, err)
		}
		c.progress(c.stderr.Note(m.Describe()))
	}
	return act(ctx, c)
}

func (l *link) dial(out output) (*client.Client, error) {
	if len(l.local.AllowHosts) > 0 {
		return nil, repl.Usagef("--allow-host does not reach a running server; list the host under [network] allow in the server's config")
	}
	if len(l.local.AllowPorts) > 0 {
		return nil, repl.Usagef("--allow-port does not reach a running server; give it to `reins serve`, or list the port under [network] host_ports in the server's config")
	}
	if l.local.Path != "" {
		out.progress(out.stderr.Note("--config is not read with --server: the server's own config applies."))
	}
	key, err := l.key()
	if err != nil {
		return nil, err
	}
	opts := client.Options{APIKey: key, Plaintext: l.plaintext, Patience: restartPatience, OnRetry: l.onRetry}
	if l.tls != (config.TLS{}) {
		if l.plaintext || (l.tls.Cert == "") != (l.tls.Key == "") {
			return nil, repl.Usagef("--tls-cert and --tls-key go together, and no --tls flag goes with --plaintext")
		}
		if opts.TLS, err = certs.Client(l.tls); err != nil {
			return nil, repl.Usagef("%w", err)
		}
	}
	c, err := client.Dial(l.server, opts)
	if err != nil {
		return nil, repl.Usagef("--server: %w", err)
	}
	return c, nil
}

// dataDir is where the client keeps what no agent may read. With --server it is still this machine's folder.
func (l *link) dataDir() (string, error) {
	if l.local.DataDir != "" {
		return l.local.DataDir, nil
	}
	return config.DefaultDataDir()
}

func (l *link) history() (inputlog.Log, error) {
	dir, err := l.dataDir()
	return inputlog.In(dir), err
}

// key never sends the default data folder's key to another machine.
func (l *link) key() (string, error) {
	if l.keyFile != "" {
		return identity.ReadKeyFile(l.keyFile)
	}
	fromEnv := strings.TrimSpace(os.Getenv("REINS_API_KEY"))
	dir := l.local.DataDir
	if dir == "" && fromEnv == "" && client.IsLoopback(l.server) {
		dir, _ = config.DefaultDataDir()
	}
	const hint = "set REINS_API_KEY, or pass the server's --data-dir"
	if dir != "" {
		key, err := identity.ReadLocalKey(dir)
		if err == nil {
			return key, nil
		}
		if fromEnv == "" {
			return "", repl.Usagef("there is no key for the server (%w); start `reins serve` first, %s", err, hint)
		}
	}
	if fromEnv == "" {
		return "", repl.Usagef("there is no key for the server; %s", hint)
	}
	return fromEnv, nil
}
