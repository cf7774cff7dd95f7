package dispatch_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
)

func (d *desk) sh(line string) string {
	d.t.Helper()
	return strings.TrimSpace(strings.TrimSuffix(d.ok("run_command", fields{"command": line}), "[exit code 0]"))
}

// grant adds a human's grant to the turn that is running.
func (d *desk) grant(action *reinsv1.Action) {
	live := d.authority.GetLive()
	live.Version++
	live.HumanGrants = append(live.HumanGrants, &reinsv1.HumanGrant{Id: action.String(), Action: action})
}

func readPath(path string) *reinsv1.Action {
	return &reinsv1.Action{Target: &reinsv1.Action_ReadPath{ReadPath: path}}
}

func TestTheFileToolsSeeTheSessionsTmp(t *testing.T) {
	t.Parallel()
	for _, tier := range []config.Tier{config.TierNamespaces, config.TierLandlock} {
		d := newDesk(t, "sandbox.tier = '"+string(tier)+"'")
		d.needs(tier)
		tmp := d.sh(`cd $TMPDIR; mkdir reins-logs; echo first > reins-logs/x.log; ln -s $TMPDIR/reins-logs/x.log reins-link; echo $TMPDIR`)
		log := tmp + "/reins-logs/x.log"
		d.shows("read_file", fields{"path": log}, "1\tfirst")
		d.shows("read_file", fields{"path": tmp + "/reins-link"}, "1\tfirst")
		d.shows("list_dir", fields{"path": tmp + "/reins-logs"}, "x.log\t6")
		d.shows("find_files", fields{"path": tmp, "pattern": "*.log"}, log)
		if out := d.ok("grep", fields{"path": tmp, "pattern": "first"}); !strings.HasPrefix(out, log) {
			t.Errorf("grep: %s", out)
		}
		edit := d.call("edit_file", fields{"path": log, "old_text": "first", "new_text": "second"})
		if len(edit.GetChanges()) > 0 {
			t.Errorf("a temporary file is listed as a change: %v", edit)
		}
		d.ok("write_file", fields{"path": tmp + "/reins-new/script", "content": "third"})
		d.ok("delete_file", fields{"path": tmp + "/reins-link"})
		if out := d.sh("cd $TMPDIR; test ! -L reins-link && cat reins-logs/x.log reins-new/script"); out != "second\nthird" || d.has("/tmp/reins-new") {
			t.Errorf("a command sees %q", out)
		}
		d.refused("delete_file", fields{"path": tmp}, "cannot be deleted")
		d.refused("read_file", fields{"path": tmp + "/reins-none"}, "does not exist")

		d.grant(readPath("/tmp"))
		d.grant(readPath("/tmp/reins-logs/x.log"))
		d.shows("read_file", fields{"path": log}, "1\tsecond")
		d.turn(&reinsv1.Controls{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY})
		d.shows("read_file", fields{"path": log}, "1\tsecond")
		d.refused("write_file", fields{"path": log, "content": ""}, "read-only")
		d.turn(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{"/tmp/*/x.log"}}})
		d.refused("read_file", fields{"path": log}, "prohibit")
	}
}

func TestALinkInTheWorkspaceLeadsToTheSessionsTmp(t *testing.T) {
	t.Parallel()
	for _, tier := range []config.Tier{config.TierNamespaces, config.TierLandlock} {
		d := newDesk(t, "sandbox.tier = '"+string(tier)+"'")
		d.needs(tier)
		d.sh(`logs=$TMPDIR/reins-logs; mkdir $logs; echo first > $logs/x.log; ln -s /etc/passwd $logs/out; ln -s $logs logs; ln -s $logs/x.log last`)
		d.shows("read_file", fields{"path": "last"}, "1\tfirst")
		d.shows("list_dir", fields{"path": "logs"}, "out -> /etc/passwd\nx.log\t6")
		d.ok("edit_file", fields{"path": "logs/x.log", "old_text": "first", "new_text": "second"})
		d.refused("read_file", fields{"path": "logs/out"}, "")
		d.ok("delete_file", fields{"path": "logs"})
		if out := d.sh("test ! -L logs && cat last"); out != "second" {
			t.Errorf("a command sees %q", out)
		}
		d.turn(&reinsv1.Controls{Prohibitions: &reinsv1.Prohibitions{Paths: []string{"last"}}})
		d.refused("read_file", fields{"path": "last"}, "prohibit")
	}
}

func TestTheSessionsTmpLeadsNowhereElse(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.needs(config.TierNamespaces)
	hosts, err := os.MkdirTemp("/tmp", "reins")
	d.must(err)
	defer os.RemoveAll(hosts)
	file := filepath.Join(hosts, "file")
	d.write(file, "host")
	d.refused("read_file", fields{"path": file}, "covers only the workspace")
	d.refused("write_file", fields{"path": file, "content": "x"}, "covers only the workspace")

	d.sh("cd /tmp; ln -s /etc/passwd reins-out; ln -s .. reins-up; ln -s " + file + " reins-host; ln -s " + d.config.DataDir + " reins-data")
	for _, path := range []string{"/tmp/reins-out", "/tmp/reins-up/etc/passwd"} {
		d.refused("read_file", fields{"path": path}, "leads through a link to /etc/passwd")
		d.refused("write_file", fields{"path": path, "content": "x"}, "leads through a link")
	}
	d.refused("read_file", fields{"path": "/tmp/reins-host"}, "does not exist")
	d.refused("list_dir", fields{"path": "/tmp/reins-data/sandbox"}, "")

	// A granted folder leaves its mount point in the session's /tmp, and is still the host's.
	d.grant(readPath(hosts))
	if out := d.sh("cat " + file); out != "host" {
		t.Errorf("a command read %q", out)
	}
	d.shows("read_file", fields{"path": file}, "1\thost")
	d.refused("write_file", fields{"path": file, "content": "x"}, "covers only the workspace")
	d.holds(file, "host")
}
