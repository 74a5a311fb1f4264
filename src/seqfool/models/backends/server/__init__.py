"""The user's own OpenAI-compatible server."""

import logging
from importlib.util import find_spec

from seqfool.core.errors import InputError, the_extra
from seqfool.core.model import Model
from seqfool.models.backends.server.connection import checked_url
from seqfool.models.options import LoadRequest
from seqfool.tasks.reply import DEFAULT_REPLY_TOKENS

log = logging.getLogger("seqfool")

MAX_REQUESTS = 10_000
CONCURRENCY = 4


def served_model(name: str, options: LoadRequest) -> Model:
    """Nothing is sent until the model is put to a use."""
    options.allow_only("a model on a server", "base_url", "max_requests", "concurrency")
    url = checked_url(options.base_url or "")
    if find_spec("openai") is None:
        raise InputError(f"--base-url needs {the_extra('server')}.")
    from seqfool.models.backends.server.connection import Connection
    from seqfool.models.backends.server.session import ServedReplies, Session, Settings

    cap, concurrency = options.max_requests or MAX_REQUESTS, options.concurrency or CONCURRENCY
    log.info("Sending at most %s requests to %s, %d at a time.", f"{cap:,}", url, concurrency)
    session = Session(Connection(url, cap), concurrency)
    return ServedReplies(session, Settings(name, True, None, DEFAULT_REPLY_TOKENS))
