"""No copy of a client, by pickle or by a fork, has a value that the original has."""

from __future__ import annotations

import copy
import ctypes
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

import pytest
from relay import PATIENCE, Relay, wait_until

from snowlease import AsyncSnowlease, Sequence, Snowlease, SnowleaseError, UnavailableError
from snowlease.testing import FakeSnowlease


def with_values_in_hand(ids: Snowlease) -> Sequence:
    orders = ids.sequence("orders")
    while orders.next() and ids._holdings.sequence("orders")._block.left < 20:
        pass
    return orders


def in_child(fork: Callable[[], int], work: Callable[[], object]) -> str:
    reading, writing = os.pipe()
    if (child := fork()) == 0:
        try:
            signal.alarm(PATIENCE)
            os.write(writing, str(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as result:
        return result.read()


def test_a_pickle_has_the_options_and_no_value(relay: Relay) -> None:
    orders = with_values_in_hand(Snowlease(socket=relay.path))
    twin = pickle.loads(pickle.dumps(orders))
    assert not {twin.next() for _ in range(10)} & {orders.next() for _ in range(10)}
    assert relay.most_connections == 2
    assert relay.path in repr(pickle.loads(pickle.dumps(AsyncSnowlease(socket=relay.path))))


def test_copies_stay_in_order_with_the_original() -> None:
    ids = Snowlease()
    handles = [with_values_in_hand(ids), copy.copy(ids).sequence("orders"), copy.deepcopy(ids.sequence("orders"))]
    values = [handle.next_int() for handle in handles * 3]
    assert values == sorted(set(values))


def test_a_fake_is_never_duplicated() -> None:
    fake = FakeSnowlease()
    assert [fake.next_value("orders"), copy.deepcopy(fake).next_value("orders")] == ["1", "2"]
    with pytest.raises(TypeError, match="repeat"):
        pickle.dumps(fake)


def test_an_error_survives_pickling() -> None:
    fake = FakeSnowlease()
    fake.fail_with("no-lease")
    with pytest.raises(SnowleaseError) as caught:
        fake.next_id()
    twin = pickle.loads(pickle.dumps(caught.value))
    assert (type(twin), str(twin), vars(twin)) == (UnavailableError, str(caught.value), vars(caught.value))
    assert (twin.code, twin.status) == ("no-lease", 503)


@pytest.mark.usefixtures("importable")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_repeats_nothing(method: str) -> None:
    orders = with_values_in_hand(Snowlease())
    with multiprocessing.get_context(method).Pool(2) as pool:
        values = pool.map(Sequence.next, [orders] * 10)
    assert len({*values, *(orders.next() for _ in range(10))}) == 20


def test_a_fork_that_skips_pythons_hooks_is_noticed() -> None:
    ids = Snowlease()
    for draw in (ids.next_id, with_values_in_hand(ids).next, ids.next_uuid):
        for _ in range(2000):
            draw()
        # With time stopped, the blocks in hand cannot expire before the child draws.
        ids._holdings.snowflakes._now = ids._holdings.uuids[7]._now = lambda: 0
        drawn = in_child(ctypes.PyDLL(None).fork, draw)
        assert drawn not in ("", str(draw()))


def test_a_child_with_its_parents_process_id_is_noticed(monkeypatch: pytest.MonkeyPatch) -> None:
    pid = os.getpid()
    monkeypatch.setattr("os.getpid", lambda: pid)
    monkeypatch.setattr("snowlease._blocking.getpid", lambda: pid)
    orders = with_values_in_hand(Snowlease())
    assert in_child(os.fork, orders.next) not in ("", orders.next())


def test_a_child_needs_no_lock_or_turn_that_another_thread_had(relay: Relay) -> None:
    ids, has_locks, may_end = Snowlease(socket=relay.path), threading.Event(), threading.Event()

    def hold_locks() -> None:
        with ids._holdings.lock, ids._holdings.pool.lock:
            has_locks.set()
            may_end.wait()

    def let_replies_flow() -> None:
        wait_until(lambda: len(relay.targets) == 2)
        relay.replies_flow.set()

    relay.replies_flow.clear()
    with ThreadPoolExecutor(3) as threads:
        in_mid_request = threads.submit(ids.next_id)
        wait_until(lambda: relay.targets)
        threads.submit(hold_locks)
        has_locks.wait()
        threads.submit(let_replies_flow)
        drawn = in_child(os.fork, ids.next_id)
        may_end.set()
        assert int(drawn) > in_mid_request.result()
