"""Define the base classes of every backend that runs a PyTorch module."""

import copy
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Self, TypeVar

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import LanguageModel, Scores, Speedups, Surprisal
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Trainable
from seqfool.core.replies import Answer, Place, Ratings, Tokens
from seqfool.models.backends.closed_set import ClosedSetModel, Row
from seqfool.models.backends.tensors import (
    IGNORED,
    Ids,
    cross_entropies,
    device_of,
    eval_mode,
    pad,
    replacing,
    require_numbers,
    rounds_coarsely,
    shared_start,
    surprisals_at,
    weights_digest,
    widened,
)
from seqfool.models.batching import run_in_batches
from seqfool.models.speed import shortcuts
from seqfool.models.speed.bfloat16 import Bfloat16Network, bfloat16_copy_of, weights_mark
from seqfool.models.speed.shortcuts import Logits, Shortcut, Shortcuts, by_equal_lengths
from seqfool.tasks.seq2seq import Seq2Seq

Item = TypeVar("Item")
AVERAGED_TOKENS = 2000
ROWS_ON_A_GPU = 8
"""Batches are this many times larger on an accelerator."""


class Network(Trainable, Speedups, Scores):
    """A network has embeddings and gradients, and it checks its batches against single rows."""

    may_approximate = False
    """If this is true, a search may rank by a bfloat16 copy, or by approximate scores."""
    pads = True
    """Without padding, a batch must hold rows of one length."""

    def __init__(self, name: str, module: nn.Module, embedding: nn.Module) -> None:
        self.name, self.module, self.embedding = name, module, embedding
        self.device = device_of(embedding)
        if self.device.type != "cpu":
            self.batch_size *= ROWS_ON_A_GPU
        self.shortcuts = Shortcuts()
        self._measured_as_coarse: bool | None = None
        self._bfloat16: tuple[list[float], Bfloat16Network | None] | None = None

    def measure_noise(self) -> None:
        """Set `tolerance` from how far batching moves the margins of some probe sentences.

        If that is more than rounding explains, every row is run alone from then on. It is measured
        again only if the floating-point precision has changed.
        """
        coarse = rounds_coarsely(self.module, self.device)
        if coarse == self._measured_as_coarse:
            return

        def noise() -> float:
            return shortcuts.batch_noise(self, list(map(self.probe_answer, shortcuts.PROBES)))

        self.tolerance = self.shortcuts.calibrate(self.module, coarse, noise)
        self._measured_as_coarse = coarse
        if self.shortcuts.allowed:
            self._probe_shortcuts()
        else:
            # Teacher forcing batches an answer's steps too, so only a label's one step is safe.
            self.decodes_greedily = self.task.has_labels

    @property
    def is_noisy(self) -> bool:
        """Return whether two ways to compute an answer may differ by more than float32 rounding."""
        return bool(self._measured_as_coarse) or not self.shortcuts.allowed

    @property
    def bfloat16_copy(self) -> Bfloat16Network | None:
        """Return the bfloat16 copy. It is made on first use, and again once the weights change."""
        if not self.may_approximate or self.is_noisy or self._measured_as_coarse is None:
            return None
        mark = weights_mark(self.module)
        if self._bfloat16 is None or self._bfloat16[0] != mark:
            self._bfloat16 = None  # The old one's memory is needed first.
            self._bfloat16 = mark, bfloat16_copy_of(self)
        return self._bfloat16[1]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the bfloat16 copy, so that a copy of the model makes its own."""
        return vars(self) | {"_bfloat16": None}

    def probe_answer(self, text: str) -> Answer:
        """Return any answer that the model could be forced to give for a probe."""
        return Answer(self.labels[0], (0,)) if self.labels else self.answer(text)

    def _probe_shortcuts(self) -> None:
        """Try the shortcuts on harder batches than a search may bring."""

    def may_pad(self, lengths: Sequence[int]) -> bool:
        """Return whether rows of these lengths may share a padded batch, as far as is known."""
        return self.pads and "padding" not in self.shortcuts.refuted

    def batch_shortcuts(
        self, lengths: Sequence[int], run: Shortcut[Item]
    ) -> dict[str, Shortcut[Item]]:
        """Return the ways to batch rows through `run`: padded, or else by equal lengths."""
        padded = {"padding": run} if self.may_pad(lengths) else {}
        return padded | {"batches": lambda rows: by_equal_lengths(rows, lengths, run)}

    @torch.no_grad()
    def _run_checked(self, rows: list[Item], lengths: Sequence[int], run: Shortcut[Item]) -> Logits:
        """Return the logits of `run`, batched in the fastest way that agrees with single rows."""
        ways = self.batch_shortcuts(lengths, run)
        return self.shortcuts.run(rows, lengths, ways, lambda row: run([row])[0], self.tolerance)

    def vectors(self, ids: Sequence[int]) -> Tensor:
        """Return the embeddings [token, width] of `ids`, on the CPU."""
        with torch.no_grad(), eval_mode(self.embedding):
            batch = torch.tensor([ids], dtype=torch.long, device=self.device)
            vectors: Tensor = self.embedding(batch)[0]
        return vectors.float().cpu()

    @cached_property
    def average_vector(self) -> Tensor:
        count = len(next(self.embedding.parameters()))
        return self.vectors(range(0, count, count // AVERAGED_TOKENS + 1)).mean(dim=0)

    def copied(self) -> Self:
        if any(weight.is_meta for weight in self.module.parameters()):
            raise InputError(
                f"Some weights of {self.name} are offloaded, so it cannot be trained. Load it "
                "whole on one device."
            )
        own = copy.deepcopy(self)
        vars(own).pop("average_vector", None)
        own.may_approximate = False  # Each step of training would outdate a bfloat16 copy.
        return own

    def fingerprint(self) -> str:
        return weights_digest(self.module, list(self.labels))

    def choice_name(self, choice: int) -> str:
        """Return what a column of the logits stands for."""
        return self.labels[choice]


class ClosedSetNetwork(Network, ClosedSetModel):
    """Run a classifier, or a language model over a closed vocabulary. Rows are token ids."""

    has_one_output = False
    """With one output, `logits` puts a zero before it for the other class."""

    @abstractmethod
    def logits(self, rows: list[Row], steps: int) -> Tensor:
        """Return logits [row, step, choice] at the last `steps` tokens. A label is one step."""

    def _checked_logits(self, rows: list[Row], steps: int) -> Tensor:
        found = self._run_checked(rows, list(map(len, rows)), partial(self.logits, steps=steps))
        logits = found if isinstance(found, Tensor) else torch.stack(list(found))
        return require_numbers(widened(logits), self.name)

    def read_for(self, task: str) -> Self:
        """Return the network whose `logits` a multi-label or a regression head reads."""
        return self

    def class_logits(self, inputs: Sequence[Input]) -> Tensor:
        """Return logits [row, label], on the CPU and without gradients."""

        def run(rows: list[Row]) -> list[Tensor]:
            return list(self._checked_logits(rows, 1)[:, 0].cpu())

        return torch.stack(run_in_batches(self, self.encode(inputs), run, len, self._batch_group))

    def row_of(self, tokens: Tokens) -> Row:
        return tuple(tokens.ids)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        written = answer.tokens[:-1]
        if written:
            vectors = torch.cat([vectors, self.vectors(written)])
        with replacing(self.embedding, vectors):
            return self.logits([self.row_of(tokens) + written], len(answer.tokens))[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        groups: dict[Hashable, list[tuple[Row, tuple[int, ...]]]] = {}
        for row, answer in zip(self.encode(inputs), answers, strict=True):
            whole = row + answer.tokens[:-1]
            key = (self._batch_group(whole), len(answer.tokens))
            groups.setdefault(key, []).append((whole, answer.tokens))
        parts = []
        for group in groups.values():
            forced = torch.tensor([tokens for _, tokens in group])
            logits = self.logits([row for row, _ in group], forced.shape[1])
            parts.append(cross_entropies(logits, forced))
        return torch.cat(parts)


class WordLanguageModel(ClosedSetNetwork, LanguageModel):
    """In this language model, every word is one token."""

    def continuation(self, text: str) -> Answer:
        ids = self.pieces([f" {text.strip()}"])[0]
        if not ids:
            raise InputError(f"{self.name} reads no words in {text!r}. Give another continuation.")
        return Answer(text, tuple(ids))

    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]:
        return [self._surprisals_of(self.tokenise(Input.of(text))) for text in texts]

    @torch.no_grad()
    def _surprisals_of(self, tokens: Tokens) -> list[Surprisal]:
        if len(tokens.ids) < 2:
            return []
        logits = self.logits([tuple(tokens.ids[:-1])], len(tokens.ids) - 1)
        return surprisals_at(
            tokens.places[1:], cross_entropies(logits, torch.tensor(tokens.ids[1:]))
        )


Pair = tuple[Ids, Ids]
"""A pair holds a source, and the output that is forced."""


class Seq2SeqNetwork(Network):
    """An encoder-decoder rates an output, and learns it, by teacher forcing."""

    task = Seq2Seq()
    output_window: int | None = None
    """The decoder has positions for this many tokens."""

    @abstractmethod
    def encode(self, inputs: Sequence[Input]) -> list[Ids]:
        """Return the token ids of each source."""

    @abstractmethod
    def force(self, sources: Sequence[Ids], outputs: Sequence[Ids]) -> Tensor:
        """Return the logits [row, step, vocabulary] while `outputs` are written."""

    @abstractmethod
    def _output_limit(self, source: Ids) -> int:
        """Return the most tokens that are written for `source`."""

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(self.encode(inputs))

    def _batch_group(self, pair: Pair) -> Hashable:
        return None if self.pads else tuple(map(len, pair))

    def _checked_force(self, pairs: list[Pair]) -> Logits:
        def run(batch: list[Pair]) -> Logits:
            sources, outputs = zip(*batch, strict=True)
            logits = self.force(sources, outputs)
            return [own[: len(output)] for own, output in zip(logits, outputs, strict=True)]

        # Padding after an output reaches no earlier step, so there only the source counts.
        lengths = [len(source) + (0 if self.pads else len(output)) for source, output in pairs]
        return self._run_checked(pairs, lengths, run)

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[Pair]) -> list[Ratings]:
            rows = []
            for (source, output), logits in zip(batch, self._checked_force(batch), strict=True):
                row = Ratings.of(require_numbers(logits, self.name), torch.tensor(output))
                if len(output) > self._output_limit(source):
                    # The output would be cut off, whatever the scores say.
                    row.margins[-1] = min(row.margins[-1], 0)
                rows.append(row)
            return rows

        pairs = list(zip(self.encode(inputs), (each.tokens for each in answers), strict=True))
        return Ratings.join(
            run_in_batches(self, pairs, run, lambda pair: sum(map(len, pair)), self._batch_group)
        )

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        groups: dict[Hashable, list[Pair]] = {}
        for source, answer in zip(self.encode(inputs), answers, strict=True):
            pair = source, answer.tokens[: self.output_window]
            groups.setdefault(self._batch_group(pair), []).append(pair)
        parts = []
        for sources, outputs in (zip(*group, strict=True) for group in groups.values()):
            targets, _ = pad(outputs, IGNORED, self.device)
            parts.append(cross_entropies(self.force(sources, outputs), targets))
        return torch.cat(parts)


def places_by_word(
    text: str, ids: Sequence[int], tokenize: Callable[[str], Sequence[int]]
) -> list[Place | None]:
    """Return each token's span, for a tokeniser that gives no offsets.

    The text is tokenised up to each word in turn, and the tokens that a word adds get its span.
    """
    places: list[Place | None] = [None] * len(ids)
    done = shared_start([list(ids), list(tokenize(""))])
    closing = len(tokenize("")) - done
    for word in re.finditer(r"\s*\S+", text):
        reached = min(len(tokenize(text[: word.end()])), len(ids)) - closing
        places[done:reached] = [Place(0, *word.span())] * (reached - done)
        done = max(done, reached)
    return places
