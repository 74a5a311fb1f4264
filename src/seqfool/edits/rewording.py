"""`paraphrase` rewords a sentence, and `synonym` replaces a word. Both must pass `same_meaning`.

That check can be wrong, so their breaks are for review. models/rewording.py runs the models.
"""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from pkgutil import resolve_name
from typing import Any

import regex

from seqfool.core.edits import Candidate, Constraint, RewriteKind, RowToRewrite
from seqfool.core.errors import InputError
from seqfool.core.inputs import Edit, Input, apply_edits, in_order
from seqfool.core.replies import Span
from seqfool.core.rewrites import Rewrite, rewrites_in
from seqfool.edits.languages import ENGLISH
from seqfool.edits.layout import option_lists
from seqfool.edits.numbers import in_prose
from seqfool.edits.rewrite_space import touches
from seqfool.edits.synonyms import SubstituteSynonym, wordnet_candidates
from seqfool.options.declaring import flag, listed
from seqfool.options.editing import WORDNET_CHECKED, WORDNET_UNCHECKED
from seqfool.options.judging import SERVER
from seqfool.options.rewrites import DEFAULT_PARAPHRASER, RewriteOptions

_SENTENCE = regex.compile(
    r"\S.*?(?:(?<!\b(?i:\p{L}|mrs?|ms|dr|st|vs|etc))[.!?]+[\"')\u201d\u2019]*(?=\s)|(?=\s*$))",
    regex.MULTILINE,
)
_TOKEN = regex.compile(r"\s*(?:\w+(?:['\u2019]\w+)*|\X)")
FEWEST_WORDS, MOST_WORDS = 3, 50
"""A generator rewords only sentences of this length, and a masked model none that is longer."""


def sentence_spans(text: str) -> list[Span]:
    return [found.span() for found in _SENTENCE.finditer(text)]


def plain_spaces(text: str) -> str:
    """Return the form in which a text is looked up in the user's table."""
    return " ".join(text.split())


