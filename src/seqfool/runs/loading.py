"""Load a job's model and rows, and apply the options that say where the job runs."""

import logging
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from seqfool.core.capabilities import Outputs, Runtime
from seqfool.core.conversation import MESSAGES, has_context
from seqfool.core.errors import InputError, JobError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model, columns_of, input_of, observed
from seqfool.core.result import Description
from seqfool.data.languages import language_from, stored_language
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import defend
from seqfool.defences.wrapper import Defended
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.edits.languages import ENGLISH
from seqfool.metrics.gate import labels_confirm
from seqfool.models.loading import load_as_requested
from seqfool.models.options import LoadRequest
from seqfool.options.loading import LoadOptions
from seqfool.options.shared import ComputeOptions, GivenLanguage, ModelOptions, TextOptions
from seqfool.reporting.progress import warn
from seqfool.runs.cost import expect
from seqfool.search.attack import output_type_warning

log = logging.getLogger("seqfool")


def load_bare(
    model: Any,
    options: LoadOptions,
    device: str,
    columns: Collection[str] = (),
    first_row: Example | None = None,
) -> Model:
    """Load the model without `--defence`. `columns` are those of the job's rows."""
    if isinstance(model, Defended):
        model = model.for_columns(columns)
    loaded = load_as_requested(model, device, LoadRequest.of(options, columns, first_row=first_row))
    warn(output_type_warning(loaded))
    return loaded


def unconfirmed_output_type(model: Model, examples: Spool, prefix: str) -> str | None:
    """Return the warning that the output type is a guess, unless the labels confirm the guess."""
    if not (warning := output_type_warning(model)):
        return None
    answers = (_right_answer(model, each, prefix) for each in examples if each.label is not None)
    return None if labels_confirm(answers) else warning


def _right_answer(model: Model, example: Example, prefix: str) -> str | None:
    try:
        strings = input_of(model, example, prefix)
        clean = observed(model, example, strings, model.reply(strings))
        return clean.output if model.task.is_correct(clean, example) else None
    except JobError:
        raise
    except Exception:
        return None  # The row's own record will say what is wrong.


def load_defended(
    model: Any,
    options: ModelOptions,
    columns: Collection[str] = (),
    device: str | None = None,
    first_row: Example | None = None,
) -> Model:
    bare = load_bare(model, options, device or options["device"], columns, first_row)
    return defend(bare, options["defence"], language=options["language"])


def output_type_of(model: Model) -> str:
    return Outputs.of(model).output_type or model.task.describe()


def log_output_type(model: Model) -> None:
    """Say how the output is read, if there was a choice. A job with a goal says more."""
    if Outputs.of(model).output_type:
        log.info("The output is read as %s.", Outputs.of(model).output_type)


def load_for_rows(
    model: Any, options: ModelOptions, examples: Spool, device: str | None = None
) -> Model:
    """Load the defended model in the use that the rows call for, and fit their labels to it."""
    first = next(examples.as_read())
    expect(model, examples, options, lambda _: 1)
    loaded = load_defended(model, options, examples.columns, device, first)
    examples.fit_to(loaded)
    if columns := columns_of(loaded, first):
        log.info("The model also reads these columns: %s.", ", ".join(map(repr, columns)))
    if MESSAGES not in columns and has_context(first.columns):
        log.warning(
            "%s gets only the last user message of each row, and none of its history or tools.%s",
            loaded.name,
            ' For those, put "{messages}" in the request.' if loaded.use.request else "",
        )
    return loaded


def spool_texts(inputs: Inputs, options: TextOptions) -> Spool:
    if options["pair"] is None:
        return Spool(inputs, options["limit"])
    if not isinstance(inputs, str):
        raise InputError(
            "--pair goes with one text. For a file use --pair-column, and in Python give rows "
            'such as {"text": ..., "pair": ...}.'
        )
    return Spool(dict(Input.of(inputs, options["pair"]).fields), options["limit"])


def language_of(description: Description, given: GivenLanguage = None) -> Language:
    """Return a run's own language, unless another is given."""
    if given is not None:
        return language_from(given)
    fingerprint = description["parts"].get("language")
    return stored_language(description["settings"].get("language"), fingerprint, "the run")


def warn_if_foreign(examples: Spool, language: GivenLanguage) -> None:
    warn(foreign_text_warning(examples, examples.rows, language_from(language)))


def english_only(what: str, language: Language) -> str | None:
    """Return the warning for the default judge or encoder, if the text is not English."""
    if language is ENGLISH:
        return None
    return f"The default {what} knows only English. Give --{what} one that knows {language.name}."


def is_distributed(options: ComputeOptions) -> bool:
    return bool(options["scheduler"]) or (options["workers"] or 1) > 1


@contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Limit PyTorch's threads. Small models gain little from them, and lose on a busy machine."""
    if not count or "torch" not in sys.modules:
        yield
        return
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def tuned(
    model: Model, threads: int | None = None, batch_size: int | None = None
) -> Iterator[None]:
    """Set the threads and the batch size for one job, and put the caller's back afterwards."""
    before = model.batch_size
    model.batch_size = batch_size or before
    try:
        with limited_threads(threads or (1 if Runtime.of(model).is_small else None)):
            yield
    finally:
        model.batch_size = before
