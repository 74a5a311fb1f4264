"""A fitted scikit-learn estimator that takes raw text is a model, and its `predict` decides."""

import hashlib
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from seqfool.core.arrays import Array, against_zero, logit
from seqfool.core.capabilities import Outputs, Runtime, Scores, Window
from seqfool.core.errors import InputError, describe_error
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.replies import Answer, Ratings, Reply
from seqfool.core.result import Likely
from seqfool.models.backends.closed_set import logits_from
from seqfool.models.backends.function.calling import exit_as_error
from seqfool.models.batching import run_in_batches
from seqfool.models.options import LoadRequest
from seqfool.models.probes import MORE_PROBES
from seqfool.models.uses.answers import decided_ratings, likeliest
from seqfool.tasks.classification import Classification, as_digits, label_named, unknown_label
from seqfool.tasks.multilabel import MultiLabel, answer_of
from seqfool.tasks.regression import Regression, number_reply

_WRAP_IT = "write a function from texts to its answers, and give that to seqfool.from_function"


def from_estimator(estimator: Any, options: LoadRequest) -> Model:
    from sklearn.base import is_regressor

    options.allow_only("a scikit-learn estimator")
    name, answers = type(estimator).__name__, _test_answers(estimator, _text_column(estimator))
    width = answers.size // len(answers)
    if is_regressor(estimator) and width == 1:
        return EstimatorNumber(estimator)
    classes = getattr(estimator, "classes_", None)
    if classes is None:
        raise InputError(f"{name} gives neither classes nor one number. To test it, {_WRAP_IT}.")
    values = np.concatenate(classes) if isinstance(classes, list) and width > 1 else answers
    if width == 1:
        return EstimatorClassifier(estimator, np.ravel(classes).tolist())
    if set(values.ravel().tolist()) <= {0, 1}:
        return EstimatorMultiLabel(estimator, width)
    raise InputError(f"{name} has several outputs that are not 0 or 1. To test one, {_WRAP_IT}.")


def _text_column(estimator: Any) -> str | None:
    """Return the one column that it reads, if it was fitted to a table, as by ColumnTransformer."""
    columns = [str(each) for each in getattr(estimator, "feature_names_in_", ())]
    for column in [None, *columns] if columns else []:
        with suppress(Exception):
            estimator.predict(_features(list(MORE_PROBES), column))
            return column
    if columns:
        raise InputError(
            f"{type(estimator).__name__} needs more than one column of text, of: "
            f"{', '.join(columns[:10])}. Give a pipeline that reads only the text. Or {_WRAP_IT}. "
            "To harden it, fit it again on rows from `seqfool augment`."
        )
    return None


def _features(texts: list[str], column: str | None) -> Any:
    return texts if column is None else import_module("pandas").DataFrame({column: texts})


def _test_answers(estimator: Any, column: str | None) -> Any:
    from sklearn.exceptions import NotFittedError

    name = type(estimator).__name__
    if not hasattr(estimator, "predict"):
        raise InputError(f"{name} cannot predict. Give a pipeline that ends in a classifier.")
    try:
        return _dense(estimator.predict(_features(list(MORE_PROBES), column)))
    except NotFittedError as error:
        raise InputError(f"{name} is not fitted. Call its `fit` first.") from error
    except Exception as error:
        problem = describe_error(error).splitlines()[0][:120]
        raise InputError(
            f"{name} cannot read a list of texts ({problem}). Give it with its fitted vectoriser, "
            f"as make_pipeline(vectoriser, estimator). Or {_WRAP_IT}."
        ) from error


def _dense(output: Any) -> Any:
    return np.asarray(output.toarray() if hasattr(output, "toarray") else output)


