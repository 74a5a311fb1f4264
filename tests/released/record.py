"""Record the fixtures of version 0.1.0, given a checkout of commit c08d80f:

    PYTHONPATH=CHECKOUT/src:tests python -m released.record

It reaches into that version's internals, and refuses to write over fixtures that exist.
"""

import dataclasses
import inspect
import json
import math
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_pre_hook

import seqfool
from released import jobs, surface
from released.jobs import FIXTURES


def record_surface(scratch):
    from seqfool.core.settings import Settings

    from seqfool.runs import certification, compute

    public = {name: getattr(seqfool, name) for name in seqfool.__all__}
    functions = {name: each for name, each in public.items() if inspect.isfunction(each)}
    functions |= {name: public[name] for name in surface.RECORD_CLASSES}
    of_attack = dataclasses.fields(Settings) + dataclasses.fields(compute.Compute)
    of_certify = [*certification._OF_BOTH, *certification._OF_DELETION, *certification._OF_EXACT]
    described = {
        "names": seqfool.__all__,
        "parameters": {name: surface.parameters(each) for name, each in functions.items()},
        "options": {"attack": [each.name for each in of_attack], "certify": of_certify},
        "attributes": {
            name: {a: callable(getattr(each, a)) for a in dir(each) if not a.startswith("_")}
            for name, each in surface.instances().items()
        },
        "commands": surface.commands(),
        "fields": {
            name: sorted(path for path in surface.fields(record) if "versions." not in path)
            for name, record in surface.records(scratch).items()
        },
    }
    lines = (
        f'"{part}": ' + json.dumps(content).replace("}}, ", "}},\n").replace("], ", "],\n")
        for part, content in described.items()
    )
    (FIXTURES / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def cut_short(search, torn=False):
    """Leave a run as if it had been killed half-way."""
    lines = (search / "results.jsonl").read_bytes().splitlines(keepends=True)
    half = len(lines) // 2
    for file in search.iterdir():
        if file.name != "run.json":
            file.unlink()
    torn_line = lines[half][:60] if torn else b""
    (search / "results.jsonl").write_bytes(b"".join(lines[:half]) + torn_line)


def interrupt(job, out):
    """Stop a training job half-way, with a checkpoint of each step before."""
    from seqfool.training import trainer

    trainer.SECONDS_BETWEEN_CHECKPOINTS, trainer.MOST_TIME_ON_CHECKPOINTS = 0, math.inf
    steps = []

    def count(*_):
        if len(steps) == jobs.STEPS // 2:
            raise KeyboardInterrupt
        steps.append(1)

    with register_optimizer_step_pre_hook(count), suppress(KeyboardInterrupt):
        job(out)


def record_folders(scratch):
    for job in (
        jobs.run,
        jobs.function_run,
        jobs.text_function_run,
        jobs.defended_run,
        jobs.smoothed_run,
        jobs.audit,
    ):
        job(scratch / job.__name__)
        cut_short(scratch / job.__name__, torn=job in (jobs.run, jobs.function_run))
    exact = scratch / "exact_certificates"
    jobs.exact_certificates(exact)
    shutil.copytree(exact, scratch / "finished_exact_certificates")
    cut_short(exact / "search")
    for file in exact.iterdir():
        if file.is_file():
            file.unlink()
    jobs.deletion_certificates(scratch / "deletion_certificates")
    jobs.function_run(scratch / "source")
    jobs.transfer(scratch / "transfer")
    interrupt(jobs.training, scratch / "training")
    interrupt(jobs.hardening, scratch / "hardening")
    # One archive keeps the torn lines and the pages byte for byte, and the checkpoints small.
    shutil.make_archive(str(FIXTURES / "folders"), "xztar", scratch, owner="root", group="root")


if __name__ == "__main__":
    FIXTURES.mkdir()
    for record in (record_surface, record_folders):
        with tempfile.TemporaryDirectory() as scratch:
            record(Path(scratch))
