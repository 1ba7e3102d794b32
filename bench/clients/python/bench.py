"""Snowflakes a second from the Python clients, beside the same clients with blocks off. Run it by `tasks bench`."""

from __future__ import annotations

import asyncio
import statistics
import time
from typing import Callable

from snowlease import AsyncSnowlease, Snowlease

# The sidecar lends 900 ms of IDs to a burst, so each measurement directly follows a longer warm-up.
WARM_UP_SECONDS = 2.0
MEASURED_SECONDS = 1.5
ROUNDS = 3
CALLS_BETWEEN_LOOKS_AT_THE_CLOCK = 500


def blocking(blocks: bool) -> float:
    def rate(ids: Snowlease, seconds: float) -> float:
        began, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            for _ in range(CALLS_BETWEEN_LOOKS_AT_THE_CLOCK):
                ids.next_id()
            calls += CALLS_BETWEEN_LOOKS_AT_THE_CLOCK
        return calls / elapsed

    with Snowlease(blocks=blocks) as ids:
        rate(ids, WARM_UP_SECONDS)
        return rate(ids, MEASURED_SECONDS)


def with_asyncio(blocks: bool) -> float:
    async def rate(ids: AsyncSnowlease, seconds: float) -> float:
        began, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            for _ in range(CALLS_BETWEEN_LOOKS_AT_THE_CLOCK):
                await ids.next_id()
            calls += CALLS_BETWEEN_LOOKS_AT_THE_CLOCK
        return calls / elapsed

    async def measure() -> float:
        async with AsyncSnowlease(blocks=blocks) as ids:
            await rate(ids, WARM_UP_SECONDS)
            return await rate(ids, MEASURED_SECONDS)

    return asyncio.run(measure())


def compare(measure: str, run: Callable[[bool], float]) -> None:
    # The two take turns, so that a change in the machine's load falls on both.
    rounds = [(run(True), run(False)) for _ in range(ROUNDS)]
    ours, peers = (statistics.median(figures) for figures in zip(*rounds))
    print(f"{measure}\tone round trip for each ID\t{ours:.0f}\t{peers:.0f}\tIDs a second", flush=True)


if __name__ == "__main__":
    compare("Snowflakes in Python, 1 thread", blocking)
    compare("Snowflakes in Python with asyncio, 1 task", with_asyncio)
