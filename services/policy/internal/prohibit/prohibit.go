// Package prohibit matches actions against prohibitions. Rules are indexed, so
// a thousand cost about as much as one.
package prohibit

import (
	"path"
	"strings"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/shell"
	"github.com/reins/reins/services/policy/internal/lattice"
)

// Rules is a compiled list of prohibitions. Each lookup returns the text of
// the rule that forbids its argument.
type Rules struct {
	commands map[string]*programRules
	paths    pathRules
	hosts    lattice.Hosts
	tools    map[string]string
}

type commandRule struct {
	text  string
	words []string
}

// programRules holds one program's rules, by their first plain argument or "".
type programRules struct {
	all       []commandRule
	byOperand map[string][]commandRule
}

// Compile indexes a list that config has checked.
func Compile(list config.Prohibit) *Rules {
	r := &Rules{
		commands: map[string]*programRules{},
		paths:    compilePaths(list.Paths),
		hosts:    lattice.NewHosts(list.Hosts...),
		tools:    map[string]string{},
	}
	for _, text := range list.Commands {
		r.addCommand(text)
	}
	for _, text := range list.Tools {
		r.tools[strings.ToLower(strings.TrimSuffix(text, ".*"))] = text
	}
	// The backend decides which of the two a conversation has, and a rule must not depend on that.
	if text, found := r.tools[config.EditFile]; found {
		r.tools[config.ApplyPatch] = text
	}
	return r
}

func (r *Rules) addCommand(text string) {
	rule := commandRule{text, strings.Fields(text)}
	rule.words[0] = strings.ToLower(path.Base(rule.words[0]))
	rules := r.commands[rule.words[0]]
	if rules == nil {
		rules = &programRules{byOperand: map[string][]commandRule{}}
		r.commands[rule.words[0]] = rules
	}
	operand := ""
	for _, word := range rule.words[1:] {
		if word[0] != '-' {
			operand = word
			break
		}
	}
	rules.all = append(rules.all, rule)
	rules.byOperand[operand] = append(rules.byOperand[operand], rule)
}

// HasCommands reports whether any program is prohibited.
func (r *Rules) HasCommands() bool { return len(r.commands) > 0 }

// Command returns the rule that best fits one of a line's programs.
func (r *Rules) Command(line shell.Line) (text string, best shell.Match) {
	try := func(p shell.Program, rules []commandRule) {
		for _, rule := range rules {
			if match := p.Matches(rule.words...); match > best {
				text, best = rule.text, match
			}
		}
	}
	var programs []shell.Program
	for _, p := range line.Programs {
		programs = append(programs, p.Aliases()...)
	}
	for _, p := range programs {
		rules := r.commands[strings.ToLower(p.Name)]
		switch {
		case rules == nil:
		case len(rules.all) <= len(p.Args) || !p.IsLiteral():
			try(p, rules.all)
		default:
			try(p, rules.byOperand[""])
			for _, arg := range p.Args {
				try(p, rules.byOperand[arg.Text])
			}
		}
	}
	return text, best
}

// Hosts returns the prohibited hosts.
func (r *Rules) Hosts() lattice.Hosts { return r.hosts }

// Tool looks up a tool by its name and, for SERVER.TOOL, by its server's.
func (r *Rules) Tool(name string) (text string, found bool) {
	if len(r.tools) == 0 {
		return "", false
	}
	for name = strings.ToLower(name); ; {
		if text, found = r.tools[name]; found {
			return text, true
		}
		dot := strings.LastIndexByte(name, '.')
		if dot < 0 {
			return "", false
		}
		name = name[:dot]
	}
}
