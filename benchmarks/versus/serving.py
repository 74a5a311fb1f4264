"""Each tool runs in a process of its own, and attacks some rows for each line that it is sent."""

import json
import resource
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple


class Found(NamedTuple):
    adversarial: str | None
    queries: int
    seconds: float


Attack = Callable[[list[list[Any]]], list[Found]]
"""A row is a text and its clean answer. In a contest of synonyms, seqfool also gets the offers."""


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, ru_maxrss starts from the size of the parent process.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def serve(
    attack_named: Callable[[str], Attack], offers: Callable[[str], Any] | None = None
) -> None:
    for line in sys.stdin:
        job = json.loads(line)
        with redirect_stdout(sys.stderr):
            if offers and "offers_for" in job:
                answer = {"offers": offers(job["offers_for"])}
            else:
                answer = {"records": _timed(attack_named(job["attack"]), job["rows"])}
        print(json.dumps(answer), flush=True)


def _timed(attack: Attack, rows: list[list[Any]]) -> list[dict[str, Any]]:
    """The whole call is timed, and its time is shared out as the tool says that it was spent."""
    started, cpu_started = time.perf_counter(), time.process_time()
    found = attack(rows)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    stated = sum(each.seconds for each in found)
    return [
        each._asdict()
        | {
            "seconds": seconds * each.seconds / stated,
            "cpu_seconds": cpu_seconds * each.seconds / stated,
            "megabytes": peak_megabytes(),
        }
        for each in found
    ]
