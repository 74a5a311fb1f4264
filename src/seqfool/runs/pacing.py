"""Keeping a job to a time budget."""

import logging
import math
import time
from collections.abc import Generator
from contextlib import closing
from datetime import timedelta

from seqfool.runs.store import Record

log = logging.getLogger("seqfool")

ROWS_BEFORE_AN_ESTIMATE = 3


def deadline_in(minutes: float | None) -> float:
    return time.monotonic() + 60 * (minutes or math.inf)


def seconds_until(deadline: float) -> float:
    return deadline - time.monotonic()


def paced(
    records: Generator[Record, None, None], rows: int, deadline: float
) -> Generator[Record, None, None]:
    """Say how long the rest will take, and stop before a row that would end too late."""
    started = time.monotonic()
    with closing(records):
        for done, record in enumerate(records, 1):
            yield record
            now = time.monotonic()
            a_row = (now - started) / done
            if done == ROWS_BEFORE_AN_ESTIMATE < rows:
                needed, advice = a_row * (rows - done), ""
                if deadline == math.inf:
                    advice = " --minutes sets a time budget."
                elif now + needed > deadline:
                    fitting = done + int(max(deadline - now, 0) / a_row)
                    advice = f" About {fitting} fit in the time given."
                left = timedelta(seconds=round(needed))
                log.info("Estimate: about %s more for all %d rows.%s", left, rows, advice)
            if now + a_row > deadline:
                return
