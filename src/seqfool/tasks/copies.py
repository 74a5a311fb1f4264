"""Tell whether a value differs from the clean one only by copying what an edit wrote."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

# A script without spaces shows no words, so each of its characters stands for one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"(?V1)\d+(?:[.,]\d+)+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+|\S")


class _Change(NamedTuple):
    """The tokens `old` became `new`, between two tokens that stayed. Case is folded."""

    left: str | None
    old: str
    new: str
    right: str | None
    pairs: frozenset[tuple[str, str]] = frozenset()
    """These tokens were replaced one for one."""
    is_all_pairs: bool = False

    def copies(self, edit: "_Change") -> bool:
        if self.is_all_pairs and self.pairs <= edit.pairs:
            return True  # A value may take one word of several that changed, as in upper case.
        if self.new != edit.new or self.old not in edit.old or bool(self.old) != bool(edit.old):
            return False
        if self.old and self.new:
            return True
        # A hyphen that was dropped in one place explains no lost minus in another.
        beside = (self.left, edit.left), (self.right, edit.right)
        return any(own is not None and own == other for own, other in beside)


def _tokens(text: str) -> list[str]:
    return [each.replace(",", "") or each for each in _TOKEN.findall(text)]


@lru_cache(maxsize=64)
def _changes(before: str, after: str) -> Sequence[_Change]:
    old, new, found = _tokens(before), _tokens(after), []
    blocks = groupby(Levenshtein.opcodes(old, new), lambda block: block.tag == "equal")
    for run in (list(run) for is_equal, run in blocks if not is_equal):
        start, end = run[0].src_start, run[-1].src_end
        pairs = (
            (old[block.src_start + at].casefold(), new[block.dest_start + at].casefold())
            for block in run
            if block.tag == "replace"
            for at in range(block.src_end - block.src_start)
        )
        found.append(
            _Change(
                old[start - 1].casefold() if start else None,
                " ".join(old[start:end]).casefold(),
                " ".join(new[run[0].dest_start : run[-1].dest_end]).casefold(),
                old[end].casefold() if end < len(old) else None,
                frozenset(pairs),
                all(block.tag == "replace" for block in run),
            )
        )
    return found


def _gaps(text: str) -> set[tuple[str, str, str]]:
    """Return what stands between each two tokens, with both of them."""
    tokens = pairwise(_TOKEN.finditer(text := text.casefold()))
    return {(left[0], text[left.end() : right.start()], right[0]) for left, right in tokens}


def is_copied(before: Any, after: Any, clean_text: str, edited_text: str) -> bool:
    """Tell whether every word that changed in a string or a number changed alike in the input."""
    are_numbers = all(type(each) in (int, float) for each in (before, after))
    if not (are_numbers or (isinstance(before, str) and isinstance(after, str))):
        return False
    before, after = str(before), str(after)
    if not (own := _changes(before, after)):  # Only its spaces differ.
        gaps = _gaps(after) - _gaps(before)
        is_within = before in clean_text and edited_text.count(after) > clean_text.count(after)
        return is_within or (bool(gaps) and gaps <= _gaps(edited_text) - _gaps(clean_text))
    # Words that were only added, such as thanks, belong in no value but a copy of the whole text.
    has_added = any(not each.old and regex.search(r"\p{L}|\p{So}", each.new) for each in own)
    if has_added and _changes(after, edited_text):
        return False
    edits = _changes(clean_text, edited_text)
    return all(any(map(change.copies, edits)) for change in own)
