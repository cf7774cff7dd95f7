// Package pgtest starts a real PostgreSQL server for a test, from the binaries
// that are installed.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/reins/reins/internal/testkit"
)

const (
	superuser = "reins"
	// nobody runs the server for root, whom PostgreSQL refuses.
	nobody = 65534
	// The shell ends the server when its input closes, so that it goes even if the test is killed.
	supervised = `"$@" >log 2>&1 & read _; kill -QUIT $!; kill -CONT $!; wait`
)

// Server listens on a Unix socket in a private folder.
type Server struct {
	dir string
	// port names the socket, and is open on the addresses too.
	port, addresses string
	attr            *syscall.SysProcAttr
	// stop is nil while the server is down.
	stop   func()
	frozen []int
}

// Start runs a server until the test ends. Where PostgreSQL is not installed it
// skips the test, or fails it if CI is "true".
func Start(t testing.TB) *Server {
	t.Helper()
	return start(t, "5432", "")
}

// StartOnLoopback is Start for a server that also takes the user "reins" on a TCP port of 127.0.0.1.
func StartOnLoopback(t testing.TB, port string) *Server {
	t.Helper()
	return start(t, port, "127.0.0.1")
}

func start(t testing.TB, port, addresses string) *Server {
	t.Helper()
	bin := binaries()
	if bin == "" {
		testkit.Missing(t, "PostgreSQL")
	}

	// Not t.TempDir: its path may be too long for a socket, and closed to nobody.
	dir, err := os.MkdirTemp("/tmp", "reins-pg-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := &Server{dir: dir, port: port, addresses: addresses, attr: &syscall.SysProcAttr{}}
	if os.Geteuid() == 0 {
		check(t, os.Chown(dir, nobody, nobody))
		s.attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if out, err := s.command(filepath.Join(bin, "initdb"), "-D", "data", "-U", superuser, "-A", "trust", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	t.Cleanup(s.Stop)
	s.Resume(t)
	return s
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.SysProcAttr, cmd.Env = s.dir, s.attr, []string{"PATH=/usr/bin:/bin", "LC_ALL=C"}
	return cmd
}

// Resume ends a Stop or a Freeze, and waits until the server answers.
func (s *Server) Resume(t testing.TB) {
	t.Helper()
	if s.thaw(); s.stop == nil {
		server := s.command("/bin/sh", "-c", supervised, "sh", filepath.Join(binaries(), "postgres"), "-D", "data", "-k", s.dir,
			"-p", s.port, "-c", "listen_addresses="+s.addresses, "-c", "max_connections=400")
		input, err := server.StdinPipe()
		check(t, err)
		check(t, server.Start())
		s.stop = func() {
			input.Close()
			_ = server.Wait()
		}
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := execute(s.url("postgres"), "SELECT"); err == nil {
			return
		} else if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			t.Fatalf("PostgreSQL did not start: %v\n%s", err, log)
		}
	}
}

// Stop ends the server at once. Its connections break, and new ones are refused.
func (s *Server) Stop() {
	if s.thaw(); s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Freeze stops the server's processes with SIGSTOP. Its connections stay open, and get no answer.
func (s *Server) Freeze(t testing.TB) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), s.url("postgres"))
	check(t, err)
	defer conn.Close(t.Context())
	freeze := func(pid int) {
		if syscall.Kill(pid, syscall.SIGSTOP) == nil {
			s.frozen = append(s.frozen, pid)
		}
	}
	// The first process goes first, since it starts the others.
	file, err := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
	check(t, err)
	first, err := strconv.Atoi(strings.Fields(string(file))[0])
	check(t, err)
	freeze(first)
	var others []int
	check(t, conn.QueryRow(t.Context(), "SELECT array_agg(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid()").Scan(&others))
	for _, pid := range others {
		freeze(pid)
	}
}

func (s *Server) thaw() {
	for _, pid := range s.frozen {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	s.frozen = nil
}

// Database creates an empty database, and returns its URL.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	check(t, execute(s.url("postgres"), "CREATE DATABASE "+name+" TEMPLATE template0"))
	return s.url(name)
}

// Dump returns a database's tables and rows as SQL that Exec can run.
func Dump(t testing.TB, database string) string {
	t.Helper()
	out, err := exec.Command(filepath.Join(binaries(), "pg_dump"), "--inserts", "--no-owner", "--no-privileges", database).Output()
	check(t, err)
	// Lines that start with a backslash are for psql alone.
	return regexp.MustCompile(`(?m)^\\.*\n`).ReplaceAllString(string(out), "")
}

// Exec runs statements in the database at a URL.
func Exec(t testing.TB, database, sql string) {
	t.Helper()
	check(t, execute(database, sql))
}

func (s *Server) url(database string) string {
	return "postgres:///" + database + "?" + url.Values{"host": {s.dir}, "port": {s.port}, "user": {superuser}, "sslmode": {"disable"}}.Encode()
}

func execute(database, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// binaries returns the folder that holds the server's programs, or "".
func binaries() string {
	// Debian keeps them off the PATH.
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path)
	}
	return ""
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
