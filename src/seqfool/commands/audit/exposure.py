"""Will my users hit this?

One of an audit's three answers, in a form that every kind of report can show.
"""

from collections.abc import Iterator

from seqfool.commands.audit.record import SIZES, Audit
from seqfool.core.audited import ANY_EDIT, HUMAN_TYPOS, NATURAL_TYPOS, RANDOM_TYPOS, SAMPLED, TYPOS
from seqfool.core.utils import counted, percent
from seqfool.reporting.page import Answer
from seqfool.reporting.wording import BRACKETS, Table, at_most, capitalised, with_interval

QUESTION = "Will my users hit this?"
BY_EDITS = {
    RANDOM_TYPOS: "Random typos",
    HUMAN_TYPOS: "Worst human slips",
    TYPOS: "Worst typos",
    ANY_EDIT: "Worst edits of any kind",
}
METRICS = {
    "f1": "F1",
    "exact_match": "Exact match",
    "precision": "Precision",
    "recall": "Recall",
    "mrr": "Mean reciprocal rank",
    "pearson": "Pearson's correlation",
    "spearman": "Spearman's correlation",
}
PROVED = "Proved at least"
AT_MOST = "\u201cAt most\u201d marks a figure that rests on a search, which can miss an edit."


def exposure(audit: Audit) -> Answer:
    if not audit["rows"]:
        return Answer(QUESTION, exposure_verdict(audit))
    tables = [accuracy_table(audit), *_variation_table(audit), *_metric_table(audit)]
    return Answer(QUESTION, exposure_verdict(audit), tables)


def exposure_verdict(audit: Audit) -> str:
    if not audit["rows"]:
        return "No row could be audited" + (" within the budget." if not audit["errors"] else ".")
    if audit["untested"] == audit["rows"]:
        return "No row could be tested: no typo could be tried in any of them."
    clean = percent(audit["clean_accuracy"])

    def effect(figure: str) -> str:
        left = accuracy_text(audit, figure)
        if not audit["labelled"]:
            return f"{left} of the answers stay as they were"
        if left == at_most(clean, False):
            return f"accuracy is {left}, as on clean text"
        return (
            f"accuracy stays at {left}"
            if left == clean
            else f"accuracy goes from {clean} to {left}"
        )

    sentences = []
    if audit["accuracy"][NATURAL_TYPOS]["1"] is not None:
        sentences += [
            f"With natural typos in {_rate(audit)} of the words, {effect(NATURAL_TYPOS)}.",
            f"The worst human slip leaves {accuracy_text(audit, HUMAN_TYPOS)}.",
        ]
    sentences.append(f"Under an attacker's one typo, {effect(TYPOS)}.")
    if audit["accuracy"][ANY_EDIT]["1"] != audit["accuracy"][TYPOS]["1"]:
        sentences.append(f"Any one edit leaves {accuracy_text(audit, ANY_EDIT)}.")
    if audit["untested"]:
        sentences.append(
            f"That counts {counted(audit['untested'], 'untested row')} as not withstood."
        )
    if not all(is_exact(audit, figure) for figure in (TYPOS, ANY_EDIT)):
        sentences.append("A search can miss an edit, so an attacker may do better.")
    return " ".join(sentences)


def is_exact(audit: Audit, figure: str, size: int = 1) -> bool:
    """False where the figure rests on a search, which may have missed an edit."""
    if variation := audit["variations"].get(figure):
        return not variation["accuracy"] or variation["accuracy"] == variation["proved"]
    accuracy = audit["accuracy"][figure][str(size)]
    return figure in SAMPLED or not accuracy or (size == 1 and accuracy == audit["proved"][figure])


def accuracy_text(audit: Audit, figure: str, size: int = 1) -> str:
    return at_most(percent(audit["accuracy"][figure][str(size)]), is_exact(audit, figure, size))


