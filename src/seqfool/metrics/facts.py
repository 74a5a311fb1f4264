"""Find a text's language, and the numbers, dates and negations that it states.

The words for numbers and months come from ICU, so "zehn", "diez", "十" and "10" are one number.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from icu4py.messageformat import MessageFormat
from stop_words import get_stop_words

from seqfool.core.words import whole_word_pattern
from seqfool.edits.languages import BUILT_IN, ENGLISH

_MORE_NEGATIONS = {
    "it": "non no né mai nulla niente nessun nessuna nessuno senza",
    "nl": "niet nee geen niets niemand nooit nergens noch zonder",
    "pt": "não nem nunca jamais nada ninguém nenhum nenhuma sem",
}
_NEGATIONS = {code: each.negation for code, each in BUILT_IN.items()} | {
    code: whole_word_pattern(words.split()) for code, words in _MORE_NEGATIONS.items()
}
_BY_SCRIPT = {r"[\p{Hiragana}\p{Katakana}]": None, r"\p{Han}": "zh", r"\p{Cyrillic}": "ru"}
_IN_LATIN_LETTERS = ("de", "fr", "es", "it", "nl", "pt")
LEAST_FOREIGN_SHARE = 0.4
"""Code, jargon and typos put some unlisted words in English too."""
LEAST_STOP_WORDS = 0.2
LONGEST_NUMBER = 1000
"""Python refuses to read an integer of very many digits."""

_CASES = ("", "-genitive", "-dative", "-accusative", "-locative", "-ablative")
_GENDERS = ("", "-masculine", "-feminine", "-neuter", "-n", "-r", "-s", "-m")
_SCALES = (100, 1000, 10**6, 10**9)
_MORE_WORDS = {
    "zh": {"零": 0, "两": 2, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
    | {f"一十{digit}": 10 + n for n, digit in enumerate(["", *"一二三四五六七八九"])},
    "fr": {"quatre vingt": 80},
    "es": {"ciento": 100},
    "pt": {"cento": 100},
}
_AND = {"en": "and", "de": "und", "fr": "et", "nl": "en", "pt": "e"}
_DAY = 24 * 3600
_UNITS = {
    "second": ("time", 1), "minute": ("time", 60), "hour": ("time", 3600), "day": ("time", _DAY),
    "week": ("time", 7 * _DAY), "month": ("months", 1), "year": ("months", 12),
    "%": ("%", 1), "percent": ("%", 1), "$": ("$", 1), "dollar": ("$", 1), "usd": ("$", 1),
    "€": ("€", 1), "euro": ("€", 1), "eur": ("€", 1), "£": ("£", 1), "gbp": ("£", 1),
    "am": ("am", 1), "a.m": ("am", 1), "pm": ("pm", 1), "p.m": ("pm", 1),
}  # fmt: skip
_UNIT = regex.compile(r" ?(?:business |working |calendar )?(\L<units>)s?(?!\p{L})", units=_UNITS)
_NOTHING = regex.compile("(?!)")
_SIGN = regex.compile("([%$€£])| ([%$€£])")
_MINUS = regex.compile(
    r"(?<=(?:^|[\s(\[{=:|~≈<>])[*_`\"'“]{0,3})(?<!\d[%°€]? )[-\u2013]([$€£]?)(?=\.?\d)"
)
"""A minus may be typeset as a dash, or stand before a currency's sign. A range's dash is none."""
_DIGITS = (
    r"(?:(?<![\w)%°]|\d )-)?(?:\d{1,3}(?:[., ']\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)?"
    r"|(?<![\w.])\.\d+)"
)
_NO_NUMBER = re.compile(
    r"^ *\d{1,2}[.)] (?=.*\n+ *\d{1,2}[.)] )|(?<=\n) *\d{1,2}[.)] |(?<=\d):00\b", re.M
)
"""The markers of a list and the zeros of a full hour state nothing."""
_MAY_BE_A_VERB = re.compile(r"(?<!\d )(?<!\b(?:in|of|on|by) )\b(?:may|march)\b(?! \d)(?=.*\w)")


class Number(NamedTuple):
    written: str
    value: Fraction
    unit: tuple[str, int] | None = None
    """A unit has a kind, and a size among its kind."""
    is_weak: bool = False
    """The word often counts nothing, as "one", "first" and the German "ein"."""
    is_a_month: bool = False

    def equals(self, other: "Number") -> bool:
        if not (self.unit and other.unit):
            return self.value == other.value
        (kind, size), (other_kind, other_size) = self.unit, other.unit
        return kind == other_kind and self.value * size == other.value * other_size


@lru_cache(maxsize=256)
def language_of(text: str) -> str | None:
    """Return the code of a text's language, or None if it is none whose words are known here."""
    words = regex.findall(r"\p{L}+", text)
    foreign = [word for word in words if regex.match(r"\P{Latin}", word)]
    if 2 * len(foreign) >= len(words) > 0:
        return next((code for p, code in _BY_SCRIPT.items() if regex.search(p, text)), None)
    known = ENGLISH.real_words()
    lower = [word.lower() for word in words]
    unknown = {word for word in lower if word not in known and len(word) > 1}
    english = [word for word in lower if word in ENGLISH.stop_words()]
    marked = {c: [w for w in lower if w in _markers(c)] for c in _IN_LATIN_LETTERS if unknown}
    for code in sorted(marked, key=lambda code: -len(marked[code]))[:1]:
        own = set(marked[code])
        is_usual = len(marked[code]) >= LEAST_STOP_WORDS * len(words)
        if is_usual and own & unknown and len(own - set(english)) > len(set(english) - own):
            return code
    # A word with a capital may be a name, which belongs to no language.
    plain = [word for word in words if word.islower()]
    strange = sum(word in unknown for word in plain)
    is_foreign = strange > max(len(english), LEAST_FOREIGN_SHARE * len(plain), 1)
    return None if is_foreign else "en"


