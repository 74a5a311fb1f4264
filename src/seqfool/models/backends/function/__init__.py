"""Adapters of plain functions from strings to scores, labels, text or a number.

Telling from the test sentences whether a function gives scores, labels or text.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Literal
from unicodedata import east_asian_width

from seqfool.core.errors import InputError, OutputTypeError
from seqfool.core.model import Model
from seqfool.core.task import Task
from seqfool.models.backends.function.calling import Call
from seqfool.models.backends.function.labels import LONGEST_LABEL, LabelFunction
from seqfool.models.backends.function.outputs import (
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
from seqfool.models.backends.function.scores import ScoreFunction, multilabel_function
from seqfool.models.backends.function.spans import answering_function, tagging_function
from seqfool.models.backends.function.unscored import NumberFunction, TaskFunction, TextFunction
from seqfool.models.probes import PROBES
from seqfool.options.declaring import require_choice
from seqfool.tasks.ranking import Ranking
from seqfool.tasks.registry import task_from

log = logging.getLogger("seqfool")

WORDS_IN_A_LABEL = 3


def infer_kind(
    name: str, samples: Sequence[Sample], has_labels: bool
) -> Literal["scores", "label", "text"]:
    answered = [sample for sample in samples if not is_missing(sample.output)]
    if not answered:
        raise OutputTypeError(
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
        raise OutputTypeError(
            f"{gave(name, sample)}. These look like spans. If so, {say_outright('spans')}."
        )
    if any({"labels", "scores"} <= record.keys() for record in records):
        raise OutputTypeError(
            f"{gave(name, sample)}. This looks like a zero-shot model. Give the model itself with "
            "--choices, or return a mapping from each label to its score."
        )
    if are_names(output) and (
        not as_scores(output) or (len(output) > 1 and all(map(str.isdecimal, output)))
    ):
        raise OutputTypeError(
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
        raise OutputTypeError(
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


__all__ = ["PROBES", "RETURNS", "ScoreFunction", "TextFunction", "from_function"]

RETURNS = ("probabilities", "logits", "label", "text", "multilabel", "number", "spans")


def from_function(
    function: Callable[..., Any],
    labels: Sequence[str] | None = None,
    *,
    batched: bool | None = None,
    pairs: bool = False,
    returns: str | None = None,
    task: str | Task | None = None,
) -> Model:
    """Wrap a function of a list of strings, or of one string, as a model without gradients.

    Args:
        function: For each string it gives scores (a list, a mapping from labels, or one number
            for two classes), a label, several labels, text, a number or spans.
        labels: The names of the classes, in order.
        batched: Whether the function takes a list. By default, seqfool tries it.
        pairs: Pass (text, pair) tuples in place of strings.
        returns: "probabilities", "logits", "label", "text", "multilabel", "number" or "spans".
            By default it is inferred from a dozen test sentences. A later output that contradicts
            it is an error.
        task: The task's name, where `returns` does not say: "qa", "ranking" or "retrieval". Or a
            `Task` of your own, which then gets the outputs as they are.

    Returns:
        A model that every seqfool function takes.

    Example:
        >>> model = seqfool.from_function(lambda text: [0.5, text.count("prize")], ["ham", "spam"])
        >>> seqfool.predict(model, "win a prize")[0].output
        'spam'
    """
    _check_returns(returns, labels)
    chosen = None if task is None else task_from(task)
    if returns == "spans" and chosen is None:
        chosen = task_from("qa" if pairs else "tagging")
    if chosen and (found := _adapter_for(chosen)):
        if returns:
            _returns_for(chosen, returns)
        adapter, takes_pairs = found
        call = Call(function, batched, takes_pairs)
        if isinstance(chosen, Ranking):
            refuse_ranked_ids(call)
        return adapter(call)
    call = Call(function, batched, pairs)
    if chosen and not chosen.function_returns:
        if returns or labels:
            raise InputError(f"The task {chosen.name} reads the outputs. Leave out the others.")
        return TaskFunction(call, chosen)
    returns = _returns_for(chosen, returns) if chosen else returns
    samples = call.samples()
    names = None if labels is None else [str(label) for label in labels]
    kind = returns or infer_kind(
        call.name, samples, has_labels=names is not None or chosen is not None
    )
    inferred = returns is None
    if kind == "text":
        return TextFunction(call, samples, inferred)
    if kind == "number":
        return NumberFunction(call, samples)
    if kind == "multilabel":
        return multilabel_function(call, samples, names)
    if kind == "label":
        return LabelFunction(call, samples, names, inferred)
    return ScoreFunction(call, samples, names, returns, is_classifier=chosen is not None)


def _adapter_for(task: Task) -> tuple[Callable[[Call], Model], bool] | None:
    """A task's own adapter, and whether its function is given pairs."""
    if task.name in ("retrieval", "ranking"):
        from seqfool.models.backends.function.ranking import embedding_function, ranking_function

        return (ranking_function, True) if task.name == "ranking" else (embedding_function, False)
    return {"tagging": (tagging_function, False), "qa": (answering_function, True)}.get(task.name)


def _returns_for(task: Task, returns: str | None) -> str | None:
    if returns and returns not in task.function_returns:
        raise InputError(f"A function for {task.name} does not return {returns}. Leave one out.")
    return task.function_returns[0] if len(task.function_returns) == 1 else returns


def _check_returns(returns: str | None, labels: Sequence[str] | None) -> None:
    if returns is None:
        return
    require_choice("kind of output", returns, RETURNS)
    if labels is not None and returns in ("text", "number", "spans"):
        raise InputError(f'A function with returns="{returns}" has no classes. Leave out `labels`.')
