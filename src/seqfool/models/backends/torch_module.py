"""Run a user's own PyTorch module: a classifier, a language model or an encoder-decoder."""

import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqfool.core.capabilities import LanguageModel
from seqfool.core.errors import InputError, NoAnswerError, describe_error
from seqfool.core.inputs import Input
from seqfool.core.model import Delegating, Model
from seqfool.core.replies import Answer, Reply, Tokens
from seqfool.models.backends.checkpoint import MODEL_FILE, OWN_WEIGHTS, save_checkpoint
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.function.calling import exit_as_error
from seqfool.models.backends.function.scores import are_mostly_off, is_embedding_wide
from seqfool.models.backends.network import (
    Network,
    Seq2SeqNetwork,
    WordLanguageModel,
    places_by_word,
)
from seqfool.models.backends.tensors import (
    Ids,
    device_of,
    eval_mode,
    logits_from,
    perplexity_of,
    require_numbers,
    shared_start,
    top_margin,
    widened,
)
from seqfool.models.batching import answer_in_batches
from seqfool.models.probes import confirmation, probed, warning_about, warning_about_probability
from seqfool.models.speed.shortcuts import margin_error
from seqfool.models.uses.heads import MultiLabelHead
from seqfool.tasks.classification import Classification
from seqfool.tasks.next_word import NextWord

PROBE = "the test"
LEAST_OUTPUT_LIMIT = 128
Tokenize = Callable[[str], Sequence[int] | Tensor]
Decode = Callable[[list[int]], str]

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
        labels: The names of the classes, in order. For a language model, its vocabulary. Without
            them, one output may be a rating, so nothing is proved until the rows' labels settle it.
        embedding: The layer that looks the ids up. By default, the first `nn.Embedding`.
        decode: A function from a list of target ids to text. It makes the module an
            encoder-decoder, which seqfool decodes greedily, for up to 128 tokens or twice the
            source's length. For a beam search, give a function instead.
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


def _ids_of(tokenize: Tokenize, text: str, name: str) -> list[int]:
    with exit_as_error(name):
        ids = tokenize(text)
    return ids.flatten().tolist() if isinstance(ids, Tensor) else list(ids)


def _call(module: nn.Module, device: torch.device, *batches: Sequence[Ids]) -> Tensor:
    """Call `module` with a tensor of ids for each of `batches`."""
    with eval_mode(module), exit_as_error(type(module).__name__):
        output = module(*(torch.tensor(rows, dtype=torch.long, device=device) for rows in batches))
    logits: Tensor = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
    return logits


class _OwnModule(Network):
    """A user's module is never padded, and its tokeniser gives no offsets."""

    saves_only_weights = True
    pads = False

    def __init__(self, module: nn.Module, tokenize: Tokenize, embedding: nn.Module) -> None:
        super().__init__(type(module).__name__, module, embedding)
        self._tokenize = tokenize
        self._added: list[int] = []
        """The tokeniser puts these tokens around every text."""
        self._added = self._fragment_ids("")
        self._opening = shared_start([self._added, self._ids(PROBE)])
        self._closing = len(self._added) - self._opening

    def _ids(self, text: str) -> list[int]:
        return _ids_of(self._tokenize, text, self.name)

    def _fragment_ids(self, fragment: str) -> list[int]:
        """Treat a fragment that the tokeniser refuses as empty. Fragments only rank edits."""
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


