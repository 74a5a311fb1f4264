"""Requests take turns to answer a row, break it, prove it robust, or save results as a run."""

import json
import secrets
import shlex
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from seqfool.commands.attack import AttackOptions
from seqfool.commands.attack.alphabet import with_what_it_covers
from seqfool.commands.attack.report import FILES, write_attack_page
from seqfool.commands.certify import CertifyOptions
from seqfool.commands.certify.certifiers import ExactCertifier
from seqfool.commands.certify.job import NO_CERTIFICATE, search_of
from seqfool.commands.console import flags_of, model_word
from seqfool.core.capabilities import Runtime, Window
from seqfool.core.errors import InputError, SamplingError
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.model import Model, columns_of, input_of
from seqfool.core.replies import Ratings
from seqfool.core.result import Result, edited_input, result_of, stored_value, texts_in
from seqfool.core.utils import counted, in_batches
from seqfool.data.spool import Spool
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.options.declaring import picked
from seqfool.options.sampling import SAMPLES
from seqfool.reporting.examples import TEMPLATES, example_rows, view_of
from seqfool.reporting.marks import flag_text, shortened, visible
from seqfool.reporting.wording import answer_text
from seqfool.runs.job import RunOptions
from seqfool.runs.planning import prepare_plan
from seqfool.runs.search_job import SearchJob
from seqfool.search.attack import Started, clean_result, run_search, start_search
from seqfool.search.methods.baselines import Exhaustive
from seqfool.search.plan import Plan
from seqfool.search.pool import Call, Calls, respond, run_with
from seqfool.web.served import (
    MOST_RESULTS,
    RowRequest,
    SaveRequest,
    ServedModel,
    Settings,
    row_after,
)

Out = TypeVar("Out")

ANSWERS_SHOWN = 5
CHARACTERS_A_STEP = 1000
"""A small model takes four times as many."""


class Stopped(BaseException):
    """The page no longer waits for this work. No handler of a model's errors may catch it."""


