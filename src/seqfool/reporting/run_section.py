"""The part of a page that shows one run."""

from collections.abc import Sequence
from itertools import islice

from seqfool.core.description import Description, basis_of
from seqfool.core.result import Result
from seqfool.metrics.audit.record import Audit
from seqfool.metrics.quality import Quality
from seqfool.metrics.run import RunFigures
from seqfool.options.checks import flag
from seqfool.options.stored import default_settings
from seqfool.reporting.audit import answers, gate_text, stage_table
from seqfool.reporting.audit.exposure import edits_table
from seqfool.reporting.examples import MAX_EXAMPLES, example_rows
from seqfool.reporting.marks import shortened
from seqfool.reporting.quality import quality_rows, quality_text
from seqfool.reporting.section import Data, Section
from seqfool.reporting.wording import capitalised, summary_rows, verdict_text


def run_section(
    title: str,
    results: Sequence[Result],
    description: Description,
    measured: RunFigures,
    studies: Sequence[Data],
    quality: Quality | None,
) -> Section:
    summary = measured.summary
    section = Section(title, summary=summary, figures=studies, about=_about(description))
    section.warnings = measured.warnings
    if measured.audit:
        _lead_with_the_audit(section, measured.audit)
    else:
        section.verdict, section.introduction = verdict_text(summary), basis_of(description)
        section.facts = summary_rows(summary) if summary["rows"] > 1 else []
    judged = {}
    if quality:
        section.quality = quality_rows(quality)
        judged = {row["id"]: quality_text(row) for row in quality["results"]}
    if len(results) == 1 and not measured.audit:
        section.headline = example_rows(results, judged)
        return section
    if measured.curves:
        section.curve = {"name": title, **measured.curves}
    section.fragile_words = [(shortened(w), n) for w, n in measured.fragile_words]
    section.examples = example_rows(islice(results, MAX_EXAMPLES), judged)
    return section


def _lead_with_the_audit(section: Section, audit: Audit) -> None:
    section.audit, section.introduction = audit, audit["threat_model"]
    section.verdict, section.answers = gate_text(audit) or "", answers(audit)
    if audit["rows"]:
        section.search_tables = [edits_table(audit), stage_table(audit)]
        section.search_figures = [{"kind": "accuracy", "audit": audit}]


def _about(description: Description) -> list[tuple[str, str]]:
    defaults = default_settings()
    chosen = (
        f"{flag(name)} {','.join(value) if isinstance(value, list) else repr(value)}"
        for name, value in (description["settings"] | description.get("loading", {})).items()
        if name == "method" or (value != defaults.get(name) and value is not False)
    )
    facts = [("Model", description["model"]["name"])]
    if read_as := description["input"].get("read_as"):
        facts.append(("Input", read_as))
    if allowed := description.get("allowed_edits"):
        facts.append(("Edits", capitalised(allowed)))
    versions = ", ".join(f"{name} {v}" for name, v in description["versions"].items())
    return [*facts, ("Settings", " ".join(chosen)), ("Versions", versions)]
