package engine

import (
	"context"
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/tools"
)

// hasUse reports whether a session, as it is set up, could ever do anything with a tool.
func hasUse(tool *reinsv1.ToolSpec, tenant *config.Tenant, settings *reinsv1.Settings) bool {
	switch tool.Kind {
	case reinsv1.ToolKind_TOOL_KIND_CREW:
		return tenant.Orchestration != nil
	case reinsv1.ToolKind_TOOL_KIND_EXTERNAL:
		return hasExternalTools(tenant, settings)
	}
	return true
}

func hasExternalTools(tenant *config.Tenant, settings *reinsv1.Settings) bool {
	return len(tenant.MCP)+len(settings.ClientTools) > 0
}

func isExternal(tool *reinsv1.ToolSpec) bool { return tool.Kind == reinsv1.ToolKind_TOOL_KIND_EXTERNAL }

// keptTools returns the conversation's tools. They gain one, at the cost of the provider's
// cache, when the session is given its first MCP server or client tool.
func (d *draft) keptTools(ctx context.Context, e *Engine) ([]*reinsv1.ToolSpec, error) {
	specs := d.current.GetTools()
	if !hasExternalTools(d.tenant, d.settings) || slices.ContainsFunc(specs, isExternal) {
		return specs, nil
	}
	if persona, gone := prompt.FindPersona(d.tenant, d.settings.Persona); gone != nil || !persona.Has(tools.UseCapability) {
		return specs, nil // A conversation outlives its persona's config.
	}
	all, err := e.tools(ctx)
	if i := slices.IndexFunc(all, isExternal); i >= 0 {
		specs = append(slices.Clip(specs), all[i])
	}
	return specs, err
}

// A situation is what the narrow layout follows, besides the controls.
type situation struct{ hasGoal, planPhase bool }

// offered returns the callable tools that a backend's model is told of. The narrow
// layout leaves out those that policy allows, and that would do nothing now.
func offered(backend *config.Backend, specs []*reinsv1.ToolSpec, callable []string, now situation) []string {
	if backend.PromptLayout != config.LayoutNarrow {
		return callable
	}
	return slices.DeleteFunc(slices.Clone(callable), func(name string) bool {
		kind := findRef(specs, name).Kind
		return kind == reinsv1.ToolKind_TOOL_KIND_UPDATE_GOAL && !now.hasGoal || kind == reinsv1.ToolKind_TOOL_KIND_EXIT_PLAN && !now.planPhase
	})
}
