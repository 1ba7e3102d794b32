package snowlease

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// mode is how a lane gets its values.
type mode int

const (
	holding mode = iota
	// In the other modes a lane holds nothing, and its callers ask the sidecar side by side.
	blocksOff
	strict
	olderSidecar
)

// An older sidecar may have been replaced by then.
const olderSidecarMemory = time.Minute

// errForgotten tells a sequence's handle to look up its lane again.
var errForgotten = errors.New("the lane was forgotten")

// lane hands out one scheme's values, in order.
//
// Callers who find nothing in stock wait in a queue. A goroutine of the lane's own, the fetcher, asks for them, so that
// no caller's context can end a request that others wait for. It runs only while there is something to ask for.
type lane struct {
	sidecar *sidecar
	scheme  scheme

	mutex sync.Mutex
	stock stock
	// Both hold *waiter, oldest first. While singles is not empty, the stock is.
	singles, batches list.List
	lastTicket       uint64
	hasFetcher       bool
	fetch            *fetch

	mode        mode
	olderSince  time.Duration
	directCalls int
	isForgotten bool
}

// waiter is a call in one of a lane's queues.
type waiter struct {
	*call
	wanted demand
	// ticket orders the waiters of both queues.
	ticket uint64
	// place is nil once it has left its queue.
	place *list.Element
	// done is closed without an outcome if the caller is to ask the sidecar itself.
	done    chan struct{}
	outcome *outcome
}

func newLane(to *sidecar, scheme scheme, clock clock) *lane {
	l := &lane{sidecar: to, scheme: scheme, stock: stock{clock: clock}}
	if !to.blocks {
		l.mode = blocksOff
	}
	return l
}

// takeHeld is the short way for the commonest call: draw gives the same, but copies an outcome at each step.
func (l *lane) takeHeld(ctx context.Context) (taken value, ok bool) {
	if hasEnded(ctx) {
		return value{}, false
	}
	now := l.stock.clock.monotonic()
	l.mutex.Lock()
	if from := l.stock.current(now); from != nil {
		taken, ok = from.take(), true
		l.stock.used++
		if l.stock.wantsAhead() {
			l.startFetcher()
		}
	}
	l.mutex.Unlock()
	return taken, ok
}

func (l *lane) draw(ctx context.Context, wanted demand) outcome {
	if err := checkContext(ctx, l.sidecar.address); err != nil {
		return outcome{err: err}
	}
	now := l.stock.clock.monotonic()
	l.mutex.Lock()
	served, ok := l.serveFromStock(wanted, now)
	l.mutex.Unlock()
	if ok {
		return served
	}

	call, cancel := beginCall(ctx, l.sidecar.timeout)
	defer cancel()
	for {
		if served, ok := l.attempt(call, wanted); ok {
			return served
		}
	}
}

// serveFromStock needs the lock.
func (l *lane) serveFromStock(wanted demand, now time.Duration) (outcome, bool) {
	served, ok := l.stock.serve(wanted, now)
	if ok && l.stock.wantsAhead() {
		l.startFetcher()
	}
	return served, ok
}

// attempt has no outcome if the lane changed its mode meanwhile.
func (l *lane) attempt(call *call, wanted demand) (outcome, bool) {
	l.mutex.Lock()
	now := l.stock.clock.monotonic()
	if l.mode == olderSidecar && now-l.olderSince >= olderSidecarMemory {
		l.mode = holding
	}
	if l.isForgotten {
		l.mutex.Unlock()
		return outcome{err: errForgotten}, true
	}
	if mode := l.mode; mode != holding {
		l.directCalls++
		l.mutex.Unlock()
		return l.callDirectly(call, wanted, mode)
	}
	if served, ok := l.serveFromStock(wanted, now); ok {
		l.mutex.Unlock()
		return served, true
	}
	w := &waiter{call: call, wanted: wanted, done: make(chan struct{})}
	l.enqueue(w)
	l.startFetcher()
	l.mutex.Unlock()
	return l.await(w)
}

func (l *lane) await(w *waiter) (outcome, bool) {
	select {
	case <-w.done:
	case <-w.ctx.Done():
		l.giveUp(w)
	}
	if w.outcome == nil {
		return outcome{}, false
	}
	return *w.outcome, true
}

func (l *lane) giveUp(w *waiter) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if w.place == nil {
		return
	}
	l.release(w, &outcome{err: w.trouble.unavailable(w.ctx, l.sidecar.address)})
	// A request that nobody needs must not keep the lane from the next caller.
	if f := l.fetch; f != nil && (f.batch == w || f.batch == nil && !f.isAhead && l.singles.Len() == 0) {
		f.cancel()
	}
}

func (l *lane) callDirectly(call *call, wanted demand, mode mode) (outcome, bool) {
	var received *block
	asksForBlock := mode == strict && !wanted.isBatch
	route, read := l.scheme.plainRequest(wanted, &received)
	if asksForBlock {
		route, read = l.scheme.blockRequest(1, wanted.asNumber, &received)
	}
	problem := call.persist(l.sidecar, route, read)
	lostRoute := asksForBlock && problem != nil && problem.Code == codeNoSuchRoute

	l.mutex.Lock()
	l.directCalls--
	// Only the fetcher enters a direct mode, because only it knows that no request is out.
	if l.mode == strict && (lostRoute || problem == nil && received.life > 0) {
		l.mode = holding
	}
	l.mutex.Unlock()

	if problem != nil {
		return outcome{err: problem}, !lostRoute
	}
	return received.serve(wanted), true
}

func (l *lane) queueOf(w *waiter) *list.List {
	if w.wanted.isBatch {
		return &l.batches
	}
	return &l.singles
}

// enqueue needs the lock.
func (l *lane) enqueue(w *waiter) {
	l.lastTicket++
	w.ticket = l.lastTicket
	w.place = l.queueOf(w).PushBack(w)
}

// release needs the lock.
func (l *lane) release(w *waiter, with *outcome) {
	l.queueOf(w).Remove(w.place)
	w.place, w.outcome = nil, with
	close(w.done)
}

func first(queue *list.List) *waiter {
	if queue.Len() == 0 {
		return nil
	}
	return queue.Front().Value.(*waiter)
}

// empty drops all that the lane holds or has asked for, but for what a caller waits for.
func (l *lane) empty() {
	l.mutex.Lock()
	l.stock.clear()
	f := l.fetch
	isUnneeded := f != nil && l.singles.Len()+l.batches.Len() == 0
	if f != nil {
		f.mayKeep = false
	}
	l.mutex.Unlock()
	if isUnneeded {
		f.cancel()
		<-f.ended
	}
}

// forget retires an idle lane. A new lane's values are then higher, because none of this one's is on its way.
func (l *lane) forget(evenWithStock bool) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.hasFetcher || l.directCalls > 0 || !evenWithStock && l.stock.current(l.stock.clock.monotonic()) != nil {
		return false
	}
	l.stock.clear()
	l.isForgotten = true
	return true
}
