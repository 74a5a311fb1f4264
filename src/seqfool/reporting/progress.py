"""Progress and warnings go to standard error."""

import logging
import sys
import time
from collections.abc import Callable
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 20


def warn(*warnings: str | None) -> None:
    """Log each warning. A check that finds nothing gives None, which is passed over."""
    for warning in filter(None, warnings):
        logging.getLogger("seqfool").warning("%s", warning)


class Meter:
    """A meter shows a live bar on a terminal, and a line now and then in a log."""

    def __init__(
        self, title: str, total: int, shown: bool, status: Callable[[], str] | None = None
    ) -> None:
        """Call `status` for the words beside the bar, whenever `update` is given none."""
        self._status = status
        self.title, self.total, self._shown = title, total, shown and total > 1
        console = Console(stderr=True)
        self._live = self._shown and console.is_terminal
        self._bar = Progress(
            TextColumn(title),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._bar.add_task("", total=total)
        self._first: tuple[float, int] | None = None
        self._printed_at = time.monotonic()

    def __enter__(self) -> "Meter":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_error: object) -> None:
        if self._live:
            self._bar.stop()

    def update(self, done: int, detail: str = "") -> None:
        now = time.monotonic()
        if self._status and not detail:
            detail = self._status()
        # Timed from the first update, so that resumed work does not count as speed.
        if self._first is None:
            self._first = (now, done)
        since, already = self._first
        if done > already:
            left = (now - since) / (done - already) * (self.total - done)
            detail = f"{timedelta(seconds=round(left))} left  {detail}"
        if self._live:
            self._bar.update(self._task, completed=done, description=detail)
        elif now - self._printed_at > SECONDS_BETWEEN_LINES:
            self.say(f"{self.title}: {done}/{self.total}  {detail}")
            self._printed_at = now

    def say(self, line: str) -> None:
        if self._shown:
            print(line, file=sys.stderr, flush=True)