def _vectoriser_of(estimator: Any) -> Any:
    """Return its first step, if that is one of scikit-learn's vectorisers, which are quick."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if steps := getattr(estimator, "steps", None):
        return _vectoriser_of(steps[0][1])
    return estimator if type(estimator).__module__ == "sklearn.feature_extraction.text" else None


def _ignores_case(estimator: Any) -> bool:
    """Return whether a plain pipeline puts the text in lower case before anything reads it."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if type(estimator).__module__ != "sklearn.pipeline":
        return False
    first = estimator.steps[0][1]
    is_plain = _vectoriser_of(first) is first and getattr(first, "lowercase", False)
    return bool(is_plain) and first.preprocessor is None and isinstance(first.analyzer, str)


class Estimator(Model, Runtime, Window, Outputs):
    batch_size = 512

    def __init__(self, estimator: Any) -> None:
        # Every pipeline is a "Pipeline", so one goes by its steps.
        steps = [step for _, step in getattr(estimator, "steps", ()) if hasattr(step, "fit")]
        self.name = " + ".join(type(each).__name__ for each in steps or [estimator])
        self.estimator = estimator
        offered = (m for m in ("predict_proba", "decision_function") if hasattr(estimator, m))
        self._guide = next(offered, None)
        """The scores of this method steer the search."""
        self.is_small = _vectoriser_of(estimator) is not None
        self._column = _text_column(estimator)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        if not _ignores_case(self.estimator):
            return list(inputs)
        return [each.seen().lower() for each in inputs]

    def features(self, texts: list[str]) -> Any:
        """Return the texts in the form that the estimator reads."""
        return _features(texts, self._column)

    @abstractmethod
    def target(self, example: Example) -> Any:
        """Return the row's label as `predict` would give it, or raise an InputError."""

    def _label(self, example: Example) -> Any:
        if example.label is None:
            raise InputError(self.task.missing_label)
        return example.label

    def outputs(self, inputs: Sequence[Input]) -> Any:
        """Return what `predict` gives, as an array [row, output]."""
        return self._call("predict", inputs)

    def _call(self, method: str, inputs: Sequence[Input]) -> Any:
        """Return an array [row, output]."""

        def run(texts: list[str]) -> list[Any]:
            with exit_as_error(self.name):
                output = getattr(self.estimator, method)(self.features(texts))
            if isinstance(output, list) and np.ndim(output[0]) == 2:
                # A table for each label, whose last column is the probability that it is on.
                output = np.stack([table[:, -1] for table in output], axis=1)
            return list(_dense(output).reshape(len(texts), -1))

        return np.stack(run_in_batches(self, [each.seen() for each in inputs], run, lambda _: 1))

    def _scores(self, inputs: Sequence[Input]) -> Array:
        if self._guide is None:
            return np.zeros((len(inputs), len(self.labels)))
        return np.nan_to_num(self._call(self._guide, inputs).astype(float))

    def _tops(self, inputs: Sequence[Input]) -> Sequence[list[Likely] | None]:
        if self._guide != "predict_proba":
            return [None] * len(inputs)
        return [likeliest(self.labels, row) for row in self._scores(inputs).tolist()]

    def fingerprint(self) -> str:
        # Some estimators keep what they have learnt in private, so their scores count too.
        scores = self._call(self._guide or "predict", [Input.of(text) for text in MORE_PROBES])
        rounded = scores.round(6) if scores.dtype.kind == "f" else scores
        digest = hashlib.sha256(repr(rounded.tolist()).encode())
        for part in _fitted_state(self.estimator):
            digest.update(part)
        return digest.hexdigest()


