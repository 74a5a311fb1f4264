"""The adapter of Hugging Face token classifiers. It gives the entities of their pipeline."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.ratings import CERTAIN
from seqfool.core.replies import Answer, Reply, Span
from seqfool.core.tokens import Place, Tokens
from seqfool.models.huggingface.tag_scheme import TagScheme
from seqfool.models.huggingface.tagged_words import (
    ScoredEntity,
    Words,
    continues_a_word,
    longest_of_overlapping,
    words_in,
)
from seqfool.models.huggingface.windows import Window, WindowedTransformer, windows_of
from seqfool.models.spans import TaggingModel, tagged_reply
from seqfool.models.tensors import top_margin
from seqfool.tasks.entities import TaggedText, entity_in, span_of
from seqfool.tasks.entity_labels import OUTSIDE, is_marked, right_entities, type_of
from seqfool.tasks.following import overlap

_STRATEGIES = {
    "first": "each word has the tag of its first token",
    "max": "each word has the tag of its surest token",
    "average": "each word has the average of its tokens' scores",
    "simple": "each token has its own tag",
}


class Tagger(TaggingModel, WindowedTransformer):
    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        super().__init__(name, module, tokenizer)
        config = module.config
        self.labels = [str(config.id2label[number]) for number in range(config.num_labels)]

    def _options_from(self, parameters: dict[str, Any]) -> dict[str, Any]:
        strategy = parameters.get("aggregation_strategy")
        options = {
            # Without aggregation, a pipeline gives pieces of words, which every typo would change.
            "strategy": strategy.value if strategy and strategy.value != "none" else None,
            "ignored": sorted(set(map(type_of, parameters.get("ignore_labels", ()))) - {OUTSIDE}),
            "stride": parameters.get("tokenizer_params", {}).get("stride"),
        }
        return {name: value for name, value in options.items() if value not in (None, [])}

    @property
    def _strategy(self) -> str:
        return str(self.options.get("strategy", "first"))

    @cached_property
    def _scheme(self) -> TagScheme:
        return TagScheme(self.labels, self.options.get("ignored", ()), "strategy" in self.options)

    @property
    def reading(self) -> str:  # type: ignore[override]
        ignored = ", ".join(self.options.get("ignored", ()))
        entities = f"entities other than {ignored}" if ignored else "entities"
        how = f"{_STRATEGIES[self._strategy]} (aggregation_strategy {self._strategy!r})"
        return f"{entities}, where {how}"

    def _tokenise_all(self, inputs: Sequence[Input]) -> list[Tokens]:
        truncate, found = "stride" not in self.options, []
        encodings = self._encode_inputs(inputs, truncate=truncate, with_offsets=True)
        for strings, encoded in zip(inputs, encodings, strict=True):
            ids, offsets = encoded["input_ids"], encoded["offset_mapping"]
            places = [
                None if segment is None else Place(0, *span)
                for segment, span in zip(encoded["segments"], offsets, strict=True)
            ]
            extras = {
                "types": encoded.get("token_type_ids", []),
                "continues": continues_a_word(self.tokenizer, strings.seen(), ids, offsets),
            }
            found.append(Tokens(strings, ids, places, extras))
        return found

    def _windows(self, tokens: Tokens) -> list[list[int]]:
        return windows_of(tokens, 0, self.window, self.options.get("stride", 0))

    def visible(self, strings: Input) -> dict[str, Span]:
        if "stride" in self.options:
            return Model.visible(self, strings)
        return super().visible(strings)

    def _logits_in(self, output: Any, row: int, length: int) -> Tensor:
        """[token, tag]"""
        logits: Tensor = output.logits[row, :length]
        return logits

    def _decoded(self, tokens: Tokens, windows: list[Window]) -> tuple[Reply, float]:
        text, found, lead = tokens.input.seen(), [], math.inf
        for window in windows:
            spans, scores = words_in(tokens, window, self._strategy)
            best = scores.max(dim=1)
            lead = min([lead, *top_margin(scores).tolist()])
            for first, last, label in self._scheme.runs(best.indices.tolist()):
                entity = entity_in(text, (spans[first][0], spans[last][1]), label)
                found.append(
                    ScoredEntity(entity, float(best.values[first : last + 1].exp().mean()))
                )
        if len(windows) > 1:
            found, lead_in_overlaps = longest_of_overlapping(found)
            lead = min(lead, lead_in_overlaps)
        margin_of = partial(self._bounded_margin, tokens, windows)
        return tagged_reply(tokens.input, [each.entity for each in found], margin_of), lead

    def _words_of_the_text(self, tokens: Tokens, window: Window) -> Words:
        """Without any prefix."""
        spans, scores = words_in(tokens, window, self._strategy)
        shift = len(tokens.input.prefix)
        own = [(start - shift, end - shift) for start, end in spans if end > shift]
        return Words(own, scores[len(spans) - len(own) :])

    def _margin(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        """A smooth minimum, over the words, of how far the tags that keep the answer lead."""
        assert isinstance(answer, TaggedText)
        margins = []
        for window in windows:
            spans, scores = self._words_of_the_text(tokens, window)
            allowed = self._allowed(spans, answer, tokens.input.text)
            right = scores.masked_fill(~allowed, -CERTAIN).amax(dim=1)
            wrong = scores.masked_fill(allowed, -CERTAIN).amax(dim=1)
            margins.append((right - wrong)[allowed.any(dim=1)])
        return -(-torch.cat(margins)).logsumexp(dim=0)

    def _allowed(self, words: list[Span], answer: TaggedText, text: str) -> Tensor:
        entities = answer.moved_to(text)
        if answer.target is None:
            return self._scheme.allowed(words, entities)
        old = [span_of(each) for each in entities if each["label"] == answer.target]
        was_one = [any(overlap(word, span) for span in old) for word in words]
        is_other_type = ~self._scheme.of_type(answer.target)
        return torch.tensor(was_one, dtype=torch.bool)[:, None] | is_other_type

    def probe_answer(self, text: str) -> Answer:
        return TaggedText.of(text, [], target=type_of(self.labels[-1]))

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        """Of types that the data never marks, the model's own entities stay. It would lose them."""
        right = right_entities(self, example)
        if right is None:
            return None
        columns = self.columns_of(example)
        types = {type_of(tag) for tag in self.labels} - {OUTSIDE}
        if unmarked := {label for label in types if not is_marked(label, columns)}:
            right += [
                own
                for own in self.reply(strings).value
                if own["label"] in unmarked
                and not any(overlap(span_of(own), span_of(each)) for each in right)
            ]
        return TaggedText.of(strings.text, sorted(right, key=span_of))

    def _losses_of(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        assert isinstance(answer, TaggedText)
        losses = []
        for window in windows:
            spans, scores = self._words_of_the_text(tokens, window)
            allowed = self._allowed(spans, answer, tokens.input.text)
            right = scores.log_softmax(dim=1).masked_fill(~allowed, -CERTAIN).logsumexp(dim=1)
            losses.append(-right[allowed.any(dim=1)])
        return torch.cat(losses)
