"""Limits how many requests are out at once, so that 10,000 tasks do not open 10,000 connections."""

from __future__ import annotations

from collections import OrderedDict

from ._caller import Caller

_WIDTH = 64


class Gate:
    """First come, first served. It needs the client's lock to be held."""

    def __init__(self) -> None:
        self._inside: OrderedDict[Caller, None] = OrderedDict()
        self._waiting: OrderedDict[Caller, None] = OrderedDict()

    @property
    def occupancy(self) -> int:
        return len(self._inside)

    def admits(self, caller: Caller) -> bool:
        """If not, the caller's bell rings when it should ask again."""
        caller.gate = self
        if caller not in self._inside:
            if not self._waiting and len(self._inside) < _WIDTH:
                self._inside[caller] = None
            else:
                self._waiting[caller] = None
                while self._inside and (oldest := next(iter(self._inside))).bell.is_stranded():
                    del self._inside[oldest]
                self._let_in()
        return caller in self._inside

    def leave(self, caller: Caller) -> None:
        self._inside.pop(caller, None)
        self._waiting.pop(caller, None)
        self._let_in()

    def _let_in(self) -> None:
        while self._waiting and len(self._inside) < _WIDTH:
            first = next(iter(self._waiting))
            first.bell.ring()
            if not first.bell.is_stranded():
                self._inside[first] = None
            self._waiting.pop(first, None)
