"""Prints IDs that greenlets draw. test_blocking.py runs it.

usage: under_gevent.py made-before-patching | made-after-patching | fork
"""

from __future__ import annotations

import os
import sys

import gevent
from gevent import monkey

from snowlease import Snowlease

assert "ssl" not in sys.modules, "gevent could not patch it any more"
ids = Snowlease()
monkey.patch_all()
if sys.argv[1] != "made-before-patching":
    ids = Snowlease()


def draw() -> None:
    first, gene, last = ids.next_id(), ids.next_gene_id(1, 2), ids.next_id()
    assert first < last
    os.write(1, f"{first} {gene} {last}\n".encode())


greenlets = [gevent.spawn(draw) for _ in range(1 if sys.argv[1] == "fork" else 1000)]
# Each greenlet runs until it waits for a reply. A fork then copies it, in mid-call.
gevent.sleep(0)
os.write(2, b"all are waiting\n")
child = os.fork() if sys.argv[1] == "fork" else 0
gevent.joinall(greenlets, raise_error=True)
if child:
    assert os.waitpid(child, 0)[1] == 0
