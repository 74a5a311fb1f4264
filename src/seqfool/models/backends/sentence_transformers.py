"""Load embedding models and cross-encoders, from sentence-transformers or as bare encoders.

A folder is loaded only once it is clear that its files run no code.
"""

import copy
import inspect
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn, Self

import torch
import transformers
from torch import Tensor

from seqfool.core.errors import InputError, describe_error, the_extra
from seqfool.core.example import MAX_CHARACTERS
from seqfool.core.model import Model
from seqfool.models.backends.function.calling import Call, Calling
from seqfool.models.backends.function.ranking import PairScorer
from seqfool.models.backends.huggingface import hub
from seqfool.models.backends.huggingface.encoder import (
    EncoderNetwork,
    MeanPooled,
    NetworkEmbedder,
    add_tokens,
)
from seqfool.models.backends.huggingface.hub import ADAPTER_FILE, loading
from seqfool.models.backends.huggingface.loading import adapt
from seqfool.models.backends.tensors import eval_mode, replacing, weights_digest
from seqfool.models.options import LoadRequest
from seqfool.models.speed.shortcuts import PROBES
from seqfool.models.uses.embedder import Role

log = logging.getLogger("seqfool")

PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}
PROBE = "Is the Film good , or not?"
MODULES_FILE, MODEL_CONFIG = "modules.json", "config_sentence_transformers.json"
_TOKENISER_FILES = (
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model",
    "tokenizer.model", "spm.model", "chat_template.jinja",
)  # fmt: skip
_SETTINGS_FILES = tuple(
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
)
_WITH_WEIGHTS = ("Transformer", "StaticEmbedding", "Dense", "LayerNorm", "WeightedLayerPooling")
_KINDS = "|".join([*_WITH_WEIGHTS, "Pooling", "Normalize", "Dropout"])
_KNOWN_MODULE = re.compile(rf"sentence_transformers\.(?:[a-z_]+\.)+(?:[A-Za-z]+\.)?({_KINDS})")
_KNOWN_ACTIVATION = re.compile(r"torch\.nn\.(modules\.(activation|linear)\.)?[A-Z]\w+")
_PLAIN_SETTINGS = frozenset(
    "max_seq_length do_lower_case transformer_task modality_config module_output_name "
    "processing_kwargs unpad_inputs query_length document_length".split()
)
"""Others can name a second repository, a kernel to download, or an unsafe way to unpickle."""


def _sharing_weights(model: Any) -> Any:
    """Copy all but the weights, since a run changes a model's mode and tokeniser settings."""
    shared = chain(model.parameters(), model.buffers(), [getattr(model, "model_card_data", None)])
    return copy.deepcopy(model, {id(each): each for each in shared}).eval()


