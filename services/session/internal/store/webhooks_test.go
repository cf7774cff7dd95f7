package store

import (
	"strings"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/services/internal/config"
)

func TestWebhooksAndPeriods(t *testing.T) {
	t.Parallel()
	tests := []func(*testing.T, Options){
		oneReplicaAtATimeMovesAWebhooksCursor, onlyAWebhookThatIsBehindLosesByTheTrimmingOfTheFeed, spendCountsFromZeroInEachPeriod,
		anUpgradeCountsWhatThePeriodHasUsed,
	}
	runAll(t, tests, func(t *testing.T) Options { return Options{Dir: t.TempDir()} })
	t.Run("postgres", func(t *testing.T) {
		server := pgtest.Start(t)
		runAll(t, tests, func(t *testing.T) Options { return Options{PostgresURL: server.Database(t), Lease: time.Minute} })
	})
}

func notify(t *testing.T, s *Store, lease Lease, id string, to ...string) {
	t.Helper()
	check(t, s.Append(t.Context(), lease, Batch{Summary: idle("acme", lease.Session), Notices: []Notice{{ID: id, To: to, Body: []byte("{}")}}}))
}

func cursorOf(t *testing.T, s *Store, name string) WebhookCursor {
	t.Helper()
	cursors, err := s.WebhookCursors(t.Context())
	check(t, err)
	for _, cursor := range cursors {
		if cursor.Name == name {
			return cursor
		}
	}
	t.Fatalf("%s has no cursor", name)
	return WebhookCursor{}
}

func claims(t *testing.T, s *Store, cursor WebhookCursor) bool {
	t.Helper()
	claimed, err := s.ClaimWebhook(t.Context(), cursor)
	check(t, err)
	return claimed
}

func oneReplicaAtATimeMovesAWebhooksCursor(t *testing.T, opts Options) {
	a, b := open(t, opts), open(t, opts)
	notify(t, a, create(t, a, "s"), "first", "bot")
	free := cursorOf(t, b, "bot")
	same(t, []bool{claims(t, a, cursorOf(t, a, "bot")), claims(t, b, free), claims(t, b, cursorOf(t, b, "bot"))}, []bool{true, false, false})
	check(t, b.AdvanceWebhook(t.Context(), free.WebhookID, free.Newest))
	same(t, cursorOf(t, b, "bot").Delivered, free.Delivered)

	check(t, a.Close())
	same(t, claims(t, b, cursorOf(t, b, "bot")), true)
	check(t, b.AdvanceWebhook(t.Context(), free.WebhookID, free.Newest))
	same(t, cursorOf(t, b, "bot").Delivered, free.Newest)
}

func onlyAWebhookThatIsBehindLosesByTheTrimmingOfTheFeed(t *testing.T, opts Options) {
	s := open(t, opts)
	lease := create(t, s, "s")
	notify(t, s, lease, "old", "live", "dead")
	live := cursorOf(t, s, "live")
	claims(t, s, live)
	check(t, s.AdvanceWebhook(t.Context(), live.WebhookID, live.Newest))
	tamper(t, s, `UPDATE tenants SET changes = changes + $1`, feedLength)
	notify(t, s, lease, "new", "live", "dead")
	same(t, count(t, s, "changes"), 1)

	for name, lost := range map[string]int64{"live": 0, "dead": feedLength + 1} {
		cursor := cursorOf(t, s, name)
		page, err := s.Notices(t.Context(), cursor.WebhookID, cursor.Delivered, cursor.Newest)
		check(t, err)
		if page.Lost != lost || page.Through != cursor.Newest || len(page.Notices) != 1 || page.Notices[0].ID != "new" {
			t.Errorf("%s: got %+v", name, page)
		}
	}
}

func spendCountsFromZeroInEachPeriod(t *testing.T, opts Options) {
	const day = 24 * time.Hour
	s := open(t, opts)
	lease, seq := create(t, s, "s"), uint64(1)
	for _, step := range []struct {
		at, now               time.Duration
		daily, monthly, total uint64
	}{
		{at: 0, now: 0, daily: 1, monthly: 1, total: 1},
		{at: day - time.Microsecond, now: day - time.Microsecond, daily: 2, monthly: 2, total: 2},
		{at: day - time.Microsecond, now: day, daily: 0, monthly: 3, total: 3},
		{at: day, now: day, daily: 1, monthly: 4, total: 4},
		{at: day - time.Second, now: day, daily: 2, monthly: 5, total: 5}, // a clock that is behind
		{at: 30 * day, now: 31 * day, daily: 0, monthly: 0, total: 6},
		{at: 31 * day, now: 31 * day, daily: 1, monthly: 1, total: 7},
	} {
		seq++
		reply := &reinsv1.ModelReplied{Usage: &reinsv1.Usage{InputTokens: 7, CachedTokens: 5, OutputTokens: 3, CostMicros: 2, Requests: 1}}
		check(t, s.Append(t.Context(), lease, events(&reinsv1.Event{Seq: seq, Time: at(step.at), Kind: &reinsv1.Event_ModelReplied{ModelReplied: reply}})))
		tamper(t, s, `DELETE FROM usage`)
		for period, requests := range map[config.Period]uint64{config.Daily: step.daily, config.Monthly: step.monthly, config.Total: step.total} {
			spend, err := s.PeriodSpend(t.Context(), "acme", period, epoch.Add(step.now))
			if want := (Spend{10 * requests, 2 * requests}); err != nil || spend != want {
				t.Errorf("%q after request %d: got %v (%v), want %v", period, seq-1, spend, err, want)
			}
		}
	}
}

func anUpgradeCountsWhatThePeriodHasUsed(t *testing.T, opts Options) {
	s, now, dialect := open(t, opts), time.Now(), "sqlite"
	if opts.PostgresURL != "" {
		dialect = "postgres"
	}
	create(t, s, "s")
	// Tomorrow's request is in both periods even if this test runs at midnight.
	for seq, at := range []time.Time{now.AddDate(0, 0, -40), now.AddDate(0, 0, 1)} {
		tamper(t, s, `INSERT INTO usage (tenant, at, session, seq, backend, model, `+usageColumns+`) VALUES ('acme', $1, 's', $2, '', '', 7, 5, 0, 3, 2, 1)`, at.UnixMicro(), seq)
	}
	migration, err := migrations.ReadFile("migrations/" + dialect + "/0004_periods_and_webhooks.sql")
	check(t, err)
	for statement := range strings.SplitSeq(string(migration), ";\n") {
		if strings.HasPrefix(statement, "UPDATE") {
			tamper(t, s, statement)
		}
	}
	for _, period := range []config.Period{config.Daily, config.Monthly} {
		spend, err := s.PeriodSpend(t.Context(), "acme", period, now)
		check(t, err)
		same(t, spend, Spend{10, 2})
		spend, err = s.PeriodSpend(t.Context(), "acme", period, now.AddDate(0, 0, 40))
		check(t, err)
		same(t, spend, Spend{})
	}
}
