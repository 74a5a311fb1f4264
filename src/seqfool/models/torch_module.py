"""The adapter of a user's own PyTorch module."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqfool.core.capabilities import LanguageModel
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.tokens import Tokens
from seqfool.models.black_box.calling import exit_as_error
from seqfool.models.black_box.vectors import is_embedding_wide
from seqfool.models.checkpoint import MODEL_FILE, OWN_WEIGHTS, save_checkpoint
from seqfool.models.closed_set import Row
from seqfool.models.likelihoods import perplexity_of
from seqfool.models.network import WordLanguageModel, places_by_word
from seqfool.models.one_logit import doubt_about, probed
from seqfool.models.tensors import eval_mode, shared_start
from seqfool.tasks.classification import Classification
from seqfool.tasks.next_word import NextWord

PROBE = "the test"


def from_torch(
    module: nn.Module,
    tokenize: Callable[[str], Sequence[int] | Tensor],
    labels: Sequence[str] | None = None,
    *,
    embedding: nn.Module | None = None,
) -> Model:
    """Wrap a PyTorch module that maps token ids to logits, so that attacks can use its gradients.

    Args:
        module: It takes token ids [batch, token], which are never padded. A classifier gives
            logits [batch, label], and a language model [batch, token, word]. A single output is
            the logit of the second of two classes, or its probability after a final sigmoid.
        tokenize: A function from a text to its token ids.
        labels: The names of the classes, in order. For a language model, its vocabulary.
        embedding: The layer that looks the ids up. By default, the first `nn.Embedding`.

    Returns:
        A model that every seqfool function takes.

    Example:
        >>> import torch
        >>> class Bag(torch.nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.embedding = torch.nn.Embedding(256, 2)
        ...     def forward(self, ids):
        ...         return self.embedding(ids).mean(dim=1)
        >>> model = seqfool.from_torch(Bag(), lambda text: list(text.encode()), ["ham", "spam"])
        >>> sorted(each["answer"] for each in seqfool.predict(model, "win a prize")[0].top)
        ['ham', 'spam']
    """
    found = (part for part in module.modules() if isinstance(part, nn.Embedding))
    embedding = embedding or next(found, None)
    if embedding is None:
        raise InputError(
            "The module has no nn.Embedding. Pass its input layer as `embedding=`, or wrap a "
            "function with seqfool.from_function."
        )
    return TorchModule(module, tokenize, labels, embedding)


class _SigmoidWatcher(TorchFunctionMode):
    """Remembers what the last sigmoid of a forward pass gave."""

    last: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in ("sigmoid", "sigmoid_", "special_expit"):
            self.last = result
        return result

    def gave(self, output: Tensor) -> bool:
        return self.last is not None and self.last.flatten().tolist() == output.flatten().tolist()


class TorchModule(WordLanguageModel):
    pads = False

    def __init__(
        self,
        module: nn.Module,
        tokenize: Callable[[str], Sequence[int] | Tensor],
        labels: Sequence[str] | None,
        embedding: nn.Module,
    ) -> None:
        super().__init__(type(module).__name__, module, embedding)
        self._tokenize = tokenize
        with torch.no_grad(), _SigmoidWatcher() as watcher:
            output = self._output([tuple(self._ids(PROBE))])
        self._ends_in_sigmoid = watcher.gave(output)
        shape = (1, 2) if output.numel() == 1 else tuple(output.shape)
        self._is_language_model = len(shape) == 3
        self.task = NextWord() if self._is_language_model else Classification()
        if self._is_language_model and labels is None:
            raise InputError("This module is a language model. Pass its vocabulary as `labels`.")
        self.labels = [str(label) for label in (range(shape[-1]) if labels is None else labels)]
        if len(self.labels) != shape[-1]:
            raise InputError(
                f"The module gives {shape[-1]} scores, but there are {len(self.labels)} labels. "
                "Give one label a score."
            )
        if self._is_language_model:
            self.words = tuple(word for word in self.labels if word.isalpha())
        elif output.numel() > 1:
            self._refuse_other_tasks(has_labels=labels is not None)
            self.reading = f"the logits of {len(self.labels)} classes"
        elif self._ends_in_sigmoid:
            self.reading = f"the probability of class {self.labels[1]} (it ends in a sigmoid)"
        else:
            self.reading = f"one logit: above 0 is class {self.labels[1]}"
            remedy = 'use seqfool.from_function with returns="number"'
            self.doubt = doubt_about(self.name, probed(self._logit_of), remedy)
        self._added: list[int] = []
        """The tokens that the tokeniser puts around every text."""
        self._added = self._fragment_ids("")
        self._opening = shared_start([self._added, self._ids(PROBE)])
        self._closing = len(self._added) - self._opening

    @property
    def language_model(self) -> LanguageModel | None:
        return self if self._is_language_model else None

    def _refuse_other_tasks(self, has_labels: bool) -> None:
        if self._ends_in_sigmoid:
            raise InputError(
                f"{self.name} ends in a sigmoid for each label, and seqfool cannot test "
                "multi-label models yet. Return one label's output to test that one. If only the "
                "highest counts, return the logits before the sigmoid."
            )
        if not has_labels and is_embedding_wide(len(self.labels)):
            raise InputError(
                f"{self.name} gives {len(self.labels)} numbers. They look like an embedding, which "
                "seqfool cannot test yet. If they are the logits of classes, name them in `labels`."
            )

    @torch.no_grad()
    def _logit_of(self, text: str) -> float:
        return float(self._output([tuple(self._ids(text))]))

    def _ids(self, text: str) -> list[int]:
        with exit_as_error(self.name):
            ids = self._tokenize(text)
        return ids.flatten().tolist() if isinstance(ids, Tensor) else list(ids)

    def _fragment_ids(self, fragment: str) -> list[int]:
        """Fragments only help to rank edits, so one that the tokeniser refuses counts as empty."""
        try:
            return self._ids(fragment)
        except Exception:
            return self._added

    def _output(self, rows: list[Row]) -> Tensor:
        with eval_mode(self.module), exit_as_error(self.name):
            output = self.module(torch.tensor(rows, dtype=torch.long, device=self.device))
        scores: Tensor = (
            output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
        )
        return scores

    def _forward(self, rows: list[Row]) -> Tensor:
        logits = self._output(rows)
        if logits.numel() != len(rows):
            return logits
        if self._ends_in_sigmoid:
            logits = logits.float().logit(eps=1e-7)
        # One logit is the log odds of the second of two classes.
        return nn.functional.pad(logits.reshape(-1, 1), (1, 0))

    def encode(self, inputs: Sequence[Input]) -> list[Row]:
        return [tuple(self._ids(strings.seen())) for strings in inputs]

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        logits = self._forward(rows)
        return logits[:, -steps:] if self._is_language_model else logits[:, None]

    def tokenise(self, strings: Input) -> Tokens:
        ids = self._ids(strings.seen())
        return Tokens(strings, ids, places_by_word(strings.seen(), ids, self._fragment_ids))

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        rows = map(self._fragment_ids, fragments)
        return [ids[self._opening : len(ids) - self._closing] for ids in rows]

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        rows = (self.encode([strings])[0] for strings in inputs)
        return perplexity_of((self._forward([row])[0, :-1], row[1:]) for row in rows)

    def save(self, folder: Path) -> None:
        save_checkpoint(folder / MODEL_FILE, OWN_WEIGHTS, {}, self.module.state_dict())
