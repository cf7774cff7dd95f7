package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/toolchain"
)

// with returns a rig that differs in its spec.
func (r *rig) with(change func(*Spec)) *rig {
	other := *r
	change(&other.spec)
	return &other
}

func (r *rig) readOnly() *rig { return r.with(func(s *Spec) { s.Write, s.Hosts = nil, nil }) }

func (r *rig) inSession(id string) *rig { return r.with(func(s *Spec) { s.Session = id }) }

// serveJob starts a job that answers each connection to a Python address with "job".
func (r *rig) serveJob(name, family, address string) {
	r.t.Helper()
	r.start(fmt.Sprintf(`python3 -c 'import socket
s = socket.socket(socket.%s); s.bind(%s); s.listen(); open("%s", "w")
while True: c = s.accept()[0]; c.send(b"job"); c.close()'`, family, address, name))
	r.await(name)
}

func fetch(host string, port int) string { return fmt.Sprintf("cat </dev/tcp/%s/%d", host, port) }

func answerWith(text string) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = io.WriteString(conn, text)
		_ = conn.Close()
	}
}

func TestASessionHasOneTmpAndOneHomeWhateverTheProfile(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		r.mustRun(`echo tmp > $TMPDIR/f; mkdir -p $TMPDIR/locked/in; chmod 0 $TMPDIR/locked`)
		r.mustRun(`git config --global user.name X`)
		r.endSession()
		const look = `cat $TMPDIR/f 2>/dev/null; git config --global user.name; touch $TMPDIR/new`
		r.expect(look, "tmp\nX")
		r.readOnly().expect(look, "tmp\nX")
		r.with(func(s *Spec) { s.Read = append(s.Read, "/tmp") }).expect(look, "tmp\nX")
		r.inSession("../one").expect(look, "")
		if err := r.pool.Purge(r.spec.Tenant, "one"); err != nil || exists(r.pool.SessionDir(r.spec.Tenant, "one")) {
			t.Errorf("the session's files outlived a purge: %v", err)
		}
		r.expect(look, "")
	})
}

func TestNoWiderCommandRunsWhatAReadOnlyOneLeftInTheHome(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		const plant, look = `git config --global core.fsmonitor 'touch ran #'`, "git config --global core.fsmonitor"
		r.git("init")
		reader := r.readOnly()
		if reader.run(plant); r.tier == config.TierNamespaces { // it stays for the read-only commands
			reader.end()
			reader.expect(look, "touch ran #")
		}
		r.mustRun("git status && test ! -e ran")
		r.mustRun(plant)
		r.mustRun("git status && test -e ran")
	})
}

func TestAReadOnlyCommandSeesWhatAWiderOneHasJustPutInTheHome(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		reader := r.readOnly()
		r.mustRun("mkdir -p ~/.local/lib/site")
		for _, file := range []string{"~/f", "~/.local/lib/site/f"} {
			reader.mustFail("cat " + file)
			for _, text := range []string{"new", "replaced"} {
				r.mustRun(fmt.Sprintf("sleep .02; echo %s > ~/draft; mv ~/draft %s", text, file))
				reader.expect("cat "+file, text)
			}
		}
	})
}

func TestReadOnlyCommandsRunBesideAJobThatNeverRests(t *testing.T) {
	r := namespacesRig(t)
	r.spec.Hosts, r.spec.Proxy = []string{"example.com"}, answerWith("")
	r.start(fmt.Sprintf("touch up; while :; do read </dev/tcp/127.0.0.1/%d; : >~/$((++i)); done", proxyPort))
	r.await("up")
	for range 10 {
		r.readOnly().mustRun("true")
	}
}

func TestOnlyASessionThatMayWriteChangesTheTenantsCaches(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		reader, other := r.inSession("reader").readOnly(), r.inSession("other")
		for _, cache := range toolchain.SharedCaches() {
			r.mustRun("echo shared > ~/" + cache + "/f")
			reader.expect("cat ~/"+cache+"/f", "shared")
			reader.run(`for d in ~/` + cache + ` /sandbox/caches/` + cache + `; do echo x > $d/f; echo x > $d/new; chmod 0 $d/f; done`)
			other.expect("cat ~/"+cache+"/f; ls ~/"+cache+"/ | grep -x new; true", "shared")
		}
		// A compiler can still keep its work, in the session.
		reader.expect(`d=${XDG_CACHE_HOME:-~/.cache}/tool; mkdir $d && echo own > $d/f && cat $d/f`, "own")
		reader.run(`rm -rf ~/.cache/pip/ ~/go/pkg/`)
		r.mustRun("mkdir ~/.cache/tool")
		other.expect("cat ~/.cache/pip/f ~/go/pkg/f; ls ~/.cache/ | grep -x tool; true", "shared\nshared")
	})
}

