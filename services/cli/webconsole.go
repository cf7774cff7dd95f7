package cli

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/browser"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/running"
)

// Host is Start for services that also serve the web console, at the address that it returns.
type Host func(ctx context.Context, cfg *config.Source, listen string) (conn grpc.ClientConnInterface, address string, stop func(), err error)

// webConsole opens the web console, and is its server unless the link names one.
type webConsole struct {
	link
	listen    string
	noBrowser bool
	role      reinsv1.Role
	// address is known once the services have started here.
	address string
}

func newWebConsole(cmd *cobra.Command, host Host) *webConsole {
	w := &webConsole{}
	w.start = func(ctx context.Context, cfg *config.Source) (conn grpc.ClientConnInterface, stop func(), err error) {
		if w.listen != "" && !client.IsLoopback(w.listen) {
			return nil, nil, repl.Usagef("--listen takes a loopback HOST:PORT, such as 127.0.0.1:7070; for any other, set up `reins serve` with TLS")
		}
		conn, w.address, stop, err = host(ctx, cfg, withHost(cmp.Or(w.listen, ":0")))
		return conn, stop, err
	}
	cmd.Flags().StringVar(&w.listen, "listen", "", "serve the console at this loopback `HOST:PORT` (default: any free port)")
	cmd.Flags().BoolVar(&w.noBrowser, "no-browser", false, "only print the link")
	return w
}

// withHost names this machine in an address that has only a port.
func withHost(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)
}

func consoleCommand(host Host) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the web console, signed in",
		Long: `Open the web console with a link that works once, for five minutes. Where there
is no browser, the link is printed.

It uses the server that --server names, or else one that runs on the data folder.
With neither, it runs the services itself until Ctrl-C.`,
		Example: `  reins console
  reins console --server reins.example.com:443
  reins console --no-browser --listen 127.0.0.1:7070   # behind ssh -L 7070:127.0.0.1:7070`,
		Args: cobra.NoArgs,
	}
	w := newWebConsole(cmd, host)
	enumFlag(cmd, &w.role, "role", "sign in with this `ROLE`, which your own must include")
	cmd.Flags().StringVar(&w.local.Backend, "backend", "", "`NAME` of the default backend")
	cmd.Flags().StringVar(&w.local.Model, "model", "", "use `MODEL` on that backend")
	w.addNetwork(cmd)
	w.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		// These ask for services of this command's own.
		own := w.listen != "" || w.local.Backend != "" || w.local.Model != ""
		if own && w.server != "" {
			return repl.Usagef("--listen, --backend and --model do not reach a running server; leave them out, or --server")
		}
		if !own && w.server == "" && len(w.local.AllowHosts)+len(w.local.AllowPorts) == 0 {
			if err := w.findServer(); err != nil {
				return err
			}
		}
		return w.do(ctx, nil, w.run)
	}
	return cmd
}

// findServer prefers a server on the data folder, where work outlives this command.
func (w *webConsole) findServer() error {
	cfg, err := config.Load(w.local)
	if err != nil {
		return err
	}
	if server, ok := running.Find(cfg.DataDir); ok {
		w.server, w.keyFile = server.Address, server.KeyFile
		w.local.Path, w.tls = "", config.TLS{}
		out := newOutput(w.json)
		out.progress(out.stderr.Note("Using the server that runs on this data folder, at " + server.Address + "."))
	}
	return nil
}

func (w *webConsole) run(interrupted context.Context, c call) error {
	if err := w.signIn(interrupted, c, !w.noBrowser); err != nil || w.server != "" {
		return err
	}
	note := "The console runs until Ctrl-C."
	var enter <-chan string
	if inForeground(os.Stdin) {
		note += " Enter prints a new link."
		enter, _ = readLines(os.Stdin)
	}
	for c.progress(c.stderr.Note(note)); ; {
		select {
		case _, more := <-enter:
			if !more {
				enter = nil
			} else if err := w.signIn(interrupted, c, false); err != nil {
				c.progress(c.stderr.Failure(describe(err)))
			}
		case <-interrupted.Done():
			c.progress(c.stderr.Note("Stopping. Running steps get time to finish; a second Ctrl-C ends them at once."))
			return nil
		}
	}
}

func (w *webConsole) signIn(ctx context.Context, c call, open bool) error {
	made, err := c.Auth.CreateSignInLink(ctx, &reinsv1.CreateSignInLinkRequest{Role: w.role})
	if err != nil {
		return err
	}
	page := url.URL{Scheme: "http", Host: withHost(cmp.Or(w.server, w.address)), Path: "/", Fragment: "signin=" + made.GetCode()}
	if w.server != "" && !w.plaintext && (w.tls != config.TLS{} || !client.IsLoopback(w.server)) {
		page.Scheme = "https"
	}
	note := "This link works once, until " + made.GetExpiresAt().AsTime().Local().Format("15:04 MST") + "."
	if open && browser.Available() {
		switch err := w.open(page.String()); {
		case err != nil:
			c.progress(c.stderr.Warning("The browser did not open: " + err.Error()))
		case !isTerminal(os.Stdout): // It may be a log.
			c.progress(c.stderr.Note("The console is opening in your browser. --no-browser prints a link instead."))
			return nil
		default:
			note = "The console is opening in your browser. If it does not, use this link, which works once."
		}
	}
	c.progress(c.stderr.Note(note))
	return c.show(made, page.String())
}

// open goes through the data folder, which no sandbox can read.
func (w *webConsole) open(link string) error {
	dir, err := w.dataDir()
	if err != nil {
		return err
	}
	return browser.Open(link, dir)
}

// inForeground reports whether f is a terminal that can be read. A background job that reads one is stopped.
func inForeground(f *os.File) bool {
	group, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}
