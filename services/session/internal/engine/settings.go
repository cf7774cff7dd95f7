package engine

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/prompt"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/valid"
)

// SetPersona changes the base prompt and the tool set.
func (e *Engine) SetPersona(ctx context.Context, call Call, name string) (*reinsv1.Session, error) {
	return e.setSetting(ctx, call, state.SettingPersona, func(s *reinsv1.Settings) { s.Persona = name })
}

// SetBackend changes the model.
func (e *Engine) SetBackend(ctx context.Context, call Call, name, model string) (*reinsv1.Session, error) {
	return e.setSetting(ctx, call, state.SettingBackend, func(s *reinsv1.Settings) { s.Backend, s.Model = name, model })
}

// SetContract replaces the task contract.
func (e *Engine) SetContract(ctx context.Context, call Call, contract *reinsv1.TaskContract) (*reinsv1.Session, error) {
	if proto.Size(contract) == 0 {
		contract = nil
	}
	return e.setSetting(ctx, call, state.SettingContract, func(s *reinsv1.Settings) { s.Contract = contract })
}

// SetClientTools replaces the tools that the client runs.
func (e *Engine) SetClientTools(ctx context.Context, call Call, tools []*reinsv1.ToolSpec) (*reinsv1.Session, error) {
	return e.setSetting(ctx, call, state.SettingClientTools, func(s *reinsv1.Settings) { s.ClientTools = tools })
}

func (e *Engine) setSetting(ctx context.Context, call Call, setting string, edit func(*reinsv1.Settings)) (*reinsv1.Session, error) {
	return e.mutate(ctx, call, func(s *session) error {
		tenant, err := e.tenant(s.tenant)
		if err != nil {
			return err
		}
		// Only what changes is checked: another setting may have gone bad since it was made.
		only, settings := &reinsv1.Settings{}, proto.CloneOf(s.st.Settings)
		edit(only)
		if err := e.checkSettings(tenant, only); err != nil {
			return err
		}
		edit(settings)
		s.emit(&reinsv1.Event{Kind: &reinsv1.Event_SettingsChanged{SettingsChanged: &reinsv1.SettingsChanged{Settings: settings, Setting: setting}}})
		return nil
	})
}

func (e *Engine) checkSettings(tenant *config.Tenant, settings *reinsv1.Settings) error {
	if err := e.limit(tenant.Name).Message("the settings", settings); err != nil {
		return err
	}
	if _, err := prompt.FindPersona(tenant, settings.Persona); err != nil {
		return fault.New(fault.InvalidArgument, "%w", err)
	}
	// Prices, and so caps, are configured for a backend's own model.
	if settings.Model != "" && !tenant.IsLocal() {
		return fault.New(fault.Forbidden, "only the local user may name a model; choose one of the tenant's backends instead")
	}
	var unresolved error
	if settings.Backend != "" {
		_, unresolved = openableBackend(tenant, settings.Backend, settings.Model)
	}
	return cmp.Or(unresolved, valid.ClientTools(settings.ClientTools))
}
