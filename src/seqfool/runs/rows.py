"""The one loop over rows. Every command's rows go through it, into a store."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Protocol, TypeVar

from seqfool.core.batches import in_batches
from seqfool.core.errors import JobError, describe_error
from seqfool.reporting.progress import Meter
from seqfool.runs.store import Record, Store

log = logging.getLogger("seqfool")


class Numbered(Protocol):
    @property
    def id(self) -> int: ...


Row = TypeVar("Row", bound=Numbered)
Work = Callable[[Iterable[Row]], Generator[Record, None, None]]
"""From rows to their records, in any order. It may stop early."""


def run_rows(
    rows: Iterable[Row],
    work: Work[Row, Record],
    store: Store[Record],
    meter: Meter,
    on_record: Callable[[Record], object] | None = None,
) -> None:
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


def guarded(
    work: Callable[[Sequence[Row]], Sequence[Record]],
    failed: Callable[[Row, str], Record],
    *,
    rows_a_call: int = 1,
    strict: bool = False,
) -> Work[Row, Record]:
    """`work`, a few rows at a time. A row that raises gets the record `failed`, unless `strict`."""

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
