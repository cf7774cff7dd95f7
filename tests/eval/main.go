// Eval measures a model in Reins. It gives the built binary a number of small
// tasks, judges each by a check that the agent cannot see, and prints a table.
//
//	go run ./tests/eval -backend NAME [-config FILE] [-persona NAME] [-tasks a,b]
//
// It needs Linux. It exits with 1 if it could not measure; a task that the model
// fails only shows in the table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

type options struct {
	reins, config, backend, model, persona string
	taskDir, transcripts                   string
	tasks                                  []string
	steps                                  int
	timeout                                time.Duration
	// env is the environment of Reins, which holds the user's keys.
	env []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	o, err := parse(os.Args[1:])
	if err == nil {
		err = evaluate(ctx, o, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "eval:", err)
		os.Exit(1)
	}
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("eval", flag.ExitOnError)
	flags.StringVar(&o.reins, "reins", "bin/reins", "the `path` of the binary")
	flags.StringVar(&o.backend, "backend", "", "the `name` of a backend of your config, or anthropic, openai or ollama")
	flags.StringVar(&o.config, "config", "", "the config `file`, if it is not the default one")
	flags.StringVar(&o.model, "model", "", "the `name` of a model to ask the backend for")
	flags.StringVar(&o.persona, "persona", "", "the `name` of a persona, such as minimal")
	flags.StringVar(&o.taskDir, "from", "tests/eval/tasks", "the `folder` of the tasks")
	flags.StringVar(&o.transcripts, "transcripts", "bin/eval", "the `folder` that gets each task's events")
	flags.IntVar(&o.steps, "steps", 30, "how many replies the model may give in one task")
	flags.DurationVar(&o.timeout, "timeout", 20*time.Minute, "how long one task may take")
	chosen := flags.String("tasks", "", "the `names` of the tasks to run, with commas; by default all")
	_ = flags.Parse(args) // It exits on an error.
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag", flags.Arg(0))
	case o.backend == "":
		return o, errors.New("name the backend to measure: make eval BACKEND=NAME")
	case o.steps < 1 || o.timeout <= 0:
		return o, errors.New("-steps and -timeout must be above 0")
	}
	if *chosen != "" {
		o.tasks = strings.Split(*chosen, ",")
	}
	o.env = os.Environ()
	// Reins runs in the task's folder.
	if o.config != "" {
		if o.config, err = filepath.Abs(o.config); err != nil {
			return o, err
		}
	}
	o.reins, err = filepath.Abs(o.reins)
	return o, err
}

// evaluate prints a row as each task ends, and then the totals.
func evaluate(ctx context.Context, o options, out io.Writer) error {
	tasks, err := loadTasks(o.taskDir, o.tasks)
	if err != nil {
		return err
	}
	l, err := newLab(o)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.checkJudge(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, tableHead)
	var total score
	for _, t := range tasks {
		s, fault, err := l.measure(ctx, t)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		fmt.Fprintln(out, s.row(t.name, fault))
		total.add(s)
	}
	fmt.Fprintln(out, total.row("all", ""))
	return nil
}
