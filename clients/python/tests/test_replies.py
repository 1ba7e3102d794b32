"""The readers of HTTP and of blocks, on seeded random input, and what is made of each reply."""

from __future__ import annotations

import json
import random
from contextlib import suppress

import pytest

from snowlease import RefusedError, _schemes
from snowlease._http import MAX_REPLY_BYTES, Reply, ReplyReader
from snowlease._retry import Setback, judge, pause_after

SEEDS = range(300)
PROBLEM = b'{"code":"no-lease","detail":"no worker ID yet","remedy":"retry"}'


def read(wire: bytes, rng: random.Random) -> Reply:
    reading = ReplyReader().read()
    next(reading)
    try:
        while True:
            size = rng.choice([1, 2, 7, 100, 10_000])
            piece, wire = wire[:size], wire[size:]
            reading.send(piece)
    except StopIteration as done:
        return done.value


def write(rng: random.Random) -> tuple[bytes, int, bytes]:
    status, body = rng.choice([200, 404, 503]), bytes(rng.choices(b"019\r\n: H", k=rng.randrange(200)))
    if rng.random() < 0.5:
        framing, rest = b"Content-Length: %d" % len(body), body
    else:
        size = rng.randint(1, 50)
        chunks = [body[at : at + size] for at in range(0, len(body), size)]
        framing = b"Transfer-Encoding: chunked"
        rest = b"".join(b"%x;a=b\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
        rest += b"0\r\n" + rng.choice([b"", b"Trailer: 1\r\n"]) + b"\r\n"
    headers = [rng.choice([framing, framing.lower(), framing.upper()]), b"X-Content-Length: 3", b"Date: today"]
    rng.shuffle(headers)
    return b"HTTP/1.1 %d Words\r\n%s\r\n\r\n%s" % (status, b"\r\n".join(headers), rest), status, body


def damage(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data))
        insert = rng.choice([b"", b"-", b"9" * 5000, b"\r\n", b"\xff", b'"', b"null", b".5", b"[" * 5000, b"0"])
        data = data[:at] + insert + data[at + rng.randrange(3) :]
    return data


def test_a_reply_reads_the_same_however_it_is_split() -> None:
    for rng in map(random.Random, SEEDS):
        wire, status, body = write(rng)
        assert read(wire, rng) == Reply(status, body)


def test_a_reply_that_is_cut_anywhere_is_a_lost_connection() -> None:
    for rng in map(random.Random, range(20)):
        wire, _, _ = write(rng)
        for length in range(len(wire)):
            with pytest.raises(ConnectionError):
                read(wire[:length], rng)


def test_a_damaged_reply_raises_only_what_the_clients_catch() -> None:
    ends = set()
    for rng in map(random.Random, range(2000)):
        try:
            ends.add(type(read(damage(write(rng)[0], rng), rng)))
        except (ConnectionError, RefusedError) as error:
            ends.add(type(error))
    assert ends == {Reply, ConnectionError, RefusedError}


@pytest.mark.parametrize(
    "wire",
    [
        b"-ERR unknown command\r\n",
        b"HTTP/1.1 200 OK\r\n\r\n123",
        b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nContent-Length: 2\r\n\r\n123",
        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (MAX_REPLY_BYTES + 1),
        b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 20_000,
    ],
    ids=["redis", "no length", "two lengths", "too long", "endless head"],
)
def test_a_reply_that_cannot_be_believed_is_refused(wire: bytes) -> None:
    with pytest.raises(RefusedError, match="bad-reply"):
        read(wire, random.Random(0))


def write_block(rng: random.Random) -> tuple[bytes, list[str]]:
    runs, numbers, first = [], [], rng.randrange(10 ** rng.randint(1, 18))
    for _ in range(rng.randint(1, 4)):
        count, stride = rng.randint(1, 9), rng.randint(1, 5)
        runs.append({"first": str(first), "count": count, "stride": stride})
        numbers += [first + index * stride for index in range(count)]
        first = numbers[-1] + rng.randint(1, 99)
    if rng.random() < 0.5:
        return json.dumps({"validMs": 100, "runs": runs}).encode(), [str(number) for number in numbers]
    fields = {"validMs": 100, "dated": True, "prefix": "%{é}", "digits": 6, "runs": runs}
    return json.dumps(fields).encode(), [f"%{{é}}{number:06}" for number in numbers]


def test_a_block_gives_its_runs_values_and_no_more_than_were_asked_for() -> None:
    for rng in map(random.Random, SEEDS):
        (body, values), most = write_block(rng), rng.randint(1, 40)
        block = _schemes.sequence("orders").read_block(body, most)
        assert (list(block.values), block.size) == (values[:most], len(values[:most]))


def test_a_damaged_block_is_refused_or_repeats_nothing() -> None:
    accepted = 0
    for rng in map(random.Random, range(3000)):
        scheme = rng.choice([_schemes.SNOWFLAKES, _schemes.sequence("orders"), _schemes.uuids(7)])
        block = None
        with suppress(ValueError, RecursionError):
            block = scheme.read_block(damage(write_block(rng)[0], rng), 100)
        if block is not None:
            accepted += 1
            assert len(set(block.values)) == block.size > 0
    assert accepted


@pytest.mark.parametrize(
    "second_run", [{"first": "3", "count": 1, "stride": 1}, {"first": "9", "count": 2, "stride": 0}]
)
def test_runs_that_would_repeat_a_value_are_refused(second_run: dict[str, object]) -> None:
    body = json.dumps({"validMs": 100, "runs": [{"first": "1", "count": 3, "stride": 1}, second_run]})
    with pytest.raises(ValueError, match="increase"):
        _schemes.SNOWFLAKES.read_block(body.encode(), 100)


@pytest.mark.parametrize(
    ("reply", "time_left", "verdict"),
    [
        (Reply(503, PROBLEM), 15, RefusedError),
        (Reply(503, PROBLEM, b"10"), 1, Setback),
        (Reply(503, PROBLEM, b"11"), 15, Setback),
        (Reply(503, PROBLEM, b"11"), 5, RefusedError),
        (Reply(503, PROBLEM, b"9" * 5000), 5, RefusedError),
        (Reply(502, b"<html>"), 15, Setback),
        (Reply(500, b"<html>", b"1"), 15, RefusedError),
    ],
)
def test_a_failure_is_retried_only_where_waiting_helps(reply: Reply, time_left: float, verdict: type) -> None:
    assert type(judge(reply, time_left)) is verdict


def test_pauses_double_up_to_a_limit() -> None:
    assert [pause_after(failures) for failures in (1, 2, 8, 9, 10**6)] == [0.001, 0.002, 0.128, 0.25, 0.25]
