"""The adapter of Hugging Face token classifiers. It gives the entities of their pipeline.

How a tagger's tags make entities, and which tags would make given entities.

From a tagger's tokens to words, by the rules of transformers' pipeline.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqfool.core.example import PREFIXED_TAG, Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import CERTAIN, Answer, Place, Reply, Span, Tokens
from seqfool.models.backends.huggingface.windows import Window, WindowedTransformer, windows_of
from seqfool.models.backends.tensors import top_margin
from seqfool.models.uses.spans import TaggingModel, tagged_reply
from seqfool.tasks.entities import (
    OUTSIDE,
    Entity,
    TaggedText,
    entity_in,
    is_marked,
    right_entities,
    span_of,
    type_of,
)
from seqfool.tasks.spans import overlap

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


class Words(NamedTuple):
    spans: list[Span]
    scores: Tensor
    """[word, tag], as log-probabilities."""


class ScoredEntity(NamedTuple):
    entity: Entity
    score: float


def continues_a_word(tokenizer: Any, text: str, ids: list[int], spans: list[Span]) -> list[int]:
    """For each token. If the tokeniser does not mark such pieces, only a space ends a word."""
    if getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None):
        pieces = zip(tokenizer.convert_ids_to_tokens(ids), spans, strict=True)
        continues = [len(piece) != end - start for piece, (start, end) in pieces]
    else:
        continues = [start > 0 and " " not in text[start - 1 : start + 1] for start, _ in spans]
    unknown = tokenizer.unk_token_id
    return [int(flag and token != unknown) for flag, token in zip(continues, ids, strict=True)]


def words_in(tokens: Tokens, window: Window, strategy: str) -> Words:
    """With the strategy "simple", every token is a word."""
    spans: list[Span] = []
    pieces: list[list[int]] = []
    for at, number in enumerate(window.numbers):
        if (place := tokens.places[number]) is None:
            continue
        if spans and strategy != "simple" and tokens.extras["continues"][number]:
            spans[-1] = (spans[-1][0], place.end)
            pieces[-1].append(at)
        else:
            spans.append((place.start, place.end))
            pieces.append([at])
    scores = window.logits.log_softmax(dim=1)
    if pieces and strategy == "max":
        return Words(spans, torch.stack([scores[own].amax(dim=0) for own in pieces]))
    if pieces and strategy == "average":
        means = [scores[own].logsumexp(dim=0) - math.log(len(own)) for own in pieces]
        return Words(spans, torch.stack(means))
    return Words(spans, scores[[own[0] for own in pieces]])


def longest_of_overlapping(found: Sequence[ScoredEntity]) -> tuple[list[ScoredEntity], float]:
    """Where windows disagree the longer entity wins, and then the surer. Gives the least lead."""
    kept: list[ScoredEntity] = []
    lead = math.inf
    for each in sorted(found, key=lambda scored: scored.entity["start"]):
        if not kept or each.entity["start"] >= kept[-1].entity["end"]:
            kept.append(each)
            continue
        growth = len(each.entity["text"]) - len(kept[-1].entity["text"])
        if growth == 0 and each.entity != kept[-1].entity:
            lead = min(lead, abs(each.score - kept[-1].score))
        if growth > 0 or (growth == 0 and each.score > kept[-1].score):
            kept[-1] = each
    return kept, lead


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