class _ActivationWatcher(TorchFunctionMode):
    """Remember the last sigmoid or softmax of a forward pass, and what that gave."""

    last: tuple[str, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if activation := _ACTIVATIONS.get(getattr(func, "__name__", "")):
            self.last = activation, result
        return result

    def source_of(self, output: Tensor) -> str | None:
        is_last = self.last and self.last[1].flatten().tolist() == output.flatten().tolist()
        return self.last[0] if self.last and is_last else None


class TorchModule(_OwnModule, WordLanguageModel, Delegating):
    """Run a classifier or a language model. The shape of a probe's output tells which."""

    def __init__(
        self,
        module: nn.Module,
        tokenize: Tokenize,
        labels: Sequence[str] | None,
        embedding: nn.Module,
    ) -> None:
        super().__init__(module, tokenize, embedding)
        with torch.no_grad(), _ActivationWatcher() as watcher:
            output = _call(module, self.device, [tuple(self._ids(PROBE))])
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
            self.output_type = f"the {kind} of {len(self.labels)} classes"
            if not self.activation and are_mostly_off(probed(self._logits_of)):
                self.warning = (
                    f"The logits of {self.name} are read as those of classes, but for most test "
                    "sentences all are under 0. If each label is on or off by itself, give "
                    f'task="multilabel" (--task on the command line). {confirmation("logits")}'
                )
        elif self.activation == "sigmoid":
            self.output_type = f"the probability of class {self.labels[1]} (it ends in a sigmoid)"
            self.warning = None if labels else warning_about_probability(self.name, _AS_A_NUMBER)
        else:
            self.output_type = f"one logit: above 0 is class {self.labels[1]}"
            logits = [logit for (logit,) in probed(self._logits_of)]
            self.warning = warning_about(self.name, logits, _AS_A_NUMBER, bool(labels))

    def read_for(self, task: str) -> Self:
        """Keep a number as the module gave it, and let each label's probability stand alone."""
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
        return _call(self.module, self.device, [tuple(self._ids(text))]).flatten().tolist()

    def _forward(self, rows: list[Row]) -> Tensor:
        logits = _call(self.module, self.device, rows)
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


class EncoderDecoder(_OwnModule, Seq2SeqNetwork):
    output_type = "text, decoded greedily"

    def __init__(
        self,
        module: nn.Module,
        tokenize: Tokenize,
        tokenize_target: Tokenize,
        decode: Decode,
        embedding: nn.Module | None,
    ) -> None:
        name = type(module).__name__
        self._tokenize_target, self._decode = tokenize_target, decode
        ends = _ids_of(tokenize_target, "", name)
        if len(ends) != 2:
            raise InputError(
                "`tokenize_target` must put the start token before a text's ids and the end token "
                f"after them, but an empty text gets {ends}. By default it is `tokenize`."
            )
        self.start, self.end = ends
        source = tuple(_ids_of(tokenize, PROBE, name))
        super().__init__(module, tokenize, _source_layer(module, source, self.start, embedding))

    def probe_answer(self, text: str) -> Answer:
        return Answer(text, (self.end,))

    def _probe_shortcuts(self) -> None:
        """Detect a decoder without a causal mask, for which forcing an output proves nothing."""
        source, output = tuple(self._ids(PROBE)), (self.start, self.end, self.end, self.end)
        with torch.no_grad():
            whole = self.force([source], [output])[0]
            steps = [self.force([source], [output[: n + 1]])[0, -1] for n in range(len(output))]
        self.decodes_greedily = margin_error(whole, torch.stack(steps)) < self.tolerance

    def _text(self, tokens: Ids) -> str:
        with exit_as_error(self.name):
            text = self._decode([token for token in tokens if token != self.end])
        if not isinstance(text, str):
            raise InputError(f"`decode` gave a {type(text).__name__}. It must give a string.")
        return text

    def _answer(self, tokens: Ids) -> Answer:
        text, ends = self._text(tokens), [0]
        for count in range(1, len(tokens) + 1):
            try:
                ends.append(len(self._text(tokens[:count])))
            except UnicodeError:  # The step wrote a part of a character.
                ends.append(ends[-1])
        return Answer(text, tokens, tuple(pairwise(ends)))

    def answer(self, text: str) -> Answer:
        return self._answer(tuple(_ids_of(self._tokenize_target, text, self.name)[1:]))

    def force(self, sources: Sequence[Ids], outputs: Sequence[Ids]) -> Tensor:
        written = [(self.start, *output[:-1]) for output in outputs]
        return widened(_call(self.module, self.device, sources, written))

    def _output_limit(self, source: Ids) -> int:
        return max(LEAST_OUTPUT_LIMIT, 2 * len(source))

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return answer_in_batches(self, self.encode(inputs), self._generate, len, len)

    def _generate(self, sources: list[Ids]) -> list[tuple[Reply, float]]:
        """Return each source's reply, and the smallest margin of any token in it."""
        outputs: list[Ids] = [()] * len(sources)
        margins, unfinished = [torch.inf] * len(sources), list(range(len(sources)))
        for _ in range(limit := self._output_limit(sources[0])):
            # The last token of a forced output is never read, so any can hold its place.
            pairs = [(sources[row], (*outputs[row], self.end)) for row in unfinished]
            for row, logits in zip(unfinished, self._checked_force(pairs), strict=True):
                last = require_numbers(logits[-1], self.name)
                outputs[row] += (int(last.argmax()),)
                margins[row] = min(margins[row], float(top_margin(last)))
            if not (unfinished := [row for row in unfinished if outputs[row][-1] != self.end]):
                return [(Reply(self._answer(o)), m) for o, m in zip(outputs, margins, strict=True)]
        raise NoAnswerError(
            f"{self.name} wrote {limit} tokens and no end token, and an output "
            "that is cut off is no answer. If its outputs are that long, decode them in a function."
        )

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        waiting = [vectors]

        # The decoder may share the layer, and may even call it first.
        def replace(_layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
            if waiting and _holds(given, tokens.ids):
                return waiting.pop().to(output).view(output.shape)
            return output

        with self.embedding.register_forward_hook(replace):
            return self.force([tuple(tokens.ids)], [answer.tokens])[0]


def _holds(arguments: tuple[Tensor, ...], ids: Sequence[int]) -> bool:
    return bool(arguments) and arguments[0].flatten().tolist() == list(ids)


def _source_layer(module: nn.Module, source: Ids, start: int, given: nn.Module | None) -> nn.Module:
    """Try the module, and see which embedding layer it calls with the source's ids."""
    layers = [given] if given else [p for p in module.modules() if isinstance(p, nn.Embedding)]
    found: list[nn.Module] = []

    def watch(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        if _holds(arguments, source):
            found.append(layer)

    contract = "It must take source ids and target ids, and give logits [batch, target token, word]"
    with ExitStack() as hooks, torch.no_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(watch))
        try:
            shape = list(_call(module, device_of(module), [source], [(start, start)]).shape)
        except Exception as error:
            raise InputError(
                f"The module raised {describe_error(error)}. {contract}. Wrap it in one that does."
            ) from error
    if len(shape) != 3 or shape[:2] != [1, 2]:
        raise InputError(f"The module gave {shape} for one target of two tokens. {contract}.")
    if not found:
        raise InputError("No layer looked up the source's ids. Pass that layer as `embedding=`.")
    return found[0]
