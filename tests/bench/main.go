// Bench measures what Reins adds to an agent's work, through the public API of
// the built binary, with the sandbox, fsync and policy on. The model is scripted
// and answers at once. Each figure is set against another from the same run: a
// bare loop with no harness, ripgrep, or Grok Build and Codex if their paths are given.
//
//	go run ./tests/bench -reins bin/reins [-grok PATH] [-codex PATH] [-rows step,goal]
//	go run ./tests/bench -reins bin/reins -rows soak -duration 15m
//	go run ./tests/bench -reins bin/reins -rows wide -runs 1
//	go run ./tests/bench -reins bin/reins -rows real -runs 1 -repository PATH
//
// It needs Linux. It exits with 1 if a row could not be measured; a missed
// target only shows in the table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	reins, codex, grok string
	source             string // the repository of the real rows
	runs               int
	quick              bool
	duration           time.Duration
}

// A row is one experiment, which may yield several findings.
type row struct {
	name    string
	measure func(*lab) ([]finding, error)
}

func speedRows() []row {
	return []row{
		{"step", shellStep}, {"long", longTurn}, {"throughput", throughput}, {"goal", goalRound},
		{"http", overJSON}, {"batch", batch}, {"crews", crews},
		{"session", newSession}, {"start", processStart}, {"memory", idleMemory}, {"capacity", capacity},
		{"authorize", authorize}, {"search", search}, {"large", largeTurns}, {"shared", sharedIndex}, {"huge", hugeTurns},
		{"copy", copyWorkspace}, {"resume", resume}, {"prefix", prefixKept}, {"request", requestSize}, {"webhooks", webhooks}, {"images", imageSteps},
		{"fair-step", fairStep}, {"fair-build", fairBuild},
	}
}

// The name "soak" selects all of these.
func soakRows() []row {
	return []row{{"leaks", leaks}, {"overload", overload}}
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) == 3 && os.Args[1] == bareArgument {
		return bareLoop(os.Args[2])
	}
	var o options
	flag.StringVar(&o.reins, "reins", "bin/reins", "the `path` of the binary to measure")
	flag.StringVar(&o.codex, "codex", "", "the `path` of Codex's native binary, to measure it too")
	flag.StringVar(&o.grok, "grok", "", "the `path` of Grok Build's native binary, to measure it too; it needs bubblewrap")
	flag.StringVar(&o.source, "repository", "", "the `path` of a git repository, which the real rows clone and leave as it is")
	flag.IntVar(&o.runs, "runs", 3, "how often to measure each speed row; the table has the medians")
	flag.BoolVar(&o.quick, "quick", false, "use tiny sizes, which shows only that the rows run")
	flag.DurationVar(&o.duration, "duration", 15*time.Minute, "how long the leaks row keeps up its load")
	chosen := flag.String("rows", "speed", "`names`, with commas: speed ("+names(speedRows())+"), soak ("+names(soakRows())+"), wide ("+names(wideRows())+"), real ("+names(realRows())+")")
	flag.Parse()
	rows, err := choose(*chosen)
	if err != nil {
		return err
	}
	for _, path := range []*string{&o.reins, &o.codex, &o.grok, &o.source} {
		if *path == "" {
			continue
		}
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	if err := os.Setenv("REINS_BIN", o.reins); err != nil { // for the tests' harness
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.codex != "" || o.grok != "" {
		if inside, err := isolate(ctx); !inside || err != nil {
			return err
		}
	}

	fmt.Println(tableHead)
	var failures []error
	for _, r := range rows {
		findings, err := repeat(ctx, o, r)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
		}
		for _, f := range findings {
			fmt.Println(f)
		}
	}
	return errors.Join(failures...)
}

func choose(list string) (rows []row, err error) {
	all := slices.Concat(speedRows(), soakRows(), wideRows(), realRows())
	for name := range strings.SplitSeq(list, ",") {
		switch i := slices.IndexFunc(all, func(r row) bool { return r.name == name }); {
		case name == "speed":
			rows = append(rows, speedRows()...)
		case name == "soak":
			rows = append(rows, soakRows()...)
		case name == "wide":
			rows = append(rows, wideRows()...)
		case name == "real":
			rows = append(rows, realRows()...)
		case i >= 0:
			rows = append(rows, all[i])
		default:
			return nil, fmt.Errorf("there is no row %q; choose from speed, soak, wide, real, %s", name, names(all))
		}
	}
	return rows, nil
}

func names(rows []row) string {
	list := make([]string, len(rows))
	for i, r := range rows {
		list[i] = r.name
	}
	return strings.Join(list, ", ")
}

// repeat measures a row in a fresh lab each time, and returns the medians.
func repeat(ctx context.Context, o options, r row) ([]finding, error) {
	if o.quick || o.runs < 1 || r.name == "leaks" {
		o.runs = 1
	}
	var runs [][]finding
	for range o.runs {
		l, err := newLab(ctx, o)
		if err != nil {
			return nil, err
		}
		findings, err := r.measure(l)
		if err != nil {
			err = fmt.Errorf("%w\n%s", err, l.lastOutput())
		}
		l.close()
		if err != nil {
			return nil, err
		}
		runs = append(runs, findings)
	}
	return medians(runs), nil
}
