"""Measure what seqfool's shortcuts save, and how its time and memory grow, as ratios in one run."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from string import ascii_lowercase
from typing import Any
from unittest.mock import patch

import spread
import torch
from common import (
    DISTILBERT,
    DISTILGPT2,
    T5,
    T5_PREFIX,
    arguments,
    book_sentences,
    caption_contexts,
    captions,
    header,
    long_reviews,
    row,
    short_sentences,
    sst2_rows,
    treebank_contexts,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from versus.plain import Plain

import seqfool
from seqfool.core.goal import AwayFromAnswer
from seqfool.core.inputs import Input
from seqfool.defences import wrapper
from seqfool.edits.space import EditSpace
from seqfool.models.backends.bundled import corrector, word_models
from seqfool.models.backends.tensors import pad
from seqfool.models.speed import kernels, prefix_cache, splicing
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan

BATCH = 64

ROUNDS = 2

Case = tuple[str, str, Callable[[], Any], Any]
"""It holds a shortcut, its job's name, the job, and a patch that turns the shortcut off."""


def seconds(function: Callable[..., Any], *given: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*given, **options)
    return time.perf_counter() - started, result


def in_batches(predict: Callable[[list[str]], Any], texts: Sequence[str]) -> None:
    for at in range(0, len(texts), BATCH):
        predict(list(texts[at : at + BATCH]))


def plain_prediction(name: str, model: Any) -> Callable[[list[str]], Any]:
    """Call the network as its authors would: no cache, no screen, and padded to the longest."""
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
    """Run an exhaustive search whose goal is never confirmed, so that it cannot stop early."""
    suspects = AwayFromAnswer.suspects
    with patch.object(AwayFromAnswer, "suspects", lambda *given: suspects(*given) & False):
        return seqfool.attack(model, text, method="exhaustive", **options)[0]


def rating(model: Any, text: str, count: int) -> Callable[[], Any]:
    """Return a job that rates the clean answer on `count` random substitutions."""
    random, answer = Random(0), model.reply(Input.of(text)).answer
    places = [random.randrange(len(text)) for _ in range(count)]
    typos = [Input.of(text[:at] + random.choice(ascii_lowercase) + text[at + 1 :]) for at in places]
    return partial(model.rate, typos, [answer] * count)


def refuted(model: Any, shortcut: str) -> Any:
    return patch.object(model.shortcuts, "refuted", {shortcut})


def classifier_cases(data: Path) -> Iterator[Case]:
    model = seqfool.load(DISTILBERT, device="cpu")
    short = [each["text"] for each in sst2_rows(data)[:4]]
    long = [each["text"] for each in long_reviews(data)[:2]]
    attack = partial(seqfool.attack, model)
    off = patch.object(kernels, "exact_kernel", lambda: None)
    yield "oneDNN", "DistilBERT, 64 typos", rating(model, short[0], 64), off
    off = patch.object(type(model), "bfloat16_copy", None)
    yield "bfloat16 copy", "DistilBERT, 4 rows", partial(attack, short), off
    off = patch.object(model, "_splices", False)
    yield "Approximate scores", "DistilBERT, 2 long reviews", partial(attack, long), off
    job = partial(attack, " ".join(long), effort="low")
    off = patch.object(splicing, "_attending_in_blocks", lambda *_: nullcontext({}))
    yield "Attention in blocks", "DistilBERT, both as one text", job, off
    tiny = spread.model("bert")
    job = partial(seqfool.attack, tiny, spread.TEXTS, unit="word")
    off = patch.object(tiny, "pieces", tiny._split)
    yield "Cached fragments", "A tiny BERT, word edits", job, off


