"""`audit` measures how well a model withstands typos. Its options and command line are here."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from annotated_types import Interval

from seqfool.commands.console import CommandFailedError, Console, ModelName, command, rows_of
from seqfool.core.parts import Part
from seqfool.options import shared
from seqfool.options.answers import KeepDigits
from seqfool.options.declaring import Count, Fraction, Option, Positive
from seqfool.options.judging import JudgeOptions
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.sampling import Samples
from seqfool.options.shared import FileOptions, PathLike

EVERYDAY_RATE = 0.05
"""Typists leave about 1.2% of their characters wrong (Dhakal et al. 2018): a word in twenty."""
QUERIES_ON_A_SERVER = 64
"""With the checks and the advice, 50 rows then take under 5,000 requests."""


class UsualGate(str):
    """This marks the gate as the default, which gives way to the lines of `--only`."""


class AuditOptions(
    RewriteOptions, shared.RowJobOptions, shared.ComputeOptions, JudgeOptions, total=False
):
    out: Annotated[PathLike | None, shared.saves("the audit and its report")]
    same_model: shared.SameModel
    minutes: Annotated[
        Positive | None, Option("A time budget: rows are taken at random until it is up.")
    ]
    fail_under: Annotated[
        Fraction | None, Option("Fail unless this fraction is shown to withstand --gate.", "RATE")
    ]
    gate: Annotated[
        str,
        Option(
            "The line for --fail-under, such as typos, natural_typos, human_typos, random_typos, "
            "any_edit, case or names. With --only, one of its lines.",
            default=UsualGate("typos"),
        ),
    ]
    baseline: Annotated[
        PathLike | None,
        Option("Fail if the model is significantly worse than in this earlier audit.", "RUN_DIR"),
    ]
    only: Annotated[
        str | Sequence[str] | None,
        Option(
            "Measure just these lines, or all. With --fail-under, stop at the verdict.",
            "NAME,...",
        ),
    ]
    edits: Annotated[
        str | Part | Sequence[str | Part] | None,
        Option(
            "Add a line for each of these kinds of edit, such as homophones or your own. A usual "
            "one that is named is searched harder.",
            "KINDS",
            may_name_code=True,
        ),
    ]
    by: Annotated[
        str | Sequence[str],
        Option("Also give the metrics for each value of this column.", default=(), repeatable=True),
    ]
    rate: Annotated[
        float,
        Interval(gt=0, le=1),
        Option("The share of words with a natural typo.", default=EVERYDAY_RATE, stored=True),
    ]
    advice_share: Annotated[
        float,
        Interval(ge=0, le=100),
        Option("The share of the rows on which each fix is attacked, or 0 for none.", default=0.4),
    ]
    train: Annotated[Any, Option("Other rows, from which the advice may learn or retrain.", "FILE")]
    samples: Samples
    max_queries: Annotated[
        Count | None,
        Option(
            "The replies to ask for on a row, over all lines. A gate takes what it needs. Default: "
            f"{QUERIES_ON_A_SERVER} on a server, without --only; otherwise no limit."
        ),
    ]
    seed: shared.Seed
    any_change: shared.AnyChange
    chrf: shared.Chrf
    min_change: shared.MinChange
    goal: shared.OwnGoal
    field: shared.Field
    protect: shared.Protected
    protect_pattern: shared.ProtectedPatterns
    keep_digits: KeepDigits
    word_list: shared.WordList
    constraints: shared.OwnConstraints


@command(
    "input text_column label_column limit minutes out defence only fail_under baseline train json"
)
def audit_command(
    model: ModelName, options: AuditOptions, file: FileOptions, console: Console
) -> None:
    """Find whether typos break a model, where it is weak, and which defence helps.

    Examples:
        seqfool audit my-model --input reviews.csv --out runs/audit
        seqfool audit my-model --input reviews.csv --only typos --fail-under 0.8
        seqfool audit my-model --input reviews.csv --defence context --fail-under 0.8
    """
    from seqfool.commands.audit.job import run_audit
    from seqfool.commands.audit.page import print_audit
    from seqfool.commands.audit.verdict import headline, status_of

    show = partial(console.show, for_a_person=print_audit)
    with console.resumable():
        record = run_audit(model, rows_of(file), options, file, show)
    show(record)
    console.say_report()
    if not options["out"]:
        console.say("Add --out DIR for a report with the examples.")
    if options["fail_under"] is None and (options["baseline"] is None or options["gate"]):
        console.say(f"No gate was held. Add --fail-under RATE to hold one on {record['gate']}.")
    if status_of(record) in ("failed", "undecided"):
        raise CommandFailedError(headline(record))
    if record["passed"]:
        console.say(headline(record))  # The printout's first line may have scrolled away.
    elif not record["rows"]:
        console.fail("no row could be tested")