class Work:
    """One request uses the models through this. Another thread reads its progress and stops it.

    A model cannot run two things at once, so all work waits in one queue, in the order of asking.
    """

    def __init__(self, queue: deque["Work"], changed: threading.Condition) -> None:
        self._queue, self._changed = queue, changed
        self.is_stopped = False
        self.progress: Callable[[], dict[str, object]] = dict

    def wait_for_a_turn(self) -> None:
        with self._changed:
            self._queue.append(self)
            self._changed.wait_for(lambda: self._queue[0] is self)
        if self.is_stopped:
            raise Stopped

    def end_turn(self) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()

    def pause(self) -> None:
        """Let those that are waiting go first. Long work calls this between its steps."""
        self.end_turn()
        self.wait_for_a_turn()

    def start_search(self, model: Model, example: Example, plan: Plan) -> Started:
        """Start a search that reports its progress, and lets other requests have their turn."""
        search, _ = started = start_search(model, example, plan)
        search.between_steps = self.pause
        self.progress = lambda: {"queries": search.queries}
        return started

    def run_in_steps(self, model: Model, calls: Calls[Out]) -> Out:
        """Make the model's calls in small batches, with a pause before each."""
        characters = CHARACTERS_A_STEP * (4 if Runtime.of(model).is_small else 1)

        def in_steps(call: Call) -> Any:
            parts = []
            for inputs in in_batches(call.inputs, max(characters // call.inputs[0].length(), 1)):
                self.pause()
                parts.append(respond(model, call._replace(inputs=inputs)))
            if call.answer:
                return Ratings(*map(np.concatenate, zip(*parts, strict=True)))
            return [reply for part in parts for reply in part]

        return run_with(in_steps, calls)


def _render(macro: str, **values: object) -> str:
    """Return a piece of the page. The template escapes all text."""
    return str(getattr(TEMPLATES.get_template("live.html").module, macro)(**values))


def answer(served: ServedModel, _work: Work, asked: RowRequest) -> dict[str, Any]:
    model, example = served.model(asked.settings), served.example(asked.row)
    strings = input_of(model, example, served.options(asked.settings)["prefix"])
    reply = model.reply(strings, in_full=True)
    value, blank = stored_value(reply.value), result_of(example, "", "skipped")
    view = view_of(replace(blank, output=reply.output, top=reply.top, value=value))
    top = [] if view else (reply.top or [])[:ANSWERS_SHOWN]
    html = _render(
        "answer",
        output=answer_text(reply.output, None, value),
        top=[(shortened(each["answer"]), each["probability"]) for each in top],
        shown=[side._replace(title="") for side in view.sides] if view else [],
        flag=flag_text(reply.suspect) if reply.suspect else None,
        notes=Window.of(model).warnings(strings),
    )
    return {"output": shortened(reply.output), "html": html}


def break_it(
    kept: "KeptResults", served: ServedModel, work: Work, asked: RowRequest
) -> dict[str, Any]:
    settings, example = asked.settings, served.example(asked.row)
    model, plan = served.model(settings), served.prepared(settings).plan
    try:
        result = _search(work, model, example, plan)
    except SamplingError:
        result = _search(work, model, example, plan.sampled(SAMPLES))
    result = with_what_it_covers(result, plan)
    row, budget = next(example_rows([result])), counted(plan.max_edits, "edit")
    flags = _flags(AttackOptions, served.options(settings))
    return _outcome(model, asked, result) | {
        "html": _render("result", row=row, goal=plan.goal.describe(), edits=budget),
        "command": _command("attack", served, example, flags),
        "key": kept.add(_Kept(served, settings, example, result)),
    }


def prove_it(served: ServedModel, work: Work, asked: RowRequest) -> dict[str, Any]:
    """Try every single edit, as `certify` does."""
    model, example = served.model(asked.settings), served.example(asked.row)
    options = picked(CertifyOptions, {**served.options(asked.settings), "method": None})
    plan = prepare_plan(search_of(options), model, options["device"]).plan
    try:
        if plan.samples or served.prepared(asked.settings).plan.samples:
            raise SamplingError
        result = _search(work, model, example, plan)
    except SamplingError:
        raise SamplingError(NO_CERTIFICATE) from None
    certificate = ExactCertifier(model, plan).certificate(example, result)
    return _outcome(model, asked, result) | {
        "html": _render("proof", row=next(example_rows([result])), certificate=certificate),
        "command": _command("certify", served, example, _flags(CertifyOptions, options)),
    }


def _search(work: Work, model: Model, example: Example, plan: Plan) -> Result:
    began = time.perf_counter()
    search, verifier = work.start_search(model, example, plan)
    if isinstance(plan.method, Exhaustive):
        strings = search.space.size(plan.max_edits)
        work.progress = lambda: {"queries": search.queries, "of": strings}
    result = clean_result(example, plan, verifier)
    if result.error:
        raise InputError(result.error)
    if result.status == "failed":
        result = work.run_in_steps(model, run_search(search, verifier, plan.method, result))
    warning = foreign_text_warning([example], 1, plan.rules.language, plan.rules.field)
    notes = [*result.notes, *filter(None, [warning])]
    return replace(result, notes=notes, seconds=round(time.perf_counter() - began, 4))


def _outcome(model: Model, asked: RowRequest, result: Result) -> dict[str, Any]:
    edited = row_after(asked.row, edited_input(result)) if result.edits else None
    return {"model": visible(model.name), "row": edited}


def _flags(group: type, options: Mapping[str, object]) -> list[str]:
    """Return the flags that repeat a search, without those for the rows that `serve` was given."""
    return list(flags_of(group, {**options, "pair": None, "limit": None}))


def _command(name: str, served: ServedModel, example: Example, flags: list[str]) -> str | None:
    """Return the command for one row, or None if it has columns that only a file can hold."""
    if columns_of(served.bare, example) or example.label is not None:
        return None
    arguments = [model_word(served.given), example.text]
    flags = [*flags, f"--pair={example.pair}"] if example.pair else flags
    words = [*flags, "--", *arguments] if example.text.startswith("-") else [*arguments, *flags]
    return shlex.join(["seqfool", name, *words])


class _Kept(NamedTuple):
    served: ServedModel
    settings: Settings
    example: Example
    result: Result


class KeptResults:
    """Hold the latest results of "Break it", so that a tab can ask to save its own."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._kept: dict[str, _Kept] = {}

    def add(self, kept: _Kept) -> str:
        """Keep a result, and return its key."""
        if len(self._kept) == MOST_RESULTS:
            del self._kept[next(iter(self._kept))]
        self._kept[key := secrets.token_hex(8)] = kept
        return key

    def save(self, _work: Work, asked: SaveRequest) -> dict[str, Any]:
        """Write a run for each set of settings."""
        if not self._kept.keys() >= set(asked.keys):
            raise InputError("The server no longer holds these results. Search again, then save.")
        groups: dict[Settings, list[_Kept]] = defaultdict(list)
        for kept in map(self._kept.__getitem__, dict.fromkeys(asked.keys)):
            groups[kept.settings].append(kept)
        return {"runs": [_save(group, self._out) for group in groups.values()]}


def _save(group: list[_Kept], out: Path) -> dict[str, Any]:
    folder = next(path for number in count(1) if not (path := out / f"run-{number}").exists())
    folder.mkdir(parents=True)
    served, settings, _, _ = group[0]
    file, typed = folder / "rows.jsonl", (kept.example for kept in group)
    rows = ({**each.columns, **texts_in(each), "label": each.label} for each in typed)
    lines = (json.dumps({name: v for name, v in row.items() if v is not None}) for row in rows)
    write_atomically(file, "".join(f"{line}\n" for line in lines).encode())
    options, prepared = picked(RunOptions, served.options(settings)), served.prepared(settings)
    examples, model = Spool(file), served.model(settings)
    job = SearchJob(served.given, model, examples, prepared.plan, options, prepared.fingerprints)
    description = job.describe(fingerprinted=True)
    with job.opened(folder, description, files=FILES) as store:
        results = (replace(kept.result, id=number) for number, kept in enumerate(group))
        run = job.collect(
            examples, store, description, title="", progress=False, work=lambda _: results
        )
        write_attack_page(folder, run)
    words = ["seqfool", "attack", model_word(served.given), "--input", str(file)]
    command = shlex.join([*words, *_flags(AttackOptions, options)])
    return {"folder": str(folder), "rows": len(group), "command": command}
