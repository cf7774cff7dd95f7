package model

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

const (
	// rideOut is how long an overload is waited out, and the longest single wait.
	rideOut = 5 * time.Minute
	// usualAttempts is for failures that waiting may not mend.
	usualAttempts = 5

	// The first waits before a retry. A connection comes back sooner than capacity.
	connectionBackoff = 200 * time.Millisecond
	capacityBackoff   = time.Second
	maxBackoff        = 30 * time.Second
)

// outlook is what waiting can do about a failure.
type outlook int

const (
	hopeless outlook = iota
	// doubtful may be chance, or may come from the request itself.
	doubtful
	// outage passes if the server has been seen to work. If not, the address is probably wrong.
	outage
	// overload passes.
	overload
)

// retries decides when one request is sent again.
type retries struct {
	limit    int  // max_attempts, or 0
	answered bool // the server has been seen to work

	attempts, doubts int
	since            time.Time // of the first failure
}

// next returns the wait before another attempt, or completes f and reports false.
func (r *retries) next(f *failure) (wait time.Duration, again bool) {
	if r.attempts++; r.attempts == 1 {
		r.since = time.Now()
	}
	r.answered = r.answered || f.outlook == overload
	switch {
	case f.outlook == hopeless:
		return 0, false
	case f.retryAfter != nil && *f.retryAfter > rideOut:
		f.fix = fmt.Sprintf("It asks for a wait of %v; try again after that.", f.retryAfter.Round(time.Second))
		return 0, false
	case r.limit > 0:
		again = r.attempts < r.limit
	case r.ridesOut(f):
		again = time.Since(r.since) < rideOut
	default:
		r.doubts++
		again = r.doubts < cmp.Or(f.maxAttempts, usualAttempts)
	}
	f.attempts = r.attempts
	if f.retryAfter == nil {
		return backoff(f.backoff, r.attempts), again
	}
	// A server that keeps asking for no wait is not taken at its word for minutes on end.
	return max(*f.retryAfter, backoff(f.backoff, r.attempts-usualAttempts+1)), again
}

func (r *retries) ridesOut(f *failure) bool {
	return f.outlook == overload || f.outlook == outage && r.answered
}

// notice tells the human of the wait that next returned.
func (r *retries) notice(f *failure, wait time.Duration) *reinsv1.Notice {
	bound := ""
	if r.limit > 0 {
		bound = fmt.Sprintf(" of %d", r.limit)
	} else if r.ridesOut(f) {
		bound = fmt.Sprintf("; giving up in about %v", max(rideOut-time.Since(r.since), wait).Round(time.Second))
	}
	return &reinsv1.Notice{
		Text:    fmt.Sprintf("Backend %s. Trying again in %v (attempt %d%s).", f.summary(), wait.Round(100*time.Millisecond), r.attempts+1, bound),
		RetryAt: timestamppb.New(time.Now().Add(wait)),
	}
}

// backoff is the nth wait. It doubles and has jitter, so that sessions that failed
// together do not return together.
func backoff(first time.Duration, n int) time.Duration {
	if n < 1 {
		return 0
	}
	full := min(first<<min(n-1, 10), maxBackoff)
	return full - rand.N(full/4+1)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
