package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/config"
)

func doctorCommand(start Start) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try the sandbox, the toolchains and the backends, and say how to fix them",
		Long: `Run a real command in the sandbox, and report its walls, the toolchains that
work inside it and the backends. It exits 1 if there is no sandbox, or if no
backend is ready.`,
		Args: cobra.NoArgs,
	}
	l := &link{start: start}
	l.add(cmd)
	cmd.Flags().StringVar(&l.local.Backend, "backend", "", "also check the built-in backend `NAME`: anthropic, openai or ollama")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return l.do(cmd.Context(), args, doctor) }
	return cmd
}

func doctor(ctx context.Context, c call) error {
	r, err := c.Sessions.CheckHealth(ctx, &reinsv1.CheckHealthRequest{})
	if err != nil {
		return err
	}
	sandbox := r.GetSandbox()
	if err := c.show(r, render.Lines(
		c.stdout.Findings("Sandbox: "+sandbox.GetTier(), sandbox.GetWalls()),
		c.stdout.Findings("Toolchains", sandbox.GetToolchains()),
		c.stdout.Findings("Backends", r.GetBackends()))); err != nil {
		return err
	}
	if sandbox.GetTier() == "none" || !slices.ContainsFunc(r.GetBackends(), (*reinsv1.Finding).GetOk) {
		return exitFailed
	}
	return nil
}

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Report every fault in a config file, or say what it sets up",
		Args:  needs(0, 1),
	}
	var opts config.Options
	check.Flags().StringVar(&opts.Path, "config", "", "config `FILE` (default ~/.config/reins/reins.toml)")
	check.Flags().StringVar(&opts.DataDir, "data-dir", "", "`FOLDER` for sessions and keys (default ~/.local/share/reins)")
	strict := check.Flags().Bool("strict", false, "exit 2 on a warning too")
	check.RunE = func(_ *cobra.Command, args []string) error {
		opts.Path = cmp.Or(strings.Join(args, ""), opts.Path)
		cfg, err := config.Load(opts)
		if err != nil {
			return err
		}
		var faults []error
		for _, fault := range cfg.Faults {
			faults = append(faults, fault.Err)
		}
		if len(faults) > 0 {
			return config.Invalid(errors.Join(faults...))
		}
		out := newOutput(false)
		warnings := cfg.Warnings
		if _, err := cfg.Local().Backend(""); err != nil && !cfg.MultiTenant() {
			warnings = append(slices.Clip(warnings), err.Error())
		}
		for _, tenant := range cfg.TenantNames() {
			secrets := cfg.For(tenant).Secrets
			for _, name := range config.Names(secrets) {
				if _, err := secrets[name].Value(); err != nil {
					warnings = append(slices.Clip(warnings), "tenant "+tenant+": "+err.Error())
				}
			}
			webhooks := cfg.For(tenant).Webhooks
			for _, name := range config.Names(webhooks) {
				if _, err := webhooks[name].Keys(); err != nil {
					warnings = append(slices.Clip(warnings), "tenant "+tenant+": "+err.Error())
				}
			}
		}
		for _, warning := range warnings {
			out.progress(out.stderr.Warning(warning))
		}
		if err := out.print(out.stdout.Table(configSummary(cfg))); err != nil || !*strict || len(warnings) == 0 {
			return err
		}
		return exitUsage
	}
	return group("config", "Check the config", check)
}

func configSummary(cfg *config.Config) (rows [][]string) {
	local := cfg.Local()
	var backends []string
	for _, name := range config.Names(local.Backends) {
		b := local.Backends[name]
		text := name + " (" + strings.TrimSpace(string(b.API)+" "+b.Model)
		if name == local.DefaultBackend && len(local.Backends) > 1 {
			text += ", the default"
		}
		backends = append(backends, text+")")
	}
	file := "no file, so the defaults apply"
	if cfg.Path != "" {
		file = cfg.Path + " is valid"
	}
	row := func(name string, values ...string) {
		if len(values) > 0 {
			rows = append(rows, []string{name, render.OneLine(strings.Join(values, ", "))})
		}
	}
	row("Config", file)
	row("Data", cfg.DataDir)
	row("Backends", backends...)
	row("Postures", config.Names(local.Postures)...)
	row("Personas", config.Names(local.Personas)...)
	row("MCP servers", config.Names(local.MCP)...)
	row("Hosts", local.Network.Allow...)
	row("Secrets", config.Names(local.Secrets)...)
	row("Webhooks", config.Names(local.Webhooks)...)
	row("Tenants", cfg.TenantNames()...)
	return rows
}

func policyCommand(start Start) *cobra.Command {
	explain := &cobra.Command{
		Use:   "explain (read PATH | write PATH | run COMMAND | reach HOST | call SERVER.TOOL | tool NAME)",
		Short: "Say whether an action would be allowed, and which layer decides",
		Long: `Say whether an action would be allowed, and what each layer says about it.
It judges a session as it is now, or a new one with the given controls. Nothing
runs. It exits 0 whatever the answer; --json has the decision.`,
		Example: `  reins policy explain write main.go --mode plan
  reins policy explain run "git push origin main" --permission yolo
  reins policy explain reach api.example.com --continue`,
		Args: needs(1, -1),
	}
	l, flags := &link{start: start}, &controlFlags{}
	flags.add(explain, l)
	l.add(explain)
	takesText(explain)
	explain.RunE = func(cmd *cobra.Command, args []string) error { return l.do(cmd.Context(), args, flags.explain) }
	return group("policy", "Ask what policy would allow", explain)
}

func (f *controlFlags) explain(ctx context.Context, c call) error {
	request, err := repl.ParseAction(strings.Join(c.args, " "))
	if err != nil {
		return err
	}
	options, err := f.options(ctx, c.Client)
	switch {
	case err != nil:
	case !f.existing():
		request.Session = options
	case f.setsControls():
		err = repl.Usagef("an existing session is judged under its own controls; leave out --continue and --session to try others")
	default:
		request.SessionId, err = f.existingID(ctx, c.Client, options.GetWorkspace())
	}
	if err != nil {
		return err
	}
	r, err := c.Sessions.Explain(ctx, request)
	if err != nil {
		return err
	}
	return c.show(r.GetExplanation(), c.stdout.Explanation(r.GetExplanation()))
}
