"""What edits and constraints need to know about a language."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from seqfool.core.words import Word, find_words


@dataclass(frozen=True, kw_only=True)
class Language:
    """The word lists are functions, so that each is read only when it is needed."""

    code: str
    name: str
    letters: str
    neighbouring_keys: Mapping[str, str]
    negation: re.Pattern[str]
    real_words: Callable[[], frozenset[str]]
    common_words: Callable[[], Sequence[str]]
    """What word edits put in, where the model has no vocabulary of whole words."""
    stop_words: Callable[[], frozenset[str]]
    sound_alikes: Callable[[str], str] | None = None
    """Where a slip is a whole wrong character, as in Chinese: those that sound like one."""

    def describe(self) -> str:
        return self.name

    def words(self, text: str) -> list[Word]:
        """Each has the `start` and `end` of a word, without the punctuation around it."""
        return find_words(text)

    def count_negations(self, text: str) -> int:
        return len(self.negation.findall(text))
