package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A task is one file of the tasks folder. docs/eval.md explains the keys.
type task struct {
	name string

	Prompt  string
	Flags   []string
	Approve bool
	Files   map[string]string
	Judge   judge
	// Solution and Mistake are scripts for the tests: one that the judge must
	// accept, and a likely one that it must not.
	Solution, Mistake []reply
}

type judge struct {
	Answer    *regexp.Regexp
	MayAsk    bool     `toml:"may_ask"`
	MayChange []string `toml:"may_change"`
	CheckedBy string   `toml:"checked_by"`
	Files     map[string]string
	Command   string
}

// A reply is one of a script backend's.
type reply struct {
	Text  string              `toml:"text,omitempty"`
	Run   string              `toml:"run,omitempty"`
	Calls []map[string]string `toml:"calls,omitempty"`
}

// loadTasks reads the named tasks, or else all. They are read and not embedded,
// because a command in the sandbox can read Go's build cache.
func loadTasks(dir string, chosen []string) (tasks []task, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".toml"); ok {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s holds no task", dir)
	}
	if len(chosen) == 0 {
		chosen = names
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no task %q; choose from %s", name, strings.Join(names, ", "))
		}
		file := filepath.Join(dir, name+".toml")
		t, err := loadTask(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		t.name = name
		tasks = append(tasks, t)
	}
	return tasks, nil
}

func loadTask(file string) (t task, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return t, err
	}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&t)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return t, fmt.Errorf("a key is unknown:\n%s", unknown.String())
	}
	if err == nil && (t.Prompt == "" || t.Judge.Command == "" && t.Judge.Answer == nil) {
		return t, errors.New("a task needs a prompt, and a judge with a command or an answer")
	}
	return t, err
}
