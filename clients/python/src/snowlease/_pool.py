"""A client's connections. They are plain sockets, which belong to no thread and no event loop."""

from __future__ import annotations

import socket
import threading
import weakref
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from ._settings import Address

MAX_IDLE = 16
PIECE_BYTES = 64 * 1024
_MAX_AHEAD = 8
# Without it, a program that has restored SIGPIPE would die with its sidecar.
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


def places(address: Address, flags: int = 0) -> list[tuple[int, Any]]:
    """The families and socket addresses to try. It blocks while a host's name is looked up."""
    if address.port is None:
        return [(socket.AF_UNIX, address.place)]
    found = socket.getaddrinfo(address.place, address.port, type=socket.SOCK_STREAM, flags=flags)
    return [(family, place) for family, _, _, _, place in found]


def send(connection: socket.socket, request: bytes) -> None:
    """A request is small and nothing is queued before it, so this does not wait."""
    if connection.send(request, _SEND_FLAGS) < len(request):
        raise ConnectionError("the request could not be sent whole")


class Pool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._idle: list[socket.socket] = []
        self._ahead: OrderedDict[object, socket.socket] = OrderedDict()
        """Connections with a reply that nobody has needed yet."""
        self._open: dict[socket.socket, bool] = {}
        """All of them, in use too, and whether each may be used again."""
        # A client that is dropped without `close` should cause no ResourceWarning.
        weakref.finalize(self, _close_all, self._open)

    def new(self, family: int) -> socket.socket:
        connection = socket.socket(family, socket.SOCK_STREAM)
        with self.lock:
            self._open[connection] = True
        return connection

    def take_idle(self) -> socket.socket | None:
        with self.lock:
            return self._idle.pop() if self._idle else None

    def give_back(self, connection: socket.socket, is_reusable: bool) -> None:
        with self.lock:
            if is_reusable and self._open.get(connection):
                self._idle.append(connection)
            else:
                self.discard(connection)

    def discard(self, connection: socket.socket) -> None:
        with self.lock:
            with suppress(OSError):
                connection.close()
            self._open.pop(connection, None)

    def send_ahead(self, name: object, request: bytes) -> bool:
        """Sends a request on an idle connection, and keeps that until `take_ahead` or until it is the oldest."""
        connection = self.take_idle()
        if connection is None:
            return False
        try:
            send(connection, request)
        except OSError:
            self.discard(connection)
            return False
        with self.lock:
            if not self._open.get(connection):
                self.discard(connection)
                return False
            self._ahead[name] = connection
            if len(self._ahead) > _MAX_AHEAD:
                self.discard(self._ahead.popitem(last=False)[1])
        return True

    def take_ahead(self, name: object) -> socket.socket | None:
        with self.lock:
            return self._ahead.pop(name, None)

    def trim(self, most: int) -> None:
        """Closes idle connections until at most that many are open."""
        with self.lock:
            while self._idle and len(self._open) > most:
                self.discard(self._idle.pop(0))

    def close(self) -> None:
        """Those in use are closed when they come back."""
        with self.lock:
            self._open.update(dict.fromkeys(self._open, False))
            while self._ahead:
                self.discard(self._ahead.popitem()[1])
            self.trim(0)

    def abandon(self) -> None:
        """In a forked child: closes its copies, which leaves the parent's open."""
        # A thread that the fork left behind may hold the lock.
        self.lock = threading.RLock()
        self._idle, self._ahead = [], OrderedDict()
        for connection in list(self._open):
            self.discard(connection)


def _close_all(connections: dict[socket.socket, bool]) -> None:
    for connection in list(connections):
        with suppress(OSError):
            connection.close()
