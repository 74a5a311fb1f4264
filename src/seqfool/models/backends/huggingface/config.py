"""Read from a model's config its kind, its window, and where shortcuts stop holding."""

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
    """The pipeline is an instance of the classes with these names."""
    parameters: dict[str, Any]
    """The pipeline was made with these, such as `aggregation_strategy` or `candidate_labels`."""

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
    """Tell the kind from the names of the model's classes, which list the most specific first."""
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


DEFAULT_WINDOW = 2048
LONGEST_UNCUT = 4096
"""Where no text is cut, a longer one is refused, since attention grows with its square."""
NO_LIMIT = 10**7
"""Tokenisers without a limit give a huge number."""
_INPUT_LIMITS = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")
_OUTPUT_LIMITS = ("max_position_embeddings", "max_decoder_position_embeddings")
_LOCAL_WINDOWS = ("sliding_window", "attention_chunk_size", "window_size", "attention_window_size")
_ROTARY = ("rope_parameters", "rope_theta", "global_rope_theta")
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


def _least(config: Any, names: Sequence[str]) -> int:
    values = (getattr(config, name, None) for name in names)
    return min((v for v in values if isinstance(v, int) and v > 0), default=NO_LIMIT)


def _part(config: Any, name: str) -> Any:
    """Return the config of the encoder or decoder, or of the text model in a multimodal one."""
    part = getattr(config, name, None) or config
    return getattr(part, "text_config", None) or part


def stated_window(config: Any, tokenizer: Any) -> int:
    """Return the window by the tokeniser and the config's top level. Fingerprints include it."""
    positions = getattr(config, "max_position_embeddings", None) or 0
    if "roberta" in config.model_type:
        positions -= 2
    limits = [limit for limit in (tokenizer.model_max_length, positions) if 0 < limit < NO_LIMIT]
    return int(min(limits, default=DEFAULT_WINDOW))


def window_of(module: Any, tokenizer: Any) -> int:
    """Return the least of the limits that the model and its tokeniser state."""
    return min(
        stated_window(module.config, tokenizer),
        _least(_part(module.config, "encoder"), _INPUT_LIMITS),
        _positions_after_padding(module),
    )


def positions_of(module: Any) -> int:
    """Return how many tokens an encoder has positions for. Relative and rotary ones never end."""
    config = _part(module.config, "encoder")
    is_rotary = any(getattr(config, name, None) for name in _ROTARY)
    if is_rotary or not getattr(config, "position_biased_input", True):
        return NO_LIMIT
    return min(_least(config, _INPUT_LIMITS), _positions_after_padding(module))


def output_window_of(module: Any) -> int:
    """Return how many tokens an encoder-decoder has positions to write."""
    limit = _least(_part(module.config, "decoder"), _OUTPUT_LIMITS)
    return min(limit, _positions_after_padding(module))


def _positions_after_padding(module: Any) -> int:
    """Return the limit of RoBERTa and its like, which count from after the padding index."""
    limits = [
        part.num_embeddings - part.padding_idx - 1
        for name, part in module.named_modules()
        if name.endswith(".position_embeddings") and getattr(part, "padding_idx", None) is not None
        if hasattr(part, "num_embeddings")
    ]
    return int(min(limits, default=NO_LIMIT))


def most_packed_tokens(module: Any) -> int:
    """Return how many tokens may be packed into one sequence under a mask of our own.

    Such a mask replaces a local window's, and a recurrent or convolutional layer ignores it.
    """
    config = _part(module.config, "decoder")
    layers = set(getattr(config, "layer_types", None) or ())
    if getattr(module, "_is_stateful", False) or not layers <= _ATTENTION_LAYERS:
        return 0
    # From `floor_scale` on, Llama 4 scales attention by a token's place in the pack.
    return _least(config, (*_LOCAL_WINDOWS, "floor_scale")) - 1


def crosses_rope_switch(config: Any, lengths: Sequence[int]) -> bool:
    """Return whether rows of these lengths would have their rotary positions scaled differently.

    With LongRoPE or dynamic scaling, the longest row of a pass sets the scale for all of them.
    """
    config = _part(config, "decoder")
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    # Some models have one set of parameters for each type of layer.
    for parameters in [rope, *(each for each in rope.values() if isinstance(each, dict))]:
        kind = parameters.get("rope_type") or parameters.get("type")
        if kind == "dynamic" and max(lengths) > max(config.max_position_embeddings, min(lengths)):
            return True
        if kind == "longrope":
            switches = (
                parameters.get("original_max_position_embeddings"),
                getattr(config, "original_max_position_embeddings", None),
            )
            if any(switch and min(lengths) <= switch < max(lengths) for switch in switches):
                return True
    return False
