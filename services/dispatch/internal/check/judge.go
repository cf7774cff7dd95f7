package check

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/shell"
)

const (
	passed  = reinsv1.CheckStatus_CHECK_STATUS_PASSED
	failed  = reinsv1.CheckStatus_CHECK_STATUS_FAILED
	unknown = reinsv1.CheckStatus_CHECK_STATUS_UNKNOWN
)

// endedFromOutside holds the statuses of SIGHUP, SIGINT, SIGKILL, SIGPIPE and SIGTERM.
var endedFromOutside = []int{129, 130, 137, 141, 143}

// A trial is one run of a command that holds a check.
type trial struct {
	*shell.Run
	start  *shell.Run // the shell before the line
	line   shell.Line // of the expanded words
	checks []check    // several only in the likes of sh -c
	// filesMaySkip is what the project's settings said as the run began.
	filesMaySkip bool
}

// Why a check is unknown. Each is a clause.
const (
	whyUnfinished = "it has not run to its end"
	whyKilled     = "while it ran, the kernel killed a process for want of memory"
	whyHidden     = "its own exit status could not be seen; run it as a plain command"
	whyTooMany    = "its line has too many checks to follow; run it in a shorter line"
	whyImpostor   = "another program may have run under its name"
	whySkipping   = "a flag or variable may have told it to skip work or ignore errors"
	whyIdle       = "its output says that work was left undone"
	whyNoTest     = "it chooses tests, and its output does not show that one ran"
	whySettings   = "the project's settings may skip tests, and its output does not show that one ran; run it with all its output"
)

// status says what an exit status proves and, if nothing, why. output is the whole line's, and
// ownOutput says that nothing else in the line could have printed a test's report.
func (t trial) status(code int, output string, ownOutput bool) (_ reinsv1.CheckStatus, why string) {
	hidden := slices.ContainsFunc(t.checks, func(c check) bool { return !c.ExitVisible })
	others := besides(t.line.Programs, t.checks)
	switch {
	case code < 0, slices.Contains(endedFromOutside, code):
		return unknown, whyUnfinished
	case hidden, len(others) > 0, t.line.Opaque != "":
		return unknown, whyHidden
	case t.isShadowed():
		return unknown, whyImpostor
	case code > 0:
		return failed, ""
	case t.runsSomethingElse():
		return unknown, whyImpostor
	case t.isToldToSkip():
		return unknown, whySkipping
	}
	for _, c := range t.checks {
		program := family(c.Name)
		switch ran, isTest := says(program, "ran", output), c.kind == reinsv1.CheckKind_CHECK_KIND_TEST; {
		case says(program, "admits", output),
			!ran && c.kind != reinsv1.CheckKind_CHECK_KIND_BUILD && (isTest || program == "make") && says(program, "idle", output):
			return unknown, whyIdle
		case !isTest, ran && ownOutput && len(t.checks) == 1:
		case says(program, "selects", spaced(c.Args)):
			return unknown, whyNoTest
		case t.filesMaySkip:
			return unknown, whySettings
		}
	}
	return passed, ""
}

func (t trial) isShadowed() bool { return t.Type == "function" || t.Type == "alias" }

// changed returns the names of the variables that the line has set or unset, in order.
func (t trial) changed() (names []string) {
	for name, value := range t.Env {
		if before, was := t.start.Env[name]; !was || before != value {
			names = append(names, name)
		}
	}
	for name := range t.start.Env {
		if _, is := t.Env[name]; !is {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL"}, name) })
}

func (t trial) isToldToSkip() bool {
	settings := slices.Clone(t.line.Assigns)
	for _, name := range t.changed() {
		settings = append(settings, shell.Word{Text: name + "=" + t.Env[name]})
	}
	usesMake := false
	for _, p := range t.line.Programs {
		args, program := texts(p.Args), family(p.Name)
		if i := slices.IndexFunc(t.checks, func(c check) bool { return isPartOf(p, c) && c.Name == p.Name }); i >= 0 {
			// The operator's own words are what the check is.
			args = slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(t.checks[i].own, arg) })
		} else if isTrimming(p) {
			continue
		} else if i := slices.IndexFunc(args, func(arg string) bool { return path.Base(arg) == t.checks[0].Name }); i >= 0 {
			args = args[:i] // a wrapper's own
		}
		if !p.IsLiteral() || skips(program, args) {
			return true
		}
		for name, value := range t.Env { // The host's own settings count for the program that reads them.
			if says(program, "reads", name) && steers(name, value) {
				return true
			}
		}
		if program == "make" {
			usesMake, settings = true, append(settings, p.Args...)
		}
	}
	return slices.ContainsFunc(settings, func(setting shell.Word) bool {
		name, value, _ := strings.Cut(setting.Text, "=")
		// A makefile may take the program that it runs from a variable.
		disarms := usesMake && name != "CI" && value != "" && (slices.Contains([]string{"true", ":", "echo"}, path.Base(value)) || strings.ContainsAny(value, "|;#"))
		return setting.Kind != shell.Literal || disarms || steers(name, value) || name == "PATH" && !t.trustsPath(value)
	})
}

// toolFolder matches where systems and package managers put programs.
var toolFolder = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(s?bin$|(usr|opt|nix)/)|(^|/)(\.?v?env[\w.-]*/bin|node_modules/\.bin|vendor/bin)$`)
})

func (t trial) trusts(folder string) bool {
	return toolFolder().MatchString(path.Clean(folder)) || slices.Contains(strings.Split(t.start.Env["PATH"], ":"), path.Clean(folder))
}

func (t trial) trustsPath(list string) bool {
	return !slices.ContainsFunc(strings.Split(list, ":"), func(folder string) bool { return !t.trusts(folder) })
}

// runsSomethingElse reports whether a name may stand for another program than the usual one.
func (t trial) runsSomethingElse() bool {
	if t.Functions != t.start.Functions || t.line.Unordered || t.Type == "file" && path.Base(t.Path) != path.Base(t.Args[0]) {
		return true
	}
	if t.Type == "file" && !strings.Contains(t.Args[0], "/") && t.Env["PATH"] != t.start.Env["PATH"] && !t.trusts(path.Dir(t.Path)) {
		return true
	}
	return slices.ContainsFunc(t.line.Programs, func(p shell.Program) bool {
		isProjects := p.Name == "mvnw" || p.Name == "gradlew" || slices.ContainsFunc(t.checks, func(c check) bool { return c.own != nil && c.Name == p.Name })
		return p.Name == "source" || p.Name == "." || p.Dir != "" && !isProjects && !t.trusts(p.Dir)
	})
}
