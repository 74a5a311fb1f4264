"""The adapter of a user's own PyTorch encoder-decoder, which seqfool decodes greedily.

What the adapters of a user's own PyTorch modules share: a tokeniser without offsets.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from seqfool.core.errors import InputError, NoAnswerError, describe_error
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Ratings, Reply, Tokens
from seqfool.models.backends.bundled.checkpoint import MODEL_FILE, OWN_WEIGHTS, save_checkpoint
from seqfool.models.backends.function.calling import exit_as_error
from seqfool.models.backends.network import Network, places_by_word
from seqfool.models.backends.tensors import (
    cross_entropies,
    device_of,
    eval_mode,
    require_numbers,
    shared_start,
    top_margin,
    widened,
)
from seqfool.models.batching import run_in_batches, settle_near_ties
from seqfool.models.speed.shortcuts import Logits, margin_error
from seqfool.tasks.seq2seq import Seq2Seq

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


LEAST_OUTPUT_LIMIT = 128

Decode = Callable[[list[int]], str]
_Pair = tuple[Ids, Ids]
"""A source, and the output that is forced."""


class EncoderDecoder(OwnModule):
    task = Seq2Seq()
    reading = "text, decoded greedily"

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
        ends = ids_of(tokenize_target, "", name)
        if len(ends) != 2:
            raise InputError(
                "`tokenize_target` must put the start token before a text's ids and the end token "
                f"after them, but an empty text gets {ends}. By default it is `tokenize`."
            )
        self.start, self.end = ends
        source = tuple(ids_of(tokenize, PROBE, name))
        super().__init__(module, tokenize, _source_layer(module, source, self.start, embedding))

    def probe_answer(self, text: str) -> Answer:
        return Answer(text, (self.end,))

    def _probe_shortcuts(self) -> None:
        """A decoder without a causal mask sees ahead, so that forcing an output proves nothing."""
        source, output = tuple(self._ids(PROBE)), (self.start, self.end, self.end, self.end)
        with torch.no_grad():
            whole = self._force([(source, output)])[0]
            steps = [self._force([(source, output[: n + 1])])[0, -1] for n in range(len(output))]
        self.decodes_greedily = margin_error(whole, torch.stack(steps)) < self.tolerance

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(self.encode(inputs))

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
        return self._answer(tuple(ids_of(self._tokenize_target, text, self.name)[1:]))

    def _force(self, pairs: Sequence[_Pair]) -> Tensor:
        """Teacher forcing: logits [row, step, vocabulary], for pairs of the same lengths."""
        sources = [source for source, _ in pairs]
        written = [(self.start, *output[:-1]) for _, output in pairs]
        return widened(logits_of(self.module, self.device, sources, written))

    @torch.no_grad()
    def _checked_force(self, pairs: list[_Pair]) -> Logits:
        return self.shortcuts.run(
            pairs,
            [sum(_lengths(pair)) for pair in pairs],
            {"batches": self._force},
            lambda pair: self._force([pair])[0],
            self.tolerance,
        )

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(sources: Sequence[Ids]) -> list[tuple[Reply, float]]:
            return run_in_batches(self, sources, self._generate, len, len)

        return settle_near_ties(self.encode(inputs), run, self.tolerance)

    def _generate(self, sources: list[Ids]) -> list[tuple[Reply, float]]:
        """Each source's reply, and the smallest margin between two tokens while it was decoded."""
        outputs: list[Ids] = [()] * len(sources)
        margins, unfinished = [torch.inf] * len(sources), list(range(len(sources)))
        for _ in range(_output_limit(sources[0])):
            # The last token of a forced output is never read, so any can hold its place.
            pairs = [(sources[row], (*outputs[row], self.end)) for row in unfinished]
            for row, logits in zip(unfinished, self._checked_force(pairs), strict=True):
                last = require_numbers(logits[-1], self.name)
                outputs[row] += (int(last.argmax()),)
                margins[row] = min(margins[row], float(top_margin(last)))
            if not (unfinished := [row for row in unfinished if outputs[row][-1] != self.end]):
                return [(Reply(self._answer(o)), m) for o, m in zip(outputs, margins, strict=True)]
        raise NoAnswerError(
            f"{self.name} wrote {_output_limit(sources[0])} tokens and no end token, and an output "
            "that is cut off is no answer. If its outputs are that long, decode them in a function."
        )

    def _pairs(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> list[_Pair]:
        return list(zip(self.encode(inputs), (each.tokens for each in answers), strict=True))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[_Pair]) -> list[Ratings]:
            rows = []
            for (source, output), logits in zip(batch, self._checked_force(batch), strict=True):
                row = Ratings.of(require_numbers(logits, self.name), torch.tensor(output))
                if len(output) > _output_limit(source):
                    # The output would be cut off, whatever the scores say.
                    row.margins[-1] = min(row.margins[-1], 0)
                rows.append(row)
            return rows

        pairs = self._pairs(inputs, answers)
        return Ratings.join(run_in_batches(self, pairs, run, lambda p: sum(_lengths(p)), _lengths))

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        waiting = [vectors]

        # The decoder may share the layer, and may even call it first.
        def replace(_layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
            if waiting and _holds(given, tokens.ids):
                return waiting.pop().to(output).view(output.shape)
            return output

        with self.embedding.register_forward_hook(replace):
            return self._force([(tuple(tokens.ids), answer.tokens)])[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        groups: dict[tuple[int, int], list[_Pair]] = {}
        for pair in self._pairs(inputs, answers):
            groups.setdefault(_lengths(pair), []).append(pair)
        return torch.cat(
            [
                cross_entropies(self._force(group), torch.tensor([output for _, output in group]))
                for group in groups.values()
            ]
        )


def _lengths(pair: _Pair) -> tuple[int, int]:
    return len(pair[0]), len(pair[1])


def _output_limit(source: Ids) -> int:
    return max(LEAST_OUTPUT_LIMIT, 2 * len(source))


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
            shape = list(logits_of(module, device_of(module), [source], [(start, start)]).shape)
        except Exception as error:
            raise InputError(
                f"The module raised {describe_error(error)}. {contract}. Wrap it in one that does."
            ) from error
    if len(shape) != 3 or shape[:2] != [1, 2]:
        raise InputError(f"The module gave {shape} for one target of two tokens. {contract}.")
    if not found:
        raise InputError("No layer looked up the source's ids. Pass that layer as `embedding=`.")
    return found[0]
