"""Measure what bfloat16 training and gradient checkpointing save, as ratios in one run."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from common import DISTILBERT, arguments, book_sentences, header, row
from hardening import AIMED, training_rows

import seqfool
from seqfool.training import trainer

AIMED_STEPS = 8


def bfloat16(data: Path) -> None:
    """Time the same steps of `harden --method aimed` on DistilBERT. The first warms up."""
    if not trainer.has_fast_bfloat16(torch.device("cpu")):
        print("This processor has no bfloat16.")
        return
    model, rows = seqfool.load(DISTILBERT), training_rows("distilbert", "aimed", data)[:2000]
    take_step, spent = trainer._take_step, {True: 0.0, False: 0.0}

    def timed(job: trainer.Job, optimizers: list[torch.optim.Optimizer], step: int) -> float:
        started = time.process_time()
        loss = take_step(job, optimizers, step)
        spent[is_on] += (time.process_time() - started) * (step > 0)
        return loss

    for is_on in spent:
        with (
            TemporaryDirectory() as out,
            patch.object(trainer, "_take_step", timed),
            patch.object(trainer, "has_fast_bfloat16", return_value=is_on),
        ):
            seqfool.harden(model, rows, out=out, audit_rows=0, **AIMED | {"steps": AIMED_STEPS})
    header("Shortcut", "Speed")
    row("bfloat16 training", f"{spent[False] / spent[True]:.2f}")


GRADIENT_MEMORY = """
import sys, seqfool
from seqfool.models.backends.bundled.corrector import CorrectedText
from versus.serving import peak_megabytes
if sys.argv[1] == "off":
    CorrectedText.is_long = False
seqfool.attack("spell-lstm", sys.stdin.read(), position=1, method="deepfool", max_queries=2)
print(round(peak_megabytes()))
"""


def checkpointing(data: Path) -> None:
    header("Gradient checkpointing", "Peak MB")
    text = " ".join(book_sentences(data)[100:])[:20_000].encode()
    for setting in ("on", "off"):
        command, here = [sys.executable, "-c", GRADIENT_MEMORY, setting], Path(__file__).parent
        done = subprocess.run(command, cwd=here, input=text, capture_output=True, check=True)
        row(setting, int(done.stdout))


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (bfloat16, checkpointing)}
    given = arguments(__doc__, list(PARTS))
    for part in given.parts:
        PARTS[part](given.data)
