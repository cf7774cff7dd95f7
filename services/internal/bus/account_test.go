package bus_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestAnAccountMayRequireAndLimitTheSizeOfAStream(t *testing.T) {
	t.Parallel()
	for _, limits := range []string{
		"max_bytes_required: true",
		"max_bytes_required: true, disk_max_stream_bytes: 1MB",
		"max_bytes_required: true, max_file: 500KB",
		"max_file: 2MB, max_mem: 0, max_streams: 1, max_consumers: 1, max_ack_pending: 100",
	} {
		t.Run(limits, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			file := filepath.Join(dir, "nats.conf")
			must(t, os.WriteFile(file, fmt.Appendf(nil, `listen: "127.0.0.1:-1"
jetstream { store_dir: %q }
accounts { team { jetstream { %s }, users: [{ user: reins, password: dummy }] } }
no_auth_user: reins`, dir, limits), 0o600))
			options, err := server.ProcessConfigFile(file)
			must(t, err)
			options.NoLog, options.NoSigs = true, true
			s, err := server.NewServer(options)
			must(t, err)
			s.Start()
			t.Cleanup(s.Shutdown)
			if !s.ReadyForConnections(patience) {
				t.Fatal("NATS did not start")
			}
			b := external(t, fmt.Sprint("nats://reins:dummy@", s.Addr()), "unused")
			publish(t, b, "a")
			await(t, consume(t, b, nil), "a")
		})
	}
}
