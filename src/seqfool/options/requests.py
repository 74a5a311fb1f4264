"""These options say where requests go, and how many may be sent. See docs/servers.md."""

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
    url: Annotated[
        str | None,
        Option(
            "Post --request-file to this endpoint of yours. MODEL is then any name for it.",
            "URL",
            only_for="an endpoint, with any name as MODEL",
        ),
    ]
    yes: Annotated[bool, Option("Send to --url without asking first.")]
    max_requests: Annotated[
        Count | None,
        Option(
            "The job stops after this many. Default: 10,000; none for a plain function of text.",
            only_for=_PAID,
        ),
    ]
    concurrency: Annotated[
        Annotated[Count, Le(256)] | None,
        Option(
            "The most requests at a time. Default: 4; 1 for a function that is not async.",
            only_for=_PAID,
        ),
    ]
