"""`audit` measures how well a model withstands typos. Its options and command line are here."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from annotated_types import Interval

from seqfool.commands.console import CommandFailedError, Console, ModelName, command, rows_of
from seqfool.core.parts import Part
from seqfool.options import editing, shared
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
    """It is a run's folder, with `audit.json` and `audit.jsonl` too. A repeat may name further
    lines.
    """
    same_model: shared.SameModel
    minutes: Annotated[
        Positive | None, Option("A time budget: rows are taken at random until it is up.")
    ]
    """Each stage gets half of the time that is left, and the advice its share. An unfinished line
    is measured on a fair sample, and an unfinished gate is undecided.
    """
    fail_under: Annotated[
        Fraction | None, Option("Fail unless this fraction is shown to withstand --gate.", "RATE")
    ]
    """The exit status is 1 if the gate fails or is undecided. A search can fail a gate, but never
    pass one: a worst case passes by trying every edit on enough rows, and natural or random typos
    by a 95% interval. Rows that are wrong, flagged, untested or in error count against the model.
    The fraction is of all the rows or, for a change that is not a typo, of those where it can
    occur. If the audit stops at the verdict, the line may have `bounds` but no accuracy.
    """
    gate: Annotated[
        str,
        Option(
            "The line for --fail-under, such as typos, natural_typos, human_typos, random_typos, "
            "any_edit, case or names. With --only, one of its lines.",
            default=UsualGate("typos"),
        ),
    ]
    """It is held at one edit. If `--only` leaves out `typos`, the default is its first line."""
    baseline: Annotated[
        PathLike | None,
        Option("Fail if the model is significantly worse than in this earlier audit.", "RUN_DIR"),
    ]
    """Accuracy is compared on clean text and under each line, by a paired test that fails a model
    that is no worse at most one time in twenty. At least five rows must get worse. The baseline
    needs the same rows, labels, goal and edits, and all of this audit's lines. The seed and the
    defence may differ. With `--fail-under`, both must pass, and the audit does not stop at that
    verdict. Without labels, it compares only how often answers stay.

    Unless it has found a loss, it is undecided if it stops early, if the baseline is right on under
    five rows, if the two audits drew different numbers of samples, or if no gate could pass.
    """
    only: Annotated[
        str | Sequence[str] | None,
        Option(
            "Measure just these lines, or all. With --fail-under, stop at the verdict.",
            "NAME,...",
        ),
    ]
    """A line is one kind of edit, with the model's accuracy under it.

    - `natural_typos`: typos that people make, drawn at random in `--rate` of the words.
    - `human_typos`: the worst one of those typos.
    - `typos`: an attacker's worst letter inserted, deleted, replaced or swapped, leaving a
      non-word.
    - `random_typos`: one of the attacker's typos at random, as a control.
    - `case`, `names` and the other everyday variations and changes in `attack --edits`: the worst
      one edit of that kind.
    - `any_edit`: also edits that make another real word or touch a space, which may change the
      right answer. It runs only when it is named.

    `all` adds `any_edit`, two and three edits, and natural typos at twice and three times the rate.
    """
    edits: Annotated[
        str | Part | Sequence[str | Part] | None,
        Option(
            "Add a line for each of these kinds of edit, such as homophones or your own. A usual "
            "one that is named is searched harder.",
            "KINDS",
            may_name_code=True,
        ),
    ]
    """`paraphrase` and `synonym` run only when they are named, and gate only as the gate's own
    line.
    """
    by: Annotated[
        str | Sequence[str],
        Option("Also give the metrics for each value of this column.", default=(), repeatable=True),
    ]
    """A column of many numbers is cut into thirds. A group is marked as weaker only if that is more
    than noise.
    """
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
    """A larger share gives the advice more rows and draws, in proportion. An audit with both
    `--only` and `--fail-under` gives advice only with `--train`.

    By default a fix meets natural typos on up to 2,000 rows, and a worst case on 20 to 60. Its harm
    is counted on up to 10,000 clean rows of the file, also past `--limit`, except on a server.
    `context` is added only after a failed gate or for a large model, and `guard` only after a
    failed gate on a worst case.
    """
    train: Annotated[Any, Option("Other rows, from which the advice may learn or retrain.", "FILE")]
    """Give the model's training rows, say. They are read as the input is, and any that holds the
    text of an audited row is left out. The correctors and the guard then learn your words, and a
    scikit-learn pipeline may be refitted on up to 20,000 labelled rows. If some rows are left out,
    the others are saved as `advice-train.jsonl` in `--out`, and the printed commands name that.
    """
    samples: Samples
    max_queries: Annotated[
        Count | None,
        Option(
            "The replies to ask for on a row, over all lines. A gate takes what it needs. Default: "
            f"{QUERIES_ON_A_SERVER} on a server, without --only; otherwise no limit."
        ),
    ]
    """Typos and human typos get the largest shares, and what a line leaves goes to the next. Every
    line gets at least one, so a row may take a few more. A baseline's limit is the default too.
    """
    seed: shared.Seed
    any_change: shared.AnyChange
    chrf: shared.Chrf
    min_change: shared.MinChange
    goal: shared.OwnGoal
    field: editing.Field
    protect: editing.Protected
    protect_pattern: editing.ProtectedPatterns
    keep_digits: KeepDigits
    word_list: editing.WordList
    constraints: editing.OwnConstraints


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
