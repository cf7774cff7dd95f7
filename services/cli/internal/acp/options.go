package acp

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/goal"
	"github.com/reins/reins/services/internal/names"
)

// The values of the options that are switches.
const (
	off    = "off"
	on     = "on"
	paused = "paused"
	// byDefault stands for the backend of a session that names none.
	byDefault = "(default)"
)

// selection is a session's controls, and what they could be.
type selection struct {
	choices  *reinsv1.ListChoicesResponse
	controls *reinsv1.Controls
	settings *reinsv1.Settings
	goal     *reinsv1.Goal
	// goalNext is set if the next prompt sets or resumes the Goal. Work that began outside
	// a prompt would have no stop button, and nobody to ask.
	goalNext bool
}

// values is all that the options depend on.
type values struct {
	mode, permission, posture, plan, goal, backend string
	// objective is that of a Goal which is not complete.
	objective string
}

func (s selection) values() values {
	v := values{
		mode: names.Of(s.controls.GetMode()), permission: names.Of(s.controls.GetPermission()), posture: cmp.Or(s.controls.GetPosture(), off),
		plan: off, goal: off, backend: cmp.Or(s.settings.GetBackend(), byDefault),
	}
	if s.controls.GetPlanGateClosed() {
		v.plan = on
	}
	if goal.Open(s.goal) {
		v.goal, v.objective = paused, s.goal.GetObjective()
	}
	if s.goalNext || goal.Runnable(s.goal) {
		v.goal = on
	}
	return v
}

// control is one config option. Its id is the name of its slash command.
type control struct {
	id, name, description, current string
	category                       sdk.SessionConfigOptionCategory
	choices                        []*reinsv1.Choice
}

func (s selection) list() []control {
	v := s.values()
	plan := []*reinsv1.Choice{{Name: off, Description: "The gate is open."}, {Name: on, Description: "Nothing is written until you approve a plan."}}
	goals := []*reinsv1.Choice{{Name: off, Description: "A message gets one turn."}, {Name: on, Description: "Your next message is a Goal's objective."}}
	if v.objective != "" {
		goals = []*reinsv1.Choice{
			{Name: off, Description: "Remove the Goal."},
			{Name: on, Description: "Keep working. A Goal that has stopped goes on with your next message."},
			{Name: paused, Description: "Start no further round."},
		}
	}
	backends := slices.Concat([]*reinsv1.Choice{{Name: byDefault, Description: "The config's default."}}, s.choices.GetBackends())
	all := []control{
		{"mode", "Mode", "", v.mode, sdk.SessionConfigOptionCategoryMode, s.choices.GetModes()},
		{"permission", "Permission", "", v.permission, "", repl.Arguments(s.choices, "/permission")},
		{"posture", "Posture", "", v.posture, "", repl.Arguments(s.choices, "/posture")},
		{"plan", "Plan", "", v.plan, "", plan},
		{"goal", "Goal", "", v.goal, "", goals},
		{"backend", "Backend", "", v.backend, sdk.SessionConfigOptionCategoryModel, backends},
	}
	for i, c := range all {
		command, _ := repl.Lookup("/" + c.id)
		// The config may have lost what the session still names.
		if all[i].description = command.Summary; !c.offers(c.current) {
			all[i].choices = slices.Concat(c.choices, []*reinsv1.Choice{{Name: c.current}})
		}
	}
	return all
}

func (c control) offers(value string) bool {
	return slices.ContainsFunc(c.choices, func(choice *reinsv1.Choice) bool { return choice.GetName() == value })
}

func (s selection) options() (all []sdk.SessionConfigOption) {
	for _, c := range s.list() {
		var choices sdk.SessionConfigSelectOptionsUngrouped
		for _, choice := range c.choices {
			name := render.OneLine(choice.GetName())
			// An editor's toolbar shows only the values, and "off" does not say of what.
			if slices.Contains([]string{off, on, paused, byDefault}, name) {
				name = c.name + " " + name
			}
			choices = append(choices, sdk.SessionConfigSelectOption{
				Value: sdk.SessionConfigValueId(choice.GetName()), Name: name, Description: optional(render.OneLine(choice.GetDescription())),
			})
		}
		option := &sdk.SessionConfigOptionSelect{
			Id: sdk.SessionConfigId(c.id), Name: c.name, Description: &c.description,
			CurrentValue: sdk.SessionConfigValueId(c.current), Options: sdk.SessionConfigSelectOptions{Ungrouped: &choices},
		}
		if c.category != "" {
			option.Category = &c.category
		}
		all = append(all, sdk.SessionConfigOption{Select: option})
	}
	return all
}

