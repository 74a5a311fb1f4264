"""Telling what a Hugging Face model does, and refusing what seqfool would misread."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import transformers

from seqfool.core.errors import InputError

Kind = Literal["classifier", "seq2seq", "causal", "tagger", "reader", "encoder"]
LOADERS: dict[Kind, Any] = {
    "classifier": transformers.AutoModelForSequenceClassification,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
    "causal": transformers.AutoModelForCausalLM,
    "tagger": transformers.AutoModelForTokenClassification,
    "reader": transformers.AutoModelForQuestionAnswering,
}
_GENERATORS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MTModel")
_HEADS: dict[str, Kind] = {
    "ForSequenceClassification": "classifier",
    "ForTokenClassification": "tagger",
    "ForQuestionAnswering": "reader",
}
_OTHER_HEADS = {
    "ForMultipleChoice": "a multiple-choice model",
    "ForMaskedLM": "a masked language model",
    "ForPreTraining": "a pre-trained model without a task",
}


class PipelineSettings(NamedTuple):
    kinds: tuple[str, ...]
    """The names of the pipeline's classes."""
    parameters: dict[str, Any]
    """Those that it was made with, such as `aggregation_strategy` or `candidate_labels`."""

    @classmethod
    def of(cls, pipeline: Any) -> "PipelineSettings":
        return cls(
            tuple(kind.__name__ for kind in type(pipeline).__mro__),
            pipeline._preprocess_params | pipeline._forward_params | pipeline._postprocess_params,
        )


def refuse(name: str, what: str) -> NoReturn:
    raise InputError(
        f"{name} is {what}, which seqfool cannot read. Wrap the decision that you make from it "
        "with seqfool.from_function."
    )


def kind_of(name: str, architectures: Sequence[str], config: Any) -> Kind:
    """From the names of the model's classes, the most specific first."""
    for architecture in architectures:
        for head, kind in _HEADS.items():
            if architecture.endswith(head):
                return kind
        if architecture.endswith(_GENERATORS) or architecture == "EncoderDecoderModel":
            return "seq2seq" if config.is_encoder_decoder else "causal"
        for head, what in _OTHER_HEADS.items():
            if head in architecture:
                refuse(name, f"{what} ({architecture})")
    if not architectures:
        refuse(name, "a model whose config.json names no architecture")
    if "For" in architectures[0] or not architectures[0].endswith("Model"):
        refuse(name, f"a {architectures[0]}")
    return "encoder"
