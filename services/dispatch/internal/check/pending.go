package check

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// Pending holds a session's lines whose checks may outlast their calls.
type Pending struct {
	mu    sync.Mutex
	lines []*line // the oldest first

	series, serial uint64 // as in the last Check that was told
}

type line struct {
	watch     *Watch
	callID    string
	ranOn     func() (fingerprint uint64, tree string)
	told      map[string]reinsv1.CheckStatus // by label
	overtaken map[string]bool                // labels of which a later line has told
}

// Add returns what is known of a line's checks as its call ends, and keeps the line if there is more to come.
func (p *Pending) Add(watch *Watch, callID string, ranOn func() (uint64, string)) []*reinsv1.Check {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines = append(p.lines, &line{watch, callID, ranOn, map[string]reinsv1.CheckStatus{}, map[string]bool{}})
	return p.tell(len(p.lines)-1, false)
}

// News returns the checks that have started or ended since they were last told.
// With peek, the next call returns them again.
func (p *Pending) News(peek bool) (news []*reinsv1.Check) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range slices.Clone(p.lines) {
		news = append(news, p.tell(slices.Index(p.lines, l), peek)...)
	}
	return news
}

func (p *Pending) tell(i int, peek bool) (news []*reinsv1.Check) {
	l := p.lines[i]
	checks, final := l.watch.results()
	for _, c := range checks {
		if l.overtaken[c.GetCommand()] || l.told[c.GetCommand()] == c.GetStatus() {
			continue
		}
		c.CallId, news = l.callID, append(news, c)
		c.Fingerprint, c.Tree = l.ranOn()
		p.series, p.serial = cmp.Or(p.series, rand.Uint64()), p.serial+1
		c.Series, c.Serial = p.series, p.serial
		if !peek {
			l.told[c.GetCommand()] = c.GetStatus()
			for _, earlier := range p.lines[:i] {
				earlier.overtaken[c.GetCommand()] = true
			}
		}
	}
	if final && !peek {
		p.lines = slices.Delete(p.lines, i, i+1)
	}
	return news
}
