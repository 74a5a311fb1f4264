"""Post a request over HTTP, and tell its failures apart. No message repeats a secret."""

import ipaddress
import json
import logging
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2

from seqfool.core.errors import JobError
from seqfool.models.backends.server import protocol
from seqfool.models.backends.server.secrets import (
    HEADERS_VARIABLE,
    KEY_VARIABLE,
    SHORTEST_IN_AN_ERROR,
    Secrets,
)
from seqfool.models.session import (
    RESUMES,
    OutageError,
    RefusedError,
    Session,
    TryAgain,
    is_transient,
    pause_in,
)

SECONDS_TO_ANSWER = 300.0
SECONDS_TO_CONNECT = 5.0
SHOWN_CHARACTERS = 200
_USUAL_HEADERS = {"content-type": "application/json", "accept": "*/*", "user-agent": "seqfool"}
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)

# The client logs each address with its query, and each response's headers.
_IS_POSTING = ContextVar("is_posting", default=False)
for _name in ("httpx2", "httpcore2.http11", "httpcore2.proxy"):
    logging.getLogger(_name).addFilter(lambda _: not _IS_POSTING.get())


class Address(NamedTuple):
    url: str
    flag: str = "--base-url"
    """The user gave the address with this."""
    noun: str = "server"
    key_variable: str | None = KEY_VARIABLE
    is_the_model: bool = True
    """Only the model under test gets the user's headers and query."""

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


class Connection(Session):
    """A request is a path after the address, and a body. A reply is JSON's types, or text."""

    def __init__(
        self, name: str, address: Address, max_requests: int | None, concurrency: int | None
    ) -> None:
        super().__init__(name, max_requests, concurrency)
        self.address, self.announces = address, address.is_the_model
        self._is_there = self._has_answered = False
        self._open: tuple[httpx2.Client, Secrets] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A copy reads the secrets from the environment again.
        return super().__getstate__() | {"_open": None}

    def opened(self) -> tuple[httpx2.Client, Secrets]:
        with self._lock:
            self._open = self._open or (
                httpx2.Client(
                    timeout=httpx2.Timeout(SECONDS_TO_ANSWER, connect=SECONDS_TO_CONNECT),
                    limits=httpx2.Limits(max_connections=None),
                    trust_env=not self.address.is_loopback,  # No proxy reaches this machine's own.
                ),
                Secrets(self.address.key_variable, self.address.is_the_model),
            )
            return self._open

    def attempt(self, request: Any) -> Any:
        (path, body), (client, secrets) = request, self.opened()
        url = self.address.url + path + (f"?{secrets.query}" if secrets.query else "")
        # After a stream, llama.cpp closes a connection that it said it would keep. The next
        # request could be lost on it, and would be sent and counted twice.
        closing = {"connection": "close"} if isinstance(body, dict) and body.get("stream") else {}
        headers, token = _USUAL_HEADERS | closing | secrets.headers, _IS_POSTING.set(True)
        try:
            # A request that the client did not build carries no cookie of an earlier reply.
            sent = httpx2.Request("POST", url, headers=headers, content=json.dumps(body))
            outcome: httpx2.Response | type[Exception] = client.send(sent)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            outcome = type(error)  # The error itself holds the request, and so the secrets.
        finally:
            _IS_POSTING.reset(token)
        if not isinstance(outcome, httpx2.Response):
            return self._without_a_response(outcome)
        self._is_there = True
        if not outcome.is_success:
            return self._after_a_failure(outcome, path)
        reply = self._reply_in(outcome)
        self._has_answered |= not isinstance(reply, TryAgain)
        return reply

    def _without_a_response(self, kind: type[Exception]) -> TryAgain:
        # A server that is loading its model takes the connection, and then is slow or drops it.
        self._is_there |= issubclass(kind, httpx2.HTTPError) and kind not in _NEVER_CONNECTED
        if issubclass(kind, httpx2.TimeoutException) and self._is_there:
            return self._outage(f"gave no answer within {SECONDS_TO_ANSWER:g} seconds")
        if self._has_answered and kind not in _NEVER_CONNECTED:
            return self._outage(f"dropped the connection ({kind.__name__})")
        url, flag, noun, *_ = self.address
        error = JobError(
            f"No {noun} answers at {url} ({kind.__name__}). Start it, or correct {flag}. {RESUMES}"
        )
        if not self._is_there:
            raise error  # A wrong address should not have to wait for the retries.
        return TryAgain(error)

    def _after_a_failure(self, response: httpx2.Response, path: str) -> TryAgain:
        status, (url, flag, noun, key_variable, _) = response.status_code, self.address
        if status in (401, 403):
            # Its words are left out, since servers quote a part of the key.
            place = f"key in {key_variable}" if key_variable else f"headers in {HEADERS_VARIABLE}"
            raise JobError(f"The {noun} denies access ({status}). Put its {place}.")
        if status < 400:
            raise JobError(
                f"The {noun} redirects ({status}), and seqfool sends nothing to another address. "
                f"Give the final one as {flag}."
            )
        said = f"{status}: {self.quoted(_parsed(response.text))}"
        if is_transient(status):
            return self._outage(f"kept failing ({said})", response)
        # An endpoint that works may still find nothing for one text.
        if status in (400, 413, 422) or (status == 404 and self._has_answered and not path):
            raise RefusedError(f"The {noun} refused the request ({said}).")
        remedy = f"{flag} has its whole path, and takes a POST of JSON"
        if path:
            remedy = (
                f"MODEL is its name there, and that {flag} has its whole path, which usually ends "
                "in /v1"
            )
        raise JobError(
            f"The {noun} does not serve this at {url}{path} ({said}). Check that {remedy}."
        )

    def _reply_in(self, response: httpx2.Response) -> Any:
        kind = response.headers.get("content-type", "").lower()
        if kind.startswith("text/event-stream"):
            events = [each.data for each in httpx2.EventSource(response, None) if each.data]
            reply = protocol.joined(events, _parsed)
        elif "ndjson" in kind or "jsonl" in kind:
            reply = protocol.joined(list(filter(str.strip, response.text.split("\n"))), _parsed)
        else:
            reply = _parsed(response.text)
        if kind.startswith("text/html") and str(reply).lstrip().lower().startswith(("<!", "<html")):
            what = "an OpenAI-compatible server" if self.address.key_variable else "the API itself"
            raise JobError(f"{self.address.url} gives a web page. Give the address of {what}.")
        if (cause := protocol.why_broken_off(reply)) is not None:
            return self._outage(f"broke off its reply ({self.quoted(cause)})", response)
        return protocol.shortened(reply, self.opened()[1].hidden)

    def _outage(self, problem: str, response: httpx2.Response | None = None) -> TryAgain:
        remedy = f"See its log, or lower --concurrency. {RESUMES}"
        error = OutageError(f"The {self.address.noun} {problem}. {remedy}")
        return TryAgain(error, pause_in(response.headers) if response else None)

    def quoted(self, body: Any) -> str:
        """Return the other side's own words, cut short and without the secrets."""
        body = self.opened()[1].hidden(body, SHORTEST_IN_AN_ERROR)
        for name in ("error", "message", "detail"):
            body = body.get(name) or body if isinstance(body, dict) else body
        printable = "".join(each if each.isprintable() else " " for each in str(body))
        return " ".join(printable.split())[:SHOWN_CHARACTERS]


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
