"""Transfer between models, as a table and as a page."""

from collections.abc import Sequence

from seqfool.core.phrases import percent
from seqfool.metrics.transfer import Overall, TransferCell
from seqfool.reporting.section import Section
from seqfool.reporting.wording import BRACKETS, Table, with_interval


def transfer_table(cells: Sequence[TransferCell]) -> Table:
    rows = [
        [
            cell["run"],
            cell["model"],
            f"{cell['rows']:,} of {cell['successes']:,}",
            with_interval(cell["transfer_rate"], cell["transfer_interval"]),
            with_interval(cell["random_rate"], cell["random_interval"]),
            percent(cell["accuracy"]),
        ]
        for cell in cells
    ]
    note = (
        "Only successes whose clean text the receiving model gets right are counted. Random edits "
        f"are of the same number, on the same rows. {BRACKETS} \u201cRight\u201d is the share of "
        "the listed cases that it gets right both clean and edited. It says nothing of "
        "other edits. " + " ".join(dict.fromkeys(_basis(cell, cells) for cell in cells))
    )
    header = ["Run", "Replayed on", "Counted", "Fooled", "By random edits", "Right"]
    return Table("Transfer", header, rows, note, text_columns=2)


def _basis(cell: TransferCell, cells: Sequence[TransferCell]) -> str:
    """It names the run where runs read one model in different ways."""
    alike = all(each["basis"] == cell["basis"] for each in cells if each["model"] == cell["model"])
    return cell["basis"] if alike else f"For {cell['run']}: {cell['basis']}"


def transfer_section(
    cells: Sequence[TransferCell], models: int, overall: Overall | None
) -> Section:
    """`cells` go run by run, with `models` of them for each."""
    verdict = "No row could be counted."
    if overall:
        verdict = (
            f"Replayed on {'another' if overall.is_across_models else 'the same'} model, "
            f"{percent(overall.fooled)} of the edits work. Random edits of the same size work "
            f"{percent(overall.by_chance)} of the time."
        )
    matrix = [cells[at : at + models] for at in range(0, len(cells), models)]
    return Section(
        "Transfer between models",
        verdict=verdict,
        tables=[transfer_table(cells)],
        lead_figures=[{"kind": "transfer", "matrix": matrix}],
    )
