package command

import (
	"slices"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxKeptPageBytes = 1 << 20
	maxNoticeBytes   = 200
)

// EndJob stops a job for a client. It returns the job's command line, or "" if it had already ended.
func EndJob(session *tool.Session, id int) (string, error) {
	j := tool.State[jobs](session).find(id)
	switch {
	case j == nil || j.ended == nil:
		return "", fault.New(fault.NotFound, "the session has no job %d", id)
	case !j.running():
		return "", nil
	}
	j.stop()
	return clip.Head(j.line, maxNoticeBytes), nil
}

// ReadKept returns a page of a call's output for a client. The model's place in that output stays where it is.
func ReadKept(session *tool.Session, callID string, offset uint64) (*reinsv1.ReadCommandOutputResponse, error) {
	j := tool.State[jobs](session).ofCall(callID)
	if j == nil {
		return nil, fault.New(fault.NotFound, "no output of that call is kept: only that of jobs and of the last %d long commands is, until a restart", maxEndedJobs)
	}
	size := j.output.size()
	text, start := j.output.next(int64(min(offset, uint64(size))), maxKeptPageBytes)
	// A page always moves on.
	if whole := clip.Whole(text); whole != "" {
		text = whole
	}
	next := start + int64(len(text))
	return &reinsv1.ReadCommandOutputResponse{Text: toolspec.Valid(text), Offset: uint64(start), NextOffset: uint64(next), Size: uint64(max(size, next))}, nil
}

// ofCall returns the latest, since a later conversation may use a call's id again.
func (s *jobs) ofCall(id string) *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range slices.Backward(s.kept) {
		if j.callID == id {
			return j
		}
	}
	return nil
}
