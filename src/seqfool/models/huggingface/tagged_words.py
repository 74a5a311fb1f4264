"""From a tagger's tokens to words, by the rules of transformers' pipeline."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqfool.core.replies import Span
from seqfool.core.tokens import Tokens
from seqfool.models.huggingface.windows import Window
from seqfool.tasks.entities import Entity


class Words(NamedTuple):
    spans: list[Span]
    scores: Tensor
    """[word, tag], as log-probabilities."""


class ScoredEntity(NamedTuple):
    entity: Entity
    score: float


def continues_a_word(tokenizer: Any, text: str, ids: list[int], spans: list[Span]) -> list[int]:
    """For each token. If the tokeniser does not mark such pieces, only a space ends a word."""
    if getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None):
        pieces = zip(tokenizer.convert_ids_to_tokens(ids), spans, strict=True)
        continues = [len(piece) != end - start for piece, (start, end) in pieces]
    else:
        continues = [start > 0 and " " not in text[start - 1 : start + 1] for start, _ in spans]
    unknown = tokenizer.unk_token_id
    return [int(flag and token != unknown) for flag, token in zip(continues, ids, strict=True)]


def words_in(tokens: Tokens, window: Window, strategy: str) -> Words:
    """With the strategy "simple", every token is a word."""
    spans: list[Span] = []
    pieces: list[list[int]] = []
    for at, number in enumerate(window.numbers):
        if (place := tokens.places[number]) is None:
            continue
        if spans and strategy != "simple" and tokens.extras["continues"][number]:
            spans[-1] = (spans[-1][0], place.end)
            pieces[-1].append(at)
        else:
            spans.append((place.start, place.end))
            pieces.append([at])
    scores = window.logits.log_softmax(dim=1)
    if pieces and strategy == "max":
        return Words(spans, torch.stack([scores[own].amax(dim=0) for own in pieces]))
    if pieces and strategy == "average":
        means = [scores[own].logsumexp(dim=0) - math.log(len(own)) for own in pieces]
        return Words(spans, torch.stack(means))
    return Words(spans, scores[[own[0] for own in pieces]])


def longest_of_overlapping(found: Sequence[ScoredEntity]) -> tuple[list[ScoredEntity], float]:
    """Where windows disagree the longer entity wins, and then the surer. Gives the least lead."""
    kept: list[ScoredEntity] = []
    lead = math.inf
    for each in sorted(found, key=lambda scored: scored.entity["start"]):
        if not kept or each.entity["start"] >= kept[-1].entity["end"]:
            kept.append(each)
            continue
        growth = len(each.entity["text"]) - len(kept[-1].entity["text"])
        if growth == 0 and each.entity != kept[-1].entity:
            lead = min(lead, abs(each.score - kept[-1].score))
        if growth > 0 or (growth == 0 and each.score > kept[-1].score):
            kept[-1] = each
    return kept, lead
