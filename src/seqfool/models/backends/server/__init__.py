"""Load a model on the user's server, or the user's endpoint. The other modules need `httpx2`."""

import logging
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from seqfool.core.errors import InputError, the_extra
from seqfool.core.model import Model
from seqfool.models.backends.server.secrets import HEADERS_VARIABLE, KEY_VARIABLE, QUERY_VARIABLE
from seqfool.models.options import LoadRequest
from seqfool.models.session import Session

if TYPE_CHECKING:
    from seqfool.models.backends.server.served import ServedModel

log = logging.getLogger("seqfool")

LIMITS = ("max_requests", "concurrency")
MAY_ACT = "An endpoint may act on what it gets: send mail, move money, or change records."


def load(name: str, request: LoadRequest) -> Model:
    """Make a model of a name on the server. Nothing is sent until it is put to a use."""
    request.allow_only("a model on a server", "base_url", *LIMITS)
    limits = request["max_requests"], request["concurrency"]
    return chat_client(name, request["base_url"], KEY_VARIABLE, "--base-url", *limits, True)


def chat_client(
    name: str,
    url: str,
    key_variable: str,
    flag: str,
    max_requests: int | None = None,
    concurrency: int | None = None,
    is_the_model: bool = False,
) -> "ServedModel":
    """Reach a server. Unless it `is_the_model`, it gets no secret but that in `key_variable`."""
    places = f"a key in {key_variable}" + f", and a query in {QUERY_VARIABLE}" * is_the_model
    url = _checked_url(url, flag, "http://127.0.0.1:8000/v1", places).rstrip("/")
    from seqfool.models.backends.server.connection import Address
    from seqfool.models.backends.server.served import ServedModel, Server

    address = Address(url, flag, "server", key_variable, is_the_model)
    session = Server(name, address, max_requests, concurrency)
    session.opened()  # A faulty secret is refused before any request is counted.
    log.info("%s", session.describe(url))
    return ServedModel(name, session)


def load_endpoint(name: str, request: LoadRequest) -> Model:
    """Make a model of the user's endpoint, once the user agrees. `name` is only for reports."""
    if request["base_url"] is not None:
        raise InputError("--url and --base-url both give the address. Give one.")
    request.allow_only("an endpoint", "url", *LIMITS)
    places = f"headers in {HEADERS_VARIABLE}, and a query in {QUERY_VARIABLE}"
    url = _checked_url(request["url"], "--url", "http://127.0.0.1:8000/chat", places)
    from seqfool.models.backends.server.connection import Address, Connection
    from seqfool.models.backends.server.endpoint import Endpoint

    address = Address(url, "--url", "endpoint", key_variable=None)
    session = Connection(name, address, request["max_requests"], request["concurrency"])
    session.opened()
    log.info("%s", session.describe(url))
    if not request["yes"]:
        _ask_first(session, url)
    return Endpoint(name, session)


def _ask_first(session: Session, url: str) -> None:
    forecast = session.ledger.announce()
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(
            f"Nothing was sent. {MAY_ACT} If {url} is safe to test, give --yes (in Python, "
            "yes=True)."
        )
    unsaid = [] if log.isEnabledFor(logging.INFO) else [session.describe(url), forecast]
    question = f"{MAY_ACT} Send the requests to {url}? [y/N] "
    print(*filter(None, unsaid), question, sep="\n", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was sent. Give --url a copy that is safe to test.")


def _checked_url(url: str, flag: str, example: str, places: str) -> str:
    """Refuse a faulty address without repeating it, since it may hold a secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise InputError(f"{flag} needs a whole address, such as {example}.")
    if "@" in parts.netloc or any(sign in url for sign in "?#"):
        raise InputError(f"{flag} cannot hold a password or a query. Put {places}.")
    if find_spec("httpx2") is None:
        raise InputError(f"{flag} needs {the_extra('server')}.")
    return url
