"""Each tool runs in a process of its own, and attacks one row for each line that it is sent."""

import json
import resource
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

Attack = Callable[..., tuple[str | None, int]]
"""From a row to the adversarial text, if any, and the queries spent.

A row is a text and its clean answer. In a contest of synonyms, seqfool is also sent the offers.
"""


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
                answer = _timed(attack_named(job["attack"]), job["row"])
        print(json.dumps(answer), flush=True)


def _timed(attack: Attack, row: list[Any]) -> dict[str, Any]:
    started, cpu_started = time.perf_counter(), time.process_time()
    adversarial, queries = attack(*row)
    return {
        "adversarial": adversarial,
        "queries": queries,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
        "megabytes": peak_megabytes(),
    }
