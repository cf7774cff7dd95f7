package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/names"
)

// parsed is a flag that is checked as it is read, so that a bad value is
// refused before anything starts.
type parsed func(string) error

func (p parsed) Set(text string) error { return p(text) }
func (parsed) String() string          { return "" }
func (parsed) Type() string            { return "string" }

// refuseEmpty keeps a script's unset variable from passing for a flag that was left out, where
// the default is other files, wider controls or no check.
func refuseEmpty(cmd *cobra.Command) error {
	for _, name := range []string{"session", "workspace", "server", "config", "mode", "posture", "turn", "expected-tree"} {
		if value, err := cmd.Flags().GetString(name); err == nil && value == "" && cmd.Flags().Changed(name) {
			if _, checksItself := cmd.Flags().Lookup(name).Value.(parsed); !checksItself {
				return repl.Usagef("--%s is empty; give it a value, or leave it out", name)
			}
		}
	}
	return nil
}

// enumFlag adds a flag that takes an enum's word, with completion.
func enumFlag[E names.Enum](cmd *cobra.Command, value *E, name, usage string) {
	cmd.Flags().Var(parsed(func(text string) (err error) {
		*value, err = names.Parse[E](text)
		return err
	}), name, usage+": "+strings.Join(names.Words[E](), ", "))
	completeFlag(cmd, name, names.Words[E]())
}

// wordFlag adds a flag that takes one of some words, written with hyphens or underscores.
func wordFlag(cmd *cobra.Command, value *string, words []string, name, usage string) {
	cmd.Flags().Var(parsed(func(text string) error {
		if *value = strings.ReplaceAll(strings.ToLower(text), "-", "_"); !slices.Contains(words, *value) {
			return fmt.Errorf("choose from %s", strings.Join(words, ", "))
		}
		return nil
	}), name, usage+": "+strings.Join(words, ", "))
	completeFlag(cmd, name, words)
}

func completeFlag(cmd *cobra.Command, name string, choices []string) {
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// labelFlag adds --label KEY=VALUE, which may be repeated.
func labelFlag(cmd *cobra.Command, usage string) map[string]string {
	labels := map[string]string{}
	cmd.Flags().Var(parsed(func(text string) error { return setLabel(labels, text) }), "label", usage+" `KEY=VALUE`; may be repeated")
	return labels
}

func setLabel(labels map[string]string, pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return fmt.Errorf("write it as KEY=VALUE")
	}
	labels[key] = value
	return nil
}

// timeFlag adds a flag that takes a date, a time, or a distance from now in
// the given direction.
func timeFlag(cmd *cobra.Command, value **timestamppb.Timestamp, direction time.Duration, name, usage string) {
	cmd.Flags().Var(parsed(func(text string) error {
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if t, err := time.Parse(layout, text); err == nil {
				*value = timestamppb.New(t)
				return nil
			}
		}
		d, err := time.ParseDuration(text)
		if days, ok := strings.CutSuffix(text, "d"); ok {
			var n uint64
			n, err = strconv.ParseUint(days, 10, 16)
			d = time.Duration(n) * 24 * time.Hour
		}
		if err != nil || d < 0 {
			return fmt.Errorf("write a UTC date such as 2027-01-31, an RFC 3339 time, or a span such as 12h or 30d")
		}
		*value = timestamppb.New(time.Now().Add(direction * d))
		return nil
	}), name, usage)
}

const (
	past   time.Duration = -1
	future time.Duration = 1
)

func timestamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}

const workspaceIDPrefix = "ws_"

// resolveWorkspace gives a folder's real path, and leaves a workspace's id as it is.
func resolveWorkspace(name string) (string, error) {
	if _, err := os.Stat(name); err != nil && strings.HasPrefix(name, workspaceIDPrefix) {
		return name, nil
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return "", fmt.Errorf("find the workspace: %w", err)
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved, nil
	}
	// It may exist on the server's machine, and otherwise the server says what is wrong.
	return path, nil
}
