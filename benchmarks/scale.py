"""Whole data sets: two workers against one, and memory against the number of rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DISTILBERT, arguments, header, row

import seqfool

ATTACK = [sys.executable, "-m", "seqfool", "attack"]
ROWS_FOR_WORKERS = 520
"""Enough for five minutes."""


def write_rows(path: Path, texts: list[str]) -> str:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(path)


def timed(*commands: list[str]) -> float:
    """The seconds until all of them have ended, when they are run at once."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for process in [subprocess.Popen(each, **quiet) for each in commands]:
        if process.wait():
            sys.exit(f"{process.args} failed.")
    return time.perf_counter() - started


def workers(data: Path, folder: Path, rows: int | None) -> None:
    texts = [each.text for each in seqfool.read(data / "sst2/dev.tsv")]
    half = texts[: (rows or ROWS_FOR_WORKERS) // 2]
    command = [*ATTACK, DISTILBERT, "--threads", "1", "--json", "--input"]
    # The same rows twice, so that two independent processes have equal work.
    once, twice = (
        write_rows(folder / "once.jsonl", half),
        write_rows(folder / "twice.jsonl", half * 2),
    )
    independent = timed([*command, once], [*command, once])
    together = timed([*command, twice, "--workers", "2"])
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