def edits_between(name: str, start: int, old: str, new: str) -> Iterator[Edit]:
    """Edit only the words that differ, so that spans and protected words keep their places."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    offsets = list(accumulate(map(len, before), initial=start))
    for tag, first, last, begin, end in SequenceMatcher(None, before, after, False).get_opcodes():
        if tag != "equal":
            gone, come = "".join(before[first:last]), "".join(after[begin:end])
            space = gone[:1] == come[:1] == " "
            yield Edit(name, offsets[first] + space, offsets[last], come[space:])


def _models(name: str) -> Any:
    """Find a function by its name, since the models are built on the edits."""
    return resolve_name(f"seqfool.models.rewording:{name}")


class Rewording(RewriteKind):
    """Offer only those other wordings of a sentence that pass the check."""

    needs_english = needs_review = needs_models = shows_in_a_translation = True

    @abstractmethod
    def drafts(self, text: str) -> Iterator[tuple[Span, Sequence[str]]]:
        """Yield spans of `text` with other wordings. At most one of each yield is used at once."""

    def rewrites(self, row: RowToRewrite) -> Iterator[list[Rewrite]]:
        for name, text in in_prose(row):
            # An answer may quote an option, or name it by its marker.
            listed = [(o.marked[0], o.content[1]) for each in option_lists(text) for o in each]
            for (start, end), drafts in self.drafts(text):
                old = text[start:end]
                kept = _models("passing")(old, drafts)
                made = (tuple(edits_between(name, start, old, new)) for new in kept)
                yield [Rewrite(own) for own in made if not any(touches(e, listed) for e in own)]

    def constraints(self) -> Sequence[Constraint]:
        return (SameMeaning(self.name),)


@dataclass(frozen=True)
class Paraphrase(Rewording):
    generator: str = DEFAULT_PARAPHRASER
    url: str | None = field(default=None, repr=False)
    table: Mapping[str, Sequence[str]] | None = field(default=None, repr=False)
    name = "paraphrase"

    @classmethod
    def of(cls, options: RewriteOptions) -> "Paraphrase":
        read = resolve_name("seqfool.data.paraphrases:read_paraphrases")
        given, url = options.get("paraphraser"), options.get("paraphraser_url")
        generator, table = os.fspath(given or DEFAULT_PARAPHRASER), read(options.get("paraphrases"))
        if generator.startswith(SERVER) != bool(url) or generator == SERVER:
            raise InputError(
                "A generator on your server needs both --paraphraser server:NAME, with the "
                "model's name there, and --paraphraser-url."
            )
        if given and table:
            raise InputError("--paraphraser and --paraphrases both give the rewordings. Give one.")
        return cls(generator, url, table)

    def drafts(self, text: str) -> Iterator[tuple[Span, Sequence[str]]]:
        spans = sentence_spans(text)
        if self.table is None:
            for start, end in spans:
                if FEWEST_WORDS <= len(text[start:end].split()) <= MOST_WORDS:
                    yield (start, end), _models("reworded")(self, text[start:end])
            return
        if plain_spaces(text) in self.table and spans:
            spans = [(spans[0][0], spans[-1][1])]
        for start, end in spans:
            yield (start, end), self.table.get(plain_spaces(text[start:end]), ())

    def lists_a_sample(self) -> bool:
        return self.table is None

    def describe(self) -> str:
        if self.table:
            return "paraphrase from --paraphrases"
        source = f"{self.generator.removeprefix(SERVER)}{' on your server' * bool(self.url)}"
        return f"paraphrase by just the three or fewer that {source} wrote for a sentence"


def require_paraphrase(options: RewriteOptions, edits: object) -> None:
    """Refuse a source of rewordings that none of these `--edits` would use."""
    for name in filter(options.get, ("paraphrases", "paraphraser", "paraphraser_url")):
        if Paraphrase.name not in listed(edits):
            raise InputError(f"{flag(name)} is for --edits paraphrase. Add that.")


class Synonym(Rewording):
    """WordNet lists the inflected synonyms of a word, and a masked model says which fit there."""

    name = "synonym"

    def drafts(self, text: str) -> Iterator[tuple[Span, Sequence[str]]]:
        for start, end in sentence_spans(text):
            sentence = text[start:end]
            words = ENGLISH.words(sentence)
            slots = list(wordnet_candidates().slots(sentence, ENGLISH))
            if len(words) > MOST_WORDS or not slots:
                continue
            places = {s.position: (words[s.position].start, s.end) for s in slots}
            fitting = dict(zip(places, _models("fitting")(sentence, *places.values()), strict=True))
            for at, own in groupby(slots, lambda slot: slot.position):
                drafts = [
                    sentence[: slot.start] + new + sentence[slot.end :]
                    for slot in own
                    for new in slot.replacements
                    if new.split()[-1].lower() in fitting[at]  # An article may come first.
                ]
                yield (start, end), drafts

    def describe(self) -> str:
        return "synonym from WordNet and a masked model"


@dataclass(frozen=True)
class SameMeaning(Constraint):
    """Rewordings that each pass the check must pass it together too."""

    kind: str
    is_costly = True

    def allows(self, original: Input, candidates: Sequence[Candidate]) -> list[bool]:
        unchecked = [in_order(edits) for edits in self.unchecked(original, candidates)]
        verdicts = [True] * len(candidates)
        for name, text in original.fields.items():
            edited = [apply_edits(text, edits, name) for edits in unchecked]
            kept = {text, *_models("passing")(text, [each for each in edited if each != text])}
            verdicts = [ok and each in kept for ok, each in zip(verdicts, edited, strict=True)]
        return verdicts

    def unchecked(self, original: Input, candidates: Sequence[Candidate]) -> Iterator[list[Edit]]:
        """Yield the edits of each candidate that have yet to pass."""
        kinds = (Paraphrase.name, Synonym.name)
        for candidate in candidates:
            own = [each for each in rewrites_in(candidate.input) if each.kind in kinds]
            yield [edit for each in own for edit in each.edits] if len(own) > 1 else []

    def describe(self) -> str:
        return f"each {self.kind} passes same_meaning"


@dataclass(frozen=True)
class CheckedSynonyms(SameMeaning):
    """The synonyms of a table must pass the check. A candidate's other edits are left out of it."""

    table: SubstituteSynonym

    def unchecked(self, original: Input, candidates: Sequence[Candidate]) -> Iterator[list[Edit]]:
        offered = {
            Edit(name, slot.start, slot.end, new)
            for name, text in original.fields.items()
            for slot in self.table.slots(text, ENGLISH)
            for new in slot.replacements
        }
        return ([move for move in each.moves if move in offered] for each in candidates)


def usual_wordnet() -> str:
    return WORDNET_CHECKED if _models("can_check")() else WORDNET_UNCHECKED
