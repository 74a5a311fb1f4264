"""The adapter of Hugging Face sequence classifiers."""

from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import ApproximateScores
from seqfool.core.inputs import Input
from seqfool.core.replies import Tokens
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.huggingface.base import Encoding, Transformer
from seqfool.models.backends.huggingface.config import crosses_rope_switch
from seqfool.models.backends.huggingface.generation import with_settings
from seqfool.models.backends.network import ClosedSetNetwork
from seqfool.models.backends.tensors import length_mask, pad
from seqfool.models.speed.shortcuts import Logits, Shortcut, by_equal_lengths
from seqfool.models.speed.splicing import Splicer, can_splice
from seqfool.tasks.classification import Classification

SAVED_PROMPT = "seqfool_prompt"
"""The entry of the config that holds the prompt which a cross-encoder puts before a query."""
UNEVEN_PROBES = ("a test", "a somewhat longer test than that one")


def _first_token(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
    return (inputs[0][:, :1],)


class _HashedCharacters(nn.Module):
    """CANINE's embeddings as one layer. It has no table of tokens, and hashes each code point."""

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
    ranks_roughly = True
    _splices = False

    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        super().__init__(name, module, tokenizer)
        config = module.config
        self._own_prompt: str = getattr(config, SAVED_PROMPT, "")
        self.labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        self.has_one_output = len(self.labels) == 1
        if self.has_one_output:
            self.reading = f"one logit: above 0 is {self.labels[0]}"
            self.labels = [f"not {self.labels[0]}", self.labels[0]]
        # A decoder finds its last token by the padding token, and without one takes no batch.
        self._takes_batches = getattr(config.get_text_config(), "pad_token_id", None) is not None
        self.pads = self._takes_batches and tokenizer.pad_token_id is not None

    def _embedding_of(self, module: Any) -> nn.Module:
        if module.config.model_type == "canine":
            return _HashedCharacters(module.base_model.char_embeddings)
        return super()._embedding_of(module)

    def _encode_inputs(self, inputs: Sequence[Input], **how: bool) -> list[Encoding]:
        """The tokens of its own prompt lie in no segment, as special tokens do."""
        if not (shift := len(self._own_prompt)):
            return super()._encode_inputs(inputs, **how)
        segments = map(Input.segments, inputs)
        prompted = [Input.of(self._own_prompt + first, *rest) for first, *rest in segments]
        rows = super()._encode_inputs(prompted, **how)
        for row in rows:
            for at, (start, end) in enumerate(row.get("offset_mapping", ())):
                if row["segments"][at] == 0:
                    row["segments"][at] = 0 if end > shift else None
                    row["offset_mapping"][at] = max(start - shift, 0), end - shift
        return rows

    def fingerprint(self) -> str:
        strategy = None if self.truncation is True else self.truncation
        return with_settings(super().fingerprint(), self._own_prompt, strategy)

    def _probe_shortcuts(self) -> None:
        if not self.pads:
            return
        rows = self.encode([Input.of(text) for text in UNEVEN_PROBES])
        with torch.no_grad():
            self._logits_to_rate(rows, 1)
        self.pads = "padding" not in self.shortcuts.refuted
        self._splices = can_splice(self)

    @property
    def approximate_scores(self) -> ApproximateScores | None:
        is_fit = self._splices and self.ranks_roughly and self.shortcuts.allowed
        return Splicer(self) if is_fit else None

    def _shortcuts_for(self, rows: list[Row], steps: int) -> dict[str, Shortcut[Row]]:
        lengths = [len(row) for row in rows]

        def padded(batch: list[Row]) -> Logits:
            return self.logits(batch, steps)

        shortcuts: dict[str, Shortcut[Row]] = {}
        if self.pads and not crosses_rope_switch(self.module.config, lengths):
            shortcuts = {"first token": self._first_token_logits, "padding": padded}
        return shortcuts | {"batches": lambda batch: by_equal_lengths(batch, lengths, padded)}

    def _first_token_logits(self, rows: list[Row]) -> Tensor:
        """BERT's head reads one token, so its last feed-forward layer can skip the others.

        That layer's output is then broadcast over the tokens. A model that pools them all, or
        cannot broadcast, fails the check.
        """
        with self._last_widening().register_forward_pre_hook(_first_token):
            return self.logits(rows, 1)

    def _last_widening(self) -> nn.Module:
        """The first half of the last feed-forward layer: the last linear layer that widens."""
        linears = (part for part in self.module.base_model.modules() if isinstance(part, nn.Linear))
        return [part for part in linears if part.out_features > part.in_features][-1]

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [
            tuple(zip_longest(row["input_ids"], row.get("token_type_ids", ())))
            for row in self._encode_inputs(inputs)
        ]

    def row_of(self, tokens: Tokens) -> Row:
        return tuple(zip_longest(tokens.ids, tokens.extras["types"]))

    def choice_name(self, choice: int) -> str:
        return self.labels[choice]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        ids, lengths = pad([[token for token, _ in row] for row in rows], self.padding, self.device)
        arguments = {"input_ids": ids}
        if self.module.config.model_type != "fnet":  # It has no attention to mask.
            arguments["attention_mask"] = length_mask(ids, lengths)
        if rows[0][0][1] is not None:
            types = [[token_type for _, token_type in row] for row in rows]
            arguments["token_type_ids"], _ = pad(types, 0, self.device)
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
