package snowlease

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

const oneID = "/v1/block?count=1"

func TestACancelledCallerFailsNoOther(t *testing.T) {
	s := newStage(t)
	reason := errors.New("the user left")
	ctx, cancel := context.WithCancelCause(background)
	leaving := start(ctx, s.NextID)
	asked := s.expect(oneID)
	staying := start(background, s.NextID)
	waitForQueue(t, s.ids, 2)

	cancel(reason)
	err := leaving.err(t)
	wantProblem(t, err, ErrUnavailable, "unreachable")
	wantEqual(t, errors.Is(err, context.Canceled) && errors.Is(err, reason), true)
	asked.block(7, 1, 100)
	staying.want(t, "7")
}

func TestARequestThatNobodyNeedsIsAbandoned(t *testing.T) {
	s := newStage(t)
	ctx, cancel := context.WithCancel(background)
	leaving := start(ctx, func(ctx context.Context) ([]int64, error) { return s.NextIDs(ctx, 5) })
	asked := s.expect("/v1/ids?count=5")
	staying := start(background, s.NextID)
	waitForQueue(t, s.ids, 2)

	cancel()
	wantProblem(t, leaving.err(t), ErrUnavailable, "unreachable")
	receive(t, asked.abandoned)
	s.expect(oneID).block(7, 1, 100)
	staying.want(t, "7")
}

func TestAnEndedContextTakesNoValueFromABlock(t *testing.T) {
	s := newStage(t)
	s.holdIDs(10)
	ctx, cancel := context.WithCancel(background)
	cancel()
	wantEqual(t, errors.Is(errorOf(s.NextID(ctx)), context.Canceled), true)
	wantEqual(t, must(s.NextID(background)), 2)
}

func TestALateBlockServesOnlyThoseWhoWaitedForIt(t *testing.T) {
	s := newStage(t)
	seemBusy(s.ids, 10)
	early := start(background, s.NextID)
	asked := s.expect("/v1/block?count=10")
	s.monotonic.Add(int64(100 * time.Millisecond))
	late := start(background, s.NextID)
	waitForQueue(t, s.ids, 2)

	asked.block(1, 10, 100)
	early.want(t, "1")
	s.expect(oneID).block(50, 1, 100)
	late.want(t, "50")
}

func TestADatedBlockEndsWhileTheMachineSleeps(t *testing.T) {
	s := newStage(t)
	tickets := s.Sequence("tickets")
	seemBusy(s.sequences.laneOf("tickets"), 10)
	call := start(background, tickets.Next)
	s.expect("/v1/block?sequence=tickets&count=10").
		reply(`{"validMs":5000,"dated":true,"prefix":"SO1","digits":3,"runs":[{"first":"8","count":10,"stride":2}]}`)
	call.want(t, "SO1008")
	wantProblem(t, errorOf(tickets.NextInt64(background)), ErrRefused, "wrong-sequence-shape")
	wantEqual(t, must(tickets.Next(background)), "SO1010")

	s.wall.Add(int64(5 * time.Second))
	call = start(background, tickets.Next)
	s.expect("/v1/block?sequence=tickets&count=1").reply(`{"validMs":5000,"dated":true,"values":["SO2001"]}`)
	call.want(t, "SO2001")
}

func TestABatchEndsTheBlockBelowIt(t *testing.T) {
	s := newStage(t)
	s.holdIDs(4)
	wantEqual(t, fmt.Sprint(must(s.NextIDs(background, 2))), "[2 3]")
	batch := start(background, func(ctx context.Context) ([]int64, error) { return s.NextIDs(ctx, 2) })
	s.expect("/v1/ids?count=2").reply("20\n21\n")
	batch.want(t, "[20 21]")

	call := start(background, s.NextID)
	s.expect(oneID).block(22, 1, 100)
	call.want(t, "22")
}

func TestNoValueIsKeptWhileADirectCallIsOut(t *testing.T) {
	const route = "/v1/block?sequence=orders&count=1"
	s := newStage(t)
	orders, lane := s.Sequence("orders"), s.sequences.laneOf("orders")
	call := start(background, orders.Next)
	s.expect(route).block(1, 1, 0)
	call.want(t, "1")
	slow := start(background, orders.Next)
	slowRequest := s.expect(route)
	call = start(background, orders.Next)
	s.expect(route).block(2, 1, 5000)
	call.want(t, "2")

	// The sequence is no longer strict. One caller leaves, and another comes after the slow call has returned.
	seemBusy(lane, 10)
	ctx, cancel := context.WithCancel(background)
	leaving := start(ctx, orders.Next)
	asked := s.expect(route)
	slowRequest.block(4, 1, 5000)
	slow.want(t, "4")
	later := start(background, orders.Next)
	waitForQueue(t, lane, 2)
	cancel()
	wantProblem(t, leaving.err(t), ErrUnavailable, "unreachable")

	asked.block(3, 1, 5000)
	s.expect(route).block(5, 1, 5000)
	later.want(t, "5")
}

func TestARefusedNumberFailsNoCallForText(t *testing.T) {
	s := newStage(t)
	tickets, lane := s.Sequence("tickets"), s.sequences.laneOf("tickets")
	number := start(background, tickets.NextInt64)
	asked := s.expect("/v1/block?sequence=tickets&count=1&integers=true")
	text := start(background, tickets.Next)
	waitForQueue(t, lane, 2)
	asked.problem(503, "stopping", "1")

	s.expect("/v1/block?sequence=tickets&count=2&integers=true").problem(400, "wrong-sequence-shape", "")
	wantProblem(t, number.err(t), ErrRefused, "wrong-sequence-shape")
	s.expect("/v1/block?sequence=tickets&count=1").reply(`{"validMs":5000,"values":["SO1"]}`)
	text.want(t, "SO1")
}

