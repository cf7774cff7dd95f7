package providertest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// The tightest forms among the providers.
var (
	validID   = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,40}$`)
	validName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
)

var errBlank = errors.New("a content block is blank")

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// decodeStrict refuses the fields that v does not name, as hosted APIs do.
func decodeStrict[T any](data []byte) (v T, err error) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(&v); err != nil {
		return v, err
	}
	if d.More() {
		return v, errors.New("data follows the JSON value")
	}
	return v, nil
}

func isObject(data []byte) bool {
	return json.Valid(data) && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{"))
}

// validate applies the rules that are common to the APIs.
func (r *Request) validate() error {
	switch {
	case !utf8.Valid(r.Body):
		return errors.New("the body is not UTF-8")
	case r.Model == "":
		return errors.New("model is required")
	case len(r.CacheKey) > 64:
		return errors.New("prompt_cache_key is longer than 64 characters")
	case r.ToolsOff && len(r.Tools) == 0:
		return errors.New("tool_choice is set without tools")
	case len(r.sent) == 0 || r.sent[0].Role != User:
		return errors.New("the conversation must start with a user message")
	case r.sent[len(r.sent)-1].Role == Assistant:
		return errors.New("the conversation must not end with an assistant message")
	}
	names := r.ToolNames()
	for i, tool := range r.Tools {
		if !validName.MatchString(tool.Name) || slices.Contains(names[:i], tool.Name) || !isObject(tool.Schema) {
			return fmt.Errorf("tool %q is repeated, ill-named or has no schema", tool.Name)
		}
	}
	return cmp.Or(validateHistory(r.sent), r.validateFiles())
}

// alternates refuses what Mistral's API and many chat templates refuse.
func alternates(messages []Message) error {
	for i := 1; i < len(messages); i++ {
		if role, before := messages[i].Role, messages[i-1].Role; role != Result && (role == Assistant) == (before == Assistant) {
			return fmt.Errorf("message %d: roles must alternate, but %s follows %s", i, role, before)
		}
	}
	return nil
}

func validateHistory(messages []Message) error {
	seen := map[string]bool{}
	var open []string
	for i, m := range messages {
		if m.Role != Result && len(open) > 0 {
			return fmt.Errorf("message %d: call %q has no result", i, open[0])
		}
		if blank(m.Text) && (m.Text != "" || len(m.Calls)+len(m.Files) == 0) {
			return fmt.Errorf("message %d (%s): %w", i, m.Role, errBlank)
		}
		if m.Role == Result {
			at := slices.Index(open, m.CallID)
			if at < 0 {
				return fmt.Errorf("message %d: result %q answers no open call", i, m.CallID)
			}
			open = slices.Delete(open, at, at+1)
		}
		for _, c := range m.Calls {
			switch {
			case !validID.MatchString(c.ID):
				return fmt.Errorf("message %d: call id %q is ill-formed", i, c.ID)
			case seen[c.ID]:
				return fmt.Errorf("message %d: call id %q is repeated", i, c.ID)
			case !validName.MatchString(c.Name):
				return fmt.Errorf("message %d: tool name %q is ill-formed", i, c.Name)
			case !isObject([]byte(c.Args)):
				return fmt.Errorf("message %d: the arguments of %q are not a JSON object", i, c.ID)
			}
			seen[c.ID], open = true, append(open, c.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("call %q has no result", open[0])
	}
	return nil
}

// thoughts remembers the reasoning sent over Chat Completions, which carries
// no signature to check it by.
type thoughts struct {
	sent   sync.Map // reasoning
	needed sync.Map // thoughtKey of each call that came with reasoning
}

type thoughtKey struct{ model, callID string }

// Thought lets requests carry reasoning that an earlier provider sent over Chat Completions.
func (s *Server) Thought(reasoning ...string) {
	for _, text := range reasoning {
		s.thoughts.sent.Store(text, true)
	}
}

func (t *thoughts) remember(r *Request, p Reply) {
	if r.API != Chat || p.Reasoning == "" {
		return
	}
	t.sent.Store(p.Reasoning, true)
	for _, c := range p.Calls {
		t.needed.Store(thoughtKey{r.Model, c.ID}, true)
	}
}

func (t *thoughts) check(r *Request) error {
	if r.API != Chat {
		return nil
	}
	for i, m := range r.sent {
		if !blank(m.Reasoning) {
			if _, ok := t.sent.Load(m.Reasoning); !ok {
				return fmt.Errorf("message %d: reasoning_content was altered", i)
			}
		} else if len(m.Calls) > 0 {
			if _, ok := t.needed.Load(thoughtKey{r.Model, m.Calls[0].ID}); ok {
				return fmt.Errorf("message %d: reasoning_content must be passed back", i)
			}
		}
	}
	return nil
}