func TestASessionCannotBreakAnothersSandboxThroughTheCaches(t *testing.T) {
	r := namespacesRig(t)
	r.mustRun(`cd /sandbox/caches && rm -rf .cache go && ln -s ` + r.home + ` .cache && ln -s ` + r.home + ` go`)
	r.inSession("reader").readOnly().expect("echo x > ~/.cache/pip/f && cat ~/.cache/pip/f", "x")
	if exists(filepath.Join(r.home, "pip")) || exists(filepath.Join(r.home, "pkg")) {
		t.Error("the server followed a command's link")
	}
}

func TestAReadOnlyCommandSeesWhatTheSessionHasJustDownloaded(t *testing.T) {
	r := namespacesRig(t)
	r.spec.Hosts, r.spec.Proxy = []string{"example.com"}, answerWith("module")
	r.readOnly().mustFail("cat ~/go/pkg/m")
	r.mustRun(fetch("127.0.0.1", proxyPort) + " > ~/go/pkg/m")
	r.readOnly().expect("cat ~/go/pkg/m", "module")
}

func TestTheCachesOfATenantsFormerHomeAreKept(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		former := filepath.Join(tenantDir(r.cfg.DataDir, r.spec.Tenant), "home")
		for _, name := range []string{".cache/go-build/00/a", "go/pkg/mod/m", ".npm/_cacache/index", ".cargo/registry/cache/c", ".gitconfig"} {
			r.write(filepath.Join(former, name), "1")
		}
		r.readOnly().expect("cd; cat go/pkg/mod/m .npm/_cacache/index .cargo/registry/cache/c .cache/go-build/00/a; test ! -e .gitconfig", "1111")
		if !exists(filepath.Join(former, ".gitconfig")) {
			t.Error("a file that is no cache was deleted")
		}
	})
}

func TestASessionHasOneLoopbackWhateverTheProfile(t *testing.T) {
	r := namespacesRig(t)
	r.withHostToolchains("python3")
	first := r.readOnly()
	first.mustRun("true")
	r.serveJob("up", "AF_INET", `("127.0.0.1", 3000)`)
	first.end() // it made the namespace
	get := fetch("127.0.0.1", 3000)
	r.readOnly().expect(get, "job")
	r.with(func(s *Spec) { s.Read, s.Hosts = []string{"/"}, []string{"example.com"} }).expect(get, "job")

	r.inSession("other").mustFail(get)
	r.with(func(s *Spec) { s.Service = "mcp" }).mustFail(get)
	r.readOnly().mustFail("touch f", "pgrep python3", "grep -v ':.0*$' <(grep ^CapEff /proc/self/status)")
}

func TestAConnectionToTheServerHasTheAuthorityOfItsOwnSandbox(t *testing.T) {
	r := namespacesRig(t)
	r.withHostToolchains("python3")
	narrow := r.readOnly()
	narrow.spec.Proxy = answerWith("narrow")
	r.spec.Hosts, r.spec.Proxy = []string{"example.com"}, answerWith("wide")
	r.spec.HostPorts, r.spec.HostPort = []uint16{543}, func(port uint16, conn net.Conn) { answerWith(fmt.Sprint("host ", port))(conn) }
	r.start("sleep 300")
	proxy := fetch("127.0.0.1", proxyPort)
	r.expect(proxy, "wide")
	narrow.expect(proxy, "narrow")
	r.expect(proxy, "wide")
	for _, host := range []string{"127.0.0.1", "::1", "::ffff:127.0.0.1"} {
		r.expect(fetch(host, 543), "host 543")
		narrow.expect(fetch(host, 543), "")
	}

	// Nor does it help to be gone by the time that the server looks.
	served := make(chan string, 64)
	r.spec.Proxy = func(conn net.Conn) {
		request, _ := io.ReadAll(conn)
		served <- string(request)
	}
	r.mustRun("true")
	narrow.mustRun(fmt.Sprintf("for i in {1..20}; do echo narrow >/dev/tcp/127.0.0.1/%d; done; true", proxyPort))
	r.start(fmt.Sprintf(`python3 -c 'import socket; s = socket.create_connection(("127.0.0.1", %d)); s.send(b"wide"); s.shutdown(1); s.recv(1)'`, proxyPort))
	if got := <-served; got != "wide" {
		t.Errorf("the wider sandbox's proxy served %q", got)
	}

	r.end()
	narrow.mustFail(fetch("127.0.0.1", 543))
}

