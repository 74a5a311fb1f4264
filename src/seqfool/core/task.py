"""All that differs between classifying, predicting the next word, translating and so on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Goal, GoalFunction
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.parts import Part
from seqfool.core.replies import Reply, Span

MISSED = "A row counts as wrong "
"""How the reason that `Task.miss` gives starts."""


class Answered(TypedDict):
    """One row of an evaluation."""

    id: int
    error: str | None
    text: str
    """What the model was given. In an audit it may have a typo."""
    original: str
    """The row's own text, which the spans of its label point into."""
    truth: str
    expected: Any
    columns: dict[str, Any]
    """Those that `Model.columns_of` keeps."""
    output: str | None
    """None if the text crashed the model."""
    value: Any
    correct: bool | None


class Evaluation(TypedDict, total=False):
    """`rows` and `errors`, and the scores that fit the model."""

    accuracy: float
    perplexity: float
    tokens: int
    chrf: float
    corrected: float | None
    kept: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    exact_match: float
    mrr: float
    pearson: float | None
    spearman: float | None
    mean_error: float
    rows: int
    errors: int


class AnyOtherOutput(Goal):
    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return edited.output != clean.output

    def describe(self) -> str:
        return "the output changes"

    def guarantee(self) -> str:
        return "the same answer"


class Task(Part):
    """What a model's answers are, and when one is right or broken.

    Every method has a default: answers are shown with `str`, labels are not compared, and any
    change breaks a row. docs/extending.md has an example.
    """

    answers = "answers"
    """The plural of what the model gives, for titles."""
    function_returns: tuple[str, ...] = ()
    """The values of `returns=` that fit it. With none, a function's outputs are not interpreted."""
    has_labels = False
    """Whether each answer is one of a set of labels."""
    writes_text = False
    """Whether answers are sentences, which BLEU and chrF can compare."""
    copies_its_input = False
    """Whether the output is the input, mended. A real word put in is then not the model's fault."""
    goal_follows_the_label = False
    """Whether a row's label says what its goal is about, so that a certificate needs it too."""
    holds_labels = False
    """Whether the task was given the rows' labels, apart from the rows."""
    quotes_its_input = False
    """Whether a harmless typo shows in the output, so that a changed output is no near miss."""
    is_graded = False
    """Whether an answer is nearer to the truth or further, not right or wrong. See `miss`."""
    metrics: tuple[str, ...] = ()
    """Its usual figures, among those of `evaluate`. An audit gives them beside accuracy."""
    class_noun = "Class"
    """What an audit calls one of `classes_in`."""

    def describe(self) -> str:
        """It completes "The output is read as"."""
        return f"an answer of the task {self.name}"

    def show(self, value: Any) -> str:
        """An answer as the string that results hold. Equal answers must give equal strings."""
        return repr(sorted(value, key=str)) if isinstance(value, set | frozenset) else str(value)

    def default_goal(self) -> Goal | GoalFunction:
        return AnyOtherOutput()

    def goal_towards(self, model: Model, target: str) -> Goal:
        """The goal of `--target`."""
        raise InputError(f"--target is for a model that gives labels or words, not {model.name}.")

    def expected(self, model: Model, example: Example) -> Any:
        """The row's right answer in the form of a structured `value`, if it has one."""
        return None

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        """Whether a clean answer is right, or None if the row cannot tell."""
        return None

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        """Why a graded answer is too far from the row's truth for an audit or a gate, if it is."""
        return None

    def protected(self, clean: Observation) -> Mapping[str, Sequence[Span]]:
        """By field, the spans that must stay as they are for the right answer to stay right."""
        return {}

    def warnings(self, prediction: Observation) -> list[str]:
        """What the user should know about how a clean answer is held against its label."""
        return []

    def is_remark(self, note: str) -> bool:
        """Whether a stored note came from `remarks` or `miss`, so that a summary repeats it."""
        return note.startswith(MISSED)

    def classes_in(self, value: Any) -> Iterable[str]:
        """Those of a structured answer, such as its entities' types. An audit groups by them."""
        return ()

    def documents(self) -> Sequence[str]:
        """Clean text that the task holds, from which a defence may learn names."""
        return ()

    def in_raw_text(self, reply: Reply, raw: Input, cleaned: Input) -> Reply:
        """The reply to what a defence made of `raw`, with any spans pointing into `raw` itself."""
        return reply

    def median_of(self, replies: Sequence[Reply], weights: Sequence[float]) -> int | None:
        """Where answers lie on a scale, the place of the middle one. It wins a defence's vote."""
        return None

    def is_fair_test(self, prediction: Observation, example: Example) -> bool:
        """Whether an edit that was found on another model says anything on this row."""
        return True

    def is_same_output(self, one: str, other: str) -> bool:
        """Whether two outputs differ by no more than another device could make them."""
        return one == other

    def kind_of_failure(self, clean: Observation, edited: Observation) -> str | None:
        return None

    def truth(self, example: Example) -> str | None:
        """The right answer that a row gives, to train or evaluate on."""
        return None if example.label is None else str(example.label)

    def with_labels(self, examples: Iterable[Example]) -> Iterator[Example]:
        """If it `holds_labels`, the rows that it has one for, each with that label."""
        return iter(examples)

    def missing_truth(self) -> str:
        return "It has no label. Add a label column, or name it with --label-column."

    def rows_to_evaluate(
        self, examples: Iterable[Example], typos: float | None, seed: int
    ) -> Iterator[Example]:
        if typos is not None:
            raise InputError("--typos is for a spell corrector. Leave it out.")
        return iter(examples)

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        verdicts = [row["correct"] for row in rows]
        if None in verdicts:
            raise InputError(
                f"The task {self.name} does not say which answers are right, so there is no "
                "accuracy. Use `seqfool predict`."
            )
        return Evaluation(accuracy=verdicts.count(True) / len(verdicts))
