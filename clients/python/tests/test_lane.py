"""A lane's decisions in races and at clock readings that cannot be staged with a real sidecar."""

from __future__ import annotations

import math
import threading

from snowlease import RefusedError, _schemes
from snowlease._caller import Caller
from snowlease._errors import refusal
from snowlease._lane import Ask, Clocks, Kind, Lane
from snowlease._retry import Setback


class CountingBell:
    rings = 0

    def ring(self) -> None:
        self.rings += 1

    def is_stranded(self) -> bool:
        return False


class Stage:
    def __init__(self, fetches_ahead: bool = False) -> None:
        self.now = self.wall = 0.0
        clocks = Clocks(lambda: self.now, lambda: self.wall)
        scheme = _schemes.sequence("orders")
        self.lane = Lane(scheme, threading.RLock(), holds_blocks=True, fetches_ahead=fetches_ahead, clocks=clocks)

    def call(self, count: int | None = None, number: bool = False, deadline: float = math.inf) -> tuple[Caller, Ask]:
        caller = Caller(CountingBell(), deadline)
        caller.count, caller.wants_number = count, number
        self.lane.enter(caller)
        return caller, self.lane.poll(caller)

    def deliver(self, caller: Caller, ask: Ask, values: range, life: float = 5, **traits: bool) -> None:
        self.lane.handle_block(caller, ask, _schemes.Delivery(map(str, values), len(values), life, **traits), True)
        self.lane.leave(caller)


def test_a_dated_block_ends_by_the_wall_clock_too() -> None:
    for is_dated, after_sleep in [(True, None), (False, "3")]:
        stage = Stage()
        stage.deliver(*stage.call(), range(1, 9), is_dated=is_dated)
        assert stage.lane.take() == "2"
        stage.wall += 5
        assert stage.lane.take() == after_sleep


def test_a_late_block_serves_only_those_who_waited_when_it_was_asked_for() -> None:
    stage = Stage()
    leader, _ = stage.call()
    early, _ = stage.call()
    ask = stage.lane.poll(leader)
    late, _ = stage.call()
    stage.now += 6
    stage.deliver(leader, ask, range(1, 9))
    assert (ask.count, leader.answer, early.answer, late.answer) == (2, ["1"], ["2"], None)
    assert stage.lane.take() is None
    assert stage.lane.poll(late).kind is Kind.BLOCK


def test_nothing_is_held_while_a_direct_call_is_out() -> None:
    stage = Stage()
    stage.deliver(*stage.call(), range(1, 2), life=0)
    slow, slow_ask = stage.call()
    stage.deliver(*stage.call(), range(2, 3))
    (leader, _), (waiter, _) = stage.call(), stage.call()
    ask = stage.lane.poll(leader)
    assert (slow_ask.kind, ask.kind, ask.count) == (Kind.DIRECT_BLOCK, Kind.BLOCK, 1)
    stage.lane.leave(waiter)
    stage.deliver(leader, ask, range(3, 9))
    assert stage.lane.take() is None

    stage.deliver(slow, slow_ask, range(9, 10))
    stage.deliver(*stage.call(), range(10, 20))
    assert stage.lane.take() == "11"


def test_an_old_sidecar_is_asked_for_a_block_again_after_a_minute() -> None:
    stage = Stage()
    caller, ask = stage.call()
    stage.lane.handle_refusal(caller, ask, refusal("no-such-route", "", ""))
    stage.now += 59
    assert stage.lane.poll(caller).kind is Kind.DIRECT_PLAIN
    stage.now += 1
    assert stage.lane.poll(caller).kind is Kind.BLOCK


def test_a_turn_that_outlives_its_deadline_is_taken_and_its_block_ignored() -> None:
    stage = Stage()
    stuck, stuck_ask = stage.call(deadline=1)
    stage.now += 2
    stage.deliver(*stage.call(), range(50, 60))
    stage.deliver(stuck, stuck_ask, range(1, 9))
    assert (stuck.answer, stage.lane.take()) == (None, "51")


def test_a_block_that_was_asked_for_before_close_is_not_held() -> None:
    stage = Stage()
    caller, ask = stage.call()
    stage.lane.drop()
    stage.deliver(caller, ask, range(1, 9))
    assert (caller.answer, stage.lane.take()) == (["1"], None)


def test_a_batch_drops_the_lower_values_in_hand_only_if_it_succeeds() -> None:
    stage = Stage()
    stage.deliver(*stage.call(), range(1, 5))
    batch, ask = stage.call(count=9)
    stage.lane.handle_setback(batch, ask, Setback("lost"))
    assert stage.lane.take() == "2"
    stage.lane.handle_values(batch, stage.lane.poll(batch), [str(value) for value in range(5, 14)])
    assert stage.lane.take() is None


def test_a_failing_batch_holds_up_no_single_value() -> None:
    stage = Stage()
    batch, ask = stage.call(count=9)
    single, _ = stage.call()
    stage.lane.handle_setback(batch, ask, Setback("too few are left"))
    assert stage.lane.poll(single).kind is Kind.BLOCK


def test_those_who_waited_share_a_refusal_unless_it_is_of_the_shape() -> None:
    for code, is_shared in [("unknown-sequence", True), ("wrong-sequence-shape", False)]:
        stage = Stage()
        (leader, _), (waiter, _) = stage.call(number=True), stage.call()
        stage.lane.handle_refusal(leader, stage.lane.poll(leader), refusal(code, "", ""))
        assert (leader.answer.code, isinstance(waiter.answer, RefusedError)) == (code, is_shared)


def test_a_number_is_refused_from_a_block_with_a_prefix_and_uses_up_nothing() -> None:
    stage = Stage()
    stage.deliver(*stage.call(), range(1, 9), has_prefix=True)
    assert stage.lane.take(wants_number=True) is None
    assert stage.call(number=True)[0].answer.code == "wrong-sequence-shape"
    assert stage.lane.take() == "2"


def test_a_crowd_on_blocks_of_one_is_woken_one_at_a_time() -> None:
    stage = Stage()
    crowd = [stage.call()[0] for _ in range(1000)]
    for value, caller in enumerate(crowd):
        stage.deliver(caller, stage.lane.poll(caller), range(value, value + 1))
    assert [caller.answer for caller in crowd] == [[str(value)] for value in range(1000)]
    assert max(caller.bell.rings for caller in crowd) == 2


def test_blocks_settle_at_25_ms_of_use_and_start_again_after_waste() -> None:
    stage, counts = Stage(), []
    for _ in range(10_000):
        stage.now += 0.0001
        if stage.lane.take() is None:
            caller, ask = stage.call()
            counts.append(ask.count)
            stage.deliver(caller, ask, range(ask.count))
    assert counts[:8] == [1] * 8
    assert 245 <= counts[-1] <= 255
    stage.lane.drop()
    assert stage.call()[1].count == 1


def test_the_next_block_is_asked_for_at_half_and_read_when_this_one_ends() -> None:
    stage = Stage(fetches_ahead=True)
    stage.deliver(*stage.call(), range(1, 65))
    assert list(iter(stage.lane.take, None))[-1] == "32"
    caller, ahead = stage.call()
    assert (caller.answer, ahead.kind) == (["33"], Kind.AHEAD)
    stage.lane.handle_sent_ahead(caller, ahead)
    stage.lane.leave(caller)
    assert list(iter(stage.lane.take, None))[-1] == "64"
    assert stage.call()[1] is ahead
