package snowlease

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	mostSequenceLanes = 16_384
	// Forgetting many at once keeps the search for idle lanes from slowing down each new key.
	lanesLeftAfterForgetting = mostSequenceLanes - mostSequenceLanes/16
)

// sequenceLanes has a lane for each key in use.
type sequenceLanes struct {
	sidecar *sidecar
	clock   clock

	mutex sync.RWMutex
	byKey map[string]*lane
}

func (s *sequenceLanes) laneOf(key string) *lane {
	s.mutex.RLock()
	found := s.byKey[key]
	s.mutex.RUnlock()
	if found != nil {
		return found
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if found = s.byKey[key]; found == nil {
		if len(s.byKey) >= mostSequenceLanes {
			s.makeRoom()
		}
		found = newLane(s.sidecar, sequenceScheme(key), s.clock)
		// The key may be a part of a long string, which the map would keep alive.
		s.byKey[strings.Clone(key)] = found
	}
	return found
}

// makeRoom needs the lock.
func (s *sequenceLanes) makeRoom() {
	for _, evenWithStock := range []bool{false, true} {
		for key, lane := range s.byKey {
			if len(s.byKey) <= lanesLeftAfterForgetting {
				return
			}
			if lane.forget(evenWithStock) {
				delete(s.byKey, key)
			}
		}
	}
}

func (s *sequenceLanes) all() []*lane {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	lanes := make([]*lane, 0, len(s.byKey))
	for _, lane := range s.byKey {
		lanes = append(lanes, lane)
	}
	return lanes
}

// sequence is a client's handle to one key.
type sequence struct {
	lanes *sequenceLanes
	key   string
	lane  atomic.Pointer[lane]
}

func (s *sequence) draw(ctx context.Context, wanted demand) outcome {
	for lane := s.lane.Load(); ; {
		if lane != nil {
			if served := lane.draw(ctx, wanted); served.err != errForgotten {
				return served
			}
		}
		lane = s.lanes.laneOf(s.key)
		s.lane.Store(lane)
	}
}

func (s *sequence) Next(ctx context.Context) (string, error) {
	return oneOf(s.draw(ctx, oneValue), value.text)
}

func (s *sequence) NextInt64(ctx context.Context) (int64, error) {
	return oneOf(s.draw(ctx, oneNumber), value.number)
}

func (s *sequence) NextBatch(ctx context.Context, count int) ([]string, error) {
	if err := checkCount(count); err != nil {
		return nil, err
	}
	return manyOf(s.draw(ctx, batchOf(count)), value.text)
}

// brokenSequence is the handle for a bad key or setting.
type brokenSequence struct {
	err error
}

func (s brokenSequence) Next(context.Context) (string, error)             { return "", s.err }
func (s brokenSequence) NextInt64(context.Context) (int64, error)         { return 0, s.err }
func (s brokenSequence) NextBatch(context.Context, int) ([]string, error) { return nil, s.err }
