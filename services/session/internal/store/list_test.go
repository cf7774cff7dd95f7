package store

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
)

func page(size uint32, token string) Page {
	return &reinsv1.ListSessionsRequest{PageSize: size, PageToken: token}
}

// listed returns the ids of all matching sessions, read two at a time.
func listed(t *testing.T, s *Store, tenant string, filter *reinsv1.SessionFilter) string {
	t.Helper()
	var ids []string
	for token := ""; ; {
		summaries, next, err := s.Sessions(t.Context(), tenant, filter, page(2, token))
		check(t, err)
		for _, summary := range summaries {
			ids = append(ids, summary.GetId())
		}
		if token = next; token == "" {
			return strings.Join(ids, " ")
		}
	}
}

func listsFilterAndPage(t *testing.T, opts Options) {
	const waiting, paused = reinsv1.SessionStatus_SESSION_STATUS_WAITING, reinsv1.GoalPhase_GOAL_PHASE_PAUSED
	s := open(t, opts)
	add := func(tenant, id, workspace string, labels map[string]string) (Lease, *reinsv1.SessionSummary) {
		summary := idle(tenant, id)
		summary.Workspace, summary.Labels = workspace, labels
		return createAs(t, s, summary), summary
	}
	lease, a := add("acme", "a", "one", map[string]string{"team": "red", "job": "1"})
	add("acme", "b", "one", map[string]string{"team": "red", "job": "2"})
	add("acme", "c", "two", map[string]string{"team": "blue"})
	add("acme", "d", "two", nil)
	add("other", "x", "one", map[string]string{"team": "red"})
	a.Status, a.GoalPhase, a.Since = waiting, paused, at(time.Second)
	check(t, s.Append(t.Context(), lease, Batch{Summary: a}))
	tamper(t, s, `DROP TABLE events`)

	for _, tc := range []struct {
		tenant string
		filter *reinsv1.SessionFilter
		want   string
	}{
		{"acme", nil, "a d c b"},
		{"nobody", nil, ""},
		{AllTenants, nil, "a x d c b"},
		{AllTenants, &reinsv1.SessionFilter{Status: waiting}, "a"},
		{"acme", &reinsv1.SessionFilter{Status: reinsv1.SessionStatus_SESSION_STATUS_IDLE}, "d c b"},
		{"acme", &reinsv1.SessionFilter{GoalPhase: paused}, "a"},
		{"acme", &reinsv1.SessionFilter{Workspace: "one"}, "a b"},
		{"acme", &reinsv1.SessionFilter{Labels: map[string]string{"team": "red"}}, "a b"},
		{"acme", &reinsv1.SessionFilter{Labels: map[string]string{"team": "red", "job": "2"}}, "b"},
		{"acme", &reinsv1.SessionFilter{Labels: map[string]string{"team": "red"}, Workspace: "two"}, ""},
	} {
		if got := listed(t, s, tc.tenant, tc.filter); got != tc.want {
			t.Errorf("%s %v: got %q, want %q", tc.tenant, tc.filter, got, tc.want)
		}
	}
	got, err := s.Summary(t.Context(), "a")
	check(t, err)
	same(t, got, a)
}

func cursorsAreBoundToTheirRequest(t *testing.T, opts Options) {
	s := open(t, opts)
	create(t, s, "a")
	create(t, s, "b")
	_, token, err := s.Sessions(t.Context(), "acme", nil, page(1, ""))
	check(t, err)
	_, _, err = s.Sessions(t.Context(), "acme", nil, page(5, token))
	check(t, err)

	_, _, err = s.Sessions(t.Context(), "other", nil, page(1, token))
	fails(t, err, fault.InvalidArgument)
	_, _, err = s.Sessions(t.Context(), "acme", &reinsv1.SessionFilter{Workspace: "w"}, page(1, token))
	fails(t, err, fault.InvalidArgument)
	_, _, err = s.Keys(t.Context(), "acme", page(1, token))
	fails(t, err, fault.InvalidArgument)
	for _, bad := range []string{token, token[:16], "?"} {
		_, err = s.Feed(t.Context(), "acme", bad)
		fails(t, err, fault.InvalidArgument)
	}
}

