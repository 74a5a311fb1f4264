"""These options say where requests go, and how many may be sent."""

from typing import Annotated, TypedDict

from annotated_types import Le

from seqfool.options.declaring import Count, Option, section

SERVER = "Your own server or endpoint"
ADDRESSES = ("base_url", "url")
_PAID = "a server, an endpoint or a function, as it is loaded"


@section(SERVER)
class ServerOptions(TypedDict, total=False):
    """No run stores these, so that no run's file can direct a secret to an address."""

    base_url: Annotated[
        str | None,
        Option(
            "Your OpenAI-compatible server. MODEL is then its name there.",
            "URL",
            only_for="a model's name on your server",
        ),
    ]
    """It usually ends in `/v1`, and needs the `server` extra. There is no default address, and no
    run stores one, so give it again to resume. Secrets come from the environment, and are never
    saved or shown:

    - `OPENAI_API_KEY` is sent as a bearer token.
    - `SEQFOOL_HEADERS` holds a header on each line, as in `X-Api-Key: SECRET`, or a JSON object.
    - `SEQFOOL_QUERY` holds a query, as in `api-version=2024-10-21`.
    """
    url: Annotated[
        str | None,
        Option(
            "Post --request-file to this endpoint of yours. MODEL is then any name for it.",
            "URL",
            only_for="an endpoint, with any name as MODEL",
        ),
    ]
    """It needs the `server` extra, and gets `SEQFOOL_HEADERS` and `SEQFOOL_QUERY` as `--base-url`
    does. Rows that are conversations need no request file. An endpoint may act on what it gets, so
    point this at a copy that is safe to test. Use `--answer-path` to leave out ids and times.
    """
    yes: Annotated[bool, Option("Send to --url without asking first.")]
    """Without a terminal to ask in, nothing is sent unless you give this."""
    max_requests: Annotated[
        Count | None,
        Option(
            "The job stops after this many. Default: 10,000; none for a plain function of text.",
            only_for=_PAID,
        ),
    ]
    """Retries count too. At the cap the unfinished rows get no verdict, and a gate is undecided.
    With `--out`, the same command goes on from that request.
    """
    concurrency: Annotated[
        Annotated[Count, Le(256)] | None,
        Option(
            "The most requests at a time. Default: 4; 1 for a function that is not async.",
            only_for=_PAID,
        ),
    ]
    """llama.cpp gets one by default, since its answers vary with what it serves together. With this
    or `--max-requests`, a function is called as a server is: once for each text, with its replies
    stored and its cost counted.
    """
