"""Run a user's function, plain or `async`, and try again when a service behind it is busy."""

import ast
import asyncio
import copy
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import is_dataclass
from functools import cache
from typing import Any

import numpy as np

from seqfool.core.arrays import is_tensor
from seqfool.core.cost import Usage
from seqfool.core.errors import SeqfoolError, describe_error
from seqfool.core.json_values import as_json
from seqfool.core.parts import name_of
from seqfool.models.backends.function.outputs import plain
from seqfool.models.session import OutageError, Session, TryAgain, is_transient, pause_in

SECONDS_TO_ANSWER = 300.0
_OF_A_CLIENT = set(
    "APIConnectionError ClientConnectionError ConnectionError Timeout TransportError".split()
)
"""The usual HTTP clients raise these, none of which is Python's own ConnectionError."""


class FunctionSession(Session):
    """A request is the list of arguments for one call."""

    keeps_objects = False
    """If true, a reply is stored only if it comes back as the very same value."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        max_requests: int | None,
        concurrency: int | None,
        joins_chunks: bool,
    ) -> None:
        super().__init__(name, max_requests, concurrency)
        self.function, self._joins_chunks = function, joins_chunks
        self._places = threading.Semaphore(self.concurrency)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_places": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._places = threading.Semaphore(self.concurrency)

    def attempt(self, request: Any) -> Any:
        with self._places:
            # A chat function may add to its messages, and may reuse the object that it returns.
            reply = self.called(copy.deepcopy(request))
            return reply if isinstance(reply, TryAgain) else copied(reply)

    def called(self, arguments: Any) -> Any:
        """Return what the function gives, or a `TryAgain`."""
        try:
            result = self.function(*arguments)
            if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
                result = _awaited(result)
            if not isinstance(result, Iterator):
                return result
            items = list(result)
        except SystemExit as error:
            raise exit_error(name_of(self.function), error) from error
        except Exception as error:
            if (again := _as_an_outage(error)) is None:
                raise
            return again
        is_a_stream = self._joins_chunks and all(isinstance(each, str) for each in items)
        return "".join(items) if is_a_stream else items

    def tokens(self, request: Any, reply: Any) -> Usage:
        return super().tokens(request, _as_data(reply))

    def encoded(self, reply: Any) -> str:
        """Write a reply as a Python literal, which unlike JSON keeps tuples and sets apart."""
        kept = reply if self.keeps_objects else _as_data(reply)
        try:
            ast.literal_eval(written := repr(kept))
        except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
            raise ValueError(error) from error
        return written

    def decoded(self, stored: Any) -> Any:
        return ast.literal_eval(stored)


def _as_data(reply: Any) -> Any:
    is_a_record = hasattr(reply, "model_dump") or is_dataclass(reply)
    return as_json(reply) if is_a_record else plain(reply)


def exit_error(name: str, stop: SystemExit) -> SeqfoolError:
    return SeqfoolError(
        f"{name} called sys.exit({stop.code!r}) and gave no answer. Make it return one."
    )


def copied(output: Any) -> Any:
    """Copy an output, since a function may write each answer into the same buffer."""
    if is_tensor(output) or isinstance(output, np.ndarray):
        return output.tolist()
    if type(output) is dict:
        return {key: _copied_within(each) for key, each in output.items()}
    return list(map(_copied_within, output)) if type(output) is list else output


def _copied_within(item: Any) -> Any:
    return copied(item) if type(item) in (list, dict) else item


def _as_an_outage(error: Exception) -> TryAgain | None:
    """Tell a busy or absent service from a crash, which the text may have caused."""
    if isinstance(error, SeqfoolError):
        return None  # A model of seqfool's inside the function has made its own retries.
    if isinstance(error, ConnectionError | TimeoutError):
        return TryAgain(error)
    response = getattr(error, "response", None)
    statuses = (getattr(o, n, None) for o in (error, response) for n in ("status_code", "status"))
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if not (any(map(is_transient, statuses)) or kinds & _OF_A_CLIENT):
        return None
    headers = getattr(response, "headers", None) or {}
    return TryAgain(OutageError(describe_error(error)), pause_in(headers))


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Start one loop for good, since a client stays bound to the loop that first ran it.

    It has a thread of its own, so the caller may be inside another loop, as in a notebook.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"seqfool-{process}", daemon=True).start()
    return loop


_STARTING = threading.Lock()


def _awaited(result: Any) -> Any:
    async def whole() -> Any:
        try:
            async with asyncio.timeout(SECONDS_TO_ANSWER):
                found = await result if inspect.isawaitable(result) else result
                is_a_stream = isinstance(found, AsyncIterator)
                return iter([each async for each in found]) if is_a_stream else found
        except SystemExit as stop:
            return stop  # Raised here, it would stop the loop.

    with _STARTING:
        loop = _loop_of(os.getpid())
    running = asyncio.run_coroutine_threadsafe(whole(), loop)
    try:
        outcome = running.result()
    finally:
        running.cancel()
    if isinstance(outcome, SystemExit):
        raise outcome
    return outcome
