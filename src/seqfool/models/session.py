"""A session sends the requests of a server, an endpoint or a function that is paid by the call.

It keeps to the cap and the concurrency, retries, counts the cost, and sends no request twice.
"""

import hashlib
import json
import math
import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple

from seqfool.core.capabilities import IS_A_CHECK
from seqfool.core.cost import CHARACTERS_A_TOKEN, LEDGER, Ledger, Usage, usage
from seqfool.core.errors import BudgetError, JobError, SeqfoolError, describe_error, may_be_the_text

MAX_REQUESTS, CONCURRENCY = 10_000, 4
RETRIES = 5
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
OUTAGES_IN_A_ROW = 12
RESUMES = "With --out, the same job then resumes."
IS_DEPLOYED = ContextVar("is_deployed", default=False)
"""A defence is answering an application's own traffic, which no default cap may stop."""
_TOKEN_COUNTS = (
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens", "output_tokens"),
    ("prompt_eval_count", "eval_count"),
)


class OutageError(SeqfoolError, ConnectionError):
    """The model was busy, slow or failing. As a ConnectionError, it never counts as a break."""


class RefusedError(SeqfoolError):
    """The model will not take this request, though it may take others."""


class TryAgain(NamedTuple):
    """An attempt gives this where a later one may work."""

    error: Exception
    """This is raised once the retries are spent."""
    seconds: float | None = None
    """The other side asked for this pause."""


class Asked(NamedTuple):
    request: Any
    """It is made of JSON's types."""
    sample: int = 0


class _Failed(NamedTuple):
    """The request itself may be the cause of this error, so it is kept as a reply is."""

    error: Exception


def is_transient(status: object) -> bool:
    return isinstance(status, int) and (status in (408, 409, 425, 429) or status >= 500)


def pause_in(headers: Mapping[str, str]) -> float | None:
    """Return the seconds for which a response asks to be left alone."""
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        if (given := str(headers.get(name))).replace(".", "", 1).isdecimal():
            return float(given) * unit
    return None


