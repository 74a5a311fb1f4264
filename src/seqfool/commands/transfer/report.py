"""How often a run's edits fool another model, beside random edits.

Transfer between models, as a table and as a page.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NotRequired, TypedDict

from seqfool.core.utils import percent
from seqfool.metrics.gate import NOT_TESTED, counting, least_share
from seqfool.metrics.statistics import Interval, rate, wilson_interval
from seqfool.reporting.examples import Section
from seqfool.reporting.wording import BRACKETS, Table, with_interval


class Replay(TypedDict):
    """One success of a run, replayed on one model."""

    format_version: int
    id: int
    error: str | None
    output: str | None
    counted: bool
    """False if the model fails on the clean text, which says nothing about the edit."""
    fooled: bool
    by_chance: float
    """The share of random edits of the same size that fool it."""
    objection: NotRequired[str | None]
    """Why a row that was not fooled still cannot help to pass a gate."""
    miss: NotRequired[str]
    """Why a gate counts the clean number or text as wrong."""


class TransferCell(TypedDict):
    """One run on one model. The fields are described in docs/judging.md."""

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


def summarise_replays(
    replays: Iterable[Replay],
    fail_under: float | None,
    *,
    run: str,
    source: str,
    model: str,
    basis: str,
    objection: str | None = None,
) -> TransferCell:
    """An `objection` fails a gate whatever the replays show."""
    successes = rows = errors = 0
    by_chance, fooled, objections, miss = 0.0, [], [], ""
    for replay in replays:
        successes += 1
        if replay["error"]:
            errors += 1
        elif fail_under is not None and "miss" in replay:
            miss = f". {replay['miss'].rstrip('.')}"
        elif replay["counted"]:
            rows += 1
            by_chance += replay["by_chance"]
            if replay["fooled"]:
                fooled.append(replay["id"])
            elif replay.get("objection"):
                objections.append(replay["objection"])
    withstood, wrong, failure = rows - len(fooled), successes - rows - errors, None
    if fail_under is not None:
        share, least = f"the share of {run} that {model} withstands", least_share(fail_under)
        if objection:
            failure = objection
        elif (rows or wrong) and withstood / successes < least:
            against = counting(wrong=wrong, errors=errors)
            failure = f"{share} is {withstood / successes:.3f}{against}{miss}"
        elif not rows:
            failure = NOT_TESTED
        elif (sure := (withstood - len(objections)) / successes) < least:
            failure = f"{share} may be as low as {sure:.3f}, since {objections[0]}"
    return TransferCell(
        run=run,
        source=source,
        model=model,
        basis=basis,
        successes=successes,
        rows=rows,
        wrong=wrong,
        errors=errors,
        transferred=len(fooled),
        transfer_rate=rate(len(fooled), rows),
        transfer_interval=wilson_interval(len(fooled), rows),
        random_rate=rate(by_chance, rows),
        # A row's draws are alike, so they count as one trial.
        random_interval=wilson_interval(round(by_chance), rows),
        accuracy=rate(withstood, rows + wrong),
        transferred_ids=fooled,
        passed=None if fail_under is None else failure is None,
        failure=failure,
    )


class Overall(NamedTuple):
    fooled: float
    by_chance: float
    is_across_models: bool


def overall_transfer(cells: Sequence[TransferCell]) -> Overall | None:
    """Over the cells of two different models or, if there are none, over all."""
    counted = [cell for cell in cells if cell["rows"]]
    across = [cell for cell in counted if cell["model"] != cell["source"]]
    chosen = across or counted
    if not chosen:
        return None
    rows = sum(cell["rows"] for cell in chosen)
    return Overall(
        sum(cell["transferred"] for cell in chosen) / rows,
        sum((cell["random_rate"] or 0) * cell["rows"] for cell in chosen) / rows,
        bool(across),
    )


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
