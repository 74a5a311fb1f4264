"""This module declares what the page may ask for, and lets requests take turns at the models.

A model, a defence or a kind of edit is only picked from a list, so a request names no file.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeInt

from seqfool.options.shared import EditCount, Effort

LONGEST_TEXT = 5000
MOST_RESULTS = 500

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Row(Strict):
    text: Text
    pair: Text | None = None
    columns: dict[str, JsonValue] = {}
    label: Any = None
    """A row has one only where the goal is about it, as it is about a query's document."""


class Settings(Strict):
    """The numbers are places in lists, whose first entry is what the command was given."""

    model: NonNegativeInt = 0
    defence: NonNegativeInt | None = None
    edits: NonNegativeInt = 0
    effort: Effort | None = None
    max_edits: EditCount | None = None
    target: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class RowRequest(Strict):
    row: Row
    settings: Settings = Settings()


class SpanRequest(RowRequest):
    field: str
    start: NonNegativeInt
    end: NonNegativeInt


class SaveRequest(Strict):
    keys: Annotated[list[str], Field(min_length=1, max_length=MOST_RESULTS)]


class ExperimentRequest(Strict):
    text: Annotated[str, Field(max_length=200)]
    offset: NonNegativeInt


class Stopped(BaseException):
    """The page no longer waits for this work. No handler of a model's errors may catch it."""


class FairLock:
    """This lock is granted in the order of asking. A model cannot run two things at once."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def acquire(self) -> None:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket)

    def release(self) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()


class Work:
    """This is one request's use of the models. Another thread reads its progress and stops it."""

    def __init__(self, lock: FairLock) -> None:
        self._lock = lock
        self.is_stopped = False
        self.progress: Callable[[], dict[str, object]] = dict

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        try:
            self._wait()
            yield
        finally:
            self._lock.release()

    def pause(self) -> None:
        """Let those that are waiting go first. Long work calls this between its steps."""
        self._lock.release()
        self._wait()

    def _wait(self) -> None:
        self._lock.acquire()
        if self.is_stopped:
            raise Stopped
