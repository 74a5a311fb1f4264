"""Entities are defined in tasks.tagging."""

from seqfool.tasks.tagging import (
    OUTSIDE,
    Entity,
    TaggedText,
    entity_in,
    is_marked,
    label_columns,
    right_entities,
    span_of,
    type_of,
    without_prefix,
)

__all__ = [
    "OUTSIDE",
    "Entity",
    "TaggedText",
    "entity_in",
    "is_marked",
    "label_columns",
    "right_entities",
    "span_of",
    "type_of",
    "without_prefix",
]
