"""Choose among the candidates of each suspect word, by how well they fit the text around it.

The words on either side decide most. A masked model reads the sentence only where they leave the
best two candidates close.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqfool.core.language import Language
from seqfool.defences.context.candidates import LONGEST_WORD, Candidates, MaskedText, WordCandidate
from seqfool.defences.context.lexicon import folded
from seqfool.defences.context.priors import counts_of, pair_fit

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.masked import GapModel

CLOSE = 8.0
"""The masked model is asked unless the best candidate leads by this many nats."""
TEMPERATURE = 1.6
"""The scores of a vote are divided by this, since a typo may have been chosen to mislead."""
_FAR_AHEAD = math.log(100)
"""By a masked model, a word must be this much likelier than a negation or a number to rule it out.

Without one it must lead by `CLOSE`.
"""

# The masked model's evidence is a log ratio of probabilities, and counts with these weights.
_FOR_A_TOKEN, _FOR_ANOTHER_WORD, _FOR_THE_TYPED_WORD = 0.72, 0.53, 0.6
_STRONGEST_EVIDENCE = 12.0
_FOR_A_LONGER_TEXT, _USUAL_WORDS, _MOST_WORDS = 0.3, 8, 21
"""The model is more often right about a sentence than about a few keywords."""
_WORDS_COUNTED, _RAREST_TOKEN, _RARE_TOKEN = 100_000, 1e-8, 3e-6

_IRREGULAR = {"n't": "not", "can't": "can", "won't": "will", "shan't": "shall"}
_LAST_WORD, _FIRST_WORD = re.compile(r"([\w']+) $"), re.compile(r" ([\w']+)")
_INSIDE_A_SENTENCE = re.compile(r"\w[,;]? $")

Scored = list[tuple[float, WordCandidate]]


class Correction(NamedTuple):
    score: float
    text: str


class SentenceFit:
    """Turn a masked model's predictions into evidence for each candidate."""

    def __init__(self, model: "GapModel", language: Language) -> None:
        self.model = model
        # A token also stands for the longer words that start with it.
        self._usual = np.full(len(model.words), _RAREST_TOKEN)
        for word, share in islice(counts_of(language).items(), _WORDS_COUNTED):
            starts = (model.words.get(word[:end]) for end in range(len(word), 0, -1))
            if (token := next((each for each in starts if each is not None), None)) is not None:
                self._usual[token] += share
        self._is_rare = (self._usual < _RARE_TOKEN).astype(np.float32)
        self._usually_rare = float(self._usual @ self._is_rare)

    def fits(self, parts: Sequence[str], gaps: Sequence[Candidates]) -> Iterator[list[float]]:
        """Yield the fit of each candidate, for each gap between one part and the next."""
        words = min(sum(part.count(" ") for part in parts) + 1, _MOST_WORDS)
        weight = 1 + _FOR_A_LONGER_TEXT * math.log(words / _USUAL_WORDS)
        for own, probs in zip(gaps, self.model.word_probs(_as_a_sentence(parts)), strict=True):
            # A mask is one token, so other words go by how much the gap invites any rare word.
            rare = _evidence(float(probs @ self._is_rare), self._usually_rare)
            yield [weight * self._fit(each, probs, rare) for each in own]

    def _fit(self, candidate: WordCandidate, probs: np.ndarray, rare: float) -> float:
        if not candidate.word:
            return 0.0
        token = self.model.words.get(_as_one_token(candidate.word))
        evidence = rare if token is None else _evidence(probs[token], self._usual[token])
        if candidate.is_as_typed:
            return _FOR_THE_TYPED_WORD * evidence
        return (_FOR_ANOTHER_WORD if token is None else _FOR_A_TOKEN) * evidence


def _as_one_token(word: str) -> str:
    """Score "isn't" as "is", which fits the same places. A mask is never filled with the first."""
    return _IRREGULAR.get(word, word.removesuffix("n't"))


def _evidence(here: float, usually: float) -> float:
    ratio = math.log(max(here, 1e-30) / usually) if usually else 0.0
    return max(-_STRONGEST_EVIDENCE, min(ratio, _STRONGEST_EVIDENCE))


def _as_a_sentence(parts: Sequence[str]) -> list[str]:
    """Add a capital and a full stop. Without one, the model fills a last gap with punctuation."""
    first, *middle, last = parts
    stop = "." if not last or last[-1].isalnum() else ""
    return [first[:1].upper() + first[1:], *middle, last + stop]


