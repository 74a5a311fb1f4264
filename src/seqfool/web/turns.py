"""Requests take turns at the models, which cannot run two things at once."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Stopped(BaseException):
    """The page no longer waits for this work. No handler of a model's errors may catch it."""


class Turns:
    """A lock that is given out in the order of asking."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def wait(self) -> None:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket)

    def pass_on(self) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()


class Work:
    """One request's use of the models."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._is_stopped = turns, threading.Event()
        self.progress: Callable[[], dict[str, object]] = dict
        """How far it has got. Another thread asks."""

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        self._turns.wait()
        try:
            self._require_wanted()
            yield
        finally:
            self._turns.pass_on()

    def pause(self) -> None:
        """Let those that are waiting go first. Long work calls this between its steps."""
        self._turns.pass_on()
        self._turns.wait()
        self._require_wanted()

    def stop(self) -> None:
        self._is_stopped.set()

    def _require_wanted(self) -> None:
        if self._is_stopped.is_set():
            raise Stopped
