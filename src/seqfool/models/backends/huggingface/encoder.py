"""Embed a sentence as the mean of a Hugging Face encoder's token states."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import torch
import transformers
from torch import Tensor

from seqfool.core.arrays import Array
from seqfool.core.errors import InputError, JobError
from seqfool.core.inputs import Input
from seqfool.core.replies import Place, Span, Tokens
from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.huggingface.config import window_of
from seqfool.models.backends.huggingface.hub import module_of, quietly, tokenizer_of
from seqfool.models.backends.tensors import length_mask, pad, replacing
from seqfool.models.uses.embedder import Embedder, Role, no_use

ROWS_A_PASS = 16
_DISTANCES = {"euclidean": 2.0, "manhattan": 1.0}


class Encoder:
    def __init__(self, name: str, device: torch.device) -> None:
        self.module = module_of(name, transformers.AutoModel, device, unused="pooler.")
        self.tokenizer = tokenizer_of(name)
        if self.module.config.is_encoder_decoder or self.tokenizer.pad_token_id is None:
            raise InputError(
                f"{name} is no sentence encoder. Give --encoder one such as "
                "sentence-transformers/all-MiniLM-L6-v2."
            )

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Return unit vectors [text, width]."""
        starts = range(0, len(texts), ROWS_A_PASS)
        return torch.cat([self._embed(list(texts[at : at + ROWS_A_PASS])) for at in starts])

    @torch.no_grad()
    def _embed(self, texts: list[str]) -> Tensor:
        window = window_of(self.module, self.tokenizer)
        batch = self.tokenizer(
            texts, padding=True, truncation=True, max_length=window, return_tensors="pt"
        ).to(self.module.device)
        states = self.module(**batch).last_hidden_state * batch["attention_mask"][:, :, None]
        return torch.nn.functional.normalize(states.sum(dim=1), dim=1).cpu()


class EncoderNetwork(Transformer):
    """Give the tokens and token embeddings of an encoder. Only its uses give answers."""

    def _embedding_of(self, module: Any) -> Any:
        # T5's encoder has a layer of its own, which shares only its weights.
        own = getattr(getattr(module, "encoder", None), "embed_tokens", None)
        return own or module.get_input_embeddings()

    def ids(self, texts: Sequence[str], truncate: bool = True) -> list[tuple[int, ...]]:
        return self.token_ids([Input.of(text) for text in texts], truncate)

    def tokens_of(self, strings: Input, prompt: str) -> Tokens:
        """Tokenise each segment after `prompt`, and join them. `extras` has their lengths."""
        ids: list[int] = []
        places, lengths, shift = [], [], len(prompt)
        for number, segment in enumerate(strings.segments()):
            own = self.tokenise(Input.of(prompt + segment))
            ids += own.ids
            lengths.append(len(own.ids))
            places += [
                Place(number, max(p.start - shift, 0), p.end - shift)
                if p and p.end > shift
                else None
                for p in own.places
            ]
        return Tokens(strings, ids, places, {"lengths": lengths})

    def visible_after(self, strings: Input, prompt: str) -> dict[str, Span]:
        spans = {}
        for name, text in strings.fields.items():
            before = prompt + strings.seen(name)[: strings.offset(name)]
            (spans[name],) = self.visible(Input.of(text, prefix=before)).values()
        return spans

    def _refuse(self, *given: Any, **named: Any) -> NoReturn:
        raise JobError(no_use(self.name))

    predict = rate = forced_logits = losses = _refuse


def add_tokens(module: Any, tokenizer: Any, words: Sequence[str]) -> None:
    """Add tokens that match only whole words. Like a subword, each takes the space before it."""
    settings = {"single_word": True, "lstrip": True, "normalized": True}
    tokenizer.add_tokens([transformers.AddedToken(word, **settings) for word in words])
    rows = max(len(tokenizer), len(module.get_input_embeddings().weight))
    module.resize_token_embeddings(rows, mean_resizing=False)
    module.requires_grad_(False)


class NetworkEmbedder(Embedder):
    """Keep the vectors as tensors, so that gradients can pass through a comparison."""

    batch_size = 32

    @abstractmethod
    def raw_vectors(self, texts: list[str], role: Role) -> Tensor:
        """Return the differentiable vectors [text, width], as its own library gives them."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write a folder that its own library loads."""

    @abstractmethod
    def with_tokens(self, words: Sequence[str]) -> Self:
        """Return a copy that has a new token for each word, and whose weights are frozen."""

    def trainable_network(self) -> EncoderNetwork:
        """Return the network, or raise an InputError if it cannot be given new tokens."""
        network = self.network
        if (
            network is None
            or not network.tokenizer.is_fast
            or not isinstance(network.embedding, torch.nn.Embedding)
            or any("lora_" in name for name, _ in self.module.named_parameters())
        ):
            raise InputError(
                f"seqfool cannot train {self.name}. Give one transformer in PyTorch, with a fast "
                "tokeniser and any adapter merged. Or put --defence dictionary before it."
            )
        return network

    def ready(self, vectors: Tensor) -> Tensor:
        vectors = vectors.float().cpu()
        return torch.nn.functional.normalize(vectors) if self.similarity == "cosine" else vectors

    def compare(self, queries: Tensor, documents: Array) -> Tensor:
        others = torch.as_tensor(documents)
        if self.similarity not in _DISTANCES:
            return queries @ others.T
        exactly = "donot_use_mm_for_euclid_dist"
        return -torch.cdist(queries, others, _DISTANCES[self.similarity], compute_mode=exactly)


class MeanPooled(NetworkEmbedder):
    """Average the token states of an encoder that names no pooling."""

    network: EncoderNetwork
    assumption = "the mean of the token states, which is assumed, as the model names no pooling"

    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        self.name, self._whole = name, module
        self.module = module.get_encoder() if module.config.is_encoder_decoder else module
        self.network = EncoderNetwork(name, self.module, tokenizer)
        self.device, self.batch_size = self.network.device, self.network.batch_size

    @torch.no_grad()
    def embed_batch(self, texts: list[str], role: Role) -> Tensor:
        return self.raw_vectors(texts, role)

    def raw_vectors(self, texts: list[str], role: Role) -> Tensor:
        return self._pooled(self.network.ids(texts))

    def with_tokens(self, words: Sequence[str]) -> Self:
        module, tokenizer = copy.deepcopy((self._whole, self.network.tokenizer))
        add_tokens(module, tokenizer, words)
        return type(self)(self.name, module, tokenizer)

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        if self._whole is not self.module:  # Half of a model would not load.
            with quietly():
                self._whole.save_pretrained(folder)

    def forced_vector(self, ids: Sequence[int], vectors: Tensor, role: Role) -> Tensor:
        with replacing(self.network.embedding, vectors):
            return self._pooled([ids])

    def _pooled(self, rows: Sequence[Sequence[int]]) -> Tensor:
        # Without special tokens a text may have none, and a pass needs one.
        padding = self.network.padding
        ids, lengths = pad([row or [padding] for row in rows], padding, self.network.device)
        mask = length_mask(ids, lengths)
        with self.network.running():
            states = self.network.module(input_ids=ids, attention_mask=mask, return_dict=True)
        summed = torch.einsum("rtw,rt->rw", states.last_hidden_state.float(), mask.float())
        return summed / lengths[:, None]

    def fingerprint(self) -> str:
        return f"mean {self.network.fingerprint()}"
