"""What seqfool's shortcuts save, and how its time and memory grow. All as ratios within one run."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from common import (
    DISTILBERT,
    DISTILGPT2,
    arguments,
    book_sentences,
    caption_contexts,
    header,
    row,
    short_sentences,
    treebank_contexts,
)
from versus.plain import Plain

import seqfool
from seqfool.core.inputs import Input
from seqfool.edits.space import EditSpace
from seqfool.models.backends.tensors import pad
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan
from seqfool.tasks.screens import AwayFromAnswer

BATCH = 64


def seconds(function: Callable[..., Any], *given: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*given, **options)
    return time.perf_counter() - started, result


def in_batches(predict: Callable[[list[str]], Any], texts: Sequence[str]) -> None:
    for at in range(0, len(texts), BATCH):
        predict(list(texts[at : at + BATCH]))


def plain_prediction(name: str, model: Any) -> Callable[[list[str]], Any]:
    """The network as its authors would call it: no cache, no screen, padded to the longest."""
    if name == DISTILGPT2:
        plain = Plain("distilgpt2")
        return lambda texts: plain.model(
            **plain.tokenizer(texts, padding=True, return_tensors="pt")
        )

    def encoded(texts: list[str]) -> list[Any]:
        return model.encode([Input.of(text) for text in texts])

    if name == "ptb-lstm":
        return lambda texts: model.network(pad(encoded(texts), 0, model.device)[0])[0][
            :, -1
        ].argmax(1)
    if name == DISTILBERT:
        return Plain("distilbert")
    return lambda texts: model.predict([Input.of(text) for text in texts])


def sweep(model: Any, text: str, **options: Any) -> seqfool.Result:
    """An exhaustive search whose goal is never confirmed, so that it cannot stop early."""
    suspects = AwayFromAnswer.suspects
    with patch.object(AwayFromAnswer, "suspects", lambda *given: suspects(*given) & False):
        return seqfool.attack(model, text, method="exhaustive", **options)[0]


def exhaustive(data: Path) -> None:
    """For distilgpt2, one plain pass gives only a first token, so `generate` is timed as well."""
    header("Model", "Strings", "Plain, s", "Exhaustive, s", "Speed", "Speed against generate")
    for name, texts, options in (
        (DISTILGPT2, caption_contexts(data, 6)[::2], {"alphabet": "keyboard"}),
        ("spell-lstm", short_sentences(data, 3), {}),
        (
            "ptb-lstm",
            treebank_contexts(data, 3),
            {"vocabulary": seqfool.load("ptb-lstm").words[:500]},
        ),
    ):
        model = seqfool.load(name, device="cpu")
        predict, totals = plain_prediction(name, model), [0, 0.0, 0.0, 0.0]
        generate = Plain("distilgpt2") if name == DISTILGPT2 else None
        sweep(model, texts[0], max_queries=8, **options)
        rules = make_plan(picked(SearchOptions, options), model).rules
        for text in texts:
            space = EditSpace(model, Input.of(text), rules)
            strings = list(dict.fromkeys(each.input.text for each in space.at_distance(1)))
            totals[0] += len(strings)
            totals[1] += seconds(in_batches, predict, strings)[0]
            totals[2] += seconds(sweep, model, text, **options)[0]
            totals[3] += seconds(in_batches, generate, strings)[0] if generate else 0
        count, plain, ours, generating = totals
        speeds = (f"{other / ours:.1f}" if other else "" for other in (plain, generating))
        row(name, count, f"{plain:.1f}", f"{ours:.1f}", *speeds)


def length(data: Path) -> None:
    header("Model", "Words", "The model's cost a string grows", "Time a pass grows")
    words = " ".join(islice(book_sentences(data), 100, 200)).split()
    for name in (DISTILBERT, DISTILGPT2, "spell-lstm", "ptb-lstm"):
        model = seqfool.load(name, device="cpu")
        predict, own, ours = plain_prediction(name, model), [], []
        seqfool.attack(model, "warm up", max_queries=4)
        for count in (15, 150):
            texts = [" ".join(words[at : at + count]) for at in range(0, 600, 150)]
            own.append(min(seconds(predict, texts)[0] for _ in range(2)))
            results = seqfool.attack(model, texts[:3], max_queries=24)
            ours.append(
                sum(r.seconds for r in results) / sum(r.queries + 2 * r.gradients for r in results)
            )
        row(name, "15 to 150", f"{own[1] / own[0]:.1f}", f"{ours[1] / ours[0]:.1f}")


SWEEP_MEMORY = """
import sys, seqfool
from versus.serving import peak_megabytes
model = seqfool.from_function(lambda texts: [[0, 1]] * len(texts))
budget = {"max_edits": 2, "max_queries": int(sys.argv[1])}
seqfool.attack(model, "a short line of text to edit", method="exhaustive", **budget)
print(round(peak_megabytes()))
"""


def memory(_data: Path) -> None:
    header("Candidates scored", "Peak MB")
    for count in (5_000, 125_000, 500_000):
        command = [sys.executable, "-c", SWEEP_MEMORY, str(count)]
        done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
        row(count, int(done.stdout))


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (exhaustive, length, memory)}
    given = arguments(__doc__, list(PARTS))
    torch.set_grad_enabled(False)
    for part in given.parts:
        PARTS[part](given.data)
