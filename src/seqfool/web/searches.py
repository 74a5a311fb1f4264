"""Breaking a row, and proving that nothing does.

The results of the page's searches, and saving some of them as a run.

Running a search in small steps, so that other requests get their turn.

The model's answer to what is typed.

The commands that repeat what was done on the page.

The pieces of the live page that show records. The templates escape all text.
"""

import json
import secrets
import shlex
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from seqfool.commands.certify.certifiers import ExactCertifier
from seqfool.commands.certify.job import search_of
from seqfool.commands.certify.report import Certificate
from seqfool.commands.report.pages import write_folder_page
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.files import write_atomically
from seqfool.core.model import Model
from seqfool.core.replies import Ratings
from seqfool.core.result import Result, edited_input, result_of, stored_value, texts_in
from seqfool.core.utils import counted, in_batches
from seqfool.data.spool import Spool
from seqfool.edits.languages.detection import language_doubt
from seqfool.options.commands import AttackOptions, CertifyOptions
from seqfool.options.config import defence_flags, flags_of, model_word
from seqfool.options.declaring import picked
from seqfool.reporting.examples import TEMPLATES, example_rows, view_of
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.wording import answer_text
from seqfool.runs.planning import own_fingerprints, prepare_plan
from seqfool.runs.search_job import RunOptions, SearchJob
from seqfool.search.attack import Started, clean_result, run_search, start_search
from seqfool.search.plan import Plan
from seqfool.search.pool import Call, Calls, respond, run_with
from seqfool.web.requests import MOST_FINDS, AboutARow, Row, Saving, Settings, Work
from seqfool.web.subject import Subject, row_after

OF_THE_FIRST_ROWS = {"pair": None, "limit": None}


def _flags(group: type, options: Mapping[str, object]) -> list[str]:
    return [*flags_of(group, {**options, **OF_THE_FIRST_ROWS}), *defence_flags(options["defence"])]


def command_for_a_row(
    name: str, group: type, options: Mapping[str, object], subject: Subject, example: Example
) -> str | None:
    """None for a row with other columns, which only a file can hold."""
    if subject.bare.columns_of(example) or example.label is not None:
        return None
    model, flags = model_word(subject.given), _flags(group, options)
    flags += [f"--pair={example.pair}"] if example.pair else []
    if example.text.startswith("-"):
        return shlex.join(["seqfool", name, *flags, "--", model, example.text])
    return shlex.join(["seqfool", name, model, example.text, *flags])


def command_for_a_file(
    group: type, options: Mapping[str, object], subject: Subject, rows: Path
) -> str:
    words = ["seqfool", "attack", model_word(subject.given), "--input", str(rows)]
    return shlex.join([*words, *_flags(group, options)])


ROWS_FILE = "rows.jsonl"


class Find(NamedTuple):
    subject: Subject
    settings: Settings
    example: Example
    result: Result


class Finds:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: dict[str, Find] = {}

    def keep(self, find: Find) -> str:
        """The key by which its tab can ask to save it."""
        if len(self._kept) == MOST_FINDS:
            del self._kept[next(iter(self._kept))]
        self._kept[key := secrets.token_hex(8)] = find
        return key

    def save(self, _work: Work, asked: Saving) -> dict[str, Any]:
        """A run has one set of settings, so there is a folder for each."""
        if not self._kept.keys() >= set(asked.finds):
            raise InputError("The server no longer holds these results. Search again, then save.")
        groups: dict[Settings, list[Find]] = defaultdict(list)
        for find in map(self._kept.__getitem__, dict.fromkeys(asked.finds)):
            groups[find.settings].append(find)
        return {"runs": [_save(finds, self._new_folder()) for finds in groups.values()]}

    def _new_folder(self) -> Path:
        names = (self._folder / f"run-{number}" for number in count(1))
        folder = next(each for each in names if not each.exists())
        folder.mkdir(parents=True)
        return folder


def _save(finds: list[Find], folder: Path) -> dict[str, Any]:
    subject, settings, _, _ = finds[0]
    typed = (find.example for find in finds)
    rows = ({**each.columns, **texts_in(each), "label": each.label} for each in typed)
    lines = (json.dumps({name: v for name, v in row.items() if v is not None}) for row in rows)
    write_atomically(folder / ROWS_FILE, "".join(f"{line}\n" for line in lines).encode())
    options, prepared = picked(RunOptions, subject.options(settings)), subject.prepared(settings)
    fingerprints = prepared.fingerprints | own_fingerprints(options, options)
    examples, model = Spool(folder / ROWS_FILE), subject.model(settings)
    job = SearchJob(subject.given, model, examples, prepared.plan, options, fingerprints)
    description = job.describe(fingerprinted=True)
    with job.opened(folder, description) as store:
        run = job.collect(
            examples,
            lambda waiting: (replace(finds[row.id].result, id=row.id) for row in waiting),
            store,
            description,
            title="Saving",
            progress=False,
        )
        write_folder_page(folder, run)
    attack = picked(AttackOptions, options)
    command = command_for_a_file(AttackOptions, attack, subject, folder / ROWS_FILE)
    return {"folder": str(folder), "rows": len(finds), "command": command}