class SentenceEmbedder(NetworkEmbedder):
    def __init__(self, name: str, module: Any) -> None:
        self.name, self.module, self.device = name, module, module.device
        self.similarity = module.similarity_fn_name
        try:
            self.network = self._checked_network()
            self.batch_size = self.network.batch_size
        except Exception as error:  # Static embeddings, routers and the like still give answers.
            self.network = None
            log.info("%s is searched without gradients. %s", name, describe_error(error))

    def _checked_network(self) -> EncoderNetwork:
        """Raise unless our tokens, and the vectors that come of them, are the library's own."""
        first = self.module[0]
        self.network = EncoderNetwork(self.name, first.auto_model, copy.deepcopy(first.tokenizer))
        longest = "a " * (MAX_CHARACTERS // 2)
        roles: tuple[Role, ...] = ("query", "sentence")
        self.network.window = max(len(self._own_ids(longest, role)) for role in roles)
        for role in roles:
            (ids,) = self.network.ids([self.prompt_for(role) + PROBE])
            if list(ids) != self._own_ids(PROBE, role):
                raise ValueError("It prepares a text in a way of its own.")
            with torch.no_grad():
                forced = self.forced_vector(ids, self.network.vectors(ids), role)
            torch.testing.assert_close(
                forced, self.embed_batch([PROBE], role), atol=1e-2, rtol=1e-2
            )
        return self.network

    def prompt_for(self, role: Role) -> str:
        """Use its prompts for queries and documents if it has either, and else its default one."""
        prompts = self.module.prompts
        own = {
            each: next(filter(None, map(prompts.get, names)), "")
            for each, names in PROMPT_NAMES.items()
        }
        if role in own and any(own.values()):
            return own[role]
        return prompts.get(self.module.default_prompt_name) or ""

    @torch.no_grad()
    def embed_batch(self, texts: list[str], role: Role) -> Tensor:
        methods = {"query": "encode_query", "document": "encode_document", "sentence": "encode"}
        with eval_mode(self.module):
            vectors: Tensor = getattr(self.module, methods[role])(
                texts,
                prompt=self.prompt_for(role),
                batch_size=len(texts),
                convert_to_tensor=True,
                show_progress_bar=False,
            )
        return vectors.clone()  # Made in inference mode, they could take no part in a gradient.

    def raw_vectors(self, texts: list[str], role: Role) -> Tensor:
        features = {
            name: value.to(self.device) if isinstance(value, Tensor) else value
            for name, value in self._features(texts, role).items()
        }
        task = {} if role == "sentence" else {"task": role}
        with eval_mode(self.module):
            vectors: Tensor = self.module(features, **task)["sentence_embedding"]
        return vectors

    def with_tokens(self, words: Sequence[str]) -> Self:
        module = copy.deepcopy(self.module).requires_grad_(False)
        add_tokens(module[0].auto_model, module[0].tokenizer, words)
        return type(self)(self.name, module)

    def save(self, folder: Path) -> None:
        with hub.quietly():
            self.module.save(str(folder), create_model_card=False)

    def _features(self, texts: list[str], role: Role) -> dict[str, Any]:
        prompt, task = self.prompt_for(role), {} if role == "sentence" else {"task": role}
        if hasattr(self.module, "preprocess"):
            return dict(self.module.preprocess(texts, prompt=prompt, **task))
        # This is for versions before 5.4.
        features = dict(self.module.tokenize([prompt + text for text in texts], **task))
        if prompt:
            features["prompt_length"] = self.module._get_prompt_length(prompt, **task)
        return features

    def _own_ids(self, text: str, role: Role) -> list[int]:
        ids: list[int] = self._features([text], role)["input_ids"][0].tolist()
        return ids

    def forced_vector(self, ids: Sequence[int], vectors: Tensor, role: Role) -> Tensor:
        assert self.network  # Or there are no gradients, and nothing calls this.
        row = torch.tensor([ids], device=self.device)
        features = self._features([PROBE], role)
        features |= {"input_ids": row, "attention_mask": torch.ones_like(row)}
        if "token_type_ids" in features:
            features["token_type_ids"] = torch.zeros_like(row)
        with eval_mode(self.module), replacing(self.network.embedding, vectors):
            vector: Tensor = self.module(features)["sentence_embedding"]
        return vector[:, : self.module.truncate_dim]

    def fingerprint(self) -> str:
        settings = [
            [repr(part) for part in self.module],
            [self.prompt_for(role) for role in ("query", "document", "sentence")],
            (self.similarity, self.module.truncate_dim, self.module.max_seq_length),
            sorted(self.network.tokenizer.get_vocab().items()) if self.network else None,
        ]
        if self.network is None:
            # Its weights may lie outside PyTorch, as with ONNX.
            settings.append(self.embed(list(PROBES), "query").round(decimals=3).tolist())
        return weights_digest(self.module, settings)


def _load_sentence_model(name: str, device: torch.device, revision: str | None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(f"{name} needs sentence-transformers, of {the_extra('hf')}.") from error
    try:
        folder, transformer = _Files(name, revision).checked()
    except (TypeError, KeyError, AttributeError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(
            f"The settings of {name} are damaged. Save it again with sentence-transformers."
        ) from error
    # Given a folder, no library downloads anything, or asks a service to convert the weights.
    with loading(name), torch.random.fork_rng(devices=[]):
        try:
            model = SentenceTransformer(
                str(folder),
                device=str(device),
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"weights_only": True, "dtype": torch.float32},
            )
        except TypeError as error:  # A module's settings are missing.
            raise ValueError(error) from error
    if transformer is not None:
        # The library fills missing weights with random ones, and does not say which.
        encoder = model[0].auto_model
        _, missing = hub.read_weights(str(transformer), type(encoder), encoder.config, None)
        hub.require_weights(name, (key for key in missing if not key.startswith("pooler.")))
        hub.tokenizer_of(str(transformer))
    return model.eval().requires_grad_(False)


class _Files:
    """Fetch the files that a model needs, and refuse those that could run code."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision

    def checked(self) -> tuple[Path, Path | None]:
        """Return the model's folder, and that of its transformer if it has one."""
        kind = self._json("", MODEL_CONFIG).get("model_type", "SentenceTransformer")
        if kind != "SentenceTransformer":
            self._refuse(f"is a {kind}")
        listing = self._fetch("", MODULES_FILE)
        assert listing  # It is how this kind of model was told.
        transformer = None
        for number, module in enumerate(json.loads(listing.read_bytes())):
            known, path = _KNOWN_MODULE.fullmatch(module["type"]), module["path"]
            if not known or (known[1] == "Transformer" and number > 0):
                self._refuse(f"has the module {module['type']}")
            if not re.fullmatch(r"(\w[\w.-]*)?", path):
                self._refuse(f"keeps a module in {path!r}")
            self._check_module(known[1], path)
            if known[1] == "Transformer":
                transformer = listing.parent / path
        return listing.parent, transformer

    def _check_module(self, kind: str, path: str) -> None:
        activation = self._json(path, "config.json").get("activation_function")
        if kind == "Dense" and activation and not _KNOWN_ACTIVATION.fullmatch(activation):
            self._refuse(f"has the activation {activation}")
        if kind == "Transformer":
            if self._fetch(path, ADAPTER_FILE):
                self._refuse("holds an adapter")
            found = (self._json(path, filename) for filename in _SETTINGS_FILES)
            settings: dict[str, Any] = next(filter(None, found), {})
            if others := [key for key in settings if settings[key] and key not in _PLAIN_SETTINGS]:
                self._refuse(f"sets {others[0]}")
        if kind in ("Transformer", "StaticEmbedding"):
            for filename in _TOKENISER_FILES:
                self._fetch(path, filename)
        if kind in _WITH_WEIGHTS:
            self._fetch_weights(path)

    def _fetch_weights(self, path: str) -> None:
        for filename in (*hub.SAFE_WEIGHTS, hub.PICKLED_WEIGHTS, hub.PICKLED_INDEX):
            if self._fetch(path, filename):
                if filename.endswith(".json"):
                    for shard in set(self._json(path, filename)["weight_map"].values()):
                        self._fetch(path, shard)
                return

    def _fetch(self, path: str, filename: str) -> Path | None:
        return hub.file_of(self.name, str(PurePosixPath(path, filename)), self.revision)

    def _json(self, path: str, filename: str) -> Any:
        return hub.json_of(self.name, str(PurePosixPath(path, filename)), self.revision)

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(
            f"{self.name} {what}, which seqfool does not load, since it runs no code that a "
            "model's files name. If you trust them, load the model yourself and pass the object."
        )


def from_name(name: str, device: torch.device, revision: str | None, request: LoadRequest) -> Model:
    _check(name, request)
    if hub.file_of(name, MODULES_FILE, revision):
        return SentenceEmbedder(name, _load_sentence_model(name, device, revision))
    is_a_half = any("EncoderModel" in each for each in hub.config_of(name, revision).architectures)
    loader = transformers.AutoModelForTextEncoding if is_a_half else transformers.AutoModel
    module = hub.module_of(name, loader, device, revision, unused="pooler.")
    return from_encoder(name, module, hub.tokenizer_of(name, revision), request)


def from_object(model: Any, request: LoadRequest) -> Model:
    model = model.__self__ if inspect.ismethod(model) else model  # Its `encode` stands for it.
    kinds = {kind.__name__ for kind in type(model).__mro__}
    if "CrossEncoder" in kinds:
        return _from_cross_encoder(_sharing_weights(model), request)
    if "SentenceTransformer" not in kinds or "SparseEncoder" in kinds:
        raise InputError(
            f"seqfool cannot read a {type(model).__name__}. Give a function from (query, document) "
            "pairs to scores, with --task ranking."
        )
    name = _name_of(model)
    _check(name, request)
    return SentenceEmbedder(name, _sharing_weights(model))


def _check(name: str, request: LoadRequest) -> None:
    # Its similarity is a number, so saying so does no harm.
    request.allow_only(name, *(["returns"] if request["returns"] == "number" else []))


def _name_of(model: Any) -> str:
    configs = (part.config for part in model.modules() if hasattr(part, "get_input_embeddings"))
    return getattr(next(configs, None), "name_or_path", "") or type(model).__name__


def from_encoder(name: str, module: Any, tokenizer: Any, request: LoadRequest) -> Model:
    _check(name, request)
    if module.main_input_name != "input_ids" or hasattr(module, "vision_model"):
        raise InputError(
            f"{name} also reads sound or images. Give a function from texts to vectors instead."
        )
    return MeanPooled(name, module, tokenizer)


def _from_cross_encoder(model: Any, request: LoadRequest) -> Model:
    """Load the classifier inside, if there is nothing else. Otherwise rank as a black box."""
    if _is_only_a_classifier(model):
        return adapt(model.model, replace(request, tokenizer=model.tokenizer))
    request.allow_only(_name_of(model))
    scorer = PairScorer(Call(_Scores(model), Calling(batched=True), pairs=True))
    scorer.name = _name_of(model)
    return scorer


class _Scores:
    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, pairs: list[tuple[str, str]]) -> Any:
        return self.model.predict(pairs, show_progress_bar=False)


@torch.no_grad()
def _is_only_a_classifier(model: Any) -> bool:
    """Compare logits, which prompts, chat templates and further layers would all change."""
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
