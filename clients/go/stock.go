package snowlease

import "time"

const (
	largestBlock = 10_000_000
	// A block is a quarter of what was used in this time.
	useSpan = 100 * time.Millisecond
	// Below this size, a caller's wait for the next block costs less than the values that might be thrown away.
	leastToFetchAhead = 64
)

// stock is the blocks that a lane holds, and the size of the next. It does no I/O, and its lane's lock guards it.
type stock struct {
	clock        clock
	inHand, next *block

	recent    float64
	used      int
	threwAway bool
	// since is when the last request was sent or, if a caller waited for it, when its reply came.
	since time.Duration
}

// current returns the block to take from, or nil. It throws away those whose life has ended.
func (s *stock) current(now time.Duration) *block {
	for s.inHand != nil && (s.inHand.left == 0 || s.hasEnded(s.inHand, now)) {
		s.throwAway(s.inHand)
		s.inHand, s.next = s.next, nil
	}
	return s.inHand
}

func (s *stock) hasEnded(b *block, now time.Duration) bool {
	// The monotonic clock stands still while a machine sleeps.
	return now-b.sent.monotonic >= b.life || b.dated && s.clock.wall()-b.sent.wall >= b.life
}

// serve answers a call from the block in hand, if that has enough.
func (s *stock) serve(wanted demand, now time.Duration) (outcome, bool) {
	from := s.current(now)
	if from == nil || from.left < wanted.count {
		return outcome{}, false
	}
	return s.serveFrom(from, wanted), true
}

func (s *stock) serveFrom(from *block, wanted demand) outcome {
	served := from.serve(wanted)
	if served.err == nil {
		s.used += wanted.count
	}
	return served
}

// add puts a block behind the one in hand. No other may be there.
func (s *stock) add(b *block) {
	if s.inHand == nil {
		s.inHand = b
	} else {
		s.next = b
	}
}

func (s *stock) throwAway(b *block) {
	if b != nil && b.left > 0 {
		s.threwAway = true
	}
}

func (s *stock) clear() {
	s.throwAway(s.inHand)
	s.throwAway(s.next)
	s.inHand, s.next = nil, nil
}

func (s *stock) wantsAhead() bool {
	b := s.inHand
	return b != nil && s.next == nil && !b.fetchedAhead && b.size >= leastToFetchAhead && b.left <= b.size/2
}

// sizeRequest notes that a block is asked for now, and returns its count.
func (s *stock) sizeRequest(now time.Duration, waiting int) int {
	if elapsed := now - s.since; s.threwAway || elapsed >= useSpan {
		s.recent = 0
	} else {
		s.recent = s.recent*(1-float64(elapsed)/float64(useSpan)) + float64(s.used)
	}
	s.used, s.threwAway, s.since = 0, false, now
	return min(max(1, waiting, int(s.recent/4)), largestBlock)
}
