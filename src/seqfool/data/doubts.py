"""Checking the chosen columns against what the first rows hold."""

import logging
import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.words import find_words
from seqfool.data.cells import is_number
from seqfool.data.columns import plain_name

log = logging.getLogger("seqfool.data")

SURE_NAMES = ("text", "sentence")
_LABEL_LIKE = re.compile(
    r"is[_ ].*|.*label.*|y|score|rating|stars|intents?|topic|answer(_?key)?|entities|ents|spans",
    re.IGNORECASE,
)


def count_words(text: str) -> int:
    """The words in the first 200 characters: enough to tell a sentence from a column's name."""
    return len(find_words(text[:200]))


def require_likeliest_text(
    names: Sequence[Any], rows: Sequence[Sequence[Any]], found: Mapping[str, int]
) -> None:
    """Refuse a text column that holds ids or categories, if an unused column holds sentences."""
    name, texts = plain_name(names[found["text"]]), _strings(rows, found["text"])
    if name in SURE_NAMES or "pair" in found or not texts:
        return
    unused = {at: _strings(rows, at) for at in range(len(names)) if at not in found.values()}
    rivals = {at: cells for at, cells in unused.items() if not all(map(is_number, cells))}
    if not rivals:
        return
    rival = max(rivals, key=lambda at: _mean_words(rivals[at]))
    words, rival_words = _mean_words(texts), _mean_words(rivals[rival])
    repeats = _repeats(texts) and not _repeats(rivals[rival])
    if all(map(is_number, texts)):
        is_doubtful = True
    elif name in ("source", "src") and not found.keys() & {"reference", "target"}:
        # With nothing to translate into, this may well be where the row came from.
        is_doubtful = rival_words >= 2 * words or words == 1 or repeats
    elif name.isdecimal():  # It has no heading, and was taken only for coming first.
        is_doubtful = (words == 1 and rival_words > 1) or (repeats and rival_words >= words)
    else:
        is_doubtful = words == 1 and repeats and rival_words > 1
    if is_doubtful:
        either = " or ".join(
            f"{str(names[at])!r} (which holds {cells[0][:30]!r})"
            for at, cells in ((found["text"], texts), (rival, rivals[rival]))
        )
        raise InputError(f"Which column is the text: {either}? Choose with --text-column.")


def warn_of_unused_label(unused: Sequence[str]) -> None:
    if likely := next((name for name in unused if _LABEL_LIKE.fullmatch(name)), None):
        log.warning("No column is read as the label. If %r is it, add --label-column.", likely)


def _strings(rows: Sequence[Sequence[Any]], at: int) -> list[str]:
    cells = (row[at] for row in rows if at < len(row))
    return [str(cell) for cell in cells if isinstance(cell, str | int) and str(cell).strip()]


def _mean_words(cells: Sequence[str]) -> float:
    return fmean(map(count_words, cells))


def _repeats(cells: Sequence[str]) -> bool:
    """Whether at most half of the cells are distinct, as in a column of categories."""
    return 2 * len(set(cells)) <= len(cells)
