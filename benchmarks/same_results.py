"""Whether two versions of seqfool give the same results, and how their times compare.

Each is a checkout's folder or a git revision. The exit status is 1 if any result differs.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
DIFFERENCES_SHOWN = 5
SLOWER = 1.05
ROUNDING = 1e-5
"""NumPy and PyTorch round single-precision probabilities differently, within this share."""


class Outcome(NamedTuple):
    differences: list[str]
    old: float
    new: float


def source_of(version: str, stack: ExitStack) -> Path:
    if Path(version, "src/seqfool").is_dir():
        return Path(version, "src").resolve()
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    archive = subprocess.run(
        ["git", "archive", version, "src"], cwd=REPOSITORY, stdout=subprocess.PIPE, check=False
    )
    if archive.returncode:
        sys.exit(f"{version} is neither a checkout of seqfool nor a git revision.")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder, "src").resolve()


class Tree:
    """A process that runs the jobs of `spread.py` on one version."""

    def __init__(self, version: str, stack: ExitStack) -> None:
        self.version, source = version, source_of(version, stack)
        process = subprocess.Popen(
            [sys.executable, REPOSITORY / "benchmarks/spread.py"],
            env=os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.process = stack.enter_context(process)
        greeting = self._read()
        if not Path(greeting["source"]).is_relative_to(source):
            sys.exit(f"Python imported {greeting['source']} in place of {version}.")
        self.jobs: list[str] = greeting["jobs"]

    def _read(self) -> dict[str, Any]:
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"The process of {self.version} ended early.")
        return json.loads(line)

    def run(self, job: str) -> dict[str, Any]:
        print(job, file=self.process.stdin, flush=True)
        return self._read()


def differences(old: Any, new: Any, tolerance: float, path: str = "") -> Iterator[str]:
    """Pass over times, and fields that are new in `new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            if name not in new:
                yield f"{path}.{name} is gone"
            elif "seconds" not in name and name != "cost":
                yield from differences(old[name], new[name], tolerance, f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, tolerance, f"{path}[{number}]")
    elif not is_same(old, new, tolerance):
        yield f"{path}: {old!r:.200} became {new!r:.200}"


def is_same(old: Any, new: Any, tolerance: float) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=tolerance) or (math.isnan(old) and math.isnan(new))
    return old == new


def run_both(old: Tree, new: Tree, only: str, tolerance: float) -> dict[str, Outcome]:
    """The trees take turns at each job, so that a busy machine slows both alike."""
    outcomes = {}
    for job in (job for job in old.jobs if only in job):
        before, after = old.run(job), new.run(job)
        found = [
            f"{tree.version} raised {answer['raised']}"
            for tree, answer in ((old, before), (new, after))
            if "raised" in answer
        ] or list(differences(before["record"], after["record"], tolerance))
        outcomes[job] = Outcome(found, before["cpu"], after["cpu"])
    return outcomes or sys.exit(f"No job has {only!r} in its name.")


def report(rounds: list[dict[str, Outcome]]) -> bool:
    """Print the differences and each job's least time. Return whether the results are the same."""
    old_seconds, new_seconds, differing, slower = Counter(), Counter(), 0, []
    for job in rounds[0]:
        if found := max((each[job].differences for each in rounds), key=len):
            differing += 1
            print(f"{job}: {len(found)} differences", *found[:DIFFERENCES_SHOWN], sep="\n    ")
        then, now = min(each[job].old for each in rounds), min(each[job].new for each in rounds)
        if now > SLOWER * then:
            slower.append(f"{then:8.3f}{now:8.3f}{now / then:7.2f}  {job}")
        for group in (job.split()[0], "all"):
            old_seconds[group] += then
            new_seconds[group] += now
    print(f"\n{'CPU seconds':20}{'old':>8}{'new':>8}{'new/old':>10}")
    for group in sorted(old_seconds, key=old_seconds.get):
        then, now = old_seconds[group], new_seconds[group]
        print(f"{group:20}{then:8.1f}{now:8.1f}{now / then:10.2f}")
    print(f"\n{len(slower)} jobs took over {SLOWER} times as long.", *slower, sep="\n")
    print(f"\n{len(rounds[0]) - differing} of {len(rounds[0])} jobs gave the same results.")
    return not differing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?", default=str(REPOSITORY), help="default: this checkout")
    parser.add_argument("--only", default="", help="just the jobs with this in their names")
    parser.add_argument("--tolerance", type=float, default=ROUNDING, help="relative")
    parser.add_argument("--rounds", type=int, default=1, help="time each job this often")
    given, rounds = parser.parse_args(), []
    for _ in range(given.rounds):
        with ExitStack() as resources:  # New processes, so that no round finds warm caches.
            trees = Tree(given.old, resources), Tree(given.new, resources)
            rounds.append(run_both(*trees, given.only, given.tolerance))
    sys.exit(0 if report(rounds) else 1)
