"""The terminal and the page share these sentences about results."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from seqfool.core.conversation import MESSAGES, TOOLS, are_messages
from seqfool.core.example import ENTITY_TYPES, IS_IMPOSSIBLE
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, apply_edits
from seqfool.core.json_values import changed_leaves
from seqfool.core.result import (
    COVERED,
    NO_BREAK_FOUND,
    STATUSES,
    TOO_NOISY,
    Comparison,
    Likely,
    Result,
    edited_input,
    original_input,
    verdict_of,
)
from seqfool.core.utils import counted, percent
from seqfool.core.words import Word, find_words
from seqfool.metrics.statistics import Shares
from seqfool.metrics.summary import Summary
from seqfool.reporting.conversations import conversation_texts
from seqfool.reporting.marks import clipped, conspicuous, flag_text, shortened, visible

BRACKETS = "Brackets hold 95% intervals."
UNDER_ATTACK = (
    "Under attack a row is flagged if its clean text or some edit is, and no answer is silently "
    "wrong. Flagged edits are only searched for, so some of the right rows may have one."
)
_ATTACKED = "Under attack"
_STATUS_WORDS = {"success": "broken", "failed": "withstood", "robust": "withstood, proved"}
"""These words take the model's side, where the JSON's values take the attack's."""
_STATUSES = {
    "failed": "no edit found within the budget",
    "robust": "every edit within the budget was tried",
    "untested": "the edits asked for are not possible",
    "skipped": "not attacked",
}
_OUTCOMES = {
    "survived": "the typo survived",
    "miscorrected": "the typo was corrected to a wrong word",
    "damaged": "an untouched word was damaged",
    "crashed": "the model crashed",
    "special": "the new answer is a special token",
    "copied": "a value copies the edit",
    "other sources": "the sources changed and the answer did not",
    "answer only": "the answer changed and the sources did not",
    "answer and sources": "the answer and the sources changed",
}
EDITS_IN_BRIEF = 3

Verdict = Literal["passed", "failed", "undecided"]
_VERDICT_WORDS = {"passed": "Pass", "failed": "Fail", "undecided": "Undecided"}

Facts = Sequence[tuple[str, str]]
"""Each fact is a name and a value."""


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def first_few(lines: Sequence[str], most: int = 3) -> str:
    """Join the words for some lines of an audit, and only count those past the first few."""
    more = len(lines) - most
    return ", ".join(lines[:most]) + (f" and {counted(more, 'other line')}" if more > 0 else "")


def verdict_line(verdict: Verdict, reason: str, fail_under: float | None = None) -> str:
    """Give a gate's verdict and why, with its threshold after the reason's first sentence."""
    first, _, rest = reason.removeprefix("undecided: ").rstrip(".").partition(". ")
    # A record's reason gives an accuracy as a fraction, and reports give percentages.
    if first.startswith(("accuracy under", "the share never")):
        shares, bracket, error = first.partition(" (")
        first = re.sub(r"\b[01]\.\d{3}\b", lambda n: percent(float(n[0])), shares) + bracket + error
    asked = "" if fail_under is None else f" The gate asks for {100 * fail_under:.10g}%."
    return f"{_VERDICT_WORDS[verdict]}: {first}.{asked}" + (f" {rest}." if rest else "")


def points(change: float | None) -> str:
    return "n/a" if change is None else f"{100 * change + 0:+.1f}"


def status_word(status: str) -> str:
    return _STATUS_WORDS.get(status, status)


def counts_text(counts: Mapping[str, int]) -> str:
    """Word the counts by status, as in "3 broken, 5 withstood (2 proved), 1 skipped"."""
    proved = counts.get("robust", 0)
    shown = {**counts, "failed": counts.get("failed", 0) + proved, "robust": 0}
    notes = {"failed": f" ({proved:,} proved)"} if proved else {}
    return ", ".join(
        f"{shown[status]:,} {status_word(status)}{notes.get(status, '')}"
        for status in STATUSES
        if shown.get(status)
    )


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


def edits_text(original: Input, edits: Sequence[Edit], brief: bool = False) -> str:
    changes = [
        f"[{conspicuous(original.field(edit.field)[edit.start : edit.end])} \u2192 "
        f"{conspicuous(edit.replacement)}] at {_place(edit)}"
        for edit in edits
    ]
    is_cut = brief and len(changes) > EDITS_IN_BRIEF
    return ", ".join([*changes[:EDITS_IN_BRIEF], "and more"] if is_cut else changes)


def _place(edit: Edit) -> str:
    return str(edit.start) if edit.field == MAIN_FIELD else f"{edit.start} of the {edit.field}"


def touches(edit: Edit, word: Word) -> bool:
    return word.run_start <= edit.end and edit.start <= word.run_end


