package snowlease

import (
	"errors"
	"fmt"
	"testing"
)

func TestTheFakeFailsUntilItIsToldNotTo(t *testing.T) {
	fake := NewFake()
	for code, kind := range map[string]error{
		"no-lease": ErrUnavailable, "layout-run-out": ErrRefused, "of-a-later-release": ErrRefused,
		"unreachable": ErrUnavailable, "bad-setting": ErrSetting,
	} {
		fake.Fail(code)
		for _, err := range errorsOfEveryDraw(background, fake) {
			wantProblem(t, err, kind, code)
		}
		status, _ := fake.Status(background)
		wantEqual(t, status.Ready, false)
	}
	fake.Fail("")
	wantEqual(t, must(fake.NextValue(background, "orders")), "1")
	wantEqual(t, errors.Join(errorsOfEveryDraw(background, fake)...), nil)
}

func TestAFakeSerialRefusesWithoutUsingUpAValue(t *testing.T) {
	fake := NewFake()
	wantEqual(t, fake.SetSequence(" tickets ", FakeSequence{Prefix: "SO", Digits: 2, Start: 98}), nil)
	tickets := fake.Sequence("tickets")
	wantProblem(t, errorOf(tickets.NextInt64(background)), ErrRefused, "wrong-sequence-shape")
	wantProblem(t, errorOf(tickets.NextBatch(background, 3)), ErrRefused, "sequence-exhausted")
	wantEqual(t, fmt.Sprint(must(tickets.NextBatch(background, 2))), "[SO98 SO99]")
	wantProblem(t, errorOf(tickets.Next(background)), ErrRefused, "sequence-exhausted")

	wantProblem(t, fake.SetSequence("a b", FakeSequence{}), ErrRefused, "bad-sequence-key")
	wantProblem(t, fake.SetSequence("a", FakeSequence{Digits: 19}), ErrSetting, "bad-setting")
}

func TestTheFakesGenesNeverSpillIntoTheWorkerID(t *testing.T) {
	fake, last := NewFake(), int64(0)
	for _, id := range must(fake.NextGeneIDs(background, 2999, 3000, 1000)) {
		wantEqual(t, id > last && id%3000 == 2999, true)
		wantEqual(t, must(fake.Decode(background, id)).WorkerID, 0)
		last = id
	}
}
