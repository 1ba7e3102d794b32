"""Arguments as users give them end alike with blocks, without, and on the fake."""

from __future__ import annotations

import asyncio
import inspect
import os
from datetime import datetime, timedelta, timezone
from pathlib import Path
from uuid import UUID

import pytest

from snowlease import AsyncSequence, AsyncSnowlease, RefusedError, Sequence, SettingError, Snowlease, UnavailableError
from snowlease.testing import AsyncFakeSnowlease, FakeSnowlease

TWEET = 1050118621198921728


@pytest.fixture(params=["blocks", "no blocks", "fake"])
def ids(request: pytest.FixtureRequest) -> Snowlease:
    if request.param != "fake":
        return Snowlease(blocks=request.param == "blocks")
    fake = FakeSnowlease()
    fake.define_sequence("tickets", prefix="SO", digits=6)
    return fake


def test_a_bad_argument_is_refused_with_the_sidecars_code(ids: Snowlease) -> None:
    counted = [ids.next_ids, ids.next_uuids, ids.sequence("orders").next_values, lambda n: ids.next_suffix_ids(1, n)]
    cases = [
        ("bad-count", counted, [0, -1, 100_001, None, 1.5, True, "x", 10**5000]),
        ("bad-key", [ids.next_suffix_id, lambda key: ids.next_gene_id(key, 4)], [-1, "", "1&a", "²", None, 10**64]),
        ("bad-shards", [lambda shards: ids.next_gene_id(1, shards)], [0, -4, 4097, None, 2**32]),
        ("bad-version", [ids.next_uuid], [5, None, [], 7.0]),
        ("bad-sequence-key", [ids.next_value, ids.sequence], ["", "a b", "é" * 127, "Snowflake", "\ud800", None, []]),
        ("bad-id", [ids.decode], ["", "a/b", -1, None, 2**63, 1.0]),
        ("wrong-sequence-shape", [lambda key: ids.sequence(key).next_int()], ["tickets"]),
    ]
    for code, methods, arguments in cases:
        for method in methods:
            for argument in arguments:
                with pytest.raises(RefusedError) as caught:
                    method(argument)
                assert (caught.value.code, caught.value.status) == (code, 400)
                assert caught.value.remedy in str(caught.value)


def test_an_untidy_argument_gives_the_clean_result(ids: Snowlease) -> None:
    assert int(ids.next_value(" orders\n")) < ids.sequence("orders ").next_int() < int(ids.next_value("orders"))
    assert ids.next_gene_id(" 0013 ", 10) % 10 == 3
    assert [id % 7 for id in ids.next_gene_ids(10**63, 7, 2)] == [10**63 % 7] * 2
    assert ids.next_suffix_id(42).endswith("000042")
    assert len(ids.next_ids("3")) == 3


def test_decode_and_status_are_typed(ids: Snowlease) -> None:
    parts = ids.decode(f" {TWEET}000042 ", shards=16)
    assert (parts.id, parts.suffix, parts.shard, parts.worker_id, parts.datacenter) == (TWEET, "000042", 10, 347, 10)
    assert parts.time == datetime(2018, 10, 10, 20, 19, 24, 211_000, timezone.utc)
    assert ids.decode(5_000_042, suffixed=True).id == 5
    assert ids.decode(UUID("0190b6a0-7f3a-7cc2-9c1d-3b1f6a0e2d11")).timestamp_ms == 1721050890042
    assert ids.decode("ffffffff-ffff-7cc2-9c1d-3b1f6a0e2d11").time.year == 9999
    assert ids.decode(ids.next_uuid(4)).time is None
    status = ids.status()
    assert (status.ready, status.state, status.worker_id, status.fields["ready"]) == (True, "serving", 0, True)


@pytest.mark.parametrize(
    "options",
    [
        *({"timeout": timeout} for timeout in (0, -1, None, "15", float("nan"))),
        *({"url": url} for url in (80, "http://a..b", "http://a:0", "http://a:65536", "http://me:secret@a")),
        *({"socket": path} for path in ("/a" * 60, "a\0b", "\ud800")),
        {"blocks": "off"},
    ],
    ids=ascii,
)
def test_a_bad_option_is_refused_at_once(options: dict[str, object]) -> None:
    with pytest.raises(SettingError) as caught:
        Snowlease(**options)
    assert caught.value.code == "bad-setting"
    assert "secret" not in str(caught.value)


def test_an_option_wins_over_any_variable(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SNOWLEASE_URL", "ftp://unusable")
    monkeypatch.setenv("SNOWLEASE_BLOCKS", "unusable")
    by_name = os.environ["SNOWLEASE_TEST_URL"].replace("127.0.0.1", "localhost")
    first = Snowlease(timedelta(seconds=9), socket=Path(os.environ["SNOWLEASE_SOCKET"]), blocks=True).next_id()
    second = Snowlease(float("inf"), url=by_name, blocks=False).next_id()
    assert first < second < asyncio.run(AsyncSnowlease(float("inf"), url=by_name, blocks=True).next_id())


@pytest.mark.parametrize(
    ("code", "kind"), [("no-lease", UnavailableError), ("unreachable", UnavailableError), ("bad-key", RefusedError)]
)
def test_the_fake_fails_on_the_very_next_call(code: str, kind: type[Exception]) -> None:
    fake = AsyncFakeSnowlease()

    async def scenario() -> None:
        before = [await fake.next_value("orders") for _ in range(50)]
        fake.fail_with(code)
        with pytest.raises(kind) as caught:
            await fake.next_value("orders")
        fake.fail_with(None)
        assert (before[-1], caught.value.code, await fake.next_value("orders")) == ("50", code, "51")

    asyncio.run(scenario())


@pytest.mark.parametrize("classes", [(Snowlease, AsyncSnowlease), (Sequence, AsyncSequence)])
def test_both_clients_have_the_same_methods(classes: tuple[type, type]) -> None:
    def methods(kind: type) -> dict[str, list[object]]:
        public = [(name, code) for name, code in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"]
        return {name: [code.__doc__, *inspect.signature(code).parameters.values()] for name, code in public}

    assert methods(classes[0]) == methods(classes[1]) != {}
