"""Hands out one scheme's values in order, and decides who asks the sidecar for what. It does no I/O.

`take` locks by itself, and every other method needs the lock to be held. KeyboardInterrupt can strike between any two
statements. So a value is only ever read from its block's iterator, which gives none twice, and `leave` puts the lane
right from any state.
"""

from __future__ import annotations

import copy
import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from threading import RLock
from typing import Callable, Generic, NamedTuple, TypeVar

from ._caller import Caller
from ._errors import RefusedError
from ._http import Request
from ._locks import release_after
from ._pace import Pace
from ._retry import Setback
from ._schemes import Delivery, Scheme

T = TypeVar("T")

_SMALLEST_TO_FETCH_AHEAD = 64
_OLD_SIDECAR_SECONDS = 60.0


class Clocks(NamedTuple):
    monotonic: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time


class Kind(Enum):
    BLOCK = auto()
    AHEAD = auto()
    """A block that is asked for before anyone needs it. The next caller who finds nothing reads the reply."""
    BATCH = auto()
    DIRECT_BLOCK = auto()
    DIRECT_PLAIN = auto()


@dataclass(eq=False)
class Ask:
    """A request that the lane wants made."""

    kind: Kind
    request: Request
    count: int = 1
    sent: float = -math.inf
    sent_by_wall: float = -math.inf
    last_ticket: int = 0
    """Callers up to this ticket were waiting when it was sent."""
    epoch: int | None = None
    """Its block may be held only while this is the lane's epoch."""

    @property
    def is_for_block(self) -> bool:
        return self.kind not in (Kind.BATCH, Kind.DIRECT_PLAIN)

    @property
    def is_direct(self) -> bool:
        return self.kind in (Kind.DIRECT_BLOCK, Kind.DIRECT_PLAIN)


class _Block(Generic[T]):
    __slots__ = ("ends", "ends_by_wall", "handed_out_at_end", "has_prefix", "left", "low_mark", "values")

    def __init__(self, values: Iterator[T], size: int, handed_out_before: int) -> None:
        self.values = values
        self.left = size
        self.handed_out_at_end = handed_out_before + size
        self.has_prefix = False
        self.ends = -math.inf
        self.ends_by_wall: float | None = None
        self.low_mark = 0
        """`take` stops with this many left, so that a caller comes by who can ask for the next block."""


