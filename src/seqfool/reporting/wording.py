"""The sentences about results that the terminal and the page share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from seqfool.commands.audit.record import everyday_of
from seqfool.core.audited import AUDIT, AUDITED_EDITS
from seqfool.core.example import ENTITY_TYPES, IS_IMPOSSIBLE
from seqfool.core.inputs import MAIN_FIELD, Edit
from seqfool.core.result import STATUSES, Likely, Result, edited_input, original_input
from seqfool.core.utils import counted, percent
from seqfool.metrics.summary import Summary
from seqfool.reporting.marks import OUTCOMES, conspicuous, shortened, visible

BRACKETS = "Brackets hold 95% intervals."
_STATUS_WORDS = {"success": "broken", "failed": "withstood", "robust": "withstood, proved"}
"""From the model's side. The JSON's values speak from the attack's."""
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


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def points(change: float | None) -> str:
    return "n/a" if change is None else f"{100 * change + 0:+.1f}"


def status_word(status: str) -> str:
    return _STATUS_WORDS.get(status, status)


def counts_text(counts: Mapping[str, int]) -> str:
    """Such as "3 broken, 5 withstood (2 proved), 1 skipped"."""
    withstood = counts.get("failed", 0) + counts.get("robust", 0)
    found = []
    for status in STATUSES:
        if status == "failed" and withstood:
            proved = f" ({counts['robust']:,} proved)" if counts.get("robust") else ""
            found.append(f"{withstood:,} withstood{proved}")
        elif status not in ("failed", "robust") and counts.get(status):
            found.append(f"{counts[status]:,} {status_word(status)}")
    return ", ".join(found)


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


def edits_text(result: Result) -> str:
    original = original_input(result)
    changes = [
        f"[{conspicuous(original.field(edit.field)[edit.start : edit.end])} \u2192 "
        f"{conspicuous(edit.replacement)}] at {_place(edit)}"
        for edit in result.edits
    ]
    is_throughout = result.method == AUDIT and len(changes) > AUDITED_EDITS
    return ", ".join([*changes[:AUDITED_EDITS], "and more"] if is_throughout else changes)


def _place(edit: Edit) -> str:
    return str(edit.start) if edit.field == MAIN_FIELD else f"{edit.start} of the {edit.field}"


def plain_lines(success: Result) -> Iterator[str]:
    """For where no colour can mark the edits."""
    original, edited = original_input(success), edited_input(success)
    for name, text in original.fields.items():
        yield f"{name + ':':<8}{shortened(text)}"
    yield f"output: {answer_text(success.output, success.top, success.value)}"
    yield f"edits:  {edits_text(success)}"
    for name in dict.fromkeys(edit.field for edit in success.edits):
        yield f"edited: {shortened(edited.field(name))}"
    yield f"{'crash: ' if success.crash else 'output:'} {edited_answer_text(success)}"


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
    if result.method == AUDIT:
        parts += _everyday_breaks(result)
    elif result.status != "skipped":
        parts += [
            counted(result.queries, "query"),
            counted(result.gradients, "gradient"),
            f"{result.seconds:.2f} s",
        ]
    return ", ".join(parts)


def _everyday_breaks(result: Result) -> list[str]:
    if not (everyday := everyday_of(result)):
        return []
    causes = [name for name, tried in everyday["variations"].items() if tried["broken"]]
    if everyday["slips"]:
        causes.insert(0, counted(everyday["slips"]["distance"], "human slip"))
    joined = "also" if result.status == "success" else "but"
    return [f"{joined} broken by: {', '.join(causes)}"] if causes else []


def _measure(value: float) -> str:
    return f"{value:.3g}" if value < 10 or value == round(value) else f"{value:.1f}"


def with_interval(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) + (
        f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else ""
    )


def at_most(figure: str, is_exact: bool) -> str:
    """A search can miss an edit, so what rests on one alone is only a bound from above."""
    return figure if is_exact else f"at most {figure}"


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
    counts = counts_text(summary["counts"])
    under_attack = percent(summary["accuracy_under_attack"])
    unlabelled = "" if summary["labelled"] else " (no labels: the clean answer is taken as right)"
    rows = [
        ("Rows", f"{summary['rows']:,}: {counts}"),
        ("Clean accuracy", percent(summary["clean_accuracy"]) + unlabelled),
        ("Accuracy under attack", at_most(under_attack, not summary["counts"]["failed"])),
    ]
    if summary["attacked"]:
        low, high = map(percent, summary["success_interval"] or ())
        rows.append(
            ("Rows broken", f"{percent(summary['success_rate'])} (95% interval {low} to {high})")
        )
    if summary["success_by_edits"]:
        within = list(summary["success_by_edits"].items())[:10]
        rows += [
            ("Broken by edit budget", ", ".join(f"{n}: {percent(rate)}" for n, rate in within)),
            (
                "Edits to break a row",
                f"{summary['mean_edits']:.2f} (Levenshtein {summary['mean_levenshtein']:.2f})",
            ),
        ]
    for outcome, count in summary["outcomes"].items():
        rows.append(("Of the broken rows", f"{count:,}: {outcome_name(outcome)}"))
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
