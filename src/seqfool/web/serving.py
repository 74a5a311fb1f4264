"""Starting the server, on this machine's loopback only.

What the page starts from: its models, their choices, and rows to go on from.
"""

import heapq
import os
import socket
import webbrowser
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn

from seqfool.core.errors import InputError
from seqfool.core.parts import REFERENCE
from seqfool.core.result import Result, edited_input
from seqfool.data.spool import Inputs, Spool
from seqfool.options.commands import ServeOptions
from seqfool.options.config import read_config
from seqfool.options.declaring import chosen, declared_in, picked
from seqfool.reporting.marks import visible
from seqfool.reporting.wording import status_word
from seqfool.runs.loading import is_distributed, reading_of, spool_texts, tuned
from seqfool.runs.run import Run, load_run
from seqfool.web.app import make_app
from seqfool.web.requests import LONGEST_TEXT, LOOPBACK, Row, Settings
from seqfool.web.subject import EDITS, Subject, row_after

BUNDLED = {"ptb-lstm": "no it was n't", "spell-lstm": "We walked along the rivver at nihgt."}
MOST_ROWS = 1000
MOST_LABELS = 100


class Setup(NamedTuple):
    subjects: list[Subject]
    for_the_page: dict[str, Any]


def set_up(model: Any, inputs: Inputs | None, options: ServeOptions, stack: ExitStack) -> Setup:
    run = None if options["run"] is None else load_run(options["run"])
    if run is not None:
        if inputs is not None:
            raise InputError("--run brings its own rows. Leave out the TEXT or --input.")
        model, options = model or _model_of(run), _with_settings_of_the_run(options)
    examples = None if inputs is None else spool_texts(inputs, options)
    columns = _columns(examples, run, options)
    subjects = [Subject(each, options, columns, stack) for each in _models(model)]
    if examples:
        examples.fit_to(subjects[0].bare)
    rows = _saved_rows(subjects[0], run) if run else _given_rows(subjects[0], examples)
    models = [_described(each, number, rows) for number, each in enumerate(subjects)]
    total = len(run) if run else examples.rows if examples else 0
    return Setup(
        subjects, {"models": models, "rows": rows if total > 1 or run else [], "of": total}
    )


def _models(model: Any) -> Sequence[Any]:
    return list(BUNDLED) if model is None else [model]


def _model_of(run: Run) -> str:
    name = run.description["model"]["name"].partition(" behind ")[0]
    # Any other name may be that of a function or a class, and must not be looked up on the Hub.
    is_on_the_hub = "/" in name and not REFERENCE.match(name.partition("@")[0])
    if not (name in BUNDLED or os.path.isdir(name) or is_on_the_hub):
        raise InputError(f"The run does not say where its model, {name}, is. Give it as MODEL.")
    return name


def _with_settings_of_the_run(options: ServeOptions) -> ServeOptions:
    assert options["run"] is not None
    stored = read_config(options["run"], declared_in(ServeOptions), chosen(ServeOptions, options))
    return picked(ServeOptions, {**options, **stored})


def _columns(examples: Spool | None, run: Run | None, options: ServeOptions) -> frozenset[str]:
    """Those that decide how the model is used."""
    if examples:
        return examples.columns
    if run:
        return frozenset([*run[0].columns, *(["pair"] if run[0].pair else [])])
    is_reranker = options["task"] == "ranking" and options["corpus"] is None
    return frozenset(["candidates"] if is_reranker else [])


def _fits(text: str, pair: str | None) -> bool:
    return max(len(text), len(pair or "")) <= LONGEST_TEXT


def _given_rows(subject: Subject, examples: Spool | None) -> list[dict[str, Any]]:
    usable = (each for each in examples or () if not each.problem and _fits(each.text, each.pair))
    return [
        {
            "id": each.id,
            "shown": visible(each.text),
            "row": subject.row_of(each, subject.bare.columns_of(each)),
        }
        for each in islice(usable, MOST_ROWS)
    ]


def _saved_rows(subject: Subject, run: Run) -> list[dict[str, Any]]:
    """The broken ones first."""

    def listed(result: Result) -> dict[str, Any]:
        row = subject.row_of(result, result.columns)
        return {
            "id": result.id,
            "shown": visible(result.text),
            "status": status_word(result.status),
            "row": row,
            "broken": row_after(Row(**row), edited_input(result)) if result.edits else None,
        }

    usable = (each for each in run if not each.error and _fits(each.text, each.pair))
    return list(map(listed, heapq.nsmallest(MOST_ROWS, usable, key=lambda each: not each.edits)))


def _described(subject: Subject, number: int, rows: list[dict[str, Any]]) -> dict[str, Any]:
    model, defence = subject.bare, 0 if subject.has_a_defence else None
    plan = subject.prepared(Settings(model=number, defence=defence)).plan
    first = subject.empty_row() | {"text": BUNDLED.get(model.name, "")}
    uses_a_pair = model.prompt is not None and "pair" in model.prompt.names
    return {
        "name": visible(model.name),
        "reading": visible(f"The output is read as {reading_of(model)}."),
        "labels": list(model.labels[:MOST_LABELS]) if model.task.has_labels else [],
        "edits": [visible(f"Default: {plan.rules.describe()}"), *EDITS],
        "defences": list(map(visible, subject.defence_names())),
        "defended": subject.has_a_defence,
        "effort": plan.options["effort"],
        "takes_a_pair": model.takes_pairs or uses_a_pair,
        "needs_a_pair": uses_a_pair or "pair" in subject.columns,
        "row": rows[0]["row"] if rows else first,
    }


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
