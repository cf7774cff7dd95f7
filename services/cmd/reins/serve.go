package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/reins/reins/services/cli"
	"github.com/reins/reins/services/console"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/telemetry"
	"github.com/reins/reins/services/session"
)

// addresses are the flags that differ between replicas which share a config.
type addresses struct{ listen, advertise, metrics string }

func serveCommand() *cobra.Command {
	var opts config.Options
	var at addresses
	services := []string{"session", "policy", "dispatch", "driver"}
	cmd := &cobra.Command{
		Use:   "serve [" + strings.Join(services, "|") + "]",
		Short: "Offer the API and the web console, or run one of the services",
		Long: `With no name, serve runs all four services in one process. With a name it runs
that one, and finds the others under [services] and [nats] in the config.

The config is read again when it changes, and on SIGHUP. On SIGTERM or Ctrl-C,
running steps get time to finish; a second signal ends the process at once.
After SIGTERM, the next server goes on with the turns and Goals by itself.`,
		Example: `  reins serve
  reins serve --listen 127.0.0.1:9000 --backend ollama
  reins serve policy --config cluster.toml --listen 127.0.0.1:7072`,
		ValidArgs: services,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && !slices.Contains(services, args[0]) {
				return fmt.Errorf("%q is not a service; choose one of %s, or none for all", strings.Join(args, " "), strings.Join(services, ", "))
			}
			return at.check()
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := config.Open(opts)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), source, strings.Join(args, ""), at)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&at.listen, "listen", "", "take calls at `HOST:PORT` (default "+config.DefaultListen+")")
	flags.StringVar(&at.advertise, "advertise", "", "`HOST:PORT` at which other processes reach this session or dispatch replica (default: that of --listen)")
	flags.StringVar(&at.metrics, "metrics-listen", "", "serve Prometheus metrics and health probes at `HOST:PORT`")
	flags.StringVar(&opts.Path, "config", "", "config `FILE` (default ~/.config/reins/reins.toml)")
	flags.StringVar(&opts.DataDir, "data-dir", "", "`FOLDER` for sessions and keys (default ~/.local/share/reins)")
	flags.StringVar(&opts.Backend, "backend", "", "`NAME` of the local user's default backend")
	flags.StringVar(&opts.Model, "model", "", "use `MODEL` on that backend")
	flags.Func("allow-port", "let the local user's commands reach this machine's TCP `PORT`; may be repeated", opts.AllowPort)
	flags.StringSliceVar(&opts.AllowHosts, "allow-host", nil, "let the local user's agents reach `HOST`, or the registry of go, npm, pypi, crates or maven")
	return cmd
}

func (a addresses) check() error {
	for _, address := range []string{a.listen, a.advertise, a.metrics} {
		if _, _, err := net.SplitHostPort(address); address != "" && err != nil {
			return fmt.Errorf("%q is not HOST:PORT, such as %s", address, config.DefaultListen)
		}
	}
	return nil
}

// serve runs one service, or all of them for "", until a signal comes.
func serve(ctx context.Context, source *config.Source, service string, at addresses) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(stops)

	// The flag counts as configuration, since it decides whether metrics are kept.
	settings := source.Current().Telemetry
	settings.MetricsListen = cmp.Or(at.metrics, settings.MetricsListen)
	n, err := newNode(ctx, source, settings, strings.TrimSuffix("reins-"+service, "-"), os.Stderr)
	if err != nil {
		return err
	}
	defer n.stop()
	n.pages = console.Handler()
	n.cfg.Report(n.log)
	if err := telemetry.ObserveConfig(source); err != nil {
		return err
	}
	if err := n.serveMetrics(settings.MetricsListen); err != nil {
		return err
	}
	if service == "" {
		at.listen = cmp.Or(at.listen, n.cfg.Server.Listen)
		var sessions *session.Service
		if _, sessions, err = n.startTogether(ctx, at, n.cfg.Server.TLS, false); err == nil {
			n.probe(time.Second, time.Second, sessions.Ping)
		}
	} else {
		err = n.startApart(ctx, service, at)
	}
	if err != nil {
		return err
	}
	n.spawn(func(ctx context.Context) { source.Watch(ctx, hangups, n.log) })
	n.spawn(func(ctx context.Context) { releaseMemoryWhenIdle(ctx, n.cfg.Local().Limits.SessionIdle.Duration) })
	if service == "" || service == "session" {
		n.offerToConsole()
	}
	n.announce(service)

	select {
	case err = <-n.failed:
	case stop := <-stops:
		signal.Stop(stops)
		n.handOver = stop == syscall.SIGTERM
		n.log.Info("stopping")
	}
	return err
}

func (n *node) announce(service string) {
	log := n.log.With("services", cmp.Or(service, "all"), "version", cli.Version())
	if n.endpoint != nil {
		log = log.With("address", n.endpoint.listener.Addr().String())
	}
	if service == "" || service == "session" {
		log = log.With("key", n.localKeyFile())
		if _, err := n.cfg.Local().Backend(""); err != nil && !n.cfg.MultiTenant() {
			n.log.Warn(err.Error())
		}
	}
	log.Info("serving")
}

func (n *node) serveMetrics(address string) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --metrics-listen", err)
	}
	server := &http.Server{Handler: n.telemetry.Handler(n.readiness), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.failed <- err
		}
	}()
	n.closeOnStop(server)
	return nil
}

// advertised is the address by which other processes reach this replica.
func (n *node) advertised(at addresses) string {
	bound := n.endpoint.listener.Addr().(*net.TCPAddr)
	host := bound.IP.String()
	if bound.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	return cmp.Or(at.advertise, net.JoinHostPort(host, strconv.Itoa(bound.Port)))
}
