package bus_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/internal/bus"
	"github.com/reins/reins/services/internal/config/configtest"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func embedded(t *testing.T, dataDir string) *bus.Bus {
	b := bus.Embedded(dataDir, slog.New(slog.DiscardHandler))
	t.Cleanup(b.Close)
	return b
}

func external(t *testing.T, url, token string) *bus.Bus {
	cfg := configtest.Parse(t, `nats = { urls = ["`+url+`"], token_env = "T" }`, "T", token)
	b, err := bus.External(cfg, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(b.Close)
	must(t, b.Start())
	return b
}

func startNATS(t *testing.T, port int, dir string) *server.Server {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, Authorization: "token", JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true})
	must(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	return s
}

// consume returns the ids of the sessions whose events handle has answered.
func consume(t *testing.T, b *bus.Bus, handle bus.Handler) <-chan string {
	answered := make(chan string, 1000)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		b.ConsumeIdle(t.Context(), func(ctx context.Context, event *internalv1.IdleEvent) (err error) {
			if handle != nil {
				err = handle(ctx, event)
			}
			if err == nil {
				answered <- event.GetSessionId()
			}
			return err
		})
	})
	return answered
}

// publish repeats an event until NATS has it.
func publish(t *testing.T, b *bus.Bus, id string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := b.PublishIdle(t.Context(), &internalv1.IdleEvent{SessionId: id}); err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
	}
}

func await(t *testing.T, answered <-chan string, want string) {
	t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case id := <-answered:
			if id == want {
				return
			}
		case <-timeout:
			t.Fatalf("%q was never answered", want)
		}
	}
}

func TestEmbeddedBusesStartAtTheFirstEventAndShareAFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, b := embedded(t, dir), embedded(t, dir)
	fromA, fromB := consume(t, a, nil), consume(t, b, nil)
	if a.Connected() {
		t.Fatal("it started with no event")
	}
	const awkward = "a.b > * \r\nPUB x"
	publish(t, a, awkward)
	publish(t, b, "b")
	await(t, fromA, awkward)
	a.Close()
	await(t, fromB, "b")
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("left in the data folder: %v", entries)
	}
}

func TestASlowOrFailingSessionHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	b, release := embedded(t, t.TempDir()), make(chan struct{})
	var attempts atomic.Int32
	answered := consume(t, b, func(ctx context.Context, event *internalv1.IdleEvent) error {
		switch id := event.GetSessionId(); {
		case id == "slow":
			select {
			case <-release:
			case <-ctx.Done():
			}
		case id == "failing" && attempts.Add(1) == 1:
			return errors.New("not now")
		}
		return nil
	})
	publish(t, b, "slow")
	publish(t, b, "failing")
	await(t, answered, "failing")
	close(release)
	await(t, answered, "slow")
}

func TestEventsOutliveARestartOfNATSAndTheBusOutlivesTheLossOfItsStream(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	nats := startNATS(t, server.RANDOM_PORT, dir)
	url, port := nats.ClientURL(), nats.Addr().(*net.TCPAddr).Port
	publisher := external(t, url, "token")
	publish(t, publisher, "before")

	nats.Shutdown()
	if err := publisher.PublishIdle(t.Context(), &internalv1.IdleEvent{}); err == nil {
		t.Error("an event was taken while NATS was down")
	}
	answered := consume(t, external(t, url, "token"), nil)
	nats = startNATS(t, port, dir)
	await(t, answered, "before")

	nats.Shutdown()
	startNATS(t, port, t.TempDir())
	publish(t, publisher, "after")
	await(t, answered, "after")

	if err := external(t, url, "wrong").PublishIdle(t.Context(), &internalv1.IdleEvent{}); err == nil {
		t.Error("an event was taken with the wrong token")
	}
}

// External only decides: it connects at Start, which this never calls.
func TestAClusterElsewhereNeedsTLSOrAMesh(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`nats.urls = ["nats://nats.invalid:4222"]`:                       "plain text",
		`nats.urls = ["tls://nats.invalid:4222"]`:                        "",
		"nats.urls = [\"nats://nats.invalid:4222\"]\nserver.mesh = true": "",
		`nats.urls = ["nats.invalid:4222"]`:                              "is not a URL",
		`nats.urls = []`:                                                 "set urls under [nats]",
	} {
		_, err := bus.External(configtest.Parse(t, text+"\nnats.token_env = \"T\"", "T", "token"), nil)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
