"""Requests take turns at the models, in small steps, and stop when the page no longer waits."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from seqfool.core.capabilities import Runtime
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.replies import Ratings
from seqfool.core.utils import in_batches
from seqfool.search.attack import Started, start_search
from seqfool.search.plan import Plan
from seqfool.search.pool import Call, Calls, respond, run_with

Out = TypeVar("Out")

CHARACTERS_A_STEP = 1000
"""A small model takes four times as many."""


class Stopped(BaseException):
    """The page no longer waits for this work. No handler of a model's errors may catch it."""


class Work:
    """One request uses the models through this. Another thread reads its progress and stops it.

    A model cannot run two things at once, so all work waits in one queue, in the order of asking.
    """

    def __init__(self, queue: deque["Work"], changed: threading.Condition) -> None:
        self._queue, self._changed = queue, changed
        self._is_stopped = self._has_begun = False
        self.progress: Callable[[], dict[str, object]] = dict

    def wait_for_a_turn(self) -> None:
        """Wait. Stopped work leaves the queue at once, unless it has begun to use a model."""
        with self._changed:
            self._queue.append(self)
            self._changed.wait_for(
                lambda: self._queue[0] is self or (self._is_stopped and not self._has_begun)
            )
        if self._is_stopped:
            raise Stopped
        self._has_begun = True

    def end_turn(self) -> None:
        with self._changed:
            self._queue.remove(self)
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def pause(self) -> None:
        """Let those that are waiting go first. Long work calls this between its steps."""
        self.end_turn()
        self.wait_for_a_turn()

    def start_search(self, model: Model, example: Example, plan: Plan) -> Started:
        """Start a search that reports its progress, and lets other requests have their turn."""
        search, _ = started = start_search(model, example, plan)
        search.between_steps = self.pause
        self.progress = lambda: {"queries": search.queries}
        return started

    def run_in_steps(self, model: Model, calls: Calls[Out]) -> Out:
        """Make the model's calls in small batches, with a pause before each."""
        characters = CHARACTERS_A_STEP * (4 if Runtime.of(model).is_small else 1)

        def in_steps(call: Call) -> Any:
            parts = []
            for inputs in in_batches(call.inputs, max(characters // call.inputs[0].length(), 1)):
                self.pause()
                parts.append(respond(model, call._replace(inputs=inputs)))
            if call.answer:
                return Ratings(*map(np.concatenate, zip(*parts, strict=True)))
            return [reply for part in parts for reply in part]

        return run_with(in_steps, calls)
