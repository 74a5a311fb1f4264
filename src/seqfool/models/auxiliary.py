"""Load the models that help a search: language, masked and NLI models, and a sentence encoder."""

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from seqfool.core.capabilities import Surprisal
from seqfool.core.errors import InputError, the_extra
from seqfool.core.model import Model, language_model_of
from seqfool.models.loading import load
from seqfool.models.options import choose_device
from seqfool.tasks.judge import DEFAULT_NLI

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.encoder import Encoder
    from seqfool.models.backends.huggingface.masked import GapModel, MaskedModel
    from seqfool.models.backends.huggingface.nli import Nli

DEFAULT_JUDGE = "distilbert/distilgpt2"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
HF_REMEDY = the_extra("hf")


def has_hf() -> bool:
    return find_spec("transformers") is not None


def _require_hf(what: str) -> None:
    if not has_hf():
        raise InputError(f"{what} needs {HF_REMEDY}.")


def load_judge(judge: Any, device: str) -> Model:
    """Load the language model that judges how fluent a text is."""
    if judge is None:
        _require_hf("Unless you give --judge ptb-lstm, judging perplexity")
    model = load(judge, device=device) if judge is not None else _default_judge(device)
    if language_model_of(model) is None:
        raise InputError(f"{model.name} is no language model. Give --judge one, such as ptb-lstm.")
    return model


@lru_cache(maxsize=1)
def _default_judge(device: str) -> Model:
    return load(DEFAULT_JUDGE, device=device)


def load_encoder(name: str | os.PathLike[str] | None, device: str) -> "Encoder":
    _require_hf("Sentence similarity")
    from seqfool.models.backends.huggingface.encoder import Encoder

    return Encoder(os.fspath(name or DEFAULT_ENCODER), choose_device(device))


def load_masked(name: str, device: str) -> "MaskedModel":
    _require_hf("A masked model")
    from seqfool.models.backends.huggingface.masked import MaskedModel

    return MaskedModel(name, choose_device(device))


def load_nli(name: str | None = None, device: str = "auto") -> "Nli":
    _require_hf("An NLI model")
    return _cached_nli(name or DEFAULT_NLI, str(choose_device(device)))


@lru_cache(maxsize=2)
def _cached_nli(name: str, device: str) -> "Nli":
    from seqfool.models.backends.huggingface.nli import Nli

    return Nli(name, choose_device(device))


def is_downloaded(name: str) -> bool:
    """Tell whether Hugging Face's cache has a model's weights, without importing PyTorch."""
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


@lru_cache(maxsize=1)
def load_gap_model(name: str, device: str) -> "GapModel":
    _require_hf("A masked model")
    from seqfool.models.backends.huggingface.masked import GapModel

    try:
        return GapModel(name, choose_device(device))
    except InputError as error:
        raise InputError(
            f"{error}\nThe defence context reads sentences with this model. To go by word "
            "frequencies alone, use dictionary."
        ) from error


class Fluency(NamedTuple):
    perplexity: float
    """The perplexity is measured over the judge's own tokens."""
    bits_per_character: float


def surprisals(judge: Model, texts: Sequence[str]) -> list[list[Surprisal]]:
    language_model = language_model_of(judge)
    assert language_model  # `load_judge` gives no other.
    return language_model.surprisals(texts)


def fluencies(judge: Model, texts: Sequence[str]) -> list[Fluency]:
    found = []
    for text, tokens in zip(texts, surprisals(judge, texts), strict=True):
        bits = sum(token.bits for token in tokens)
        found.append(Fluency(math.exp2(min(bits / max(len(tokens), 1), 1000)), bits / len(text)))
    return found
