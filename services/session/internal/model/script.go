package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/textfile"
)

const (
	scriptEnded   = "The script has no more replies."
	scriptSummary = "The earlier part of this conversation was played from a script."
)

// script is a backend that plays the replies in a file. It keeps no position
// of its own, so one file serves many sessions and survives a restart.
type script struct {
	path    string
	Replies []scriptReply `toml:"reply"`
}

type scriptReply struct {
	Expect    string           `toml:"expect"`
	Delay     config.Duration  `toml:"delay"`
	Reasoning string           `toml:"reasoning"`
	Text      string           `toml:"text"`
	Run       string           `toml:"run"`
	Calls     []map[string]any `toml:"calls"`
	Repeat    *int             `toml:"repeat"`

	calls []block
}

func loadScript(path string) (*script, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("the backend's script could not be read: %w", err)
	}
	s := &script{path: path}
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(s); err != nil {
		return nil, scriptError(path, text, err)
	}
	if len(s.Replies) == 0 {
		return nil, fmt.Errorf("%s has no replies; add a [[reply]] table with text, run or calls", path)
	}
	for i := range s.Replies {
		if err := s.Replies[i].prepare(); err != nil {
			return nil, fmt.Errorf("%s: reply %d: %w", path, i+1, err)
		}
	}
	return s, nil
}

// scriptError words a decoder's error for whoever wrote the file.
func scriptError(path, text string, err error) error {
	const form = "a script is a list of [[reply]] tables, with the strings text, reasoning, run, expect and delay, " +
		"the number repeat, and calls, a list of tables"
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q; %s", path, line, strings.Join(unknown.Errors[0].Key(), "."), form)
	}
	invalid, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	problem := strings.TrimPrefix(invalid.Error(), "toml: ")
	if strings.HasPrefix(problem, "cannot ") {
		problem = "a value has the wrong type; " + form
	}
	// Quoting the line shows a character that an editor hides.
	line, _ := invalid.Position()
	lines := strings.Split(text, "\n")
	return fmt.Errorf("%s:%d: in %.80q: %s", path, line, lines[min(line, len(lines))-1], problem)
}

func (r *scriptReply) prepare() error {
	calls := r.Calls
	if r.Run != "" {
		calls = slices.Insert(calls, 0, map[string]any{"tool": "run_command", "command": r.Run})
	}
	switch {
	case blank(r.Text) && len(calls) == 0:
		return errors.New("needs text, run or calls")
	case r.times() < 1:
		return errors.New("repeat must be at least 1")
	}
	for _, call := range calls {
		name, _ := call["tool"].(string)
		if blank(name) {
			return errors.New(`each call needs its tool, as in { tool = "read_file", path = "main.go" }`)
		}
		arguments := maps.Clone(call)
		delete(arguments, "tool")
		content, err := json.Marshal(arguments)
		if err != nil {
			return fmt.Errorf("the arguments of %s: %w", name, err)
		}
		r.calls = append(r.calls, block{kind: callPart, name: name, content: content})
	}
	return nil
}

func (r *scriptReply) times() int {
	if r.Repeat == nil {
		return 1
	}
	return *r.Repeat
}

// at returns the reply for a position in the conversation, and its number in the file.
func (s *script) at(position int) (*scriptReply, int) {
	for i := range s.Replies {
		if position -= s.Replies[i].times(); position < 0 {
			return &s.Replies[i], i + 1
		}
	}
	return &scriptReply{Text: scriptEnded}, 0
}

func (s *script) answer(ctx context.Context, h *history, _ []byte, req Request) (*draft, error) {
	r, number := s.at(req.Position)
	if req.Summarize != "" {
		r = &scriptReply{Text: scriptSummary}
	}
	if r.Expect != "" {
		if got := h.unanswered(); !strings.Contains(got, r.Expect) {
			return nil, fmt.Errorf("%s: reply %d expects %q, but what it answers is: %s", s.path, number, r.Expect, printable(got))
		}
	}
	if err := sleep(ctx, r.Delay.Duration); err != nil {
		return nil, err
	}
	d := &draft{onDelta: req.OnDelta}
	d.think(r.Reasoning)
	d.say(d.open(block{kind: textPart}), r.Text)
	for _, call := range r.calls {
		d.open(call)
	}
	d.end()
	return d, nil
}

// unanswered returns the input and results since the last reply.
func (h *history) unanswered() string {
	var texts []string
	for _, item := range slices.Backward(h.items) {
		if item.GetReply() != nil {
			break
		}
		texts = append(texts, item.GetUserText()+item.GetOutput().GetText())
	}
	slices.Reverse(texts)
	return strings.Join(texts, "\n")
}