def _rate(audit: Audit, times: int = 1) -> str:
    return f"{100 * min(times * (audit['rate'] or 0), 1):.3g}%"


def _cell(audit: Audit, figure: str, size: int = 1) -> str:
    accuracy, interval = audit["accuracy"][figure], audit["intervals"][figure]
    shown = with_interval(accuracy[str(size)], interval[str(size)])
    return at_most(shown, is_exact(audit, figure, size))


def accuracy_table(audit: Audit) -> Table:
    """From what every user meets to what only an attacker does."""
    clean = with_interval(audit["clean_accuracy"], audit["clean_interval"])
    lines: list[tuple[str, str, float | None]] = [("Clean text", clean, None)]
    for figure, title in (
        (NATURAL_TYPOS, f"Natural typos in {_rate(audit)} of the words"),
        (HUMAN_TYPOS, "The worst slip that a person would make"),
        (TYPOS, "An attacker's one typo"),
        (ANY_EDIT, "An attacker's one edit of any kind"),
    ):
        if audit["accuracy"][figure]["1"] is not None:
            lines.append((title, _cell(audit, figure), audit["proved"].get(figure)))
    note = f"On {counted(audit['rows'], 'row')}. {BRACKETS}"
    if not audit["labelled"]:
        note += " Without labels, accuracy is the share of answers that stay as they were."
    if not all(is_exact(audit, figure) for figure in audit["proved"]):
        note += f" {AT_MOST}"
    # Where no row withstands, the bound of 0 says nothing more.
    if not any(proved for _, _, proved in lines):
        rows = [[title, figure] for title, figure, _ in lines]
        return Table("Accuracy", ["Under", "Accuracy"], rows, note)
    rows = [[title, figure, _bound(proved)] for title, figure, proved in lines]
    return Table("Accuracy", ["Under", "Accuracy", PROVED], rows, note)


def _bound(proved: float | None) -> str:
    return "" if proved is None else percent(proved)


def _variation_table(audit: Audit) -> Iterator[Table]:
    if all(each["accuracy"] is None for each in audit["variations"].values()):
        return
    rows = [
        [
            capitalised(each["description"]),
            f"{each['broke']:,} of {each['rows']:,}" if each["rows"] else "cannot occur",
            at_most(with_interval(each["accuracy"], each["interval"]), is_exact(audit, name))
            if each["rows"]
            else "",
            _bound(each["proved"]),
        ]
        for name, each in audit["variations"].items()
    ]
    note = (
        "Each is tried as its worst single change, on the rows where it can occur. Case, "
        "punctuation, quotes, accents, forms and contractions are also tried on the whole text."
    )
    yield Table("Everyday variations", ["Variation", "Broke", "Accuracy", PROVED], rows, note)


def _metric_table(audit: Audit) -> Iterator[Table]:
    rows = [
        [
            METRICS.get(name, name),
            _figure(metric["clean"]),
            at_most(_figure(metric["typo"]), not metric["typo"]),
        ]
        for name, metric in audit["metrics"].items()
    ]
    note = (
        "The search stops at a row's first break, and leaves out rows that are already wrong. So "
        "one typo could lower these further."
    )
    if rows:
        yield Table("The task's own figures", ["", "Clean", "One typo"], rows, note)


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def edits_table(audit: Audit) -> Table:
    rows = [
        [title, *(_cell(audit, figure, size) for size in SIZES)]
        for figure, title in BY_EDITS.items()
        if audit["accuracy"][figure]["1"] is not None
    ]
    note = BRACKETS
    if audit["accuracy"][NATURAL_TYPOS]["1"] is not None:
        more = (
            f"{percent(audit['accuracy'][NATURAL_TYPOS][str(n)])} in {_rate(audit, n)}"
            for n in SIZES[1:]
        )
        note += f" More natural typos leave {' and '.join(more)} of the words."
    return Table(
        "Accuracy under more edits", ["", *(counted(s, "edit") for s in SIZES)], rows, note
    )
