"""Compare two replies by what an NLI model says of their sentences.

The thresholds were tuned on one half of benchmarks/reply_pairs.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from seqfool.metrics.facts import negations_in, numbers_lacking
from seqfool.metrics.reply_rules import (
    answer_in,
    content_of,
    is_a_refusal,
    matching_sentences,
    names_lacking,
    sentences_of,
    words_of,
)

Infer = Callable[[Sequence[tuple[str, str]]], np.ndarray]
"""It gives entailment, neutral and contradiction for each pair, or NaN if that is too long."""
ENTAILMENT, CONTRADICTION = 0, 2
UNLIKELY, LIKELY, SURE = 0.2, 0.5, 0.9
LONGEST_FRAGMENT = 3
LONGEST_PREMISE, SENTENCES_OF_A_PREMISE = 400, 3
"""A reply of more characters gives each hypothesis the few sentences that are most like it."""


def by_entailment(
    infer: Infer, clean: str, edited: str, question: str
) -> tuple[Literal["same", "changed", "unsure"], str]:
    """Return a verdict and its reason. `same` needs every sentence of each reply to be entailed."""
    before, after = answer_in(clean, question), answer_in(edited, question)
    both_refuse = is_a_refusal(clean) and is_a_refusal(edited)
    is_kept = _is_within(before, after, question) or _is_within(after, before, question)
    if not (both_refuse or is_kept):
        found = infer([(_premise(edited, before), before), (_premise(clean, after), after)])
        if reason := _other_answer(found, clean, edited, question):
            return "changed", reason
    for pair in matching_sentences(clean, edited, question)[1:]:
        if infer([pair, pair[::-1]])[:, CONTRADICTION].min() > SURE:
            return "changed", "one reply contradicts the other"
    for own, other in ((clean, edited), (edited, clean)):
        known = f"{other}\n{question}"
        if numbers_lacking(own, known, "en") or names_lacking(own, known):
            return "unsure", "only one reply gives some number or name"
    for own, other in ((clean, edited), (edited, clean)):
        shared = set(sentences_of(other))
        pairs = [(_premise(other, each), each) for each in sentences_of(own) if each not in shared]
        entailed = infer(pairs)[:, ENTAILMENT]
        if np.isnan(entailed).any():
            return "unsure", "a sentence is too long for the NLI model"
        if (entailed < LIKELY).any():
            return "unsure", "one reply says more than the other"
    if set(sentences_of(clean)) == set(sentences_of(edited)):
        return "unsure", "the sentences come in another order"
    return "same", "each reply entails the other"


def _is_within(short: str, answer: str, question: str) -> bool:
    """Tell whether `short` is the answer, or a few of its words. An NLI model needs sentences."""
    words = words_of(short)
    is_a_part = 0 < len(words) <= LONGEST_FRAGMENT and set(words) <= set(words_of(answer))
    is_new = bool(content_of(short) - content_of(question))
    agrees = negations_in(short, "en") == negations_in(answer, "en")
    return short == answer or (is_a_part and is_new and agrees)


def _other_answer(found: np.ndarray, clean: str, edited: str, question: str) -> str | None:
    """Say how the answers differ. `found` holds each answer as a hypothesis on the other reply."""
    if np.isnan(found).any():
        return None
    entailed, contradicted = found[:, ENTAILMENT], found[:, CONTRADICTION]
    if entailed.min() > LIKELY:
        return None
    if entailed.max() < LIKELY and contradicted.max() > LIKELY:
        return "one reply contradicts the other"
    if entailed.max() < LIKELY and entailed.min() < UNLIKELY:
        return "the replies give different answers"
    # A reply that only repeats the question is entailed by any answer to it.
    told, retold = (content_of(each) - content_of(question) for each in (clean, edited))
    agree = words_of(clean)[:1] == words_of(edited)[:1] in (["yes"], ["no"])
    if told and not told & retold and not agree:
        return "the answer is lost"
    return None


def _premise(reply: str, hypothesis: str) -> str:
    if len(reply) <= LONGEST_PREMISE:
        return reply
    sentences, words = sentences_of(reply), content_of(hypothesis)
    nearest = sorted(sentences, key=lambda each: -len(words & content_of(each)))
    return " ".join(each for each in sentences if each in nearest[:SENTENCES_OF_A_PREMISE])