@cache
def _markers(code: str) -> frozenset[str]:
    return frozenset([*get_stop_words(code), *_words(code), *_months(code)])


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    text = _MINUS.sub(r"\1-", text)
    return regex.sub(r"(?<=\p{L})-(?=\p{L})", " ", text.lower()).replace("\u0451", "\u0435")


@cache
def _words(code: str) -> dict[str, int]:
    """Map the words that numbers are made of to their values, in every gender and case."""
    kinds = (f"{kind}{gender}" for kind in ("cardinal", "ordinal") for gender in _GENDERS)
    words: dict[str, int] = {}
    for rules in (kind + case for kind in kinds for case in _CASES[: None if code == "ru" else 1]):
        spell = MessageFormat(f"{{n,spellout,%spellout-{rules}}}", code).format
        for value in (*range(100), *range(200, 1000, 100)):
            words[_folded(spell({"n": value})).replace("\xad", "")] = value
        # Smaller scales go last, since "mil millones" ends in the word for a million.
        for scale in _SCALES[::-1] if code != "zh" else ():
            for times in (1, 2, 5) if scale > 100 else (1,):
                words[re.split("[ \xad]", _folded(spell({"n": times * scale})))[-1]] = scale
    return words | _MORE_WORDS.get(code, {})


@cache
def _months(code: str) -> dict[str, int]:
    formats = (MessageFormat(f"{{d,date,{form}}}", code) for form in ("MMMM", "LLLL"))
    return {
        each.format({"d": datetime(2001, month, 15)}).lower(): month
        for each in formats
        for month in range(1, 13)
    }


@cache
def _patterns(code: str | None) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """Return the patterns of a month, and of digits and words that may make up a number."""
    if code is None:
        return _NOTHING, regex.compile(f"(?P<part>{_DIGITS})")
    edge = "" if code == "zh" else r"\b"  # Chinese has no spaces, and its months are numbers.
    word = rf"(?: ?(?:{_AND.get(code, '')} ?)?(?P<part>\L<words>))"
    run = rf"(?P<part>{_DIGITS})(?:{word}+{edge})?|{edge}(?P<part>\L<words>){word}*{edge}"
    months = regex.compile(r"\b\L<names>\b", names=_months(code)) if edge else _NOTHING
    return months, regex.compile(run, words=_words(code))


