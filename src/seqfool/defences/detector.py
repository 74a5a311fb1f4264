"""Detect typos and attacks. A text scores as its most suspect word.

A word scores its surprisal under a language model, and more if its spelling looks like a typo.
"""

import hashlib
import json
import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from seqfool.core.capabilities import Surprisal
from seqfool.core.errors import InputError
from seqfool.core.files import write_atomically
from seqfool.core.inputs import Input
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.result import FORMAT_VERSION, require_readable
from seqfool.core.words import LETTER_RUN, composed, is_non_word, is_unspaced
from seqfool.data.languages import fingerprint_unless_english, language_from, stored_language
from seqfool.defences.cleaners import normalised
from seqfool.edits.characters import alphabet_in, character_kinds
from seqfool.edits.languages import ENGLISH, homophone_typos
from seqfool.models.auxiliary import surprisals
from seqfool.options.shared import GivenLanguage

TYPO_BITS = 20.0
"""A word that looks like a typo gets these bits too, since a rare name is as surprising."""
UNCALIBRATED_THRESHOLD = 45.0
_LONGEST_TYPO = 30
# Stored calibrations rest on English words being cut at every other letter.
_ENGLISH_RUN = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")


def _is_odd(word: str, language: Language) -> bool:
    parts = _ENGLISH_RUN.findall(word) if language is ENGLISH else LETTER_RUN.findall(word)
    return normalised(word, language) != word or any(
        _looks_like_a_typo(part, language) for part in parts if not is_unspaced(part)
    )


def _looks_like_a_typo(word: str, language: Language) -> bool:
    """Tell whether `word` is a non-word one edit from a real word, or two words run together."""
    known, lower = language.real_words(), word.lower()
    if len(word) > _LONGEST_TYPO or not is_non_word(word, known):
        return False
    elided, _, rest = lower.replace("\u2019", "'").partition("'")
    if rest and f"{elided}'" in known:
        lower = rest
    return _is_two_words(lower, language) or any(
        lower[: slot.start] + new + lower[slot.end :] in known
        for kind in character_kinds(alphabet_in(language, "letters"))
        for slot in kind.slots(lower, language)
        for new in slot.replacements
    )


def _is_two_words(word: str, language: Language) -> bool:
    common = _common_words(language)
    cuts = ((word[:at], word[at:]) for at in range(len(word)))
    if language.code == "de":
        # German makes new words of any two nouns, but not of its stop words.
        cuts = (cut for cut in cuts if not language.stop_words().isdisjoint(cut))
    return any(first in common and second in common for first, second in cuts)


@lru_cache(maxsize=8)
def _common_words(language: Language) -> frozenset[str]:
    return frozenset(language.common_words())


class Suspect(NamedTuple):
    score: float
    field: str
    start: int
    end: int


class Detector(NamedTuple):
    judge: Model
    typo_bits: float = TYPO_BITS
    language: Language = ENGLISH

    def suspects(self, inputs: Sequence[Input]) -> list[Suspect]:
        texts = list(dict.fromkeys(text for each in inputs for text in each.values if text))
        read = dict(zip(texts, surprisals(self.judge, texts), strict=True))
        return [
            max(
                suspect
                for name, text in strings.fields.items()
                if text
                for suspect in self._words(name, text, read[text])
            )
            for strings in inputs
        ]

    def scores(self, inputs: Sequence[Input]) -> list[float]:
        return [suspect.score for suspect in self.suspects(inputs)]

    def _words(self, field: str, text: str, tokens: Sequence[Surprisal]) -> list[Suspect]:
        language, words = self.language, self.language.words(text)
        if not words:
            return [Suspect(0.0, field, 0, 0)]
        starts = [word.run_start for word in words]
        typos = homophone_typos(text, language) if language.sound_alikes else []
        in_a_typo = {at for typo in typos for at in range(typo.start, typo.end)}
        are_odd = (
            word.start in in_a_typo or _is_odd(composed(text[word.start : word.end]), language)
            for word in words
        )
        scores = [self.typo_bits * is_odd for is_odd in are_odd]
        for token in tokens:
            scores[max(bisect_right(starts, max(token.end - 1, token.start)) - 1, 0)] += token.bits
        return [Suspect(s, field, w.start, w.end) for s, w in zip(scores, words, strict=True)]


def threshold_for(clean_scores: Sequence[float], false_alarms: float) -> float:
    """Return the score that a new clean row exceeds with probability at most `false_alarms`.

    With too few rows to promise that, it is their highest score.
    """
    rank = math.ceil(round((len(clean_scores) + 1) * (1 - false_alarms), 9))
    return sorted(clean_scores)[min(rank, len(clean_scores)) - 1]


@dataclass(frozen=True)
class Calibration:
    judge: str
    fingerprint: str
    threshold: float
    false_alarms: float
    rows: int
    slip_bits: float = TYPO_BITS
    language: str | None = None
    language_fingerprint: str | None = None
    """For English, neither the language nor its fingerprint is stored."""

    def digest(self) -> str:
        """Return a hash of all that decides which texts are flagged."""
        deciding = [self.fingerprint, self.threshold, self.slip_bits]
        if self.language_fingerprint:
            deciding.append(self.language_fingerprint)
        return hashlib.sha256(json.dumps(deciding).encode()).hexdigest()

    def save(self, path: Path) -> None:
        stored = {name: value for name, value in asdict(self).items() if value is not None}
        content = {"format_version": FORMAT_VERSION, **stored}
        write_atomically(path, json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> "Calibration":
        if not path.is_file():
            raise InputError(
                f"There is no calibration {path}. Make it with `seqfool detect MODEL --clean "
                f"FILE --calibration {path}`."
            )
        try:
            content = json.loads(path.read_bytes())
            require_readable(content["format_version"], str(path))
            numbers = {n: float(content[n]) for n in ("threshold", "false_alarms", "slip_bits")}
            if not all(map(math.isfinite, numbers.values())):
                raise ValueError
            language = ("language", "language_fingerprint") if "language" in content else ()
            strings = {name: str(content[name]) for name in ("judge", "fingerprint", *language)}
            stored: dict[str, Any] = {**numbers, **strings}
            return cls(rows=int(content["rows"]), **stored)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"{path} is damaged, or is no calibration. Calibrate again into a new file."
            ) from error

    def named_judge(self) -> str:
        """Return the judge's name. A file may name a model to load, but never code to import."""
        if re.match(r"[\w.]+:\w", self.judge):
            raise InputError(
                f"The calibration's judge is code, {self.judge}. Give it with --judge."
            )
        return self.judge

    def language_for(self, given: GivenLanguage) -> Language:
        """Return the language that it was made in. One that is given must be the same."""
        if given is None:
            language = stored_language(self.language, self.language_fingerprint, "the calibration")
        else:
            language = language_from(given)
        if fingerprint_unless_english(language) != self.language_fingerprint:
            raise InputError(
                f"The calibration was made with --language {self.language or 'en'}, and the words "
                f"of {language.name} differ. Use that language, or calibrate into a new file with "
                "--clean."
            )
        return language

    def detector(self, judge: Model, language: GivenLanguage = None) -> Detector:
        if judge.fingerprint() != self.fingerprint:
            raise InputError(
                f"The calibration was made with {self.judge}, and {judge.name} differs. Use that "
                "judge, or calibrate into a new file with --clean."
            )
        return Detector(judge, self.slip_bits, self.language_for(language))