func TestAFetchAheadIsMadeOnce(t *testing.T) {
	s := newStage(t)
	s.holdIDs(64)
	must(s.NextIDs(background, 31))
	s.expect("/v1/block?count=72").problem(503, "stopping", "1")
	waitForLane(t, s.ids, "the fetcher ends", func() bool { return !s.ids.hasFetcher })
	wantEqual(t, must(s.NextID(background)), 33)
	waitForLane(t, s.ids, "the fetcher ends", func() bool { return !s.ids.hasFetcher })
	wantEqual(t, len(s.requests), 0)
}

func TestCloseEndsAFetchAhead(t *testing.T) {
	s := newStage(t)
	s.holdIDs(64)
	must(s.NextIDs(background, 31))
	ahead := s.expect("/v1/block?count=72")
	wantEqual(t, s.Close(), nil)
	receive(t, ahead.abandoned)

	call := start(background, s.NextID)
	s.expect(oneID).block(500, 1, 100)
	call.want(t, "500")
}

func TestACallOutlastsCloseAndLeavesNothingHeld(t *testing.T) {
	s := newStage(t)
	seemBusy(s.ids, 10)
	call := start(background, s.NextID)
	asked := s.expect("/v1/block?count=10")
	wantEqual(t, s.Close(), nil)
	asked.block(1, 10, 100)
	call.want(t, "1")
	wantEqual(t, len(s.sidecar.connections.idle), 0)

	call = start(background, s.NextID)
	s.expect(oneID).block(500, 1, 100)
	call.want(t, "500")
}

func TestAnOlderSidecarIsAskedForBlocksAgainAfterAMinute(t *testing.T) {
	s := newStage(t)
	call := start(background, s.NextID)
	s.expect(oneID).problem(404, "no-such-route", "")
	s.expect("/v1/id").reply("1")
	call.want(t, "1")

	s.monotonic.Add(int64(time.Minute))
	call = start(background, s.NextID)
	s.expect(oneID).block(2, 1, 100)
	call.want(t, "2")
}

func TestALongRetryAfterRefusesOnlyThoseWhoCannotWait(t *testing.T) {
	s := newStage(t)
	ctx, cancel := context.WithTimeout(background, patience)
	defer cancel()
	hurried := start(ctx, s.NextID)
	asked := s.expect(oneID)
	patient := start(background, s.NextID)
	waitForQueue(t, s.ids, 2)
	asked.problem(503, "clock-rolled-back", "1")

	s.expect("/v1/block?count=2").problem(503, "clock-rolled-back", "21")
	wantProblem(t, hurried.err(t), ErrRefused, "clock-rolled-back")
	s.expect(oneID).block(1, 1, 100)
	patient.want(t, "1")
}

func TestGivingUpNamesTheLastProblem(t *testing.T) {
	s := newStage(t)
	ctx, cancel := context.WithCancel(background)
	call := start(ctx, s.NextID)
	s.expect(oneID).problem(503, "window-spent", "1")
	s.expect(oneID)
	cancel()

	problem := wantProblem(t, call.err(t), ErrUnavailable, "window-spent")
	wantEqual(t, problem.Status, 503)
	wantEqual(t, strings.Contains(problem.Body, `"remedy"`), true)
	wantEqual(t, problem.Error(),
		"no ID from snowlease at "+s.sidecar.address+" (context canceled): the cause (window-spent); the remedy")
}

func TestAHandleOutlivesItsLaneInOrder(t *testing.T) {
	s := newStage(t)
	orders, old := s.Sequence("orders"), s.sequences.laneOf("orders")
	seemBusy(old, 10)
	call := start(background, orders.Next)
	asked := s.expect("/v1/block?sequence=orders&count=10")
	wantEqual(t, old.forget(true), false)
	asked.block(1, 10, 5000)
	call.want(t, "1")

	// Each lane holds a value, so none is forgotten before the others.
	for key := 0; s.sequences.byKey["orders"] == old; key++ {
		held := must(blockOfTexts([]string{"1"}, isNumber))
		held.life = time.Second
		s.sequences.laneOf(fmt.Sprint(key)).stock.add(held)
		wantEqual(t, len(s.sequences.byKey) <= mostSequenceLanes, true)
	}
	seemBusy(s.sequences.laneOf("orders"), 10)
	call = start(background, s.Sequence("orders").Next)
	s.expect("/v1/block?sequence=orders&count=10").block(11, 10, 5000)
	call.want(t, "11")
	start(background, orders.Next).want(t, "12")
}

func TestManyKeysOnASlowStoreLeaveConnectionsForIDs(t *testing.T) {
	s := newStage(t)
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	const keys = 2 * mostSequenceRequests
	for key := 0; key < keys; key++ {
		name := fmt.Sprint("tenant:", key)
		start(ctx, s.Sequence(name).Next)
		waitForQueue(t, s.sequences.laneOf(name), 1)
	}
	var first request
	for i := 0; i < mostSequenceRequests; i++ {
		first = receive(t, s.requests)
	}
	s.holdIDs(1)
	first.block(1, 1, 100)
	receive(t, s.requests)
}
