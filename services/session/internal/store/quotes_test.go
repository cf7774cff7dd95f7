package store

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
)

func aDeletedSessionsAuditRecordsKeepDecisionsAndNoWords(t *testing.T, opts Options) {
	s := open(t, opts)
	leases := []Lease{create(t, s, "deleted"), create(t, s, "kept")}
	for _, lease := range leases {
		granted := answer(2, &reinsv1.Answer{Kind: &reinsv1.Answer_Permission{}})
		granted.GetInteractionClosed().Grants = []*reinsv1.HumanGrant{{Action: &reinsv1.Action{Target: &reinsv1.Action_WritePath{WritePath: "/words"}}}}
		all := []*reinsv1.Event{granted}
		for seq := range uint64(rewriteBatch + 1) {
			refused := verdict(3 + seq)
			v := refused.GetToolFinished().GetVerdicts()[0]
			v.Reason, v.WayOut, v.Action = "words", "words", &reinsv1.Action{Target: &reinsv1.Action_Command{Command: "git push words"}}
			all = append(all, refused)
		}
		check(t, s.Append(t.Context(), lease, events(all...)))
	}
	trail := func(id string) string {
		records, _, err := s.AuditRecords(t.Context(), "acme", &reinsv1.ListAuditRecordsRequest{SessionId: id, PageSize: 500})
		check(t, err)
		return fmt.Sprint(records)
	}
	kept := trail("kept")
	check(t, s.Delete(t.Context(), leases[0], nil))
	same(t, trail("kept"), kept)
	same(t, strings.Count(kept, "words"), 3*(rewriteBatch+1)+1)
	left := trail("deleted")
	for text, want := range map[string]int{"words": 0, `"git push"`: rewriteBatch + 1, `"bob"`: 1, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("git push words"))): rewriteBatch + 1} {
		same(t, fmt.Sprint(text, strings.Count(left, text)), fmt.Sprint(text, want))
	}
}

func theFirstVersionsFeedLosesTheLabelsOfDeletedSessions(t *testing.T, opts Options) {
	s := open(t, opts)
	feed, err := s.Feed(t.Context(), "acme", "")
	check(t, err)
	var last Lease
	for i, id := range []string{"kept", "deleted"} {
		summary := idle("acme", id)
		summary.Labels = map[string]string{"of": id}
		last = createAs(t, s, summary)
		data, err := proto.Marshal(summary)
		check(t, err)
		tamper(t, s, `UPDATE changes SET summary = $1, session = '', was = 0 WHERE position = $2`, data, i+1)
	}
	check(t, s.Delete(t.Context(), last, nil))
	s.Erase(t.Context())
	testkit.Eventually(t, "the feed to be rewritten", func() bool { return count(t, s, "changes WHERE session = ''") == 0 })
	changes, err := feed.Next(t.Context())
	check(t, err)
	var labels []string
	for _, change := range changes {
		labels = append(labels, change.GetSession().GetId()+":"+change.GetSession().GetLabels()["of"])
	}
	same(t, labels, []string{"kept:kept", "deleted:", "deleted:"})
}
