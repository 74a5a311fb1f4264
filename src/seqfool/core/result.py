"""Commands return and store these records: a prediction, a result and a run's description."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from pkgutil import resolve_name
from typing import Any, Literal, NotRequired, TypedDict, get_args

from seqfool.core.conversation import with_texts
from seqfool.core.errors import InputError
from seqfool.core.example import Example, Label
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, Input, is_of_the_prompt
from seqfool.core.rewrites import Rewrite, rewritten

FORMAT_VERSION = 1

NO_LEGAL_EDIT = "The options and constraints allow no edit here."
CHANGED_BY_DEFENCE = (
    "The defence changes the answer to the clean text. Without a label, that counts as wrong."
)
FLAGGED = "The guard flags the clean text. A flag is not a right answer."
COVERED = "The guard's guarantee covers some edits, and all the others were tried."
FOR_REVIEW = "This kind of edit may change the meaning, so read the break before you count it."
SMALL_CHANGE = (
    "An edit changed the output, by less than the default threshold. That may still change a fact, "
    "so nothing is proved. Say what counts as broken with --any-change, --chrf or --min-change."
)

SAMPLED = "The model samples its answers at random, so nothing is proved."
TOO_NOISY = (
    "The answer to the clean text varies too much to tell an edit from chance. Raise --samples, or "
    "compare only the part of the reply that counts."
)
NO_BREAK_FOUND = "no break found by this judge"
JUDGED = "Every edit was tried, and some changed the reply. A judge can miss, so this is no proof."

Status = Literal["success", "failed", "robust", "untested", "skipped", "error"]
STATUSES: tuple[Status, ...] = get_args(Status)


class Likely(TypedDict):
    answer: str
    probability: float
    text: NotRequired[str]
    """Where the answer is a document's id, this is the start of that document."""
    score: NotRequired[float]
    """A ranker gives its own score, such as a cosine."""


class Suspect(TypedDict):
    """A guard flags an answer because of this word, which spans `start` to `end` of a field."""

    field: str
    start: int
    end: int
    word: str
    correction: str | None
    """The word was most likely meant to be this. It is None if no listed word is near."""


class Apart(TypedDict):
    """An edit to this `text` gave this `output`. The change is no break, and is reported apart."""

    text: str
    output: str


class Comparison(TypedDict):
    """A judge has compared the meaning of two texts."""

    verdict: Literal["same", "changed", "unsure"]
    reason: str
    by: str
    """This is what decided: the rules, or a model."""


class Noise(TypedDict):
    """A model that samples gives a row's clean text answers that disagree with its usual one."""

    rate: float
    """This share of `samples` new replies to the clean text met the goal."""
    samples: int
    refuted: int
    """This many candidates failed the test, which makes it stricter for the next."""
    replies: int
    """This many replies were drawn, besides the first to each query."""


def verdict_of(found: Comparison) -> str:
    """Say why a judge holds a pair against the model, and what decided."""
    unsure = "the judge is unsure, since " if found["verdict"] == "unsure" else ""
    return f"{unsure}{found['reason']} (decided by {found['by']})"


def require_readable(version: object, what: str) -> None:
    if not isinstance(version, int):
        raise InputError(f"{what} has the format version {version!r}. Restore it from a copy.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {version}, and this seqfool reads up to "
            f"{FORMAT_VERSION}. Upgrade seqfool."
        )


class Texts(TypedDict):
    """Every record holds the fields of an input under these names."""

    text: str
    pair: str | None


def texts_of(strings: Input) -> Texts:
    return Texts(text=strings.text, pair=strings.fields.get(PAIR_FIELD))


def texts_in(example: Example) -> Texts:
    return Texts(text=example.text, pair=example.pair)


def other_fields(strings: Input) -> dict[str, str]:
    """Return any column of a prompt, or the prompt itself, that was opened to edits."""
    return {n: text for n, text in strings.fields.items() if n not in (MAIN_FIELD, PAIR_FIELD)}


def input_in(record: Texts) -> Input:
    return Input.of(record["text"], record["pair"])


def example_in(record: Texts, row: int, columns: dict[str, Any] | None = None) -> Example:
    return Example(row, record["text"], record["pair"], columns=columns or {})


