"""What the adapters of a user's own PyTorch modules share: a tokeniser without offsets."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from seqfool.core.inputs import Input
from seqfool.core.tokens import Tokens
from seqfool.models.black_box.calling import exit_as_error
from seqfool.models.checkpoint import MODEL_FILE, OWN_WEIGHTS, save_checkpoint
from seqfool.models.network import Network, places_by_word
from seqfool.models.tensors import eval_mode, shared_start

PROBE = "the test"

Tokenize = Callable[[str], Sequence[int] | Tensor]
Ids = tuple[int, ...]


def ids_of(tokenize: Tokenize, text: str, name: str) -> list[int]:
    with exit_as_error(name):
        ids = tokenize(text)
    return ids.flatten().tolist() if isinstance(ids, Tensor) else list(ids)


def logits_of(module: nn.Module, device: torch.device, *batches: Sequence[Ids]) -> Tensor:
    """Call `module` with a tensor of ids for each of `batches`."""
    with eval_mode(module), exit_as_error(type(module).__name__):
        output = module(*(torch.tensor(rows, dtype=torch.long, device=device) for rows in batches))
    logits: Tensor = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
    return logits


class OwnModule(Network):
    saves_only_weights = True

    def __init__(self, module: nn.Module, tokenize: Tokenize, embedding: nn.Module) -> None:
        super().__init__(type(module).__name__, module, embedding)
        self._tokenize = tokenize
        self._added: list[int] = []
        """The tokens that the tokeniser puts around every text."""
        self._added = self._fragment_ids("")
        self._opening = shared_start([self._added, self._ids(PROBE)])
        self._closing = len(self._added) - self._opening

    def _ids(self, text: str) -> list[int]:
        return ids_of(self._tokenize, text, self.name)

    def _fragment_ids(self, fragment: str) -> list[int]:
        """Fragments only help to rank edits, so one that the tokeniser refuses counts as empty."""
        try:
            return self._ids(fragment)
        except Exception:
            return self._added

    def encode(self, inputs: Sequence[Input]) -> list[Ids]:
        return [tuple(self._ids(strings.seen())) for strings in inputs]

    def tokenise(self, strings: Input) -> Tokens:
        ids = self._ids(strings.seen())
        return Tokens(strings, ids, places_by_word(strings.seen(), ids, self._fragment_ids))

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        rows = map(self._fragment_ids, fragments)
        return [ids[self._opening : len(ids) - self._closing] for ids in rows]

    def save(self, folder: Path) -> None:
        save_checkpoint(folder / MODEL_FILE, OWN_WEIGHTS, {}, self.module.state_dict())
