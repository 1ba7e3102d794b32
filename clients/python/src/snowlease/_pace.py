"""How large a lane's next block should be."""

from __future__ import annotations

import math

_MEMORY = 0.1
_MAX_BLOCK = 10_000_000


class Pace:
    """Remembers about how many values were handed out in the last 100 ms. A block is a quarter of that."""

    def __init__(self) -> None:
        self._recent = 0.0
        self._since = -math.inf
        self._handed_out = 0
        self._has_wasted = False

    def handle_waste(self) -> None:
        self._has_wasted = True

    def handle_awaited_reply(self, now: float) -> None:
        """Time that was spent waiting for the sidecar is no sign that demand fell."""
        self._since = now

    def next_count(self, now: float, handed_out: int, waiting: int) -> int:
        """Call it once for each request. `handed_out` counts from the lane's start."""
        elapsed = max(0.0, now - self._since)
        if self._has_wasted or elapsed >= _MEMORY:
            self._recent = 0
        else:
            self._recent = self._recent * (1 - elapsed / _MEMORY) + handed_out - self._handed_out
        self._since, self._handed_out, self._has_wasted = now, handed_out, False
        return min(max(1, waiting, int(self._recent / 4)), _MAX_BLOCK)
