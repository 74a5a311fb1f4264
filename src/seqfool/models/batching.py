"""Run a model over many rows in batches of bounded memory."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from seqfool.core.capabilities import Runtime
from seqfool.core.errors import SeqfoolError, is_out_of_memory
from seqfool.core.model import Model

Row = TypeVar("Row")
Out = TypeVar("Out")

TOKENS_A_ROW = 24
"""A batch holds at most `batch_size` times this many tokens, so long rows go few at a time."""


def run_in_batches(
    model: Model,
    rows: Sequence[Row],
    run: Callable[[list[Row]], Sequence[Out]],
    length: Callable[[Row], int],
    group: Callable[[Row], Hashable] = lambda _: None,
) -> list[Out]:
    """Call `run` on rows of like length and equal `group`, and keep the rows' order.

    Running out of memory halves the model's batch size, for this batch and all later ones.
    """
    lengths = [length(row) for row in rows]
    groups: dict[Hashable, list[int]] = {}
    for number in sorted(range(len(rows)), key=lengths.__getitem__):
        groups.setdefault(group(rows[number]), []).append(number)
    results: dict[int, Out] = {}
    while groups:
        _, waiting = groups.popitem()
        while waiting:
            size = _rows_that_fit(model, [lengths[n] for n in waiting[: model.batch_size]])
            batch = waiting[:size]
            try:
                results.update(zip(batch, run([rows[number] for number in batch]), strict=True))
                waiting = waiting[len(batch) :]
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise SeqfoolError(
                        "Out of memory on a single row. Use shorter text or another --device."
                    ) from error
                model.batch_size = max(1, min(model.batch_size, 2 * len(batch) - 1) // 2)
    return [results[number] for number in range(len(rows))]


def _rows_that_fit(model: Model, ascending_lengths: Sequence[int]) -> int:
    # On a CPU padding costs as much as text; a GPU would rather have one large batch.
    is_on_cpu = str(Runtime.of(model).device).startswith("cpu")
    longest = 1.2 * ascending_lengths[0] + 3 if is_on_cpu else float("inf")
    for count, length in enumerate(ascending_lengths):
        if count and (length > longest or (count + 1) * length > model.batch_size * TOKENS_A_ROW):
            return count
    return len(ascending_lengths)


def settle_near_ties(
    rows: Sequence[Row], run: Callable[[Sequence[Row]], list[tuple[Out, float]]], tolerance: float
) -> list[Out]:
    """Answer each row, and run a near-tie again alone, since batching could have tipped it.

    `run` gives an answer and its smallest margin for each row.
    """
    return [
        run([row])[0][0] if margin < tolerance and len(rows) > 1 else answer
        for row, (answer, margin) in zip(rows, run(rows), strict=True)
    ]


def answer_in_batches(
    model: Model,
    rows: Sequence[Row],
    run: Callable[[list[Row]], Sequence[tuple[Out, float]]],
    length: Callable[[Row], int],
    group: Callable[[Row], Hashable] = lambda _: None,
) -> list[Out]:
    """Answer as `settle_near_ties` does, in the batches of `run_in_batches`."""
    return settle_near_ties(
        rows,
        lambda some: run_in_batches(model, some, run, length, group),
        Runtime.of(model).tolerance,
    )
