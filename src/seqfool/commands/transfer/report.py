"""Show the transfer matrix as a table and a figure."""

from collections.abc import Sequence
from functools import partial
from typing import NotRequired, TypedDict

import numpy as np

from seqfool.core.utils import percent
from seqfool.metrics.statistics import Interval, Shares
from seqfool.reporting.figures import PERCENT, Drawing, Figure, canvas, label
from seqfool.reporting.page import Section
from seqfool.reporting.wording import BRACKETS, Table, shares_table, with_interval


class TransferCell(TypedDict):
    """A cell sums up one run's successes on one model.

    Attributes:
        run, source, model: The run, the model that it attacked, and the model that got its edits.
        basis: What counted as fooled.
        successes, rows, wrong, errors: The run's successes, and those that were counted, that the
            model gets wrong on clean text, and that are in error.
        transferred, transferred_ids: How many of the counted rows fooled the model, and which.
        transfer_rate, transfer_interval: Their share, with a 95% interval.
        random_rate, random_interval: The same for as many random edits.
        accuracy: The share that the model gets right both clean and edited.
        passed, failure: The verdict of `--fail-under`, and why it did not pass.
        shares: Behind a guard, the shares `right`, `flagged` and `silently_wrong`.
    """

    run: str
    source: str
    model: str
    basis: str
    successes: int
    rows: int
    wrong: int
    errors: int
    transferred: int
    transfer_rate: float | None
    transfer_interval: Interval
    random_rate: float | None
    random_interval: Interval
    accuracy: float | None
    transferred_ids: list[int]
    passed: bool | None
    failure: str | None
    shares: NotRequired[dict[str, Shares | None]]


def transfer_tables(cells: Sequence[TransferCell]) -> list[Table]:
    """Return the table of all cells and, behind a guard, that of the three shares."""
    shares = {
        f"{cell['run']} on {cell['model']}, {name}": cell["shares"][key]
        for cell in cells
        if "shares" in cell
        for key, name in (("clean", "clean"), ("under_attack", "edited"))
    }
    note = "A row that is flagged or wrong when clean counts so when edited too."
    return [_table(cells), *([shares_table(shares, note)] if shares else [])]


def _table(cells: Sequence[TransferCell]) -> Table:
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
        "Only successes whose clean text the target model gets right are counted. Random edits "
        f"are of the same number, on the same rows. {BRACKETS} \u201cRight\u201d is the share of "
        "the listed cases that it gets right both clean and edited. It says nothing of "
        "other edits. " + " ".join(dict.fromkeys(_basis(cell, cells) for cell in cells))
    )
    header = ["Run", "Replayed on", "Counted", "Fooled", "By random edits", "Right"]
    return Table("Transfer", header, rows, note, text_columns=2)


def _basis(cell: TransferCell, cells: Sequence[TransferCell]) -> str:
    """Say what counted as fooled, and name the run where runs read one model in different ways."""
    alike = all(each["basis"] == cell["basis"] for each in cells if each["model"] == cell["model"])
    return cell["basis"] if alike else f"For {cell['run']}: {cell['basis']}"


def transfer_section(matrix: Sequence[Sequence[TransferCell]]) -> Section:
    """Show a matrix that has a row for each run, and a column for each model."""
    cells = [cell for row in matrix for cell in row]
    return Section(
        "Transfer between models",
        verdict=_verdict([cell for cell in cells if cell["rows"]]),
        tables=transfer_tables(cells),
        lead_figures=[Figure("transfer", partial(_draw, matrix))],
    )


def _verdict(counted: Sequence[TransferCell]) -> str:
    """Sum up the cells of two different models or, if there are none, all of them."""
    if not counted:
        return "No row could be counted."
    across = [cell for cell in counted if cell["model"] != cell["source"]]
    chosen = across or counted
    rows = sum(cell["rows"] for cell in chosen)
    fooled = sum(cell["transferred"] for cell in chosen) / rows
    by_chance = sum((cell["random_rate"] or 0) * cell["rows"] for cell in chosen) / rows
    return (
        f"Replayed on {'another' if across else 'the same'} model, {percent(fooled)} of the edits "
        f"work. Random edits of the same size work {percent(by_chance)} of the time."
    )


def _draw(matrix: Sequence[Sequence[TransferCell]]) -> Drawing:
    rates = np.array([[cell["transfer_rate"] for cell in row] for row in matrix], dtype=float)
    figure, axis = canvas(1.3 + 0.7 * len(matrix))
    image = axis.imshow(rates, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (down, across), rate in np.ndenumerate(rates):
        cell = matrix[down][across]
        text = f"{percent(cell['transfer_rate'])}\nrandom {percent(cell['random_rate'])}"
        colour = "white" if rate > 0.55 else "black"
        axis.text(across, down, text, ha="center", va="center", color=colour, fontsize=9)
    room = max(10, 64 // len(matrix[0]))
    names = [label(cell["model"].rstrip("/").rpartition("/")[2], room) for cell in matrix[0]]
    axis.set_xticks(range(len(names)), names)
    axis.set_yticks(range(len(matrix)), [label(row[0]["run"]) for row in matrix])
    axis.set(xlabel="replayed on", ylabel="run")
    axis.spines[:].set_visible(False)
    figure.colorbar(image, format=PERCENT)
    caption = (
        "Each cell has the share of a run's edits that fool a model, and that of random edits."
    )
    return Drawing(figure, "The transfer matrix", caption)
