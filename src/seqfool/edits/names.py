"""`names` gives a person another given name, throughout the row and in its right answer.

people.py decides whose name may change. A name typed in lower case gets a new one in lower case.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import regex

from seqfool.core.capabilities import Outputs
from seqfool.core.edits import RewriteKind, RowToRewrite
from seqfool.core.example import CHOICES
from seqfool.core.inputs import Edit, Input, in_order, is_of_the_prompt
from seqfool.core.language import Language
from seqfool.core.model import Model, scores_of
from seqfool.core.rewrites import Rewrite, rewritten
from seqfool.core.words import occurrences
from seqfool.edits.layout import is_about_its_wording, texts_in
from seqfool.edits.people import WORD, Name, given_names, is_made_up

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
        whole = "\n".join([*texts.values(), *strings.choices]).lower()
        if is_about_its_wording(strings):
            return
        labels, choices = "\n".join(_fixed_answers(row)), "\n".join(strings.choices)
        found = (word.capitalize() for f in row.fields for word in WORD.findall(texts.get(f, "")))
        for old in filter(None, map(given_names().get, dict.fromkeys(found))):
            places = [(name, *at) for name, t in texts.items() for at in occurrences(old.name, t)]
            # A row's own choices follow the name, so there too it must be no part of a longer one.
            offered = [(CHOICES, *at) for at in occurrences(old.name, choices)]
            told = texts | {CHOICES: choices} if offered else texts
            if occurrences(old.name, labels) or not is_made_up(old, [*places, *offered], told):
                continue
            # With "she" in the row, a man's name would leave it unclear who is meant.
            is_gendered = bool(_GENDERED.search(whole))
            is_lower = all(texts[field][start].islower() for field, start, _ in places)
            rewrites = [
                Rewrite(
                    in_order(e for at in places for e in _edits(*at, new.name, texts[at[0]])),
                    renames=[(old.name, new.name)],
                    # Nothing in "mei-ling" says that a reply must not write "Mei-Ling".
                    alternatives=[(new.name, new.name.title())] * (is_lower and "-" in new.name),
                    group=f"{new.gender}, {new.origin}",
                    traits=(new.name, new.gender, new.origin),
                )
                for new in _put_in()
                if new.name.lower() not in whole and (new.gender == old.gender or not is_gendered)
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


def _edits(field: str, start: int, end: int, new: str, text: str) -> Iterator[Edit]:
    yield Edit(field, start, end, new if text[start].isupper() else new.lower())
    if _BARE_POSSESSIVE.match(text, end) and not new.endswith("s"):
        yield Edit(field, end + 1, end + 1, "s")


def _is_gone(name: str, strings: Input, rewrite: Rewrite) -> bool:
    """Tell whether the model no longer reads the name, as it might in a template or a prefix."""
    edited = rewritten(strings, rewrite.edits, [rewrite])
    read = "\n".join([*edited.segments(), edited.sent(), *edited.choices])
    return not regex.search(rf"(?i)(?:(?<!\p{{L}})|\\[nt]){name}(?:e?s)?(?!\p{{L}})", read)
