"""Let threads take turns at an object, without the object holding a lock that cannot be pickled."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

_LOCKS: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
"""A lock lasts while some thread holds it or waits for it."""
_FINDING = threading.Lock()


@contextmanager
def locked(shared: object) -> Iterator[None]:
    """Wait until no other thread is within `locked` for this very object. It may be nested."""
    with _FINDING:
        lock = _LOCKS.setdefault(id(shared), threading.RLock())
    with lock:
        yield
