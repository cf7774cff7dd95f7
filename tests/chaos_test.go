package tests

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

var (
	chaosFaults = flag.Int("chaos.faults", 16, "how many faults TestChaos injects")
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seeds the order and length of those faults")
)

const (
	chaosLease   = time.Second
	chaosClients = 6
	// chaosRead begins the number of a command that cannot write.
	chaosRead = "read-"

	// The database itself notes each event that arrives from anyone but the
	// session's owner, or under an old epoch.
	chaosWitness = `
		CREATE TABLE trespasses (position BIGINT);
		CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO trespasses SELECT NEW.position FROM sessions WHERE number = NEW.position >> 32
			AND (epoch <> NEW.epoch OR 'reins-' || owner <> current_setting('application_name'));
			RETURN NEW;
		END $$;
		CREATE TRIGGER witness AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION witness()`
)

var chaosWires = []harness.Wire{{}, {Protocol: "connect-json", HTTP: "1"}, {Protocol: "grpc-web", HTTP: "2"}}

func TestChaosLosesNothingAndRunsNothingTwice(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).Database(t)
	receiver := newHookReceiver(t).start(nil)
	env := harness.NewFunc(t, failoverConfig(url, chaosLease.String())+receiver.table("webhooks.bot"), func(r *providertest.Request) providertest.Reply {
		reply := providertest.Say("Done.")
		if r.Step() < 2 {
			reply = providertest.Run(fmt.Sprintf("echo %d >> ran; sleep 0.15", r.N))
		}
		if r.Step() == 1 && r.N%2 == 0 {
			for i := range 3 {
				reply.Calls = slices.Insert(reply.Calls, 0, providertest.Command(fmt.Sprintf("echo %s%d-%d && sleep 0.1", chaosRead, r.N, i)))
			}
		}
		reply.Delay = 30 * time.Millisecond
		return reply
	})
	env.Vars = append(env.Vars, "HOOK_SECRET="+hookSecret)
	c := env.Cluster(harness.Replicas{Session: 2, Policy: 2, Dispatch: 2, Driver: 2, NATS: 3})
	db, err := pgx.Connect(t.Context(), url)
	harness.Must(t, err)
	defer db.Close(context.Background())
	_, err = db.Exec(t.Context(), chaosWitness)
	harness.Must(t, err)

	load, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var turns atomic.Int64
	var clients []*chaosClient
	for i := range chaosClients {
		client := &chaosClient{t: t, name: fmt.Sprint("client", i), goals: i%2 == 0, workspace: env.Workspace, turns: &turns}
		for _, replica := range c.Session {
			client.replicas = append(client.replicas, replica.Over(chaosWires[i%len(chaosWires)]))
		}
		clients = append(clients, client)
		running.Go(func() { client.work(load) })
	}

	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	var deck []chaosFault
	awaitWork := func() {
		before := turns.Load()
		testkit.Eventually(t, "work to go on", func() bool { return turns.Load() >= before+2 })
	}
	for range *chaosFaults {
		awaitWork()
		if len(deck) == 0 {
			deck = chaosDeck(t, env, c)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		// Not at once, since a turn has just ended and its client is between commands.
		time.Sleep(time.Duration(random.Int64N(int64(chaosLease / 4))))
		deck[0](random)
		deck = deck[1:]
	}
	// The faults may all have hit a replica with nothing to hand over.
	for _, replica := range c.Session {
		awaitWork()
		replica.Restart()
	}
	awaitWork()
	stop()
	running.Wait()

	var total chaosTally
	for _, client := range clients {
		for _, session := range client.sessions {
			var epochs []int64
			harness.Must(t, db.QueryRow(t.Context(), `SELECT array_agg(e.epoch ORDER BY position) FROM events e
				JOIN sessions s ON number = position >> 32 WHERE s.id = $1`, session.id).Scan(&epochs))
			session.verify(t, c.Session[0], epochs, &total)
			session.verifyWebhooks(t, receiver)
			session.verifyUndo(t, c.Session[0])
		}
	}
	var trespasses, takeovers int
	harness.Must(t, db.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM trespasses), (SELECT sum(epoch - 1) FROM sessions)`).Scan(&trespasses, &takeovers))
	t.Logf("%d faults with seed %d: %d takeovers, %+v", *chaosFaults, *chaosSeed, takeovers, total)
	if trespasses > 0 {
		t.Errorf("fenced replicas wrote %d events", trespasses)
	}
	if takeovers == 0 || total.Rounds == 0 || total.Ran == 0 || total.SideBySide == 0 || total.TurnsCarried == 0 || total.GoalsCarried == 0 {
		t.Error("the run was too quiet to show anything")
	}
}

// chaosFault breaks something, and mends it a while later.
type chaosFault func(*rand.Rand)

// chaosDeck holds every kind of fault, so that a short run meets them all.
func chaosDeck(t *testing.T, env *harness.Env, c *harness.Cluster) []chaosFault {
	outage := func(r *rand.Rand, least time.Duration) {
		time.Sleep(least + time.Duration(r.Int64N(int64(chaosLease/2))))
	}
	either := func(replicas ...*harness.Process) func(*rand.Rand) *harness.Process {
		return func(r *rand.Rand) *harness.Process { return replicas[r.IntN(len(replicas))] }
	}
	// Claims gather on one dispatch replica, and a fault in the other would show nothing.
	busy := func(*rand.Rand) *harness.Process { return cmp.Or(failoverHolder(t, env, c), c.Dispatch[0]) }
	faults := func(victim func(*rand.Rand) *harness.Process, down time.Duration) []chaosFault {
		end := func(how func(*harness.Process)) chaosFault {
			return func(r *rand.Rand) {
				p := victim(r)
				how(p)
				outage(r, down*time.Duration(r.IntN(2)))
				p.Start()
			}
		}
		pause := func(r *rand.Rand) {
			p := victim(r)
			p.Signal(syscall.SIGSTOP)
			outage(r, down)
			p.Signal(syscall.SIGCONT)
		}
		return []chaosFault{end((*harness.Process).Kill), end((*harness.Process).Stop), pause}
	}
	nats := func(r *rand.Rand) {
		node := c.NATS[r.IntN(len(c.NATS))]
		node.Stop()
		outage(r, 0)
		node.Start()
	}
	// Session replicas stay away for long enough to lose their leases.
	sessions := faults(either(c.Session[0].Process, c.Session[1].Process), chaosLease)
	return slices.Concat(sessions, sessions, faults(busy, 0), faults(either(c.Policy...), 0), faults(either(c.Driver...), 0), []chaosFault{nats})
}
