// Package valid checks the parts of a request whose validity does not depend on
// the session. Each error names the field and the fix.
package valid

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/session/internal/schema"
)

// MaxTargetBytes is the longest path that a tool takes.
const MaxTargetBytes = 4096

const maxClientTools = 128

// A client tool's name has no dot, so that it can never stand in for an MCP tool's.
var clientToolName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`) })

// Limit is the most bytes that one text or message may have: limits.input_bytes.
type Limit int

// Input checks a human's message or command.
func (l Limit) Input(input *reinsv1.Input) error {
	if input.Command != nil {
		if strings.ContainsRune(input.Text, 0) {
			return fault.New(fault.InvalidArgument, `the command holds a NUL character; have printf '\0' write one`)
		}
		return l.Text("the command", input.Text)
	}
	check := l.Text
	if len(input.Parts) > 0 {
		check = l.Size
	}
	return cmp.Or(check("the prompt", input.Text), OptionalEnum("request_class", input.RequestClass), schema.Check("output_schema", input.OutputSchema))
}

// Text checks a text that must not be blank.
func (l Limit) Text(what, text string) error {
	if strings.TrimSpace(text) == "" {
		return fault.New(fault.InvalidArgument, "%s is empty", what)
	}
	return l.Size(what, text)
}

// Size checks a text that may be empty.
func (l Limit) Size(what, text string) error { return l.bytes(what, len(text)) }

// Message checks a message's size.
func (l Limit) Message(what string, m proto.Message) error { return l.bytes(what, proto.Size(m)) }

func (l Limit) bytes(what string, size int) error {
	if size > int(l) {
		return fault.New(fault.LimitExceeded, "%d bytes are too many for %s: the limit is %d (limits.input_bytes); put long text in a file in the workspace", size, what, l)
	}
	return nil
}

// Prohibitions checks that a session's own rules can be read.
func (l Limit) Prohibitions(rules *reinsv1.Prohibitions) error {
	if err := l.Message("the prohibitions", rules); err != nil {
		return err
	}
	if _, err := config.SessionProhibit(rules.GetCommands(), rules.GetPaths(), rules.GetHosts(), rules.GetTools()); err != nil {
		return fault.New(fault.InvalidArgument, "%w", err)
	}
	return nil
}

// Enum checks a value that must be set.
func Enum[E names.Enum](what string, value E) error {
	if names.Of(value) == "" {
		return fault.New(fault.InvalidArgument, "%s must be one of: %s", what, strings.Join(names.Words[E](), ", "))
	}
	return nil
}

// OptionalEnum checks a value that may be unspecified.
func OptionalEnum[E names.Enum](what string, value E) error {
	if value == 0 {
		return nil
	}
	return Enum(what, value)
}

// Budgets checks a Goal's budgets.
func Budgets(budgets *reinsv1.GoalBudgets) error {
	if budgets.GetMaxTime().AsDuration() < 0 {
		return fault.New(fault.InvalidArgument, "max_time is negative; 0 turns it off")
	}
	return nil
}

// ClientTools checks the tools that a client runs itself.
func ClientTools(tools []*reinsv1.ToolSpec) error {
	if len(tools) > maxClientTools {
		return fault.New(fault.LimitExceeded, "there are %d client tools; the limit is %d", len(tools), maxClientTools)
	}
	seen := map[string]bool{}
	for _, tool := range tools {
		if !clientToolName().MatchString(tool.Name) || seen[tool.Name] {
			return fault.New(fault.InvalidArgument, "client tool %q needs a name of its own, of 1 to 64 letters, digits, dashes and underscores", tool.Name)
		}
		seen[tool.Name] = true
		if err := schema.Check("the input_schema of client tool "+tool.Name, tool.InputSchema); err != nil {
			return err
		}
	}
	return nil
}
