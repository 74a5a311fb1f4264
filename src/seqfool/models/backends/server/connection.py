"""Send one request to a server, within the cap, and tell its failures apart.

No message repeats the key.
"""

import ipaddress
import os
import threading
from typing import Any
from urllib.parse import urlsplit

import openai

from seqfool.core.errors import BudgetError, JobError, SeqfoolError
from seqfool.models.backends.server import KEY_VARIABLE

RETRIES = 5
SECONDS_TO_ANSWER = 120.0
SECONDS_TO_CONNECT = 5.0
OUTAGES_IN_A_ROW = 12
SHOWN_CHARACTERS = 200
RESUMES = "With --out, the same job then resumes."


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _key_from_environment() -> str:
    """Return the key, or an empty string if none is set."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise JobError(f"{KEY_VARIABLE} holds a character that no key can. Set it again.")
    return key


class OutageError(SeqfoolError, ConnectionError):
    """The server was busy, slow or failing. As a ConnectionError, it never counts as a break."""


class RefusedError(SeqfoolError):
    """The server will not take this request, though it may take others."""


class _CapReachedError(openai.OpenAIError):
    """The client raises errors of its own kind at once, without retrying."""


class Connection:
    def __init__(self, url: str, max_requests: int) -> None:
        self.url, self.max_requests = url, max_requests
        self.sent = 0
        self._outages = 0
        self._is_there = False
        self._client: openai.OpenAI | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        # The client holds the key. A copy reads it from the environment again.
        return vars(self) | {"_client": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _connected(self) -> openai.OpenAI:
        with self._lock:
            self._client = self._client or openai.OpenAI(
                base_url=self.url,
                api_key=_key_from_environment() or "none",  # The client insists on one.
                timeout=openai.Timeout(SECONDS_TO_ANSWER, connect=SECONDS_TO_CONNECT),
                max_retries=RETRIES,
                http_client=openai.DefaultHttpxClient(
                    follow_redirects=False,
                    trust_env=not _is_loopback(self.url),  # No proxy can reach this machine's own.
                    event_hooks={"request": [self._count]},
                ),
            )
            return self._client

    def _count(self, _request: object) -> None:
        """Count an attempt before it is sent, so that the client's retries count too."""
        with self._lock:
            if self.sent >= self.max_requests:
                raise _CapReachedError
            self.sent += 1

    def post(self, path: str, body: dict[str, Any]) -> Any:
        """Return the server's answer, as JSON or else as text."""
        client = self._connected()
        if not self._is_there:
            # A wrong address should not have to wait for the retries.
            answer, error = _attempt(client.with_options(max_retries=0), path, body)
            self._is_there |= not _never_connected(error)
            if error is None or not (self._is_there and _is_outage(error)):
                return self._checked(answer, error, path)
            client = client.with_options(max_retries=max(RETRIES - 1, 0))
        return self._checked(*_attempt(client, path, body), path)

    def _checked(self, answer: Any, error: Exception | None, path: str) -> Any:
        """Raise outside any `except`, since the client's errors hold the request and its key."""
        if error is None:
            self._outages = 0
            return answer
        if _CapReachedError in (type(error), type(error.__cause__)):
            raise BudgetError(
                f"Stopped at the cap of {self.max_requests:,} requests. Raise --max-requests, or "
                f"spend fewer on a row with --max-queries. {RESUMES}"
            )
        if isinstance(error, openai.APITimeoutError) and self._is_there:
            raise self.outage(f"gave no answer within {SECONDS_TO_ANSWER:g} seconds")
        if isinstance(error, openai.APIConnectionError):
            raise JobError(
                f"No server answers at {self.url} ({type(error.__cause__).__name__}). Start it, "
                f"or correct --base-url. {RESUMES}"
            )
        if isinstance(error, openai.APIStatusError):
            raise self._error_for_status(error, path)
        return None  # Its JSON is malformed, which the reader reports.

    def _error_for_status(self, error: openai.APIStatusError, path: str) -> Exception:
        status = error.status_code
        if status in (401, 403):
            # Its words are left out, since servers quote a part of the key.
            return JobError(f"The server denies access ({status}). Put its key in {KEY_VARIABLE}.")
        if status < 400:
            return JobError(
                f"The server redirects ({status}), and seqfool sends nothing to another address. "
                "Give the final one as --base-url."
            )
        said = f"{status}: {self.quoted(error.body or error.message)}"
        if _is_outage(error):
            return self.outage(f"kept failing ({said})")
        if status in (400, 413, 422):
            return RefusedError(f"The server refused the request ({said}).")
        return JobError(
            f"The server does not serve this at {self.url}{path} ({said}). Check that MODEL is its "
            "name there, and that --base-url has its whole path, which usually ends in /v1."
        )

    def outage(self, problem: str) -> SeqfoolError:
        """Make an error for one row or, once nothing has worked for long, for the whole job."""
        with self._lock:
            self._outages += 1
        message = f"The server {problem}. See its log, or lower --concurrency. {RESUMES}"
        return OutageError(message) if self._outages < OUTAGES_IN_A_ROW else JobError(message)

    def quoted(self, body: object) -> str:
        """Return the server's own words, cut short and without the key."""
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        text = str(body)
        if key := _key_from_environment():
            text = text.replace(key, "[key]")
        printable = "".join(each if each.isprintable() else " " for each in text)
        return " ".join(printable.split())[:SHOWN_CHARACTERS]


def _attempt(
    client: openai.OpenAI, path: str, body: dict[str, Any]
) -> tuple[Any, Exception | None]:
    try:
        return client.post(path, body=body, cast_to=object), None
    except (openai.OpenAIError, ValueError) as error:
        return None, error


def _never_connected(error: Exception | None) -> bool:
    """A server that is loading its model takes the connection, and then is slow or drops it."""
    # By name, since each version of the client has its own HTTP library.
    cause = type(error and error.__cause__).__name__
    return cause in ("ConnectError", "ConnectTimeout", "ProxyError")


def _is_outage(error: Exception) -> bool:
    if isinstance(error, openai.APIConnectionError):
        return True
    status = getattr(error, "status_code", 0)
    return status in (408, 409, 425, 429) or status >= 500
