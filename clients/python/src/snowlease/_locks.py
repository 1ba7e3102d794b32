"""Frees a lock that an interrupt has left held."""

from __future__ import annotations

from contextlib import suppress
from threading import RLock

from ._errors import SnowleaseError


def release_after(error: BaseException, lock: RLock) -> None:
    """Call it only outside every `with lock`.

    In some versions of Python, such as 3.9 and 3.14, a signal handler's exception can strike between `with` and its
    body. The thread then keeps the lock, and all others would wait for ever.
    """
    # These are no interrupts, and can come from a handler or a finaliser that runs while the lock is rightly held.
    if isinstance(error, (SnowleaseError, GeneratorExit)):
        return
    # It raises once this thread does not hold it.
    with suppress(RuntimeError):
        while True:
            lock.release()
