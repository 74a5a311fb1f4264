"""Each tool runs in a process of its own, and attacks one row for each line that it is sent."""

import json
import resource
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

Attack = Callable[[str, Any], tuple[str | None, int]]
"""From a text and its clean answer to the adversarial text, if any, and the queries spent."""


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, ru_maxrss starts from the size of the parent process.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def serve(attack_named: Callable[[str], Attack]) -> None:
    for line in sys.stdin:
        job = json.loads(line)
        with redirect_stdout(sys.stderr):
            attack = attack_named(job["attack"])
            started = time.perf_counter()
            adversarial, queries = attack(job["text"], job["clean"])
            seconds = time.perf_counter() - started
        answer = {"adversarial": adversarial, "queries": queries, "seconds": seconds}
        print(json.dumps(answer | {"megabytes": peak_megabytes()}), flush=True)