def generator_cases(data: Path) -> Iterator[Case]:
    model, texts = seqfool.load(DISTILGPT2, device="cpu"), caption_contexts(data, 6)
    job = rating(model, texts[2], 128)
    yield "Prefix tree", "distilgpt2, 128 typos", job, refuted(model, "trees")

    def whole_head(module: Any, positions: list[int], **given: Any) -> Any:
        return module(**given).logits.flatten(0, 1)[positions]

    off = patch.object(prefix_cache, "logits_at", whole_head)
    yield "Narrowed output layer", "distilgpt2, 128 typos", job, off

    def afresh() -> None:
        model.shortcuts._confirmed.clear()
        seqfool.attack(model, texts, effort="low", alphabet="letters")

    off = patch.object(model.shortcuts, "longer_covers_shorter", False)
    yield "Fewer checks", "distilgpt2, 6 rows", afresh, off
    off = patch.object(type(model), "can_batch_exactly", False)
    yield "Pooled rows", "distilgpt2, 6 rows", afresh, off
    choices = ["negative", "positive"]
    *shots, asked = sst2_rows(data)[:9]
    lines = [f"Review: {each['text']} Sentiment: {choices[int(each['label'])]}" for each in shots]
    template = "\n".join([*lines, "Review: {text} Sentiment:"])
    prompted = seqfool.load(model, template=template, choices=choices)
    job = partial(seqfool.attack, prompted, asked["text"][:40], method="exhaustive", edits="delete")
    off = refuted(model, "choices by cached start")
    yield "Cached start", "distilgpt2, an 8-shot prompt", job, off
    model = seqfool.load(T5, device="cpu")
    options = {"prefix": T5_PREFIX, "chrf_only": True, "effort": "low", "max_edits": 1}
    job = partial(seqfool.attack, model, captions(data, 4), **options)
    off = patch.object(type(model), "can_batch_exactly", False)
    yield "Pooled rows", "t5-small, 4 rows", job, off


def bundled_cases(data: Path) -> Iterator[Case]:
    model, texts = seqfool.load("ptb-lstm", device="cpu"), treebank_contexts(data, 8)
    options = {"method": "exhaustive", "target": "zero", "vocabulary": model.words[:200]}
    job = partial(seqfool.attack, model, texts[:3], **options)
    off = patch.object(word_models, "shared_start", lambda _: 0)
    yield "Shared LSTM state", "ptb-lstm, exhaustive", job, off
    off = patch.object(model, "_fragment_ids", {})
    yield "Cached fragments", "ptb-lstm, 8 rows", partial(seqfool.attack, model, texts), off
    model = seqfool.load("spell-lstm", device="cpu")
    job = rating(model, short_sentences(data, 3)[0], 384)
    off = patch.object(corrector, "set", lambda _: (), create=True)  # No two outputs look alike.
    yield "Shared decoder states", "spell-lstm, 384 typos", job, off
    text = " ".join(book_sentences(data)[100:200])[:4000]
    off = patch.object(corrector.CorrectedText, "is_long", False)
    job = partial(seqfool.attack, model, text, position=1, method="deepfool", max_queries=2)
    yield "Cached segments", "spell-lstm, DeepFool on 4,000 characters", job, off


def defence_cases(data: Path) -> Iterator[Case]:
    texts = [each["text"] for each in sst2_rows(data)]
    rows = list(seqfool.read(data / "sst2/train.tsv"))[:5000]
    linear = make_pipeline(TfidfVectorizer(), LogisticRegression())
    linear = seqfool.load(linear.fit([each.text for each in rows], [each.label for each in rows]))
    off = patch.object(wrapper.AnswerCache, "kept", lambda _: nullcontext())
    job = partial(seqfool.attack, linear, texts[:4], defence="deletion", max_edits=1)
    yield "Cached answers", "TF-IDF behind deletion, 4 rows", job, off


def processor_seconds(job: Callable[[], Any], context: Any) -> float:
    with context:
        started = time.process_time()
        job()
        return time.process_time() - started


def gains(data: Path) -> None:
    """Time each job with its one shortcut off and on, in turns, after a run to warm up."""
    header("Shortcut", "Job", "Speed")
    for cases in (classifier_cases, generator_cases, bundled_cases, defence_cases):
        for name, job_name, job, off in cases(data):
            job()
            contexts = [off, nullcontext()] * ROUNDS
            times = [processor_seconds(job, context) for context in contexts]
            row(name, job_name, f"{min(times[::2]) / min(times[1::2]):.2f}")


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
        seqfool.attack(model, "warm up", max_queries=4, alphabet="letters")
        for count in (15, 150):
            texts = [" ".join(words[at : at + count]) for at in range(0, 600, 150)]
            own.append(min(seconds(predict, texts)[0] for _ in range(2)))
            results = seqfool.attack(model, texts[:3], max_queries=24, alphabet="letters")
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
    PARTS = {each.__name__: each for each in (gains, exhaustive, length, memory)}
    given = arguments(__doc__, list(PARTS))
    torch.set_grad_enabled(False)
    for part in given.parts:
        PARTS[part](given.data)
