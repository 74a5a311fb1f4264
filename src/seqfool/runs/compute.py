"""Applying the options that say where and how a job runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from seqfool.core.errors import InputError
from seqfool.core.extras import the_extra
from seqfool.core.model import Model
from seqfool.options.shared import ComputeOptions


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
