package snowlease

import (
	"context"
	"fmt"
	"time"
)

const (
	firstPause   = time.Millisecond
	longestPause = 250 * time.Millisecond
	// A problem that is to pass within this time is waited out, even by a call that has less time left.
	shortRetryAfter = 10 * time.Second
)

// failure is what came of one request, when that is not a value.
type failure struct {
	// Either the sidecar stated a problem, or the reply was lost.
	problem *Problem
	lost    error

	mayPass    bool
	retryAfter time.Duration
}

// refuses says whether a call with this deadline should fail at once.
func (f *failure) refuses(deadline time.Time) bool {
	return !f.mayPass || f.retryAfter > max(shortRetryAfter, time.Until(deadline))
}

func (f *failure) hasCode(code string) bool {
	return f != nil && f.problem != nil && f.problem.Code == code
}

// refusal returns a copy, because several callers can share one failure, and each owns its error.
func (f *failure) refusal() *Problem {
	problem := *f.problem
	return &problem
}

// trouble is what a call has met so far.
type trouble struct {
	lastProblem *Problem
	// lost is nil if lastProblem came later.
	lost error
}

func (t *trouble) note(f *failure) {
	t.lost = f.lost
	if f.problem != nil {
		t.lastProblem = f.problem
	}
}

// unavailable is the error of a call whose context has ended.
func (t *trouble) unavailable(ctx context.Context, address string) *Problem {
	problem := Problem{
		Code:   codeUnreachable,
		Detail: "no reply came",
		Remedy: "check that the sidecar runs at that address, and that the call has enough time",
	}
	if t.lost != nil {
		problem.Detail = t.lost.Error()
	}
	lastCause := problem.Detail + "; " + problem.Remedy
	if t.lastProblem != nil {
		problem = *t.lastProblem
		if t.lost == nil {
			lastCause = fmt.Sprintf("%s (%s); %s", problem.Detail, problem.Code, problem.Remedy)
		}
	}
	problem.message = fmt.Sprintf("no ID from snowlease at %s (%v): %s", address, ctx.Err(), lastCause)
	problem.causes = []error{ErrUnavailable, ctx.Err()}
	if cause := context.Cause(ctx); cause != nil && cause != ctx.Err() {
		problem.causes = append(problem.causes, cause)
	}
	if t.lost != nil {
		problem.causes = append(problem.causes, t.lost)
	}
	return &problem
}

// backoff spaces out the attempts at a request.
type backoff struct {
	last time.Duration
}

func (b *backoff) sleep(ctx context.Context) {
	b.last = min(max(2*b.last, firstPause), longestPause)
	timer := time.NewTimer(b.last)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// call is one caller's wait for the sidecar. Its context ends with the client's timeout, at the latest.
type call struct {
	ctx      context.Context
	deadline time.Time
	trouble  trouble
}

func beginCall(ctx context.Context, timeout time.Duration) (*call, context.CancelFunc) {
	if ctx == nil {
		ctx = context.Background()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	deadline, _ := ctx.Deadline()
	return &call{ctx: ctx, deadline: deadline}, cancel
}

// persist asks until it has a reply that read accepts, a refusal, or no more time.
func (c *call) persist(to *sidecar, route string, read reader) *Problem {
	var pause backoff
	for c.ctx.Err() == nil {
		failed := to.ask(c.ctx, route, read)
		if failed == nil {
			return nil
		}
		if failed.refuses(c.deadline) {
			return failed.refusal()
		}
		// A request that the deadline cut short says nothing about the sidecar.
		if c.ctx.Err() == nil {
			c.trouble.note(failed)
			pause.sleep(c.ctx)
		}
	}
	return c.trouble.unavailable(c.ctx, to.address)
}

// checkContext fails a call whose context has ended, also one that would not have had to wait.
func checkContext(ctx context.Context, address string) error {
	if hasEnded(ctx) {
		return new(trouble).unavailable(ctx, address)
	}
	return nil
}

func hasEnded(ctx context.Context) bool {
	if ctx == nil {
		return false
	}
	// Before Go 1.25, Err takes a lock.
	select {
	case <-ctx.Done():
		return true
	default:
		return false
	}
}
