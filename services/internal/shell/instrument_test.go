package shell_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/shell"
)

const reportFD = 47

// probe exits with its first argument, and itself notes how it was run.
const probe = `#!/bin/sh
echo "$1|$*|$V|$(pwd -P)" >> "$TRUTH"
echo "out $*"; echo "err $*" >&2
exit "$1"
`

// A bench is a folder with the program probe on PATH.
type bench struct{ bash, dir string }

type tester interface {
	Helper()
	Fatalf(string, ...any)
}

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	os.Exit(m.Run())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func newBench(t *testing.T) bench {
	t.Helper()
	bash, err := exec.LookPath("bash")
	if err != nil {
		testkit.Missing(t, "bash")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.Mkdir(filepath.Join(dir, "sub"), 0o755))
	// Written by a child, since a file that this process has open cannot be run by another test's fork.
	must(t, exec.Command(bash, "-c", `printf %s "$1" > "$0" && chmod +x "$0"`, filepath.Join(dir, "probe"), probe).Run())
	return bench{bash, dir}
}

// behaviour is all that can be seen of a line.
type behaviour struct {
	stdout, stderr, ended string
	truth                 []string
}

func (b bench) run(t tester, text string) (seen behaviour, log *shell.Log, code int) {
	t.Helper()
	truth := filepath.Join(b.dir, "truth")
	must(t, os.WriteFile(truth, nil, 0o644))
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	syscall.ForkLock.RUnlock()
	must(t, err)
	ours, theirs := os.NewFile(uintptr(pair[0]), ""), os.NewFile(uintptr(pair[1]), "")
	defer ours.Close()
	_, err = ours.WriteString("key\n")
	must(t, err)

	var stdout, stderr bytes.Buffer
	cmd := exec.Command(b.bash, "-c", text)
	cmd.Dir, cmd.Env = b.dir, []string{"PATH=" + b.dir + ":/usr/bin:/bin", "TRUTH=" + truth}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &stdout, &stderr, append(make([]*os.File, reportFD-3), theirs)
	must(t, cmd.Start())
	theirs.Close()
	records, _ := io.ReadAll(ours) // A plain line leaves the key unread, which resets the socket.
	_ = cmd.Wait()

	log = &shell.Log{Key: "key"}
	for record := range strings.SplitSeq(string(records), "\x00") {
		if record != "" {
			log.Add(record)
		}
	}
	noted, err := os.ReadFile(truth)
	must(t, err)
	return behaviour{stdout.String(), stderr.String(), cmd.ProcessState.String(), slices.Sorted(strings.Lines(string(noted)))}, log, cmd.ProcessState.ExitCode()
}

func instrument(command string) shell.Script {
	line := shell.Parse(command)
	var offsets []int
	for _, p := range line.Programs {
		if p.Name == "probe" {
			offsets = append(offsets, p.Offset)
		}
	}
	return shell.Instrument(command, line, offsets, reportFD)
}

// compare runs a line plain and instrumented, and returns how many runs were reported and how many were made.
func (b bench) compare(t tester, command string) (reported, made int) {
	t.Helper()
	script := instrument(command)
	plain, _, _ := b.run(t, command)
	got, log, code := b.run(t, script.Text)
	// The commands of a pipeline write their errors in any order.
	sorted := func(text string) []string { return slices.Sorted(strings.Lines(text)) }
	if got.stdout != plain.stdout || got.ended != plain.ended || !slices.Equal(got.truth, plain.truth) || !slices.Equal(sorted(got.stderr), sorted(plain.stderr)) {
		t.Fatalf("%s\nplain:        %q\ninstrumented: %q", command, plain, got)
	}
	if log.Damaged {
		t.Fatalf("%s: the log is damaged", command)
	}
	truth := slices.Clone(got.truth)
	for _, run := range log.Runs {
		if run.Site == script.Final {
			run.Status = code
		}
		if run.Status < 0 || run.Type != "file" && run.Type != "builtin" {
			continue
		}
		args := run.Args[slices.Index(run.Args, "probe")+1:]
		said := fmt.Sprintf("%d|%s|%s|%s\n", run.Status, strings.Join(args, " "), run.Env["V"], run.Dir)
		i := slices.Index(truth, said)
		if i < 0 {
			t.Fatalf("%s\nreported %q, but the runs were %q", command, said, got.truth)
		}
		truth = slices.Delete(truth, i, i+1)
	}
	return len(got.truth) - len(truth), len(got.truth)
}

func statement(t *rapid.T, depth int) string {
	if depth == 0 || rapid.IntRange(0, 3).Draw(t, "leaf") == 0 {
		command := rapid.SampledFrom([]string{
			"probe %d", "probe %d 'a  b' \"$x\" pro?e", "V=1 probe %d", "V=$x$x probe %d 2>&1", "probe %d >/dev/null", "2>&1 probe %d last",
			"timeout 60 probe %d", "command probe %d", "probe %d \\\n more", "probe %d $((n+=1))", "! probe %d", "probe %d | cat", "probe %d |& cat",
			"probe %d 2>/dev/null |& cat | cat", "true | probe %d", "! probe %d | cat", "y=$(probe %d)", "echo \"$(probe %d)\"", "(exit %d)", "x=%d", "export V=%d",
		}).Draw(t, "command")
		return fmt.Sprintf(command, rapid.SampledFrom([]int{0, 0, 1, 3}).Draw(t, "status"))
	}
	form := rapid.SampledFrom([]string{
		"A && B", "A || B", "{ A; B; }", "{ A\nB\n}", "( A; B )", "( cd sub 2>/dev/null; A )", "{ A; } | cat", "if A; then B; fi", "for x in 1 2; do A; done",
		"while A; do B; break; done", "case a in a) A;; esac", "{ A & wait $!; echo $?; }", "{ fD() { A; B; }; fD; }", "{ A # note\n}",
		`{ A; echo "$? ${PIPESTATUS[*]} $x $y $n $LINENO"; }`, `{ true; A; echo "$? ${PIPESTATUS[*]} $_"; }`,
	}).Draw(t, "form")
	return strings.NewReplacer("A;", statement(t, depth-1)+";", "A ", statement(t, depth-1)+" ", "A\n", statement(t, depth-1)+"\n",
		" B", " "+statement(t, depth-1), "\nB", "\n"+statement(t, depth-1), "fD", fmt.Sprint("f", depth)).Replace(form)
}

