"""What the page may ask for. A model, a defence or a kind of edit is only picked from a list.

Turning away what does not come from the page itself, or is too large.

Requests take turns at the models, which cannot run two things at once.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LONGEST_TEXT = 5000
LONGEST_LESSON = 200
MOST_FINDS = 500

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Index = Annotated[int, Field(ge=0)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Row(Strict):
    text: Text
    pair: Text | None = None
    columns: dict[str, JsonValue] = {}
    label: Any = None
    """Only where it says what the goal is about, as a query's document does."""


class Settings(Strict):
    """The first entry of each list is what the command was given."""

    model: Index = 0
    defence: Index | None = None
    edits: Index = 0
    effort: Literal["low", "medium", "high", "max"] | None = None
    max_edits: Annotated[int, Field(ge=1, le=1000)] | None = None
    target: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class AboutARow(Strict):
    row: Row
    settings: Settings = Settings()


class AboutAPlace(AboutARow):
    field: str
    start: Index
    end: Index


class Saving(Strict):
    finds: Annotated[list[str], Field(min_length=1, max_length=MOST_FINDS)]


class Lesson(Strict):
    text: Annotated[str, Field(max_length=LONGEST_LESSON)]
    offset: Index


LARGEST_BODY = 200_000
LOOPBACK = "127.0.0.1"
SAFE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Guards:
    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        ending = "" if port == 80 else f":{port}"
        self._hosts = [name + ending for name in (LOOPBACK, "localhost")]

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        # Any site can point a name of its own at this machine, or post a form to it.
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return 403, f"Open this page as http://{self._hosts[0]}/."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Only seqfool's own page may send requests."
        if method != "POST":
            return None
        if headers.get("content-type", "").partition(";")[0] != "application/json":
            return 415, "Send JSON."
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal():
            return 411, "State the request's length."
        if int(length) > LARGEST_BODY:
            return 413, f"The request is over {LARGEST_BODY:,} bytes. Use a shorter row."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFE_HEADERS)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_safely)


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