class Lane(Generic[T]):
    def __init__(
        self,
        scheme: Scheme[T],
        lock: RLock,
        *,
        holds_blocks: bool,
        fetches_ahead: bool,
        clocks: Clocks,
    ) -> None:
        self.scheme = scheme
        self.setback: Setback | None = None
        """Why the last request failed, for callers whose time runs out while they wait for another."""
        self._lock = lock
        self._now, self._wall = clocks
        self._fetches_ahead = fetches_ahead
        self._block: _Block[T] = _Block(iter(()), 0, 0)
        self._pace = Pace()
        self._epoch = 0
        self._ahead: Ask | None = None

        self._callers: set[Caller] = set()
        # Ordered sets. A caller stays in its queue while it has the turn, which is the right to make a request.
        self._singles: OrderedDict[Caller, None] = OrderedDict()
        self._batches: OrderedDict[Caller, None] = OrderedDict()
        self._last_ticket = 0
        self._turn: Caller | None = None

        self._direct_calls: set[Caller] = set()
        self._is_strict = False
        self._plain_until = -math.inf if holds_blocks else math.inf

    def take(self, wants_number: bool = False) -> T | None:
        """A value from the block in hand, or None. Nearly every call ends here, so it calls no other method."""
        try:
            with self._lock:
                block = self._block
                if (
                    block.left > block.low_mark
                    and self._now() < block.ends
                    and (block.ends_by_wall is None or self._wall() < block.ends_by_wall)
                    and not (wants_number and block.has_prefix)
                ):
                    block.left -= 1
                    return next(block.values, None)
        except BaseException as error:
            release_after(error, self._lock)
            raise
        return None

    @property
    def is_idle(self) -> bool:
        return not self._callers

    def enter(self, caller: Caller) -> None:
        if self.is_idle:
            self.setback = None
        caller.lane = self
        self._callers.add(caller)

    def leave(self, caller: Caller) -> None:
        self._step_aside(caller)
        self._callers.discard(caller)

    def poll(self, caller: Caller) -> Ask | None:
        """What the caller must ask. With None, it has its answer or else must wait for its bell."""
        if caller.answer is not None:
            return None
        now = self._now()
        self._expire(now)
        if self._serve(caller):
            return self._poll_ahead(caller, now)
        if self._is_strict or now < self._plain_until:
            return self._ask_directly(caller, now)

        queue = self._queue_of(caller)
        if caller not in queue:
            self._last_ticket += 1
            caller.ticket = self._last_ticket
            queue[caller] = None
        # Whoever has the turn may never come back to give it up.
        holder = self._turn
        if holder is not None and holder is not caller and (now > holder.deadline or holder.bell.is_stranded()):
            holder.bell.ring()
            self._step_aside(holder)
        self._pass_turn()
        if self._turn is not caller:
            return None

        if self._ahead is not None:
            ahead, self._ahead = self._ahead, None
            return ahead
        if caller.count is not None:
            return Ask(Kind.BATCH, self.scheme.plain_request(caller.count))
        return self._ask_for_block(Kind.BLOCK, caller, now)

    def handle_sent_ahead(self, caller: Caller, ask: Ask) -> None:
        if self._turn is caller and ask.epoch == self._epoch:
            self._ahead = ask

    def handle_values(self, caller: Caller, ask: Ask, values: list[T]) -> None:
        """Takes a plain route's reply."""
        self.setback = None
        if ask.kind is Kind.BATCH:
            self.drop()
        caller.answer = values

    def handle_block(self, caller: Caller, ask: Ask, delivery: Delivery[T], was_awaited: bool) -> None:
        self.setback = None
        if ask.is_direct:
            self._is_strict = self._is_strict and delivery.life == 0
            is_refused = caller.wants_number and delivery.has_prefix
            caller.answer = self.scheme.not_a_number() if is_refused else [next(delivery.values)]
            return
        if self._turn is not caller:
            # Others have asked since, so nothing says how this block compares with theirs.
            return

        now = self._now()
        if was_awaited:
            self._pace.handle_awaited_reply(now)
        self._throw_away()
        self._block = self._block_of(ask, delivery)
        is_fresh = self._is_fresh(now)
        while self._singles:
            waiter = next(iter(self._singles))
            if not ((is_fresh or waiter.ticket <= ask.last_ticket) and self._serve(waiter)):
                break
            self._wake(waiter)
        self._expire(now)
        if delivery.life == 0:
            self._is_strict = True
            self._go_direct()

    def handle_setback(self, caller: Caller, ask: Ask, setback: Setback) -> None:
        self.setback = setback.after(self.setback)
        # A batch may fail for its size alone, which must not hold up those who want less.
        if ask.kind is not Kind.BLOCK:
            self._step_aside(caller)

    def handle_refusal(self, caller: Caller, ask: Ask, error: RefusedError) -> None:
        if ask.is_for_block and error.code == "no-such-route":
            self._plain_until = self._now() + _OLD_SIDECAR_SECONDS
            self._is_strict = False
            self._go_direct()
            return
        caller.answer = error
        if ask.kind is Kind.BLOCK and error.code != "wrong-sequence-shape":
            # It was their request too. If each asked again, the last could wait for as many slow refusals.
            while self._singles and (waiter := next(iter(self._singles))).ticket <= ask.last_ticket:
                waiter.answer = copy.copy(error)
                self._wake(waiter)

    def drop(self) -> None:
        """Throws away what it holds, and will hold nothing that has been asked for so far."""
        self._epoch += 1
        if self._ahead is not None:
            self._ahead = None
            self._pace.handle_waste()
        self._throw_away()

    def _serve(self, caller: Caller) -> bool:
        block, count = self._block, caller.count or 1
        if block.left < count:
            return False
        if caller.wants_number and block.has_prefix:
            caller.answer = self.scheme.not_a_number()
            return True
        block.left -= count
        values = list(islice(block.values, count))
        if len(values) == count:
            caller.answer = values
        return len(values) == count

    def _poll_ahead(self, caller: Caller, now: float) -> Ask | None:
        block = self._block
        if block.low_mark == 0 or block.left > block.low_mark:
            return None
        block.low_mark = 0
        if self._turn not in (None, caller) or self._ahead is not None:
            return None
        self._queue_of(caller).pop(caller, None)
        self._turn = caller
        return self._ask_for_block(Kind.AHEAD, caller, now)

    def _ask_for_block(self, kind: Kind, caller: Caller, now: float) -> Ask:
        count = self._pace.next_count(now, self._handed_out(), len(self._singles))
        epoch: int | None = self._epoch
        # A direct call that is still out may get a higher value than this block has, and return it at any time.
        self._direct_calls.discard(caller)
        if self._direct_calls:
            count, epoch = 1, None
        request = self.scheme.block_request(count, caller.wants_number)
        return Ask(kind, request, count, now, self._wall(), self._last_ticket, epoch)

    def _ask_directly(self, caller: Caller, now: float) -> Ask:
        self._step_aside(caller)
        self._direct_calls.add(caller)
        if caller.count is not None or now < self._plain_until:
            return Ask(Kind.DIRECT_PLAIN, self.scheme.plain_request(caller.count))
        return Ask(Kind.DIRECT_BLOCK, self.scheme.block_request(1, caller.wants_number))

    def _go_direct(self) -> None:
        self.drop()
        for waiter in [*self._singles, *self._batches]:
            self._wake(waiter)

    def _block_of(self, ask: Ask, delivery: Delivery[T]) -> _Block[T]:
        block = _Block(delivery.values, delivery.size, self._handed_out())
        block.has_prefix = delivery.has_prefix
        if delivery.is_dated:
            # The monotonic clock stands still while a machine sleeps, and midnight does not wait.
            block.ends_by_wall = ask.sent_by_wall + delivery.life
        if ask.epoch == self._epoch:
            block.ends = ask.sent + delivery.life
        if self._fetches_ahead and delivery.size >= _SMALLEST_TO_FETCH_AHEAD:
            block.low_mark = delivery.size // 2
        return block

    def _handed_out(self) -> int:
        return self._block.handed_out_at_end - self._block.left

    def _is_fresh(self, now: float) -> bool:
        block = self._block
        return now < block.ends and (block.ends_by_wall is None or self._wall() < block.ends_by_wall)

    def _expire(self, now: float) -> None:
        if self._block.left and not self._is_fresh(now):
            self._throw_away()

    def _throw_away(self) -> None:
        if self._block.left > 0:
            self._pace.handle_waste()
        self._block = _Block(iter(()), 0, self._handed_out())

    def _queue_of(self, caller: Caller) -> OrderedDict[Caller, None]:
        return self._singles if caller.count is None else self._batches

    def _wake(self, waiter: Caller) -> None:
        waiter.bell.ring()
        self._queue_of(waiter).pop(waiter, None)

    def _step_aside(self, caller: Caller) -> None:
        self._direct_calls.discard(caller)
        self._queue_of(caller).pop(caller, None)
        if self._turn is caller:
            self._turn = None
        self._pass_turn()

    def _pass_turn(self) -> None:
        """Gives a free turn to whoever has waited longest, and wakes nobody else."""
        while self._turn is None and (self._singles or self._batches):
            heads = [next(iter(queue)) for queue in (self._singles, self._batches) if queue]
            first = min(heads, key=lambda waiter: waiter.ticket)
            if first.bell.is_stranded():
                self._wake(first)
            else:
                first.bell.ring()
                self._turn = first
