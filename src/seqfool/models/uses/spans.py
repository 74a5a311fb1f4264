"""What every model that tags, or that answers questions, has in common."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, Input
from seqfool.core.model import Model, Use
from seqfool.core.replies import Answer
from seqfool.tasks.question_answering import QuestionAnswering
from seqfool.tasks.spans import SpanReply
from seqfool.tasks.tagging import Entity, TaggedText, Tagging, label_columns, without_prefix

if TYPE_CHECKING:
    from torch import Tensor


class TaggingModel(Model):
    task = Tagging()
    use = Use(takes_templates=False)

    def columns_of(self, example: Example) -> dict[str, Any]:
        return label_columns(self, example)


class AnsweringModel(Model):
    task = QuestionAnswering()
    takes_pairs = True
    use = Use(default_field=MAIN_FIELD, takes_templates=False)

    def input_of(self, example: Example, prefix: str = "") -> Input:
        strings = super().input_of(example, prefix)
        if not (example.pair or "").strip():
            raise InputError(
                f"{self.name} answers a question from a passage, and this row has none. Give it "
                "with --pair, or name its column with --pair-column."
            )
        return strings


def tagged_reply(
    strings: Input,
    found: Sequence[Entity],
    margin_of: "Callable[[Answer], Tensor] | None" = None,
    confidence: float = 1.0,
) -> SpanReply:
    """Make a reply of entities that point into what the model read, with any prefix."""
    entities = without_prefix(found, strings.prefix, strings.text)
    answer = TaggedText.of(strings.text, entities)
    return SpanReply(answer, value=entities, margin_of=margin_of, confidence=confidence)