def _value_of(digits: str, code: str | None) -> Fraction:
    """Read digits in any notation. Only "1.200" and "1,200" depend on the language."""
    digits = re.sub("[ ']", "", "".join(str(unicodedata.decimal(c, c)) for c in digits))
    *groups, last = re.split("[.,]", digits)
    marks = re.findall("[.,]", digits)
    thousands = "," if code in ("en", "zh", None) else "."
    is_whole = len(last) == 3 and len(set(marks)) == 1 and (len(marks) > 1 or thousands in marks)
    if not marks or (is_whole and groups[0].strip("-0")):
        return Fraction("".join([*groups, last]))
    return Fraction(f"{''.join(groups)}.{last}")


def _composed(parts: Sequence[Fraction]) -> Iterator[Fraction]:
    """Add up "two", "hundred" and "five". Parts that make no one number, give several."""
    terms: list[Fraction] = []
    for part in parts:
        if not part and terms and terms[-1] >= 100:
            continue  # Chinese says a zero for a place that is skipped.
        if terms and terms[-1] < part in (*_SCALES, 10**4, 10**8):
            smaller = [each for each in terms if each < part]
            terms = [*terms[: -len(smaller)], sum(smaller) * part]
        elif terms and (terms[-1] % 100 or part >= terms[-1]):
            yield sum(terms, Fraction())
            terms = [part]
        else:
            terms.append(part)
    yield sum(terms, Fraction())


@lru_cache(maxsize=256)
def numbers_in(text: str, code: str | None) -> tuple[Number, ...]:
    """Find the numbers, in digits or in the words of a language. A month counts as its number."""
    text = _NO_NUMBER.sub("", _folded(text))
    months, runs = _patterns(code)
    words = _words(code) if code else {}
    dated = months.findall(_MAY_BE_A_VERB.sub("", text) if code == "en" else text)
    found = [Number(each, Fraction(_months(code)[each]), is_a_month=True) for each in dated]
    for run in runs.finditer(text):
        parts = run.captures("part")
        values = [
            Fraction(words[each]) if each in words else _value_of(each[:LONGEST_NUMBER], code)
            for each in parts
        ]
        before = text[run.start() - 1 : run.start()]
        after = (_UNIT if code == "en" else _SIGN).match(text, run.end())
        unit = _UNITS.get(before) or (_UNITS[after[after.lastindex or 0]] if after else None)
        is_a_word = len(parts) == 1 and parts[0] in words and not unit
        is_weak = is_a_word and (values[0] == 1 or parts[0] in ("second", "segundo", "secondo"))
        written = before * (before in _UNITS) + run[0] + (after[0] if after else "")
        found += [Number(written, value, unit, is_weak) for value in _composed(values)]
    return tuple(found)


def numbers_lacking(text: str, other: str, code: str | None) -> list[Number]:
    """List the numbers of `text` that `other` does not state in any form."""
    others = set(numbers_in(other, code))
    own = (each for each in numbers_in(text, code) if not (each.is_weak or each in others))
    return [number for number in own if not any(map(number.equals, others))]


def negations_in(text: str, code: str | None) -> int:
    """Count the clauses that hold a negation, so that the French "ne ... pas" is one."""
    if code is None:
        return 0
    clauses = regex.split(r"[\p{Term}\n]", _folded(text))
    negation = re.compile(_NEGATIONS[code])
    found = [len(negation.findall(clause)) for clause in clauses]
    # Only in these languages do two negations not agree with each other.
    return sum(found) if code in ("en", "de", "nl", "zh") else sum(map(bool, found))


def changed_fact(clean: str, edited: str) -> str | None:
    """Say which number or negation a translation has lost or gained, if any."""
    code = language_of(clean)
    lost, new = numbers_lacking(clean, edited, code), numbers_lacking(edited, clean, code)
    if lost or new:
        return number_reason(lost, new)
    before, after = negations_in(clean, code), negations_in(edited, code)
    return None if before == after else f"a negation {'is lost' if after < before else 'appears'}"


def number_reason(lost: Sequence[Number], new: Sequence[Number]) -> str:
    what = "date" if any(each.is_a_month for each in (*lost, *new)) else "number"
    if lost and new:
        return f"a {what} differs: {lost[0].written} became {new[0].written}"
    return f"a {what} is lost: {lost[0].written}" if lost else f"a {what} appears: {new[0].written}"