Out = TypeVar("Out")

CHARACTERS_A_STEP, CHARACTERS_A_STEP_OF_A_SMALL_MODEL = 1000, 4000


def started(work: Work, model: Model, example: Example, plan: Plan) -> Started:
    search, verifier = start_search(model, example, plan)
    search.between_steps = work.pause
    work.progress = lambda: {"queries": search.queries}
    return Started(search, verifier)


def run_in_steps(work: Work, model: Model, calls: Calls[Out]) -> Out:
    characters = CHARACTERS_A_STEP_OF_A_SMALL_MODEL if model.is_small else CHARACTERS_A_STEP

    def in_steps(call: Call) -> Any:
        parts = []
        for inputs in in_batches(call.inputs, max(characters // call.inputs[0].length(), 1)):
            work.pause()
            parts.append(respond(model, call._replace(inputs=inputs)))
        if call.answer:
            return Ratings(*map(np.concatenate, zip(*parts, strict=True)))
        return [reply for part in parts for reply in part]

    return run_with(in_steps, calls)


RIVALS_SHOWN = 5


def _render(macro: str, **values: object) -> str:
    return str(getattr(TEMPLATES.get_template("live.html").module, macro)(**values))


def answer_html(record: Result) -> str:
    view = view_of(record)
    top = [] if view else (record.top or [])[:RIVALS_SHOWN]
    return _render(
        "answer",
        output=answer_text(record.output, None, record.value),
        top=[(shortened(each["answer"]), each["probability"]) for each in top],
        shown=[side._replace(title="") for side in view.sides] if view else [],
        notes=record.notes,
    )


def result_html(result: Result, goal: str, max_edits: int) -> str:
    row = next(example_rows([result]))
    return _render("result", row=row, goal=goal, edits=counted(max_edits, "edit"))


def certificate_html(certificate: Certificate, result: Result) -> str:
    return _render("proof", row=next(example_rows([result])), certificate=certificate)


def _searched(work: Work, model: Model, example: Example, plan: Plan, sweeps: bool) -> Result:
    began = time.perf_counter()
    search, verifier = started(work, model, example, plan)
    if sweeps:
        strings = search.space.size(plan.max_edits)
        work.progress = lambda: {"queries": search.queries, "of": strings}
    result = clean_result(example, plan, verifier)
    if result.error:
        raise InputError(result.error)
    if result.status == "failed":
        result = run_in_steps(work, model, run_search(search, verifier, plan.method, result))
    doubt = language_doubt([example], 1, plan.rules.language, plan.rules.field)
    notes = [*result.notes, *filter(None, [doubt])]
    return replace(result, notes=notes, seconds=round(time.perf_counter() - began, 4))


def _broken_row(row: Row, result: Result) -> dict[str, Any] | None:
    return row_after(row, edited_input(result)) if result.edits else None


def break_it(finds: Finds, subject: Subject, work: Work, asked: AboutARow) -> dict[str, Any]:
    settings, example = asked.settings, subject.example(asked.row)
    model, plan = subject.model(settings), subject.prepared(settings).plan
    result = _searched(work, model, example, plan, sweeps=False)
    options = picked(AttackOptions, subject.options(settings))
    return {
        "model": visible(model.name),
        "html": result_html(result, plan.goal.describe(), plan.max_edits),
        "row": _broken_row(asked.row, result),
        "command": command_for_a_row("attack", AttackOptions, options, subject, example),
        "find": finds.keep(Find(subject, settings, example, result)),
    }


def prove_it(subject: Subject, work: Work, asked: AboutARow) -> dict[str, Any]:
    """Against one edit, as `certify` does."""
    model, example = subject.model(asked.settings), subject.example(asked.row)
    options = picked(CertifyOptions, {**subject.options(asked.settings), "method": None})
    plan = prepare_plan(search_of(options), model, options["device"]).plan
    result = _searched(work, model, example, plan, sweeps=True)
    return {
        "model": visible(model.name),
        "html": certificate_html(ExactCertifier(model, plan).certificate(example, result), result),
        "row": _broken_row(asked.row, result),
        "command": command_for_a_row("certify", CertifyOptions, options, subject, example),
    }


def answer(subject: Subject, _work: Work, asked: AboutARow) -> dict[str, Any]:
    model, example = subject.model(asked.settings), subject.example(asked.row)
    prefix = subject.options(asked.settings)["prefix"]
    strings = model.input_of(example, prefix)
    reply = model.reply(strings, in_full=True)
    record = replace(
        result_of(example, "", "skipped"),
        output=reply.output,
        top=reply.top,
        value=stored_value(reply.value),
        notes=model.warnings(strings),
    )
    return {"output": shortened(reply.output), "html": answer_html(record)}
