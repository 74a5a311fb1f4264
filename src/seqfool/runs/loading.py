"""A job's model and rows, from what the user gave."""

import logging
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import defend
from seqfool.models.loading import load
from seqfool.options.declaring import picked
from seqfool.options.shared import LoadOptions, ModelOptions, TextOptions

log = logging.getLogger("seqfool")


def load_bare(model: Any, options: LoadOptions, device: str) -> Model:
    return load(model, device=device, **picked(LoadOptions, options))


def load_defended(model: Any, options: ModelOptions, device: str | None = None) -> Model:
    return defend(load_bare(model, options, device or options["device"]), options["defence"])


def reading_of(model: Model) -> str:
    return model.reading or model.task.describe()


def say_reading(model: Model) -> None:
    """For a job without a goal: say how the output is read, where there was a choice."""
    if model.reading:
        log.info("The output is read as %s.", model.reading)


def spool_texts(inputs: Inputs, options: TextOptions) -> Spool:
    if options["pair"] is None:
        return Spool(inputs, options["limit"])
    if not isinstance(inputs, str):
        raise InputError(
            "--pair goes with one text. For a file use --pair-column, and in Python give rows "
            'such as {"text": ..., "pair": ...}.'
        )
    return Spool(dict(Input.of(inputs, options["pair"]).fields), options["limit"])
