"""The sentences about results that the terminal and the page share."""

from collections.abc import Sequence
from typing import NamedTuple

from seqfool.core.example import ENTITY_TYPES, IS_IMPOSSIBLE
from seqfool.core.phrases import counted, percent
from seqfool.core.result import Likely, Result
from seqfool.metrics.summary import Summary
from seqfool.reporting.marks import OUTCOMES, shortened, visible

BRACKETS = "Brackets hold 95% intervals."
_STATUSES = {
    "failed": "no edit found within the budget",
    "robust": "every edit within the budget was tried",
    "untested": "the edits asked for are not possible",
    "skipped": "not attacked",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1


def answer_text(output: str | None, top: list[Likely] | None, value: object = None) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if top and top[0]["answer"] == output:
        return f"{shortened(output or '')}  ({top[0]['probability']:.3f})"
    return shortened(output or "")


def edited_answer_text(result: Result) -> str:
    if result.crash:
        return shortened(result.crash)
    return answer_text(result.adversarial_output, result.adversarial_top, result.adversarial_value)


def column_texts(result: Result) -> list[tuple[str, str]]:
    """The other columns that the model read, such as a row's choices."""
    return [
        (name, shortened(" | ".join(map(str, value)) if isinstance(value, list) else str(value)))
        for name, value in result.columns.items()
        if name not in (*result.adversarial_columns, ENTITY_TYPES, IS_IMPOSSIBLE)
        and value not in (result.text, result.pair)
    ]


def outcome_name(outcome: str) -> str:
    return OUTCOMES.get(outcome, outcome)


def outcome_text(result: Result) -> str:
    if result.status == "error":
        return visible(result.error or "")
    parts = [_STATUSES.get(result.status) or counted(result.distance or 0, "edit")]
    if result.minimal:
        parts[0] += " (minimal)"
    if result.battery and result.distance:
        parts.append(
            "plain typos" if result.battery["typo_edits"] == result.distance else "not a plain typo"
        )
    if result.outcome:
        parts.append(outcome_name(result.outcome))
    if result.fell_short:
        parts.append("the output changed, but too little")
    parts += [
        f"{name.replace('_', ' ').replace('chrf', 'chrF').replace('f1', 'F1')} {_measure(value)}"
        for name, value in result.measures.items()
    ]
    if result.status != "skipped":
        parts += [
            counted(result.queries, "query"),
            counted(result.gradients, "gradient"),
            f"{result.seconds:.2f} s",
        ]
    return ", ".join(parts)


def _measure(value: float) -> str:
    return f"{value:.3g}" if value < 10 or value == round(value) else f"{value:.1f}"


def with_interval(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) + (
        f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else ""
    )


def verdict_text(summary: Summary) -> str:
    successes, attacked = summary["counts"]["success"], summary["attacked"]
    if not attacked:
        return "No row could be attacked."
    verdict = f"The attack broke {successes:,} of {counted(attacked, 'row')}"
    if attacked > 1:
        verdict += f" ({percent(summary['success_rate'])})"
    if successes:
        edits = summary["mean_edits"]
        verdict += ", with 1 edit" if edits == 1 else f", with {edits:.3g} edits"
    if successes > 1:
        verdict += " on average"
    return verdict + "."


def summary_rows(summary: Summary) -> list[tuple[str, str]]:
    counts = ", ".join(
        f"{count:,} {status}" for status, count in summary["counts"].items() if count
    )
    unlabelled = "" if summary["labelled"] else " (no labels: the clean answer is taken as right)"
    rows = [
        ("Rows", f"{summary['rows']:,}: {counts}"),
        ("Clean accuracy", percent(summary["clean_accuracy"]) + unlabelled),
        ("Accuracy under attack", percent(summary["accuracy_under_attack"])),
    ]
    if summary["attacked"]:
        low, high = map(percent, summary["success_interval"] or ())
        rows.append(
            ("Success rate", f"{percent(summary['success_rate'])} (95% interval {low} to {high})")
        )
    if summary["success_by_edits"]:
        within = list(summary["success_by_edits"].items())[:10]
        rows += [
            ("Success by edit budget", ", ".join(f"{n}: {percent(rate)}" for n, rate in within)),
            (
                "Edits a success",
                f"{summary['mean_edits']:.2f} (Levenshtein {summary['mean_levenshtein']:.2f})",
            ),
        ]
    for outcome, count in summary["outcomes"].items():
        rows.append(("Of the successes", f"{count:,}: {outcome_name(outcome)}"))
    if summary["fell_short"]:
        rows.append(
            (
                "Fell short",
                f"{summary['fell_short']:,}: edits changed the output, but none met the goal",
            )
        )
    if summary["attacked"]:
        rows += [
            (
                "Cost a row",
                f"{summary['mean_queries']:.1f} queries, "
                f"{summary['mean_gradients']:.1f} gradients, {summary['mean_seconds']:.2f} s",
            ),
            ("Search time", f"{summary['seconds']:.1f} s"),
        ]
    return rows
