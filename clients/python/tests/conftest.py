"""These tests run under tests/with-sidecar. They add what is Python's own to the conformance suite."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from relay import Relay

import snowlease


@pytest.fixture
def relay() -> Iterator[Relay]:
    # pytest's own folders can be too deep for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        relay = Relay(f"{folder}/relay.sock", os.environ["SNOWLEASE_SOCKET"])
        yield relay
        relay.close()


@pytest.fixture
def importable(monkeypatch: pytest.MonkeyPatch) -> None:
    """Lets the programs that a test starts import the package."""
    monkeypatch.setenv("PYTHONPATH", str(Path(snowlease.__file__).parents[1]))
