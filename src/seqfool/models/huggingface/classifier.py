"""The adapter of Hugging Face sequence classifiers."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Answer, Reply, Tokens
from seqfool.models.chooser import Row
from seqfool.models.huggingface.base import Transformer
from seqfool.models.network import ChoosingNetwork
from seqfool.models.tensors import borrowed, length_mask, pad


def _first_token(_layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
    return (inputs[0][:, :1],)


class SequenceClassifier(Transformer, ChoosingNetwork):
    """A row is a tuple of (token, token type) pairs."""

    task = "classification"
    takes_pairs = True

    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        super().__init__(name, module, tokenizer)
        config = module.config
        if config.problem_type == "regression":
            raise InputError(
                f"{name} gives a number, not a label. Choose a threshold, and wrap that with "
                "seqfool.from_function."
            )
        self.labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        if len(self.labels) == 1:
            self.labels = [f"not {self.labels[0]}", self.labels[0]]
        self.last_widening: nn.Module | None = None
        self.pads = self._ignores_padding()
        self._try_first_token_shortcut()

    def _try_first_token_shortcut(self) -> None:
        """BERT's head reads one token, so its last feed-forward layer can skip the others.

        That layer's output is then broadcast over the tokens. A model that pools them all, or
        cannot broadcast, shows it on a probe and keeps the plain path.
        """
        linears = (part for part in self.module.base_model.modules() if isinstance(part, nn.Linear))
        widening = [part for part in linears if part.out_features > part.in_features]
        rows = self.encode([Input("a somewhat longer test than that one")])
        with torch.no_grad():
            plain = self.logits(rows, 1)
            self.last_widening = widening[-1] if widening else None
            try:
                agrees = torch.allclose(self.logits(rows, 1), plain, rtol=1e-5, atol=1e-5)
            except (RuntimeError, IndexError):
                agrees = False
        if not agrees:
            self.last_widening = None

    @contextmanager
    def _plain(self) -> Iterator[None]:
        shortcut, self.last_widening = self.last_widening, None
        try:
            yield
        finally:
            self.last_widening = shortcut

    def describe(self, strings: Input, in_full: bool = False) -> Reply:
        """The clean answer and the final check take no shortcut."""
        with self._plain():
            return super().describe(strings)

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        with self._plain():
            return super().losses(inputs, answers)

    def _ignores_padding(self) -> bool:
        if self.tokenizer.pad_token_id is None or self.module.config.pad_token_id is None:
            return False
        short, long = self.encode([Input("a test"), Input("a somewhat longer test than that one")])
        with torch.no_grad():
            alone, padded = self.logits([short], 1)[0], self.logits([short, long], 1)[0]
        return bool((alone - padded).abs().max() < self.tolerance / 10)

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [
            tuple(zip_longest(row["input_ids"], row.get("token_type_ids", ())))
            for row in self._tokenize(inputs)
        ]

    def row_of(self, tokens: Tokens) -> Row:
        return tuple(zip_longest(tokens.ids, tokens.extras["types"]))

    def choice_name(self, choice: int) -> str:
        return self.labels[choice]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        ids, lengths = pad([[token for token, _ in row] for row in rows], self.padding, self.device)
        arguments = {"input_ids": ids, "attention_mask": length_mask(ids, lengths)}
        if rows[0][0][1] is not None:
            arguments["token_type_ids"] = pad(
                [[t for _, t in row] for row in rows], 0, self.device
            )[0]
        with borrowed(self.module), ExitStack() as stack:
            if self.last_widening:
                stack.enter_context(self.last_widening.register_forward_pre_hook(_first_token))
            logits = self.module(**arguments).logits
        return torch.nn.functional.pad(logits, (len(self.labels) - logits.shape[1], 0))[:, None]

    def _batch_group(self, row: Row) -> Hashable:
        # A decoder finds its last token by the padding token, and without one takes no batch.
        return object() if self.module.config.pad_token_id is None else super()._batch_group(row)
