"""The server listens on loopback, guards its routes, and streams their progress to the page.

The routes serve only seqfool's own page, and are no public interface.
"""

import asyncio
import json
import logging
import re
import socket
import webbrowser
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Condition
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqfool.core.errors import InputError, SeqfoolError, describe_error
from seqfool.data.spool import Inputs
from seqfool.reporting.examples import TEMPLATES
from seqfool.reporting.marks import visible
from seqfool.runs.loading import is_distributed, tuned
from seqfool.web import ServeOptions, experiments, served
from seqfool.web.answers import answer
from seqfool.web.heat_map import heat_map, worst_edits
from seqfool.web.saving import KeptResults
from seqfool.web.searches import break_it, prove_it
from seqfool.web.served import LONGEST_TEXT, ServedModel
from seqfool.web.work import Stopped, Work

log = logging.getLogger("seqfool")

LOOPBACK, USUAL_PORT = "127.0.0.1", 8642
MOST_CONNECTIONS, MOST_AT_ONCE = 100, 16
LARGEST_BODY = 200_000
SECONDS_BETWEEN_REPORTS = 0.25
SAFE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
ANOTHER_SERVER = "The server was started again with other settings. Reload: your text is kept."
LIMITS = {
    ("row", "text"): f"The page takes {LONGEST_TEXT:,} characters. For more, use `seqfool attack`.",
    ("row", "pair"): f"The page takes {LONGEST_TEXT:,} characters of a second text.",
    (
        "settings",
        "max_edits",
    ): "Most edits must be a whole number from 1 to 1,000, or be left empty.",
    ("settings", "target"): "A target may have up to 200 characters.",
    ("text",): "A lesson takes up to 200 characters.",
}
"""These say what may be typed into each of the page's boxes."""
BOXES = {"--target": "Target", "--max-edits": "Most edits", "--effort": "Effort"}

Job = Callable[[Work, Any], dict[str, Any]]


def run_server(model: Any, inputs: Inputs | None, options: ServeOptions) -> None:
    if is_distributed(options):
        raise InputError("The page runs in one process. Leave out --workers and --scheduler.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listening(options["port"]))
        port = listener.getsockname()[1]
        models, setup = served.set_up(model, inputs, options, stack)
        for each in models:
            stack.enter_context(tuned(each.bare, options["threads"], options["batch_size"]))
        config = uvicorn.Config(
            _Guards(_make_app(models, setup, Path(options["out"])), port),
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


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Give --port 0 for a free one."
        ) from error


def _make_app(models: Sequence[ServedModel], setup: dict[str, Any], out: Path) -> FastAPI:
    app, kept = FastAPI(openapi_url=None), KeptResults(out)
    app.add_exception_handler(RequestValidationError, _explain)
    new_work, threads = partial(Work, deque(), Condition()), ThreadPoolExecutor(MOST_AT_ONCE)
    running: set[asyncio.Future[Any]] = set()

    def route(name: str, kind: type, job: Job) -> None:
        @app.post(f"/api/{name}")
        async def respond(asked: kind, request: Request) -> Response:  # type: ignore[valid-type]
            if request.headers.get("x-setup", setup["key"]) != setup["key"]:
                return JSONResponse({"error": ANOTHER_SERVER}, 409)
            if len(running) >= MOST_AT_ONCE:
                return JSONResponse({"error": "Too much is running. Stop a search, or wait."}, 429)
            work = new_work()
            outcome = asyncio.get_running_loop().run_in_executor(threads, _do, job, work, asked)
            running.add(outcome)
            outcome.add_done_callback(running.discard)
            return _Stream(work, outcome)

    def on_a_model(job: Callable[[ServedModel, Work, Any], dict[str, Any]]) -> Job:
        return lambda work, asked: job(served.entry(models, asked.settings.model), work, asked)

    route("answer", served.RowRequest, on_a_model(answer))
    route("heat", served.RowRequest, on_a_model(heat_map))
    route("edits", served.SpanRequest, on_a_model(worst_edits))
    route("break", served.RowRequest, on_a_model(partial(break_it, kept)))
    route("prove", served.RowRequest, on_a_model(partial(prove_it, kept)))
    route("save", served.SaveRequest, kept.save)
    route("case", served.CaseRequest, kept.save_case)
    route("fgsm", served.ExperimentRequest, experiments.fgsm)
    route("deepfool", served.ExperimentRequest, experiments.deepfool)

    @app.get("/api/setup")
    async def read_setup() -> Response:
        return Response(json.dumps(setup), media_type="application/json")

    @app.get("/report.css")
    async def read_report_styles() -> Response:
        sheets = (TEMPLATES.get_template(name).render() for name in ("page.css", "dark.css"))
        return Response("\n".join(sheets), media_type="text/css")

    app.mount("/", StaticFiles(packages=[("seqfool.web", "static")], html=True))
    return app


def _do(job: Job, work: Work, asked: Any) -> dict[str, Any]:
    try:
        work.wait_for_a_turn()
        return {"result": job(work, asked)}
    except Stopped:
        return {"error": "Stopped."}
    except (Exception, SystemExit) as error:
        if not isinstance(error, SeqfoolError):
            log.warning("A request failed. %s", describe_error(error))
        message = re.sub(
            r"--[\w-]+", lambda flag: BOXES.get(flag[0], flag[0]), describe_error(error)
        )
        return {"error": visible(message)}
    finally:
        work.end_turn()


class _Stream(StreamingResponse):
    """Send JSON Lines with `progress`, and then one with `result` or `error`.

    The work is stopped if the page stops listening.
    """

    def __init__(self, work: Work, outcome: asyncio.Future[dict[str, Any]]) -> None:
        self._work, self._outcome = work, outcome
        super().__init__(self._lines(), media_type="application/x-ndjson")

    async def _lines(self) -> AsyncIterator[str]:
        while (await asyncio.wait([self._outcome], timeout=SECONDS_BETWEEN_REPORTS))[1]:
            yield json.dumps({"progress": self._work.progress()}) + "\n"
        yield json.dumps(self._outcome.result()) + "\n"

    async def __call__(self, *connection: Any) -> None:
        try:
            await super().__call__(*connection)
        finally:
            self._work.stop()


async def _explain(_request: Request, error: Any) -> Response:
    place = tuple(error.errors()[0]["loc"][1:])
    otherwise = f"The request's {'.'.join(map(str, place))} is refused. Reload the page."
    message = LIMITS.get(place, otherwise)
    return Response(json.dumps({"error": visible(message)}), 422, media_type="application/json")


class _Guards:
    """Turn away any request that does not come from the page itself, or is too large."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        ending = "" if port == 80 else f":{port}"
        self._hosts = [name + ending for name in (LOOPBACK, "localhost")]

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        # Any site can point a name of its own at this machine, or post a form to it.
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return 403, f"Open this page as http://{self._hosts[0]}/."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Only seqfool's own page may send requests."
        if method != "POST":
            return None
        if headers.get("content-type", "").partition(";")[0] != "application/json":
            return 415, "Send JSON."
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal():
            return 411, "State the request's length."
        if int(length) > LARGEST_BODY:
            return 413, f"The request is over {LARGEST_BODY:,} bytes. Use a shorter row."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFE_HEADERS)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_safely)
