"""Loading embedding models, and the objects of sentence-transformers."""

import copy
from dataclasses import replace
from typing import Any

import torch
import transformers

from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.models.black_box.calling import Call
from seqfool.models.huggingface import adapt, hub
from seqfool.models.load_options import LoadRequest
from seqfool.models.noise import PROBES
from seqfool.models.ranking.encoders import MeanPooled
from seqfool.models.ranking.functions import ranking_function
from seqfool.models.ranking.sentence_embedder import SentenceEmbedder, sharing_weights
from seqfool.models.ranking.sentence_files import MODULES_FILE, load_sentence_model


def from_name(name: str, device: torch.device, options: LoadRequest) -> Model:
    _check(name, replace(options, revision=None))
    revision = options.revision
    if hub.file_of(name, MODULES_FILE, revision):
        return SentenceEmbedder(name, load_sentence_model(name, device, revision))
    is_a_half = any("EncoderModel" in each for each in hub.config_of(name, revision).architectures)
    loader = transformers.AutoModelForTextEncoding if is_a_half else transformers.AutoModel
    module = hub.module_of(name, loader, device, revision, unused="pooler.")
    return _mean_pooled(name, module, hub.tokenizer_of(name, revision))


def from_encoder(name: str, module: Any, tokenizer: Any, options: LoadRequest) -> Model:
    _check(name, options)
    return _mean_pooled(name, module, tokenizer)


def from_object(model: Any, options: LoadRequest) -> Model:
    kinds = {kind.__name__ for kind in type(model).__mro__}
    if "CrossEncoder" in kinds:
        return _from_cross_encoder(sharing_weights(model), options)
    if "SentenceTransformer" not in kinds or "SparseEncoder" in kinds:
        raise InputError(
            f"seqfool cannot read a {type(model).__name__}. Give a function from (query, document) "
            "pairs to scores, with --task ranking."
        )
    name = _name_of(model)
    _check(name, options)
    return SentenceEmbedder(name, sharing_weights(model))


def _check(name: str, options: LoadRequest) -> None:
    # Its similarity is a number, so saying so does no harm.
    options.allow_only(name, *(["returns"] if options.returns == "number" else []))


def _name_of(model: Any) -> str:
    configs = (part.config for part in model.modules() if hasattr(part, "get_input_embeddings"))
    return getattr(next(configs, None), "name_or_path", "") or type(model).__name__


def _mean_pooled(name: str, module: Any, tokenizer: Any) -> Model:
    if module.main_input_name != "input_ids" or hasattr(module, "vision_model"):
        raise InputError(
            f"{name} also reads sound or images. Give a function from texts to vectors instead."
        )
    encoder = module.get_encoder() if module.config.is_encoder_decoder else module
    return MeanPooled(name, encoder, tokenizer)


def _from_cross_encoder(model: Any, options: LoadRequest) -> Model:
    """The classifier inside, if that is all there is to it. Otherwise it ranks as a black box."""
    if _is_only_a_classifier(model):
        return adapt(model.model, model.tokenizer, options)
    options.allow_only(_name_of(model))
    scorer = ranking_function(Call(_Scores(model), batched=True, pairs=True))
    scorer.name = _name_of(model)
    return scorer


class _Scores:
    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, pairs: list[tuple[str, str]]) -> Any:
        return self.model.predict(pairs, show_progress_bar=False)


@torch.no_grad()
def _is_only_a_classifier(model: Any) -> bool:
    """Prompts, chat templates and further layers would all change these logits."""
    if "ForSequenceClassification" not in type(model.model).__name__:
        return False
    pair = (PROBES[0], " ".join(PROBES * 30))  # Long, to show where it is cut.
    tokens = copy.deepcopy(model.tokenizer)(*pair, truncation=True, return_tensors="pt")
    plain = model.model(**tokens.to(model.device)).logits
    own = model.predict([pair], convert_to_tensor=True, show_progress_bar=False)
    expected = model.activation_fn(plain).flatten().float()
    return own.numel() == len(expected) and torch.allclose(
        own.flatten().float(), expected, atol=1e-3
    )
