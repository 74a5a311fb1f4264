"""Every command takes its rows through this one loop, which can be resumed.

A command supplies the work for a row. `resume` opens the command's store, and checks that what it
holds is still true. `run_rows` then does the other rows.
"""

import logging
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, TypeVar

from seqfool.core.capabilities import REMOTE_NOISE, Runtime
from seqfool.core.errors import InputError, JobError, describe_error
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import Likely
from seqfool.core.utils import counted, in_batches
from seqfool.reporting.progress import Meter
from seqfool.runs.store import DICTS, Codec, Record, Store
from seqfool.search.verifier import reply_unless_crashed

log = logging.getLogger("seqfool")


class Numbered(Protocol):
    @property
    def id(self) -> int: ...


Row = TypeVar("Row", bound=Numbered)
Work = Callable[[Iterable[Row]], Generator[Record, None, None]]
"""The work yields the records of some rows, in any order. It may stop early."""

ROWS_CHECKED, PAID_ROWS_CHECKED = 32, 4
SMALLEST_SLACK = 0.01
"""A probability may differ by this much, or by the model's own noise, as on another device."""


def run_rows(
    rows: Iterable[Row],
    work: Work[Row, Record],
    store: Store[Record],
    meter: Meter,
    on_record: Callable[[Record], object] | None = None,
) -> Store[Record]:
    """Do the rows that `store` lacks or holds in error, and store each record as it comes.

    `on_record` gets every record, the stored ones too, in the order of `rows`.
    """
    if store.count:
        retrying = f" Trying {len(store.to_retry)} again." if store.to_retry else ""
        log.info("Resuming: %d of %d rows are done.%s", store.done, meter.total, retrying)
    order: deque[int] = deque()

    def pass_on() -> None:
        while on_record and order and store.is_done(order[0]):
            on_record(store.get(order.popleft()))

    def waiting() -> Iterator[Row]:
        for row in rows:
            if on_record:
                order.append(row.id)
            if store.is_done(row.id):
                pass_on()
            else:
                yield row

    remaining = waiting()
    with meter:
        meter.update(store.done)
        # Starting the work may start a cluster, which a finished job does not need.
        if (first := next(remaining, None)) is not None:
            with closing(work(chain([first], remaining))) as records:
                for record in records:
                    store.append(record)
                    pass_on()
                    meter.update(store.done)
    store.tidy()
    return store


def guarded(
    work: Callable[[Sequence[Row]], Sequence[Record]],
    failed: Callable[[Row, str], Record],
    *,
    rows_a_call: int = 1,
    strict: bool = False,
) -> Work[Row, Record]:
    """Call `work` on batches. A row that raises gets the record `failed`, unless `strict`."""

    def records_of(batch: Sequence[Row]) -> Sequence[Record]:
        try:
            return work(batch)
        except Exception as error:
            if strict or isinstance(error, JobError):
                raise
            if len(batch) == 1:
                return [failed(batch[0], describe_error(error))]
        return [record for row in batch for record in records_of([row])]

    def guarded_work(rows: Iterable[Row]) -> Generator[Record, None, None]:
        for batch in in_batches(rows, rows_a_call):
            yield from records_of(batch)

    return guarded_work


def report_errors(store: Store[Any], verb: str, remedy: str = "") -> int:
    """Warn that the rows in error are left out, and count them. Raise if all are in error."""
    problems = [f"Row {each['id']}: {each['error']}" for each in store if each["error"]]
    if problems and len(problems) == store.count:
        raise InputError(f"No row can be {verb}. {problems[0]}{remedy}")
    if problems:
        log.warning("Left out %d of %d rows. %s", len(problems), store.count, problems[0])
    return len(problems)


def resume(
    path: Path | None,
    rows: int,
    reproduces: Callable[[Record], bool],
    *,
    codec: Codec[Record] = DICTS,
    rows_checked: int = ROWS_CHECKED,
) -> Store[Record]:
    """Open a store for writing, and refuse it unless a sample of its records comes out the same."""
    store = Store.for_writing(codec, rows, path)
    require_reproduced(store, reproduces, spread(store.numbers_done(), rows_checked))
    return store


def spread(numbers: Sequence[int], most: int) -> Sequence[int]:
    """Return at most `most` of `numbers`, evenly spaced."""
    return numbers[:: math.ceil(len(numbers) / most)] if numbers and most else []


def rows_to_check(model: Model, same_model: bool = False) -> int:
    """Return how many stored rows are asked again. Where they are paid for, few are."""
    if not Runtime.of(model).is_remote:
        return ROWS_CHECKED
    return 0 if same_model else PAID_ROWS_CHECKED


def require_reproduced(
    store: Store[Record], reproduces: Callable[[Record], bool], numbers: Iterable[int]
) -> None:
    for number in numbers:
        if not reproduces(store.get(number)):
            raise InputError(
                f"The model now answers row {number} otherwise than {store.path} says, so the "
                "stored rows no longer hold. It, or seqfool, has changed: choose another --out."
            )


def prove_again(store: Store[Record], is_proof: Callable[[Record], object]) -> None:
    """Redo the proofs of a model that may have changed unseen. Each stays until it is redone."""
    if proofs := store.numbers_done(is_proof):
        warn_of_stored_proofs(len(proofs))
        store.to_retry.update(proofs)


def warn_of_stored_proofs(count: int, are_repeated: bool = True) -> None:
    log.warning(
        "%s %s, since no fingerprint shows that the model is the same. If it has not "
        "changed since this folder was begun, give --same-model to keep the proofs.",
        "Repeating" if are_repeated else "Not counting",
        counted(count, "stored proof"),
    )


def answers_as_before(
    model: Model, strings: Input, output: str | None, top: list[Likely] | None = None
) -> bool:
    """Tell whether the model still gives `output` or, if that is None, still crashes."""
    reply = reply_unless_crashed(model, strings)
    if reply is None or output is None:
        return reply is None and output is None
    if not (top and reply.top and top[0]["answer"] == output):
        return model.task.is_same_output(reply.output, output)
    # A near-tie may fall the other way.
    slack = max(
        REMOTE_NOISE if Runtime.of(model).is_remote else SMALLEST_SLACK, Runtime.of(model).tolerance
    )
    now = next((each["probability"] for each in reply.top if each["answer"] == output), -1.0)
    return abs(now - top[0]["probability"]) <= slack and reply.top[0]["probability"] - now <= slack
