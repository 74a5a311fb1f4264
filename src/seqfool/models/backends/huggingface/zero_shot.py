"""Classify zero-shot with an NLI model. The text is the premise, and each choice a hypothesis."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example
from seqfool.core.inputs import Input, Prompt
from seqfool.core.model import Model, Use
from seqfool.core.replies import Span, Tokens
from seqfool.models.backends.huggingface.base import ANCHOR
from seqfool.models.backends.huggingface.classifier import SequenceClassifier
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answers import entailment_among
from seqfool.models.uses.heads import (
    ANY_LABEL,
    MultiLabelHead,
    MultiLabelNetwork,
    ScoringNetwork,
    logits_to_learn,
)
from seqfool.models.uses.prompts import require_plain_text
from seqfool.models.uses.scored_choices import ChoiceModel
from seqfool.models.wrapper import NetworkWrapper

CHOICE = "{choice}"
DEFAULT_HYPOTHESIS = "This example is {choice}."


def as_zero_shot(model: Model, request: LoadRequest) -> Model | None:
    network = model.network if isinstance(model, MultiLabelHead) else model
    if not isinstance(network, SequenceClassifier):
        return None
    pipeline = network.pipeline
    is_piped = pipeline is not None and "ZeroShotClassificationPipeline" in pipeline.kinds
    has_column = CHOICES in request.columns and "pair" not in request.columns
    has_hypothesis = CHOICE in (request["template"] or "")
    is_asked = request["choices"] is not None or has_column or has_hypothesis
    if not is_piped and not (is_asked and entailment_among(network.labels) is not None):
        return None
    piped = pipeline.parameters if pipeline and is_piped else {}
    choices = request["choices"] or [str(each) for each in piped.get("candidate_labels", ())]
    if not choices and not is_asked:
        raise InputError(
            "This zero-shot pipeline has no labels. Give --choices, or make it with "
            "candidate_labels."
        )
    hypothesis = piped.get("hypothesis_template", "").format(CHOICE) or DEFAULT_HYPOTHESIS
    if request["template"] is not None:
        hypothesis = request["template"]
    # The pipeline, too, scores a lone label by itself.
    if model is not network or piped.get("multi_label") or len(choices) == 1:
        request.allow_uses(model.name, "template", "choices", "threshold")
        used: _Entailing = ZeroShotLabels(network, hypothesis, choices, request["threshold"])
    else:
        request.allow_uses(model.name, "template", "choices")
        used = ZeroShot(network, hypothesis, choices)
    if piped:
        # So that a saved run or a hardened copy is read as the pipeline was.
        settings: dict[str, Any] = {"template": hypothesis}
        used.use = Use(settings=settings | ({"choices": choices} if choices else {}))
    return used


class _Entailing(NetworkWrapper[SequenceClassifier], ScoringNetwork):
    """Score each choice by how far the text entails its hypothesis."""

    def __init__(self, network: SequenceClassifier, hypothesis: str, choices: list[str]) -> None:
        super().__init__(network)
        if Prompt(hypothesis).names != ["choice"]:
            raise InputError(
                f"The template of an NLI model is its hypothesis, as in {DEFAULT_HYPOTHESIS!r}. "
                f"It must have {CHOICE} and no other name in braces."
            )
        self.hypothesis, self.labels, self.takes_pairs = hypothesis, choices, False
        entailment = entailment_among(network.labels)
        self.entailment = -1 if entailment is None else entailment  # As the pipeline does.

    def input_of(self, example: Example, prefix: str = "") -> Input:
        strings = super().input_of(example, prefix)
        strings = strings if strings.choices else strings.with_choices(self.labels)
        require_plain_text(self, strings, prefix)
        # The network cuts the longer of a pair, and that must never be the hypothesis.
        if max(len(tail.ids) for tail in self._tails(strings)) >= self.network.window // 2:
            raise InputError(f"A hypothesis is too long for {self.name}. Shorten the choices.")
        return strings

    def _pairs(self, strings: Input, premise: str | None = None) -> list[Input]:
        hypotheses = (self.hypothesis.replace(CHOICE, choice) for choice in strings.choices)
        if premise is not None:
            return [Input.of(premise, each) for each in hypotheses]
        return [Input.of(strings.text, each, strings.prefix) for each in hypotheses]

    def _tails(self, strings: Input) -> list[Tokens]:
        """Return, for each choice, the tokens that follow the premise."""
        tails = []
        for tokens in map(self.network.tokenise, self._pairs(strings, ANCHOR)):
            premise = [n for n, place in enumerate(tokens.places) if place and place.segment == 0]
            tails.append(_part(tokens, slice(premise[-1] + 1, None)))
        return tails

    def _widest(self, strings: Input) -> tuple[Input, int]:
        """Return the pair that leaves the premise the most room, and the length of its tail."""
        lengths = [len(tail.ids) for tail in self._tails(strings)]
        return self._pairs(strings)[lengths.index(min(lengths))], min(lengths)

    def tokenise(self, strings: Input) -> Tokens:
        """Tokenise up to the end of the premise, which is all that the pairs have in common."""
        pair, tail = self._widest(strings)
        own = _part(self.network.tokenise(pair), slice(-tail))
        return Tokens(strings, own.ids, own.places, own.extras)

    def visible(self, strings: Input) -> dict[str, Span]:
        spans = self.network.visible(self._widest(strings)[0])
        return {name: spans[name] for name in strings.fields}

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return [tuple(self.network.keys(self._pairs(each))) for each in inputs]

    def _score(self, logits: Tensor) -> Tensor:
        """Turn the network's logits [choice, NLI label] into a score for each choice."""
        return logits[:, self.entailment]

    def _by_input(
        self, inputs: Sequence[Input], run: Callable[[list[Input]], Tensor]
    ) -> Sequence[Tensor]:
        logits = run([pair for each in inputs for pair in self._pairs(each)])
        return self._score(logits).split_with_sizes([len(each.choices) for each in inputs])

    def plain_scores(self, inputs: Sequence[Input]) -> Sequence[Tensor]:
        if len(inputs) != 1:
            return self._by_input(inputs, self.network.class_logits)
        alone = [self.network.class_logits([pair]) for pair in self._pairs(inputs[0])]
        return [self._score(torch.cat(alone))]

    def scores_to_learn(self, inputs: Sequence[Input]) -> Sequence[Tensor]:
        return self._by_input(inputs, partial(logits_to_learn, self.network))

    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        logits = []
        for tail in self._tails(tokens.input):
            head = _part(tokens, slice(self.network.window - len(tail.ids)))
            types = {"types": head.extras["types"] + tail.extras["types"]}
            pair = Tokens(tail.input, head.ids + tail.ids, head.places + tail.places, types)
            own = torch.cat([vectors[: len(head.ids)], self.vectors(tail.ids)])
            logits.append(self.network.forced_logits(pair, own, ANY_LABEL)[0])
        return self._score(torch.stack(logits))


def _part(tokens: Tokens, kept: slice) -> Tokens:
    extras = {name: values[kept] for name, values in tokens.extras.items()}
    return Tokens(tokens.input, tokens.ids[kept], tokens.places[kept], extras)


class ZeroShot(_Entailing, ChoiceModel):
    output_type = "the choice whose hypothesis is most entailed"


class ZeroShotLabels(_Entailing, MultiLabelNetwork):
    """Each label is on if its hypothesis is more entailed than contradicted."""

    def __init__(
        self,
        network: SequenceClassifier,
        hypothesis: str,
        choices: list[str],
        threshold: float | None,
    ) -> None:
        if not choices:
            raise InputError("Multi-label zero-shot needs one list for all rows. Give --choices.")
        super().__init__(network, hypothesis, choices)
        self.threshold = threshold or self.threshold

    def _score(self, logits: Tensor) -> Tensor:
        contradiction = -1 if self.entailment == 0 else 0
        return logits[:, self.entailment] - logits[:, contradiction]
