"""How a tagger's tags make entities, and which tags would make given entities."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from seqfool.core.replies import Span
from seqfool.core.tags import PREFIXED_TAG
from seqfool.tasks.entities import Entity, span_of
from seqfool.tasks.entity_labels import OUTSIDE, type_of
from seqfool.tasks.following import overlap

_JOINS, _STAYS_OPEN = "IMEL", "BIM"
"""The prefixes of a tag that continues an entity, and of one that another tag may continue."""


class TagScheme:
    def __init__(self, tags: Sequence[str], ignored: Collection[str], as_pipeline: bool) -> None:
        """transformers' pipeline knows only B- and I-, and joins equal tags that have neither."""
        self._types = [type_of(tag) for tag in tags]
        self._is_ignored = [label == OUTSIDE or label in ignored for label in self._types]
        if as_pipeline:
            self._prefixes = ["B" if tag.startswith("B-") else "I" for tag in tags]
            self._groups = [tag[2:] if tag[:2] in ("B-", "I-") else tag for tag in tags]
        else:
            # Without a tag for other words, as with parts of speech, each word stands by itself.
            plain = "I" if OUTSIDE in tags else "S"
            self._prefixes = [
                tag[0] if PREFIXED_TAG.fullmatch(tag) or tag == "B" else plain for tag in tags
            ]
            self._groups = self._types

    def runs(self, tags: Sequence[int]) -> list[tuple[int, int, str]]:
        """Each entity's first word, last word and type."""
        runs: list[tuple[int, int, str]] = []
        for at, tag in enumerate(tags):
            if self._is_ignored[tag]:
                continue
            first = runs.pop()[0] if at and self._continues(tags[at - 1], tag) else at
            runs.append((first, at, self._types[tag]))
        return runs

    def _continues(self, previous: int, tag: int) -> bool:
        is_open = self._prefixes[previous] in _STAYS_OPEN
        is_alike = self._groups[previous] == self._groups[tag]
        return is_open and is_alike and self._prefixes[tag] in _JOINS

    def of_type(self, label: str) -> Tensor:
        """[tag]"""
        return torch.tensor([own == label for own in self._types])

    def allowed(self, words: Sequence[Span], entities: Sequence[Entity]) -> Tensor:
        """[word, tag]: the tags that give these entities. A word may have none."""
        allowed = torch.tensor(self._is_ignored).repeat(len(words), 1)
        labels: dict[int, str] = {}
        for entity in entities:
            own = [at for at, word in enumerate(words) if overlap(word, span_of(entity))]
            of_type = self.of_type(entity["label"])
            for at in own:
                labels[at], prefixes = entity["label"], set(_JOINS)
                if at == own[0]:
                    follows_its_like = labels.get(at - 1) == entity["label"]
                    prefixes = set("BSU" if follows_its_like else "BSUI")
                if at != own[-1]:
                    prefixes &= set(_STAYS_OPEN)
                fitting = of_type & torch.tensor([each in prefixes for each in self._prefixes])
                allowed[at] = fitting if fitting.any() else of_type
        return allowed
