"""The part of a page that shows one run."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import Any

from seqfool.core.edits import Input
from seqfool.core.result import AUDIT, Result
from seqfool.core.settings import Settings, flag
from seqfool.core.words import find_words
from seqfool.reporting.audit import accuracy_table, audit_verdict, stage_table, summarise_audit
from seqfool.reporting.examples import MAX_EXAMPLES, example_rows
from seqfool.reporting.marks import shortened, visible
from seqfool.reporting.quality import quality_rows, quality_text
from seqfool.reporting.section import Data, Section
from seqfool.reporting.wording import summary_rows, verdict_text

FRAGILE_WORDS = 15


def run_section(
    title: str,
    results: Sequence[Result],
    summary: dict[str, Any],
    description: dict[str, Any],
    figures: Sequence[Data],
    quality: dict[str, Any] | None,
) -> Section:
    section = Section(title, summary=summary, figures=figures, about=_about(description))
    if description["settings"]["method"] == AUDIT:
        _lead_with_the_audit(section, summarise_audit(results, description))
    else:
        section.verdict, section.warnings = verdict_text(summary), summary["warnings"]
        section.facts = summary_rows(summary) * (summary["rows"] > 1)
    section.quality = quality_rows(quality) if quality else ()
    judged = {row["id"]: quality_text(row) for row in (quality or {}).get("results", ())}
    if len(results) == 1:
        section.headline = example_rows(results, judged)
        return section
    queries: Counter[int] = Counter()
    words: Counter[str] = Counter()
    for result in results:
        if result.status == "success":
            queries[max(result.queries, 1)] += 1
            words.update(_edited_words(result) if result.id < MAX_EXAMPLES else ())
    if queries:
        spent = sorted(queries)
        rates = [total / summary["attacked"] for total in accumulate(queries[n] for n in spent)]
        section.curve = {
            "name": title,
            "edits": [
                (0, 0.0),
                *((int(n), rate) for n, rate in summary["success_by_edits"].items()),
            ],
            "queries": [
                (spent[0], 0.0),
                *zip(spent, rates, strict=True),
                (2 * spent[-1], rates[-1]),
            ],
        }
    section.fragile_words = [
        (shortened(w), n) for w, n in words.most_common(FRAGILE_WORDS) if n > 1
    ]
    section.examples = example_rows(islice(results, MAX_EXAMPLES), judged)
    return section


def _lead_with_the_audit(section: Section, audit: dict[str, Any]) -> None:
    section.audit, section.verdict, section.warnings = (
        audit,
        audit_verdict(audit),
        audit["warnings"],
    )
    section.introduction = audit["threat_model"]
    if audit["rows"]:
        section.tables, section.methods = [accuracy_table(audit)], stage_table(audit)
        section.lead_figures = [{"kind": "accuracy", "audit": audit}]


def _edited_words(result: Result) -> list[str]:
    touched = {}
    for edit in result.edits:
        text = Input(result.text, result.pair).field(edit.field)
        around = (
            w for w in find_words(text) if w.run_start <= edit.end and edit.start <= w.run_end
        )
        if word := next(around, None):
            touched[edit.field, word.start] = text[word.start : word.end].lower()
    return list(touched.values())


def _about(description: dict[str, Any]) -> list[tuple[str, str]]:
    defaults = Settings().to_dict()
    chosen = (
        f"{flag(name)} {','.join(value) if isinstance(value, list) else repr(value)}"
        for name, value in description["settings"].items()
        if name == "method" or (value != defaults.get(name) and value is not False)
    )
    return [
        ("Model", visible(description["model"]["name"])),
        ("Settings", visible(" ".join(chosen))),
        ("Versions", ", ".join(f"{name} {v}" for name, v in description["versions"].items())),
    ]
