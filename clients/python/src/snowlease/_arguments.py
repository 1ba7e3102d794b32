"""Checks arguments, with the sidecar's codes, so that a call ends alike with blocks, without and on a fake."""

from __future__ import annotations

import operator
import re
from typing import SupportsIndex
from uuid import UUID

from ._errors import quoted, refusal
from ._text import base_named, base_of, read_in

_MAX_BATCH = 100_000
_MAX_KEY_BYTES = 253
_DIGITS = re.compile(r"[0-9]{1,64}")
_SEQUENCE_KEY = re.compile(r"[^\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def _whole_number(value: object) -> int | None:
    """A number of up to 64 digits, which may be written as a string."""
    if isinstance(value, str):
        return int(value.strip()) if _DIGITS.fullmatch(value.strip()) else None
    if isinstance(value, SupportsIndex) and not isinstance(value, bool):
        number = operator.index(value)
        return number if 0 <= number < 10**64 else None
    return None


def count(value: object) -> int:
    number = value if type(value) is int else _whole_number(value)
    if number is None or not 1 <= number <= _MAX_BATCH:
        detail = f"the count {quoted(value)} is not a whole number from 1 to {_MAX_BATCH}"
        raise refusal("bad-count", detail, "ask for a count in that range, in several calls if need be")
    return number


def shard_key(value: object) -> int:
    number = _whole_number(value)
    if number is None:
        detail = f"the shard key {quoted(value)} is not a whole number of 1 to 64 digits"
        raise refusal("bad-key", detail, "pass the number that you shard on")
    return number


def shards(value: object) -> int:
    number = _whole_number(value)
    if number is None or not 1 <= number < 2**32:
        detail = f"shards {quoted(value)} is not a whole number from 1 to {2**32 - 1}"
        raise refusal("bad-shards", detail, "pass the number of shards")
    return number


def uuid_version(value: object) -> int:
    number = value if type(value) is int else _whole_number(value)
    if number is None or number not in (4, 7):
        raise refusal("bad-version", f"there is no UUID version {quoted(value)} here", "use 7 or 4")
    return number


def sequence_key(value: object) -> str:
    key = value.strip() if isinstance(value, str) else ""
    if not _SEQUENCE_KEY.fullmatch(key) or len(key.encode()) > _MAX_KEY_BYTES:
        reason = f"a key is a string of 1 to {_MAX_KEY_BYTES} bytes, with no spaces or control characters"
    elif key.lower() == "snowflake":
        reason = "that key is reserved"
    else:
        return key
    remedy = "use the key that `kubectl get idsequences` shows"
    raise refusal("bad-sequence-key", f"the sequence {quoted(value)}: {reason}", remedy)


def encoded_id(value: object, format: object, suffixed: bool) -> str:
    """A snowflake or a UUID, as the sidecar reads it. A short text becomes decimal, which an older one reads too."""
    number = _whole_number(value)
    base = base_of(value) if isinstance(value, str) and number is None else None
    if format is not None:
        base = base_named(format)
    if base is not None:
        if suffixed:
            raise refusal("bad-id", f"an ID in {base.name} never has a suffix", "leave out suffixed")
        return str(read_in(base, value))
    if isinstance(value, UUID):
        return str(value)
    if number is not None:
        # With its zeros, by which the sidecar tells whether it could be a short text.
        return value.strip() if isinstance(value, str) else str(number)
    try:
        return str(UUID(value.strip() if isinstance(value, str) else ""))
    except ValueError:
        detail = f"{quoted(value)} is not an ID"
        raise refusal("bad-id", detail, "pass a whole number, base62, base32 or a UUID") from None
