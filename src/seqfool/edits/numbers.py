"""`numbers` writes a number, a date or an amount in another way, with the same value.

Digits that name something are left alone: a code, a year, a time, a version, "Room 12".
"""

import datetime
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import regex
from icu4py.messageformat import MessageFormat

from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.inputs import Edit
from seqfool.core.rewrites import Rewrite
from seqfool.edits.layout import is_about_its_wording, is_code

LONGEST_SPELT = 12
"""A number with more digits than this is not put into words."""


class Written(NamedTuple):
    """The span of a text from `start` to `end` may also be written in these ways."""

    start: int
    end: int
    spoken: str | None
    """Dictation gives this form. There is none if the text is in words already."""
    others: list[str]


@cache
def _speller(rule: str) -> MessageFormat:
    return MessageFormat(f"{{n,spellout,%spellout-{rule}}}", "en")


def in_words(digits: str, rule: str = "cardinal") -> str:
    whole, _, fraction = digits.replace(",", "").partition(".")
    words = _speller(rule).format({"n": int(whole)})
    return " ".join([words, "point", *map(in_words, fraction)]) if fraction else words


def _ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < number % 100 < 14 else number % 10, "th")
    return f"{number}{ending}"


_MONTHS = (
    "January February March April May June July August September October November December"
).split()
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", f"(?P<month>{'|'.join(_MONTHS)})"
_YEAR = r"(?P<year>[12]\d{3})"
_ALONE = r"(?<![\w#/:.,+*^=\u2013\u2212$\u00a3\u20ac-]|\d )", r"(?![\w/*^=+\u2013-]|[.,: ]\d)"
_DATE = regex.compile(
    rf"{_ALONE[0]}(?:(?:{_MONTH} {_DAY}|(?P<the>[Tt]he )?{_DAY} (?:of )?{_MONTH})(?:,? {_YEAR})?"
    rf"|{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)){_ALONE[1]}"
)
_NUMBER = regex.compile(
    rf"{_ALONE[0]}(?P<currency>[$\u00a3\u20ac])?"
    r"(?P<digits>(?>[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?>\.\d+)?)"
    rf"(?P<ending>%|st|nd|rd|th|[$\u00a3\u20ac])?+{_ALONE[1]}",
    regex.ASCII,
)
_UNITS = {"$": "dollar", "\u00a3": "pound", "\u20ac": "euro"}
_NAMES_SOMETHING = regex.compile(
    r"(?:(?i:\b(?:number|no\.?|id|code|pin|order|ref|reference|version|room|error|call|dial"
    r"|end(?:s|ed|ing)?(?: in| with)|ending|flight|account|card|zip|otp|invoice|ticket|extension)"
    r"(?: is)?:?)|[\w,] \p{Lu}[\w-]*|[#$\u00a3\u20ac/=_<]|\d ?[.:'-]|\d ,"
    r"|\b(?:Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.) $|[{<\[]$"
)
_IS_A_MARKER = regex.compile(r"(?<=^[ \t]*\(?|\s\()\d+[.)]\s", regex.MULTILINE)
_NAMES_A_MONTH = regex.compile(r"(?i)\b(?:in|during|of|last|this|next|every|each) $")
_NUMBER_WORD = (
    r"(?i:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred"
    r"|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b"
)
NUMERAL = rf"(?:\d|\b{_NUMBER_WORD})"
"""This pattern finds a digit, or a word of a number."""
# In words, "20 one-dollar bills" and "100 and 86" would each be read as one number.
_WOULD_JOIN = regex.compile(rf"(?<=0) {_NUMBER_WORD}|(?<=00) and \W?{NUMERAL}")
_IS_A_TIME_OR_SUM = regex.compile(
    r" ?(?i:[ap]\.?m\b|o'clock|[/:*+=x\u00d7'-] ?\d|\u00b0|'s|(?:k|st|nd|rd|th)\b)| [.,] \d"
)
_SCALE = regex.compile(r" (?:hundred|thousand|[mb]illion|trillion|dozen|dollars?|pounds?|euros?)\b")
_DETERMINER = regex.compile(r"(?i)\b(?:an?|the|this|that|my|your|his|her|extra|each|\w+'s) $")
_NOUN = regex.compile(r" (?!(?:for|in|on|to|from|of|and|that|per|an?|is|was|s?he)\b)[a-z]")


def _dates(text: str) -> Iterator[Written]:
    for found in _DATE.finditer(text):
        month, year = found["month"], found["year"]
        is_bare = not year and found[0][-1].isdecimal()
        if is_bare and _NAMES_A_MONTH.search(text, 0, found.start()):
            continue  # In "in March 5 people came", the number is no day.
        number = int(month) if month.isdecimal() else _MONTHS.index(month) + 1
        with suppress(ValueError):
            date = datetime.date(int(year or 2000), number, int(found["day"]))
            name, day, nth = _MONTHS[number - 1], date.day, _ordinal(date.day)
            comma, plain = (f", {year}", f" {year}") if year else ("", "")
            others = [f"{name} {day}{comma}", f"{name} {nth}{comma}", f"{day} {name}{plain}"]
            others += [f"{found['the']}{nth} of {name}{plain}"] if found["the"] else []
            others += [date.isoformat()] if year else []
            spoken = f"{name} {in_words(str(day), 'ordinal')}{plain}"
            yield Written(*found.span(), spoken, others)


