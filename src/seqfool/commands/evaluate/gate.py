"""The gate of `evaluate` counts the rows that are right. Any other counts against the model."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TypedDict

from rich.text import Text

from seqfool.core.cost import Usage
from seqfool.core.model import Model
from seqfool.core.task import Answered, Evaluation
from seqfool.core.utils import counted, percent
from seqfool.metrics.gate import (
    MISREAD,
    Answers,
    counting,
    judge_sentence,
    labels_confirm,
    least_share,
    misreading,
)
from seqfool.metrics.statistics import Shares, anytime_interval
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
    """An outcome has the metrics that fit the task, and with `fail_under` those of the gate.

    Attributes:
        rows, errors: The rows that the metrics are of, and those left out for an error.
        accuracy: The share of rows that are right. Without labels, a language model's is of next
            tokens.
        perplexity, tokens: For a language model without labels.
        chrf: For a written output, against the references, from 0 to 100.
        corrected, kept: For a corrector, the shares of misspelt words put right and of right words
            left alone.
        precision, recall, f1: For several labels or for entities. In retrieval, `recall` is the
            share of the right documents in the top K.
        exact_match: For question answering, beside `f1`.
        mrr: The mean reciprocal rank of the right document, within the best ten or K.
        pearson, spearman, mean_error: For a number.
        shares: Behind a guard, the shares `right`, `flagged` and `silently_wrong`.
        samples: The replies that each row got from a model that samples. `right` then counts
            replies.
        fail_under, verdict, passed, failure: As in an `Audit`.
        judge: What compared the meaning of some reply with its label, if anything did.
        right, rows_given: The rows that are right, and all the rows.
        failing: The first 1,000 rows that are not right, each with its `id`, `text`, `pair`,
            `right_answer`, `output`, `flagged`, `error` and `note`.
        usage: Any requests, as in a `Summary`.
    """

    shares: Shares | None
    samples: int
    fail_under: float
    rows_given: int
    right: int
    passed: bool
    verdict: Verdict
    failure: str | None
    failing: list[FailingRow]
    judge: str
    usage: Usage


def hold_gate(
    rows: Iterable[Judged],
    given: int,
    fail_under: float,
    model: Model,
    warning: str | None,
    samples: int = 1,
) -> Outcome:
    """Judge the `given` rows, of which `rows` were reached. `warning` is of the output type.

    With several `samples`, `rows` holds each row that often, and an interval decides.
    """
    counts, least, miss = Counter[str](), least_share(fail_under), ""
    answers = Answers(model)
    for row in rows:
        counts.update(reached=1, right=int(row["is_right"]), errors=int(bool(row["error"])))
        miss = row["miss"] or miss
        answers.add(row["id"], row["output"], row["truth"], row["is_right"])
    right, unreached = counts["right"], given * samples - counts["reached"]
    low, high = right / (given * samples), (right + unreached) / (given * samples)
    if samples > 1:
        low = anytime_interval(right, given * samples)[0]
        high = anytime_interval(right + unreached, given * samples)[1]
    amount = _amount(right, given, samples) + counting(untested=unreached, errors=counts["errors"])
    is_confirmed = labels_confirm(row["output"] if row["is_right"] else None for row in rows)
    verdict: Verdict = "failed"
    if high < least:
        failure: str | None = amount + (f". {miss.rstrip('.')}" if miss else "")
    elif low < least and not unreached:
        verdict = "undecided"
        failure = (
            f"{amount}. It samples, so its accuracy lies between {percent(low)} and "
            f"{percent(high)}. Raise --samples, or choose a threshold outside that. No sample "
            "can show 100%"
        )
    elif low < least or not counts["reached"]:
        verdict = "undecided"
        failure = f"{amount}. The limit of --max-requests was reached first: raise it"
    elif misreading(warning, model.task, is_confirmed):
        failure = f"{MISREAD}. Say what it is with --returns"
    elif answers.objection:
        failure = answers.objection
    else:
        verdict, failure = "passed", None
    names = FailingRow.__annotations__
    wrong = {
        row["id"]: row for row in islice((r for r in rows if not r["is_right"]), FAILING_LISTED)
    }
    failing = [{name: dict(row)[name] for name in names} for _, row in sorted(wrong.items())]
    return Outcome(
        fail_under=fail_under,
        rows_given=given,
        right=right,
        passed=verdict == "passed",
        verdict=verdict,
        failure=failure,
        failing=failing,  # type: ignore[typeddict-item]
    )


def _amount(right: int, rows: int, samples: int = 1) -> str:
    # Rounded down, or a share that is just too low would read as enough.
    share = 1000 * right // (rows * samples) / 10
    if samples > 1:
        return f"the model is right in {right:,} of {rows * samples:,} replies ({share}%)"
    return f"the model is right on {right:,} of {counted(rows, 'row')} ({share}%)"


def verdict_text(outcome: Outcome) -> str:
    reason = outcome["failure"] or _amount(
        outcome["right"], outcome["rows_given"], outcome.get("samples", 1)
    )
    reason += judge_sentence(outcome.get("judge"))
    return verdict_line(outcome["verdict"], reason, outcome["fail_under"])


def print_outcome(outcome: Outcome) -> None:
    """Print the verdict, the rows that fail, and the metrics."""
    if "verdict" in outcome:
        print_verdict(verdict_text(outcome), outcome["verdict"])
        for row in (shown := outcome["failing"][:FAILING_PRINTED]):
            _print_failing(row)
        wrong = (
            len(outcome["failing"])
            if "samples" in outcome
            else outcome["rows_given"] - outcome["right"]
        )
        if (more := wrong - len(shown)) and shown:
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
