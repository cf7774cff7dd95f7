package store

import (
	"net/url"
	"testing"
	"time"

	"github.com/reins/reins/internal/pgtest"
)

func TestPgBouncerInSessionMode(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	through := server.StartPooler(t)
	fresh := func(t *testing.T) Options {
		database := server.Database(t)
		address, err := url.Parse(database)
		check(t, err)
		alter := "ALTER DATABASE " + address.Path[1:] + " SET "
		pgtest.Exec(t, database, alter+"default_transaction_isolation = 'serializable'; "+alter+"synchronous_commit = off")
		return Options{PostgresURL: through(database), Lease: time.Minute}
	}
	runAll(t, []func(*testing.T, Options){eventsComeBackAsStoredAfterReopening, aNewEpochFencesTheOld, connectionsHaveTheirSettingsWhateverTheDefaults}, fresh)
}

func connectionsHaveTheirSettingsWhateverTheDefaults(t *testing.T, opts Options) {
	s := open(t, opts)
	var isolation, durability, application string
	check(t, s.db.reader().QueryRow(`SELECT current_setting('transaction_isolation'), current_setting('synchronous_commit'), current_setting('application_name')`).
		Scan(&isolation, &durability, &application))
	if isolation != "read committed" || durability != "on" || application != applicationPrefix+s.replica {
		t.Errorf("got %q, %q and %q", isolation, durability, application)
	}
}
