package dispatch_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/config"
)

// hints checks the notes that follow each command's output, apart from its status. "" is for none.
func (d *desk) hints(want map[string]string) {
	d.t.Helper()
	for line, words := range want {
		out := d.call("run_command", fields{"command": line}).GetOutput()
		var notes []string
		for line := range strings.Lines(out) {
			if strings.HasPrefix(line, "[") && !strings.HasPrefix(line, "[exit code") {
				notes = append(notes, line)
			}
		}
		if words == "" && len(notes) > 0 || words != "" && (len(notes) != 1 || !strings.Contains(notes[0], words)) {
			d.t.Errorf("%s:\n%s\nwant one hint with %q", line, out, words)
		}
	}
}

func noEvidence() map[string]string {
	return map[string]string{
		"./script": "",
		"cat nothing /usr/nothing $TMPDIR/nothing ~/nothing":             "",
		"echo 'Permission denied (publickey).'; false":                   "",
		"echo 'Read-only file system'; false":                            "",
		"echo 'a.go:1: return \"read-only file system\"'":                "",
		"echo 'ModuleNotFoundError: No module named x'; false":           "",
		"echo 'kill: (1) - Operation not permitted'; false":              "",
		"cd $TMPDIR; touch own; chmod 0 own; cat $TMPDIR/own":            "",
		"cd $TMPDIR; GIT_CEILING_DIRECTORIES=$TMPDIR/.. git status 2>&1": "",
	}
}

func TestAHintNamesTheWallThatWasHit(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needs(config.TierNamespaces)
	d.write("script", "#!/bin/sh", "sub/.env", "x", "../beside/file", "x")
	d.git("init", "-q")
	beside := filepath.Join(d.workspace, "../beside")
	d.hints(noEvidence())
	d.hints(map[string]string{
		"touch /usr/f":                      `Writing "/usr/f" is refused: the permission level`,
		"echo x > /usr/f; echo on":          `Writing "/usr/f" is refused`,
		"cd /usr; touch f":                  "write only " + d.workspace,
		"cat " + beside + "/file":           "does not show " + beside + "/file",
		"git config user.name X":            "config and hooks are read-only",
		"echo x > .git/hooks/pre-commit":    "config and hooks are read-only",
		"unshare -U true":                   "namespaces",
		"cat " + d.config.DataDir + "/file": "closed to agents",
	})
	if out := d.call("run_command", fields{"command": "touch f", "read_only": true}).GetOutput(); !strings.Contains(out, "without read_only") {
		t.Errorf("with read_only: %s", out)
	}
	d.grant(tool.Write(beside + "/new"))
	d.hints(map[string]string{"mkdir " + beside + "/new": "only what exists"})

	d.turn(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{"**/.env"}}})
	d.hints(map[string]string{"cd sub; cat .env": `the prohibition "**/.env"`, "echo x > .env": `the prohibition "**/.env"`, "./script": ""})
	d.turn(&reinsv1.Controls{PlanGateClosed: true})
	d.hints(map[string]string{"touch f": "the Plan gate is closed", "./script": ""})
}

func TestAHintNamesWhatTheWeakerTierLacks(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "sandbox.tier = 'landlock'")
	d.needs(config.TierLandlock)
	d.write("script", "#!/bin/sh", "../beside/file", "x")
	d.hints(noEvidence())
	d.hints(map[string]string{
		`perl -MSocket -e 'socket(S, PF_INET, SOCK_STREAM, 0); listen(S, 1) or die "listen: $!"'`: "can listen on no port",
		"touch /tmp/reins-none": "Use $TMPDIR",
		"touch /usr/f":          `Writing "/usr/f" is refused`,
		"cat ../beside/file":    "beside/file\" is refused",
	})
	d.turn(&reinsv1.Controls{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY})
	d.hints(map[string]string{"echo x > script": "ran read-only", "./script": ""})
}

func TestAGrantThatWouldNotHelpHasAnObstacle(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "network.allow_private = ['10.1.0.0/16']")
	d.needs(config.TierNamespaces)
	d.write("../beside/file", "x")
	d.git("init", "-q")
	beside := filepath.Join(d.workspace, "../beside")
	d.link("out", beside)
	d.link("data", d.config.DataDir)
	d.sh("echo x > /tmp/reins-own")
	obstacle := func(action *reinsv1.Action) string {
		resp, err := d.service.FindObstacle(t.Context(), &internalv1.FindObstacleRequest{Authority: d.authority, Actions: []*reinsv1.Action{action}})
		d.must(err)
		return resp.GetObstacle()
	}
	for action, want := range map[*reinsv1.Action]string{
		tool.Write(d.path(".git/config")):           "config and hooks",
		tool.Write(d.path(".git/hooks/pre-commit")): "config and hooks",
		tool.Read(d.path("out/file")):               "leads through a link to " + beside + "/file",
		tool.Read("/tmp/reins-own"):                 "needs no grant",
		tool.Write("/tmp"):                          "needs no grant",
		tool.Read("/sandbox/home/.cache"):           "use a command",
		tool.Write("/dev/null"):                     "device",
		tool.Read("/proc/1/environ"):                "out of reach",
		tool.Host("localhost"):                      "network.allow_private",
		tool.Host("10.2.0.1"):                       "network.allow_private",

		tool.Read(d.path(".git/config")):       "",
		tool.Write(d.workspace):                "",
		tool.Write(d.path(".git")):             "",
		tool.Write(beside):                     "",
		tool.Write("/tmp/reins-for-the-user"):  "",
		tool.Read(os.Getenv("HOME") + "/.aws"): "",
		tool.Host("10.1.0.1"):                  "",
		tool.Host("example.invalid"):           "",
	} {
		if got := obstacle(action); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%v: %q, want %q", action, got, want)
		}
	}
	d.fullAccess()
	if got := obstacle(tool.Write(d.path(".git/config"))); got != "" {
		t.Errorf("with no sandbox: %s", got)
	}
}
