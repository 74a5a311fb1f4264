"""The `report` and `compare` functions read the folders of attacks and audits."""

import os
from collections.abc import Sequence
from pathlib import Path

from seqfool.commands.attack import report as attack_page
from seqfool.commands.audit import page as audit_page
from seqfool.commands.audit.rows import rows_of
from seqfool.commands.report import junit
from seqfool.commands.report.comparison import (
    Comparison,
    Pair,
    compare_runs,
    pair_of,
    pair_section,
    runs_table,
)
from seqfool.commands.report.documents import FORMATS
from seqfool.core.errors import InputError
from seqfool.core.files import write_atomically
from seqfool.options.shared import PathLike
from seqfool.reporting.page import Section, has_title, write_page
from seqfool.reporting.wording import Table, summary_rows
from seqfool.runs.outputs import require_replaceable
from seqfool.runs.run import Run, folder_names, load_run, run_from

BYTES_BEFORE_THE_MARK = 100_000
JUNIT = ".xml"


def report(runs: PathLike | Sequence[PathLike], out: PathLike) -> Path:
    """Write one report from run folders. With several, it starts by comparing them.

    Args:
        runs: One or more folders that `attack` or `audit` wrote.
        out: An offline page (.html), Markdown (.md), a LaTeX table (.tex) or JUnit (.xml). If the
            file exists, it must be an earlier report of the same runs.

    Returns:
        The path of the report.

    Example:
        >>> _ = seqfool.attack("ptb-lstm", "no it was n't", out="run", figures=False)
        >>> seqfool.report("run", "run.html").exists()
        True
    """
    folders = [Path(each) for each in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    write_report(folders, Path(out))
    return Path(out)


def compare(before: Run | PathLike, after: Run | PathLike) -> Comparison:
    """Test whether two audits, or two attacks, differ by more than noise on their shared rows.

    Args:
        before: A run, or a folder that `audit` or `attack` wrote.
        after: Another, such as that of a new version of the model.

    Returns:
        A `Comparison`: a dict with a paired test of each metric, and the rows that got `worse`.

    Example:
        >>> rows = [f"prize number {n}" for n in range(8)]
        >>> _ = seqfool.audit(lambda text: "z" in text, rows, out="old", advice_share=0)
        >>> _ = seqfool.audit(lambda text: len(text) > 5, rows, out="new", advice_share=0)
        >>> seqfool.compare("old", "new")["figures"]["typos"]["significant"]
        True
    """
    comparison = compare_runs(run_from(before), run_from(after))
    if not comparison["rows"]:
        raise InputError("The two runs have no text in common. Run both on the same rows.")
    return comparison


def write_report(folders: Sequence[Path], path: Path) -> list[Pair]:
    """Write a report in the format of its name, and return each run compared with the first."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".htm", JUNIT, *FORMATS) or not folders:
        raise InputError(
            "Give at least one run folder, and an --out file that ends in .html, .md, .tex or .xml."
        )
    runs, names = list(map(load_run, folders)), folder_names(folders)
    title = " against ".join(names) if len(names) == 2 else ", ".join(names)
    if suffix in (JUNIT, *FORMATS) and len(runs) == 1:
        title = _title_of(runs[0])
    titles = [title]
    # A run's own page may be written again too.
    if [path.resolve().parent] == [folder.resolve() for folder in folders]:
        titles.append(_title_of(runs[0]))
    require_replaceable(
        path, "a report of these runs", lambda file: any(_is_titled(file, each) for each in titles)
    )
    pairs, sections = [], []
    for name, run in zip(names[1:], runs[1:], strict=True):
        pairs.append(pair_of((names[0], name), runs[0], run))
        sections.append(pair_section(pairs[-1], run, as_text=suffix in FORMATS))
    if suffix == JUNIT:
        suites = dict(zip(names, map(_suites, runs, folders), strict=True))
        write_atomically(path, junit.junit_xml(title, suites))
        return pairs
    sections += _run_sections(runs, folders, names)
    if suffix in FORMATS:
        write_atomically(path, FORMATS[suffix].text(title, sections).encode())
    else:
        write_page(path, title, sections, figures_beside=False)
    return pairs


def _suites(run: Run, folder: Path) -> junit.Suites:
    if not audit_page.is_audit(run.description):
        return junit.attack_suites(run, run.description["input"]["rows"])
    rows = rows_of(run)
    return junit.audit_suites(audit_page.load_audit(rows, folder), rows)


def _run_sections(runs: list[Run], folders: Sequence[Path], names: list[str]) -> list[Section]:
    """Return a section for each run. If there are several, an overview goes first."""
    sections, audits = [], {}
    for run, folder, name in zip(runs, folders, names, strict=True):
        if audit_page.is_audit(run.description):
            rows = rows_of(run)
            audits[name] = audit_page.load_audit(rows, folder)
            sections.append(audit_page.audit_section(audits[name], rows, folder, name))
        else:
            sections.append(attack_page.attack_section(run, folder, name, len(runs) == 1))
            facts = summary_rows(run.summary)
            sections[-1].main_table = Table("", ["Metric", "Value"], facts, text_columns=2)
    if len(runs) == 1:
        return sections
    named = dict(zip(names, runs, strict=True))
    if len(audits) == len(named):
        table, curves = audit_page.audits_table(audits), []
    else:
        table, curves = runs_table(named), attack_page.success_curves(named)
    return [Section("", tables=[table], lead_figures=curves, main_table=table), *sections]


def _title_of(run: Run) -> str:
    is_audit = audit_page.is_audit(run.description)
    return audit_page.audit_title(run) if is_audit else attack_page.attack_title(run)


def _is_titled(path: Path, title: str) -> bool:
    if path.suffix.lower() == JUNIT:
        return junit.has_title(path, title)
    if path.suffix.lower() not in FORMATS:
        return has_title(path, title)
    mark = FORMATS[path.suffix.lower()].mark(title).encode()
    with path.open("rb") as file:
        return mark in file.read(len(mark) + BYTES_BEFORE_THE_MARK).splitlines()[:3]


def files_of(run: Run) -> Sequence[str]:
    """Return the files that the run's command may write, beside those of any run."""
    return audit_page.FILES if audit_page.is_audit(run.description) else attack_page.FILES


def write_run_page(folder: Path, run: Run) -> None:
    if audit_page.is_audit(run.description):
        audit_page.write_audit_page(folder, rows_of(run))
    else:
        attack_page.write_attack_page(folder, run)
