package sandbox

import (
	"io"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

func BenchmarkBare(b *testing.B) {
	for b.Loop() {
		if _, err := exec.Command("/bin/bash", "-c", "echo hi").CombinedOutput(); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkWarm(b *testing.B) {
	r := newRig(b, "")
	r.git("init")
	for b.Loop() {
		r.mustRun("echo hi")
	}
}

// The pause stands for the model, and lets the next shell start.
func BenchmarkAhead(b *testing.B) {
	r := newRig(b, "")
	r.git("init")
	for b.Loop() {
		r.output(Command{Script: "echo hi"})
		b.StopTimer()
		time.Sleep(5 * time.Millisecond)
		b.StartTimer()
	}
}

func BenchmarkCold(b *testing.B) {
	r := newRig(b, "")
	for i := 0; b.Loop(); i++ {
		r.spec.Session = strconv.Itoa(i)
		if _, err := r.pool.Run(b.Context(), r.spec, Command{Args: []string{"/bin/bash", "-c", "echo hi"}, Stdout: io.Discard, Stderr: io.Discard}); err != nil {
			b.Fatal(err)
		}
		r.endSession()
	}
}

// Each sandbox here sleeps between its commands, as it does behind a real model.
func BenchmarkWarmAcrossSessions(b *testing.B) {
	r := newRig(b, "")
	for i := 0; b.Loop(); i++ {
		r.spec.Session = strconv.Itoa(i % 32)
		r.mustRun("echo hi")
	}
}

// A prohibited path has the server look at each file that a command opens.
func BenchmarkAThousandOpens(b *testing.B) {
	for name, patterns := range map[string][]string{"plain": nil, "prohibited": {"**/.env"}} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, "")
			r.hide(patterns...)
			r.write("src/deep/file", "")
			for b.Loop() {
				r.mustRun("for i in {1..1000}; do : <src/deep/file; done")
			}
		})
	}
}
