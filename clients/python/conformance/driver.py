"""The conformance driver, as clients/README.md describes it.

usage: driver.py threads|asyncio TIMEOUT_MS [fake]
"""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import threading
import time
from collections.abc import Awaitable
from typing import Any, Callable, cast

from snowlease import AsyncSnowlease, DecodedId, SettingError, Snowlease, SnowleaseError, UnavailableError, encode_id
from snowlease.testing import AsyncFakeSnowlease, FakeSnowlease

Call = Callable[[Any], Any]
"""Takes either client, as their methods have the same names."""


def parse(call: str) -> Call:
    name, _, rest = call.partition(":")
    count, _, after_count = rest.partition(":")
    key, _, shards = (after_count if name == "genes" else rest).rpartition(":")
    calls: dict[str, Call] = {
        "id": lambda ids: ids.next_id(),
        "ids": lambda ids: ids.next_ids(int(count)),
        "text": lambda ids: ids.next_text_id(rest),
        "texts": lambda ids: ids.next_text_ids(int(count), after_count),
        "encode": lambda _: encode_id(int(after_count), cast("Any", count)),
        "read": lambda ids: then(ids.decode(after_count, format=count), lambda parts: parts.id),
        "note": lambda ids: then(ids.decode(rest), lambda parts: "true" if parts.note else "false"),
        "gene": lambda ids: ids.next_gene_id(key, int(shards)),
        "genes": lambda ids: ids.next_gene_ids(key, int(shards), int(count)),
        "suffix": lambda ids: ids.next_suffix_id(rest),
        "suffixes": lambda ids: ids.next_suffix_ids(after_count, int(count)),
        "value": lambda ids: ids.next_value(rest),
        "values": lambda ids: ids.sequence(after_count).next_values(int(count)),
        "number": lambda ids: ids.sequence(rest).next_int(),
        "uuid": lambda ids: ids.next_uuid(int(rest)),
        "uuids": lambda ids: ids.next_uuids(int(count), int(after_count)),
        "decode": lambda ids: ids.decode(rest),
    }
    return calls[name]


def then(result: object, convert: Callable[[Any], object]) -> object:
    async def later(pending: Awaitable[object]) -> object:
        return convert(await pending)

    return later(result) if inspect.isawaitable(result) else convert(result)


def show(result: object) -> str:
    if isinstance(result, SnowleaseError):
        kind = {SettingError: "setting", UnavailableError: "unavailable"}.get(type(result), "refused")
        return f"!{kind} {result.code} {' '.join(str(result).split())}"
    if isinstance(result, DecodedId):
        return f"{result.timestamp_ms} {result.worker_id} {result.sequence}"
    return " ".join(map(str, result)) if isinstance(result, list) else str(result)


class Driver:
    def __init__(self, uses_asyncio: bool, timeout: float, is_fake: bool) -> None:
        self._uses_asyncio = uses_asyncio
        self._ticket_lock = threading.Lock()
        self._last_ticket = 0
        self._results: list[tuple[int, int, object]] = []
        self._client: Snowlease | AsyncSnowlease | SettingError
        try:
            if is_fake:
                self._client = AsyncFakeSnowlease() if uses_asyncio else FakeSnowlease()
            else:
                self._client = AsyncSnowlease(timeout) if uses_asyncio else Snowlease(timeout)
        except SettingError as error:
            self._client = error

    def draw(self, workers: int, times: int, pause: float, calls: list[Call]) -> None:
        if self._uses_asyncio:
            # Each command has an event loop of its own, and all share the client.
            asyncio.run(all_of([self._task(times, pause, calls) for _ in range(workers)]))
        else:
            threads = [threading.Thread(target=self._thread, args=(times, pause, calls)) for _ in range(workers)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        sys.stdout.write("".join(f"{began} {ended} {show(result)}\n" for began, ended, result in self._results))
        sys.stdout.flush()
        self._results.clear()

    def fork(self, times: int, calls: list[Call]) -> None:
        if child := os.fork():
            if os.waitpid(child, 0)[1]:
                sys.exit("the forked child failed")
        else:
            self.draw(1, times, 0, calls)
            os._exit(0)

    def close(self) -> None:
        if isinstance(self._client, AsyncSnowlease):
            asyncio.run(self._client.close())
        elif isinstance(self._client, Snowlease):
            self._client.close()

    def _ticket(self) -> int:
        with self._ticket_lock:
            self._last_ticket += 1
            return self._last_ticket

    def _make(self, call: Call) -> Any:  # noqa: ANN401
        if isinstance(self._client, SettingError):
            raise self._client
        return call(self._client)

    def _thread(self, times: int, pause: float, calls: list[Call]) -> None:
        for index in range(times):
            began = self._ticket()
            try:
                result = self._make(calls[index % len(calls)])
            except SnowleaseError as error:
                self._results.append((began, self._ticket(), error))
                return
            self._results.append((began, self._ticket(), result))
            if pause:
                time.sleep(pause)

    async def _task(self, times: int, pause: float, calls: list[Call]) -> None:
        for index in range(times):
            began = self._ticket()
            try:
                result = self._make(calls[index % len(calls)])
                if inspect.isawaitable(result):
                    result = await result
            except SnowleaseError as error:
                self._results.append((began, self._ticket(), error))
                return
            self._results.append((began, self._ticket(), result))
            if pause:
                await asyncio.sleep(pause)


async def all_of(tasks: list[Awaitable[None]]) -> None:
    await asyncio.gather(*tasks)


def main() -> None:
    driver = Driver(sys.argv[1] == "asyncio", int(sys.argv[2]) / 1000, sys.argv[3:] == ["fake"])
    for line in sys.stdin:
        command, *words = line.split()
        if command == "draw":
            driver.draw(int(words[0]), int(words[1]), float(words[2]) / 1000, list(map(parse, words[3:])))
        elif command == "fork":
            driver.fork(int(words[0]), list(map(parse, words[1:])))
        elif command == "close":
            driver.close()
        else:
            sys.exit(f"there is no command {command!r}")
        print("done", flush=True)


if __name__ == "__main__":
    main()
