"""From tokens and their tags to a text and its spans."""

import re
from collections.abc import Sequence

from seqfool.core.example import LabelledSpan
from seqfool.core.words import is_unspaced

PREFIXED_TAG = re.compile(r"([BIESLUM])-(.+)")
"""IOB1 and IOB2, and the BIOES and BILOU schemes that extend them."""


def place_tokens(tokens: Sequence[str], written: str | None = None) -> tuple[str, list[int]]:
    """The text, and where each token starts. `written` is kept if it spells the same tokens."""
    if written is not None and "".join(written.split()) == "".join(tokens):
        starts, end = [], 0
        for token in tokens:
            starts.append(written.find(token, end))
            end = starts[-1] + len(token)
        if -1 not in starts:
            return written, starts
    text, starts = "", []
    for token in tokens:
        if text and not (is_unspaced(text[-1]) or is_unspaced(token[:1])):
            text += " "
        starts.append(len(text))
        text += token
    return text, starts


def spans_of(
    text: str, tokens: Sequence[str], starts: Sequence[int], tags: Sequence[str]
) -> list[LabelledSpan]:
    """A tag without a prefix, such as a part of speech, is a span of its one token."""
    spans: list[LabelledSpan] = []
    open_label = None
    for token, start, tag in zip(tokens, starts, tags, strict=True):
        if tag in ("O", "_"):
            open_label = None
            continue
        found = PREFIXED_TAG.fullmatch(tag)
        prefix, label = found.groups() if found else (tag if tag in ("B", "I") else "S", tag)
        if tag in ("B", "I"):
            label = "entity"
        first = spans.pop()["start"] if prefix in "IMEL" and label == open_label else start
        end = start + len(token)
        spans.append({"start": first, "end": end, "text": text[first:end], "label": label})
        open_label = label if prefix in "BIM" else None
    return spans
