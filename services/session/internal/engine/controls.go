package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/names"
	"github.com/reins/reins/services/session/internal/state"
	"github.com/reins/reins/services/session/internal/valid"
)

// compareWait bounds asking policy whether a change only widens. With no answer the change waits for dispatch, as a narrowing does.
const compareWait = time.Second

// A control is the change of one of the human's controls.
type control struct {
	name string
	// set makes the change. Its error says that the value is malformed.
	set func(*reinsv1.Controls) error
	// check, if not nil, asks policy about the change before it is stored. The
	// other controls are never refused, not even while policy is down.
	check func(context.Context, *internalv1.CompareControlsRequest) (clearsGrants bool, err error)
}

// SetMode sets the operating mode.
func (e *Engine) SetMode(ctx context.Context, call Call, mode reinsv1.Mode) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, control{name: state.ControlMode, set: func(c *reinsv1.Controls) error {
		c.Mode = mode
		return valid.Enum("mode", mode)
	}})
}

// SetPermission sets the permission level.
func (e *Engine) SetPermission(ctx context.Context, call Call, level reinsv1.PermissionLevel) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, control{
		name: state.ControlPermission,
		set: func(c *reinsv1.Controls) error {
			c.Permission = level
			return valid.Enum("permission", level)
		},
		check: func(ctx context.Context, change *internalv1.CompareControlsRequest) (bool, error) {
			// Read-only is the lowest level and within every ceiling, so it can be set while policy is down.
			if level == reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY {
				return change.Before.Permission != level, nil
			}
			compared, err := askPolicy(ctx, e, e.Policy.CompareControls, change)
			if err != nil || compared.LowersLevel {
				return true, err
			}
			return false, e.checkControl(ctx, call, &reinsv1.Controls{Permission: level})
		},
	})
}

// SetPosture applies a posture, or removes it.
func (e *Engine) SetPosture(ctx context.Context, call Call, name string) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, control{
		name: state.ControlPosture,
		set: func(c *reinsv1.Controls) error {
			c.Posture = postureName(name)
			return nil
		},
		check: func(ctx context.Context, change *internalv1.CompareControlsRequest) (bool, error) {
			return false, e.checkControl(ctx, call, &reinsv1.Controls{Posture: change.After.Posture})
		},
	})
}

// SetPlanGate closes or opens the Plan gate.
func (e *Engine) SetPlanGate(ctx context.Context, call Call, closed bool) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, control{name: state.ControlPlanGate, set: func(c *reinsv1.Controls) error {
		c.PlanGateClosed = closed
		return nil
	}})
}

// SetProhibitions replaces the session's own prohibitions.
func (e *Engine) SetProhibitions(ctx context.Context, call Call, prohibitions *reinsv1.Prohibitions) (*reinsv1.Session, error) {
	return e.setControl(ctx, call, control{name: state.ControlProhibitions, set: func(c *reinsv1.Controls) error {
		c.Prohibitions = prohibitions
		return e.limit(call.Tenant).Prohibitions(prohibitions)
	}})
}

// setControl stores one control, and returns once the processes that it no longer
// allows have ended.
func (e *Engine) setControl(ctx context.Context, call Call, c control) (*reinsv1.Session, error) {
	// change stays nil if the request is a repeat.
	var change *internalv1.CompareControlsRequest
	var ordered, runsOnGrants bool
	view, err := e.mutate(ctx, call, func(s *session) error {
		wanted := &internalv1.CompareControlsRequest{Scope: s.scope(), Before: s.st.Controls(), After: proto.CloneOf(s.st.Controls())}
		changed, err := &reinsv1.ControlsChanged{Controls: wanted.After, Control: c.name}, c.set(wanted.After)
		if err == nil && c.check != nil {
			if gone := s.outside(func() { changed.GrantsCleared, err = c.check(ctx, wanted) }); gone != nil || s.st.Controls() != wanted.Before {
				return errStale
			}
		}
		if err != nil {
			return err
		}
		// Policy compares the controls without the human's grants, so a change that looks no narrower
		// may still forbid a process that runs on one of them.
		runsOnGrants = s.st.HasGranted && (s.st.RunningJobs > 0 || s.st.Turn != nil)
		s.changeControls(changed)
		if c.name == state.ControlProhibitions {
			s.reportUnknownTools()
		}
		// A session that has made no call has no process for dispatch to review.
		if change, ordered = wanted, s.st.HasCalled; ordered {
			s.order(true)
		}
		return nil
	})
	// A repeat always waits, since it is how a client learns that its change holds.
	if repeat := change == nil; err != nil || !repeat && (!ordered || !runsOnGrants && e.onlyWidens(ctx, change)) {
		return view, err
	}
	if err := e.awaitOrders(ctx, call, "the change"); err != nil {
		return nil, err
	}
	return view, nil
}

// onlyWidens reports whether policy says that a change takes nothing away. Setting
// a control to what it is asks whether it holds, and so does not count.
func (e *Engine) onlyWidens(ctx context.Context, change *internalv1.CompareControlsRequest) bool {
	if proto.Equal(change.Before, change.After) {
		return false
	}
	ctx, cancel := answerWithin(ctx, compareWait)
	defer cancel()
	compared, err := e.Policy.CompareControls(ctx, change)
	return err == nil && !compared.Narrows
}

func (s *session) changeControls(changed *reinsv1.ControlsChanged) {
	if !changed.Controls.PlanGateClosed {
		s.withdrawPlan()
	}
	s.emit(&reinsv1.Event{Kind: &reinsv1.Event_ControlsChanged{ControlsChanged: changed}})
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
	if err := cmp.Or(unresolved, valid.Enum("mode", controls.Mode), valid.OptionalEnum("permission", controls.Permission), e.limit(tenant.Name).Prohibitions(controls.Prohibitions)); err != nil {
		return 0, err
	}
	checked, err := askPolicy(ctx, e, e.Policy.CheckControls, &internalv1.CheckControlsRequest{Tenant: tenant.Name, Controls: controls})
	return checked.GetDefaultPermission(), err
}
