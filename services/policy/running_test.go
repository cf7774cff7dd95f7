package policy

import (
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

func prohibitingHosts(hosts ...string) controls {
	return controls{Prohibit: config.Prohibit{Hosts: hosts}}
}

func isRevoked(t *testing.T, s *Service, running *internalv1.RunningProfile, now controls) bool {
	req := &internalv1.ReviewProfilesRequest{Scope: localScope(), Live: now.live(t), Running: []*internalv1.RunningProfile{running}}
	return len(must(s.ReviewProfiles(ctx, req))(t).RevokedIds) > 0
}

func TestANewProhibitionEndsWhatCouldReachTheHost(t *testing.T) {
	t.Parallel()
	s := newService(t, "network.allow = ['*.example.com']\nmcp.db = {command = ['db'], hosts = ['db.example.org']}")
	job, fetch, server := act{Run: "make"}, act{Host: "a.example.com"}, act{MCP: "db.query"}
	none, one := controls{}, prohibitingHosts("b.example.com")
	for name, c := range map[string]struct {
		call          act
		before, after controls
		revoked       bool
	}{
		"a host under the wildcard":   {job, none, one, true},
		"a narrower wildcard":         {job, none, prohibitingHosts("*.b.example.com"), true},
		"a second host":               {job, one, prohibitingHosts("b.example.com", "c.example.com"), true},
		"the same host":               {job, one, one, false},
		"a lifted rule":               {job, one, none, false},
		"a host out of reach":         {job, none, prohibitingHosts("db.example.org"), false},
		"an offline job":              {job, controls{Permission: "read-only"}, one, false},
		"a fetch":                     {fetch, none, one, true},
		"a server's own host":         {server, none, prohibitingHosts("db.example.org"), true},
		"a server's host, as before":  {server, prohibitingHosts("*.example.org"), prohibitingHosts("*.example.org"), false},
		"a host that no server lists": {server, none, prohibitingHosts("other.example.org"), false},
	} {
		tool, actions := c.call.call()
		profile := authorize(t, s, freeze(t, s, &internalv1.FreezeRequest{Live: c.before.live(t)}), c.call).Profile
		if got := isRevoked(t, s, &internalv1.RunningProfile{Profile: profile, Tool: tool, Actions: actions}, c.after); profile == nil || got != c.revoked {
			t.Errorf("%s: revoked is %v for %v", name, got, profile)
		}
	}
}

func TestAJobsConnectionsAndItsReviewAgree(t *testing.T) {
	t.Parallel()
	s := newService(t, "")
	job, connection := act{Run: "npm install"}, act{Tool: "run_command", Host: "example.com"}
	started := controls{Grants: []act{{Host: "example.com", Once: true}}}.live(t)
	authority := freeze(t, s, &internalv1.FreezeRequest{Live: started})
	tool, actions := job.call()
	// It cannot write, so that only its grant decides whether a lower level ends it.
	allowed := must(s.Authorize(ctx, &internalv1.AuthorizeRequest{Authority: authority, Tool: tool, Actions: actions, ReadOnly: true}))(t)
	running := &internalv1.RunningProfile{
		Profile: allowed.Profile, Tool: tool, Actions: actions, UsedGrants: started.HumanGrants, StartedAtLevel: started.Controls.Permission,
	}
	for name, c := range map[string]struct {
		now    controls
		goesOn bool
	}{
		"the grant is used up": {controls{}, true},
		"the plan phase":       {controls{Phase: true}, true},
		"a higher level":       {controls{Permission: "full-access", Phase: true}, true},
		"a lower level":        {controls{Permission: "read-only"}, false},
		"plan mode":            {controls{Mode: "plan"}, false},
		"the gate":             {controls{Gate: true}, false},
		"a prohibition":        {prohibitingHosts("example.com"), false},
	} {
		authority.Live = c.now.live(t)
		_, actions := connection.call()
		verdict := must(s.Authorize(ctx, &internalv1.AuthorizeRequest{Authority: authority, Tool: tool, Actions: actions, Running: running}))(t).Verdict
		if revoked := isRevoked(t, s, running, c.now); revoked == c.goesOn || (verdict.Decision == reinsv1.Decision_DECISION_ALLOW) != c.goesOn {
			t.Errorf("%s: revoked is %v, and a connection gets %v", name, revoked, verdict)
		}
		if outcome(authorize(t, s, authority, connection).Verdict) == "allow" {
			t.Errorf("%s: a new call has the job's grant", name)
		}
	}
}
