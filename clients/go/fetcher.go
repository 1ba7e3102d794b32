package snowlease

import (
	"container/list"
	"context"
)

// fetch is the one request that a lane has out, and the pause after it if it fails.
type fetch struct {
	// batch is nil if the request is for a block.
	batch    *waiter
	count    int
	integers bool
	isAhead  bool
	// mayKeep is false if the block is only for those who were waiting when it was asked for.
	mayKeep bool
	sent    instant
	// lastTicket is that of the last caller who was waiting then.
	lastTicket uint64

	ctx    context.Context
	cancel context.CancelFunc
	ended  chan struct{}
}

// startFetcher needs the lock.
func (l *lane) startFetcher() {
	if !l.hasFetcher {
		l.hasFetcher = true
		go l.runFetcher()
	}
}

func (l *lane) runFetcher() {
	var pause backoff
	for f := l.planFetch(); f != nil; f = l.planFetch() {
		if l.makeFetch(f) {
			pause.sleep(f.ctx)
		} else {
			pause = backoff{}
		}
		f.cancel()
		close(f.ended)
	}
}

// planFetch returns the next request. If there is none, the fetcher must end.
func (l *lane) planFetch() *fetch {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := l.stock.clock.now()
	// The block that came while a batch waited for its turn may have enough.
	for batch := first(&l.batches); batch != nil; batch = first(&l.batches) {
		served, ok := l.stock.serve(batch.wanted, now.monotonic)
		if !ok {
			break
		}
		l.release(batch, &served)
	}

	f := &fetch{sent: now, lastTicket: l.lastTicket, mayKeep: l.directCalls == 0}
	switch single, batch := first(&l.singles), first(&l.batches); {
	case batch != nil && (single == nil || batch.ticket < single.ticket):
		f.batch = batch
	case single != nil:
		f.integers = single.wanted.asNumber
	case l.stock.wantsAhead():
		f.isAhead = true
		l.stock.inHand.fetchedAhead = true
	default:
		l.hasFetcher, l.fetch = false, nil
		return nil
	}
	if f.batch == nil {
		f.count = l.stock.sizeRequest(now.monotonic, l.singles.Len())
	}
	// A direct call that is still out may return a value above this block's, so nobody who comes later may have it.
	if !f.mayKeep {
		f.count = 1
	}
	// Callers come and go, so the request needs a limit of its own.
	f.ctx, f.cancel = context.WithTimeout(context.Background(), l.sidecar.timeout)
	f.ended = make(chan struct{})
	l.fetch = f
	return f
}

// makeFetch returns whether a pause must follow.
func (l *lane) makeFetch(f *fetch) bool {
	var received *block
	route, read := l.scheme.blockRequest(f.count, f.integers, &received)
	if f.batch != nil {
		route, read = l.scheme.plainRequest(f.batch.wanted, &received)
	}
	failed := l.sidecar.ask(f.ctx, route, read)

	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch {
	case failed == nil && f.batch != nil:
		l.receiveBatch(f.batch, received)
	case failed == nil:
		l.receiveBlock(f, received)
	case f.ctx.Err() != nil:
		// The request was cut short from this side, which says nothing about the sidecar.
	case f.batch != nil:
		return l.failBatch(f.batch, failed)
	case failed.hasCode(codeNoSuchRoute):
		l.olderSince = l.stock.clock.monotonic()
		l.goDirect(olderSidecar)
	default:
		return l.failSingles(f, failed)
	}
	return false
}

// The rest of this file needs the lock.

func (l *lane) receiveBatch(batch *waiter, received *block) {
	if batch.place != nil {
		// All that the lane holds is lower.
		l.stock.clear()
		served := received.serve(batch.wanted)
		l.release(batch, &served)
	}
}

func (l *lane) receiveBlock(f *fetch, received *block) {
	now := l.stock.clock.monotonic()
	received.sent = f.sent
	isAlive := f.mayKeep && !l.stock.hasEnded(received, now)
	if l.singles.Len() > 0 {
		l.stock.since = now
	}
	for w := first(&l.singles); w != nil && received.left > 0; w = first(&l.singles) {
		if !isAlive && w.ticket > f.lastTicket {
			break
		}
		served := l.stock.serveFrom(received, w.wanted)
		l.release(w, &served)
	}
	if isAlive {
		l.stock.add(received)
	} else {
		l.stock.throwAway(received)
	}
	if received.life == 0 {
		l.goDirect(strict)
	}
}

func (l *lane) goDirect(mode mode) {
	l.mode = mode
	l.stock.clear()
	for _, queue := range []*list.List{&l.singles, &l.batches} {
		for queue.Len() > 0 {
			l.release(first(queue), nil)
		}
	}
}

func (l *lane) failBatch(batch *waiter, failed *failure) (mustPause bool) {
	if batch.place == nil {
		return false
	}
	if failed.refuses(batch.deadline) {
		l.release(batch, &outcome{err: failed.refusal()})
		return false
	}
	// It loses its turn, because a smaller request may succeed meanwhile.
	l.batches.Remove(batch.place)
	l.enqueue(batch)
	l.noteTrouble(failed)
	return true
}

func (l *lane) failSingles(f *fetch, failed *failure) (mustPause bool) {
	for place := l.singles.Front(); place != nil; {
		w := place.Value.(*waiter)
		place = place.Next()
		// A caller who came later, or who wants text, has not been refused yet.
		wasAsked := w.ticket <= f.lastTicket && (w.wanted.asNumber || !f.integers || !failed.hasCode(codeWrongShape))
		if wasAsked && failed.refuses(w.deadline) {
			l.release(w, &outcome{err: failed.refusal()})
		}
	}
	if !failed.mayPass {
		return false
	}
	l.noteTrouble(failed)
	return l.singles.Len() > 0
}

// noteTrouble tells all who wait, also those whose turn may never come, so that a timeout can name its cause.
func (l *lane) noteTrouble(failed *failure) {
	for _, queue := range []*list.List{&l.singles, &l.batches} {
		for place := queue.Front(); place != nil; place = place.Next() {
			place.Value.(*waiter).trouble.note(failed)
		}
	}
}
