"""The spans in a cell, moved along with an edited text and written in the shape that they had."""

from collections.abc import Sequence
from typing import Any, cast

from seqfool.core.edits import MAIN_FIELD, PAIR_FIELD, Edit, offset_after
from seqfool.core.errors import InputError
from seqfool.core.example import Example, LabelledSpan
from seqfool.data.cells import as_label
from seqfool.data.columns import plain_name

ENTITY_NAMES = ("entities", "ents", "spans")


def spans_in(cell: Any) -> list[LabelledSpan]:
    try:
        label = as_label(cell)
    except InputError:
        return []
    if isinstance(label, list) and all(isinstance(each, dict) for each in label):
        return cast(list[LabelledSpan], label)
    return []


def field_of_spans(example: Example, name: str, cell: Any) -> str | None:
    """The text for entities and the pair for answers. None if they may be spans of neither."""
    spans = spans_in(cell)
    if not spans:
        return None
    are_entities = any("label" in span for span in spans)
    texts = {MAIN_FIELD: example.text, PAIR_FIELD: example.pair or ""}
    fields = [MAIN_FIELD, PAIR_FIELD] if are_entities else [PAIR_FIELD, MAIN_FIELD]
    fitting = [field for field in fields if all(_fits(span, texts[field]) for span in spans)]
    is_sure = name == example.sources.get("label") or plain_name(name) in ENTITY_NAMES
    if is_sure and not fitting:
        raise InputError(f"The spans in {name!r} do not match the text. Mend their offsets.")
    if fitting and (is_sure or all("text" in span for span in spans)):
        return fitting[0]
    return None


def _fits(span: LabelledSpan, text: str) -> bool:
    there = text[span["start"] : span["end"]]
    return 0 <= span["start"] <= span["end"] <= len(text) and span.get("text", there) == there


def moved(cell: Any, edits: Sequence[Edit], field: str, edited: str) -> Any:
    """`edited` is the text of `field` after `edits`."""
    if isinstance(cell, dict):  # Hugging Face keeps a list of records as a record of lists.
        records = [dict(zip(cell, row, strict=True)) for row in zip(*cell.values(), strict=True)]
        records = moved(records, edits, field, edited)
        return {key: [record[key] for record in records] for key in cell}
    items: list[Any] = []
    for item, span in zip(cell, spans_in(cell), strict=True):
        start, end = (offset_after(edits, field, at) for at in (span["start"], span["end"]))
        if isinstance(item, list):
            items.append([start, end, *item[2:]])
            continue
        new = {"start": start, "end": end, "answer_start": start, "text": edited[start:end]}
        new["answer_end"] = end
        items.append(item | {key: new[key] for key in new if item.get(key) is not None})
    return items
