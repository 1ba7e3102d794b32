"""Unique IDs from the snowlease sidecar.

A call retries until its timeout, and then raises: it never makes an ID itself.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._blocking import Sequence, Snowlease
from ._errors import RefusedError, SettingError, SnowleaseError, UnavailableError
from ._results import DecodedId, DecodedUuid, Status
from ._settings import DEFAULT_TIMEOUT
from ._text import TextFormat, encode_id, parse_id

__all__ = [
    "DEFAULT_TIMEOUT",
    "AsyncSequence",
    "AsyncSnowlease",
    "DecodedId",
    "DecodedUuid",
    "RefusedError",
    "Sequence",
    "SettingError",
    "Snowlease",
    "SnowleaseError",
    "Status",
    "TextFormat",
    "UnavailableError",
    "encode_id",
    "parse_id",
]

if TYPE_CHECKING:
    from ._asyncio import AsyncSequence, AsyncSnowlease
else:

    def __getattr__(name: str) -> type:
        # asyncio imports ssl, which gevent cannot patch afterwards. So it is imported only for those who ask.
        if name in ("AsyncSequence", "AsyncSnowlease"):
            from . import _asyncio

            return getattr(_asyncio, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