class Session(ABC):
    """Every use of one loaded model shares its session, and so its cap."""

    probes = 0
    """This many requests find out how the model is asked and read."""
    announces = True
    """If false, the job's forecast is not about this session, as for a judge's."""

    def __init__(self, name: str, max_requests: int | None, concurrency: int | None) -> None:
        """Stored replies are told apart by `name`."""
        self.name = name
        self.max_requests, self._has_own_cap = max_requests or MAX_REQUESTS, bool(max_requests)
        self.concurrency = concurrency or CONCURRENCY
        self.sent = self.outages = 0
        self._known: dict[str, Any] = {}
        self._job, self._lock = LEDGER.get(), threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}, "_job": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @abstractmethod
    def attempt(self, request: Any) -> Any:
        """Send a request once, and return its reply or a `TryAgain`."""

    def compare(self, before: Any, now: Any) -> None:  # noqa: B027
        """Look at two replies to one request. A refusal is given as its error."""

    def encoded(self, reply: Any) -> Any:
        """Return the reply in JSON's types, or raise a ValueError if it cannot be stored."""
        return reply

    def decoded(self, stored: Any) -> Any:
        return stored

    @property
    def ledger(self) -> Ledger:
        # The threads of `serve` have no ledger of their own.
        return LEDGER.get() or self._job or Ledger()

    def describe(self, address: str) -> str:
        cap, width = self.max_requests, self.concurrency
        return f"Sending at most {cap:,} requests to {address}, {width} at a time."

    def start_job(self) -> None:
        """Forget the replies of an earlier job, since the model may have changed."""
        if (job := LEDGER.get()) is None or job is not self._job:
            self._known, self._job = {}, job or self._job

    def replies(self, asked: Sequence[Asked], fresh: bool = False) -> list[Any]:
        """Return the reply to each request. Only new ones are sent, unless they must be `fresh`."""
        keys, ledger = list(map(self._key, asked)), self.ledger
        waiting = dict(zip(keys, (each.request for each in asked), strict=True))
        found: dict[str, Any] = {}
        if ledger.is_renewing or not (fresh or IS_A_CHECK.get()):
            known = self._known  # Another thread may forget them meanwhile.
            for key in waiting:
                if key in known:
                    found[key] = known[key]
                elif entry := ledger.earlier(key):
                    found[key] = self._from_entry(entry)
        new = [key for key in waiting if key not in found]
        sends = [partial(self._send, key, waiting[key], ledger) for key in new]
        found.update(zip(new, self._run(sends), strict=True))
        for key in keys:
            if isinstance(found[key], _Failed):
                raise found[key].error
        return [found[key] for key in keys]

    def _key(self, asked: Asked) -> str:
        # Stored replies are found by this digest, so its content is frozen.
        content = json.dumps([self.name, asked.request, asked.sample])
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def _from_entry(self, entry: Mapping[str, Any]) -> Any:
        if "error" in entry:
            return _Failed(RefusedError(entry["error"]))
        return self.decoded(entry["reply"])

    def _run(self, sends: Sequence[Callable[[threading.Event], Any]]) -> list[Any]:
        is_over = threading.Event()
        if self.concurrency == 1 or len(sends) < 2:
            return [send(is_over) for send in sends]
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            running = [pool.submit(copy_context().run, send, is_over) for send in sends]
            wait(running, return_when=FIRST_EXCEPTION)
        finally:
            is_over.set()
            pool.shutdown(cancel_futures=True)
        errors = [error for each in running if not each.cancelled() and (error := each.exception())]
        if errors:
            raise max(errors, key=lambda error: isinstance(error, JobError))
        return [each.result() for each in running]

    def _send(self, key: str, request: Any, ledger: Ledger, is_over: threading.Event) -> Any:
        def counted_attempt() -> Any:
            self._admit(ledger)
            return self.attempt(request)

        try:
            reply = self.with_retries(counted_attempt, is_over)
        except Exception as error:
            if not may_be_the_text(error):
                raise
            reply, entry = _Failed(error), {"error": describe_error(error)}
        else:
            ledger.charge(self.tokens(request, reply))
            try:
                entry = {"reply": self.encoded(reply)}
            except ValueError:
                entry = {}
        ledger.store(key if entry else None, entry)
        if key in (known := self._known):
            pair = (known[key], reply)
            self.compare(*(each.error if isinstance(each, _Failed) else each for each in pair))
        known[key] = reply
        return reply

    def _admit(self, ledger: Ledger) -> None:
        if self.announces:
            ledger.announce(self.probes)
        with self._lock:
            if IS_DEPLOYED.get() and not self._has_own_cap:
                return
            if self.sent >= self.max_requests:
                raise BudgetError(
                    f"Stopped at the cap of {self.max_requests:,} requests. Raise --max-requests, "
                    f"or spend fewer on a row with --max-queries. {RESUMES}"
                )
            self.sent += 1
        ledger.charge(usage(requests=1))

    def with_retries(
        self,
        attempt: Callable[[], Any],
        is_over: threading.Event | None = None,
        first: TryAgain | None = None,
    ) -> Any:
        """Return the first reply. The pauses double, and end early once the batch `is_over`."""
        reply = first or attempt()
        for retry in range(RETRIES):
            if not isinstance(reply, TryAgain):
                break
            usual = FIRST_WAIT * 2**retry * random.SystemRandom().uniform(0.75, 1)
            seconds = min(usual if reply.seconds is None else reply.seconds, LONGEST_WAIT)
            if (is_over or threading.Event()).wait(seconds):
                raise reply.error
            reply = attempt()
        if not isinstance(reply, TryAgain):
            self.outages = 0
            return reply
        with self._lock:
            self.outages += 1
        if self.outages >= OUTAGES_IN_A_ROW and not isinstance(reply.error, JobError):
            raise JobError(describe_error(reply.error))
        raise reply.error

    def tokens(self, request: Any, reply: Any) -> Usage:
        """Return the counts that the reply gives, or else estimate them by length."""
        counts = reply.get("usage") or reply if isinstance(reply, dict) else None
        for names in _TOKEN_COUNTS if isinstance(counts, dict) else ():
            if counts and all(type(counts.get(name)) is int for name in names):
                return usage(0, *(counts[name] for name in names))
        return usage(0, estimated_tokens(request), estimated_tokens(reply), estimated=1)


def estimated_tokens(value: Any) -> int:
    return math.ceil(_characters(value) / CHARACTERS_A_TOKEN)


def _characters(value: Any) -> int:
    if isinstance(value, dict):
        return sum(_characters(each) for name, each in value.items() if name != "logprobs")
    if isinstance(value, list | tuple):
        return sum(map(_characters, value))
    # In UTF-8, scripts that take more tokens take more bytes.
    return len(str(value).encode(errors="replace")) if value is not None else 0
