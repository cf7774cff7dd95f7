package judge

import (
	"fmt"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/shell"
	"github.com/reins/reins/services/policy/internal/prohibit"
)

const (
	spellItOut = "Spell the command out, with each program and its leading arguments as plain words."
	doWithout  = "Do not try another route to it. Carry on without it, or tell the user what you could not do."
)

// Deny returns a refusal. The sentence is "SUBJECT is refused: BECAUSE."
func Deny(id reinsv1.Layer, rule, subject, because, wayOut string) *reinsv1.Verdict {
	return &reinsv1.Verdict{
		Decision: reinsv1.Decision_DECISION_DENY,
		Layer:    id,
		Rule:     rule,
		Reason:   subject + " is refused: " + because + ".",
		WayOut:   wayOut,
	}
}

func (c call) subject() string {
	if c.anyTool {
		return "The call"
	}
	return fmt.Sprintf("The tool %.80q", c.tool)
}

func (j *Judge) deny(n *need, id reinsv1.Layer, rule, because, wayOut string) *reinsv1.Verdict {
	verdict := Deny(id, rule, n.subject(j.workspace), because, wayOut)
	verdict.Action = n.action
	return verdict
}

func (j *Judge) illFormed(c call) *reinsv1.Verdict {
	if !j.offers(c) {
		return Deny(byGrant, "unknown tool", c.subject(), "this turn has no such tool", "Call one of the tools that this turn's header lists.")
	}
	for _, n := range c.needs {
		if n.verb == malformed {
			return j.deny(n, byGrant, "malformed action", "it is not a path, command, host or tool",
				`Give a host as "example.com", in ASCII and with no scheme, port or path, and leave out NUL characters.`)
		}
	}
	return nil
}

func (j *Judge) refusedBy(l *layer, c call) *reinsv1.Verdict {
	n := c.firstOutside(&l.caps)
	switch {
	case c.count >= l.caps.Calls && l.caps.Calls > 0 && !windingDown.Has(c.ability):
		return Deny(l.id, l.rule, c.subject(), fmt.Sprintf("this turn has used its %d calls, as %s", l.caps.Calls, l.says),
			"End the turn with what you have; the next turn starts a new count.")
	case n == nil:
		return Deny(l.id, l.rule, c.subject(), l.says, l.wayOut)
	case n.verb == run && !l.caps.Programs.IsEmpty() && n.parsed().Opaque != "":
		return j.deny(n, l.id, l.rule, l.says+", and this command's programs cannot be told because "+n.parsed().Opaque, spellItOut)
	case n.verb == run && !l.caps.Programs.IsEmpty():
		return j.deny(n, l.id, l.rule, "it runs "+n.unlisted(l.caps.Programs)+", and "+l.says, l.wayOut)
	case n.verb == callExternal && l.caps.Abilities.Has(canCallExternal):
		return j.deny(n, l.id, l.rule, "it counts as a write, since the operator has not listed it as read-only, and "+l.says, l.wayOut)
	case n.verb == connectPort && l.id == byCeiling && !l.caps.Write.IsEmpty():
		return j.deny(n, l.id, l.rule, "it is not in network.host_ports", "The user can allow it by starting Reins with --allow-port "+n.target+".")
	case n.verb == connect && l.id == byCeiling && !l.caps.Write.IsEmpty():
		return j.deny(n, l.id, l.rule, l.says, "Do without it and tell the user; only the operator can list the host, in network.allow or network.ask.")
	case n.verb == connect && l.id == byPermission:
		return j.deny(n, l.id, l.rule, l.says, "Ask the user for the host with request_permissions.")
	}
	return j.deny(n, l.id, l.rule, l.says, l.wayOut)
}

func (j *Judge) prohibited(c call) *reinsv1.Verdict {
	for _, rules := range j.rules {
		if rule, found := rules.Tool(c.tool); found {
			return Deny(byProhibition, rule, c.subject(), forbids(rule), doWithout)
		}
		for _, other := range c.standsFor {
			if rule, found := rules.Tool(other); found {
				return Deny(byProhibition, rule, c.subject(), "it would do the work of "+other+", and "+forbids(rule), doWithout)
			}
		}
		for _, n := range c.needs {
			if verdict := j.forbidden(rules, n); verdict != nil {
				return verdict
			}
		}
	}
	for _, n := range c.needs {
		if (n.verb == read || n.verb == write) && j.private.Has(n.target) {
			return j.deny(n, byProhibition, "private files", "the data, config and keys of Reins are closed to agents", doWithout)
		}
		if verdict := j.unreachable(n); verdict != nil {
			return verdict
		}
	}
	return nil
}

func forbids(rule string) string { return fmt.Sprintf("the prohibition %q forbids it", rule) }

func (j *Judge) forbidden(rules *prohibit.Rules, n *need) *reinsv1.Verdict {
	var rule string
	var found bool
	switch n.verb {
	case read, write:
		rule, found = rules.Path(j.origin(), n.target)
	case connect:
		rule, found = rules.Hosts().Find(n.target)
	case callExternal:
		rule, found = rules.Tool(n.toolName())
	case run:
		if !rules.HasCommands() {
			return nil
		}
		var match shell.Match
		switch rule, match = rules.Command(n.parsed()); {
		case match == shell.Yes:
			found = true
		case match == shell.Maybe:
			return j.deny(n, byProhibition, rule, fmt.Sprintf("%q is prohibited, and a computed argument could make it that", rule),
				spellItOut+` If the argument names files, start it with "./".`)
		case n.parsed().Opaque != "":
			return j.deny(n, byProhibition, "unknown programs",
				"some programs are prohibited, and this command's cannot be told because "+n.parsed().Opaque, spellItOut)
		}
	}
	if !found {
		return nil
	}
	return j.deny(n, byProhibition, rule, forbids(rule), doWithout)
}

// unreachable refuses a remote MCP server's tool if its host is denied by
// name. The host need not be among the allowed ones: the operator chose it.
func (j *Judge) unreachable(n *need) *reinsv1.Verdict {
	name, isMCP := strings.CutPrefix(n.target, mcpPrefix)
	if n.verb != callExternal || !isMCP {
		return nil
	}
	for server, host := range j.sides[len(j.sides)-1].Tenant.RemoteTools {
		if !strings.HasPrefix(name, server+".") {
			continue
		}
		for _, rules := range j.rules {
			if rule, found := rules.Hosts().Find(host); found {
				return j.deny(n, byProhibition, rule, "its server is at "+host+", and "+forbids(rule), doWithout)
			}
		}
		for _, l := range j.layers {
			if l.caps.DeniedHosts.Has(host) {
				return j.deny(n, l.id, l.rule, "its server is at "+host+", and "+l.says, l.wayOut)
			}
		}
	}
	return nil
}
