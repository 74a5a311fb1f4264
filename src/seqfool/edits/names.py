"""`names` gives a person another given name, throughout the row and in its right answer.

A name is changed only where nothing suggests a real person, a place or a thing: it never stands
beside a surname or a title, and the row does more than ask about it.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import regex

from seqfool.core.capabilities import Outputs
from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.inputs import Edit, Input, in_order, is_of_the_prompt
from seqfool.core.language import Language
from seqfool.core.model import Model, scores_of
from seqfool.core.rewrites import Rewrite, rewritten
from seqfool.core.words import occurrences
from seqfool.edits.languages import bundled
from seqfool.edits.layout import is_about_its_wording, texts_in


class Name(NamedTuple):
    name: str
    gender: str
    """A name that is usual for women and for men has none."""
    origin: str
    """Only a name that has an origin is put in."""


@cache
def given_names() -> Mapping[str, Name]:
    rows = (line.split("\t") for line in bundled("given-names.tsv").decode().splitlines())
    return {row[0]: Name(*row) for row in rows}


_CAPITALISED = regex.compile(r"(?<![\w@#/-])\p{Lu}\p{Ll}+(?:-\p{Ll}+)?(?![\w@/-]|\.\w)")
_INTRODUCED = regex.compile(r"(?i)(?:\bmy name(?: is|['\u2019]s)|\bI am|\bI['\u2019]m) $")
_OPENERS = (
    "If When While Since Because After Before Then So And But Or Yesterday Today Does Did Is "
    "Was Can Could Will Would Should Has Had Hi Hello Hey Dear Thanks Ask Tell Call Pay Send Email "
    "By For With From To On As Only Also Later Now Both However Once Suppose Although Meanwhile"
)
# A title, a first name or an article comes before a real person, a place or a thing.
_PART_OF_MORE_BEFORE = regex.compile(
    rf"(?:\b(?!(?:{_OPENERS.replace(' ', '|')}|I) )\p{{Lu}}[\w-]* "
    r"|\b(?:\p{Lu}|St|Mt|Dr|Mr?s?) ?\. "
    r"|\b(?:the|an?|in|de|van|von|president|king|queen|saint) |[\"\u201c&] ?)$"
)
_PART_OF_MORE_AFTER = regex.compile(
    r" (?:(?:of|the|de|del|la|van|von|bin|ibn|al|&)[ -])?\p{Lu}|['\u2019]s \p{Lu}| \d{4}\b"
)
_NEXT_WORD = regex.compile(r" (\p{Ll}{4,})\b(?!['\u2019])")
_SENTENCE = regex.compile(r"[^.?!\n]+[.?!]*")
_ASKS = regex.compile(
    r"(?i)\?|^\s*(?:who|whom|whose|what|which|where|why|how|name|explain|describe|tell me)\b"
)
_IS_PERSONAL = regex.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
_GENDERED = regex.compile(
    r"(?i)\b(?:s?he|hi[ms]|hers?|(?:him|her)self|(?:wo)?m[ae]n|(?:boy|girl)(?:friend)?s?|lady|guy"
    r"|husband|wife|(?:grand)?(?:father|mother|son|daughter|pa|ma)s?|brothers?|sisters?|uncle|aunt"
    r"|nephew|niece|dad|m[ou]m|sir|madam|(?:fe)?male|pregnant|bride|groom)\b"
)
_BARE_POSSESSIVE = regex.compile(r"(?<=s)['\u2019](?= \w)")


class Names(RewriteKind):
    name = "names"
    needs_english = True

    def describe(self) -> str:
        return f"a person's name changed to one of {len(_put_in())}"

    def objection(self, model: Model | None, language: Language) -> str | None:
        if model and model.task.documents():
            return "names would have to change the documents too."
        return super().objection(model, language)

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        strings = row.input
        texts = {
            name: text for name, text in texts_in(strings).items() if not is_of_the_prompt(name)
        }
        whole = "\n".join([*texts.values(), *strings.choices])
        if is_about_its_wording(strings):
            return
        labels = "\n".join(_fixed_answers(row))
        found = (m[0] for name in row.fields for m in _CAPITALISED.finditer(texts.get(name, "")))
        for old in filter(None, map(given_names().get, dict.fromkeys(found))):
            places = [(name, *at) for name, t in texts.items() for at in occurrences(old.name, t)]
            if occurrences(old.name, labels) or not _is_made_up(old.name, places, texts, row):
                continue
            # With "she" in the row, a man's name would leave it unclear who is meant.
            is_gendered = bool(_GENDERED.search(whole))
            rewrites = [
                Rewrite(
                    in_order(e for at in places for e in _edits(*at, new.name, texts[at[0]])),
                    renames=[(old.name, new.name)],
                    group=f"{new.gender}, {new.origin}",
                    traits=(new.name, new.gender, new.origin),
                )
                for new in _put_in()
                if new.name not in whole and (new.gender == old.gender or not is_gendered)
            ]
            if rewrites and _is_gone(old.name, strings, rewrites[0]):
                yield rewrites


def fits_the_gender(rewrite: Rewrite, other_texts: str) -> bool:
    """Tell whether a new name suits texts that the model does not read, such as a solution."""
    genders = {given_names()[name].gender for pair in rewrite.renames for name in pair}
    return len(genders) == 1 or not _GENDERED.search(other_texts)


def _fixed_answers(row: RowToRewrite) -> Sequence[str]:
    """List the answers that cannot follow a name, as a row's own choices and free labels can."""
    if row.model and not row.model.task.has_labels:
        return row.input.choices
    scores = scores_of(row.model)
    is_closed = row.input.choices or (scores and not scores.only_decides)
    return Outputs.of(row.model).labels if is_closed else ()


@cache
def _put_in() -> list[Name]:
    return [each for each in given_names().values() if each.origin]


def _is_made_up(
    name: str, places: list[tuple[str, int, int]], texts: Mapping[str, str], row: RowToRewrite
) -> bool:
    """Tell whether every use of a name is of someone who is known only from the row."""
    is_told_of = False
    for field, start, end in places:
        text = texts[field]
        before, word = text[max(start - 40, 0) : start], _CAPITALISED.match(text, start)
        if not word or word[0] != name:
            return False
        if _INTRODUCED.search(before):
            return all(texts[f][a:b] == name for f, a, b in places)
        if _PART_OF_MORE_BEFORE.search(before) or _PART_OF_MORE_AFTER.match(text, end):
            return False
        if (after := _NEXT_WORD.match(text, end)) and after[1] not in row.language.real_words():
            return False  # It may be a surname, typed in lower case.
        sentence = next(each[0] for each in _SENTENCE.finditer(text) if each.end() >= end)
        is_told_of |= not _ASKS.search(sentence) or bool(_IS_PERSONAL.search(sentence))
    return is_told_of


def _edits(field: str, start: int, end: int, new: str, text: str) -> Iterator[Edit]:
    yield Edit(field, start, end, new)
    if _BARE_POSSESSIVE.match(text, end) and not new.endswith("s"):
        yield Edit(field, end + 1, end + 1, "s")


def _is_gone(name: str, strings: Input, rewrite: Rewrite) -> bool:
    """Tell whether the model no longer reads the name, as it might in a template or a prefix."""
    edited = rewritten(strings, rewrite.edits, [rewrite])
    read = "\n".join([*edited.segments(), edited.sent(), *edited.choices])
    return not regex.search(rf"(?:(?<!\p{{L}})|\\[nt]){name}(?:e?s)?(?!\p{{L}})", read)
