"""Run a Hugging Face token classifier, and give the same entities as its pipeline."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqfool.core.example import PREFIXED_TAG, Example
from seqfool.core.inputs import Input
from seqfool.core.replies import CERTAIN, Answer, Reply, Span, Tokens
from seqfool.models.backends.huggingface.windows import Window, WindowedTransformer, windows_of
from seqfool.models.backends.tensors import top_margin
from seqfool.models.uses.answers import TaggingModel, tagged_reply
from seqfool.tasks.spans import overlap
from seqfool.tasks.tagging import (
    OUTSIDE,
    Entity,
    TaggedText,
    entity_in,
    is_marked,
    right_entities,
    span_of,
    type_of,
)

_JOINS, _STAYS_OPEN = "IMEL", "BIM"
"""A tag with one of the first prefixes continues an entity, and one of the second may go on."""


class _TagScheme:
    """Say how tags make entities, and which tags would make given entities."""

    def __init__(self, tags: Sequence[str], ignored: Collection[str], as_pipeline: bool) -> None:
        """With `as_pipeline`, know only B- and I-, and join equal tags that have neither."""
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
        """Return each entity's first word, last word and type."""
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
        """Return a mask [tag] of the tags of this entity type."""
        return torch.tensor([own == label for own in self._types])

    def allowed(self, words: Sequence[Span], entities: Sequence[Entity]) -> Tensor:
        """Return a mask [word, tag] of the tags that give these entities. A word may have none."""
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


class _ScoredEntity(NamedTuple):
    entity: Entity
    score: float


def _words_in(tokens: Tokens, window: Window, strategy: str) -> tuple[list[Span], Tensor]:
    """Return the words' spans and log-probabilities [word, tag], by the pipeline's rules.

    With the strategy "simple", every token is a word.
    """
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
        return spans, torch.stack([scores[own].amax(dim=0) for own in pieces])
    if pieces and strategy == "average":
        means = [scores[own].logsumexp(dim=0) - math.log(len(own)) for own in pieces]
        return spans, torch.stack(means)
    return spans, scores[[own[0] for own in pieces]]


def _longest_of_overlapping(found: Sequence[_ScoredEntity]) -> tuple[list[_ScoredEntity], float]:
    """Keep the longer entity where windows disagree, then the surer. Also give the least margin."""
    kept: list[_ScoredEntity] = []
    margin = math.inf
    for each in sorted(found, key=lambda scored: scored.entity["start"]):
        if not kept or each.entity["start"] >= kept[-1].entity["end"]:
            kept.append(each)
            continue
        growth = len(each.entity["text"]) - len(kept[-1].entity["text"])
        if growth == 0 and each.entity != kept[-1].entity:
            margin = min(margin, abs(each.score - kept[-1].score))
        if growth > 0 or (growth == 0 and each.score > kept[-1].score):
            kept[-1] = each
    return kept, margin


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
    def _scheme(self) -> _TagScheme:
        return _TagScheme(self.labels, self.options.get("ignored", ()), "strategy" in self.options)

    @property
    def output_type(self) -> str:  # type: ignore[override]
        ignored = ", ".join(self.options.get("ignored", ()))
        entities = f"entities other than {ignored}" if ignored else "entities"
        how = f"{_STRATEGIES[self._strategy]} (aggregation_strategy {self._strategy!r})"
        return f"{entities}, where {how}"

    @property
    def _truncates(self) -> bool:
        return "stride" not in self.options

    def _extras(self, strings: Input, batch: Any, row: int) -> dict[str, list[int]]:
        """Mark the tokens that continue a word. Without a subword prefix, a space ends one."""
        ids, spans, text = batch["input_ids"][row], batch["offset_mapping"][row], strings.seen()
        if getattr(self.tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None):
            pieces = zip(self.tokenizer.convert_ids_to_tokens(ids), spans, strict=True)
            flags = [len(piece) != end - start for piece, (start, end) in pieces]
        else:
            flags = [start > 0 and " " not in text[start - 1 : start + 1] for start, _ in spans]
        unknown = self.tokenizer.unk_token_id
        continues = [int(flag and token != unknown) for flag, token in zip(flags, ids, strict=True)]
        return super()._extras(strings, batch, row) | {"continues": continues}

    def _windows(self, tokens: Tokens) -> list[list[int]]:
        return windows_of(tokens, 0, self.window, self.options.get("stride", 0))

    def _logits_in(self, output: Any, row: int, length: int) -> Tensor:
        """Return logits [token, tag]."""
        logits: Tensor = output.logits[row, :length]
        return logits

    def _decoded(self, tokens: Tokens, windows: list[Window]) -> tuple[Reply, float]:
        text, found, margin = tokens.input.seen(), [], math.inf
        for window in windows:
            spans, scores = _words_in(tokens, window, self._strategy)
            best = scores.max(dim=1)
            margin = min([margin, *top_margin(scores).tolist()])
            for first, last, label in self._scheme.runs(best.indices.tolist()):
                entity = entity_in(text, (spans[first][0], spans[last][1]), label)
                found.append(
                    _ScoredEntity(entity, float(best.values[first : last + 1].exp().mean()))
                )
        if len(windows) > 1:
            found, margin_in_overlaps = _longest_of_overlapping(found)
            margin = min(margin, margin_in_overlaps)
        margin_of = partial(self._bounded_margin, tokens, windows)
        return tagged_reply(tokens.input, [each.entity for each in found], margin_of), margin

    def _scores_and_allowed(
        self, tokens: Tokens, windows: list[Window], answer: Answer
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield for each window its scores [word, tag], and which of them keep `answer`.

        The prefix is left out, and so are words for which no tag would do.
        """
        assert isinstance(answer, TaggedText)
        shift = len(tokens.input.prefix)
        for window in windows:
            spans, scores = _words_in(tokens, window, self._strategy)
            own = [(start - shift, end - shift) for start, end in spans if end > shift]
            allowed = self._allowed(own, answer, tokens.input.text)
            has_a_tag = allowed.any(dim=1)
            yield scores[len(spans) - len(own) :][has_a_tag], allowed[has_a_tag]

    def _margin(self, tokens: Tokens, windows: list[Window], answer: Answer) -> Tensor:
        """Return a smooth minimum, over the words, of the lead of the tags that keep `answer`."""
        margins = [
            scores.masked_fill(~allowed, -CERTAIN).amax(dim=1)
            - scores.masked_fill(allowed, -CERTAIN).amax(dim=1)
            for scores, allowed in self._scores_and_allowed(tokens, windows, answer)
        ]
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
        """Keep the model's own entities of types that the data never marks, or it loses them."""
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
        right = [
            scores.log_softmax(dim=1).masked_fill(~allowed, -CERTAIN).logsumexp(dim=1)
            for scores, allowed in self._scores_and_allowed(tokens, windows, answer)
        ]
        return -torch.cat(right)
