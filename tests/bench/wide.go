package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc"

	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/tests/harness"
)

// The layouts are one process on SQLite, the services apart on PostgreSQL, and JSON over HTTP/1.1 to the first.
var layouts = []string{"embedded", "split", "json"}

// The name "wide" selects all of these. Each times a family of calls at a usual size and at ten times it.
func wideRows() (rows []row) {
	for _, layout := range layouts {
		for _, topic := range []struct {
			name string
			play func(*stage)
		}{{"history", wideHistory}, {"crowd", wideCrowd}, {"tools", wideTools}, {"project", wideProject}, {"repository", wideRepository}, {"edits", wideEdits}} {
			rows = append(rows, row{layout + "-" + topic.name, func(l *lab) ([]finding, error) { return compareSizes(l, layout, topic.play) }})
		}
	}
	return rows
}

// How many times longer a call may take at ten times the size: its job either
// stays the same or grows with the size.
const (
	flat   = 2
	linear = 10
)

func compareSizes(l *lab, layout string, play func(*stage)) ([]finding, error) {
	usual, tenfold := &stage{lab: l, layout: layout, scale: 1}, &stage{lab: l, layout: layout, scale: 10}
	for _, s := range []*stage{usual, tenfold} {
		if err := s.perform(play); err != nil {
			return nil, err
		}
	}
	for i := range tenfold.findings {
		f := &tenfold.findings[i]
		f.measure, f.against, f.other = layout+": "+f.measure, "a tenth", usual.findings[i].reins
	}
	return tenfold.findings, nil
}

// A stage is one deployment at one size. It stands in for a test, so that the
// tests' harness can start its servers.
type stage struct {
	testing.TB // nil: the harness calls only the methods below
	lab        *lab
	layout     string
	scale      int
	window     int // the model's, in tokens; by default a small one, so that long histories are compacted

	env *harness.Env
	*harness.Server
	agent    *reins
	database string // PostgreSQL's URL

	subject  string // what the calls that are timed next work on
	findings []finding
	cleanups []func()
}

type stageFailure struct{ error }

func (s *stage) Helper()                      {}
func (s *stage) Failed() bool                 { return false }
func (s *stage) Context() context.Context     { return s.lab.ctx }
func (s *stage) Cleanup(f func())             { s.cleanups = append(s.cleanups, f) }
func (s *stage) TempDir() string              { return harness.TempDir(s).Path }
func (s *stage) Fatal(args ...any)            { panic(stageFailure{errors.New(fmt.Sprint(args...))}) }
func (s *stage) Fatalf(f string, args ...any) { s.Fatal(fmt.Sprintf(f, args...)) }
func (s *stage) Errorf(f string, args ...any) { fmt.Fprintf(os.Stderr, f+"\n", args...) }
func (s *stage) Skip(args ...any)             { s.Fatal(args...) }

func (s *stage) perform(play func(*stage)) (err error) {
	defer func() {
		cause := recover()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		if failure, ok := cause.(stageFailure); ok {
			err = failure
		} else if cause != nil {
			panic(cause)
		}
	}()
	play(s)
	return nil
}

// size scales a usual size.
func (s *stage) size(usual int) int { return s.scale * s.lab.size(usual, max(usual/20, 1)) }

// serve starts the deployment. The default backend is the lab's cheap model, and
// "main" is the strict one, whose calls may have any arguments.
func (s *stage) serve(config string) {
	s.env = harness.New(s, "default_backend = \"cheap\"\n"+config)
	s.env.Backend += fmt.Sprintf("\n[backends.cheap]\nmodel = \"scripted\"\ncontext_window = %d\n", cmp.Or(s.window, 32000)) + s.lab.model.backend("openai-chat")
	if s.layout == "split" {
		s.database = pgtest.Start(s).Database(s)
		s.env.Backend += fmt.Sprintf("[storage]\npostgres_url = %q\n", s.database)
		s.Server = s.env.Cluster(harness.Replicas{}).Session[0]
	} else {
		s.Server = s.env.Serve()
	}
	if s.layout == "json" {
		s.Server = s.Over(harness.Wire{Protocol: "connect-json", HTTP: "1"})
	}
	s.agent = &reins{lab: s.lab, sessions: s.Sessions, ctx: s.lab.ctx}
}

// analyze gives PostgreSQL's planner the statistics that autovacuum would gather within a minute.
func (s *stage) analyze() {
	if s.database == "" {
		return
	}
	conn, err := pgx.Connect(s.Context(), s.database)
	harness.Must(s, err)
	defer conn.Close(s.Context())
	harness.Must(s, failure(conn.Exec(s.Context(), "ANALYZE")))
}

// least returns the least of a few measurements, which other work on the machine disturbs least.
func (s *stage) least(measure func() time.Duration) float64 {
	least := math.Inf(1)
	for range s.lab.size(3, 1) {
		least = min(least, ms(measure()))
	}
	return least
}

// best records the least.
func (s *stage) best(name string, growth float64, measure func() time.Duration) {
	s.findings = append(s.findings, finding{measure: name + ", " + s.subject, unit: "ms", reins: s.least(measure), target: atMost(growth)})
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func (s *stage) time(name string, growth float64, do func()) {
	s.best(name, growth, func() time.Duration { return timed(do) })
}

// cli times a command of the terminal client.
func (s *stage) cli(name string, growth float64, args ...string) {
	s.time("`reins "+name+"`", growth, func() {
		s.env.CLI(slices.Concat(strings.Fields(name), args, []string{"--server", s.Addr})...).Want(0)
	})
}

type unary[Req, Resp any] = func(context.Context, Req, ...grpc.CallOption) (Resp, error)

// rpc times a call that can be repeated. Notes tell it from others of its method.
func rpc[Req, Resp any](s *stage, growth float64, method unary[Req, Resp], req Req, notes ...string) {
	rpcAfter(s, growth, method, func() Req { return req }, notes...)
}

// rpcAfter times a call that has to be prepared each time.
func rpcAfter[Req, Resp any](s *stage, growth float64, method unary[Req, Resp], prepare func() Req, notes ...string) {
	name := strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%T", *new(Req)), "*reinsv1."), "Request")
	s.best(strings.Join(append([]string{name}, notes...), " "), growth, func() time.Duration {
		req := prepare()
		return timed(func() { harness.Call(s, method, req) })
	})
}
