"""Finding the token at which each slot lies, and the tokens that the model is most sensitive to."""

from collections.abc import Sequence

from seqfool.core.edits import Candidate, Slot
from seqfool.core.inputs import offset_after
from seqfool.core.replies import Tokens
from seqfool.search.protocol import GradientResult

MAX_MOVES = 250_000
"""A long text's moves are estimated only at its most sensitive tokens, up to this many."""


def span_now(base: Candidate, slot: Slot) -> tuple[int, int]:
    """Where a slot of the original lies in the text of `base`."""
    length = len(base.input.field(slot.field))
    start = min(offset_after(base.edits, slot.field, slot.start), length)
    return start, min(start + slot.end - slot.start, length)


def span_seen(base: Candidate, slot: Slot) -> tuple[int, int]:
    """The same, within the whole segment that the model reads."""
    start, end = span_now(base, slot)
    seen_at = base.input.offset(slot.field, start)
    return seen_at, seen_at + end - start


def sites(slots: Sequence[Slot], base: Candidate, tokens: Tokens) -> dict[int, list[Slot]]:
    """The slots, grouped by the token at which each starts."""
    grouped: dict[int, list[Slot]] = {}
    for slot in slots:
        token = tokens.at(slot.field, span_now(base, slot)[0])
        if token is not None:
            grouped.setdefault(token, []).append(slot)
    return grouped


def sensitive_sites(
    slots: Sequence[Slot], base: Candidate, gradient_result: GradientResult
) -> dict[int, list[Slot]]:
    """The slots by token, from the token with the largest gradient down, up to MAX_MOVES moves."""
    sizes = gradient_result.gradients[0].norm(dim=1).tolist()
    kept, moves = {}, 0
    for token, own in sorted(
        sites(slots, base, gradient_result.tokens).items(), key=lambda s: -sizes[s[0]]
    ):
        if moves >= MAX_MOVES:
            break
        kept[token] = own
        moves += sum(len(slot.replacements) for slot in own)
    return kept