def _quantities(text: str) -> Iterator[Written]:
    for found in _NUMBER.finditer(text):
        digits, ending = found["digits"], found["ending"] or ""
        before, end = text[max(found.start() - 40, 0) : found.start()], found.end()
        if len(digits) > LONGEST_SPELT or _IS_A_TIME_OR_SUM.match(text, end):
            continue
        if "." in digits[:-3] or _IS_A_MARKER.match(text, found.start()):
            continue
        if sign := found["currency"] or (ending if ending in _UNITS else None):
            if not _SCALE.match(text, end) and ending in ("", sign):
                is_attribute = bool(_DETERMINER.search(before) and _NOUN.match(text, end))
                yield Written(*found.span(), *_amount(sign, digits, is_attribute))
        elif ending == "%":
            yield Written(*found.span(), f"{in_words(digits)} percent", [f"{digits} percent"])
        elif _NAMES_SOMETHING.search(before) or _WOULD_JOIN.match(text, end):
            continue
        elif ending:
            yield Written(*found.span(), None if "." in digits else in_words(digits, "ordinal"), [])
        elif _is_a_count(digits):
            yield Written(*found.span(), in_words(digits), [_regrouped(digits)])


def _is_a_count(digits: str) -> bool:
    """Four digits or more in a row may be a year or a code, unless they are round."""
    if not digits.isdecimal() or len(digits) < 4:
        return True
    return digits.endswith("00") and not 1100 <= int(digits) <= 2100


def _regrouped(digits: str) -> str:
    return digits.replace(",", "") if "," in digits else f"{Decimal(digits):,}"


def _amount(sign: str, digits: str, is_attribute: bool) -> tuple[str, list[str]]:
    whole, _, cents = digits.partition(".")
    unit = _UNITS[sign] + "s" * (not is_attribute and Decimal(digits.replace(",", "")) != 1)
    others = [f"{digits} {unit}", sign + _regrouped(digits), sign + digits]
    if not cents.strip("0"):
        others += [sign + whole, f"{sign}{whole}.00"]
    spoken = f"{in_words(digits if cents.strip('0') else whole)} {unit}"
    if len(cents) == 2 and int(cents) > 1 and int(whole.replace(",", "")) > 1 and not is_attribute:
        small = "pence" if sign == "\u00a3" else "cents"
        spoken = f"{in_words(whole)} {unit} and {in_words(cents)} {small}"
    return spoken, others


@cache
def _values() -> dict[str, int]:
    """Map words to their values. "One" is left out, since it is often a pronoun."""
    return {in_words(str(number)): number for number in range(2, 100)}


_WORD = regex.compile(r"(?<![\w'-])[A-Za-z][a-z]+(?:-[a-z]+)?(?= [a-z])")
_PART_OF_A_NUMBER = regex.compile(
    r"(?i)(?:hundred|thousand|[mb]illion|point|half|halves|third|fourth|quarter|fifth|sixth|eighth"
    r"|tenth|zero|one|first|second|seventh|ninth)s?"
)


def _number_words(text: str) -> Iterator[Written]:
    for found in _WORD.finditer(text):
        if (value := _values().get(found[0].lower())) is None:
            continue
        earlier = [word for word in text[: found.start()].split()[-2:] if word != "and"]
        is_a_title = found[0][0].isupper() and earlier and earlier[-1][-1] not in ".?!"
        beside = [*earlier[-1:], *regex.findall(r"\w+", text[found.end() :][:20])[:1]]
        is_a_part = any(w.lower() in _values() or _PART_OF_A_NUMBER.fullmatch(w) for w in beside)
        if not (is_a_title or is_a_part):
            yield Written(*found.span(), None, [str(value)])


def numbers_in(text: str) -> list[Written]:
    """Find the dates, amounts and numbers of an English text, in order."""
    dates = list(_dates(text))
    others = (
        each
        for each in (*_quantities(text), *_number_words(text))
        if not any(each.start < date.end and date.start < each.end for date in dates)
    )
    return sorted([*dates, *others], key=lambda each: each.start)


def in_prose(row: RowToRewrite) -> Iterator[tuple[str, str]]:
    """Yield each field to be edited, with its text, unless its form is a part of its meaning."""
    for field in () if is_about_its_wording(row.input) else row.fields:
        text = row.input.field(field)
        if text.strip() and not is_code(text):
            yield field, text


class Numbers(RewriteKind):
    name = "numbers"
    needs_english = shows_in_a_translation = True

    def describe(self) -> str:
        return "another way to write a number, date or amount"

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for field, text in in_prose(row):
            for start, end, spoken, others in numbers_in(text):
                yield [
                    Rewrite(
                        [Edit(field, start, end, new)],
                        alternatives=[(text[start:end], new)],
                        traits=["in words" if new == spoken else "in digits"],
                    )
                    for new in filter(None, [spoken, *others])
                ]
