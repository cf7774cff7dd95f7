package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/identity"
)

func as(ctx context.Context, tenant string, role identity.Role, name, id string) context.Context {
	return identity.With(ctx, identity.Principal{Tenant: tenant, Role: role, Name: name, ID: id})
}

func listsFilterByOwnerAgeAndTitle(t *testing.T, opts Options) {
	s := open(t, opts)
	for i, row := range []struct {
		id, by, creator, title string
		private                bool
	}{
		{"old", "ann", "", "Fix the Überlauf", false},
		{"ann1", "ann", "key_1", "100% of a_b!", false},
		{"ann2", "ann", "key_2", "ΟΔΟΣ 100 of aXb", false},
		{"secret", "ann", "key_1", "Fix my review", true},
		{"bob", "bob", "key_3", "", false},
	} {
		summary := idle("acme", row.id)
		summary.CreatedBy, summary.CreatorId, summary.Title, summary.Private = row.by, row.creator, row.title, row.private
		summary.CreatedAt, summary.Since = at(time.Duration(i)*time.Hour), at(time.Duration(10+i)*time.Hour)
		createAs(t, s, summary)
	}
	ann, later := as(t.Context(), "acme", identity.Member, "ann", "key_1"), as(t.Context(), "acme", identity.Member, "ann", "key_2")
	type filter = reinsv1.SessionFilter
	for _, tc := range []struct {
		caller context.Context
		tenant string
		filter *filter
		want   string
	}{
		{ann, "acme", nil, "bob secret ann2 ann1 old"},
		{later, "acme", nil, "bob ann2 ann1 old"},
		{t.Context(), "acme", nil, "bob ann2 ann1 old"},
		{as(t.Context(), "acme", identity.Admin, "boss", "key_4"), "acme", &filter{Title: "fix"}, "secret old"},
		{as(t.Context(), "other", identity.Admin, "ann", "key_1"), "acme", &filter{Title: "fix"}, "old"},
		{as(t.Context(), "local", identity.Owner, "local", "local"), AllTenants, &filter{CreatedBy: "ann"}, "ann2 ann1 old"},
		{ann, "acme", &filter{Mine: true}, "secret ann1 old"},
		{later, "acme", &filter{Mine: true}, "ann2 old"},
		{later, "acme", &filter{Title: "my review"}, ""},
		{ann, "acme", &filter{Title: " THE\nüBER"}, "old"},
		{ann, "acme", &filter{Title: "οδος"}, "ann2"},
		{ann, "acme", &filter{Title: "0% of"}, "ann1"},
		{ann, "acme", &filter{Title: "a_b"}, "ann1"},
		{ann, "acme", &filter{Title: "!"}, "ann1"},
		{ann, "acme", &filter{Title: `\`}, ""},
		{ann, "acme", &filter{CreatedAfter: at(time.Hour), CreatedBefore: at(3 * time.Hour)}, "ann2 ann1"},
		{ann, "acme", &filter{ActiveAfter: at(12 * time.Hour), ActiveBefore: at(14 * time.Hour)}, "secret ann2"},
	} {
		summaries, _, err := s.Sessions(tc.caller, tc.tenant, tc.filter, page(0, ""))
		check(t, err)
		if got := strings.Join(idsOf(summaries), " "); got != tc.want {
			t.Errorf("%v, %v: got %q, want %q", identity.From(tc.caller), tc.filter, got, tc.want)
		}
	}
	_, _, err := s.Sessions(ann, "acme", &filter{CreatedAfter: &timestamppb.Timestamp{Seconds: 1 << 60}}, page(0, ""))
	fails(t, err, fault.InvalidArgument)

	// A summary that cannot be decoded must not make its session public.
	tamper(t, s, `UPDATE sessions SET summary = $1 WHERE id = 'secret'`, []byte{0xff})
	damaged, err := s.Summary(t.Context(), "secret")
	check(t, err)
	same(t, PrivateTo(damaged), "key_1")
}

func idsOf(summaries []*reinsv1.SessionSummary) (ids []string) {
	for _, summary := range summaries {
		ids = append(ids, summary.GetId())
	}
	return ids
}

// Between two pages sessions become active, some of them on a replica whose clock is behind, and others come and go.
func pagesKeepTheOrderOfTheFirst(t *testing.T, opts Options) {
	s, random := open(t, opts), rand.New(rand.NewPCG(1, 2))
	leases, now := map[string]Lease{}, time.Duration(0)
	summaryOf := func(tenant, id string) *reinsv1.SessionSummary {
		summary := idle(tenant, id)
		now += time.Second * time.Duration(random.IntN(2))
		summary.Since, summary.Workspace = at(now-time.Second*time.Duration(random.IntN(2)*random.IntN(30))), fmt.Sprint(len(id)%2)
		return summary
	}
	var ids []string
	add := func() {
		id := fmt.Sprint(strings.Repeat("s", random.IntN(2)), len(ids))
		ids, leases[id] = append(ids, id), createAs(t, s, summaryOf([]string{"acme", "acme", "other"}[random.IntN(3)], id))
	}
	for range 30 {
		add()
	}
	for round := range 8 {
		tenant, filter := []string{"acme", AllTenants}[round%2], &reinsv1.SessionFilter{Workspace: []string{"", "1"}[round/2%2]}
		all, _, err := s.Sessions(t.Context(), tenant, filter, page(maxPageSize, ""))
		check(t, err)
		want, got, before := idsOf(all), []string{}, len(ids)
		for token, more := "", true; more; more = token != "" {
			var some []*reinsv1.SessionSummary
			some, token, err = s.Sessions(t.Context(), tenant, filter, page(uint32(1+random.IntN(5)), token))
			check(t, err)
			got = append(got, idsOf(some)...)
			for range 4 {
				id := ids[random.IntN(len(ids))]
				switch lease, exists := leases[id]; {
				case !exists || random.IntN(12) == 0:
					add()
				case random.IntN(12) > 0:
					check(t, s.Append(t.Context(), lease, Batch{Summary: summaryOf(lease.Tenant, id)}))
				default:
					check(t, s.Delete(t.Context(), lease, nil))
					if delete(leases, id); !slices.Contains(got, id) {
						want = slices.DeleteFunc(want, func(other string) bool { return other == id })
					}
				}
			}
		}
		if len(slices.Compact(slices.Sorted(slices.Values(got)))) != len(got) {
			t.Errorf("a session was listed twice: %v", got)
		}
		// One that was created meanwhile may be listed or not.
		same(t, slices.DeleteFunc(got, func(id string) bool { return slices.Contains(ids[before:], id) }), want)
	}

	_, token, err := s.Sessions(t.Context(), "acme", nil, page(1, ""))
	check(t, err)
	tamper(t, s, `UPDATE tenants SET changes = changes + $1`, feedLength)
	create(t, s, "late")
	_, _, err = s.Sessions(t.Context(), "acme", nil, page(1, token))
	fails(t, err, fault.InvalidArgument)
}

func recordsExpireByAgeAndTenantAndLeaveTheTotals(t *testing.T, opts Options) {
	const requests, kept = 2*expireBatch + 50, 30
	s := open(t, opts)
	for _, tenant := range []string{"acme", "other"} {
		var replies []*reinsv1.Event
		for i := range requests {
			replied := &reinsv1.ModelReplied{Usage: &reinsv1.Usage{Requests: 1, InputTokens: 1}}
			replies = append(replies, &reinsv1.Event{Seq: uint64(2 + i), Time: at(time.Duration(i) * time.Second), Kind: &reinsv1.Event_ModelReplied{ModelReplied: replied}})
		}
		check(t, s.Append(t.Context(), createAs(t, s, idle(tenant, tenant)), events(replies...)))
	}
	var commits int
	for ; ; commits++ {
		some, err := s.ExpireRecords(t.Context(), UsageRecords, "acme", epoch.Add((requests-kept)*time.Second))
		if check(t, err); !some {
			break
		}
	}
	same(t, []int{commits, count(t, s, "usage")}, []int{3, requests + kept})
	total, _, err := s.Usage(t.Context(), "acme", &reinsv1.ReportUsageRequest{})
	check(t, err)
	same(t, total[0].GetUsage().GetInputTokens(), requests)
}

// BenchmarkLists reads a page of 50 from a tenant of 100,000 sessions.
func BenchmarkLists(b *testing.B) {
	for database, opts := range map[string]Options{"sqlite": {Dir: b.TempDir()}, "postgres": {PostgresURL: pgtest.Start(b).Database(b), Lease: time.Minute}} {
		s := open(b, opts)
		for first := 0; first < 100_000; first += 1000 {
			w := &write{tenant: "acme"}
			for i := first; i < first+1000; i++ {
				summary := idle("acme", fmt.Sprint("ses_", i))
				summary.CreatedBy, summary.CreatorId, summary.Private = fmt.Sprint("user", i%1000), fmt.Sprint("key_", i%1000), i%10 == 0
				summary.Title, summary.Since = fmt.Sprint("Fix the flaky test of the billing service, ticket ", i), at(time.Duration(i)*time.Second)
				summary.CreatedAt = summary.Since
				check(b, w.setSummary(s.addSession(w, summary.Id, summary), summary))
			}
			check(b, s.apply(b.Context(), w))
		}
		if database == "postgres" {
			tamper(b, s, `ANALYZE`)
		}
		ctx := as(b.Context(), "acme", identity.Member, "user7", "key_7")
		for name, filter := range map[string]*reinsv1.SessionFilter{
			"all": nil, "mine": {Mine: true}, "by nobody": {CreatedBy: "nobody"}, "common title": {Title: "flaky"}, "absent title": {Title: "overflow"},
			"oldest": {CreatedBefore: at(time.Minute)}, "long idle": {ActiveBefore: at(time.Hour)},
		} {
			b.Run(database+"/"+name, func(b *testing.B) {
				for token := ""; b.Loop(); {
					var err error
					_, token, err = s.Sessions(ctx, "acme", filter, page(0, token))
					check(b, err)
				}
			})
		}
	}
}
