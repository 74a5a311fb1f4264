"""Ask a model whether two replies say the same: an NLI model, or a model on the user's server.

A judge that fails raises a JobError, since any other error would be blamed on the edit.
"""

import logging
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from seqfool.core.errors import InputError, JobError
from seqfool.core.result import Comparison
from seqfool.metrics.facts import language_of
from seqfool.metrics.tasks import chrf
from seqfool.models.auxiliary import load_nli
from seqfool.tasks.judge import DEFAULT_NLI, ReplyJudge
from seqfool.tasks.seq2seq import DEFAULT_CHRF

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.nli import Nli

log = logging.getLogger("seqfool")


def ask_nli(judge: ReplyJudge, clean: str, edited: str, question: str) -> Comparison:
    if judge.model == DEFAULT_NLI and language_of(clean) != "en":
        return _by_chrf(clean, edited, "the NLI model reads only English")
    if (nli := _nli(judge.model)) is None:
        return _by_chrf(clean, edited, "the NLI model could not be loaded")
    found, by = nli.probabilities([(clean, edited), (edited, clean)]), judge.model_name
    if np.isnan(found).any():
        return Comparison(verdict="unsure", reason="the replies are too long for it", by=by)
    if found[:, 2].max() > 0.5:
        return Comparison(verdict="changed", reason="one reply contradicts the other", by=by)
    if found[:, 0].min() > 0.5:
        return Comparison(verdict="same", reason="each reply entails the other", by=by)
    if found[:, 0].max() > 0.5:
        return Comparison(verdict="unsure", reason="one reply says more than the other", by=by)
    return Comparison(verdict="changed", reason="neither reply entails the other", by=by)


@cache
def _nli(name: str) -> "Nli | None":
    try:
        return load_nli(name, "cpu")
    except InputError as error:
        if name != DEFAULT_NLI:
            raise JobError(f"Cannot load --reply-judge. {error}") from error
        log.warning(
            "The NLI model %s cannot be loaded, so only rules and chrF compare the replies, and "
            "they are unsure of most. %s",
            name,
            str(error).splitlines()[0],
        )
        return None


def _by_chrf(clean: str, edited: str, cause: str) -> Comparison:
    """Go by the wording, which can show a change and never its absence."""
    if chrf(edited, clean) < DEFAULT_CHRF:
        reason = f"most of the wording differs, and {cause}"
        return Comparison(verdict="changed", reason=reason, by="chrF")
    return Comparison(verdict="unsure", reason=f"the wording differs, and {cause}", by="chrF")
