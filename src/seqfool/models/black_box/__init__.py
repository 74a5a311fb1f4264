"""Adapters of plain functions from strings to scores, labels, text or a number."""

from collections.abc import Callable, Sequence
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.task import Task
from seqfool.models.black_box.calling import Call
from seqfool.models.black_box.inference import infer_kind, refuse_ranked_ids
from seqfool.models.black_box.labels import LabelFunction
from seqfool.models.black_box.multilabel import multilabel_function
from seqfool.models.black_box.scores import ScoreFunction
from seqfool.models.black_box.spans import answering_function, tagging_function
from seqfool.models.black_box.unscored import NumberFunction, TaskFunction, TextFunction
from seqfool.models.probes import PROBES
from seqfool.options.checks import require_choice
from seqfool.tasks.choosing import task_from
from seqfool.tasks.ranking import Ranking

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
        from seqfool.models.ranking.functions import embedding_function, ranking_function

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