def changed_words(success: Result) -> list[str]:
    """Show each edited word whole, before and after."""
    changes = []
    for name, text in original_input(success).fields.items():
        edits, words = [edit for edit in success.edits if edit.field == name], find_words(text)
        stretches: list[tuple[int, int]] = []
        for edit in edits:
            start = min([edit.start, *(word.run_start for word in words if touches(edit, word))])
            end = max([edit.end, *(word.run_end for word in words if touches(edit, word))])
            is_joined = stretches and start <= stretches[-1][1]
            stretches.append((stretches.pop()[0] if is_joined else start, end))
        for start, end in stretches:
            inside = [edit for edit in edits if start <= edit.start and edit.end <= end]
            old, new = text[start:end], apply_edits(text[:end], inside, name)[start:]
            # A character that was put in may pass for another.
            added = [each for each in dict.fromkeys(new) if each not in old and not each.isascii()]
            codes = " ".join(f"U+{ord(each):04X}" for each in added[:EDITS_IN_BRIEF])
            changes.append(f"{clipped(old)} \u2192 {clipped(new)}{f' ({codes})' if codes else ''}")
    return changes


def plain_lines(success: Result, brief: bool = False) -> Iterator[str]:
    """Show a success where no colour can mark the edits. `brief` lists only the first few."""
    original, edited = original_input(success), edited_input(success)
    for name, text in original.fields.items():
        yield f"{name + ':':<8}{shortened(text)}"
    yield from (f"{name + ':':<7} {text}" for name, text in conversation_texts(success))
    yield f"output: {answer_text(success.output, success.top, success.value)}"
    yield f"edits:  {edits_text(original, success.edits, brief)}"
    for name in dict.fromkeys(edit.field for edit in success.edits):
        yield f"edited: {shortened(edited.field(name))}"
    yield f"{'crash: ' if success.crash else 'output:'} {edited_answer_text(success)}"
    if said := success.comparison:
        yield f"judge:  {verdict_of(said)}"
    if success.noise:
        yield f"test:   {noise_text(success)}"


def column_texts(result: Result) -> list[tuple[str, str]]:
    """Return the other columns that the model read, such as a row's choices."""
    shown = [*result.adversarial_columns, ENTITY_TYPES, IS_IMPOSSIBLE]
    shown += [MESSAGES, TOOLS] if are_messages(result.columns.get(MESSAGES)) else []
    return [*conversation_texts(result)] + [
        (name, shortened(" | ".join(map(str, value)) if isinstance(value, list) else str(value)))
        for name, value in result.columns.items()
        if name not in shown
        and not {f"{name}.1", f"{name}.2"} <= result.adversarial_columns.keys()
        and value not in (result.text, result.pair)
    ]


def outcome_name(outcome: str) -> str:
    return _OUTCOMES.get(outcome, outcome)


def apart_texts(result: Result) -> list[str]:
    """Show an example of each change that is reported apart from the breaks."""
    return [
        f"No break, but {outcome_name(name)}: {shortened(each['text'])} \u2192 "
        f"{shortened(each['output'])}"
        for name, each in result.apart.items()
    ]


def judged_text(said: Comparison) -> str:
    """Word a row that no edit broke, though some changed its reply."""
    unsure = f", which was unsure of a reply since {said['reason']}"
    return f"{NO_BREAK_FOUND} ({said['by']}){unsure if said['verdict'] == 'unsure' else ''}"


def _changed_keys(result: Result) -> str:
    """Name the first few keys of a JSON answer that differ, since a long one is shown cut."""
    if result.outcome not in ("another value", "another argument"):
        return ""
    paths = (path for path, *_ in changed_leaves(result.value, result.adversarial_value))
    own = (path[2:] if path[1:2] == ("arguments",) else path for path in paths)
    keys = list(dict.fromkeys(clipped(".".join(map(str, path))) for path in own if path))
    return f" ({'; '.join(keys[:EDITS_IN_BRIEF])})" if keys else ""


def outcome_parts(result: Result) -> list[str]:
    """Say how a row's search ended, in phrases for a list."""
    if result.status == "error":
        return [visible(result.error or "")]
    parts = [_STATUSES.get(result.status) or counted(result.distance or 0, "edit")]
    if (said := result.comparison) and result.status == "success":
        parts.append(visible(verdict_of(said)))
    elif said and result.status == "failed":
        parts = [visible(judged_text(said))]
    if TOO_NOISY in result.notes and result.status == "untested":
        parts[0] = "too noisy to test"
    if COVERED in result.notes:
        parts[0] += " or is covered by the guard"
    if result.suspect:
        parts.append(f"since it is flagged. {flag_text(result.suspect)}")
    if result.flagged_under_attack:
        parts.append("some edits were flagged")
    if result.minimal:
        parts[0] += " (minimal)"
    if result.outcome:
        parts.append(outcome_name(result.outcome) + _changed_keys(result))
    if result.fell_short:
        parts.append("the output changed, but too little")
    if result.noise:
        parts.append(noise_text(result))
    return parts + [
        f"{name.replace('_', ' ').replace('chrf', 'chrF').replace('f1', 'F1')} {_measure(value)}"
        for name, value in result.measures.items()
        if not (result.noise and name in ("break_rate", "p_value"))
    ]


