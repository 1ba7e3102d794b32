package snowlease

import "time"

// clock has the two clocks apart, because most calls need only the first, and time.Now reads both.
type clock struct {
	monotonic func() time.Duration
	wall      func() time.Duration
}

var programStart = time.Now()

var systemClock = clock{
	monotonic: func() time.Duration { return time.Since(programStart) },
	wall:      func() time.Duration { return time.Duration(time.Now().UnixNano()) },
}

type instant struct {
	monotonic, wall time.Duration
}

func (c clock) now() instant {
	return instant{c.monotonic(), c.wall()}
}
