"""A row's right entities, from spans or from a tag for each token."""

from collections.abc import Iterable, Mapping
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.example import ENTITY_TYPES, Example
from seqfool.core.model import Model
from seqfool.core.tags import PREFIXED_TAG, place_tokens, spans_of
from seqfool.tasks.entities import Entity, entity_in

OUTSIDE = "O"


def type_of(tag: str) -> str:
    found = PREFIXED_TAG.fullmatch(tag)
    if found:
        return found[2]
    return "entity" if tag in ("B", "I") else tag


def type_named(model: Model, given: str, remedy: str) -> str:
    """One of the model's types, by its name in any case. A function's types are unknown."""
    types = [each for each in dict.fromkeys(map(type_of, model.labels)) if each != OUTSIDE]
    if not types or given in types:
        return given
    for each in types:
        if each.casefold() == given.casefold():
            return each
    raise InputError(
        f"{given!r} is not a type that {model.name} tags. Its types are: {', '.join(types[:20])}. "
        f"{remedy}"
    )


def has_tags(example: Example) -> bool:
    label = example.label
    return isinstance(label, list) and any(not isinstance(each, dict) for each in label)


def has_tag_numbers(example: Example) -> bool:
    return isinstance(example.label, list) and any(str(n).isdecimal() for n in example.label)


def right_entities(model: Model, example: Example) -> list[Entity] | None:
    if example.label is None:
        return None
    if not isinstance(example.label, list):
        raise InputError(
            f"The label {str(example.label)[:40]!r} holds no entities. Give a list of spans with "
            "a start, an end and a label, or a tag for each of the row's `tokens`."
        )
    spans: Any = _spans_from_tags(model, example) if has_tags(example) else example.label
    entities = []
    for span in spans:
        start, end = span["start"], span["end"]
        is_inside = 0 <= start < end <= len(example.text)
        if not is_inside or span.get("text") not in (None, example.text[start:end]):
            raise InputError(f"The label {span} does not fit the text. Count in characters from 0.")
        if "label" not in span:
            raise InputError(f"The entity {span} has no type. Give it a `label`.")
        remedy = f"Rename it with --label-map, or drop it with --label-map {span['label']}=."
        label = type_named(model, span["label"], remedy)
        entities.append(entity_in(example.text, (start, end), label))
    return sorted(entities, key=lambda each: (each["start"], each["end"]))


def _spans_from_tags(model: Model, example: Example) -> Any:
    tags: Any = example.label
    tokens = example.columns.get("tokens")
    if not isinstance(tokens, list) or len(tokens) != len(tags):
        raise InputError(f"The row has {len(tags)} tags. Give it as many `tokens`, or give spans.")
    words = [str(token) for token in tokens]
    text, starts = place_tokens(words, example.text)
    if text != example.text:
        raise InputError("The row's `tokens` do not spell its text. Leave the text out.")
    names = [_tag_named(model, str(tag)) for tag in tags]
    return spans_of(text, words, starts, names)


def _tag_named(model: Model, tag: str) -> str:
    if not tag.isdecimal():
        return tag
    if int(tag) >= len(model.labels):
        raise InputError(
            f"{model.name} has no tag number {tag}. Name the tags with --label-map, as in "
            "0=O,1=B-PER,2=I-PER."
        )
    return model.labels[int(tag)]


def label_columns(model: Model, example: Example) -> dict[str, Any]:
    """The columns that a row's label is read with. Tag numbers in its types become names."""
    columns = {}
    if has_tags(example) and "tokens" in example.columns:
        columns["tokens"] = example.columns["tokens"]
    given = example.columns.get(ENTITY_TYPES)
    if isinstance(given, list):
        by_number = {str(number): tag for number, tag in enumerate(model.labels)}
        types = {type_of(by_number.get(str(each), str(each))) for each in given}
        columns[ENTITY_TYPES] = sorted(types - {OUTSIDE})
    return columns


def is_marked(label: str, columns: Mapping[str, Any]) -> bool:
    """Whether the data marks this type. If not, it cannot tell whether such an entity is right."""
    types = [each.casefold() for each in columns.get(ENTITY_TYPES, ())]
    return not types or label.casefold() in types


def of_labelled_types(entities: Iterable[Entity], columns: Mapping[str, Any]) -> list[Entity]:
    return [each for each in entities if is_marked(each["label"], columns)]
