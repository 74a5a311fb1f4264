"""The adapter of a user's own PyTorch module."""

import copy
import inspect
from collections.abc import Iterable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqfool.core.capabilities import LanguageModel
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.encoder_decoder import (
    PROBE,
    Decode,
    EncoderDecoder,
    OwnModule,
    Tokenize,
    logits_of,
)
from seqfool.models.backends.function.outputs import are_mostly_off, is_embedding_wide
from seqfool.models.backends.network import WordLanguageModel
from seqfool.models.backends.tensors import logits_from, perplexity_of, widened
from seqfool.models.probes import confirmation, probed, warning_about, warning_about_probability
from seqfool.models.uses.heads import MultiLabelHead
from seqfool.tasks.classification import Classification
from seqfool.tasks.next_word import NextWord

_ACTIVATIONS = {
    **dict.fromkeys(["sigmoid", "sigmoid_", "special_expit"], "sigmoid"),
    **dict.fromkeys(["softmax", "special_softmax"], "softmax"),
}
_AS_A_NUMBER = 'give task="regression" (--task on the command line)'


def from_torch(
    module: nn.Module,
    tokenize: Tokenize,
    labels: Sequence[str] | None = None,
    *,
    embedding: nn.Module | None = None,
    decode: Decode | None = None,
    tokenize_target: Tokenize | None = None,
) -> Model:
    """Wrap a PyTorch module that maps token ids to logits, so that attacks can use its gradients.

    Args:
        module: It takes token ids [batch, token], which are never padded. A classifier gives
            logits [batch, label], and a language model [batch, token, word]. A single output is
            the logit of the second of two classes, or its probability after a final sigmoid.
            Several outputs after a final sigmoid are labels that are each on or off.
            An encoder-decoder takes source ids and target ids, and gives logits [batch, target
            token, word].
        tokenize: A function from a text to its token ids.
        labels: The names of the classes, in order. For a language model, its vocabulary.
        embedding: The layer that looks the ids up. By default, the first `nn.Embedding`.
        decode: A function from a list of target ids to text. It makes the module an
            encoder-decoder, which seqfool decodes greedily.
        tokenize_target: For an encoder-decoder, a function from a text to its target ids, between
            the start token and the end token. By default it is `tokenize`.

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
    if decode is not None:
        if labels is not None:
            raise InputError("An encoder-decoder has no classes. Leave out `labels`.")
        return EncoderDecoder(module, tokenize, tokenize_target or tokenize, decode, embedding)
    if tokenize_target is not None:
        raise InputError("`tokenize_target` is for an encoder-decoder. Give its `decode` too.")
    _require_one_argument(module)
    found = (part for part in module.modules() if isinstance(part, nn.Embedding))
    embedding = embedding or next(found, None)
    if embedding is None:
        raise InputError(
            "The module has no nn.Embedding. Pass its input layer as `embedding=`, or wrap a "
            "function with seqfool.from_function."
        )
    model = TorchModule(module, tokenize, labels, embedding)
    is_multilabel = model.activation == "sigmoid" and not model.has_one_output
    return MultiLabelHead(model) if is_multilabel else model


def _require_one_argument(module: nn.Module) -> None:
    try:
        inspect.signature(module.forward).bind(None)
    except ValueError:
        return  # A traced module has no signature.
    except TypeError as error:
        raise InputError(
            f"{type(module).__name__} cannot be called with token ids alone: {error}. If it is an "
            "encoder-decoder, give `decode`. Otherwise wrap it in a module that takes only the ids."
        ) from error


class _ActivationWatcher(TorchFunctionMode):
    """Remembers the last sigmoid or softmax of a forward pass, and what it gave."""

    last: tuple[str, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if activation := _ACTIVATIONS.get(getattr(func, "__name__", "")):
            self.last = activation, result
        return result

    def source_of(self, output: Tensor) -> str | None:
        is_last = self.last and self.last[1].flatten().tolist() == output.flatten().tolist()
        return self.last[0] if self.last and is_last else None


class TorchModule(OwnModule, WordLanguageModel):
    pads = False

    def __init__(
        self,
        module: nn.Module,
        tokenize: Tokenize,
        labels: Sequence[str] | None,
        embedding: nn.Module,
    ) -> None:
        super().__init__(module, tokenize, embedding)
        with torch.no_grad(), _ActivationWatcher() as watcher:
            output = self._output([tuple(self._ids(PROBE))])
        self.activation = watcher.source_of(output)
        self.has_one_output = output.numel() == 1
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
            self._refuse_embeddings(has_labels=labels is not None)
            kind = "probabilities" if self.activation else "logits"
            self.reading = f"the {kind} of {len(self.labels)} classes"
            if not self.activation and are_mostly_off(probed(self._logits_of)):
                self.doubt = (
                    f"The logits of {self.name} are read as rival classes, but for most test "
                    "sentences all are under 0. If each label is on or off by itself, give "
                    f'task="multilabel" (--task on the command line). {confirmation("logits")}'
                )
        elif self.activation == "sigmoid":
            self.reading = f"the probability of class {self.labels[1]} (it ends in a sigmoid)"
            self.doubt = None if labels else warning_about_probability(self.name, _AS_A_NUMBER)
        else:
            self.reading = f"one logit: above 0 is class {self.labels[1]}"
            logits = [logit for (logit,) in probed(self._logits_of)]
            self.doubt = warning_about(self.name, logits, _AS_A_NUMBER, bool(labels))

    def read_for(self, task: str) -> Self:
        """A number stays as the module gave it. A label's probability stands by itself."""
        own = copy.copy(self)
        own.activation = "sigmoid" if self.activation and task == MultiLabelHead.task.name else None
        return own

    @property
    def language_model(self) -> LanguageModel | None:
        return self if self._is_language_model else None

    def _refuse_embeddings(self, has_labels: bool) -> None:
        if not has_labels and is_embedding_wide(len(self.labels)):
            raise InputError(
                f"{self.name} gives {len(self.labels)} numbers. They look like an embedding: for "
                "that, give a function with --corpus. If they are the logits of classes, name "
                "them in `labels`."
            )

    @torch.no_grad()
    def _logits_of(self, text: str) -> list[float]:
        return self._output([tuple(self._ids(text))]).flatten().tolist()

    def _output(self, rows: list[Row]) -> Tensor:
        return logits_of(self.module, self.device, rows)

    def _forward(self, rows: list[Row]) -> Tensor:
        logits = self._output(rows)
        if self.activation == "sigmoid":
            limits = torch.finfo(widened(logits).dtype)
            logits = widened(logits).clamp(limits.tiny, 1 - limits.eps).logit()
        elif self.activation == "softmax":
            logits = logits_from(logits)
        if not self.has_one_output:
            return logits
        # One logit is the log odds of the second of two classes.
        return nn.functional.pad(logits.reshape(-1, 1), (1, 0))

    def logits(self, rows: list[Row], steps: int) -> Tensor:
        logits = self._forward(rows)
        return logits[:, -steps:] if self._is_language_model else logits[:, None]

    def perplexity(self, inputs: Iterable[Input]) -> dict[str, float]:
        rows = (self.encode([strings])[0] for strings in inputs)
        return perplexity_of((self._forward([row])[0, :-1], row[1:]) for row in rows)
