"""Write runs as JUnit XML: a suite for each line, with a test case for each row.

A case passes only if its row withstood the line. One that was not tested is skipped, and says why.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from seqfool.commands.audit.line import Line
from seqfool.commands.audit.noise import floor_text
from seqfool.commands.audit.record import Audit, AuditedRow
from seqfool.commands.audit.rows import AuditRun
from seqfool.commands.audit.verdict import headline, status_of
from seqfool.commands.audit.wording import asked_lines
from seqfool.core.result import NO_BREAK_FOUND, TOO_NOISY, Result
from seqfool.core.utils import counted
from seqfool.reporting.marks import clipped, visible
from seqfool.reporting.wording import answer_text, capitalised, judged_text, plain_lines

Kind = Literal["failure", "error", "skipped"] | None
"""A case that passed has no kind."""
_OF_A_VERDICT: dict[str | None, Kind] = {
    "passed": None,
    "failed": "failure",
    "undecided": "failure",
    None: "skipped",
}
_COUNTED_AS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
UNPROVED = "No break was found, but a search can miss an edit."
NOISE = "No edit was shown to do more than the noise."


class Case(NamedTuple):
    name: str
    kind: Kind = None
    message: str = ""
    details: Iterable[str] = ()


Suites = Mapping[str, Iterable[Case]]


def attack_suites(results: Iterable[Result], rows: int) -> Suites:
    return {
        "clean": _every_row(((each.id, _clean_case(each)) for each in results), rows),
        "attack": _every_row(((each.id, _attack_case(each)) for each in results), rows),
    }


def audit_suites(audit: Audit, run: AuditRun) -> Suites:
    def suite(line: Line) -> Iterator[Case]:
        floor, judge = floor_text(audit, line), audit["judge"]
        cases = ((r.id, _with_noise(_line_case(r, line, judge), r.result, floor)) for r in run)
        return _every_row(cases, audit["rows_given"])

    verdict = Case("verdict", _OF_A_VERDICT[status_of(audit)], headline(audit), audit["warnings"])
    clean = _every_row(((row.id, _clean_case(row.result)) for row in run), audit["rows_given"])
    return {"gate": [verdict], "clean": clean} | {e.name: suite(e) for e in asked_lines(audit)}


def _with_noise(case: Case, result: Result, of_the_line: str) -> Case:
    if not (result.noise and of_the_line):
        return case
    floors = f"Noise floor: {result.noise['rate']:.0%} in this row, {of_the_line} in the line."
    return case._replace(message=f"{case.message} {floors}".lstrip())


def _every_row(cases: Iterable[tuple[int, Case]], rows: int) -> Iterator[Case]:
    found = dict(cases)
    for number in range(rows):
        yield found.get(number) or Case(f"row {number}", "skipped", "The job stopped before it.")


def _name(result: Result) -> str:
    return f"row {result.id}: {clipped(result.text, 80)}"


def _clean_case(result: Result) -> Case:
    if result.status == "error":
        return Case(_name(result), "error", result.error or "")
    if result.correct is not False:
        return Case(_name(result))
    truth = result.reference if result.label is None else result.label
    details = [f"text:   {result.text}", f"output: {answer_text(result.output, result.top)}"]
    details += [*([] if truth is None else [f"right:  {truth}"]), *result.notes]
    problem = "flagged" if result.flagged else "wrong"
    return Case(_name(result), "failure", f"The answer to the clean text is {problem}.", details)


def _not_attacked(result: Result) -> Case | None:
    clean = _clean_case(result)
    # Its one failure is under `clean`, and is not repeated for every line.
    return clean._replace(kind="skipped", details=()) if clean.kind else None


def _broken(success: Result, message: str) -> Case:
    return Case(_name(success), "failure", message, [*plain_lines(success)])


def _attack_case(result: Result) -> Case:
    if skipped := _not_attacked(result):
        return skipped
    if result.status == "success":
        return _broken(result, f"Broken by {counted(result.distance or 1, 'edit')}.")
    if result.status in ("untested", "skipped"):
        return Case(_name(result), "skipped", " ".join(["Not tested.", *result.notes[-1:]]))
    said = [UNPROVED] if result.status == "failed" else []
    if result.comparison:
        said = [f"{capitalised(judged_text(result.comparison))}."]
    return Case(_name(result), message=" ".join([*said, *result.notes]))


def _line_case(row: AuditedRow, line: Line, judge: str | None) -> Case:
    name = _name(row.result)
    if skipped := _not_attacked(row.result):
        return skipped
    if found := line.breaking_edit(row):
        return _broken(found, f"Broken under {line.under}.")
    if row.finding(line.name).is_too_noisy:
        return Case(name, "skipped", TOO_NOISY)
    if line.is_untested(row) or row.finding(line.name).has_no_edit:
        return Case(name, "skipped", "No edit of this kind is possible in the row.")
    if not line.is_sampled and line.is_proved(row):
        return Case(name)
    by_judge = f"{capitalised(NO_BREAK_FOUND)} ({judge})." if judge else ""
    if not line.is_sampled and line.is_swept(row):
        return Case(name, message=by_judge)
    if line.is_unmeasured(row):
        return Case(name, "skipped", "The audit stopped before this line was finished.")
    if line.withstood(row) < 1 and row.result.noise and not any(row.finding(line.name).flagged):
        return Case(name, message=f"Right in {line.withstood(row):.0%} of the draws. {NOISE}")
    if line.withstood(row) < 1:
        return Case(
            name, "failure", f"Right, with no flag, in {line.withstood(row):.0%} of the draws."
        )
    return Case(name, message=by_judge if line.is_sampled else f"{UNPROVED} {by_judge}".strip())


def junit_xml(title: str, runs: Mapping[str, Suites]) -> bytes:
    """Write the suites of each run. With several runs, a suite's name starts with its run's."""
    root, totals = Element("testsuites", name=f"seqfool: {visible(title)}"), Counter[str]()
    for run, suites in runs.items():
        for line, cases in suites.items():
            name = visible(".".join(["seqfool", *([run] if len(runs) > 1 else []), line]))
            suite = SubElement(root, "testsuite", name=name)
            counts = Counter(dict.fromkeys(["tests", *_COUNTED_AS.values()], 0))
            for case in cases:
                _add_case(suite, name, case)
                counts.update(["tests", *([_COUNTED_AS[case.kind]] if case.kind else [])])
            suite.attrib |= {key: str(count) for key, count in counts.items()}
            totals.update(counts)
    root.attrib |= {key: str(totals[key]) for key in ("tests", "failures", "errors")}
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_case(suite: Element, suite_name: str, case: Case) -> None:
    element = SubElement(suite, "testcase", classname=suite_name, name=visible(case.name))
    # Some viewers show only an element's message, and others only its text.
    text = "\n".join(map(visible, [case.message, *case.details]))
    if case.kind:
        SubElement(element, case.kind, message=visible(case.message)).text = text
    elif case.message:
        SubElement(element, "system-out").text = text


def has_title(path: Path, title: str) -> bool:
    """Tell whether `path` is XML that `junit_xml` wrote with this title."""
    start = junit_xml(title, {}).partition(b' tests="0"')[0] + b' tests="'
    with path.open("rb") as file:
        return file.read(len(start)) == start
