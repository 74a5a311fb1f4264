"""A `SentenceTransformer`, run by its own library."""

import copy
import logging
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from seqfool.core.errors import describe_error
from seqfool.core.example import MAX_CHARACTERS
from seqfool.models.noise import PROBES
from seqfool.models.ranking.embedder import Embedder, Role
from seqfool.models.ranking.encoders import EncoderNetwork
from seqfool.models.tensors import eval_mode, replacing, weights_digest

log = logging.getLogger("seqfool")

PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}
PROBE = "Is the Film good , or not?"


def sharing_weights(model: Any) -> Any:
    """A copy of all else, since running a model changes its mode and its tokeniser's settings."""
    shared = chain(model.parameters(), model.buffers(), [getattr(model, "model_card_data", None)])
    return copy.deepcopy(model, {id(each): each for each in shared}).eval()


class SentenceEmbedder(Embedder):
    module: Any
    batch_size = 32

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
        """Raises unless our tokens, and the vectors that come of them, are the library's own."""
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
        """Its prompts for queries and documents if it has either, and else its default one."""
        prompts = self.module.prompts
        own = {
            each: next(filter(None, map(prompts.get, names)), "")
            for each, names in PROMPT_NAMES.items()
        }
        if role in own and any(own.values()):
            return own[role]
        return prompts.get(self.module.default_prompt_name) or ""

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

    def _features(self, text: str, role: Role) -> dict[str, Any]:
        prompt, task = self.prompt_for(role), {} if role == "sentence" else {"task": role}
        if hasattr(self.module, "preprocess"):
            return dict(self.module.preprocess([text], prompt=prompt, **task))
        features = dict(self.module.tokenize([prompt + text], **task))  # Before version 5.4.
        if prompt:
            features["prompt_length"] = self.module._get_prompt_length(prompt, **task)
        return features

    def _own_ids(self, text: str, role: Role) -> list[int]:
        ids: list[int] = self._features(text, role)["input_ids"][0].tolist()
        return ids

    def forced_vector(self, ids: Sequence[int], vectors: Tensor, role: Role) -> Tensor:
        assert self.network  # Or there are no gradients, and nothing calls this.
        row = torch.tensor([ids], device=self.device)
        features = self._features(PROBE, role)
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
