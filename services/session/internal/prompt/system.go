package prompt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/skills"
)

// The built-in personas. A configured one of the same name replaces it.
const (
	DefaultPersona = "default"
	MinimalPersona = "minimal"
)

// Persona is a base prompt and a set of tools.
type Persona struct {
	Name string
	Text string
	// tools is nil for all of them.
	tools *[]string
}

// Has reports whether the persona's set includes a tool.
func (p Persona) Has(tool string) bool { return p.tools == nil || slices.Contains(*p.tools, tool) }

// PersonaNames lists the personas that a tenant can choose.
func PersonaNames(tenant *config.Tenant) []string {
	all := append(config.Names(tenant.Personas), DefaultPersona, MinimalPersona)
	slices.Sort(all)
	return slices.Compact(all)
}

// FindPersona returns the named persona, or the default for "".
func FindPersona(tenant *config.Tenant, name string) (Persona, error) {
	name = cmp.Or(name, DefaultPersona)
	if p, ok := tenant.Personas[name]; ok {
		// A persona changes no continuation, so each can end a Goal.
		var tools *[]string
		if p.Tools != nil {
			tools = new(append(slices.Clone(*p.Tools), "update_goal", "exit_plan_mode"))
		}
		return Persona{Name: name, Text: cmp.Or(p.Prompt, read("base")), tools: tools}, nil
	}
	switch name {
	case DefaultPersona:
		return Persona{Name: name, Text: read("base")}, nil
	case MinimalPersona:
		return Persona{Name: name, Text: read("minimal"), tools: &[]string{
			"run_command", "read_file", "write_file", "edit_file", "apply_patch", "grep", "update_plan", "exit_plan_mode", "update_goal",
		}}, nil
	}
	return Persona{}, fmt.Errorf("no persona is named %q; choose from %s", name, strings.Join(PersonaNames(tenant), ", "))
}

// Base is the part of the system prompt that a conversation freezes.
type Base struct {
	Persona   string
	Workspace string
	// Repository is the top of the repository above the workspace, or empty.
	Repository string
	Platform   string
	Skills     []skills.Skill
}

func (b Base) String() string { return render("base", b) }

// Posture is what the model is told of the active posture.
type Posture struct {
	Name    string
	Framing string
	Floor   string
	Skill   string
}

// Ephemeral composes the part of the system prompt that follows live state.
// posture is nil if none is active.
func Ephemeral(modes []reinsv1.Mode, posture *Posture) string {
	data := struct {
		Modes   []Mode
		Posture *Posture
	}{Posture: posture}
	for _, mode := range modes {
		data.Modes = append(data.Modes, Describe(mode))
	}
	return render("ephemeral", data)
}

// PostureOf returns the end of an Ephemeral text that its posture added.
func PostureOf(ephemeral string) string {
	if start := strings.Index(ephemeral, "\n\n# Posture: "); start >= 0 {
		return ephemeral[start:]
	}
	return ""
}
