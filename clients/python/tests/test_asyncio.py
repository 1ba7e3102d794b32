"""The asyncio client under crowds, cancellation and several event loops."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import pytest
from relay import Relay, wait_until

from snowlease import AsyncSnowlease, UnavailableError


async def until(condition: Callable[[], object]) -> None:
    await asyncio.to_thread(wait_until, condition)


async def draw(ids: AsyncSnowlease, times: int) -> list[int]:
    return [await ids.next_id() for _ in range(times)]


def test_a_crowd_of_tasks_shares_a_few_requests_on_one_connection(relay: Relay) -> None:
    async def scenario() -> list[int]:
        orders = AsyncSnowlease(socket=relay.path).sequence("orders")
        return await asyncio.gather(*(orders.next_int() for _ in range(10_000)))

    values = asyncio.run(scenario())
    assert values == sorted(set(values))
    assert len(relay.targets) < 100
    assert relay.most_connections == 1


def test_a_crowd_of_direct_calls_opens_few_connections_and_holds_up_no_block(relay: Relay) -> None:
    ids = AsyncSnowlease(60, socket=relay.path)

    async def scenario() -> list[int]:
        relay.replies_flow.clear()
        crowd = asyncio.gather(*(ids.next_gene_id(1, 2) for _ in range(1000)), ids.next_id())
        await until(lambda: len(relay.targets) == 65 and "/v1/block?count=1" in relay.targets)
        relay.replies_flow.set()
        return await crowd

    assert len(set(asyncio.run(scenario()))) == 1001
    assert relay.most_connections == 65
    wait_until(lambda: len(relay.connections) == 16)


def test_each_of_a_crowd_learns_why_there_was_no_id(tmp_path_factory: pytest.TempPathFactory) -> None:
    ids = AsyncSnowlease(0.5, socket=Path(tmp_path_factory.getbasetemp(), "none"))

    async def scenario() -> list[object]:
        return await asyncio.gather(*(ids.next_id() for _ in range(100)), return_exceptions=True)

    for error in asyncio.run(scenario()):
        assert isinstance(error, UnavailableError)
        assert "No such file" in str(error)


def test_a_task_that_is_cancelled_in_mid_request_passes_its_turn_on(relay: Relay) -> None:
    ids = AsyncSnowlease(socket=relay.path)

    async def scenario() -> None:
        relay.replies_flow.clear()
        leader, quitter, waiter = (asyncio.create_task(ids.next_id()) for _ in range(3))
        await until(lambda: relay.targets)
        leader.cancel()
        quitter.cancel()
        await until(lambda: len(relay.targets) == 2)
        relay.replies_flow.set()
        assert await waiter < await ids.next_id()
        assert leader.cancelled()
        assert quitter.cancelled()
        await until(lambda: len(relay.connections) == 1)

    asyncio.run(scenario())


def test_one_client_serves_many_runs_in_order_on_one_connection(relay: Relay) -> None:
    ids = AsyncSnowlease(socket=relay.path)
    values = [value for _ in range(20) for value in asyncio.run(draw(ids, 1000))]
    assert values == sorted(set(values))
    assert relay.most_connections == 1


def test_one_client_serves_loops_on_several_threads() -> None:
    ids = AsyncSnowlease()
    with ThreadPoolExecutor(4) as threads:
        drawn = list(threads.map(lambda _: asyncio.run(draw(ids, 20_000)), range(4)))
    assert all(values == sorted(values) for values in drawn)
    assert len(set().union(*drawn)) == 80_000


def test_tasks_in_a_stopped_loop_hold_up_no_other_and_go_on_in_order(relay: Relay) -> None:
    ids, stopped = AsyncSnowlease(socket=relay.path), asyncio.new_event_loop()
    relay.replies_flow.clear()
    tasks = [stopped.create_task(ids.next_id()) for _ in range(2)]
    stopped.run_until_complete(until(lambda: relay.targets))
    relay.replies_flow.set()
    try:
        between = asyncio.run(ids.next_id())
    finally:
        resumed = [stopped.run_until_complete(task) for task in tasks]
        stopped.close()
    assert between < min(resumed)
    assert len(set(resumed)) == 2


def test_a_block_is_fetched_ahead_with_no_task_and_close_ends_that(relay: Relay) -> None:
    ids = AsyncSnowlease(socket=relay.path)

    async def scenario() -> None:
        for _ in range(1_000_000):
            await ids.next_value("orders")
            if ids._holdings.pool._ahead:
                break
        assert ids._holdings.pool._ahead
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        await ids.close()

    asyncio.run(scenario())
    wait_until(lambda: not relay.connections)
