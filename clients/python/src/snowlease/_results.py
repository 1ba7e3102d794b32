"""What `decode` and `status` return."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar
from uuid import UUID

T = TypeVar("T")


@dataclass(frozen=True)
class DecodedId:
    """What a snowflake is made of."""

    id: int
    """Without its suffix."""
    timestamp_ms: int
    worker_id: int
    """The datacenter and worker fields, read as one number."""
    datacenter: int | None
    worker: int
    sequence: int
    suffix: str | None
    shard: int | None
    """Only if `shards` was given."""
    layout: str
    note: str | None = field(default=None, compare=False)
    """The sidecar's warning that digits which were read as decimal could also be a short text."""

    @property
    def time(self) -> datetime:
        """In UTC."""
        return _time(self.timestamp_ms)


@dataclass(frozen=True)
class DecodedUuid:
    """What a UUID says of itself. Version 4 has no time."""

    id: UUID
    version: int
    timestamp_ms: int | None

    @property
    def time(self) -> datetime | None:
        """In UTC."""
        return None if self.timestamp_ms is None else _time(self.timestamp_ms)


@dataclass(frozen=True)
class Status:
    """The sidecar's state."""

    ready: bool
    """Whether IDs flow."""
    state: str
    message: str
    version: str
    pool: str | None
    worker_id: int | None
    ids_issued: int
    fields: Mapping[str, Any] = field(repr=False, hash=False)
    """The whole reply, with the names that the HTTP API gives."""


def _time(unix_ms: int) -> datetime:
    # A UUID's time can lie past the year 9999, where datetime ends.
    epoch, last = datetime.fromtimestamp(0, timezone.utc), datetime.max.replace(tzinfo=timezone.utc)
    return epoch + timedelta(milliseconds=min(unix_ms, (last - epoch) // timedelta(milliseconds=1)))


def json_object(body: bytes) -> dict[str, Any]:
    fields = json.loads(body)
    if isinstance(fields, dict):
        return fields
    raise ValueError("it is not a JSON object")


def required(fields: object, name: str, kind: type[T]) -> T:
    value = fields.get(name) if isinstance(fields, dict) else None
    if isinstance(value, kind) and type(value) is kind:
        return value
    raise ValueError(f"it has no usable {name}")


def optional(fields: Mapping[str, object], name: str, kind: type[T]) -> T | None:
    return None if fields.get(name) is None else required(fields, name, kind)


def read_decoded(body: bytes) -> DecodedId | DecodedUuid:
    fields = json_object(body)
    text = required(fields, "id", str)
    if "-" in text:
        return DecodedUuid(UUID(text), required(fields, "version", int), optional(fields, "timestampMs", int))
    return DecodedId(
        id=int(text),
        timestamp_ms=required(fields, "timestampMs", int),
        worker_id=required(fields, "workerId", int),
        datacenter=optional(fields, "datacenter", int),
        worker=required(fields, "worker", int),
        sequence=required(fields, "sequence", int),
        suffix=optional(fields, "suffix", str),
        shard=optional(fields, "shard", int),
        layout=required(fields, "layout", str),
        note=optional(fields, "note", str),
    )


def read_status(body: bytes) -> Status:
    fields = json_object(body)
    return Status(
        ready=required(fields, "ready", bool),
        state=required(fields, "state", str),
        message=required(fields, "message", str),
        version=required(fields, "version", str),
        pool=optional(fields, "pool", str),
        worker_id=optional(fields, "workerId", int),
        ids_issued=required(fields, "idsIssued", int),
        fields=fields,
    )
