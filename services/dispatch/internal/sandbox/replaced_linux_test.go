package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
)

func TestAHiddenFileThatTheHostReplacesIsNeverBare(t *testing.T) {
	const poll = `ln -s "$PWD/.env" $TMPDIR/link; while :; do
		cat .env a/../a/.env $PWD/plain secrets/key real/settings $TMPDIR/link /proc/self/cwd/.env new/.env
		ln .env hard && cat hard; (cd secrets && cat key); cat open; done 2>/dev/null`
	for name, hide := range map[string]bool{"prohibited": true, "not prohibited": false} {
		for _, access := range []string{"writing", "reading"} {
			t.Run(name+" "+access, func(t *testing.T) {
				r := namespacesRig(t)
				if hide {
					r.hide("**/.env", "plain", "secrets/**")
				}
				if access == "reading" {
					r = r.readOnly()
				}
				save := func() {
					_ = os.Rename(r.path("secrets"), r.path("../old"))
					_ = os.RemoveAll(r.path("../old"))
					for _, name := range []string{".env", "a/.env", "plain", "secrets/key", "real/settings"} {
						r.write(name, "secret\n")
					}
				}
				save()
				r.mkdir("linked")
				if err := os.Symlink("../real/settings", r.path("linked/.env")); err != nil {
					t.Fatal(err)
				}
				out, err := os.Create(r.root + "/out")
				if err != nil {
					t.Fatal(err)
				}
				defer out.Close()
				cmd := bash(poll)
				cmd.Stdout = out
				if _, err := r.pool.Start(r.spec, cmd); err != nil {
					t.Fatal(err)
				}
				for round := range 5 {
					save()
					r.write("new/.env", "secret\n")
					line := fmt.Sprintln("round", round)
					r.write("open", line)
					testkit.Eventually(t, "the job has looked twice", func() bool { return strings.Count(readSmall(out.Name()), line) > 1 })
				}
				if leaked := strings.Contains(readSmall(out.Name()), "secret"); leaked == hide {
					t.Errorf("the job read the text: %v", leaked)
				}
			})
		}
	}
}

func TestAHiddenPathThatDoesNotExistIsOnlyMissing(t *testing.T) {
	r := namespacesRig(t)
	r.hide("**/.env", "secrets/**")
	r.write("secrets/key", "x")
	r.expect("cat .env secrets/key 2>&1 | grep -c 'No such file'; find . && ls secrets", "2\n.\n./secrets")
}

func TestAFolderThatTheHostMovesOutOfSightIsClosedToThoseInIt(t *testing.T) {
	for _, hide := range []bool{true, false} {
		t.Run(fmt.Sprint("prohibited ", hide), func(t *testing.T) {
			r := namespacesRig(t)
			if hide {
				r.hide("secrets/**")
			}
			r.write("folder/key", "secret\n")
			out, err := os.Create(r.root + "/out")
			if err != nil {
				t.Fatal(err)
			}
			defer out.Close()
			cmd := bash(`top=$PWD; cd folder; echo inside; while test -d "$top/folder"; do sleep 0.005; done; cat key; cd /; cat dev/null && echo done`)
			cmd.Stdout = out
			if _, err := r.pool.Start(r.spec, cmd); err != nil {
				t.Fatal(err)
			}
			testkit.Eventually(t, "the job is in the folder", func() bool { return strings.Contains(readSmall(out.Name()), "inside") })
			if err := os.Rename(r.path("folder"), r.path("../old")); err != nil {
				t.Fatal(err)
			}
			testkit.Eventually(t, "the job has looked", func() bool { return strings.Contains(readSmall(out.Name()), "done") })
			if read := strings.Contains(readSmall(out.Name()), "secret"); read == hide {
				t.Errorf("the job read the text: %v", read)
			}
		})
	}
}
