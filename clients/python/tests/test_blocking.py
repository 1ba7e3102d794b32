"""The blocking client under interrupts, crowds, gevent and many keys."""

from __future__ import annotations

import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import pytest
from relay import PATIENCE, Relay, wait_until

from snowlease import Snowlease
from snowlease._holdings import MAX_SEQUENCE_LANES
from snowlease.testing import FakeSnowlease


def is_interrupted(work: Callable[[], object], point: int) -> bool:
    """Raises KeyboardInterrupt at the nth place where Python looks for signals: on entry, or after a C function."""
    places = itertools.count()

    def profile(frame: object, event: str, argument: object) -> None:
        if event in ("call", "c_return") and next(places) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(places) > point


# An interrupt can strike a finaliser, or come between a socket's making and its keeping.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("count", [None, 3])
def test_an_interrupt_at_any_point_leaves_the_client_working_and_in_order(count: int | None) -> None:
    ids, values = Snowlease(), []
    orders = ids.sequence("orders")

    def draw() -> None:
        values.extend([orders.next()] if count is None else orders.next_values(count))

    with ThreadPoolExecutor(1) as other_thread:
        for point in itertools.count():
            ids.close()
            if not is_interrupted(draw, point):
                break
            assert ids._holdings.sequence("orders").is_idle
            other_thread.submit(draw).result()
    numbers = list(map(int, values))
    assert point > 100
    assert numbers == sorted(set(numbers))


@pytest.mark.parametrize("method", ["next_id", "status", "close"])
def test_a_lock_that_an_interrupt_leaves_held_is_freed(method: str) -> None:
    lock = threading.RLock()

    class InterruptedLock:
        """Does once what a signal can do to `with` on Python 3.9 and 3.14."""

        has_struck = False
        release = lock.release

        def __enter__(self) -> None:
            lock.acquire()
            if not self.has_struck:
                self.has_struck = True
                raise KeyboardInterrupt

        def __exit__(self, *exception: object) -> None:
            lock.release()

    ids = Snowlease()
    ids._holdings.lock = ids._holdings.snowflakes._lock = InterruptedLock()
    with pytest.raises(KeyboardInterrupt):
        getattr(ids, method)()
    with ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(lock.acquire, blocking=False).result()


def test_the_reply_to_an_interrupted_call_goes_to_nobody(relay: Relay) -> None:
    ids, main = Snowlease(socket=relay.path), threading.get_ident()
    relay.replies_flow.clear()

    def press_control_c() -> None:
        wait_until(lambda: relay.targets)
        signal.pthread_kill(main, signal.SIGUSR1)

    # A shell makes its background jobs ignore SIGINT.
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor(1) as thread, pytest.raises(KeyboardInterrupt):
        thread.submit(press_control_c)
        ids.next_value("tickets")
    signal.signal(signal.SIGUSR1, before)
    relay.replies_flow.set()
    wait_until(lambda: not relay.connections)
    assert ids.next_value("orders").isdigit()


def test_close_also_ends_a_connection_that_was_in_use(relay: Relay) -> None:
    ids = Snowlease(socket=relay.path)
    relay.replies_flow.clear()
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(ids.next_id)
        wait_until(lambda: relay.targets)
        ids.close()
        relay.replies_flow.set()
        assert call.result() > 0
    wait_until(lambda: not relay.connections)


def test_idle_lanes_are_forgotten_and_their_handles_go_on() -> None:
    ids = FakeSnowlease()
    first = ids.sequence("first")
    assert first.next() == "1"
    for key in range(MAX_SEQUENCE_LANES):
        ids._holdings.sequence(str(key))
    assert "first" not in ids._holdings._sequences
    assert first.next() == "2"
    assert len(ids._holdings._sequences) == MAX_SEQUENCE_LANES


def test_a_busy_lane_is_not_forgotten(relay: Relay, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("snowlease._holdings.MAX_SEQUENCE_LANES", 2)
    ids = Snowlease(socket=relay.path)
    relay.replies_flow.clear()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(ids.next_value, "orders")
        wait_until(lambda: relay.targets)
        for key in "abc":
            ids._holdings.sequence(key)
        kept = set(ids._holdings._sequences)
        relay.replies_flow.set()
    assert kept == {"orders", "c"}


@pytest.mark.usefixtures("importable")
@pytest.mark.parametrize(
    ("mode", "requests", "values"),
    [
        ("made-before-patching", 1, 3000),
        ("made-after-patching", 1, 3000),
        ("fork-in-mid-request", 2, 6),
        ("fork-after-hand-over", 1, 4),
    ],
)
def test_greenlets_share_a_client(relay: Relay, mode: str, requests: int, values: int) -> None:
    program = [sys.executable, Path(__file__).with_name("under_gevent.py"), mode]
    variables = {**os.environ, "SNOWLEASE_SOCKET": relay.path}
    relay.replies_flow.clear()
    with subprocess.Popen(program, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as app:
        assert app.stderr.readline() == "all are waiting\n"
        wait_until(lambda: len(relay.targets) == requests)
        relay.replies_flow.set()
        drawn, errors = app.communicate(timeout=PATIENCE)
    assert app.returncode == 0, errors
    assert len(set(drawn.split())) == values
