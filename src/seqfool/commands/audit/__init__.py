"""`audit` measures how well a model withstands typos. Its options and command line are here."""

from collections.abc import Sequence
from typing import Annotated

from annotated_types import Interval

from seqfool.commands.console import (
    CommandFailedError,
    Console,
    ModelName,
    command,
    fail,
    resumable,
    rows_of,
    say,
    say_report,
)
from seqfool.options.declaring import Fraction, Option, Positive
from seqfool.options.shared import (
    GOAL,
    Chrf,
    CommandOptions,
    ComputeOptions,
    Field,
    FileOptions,
    MinChange,
    ModelOptions,
    OwnConstraints,
    OwnGoal,
    PathLike,
    Protected,
    ProtectedPatterns,
    RowOptions,
    SameModel,
    Seed,
    WordList,
)

EVERYDAY_RATE = 0.05
"""Typists leave about 1.2% of their characters wrong (Dhakal et al. 2018): a word in twenty."""


class AuditOptions(CommandOptions, ModelOptions, RowOptions, ComputeOptions, total=False):
    out: Annotated[
        PathLike | None,
        Option("Save the audit and its report here. Repeat to resume.", None, "DIR"),
    ]
    same_model: SameModel
    minutes: Annotated[
        Positive | None,
        Option("A time budget: rows are taken at random until it is up.", None, "M"),
    ]
    fail_under: Annotated[
        Fraction | None,
        Option(
            "Fail unless this fraction of the rows is shown to withstand the edits of --gate.",
            None,
            "RATE",
        ),
    ]
    gate: Annotated[
        str,
        Option(
            "The line for --fail-under: typos (the default), natural_typos, human_typos, "
            "random_typos, any_edit, or a variation such as case.",
            None,
            "LINE",
            "typos",
        ),
    ]
    by: Annotated[
        str | Sequence[str],
        Option(
            "Also give the metrics for each value of this column. Repeatable.",
            None,
            "COLUMN",
            (),
            repeatable=True,
        ),
    ]
    rate: Annotated[
        float,
        Interval(gt=0, le=1),
        Option(
            "The share of words with a natural typo. Default: 0.05.",
            None,
            "R",
            EVERYDAY_RATE,
            stored=True,
        ),
    ]
    advice_share: Annotated[
        float,
        Interval(ge=0, le=100),
        Option(
            "Time for trying defences, as a share of the rows' time. Default: 0.4; 0 for none.",
            None,
            "S",
            0.4,
        ),
    ]
    seed: Seed
    any_change: Annotated[
        bool, Option("Any change in a text counts as broken.", GOAL, default=False, stored=True)
    ]
    chrf: Chrf
    min_change: MinChange
    goal: OwnGoal
    field: Field
    protect: Protected
    protect_pattern: ProtectedPatterns
    word_list: WordList
    constraints: OwnConstraints


@command("input text_column label_column limit minutes out defence fail_under gate by json")
def audit_command(
    model: ModelName, *, options: AuditOptions, file: FileOptions, console: Console
) -> None:
    """Find whether typos break a model, where it is weak, and which defence helps.

    Examples:
        seqfool audit my-model --input reviews.csv --out runs/audit
        seqfool audit my-model --input reviews.csv --defence context --fail-under 0.8
    """
    from seqfool.commands.audit.job import run_audit
    from seqfool.commands.audit.page import print_audit
    from seqfool.commands.audit.report import gate_text

    with resumable(options["out"]):
        record = run_audit(model, rows_of(file), options, file)
    console.show(record, print_audit)
    say_report(options["out"])
    if not options["out"]:
        say("Add --out DIR for a report with the examples.")
    if record["verdict"] == "undecided":
        raise CommandFailedError(gate_text(record))
    if record["failure"]:
        fail(f"{record['failure']}, and --fail-under is {options['fail_under']}")
    if record["untested"] == record["rows"] and not record["passed"]:
        fail("no row could be tested")
