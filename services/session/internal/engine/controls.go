package engine

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/session/internal/state"
)

// SetMode sets the operating mode.
func (e *Engine) SetMode(ctx context.Context, call Call, mode reinsv1.Mode) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, state.ControlMode, func(c *reinsv1.Controls) error {
		c.Mode = mode
		return checkEnum("mode", mode)
	})
}

// SetPermission sets the permission level.
func (e *Engine) SetPermission(ctx context.Context, call Call, level reinsv1.PermissionLevel) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, state.ControlPermission, func(c *reinsv1.Controls) error {
		lowered := level < c.Permission
		c.Permission = level
		if err := checkEnum("permission", level); err != nil || lowered {
			// Narrowing is never refused, not even while policy is down.
			return err
		}
		return e.checkControl(ctx, call, &reinsv1.Controls{Permission: level})
	})
}

// SetPosture applies a posture, or removes it.
func (e *Engine) SetPosture(ctx context.Context, call Call, name string) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, state.ControlPosture, func(c *reinsv1.Controls) error {
		c.Posture = postureName(name)
		return e.checkControl(ctx, call, &reinsv1.Controls{Posture: c.Posture})
	})
}

// SetPlanGate closes or opens the Plan gate.
func (e *Engine) SetPlanGate(ctx context.Context, call Call, closed bool) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, state.ControlPlanGate, func(c *reinsv1.Controls) error {
		c.PlanGateClosed = closed
		return nil
	})
}

// SetProhibitions replaces the session's own prohibitions.
func (e *Engine) SetProhibitions(ctx context.Context, call Call, prohibitions *reinsv1.Prohibitions) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, state.ControlProhibitions, func(c *reinsv1.Controls) error {
		c.Prohibitions = prohibitions
		return e.checkControl(ctx, call, &reinsv1.Controls{Prohibitions: prohibitions})
	})
}

// setControl stores one control, and returns once the processes that it no
// longer allows have ended.
func (e *Engine) setControl(ctx context.Context, call Call, control string, edit func(*reinsv1.Controls) error) (*reinsv1.Session, error) {
	var request *internalv1.ReconcileRequest
	view, err := read(ctx, e, call, func(s *session) (*reinsv1.Session, error) {
		_, err := s.apply(ctx, call, func(s *session) error {
			controls := proto.CloneOf(s.st.Controls())
			if err := edit(controls); err != nil {
				return err
			}
			s.changeControls(control, controls)
			return nil
		})
		request = s.reconcileRequest()
		return s.st.View(s.id), err
	})
	if err != nil {
		return nil, err
	}
	if !e.reconcile(context.WithoutCancel(ctx), request) {
		e.background.Go(func() { e.keepReconciling(request) })
	}
	return view, nil
}

func (s *session) changeControls(control string, controls *reinsv1.Controls) {
	if !controls.PlanGateClosed {
		s.withdraw(s.st.Conversation.Plan)
	}
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_ControlsChanged{ControlsChanged: &reinsv1.ControlsChanged{Controls: controls, Control: control}}})
}

func postureName(name string) string {
	if name = strings.TrimSpace(name); strings.EqualFold(name, "off") {
		return ""
	}
	return name
}

// checkControl checks the one control that is set, so that a broken posture does
// not stand in the way of changing another.
func (e *Engine) checkControl(ctx context.Context, call Call, only *reinsv1.Controls) error {
	tenant, err := e.tenant(call.Tenant)
	if err != nil {
		return err
	}
	only.Mode = reinsv1.Mode_MODE_CHAT
	_, err = e.checkControls(ctx, tenant, only)
	return err
}

// checkControls also returns the level that the tenant's sessions start with.
func (e *Engine) checkControls(ctx context.Context, tenant *config.Tenant, controls *reinsv1.Controls) (reinsv1.PermissionLevel, error) {
	if _, err := names.Parse[reinsv1.Mode](controls.Posture); err == nil {
		return 0, fault.New(fault.PostureUnresolved, "%q is an operating mode, not a posture; use /mode, --mode or SetMode", controls.Posture)
	}
	_, unresolved := findPosture(tenant, controls.Posture)
	if err := cmp.Or(unresolved, checkEnum("mode", controls.Mode), checkOptionalEnum("permission", controls.Permission), e.checkMessage("the prohibitions", controls.Prohibitions)); err != nil {
		return 0, err
	}
	checked, err := ask(ctx, e.Policy.CheckControls, &internalv1.CheckControlsRequest{Tenant: tenant.Name, Controls: controls})
	return checked.GetDefaultPermission(), err
}
