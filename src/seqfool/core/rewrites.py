"""A rewrite is one edit that may change several places and fields, such as a person's name.

The right answer may change with it. An edited input remembers its rewrites, so that whoever judges
the answer to it can make the clean answer follow: see following.py.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import regex

from seqfool.core.inputs import Edit, Input

Pairs = Sequence[tuple[str, str]]
"""Each pair has an old string and the new one that takes its place."""


@dataclass(frozen=True)
class Rewrite:
    """A rewrite is some edits that are made together, and that count as one.

    Args:
        edits: Spans of any fields or columns that the model reads, which must not overlap.
        renames: The right answer has each new word in place of the old one. A single character is
            the marker of an option, and is renamed only where the answer uses it as one.
        alternatives: The right answer may have either the old or the new words.
        group: Results are reported by this, as by a name's gender and origin. Commas part its
            traits, as in "female, Polish".
        traits: A search expects rewrites that share a trait to move the model alike.
    """

    edits: Sequence[Edit]
    renames: Pairs = ()
    alternatives: Pairs = ()
    group: str = ""
    traits: Sequence[Hashable] = field(default=(), compare=False)
    kind: str = ""
    """The edit space fills this in."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "group": self.group,
            "edits": [edit._asdict() for edit in self.edits],
            "renames": [list(pair) for pair in self.renames],
            "alternatives": [list(pair) for pair in self.alternatives],
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Rewrite":
        edits = tuple(Edit(**edit) for edit in stored["edits"])
        renames, others = (tuple(map(tuple, stored[n])) for n in ("renames", "alternatives"))
        return cls(edits, renames, others, stored["group"], kind=stored["kind"])


class Rewritten(Input):
    """This input remembers how it was made. It equals the plain input, so caches serve both."""

    source: Input
    """The source is the clean input, with every edited column opened."""
    edits: Sequence[Edit]
    """These are all of the edits, in order, with any that belong to no rewrite."""
    rewrites: Sequence[Rewrite]

    def as_sample(self, number: int) -> "Rewritten":
        made = Rewritten(*super().as_sample(number))
        vars(made).update(vars(self))
        return made

    @property
    def renames(self) -> Pairs:
        return [pair for each in self.rewrites for pair in each.renames]

    @property
    def alternatives(self) -> Pairs:
        return [pair for each in self.rewrites for pair in each.alternatives]


def rewritten(original: Input, edits: Sequence[Edit], rewrites: Sequence[Rewrite]) -> Rewritten:
    """Apply `edits`, which are in order and include those of `rewrites`."""
    for name in dict.fromkeys(edit.field for edit in edits):
        original = original.opened(name)
    edited = original.edited(edits)
    words = [pair for each in rewrites for pair in each.renames if len(pair[0]) > 1]
    if words and edited.choices:
        edited = edited.with_choices(renamed(choice, words) for choice in edited.choices)
    made = Rewritten(*edited)
    made.source, made.edits, made.rewrites = original, edits, rewrites
    return made


def rewrites_in(strings: Input) -> Sequence[Rewrite]:
    return strings.rewrites if isinstance(strings, Rewritten) else ()


def _whole(word: str) -> str:
    """Return a pattern for a word, where it is no part of a longer word or number."""
    before = r"(?<!\w|\d[.,])" * word[:1].isalnum()
    return before + regex.escape(word) + r"(?!\w|[.,]\d)" * word[-1:].isalnum()


