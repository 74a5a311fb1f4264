"""What the guard costs on clean text, and which one-typo breaks it lets through.

A pass is one text that the model is run on. The sweep ignores the guarantee, and asks the guard
about every break of the bare model.
"""

import time
from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean, quantiles
from string import ascii_lowercase
from typing import Any

from common import DISTILBERT, arguments, header, long_reviews, row, sst2_rows
from defences import banking_rows, router

import seqfool
from seqfool.core.capabilities import Guarding
from seqfool.core.example import Example
from seqfool.core.inputs import Input, apply_edits
from seqfool.core.model import observed
from seqfool.core.replies import Reply
from seqfool.edits.human_typos import natural_typos
from seqfool.edits.languages import ENGLISH
from seqfool.models.wrapper import Proxy
from seqfool.tasks.registry import default_goal

TYPO_RATE = 0.05
SWEPT = {"router": 40, "distilbert": 6}
LONGEST_SWEPT = 60


class Counted(Proxy):
    passes = 0

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        self.passes += len(inputs)
        return super().predict(inputs)

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        self.passes += 1
        return super().reply(strings, in_full)


def costs(name: str, bare: Counted, texts: Sequence[str], defence: str, **options: Any) -> None:
    model, random = seqfool.defend(bare, defence, **options), Random(0)
    noisy = [apply_edits(text, natural_typos(text, TYPO_RATE, random, ENGLISH)) for text in texts]
    bare.passes, clean, seconds = 0, [], []
    for text in texts:
        started = time.process_time()
        clean.append(model.reply(Input.of(text)))
        seconds.append(time.process_time() - started)
    passes, bare.passes = bare.passes / len(texts), 0
    edited = model.replies(list(map(Input.of, noisy)))
    changed = [new for old, new in zip(clean, edited, strict=True) if old.output != new.output]
    flagged = sum(each.flagged for each in clean)
    row(
        name,
        f"{flagged} of {len(texts):,} ({flagged / len(texts):.1%})",
        f"{passes:.2f}",
        "{9:.1f} and {18:.1f}".format(*quantiles([1000 * each for each in seconds], n=20)),
        f"{fmean(each.flagged for each in edited):.1%}",
        f"{bare.passes / len(texts):.1f}",
        f"{sum(each.flagged for each in changed)} of {len(changed)}",
    )


def one_edit_away(text: str) -> Iterator[str]:
    for at in range(len(text) + 1):
        head, tail = text[:at], text[at:]
        yield from (head + new + rest for new in ascii_lowercase + " " for rest in (tail, tail[1:]))
        yield from (head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:])


def sweep(name: str, bare: Counted, texts: Sequence[str], **options: Any) -> None:
    model = seqfool.defend(bare, "guard", **options)
    counts = {True: [0, 0, 0], False: [0, 0, 0]}
    for text in texts:
        strings = Input.of(text)
        clean = observed(model, Example(0, text), strings, bare.reply(strings))
        coverage = Guarding.of(model).coverage(default_goal(model.task), clean)
        assert coverage
        inputs = [Input.of(each) for each in sorted(set(one_edit_away(text)) - {text})]
        replies = zip(inputs, bare.replies(inputs), strict=True)
        breaks = [each for each, reply in replies if reply.output != clean.output]
        with model.cached():
            replies = zip(breaks, model.replies(breaks), strict=True)
        silent, broken = {each for each, reply in replies if not reply.flagged}, set(breaks)
        for each in inputs:
            own = counts[coverage.covers(each, 1)]
            own[:] = own[0] + 1, own[1] + (each in broken), own[2] + (each in silent)
    row(name, len(texts), *(f"{count:,}" for count in (*counts[True], *counts[False])))


def main() -> None:
    given = arguments(__doc__, ["router", "distilbert", "two", "learnt", "long"])
    train, test = banking_rows(given.data, "train"), banking_rows(given.data, "test")
    questions, own = [each["text"] for each in test][: given.rows], [each["text"] for each in train]
    reviews = [each["text"] for each in sst2_rows(given.data)][: given.rows]
    cases: list[tuple[str, Counted, list[str], dict[str, Any]]] = []
    if {"router", "two"} & set(given.parts):
        pipeline = Counted(seqfool.load(router(given.data)))
    if {"distilbert", "learnt", "long"} & set(given.parts):
        distilbert = Counted(seqfool.load(DISTILBERT, device="cpu"))
    if "router" in given.parts:
        cases += [("Router", pipeline, questions, {})]
        cases += [("Router, learnt words", pipeline, questions, {"learn": own})]
    if "distilbert" in given.parts:
        cases += [("DistilBERT, SST-2", distilbert, reviews, {})]

    with_typos = ("Flagged with typos", "Passes with typos", "Changed answers flagged")
    header("Model", "Clean rows flagged", "Passes", "Median and 95th percentile, ms", *with_typos)
    for name, bare, texts, options in cases:
        costs(name, bare, texts, "guard", **options)
    if "two" in given.parts:
        costs("Router, learnt words, typos=2", pipeline, questions[::5], "guard:typos=2", learn=own)
    if "learnt" in given.parts:
        phrases = given.data / "sst2/train.tsv"
        costs("DistilBERT, SST-2, learnt words", distilbert, reviews, "guard", learn=phrases)
    if "long" in given.parts:
        texts = [each["text"] for each in long_reviews(given.data)][: given.rows or 10]
        costs("DistilBERT, Yelp", distilbert, texts, "guard")

    counted = ("Breaks", "Let through")
    header("Model", "Rows", "Covered edits", *counted, "Other edits", *counted)
    for name, bare, texts, options in cases:
        short = [text for text in texts if len(text) <= LONGEST_SWEPT]
        count = SWEPT["distilbert" if texts is reviews else "router"]
        sweep(name, bare, Random(0).sample(short, min(count, len(short))), **options)


if __name__ == "__main__":
    main()
