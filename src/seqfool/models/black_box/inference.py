"""Telling from the test sentences whether a function gives scores, labels or text."""

import logging
from collections.abc import Sequence
from typing import Any, Literal
from unicodedata import east_asian_width

from seqfool.core.errors import ReadingError
from seqfool.models.black_box.calling import Call
from seqfool.models.black_box.labels import LONGEST_LABEL
from seqfool.models.black_box.outputs import (
    RANKING_REMEDY,
    Sample,
    are_names,
    as_label,
    as_scores,
    contradiction,
    gave,
    has_label,
    is_missing,
    say_outright,
    unwrapped,
)

log = logging.getLogger("seqfool")

WORDS_IN_A_LABEL = 3


def infer_kind(
    name: str, samples: Sequence[Sample], has_labels: bool
) -> Literal["scores", "label", "text"]:
    answered = [sample for sample in samples if not is_missing(sample.output)]
    if not answered:
        raise ReadingError(
            f"{gave(name, samples[0])}, and no answer for any other test sentence. It must give "
            "one score for each label, a label or text. If it does so for your texts, "
            f"{say_outright('probabilities', 'logits', 'label', 'text', 'number')}."
        )
    for sample in answered:
        _require_a_stated_task(name, sample)
    outputs = [unwrapped(sample.output) for sample in answered]
    if all(isinstance(output, str) for output in outputs):
        return "label" if has_labels or _are_labels(name, answered) else "text"
    if all(map(_is_plainly_a_label, outputs)):
        return "label"
    if all(map(_may_be_label_and_score, outputs)):
        problem = "which could be a label with its score, or two scores"
        raise contradiction(name, answered[0], problem, "label", "logits")
    return "scores"


def _require_a_stated_task(name: str, sample: Sample) -> None:
    output = sample.output
    items = output if isinstance(output, list | tuple | set | frozenset) else [output]
    records = [each for each in items if isinstance(each, dict)]
    if any({"start", "end"} <= record.keys() for record in records):
        raise ReadingError(
            f"{gave(name, sample)}. These look like spans. If so, {say_outright('spans')}."
        )
    if any({"labels", "scores"} <= record.keys() for record in records):
        raise ReadingError(
            f"{gave(name, sample)}. This looks like a zero-shot model. Give the model itself with "
            "--choices, or return a mapping from each label to its score."
        )
    if are_names(output) and (
        not as_scores(output) or (len(output) > 1 and all(map(str.isdecimal, output)))
    ):
        raise ReadingError(
            f"{gave(name, sample)}. For several labels in any order, {say_outright('multilabel')}. "
            f'If there is always exactly one, give returns="label". {RANKING_REMEDY}'
        )


def refuse_ranked_ids(call: Call) -> None:
    """seqfool ranks by a function's vectors or scores, and reads no finished ranking."""
    try:
        samples = call.samples()
    except Exception:  # The job's own texts then show what the function does.
        return
    if all(are_names(output) or _are_ids(output) for _, output in samples):
        raise ReadingError(
            f"{gave(call.name, samples[0])}, which is neither a vector of floats nor a score. "
            f"Leave out --task and --corpus. {RANKING_REMEDY}"
        )


def _are_ids(output: Any) -> bool:
    """Whether it lists whole numbers with no repeat. Counts of words would repeat 0."""
    is_list = isinstance(output, list | tuple) and all(type(each) is int for each in output)
    return is_list and len(set(output)) == len(output) > 1


def _is_plainly_a_label(output: Any) -> bool:
    """A float, or a pair of numbers, is a label only if the user says so."""
    if isinstance(output, str | int) or has_label(output):
        return True
    labelled = as_label(output)
    return labelled is not None and (isinstance(labelled.label, str) or not as_scores(output))


def _may_be_label_and_score(output: Any) -> bool:
    match output:
        case tuple((int(), float(score))):
            return 0 < score <= 1
    return False


def _are_labels(name: str, samples: Sequence[Sample]) -> bool:
    """Whether the strings are short and come from a small set."""
    strings = [unwrapped(sample.output) for sample in samples]
    repeat = len(set(strings)) <= len(strings) / 2
    if max(map(len, strings)) > LONGEST_LABEL:
        if repeat:
            log.warning(
                "%s gives the same few long strings. They are read as text, so a small change "
                "does not count. If they are labels, %s.",
                name,
                say_outright("label"),
            )
        return False
    if repeat:
        return True
    echoes = sum(
        string.strip().casefold() in sample.text.casefold()
        for string, sample in zip(strings, samples, strict=True)
    )
    return max(map(_count_words, strings)) <= WORDS_IN_A_LABEL and echoes <= len(strings) / 2


def _count_words(string: str) -> float:
    # Chinese and Japanese have no spaces, and about two characters a word.
    wide = sum(east_asian_width(character) == "W" for character in string)
    return max(len(string.split()), wide / 2)