def corrections(
    text: MaskedText,
    language: Language,
    count: int = 1,
    sentence_fit: Callable[[], SentenceFit] | None = None,
    close: float = CLOSE,
) -> list[Correction]:
    """Return up to `count` ways to fill the gaps, best first.

    `sentence_fit` is called only if some gap's best two candidates are within `close` nats.
    """
    parts, gaps = text
    alone = [_by_position(own, before) for own, before in zip(gaps, parts, strict=False)]
    scored = [_beside_its_neighbours(alone[at], text, at, language) for at in range(len(gaps))]
    uncertain = [at for at, own in enumerate(scored) if sentence_fit and _lead(own) < close]
    leads = [CLOSE] * len(gaps)
    if sentence_fit and uncertain:
        around = _with_the_others_filled(parts, scored, set(uncertain))
        fits = sentence_fit().fits(around, [gaps[at] for at in uncertain])
        for at, own in zip(uncertain, fits, strict=True):
            pairs = zip(alone[at], own, strict=True)
            scored[at] = [(score + fit, each) for (score, each), fit in pairs]
            leads[at] = _FAR_AHEAD
    return _best_ways(parts, list(map(_choices, scored, leads)), count)


def _by_position(candidates: Candidates, before: str) -> Scored:
    is_inside = _INSIDE_A_SENTENCE.search(before[-3:]) is not None or before == " "
    return [(each.score + is_inside * each.in_a_sentence, each) for each in candidates]


def _beside_its_neighbours(scored: Scored, text: MaskedText, at: int, language: Language) -> Scored:
    """Add how well each candidate pairs with the words on either side. A gap gives its best."""
    if len(scored) == 1:
        return scored
    parts, gaps = text
    before = (gaps[at - 1][0].text if at else "") + parts[at][-LONGEST_WORD:]
    after = parts[at + 1][:LONGEST_WORD] + (gaps[at + 1][0].text if at + 1 < len(gaps) else "")
    left, right = _LAST_WORD.search(folded(before)), _FIRST_WORD.match(folded(after))

    def fit(candidate: WordCandidate) -> float:
        words = folded(candidate.text).split()
        first = pair_fit(left[1], words[0], language) if left and not candidate.before else 0
        last = pair_fit(words[-1], right[1], language) if right and not candidate.after else 0
        return first + last

    return [(score + fit(each), each) for score, each in scored]


def _lead(scored: Scored) -> float:
    *_, second, first = sorted([-math.inf, *(score for score, _ in scored)])
    return first - second


def _with_the_others_filled(
    parts: Sequence[str], scored: Sequence[Scored], left_open: set[int]
) -> list[str]:
    pieces = [[parts[0]]]
    for at, (own, part) in enumerate(zip(scored, parts[1:], strict=True)):
        if at in left_open:
            pieces.append([part])
        else:
            best = max((score, each.text) for score, each in own if not (each.before or each.after))
            pieces[-1] += [best[1], part]
    return list(map("".join, pieces))


class _Choice(NamedTuple):
    score: float
    text: str
    before: int
    after: int


def _choices(scored: Scored, lead: float) -> list[_Choice]:
    """Return what may be put in a gap, best first, with scores that count from the best.

    A word that might drop a negation is put in only where none fits, as in "nore fun than ever".
    """
    ranked = sorted(scored, key=lambda pair: -pair[0])
    weighty = [pair for pair in ranked if pair[1].is_weighty]
    distinct: dict[tuple[str, int, int], float] = {}
    for score, each in ranked:
        rival = next((its for its, other in weighty if other is not each), math.inf)
        text = each.text if each.instead is None or score > rival + lead else each.instead
        distinct.setdefault((text, each.before, each.after), score - ranked[0][0])
    return [_Choice(score / TEMPERATURE, *choice) for choice, score in distinct.items()]


class _Way(NamedTuple):
    """A way to fill the first gaps links back to a shorter one, so that no text is copied."""

    score: float
    spare: int
    """This many last characters are untouched. It is negative if a choice took the next gap."""
    choice: _Choice | None = None
    earlier: "_Way | None" = None


def _best_ways(parts: Sequence[str], gaps: Sequence[list[_Choice]], count: int) -> list[Correction]:
    beam = [_Way(0.0, len(parts[0]))]
    for choices, part in zip(gaps, parts[1:], strict=True):
        longer = []
        for way in beam:
            if way.spare < 0:
                longer.append(_Way(way.score, len(part), None, way))
            else:
                fitting = islice((each for each in choices if each.before <= way.spare), count)
                longer += [_Way(way.score + c.score, len(part) - c.after, c, way) for c in fitting]
        beam = sorted(longer, key=lambda way: -way.score)[:count]
    found = {_text_of(way, parts): way.score for way in reversed(beam)}
    return sorted((Correction(score, text) for text, score in found.items()), reverse=True)


def _text_of(way: _Way, parts: Sequence[str]) -> str:
    pieces, taken = [], 0
    for part in reversed(parts):
        choice = way.choice or _Choice(0.0, "", 0, 0)
        pieces += [part[choice.after : len(part) - taken], choice.text]
        way, taken = way.earlier or way, choice.before
    return "".join(reversed(pieces))