func TestAHostPortIsServedInBothTiers(t *testing.T) {
	eachTier(t, func(t *testing.T, r *rig) {
		port := r.server()
		r.mustFail(fetch("127.0.0.1", port))
		r.spec.HostPorts, r.spec.HostPort = []uint16{uint16(port)}, func(_ uint16, conn net.Conn) { answerWith("host")(conn) }
		r.expect(fetch("localhost", port), "host")
	})
}

func TestAHostPortThatAJobHasTakenIsNamed(t *testing.T) {
	r := namespacesRig(t)
	r.withHostToolchains("python3")
	r.serveJob("up", "AF_INET", `("0.0.0.0", 3000)`)
	r.with(func(s *Spec) { s.HostPorts = []uint16{3000} }).refuses("port 3000", "stop that job")
	r.expect(fetch("127.0.0.1", 3000), "job")
}

func TestAnAbstractSocketBelongsToItsSandbox(t *testing.T) {
	r := namespacesRig(t)
	if probeLandlock() < abiScopes {
		t.Skip("this kernel's Landlock cannot tell them apart")
	}
	r.withHostToolchains("python3")
	r.serveJob("up", "AF_UNIX", `"\0daemon"`)
	const call = `python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.connect("\0daemon"); print(s.recv(3).decode())'`
	r.expect(call, "job")
	r.readOnly().mustFail(call)
}

func TestTheServerCanDialAJobButNotItself(t *testing.T) {
	r := namespacesRig(t)
	r.withHostToolchains("python3")
	dial := func(tenant string, port uint16) (string, error) {
		conn, err := r.pool.Dial(t.Context(), tenant, r.spec.Session, port)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		text, err := io.ReadAll(conn)
		return string(text), err
	}
	r.spec.Proxy = answerWith("proxy")
	r.serveJob("four", "AF_INET", `("127.0.0.1", 3000)`)
	r.serveJob("six", "AF_INET6", `("::1", 3001)`)
	for _, port := range []uint16{3000, 3001} {
		if text, err := dial(config.LocalTenant, port); text != "job" {
			t.Errorf("port %d: %q, %v", port, text, err)
		}
	}
	for port, want := range map[uint16]string{3002: "port 3002 of the session: connection refused", proxyPort: "Reins itself"} {
		if _, err := dial(config.LocalTenant, port); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("port %d: %v", port, err)
		}
	}
	if _, err := dial("other", 3000); !errors.Is(err, ErrNoLoopback) {
		t.Errorf("another tenant: %v", err)
	}
}

func TestSurvivorsKeepTheirSandboxAndTheirOutput(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig) {
		r.pool.idle = 1
		later, err := os.Create(filepath.Join(r.root, "later"))
		if err != nil {
			t.Fatal(err)
		}
		defer later.Close()
		cmd := bash(`setsid nohup sh -c 'until test -e go; do sleep .01; done; echo late' &`)
		cmd.Later = later
		process, err := r.pool.Start(r.spec, cmd)
		if err != nil || !process.Wait(t.Context()).Survivors {
			t.Fatalf("no survivors: %v", err)
		}
		idle := r.inSession("idle").start("true")
		testkit.Eventually(t, "a sandbox that fell idle later is dropped", func() bool { return idle.box.isGone() })
		r.write("go", "")
		if <-process.Gone(); readSmall(later.Name()) != "late\n" {
			t.Errorf("the later output is %q", readSmall(later.Name()))
		}
		testkit.Eventually(t, "the sandbox is dropped", process.box.isGone)
	})
}

func (b *box) isGone() bool {
	select {
	case <-b.gone:
		return true
	default:
		return false
	}
}
