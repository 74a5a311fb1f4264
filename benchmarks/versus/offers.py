"""The words that the peer may put in a text. The checker holds both tools to them."""

import re

Offer = tuple[int, int, list[str]]
"""The start and end of a word, and its substitutes."""


def words_changed(text: str, edited: str, offers: list[Offer]) -> int | None:
    """None if `edited` is not `text` with some of the offered substitutes."""
    pattern, done = "", 0
    for start, end, substitutes in offers:
        any_substitute = "|".join(map(re.escape, substitutes))
        pattern += re.escape(text[done:start])
        pattern += f"(?:{re.escape(text[start:end])}|({any_substitute}))"
        done = end
    found = re.fullmatch(pattern + re.escape(text[done:]), edited)
    return sum(group is not None for group in found.groups()) if found else None