_CUES = (
    "is are was be 's letter choose pick select take with think say guess believe so thus hence"
    " therefore then but not probably likely clearly definitely"
).split()
# A marker opens an answer, or follows a mark or a cue. So "vitamin C" and "A cod swims" have none.
_MARKER = regex.compile(
    r"\b(?=\w)(?:"  # To look around from each space of a long run would take minutes.
    # It opens the answer.
    r"(?<=\A\W*|\\boxed\{|<answer>\s*)\w(?=\W*\Z|[.:)\]}<\n](?!\d)| is\b| [-(])"
    # It is announced, as in "option b".
    r"|(?<=(?i:\b(?:option|choice|answer)(?: is)?:? )[(*]*)\w(?=(?P<end>\W*\Z"
    r"|[.,:;)\]}<\"*\n](?!\w)| [-(]| (?:is|because|since|as)\b))"
    # It continues a list of markers.
    r"|(?<=\G(?<=\b[A-Z])(?:,|,? and|,? or) )[A-H](?![\w'\u2019+#]|[-./&]\w)"
    # It is a capital after a mark or a cue. One before just any word is `loose`.
    r"|(?<=(?:\A|[(\[{>\"*\n,;:]|[.!?] |\b(?i:\L<cues>|(?<!\b[B-H] )(?:and|or)) ) *)"
    r"(?!(?<=\b[A-Z]\. )\w\.)"  # This is an initial, as in "J. D. Salinger".
    r"(?:[A-Z](?=(?&end)|,[B-H]\b| (?:and|or) [B-H]\b)"
    r"|(?:(?<=\b(?i:choose|pick|select|(?:answer|choice) (?:is|must be)) )[B-H]"
    r"|[A-H](?= (?:seems|looks|fits|would)\b)|(?P<loose>[B-H]))(?![\w'\u2019+#]|[-./&]\w))"
    # It is a place, as in "the second one".
    r"|(?i:(?<=\A\W*|\bthe\W+)(?:first|second|third|fourth|fifth) (?:one|option|choice))"
    r"(?=(?&end)| (?:seems|looks|fits|would)\b))",
    cues=_CUES,
)
_SEVERAL = regex.compile(r"\W*[A-H](?:(?:, ?| |,? and )?[A-H])+\W*")
_ORDINALS = dict(zip("ABCDE", ("first", "second", "third", "fourth", "fifth"), strict=True))


def _with_places(pairs: Pairs) -> Pairs:
    """An answer may name option B as "the second one"."""
    return [
        (f"{_ORDINALS[old]} {noun}", f"{_ORDINALS[new]} {noun}")
        for old, new in pairs
        if old in _ORDINALS and new in _ORDINALS
        for noun in ("one", "option", "choice")
    ]


def _several_renamed(text: str, pairs: Pairs) -> str | None:
    """Rename an answer such as "BD", which lists its letters in the alphabet's order."""
    old = regex.findall("[A-H]", text)
    if not _SEVERAL.fullmatch(text) or old != sorted(set(old)):
        return None
    new = [dict(pairs).get(each, each) for each in old]
    # "A, B, C" may be a ranking, which must move with its options.
    ordered = iter(new if "ABCDEFGH".startswith("".join(old)) and old[2:] else sorted(new))
    return regex.sub("[A-H]", lambda _: next(ordered), text)


def renamed(text: str, pairs: Pairs, has_markers: bool = False) -> str:
    """Put each new string in place of its old one, all at once and in the old one's letter case."""
    markers = [pair for pair in pairs if len(pair[0]) == 1 and has_markers]
    if markers and (several := _several_renamed(text, markers)):
        return several
    new_of = {old.lower(): (old, new) for old, new in (*pairs, *_with_places(markers))}

    def swap(found: regex.Match[str]) -> str:
        old, new = new_of.get(found[0].lower(), (found[0], found[0]))
        if found[0] == old:
            return new
        if found[0].islower() or found[0].isupper():
            return new.lower() if found[0].islower() else new.upper()
        return new[:1].upper() + new[1:] if old.islower() else new

    if words := [pair[0] for pair in pairs if pair not in markers]:
        pattern = "|".join(map(_whole, sorted(words, key=len, reverse=True)))
        text = regex.sub(pattern, swap, text, flags=regex.IGNORECASE)
    if not (markers and (first := _MARKER.search(text))):
        return text
    # Once the answer is given, a letter before just any word is more likely that of "B cells".
    return _MARKER.sub(
        lambda m: m[0] if m["loose"] and m.start() > first.start() else swap(m), text
    )
