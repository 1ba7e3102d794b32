"""Stands between a client and the real sidecar, to show the requests and to hold back the replies."""

from __future__ import annotations

import socket
import threading
import time
from contextlib import suppress
from typing import Callable

PATIENCE = 30


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.001)


class Relay:
    def __init__(self, path: str, sidecar: str) -> None:
        self.path = path
        self.targets: list[str] = []
        self.connections: list[socket.socket] = []
        """Those that the client has open."""
        self.most_connections = 0
        self.replies_flow = threading.Event()
        self.replies_flow.set()
        self._sidecar = sidecar
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen(1024)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self.replies_flow.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections.append(client)
                self.most_connections = max(self.most_connections, len(self.connections))
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as sidecar, sidecar.makefile("rb") as replies, suppress(OSError):
            sidecar.connect(self._sidecar)
            while request := client.recv(8192):
                sidecar.sendall(request)
                head = list(iter(replies.readline, b"\r\n"))
                length = next(int(line[15:]) for line in head if line.startswith(b"content-length:"))
                reply = b"".join(head) + b"\r\n" + replies.read(length)
                self.targets.append(request.split()[1].decode())
                self.replies_flow.wait()
                client.sendall(reply)
        self.connections.remove(client)
