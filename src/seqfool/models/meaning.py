"""`same_meaning` checks a rewording, first by rules and then by four small models.

An NLI model alone accepts a word of the wrong sense, and similarity alone accepts an opposite. So a
logistic regression weighs both, with the order of the words and how well the new ones fit.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import compress
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from seqfool.core.errors import InputError
from seqfool.core.utils import in_batches
from seqfool.edits.rewording import plain_spaces, sentence_spans
from seqfool.metrics.facts import changed_fact, language_of
from seqfool.metrics.reply_rules import content_of, differs_only_in_form, names_lacking, words_of
from seqfool.models.auxiliary import (
    HF_REMEDY,
    has_hf,
    load_encoder,
    load_judge,
    load_masked,
    load_nli,
    surprisals,
)

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.encoder import Encoder
    from seqfool.models.backends.huggingface.masked import MaskedModel

Pair = tuple[str, str]

ENCODER = "sentence-transformers/all-mpnet-base-v2"
MASKED_MODEL = "distilbert/distilbert-base-uncased"
LIKENESS_WEIGHTS, ODDNESS_WEIGHTS = (1.13, 0.26, -1.16, -0.73), (-0.22, -0.39)
LEAST_SCORE = 3.28
"""`benchmarks/meaning_fit.py` gives the weights and this threshold."""
USUAL_NATS = 5
"""A word that fits its place has about this surprisal, or less."""
MOST_BITS = 3
MOST_WORDS = 150
PAIRS_AT_ONCE, VERDICTS_KEPT = 256, 20_000


def same_meaning(
    originals: Iterable[str], edited: Iterable[str], *, device: str = "auto"
) -> list[bool]:
    """Tell whether each edited English text means what its original does.

    The check is strict, so False only says that it could not tell the two are the same. It needs
    the `hf` extra. docs/results.md says how often it is right.

    Args:
        originals: Some texts.
        edited: A rewording of each.
        device: "auto", "cpu", "cuda" or "mps".

    Returns:
        A bool for each pair.

    Example:
        >>> seqfool.same_meaning(["It costs $20."] * 2, ["it costs $20.", "It costs $30."])
        [True, False]
    """
    return checked(_paired(originals, edited), device, {})


def checked(pairs: Sequence[Pair], device: str, known: dict[Pair, bool]) -> list[bool]:
    """Check each pair of texts. `known` keeps the verdicts on recent pairs of sentences."""
    parts = [_changed_sentences(*pair) for pair in pairs]
    is_open = [all(map(passes_the_rules, own)) for own in parts]
    asked = (pair for own in compress(parts, is_open) for pair in own)
    kept = {pair: known.get(pair) for pair in asked}
    for batch in in_batches([pair for pair in kept if kept[pair] is None], PAIRS_AT_ONCE):
        new = dict(zip(batch, _by_models(batch, device), strict=True))
        if len(known) > VERDICTS_KEPT:
            known.clear()
        kept |= new
        known |= new
    return [all(map(kept.get, own)) for own in parts]


def load_models(device: str) -> None:
    if not has_hf():
        raise InputError(f"same_meaning needs {HF_REMEDY}.")
    _encoder(device), load_nli(None, device), load_judge(None, device), masked_model(device)


def fingerprint() -> str:
    fitted = (ENCODER, MASKED_MODEL, LIKENESS_WEIGHTS, ODDNESS_WEIGHTS, LEAST_SCORE)
    return hashlib.sha256(repr(fitted).encode()).hexdigest()


def _paired(originals: Iterable[str], edited: Iterable[str]) -> list[Pair]:
    first, second = (
        list(side) if isinstance(side, Iterable) and not isinstance(side, str) else [None]
        for side in (originals, edited)
    )
    if len(first) != len(second) or not all(isinstance(each, str) for each in first + second):
        raise InputError("same_meaning takes two lists of texts, of the same length.")
    return [(str(a), str(b)) for a, b in zip(first, second, strict=True)]


def _changed_sentences(original: str, edited: str) -> list[Pair]:
    """Pair the sentences that differ, since the rest of a long text would hide a change."""
    old, new = ([text[a:b] for a, b in sentence_spans(text)] for text in (original, edited))
    pairs: list[Pair] = []
    for _, first, last, begin, end in SequenceMatcher(None, old, new, False).get_opcodes():
        if last - first == end - begin:
            pairs += zip(old[first:last], new[begin:end], strict=True)
        else:
            pairs.append((" ".join(old[first:last]), " ".join(new[begin:end])))
    return [(a, b) for a, b in pairs if changed_fact(a, b) or not _is_the_same(a, b)]


def _is_the_same(original: str, edited: str) -> bool:
    return original == edited or differs_only_in_form(original, edited)


def passes_the_rules(pair: Pair) -> bool:
    original, edited = pair
    is_readable = all(_plain(text) and len(text.split()) <= MOST_WORDS for text in pair)
    if not is_readable or language_of(original) not in ("en", None):
        return False
    if {original[-1], edited[-1]} == {".", "?"} and words_of(original) == words_of(edited):
        return False  # Only the mark tells this question from a statement.
    has_other_names = names_lacking(original, edited) or names_lacking(edited, original)
    return not (has_other_names or changed_fact(original, edited) or _repeats_a_word(*pair))


def _repeats_a_word(original: str, edited: str) -> bool:
    """Tell whether a word comes twice anew, as when "a frog and a toad" has two toads."""
    before, after = (Counter(_content(text)) for text in (original, edited))
    return any(count > max(before[word], 1) for word, count in after.items())


def _by_models(pairs: Sequence[Pair], device: str) -> list[bool]:
    scores = likeness(pairs, device) @ LIKENESS_WEIGHTS
    # Oddness only lowers a score, so a pair that has failed already is spared its two models.
    if any(is_open := scores >= LEAST_SCORE):
        scores[is_open] += oddness(list(compress(pairs, is_open)), device) @ ODDNESS_WEIGHTS
    return [bool(score >= LEAST_SCORE) for score in scores]


def likeness(pairs: Sequence[Pair], device: str) -> np.ndarray:
    """Return four columns for each pair. A pair that the NLI model cannot read whole has a NaN.

    They are the log odds of the similarity and of the weaker entailment, whether the shared content
    words come in another order, and whether some were dropped with nothing in their place.
    """
    plain = [(_plain(original), _plain(edited)) for original, edited in pairs]
    entailed = load_nli(None, device).probabilities([*plain, *((b, a) for a, b in plain)])[:, 0]
    texts = sorted({text for pair in plain for text in pair}, key=lambda each: (len(each), each))
    vectors = dict(zip(texts, _encoder(device).embed(texts).numpy(), strict=True))
    words = [[dict.fromkeys(_content(text)) for text in pair] for pair in plain]
    return np.column_stack(
        [
            _log_odds(np.array([vectors[a] @ vectors[b] for a, b in plain])),
            _log_odds(entailed.reshape(2, -1).min(axis=0)),
            [[w for w in a if w in b] != [w for w in b if w in a] for a, b in words],
            [a.keys() > b.keys() for a, b in words],
        ]
    )


def oddness(pairs: Sequence[Pair], device: str) -> np.ndarray:
    """Return two columns for each pair, which are 0 for a rewording that reads naturally.

    They are the surprisal of its least likely new token, to a masked model that has read the
    original, and the mean surprisal that it adds for a language model.
    """
    plain = [(_plain(original), _plain(edited)) for original, edited in pairs]
    nats = masked_model(device).worst_new_tokens([(f"{a} .", f"{b} .") for a, b in plain])
    texts = list(dict.fromkeys(text for pair in plain for text in pair))
    read = surprisals(load_judge(None, device), texts)
    bits = {text: fmean(t.bits for t in tokens) for text, tokens in zip(texts, read, strict=True)}
    return np.column_stack(
        [
            np.maximum(np.array(nats) - USUAL_NATS, 0),
            np.clip([bits[b] - bits[a] for a, b in plain], 0, MOST_BITS),
        ]
    )


def _content(text: str) -> list[str]:
    return [each for word in words_of(text) for each in content_of(word)]


def _plain(text: str) -> str:
    return plain_spaces(text.lower()).rstrip(" .?!")


def _log_odds(values: np.ndarray) -> np.ndarray:
    inside = np.clip(values.astype(float), 1e-4, 1 - 1e-4)
    return np.asarray(np.log(inside / (1 - inside)))


@lru_cache(maxsize=1)
def _encoder(device: str) -> "Encoder":
    return load_encoder(ENCODER, device)


@lru_cache(maxsize=1)
def masked_model(device: str) -> "MaskedModel":
    return load_masked(MASKED_MODEL, device)
