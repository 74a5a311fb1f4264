"""A task holds all that differs between classifying, tagging, translating and so on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Goal, GoalFunction
from seqfool.core.inputs import Input
from seqfool.core.model import Model, Observation
from seqfool.core.parts import Part
from seqfool.core.replies import Reply, Span
from seqfool.core.result import Description, Result

MISSED = "A row counts as wrong "
"""Every reason that `Task.miss` gives starts with this."""
LABELS_JUDGED = "Where a right answer is compared by its meaning, the judge is "
"""A warning that starts with this names the judge."""
UNREAD_LABEL = (
    "The labels are not compared with the replies, so a row counts as right whatever its clean "
    "reply is. If they name the answer, give --choices, --answer-path, --answer-pattern or, for a "
    "function, --returns label."
)


class Answered(TypedDict):
    """An evaluation keeps one of these for each row."""

    id: int
    error: str | None
    text: str
    """The model was given this text. In an audit it may have a typo."""
    original: str
    """The spans of the row's label point into this text."""
    truth: str
    expected: Any
    columns: dict[str, Any]
    """The model reads these columns."""
    output: str | None
    """There is no output if the text crashed the model."""
    value: Any
    correct: bool | None


class Evaluation(TypedDict, total=False):
    """An evaluation has `rows`, `errors`, and the metrics that fit the task."""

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
    broken_when = "the output changes"
    guaranteed = "the same answer"
    reads_only_the_output = is_any_change = True

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return edited.output != clean.output


class Task(Part):
    """A task says what a model's answers are, and when one is right or broken.

    Every method has a default: answers are shown with `str`, labels are not compared, and any
    change breaks a row. With `task=`, a function's outputs are passed to the task as they are.
    """

    output_type = ""
    """This phrase completes "The output is read as"."""
    answers = "answers"
    """Titles use this plural for what the model gives."""
    answer_form = "any value"
    """An error describes in these words what `is_answer` accepts."""
    class_noun = "Class"
    """An audit uses this noun for one of `classes_in`."""
    missing_label = "It has no label. Give it one, or name its column with --label-column."
    """A row gets this error if `truth` finds no answer in it."""
    warning_starts: tuple[str, ...] = (MISSED, UNREAD_LABEL, LABELS_JUDGED)
    """A summary repeats the notes that start with these, which come from `warnings` or `miss`."""
    function_returns: tuple[str, ...] = ()
    """These values of `returns=` fit it. With none, a function's outputs are passed as they are."""
    metrics: tuple[str, ...] = ()
    """An audit gives these metrics of `evaluate` beside accuracy."""
    has_labels = False
    """Each answer is one of a set of labels."""
    writes_text = False
    """Answers are sentences, which BLEU and chrF can compare."""
    copies_its_input = False
    """The output is the input, corrected. A real word put in is then not the model's fault."""
    follows_the_meaning = True
    """Two texts that mean the same have the same right answer, which next words do not."""
    transforms_its_text = False
    """The output says all that the text does, as a translation would a greeting."""
    quotes_its_input = False
    """A harmless typo shows in the output, so a changed output is no near miss."""
    keeps_digits = False
    """Another number in the text would change the right answer, so no typo goes in one."""
    is_graded = False
    """An answer is nearer to the truth or further, not right or wrong. `miss` draws the line."""
    goal_follows_the_label = False
    """A row's label says what its goal is about, so a certificate needs the label too."""
    holds_labels = False
    """The task was given the rows' labels apart from the rows, and `with_labels` adds them."""

    # Showing answers

    def describe(self) -> str:
        return self.output_type or f"an answer of the task {self.name}"

    def is_answer(self, value: Any) -> bool:
        """Return whether a value from `Model.predict` has the form that the task's goals read."""
        return True

    def show(self, value: Any) -> str:
        """Return an answer as the string that results hold. Equal answers give equal strings."""
        return repr(sorted(value, key=str)) if isinstance(value, set | frozenset) else str(value)

    def classes_in(self, value: Any) -> Iterable[str]:
        """Return the classes that an audit groups by, such as the types of an answer's entities."""
        return ()

    # Attacking

    def default_goal(self) -> Goal | GoalFunction:
        """Return what counts as broken: a function of the clean and the edited prediction."""
        return AnyOtherOutput()

    def goal_towards(self, model: Model, target: str) -> Goal:
        """Return the goal of `--target`, or raise an InputError if the model cannot reach it."""
        raise InputError(f"--target is for a model that gives labels or words, not {model.name}.")

    def protected(self, clean: Observation) -> Mapping[str, Sequence[Span]]:
        """Return, by field, the spans that must not change for the right answer to stay right."""
        return {}

    def is_same_output(self, one: str, other: str) -> bool:
        """Return whether two outputs differ by no more than another device could make them."""
        return one == other

    # Comparing answers with labels

    def with_labels(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Yield the rows that the task holds a label for, each with that label."""
        return iter(examples)

    def truth(self, example: Example) -> str | None:
        """Return the row's right answer, to train or evaluate on."""
        return None if example.label is None else str(example.label)

    def expected(self, model: Model, example: Example) -> Any:
        """Return the row's right answer in the form of a structured `value`, if it has one."""
        return None

    def is_correct(self, prediction: Observation, example: Example) -> bool | None:
        """Return whether a clean answer is right for the `Example`, or None if it cannot tell."""
        return None

    def miss(self, output: str, example: Example, goal: Goal) -> str | None:
        """Return why a graded answer is too far from the truth for an audit or a gate, if it is."""
        return None

    def warnings(self, prediction: Observation) -> list[str]:
        """Return what the user should know about how a clean answer is compared with its label."""
        return []

    def evaluate(self, rows: Iterable[Answered]) -> Evaluation:
        verdicts = [row["correct"] for row in rows]
        if None in verdicts:
            raise InputError(
                f"The task {self.name} does not say which answers are right, so there is no "
                "accuracy. Use `seqfool predict`."
            )
        return Evaluation(accuracy=verdicts.count(True) / len(verdicts))

    def right_answer(self, success: Result, run: Description) -> dict[str, Any] | None:
        """Return the columns that give a break's edited input its right answer, as a test case.

        Without a label, the clean answer is the right one. None says that the break left it right.
        """
        if success.adversarial_output == success.output:
            return None
        given = {"label": success.label, "reference": success.reference}
        if success.correct and any(each is not None for each in given.values()):
            return given
        is_plain = isinstance(success.value, int | float | list)
        return {"label": success.value if is_plain else success.output}

    # Defending

    def documents(self) -> Sequence[str]:
        """Return any clean text that the task holds, from which a defence may learn names."""
        return ()

    def in_raw_text(self, reply: Reply, raw: Input, cleaned: Input) -> Reply:
        """Return the reply to `cleaned` with its spans moved so that they point into `raw`."""
        return reply

    def median_of(self, replies: Sequence[Reply], weights: Sequence[float]) -> int | None:
        """Return the index of the median answer, which wins a vote, if answers lie on a scale."""
        return None
