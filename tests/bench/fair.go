package main

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"

	"slices"
	"strings"
	"sync/atomic"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// neighbours are two tenants of one server.
type neighbours struct {
	quiet, busy *reins
	// how says what shares the processors out.
	how string
}

// withAndWithoutCgroups measures on a server that makes cgroups, if this user may, and on one that does not.
func (l *lab) withAndWithoutCgroups(measure func(neighbours) ([]finding, error)) (found []finding, _ error) {
	for _, cgroups := range []bool{true, false} {
		r, err := l.serveReins(fmt.Sprintf("[limits]\ncgroups = %v\n[tenants.quiet]\n[tenants.busy]", cgroups))
		if err != nil {
			return nil, err
		}
		health, errHealth := r.sessions.CheckHealth(r.ctx, &reinsv1.CheckHealthRequest{})
		quiet, errQuiet := r.tenant("quiet")
		busy, errBusy := r.tenant("busy")
		if err := errors.Join(errHealth, errQuiet, errBusy); err != nil {
			return nil, err
		}
		inUse := slices.ContainsFunc(health.GetSandbox().GetWalls(), func(f *reinsv1.Finding) bool { return strings.HasPrefix(f.GetDetail(), "cgroups") })
		var findings []finding
		if inUse == cgroups {
			findings, err = measure(neighbours{quiet, busy, map[bool]string{true: "with cgroups", false: "without cgroups"}[cgroups]})
		} else {
			findings = []finding{{measure: "With cgroups, which this user cannot make", reins: math.NaN(), against: "anything", other: math.NaN()}}
		}
		if r.stop(); err != nil {
			return nil, err
		}
		found = append(found, findings...)
	}
	return found, nil
}

// fairStep times a tenant's shell steps, alone and beside sessions of another's that never wait for their model.
func fairStep(l *lab) ([]finding, error) {
	steps, sessions := l.size(200, 3), l.size(64, 2)
	return l.withAndWithoutCgroups(func(n neighbours) ([]finding, error) {
		alone, err := n.quiet.perform(&job{steps: steps})
		if err != nil {
			return nil, err
		}
		var finished atomic.Bool
		var busySteps atomic.Int64
		var beside []float64
		var rate float64
		count := func(int, *http.Request) { busySteps.Add(1) }
		err = each(sessions+1, sessions+1, func(i int) (err error) {
			if i < sessions {
				for first := true; err == nil && (first || !finished.Load()); first = false {
					_, err = n.busy.perform(&job{steps: l.size(50, 3), before: count})
				}
				return err
			}
			defer finished.Store(true)
			l.sleep(time.Duration(l.size(2, 0)) * time.Second) // until the others are under way
			before, began := busySteps.Load(), time.Now()
			beside, err = n.quiet.perform(&job{steps: steps})
			rate = float64(busySteps.Load()-before+int64(steps)) / time.Since(began).Seconds()
			return err
		})
		measure := fmt.Sprintf("A quiet tenant's step beside %d busy sessions, %s", sessions, n.how)
		return []finding{
			{measure, "ms", median(beside), "alone", median(alone), atMost(4)},
			{measure + ", 99th percentile", "ms", quantile(beside, 0.99), "alone", quantile(alone, 0.99), target{}},
			{"The steps of both meanwhile", "steps/s", rate, "one session alone", 1000 / median(alone), target{}},
		}, err
	})
}

// fairBuild times a tenant's build beside another's busy loops, against the same build alone on one
// processor. The loops are spread over sessions, so that none of the kernel's own groupings holds them.
func fairBuild(l *lab) ([]finding, error) {
	sessions, loopsEach := l.size(16, 1), l.size(4, 2)
	// Two short processes at a time, as under make -j2.
	build := fmt.Sprintf(`seq %d | xargs -P2 -I{} sh -c 'i=0; while [ $i -lt 40000 ]; do i=$((i+1)); done'`, l.size(60, 2))
	processor, err := firstProcessor()
	if err != nil {
		return nil, err
	}
	return l.withAndWithoutCgroups(func(n neighbours) ([]finding, error) {
		run := func(r *reins, c call) (float64, error) {
			took, err := r.perform(&job{steps: 1, calls: func(int) []call { return []call{c} }})
			return median(took), err
		}
		oneCore, err := run(n.quiet, shell("taskset -c "+processor+" sh -c '"+strings.ReplaceAll(build, "'", `'\''`)+"'"))
		// They end with the server, or else by themselves.
		loops := fmt.Sprintf("for i in $(seq %d); do timeout --foreground 120 sh -c 'while :; do :; done' & done; wait", loopsEach)
		for i := 0; i < sessions && err == nil; i++ {
			_, err = run(n.busy, call{"run_command", map[string]string{"command": loops, "background": "true"}})
		}
		if err != nil {
			return nil, err
		}
		l.sleep(time.Duration(l.size(2, 0)) * time.Second)
		beside, err := run(n.quiet, shell(build))
		if spinning := n.busy.runnable(); err == nil && spinning < sessions*loopsEach && !l.quick {
			err = fmt.Errorf("only %d loops were running", spinning)
		}
		measure := fmt.Sprintf("A quiet tenant's build beside %d busy loops, %s", sessions*loopsEach, n.how)
		return []finding{{measure, "ms", beside, "alone on one processor", oneCore, atMost(1.5)}}, err
	})
}

// firstProcessor names one that this process may use.
func firstProcessor() (string, error) {
	status, err := os.ReadFile("/proc/self/status")
	_, list, _ := strings.Cut(string(status), "Cpus_allowed_list:")
	var first int
	_, errScan := fmt.Sscanf(strings.TrimSpace(list), "%d", &first)
	return fmt.Sprint(first), errors.Join(err, errScan)
}

// runnable counts the descendants of the process that want a processor.
func (p *process) runnable() (n int) {
	for _, dir := range p.family() {
		if stat, _ := os.ReadFile(dir + "/stat"); strings.Contains(string(stat), ") R ") {
			n++
		}
	}
	return n
}

// tenant returns a client of the same server with a member's key.
func (r *reins) tenant(name string) (*reins, error) {
	issued, err := reinsv1.NewAdminServiceClient(r.conn).CreateKey(r.ctx, &reinsv1.CreateKeyRequest{Tenant: name, Name: "bench"})
	client := *r
	client.ctx = r.as(issued.GetSecret())
	return &client, err
}

// perform runs a turn in a new workspace of the caller's tenant, and returns the time of each step.
func (r *reins) perform(j *job) ([]float64, error) {
	created, err := reinsv1.NewWorkspaceServiceClient(r.conn).CreateWorkspace(r.ctx, &reinsv1.CreateWorkspaceRequest{})
	if err != nil {
		return nil, err
	}
	session, err := r.open(created.GetWorkspace().GetId())
	if err != nil {
		return nil, err
	}
	err = r.turn(session, r.lab.model.add(j).prompt())
	gaps, _ := j.gaps()
	return gaps, err
}
