"""From a text to its likeliest readings.

How likely each guess is in its sentence.

The constants were chosen on the first 200 rows of SST-2's development set.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.capabilities import Correcting, Likeness
from seqfool.core.inputs import TEMPLATE_FIELD, Edit, Input, apply_edits
from seqfool.core.words import is_unspaced
from seqfool.defences.context.candidates import (
    Rules,
    WordCandidate,
    may_be_respaced_with_the_last,
    may_be_respaced_with_the_next,
)
from seqfool.defences.context.lexicon import Lexicon
from seqfool.defences.context.suspects import SuspectFinder, doubts_in, with_misfits
from seqfool.defences.protected import LONGEST_UNIT, plain_words
from seqfool.defences.voting import Ballot

if TYPE_CHECKING:
    from torch import Tensor

    from seqfool.models.backends.huggingface.masked import GapModel


SLIP = math.log(1e-3)
"""The chance that a word is typed with one particular slip."""
FOR_EACH_LETTER = 0.5
"""A long word is the likelier home of a slip, and short ones are near almost anything."""
USUAL_LENGTH = 5
OF_SEVERAL_TOKENS = 1.0
"""General word counts underrate the rare words of any one field."""
SHORTEST_STEM = 3
SOFTENING = 1.6
"""Scores are divided by this, since a typo may have been chosen to mislead."""
RULES_OUT_A_NEGATION = math.log(1000) / SOFTENING
"""By how much a sentence must prefer another word, before a typo is no longer held to deny."""


class Gap:
    """A masked model's view of one place in a text."""

    def __init__(self, masked: "GapModel", log_probs: "Tensor", before: str) -> None:
        self._masked, self._log_probs = masked, log_probs.numpy()
        self._space = " " if before.endswith(" ") else ""

    def log_prob(self, guess: WordCandidate, lexicon: Lexicon) -> float:
        """One mask stands for one token. A longer word goes by its frequency and its stem."""
        word = guess.stands_for or guess.text
        word = "not" if word == "n't" else word
        spellings = dict.fromkeys([word, word.lower(), word.capitalize()])
        forms = [self._masked.tokens(self._space + each) for each in spellings]
        if whole := [float(self._log_probs[ids[0]]) for ids in forms if len(ids) == 1]:
            return max(whole)
        score = guess.log_share + OF_SEVERAL_TOKENS
        stem = self._masked.token_text(forms[0][0]).lower() if forms[0] else ""
        is_a_stem = len(stem) >= SHORTEST_STEM or word.lower().startswith(f"{stem}'")
        if is_a_stem and stem in lexicon.language.frequencies() and not lexicon.is_a_name(word):
            score += float(self._log_probs[forms[0][0]]) - lexicon.log_share(stem)
        return score


def scores_of(guesses: Sequence[WordCandidate], gap: Gap | None, lexicon: Lexicon) -> list[float]:
    """The logs of their weights. Without a gap, they go by frequency."""
    scores = []
    for guess in guesses:
        score = guess.log_share
        if gap and guess.is_one_word:
            score = gap.log_prob(guess, lexicon)
            score += FOR_EACH_LETTER * (len(guess.stands_for or guess.text) - USUAL_LENGTH)
        score += (0.0 if guess.is_as_typed else SLIP) - guess.penalty
        scores.append(score / SOFTENING)
    return scores


def with_negations_ruled_out(
    scored: list[tuple[float, WordCandidate]], lexicon: Lexicon
) -> list[tuple[float, WordCandidate]]:
    """In "nore fun than ever" no negation fits, so the typo may become "more" after all."""
    count = lexicon.language.count_negations
    negations = (score for score, guess in scored if count(guess.text))
    enough = max(negations, default=math.inf) + RULES_OUT_A_NEGATION
    return [
        (score, guess._replace(text=guess.stands_for or guess.text) if score > enough else guess)
        for score, guess in scored
    ]


LEAST_WEIGHT = 0.1
"""Of a reading that votes, against the likeliest."""
BEAM = 8


class Reading(NamedTuple):
    score: float
    """The log of its weight."""
    text: str
    spare: int = 0
    """How many of its last characters no guess has touched. Negative if one took the next gap."""