// A failure prints the -rapid.seed that repeats it.
func TestAnInstrumentedLineBehavesAsThePlainOneAndReportsTheTruth(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	rapid.Check(t, func(t *rapid.T) {
		options := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
			"set -e; ", "set -o pipefail; ", "set -u; x= y= n=0; ", "set -a; ", "IFS=:; ", "trap 'echo exit $?' EXIT; ", "trap 'echo err $?' ERR; ", "shopt -s lastpipe; ",
		}), 0, 3, rapid.ID).Draw(t, "options")
		command := strings.Join(options, "") + statement(t, 3) + rapid.SampledFrom([]string{"", `; echo "$? ${PIPESTATUS[*]}"`}).Draw(t, "end")
		leftAlone := strings.Contains(command, "lastpipe") && strings.Contains(command, " ERR")
		if reported, made := b.compare(t, command); reported != made && !leftAlone {
			t.Fatalf("%s: %d of %d runs were reported", command, reported, made)
		}
	})
}

func TestTheCornersOfBashSurviveInstrumentation(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	for command, want := range map[string]int{
		"set -x; V=1 probe 1 a; probe 0 b":                                     2,
		"set -ex; probe 3; echo unreached":                                     1,
		"set -e; trap 'echo err $? $LINENO' ERR; probe 1 | cat\n(probe 3)":     2,
		"set -E; trap 'echo err' ERR; (probe 3)":                               0,
		"probe 0 $(echo once >&2; echo a b) \\\n c; echo $LINENO $_":           1,
		"set -e; probe 1 $(false) 'two\nlines' || echo $LINENO":                -1,
		"cd sub && probe 3 $(echo a)":                                          1,
		"exec probe 3":                                                         1,
		"set -u; probe 0 $missing; echo unreached":                             0,
		"echo $_; probe 0":                                                     1,
		"cat <<EOF; probe 1\ntext\nEOF\nprobe 0":                               2,
		"cat <<EOF | probe 1\n$(probe 0)\nEOF\n":                               1,
		"echo 'é ü'; probe 1 é; echo $?":                                       1,
		"# note\nprobe 1 && probe 0":                                           1,
		"PATH=/none probe 0; echo $?":                                          0,
		"probe 1 & p=$!; probe 3 >/dev/null; wait $p; echo $?":                 2,
		"f() { probe \"$@\"; }; f 1 a; f 0 b":                                  2,
		"eval 'probe() { false; echo unreached; }'; set -e; \\probe 0; echo x": 0,
		"TIMEFORMAT=took; time probe 1; echo $?":                               1,
		// These could tell, so they are left alone.
		"false; probe $?":                             0,
		"echo `probe 1`":                              0,
		"trap 'echo $BASH_COMMAND' ERR; probe 1":      0,
		"probe 1 <<<text":                             0,
		"probe 1 & wait; jobs >/dev/null":             0,
		"set -x; probe 1 $(echo a)":                   0,
		"probe 0 47>&-; true":                         0,
		"probe 1; echo ${!__*}":                       0,
		"shopt -s expand_aliases; alias a=b\nprobe 1": 0,
	} {
		if want < 0 { // Its note of itself has two lines.
			plain, _, _ := b.run(t, command)
			if got, log, _ := b.run(t, instrument(command).Text); got.stdout != plain.stdout || len(log.Runs) != 1 || log.Runs[0].Args[2] != "two\nlines" {
				t.Errorf("%s: %q, and plain %q", command, got, plain)
			}
		} else if reported, _ := b.compare(t, command); reported != want {
			t.Errorf("%s: %d runs reported, want %d", command, reported, want)
		}
	}
}

func TestBashStillReplacesItselfWithTheLastCommand(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	for _, before := range []string{"", "cd sub && ", "true; "} {
		command := before + "sh -c 'kill -TERM $$'"
		script := shell.Instrument(command, shell.Parse(command), []int{len(before)}, reportFD)
		plain, _, _ := b.run(t, command)
		if got, log, _ := b.run(t, script.Text); got.ended != plain.ended || got.stderr != plain.stderr || len(log.Runs) != 1 {
			t.Errorf("%s: %q with %d runs, and plain %q", command, got, len(log.Runs), plain)
		}
	}
}

func TestARecordWithoutTheKeyDamagesTheLog(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	for forgery, want := range map[string]bool{"true": false, `bash -c 'printf "x $PPID e 0\0" >&$((40+7))'`: true} {
		if _, log, _ := b.run(t, instrument("probe 1; "+forgery).Text); log.Damaged != want || log.Runs[0].Status != 1 {
			t.Errorf("%s: damaged = %v, status %d", forgery, log.Damaged, log.Runs[0].Status)
		}
	}
}
