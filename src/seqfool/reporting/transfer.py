"""Transfer between models, as a table and as a page."""

from collections.abc import Sequence
from typing import Any

from seqfool.reporting.section import Section
from seqfool.reporting.wording import BRACKETS, Table, percent, with_interval


def transfer_table(cells: Sequence[dict[str, Any]]) -> Table:
    rows = [
        [
            cell["run"],
            cell["model"],
            f"{cell['rows']:,} of {cell['successes']:,}",
            with_interval(cell["transfer_rate"], cell["transfer_interval"]),
            with_interval(cell["random_rate"], cell["random_interval"]),
        ]
        for cell in cells
    ]
    note = (
        "Only successes whose clean text the receiving model gets right are counted. Random edits "
        f"are of the same number, on the same rows. {BRACKETS}"
    )
    header = ["Run", "Replayed on", "Counted", "Fooled", "By random edits"]
    return Table("Transfer", header, rows, note, text_columns=2)


def transfer_section(cells: Sequence[dict[str, Any]], models: int) -> Section:
    """`cells` go run by run, with `models` of them for each."""
    others = [cell for cell in cells if cell["model"] != cell["source"] and cell["rows"]]
    counted = others or [cell for cell in cells if cell["rows"]]
    rows = sum(cell["rows"] for cell in counted)
    verdict = "No row could be counted."
    if rows:
        fooled = sum(cell["transferred"] for cell in counted) / rows
        by_chance = sum(cell["random_rate"] * cell["rows"] for cell in counted) / rows
        verdict = (
            f"Replayed on {'another' if others else 'the same'} model, {percent(fooled)} of the "
            f"edits work. Random edits of the same size work {percent(by_chance)} of the time."
        )
    matrix = [cells[at : at + models] for at in range(0, len(cells), models)]
    return Section(
        "Transfer between models",
        verdict=verdict,
        tables=[transfer_table(cells)],
        lead_figures=[{"kind": "transfer", "matrix": matrix}],
    )
