package tests

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const mebibyte = 1 << 20

// sharesEnv has a model that runs each prompt as a command, or as "TOOL JSON", and then ends its turn.
func sharesEnv(t *testing.T, config string) *harness.Env {
	return harness.NewFunc(t, config, func(r *providertest.Request) providertest.Reply {
		_, prompt, asked := strings.Cut(r.LastUser(), "do: ")
		if r.Step() > 0 || !asked {
			return providertest.Say("Done.")
		}
		if tool, arguments, isTool := strings.Cut(prompt, " {"); isTool && strings.HasSuffix(tool, "_file") {
			return providertest.Use(tool, "{"+arguments)
		}
		return providertest.Run(prompt)
	})
}

// A team is a tenant's client, with a session on a workspace of its own.
type team struct {
	*harness.Client
	t         *testing.T
	workspace string
	session   *harness.Session
}

func newTeam(t *testing.T, srv *harness.Server, tenant string) *team {
	t.Helper()
	return (&team{Client: srv.As(tenant, reinsv1.Role_ROLE_ADMIN), t: t}).another()
}

func (m *team) another() *team {
	m.t.Helper()
	other := &team{Client: m.Client, t: m.t, workspace: m.NewWorkspace()}
	other.session = m.NewSession(&reinsv1.SessionOptions{Workspace: other.workspace})
	return other
}

// do has the model make one call, which must end in this way and say these things.
func (m *team) do(call string, status reinsv1.CallStatus, texts ...string) harness.Events {
	m.t.Helper()
	turn := m.session.Send("do: " + call)
	turn.WantOutcome(m.t, reinsv1.Outcome_OUTCOME_COMPLETED)
	harness.Contains(m.t, turn.WantCalls(m.t, status)[0].GetOutput(), texts...)
	return turn
}

// works runs a turn that writes a file, and requires facts that are complete and a change that can be undone.
func (m *team) works() {
	m.t.Helper()
	name := rand.Text()
	facts := m.do("seq 2000 > "+name+" && seq 2000 > /tmp/"+name, harness.OK).Result().GetFacts()
	listed := slices.ContainsFunc(facts.GetFilesChanged(), func(c *reinsv1.FileChange) bool { return c.GetPath() == name && !c.GetNotRestorable() })
	if !listed || facts.GetFilesIncomplete() {
		m.t.Fatalf("the facts lack %s, or are incomplete: %v", name, facts)
	}
}

func (m *team) finding(name string) *reinsv1.Finding {
	m.t.Helper()
	walls := harness.Call(m.t, m.Sessions.CheckHealth, &reinsv1.CheckHealthRequest{}).GetSandbox().GetWalls()
	i := slices.IndexFunc(walls, func(f *reinsv1.Finding) bool { return f.GetName() == name })
	if i < 0 {
		m.t.Fatalf("the doctor says nothing of %s: %v", name, walls)
	}
	return walls[i]
}

// onSmallDisk puts the data folder on a tmpfs in a mount namespace of the test's own, and returns a
// function that says how much of it is free.
func onSmallDisk(t *testing.T, env *harness.Env, mebibytes int) (free func() int64) {
	t.Helper()
	unshare, enter := []string{"--mount"}, []string{"--mount"}
	if os.Geteuid() != 0 {
		unshare, enter = append(unshare, "--user", "--map-root-user"), append(enter, "--user", "--preserve-credentials")
	}
	script := fmt.Sprintf(`mount -t tmpfs -o size=%dm,mode=700 small "$0" && echo && read x`, mebibytes)
	holder := exec.Command(harness.Program(t, "unshare"), append(unshare, "sh", "-c", script, env.DataDir.Path)...)
	hold, err := holder.StdinPipe()
	harness.Must(t, err)
	mounted, err := holder.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, holder.Start())
	t.Cleanup(func() { _, _ = hold.Close(), holder.Wait() })
	if _, err := bufio.NewReader(mounted).ReadByte(); err != nil {
		testkit.Missing(t, "a mount namespace")
	}
	pid := strconv.Itoa(holder.Process.Pid)
	env.Launcher = slices.Concat(env.Launcher, []string{harness.Program(t, "nsenter"), "--target", pid}, enter)
	env.DataDir = harness.DirAt(t, "/proc/"+pid+"/root"+env.DataDir.Path)
	return func() int64 {
		var disk unix.Statfs_t
		harness.Must(t, unix.Statfs(env.DataDir.Path, &disk))
		return int64(disk.Bavail) * disk.Bsize
	}
}

// inOwnCgroups starts the Env's processes in new version 1 cgroups beneath the test's, with a limit
// on their memory, and returns the folders by controller. It returns nil if this user can make none.
func inOwnCgroups(t *testing.T, env *harness.Env, mebibytes int) map[string]string {
	t.Helper()
	folders, script := map[string]string{}, ""
	for _, controller := range []string{"cpu", "memory"} {
		own := harness.OwnCgroup(controller)
		folder := filepath.Join(own, "reins-test-"+rand.Text())
		if own == "" || os.Mkdir(folder, 0o755) != nil {
			return nil
		}
		t.Cleanup(func() { harness.RemoveCgroup(folder) })
		folders[controller], script = folder, script+"echo $$ > "+folder+"/cgroup.procs && "
	}
	harness.Must(t, os.WriteFile(folders["memory"]+"/memory.limit_in_bytes", fmt.Append(nil, mebibytes*mebibyte), 0))
	env.Launcher = append([]string{"sh", "-c", script + `exec "$@"`, "sh"}, env.Launcher...)
	return folders
}

// withAndWithoutCgroups runs a test both ways, and gives it the start of a [limits] table. Where no
// cgroup can be made, both take the fallback.
func withAndWithoutCgroups(t *testing.T, test func(t *testing.T, limits string)) {
	t.Parallel()
	for name, allowed := range map[string]bool{"cgroups": true, "polling": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fmt.Sprintf("[limits]\ncgroups = %v\n", allowed))
		})
	}
}
