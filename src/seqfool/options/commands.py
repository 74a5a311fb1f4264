"""The options of each command."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Required, TypedDict

from seqfool.core.audited import EVERYDAY_RATE, TYPOS
from seqfool.core.result import Result
from seqfool.options import declaring as checks
from seqfool.options.declaring import Option
from seqfool.options.shared import (
    EDITS,
    GOAL,
    INPUT,
    JUDGES,
    MAX_EDITS,
    Alphabet,
    Chrf,
    ClusterOptions,
    CommandOptions,
    ComputeOptions,
    Edits,
    Encoder,
    Field,
    LanguageOptions,
    Limit,
    LoadOptions,
    MinChange,
    ModelOptions,
    OwnConstraints,
    OwnGoal,
    PathLike,
    Position,
    Protected,
    ProtectedPatterns,
    RowOptions,
    SearchOptions,
    Seed,
    SpaceOptions,
    Synonyms,
    Target,
    TextOptions,
    Thesaurus,
    Threads,
    Unit,
    WordList,
)

TRAINING, AUDIT, THRESHOLD, DELETION = "Training", "Audit", "Threshold", "Deletion"

OnResult = Annotated[
    Callable[[Result], object] | None,
    Option("Called with each result, in the order of the rows.", python_only=True),
]
SameModel = Annotated[
    bool,
    Option(
        "The function or server has not changed since --out was begun, so keep its stored proofs.",
        default=False,
    ),
]
AnyJudge = Annotated[
    Any,
    Option(
        "The language model that judges text. Default: distilgpt2.",
        JUDGES,
        "MODEL",
        may_name_code=True,
    ),
]


class AttackOptions(
    CommandOptions, ModelOptions, TextOptions, SearchOptions, ComputeOptions, total=False
):
    out: Annotated[
        PathLike | None, Option("Save the run and its report here. Repeat to resume.", None, "DIR")
    ]
    same_model: SameModel
    figures: Annotated[
        bool,
        Option("Study the first results for the report's figures. Default: yes.", default=True),
    ]
    on_result: OnResult


class ServeOptions(
    CommandOptions, ModelOptions, TextOptions, SearchOptions, ComputeOptions, total=False
):
    run: Annotated[
        PathLike | None, Option("Go on from this run's rows, model and settings.", None, "DIR")
    ]
    out: Annotated[
        PathLike,
        Option("Where the page saves runs. Default: seqfool-live.", None, "DIR", "seqfool-live"),
    ]
    port: Annotated[
        int | None,
        Option(
            "Default: 8642, or a free one if that is taken. 0 takes a free one.",
            None,
            "N",
            check=checks.count(least=0, most=65535),
        ),
    ]
    browser: Annotated[bool, Option("Open the page in a browser. Default: yes.", default=True)]
    on_address: Annotated[
        Callable[[str], object] | None,
        Option("Called with the page's address. By default it is printed.", python_only=True),
    ]


class AuditOptions(CommandOptions, ModelOptions, RowOptions, ComputeOptions, total=False):
    out: Annotated[
        PathLike | None,
        Option("Save the audit and its report here. Repeat to resume.", None, "DIR"),
    ]
    minutes: Annotated[
        float | None,
        Option(
            "A time budget: rows are taken at random until it is up.",
            None,
            "M",
            check=checks.above(0),
        ),
    ]
    fail_under: Annotated[
        float | None,
        Option(
            "Fail unless this fraction of the rows is shown to withstand the edits of --gate.",
            None,
            "RATE",
            check=checks.fraction(),
        ),
    ]
    gate: Annotated[
        str,
        Option(
            "The figure that --fail-under holds: typos (the default), natural_typos, human_typos, "
            "random_typos, any_edit, or a variation such as case.",
            None,
            "FIGURE",
            TYPOS,
        ),
    ]
    by: Annotated[
        str | Sequence[str],
        Option(
            "Also give the figures for each value of this column. Repeatable.",
            None,
            "COLUMN",
            (),
            repeatable=True,
        ),
    ]
    rate: Annotated[
        float,
        Option(
            "The share of words with a natural typo. Default: 0.05.",
            None,
            "R",
            EVERYDAY_RATE,
            check=checks.above(0, 1),
        ),
    ]
    advice_share: Annotated[
        float,
        Option(
            "Time for trying defences, as a share of the rows' time. Default: 0.4; 0 for none.",
            None,
            "S",
            0.4,
            check=checks.within(0, 100),
        ),
    ]
    seed: Seed
    any_change: Annotated[
        bool, Option("Any change in a text counts as broken.", GOAL, default=False)
    ]
    chrf: Chrf
    min_change: MinChange
    goal: OwnGoal
    field: Field
    protect: Protected
    protect_pattern: ProtectedPatterns
    word_list: WordList
    constraints: OwnConstraints


class ExactOptions(SpaceOptions, ClusterOptions, total=False):
    chrf: Chrf
    goal: OwnGoal
    min_change: MinChange


class DeletionOptions(TypedDict, total=False):
    deletion_rate: Annotated[
        float | None,
        Option(
            "The chance that a unit is deleted. Default: 0.8.",
            DELETION,
            "P",
            check=checks.fraction(ends_allowed=False),
        ),
    ]
    samples: Annotated[
        int | None, Option("For the bounds. Default: 1000.", DELETION, "N", check=checks.count())
    ]
    alpha: Annotated[
        float | None,
        Option(
            "The chance of a false certificate. Default: 0.05.",
            DELETION,
            "A",
            check=checks.fraction(ends_allowed=False),
        ),
    ]


class CertifyOptions(
    CommandOptions,
    ModelOptions,
    TextOptions,
    ExactOptions,
    DeletionOptions,
    ComputeOptions,
    total=False,
):
    method: Annotated[
        str,
        Option(
            "exact (the default) tries every string; deletion smooths a classifier.",
            None,
            "M",
            "exact",
            check=checks.one_of("exact", "deletion"),
        ),
    ]
    radius: Annotated[
        int,
        Option(
            "The edits to certify against. Default: 1.",
            None,
            "K",
            1,
            ("--radius", "--max-edits"),
            check=checks.count(most=MAX_EDITS),
        ),
    ]
    out: Annotated[
        PathLike | None,
        Option("Save the certificates and their plot here. Repeat to resume.", None, "DIR"),
    ]
    same_model: SameModel
    unit: Unit
    seed: Seed


class PredictOptions(CommandOptions, ModelOptions, TextOptions, total=False):
    pass


class EvaluateOptions(CommandOptions, ModelOptions, RowOptions, total=False):
    typos: Annotated[
        float | None,
        Option(
            "For a corrector: the share of words given a typo. Default: 0.15 without references.",
            None,
            "RATE",
            check=checks.fraction(),
        ),
    ]
    seed: Seed


class ContinuousOptions(CommandOptions, ModelOptions, TextOptions, total=False):
    position: Position
    unit: Unit
    target: Target


class ThresholdOptions(CommandOptions, LoadOptions, LanguageOptions, total=False):
    clean: Annotated[
        Any, Option("Clean text of your own, to set the threshold on.", THRESHOLD, "FILE")
    ]
    false_alarms: Annotated[
        float | None,
        Option(
            "The share of such text to flag. Default: 0.05.",
            THRESHOLD,
            "RATE",
            check=checks.fraction(ends_allowed=False),
        ),
    ]
    calibration: Annotated[
        PathLike | None,
        Option("The saved threshold: written with clean text, else read.", THRESHOLD, "FILE.json"),
    ]
    judge: AnyJudge


class DetectOptions(ThresholdOptions, ModelOptions, TextOptions, total=False):
    out: Annotated[
        PathLike | None, Option("Save the findings here. Repeat to resume.", None, "DIR")
    ]


class MeasureDetectionOptions(ThresholdOptions, total=False):
    out: Annotated[PathLike | None, Option("Save the ROC curve here.", None, "DIR")]
    limit: Limit


class QualityOptions(CommandOptions, LanguageOptions, total=False):
    judge: AnyJudge
    encoder: Encoder


class TransferOptions(CommandOptions, ModelOptions, total=False):
    out: Annotated[
        PathLike | None,
        Option("Save the matrix and its heat map here. Repeat to resume.", None, "DIR"),
    ]
    fail_under: Annotated[
        float | None,
        Option(
            "Fail unless each model withstands this fraction.",
            None,
            "RATE",
            check=checks.fraction(),
        ),
    ]
    prefix: Annotated[str | None, Option("In place of each run's own prefix.", INPUT, "TEXT")]
    label_map: Annotated[
        str | Mapping[Any, Any] | None,
        Option("Rename the runs' labels, as in 0=NEGATIVE,1=POSITIVE.", INPUT, "MAP"),
    ]
    synonyms: Annotated[
        Thesaurus | None,
        Option("The table of a run that had its own, for the random control.", EDITS, "FILE"),
    ]
    goal: OwnGoal
    seed: Seed


class HardenOptions(CommandOptions, ModelOptions, RowOptions, total=False):
    out: Required[
        Annotated[PathLike, Option("The new model's folder. Repeat to resume.", None, "DIR")]
    ]
    method: Annotated[
        str | None,
        Option(
            "aimed, attack, typos, fgsm, or none for a control. Default: by the model.",
            TRAINING,
            "M",
            check=checks.one_of("aimed", "attack", "typos", "fgsm", "none"),
        ),
    ]
    steps: Annotated[
        int | None,
        Option(
            "Default: one pass over the rows, within 30 to 300 (1,000 if aimed).",
            TRAINING,
            "N",
            check=checks.count(),
        ),
    ]
    rows_a_step: Annotated[int, Option("Default: 16.", TRAINING, "N", 16, check=checks.count())]
    learning_rate: Annotated[
        float | None,
        Option(
            "Default: by the kind of model and the method.",
            TRAINING,
            "R",
            check=checks.above(0),
        ),
    ]
    epsilon: Annotated[
        float | None,
        Option(
            "fgsm's step. Default: a fifth of a mean coordinate.",
            TRAINING,
            "E",
            check=checks.above(0),
        ),
    ]
    max_edits: Annotated[
        int | None,
        Option(
            "Edits a training row. Default: 1.", TRAINING, "K", check=checks.count(most=MAX_EDITS)
        ),
    ]
    max_queries: Annotated[
        int | None,
        Option(
            "Strings scored a training row. Default: 8 an edit, or 4 if aimed.",
            TRAINING,
            "N",
            check=checks.count(),
        ),
    ]
    unit: Unit
    edits: Edits
    alphabet: Alphabet
    synonyms: Synonyms
    constraints: OwnConstraints
    held_out: Annotated[
        Any, Option("Rows for the audits. Default: some of the input's.", AUDIT, "FILE")
    ]
    audit_rows: Annotated[
        int,
        Option(
            "Default: 50. With 0 there is no audit.", AUDIT, "N", 50, check=checks.count(least=0)
        ),
    ]
    seed: Seed
    threads: Threads


class TrainOptions(CommandOptions, total=False):
    out: Required[Annotated[PathLike, Option("The model's folder. Repeat to resume.", None, "DIR")]]
    start_from: Annotated[
        Any,
        Option(
            "Carry on from this corrector, such as spell-lstm.", None, "MODEL", flags=("--from",)
        ),
    ]
    steps: Annotated[
        int | None,
        Option(
            "Batches to train on. Default: the bundled model's recipe.",
            None,
            "N",
            check=checks.count(),
        ),
    ]
    seed: Seed
    encoding: Annotated[
        str | None, Option("The files' encoding, if detection fails.", python_only=True)
    ]


class DemoOptions(CommandOptions, total=False):
    on_result: OnResult
