// Package retention deletes what has grown older than a tenant's [retention] allows.
//
// Every replica does so, with no leader: a session is deleted only under its lease, and the
// rest is safe to repeat. It works in small commits, and rests between them.
package retention

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
	"github.com/reins/reins/services/session/internal/engine"
	"github.com/reins/reins/services/session/internal/store"
	"github.com/reins/reins/services/session/internal/workspaces"
)

const (
	// actor stands for retention in the audit trail. No key can have this name.
	actor = "reins:retention"
	// Passes come ten times in the shortest age, within these bounds.
	minInterval, maxInterval = 100 * time.Millisecond, 10 * time.Minute
	// restFactor is how many times as long as a deletion took the next one waits.
	restFactor = 4
	// maxPass is how long one kind of one tenant's data is worked on before the next kind or tenant.
	maxPass = 30 * time.Second
	// noteInterval is how often dispatch is asked for workspaces that the database lacks.
	noteInterval = 24 * time.Hour
)

// errPassOver ends a pass that has lasted maxPass, or whose age the config has changed.
var errPassOver = errors.New("there is more to expire")

// Expirer runs retention on one replica. Set its exported fields before Start.
type Expirer struct {
	Config     *config.Source
	Store      *store.Store
	Engine     *engine.Engine
	Workspaces *workspaces.Front
	Log        *slog.Logger

	// noted is when each tenant's workspaces were last listed.
	noted map[string]time.Time
}

// Start works in the background until stop is called. With no [retention] it touches nothing.
func (x *Expirer) Start() (stop func()) {
	x.noted = map[string]time.Time{}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { x.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (x *Expirer) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed, cfg, wait := x.Config.Changed(), x.Config.Current(), maxInterval
		for _, name := range cfg.TenantNames() {
			if shortest := agesOf(cfg, name).Shortest(); shortest > 0 {
				if wait = min(wait, shortest/10); x.expire(ctx, cfg.For(name)) {
					wait = 0
				}
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(max(wait, minInterval)):
		}
	}
}

// agesOf has none for a tenant that is not in the config, or whose file has a fault: the
// file that could not be read may ask for longer ones.
func agesOf(cfg *config.Config, name string) config.Retention {
	tenant, ok := cfg.Tenant(name)
	if !ok || slices.ContainsFunc(cfg.Faults, func(f config.Fault) bool { return f.Tenant == name }) {
		return config.Retention{}
	}
	return tenant.Retention
}

// A pass is the work on one kind of one tenant's data.
type pass struct {
	*Expirer
	tenant *config.Tenant
	// cutoff is the time before which data has expired.
	cutoff  time.Time
	began   time.Time
	deleted int
}

// expire reports whether it has left work for the next round.
func (x *Expirer) expire(ctx context.Context, tenant *config.Tenant) (more bool) {
	ctx = identity.With(ctx, identity.Principal{Tenant: tenant.Name, Role: identity.Admin, Name: actor, ID: actor})
	var deleted int
	for _, kind := range []struct {
		name   string
		age    config.Duration
		expire func(*pass, context.Context) error
	}{
		{"sessions", tenant.Retention.Sessions, (*pass).sessions},
		{"workspaces", tenant.Retention.Workspaces, (*pass).workspaces},
		{"audit", tenant.Retention.Audit, func(p *pass, ctx context.Context) error { return p.records(ctx, store.AuditRecords) }},
		{"usage", tenant.Retention.Usage, func(p *pass, ctx context.Context) error { return p.records(ctx, store.UsageRecords) }},
	} {
		if kind.age.Duration == 0 {
			continue
		}
		p := &pass{Expirer: x, tenant: tenant, cutoff: time.Now().Add(-kind.age.Duration), began: time.Now()}
		if err := kind.expire(p, ctx); errors.Is(err, errPassOver) {
			more = true
		} else if err != nil && ctx.Err() == nil {
			x.Log.Warn("expired data could not be deleted, and will be tried again", "tenant", tenant.Name, "kind", kind.name, "error", fault.Message(err))
		}
		deleted += p.deleted
	}
	if deleted > 0 {
		x.Store.Erase(ctx)
	}
	return more
}

// step makes one deletion and then rests, so that turns find the database free.
func (p *pass) step(ctx context.Context, remove func() (bool, error)) (deleted bool, err error) {
	// An operator who has set an age by mistake can take it back in mid-pass.
	if agesOf(p.Config.Current(), p.tenant.Name) != p.tenant.Retention || time.Since(p.began) > maxPass {
		return false, errPassOver
	}
	began := time.Now()
	if deleted, err = remove(); deleted {
		p.deleted++
	}
	select {
	case <-ctx.Done():
	case <-time.After(min(restFactor*time.Since(began), time.Second)):
	}
	return deleted, cmp.Or(err, ctx.Err())
}

func (p *pass) sessions(ctx context.Context) error {
	return p.Store.UnusedSessions(ctx, p.tenant.Name, p.cutoff, func(id string) error {
		deleted, err := p.step(ctx, func() (bool, error) {
			return p.Engine.Expire(ctx, engine.Call{Tenant: p.tenant.Name, Session: id}, p.cutoff)
		})
		if deleted {
			p.Log.Info("a session expired", "tenant", p.tenant.Name, "session", id)
		}
		return err
	})
}

func (p *pass) workspaces(ctx context.Context) error {
	if time.Since(p.noted[p.tenant.Name]) > noteInterval {
		if err := p.Workspaces.NoteAll(ctx); err != nil {
			return err
		}
		p.noted[p.tenant.Name] = time.Now()
	}
	ids, err := p.Store.UnusedWorkspaces(ctx, p.tenant.Name, p.cutoff)
	for i := 0; err == nil && i < len(ids); i++ {
		var deleted bool
		if deleted, err = p.step(ctx, func() (bool, error) { return p.Workspaces.Expire(ctx, ids[i], p.cutoff) }); deleted {
			p.Log.Info("a workspace expired", "tenant", p.tenant.Name, "workspace", ids[i])
		}
	}
	return err
}

func (p *pass) records(ctx context.Context, table store.Records) (err error) {
	for some := true; some && err == nil; {
		some, err = p.step(ctx, func() (bool, error) { return p.Store.ExpireRecords(ctx, table, p.tenant.Name, p.cutoff) })
	}
	return err
}