def noise_text(result: Result) -> str:
    """Say how often a model that samples meets the goal with no edit, and with a break's."""
    floor = f"noise floor {result.noise['rate']:.0%}" if result.noise else ""
    if "break_rate" not in result.measures:
        return floor
    rate, p_value = result.measures["break_rate"], result.measures["p_value"]
    return f"broken in {rate:.0%} of new replies against a {floor} (p = {p_value:.1g})"


def outcome_text(result: Result) -> str:
    parts = outcome_parts(result)
    if result.status not in ("skipped", "error"):
        parts += [counted(result.queries, "query"), counted(result.gradients, "gradient")]
        parts.append(f"{result.seconds:.2f} s")
    return ", ".join(parts)


def _measure(value: float) -> str:
    return f"{value:.3g}" if value < 10 or value == round(value) else f"{value:.1f}"


def with_interval(rate: float | None, interval: Sequence[float] | None) -> str:
    return percent(rate) + (
        f" ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else ""
    )


def at_most(number: str, is_exact: bool) -> str:
    """Mark a number that rests on a search alone, which can miss an edit, as an upper bound."""
    return number if is_exact else f"at most {number}"


def by_stage(shares: Mapping[str, Shares | None]) -> dict[str, Shares | None]:
    return {"On clean text": shares["clean"], _ATTACKED: shares["under_attack"]}


def _percents(shares: Shares | None, name: str) -> list[str]:
    if shares is None:
        return [percent(None)] * 3
    right = at_most(percent(shares["right"]), is_exact=name != _ATTACKED or not shares["right"])
    return [right, percent(shares["flagged"]), percent(shares["silently_wrong"])]


def shares_text(shares: Shares | None, name: str = "") -> str:
    return "{} right, {} flagged, {} silently wrong".format(*_percents(shares, name))


def shares_table(shares: Mapping[str, Shares | None], note: str) -> Table:
    rows = [[name, *_percents(own, name)] for name, own in shares.items()]
    return Table("Behind the guard", ["", "Right", "Flagged", "Silently wrong"], rows, note)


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


def summary_rows(summary: Summary) -> Facts:
    under_attack = percent(summary["accuracy_under_attack"])
    unlabelled = "" if summary["labelled"] else " (no labels: the clean answer is taken as right)"
    rows = [
        ("Rows", f"{summary['rows']:,}: {counts_text(summary['counts'])}"),
        ("Clean accuracy", percent(summary["clean_accuracy"]) + unlabelled),
        ("Accuracy under attack", at_most(under_attack, not summary["counts"]["failed"])),
    ]
    if "shares" in summary:
        three = [
            (name, shares_text(own, name)) for name, own in by_stage(summary["shares"]).items()
        ]
        rows[2:] = [*three, ("Right when clean, never silently wrong", rows[2][1])]
    if "noise" in summary:
        floor = f"{percent(summary['noise'])} of the replies to clean text meet the goal"
        rows.append(("Noise floor", floor))
    if not summary["attacked"]:
        return rows
    interval = " to ".join(map(percent, summary["success_interval"] or ()))
    rows.append(("Rows broken", f"{percent(summary['success_rate'])} (95% interval {interval})"))
    if within := list(summary["success_by_edits"].items())[:10]:
        edits = f"{summary['mean_edits']:.2f} (Levenshtein {summary['mean_levenshtein']:.2f})"
        rows.append(("Broken by edit budget", ", ".join(f"{n}: {percent(r)}" for n, r in within)))
        rows.append(("Edits to break a row", edits))
    for outcome, count in summary["outcomes"].items():
        rows.append(("Of the broken rows", f"{count:,}: {outcome_name(outcome)}"))
    if groups := summary.get("groups"):
        rates = (f"{name} {percent(broke / n)} of {n:,}" for name, (n, broke) in groups.items())
        rows.append(("Edits that broke a row, by group", ", ".join(rates)))
    for change, count in summary.get("apart", {}).items():
        rows.append(("Reported apart", f"{count:,}: {outcome_name(change)}"))
    for judge, count in summary.get("judged", {}).items():
        rows.append(("Of the rows that withstood", f"{count:,}: {NO_BREAK_FOUND} ({judge})"))
    if count := summary["fell_short"]:
        rows.append(("Fell short", f"{count:,}: edits changed the output, but none met the goal"))
    cost = "{mean_queries:.1f} queries, {mean_gradients:.1f} gradients, {mean_seconds:.2f} s"
    cost += ", and {mean_replies:.1f} more replies" * ("mean_replies" in summary)
    rows.append(("Cost a row", cost.format_map(summary)))
    return [*rows, ("Search time", f"{summary['seconds']:.1f} s")]
