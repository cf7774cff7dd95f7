package policy

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/policy/internal/grant"
	"github.com/reins/reins/services/policy/internal/judge"
)

var (
	errOtherScope   = errors.New("the grant is for another tenant, session, turn or workspace")
	errRulesChanged = errors.New("the tenant's rules have changed since the turn began, and the earlier ones are no longer known")
)

// A turn is an opened grant.
type turn struct {
	grant  *grant.Grant
	frozen []judge.Side
	// latest is the judge of the last call. The controls seldom change between two.
	latest atomic.Pointer[lastJudge]
}

type lastJudge struct {
	config *config.Config
	live   *internalv1.LiveControls
	judge  *judge.Judge
}

func (s *Service) judgeOf(authority *internalv1.Authority) (*judge.Judge, error) {
	t, err := s.open(authority.GetGrant())
	if err != nil {
		return nil, err
	}
	if t.grant.Scope != scopeOf(authority.GetScope()) {
		return nil, errOtherScope
	}
	return s.judgeUnder(t, authority.GetLive())
}

func (s *Service) open(sealed []byte) (*turn, error) {
	if t := s.turns.get(sealed); t != nil {
		return t, nil
	}
	g, err := grant.Open(s.key, sealed)
	if err != nil {
		return nil, err
	}
	current, err := s.tenant(g.Scope.Tenant)
	if err != nil {
		return nil, err
	}
	t := &turn{grant: g}
	for i, terms := range g.Terms {
		side := judge.Side{Terms: terms, Tenant: current.indexed, Parent: i > 0}
		if terms.Digest != current.digest {
			if terms.Settings == nil {
				return nil, errRulesChanged
			}
			side.Tenant = judge.NewTenant(terms.Settings)
		}
		t.frozen = append(t.frozen, side)
	}
	s.turns.put(sealed, t)
	return t, nil
}

// judgeUnder meets a turn's frozen terms with the live ones. So a narrower
// control applies at once, and a wider one only to the next turn's grant.
func (s *Service) judgeUnder(t *turn, live *internalv1.LiveControls) (*judge.Judge, error) {
	cfg := s.config.Current()
	if last := t.latest.Load(); last != nil && last.config == cfg && sameControls(last.live, live) {
		return last.judge, nil
	}
	live = proto.CloneOf(live)
	now, err := s.liveSide(t.grant.Scope.Tenant, live)
	if err != nil {
		return nil, err
	}
	if t.grant.ForClient {
		now = now.ForClient()
	}
	sides := t.frozen
	if now.Tenant != sides[0].Tenant || !reflect.DeepEqual(now, sides[0]) {
		sides = append(slices.Clip(sides), now)
	}
	j := judge.New(t.grant, sides, live.GetHumanGrants())
	t.latest.Store(&lastJudge{cfg, live, j})
	return j, nil
}

// sameControls is proto.Equal, less the version, without the cost of reflection.
func sameControls(a, b *internalv1.LiveControls) bool {
	x, y := a.GetControls(), b.GetControls()
	p, q := x.GetProhibitions(), y.GetProhibitions()
	return a.GetPlanPhase() == b.GetPlanPhase() && x.GetMode() == y.GetMode() && x.GetPermission() == y.GetPermission() &&
		x.GetPosture() == y.GetPosture() && x.GetPlanGateClosed() == y.GetPlanGateClosed() &&
		slices.Equal(p.GetCommands(), q.GetCommands()) && slices.Equal(p.GetPaths(), q.GetPaths()) &&
		slices.Equal(p.GetHosts(), q.GetHosts()) && slices.Equal(p.GetTools(), q.GetTools()) &&
		slices.EqualFunc(a.GetHumanGrants(), b.GetHumanGrants(), func(g, h *reinsv1.HumanGrant) bool { return proto.Equal(g, h) })
}

const (
	// generationBytes bounds the cache of turns, which holds two generations.
	generationBytes = 12 << 20
	// shedAfter keeps ended turns from lingering: nobody tells policy of an end.
	shedAfter = 20 * time.Second
)

// A turnCache keeps the turns in use, by their sealed grants. When the young
// generation is full it becomes the old one, and the old one is dropped.
type turnCache struct {
	mu         sync.Mutex
	young, old map[string]*turn
	size       int
	shedding   bool
}

func (c *turnCache) get(sealed []byte) *turn {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.young[string(sealed)]
	if t == nil {
		if t = c.old[string(sealed)]; t != nil {
			c.add(sealed, t)
		}
	}
	return t
}

func (c *turnCache) put(sealed []byte, t *turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(sealed, t)
}

func (c *turnCache) add(sealed []byte, t *turn) {
	// An estimate: the layers, the grant in its several forms, and the profile's patterns.
	size := 4<<10 + 4*len(sealed) + 100*len(t.frozen[0].Tenant.Prohibit.Paths)
	if c.size += size; c.young == nil || c.size > generationBytes {
		c.young, c.old, c.size = map[string]*turn{}, c.young, size
	}
	c.young[string(sealed)] = t
	if !c.shedding {
		c.shedding = true
		time.AfterFunc(shedAfter, c.shed)
	}
}

// shed forgets the turns whose grants carry the tenant's settings, since opening such a grant again takes
// microseconds. It keeps the others: after a change of config, only the cache has their settings.
func (c *turnCache) shed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shedding = false
	for _, generation := range []map[string]*turn{c.young, c.old} {
		maps.DeleteFunc(generation, func(_ string, t *turn) bool {
			return !slices.ContainsFunc(t.grant.Terms, func(terms grant.Terms) bool { return terms.Settings == nil })
		})
	}
}
