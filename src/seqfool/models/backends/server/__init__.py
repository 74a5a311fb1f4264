"""Load a model on the user's OpenAI-compatible server. The other modules need `openai`."""

import logging
from importlib.util import find_spec
from urllib.parse import urlsplit

from seqfool.core.errors import InputError, the_extra
from seqfool.core.model import Model
from seqfool.models.options import LoadRequest

log = logging.getLogger("seqfool")

KEY_VARIABLE = "OPENAI_API_KEY"
MAX_REQUESTS = 10_000
CONCURRENCY = 4


def load(name: str, request: LoadRequest) -> Model:
    """Make a model of a name on the server. Nothing is sent until it is put to a use."""
    request.allow_only("a model on a server", "base_url", "max_requests", "concurrency")
    url = _checked_url(request["base_url"])
    if find_spec("openai") is None:
        raise InputError(f"--base-url needs {the_extra('server')}.")
    from seqfool.models.backends.server.connection import Connection
    from seqfool.models.backends.server.session import ServedModel, Session

    cap = request["max_requests"] or MAX_REQUESTS
    concurrency = request["concurrency"] or CONCURRENCY
    log.info("Sending at most %s requests to %s, %d at a time.", f"{cap:,}", url, concurrency)
    return ServedModel(name, Session(Connection(url, cap), concurrency))


def _checked_url(url: str) -> str:
    """Refuse a faulty address without repeating it, since it may hold a secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise InputError("--base-url needs a whole address, such as http://127.0.0.1:8000/v1.")
    if any(sign in url for sign in "@?#"):
        raise InputError(
            f"--base-url cannot hold a password or a query. Put the server's key in {KEY_VARIABLE}."
        )
    return url.rstrip("/")
