"""A language holds the letters, keyboard and word lists that edits and defences need."""

import hashlib
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

from seqfool.core.errors import InputError
from seqfool.core.words import Word, composed, find_words, plain_word, whole_word_pattern

# With four rows, the first is the row of digits. A space stands for a key without a letter.
LAYOUTS: dict[str, Sequence[str]] = {
    "qwerty": ("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    "qwertz": ("          ß", "qwertzuiopü", "asdfghjklöä", "yxcvbnm"),
    "azerty": (" é    è çà", "azertyuiop", "qsdfghjklmù", "wxcvbn"),
    "spanish": ("qwertyuiop", "asdfghjklñ", "zxcvbnm"),
    "jcuken": ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"),
}
_INDENTS = (-0.5, 0.0, 0.25, 0.75)
"""Each row of keys starts this many keys to the right."""


def neighbouring_keys(layout: str | Sequence[str], letters: str = "") -> dict[str, str]:
    """Map each letter of a layout, given by its name or its rows, to the letters that touch it.

    Those of `letters` that are typed with an accent key get their bare letter and its neighbours.
    """
    rows = LAYOUTS.get(layout.lower(), ()) if isinstance(layout, str) else layout
    if len(rows) not in (3, 4):
        raise InputError(
            f"{layout!r} is no keyboard. Give one of {', '.join(LAYOUTS)}, or three or four rows "
            'of keys such as ["qwertyuiop", "asdfghjkl", "zxcvbnm"].'
        )
    places = {
        key: (row, column + indent)
        for row, (keys, indent) in enumerate(zip(rows, _INDENTS[-len(rows) :], strict=True))
        for column, key in enumerate(composed(keys.lower()))
        if key.isalpha()
    }
    beside = {
        key: "".join(
            other
            for other, (other_row, other_x) in places.items()
            if other != key and abs(other_row - row) <= 1 and abs(other_x - x) <= 1
        )
        for key, (row, x) in places.items()
    }
    for letter in letters:
        bare = unicodedata.normalize("NFD", letter)[0]
        if letter not in beside and bare in beside:
            beside[letter] = bare + beside[bare]
    return beside


NEIGHBOURING_KEYS = neighbouring_keys("qwerty")
COMMON_WORDS = 5000
RAREST_LETTER = 1e-4
"""A letter with a smaller share of a word list comes from a foreign name."""

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Language:
    """A language has letters, a keyboard and words. `from_words` makes one of your own.

    The word lists are functions, so that each is read only when it is needed. Their words are
    composed (NFC) and in lower case, but for names that count only if capitalised.
    """

    code: str
    name: str
    letters: str
    neighbouring_keys: Mapping[str, str]
    negation: str
    """This pattern matches in any letter case. It is compiled on first use, which may be slow."""
    real_words: Callable[[], frozenset[str]]
    """Real words include every inflected form. An entry such as "l'" may stand before any other."""
    frequencies: Callable[[], Mapping[str, float]]
    """Words map to their shares of running text, commonest first. Rare ones may be missing."""
    common_words: Callable[[], Sequence[str]]
    """Word edits put these in, where the model has no vocabulary of whole words."""
    stop_words: Callable[[], frozenset[str]]
    sound_alikes: Callable[[str], str] | None = None
    """A character maps to its homophones, where typos are whole characters, as in Chinese."""
    given_as: str | None = None
    """A run stores this code, file or reference, by which the language was found."""

    @classmethod
    def from_words(
        cls,
        name: str,
        words: Iterable[str] | Mapping[str, float],
        *,
        keyboard: str | Sequence[str] = "qwerty",
        code: str | None = None,
        letters: str | None = None,
        stop_words: Iterable[str] = (),
        negations: Iterable[str] = (),
    ) -> "Language":
        """Make a language from a word list and a keyboard layout.

        Args:
            name: What reports call it.
            words: Its real words, in every inflected form. A mapping gives each word's count.
            keyboard: qwerty, qwertz, azerty, spanish, jcuken, or the rows of keys from the top.
            code: Its two-letter code. Default: the name.
            letters: What edits may put in. Default: those of the keyboard and of the words.
            stop_words: For `keep_stop_words`.
            negations: For `keep_negations`.

        Example:
            >>> dutch = seqfool.Language.from_words("Dutch", ["huis", "muis"], negations=["niet"])
            >>> dutch.count_negations("niet mooi")
            1
        """
        frequencies = _shares(words)
        if not frequencies:
            raise InputError(f"{name} has no words. Give at least one.")
        letters = composed(letters) if letters else _letters_of(frequencies, keyboard)
        return cls(
            code=code or name,
            name=name,
            letters=letters,
            neighbouring_keys=neighbouring_keys(keyboard, letters),
            negation=whole_word_pattern(_listed(negations, "negations")),
            real_words=partial(_itself, frozenset(frequencies)),
            frequencies=partial(_itself, frequencies),
            common_words=partial(_itself, tuple(frequencies)[:COMMON_WORDS]),
            stop_words=partial(_itself, frozenset(_listed(stop_words, "stop words"))),
        )

    def __repr__(self) -> str:
        return f"<Language {self.name}>"

    def describe(self) -> str:
        return self.name

    def words(self, text: str) -> list[Word]:
        """Find the words. Each has a `start` and an `end`, without the punctuation around it."""
        return find_words(text)

    def count_negations(self, text: str) -> int:
        return len(self._negations.findall(composed(text)))

    @cached_property
    def _negations(self) -> re.Pattern[str]:
        return re.compile(self.negation, re.IGNORECASE)

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of all that decides the allowed edits and their corrections."""
        content = (
            self.letters,
            sorted(self.neighbouring_keys.items()),
            self.negation,
            # A sum needs no order, and sorting a million words is slow.
            sum(zlib.crc32(word.encode()) for word in self.real_words()),
            list(self.frequencies().items()),
            list(self.common_words()),
            sorted(self.stop_words()),
            self.sound_alikes and list(map(self.sound_alikes, "".join(self.common_words()))),
        )
        return hashlib.sha256(repr(content).encode()).hexdigest()


def _itself(value: Value) -> Value:
    """Return `value`. Unlike a lambda, a partial of this can be sent to a worker."""
    return value


def _plain(word: str) -> str:
    return plain_word(word.strip().lower())


def _listed(words: Iterable[str], what: str) -> list[str]:
    if isinstance(words, str) or not isinstance(words, Iterable):
        raise InputError(f"The {what} must be a list of words, not {words!r}.")
    return [_plain(word) for word in words if word.strip()]


def _shares(words: Iterable[str] | Mapping[str, float]) -> dict[str, float]:
    counts: dict[str, float] = {}
    if isinstance(words, Mapping):
        for word, count in words.items():
            counts[_plain(word)] = counts.get(_plain(word), 0) + count
    else:
        plain = _listed(words, "words")
        # A set has another order in every process, and the fingerprint must not.
        counts = dict.fromkeys(sorted(plain) if isinstance(words, set | frozenset) else plain, 1)
    total = sum(counts.values()) or 1
    return {word: counts[word] / total for word in sorted(counts, key=lambda word: -counts[word])}


def _letters_of(words: Collection[str], keyboard: str | Sequence[str]) -> str:
    counts = Counter(filter(str.isalpha, "".join(words)))
    least = RAREST_LETTER * counts.total()
    usual = {letter for letter, count in counts.items() if count >= least}
    keys = neighbouring_keys(keyboard).keys()
    return "".join(sorted(usual | keys if usual & keys else usual))
