package snowlease

import (
	"context"
	"fmt"
	"math"
	"net/http"
)

const (
	highestSequenceValue = 9e18
	mostSerialDigits     = 18
)

// FakeSequence describes one of a [Fake]'s sequences.
type FakeSequence struct {
	// Start is the first count. 0 means 1.
	Start int64
	// Prefix goes before the count. For a dated serial, include the date: SO20261225.
	Prefix string
	// Digits pads the count with zeros. A count that needs more is refused as sequence-exhausted.
	Digits int
}

type fakeCount struct {
	FakeSequence
	next, highest int64
}

func newFakeCount(described FakeSequence) *fakeCount {
	count := &fakeCount{FakeSequence: described, next: max(described.Start, 1), highest: highestSequenceValue}
	if described.Digits > 0 {
		count.highest = int64(math.Pow10(described.Digits)) - 1
	}
	return count
}

// SetSequence starts a sequence afresh, as described.
func (f *Fake) SetSequence(key string, described FakeSequence) error {
	key, err := parseSequenceKey(key)
	if err != nil {
		return err
	}
	if described.Start < 0 || described.Digits < 0 || described.Digits > mostSerialDigits {
		remedy := fmt.Sprintf("give a Start that is not negative, and Digits from 0 to %d", mostSerialDigits)
		return badSetting(fmt.Sprintf("no sequence can be %+v", described), remedy)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	*f.countOf(key) = *newFakeCount(described)
	return nil
}

// countOf needs the lock.
func (f *Fake) countOf(key string) *fakeCount {
	if f.counts == nil {
		f.counts = map[string]*fakeCount{}
	}
	if f.counts[key] == nil {
		f.counts[key] = newFakeCount(FakeSequence{})
	}
	return f.counts[key]
}

// Sequence is like [Client.Sequence].
func (f *Fake) Sequence(key string) Sequence {
	key, err := parseSequenceKey(key)
	if err != nil {
		return brokenSequence{err}
	}
	return fakeHandle{f, key}
}

type fakeHandle struct {
	fake *Fake
	key  string
}

func (h fakeHandle) draw(ctx context.Context, wanted demand) outcome {
	h.fake.mutex.Lock()
	defer h.fake.mutex.Unlock()
	if err := firstError(checkCount(wanted.count), h.fake.check(ctx)); err != nil {
		return outcome{err: err}
	}
	count := h.fake.countOf(h.key)
	if int64(wanted.count-1) > count.highest-count.next {
		detail := fmt.Sprintf("the sequence %q has too few values left", h.key)
		stated := problemBody{http.StatusConflict, "sequence-exhausted", detail, "give it more Digits or a lower Start"}
		return outcome{err: stated.problem()}
	}
	values := block{prefix: count.Prefix, digits: count.Digits, runs: []run{{count.next, 1, wanted.count}}}
	served := values.serve(wanted)
	if served.err == nil {
		count.next += int64(wanted.count)
	}
	return served
}

func (h fakeHandle) Next(ctx context.Context) (string, error) {
	return oneOf(h.draw(ctx, oneValue), value.text)
}

func (h fakeHandle) NextInt64(ctx context.Context) (int64, error) {
	return oneOf(h.draw(ctx, oneNumber), value.number)
}

func (h fakeHandle) NextBatch(ctx context.Context, count int) ([]string, error) {
	return manyOf(h.draw(ctx, batchOf(count)), value.text)
}
