"""Whole data sets: two workers against one, and memory against the number of rows."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DISTILBERT, arguments, header, row

import seqfool

ATTACK = [sys.executable, "-m", "seqfool", "attack", "--alphabet", "letters"]
ROWS_FOR_WORKERS = 520
"""Enough for five minutes."""
SECONDS_A_TURN = 5


def write_rows(path: Path, texts: list[str]) -> str:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(path)


class SetUp:
    """Commands that run at once, but only in their turns, so that noise slows all set-ups alike."""

    def __init__(self, *commands: list[str]) -> None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes = [subprocess.Popen(c, start_new_session=True, **quiet) for c in commands]
        self.seconds = 0.0
        self.send(signal.SIGSTOP)

    def unfinished(self) -> list[subprocess.Popen]:
        return [process for process in self.processes if process.poll() is None]

    def send(self, number: int) -> None:
        for process in self.unfinished():
            os.killpg(process.pid, number)

    def take_a_turn(self) -> None:
        started = time.perf_counter()
        self.send(signal.SIGCONT)
        while self.unfinished() and time.perf_counter() - started < SECONDS_A_TURN:
            time.sleep(0.1)
        self.send(signal.SIGSTOP)
        self.seconds += time.perf_counter() - started


def timed(*set_ups: SetUp) -> list[float]:
    try:
        while waiting := [each for each in set_ups if each.unfinished()]:
            for each in waiting:
                each.take_a_turn()
    finally:
        for each in set_ups:
            each.send(signal.SIGKILL)
    for process in (process for each in set_ups for process in each.processes):
        if process.returncode:
            sys.exit(f"{process.args} failed.")
    return [each.seconds for each in set_ups]


def workers(data: Path, folder: Path, rows: int | None) -> None:
    texts = [each.text for each in seqfool.read(data / "sst2/dev.tsv")]
    half = texts[: (rows or ROWS_FOR_WORKERS) // 2]
    command = [*ATTACK, DISTILBERT, "--threads", "1", "--json", "--input"]
    # The same rows twice, so that two independent processes have equal work.
    once, twice = (
        write_rows(folder / "once.jsonl", half),
        write_rows(folder / "twice.jsonl", half * 2),
    )
    independent, together = timed(
        SetUp([*command, once], [*command, once]), SetUp([*command, twice, "--workers", "2"])
    )
    header("Two independent processes", "`--workers 2`", "Speed against theirs")
    row(f"{independent:.0f} s", f"{together:.0f} s", f"{independent / together:.0%}")


def constant(texts: list[str]) -> list[list[float]]:
    """A model that costs nothing, so that only seqfool's own memory and time show."""
    return [[0.0, 1.0]] * len(texts)


def memory(_data: Path, folder: Path, _rows: int | None) -> None:
    header("Rows", "Peak MB", "Seconds")
    for count in (10_000, 100_000):
        path = write_rows(folder / "rows.jsonl", [f"row {n}" for n in range(count)])
        options = ["--method", "random", "--max-queries", "1", "--position", "0", "--threads", "1"]
        command = [
            *ATTACK,
            "scale:constant",
            "--input",
            path,
            *options,
            "--out",
            folder / str(count),
        ]
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=Path(__file__).parent, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed.")
        row(count, usage.ru_maxrss // 1000, f"{time.perf_counter() - started:.0f}")


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (workers, memory)}
    given = arguments(__doc__, list(PARTS))
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            PARTS[part](given.data, Path(scratch), given.rows)
