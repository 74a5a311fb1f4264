"""These jobs break a row, or prove it robust, and give the command that does the same."""

import shlex
import time
from dataclasses import replace
from typing import Any

from seqfool.commands.attack import AttackOptions
from seqfool.commands.attack.alphabet import with_what_it_covers
from seqfool.commands.certify import CertifyOptions
from seqfool.commands.certify.certifiers import ExactCertifier
from seqfool.commands.certify.job import NO_CERTIFICATE, search_of
from seqfool.commands.console import model_word
from seqfool.core.errors import InputError, SamplingError
from seqfool.core.example import Example
from seqfool.core.model import Model, columns_of
from seqfool.core.result import Result, edited_input
from seqfool.core.utils import counted
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.options.declaring import picked
from seqfool.reporting.examples import example_rows
from seqfool.reporting.marks import visible
from seqfool.runs.planning import prepare_plan
from seqfool.search.attack import clean_result, run_search
from seqfool.search.methods.baselines import Exhaustive
from seqfool.search.plan import Plan
from seqfool.search.sampling import usual_samples
from seqfool.web.answers import render
from seqfool.web.saving import Kept, KeptResults, flags_for
from seqfool.web.served import RowRequest, ServedModel, row_after
from seqfool.web.work import Work


def break_it(
    results: KeptResults, served: ServedModel, work: Work, asked: RowRequest
) -> dict[str, Any]:
    settings, example = asked.settings, served.example(asked.row)
    model, prepared = served.model(settings), served.prepared_for(settings, example)
    try:
        result = _search(work, model, example, prepared.plan)
    except SamplingError:
        prepared = prepared._replace(plan=prepared.plan.sampled(usual_samples(model)))
        result = _search(work, model, example, prepared.plan)
    result = with_what_it_covers(result, prepared.plan)
    goal, budget = prepared.plan.goal.describe(), counted(prepared.plan.max_edits, "edit")
    flags = flags_for(AttackOptions, served.options(settings))
    return _outcome(model, asked, result) | {
        "html": render("result", row=_shown(result), goal=goal, edits=budget),
        "command": _command("attack", served, example, flags),
        "key": results.add(Kept(served, settings, prepared, example, result)),
    }


def prove_it(
    results: KeptResults, served: ServedModel, work: Work, asked: RowRequest
) -> dict[str, Any]:
    """Try every single edit, as `certify` does."""
    model, example = served.model(asked.settings), served.example(asked.row)
    options = picked(CertifyOptions, {**served.options(asked.settings), "method": None})
    prepared = prepare_plan(search_of(options), model, options["device"])
    try:
        if prepared.plan.samples or served.prepared(asked.settings).plan.samples:
            raise SamplingError
        result = _search(work, model, example, prepared.plan)
    except SamplingError:
        raise SamplingError(NO_CERTIFICATE) from None
    certificate = ExactCertifier(model, prepared.plan).certificate(example, result)
    return _outcome(model, asked, result) | {
        "html": render("proof", row=_shown(result), certificate=certificate),
        "command": _command("certify", served, example, flags_for(CertifyOptions, options)),
        "key": results.add(Kept(served, asked.settings, prepared, example, result)),
        "is_proved": certificate["certified"],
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


def _shown(result: Result) -> dict[str, Any]:
    """Prepare a result for its card, which the page numbers itself."""
    return next(example_rows([result])) | {"number": ""}


def _outcome(model: Model, asked: RowRequest, result: Result) -> dict[str, Any]:
    if not result.edits:
        return {"model": visible(model.name), "row": None, "edited": {}}
    edited = edited_input(result)
    return {
        "model": visible(model.name),
        "row": row_after(asked.row, edited),
        "edited": {edit.field: edited.field(edit.field) for edit in result.edits},
    }


def _command(name: str, served: ServedModel, example: Example, flags: list[str]) -> str | None:
    """Return the command for one row, or None if it has columns that only a file can hold."""
    if columns_of(served.bare, example) or example.label is not None:
        return None
    arguments = [model_word(served.given), example.text]
    flags = [*flags, f"--pair={example.pair}"] if example.pair else flags
    words = [*flags, "--", *arguments] if example.text.startswith("-") else [*arguments, *flags]
    return shlex.join(["seqfool", name, *words])
