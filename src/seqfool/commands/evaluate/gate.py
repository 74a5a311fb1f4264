"""The gate of `evaluate` counts the rows that are right. Any other counts against the model."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TypedDict

from rich.text import Text

from seqfool.core.task import Answered, Evaluation, Task
from seqfool.core.utils import counted
from seqfool.metrics.gate import (
    MISREAD,
    ONE_ANSWER,
    counting,
    labels_confirm,
    least_share,
    misreading,
)
from seqfool.metrics.statistics import Shares
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.terminal import (
    labelled,
    print_lines,
    print_prose,
    print_record,
    print_verdict,
)
from seqfool.reporting.wording import Verdict, verdict_line

FAILING_LISTED, FAILING_PRINTED = 1000, 100


class Judged(Answered):
    """A judged row is right or wrong, even where its task only says how near an answer is."""

    pair: str | None
    note: str | None
    right_answer: str
    """The row's truth is written here as the model's outputs are."""
    flagged: bool
    is_right: bool
    miss: str | None


class FailingRow(TypedDict):
    id: int
    text: str
    pair: str | None
    right_answer: str
    output: str | None
    flagged: bool
    error: str | None
    note: str | None


class Outcome(Evaluation, total=False):
    """Behind a guard an evaluation also has `shares`, and with `fail_under` the other fields."""

    shares: Shares | None
    fail_under: float
    rows_given: int
    right: int
    passed: bool
    verdict: Verdict
    failure: str | None
    failing: list[FailingRow]


def hold_gate(
    rows: Iterable[Judged], given: int, fail_under: float, task: Task, warning: str | None
) -> Outcome:
    """Judge the `given` rows, of which `rows` were reached. `warning` is of the output type."""
    counts, least, miss = Counter[str](), least_share(fail_under), ""
    outputs, truths = set[str | None](), set[str | None]()
    for row in rows:
        counts.update(reached=1, right=int(row["is_right"]), errors=int(bool(row["error"])))
        miss = row["miss"] or miss
        for seen, value in ((outputs, row["output"]), (truths, row["truth"])):
            if row["output"] is not None and len(seen) < 2:
                seen.add(value)
    right, unreached = counts["right"], given - counts["reached"]
    amount = _amount(right, given) + counting(untested=unreached, errors=counts["errors"])
    is_confirmed = labels_confirm(row["output"] if row["is_right"] else None for row in rows)
    verdict: Verdict = "failed"
    if (right + unreached) / given < least:
        failure: str | None = amount + (f". {miss.rstrip('.')}" if miss else "")
    elif right / given < least or not counts["reached"]:
        verdict = "undecided"
        failure = f"{amount}. The limit of --max-requests was reached first: raise it"
    elif misreading(warning, task, is_confirmed):
        failure = f"{MISREAD}. Say what it is with --returns"
    elif task.is_graded and len(outputs) == 1 < len(truths):
        failure = ONE_ANSWER
    else:
        verdict, failure = "passed", None
    names = FailingRow.__annotations__
    failing = ({name: dict(row)[name] for name in names} for row in rows if not row["is_right"])
    return Outcome(
        fail_under=fail_under,
        rows_given=given,
        right=right,
        passed=verdict == "passed",
        verdict=verdict,
        failure=failure,
        failing=list(islice(failing, FAILING_LISTED)),  # type: ignore[arg-type]
    )


def _amount(right: int, rows: int) -> str:
    # Rounded down, or a share that is just too low would read as enough.
    share = 1000 * right // rows / 10
    return f"the model is right on {right:,} of {counted(rows, 'row')} ({share}%)"


def verdict_text(outcome: Outcome) -> str:
    reason = outcome["failure"] or _amount(outcome["right"], outcome["rows_given"])
    return verdict_line(outcome["verdict"], reason, outcome["fail_under"])


def print_outcome(outcome: Outcome) -> None:
    """Print the verdict, the rows that fail, and the metrics."""
    if "verdict" in outcome:
        print_verdict(verdict_text(outcome), outcome["verdict"])
        for row in (shown := outcome["failing"][:FAILING_PRINTED]):
            _print_failing(row)
        if (more := outcome["rows_given"] - outcome["right"] - len(shown)) and shown:
            print_prose(f"And {more:,} more. --json lists up to {FAILING_LISTED:,}.\n")
    metrics = {name: value for name, value in outcome.items() if name in Evaluation.__annotations__}
    three = (outcome.get("shares") or {}).items()
    print_record(metrics | {name.replace("_", " "): share for name, share in three})


def _print_failing(row: FailingRow) -> None:
    status = "in error" if row["error"] else "flagged" if row["flagged"] else "wrong"
    cells = {
        "text": row["text"],
        "pair": row["pair"],
        "right": row["right_answer"],
        "output": row["output"],
        "note": row["note"],
    }
    lines = [labelled(name, shortened(cell)) for name, cell in cells.items() if cell]
    if row["error"]:
        lines.append(labelled("error", visible(row["error"])))
    print_lines(Text.assemble(f"#{row['id']} ", (status, "bold red")), *lines, Text())
