"""The part of a page that shows one run."""

from collections.abc import Sequence
from itertools import islice

from seqfool.core.description import Description, basis_of
from seqfool.core.result import AUDIT, Result
from seqfool.core.settings import Settings
from seqfool.metrics.audit import Audit, summarise_audit
from seqfool.metrics.quality import Quality
from seqfool.metrics.successes import fragile_words, success_curves
from seqfool.metrics.summary import Summary, stale_warnings
from seqfool.options.declaring import flag
from seqfool.reporting.audit import accuracy_table, audit_verdict, stage_table
from seqfool.reporting.examples import MAX_EXAMPLES, example_rows
from seqfool.reporting.marks import shortened
from seqfool.reporting.quality import quality_rows, quality_text
from seqfool.reporting.section import Data, Section
from seqfool.reporting.wording import summary_rows, verdict_text

FRAGILE_WORDS = 15


def run_section(
    title: str,
    results: Sequence[Result],
    summary: Summary,
    description: Description,
    figures: Sequence[Data],
    quality: Quality | None,
) -> Section:
    section = Section(title, summary=summary, figures=figures, about=_about(description))
    if description["settings"]["method"] == AUDIT:
        _lead_with_the_audit(section, summarise_audit(results, description))
    else:
        section.verdict = verdict_text(summary)
        section.warnings = [*summary["warnings"], *stale_warnings(results)]
        section.facts = summary_rows(summary) if summary["rows"] > 1 else []
        section.introduction = basis_of(description)
    judged = {}
    if quality:
        section.quality = quality_rows(quality)
        judged = {row["id"]: quality_text(row) for row in quality["results"]}
    if len(results) == 1:
        section.headline = example_rows(results, judged)
        return section
    if curves := success_curves(results, summary):
        section.curve = {"name": title, **curves}
    section.fragile_words = [(shortened(w), n) for w, n in fragile_words(results, FRAGILE_WORDS)]
    section.examples = example_rows(islice(results, MAX_EXAMPLES), judged)
    return section


def _lead_with_the_audit(section: Section, audit: Audit) -> None:
    section.audit, section.introduction = audit, audit["threat_model"]
    section.verdict, section.warnings = audit_verdict(audit), audit["warnings"]
    if audit["rows"]:
        section.tables, section.methods = [accuracy_table(audit)], stage_table(audit)
        section.lead_figures = [{"kind": "accuracy", "audit": audit}]


def _about(description: Description) -> list[tuple[str, str]]:
    defaults = Settings().to_dict()
    chosen = (
        f"{flag(name)} {','.join(value) if isinstance(value, list) else repr(value)}"
        for name, value in (description["settings"] | description.get("loading", {})).items()
        if name == "method" or (value != defaults.get(name) and value is not False)
    )
    facts = [("Model", description["model"]["name"])]
    if read_as := description["input"].get("read_as"):
        facts.append(("Input", read_as))
    versions = ", ".join(f"{name} {v}" for name, v in description["versions"].items())
    return [*facts, ("Settings", " ".join(chosen)), ("Versions", versions)]
