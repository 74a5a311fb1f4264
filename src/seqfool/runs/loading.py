"""A job's model and rows, from what the user gave.

A job's language: that of a stored run, and the warnings that go with one.

Applying the options that say where and how a job runs.
"""

import logging
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from seqfool.core.errors import InputError, JobError, the_extra
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model, observed
from seqfool.core.parts import name_of
from seqfool.core.result import Description
from seqfool.data.languages import language_from, stored_language
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import defend
from seqfool.defences.wrapper import Wrapper
from seqfool.edits.languages.detection import language_doubt
from seqfool.edits.languages.english import ENGLISH
from seqfool.models.loading import load_as_requested
from seqfool.models.options import LoadRequest
from seqfool.options.declaring import declared_in, picked
from seqfool.options.shared import (
    ComputeOptions,
    GivenLanguage,
    LoadOptions,
    ModelOptions,
    ServerOptions,
    TextOptions,
    UseOptions,
)
from seqfool.search.attack import doubt_of_proofs

log = logging.getLogger("seqfool")


def load_bare(
    model: Any, options: LoadOptions, device: str, columns: Collection[str] = ()
) -> Model:
    """`columns` are those of the job's rows."""
    if isinstance(model, Wrapper):
        model = model.for_columns(columns)
    loaded = load_as_requested(model, device, LoadRequest.of(options, columns))
    if doubt := doubt_of_proofs(loaded):
        log.warning("%s", doubt)
    return loaded


def unsettled_doubt(model: Model, examples: Spool, prefix: str) -> str | None:
    """The doubt about the reading, unless the labels bear it out.

    They do if it is mostly right, with two different answers. A misread model often has only one.
    """
    if not (doubt := doubt_of_proofs(model)):
        return None
    answers, lead = set(), 0
    for example in (each for each in examples if each.label is not None):
        answer = _right_answer(model, example, prefix)
        lead += -1 if answer is None else 1
        answers |= {answer} - {None}
        if len(answers) > 1 and lead > 0:
            return None
    return doubt


def _right_answer(model: Model, example: Example, prefix: str) -> str | None:
    try:
        strings = model.input_of(example, prefix)
        clean = observed(model, example, strings, model.reply(strings))
        return clean.output if model.task.is_correct(clean, example) else None
    except JobError:
        raise
    except Exception:
        return None  # The row's own record will say what is wrong.


def load_defended(
    model: Any, options: ModelOptions, columns: Collection[str] = (), device: str | None = None
) -> Model:
    bare = load_bare(model, options, device or options["device"], columns)
    return defend(bare, options["defence"], language=options["language"])


def stored_loading(model: Model, options: LoadOptions) -> dict[str, Any]:
    """For `run.json`. A server's address is left out, so that no file can direct a key to one."""
    given = picked(LoadOptions, options).items()
    apart = declared_in(UseOptions) | declared_in(ServerOptions)
    stored = {name: name_of(value) for name, value in given if value and name not in apart}
    stored |= model.settings
    for name in ("corpus", "qrels"):
        if isinstance(file := stored.pop(name, None), str | os.PathLike):
            stored[name] = os.fspath(file)
    return stored


def reading_of(model: Model) -> str:
    return model.reading or model.task.describe()


def say_reading(model: Model) -> None:
    """For a job without a goal: say how the output is read, where there was a choice."""
    if model.reading:
        log.info("The output is read as %s.", model.reading)


def load_for_rows(
    model: Any, options: ModelOptions, examples: Spool, device: str | None = None
) -> Model:
    """`load_defended`, in the use that the rows call for. It says which columns that reads."""
    loaded = load_defended(model, options, examples.columns, device)
    examples.fit_to(loaded)
    if columns := loaded.columns_of(next(examples.as_read())):
        log.info("The model also reads these columns: %s.", ", ".join(map(repr, columns)))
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
    """A run's own language, unless another is given."""
    if given is not None:
        return language_from(given)
    fingerprint = description.get("parts", {}).get("language")
    return stored_language(description["settings"].get("language"), fingerprint, "the run")


def warn_if_foreign(examples: Spool, language: GivenLanguage) -> None:
    if doubt := language_doubt(examples, examples.rows, language_from(language)):
        log.warning("%s", doubt)


def english_only(what: str, language: Language) -> str | None:
    """The warning for the default judge or encoder, where the text is in another language."""
    if language is ENGLISH:
        return None
    return f"The default {what} knows only English. Give --{what} one that knows {language.name}."


def check_compute(options: ComputeOptions) -> None:
    if options["workers"] and options["scheduler"]:
        raise InputError("--workers starts a cluster and --scheduler joins one. Choose one.")
    if is_distributed(options) and find_spec("distributed") is None:
        raise InputError(f"Workers need {the_extra('cluster')}.")


def is_distributed(options: ComputeOptions) -> bool:
    return bool(options["scheduler"]) or (options["workers"] or 1) > 1


def own_device(options: ComputeOptions) -> str:
    """Where workers do the searching, this process's copies need not take room on a GPU."""
    return "cpu" if is_distributed(options) else options["device"]


@contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Small models gain little from threads, and on a busy machine wait long for each other."""
    if not count:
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
    """For one job only: the caller's model and thread count are put back afterwards."""
    before = model.batch_size
    model.batch_size = batch_size or before
    try:
        one_is_best = model.is_small and "torch" in sys.modules
        with limited_threads(threads or (1 if one_is_best else None)):
            yield
    finally:
        model.batch_size = before
