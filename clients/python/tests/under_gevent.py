"""Prints IDs that greenlets draw. test_blocking.py runs it.

usage: under_gevent.py made-before-patching | made-after-patching | fork-in-mid-request | fork-after-hand-over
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


def draw_one() -> None:
    os.write(1, f"{ids.next_id()}\n".encode())


def draw_one_and_fork() -> None:
    draw_one()
    children.append(os.fork())


children: list[int] = []
works = {
    "fork-in-mid-request": [draw],
    # The second asks for the third too, and forks when the third has been handed its ID but has not run yet.
    "fork-after-hand-over": [draw_one, draw_one_and_fork, draw_one],
}
greenlets = [gevent.spawn(work) for work in works.get(sys.argv[1], [draw] * 1000)]
# Each greenlet runs until it waits for a reply.
gevent.sleep(0)
os.write(2, b"all are waiting\n")
if sys.argv[1] == "fork-in-mid-request":
    children.append(os.fork())
gevent.joinall(greenlets, raise_error=True)
for child in filter(None, children):
    assert os.waitpid(child, 0)[1] == 0
