"""Any function from strings to scores, labels, text, a number or spans can be a model.

`returns` names the type of its output. Without that, the type is inferred from the answers to the
test sentences, and any other output is refused.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from unicodedata import east_asian_width

from seqfool.core.errors import InputError, OutputTypeError
from seqfool.core.json_values import parse_json, unfenced
from seqfool.core.model import Model
from seqfool.core.task import Task
from seqfool.models.backends.function.calling import Call, Calling
from seqfool.models.backends.function.labels import LONGEST_LABEL, LabelFunction
from seqfool.models.backends.function.outputs import (
    Sample,
    are_names,
    as_label,
    as_scores,
    is_a_structured_reply,
    is_missing,
    may_be_a_prediction,
    remedy_for_other_task,
    unwrapped,
    without_thinking,
)
from seqfool.models.backends.function.scores import MultiLabelScoreFunction, ScoreFunction
from seqfool.models.backends.function.spans import AnsweringFunction, TaggingFunction
from seqfool.models.backends.function.unscored import (
    IdFunction,
    JsonFunction,
    LabelSetFunction,
    NumberFunction,
    TaskFunction,
    TextFunction,
)
from seqfool.options.declaring import checked, require_choice
from seqfool.options.requests import ServerOptions
from seqfool.tasks.registry import task_from
from seqfool.tasks.tool_calls import calls_in_text

RETURNS = ("probabilities", "logits", "label", "text", "multilabel", "number", "spans", "json")
WORDS_IN_A_LABEL = 3


def from_function(
    function: Callable[..., Any],
    labels: Sequence[str] | None = None,
    *,
    batched: bool | None = None,
    pairs: bool = False,
    returns: str | None = None,
    task: str | Task | None = None,
    takes: str | None = None,
    max_requests: int | None = None,
    concurrency: int | None = None,
) -> Model:
    """Wrap a function of a text, a list of texts, a row or messages. It may be `async`.

    Args:
        function: For each string it gives scores (a list, a mapping from labels, or one number
            for two classes), a label, several labels, text, a number, spans, JSON, tool calls, an
            answer with its sources, or ranked ids.
        labels: The names of the classes, in order. Any other label then stops the job. A whole
            number names a label, or else gives its place from 0.
        batched: Whether the function takes a list. By default, its signature and code say.
        pairs: Pass (text, pair) tuples in place of strings.
        returns: "probabilities", "logits", "label", "text", "multilabel", "number", "spans" or
            "json". By default it is inferred from a dozen test sentences. A later output that
            contradicts it is an error.
        task: The task's name, where `returns` does not say: "qa", "ranking" or "retrieval". Or a
            `Task` of your own, which then gets the outputs as they are.
        takes: "text", "texts", "row" (a dict of columns) or "messages" (a conversation in
            OpenAI's form). By default, its signature and code say.
        max_requests: Stop after this many calls. With this or `concurrency`, or if it is `async`
            or takes a row or messages, the function is called as a server is.
        concurrency: The most calls at a time.

    Returns:
        A model that every seqfool function takes.

    Example:
        >>> model = seqfool.from_function(lambda text: [0.5, text.count("prize")], ["ham", "spam"])
        >>> seqfool.predict(model, "win a prize")[0].output
        'spam'
    """
    checked(ServerOptions, {"max_requests": max_requests, "concurrency": concurrency})
    calling = Calling(takes, batched, max_requests, concurrency)
    return function_model(function, calling, labels, pairs, returns, task)


def function_model(
    function: Callable[..., Any],
    calling: Calling,
    labels: Sequence[str] | None = None,
    pairs: bool = False,
    returns: str | None = None,
    task: str | Task | None = None,
) -> Model:
    call = partial(Call, function, calling)
    if returns is not None:
        require_choice("kind of output", returns, RETURNS)
    if labels is not None and returns in ("text", "number", "spans", "json"):
        raise InputError(f'A function with returns="{returns}" has no classes. Leave out `labels`.')
    if returns == "spans" and task is None:
        task = "qa" if pairs else "tagging"
    if returns == "json" and (task is None or task_from(task).name in ("seq2seq", "retrieval")):
        is_for_ids = task is not None and task_from(task).name == "retrieval"
        return (IdFunction if is_for_ids else JsonFunction)(call(pairs))
    if task is None:
        return _read_as(call(pairs), returns, labels, is_classifier=False)
    own = task_from(task)
    if returns and returns not in own.function_returns:
        raise InputError(f"A function for {own.name} does not return {returns}. Leave one out.")
    if own.name == "tagging":
        return TaggingFunction(call(pairs=False))
    if own.name == "qa":
        return AnsweringFunction(call(pairs=True))
    if own.name in ("retrieval", "ranking"):
        return _for_ranking(call(pairs=own.name == "ranking"))
    if not own.function_returns:
        if labels:
            raise InputError(f"The task {own.name} reads the outputs. Leave out `labels`.")
        return TaskFunction(call(pairs), own)
    if len(own.function_returns) == 1:
        (returns,) = own.function_returns
    return _read_as(call(pairs), returns, labels, is_classifier=True)


def _read_as(
    call: Call, returns: str | None, labels: Sequence[str] | None, is_classifier: bool
) -> Model:
    if call.reads_requests and (returns == "text" or not (returns or labels or is_classifier)):
        # An application may act on what it gets, so it is sent no test sentences without need.
        if not returns and (first := call.labelled_sample()) and _is_a_short_label(first.output):
            return LabelFunction(call, [first], None, inferred=True)
        return TextFunction(call, (), inferred=False, output_type="JSON, a tool call or text")
    samples = call.samples()
    answered = [sample for sample in samples if not is_missing(sample.output)]
    names = None if labels is None else [str(label) for label in labels]
    if not (answered or returns):
        problem = "and no answer for any other test sentence"
        raise samples[0].refusal(problem, "probabilities", "logits", "label", "text", "number")
    kind = returns or _inferred_type(answered, has_labels=names is not None or is_classifier)
    if kind == "reply":
        return TextFunction(call, (), inferred=False, output_type="JSON, a tool call or text")
    if kind == "text":
        return TextFunction(call, samples, inferred=not returns)
    if kind == "number":
        return NumberFunction(call, samples)
    if kind == "label":
        return LabelFunction(call, samples, names, inferred=not returns)
    if kind != "multilabel":
        return ScoreFunction(call, answered or samples, names, returns, is_classifier)
    if all(are_names(sample.output) for sample in answered):
        return LabelSetFunction(call, names)
    return MultiLabelScoreFunction(call, answered, names)


def _inferred_type(samples: Sequence[Sample], has_labels: bool) -> str:
    records = (each.output for each in samples if not may_be_a_prediction(each.output))
    is_structured = not has_labels and any(map(is_a_structured_reply, records))
    for sample in samples:
        if remedy := remedy_for_other_task(sample.output, takes_records=is_structured):
            raise OutputTypeError(f"{sample}. {remedy}")
    outputs = [unwrapped(sample.output) for sample in samples]
    if is_structured:
        return "reply"
    if all(isinstance(output, str) for output in outputs):
        outputs = [without_thinking(output) or "" for output in outputs]
        if not has_labels and any(map(_is_structured_text, outputs)):
            return "reply"
        return "label" if has_labels or _are_labels(outputs, samples) else "text"
    if all(map(_is_plainly_a_label, outputs)):
        return "label"
    if all(map(_may_be_label_and_score, outputs)):
        problem = "which could be a label with its score, or two scores"
        raise samples[0].refusal(problem, "label", "logits")
    return "scores"


def _is_a_short_label(output: Any) -> bool:
    if not isinstance(output, str):
        return isinstance(output, int)
    is_a_sentence = " " in output and output.endswith((*".!?",))
    is_short = 0 < _count_words(output) <= WORDS_IN_A_LABEL and len(output) <= LONGEST_LABEL
    return is_short and not (is_a_sentence or _is_structured_text(output))


def _is_structured_text(text: str) -> bool:
    return isinstance(parse_json(unfenced(text)), dict) or bool(calls_in_text(text, ()))


def _is_plainly_a_label(output: Any) -> bool:
    """A float, or a pair of numbers, is a label only if the user says so."""
    if (labelled := as_label(output)) is None:
        return False
    return isinstance(output, int) or isinstance(labelled.label, str) or not as_scores(output)


def _are_labels(strings: Sequence[str], samples: Sequence[Sample]) -> bool:
    """Return whether the strings are short, and either repeat or are not taken from the input."""
    if max(map(len, strings)) > LONGEST_LABEL:
        return False
    if len(set(strings)) <= len(strings) / 2:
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


def _may_be_label_and_score(output: Any) -> bool:
    match output:
        case tuple((int(), float(score))):
            return 0 < score <= 1
    return False


def _for_ranking(call: Call) -> Model:
    """Rank by the function's vectors or scores, or take the ranking that it gives."""
    from seqfool.models.backends.function.ranking import EmbeddingFunction, PairScorer

    try:
        samples = call.samples()
    except Exception:  # The job's own texts then show what the function does.
        samples = []
    outputs = [each.output for each in samples]
    if outputs and all(are_names(o) or _are_ids(o) or is_a_structured_reply(o) for o in outputs):
        if call.pairs:
            raise OutputTypeError(
                f"{samples[0]}, which is no score. For ranked ids, give --task retrieval."
            )
        return IdFunction(call)
    return PairScorer(call) if call.pairs else EmbeddingFunction(call)


def _are_ids(output: Any) -> bool:
    """Return whether it lists whole numbers with no repeat. Counts of words would repeat 0."""
    is_list = isinstance(output, list | tuple) and all(type(each) is int for each in output)
    return is_list and len(set(output)) == len(output) > 1