def stored_value(value: object) -> Any:
    """Return a structured answer in JSON's types, or None if JSON cannot hold it."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return None


def _without_unset_flags(record: dict[str, Any]) -> dict[str, Any]:
    """Leave out the fields that only a guard or some goals set, unless they have."""
    flags = "flagged suspect flagged_under_attack comparison apart rewrites groups noise".split()
    return {name: value for name, value in record.items() if value or name not in flags}


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A prediction is a model's answer to one row.

    Attributes:
        id, text, pair: The row's number from 0, its text, and any second text.
        output: The answer, as a string.
        value: An answer that is more than a string: labels, a number, spans, JSON or document ids.
            A span has a `start`, an `end`, its `text` and any `label`.
        top: The likeliest answers, if the model gives scores. Each has an `answer` and a
            `probability`. A document also has the start of its `text` and its `score`, and its
            probability is only a softmax of the scores.
        flagged: Whether a guard flags the answer.
        suspect: For a flagged answer, the `word` to blame, its `field`, `start` and `end`, and its
            likeliest `correction`, which is None if no listed word is near.
        notes: Any warnings about the row.
        error: Why the row could not be answered.
    """

    id: int
    text: str
    pair: str | None = None
    output: str | None = None
    top: list[Likely] | None = None
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    value: Any = None
    flagged: bool = False
    suspect: Suspect | None = None

    def to_dict(self) -> dict[str, Any]:
        return _without_unset_flags(asdict(self))

    def _repr_html_(self) -> str:
        # Found by name, since the reports are built on this module.
        return str(resolve_name("seqfool.reporting.page:record_html")(self))


@dataclass(frozen=True, kw_only=True)
class Result(Prediction):
    """A result is the outcome of attacking one row, and a line of `results.jsonl`.

    It has the fields of a `seqfool.Prediction`, which are about the clean text, and these. In JSON
    it also has a `format_version`, and those from `flagged_under_attack` on are there only if set.

    Attributes:
        label, reference, target: What the row gave, with the label after `--label-map`.
        expected: The right answer in the form of `value`, where that is more than a string.
        correct: Whether the clean answer is right. Without a label it is None, or false if a
            defence changes the bare model's answer.
        status: `success` if the row was broken; `failed` if no break was found; `robust` if every
            string within the budget was tried; `untested` if no edit was possible; `skipped` if the
            row was already wrong or met the goal; or `error`.
        adversarial, adversarial_pair: The edited input of a success.
        adversarial_output, adversarial_value, adversarial_top: The answer to it.
        columns, adversarial_columns: The other columns that the model read, such as a conversation,
            and any that were edited.
        edits: Each `seqfool.Edit` of the original, sorted and not overlapping. Insertions at one
            point stand in the order listed.
        distance: The number of edits, where a swap is one.
        levenshtein: The distance in characters, where a swap is two.
        minimal: Whether fewer edits are proved to fail.
        outcome: The kind of success, such as `crashed`, `another tool`, or a corrector's
            `survived`, `miscorrected` and `damaged`. `special` is a flip to a token such as
            `<unk>`.
        measures: The goal's metrics, such as `chrf`, `rank_before` and `rank_after`, or a human
            typo's `likelihood`. A model that samples has a `break_rate` and a `p_value`.
        crash: The model's error, if the edit made it raise or give no answer.
        fell_short: Whether some edit changed the output, though none met the goal.
        method: The name of the search.
        queries, gradients, seconds: The strings scored, the backward passes and the time. The clean
            input, the final check and strings that tokenise like an earlier one are not counted.
        battery: In an audit, the fewest typos that broke the row (`typo_edits`), what each of the
            `stages` of the search did, and the other lines under `everyday` and `lines`.
        flagged_under_attack: Whether a guard flagged some edit.
        comparison: A judge's `verdict` (`same`, `changed` or `unsure`) on the break, or else on the
            replies that it let pass, with the `reason` and who it is `by`.
        apart: For each change that is no break, such as `copied` or `other sources`, an edited
            `text` and its `output`.
        rewrites: Each `seqfool.Rewrite` among the edits, with its `kind`.
        groups: For each group of rewrites, such as names of one origin, how many single edits were
            tried and how many broke the row.
        noise: For a model that samples, the `rate` at which so many `samples` of the clean text met
            the goal, the candidates that a test `refuted`, and the `replies` drawn besides the
            queries.
    """

    label: Label | None = None
    reference: str | None = None
    target: str | None = None
    method: str
    status: Status
    correct: bool | None = None
    adversarial: str | None = None
    adversarial_pair: str | None = None
    adversarial_output: str | None = None
    adversarial_top: list[Likely] | None = None
    edits: list[Edit] = field(default_factory=list)
    distance: int | None = None
    levenshtein: int | None = None
    minimal: bool = False
    outcome: str | None = None
    measures: dict[str, float] = field(default_factory=dict)
    queries: int = 0
    gradients: int = 0
    seconds: float = 0.0
    battery: dict[str, Any] | None = None
    fell_short: bool = False
    crash: str | None = None
    adversarial_value: Any = None
    expected: Any = None
    columns: dict[str, Any] = field(default_factory=dict)
    adversarial_columns: dict[str, str] = field(default_factory=dict)
    flagged_under_attack: bool = False
    comparison: Comparison | None = None
    apart: dict[str, Apart] = field(default_factory=dict)
    rewrites: list[dict[str, Any]] = field(default_factory=list)
    groups: dict[str, list[int]] = field(default_factory=dict)
    noise: Noise | None = None

    def to_dict(self) -> dict[str, Any]:
        edits = [edit._asdict() for edit in self.edits]
        return {
            "format_version": FORMAT_VERSION,
            **_without_unset_flags(vars(self)),
            "edits": edits,
        }

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Result":
        require_readable(record["format_version"], "A result")
        known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
        return cls(**{**known, "edits": [Edit(**edit) for edit in record["edits"]]})


