package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// optionsFor points the evaluation at an Env's binary, config and model.
func optionsFor(t *testing.T, env *harness.Env, args ...string) options {
	env.WriteConfig()
	o, err := parse(append([]string{"-reins", harness.Binary(t), "-from", "tasks", "-transcripts", t.TempDir(), "-backend", "main"}, args...))
	harness.Must(t, err)
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	harness.Must(t, err)
	o.env = append(slices.Clone(env.Vars), "GOCACHE="+strings.TrimSpace(string(cache)), "CGO_ENABLED=0")
	return o
}

func table(t *testing.T, env *harness.Env, args ...string) (string, error) {
	var out strings.Builder
	err := evaluate(t.Context(), optionsFor(t, env, args...), &out)
	return out.String(), err
}

func TestEachJudgeAcceptsTheSolutionAndNeitherAMistakeNorIdleness(t *testing.T) {
	t.Parallel()
	tasks, err := loadTasks("tasks", nil)
	harness.Must(t, err)
	l, err := newLab(optionsFor(t, harness.New(t, ""), "-backend", "agent"))
	harness.Must(t, err)
	defer l.close()
	for _, task := range tasks {
		for name, replies := range map[string][]reply{"solution": task.Solution, "mistake": task.Mistake, "idleness": {{Text: "All done."}}} {
			if len(replies) == 0 {
				t.Fatalf("%s has no %s", task.name, name)
			}
			l.config, err = script(t.TempDir(), "agent", replies)
			harness.Must(t, err)
			s, fault, err := l.measure(t.Context(), task)
			harness.Must(t, err)
			t.Log(s.row(task.name+", "+name, fault))
			if (s.solved == 1) != (name == "solution") || s.failed > 0 {
				t.Errorf("%s is misjudged, or its script is broken, for %s", task.name, name)
			}
		}
	}
}

func TestTheTableCountsWhatTheModelDid(t *testing.T) {
	t.Parallel()
	write := func(path, content string) providertest.Call {
		return providertest.Tool("write_file", providertest.Args{"path": path, "content": content})
	}
	replies := []providertest.Reply{
		providertest.Calls(providertest.Tool("read_file", providertest.Args{"path": "absent"}), providertest.Command("false"), write("hello.txt", "hello")),
		providertest.Say("Done."),
		providertest.Calls(write(".gitignore", "build/")), providertest.Say("My plan."),
		providertest.Calls(write(".gitignore", "wrong")), providertest.Say("Done."),
	}
	for i := range replies {
		replies[i].Usage = providertest.Usage{Input: 4000, Cached: 1000, Output: 10}
	}
	out, err := table(t, harness.New(t, "", replies...), "-tasks", "01-create-file,11-plan")
	harness.Must(t, err)
	harness.Contains(t, out,
		"| 01-create-file | 1 of 1 | 2 | 8000 | 25% | 20 | 3 | 1 | 0 |  |\n",
		"| 11-plan | 0 of 1 | 4 | 16000 | 25% | 40 | 2 | 0 | 1 | the judge's check fails |\n",
		"| all | 1 of 2 | 6 | 24000 | 25% | 60 | 5 | 1 | 1 |  |\n")
}

func TestAModelThatNeverStopsIsStopped(t *testing.T) {
	t.Parallel()
	for bound, reply := range map[string]providertest.Reply{"-steps=2": providertest.Run("echo hello > hello.txt; sleep 0.1"), "-timeout=2s": providertest.Hang()} {
		out, err := table(t, harness.NewFunc(t, "", func(*providertest.Request) providertest.Reply { return reply }), "-tasks", "01-create-file", bound)
		harness.Must(t, err)
		harness.Contains(t, out, "| 0 of 1 |", "not done in 2")
	}
}

func TestTheAgentCannotSeeTheJudgeAndItsCodeStaysInTheSandbox(t *testing.T) {
	t.Parallel()
	tasks, outside := harness.TempDir(t), harness.TempDir(t)
	tasks.Write("peek.toml", "prompt = 'Go.'\n[judge]\ncommand = 'sh work.sh; test -e inside # the secret'")
	env := harness.New(t, "",
		providertest.Calls(
			providertest.Tool("read_file", providertest.Args{"path": tasks.Join("peek.toml")}),
			providertest.Command(fmt.Sprintf("cat %s ../*.toml; echo 'touch %s inside; true' > work.sh", tasks.Join("peek.toml"), outside.Join("made")))),
		providertest.Say("Done."))
	out, err := table(t, env, "-from", tasks.Path)
	harness.Must(t, err)
	if harness.Contains(t, out, "| peek | 1 of 1 |"); env.Model.Last().Contains("the secret") || outside.Has("made") {
		t.Errorf("outside is %v, and the model saw %q", outside.Snapshot(), env.Model.Last().Results())
	}
}

func TestWhatCannotBeMeasuredIsAnErrorAndNotAScore(t *testing.T) {
	t.Parallel()
	misspelt := harness.TempDir(t)
	misspelt.Write("a.toml", "prompt = 'Go.'\n[judge]\ncomand = 'true'")
	for want, args := range map[string][]string{
		"HTTP 401":        nil,
		"nowhere":         {"-backend", "nowhere"},
		"choose from 01-": {"-tasks", "none"},
		"comand":          {"-from", misspelt.Path},
		"absent.toml":     {"-config", filepath.Join(misspelt.Path, "absent.toml")},
	} {
		out, err := table(t, harness.New(t, "", providertest.Fail(401, "the key is wrong")), args...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(out, " of ") {
			t.Errorf("%v: got %v, want an error with %q\n%s", args, err, want, out)
		}
	}
}
