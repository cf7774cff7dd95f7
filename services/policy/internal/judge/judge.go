// Package judge decides tool calls. It is pure: a Judge is built from a turn's
// frozen terms and the live ones, and allows only what all of them allow.
package judge

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/lattice"
	"github.com/reins/reins/services/policy/internal/prohibit"
)

// A Judge answers for one agent under one state of the controls. It is safe
// for concurrent use.
type Judge struct {
	grant     *grant.Grant
	workspace string
	sides     []Side
	grants    []*reinsv1.HumanGrant

	layers    []layer // in order of precedence
	effective lattice.Caps
	rules     []*prohibit.Rules
	private   lattice.Paths
	walls     func() walls
}

// New returns the judge of g's agent. The human's grants apply to every side.
func New(g *grant.Grant, sides []Side, grants []*reinsv1.HumanGrant) *Judge {
	j := &Judge{grant: g, workspace: g.Scope.Workspace, sides: sides, grants: grants, layers: turnLayers(g, sides), effective: lattice.Top()}
	for _, s := range sides {
		j.layers = append(j.layers, s.layers(g.Scope, grants)...)
		// A private folder around the workspace is closed by the ceiling instead.
		j.private = j.private.Join(lattice.NewPaths(s.Tenant.Private.Whole(j.workspace)...))
		if !slices.Contains(j.rules, s.Tenant.rules) {
			j.rules = append(j.rules, s.Tenant.rules)
		}
		if s.Prohibit.Len() > 0 {
			j.rules = append(j.rules, prohibit.Compile(s.Prohibit))
		}
	}
	slices.SortStableFunc(j.layers, func(a, b layer) int { return cmp.Compare(rank(a.id), rank(b.id)) })
	for _, l := range j.layers {
		j.effective = j.effective.Meet(l.caps)
	}
	for _, rules := range j.rules {
		j.effective.DeniedHosts = j.effective.DeniedHosts.Join(rules.Hosts())
	}
	j.walls = sync.OnceValue(j.buildWalls)
	return j
}

func (j *Judge) origin() prohibit.Origin {
	return prohibit.Origin{Workspace: j.workspace, Repository: j.grant.Scope.Repository}
}

func rank(id reinsv1.Layer) int { return slices.Index(precedence[:], id) }

// A call is a tool call in the terms of the lattice.
type call struct {
	tool    string
	ability lattice.Abilities
	needs   []*need
	count   uint32
	anyTool bool // only the action is in question
	// standsFor names the other tools whose work it does.
	standsFor []string
}

func (j *Judge) callOf(tool *internalv1.ToolRef, actions []*reinsv1.Action, count uint32) call {
	c := call{tool: tool.GetName(), ability: abilityOf(tool.GetKind()), count: count, standsFor: tool.GetStandsFor()}
	for _, action := range actions {
		n := needOf(action, j.workspace)
		if n.verb == connect && c.ability != canFetch && c.ability != canRequest {
			n.abilities = canConnectProcess
			n.listed = c.ability == canCallExternal && !slices.ContainsFunc(j.sides, func(s Side) bool {
				return !lattice.NewHosts(s.Tenant.ServerHosts[action.GetMcpServer()]...).Has(n.target)
			})
		}
		c.needs = append(c.needs, n)
	}
	return c
}

// Authorize judges a call, given how many the turn made before it.
func (j *Judge) Authorize(tool *internalv1.ToolRef, actions []*reinsv1.Action, count uint32) (*reinsv1.Verdict, *internalv1.Profile) {
	c := j.callOf(tool, actions, count)
	verdict := j.decide(c)
	if j.grant.ForClient && verdict.WayOut != "" && verdict.WayOut != spellItOut {
		verdict.WayOut = clientsWayOut
	}
	if host := verdict.Action.GetHost(); host != "" && verdict.Decision == reinsv1.Decision_DECISION_DENY && verdict.Layer == byPermission {
		verdict.WayOut += fmt.Sprintf(" To allow it from the start, the user can pass --allow-host %.200s or list it in network.allow.", host)
	}
	if j.strays(verdict.Action) {
		verdict.WayOut += " If you meant a file of the workspace, give its path relative to the workspace."
	}
	if verdict.Decision != reinsv1.Decision_DECISION_ALLOW || !walled.Has(c.ability) {
		return verdict, nil
	}
	spender, spent := j.spend(c)
	verdict.UsedGrantIds = spent
	return verdict, spender.profile(c.ability)
}

// strays reports whether a refused path lies outside the workspace and its repository. Small models
// often mistype the workspace's own path.
func (j *Judge) strays(refused *reinsv1.Action) bool {
	target := cmp.Or(refused.GetReadPath(), refused.GetWritePath())
	return target != "" && !pathname.Within(pathname.Absolute(j.workspace, target), cmp.Or(j.grant.Scope.Repository, j.workspace))
}

