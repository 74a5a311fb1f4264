"""Run a Hugging Face sequence classifier."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import ApproximateScores
from seqfool.core.inputs import Input
from seqfool.core.replies import Place, Tokens
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.huggingface.generation import with_settings
from seqfool.models.backends.network import ClosedSetNetwork
from seqfool.models.speed.splicing import Splicer, can_splice
from seqfool.tasks.classification import Classification

SAVED_PROMPT = "seqfool_prompt"
"""This entry of the config holds the prompt that a cross-encoder puts before a query."""
UNEVEN_PROBES = ("a test", "a somewhat longer test than that one")


class _HashedCharacters(nn.Module):
    """Give CANINE's embeddings as one layer. CANINE has no table, and hashes code points."""

    def __init__(self, embeddings: Any) -> None:
        super().__init__()
        self.embeddings = embeddings

    def forward(self, ids: Tensor) -> Tensor:
        config = self.embeddings.config
        vectors: Tensor = self.embeddings._embed_hash_buckets(
            ids, config.hidden_size, config.num_hash_functions, config.num_hash_buckets
        )
        return vectors


class SequenceClassifier(Transformer, ClosedSetNetwork):
    """A row is a tuple of (token, token type) pairs."""

    task = Classification()
    takes_pairs = True
    may_approximate = True
    _splices = False

    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        super().__init__(name, module, tokenizer)
        config = module.config
        self._own_prompt: str = getattr(config, SAVED_PROMPT, "")
        self.labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        self.has_one_output = len(self.labels) == 1
        if self.has_one_output:
            self.output_type = f"one logit: above 0 is {self.labels[0]}"
            self.labels = [f"not {self.labels[0]}", self.labels[0]]
        # A decoder finds its last token by the padding token, and without one takes no batch.
        self._takes_batches = getattr(config.get_text_config(), "pad_token_id", None) is not None
        self.pads = self._takes_batches and tokenizer.pad_token_id is not None

    def _embedding_of(self, module: Any) -> nn.Module:
        if module.config.model_type == "canine":
            return _HashedCharacters(module.base_model.char_embeddings)
        return super()._embedding_of(module)

    def _segments(self, strings: Input) -> Sequence[str]:
        first, *others = strings.segments()
        return self._own_prompt + first, *others

    def _place(self, segment: int, start: int, end: int) -> Place | None:
        """Put the tokens of the model's own prompt in no segment, like special tokens."""
        if segment or not (shift := len(self._own_prompt)):
            return Place(segment, start, end)
        return Place(0, max(start - shift, 0), end - shift) if end > shift else None

    def fingerprint(self) -> str:
        strategy = None if self.truncation is True else self.truncation
        return with_settings(super().fingerprint(), self._own_prompt, strategy)

    def _probe_shortcuts(self) -> None:
        if not self.pads:
            return
        rows = self.encode([Input.of(text) for text in UNEVEN_PROBES])
        self._run_checked(rows, list(map(len, rows)), partial(self.logits, steps=1))
        self.pads = "padding" not in self.shortcuts.refuted
        self._splices = can_splice(self)

    @property
    def approximate_scores(self) -> ApproximateScores | None:
        is_fit = self._splices and self.may_approximate and self.shortcuts.allowed
        return Splicer(self) if is_fit else None

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        batch = self._encode(inputs, truncate=True)
        types = batch.get("token_type_ids", [()] * len(inputs))
        return [tuple(zip_longest(*row)) for row in zip(batch["input_ids"], types, strict=True)]

    def row_of(self, tokens: Tokens) -> Row:
        return tuple(zip_longest(tokens.ids, tokens.extras["types"]))

    def choice_name(self, choice: int) -> str:
        return self.labels[choice]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        arguments = self._typed_arguments(rows)
        if isinstance(self.embedding, _HashedCharacters) and torch.is_grad_enabled():
            arguments["inputs_embeds"] = self.embedding(arguments.pop("input_ids"))
        return self.logits_of(arguments)

    def logits_of(self, arguments: dict[str, Tensor]) -> Tensor:
        with self.running():
            logits = self.module(**arguments, return_dict=True).logits
        # A head with one logit gets a zero before it, for the other class.
        return torch.nn.functional.pad(logits, (len(self.labels) - logits.shape[1], 0))[:, None]

    def _batch_group(self, row: Row) -> Hashable:
        return super()._batch_group(row) if self._takes_batches else object()
