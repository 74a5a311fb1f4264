"""Notice text that is plainly not in the stated language.

It takes positive evidence: another script, or another language's stop words among words that
the stated language lacks. Names, jargon, code and typos give neither.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from random import Random

import regex
from stop_words import get_stop_words

from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD
from seqfool.core.language import Language
from seqfool.core.result import Result
from seqfool.core.words import composed, is_non_word, is_unspaced, letter_runs
from seqfool.edits.languages import BUILT_IN, ENGLISH

ROWS_READ, CHARACTERS_READ = 1000, 1000
FEWEST_WORDS = 3
FOREIGN_SHARE = 0.1
"""A file is foreign at this share of the texts that are long enough to tell."""
LEAST_SHARE_OF_ALL = 0.05

_BY_STOP_WORDS = {
    "en": "English", "de": "German", "es": "Spanish", "fr": "French",
    "it": "Italian", "nl": "Dutch", "pt": "Portuguese",
}  # fmt: skip
_BY_SCRIPT = {"CYRILLIC": "ru", "CJK": "zh"}
_UNKNOWN = ""
_WITHIN_A_NAME = regex.compile(
    r"(?<=\p{Lu}\p{L}* )(?:(?:d[aeiou]|d[aeo]s|de[lnr]|della|l[ae]|v[ao]n|y) )+(?=\p{Lu})"
)
# Whole tokens only, so that no word is taken from an address or from code.
_PROSE = regex.compile(r"(?<!\S)[\p{Pi}\p{Pf}(\"„¿¡]*(\p{L}+(?:['-]\p{L}+)*)[^\w\s]*(?!\S)")


def foreign_text_warning(
    rows: Iterable[Example | Result], count: int, language: Language, field: str | None = None
) -> str | None:
    """Return a warning if many of the `count` rows are foreign. `field` limits what is read."""
    read = set(Random(0).sample(range(count), min(count, ROWS_READ)))
    by_field: dict[str, list[str]] = {}
    for row in (row for number, row in enumerate(rows) if number in read):
        fields = row.columns | {MAIN_FIELD: row.text, PAIR_FIELD: row.pair}
        for name in [field] if field else [MAIN_FIELD, PAIR_FIELD]:
            if isinstance(text := fields.get(name), str):
                by_field.setdefault(name, []).append(composed(text[:CHARACTERS_READ]))
    return next(filter(None, (_warning(texts, language) for texts in by_field.values())), None)


def _warning(texts: Sequence[str], language: Language) -> str | None:
    codes = [_likely_code(text, language) for text in texts]
    foreign = Counter(code for code in codes if code not in (None, language.code))
    told = sum(code is not None for code in codes)
    if foreign.total() < max(1, FOREIGN_SHARE * told, LEAST_SHARE_OF_ALL * len(texts)):
        return None
    ((code, _),) = foreign.most_common(1)
    share = foreign.total() / len(texts)
    what = "The text is" if len(texts) == 1 else f"{share:.0%} of the rows are"
    remedy = f"Give --language one of {', '.join(BUILT_IN)}, or a language of your own."
    if code in BUILT_IN:
        remedy = f"For {BUILT_IN[code].name}, give --language {code}."
    elif code:
        remedy = f"For {_BY_STOP_WORDS[code]}, give --language a TOML file that names a word list."
    return f"{what} plainly not {language.name}, whose letters and words are being used. {remedy}"


def _likely_code(text: str, language: Language) -> str | None:
    """Return the code of `language`, unless the text is plainly in another or too short to tell."""
    words = [text[start:end] for start, end in letter_runs(text)]
    scripts = Counter(_script(word) for word in words if len(word) > 1 or is_unspaced(word))
    own = _scripts_of(language)
    for script, count in scripts.most_common(1):
        is_most = count > scripts.total() / 2 and count >= 2
        # Latin names and terms turn up in every script, so Latin alone is no evidence.
        if is_most and script != "LATIN" and script not in own:
            has_kana = "HIRAGANA" in scripts
            return _UNKNOWN if has_kana else _BY_SCRIPT.get(script, _UNKNOWN)
    if len(words) < FEWEST_WORDS:
        return None
    if "LATIN" not in own and own & scripts.keys():
        return language.code
    prose = _PROSE.findall(_WITHIN_A_NAME.sub("", text).replace("\u2019", "'"))
    return _by_stop_words(prose, language) or language.code


def _script(word: str) -> str:
    """Return the script of a word's letters. A word with one look-alike in it is still Latin."""
    if any(map(str.isascii, word)):
        return "LATIN"
    return unicodedata.name(unicodedata.normalize("NFKC", word)[0], "?").split()[0]


@cache
def _scripts_of(language: Language) -> set[str]:
    return {"CJK"} if language.sound_alikes else set(map(_script, language.letters))


@cache
def _stop_words(code: str) -> frozenset[str]:
    return ENGLISH.stop_words() if code == "en" else frozenset(get_stop_words(code))


def _by_stop_words(words: Sequence[str], language: Language) -> str | None:
    is_a_name = all(word[0].isupper() for word in words)
    if len(words) < FEWEST_WORDS or (is_a_name and not all(map(str.isupper, words))):
        return None
    distinct = {part for word in words for part in regex.findall("[^']+'?", word.lower())}
    found = {code: distinct & _stop_words(code) for code in _BY_STOP_WORDS}
    code = max(found, key=lambda code: len(found[code]))
    own = distinct & language.stop_words()
    for_it = {word for word in found[code] - own if len(word) > 1}
    is_stated = code == language.code or _BY_STOP_WORDS[code] == language.name
    if is_stated or len(for_it) <= 2 * len(own - found[code]):
        return None
    if not _scripts_of(language) & {"LATIN"}:
        return code if len(for_it) > 1 else None
    if code == "en" and len(for_it) >= FEWEST_WORDS:
        return code  # Other languages' lists have borrowed too many of its words to count them.
    known = language.real_words()
    unknown = sum(is_non_word(word.lower(), known) for word in words) / len(words)
    if len(for_it) > 1:
        return code if unknown >= 1 / 3 else None
    return code if unknown >= 2 / 3 and for_it.isdisjoint(known) else None