// modes is the mode alone, for an editor that has no config options.
func (s selection) modes() *sdk.SessionModeState {
	state := &sdk.SessionModeState{CurrentModeId: sdk.SessionModeId(s.values().mode)}
	for _, mode := range s.choices.GetModes() {
		state.AvailableModes = append(state.AvailableModes, sdk.SessionMode{Id: sdk.SessionModeId(mode.GetName()), Name: mode.GetName(), Description: optional(mode.GetDescription())})
	}
	return state
}

// showOptions tells the editor of any change.
func (s *session) showOptions() {
	now := s.selected.values()
	if now.mode != s.shown.mode {
		s.send(sdk.SessionUpdate{CurrentModeUpdate: &sdk.SessionCurrentModeUpdate{CurrentModeId: sdk.SessionModeId(now.mode)}})
	}
	if now != s.shown {
		s.send(sdk.SessionUpdate{ConfigOptionUpdate: &sdk.SessionConfigOptionUpdate{ConfigOptions: s.selected.options()}})
	}
	s.shown = now
}

func (a *agent) SetSessionMode(ctx context.Context, req sdk.SetSessionModeRequest) (sdk.SetSessionModeResponse, error) {
	_, err := a.set(ctx, req.SessionId, "mode", string(req.ModeId))
	return sdk.SetSessionModeResponse{}, protocolError(req.SessionId, err)
}

func (a *agent) SetSessionConfigOption(ctx context.Context, req sdk.SetSessionConfigOptionRequest) (sdk.SetSessionConfigOptionResponse, error) {
	if req.ValueId == nil {
		return sdk.SetSessionConfigOptionResponse{}, invalid("every option takes one of its listed values, and none a boolean")
	}
	options, err := a.set(ctx, req.ValueId.SessionId, string(req.ValueId.ConfigId), string(req.ValueId.Value))
	return sdk.SetSessionConfigOptionResponse{ConfigOptions: options}, protocolError(req.ValueId.SessionId, err)
}

// set changes one control. Whether the human may have that value is for the server to say.
func (a *agent) set(ctx context.Context, id sdk.SessionId, option, value string) ([]sdk.SessionConfigOption, error) {
	s, err := a.session(id)
	if err != nil {
		return nil, err
	}
	s.follow()
	s.mu.Lock()
	before := s.selected
	s.mu.Unlock()
	if err := before.check(option, value); err != nil {
		return nil, err
	}
	if err := s.change(ctx, before.goal, option, value); err != nil {
		return nil, err
	}
	state, err := s.state(ctx)
	if err == nil {
		err = s.reach(ctx, state.GetCursor())
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if option == "goal" {
		s.selected.goalNext = value == on && !goal.Runnable(s.selected.goal)
		s.showOptions()
	}
	return s.selected.options(), nil
}

func (s selection) check(option, value string) error {
	var known []string
	for _, c := range s.list() {
		if known = append(known, c.id); c.id != option {
			continue
		}
		if c.offers(value) {
			return nil
		}
		var offered []string
		for _, choice := range c.choices {
			offered = append(offered, choice.GetName())
		}
		return invalid("%s cannot be %q; choose from %s", option, value, strings.Join(offered, ", "))
	}
	return invalid("there is no option %q; choose from %s", option, strings.Join(known, ", "))
}

func (s *session) change(ctx context.Context, g *reinsv1.Goal, option, value string) (err error) {
	command := "/" + option + " " + value
	switch {
	case option == "backend":
		if value == byDefault {
			value = ""
		}
		_, err = s.agent.Client.Sessions.SetBackend(ctx, &reinsv1.SetBackendRequest{SessionId: string(s.id), Backend: value})
		return err
	case option != "goal":
	case value == off && goal.Open(g):
		command = "/goal clear"
	case value == paused && goal.Runnable(g):
		command = "/goal pause"
	default:
		return nil
	}
	_, err = s.chat(nil).Submit(ctx, command)
	return err
}