def original_input(record: Prediction) -> Input:
    """Return the row's text, its pair, and any other field that was edited, with no template."""
    fields = dict(Input.of(record.text, record.pair).fields)
    if isinstance(record, Result):
        fields |= {name: str(record.columns[name]) for name in record.adversarial_columns}
    return Input.of_fields(fields)


def with_edits_of(success: Result, original: Input) -> Input:
    """Apply the edits of `success` to `original`, which is an input of the same row."""
    edited = {
        MAIN_FIELD: success.adversarial,
        PAIR_FIELD: success.adversarial_pair,
        **success.adversarial_columns,
    }
    for name in success.adversarial_columns:
        original = original.opened(name)
    if success.rewrites:
        return rewritten(original, success.edits, list(map(Rewrite.from_dict, success.rewrites)))
    return original.with_values(edited.get(n) or text for n, text in original.fields.items())


def edited_input(success: Result) -> Input:
    return with_edits_of(success, original_input(success))


def edited_columns(success: Result) -> dict[str, Any]:
    """Return the columns of a row as its edits leave them, with any conversation whole."""
    edited = {n: text for n, text in success.adversarial_columns.items() if not is_of_the_prompt(n)}
    return with_texts(success.columns, success.adversarial or success.text, edited)


def example_of(result: Result) -> Example:
    """Return the row that a result is of, with those of its columns that the model read."""
    given = (result.text, result.pair, result.label, result.reference, result.target)
    return Example(result.id, *given, columns=result.columns)


def result_of(example: Example, method: str, status: Status) -> Result:
    """Return a result that holds only what was given."""
    return Result(
        id=example.id,
        **texts_in(example),
        label=example.label,
        reference=example.reference,
        target=example.target,
        method=method,
        status=status,
    )


def with_adversarial(result: Result, original: Input, edited: Input) -> Result:
    return replace(
        result,
        adversarial=edited.text,
        adversarial_pair=edited.fields.get(PAIR_FIELD, result.pair),
        columns=result.columns | other_fields(original),
        adversarial_columns=other_fields(edited),
    )


class ModelDescription(TypedDict):
    name: str
    task: str
    unit: str
    corrects_spelling: bool
    fingerprint: str | None
    reading: str
    doubt: str | None
    may_flag: NotRequired[bool]
    """It is there only behind a guard."""


class InputDescription(TypedDict):
    rows: int
    fingerprint: str
    read_as: str | None


class LanguageDescription(TypedDict):
    name: str
    letters: str
    slips_by_sound: bool


class Description(TypedDict):
    """A description, stored as `run.json`, holds all that a run's verdicts rest on."""

    format_version: int
    settings: dict[str, Any]
    model: ModelDescription
    input: InputDescription
    versions: dict[str, str]
    broken_when: str
    loading: dict[str, Any]
    """The model was loaded with these options."""
    parts: dict[str, str]
    """Each judge, calibration and part of the user's own has a fingerprint here."""
    judge: NotRequired[str]
    """The goal rests on this judge, which can miss a break."""
    allowed_edits: NotRequired[str]
    language: NotRequired[LanguageDescription]
    """The language is left out for English."""
    first_batch: NotRequired[int]
    """The breaks of this many rows guide the search of the others. Only a model without scores
    has it."""
    language_doubt: str | None
    """This warning says that the input is plainly in another language."""


def describe_verdict(description: Description) -> str:
    flags = " A flagged answer is neither right nor broken." * ("may_flag" in description["model"])
    if samples := description["settings"].get("samples"):
        flags += (
            " The model samples, so an edit must make that likelier than it is for the clean text, "
            f"by a test on up to {samples} new replies. Nothing is proved."
        )
    edits = (
        f" The search allows {allowed}." if (allowed := description.get("allowed_edits")) else ""
    )
    return (
        f"The output is read as {description['model']['reading']}. A row is broken when "
        f"{description['broken_when']}, or when an edit makes the model raise or give no answer."
        f"{flags}{edits}"
    )
