package judge

import (
	"fmt"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/lattice"
)

// A layer is one limit on the agent, with the words that explain it.
type layer struct {
	id     reinsv1.Layer
	rule   string // the setting's name
	says   string // what the setting allows, as a clause
	wayOut string
	caps   lattice.Caps
}

// A Side is one set of inputs: those frozen for an agent, or the live ones.
type Side struct {
	grant.Terms
	Tenant *Tenant
	// Unresolved is why the posture cannot be applied, if it cannot.
	Unresolved error
	// Parent marks the terms of an agent above the one being judged.
	Parent bool
}

// layers returns every limit that the side sets. Their meet is its authority.
func (s Side) layers(scope grant.Scope, grants []*reinsv1.HumanGrant) []layer {
	layers := []layer{s.ceiling(scope), s.mode(), s.permission(scope, grants)}
	if s.Mode != reinsv1.Mode_MODE_AUTO {
		layers = append(layers, without(canSelectMode, byMode, names.Of(s.Mode),
			"a style can be selected only in auto mode", "Carry on in this mode; only the user changes it, with /mode."))
	}
	if s.GateClosed {
		layers = append(layers, s.gate())
	}
	if s.PlanPhase {
		layers = append(layers, layer{byPhase, "plan", "the plan phase " + planSays, "Call exit_plan_mode when the plan is ready.", planClamp()})
	}
	if s.ReadOnly {
		layers = append(layers, s.readOnlyCrew())
	}
	if s.Posture != "" {
		layers = append(layers, s.posture(scope.Workspace))
	}
	for i, l := range layers {
		// A parent's level stays a level, so that a human can still widen it.
		if s.Parent && l.id != byPermission {
			layers[i].id, layers[i].says = byParent, "a crew gets nothing that its parent lacks, and "+l.says
			layers[i].wayOut = "Say in your result what remains to be done."
		}
	}
	return layers
}

func without(abilities lattice.Abilities, id reinsv1.Layer, rule, says, wayOut string) layer {
	caps := lattice.Top()
	caps.Abilities &^= abilities
	return layer{id, rule, says, wayOut, caps}
}

// level returns what a permission level allows. An unknown one is read-only.
func (s Side) level(level reinsv1.PermissionLevel, scope grant.Scope) (caps lattice.Caps, says string) {
	caps = lattice.Top()
	if level == fullAccess {
		return caps, "sets no limit"
	}
	workspace := lattice.NewPaths(scope.Workspace)
	inRepository := s.Tenant.ReadsRepository && scope.Repository != ""
	if caps.Read = workspace; inRepository {
		caps.Read = lattice.NewPaths(scope.Repository)
	}
	if level != workspaceWrite {
		caps.Write, caps.Hosts, caps.Ports, caps.Tools = lattice.Paths{}, lattice.Hosts{}, lattice.Ports{}, s.Tenant.readOnlyTools
		if inRepository {
			return caps, "reads only the workspace's repository, writes nothing and is offline"
		}
		return caps, "reads only the workspace, writes nothing and is offline"
	}
	caps.Write, caps.Hosts = workspace, s.Tenant.hosts
	if inRepository {
		return caps, "covers only the workspace and the configured hosts, and reads the rest of the repository " + scope.Repository
	}
	return caps, "covers only the workspace and the configured hosts"
}

func (s Side) ceiling(scope grant.Scope) layer {
	caps, says := s.level(s.Tenant.Ceiling, scope)
	if caps.Read.IsAll() && (!s.Tenant.HostPaths || s.Tenant.Private.Surround(scope.Workspace)) {
		caps.Read = lattice.NewPaths(scope.Workspace)
		caps.Write, says = caps.Read, "gives a server's workspace no paths outside it"
	}
	caps.Ports = caps.Ports.Meet(lattice.NewPorts(s.Tenant.HostPorts...))
	if s.Tenant.Ceiling == workspaceWrite {
		caps.Hosts = caps.Hosts.Join(lattice.NewHosts(s.Tenant.AskHosts...))
	}
	name := names.Of(s.Tenant.Ceiling)
	return layer{byCeiling, name, "the tenant's ceiling, " + name + ", " + says,
		"Do without it and tell the user; only the operator can change the ceiling.", caps}
}

