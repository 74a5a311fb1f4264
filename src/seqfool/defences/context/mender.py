"""From a text to its likeliest readings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from seqfool.core.capabilities import Likeness, Mending
from seqfool.core.edits import Edit, apply_edits
from seqfool.core.inputs import Input
from seqfool.core.prompts import TEMPLATE_FIELD
from seqfool.core.words import is_unspaced
from seqfool.defences.context.doubts import Doubts, doubts_in
from seqfool.defences.context.guesses import (
    Guess,
    Rules,
    may_be_respaced_with_the_last,
    may_be_respaced_with_the_next,
)
from seqfool.defences.context.lexicon import Lexicon
from seqfool.defences.context.real_words import with_misfits
from seqfool.defences.context.scores import Gap, scores_of, with_negations_ruled_out
from seqfool.defences.protected import LONGEST_UNIT, plain_words
from seqfool.defences.voting import Ballot

if TYPE_CHECKING:
    from seqfool.models.huggingface.gaps import GapModel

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
class Mender(Mending):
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
def _readings_of(text: str, mender: Mender) -> list[Reading]:
    doubts, lexicon = doubts_in(text, mender.rules), mender.rules.lexicon
    if mender.doubts_real_words and mender.masked:
        doubts = with_misfits(doubts, lexicon, mender.masked)
    return _readings(doubts, lexicon, mender.masked)


@lru_cache(maxsize=4096)
def _readings(doubts: Doubts, lexicon: Lexicon, masked: "GapModel | None") -> list[Reading]:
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


def _continued(reading: Reading, scored: Sequence[tuple[float, Guess]], part: str) -> list[Reading]:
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
