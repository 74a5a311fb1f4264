"""Whole data sets: two workers against one, and memory against the number of rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DISTILBERT, arguments, header, row, sst2_rows

ATTACK = [sys.executable, "-m", "seqfool", "attack"]


def write_rows(path: Path, texts: list[str]) -> str:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return str(path)


def timed(*commands: list[str]) -> tuple[float, float]:
    """For commands run at once: the seconds in all, and from the first result to the last."""
    started = time.perf_counter()
    processes = [
        subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for each in commands
    ]
    for process in processes:
        process.stdout.readline()
    first_result = time.perf_counter()
    for process in processes:
        process.communicate()
        if process.returncode:
            sys.exit(f"{process.args} failed.")
    return time.perf_counter() - started, time.perf_counter() - first_result


def workers(data: Path, folder: Path, rows: int | None) -> None:
    half = [each["text"] for each in sst2_rows(data)[: (rows or 160) // 2]]
    command = [*ATTACK, DISTILBERT, "--effort", "low", "--threads", "1", "--json", "--input"]
    # The same rows twice, so that two independent processes have equal work.
    once, twice = (
        write_rows(folder / "once.jsonl", half),
        write_rows(folder / "twice.jsonl", half * 2),
    )
    times = {
        "One process": timed([*command, twice]),
        "Two independent processes": timed([*command, once], [*command, once]),
        "`--workers 2`": timed([*command, twice, "--workers", "2"]),
    }
    header("Set-up", "Seconds", "Speed", "Seconds after start-up", "Speed after start-up")
    one = times["One process"]
    for name, (whole, steady) in times.items():
        row(
            name, f"{whole:.0f}", f"{one[0] / whole:.2f}", f"{steady:.0f}", f"{one[1] / steady:.2f}"
        )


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
