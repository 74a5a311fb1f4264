"""The routes. They serve only seqfool's own page, and are no public interface."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles

from seqfool.core.errors import SeqfoolError, describe_error
from seqfool.reporting.examples import TEMPLATES
from seqfool.reporting.marks import visible
from seqfool.web import lessons
from seqfool.web.fragility import heat_map, worst_edits
from seqfool.web.requests import (
    LONGEST_TEXT,
    AboutAPlace,
    AboutARow,
    Guards,
    Lesson,
    Saving,
    Stopped,
    Turns,
    Work,
)
from seqfool.web.searches import Finds, answer, break_it, prove_it
from seqfool.web.subject import Subject, entry

log = logging.getLogger("seqfool")

MOST_AT_ONCE = 16
SECONDS_BETWEEN_REPORTS = 0.25

Job = Callable[[Work, Any], dict[str, Any]]


class _Desk:
    """It runs each job in a thread, and streams its progress until the page stops listening."""

    def __init__(self) -> None:
        self._turns, self._threads = Turns(), ThreadPoolExecutor(MOST_AT_ONCE)
        self._running: set[asyncio.Future[Any]] = set()

    def take(self, job: Job, asked: Any) -> Response:
        if len(self._running) >= MOST_AT_ONCE:
            return JSONResponse({"error": "Too much is running. Stop a search, or wait."}, 429)
        work = Work(self._turns)
        outcome = asyncio.get_running_loop().run_in_executor(self._threads, _do, job, work, asked)
        self._running.add(outcome)
        outcome.add_done_callback(self._running.discard)
        return _Stream(work, outcome)


class _Stream(StreamingResponse):
    """JSON Lines: some with `progress`, and then one with `result` or `error`."""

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


def _do(job: Job, work: Work, asked: Any) -> dict[str, Any]:
    try:
        with work.in_turn():
            return {"result": job(work, asked)}
    except Stopped:
        return {"error": "Stopped."}
    except (Exception, SystemExit) as error:
        if not isinstance(error, SeqfoolError):
            log.warning("A request failed. %s", describe_error(error))
        return {"error": visible(describe_error(error))}


async def _explain(_request: Request, error: Any) -> Response:
    first = error.errors()[0]
    message = f"The request's {'.'.join(map(str, first['loc'][1:]))} is refused: {first['msg']}."
    if first["type"] == "string_too_long" and first["ctx"]["max_length"] == LONGEST_TEXT:
        message = f"The page takes {LONGEST_TEXT:,} characters. For more, use `seqfool attack`."
    return Response(json.dumps({"error": visible(message)}), 422, media_type="application/json")


def make_app(subjects: Sequence[Subject], setup: dict[str, Any], out: Path, port: int) -> Guards:
    """`setup` is what the page needs to start."""
    app, desk, finds = FastAPI(openapi_url=None), _Desk(), Finds(out)
    app.add_exception_handler(RequestValidationError, _explain)

    def on_a_model(job: Callable[[Subject, Work, Any], dict[str, Any]]) -> Job:
        return lambda work, asked: job(entry(subjects, asked.settings.model), work, asked)

    def route(name: str, kind: type, job: Job) -> None:
        async def respond(asked: kind) -> Response:  # type: ignore[valid-type]
            return desk.take(job, asked)

        app.post(f"/api/{name}")(respond)

    route("answer", AboutARow, on_a_model(answer))
    route("heat", AboutARow, on_a_model(heat_map))
    route("edits", AboutAPlace, on_a_model(worst_edits))
    route("break", AboutARow, on_a_model(partial(break_it, finds)))
    route("prove", AboutARow, on_a_model(prove_it))
    route("save", Saving, finds.save)
    route("fgsm", Lesson, lessons.fgsm)
    route("deepfool", Lesson, lessons.deepfool)

    @app.get("/api/setup")
    async def read_setup() -> Response:
        return Response(json.dumps(setup), media_type="application/json")

    @app.get("/report.css")
    async def read_report_styles() -> Response:
        return Response(TEMPLATES.get_template("page.css").render(), media_type="text/css")

    app.mount("/", StaticFiles(packages=[("seqfool.web", "static")], html=True))
    return Guards(app, port)
