package store

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/state"
)

// suite is what must hold on both databases.
var suite = []func(*testing.T, Options){
	eventsComeBackAsStoredAfterReopening,
	eventsComeInPagesOfBoundedSize,
	theLogTakesNoGapAndNoRepeat,
	aFailedWriteSparesItsGroup,
	concurrentSessionsKeepTheirOwnOrder,
	damageStopsOneSessionOnly,
	snapshotsReplaceEachOther,
	requestIDsBelongToTheirSession,
	aForkCopiesEventsButNotTheirRecords,
	deletingKeepsOnlyAuditAndUsage,
	aDeletedSessionsAuditRecordsKeepDecisionsAndNoWords,
	theFirstVersionsFeedLosesTheLabelsOfDeletedSessions,
	aLargeSessionIsRemovedInSmallCommitsAcrossACrash,
	aPartLastsAsLongAsASessionOfItsTenantNamesIt,
	aDamagedPartIsReportedAndMendedByItsNextUse,
	theSessionQuotaHoldsUnderRaces,
	replicasMayStartAtOnce,
	aNewerSchemaIsRefused,

	aLiveOwnerKeepsItsSession,
	aNewEpochFencesTheOld,
	oneOfManyTakersWins,
	orphansAreBusySessionsWithNoLiveOwner,

	listsFilterAndPage,
	listsFilterByOwnerAgeAndTitle,
	pagesKeepTheOrderOfTheFirst,
	cursorsAreBoundToTheirRequest,
	oddTextMatchesOnlyItself,
	theFeedMissesNoChange,
	watchersOfTwoTenantsNeverShareAQuery,
	aTrimmedFeedSaysSo,

	theAuditTrailKeepsDecisionsAndNoText,
	usageAddsUpByEveryDimension,
	recordsExpireByAgeAndTenantAndLeaveTheTotals,
	keysWorkUntilRevokedOrExpired,
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	runAll(t, suite, func(t *testing.T) Options { return Options{Dir: t.TempDir()} })
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	fresh := func(t *testing.T) Options { return Options{PostgresURL: server.Database(t), Lease: time.Minute} }
	runAll(t, suite, fresh)
	runAll(t, postgresOnly, fresh)
}

func runAll(t *testing.T, tests []func(*testing.T, Options), fresh func(*testing.T) Options) {
	for _, test := range tests {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func open(t testing.TB, opts Options) *Store {
	t.Helper()
	opts.Actor = func(context.Context) string { return "caller" }
	s, err := Open(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func at(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(epoch.Add(d)) }

func notice(seq uint64, text string) *reinsv1.Event {
	return &reinsv1.Event{Seq: seq, Time: at(time.Duration(seq)), Kind: &reinsv1.Event_Notice{Notice: &reinsv1.Notice{Text: text}}}
}

func events(events ...*reinsv1.Event) Batch { return Batch{Events: entries(events...)} }

func entries(events ...*reinsv1.Event) (all []state.Entry) {
	for _, event := range events {
		all = append(all, state.Entry{Event: event})
	}
	return all
}

func idle(tenant, id string) *reinsv1.SessionSummary {
	return &reinsv1.SessionSummary{Id: id, Tenant: tenant, Status: reinsv1.SessionStatus_SESSION_STATUS_IDLE, Since: at(0)}
}

func first(summary *reinsv1.SessionSummary) Batch {
	return Batch{Events: entries(notice(1, "first")), Summary: summary}
}

// create makes a session of tenant acme with one event.
func create(t testing.TB, s *Store, id string) Lease {
	t.Helper()
	return createAs(t, s, idle("acme", id))
}

func createAs(t testing.TB, s *Store, summary *reinsv1.SessionSummary) Lease {
	t.Helper()
	lease, err := s.Create(t.Context(), summary.GetTenant(), summary.GetId(), first(summary))
	check(t, err)
	return lease
}

// texts returns the notices of a session's whole log.
func texts(t *testing.T, s *Store, id string) (all []string) {
	t.Helper()
	for {
		page, err := s.Events(t.Context(), id, uint64(len(all)), 100)
		check(t, err)
		if len(page) == 0 {
			return all
		}
		for _, event := range page {
			all = append(all, event.GetNotice().GetText())
		}
	}
}

// tamper changes the database behind the store's back.
func tamper(t testing.TB, s *Store, sql string, args ...any) {
	t.Helper()
	_, err := s.db.reader().ExecContext(t.Context(), sql, args...)
	check(t, err)
}

func count(t *testing.T, s *Store, table string) (n int) {
	t.Helper()
	check(t, s.db.reader().QueryRow(fmt.Sprintf("SELECT count(*) FROM %s", table)).Scan(&n))
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func fails(t *testing.T, err error, reason fault.Reason) {
	t.Helper()
	if fault.ReasonOf(err) != reason {
		t.Errorf("got %v, want %v", err, reason)
	}
}