// Callable returns the names of the tools for which some call would be allowed.
func (j *Judge) Callable(tools []*internalv1.ToolRef, count uint32) (names []string) {
	for _, tool := range tools {
		if j.callable(j.callOf(tool, nil, count)) {
			names = append(names, tool.GetName())
		}
	}
	return names
}

func (j *Judge) callable(c call) bool {
	return j.offers(c) && j.prohibited(c) == nil && c.fits(&j.effective)
}

func (j *Judge) offers(c call) bool {
	return c.ability != 0 && (c.anyTool || slices.Contains(j.grant.Tools, c.tool))
}

func (j *Judge) decide(c call) *reinsv1.Verdict {
	verdict := j.refusal(c)
	level := &j.layers[len(j.layers)-1]
	switch {
	case verdict == nil:
		return &reinsv1.Verdict{Decision: reinsv1.Decision_DECISION_ALLOW, Layer: level.id, Rule: level.rule}
	case verdict.Layer != byPermission:
	case c.ability == canRequest:
		return &reinsv1.Verdict{Decision: reinsv1.Decision_DECISION_ASK, Layer: verdict.Layer, Rule: verdict.Rule}
	case !j.callable(call{tool: j.grant.Asker, ability: canRequest, count: c.count + 1}):
		verdict.WayOut = "Tell the user what you need; they can raise the level with /permission."
	}
	return verdict
}

// refusal returns the verdict of the first layer that refuses, or nil.
func (j *Judge) refusal(c call) *reinsv1.Verdict {
	if verdict := cmp.Or(j.illFormed(c), j.prohibited(c)); verdict != nil || c.fits(&j.effective) {
		return verdict
	}
	// Two layers may each allow some write, and yet no write be left. The one
	// that takes away the last is to blame.
	caps := lattice.Top()
	for i := range j.layers {
		if caps = caps.Meet(j.layers[i].caps); !c.fits(&caps) {
			return j.outdated(j.refusedBy(&j.layers[i], c), c)
		}
	}
	return Deny(byProhibition, "hosts", c.subject(), "every host in reach is prohibited", doWithout)
}

// outdated corrects the way out of a refusal that the human has since lifted.
func (j *Judge) outdated(verdict *reinsv1.Verdict, c call) *reinsv1.Verdict {
	now := j.sides[len(j.sides)-1]
	// An intake's clamp is never among the live terms, so its absence there means nothing.
	if len(j.sides) == 1 || now.Parent || verdict.Layer == byMode && now.Mode == j.sides[0].Mode {
		return verdict
	}
	if live := New(j.grant, []Side{now}, j.grants); c.fits(&live.effective) {
		verdict.WayOut = "That has been lifted since this turn began, with effect from the next turn. End this one, saying what remains."
	}
	return verdict
}

// fits reports whether caps allow the call.
func (c call) fits(caps *lattice.Caps) bool {
	return c.toolFits(caps) && c.firstOutside(caps) == nil
}

func (c call) firstOutside(caps *lattice.Caps) *need {
	for _, n := range c.needs {
		if !n.within(caps) {
			return n
		}
	}
	return nil
}

// toolFits reports whether caps leave the tool anything to do.
func (c call) toolFits(caps *lattice.Caps) bool {
	if !caps.Abilities.Has(c.ability) || c.count >= caps.Calls && !windingDown.Has(c.ability) {
		return false
	}
	switch c.ability {
	case canRead:
		return !caps.Read.IsEmpty()
	case canWrite:
		return !caps.Write.IsEmpty()
	case canRun:
		return !caps.Programs.IsEmpty()
	case canFetch:
		return !caps.Hosts.Within(caps.DeniedHosts)
	case canCallExternal:
		return !caps.Tools.IsEmpty()
	}
	return true
}

// spend returns the ids of the human's one-call grants that c uses up. It also returns a judge
// without the one-call grants that c does not need, so that they do not widen c's profile.
func (j *Judge) spend(c call) (spender *Judge, spent []string) {
	spender = j
	for _, g := range j.grants {
		if !g.GetOnce() {
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(spender.grants), func(other *reinsv1.HumanGrant) bool { return other == g })
		narrower := New(j.grant, j.sides, rest)
		// What a command touches is not known, so it uses whatever widens its walls.
		if c.fits(&narrower.effective) && (c.ability != canRun || narrower.encloses(spender.profile(canRun), canRun)) {
			spender = narrower
		} else {
			spent = append(spent, g.GetId())
		}
	}
	return spender, spent
}
