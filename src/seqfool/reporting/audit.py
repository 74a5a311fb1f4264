"""An audit in sentences and tables."""

from seqfool.core.phrases import counted, percent
from seqfool.metrics.audit import SIZES, Audit
from seqfool.reporting.wording import BRACKETS, Table, with_interval

TRACKS = {
    "typos": "Worst typos found",
    "any_edit": "Worst edits of any kind",
    "random_typos": "Random typos",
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


def audit_verdict(audit: Audit) -> str:
    if not audit["rows"]:
        return "No row could be audited."
    if audit["untested"] == audit["rows"]:
        return "No row could be tested: no typo could be tried in any of them."
    typos, any_edit, random = (percent(audit["accuracy"][track]["1"]) for track in TRACKS)
    change = f"takes accuracy from {percent(audit['clean_accuracy'])} to {typos}"
    if typos == percent(audit["clean_accuracy"]):
        change = f"leaves accuracy at {typos}"
    if not audit["labelled"]:
        change = f"leaves {typos} of the answers as they were"
    verdict = (
        f"One well-placed typo {change}; a random one leaves {random}. Counting edits that make "
        f"other real words, it is {any_edit}."
    )
    if audit["untested"]:
        verdict += f" That counts {counted(audit['untested'], 'untested row')} as not withstood."
    return verdict


def gate_text(audit: Audit) -> str | None:
    if audit["passed"] is None:
        return None
    gate = f"The gate of {percent(audit['fail_under'])}"
    return f"{gate} passed." if audit["passed"] else f"{gate} failed: {audit['failure']}."


def accuracy_table(audit: Audit) -> Table:
    rows = [
        [
            title,
            *(
                with_interval(audit["accuracy"][t][str(s)], audit["intervals"][t][str(s)])
                for s in SIZES
            ),
        ]
        for t, title in TRACKS.items()
    ]
    clean = with_interval(audit["clean_accuracy"], audit["clean_interval"])
    note = f"Clean accuracy is {clean} on {counted(audit['rows'], 'row')}. {BRACKETS}"
    return Table("Accuracy under attack", ["", *(counted(s, "edit") for s in SIZES)], rows, note)


def audit_tables(audit: Audit) -> list[Table]:
    """Accuracy, and the task's own figures if it has any."""
    rows = [
        [METRICS.get(name, name), _figure(metric["clean"]), _figure(metric["typo"])]
        for name, metric in audit["metrics"].items()
    ]
    note = (
        "The search stops at a row's first break, and leaves out rows that are already wrong. So "
        "one typo could lower these further."
    )
    own = Table("The task's own figures", ["", "Clean", "One typo"], rows, note)
    return [accuracy_table(audit), own] if rows else [accuracy_table(audit)]


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def stage_table(audit: Audit) -> Table:
    rows = [
        [
            s["stage"].capitalize(),
            f"{s['rows']:,}",
            f"{s['broke']:,}",
            f"{s['queries'] / s['rows']:,.0f}",
        ]
        for s in audit["stages"]
    ]
    note = (
        "A search gets only the rows not yet broken with one edit, and must beat the best result "
        "so far. Random typos are tried on every row, as the control."
    )
    return Table(
        "The methods compared", ["Method", "Rows", "Succeeded", "Queries a row"], rows, note
    )
