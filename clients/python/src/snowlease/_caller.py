"""A call that needs the sidecar, as lanes and gates see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ._errors import RefusedError
    from ._gate import Gate
    from ._lane import Lane
    from ._retry import Setback


class Bell(Protocol):
    """How a thread or a task waits for another. A ring after `arm` is never lost, and one too many does no harm."""

    def arm(self) -> None: ...

    def ring(self) -> None: ...

    def is_stranded(self) -> bool:
        """Whether its owner cannot run, like a task whose event loop has stopped."""


class Caller:
    def __init__(self, bell: Bell, deadline: float) -> None:
        self.bell = bell
        self.deadline = deadline
        self.count: int | None = None
        """The size of a batch, or None for a single value."""
        self.wants_number = False
        self.ticket = 0
        """Its place among those who have waited in its lane."""
        self.answer: list[Any] | RefusedError | None = None
        self.failures = 0
        self.setback: Setback | None = None
        # What it must leave when it ends, however it ends.
        self.lane: Lane[Any] | None = None
        self.gate: Gate | None = None