// permission is the level with the human's grants: the one place that widens.
func (s Side) permission(scope grant.Scope, grants []*reinsv1.HumanGrant) layer {
	caps, says := s.level(s.Permission, scope)
	for _, g := range grants {
		caps = needOf(g.GetAction(), scope.Workspace).addTo(caps)
	}
	name := names.Of(s.Permission)
	says = "the permission level, " + name + ", " + says
	if len(grants) > 0 {
		says += ", apart from what the user has granted"
	}
	return layer{byPermission, name, says, "Ask the user for it with request_permissions.", caps}
}

func (s Side) gate() layer {
	l := without(canWrite|canRequest|canCompleteStep|canDeclareDone|canConnectProcess, byGate, "closed",
		"the Plan gate is closed: until a plan is approved nothing is written, granted or completed, and commands run read-only and offline",
		"Record the plan with update_plan and end your turn; the user approves it with /plan approve.")
	l.caps.Write, l.caps.Tools = lattice.Paths{}, s.Tenant.readOnlyTools
	return l
}

// readOnlyCrew also rules out questions, since a session puts one at a time to its human.
func (s Side) readOnlyCrew() layer {
	l := without(canWrite|canAsk|canRequest|canConnectProcess, byGrant, "read_only",
		"a read-only crew writes nothing and asks nobody, and its commands run read-only and offline",
		"Say in your result what remains to be done.")
	l.caps.Write, l.caps.Tools = lattice.Paths{}, s.Tenant.readOnlyTools
	return l
}

const planSays = "allows only reading, questions and the plan ledger, offline"

func planClamp() lattice.Caps {
	top := lattice.Top()
	return lattice.Caps{Read: top.Read, Calls: top.Calls, Abilities: looking | canUpdatePlan | canCompleteStep}
}

func (s Side) mode() layer {
	top := lattice.Top()
	l := layer{id: byMode, rule: names.Of(s.Mode)}
	var style, instead string
	switch s.Disposition {
	case reinsv1.Disposition_DISPOSITION_ACT:
		l.says, l.caps = l.rule+" mode sets no limit", top
		return l
	case reinsv1.Disposition_DISPOSITION_ANSWER:
		style, l.says, instead = "an answer", "allows no writes or commands", "Answer from what you can read"
		// A Goal's rounds are action turns, so creating one would lift the clamp.
		l.caps = top
		l.caps.Abilities &^= canWrite | canRun | canCreateGoal
		l.caps.Write, l.caps.Programs, l.caps.Tools = lattice.Paths{}, lattice.Programs{}, s.Tenant.readOnlyTools
	case reinsv1.Disposition_DISPOSITION_RESEARCH:
		style, l.says, instead = "diagnose", "allows only reading, questions and web_fetch", "Report your evidence and the cause"
		l.caps = lattice.Caps{Read: top.Read, Hosts: top.Hosts, Calls: top.Calls, Abilities: looking | canFetch}
	default:
		style, l.says, instead = "plan", planSays, "Put the work in a plan with update_plan"
		l.caps = planClamp()
	}
	if s.Mode == reinsv1.Mode_MODE_AUTO {
		l.says = fmt.Sprintf("auto mode runs this turn as %s, which %s", style, l.says)
		l.wayOut = instead + "; if the user then asks for the change, that turn can make it."
	} else {
		l.rule, l.says = style, style+" mode "+l.says
		l.wayOut = instead + "; only the user can change the mode, with /mode."
	}
	return l
}

const depthRule = "max_depth"

// turnLayers returns the limits that follow from what kind of agent this is.
func turnLayers(g *grant.Grant, sides []Side) (layers []layer) {
	if g.Round {
		layers = append(layers, without(canCreateGoal, byGrant, "round", "a Goal round cannot create or change a Goal", "Carry on with the current Goal."))
	}
	depth := max(0, len(g.Terms)-1)
	if depth > 0 {
		layers = append(layers, without(canCreateGoal|canUpdateGoal|canSelectMode|canEnterPlan|canExitPlan, byGrant, "crew",
			"a crew has no Goal or mode tools", "Say in your result what the agent above you should do."))
	}
	for _, s := range sides {
		if limit := s.Tenant.CrewDepth; depth >= limit {
			says := fmt.Sprintf("crews may nest only %d deep (orchestration.max_depth)", limit)
			if limit == 0 {
				says = "crews are off, as the config has no [orchestration] table"
			}
			return append(layers, without(canDelegate, byCeiling, depthRule, says, "Do the work yourself."))
		}
	}
	return layers
}
