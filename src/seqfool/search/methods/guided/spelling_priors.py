"""These priors come from spelling alone, for a model that gives no scores.

A typo does most harm where the model reads other tokens for it, and meaningful ones. The model's
tokeniser is unknown, so the language's common words stand in for its vocabulary.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from seqfool.core.edits import Slot
from seqfool.core.inputs import Edit
from seqfool.core.language import COMMON_WORDS, Language
from seqfool.core.words import LETTER_RUN, is_unspaced, plain_word
from seqfool.search.methods.guided.priors import LONGEST_REGION, Region
from seqfool.search.protocol import Search

# The weights are log odds. They were fitted on DistilBERT and the first 200 rows of SST-2's
# development set, and those for real words on a TF-IDF model and Banking77's training set.
LONG_WORD, STOP_WORD, RARE_WORD, NEGATION = 0.25, -0.45, 0.2, 0.6
KEEPS_THE_WORD, KEEPS_ITS_FIRST_TOKEN, LATE_IN_THE_WORD = -0.3, -0.65, -0.3
NEW_FIRST_TOKEN, NEW_SHORT_TOKEN, SINGLE_LETTER = 0.85, 0.3, 0.9
USUAL_SPELLING = 0.15
REAL_WORD, COMMON_WORD = 0.7, 2.0
ALL_TYPOS_ALIKE = 0.2
"""With this chance any typo of a word does what the others do, as in a bag of words."""

WORD_OF_A_LESSON = 0.5
WEIGHT_OF_LESSONS = 0.4
FEW_LESSONS = 4
"""Lessons get half their weight when there are this many."""
MOST_RANKED_IN_A_SLOT = 128

_WORD_START = re.compile(r"[^\W\d_]*")


class Typo(NamedTuple):
    """A typo is what an edit makes of the word or words that it touches, in lower case."""

    old: str
    new: str
    at: int
    """The first difference is at this offset."""
    removed: int
    added: str


class RankedMove(NamedTuple):
    chance: float
    """If some move of this word breaks the row, it is this one with about this chance."""
    move: Edit


def _letters_at_the_start(text: str) -> str:
    letters = _WORD_START.match(text)[0]  # type: ignore[index]
    return "" if is_unspaced(letters) else letters.lower()


def _typos(text: str, start: int, end: int, replacements: Sequence[str]) -> Iterator[Typo]:
    before = _letters_at_the_start(text[max(start - LONGEST_REGION, 0) : start][::-1])[::-1]
    after = _letters_at_the_start(text[end : end + LONGEST_REGION])
    old = before + text[start:end].lower() + after
    for added in replacements:
        new = before + added.lower() + after
        yield Typo(old, new, Prefix.similarity(old, new), end - start, added)


class _Vocabulary:
    """Stand in for a subword tokeniser, which takes the longest token that it knows."""

    def __init__(self, language: Language) -> None:
        # English's common words are those of novels, and its frequencies add today's.
        commonest = islice(language.frequencies(), COMMON_WORDS)
        self.common = frozenset([*language.common_words(), *commonest])
        self.real = language.real_words()
        counts = Counter(trigram for word in self.common for trigram in _trigrams(word))
        scale = 1e5 / max(counts.total(), 1)
        self._log_counts = {trigram: math.log1p(n * scale) for trigram, n in counts.items()}

    def first_token(self, word: str) -> str:
        for length in range(min(len(word), LONGEST_REGION), 1, -1):
            if word[:length] in self.common:
                return word[:length]
        return word[:1]

    def log_odds(self, typo: Typo) -> float:
        old, new, at, _, added = typo
        first = len(self.first_token(new))
        odds = LATE_IN_THE_WORD * at / max(len(old), 1) + KEEPS_THE_WORD * new.startswith(old)
        if first > max(at, 1):
            odds += NEW_FIRST_TOKEN if first > 2 else NEW_SHORT_TOKEN
        elif first > 3:
            odds += KEEPS_ITS_FIRST_TOKEN
        # Letters that often go together make long tokens, and those have a meaning of their own.
        if around := _trigrams(new[: at + len(added) + 2])[max(at - 1, 0) : at + len(added) + 1]:
            usual = sum(self._log_counts.get(trigram, 0) for trigram in around) / len(around)
            odds += USUAL_SPELLING * usual
        words = plain_word(new).split()
        if len(new) == 1:
            odds += SINGLE_LETTER
        elif words != old.split() and self.real.issuperset(words):
            odds += REAL_WORD + COMMON_WORD * self.common.issuperset(words)
        return odds

    def traits(self, typo: Typo) -> list[Hashable]:
        """Name the kinds that a typo is of: by its shape, its place, and what it puts in."""
        old, new, at, removed, added = typo
        place = "start" if at == 0 else "end" if at + max(removed, 1) >= len(old) else "inside"
        first = self.first_token(new)
        return [
            ("shape", min(removed, 2), min(len(added), 2)),
            ("place", place, old.isalpha()),
            ("letters", added),
            ("token", first) if len(first) > at else ("no new token",),
            ("word", new),
        ]


def _trigrams(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[at : at + 3] for at in range(len(word))]


_vocabulary_of = lru_cache(maxsize=8)(_Vocabulary)


class SpellingPriors:
    """Weigh words and their moves by spelling, and by what broke the first batch of rows."""

    def __init__(self, search: Search) -> None:
        self._search, self._language = search, search.space.rules.language
        self._vocabulary, lessons = _vocabulary_of(self._language), search.lessons or ()
        taught = [next(_typos(text, e.start, e.end, [e.replacement])) for text, e in lessons]
        self._broken_words = {typo.old for typo in taught}
        self._taught_replacements = {typo.added for typo in taught}
        counts = Counter(trait for typo in taught for trait in self._vocabulary.traits(typo))
        weight = WEIGHT_OF_LESSONS / (len(taught) + FEW_LESSONS)
        self._taught = {trait: weight * count for trait, count in counts.items()}

    def of_word(self, region: Region) -> float:
        """Return the log odds that a word matters."""
        run = self._search.space.original.field(region.field)[region.start : region.end]
        found = LETTER_RUN.search(run)
        word = plain_word(found[0] if found else run).lower()
        return (
            LONG_WORD * math.log(len(word) or 1)
            + STOP_WORD * (not found or word in self._language.stop_words())
            + RARE_WORD * (bool(found) and word not in self._vocabulary.common)
            + NEGATION * bool(self._language.count_negations(run))
            + WORD_OF_A_LESSON * (word in self._broken_words)
        )

    def of_moves(self, region: Region) -> Iterator[RankedMove]:
        """Yield the legal moves of one word that give distinct texts, the most promising first."""
        space = self._search.space
        text, extend = space.original.field(region.field), space.extender(space.clean)
        start, end = region.slots[0].start, max(slot.end for slot in region.slots)
        seen: set[str] = set()

        def is_new(move: Edit) -> bool:
            typed = text[start : move.start] + move.replacement + text[move.end : end]
            was_seen = typed in seen
            seen.add(typed)
            return not was_seen and extend(move) is not None

        moves, typos, unranked = self._sample(text, region.slots)
        ranked = sorted(zip(self._chances(typos), moves, typos, strict=True), key=lambda t: -t[0])
        # A word is spoilt alone or, by an edit of a space, with the next. Each way comes early.
        spoilt: set[str] = set()
        for chance, move, typo in ranked:
            if typo.old not in spoilt and is_new(move):
                spoilt.add(typo.old)
                yield RankedMove(chance + ALL_TYPOS_ALIKE, move)
        yield from (RankedMove(chance, move) for chance, move, _ in ranked if is_new(move))
        yield from (RankedMove(ranked[-1][0], move) for move in unranked if is_new(move))

    def _sample(
        self, text: str, slots: Sequence[Slot]
    ) -> tuple[list[Edit], list[Typo], Iterator[Edit]]:
        """Return the moves to rank with their typos, and the rest of any whole vocabulary."""
        moves: list[Edit] = []
        typos: list[Typo] = []
        rest: list[Slot] = []
        for slot in slots:
            offered = self._search.random.sample(slot.replacements, len(slot.replacements))
            offered.sort(key=lambda added: added not in self._taught_replacements)
            chosen = replace(slot, replacements=offered[:MOST_RANKED_IN_A_SLOT])
            moves += chosen.edits()
            typos += _typos(text, slot.start, slot.end, chosen.replacements)
            rest.append(replace(slot, replacements=offered[MOST_RANKED_IN_A_SLOT:]))
        return moves, typos, chain.from_iterable(map(Slot.edits, rest))

    def _chances(self, typos: Sequence[Typo]) -> list[float]:
        odds = [math.exp(self._vocabulary.log_odds(typo)) for typo in typos]
        total = sum(odds)
        chances = [each / total for each in odds]
        if not self._taught:
            return chances
        # The typos of a taught kind share its weight, so a narrow kind gains most.
        by_kind: dict[Hashable, list[int]] = defaultdict(list)
        for number, typo in enumerate(typos):
            for trait in self._vocabulary.traits(typo):
                if trait in self._taught:
                    by_kind[trait].append(number)
        for trait, numbers in by_kind.items():
            share = self._taught[trait] / sum(odds[number] for number in numbers)
            for number in numbers:
                chances[number] += share * odds[number]
        return chances
