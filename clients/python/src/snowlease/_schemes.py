"""For each kind of value: which routes serve it, and how their replies are read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Callable, Generic, TypeVar
from urllib.parse import quote
from uuid import UUID

from ._errors import RefusedError, quoted, refusal
from ._http import Request
from ._results import json_object, optional, required

T = TypeVar("T")

_NUMBER = re.compile(r"0|[1-9][0-9]{0,19}")
_DIGIT = re.compile(r"[0-9]")
_MAX_WIDTH = 64


@dataclass(frozen=True)
class Delivery(Generic[T]):
    """A reply of the block route. Runs are expanded only as their values are taken."""

    values: Iterator[T]
    size: int
    life: float
    """In seconds."""
    is_dated: bool = False
    has_prefix: bool = False


@dataclass(frozen=True)
class Scheme(Generic[T]):
    """Its readers raise ValueError for what no sidecar sends."""

    one_route: str
    batch_route: str
    """It ends where the count goes."""
    block_query: str
    read_value: Callable[[str], T]
    read_number: Callable[[int], T] | None = None
    """Makes a value of a run's number, if that cannot fail."""
    sequence_key: str | None = None

    def plain_request(self, count: int | None) -> Request:
        return Request(self.one_route if count is None else f"{self.batch_route}{count}")

    def block_request(self, count: int, integers: bool) -> Request:
        return Request(f"/v1/block?count={count}{self.block_query}{'&integers=true' if integers else ''}")

    def read_plain(self, body: bytes, count: int | None) -> list[T]:
        # Text, because an older sidecar does not escape a serial's prefix in JSON.
        texts = body.decode().split()
        if self.sequence_key is not None and not all(map(_DIGIT.search, texts)):
            raise ValueError("it has a value with no count in it")
        if len(texts) != (count or 1):
            raise ValueError(f"it has {len(texts)} values, not {count or 1}")
        return list(map(self.read_value, texts))

    def read_block(self, body: bytes, most: int) -> Delivery[T]:
        fields = json_object(body)
        valid_ms = required(fields, "validMs", int)
        prefix, width = optional(fields, "prefix", str) or "", optional(fields, "digits", int) or 0
        if not 0 <= valid_ms < 2**63 or not 0 <= width <= _MAX_WIDTH:
            raise ValueError("its validMs or digits is out of range")

        values: Iterator[T]
        if fields.get("runs") is None:
            texts = _strings(fields, "values")[:most]
            size, values = len(texts), iter(list(map(self.read_value, texts)))
        else:
            runs = _runs(required(fields, "runs", list), most)
            size, numbers = sum(map(len, runs)), chain.from_iterable(runs)
            if self.read_number and not prefix and not width:
                values = map(self.read_number, numbers)
            else:
                values = map(self.read_value, map(partial(_padded, prefix, width), numbers))
                if self.sequence_key is None:
                    # Such text may be no ID, which must show now and not when it is handed out.
                    values = iter(list(values))
        if size == 0:
            raise ValueError("it has no values")
        return Delivery(values, size, valid_ms / 1000, bool(optional(fields, "dated", bool)), bool(prefix))

    def not_a_number(self) -> RefusedError:
        detail = f"the sequence {quoted(self.sequence_key)}: its values are serials, not integers"
        return refusal("wrong-sequence-shape", detail, "draw it as text")


def _strings(fields: dict[str, Any], name: str) -> list[str]:
    texts = required(fields, name, list)
    if not all(type(text) is str for text in texts):
        raise ValueError(f"its {name} are not strings")
    return texts


def _runs(written: list[object], most: int) -> list[range]:
    runs: list[range] = []
    for fields in written:
        first = _snowflake(required(fields, "first", str))
        count, stride = required(fields, "count", int), required(fields, "stride", int)
        if count < 1 or not 1 <= stride < 2**64 or (runs and first <= runs[-1][-1]):
            raise ValueError("its runs do not increase")
        runs.append(range(first, first + min(count, most) * stride, stride))
        most -= count
        if most <= 0:
            break
    return runs


def _padded(prefix: str, width: int, number: int) -> str:
    return prefix + str(number).zfill(width)


def is_number(text: str) -> bool:
    """Whether the text is how a number prints. With a leading zero it is not: as a number it would lose that."""
    return _NUMBER.fullmatch(text) is not None


def _digits(text: str) -> str:
    if not (text.isascii() and text.isdigit() and len(text) <= 26):
        raise ValueError("a value is not an ID")
    return text


def _snowflake(text: str) -> int:
    return int(_digits(text))


def _sequence_value(text: str) -> str:
    if not text:
        raise ValueError("a value is empty")
    return text


SNOWFLAKES = Scheme("/v1/id", "/v1/ids?count=", "", _snowflake, int)


def uuids(version: int) -> Scheme[UUID]:
    return Scheme(f"/v1/uuid?version={version}", f"/v1/uuid?version={version}&count=", f"&uuid={version}", UUID)


def sequence(key: str) -> Scheme[str]:
    encoded = quote(key, safe="")
    route = f"/v1/sequences/{encoded}/next"
    return Scheme(route, f"{route}?count=", f"&sequence={encoded}", _sequence_value, str, key)


def genes(key: int, shards: int) -> Scheme[int]:
    query = f"gene={key}&shards={shards}"
    return Scheme(f"/v1/id?{query}", f"/v1/ids?{query}&count=", "", _snowflake)


def suffixes(key: int) -> Scheme[str]:
    return Scheme(f"/v1/id?suffix={key}", f"/v1/ids?suffix={key}&count=", "", _digits)
