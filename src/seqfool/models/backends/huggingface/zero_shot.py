"""An NLI model as a classifier: the text is the premise, and each choice makes a hypothesis."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from seqfool.core.arrays import Array
from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example
from seqfool.core.inputs import Input, Prompt
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Span, Tokens
from seqfool.models.backends.huggingface.base import ANCHOR
from seqfool.models.backends.huggingface.classifier import SequenceClassifier
from seqfool.models.backends.huggingface.prompts import require_plain_text
from seqfool.models.backends.tensors import no_answer
from seqfool.models.options import LoadRequest
from seqfool.models.uses.choices import MultiLabelModel, entailment_among
from seqfool.models.uses.heads import ONE_STEP, ChoiceModel, MultiLabelHead
from seqfool.models.wrapper import Derived
from seqfool.tasks.multilabel import answer_of

CHOICE = "{choice}"
DEFAULT_HYPOTHESIS = "This example is {choice}."


def as_zero_shot(model: Model, request: LoadRequest) -> Model | None:
    network = model.network if isinstance(model, MultiLabelHead) else model
    if not isinstance(network, SequenceClassifier):
        return None
    piped = _pipeline_settings(network)
    has_column = CHOICES in request.columns and "pair" not in request.columns
    has_hypothesis = CHOICE in (request.template or "")
    is_asked = request.choices is not None or has_column or has_hypothesis
    if piped is None and not (is_asked and entailment_among(network.labels) is not None):
        return None
    piped = piped or {}
    choices = request.choices or [str(each) for each in piped.get("candidate_labels", ())]
    if not choices and not is_asked:
        raise InputError(
            "This zero-shot pipeline has no labels. Give --choices, or make it with "
            "candidate_labels."
        )
    hypothesis = piped.get("hypothesis_template", "").format(CHOICE) or DEFAULT_HYPOTHESIS
    if request.template is not None:
        hypothesis = request.template
    # The pipeline, too, scores a lone label by itself.
    if model is not network or piped.get("multi_label") or len(choices) == 1:
        request.allow_uses(model.name, "template", "choices", "threshold")
        used: _Entailing = ZeroShotLabels(network, hypothesis, choices, request.threshold)
    else:
        request.allow_uses(model.name, "template", "choices")
        used = ZeroShot(network, hypothesis, choices)
    if piped:
        # So that a saved run or a hardened copy is read as the pipeline was.
        used.settings = {"template": hypothesis} | ({"choices": choices} if choices else {})
    return used


def _pipeline_settings(network: SequenceClassifier) -> dict[str, Any] | None:
    pipeline = network.pipeline
    is_zero_shot = pipeline and "ZeroShotClassificationPipeline" in pipeline.kinds
    return pipeline.parameters if pipeline and is_zero_shot else None


class _Entailing(Derived[SequenceClassifier]):
    """It gives the network's logits [choice, NLI label] for each input."""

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
        """For each choice, the tokens that follow the premise."""
        tails = []
        for tokens in map(self.network.tokenise, self._pairs(strings, ANCHOR)):
            premise = [n for n, place in enumerate(tokens.places) if place and place.segment == 0]
            tails.append(_part(tokens, slice(premise[-1] + 1, None)))
        return tails

    def _widest(self, strings: Input) -> tuple[Input, int]:
        """The pair that leaves the premise the most room, and the length of its tail."""
        lengths = [len(tail.ids) for tail in self._tails(strings)]
        return self._pairs(strings)[lengths.index(min(lengths))], min(lengths)

    def tokenise(self, strings: Input) -> Tokens:
        """Up to the end of the premise, which is all that the pairs have in common."""
        pair, tail = self._widest(strings)
        own = _part(self.network.tokenise(pair), slice(-tail))
        return Tokens(strings, own.ids, own.places, own.extras)

    def visible(self, strings: Input) -> dict[str, Span]:
        spans = self.network.visible(self._widest(strings)[0])
        return {name: spans[name] for name in strings.fields}

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return [tuple(self.network.keys(self._pairs(each))) for each in inputs]

    def _logits(self, inputs: Sequence[Input]) -> Sequence[Tensor]:
        pairs = [pair for each in inputs for pair in self._pairs(each)]
        if len(inputs) == 1:
            return [torch.cat([self.network.class_logits([pair]) for pair in pairs])]
        return self.network.class_logits(pairs).split_with_sizes([len(i.choices) for i in inputs])

    def _forced(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        logits = []
        for tail in self._tails(tokens.input):
            head = _part(tokens, slice(self.network.window - len(tail.ids)))
            types = {"types": head.extras["types"] + tail.extras["types"]}
            pair = Tokens(tail.input, head.ids + tail.ids, head.places + tail.places, types)
            own = torch.cat([vectors[: len(head.ids)], self.vectors(tail.ids)])
            logits.append(self.network.forced_logits(pair, own, ONE_STEP)[0])
        return torch.stack(logits)

    def _to_learn(self, inputs: Sequence[Input]) -> Sequence[Tensor]:
        network = self.network
        rows = network.encode([pair for each in inputs for pair in self._pairs(each)])
        batches = [rows] if network.pads else [[row] for row in rows]
        logits = torch.cat([network.logits(batch, 1)[:, 0] for batch in batches]).float()
        return logits.split_with_sizes([len(each.choices) for each in inputs])


def _part(tokens: Tokens, kept: slice) -> Tokens:
    extras = {name: values[kept] for name, values in tokens.extras.items()}
    return Tokens(tokens.input, tokens.ids[kept], tokens.places[kept], extras)


class ZeroShot(_Entailing, ChoiceModel):
    reading = "the choice whose hypothesis is most entailed"

    def choice_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        return [logits[:, self.entailment] for logits in self._logits(inputs)]

    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        return self._forced(tokens, vectors)[:, self.entailment]

    def scores_to_learn(self, inputs: Sequence[Input]) -> list[Tensor]:
        return [logits[:, self.entailment] for logits in self._to_learn(inputs)]


class ZeroShotLabels(_Entailing, MultiLabelModel):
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

    def _odds(self, logits: Tensor) -> Tensor:
        contradiction = -1 if self.entailment == 0 else 0
        return logits[..., self.entailment] - logits[..., contradiction]

    def label_logits(self, inputs: Sequence[Input]) -> Tensor:
        odds = self._odds(torch.stack(list(self._logits(inputs))))
        if odds.isnan().any():
            raise no_answer(self.name)
        return odds

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        return self.steps_of(self._odds(self._forced(tokens, vectors)))

    def right_answer(self, example: Example, strings: Input) -> Answer | None:
        expected = self.task.expected(self, example)
        return None if expected is None else answer_of(self.labels, expected)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        odds = self._odds(torch.stack(list(self._to_learn(inputs))))
        wanted = torch.tensor([answer.tokens for answer in answers]).to(odds)
        losses = nn.functional.binary_cross_entropy_with_logits(odds, wanted, reduction="none")
        return losses.flatten()