class EstimatorClassifier(Estimator, Scores):
    task = Classification()
    output_type = "the label that its predict method gives"

    def __init__(self, estimator: Any, classes: list[Any]) -> None:
        super().__init__(estimator)
        self._numbers = {each: number for number, each in enumerate(classes)}
        self.labels, self.only_decides = [str(each) for each in classes], self._guide is None

    def _chosen(self, inputs: Sequence[Input]) -> list[int]:
        return [self._numbers[each] for each in self.outputs(inputs)[:, 0].tolist()]

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        rows = zip(self._chosen(inputs), self._tops(inputs), strict=True)
        return [Reply(Answer(self.labels[number], (number,)), top) for number, top in rows]

    def answer(self, text: str) -> Answer:
        label = label_named(text, self.labels)
        if label is None and (label := self._label_of_number(_number(text))) is None:
            raise unknown_label(text, self.name, self.labels)
        return Answer(label, (self.labels.index(label),))

    def target(self, example: Example) -> Any:
        return list(self._numbers)[self.answer(str(self._label(example))).tokens[0]]

    def _label_of_number(self, number: float | None) -> str | None:
        """Match by value if the classes are numbers, such as -1 and 1, and otherwise by index."""
        values = {_number(label): label for label in self.labels}
        values.pop(None, None)
        return (values or {float(n): label for n, label in enumerate(self.labels)}).get(number)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        logits = self._scores(inputs)
        if self._guide == "predict_proba":
            logits = logits_from(logits)
        elif logits.shape[1] == 1:
            logits = against_zero(logits[:, 0])
        if logits.shape[1] != len(self.labels):  # It scores pairs of classes.
            logits = np.zeros((len(inputs), len(self.labels)))
        forced = np.array([answer.tokens for answer in answers])
        is_given = np.array(self._chosen(inputs))[:, None] == forced
        return decided_ratings(is_given, Ratings.of(logits[:, None], forced).margins)


class EstimatorMultiLabel(Estimator, Scores):
    task = MultiLabel()
    output_type = "the labels that its predict method turns on, by their numbers"

    def __init__(self, estimator: Any, width: int) -> None:
        super().__init__(estimator)
        self.labels = [str(number) for number in range(width)]
        self.only_decides = self._guide is None

    def target(self, example: Example) -> Any:
        self._label(example)
        on = self.task.expected(self, example) or ()
        return [int(label in on) for label in self.labels]

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        replies = []
        for flags, top in zip(self.outputs(inputs), self._tops(inputs), strict=True):
            on = sorted(label for label, flag in zip(self.labels, flags, strict=True) if flag)
            replies.append(Reply(answer_of(self.labels, on), top, value=on))
        return replies

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        logits = self._scores(inputs)
        if self._guide == "predict_proba":
            logits = logit(logits.clip(1e-12, 1 - 1e-12))
        forced = np.array([answer.tokens for answer in answers], dtype=bool)
        is_given = self.outputs(inputs).astype(bool) == forced
        return decided_ratings(is_given, np.where(forced, logits, -logits))


class EstimatorNumber(Estimator):
    task = Regression()
    output_type = "the number that its predict method gives"

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return [number_reply(float(row[0]), self.name) for row in self.outputs(inputs)]

    def target(self, example: Example) -> Any:
        self._label(example)
        return self.task.expected(self, example)


def _number(text: str) -> float | None:
    try:
        return float(as_digits(text))
    except ValueError:
        return None


def _fitted_state(value: Any) -> Iterator[bytes]:
    """Yield the options and public attributes of an estimator, and of those inside it.

    The bytes are the same in every process. Those of a pickle hold addresses, timings and caches.
    """
    if hasattr(value, "toarray"):
        table = value.tocoo()
        value = [table.row, table.col, table.data]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "O":
        value = value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        yield value.tobytes()
    elif isinstance(value, str | int | float | None):
        yield repr(value).encode()
    elif isinstance(value, Mapping):
        yield from _fitted_state(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, set | frozenset):
        yield from _fitted_state(sorted(value, key=str))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _fitted_state(each)
    else:
        yield name_of(value).encode()
        yield from _fitted_state(None if isinstance(value, type) else _attributes(value))


def _attributes(value: Any) -> dict[str, Any] | None:
    if hasattr(value, "get_params"):
        timings = ("cv_results_", "refit_time_")
        return {n: v for n, v in vars(value).items() if not n.startswith("_") and n not in timings}
    if hasattr(value, "node_count"):  # It is a tree.
        return {name: getattr(value, name) for name in ("feature", "threshold", "value")}
    return None