func oddTextMatchesOnlyItself(t *testing.T, opts Options) {
	s := open(t, opts)
	for i, odd := range []string{"' OR ''='", "%", "$1 ?", "a\x00b"} {
		summary := idle("acme", fmt.Sprint(i))
		summary.Labels = map[string]string{odd: odd}
		createAs(t, s, summary)
		same(t, listed(t, s, "acme", &reinsv1.SessionFilter{Labels: summary.GetLabels()}), summary.GetId())
		same(t, listed(t, s, "acme", &reinsv1.SessionFilter{Workspace: odd}), "")
		_, err := s.Acquire(t.Context(), "acme", odd)
		fails(t, err, fault.NotFound)
	}
}

func theFeedMissesNoChange(t *testing.T, opts Options) {
	const sessions, updates = 8, 6
	replicas := []*Store{open(t, opts), open(t, opts)}
	create(t, replicas[0], "earlier")
	feed, err := replicas[0].Feed(t.Context(), "acme", "")
	check(t, err)

	var g errgroup.Group
	for i := range sessions {
		g.Go(func() error {
			s, summary := replicas[i%2], idle([]string{"acme", "other"}[i/(sessions-1)], fmt.Sprint(i))
			lease, err := s.Create(t.Context(), summary.GetTenant(), summary.GetId(), first(summary))
			for n := 0; n < updates && err == nil; n++ {
				summary.WaitingFor = fmt.Sprint(n)
				err = s.Append(t.Context(), lease, Batch{Summary: summary})
			}
			if err != nil {
				return err
			}
			return s.Delete(t.Context(), lease, nil)
		})
	}

	got, want := map[string]string{}, map[string]string{}
	for seen := 0; seen < (sessions-1)*(updates+2); seen++ {
		// Taking one change at a time, from alternate replicas, tries every cursor.
		changes, err := feed.Next(t.Context())
		check(t, err)
		change := changes[0]
		got[change.GetSession().GetId()] += change.GetSession().GetWaitingFor() + map[bool]string{true: " deleted"}[change.GetDeleted()]
		feed, err = replicas[seen%2].Feed(t.Context(), "acme", change.GetCursor())
		check(t, err)
	}
	check(t, g.Wait())
	for i := range sessions - 1 {
		want[fmt.Sprint(i)] = "0123455 deleted"
	}
	same(t, got, want)
}

func watchersOfTwoTenantsNeverShareAQuery(t *testing.T, opts Options) {
	s := open(t, opts)
	ours, err := s.Feed(t.Context(), "acme", "")
	check(t, err)
	theirs, err := s.Feed(t.Context(), "other", "")
	check(t, err)
	create(t, s, "a")

	// The lock keeps our query running after its watcher has left, and the one channel
	// stands for two that had the same address.
	s.mu.Lock()
	written := make(chan struct{})
	left, leave := context.WithCancel(t.Context())
	leave()
	_, _ = ours.read(left, written)
	time.AfterFunc(50*time.Millisecond, s.mu.Unlock)
	changes, err := theirs.read(t.Context(), written)
	check(t, err)
	same(t, len(changes), 0)

	changes, err = ours.Next(t.Context())
	check(t, err)
	same(t, len(changes), 1)
}

func aTrimmedFeedSaysSo(t *testing.T, opts Options) {
	s := open(t, opts)
	feed, err := s.Feed(t.Context(), "acme", "")
	check(t, err)
	create(t, s, "old")
	tamper(t, s, `UPDATE tenants SET changes = changes + $1`, feedLength)
	create(t, s, "new")
	same(t, count(t, s, "changes"), 1)
	_, err = feed.Next(t.Context())
	fails(t, err, fault.InvalidArgument)
}
