package repl

import (
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Complete returns the whole lines that the start of a slash command can become.
func Complete(choices *reinsv1.ListChoicesResponse, start string) (lines []*reinsv1.Choice) {
	if !strings.HasPrefix(start, "/") {
		return nil
	}
	offer := func(line, description string) {
		if strings.HasPrefix(strings.ToLower(line), strings.ToLower(start)) {
			lines = append(lines, &reinsv1.Choice{Name: line, Description: description})
		}
	}
	name, _, hasArgument := strings.Cut(strings.ToLower(start), " ")
	if !hasArgument {
		for _, command := range Commands() {
			offer(command.Name, command.Summary)
		}
		return lines
	}
	for _, argument := range Arguments(choices, name) {
		offer(name+" "+argument.GetName(), argument.GetDescription())
	}
	return lines
}

// Arguments lists the words that may follow a slash command.
func Arguments(choices *reinsv1.ListChoicesResponse, command string) []*reinsv1.Choice {
	switch command {
	case "/mode":
		return choices.GetModes()
	case "/posture":
		return postures(choices)
	case "/permission":
		return levels()
	case "/persona":
		return choices.GetPersonas()
	case "/backend":
		return choices.GetBackends()
	case "/plan":
		return []*reinsv1.Choice{
			{Name: "approve", Description: "Open the gate and carry the plan out"},
			{Name: "revise", Description: "Plan again; add what to change"},
			{Name: "reject", Description: "Drop the plan and keep the gate closed"},
			{Name: "off", Description: "Open the gate with no plan"},
		}
	case "/goal":
		return []*reinsv1.Choice{
			{Name: "pause", Description: "Start no further round"},
			{Name: "resume", Description: "Go on, with a fresh allowance"},
			{Name: "clear", Description: "Remove the Goal"},
		}
	case "/why":
		return []*reinsv1.Choice{
			{Name: "read", Description: "Add a path"},
			{Name: "write", Description: "Add a path"},
			{Name: "run", Description: "Add a command"},
			{Name: "reach", Description: "Add a host"},
			{Name: "call", Description: "Add an MCP tool, as SERVER.TOOL"},
			{Name: "tool", Description: "Add a built-in tool's name"},
		}
	}
	return nil
}
