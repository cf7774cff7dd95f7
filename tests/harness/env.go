// Package harness runs the built binary for black-box tests.
//
// An Env is one user's machine: a fresh home, a workspace, a config file and a
// scripted model. From it a test runs the command line:
//
//	env := harness.New(t, `prohibit = { commands = ["rm"] }`,
//		providertest.Run("rm a.txt"), providertest.Say("I may not."))
//	env.Workspace.Write("a.txt", "keep")
//	out := env.CLI("run", "tidy up").Want(0)
//
// or starts a server and talks to it:
//
//	turn := env.Serve().NewSession(nil).Send("tidy up")
//	status := turn.Results()[0].Status
//
// Helpers fail the test when they cannot do their job, so they belong on the
// test's goroutine. Whatever they start is stopped when the test ends.
package harness

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
)

// Env is what the processes of one test share. Its fields may be changed, and
// apply to processes started afterwards.
type Env struct {
	T     testing.TB
	Model *providertest.Server

	// The config file is Config, then Backend, then what a Cluster needs.
	Config string
	// Backend starts as a [backends.main] table for Model.
	Backend string
	// Vars is the whole environment, as NAME=VALUE. The last of a name wins.
	Vars []string
	// Launcher comes before the binary, in which it must end with an exec.
	Launcher []string

	Home Dir
	// DataDir and ConfigPath are the defaults under Home, so no flag names them.
	DataDir    Dir
	ConfigPath string
	// Workspace starts empty. Commands run in it, and sessions open on it.
	Workspace Dir

	clusterConfig string
	written       string
}

// New returns an Env whose model gives the replies in order.
func New(t testing.TB, config string, replies ...providertest.Reply) *Env {
	env := NewFunc(t, config, nil)
	env.Model.Enqueue(replies...)
	return env
}

// NewFunc returns an Env whose model asks respond for each reply.
func NewFunc(t testing.TB, config string, respond func(*providertest.Request) providertest.Reply) *Env {
	return NewIn(TempDir(t), config, respond)
}

// NewIn is NewFunc with the home folder and the workspace in top.
func NewIn(top Dir, config string, respond func(*providertest.Request) providertest.Reply) *Env {
	t, home := top.t, top.Sub("home")
	model := providertest.NewFunc(t, respond)
	home.Write(".gitconfig", "[user]\n\tname = Test\n\temail = test@example.com\n")
	return &Env{
		T:          t,
		Model:      model,
		Config:     config,
		Backend:    model.Config(providertest.Chat),
		Vars:       []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home.Path, "LANG=C.UTF-8", "GOTOOLCHAIN=local"},
		Home:       home,
		DataDir:    home.Sub(".local/share/reins"),
		ConfigPath: home.Join(configFile),
		Workspace:  top.Sub("workspace"),
	}
}

const configFile = ".config/reins/reins.toml"

// WriteConfig saves the config if it has changed. Starting a process does so too.
func (e *Env) WriteConfig() {
	e.T.Helper()
	text := strings.Join([]string{e.Config, e.Backend, e.clusterConfig}, "\n")
	if text == e.written {
		return
	}
	// A running server must never read half of it.
	e.Home.Write(configFile+".new", text)
	Must(e.T, os.Rename(e.Home.Join(configFile+".new"), e.Home.Join(configFile)))
	e.written = text
}

// Command returns "reins ARGS", not yet started. It is killed when the test ends.
func (e *Env) Command(args ...string) *exec.Cmd {
	e.T.Helper()
	e.WriteConfig()
	words := slices.Concat(e.Launcher, []string{Binary(e.T)}, args)
	cmd := exec.CommandContext(e.T.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = e.Workspace.Path, e.Vars, testkit.Patience
	return cmd
}

// CLI runs "reins ARGS" to its end.
func (e *Env) CLI(args ...string) Output {
	e.T.Helper()
	return Run(e.T, e.Command(args...))
}

// Pipe is CLI with text on standard input.
func (e *Env) Pipe(stdin string, args ...string) Output {
	e.T.Helper()
	cmd := e.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Run(e.T, cmd)
}

// Output is what a finished program left.
type Output struct {
	Stdout, Stderr string
	Code           int

	t testing.TB
}

// Run runs any program to its end, and kills it if that takes unreasonably long.
func Run(t testing.TB, cmd *exec.Cmd) Output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	Must(t, cmd.Start())
	timer := time.AfterFunc(testkit.Patience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	if !timer.Stop() {
		t.Fatalf("%s did not end within %v\nstdout:\n%s\nstderr:\n%s", cmd, testkit.Patience, &stdout, &stderr)
	}
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		Must(t, err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), t}
}

// Want fails the test unless the program exited with code, and printed each of
// the texts on one stream or the other.
func (o Output) Want(code int, texts ...string) Output {
	o.t.Helper()
	if o.Code != code {
		o.t.Fatalf("exit code %d, want %d\n%s", o.Code, code, o)
	}
	Contains(o.t, o.String(), texts...)
	return o
}

func (o Output) String() string { return "stdout:\n" + o.Stdout + "\nstderr:\n" + o.Stderr }

// Events parses the output of --json.
func (o Output) Events() Events {
	o.t.Helper()
	var events Events
	for line := range strings.Lines(o.Stdout) {
		event := &reinsv1.Event{}
		if err := protojson.Unmarshal([]byte(line), event); err != nil {
			o.t.Fatalf("%q is not an event: %v", line, err)
		}
		events = append(events, event)
	}
	return events
}
