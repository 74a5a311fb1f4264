"""A candidate is a text that one typo, or on request two, would turn into the text as typed.

`Candidates.include` is the one test of what the guard's guarantee covers. It asks the very
functions that list the candidates, so a proof never skips a text that the guard would not try.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Edit, Input
from seqfool.core.language import Language
from seqfool.core.replies import Span
from seqfool.core.result import Suspect
from seqfool.defences.context.candidates import likeliest_correction
from seqfool.defences.context.lexicon import Lexicon, folded, plain_lexicon
from seqfool.defences.guard.spaced import APOSTROPHES, Change, SpacedWords
from seqfool.defences.guard.unspaced import UnspacedWords

GUARDED_FIELDS = (MAIN_FIELD, PAIR_FIELD)
"""To a deployed model, any other column is part of its template."""
_NEAR = 12
"""A typo is undone by a change that lies within this many characters of its suspect word."""
_SUSPECTS_OF_TWO_TYPOS = 4
"""Two typos in adjoining words leave at most this many suspect words."""
_NUMBER = re.compile(r"\d+")
_SPACE = re.compile(r"\s|\Z")


class SuspectWord(NamedTuple):
    """One suspect word has these corrections, each of which replaces whole words."""

    word: Edit
    """Its replacement is the word itself."""
    corrections: Sequence[Edit]


class Listing(NamedTuple):
    words: Sequence[SuspectWord]
    inputs: Mapping[Input, SuspectWord]
    """Each candidate maps to the word that it corrects, or the first of two."""
    is_complete: bool
    """If false, the limit was passed, and some candidates are missing."""


class Candidates:
    """Nothing changes after it is made, so threads can share it, and its memory stays flat."""

    def __init__(self, language: Language, own: Mapping[str, int], typos: int) -> None:
        self._lexicon = Lexicon(language, own) if own else plain_lexicon(language)
        words = language.real_words().union(map(folded, own)) if own else language.real_words()
        self._scripts: list[SpacedWords | UnspacedWords] = [SpacedWords(self._lexicon, words)]
        if UnspacedWords.are_in(language):
            self._scripts.append(UnspacedWords(language, words))
        self.typos = typos

    def of(self, typed: Input, limit: int) -> Listing:
        """Find the candidates, unless they or the suspect words are more than `limit`."""
        words: list[SuspectWord] = []
        inputs: dict[Input, SuspectWord] = {}
        for word, edits in self._corrected(typed, words):
            if edits:
                inputs.setdefault(typed.edited(edits), word)
            if max(len(inputs), len(words)) > limit:
                return Listing(words, inputs, is_complete=False)
        return Listing(words, inputs, is_complete=True)

    def _corrected(
        self, typed: Input, words: list[SuspectWord]
    ) -> Iterator[tuple[SuspectWord, tuple[Edit, ...]]]:
        """Yield each suspect word with no edits and then with each correction, and note it."""
        singles: list[tuple[SuspectWord, list[Edit]]] = []
        fields = ((name, text) for name, text in typed.fields.items() if name in GUARDED_FIELDS)
        for (name, text), script in product(fields, self._scripts):
            suspects = list(script.suspects(text, 0, len(text)))
            for number, suspect in enumerate(suspects):
                one = [
                    Edit(name, *each) for each in dict.fromkeys(script.corrections(text, suspect))
                ]
                two = []
                if self.typos > 1:
                    near = suspects[number : number + _SUSPECTS_OF_TWO_TYPOS]
                    changes = dict.fromkeys(script.corrections_of_two(text, near))
                    two = [Edit(name, *each) for each in changes]
                own = Edit(name, *suspect, text[slice(*suspect)])
                words.append(word := SuspectWord(own, one or two))
                singles.append((word, one))
                yield word, ()
                yield from ((word, (edit,)) for edit in (*one, *two))
        if self.typos > 1:
            correctable = [each for each in singles if each[1]]
            for (word, firsts), (_, seconds) in combinations(correctable, 2):
                for first, second in map(sorted, product(firsts, seconds)):
                    if first.field != second.field or first.end <= second.start:
                        yield word, (first, second)

    def include(self, meant: Input, typed: Input, typos: int) -> bool:
        """Tell whether `meant` is among the candidates of `typed`, by at most `typos` typos."""
        typos = min(typos, self.typos)
        fields = zip(typed.template.names, typed.values, meant.values, strict=True)
        differing = [(name, one, other) for name, one, other in fields if one != other]
        if not 0 < len(differing) <= typos:
            return False
        if any(name not in GUARDED_FIELDS for name, _, _ in differing):
            return False
        if all(self._undoing(one, other) for _, one, other in differing):
            return True
        return typos > len(differing) and self._has_two_typos(*differing[0][1:])

    def _undoing(self, typed: str, meant: str) -> list[tuple[Span, Change]]:
        """Return the corrections of one typo that turn `typed` into `meant`."""
        return [each for each in self._first_steps(typed, meant) if each[1].applied(typed) == meant]

    def _first_steps(self, typed: str, meant: str) -> Iterator[tuple[Span, Change]]:
        """Yield the corrections at the place where the texts first differ."""
        at = Prefix.similarity(typed, meant)
        for script in self._scripts:
            for suspect in script.suspects(typed, *_between_spaces(typed, at, at)):
                if _is_near(suspect, at):
                    yield from (
                        (suspect, each) for each in script.corrections(typed, suspect, meant)
                    )

    def _has_two_typos(self, typed: str, meant: str) -> bool:
        for suspect, first in self._first_steps(typed, meant):
            if meant.startswith(first.new, first.start):
                rest = typed[: first.end] + meant[first.start + len(first.new) :]
                seconds = self._undoing(typed, rest)
                if any(other != suspect and first.end <= each.start for other, each in seconds):
                    return True
        start, end = Prefix.similarity(typed, meant), len(typed) - Postfix.similarity(typed, meant)
        for script in self._scripts:
            suspects = list(script.suspects(typed, *_between_spaces(typed, start, max(start, end))))
            for number, suspect in enumerate(suspects):
                if _is_near(suspect, start):
                    near = suspects[number : number + _SUSPECTS_OF_TWO_TYPOS]
                    changes = script.corrections_of_two(typed, near, meant)
                    if any(each.applied(typed) == meant for each in changes):
                        return True
        return False

    def suspect_among(self, typed: Input, listing: Listing, differing: Sequence[Input]) -> Suspect:
        """Choose the word to blame for the candidates that got another answer.

        It is the first whose likeliest correction is among them, or else the first of all.
        """
        words = {listing.inputs[each].word: listing.inputs[each] for each in differing}
        corrected = ((word, self._likeliest(typed, word)) for word in words.values())
        blamed = (each for each in corrected if each[1] and typed.edited([each[1]]) in differing)
        first = next(iter(words.values()), listing.words[0])
        word, best = next(blamed, None) or (first, self._likeliest(typed, first))
        name, start, end, new = best or word.word
        text = typed.field(name)
        # Quotation marks around the word are no part of it.
        while start + 1 < end and text[start] in APOSTROPHES and new.startswith(text[start]):
            start, new = start + 1, new[1:]
        while start + 1 < end and text[end - 1] in APOSTROPHES and new.endswith(text[end - 1]):
            end, new = end - 1, new[:-1]
        correction = new if best else None
        return Suspect(
            field=name, start=start, end=end, word=text[start:end], correction=correction
        )

    def _likeliest(self, typed: Input, word: SuspectWord) -> Edit | None:
        """Return the correction of a suspect word that was likeliest meant, if it has any."""
        if not word.corrections:
            return None
        text = typed.field(word.word.field)
        # Some take in a neighbour, so all are compared over the widest span.
        start = min(each.start for each in word.corrections)
        end = max(each.end for each in word.corrections)
        capitals = _count_capitals(text[start:end])
        written = {
            text[start : each.start] + each.replacement + text[each.end : end]: each
            for each in word.corrections
        }

        def oddness(phrase: str) -> tuple[int, int, int]:
            mixed = sum(not (w[1:] == w[1:].lower() or w.isupper()) for w in phrase.split())
            return mixed, abs(_count_capitals(phrase) - capitals), len(phrase)

        keeping = [phrase for phrase, each in written.items() if _keeps_the_rest(text, each)]
        usual: dict[str, str] = {}
        for phrase in sorted(keeping or written, key=oddness):
            usual.setdefault(folded(phrase), phrase)
        return written[likeliest_correction(text[start:end], usual.values(), self._lexicon)]


@lru_cache(maxsize=2)
def plain_candidates(language: Language, typos: int) -> Candidates:
    return Candidates(language, {}, typos)


def _is_near(suspect: Span, at: int) -> bool:
    return suspect[0] - _NEAR <= at <= suspect[1] + _NEAR


def _keeps_the_rest(text: str, correction: Edit) -> bool:
    """Tell whether numbers and outer spaces stay, as in "3 days" for "3days", and not "days"."""
    old = text[correction.start : correction.end].strip(APOSTROPHES)
    new = correction.replacement.strip(APOSTROPHES)
    return _NUMBER.findall(old) == _NUMBER.findall(new) and (old, new) == (old.strip(), new.strip())


def _count_capitals(text: str) -> int:
    return sum(map(str.isupper, text))


def _between_spaces(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span to white space on both sides, within which the same words are suspect."""
    first = max(start - _NEAR, 0)
    while first and not text[first - 1].isspace():
        first -= 1
    found = _SPACE.search(text, min(end + _NEAR, len(text)))
    return first, found.start() if found else len(text)
