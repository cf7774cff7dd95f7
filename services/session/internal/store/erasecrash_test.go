package store

import (
	"bufio"
	"bytes"
	"database/sql"
	flags "flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reins/reins/internal/testkit"
)

var (
	eraseRounds = flags.Int("erase-rounds", 1, "how often the erasing processes are killed, for each layout of the file")
	churnDir    = flags.String("churn", "", "the data folder in which this process writes, deletes and erases until it is killed")
	churnSeed   = flags.Uint64("churn-seed", 0, "sets this process's sessions apart from those of the others")
)

// churnText is an event's text, from a few bytes to several overflow pages.
func churnText(id string, seq int) string {
	return strings.Repeat("<"+id+">", []int{1, 2, 5, 9, 30, 70, 200, 450, 3, 12, 9000}[(seq*7+int(id[len(id)-1]))%11]) + fmt.Sprint(seq)
}

// churn prints each session's length once it is stored.
func churn(t *testing.T) {
	s, random := open(t, Options{Dir: *churnDir}), rand.New(rand.NewPCG(*churnSeed, 1))
	var live []Lease
	lengths := map[string]int{}
	for made := 0; ; {
		for ; len(live) < 12; made++ {
			summary := idle("acme", fmt.Sprintf("churn%d-%d", *churnSeed, made))
			summary.Title = "<" + summary.Id + ">"
			live, lengths[summary.Id] = append(live, createAs(t, s, summary)), 1
		}
		w := &write{tenant: "acme"}
		for range 60 {
			lease := live[random.IntN(len(live))]
			lengths[lease.Session]++
			check(t, s.addBatch(w, lease, events(notice(uint64(lengths[lease.Session]), churnText(lease.Session, lengths[lease.Session])))))
		}
		check(t, s.apply(t.Context(), w))
		for _, lease := range live {
			fmt.Println(lease.Session, lengths[lease.Session])
		}
		i := random.IntN(len(live))
		check(t, s.Delete(t.Context(), live[i], nil))
		live = append(live[:i], live[i+1:]...)
		s.Erase(t.Context())
	}
}

func TestErasingBesideAnotherProcessAndUnderKillsHarmsNothing(t *testing.T) {
	if *churnDir != "" {
		churn(t)
	}
	t.Parallel()
	name := t.Name()
	for _, layout := range []string{"page_size = 4096", "page_size = 512", "page_size = 65536", "auto_vacuum = FULL"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			dir, stored := t.TempDir(), map[string]int{}
			check(t, open(t, Options{Dir: dir}).Close())
			raw, err := connectSQLite(filepath.Join(dir, databaseFile), "journal_mode(DELETE)")
			check(t, err)
			_, err = raw.Exec("PRAGMA " + layout + "; VACUUM")
			check(t, err)
			check(t, raw.Close())
			for round := range *eraseRounds {
				churnAndKill(t, name, dir, round, stored)
				s := open(t, Options{Dir: dir})
				testkit.Eventually(t, "the erasure", func() bool { return count(t, s, "remains")+count(t, s, "erasures") == 0 })
				wantWhole(t, s, stored)
				data := onDisk(t, dir)
				if !strings.HasPrefix(layout, "auto_vacuum") {
					wantNoneDeleted(t, s, data)
				}
				check(t, s.Close())
			}
		})
	}
}

// churnAndKill runs two processes, and kills each at some moment after its first few deletions.
func churnAndKill(t *testing.T, test, dir string, round int, stored map[string]int) {
	var outputs []*bufio.Scanner
	var children []*exec.Cmd
	for i := range 2 {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+test+"$", "-churn="+dir, fmt.Sprint("-churn-seed=", 2*round+i))
		out, err := child.StdoutPipe()
		check(t, err)
		check(t, child.Start())
		outputs, children = append(outputs, bufio.NewScanner(out)), append(children, child)
	}
	random := rand.New(rand.NewPCG(uint64(round), 2))
	for i, lines := range outputs {
		for n := 0; lines.Scan(); n++ {
			var id string
			var length int
			if _, err := fmt.Sscan(lines.Text(), &id, &length); err != nil {
				t.Errorf("a process says %s", lines.Text())
			}
			if stored[id] = length; n == 50 {
				time.AfterFunc(time.Duration(random.IntN(100))*time.Millisecond, func() { _ = children[i].Process.Kill() })
			}
		}
		_ = children[i].Wait() // It was killed.
	}
}

func wantWhole(t *testing.T, s *Store, stored map[string]int) {
	var verdict string
	check(t, s.db.reader().QueryRow(`PRAGMA integrity_check`).Scan(&verdict))
	same(t, verdict, "ok")
	for id, length := range stored {
		deleted, _, err := s.Deleted(t.Context(), "acme", id)
		if check(t, err); deleted {
			delete(stored, id)
			continue
		}
		all := texts(t, s, id)
		if len(all) < length {
			t.Fatalf("%s has %d of its %d events", id, len(all), length)
		}
		for i, text := range all[1:] {
			if text != churnText(id, i+2) {
				t.Fatalf("event %d of %s has changed", i+2, id)
			}
		}
	}
}

func wantNoneDeleted(t *testing.T, s *Store, data []byte) {
	live := map[string]bool{}
	check(t, s.each(t.Context(), `SELECT id FROM sessions`, nil, func(rows *sql.Rows) error {
		var id string
		err := rows.Scan(&id)
		live[id] = true
		return err
	}))
	isID := regexp.MustCompile(`^churn\d+-\d+$`)
	for piece := range bytes.SplitSeq(data, []byte("<")) {
		if id, _, whole := bytes.Cut(piece, []byte(">")); whole && !live[string(id)] && isID.Match(id) && count(t, s, "tombstones WHERE id = '"+string(id)+"'") > 0 {
			t.Fatalf("the files still have words of %s", id)
		}
	}
}
