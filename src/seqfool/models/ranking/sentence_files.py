"""Loading a sentence-transformers folder, once it is clear that its files run no code."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

import torch

from seqfool.core.errors import InputError
from seqfool.core.extras import the_extra
from seqfool.models.huggingface import hub
from seqfool.models.huggingface.load_errors import loading
from seqfool.models.huggingface.lora import ADAPTER_FILE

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


def load_sentence_model(name: str, device: torch.device, revision: str | None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(f"{name} needs sentence-transformers, of {the_extra('hf')}.") from error
    files = _Files(name, revision)
    try:
        folder, transformer = files.checked()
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
    """Fetches the files that a model needs, and refuses those that could run code."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision

    def checked(self) -> tuple[Path, Path | None]:
        """The model's folder, and that of its transformer if it has one."""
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
        file = self._fetch(path, filename)
        return json.loads(file.read_bytes()) if file else {}

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(
            f"{self.name} {what}, which seqfool does not load, since it runs no code that a "
            "model's files name. If you trust them, load the model yourself and pass the object."
        )
