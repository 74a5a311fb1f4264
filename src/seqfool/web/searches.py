"""Breaking a row, and proving that nothing does."""

import time
from dataclasses import replace
from typing import Any

from seqfool.certificates.exact import ExactCertifier
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.model import Model
from seqfool.core.result import Result, edited_input
from seqfool.edits.languages.recognising import language_doubt
from seqfool.jobs.certify import search_of
from seqfool.options.commands import AttackOptions, CertifyOptions
from seqfool.options.declaring import picked
from seqfool.reporting.live import certificate_html, result_html
from seqfool.reporting.marks import visible
from seqfool.runs.planning import prepare_plan
from seqfool.search.attack import clean_result, run_search
from seqfool.search.plan import Plan
from seqfool.web.commands import command_for_a_row
from seqfool.web.finds import Find, Finds
from seqfool.web.requests import AboutARow, Row
from seqfool.web.running import run_in_steps, started
from seqfool.web.subject import Subject, row_after
from seqfool.web.turns import Work


def _searched(work: Work, model: Model, example: Example, plan: Plan, sweeps: bool) -> Result:
    began = time.perf_counter()
    search, referee = started(work, model, example, plan)
    if sweeps:
        strings = search.space.size(plan.max_edits)
        work.progress = lambda: {"queries": search.queries, "of": strings}
    result = clean_result(example, plan, referee)
    if result.error:
        raise InputError(result.error)
    if result.status == "failed":
        result = run_in_steps(work, model, run_search(search, referee, plan.method, result))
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
