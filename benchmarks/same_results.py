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
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
DIFFERENCES_SHOWN = 5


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
    """Pass over times, an audit's advice, which runs against a clock, and fields new in `new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            if name not in new:
                yield f"{path}.{name} is gone"
            elif "seconds" not in name and name != "advice":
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


def compare(old: Tree, new: Tree, only: str, tolerance: float) -> bool:
    """The trees take turns at each job, so that a busy machine slows both alike."""
    jobs = [job for job in old.jobs if only in job]
    if not jobs:
        sys.exit(f"No job has {only!r} in its name.")
    old_seconds, new_seconds, differing = Counter(), Counter(), 0
    for job in jobs:
        before, after = old.run(job), new.run(job)
        found = [
            f"{tree.version} raised {answer['raised']}"
            for tree, answer in ((old, before), (new, after))
            if "raised" in answer
        ] or list(differences(before["record"], after["record"], tolerance))
        if found:
            differing += 1
            print(f"{job}: {len(found)} differences", *found[:DIFFERENCES_SHOWN], sep="\n    ")
        for group in (job.split()[0], "all"):
            old_seconds[group] += before["cpu"]
            new_seconds[group] += after["cpu"]
    print(f"\n{'CPU seconds':20}{'old':>8}{'new':>8}{'new/old':>10}")
    for group in sorted(old_seconds, key=old_seconds.get):
        then, now = old_seconds[group], new_seconds[group]
        print(f"{group:20}{then:8.1f}{now:8.1f}{now / then:10.2f}")
    print(f"\n{len(jobs) - differing} of {len(jobs)} jobs gave the same results.")
    return not differing


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?", default=str(REPOSITORY), help="default: this checkout")
    parser.add_argument("--only", default="", help="just the jobs with this in their names")
    parser.add_argument("--tolerance", type=float, default=0, help="relative, for real numbers")
    given = parser.parse_args()
    with ExitStack() as resources:
        trees = Tree(given.old, resources), Tree(given.new, resources)
        same = compare(*trees, given.only, given.tolerance)
    sys.exit(0 if same else 1)
