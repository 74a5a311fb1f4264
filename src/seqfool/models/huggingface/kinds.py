"""Telling what a Hugging Face model does, and refusing what seqfool would misread."""

from collections.abc import Sequence
from typing import Any, Literal, NoReturn

import transformers

from seqfool.core.errors import InputError

Kind = Literal["classifier", "seq2seq", "causal"]
LOADERS: dict[Kind, Any] = {
    "classifier": transformers.AutoModelForSequenceClassification,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
    "causal": transformers.AutoModelForCausalLM,
}
EMBEDDING_MODEL = "an embedding model, which gives vectors"
_MULTI_LABEL = "a multi-label classifier, whose labels are each on or off"
_GENERATORS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MTModel")
_OTHER_HEADS = {
    "ForQuestionAnswering": "a question-answering model",
    "ForTokenClassification": "a token classifier",
    "ForMultipleChoice": "a multiple-choice model",
    "ForMaskedLM": "a masked language model",
    "ForPreTraining": "a pre-trained model without a task",
}
_OTHER_PIPELINES = {
    "ZeroShotClassificationPipeline": "a zero-shot pipeline, whose labels come with each call",
    "FeatureExtractionPipeline": f"a feature-extraction pipeline: {EMBEDDING_MODEL}",
}


def refuse(name: str, what: str) -> NoReturn:
    raise InputError(
        f"{name} is {what}. seqfool takes single-label classifiers, causal language models and "
        "sequence-to-sequence models. For any other, wrap the decision that you make from it "
        "with seqfool.from_function."
    )


def kind_of(name: str, architectures: Sequence[str], config: Any) -> Kind:
    """From the names of the model's classes, the most specific first."""
    for architecture in architectures:
        if architecture.endswith("ForSequenceClassification"):
            # With one label, a sigmoid above a half is a logit above zero.
            if config.problem_type == "multi_label_classification" and config.num_labels > 1:
                refuse(name, _MULTI_LABEL)
            return "classifier"
        if architecture.endswith(_GENERATORS) or architecture == "EncoderDecoderModel":
            return "seq2seq" if config.is_encoder_decoder else "causal"
        for head, what in _OTHER_HEADS.items():
            if head in architecture:
                refuse(name, f"{what} ({architecture})")
    if not architectures:
        refuse(name, "a model whose config.json names no architecture")
    refuse(name, f"a {architectures[0]}: {EMBEDDING_MODEL}, or one for another task")


def check_pipeline(name: str, pipeline: Any) -> None:
    """Refuse a pipeline whose task is not that of the model inside it."""
    for kind in type(pipeline).__mro__:
        if kind.__name__ in _OTHER_PIPELINES:
            refuse(name, _OTHER_PIPELINES[kind.__name__])
    function = pipeline._postprocess_params.get("function_to_apply")
    is_sigmoid = getattr(function, "value", function) == "sigmoid"
    if is_sigmoid and pipeline.model.config.num_labels > 1:
        refuse(name, _MULTI_LABEL)