@dataclass(frozen=True, eq=False)
class ContextCorrector(Correcting):
    rules: Rules
    masked: "GapModel | None"
    votes: int
    doubts_real_words: bool = False

    def likeliest(self, texts: Sequence[str]) -> list[str]:
        return [_readings_of(text, self)[0].text for text in texts]

    def by_frequency(self, text: str) -> str:
        return _readings(doubts_in(text, self.rules), self.rules.lexicon, None)[0].text

    def ballot_of(self, strings: Input) -> Ballot:
        beam: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
        for name, text in strings.fields.items():
            own = [Reading(0.0, text)] if name == TEMPLATE_FIELD else _readings_of(text, self)
            longer = [(s + r.score, (*values, r.text)) for s, values in beam for r in own]
            beam = sorted(longer, reverse=True)[: self.votes]
        weights = [w for score, _ in beam if (w := math.exp(score - beam[0][0])) >= LEAST_WEIGHT]
        total = sum(weights)
        return [
            (strings.with_values(v), w / total) for w, (_, v) in zip(weights, beam, strict=False)
        ]

    def likeness(self, text: str, typo: Edit) -> Likeness | None:
        old = text[typo.start : typo.end]
        around = text[max(typo.start - 1, 0) : typo.end + 1]
        has_a_space = any(map(str.isspace, old + typo.replacement)) or around.isspace()
        if has_a_space or "`" in text + typo.replacement or is_unspaced(text):
            return None
        edited, lexicon = apply_edits(text, [typo], typo.field), self.rules.lexicon
        doubts = doubts_in(edited, self.rules)
        start, end = typo.start, typo.start + len(typo.replacement)
        touched = [edited[a:b] for a, b in plain_words(edited) if a <= end and start <= b]
        # How a word ends decides whether a short word after it is a unit, or the t of a negation.
        short = [word for word in touched if len(word) <= LONGEST_UNIT]
        ends = tuple(word[-1] in "nN" for word in touched)
        return Likeness(
            doubts,
            (doubts, ends, *(w for w in touched if may_be_respaced_with_the_next(w, lexicon))),
            (doubts, *short, *(w for w in touched if may_be_respaced_with_the_last(w, lexicon))),
        )


@lru_cache(maxsize=4096)
def _readings_of(text: str, corrector: ContextCorrector) -> list[Reading]:
    doubts, lexicon = doubts_in(text, corrector.rules), corrector.rules.lexicon
    if corrector.doubts_real_words and corrector.masked:
        doubts = with_misfits(doubts, lexicon, corrector.masked)
    return _readings(doubts, lexicon, corrector.masked)


@lru_cache(maxsize=4096)
def _readings(doubts: SuspectFinder, lexicon: Lexicon, masked: "GapModel | None") -> list[Reading]:
    """Likeliest first."""
    parts, guesses = doubts
    gaps: Sequence[Gap | None] = [None] * len(guesses)
    if masked and any(len(each) > 1 for each in guesses):
        gaps = [Gap(masked, *each) for each in zip(masked.log_probs(parts), parts, strict=False)]
    beam = [Reading(0.0, parts[0], len(parts[0]))]
    for own, gap, part in zip(guesses, gaps, parts[1:], strict=True):
        scored = list(zip(scores_of(own, gap, lexicon), own, strict=True))
        scored = with_negations_ruled_out(scored, lexicon) if gap else scored
        longer = [each for reading in beam for each in _continued(reading, scored, part)]
        # A reading that has mended the next word already cannot be compared with the others yet.
        ahead = _best([each for each in longer if each.spare < 0])
        beam = ahead + _best([each for each in longer if each.spare >= 0])
    return beam


def _best(readings: list[Reading]) -> list[Reading]:
    by_text = {each.text: each for each in sorted(readings)}
    return sorted(by_text.values(), reverse=True)[:BEAM]


def _continued(
    reading: Reading, scored: Sequence[tuple[float, WordCandidate]], part: str
) -> list[Reading]:
    if reading.spare < 0:
        return [Reading(reading.score, reading.text + part, len(part))]
    return [
        Reading(
            reading.score + score,
            reading.text[: len(reading.text) - guess.before] + guess.text + part[guess.after :],
            len(part) - guess.after,
        )
        for score, guess in scored
        if guess.before <= reading.spare
    ]
