"""A ledger counts the requests of one command, and says which stored replies it may reuse.

Every public function and every command has one. It stays empty for a model that runs here.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypedDict, TypeVar, cast

from seqfool.core.utils import counted

log = logging.getLogger("seqfool")

CHARACTERS_A_TOKEN = 4

Record = TypeVar("Record", bound=Mapping[str, Any])


class Usage(TypedDict):
    requests: int
    """Each retry counts."""
    prompt_tokens: int
    completion_tokens: int
    estimated: int
    """This many replies came with no count of tokens, so theirs are estimated by length."""


def usage(requests: int = 0, prompt: int = 0, completion: int = 0, estimated: int = 0) -> Usage:
    return Usage(
        requests=requests, prompt_tokens=prompt, completion_tokens=completion, estimated=estimated
    )


def added(one: Mapping[str, Any], other: Mapping[str, Any]) -> Usage:
    return usage(*(one[name] + other[name] for name in Usage.__annotations__))


def usage_text(used: Usage) -> str:
    about = "about " if used["estimated"] else ""
    return (
        f"{counted(used['requests'], 'request')}, with {about}{used['prompt_tokens']:,} tokens in "
        f"the prompts and {about}{used['completion_tokens']:,} in the replies"
    )


class StoredReplies(Protocol):
    """A run's folder keeps each reply as a JSON object, under the digest of its request."""

    @property
    def used(self) -> Usage:
        """Return what the earlier commands in this folder used."""

    def get(self, key: str) -> dict[str, Any] | None:
        """Return what an earlier command stored."""

    def put(self, key: str | None, entry: Mapping[str, Any], used: Usage) -> None:
        """Store a reply, with all that this command has used so far."""


class Ledger:
    def __init__(self) -> None:
        self.used = usage()
        self.forecast: Callable[[int], str] | None = None
        """This says what the job is expected to cost. It is called before the first request."""
        self.stored: StoredReplies | None = None
        self.folders: dict[object, StoredReplies] = {}
        """A command may hold a folder twice, and must not then take its own replies for older."""
        self.may_reuse = False
        """A job sets this where nothing but a proof rests on the stored replies."""
        self.is_same_model = False
        """The user has said that the model is the same, so a proof may rest on them too."""
        self.is_renewing = False
        self.is_outdated = False
        """If true, the model has been seen to change since the replies were stored."""
        self._reused: set[str] = set()
        self._lock = threading.Lock()

    def announce(self, probes: int = 0) -> str:
        """Show the forecast, once, and return it. The `probes` come on top of the rows."""
        with self._lock:
            forecast, self.forecast = self.forecast, None
            if text := forecast(probes) if forecast else "":
                log.info("%s", text)
        return text

    def charge(self, used: Usage) -> None:
        with self._lock:
            self.used = added(self.used, used)

    def store(self, key: str | None, entry: Mapping[str, Any]) -> None:
        with self._lock:
            if self.stored:
                self.stored.put(key, entry, self.used)

    def earlier(self, key: str) -> dict[str, Any] | None:
        """Return an earlier command's reply, if this one may use it."""
        if not (self.stored and self.may_reuse) or self.is_renewing or self.is_outdated:
            return None
        if (entry := self.stored.get(key)) is not None:
            self._reused.add(key)
        return entry

    @property
    def has_reused_unchecked(self) -> bool:
        """Tell whether some reply that was used may be of a model that has changed since."""
        return bool(self._reused) and not self.is_same_model

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Answer only with this command's own replies, and send the requests that have none."""
        self.is_renewing = True
        try:
            yield
        finally:
            self.is_renewing = False

    def report(self) -> None:
        if self.used["requests"] or self._reused:
            reused = f" Stored replies spared {len(self._reused):,} more." if self._reused else ""
            log.info("Used %s.%s", usage_text(self.used), reused)


LEDGER: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def current_ledger() -> Ledger:
    """Return the command's ledger. Outside of any command, it is one that nothing reads."""
    return LEDGER.get() or Ledger()


@contextmanager
def accounting() -> Iterator[None]:
    """Keep a ledger, unless the caller does. Report it at the end, even after an error."""
    if LEDGER.get():
        yield
        return
    token = LEDGER.set(ledger := Ledger())
    try:
        yield
    finally:
        LEDGER.reset(token)
        ledger.report()


def reuse_replies(is_same_model: bool = False) -> None:
    """Let the rest of the job use the replies that its folder holds."""
    ledger = current_ledger()
    ledger.may_reuse, ledger.is_same_model = True, is_same_model


def job_usage() -> Usage | None:
    """Return what the job has used, with the earlier commands in its folder, if it sent any."""
    ledger = current_ledger()
    used = added(ledger.used, ledger.stored.used) if ledger.stored else ledger.used
    return used if used["requests"] else None


def with_usage(record: Record) -> Record:
    return cast(Record, {**record, "usage": used}) if (used := job_usage()) else record
