"""Starting the server, on this machine's loopback only."""

import socket
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvicorn

from seqfool.core.errors import InputError
from seqfool.data.spool import Inputs
from seqfool.options.commands import ServeOptions
from seqfool.runs.compute import is_distributed, tuned
from seqfool.web.app import make_app
from seqfool.web.guards import LOOPBACK
from seqfool.web.starting import set_up

USUAL_PORT = 8642
MOST_CONNECTIONS = 100


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Give --port 0 for a free one."
        ) from error


def serve(model: Any, inputs: Inputs | None, options: ServeOptions) -> None:
    if is_distributed(options):
        raise InputError("The page runs in one process. Leave out --workers and --scheduler.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listening(options["port"]))
        port = listener.getsockname()[1]
        subjects, for_the_page = set_up(model, inputs, options, stack)
        for subject in subjects:
            stack.enter_context(tuned(subject.bare, options["threads"], options["batch_size"]))
        config = uvicorn.Config(
            make_app(subjects, for_the_page, Path(options["out"]), port),
            log_level="critical",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        address = f"http://{LOOPBACK}:{port}/"
        (options["on_address"] or print)(address)
        if options["browser"]:
            webbrowser.open(address)
        uvicorn.Server(config).run([listener])
