package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/internal/testkit"
)

// StartPooler runs PgBouncer in session mode, with its other settings as they come. It
// returns a function that gives the URL which leads through it to one of the server's databases.
func (s *Server) StartPooler(t testing.TB) (through func(database string) string) {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		// Debian keeps it off an ordinary user's PATH.
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			testkit.Missing(t, "PgBouncer")
		}
	}
	const port = "6432"
	settings := fmt.Sprintf("[databases]\n* = host=%s port=%s user=%s\n[pgbouncer]\nunix_socket_dir = %[1]s\nlisten_port = %[4]s\nauth_type = any\npool_mode = session\n",
		s.dir, s.port, superuser, port)
	check(t, os.WriteFile(filepath.Join(s.dir, "pgbouncer.ini"), []byte(settings), 0o644))
	pooler := s.command("/bin/sh", "-c", `"$@" >pgbouncer.log 2>&1 & read _; kill -KILL $!; wait`, "sh", program, "pgbouncer.ini")
	input, err := pooler.StdinPipe()
	check(t, err)
	check(t, pooler.Start())
	t.Cleanup(func() {
		input.Close()
		_ = pooler.Wait()
	})

	through = func(database string) string { return strings.Replace(database, "port="+s.port, "port="+port, 1) }
	testkit.Eventually(t, "PgBouncer to answer", func() bool { return execute(through(s.url("postgres")), "SELECT") == nil })
	return through
}
