"""What adapters around a PyTorch module have in common."""

import copy
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import LanguageModel, Scores, Surprisal
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Trainable
from seqfool.core.replies import Answer, Place, Tokens
from seqfool.models.backends.closed_set import ClosedSetModel, Row
from seqfool.models.backends.tensors import (
    cross_entropies,
    device_of,
    eval_mode,
    placed,
    replacing,
    require_numbers,
    shared_start,
    weights_digest,
    widened,
)
from seqfool.models.batching import run_in_batches
from seqfool.models.options import Use
from seqfool.models.speed import shortcuts as noise
from seqfool.models.speed.bfloat16 import Bfloat16Network, bfloat16_copy_of, weights_mark
from seqfool.models.speed.shortcuts import Shortcut, Shortcuts

AVERAGED_TOKENS = 2000
ROWS_ON_A_GPU = 8
"""How many times larger batches are on an accelerator."""


class Network(Trainable, Scores):
    uses: Sequence[Use] = ()
    """Those that only its kind of network has."""
    ranks_roughly = False
    """Whether a search may rank by a draft of it, or by estimates."""

    def __init__(self, name: str, module: nn.Module, embedding: nn.Module) -> None:
        self.name, self.module, self.embedding = name, module, embedding
        self.device = device_of(embedding)
        if self.device.type != "cpu":
            self.batch_size *= ROWS_ON_A_GPU
        self.shortcuts = Shortcuts()
        self._measured_as_coarse: bool | None = None
        self._drafted: tuple[list[float], Bfloat16Network | None] | None = None

    def measure_noise(self) -> None:
        """Set `tolerance` from how far batching moves the margins of some probe sentences.

        If that is more than rounding explains, every row is run alone from then on. It is measured
        again only if the floating-point precision has changed.
        """
        coarse = noise.rounds_coarsely(self.module, self.device)
        if coarse == self._measured_as_coarse:
            return
        try:
            with self.shortcuts.measuring():
                seen = noise.batch_noise(self, [self.probe_answer(text) for text in noise.PROBES])
        except Exception:  # A model that fails on a probe may still read the user's own rows.
            seen = math.inf
        self._measured_as_coarse = coarse
        self.tolerance = noise.LEAST_COARSE_TOLERANCE if coarse else noise.LEAST_TOLERANCE
        is_rounding = math.isfinite(seen) and (coarse or seen <= noise.MOST_ROUNDING_NOISE)
        if is_rounding and not noise.scales_by_batch(self.module):
            self.tolerance = max(self.tolerance, noise.SAFETY * seen)
            self._probe_shortcuts()
        else:
            self.shortcuts.allowed = False
            # Teacher forcing batches an answer's steps too, so only a label's one step is safe.
            self.decodes_greedily = self.task.has_labels

    @property
    def is_noisy(self) -> bool:
        """Whether two ways to compute one answer may differ by more than single precision does."""
        return bool(self._measured_as_coarse) or not self.shortcuts.allowed

    @property
    def draft(self) -> Bfloat16Network | None:
        """Made on first use, and again once the weights have changed."""
        if not self.ranks_roughly or self.is_noisy or self._measured_as_coarse is None:
            return None
        mark = weights_mark(self.module)
        if self._drafted is None or self._drafted[0] != mark:
            self._drafted = None  # The old one's memory is needed first.
            self._drafted = mark, bfloat16_copy_of(self)
        return self._drafted[1]

    def __getstate__(self) -> dict[str, object]:
        """A copy, here or on a worker, makes a draft of its own."""
        return vars(self) | {"_drafted": None}

    def probe_answer(self, text: str) -> Answer:
        """Any answer that the model could be forced to give for a probe."""
        return Answer(self.labels[0], (0,)) if self.labels else self.answer(text)

    def _probe_shortcuts(self) -> None:
        """Try the shortcuts on harder batches than a search may bring."""

    def vectors(self, ids: Sequence[int]) -> Tensor:
        """The embeddings of `ids`: [token, width], on the CPU."""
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
        own.ranks_roughly = False  # In training, a draft would be out of date at each step.
        return own

    def fingerprint(self) -> str:
        return weights_digest(self.module, list(self.labels))

    def choice_name(self, choice: int) -> str:
        """What a column of the logits stands for."""
        return self.labels[choice]


class ClosedSetNetwork(Network, ClosedSetModel):
    """A classifier, or a language model over a closed vocabulary, whose rows are token ids."""

    has_one_output = False
    """If so, `logits` puts a zero before it, for the other class."""

    @abstractmethod
    def logits(self, rows: list[Row], steps: int) -> Tensor:
        """The logits at the last `steps` tokens: [row, step, choice]. A classifier has one step."""

    @torch.no_grad()
    def _checked_logits(self, rows: list[Row], steps: int) -> Tensor:
        return require_numbers(widened(self._logits_to_rate(rows, steps)), self.name)

    def read_for(self, task: str) -> Self:
        """The network whose `logits` a multi-label or a number head reads."""
        return self

    def class_logits(self, inputs: Sequence[Input]) -> Tensor:
        """[row, label], on the CPU and without gradients."""

        def run(rows: list[Row]) -> list[Tensor]:
            return list(self._checked_logits(rows, 1)[:, 0].cpu())

        return torch.stack(run_in_batches(self, self.encode(inputs), run, len, self._batch_group))

    def row_of(self, tokens: Tokens) -> Row:
        return tuple(tokens.ids)

    def _shortcuts_for(self, rows: list[Row], steps: int) -> dict[str, Shortcut[Row]]:
        return {"batches": lambda batch: self.logits(batch, steps)}

    def _logits_to_rate(self, rows: list[Row], steps: int) -> Tensor:
        """`logits`, where no gradient is wanted."""
        logits = self.shortcuts.run(
            rows,
            [len(row) for row in rows],
            self._shortcuts_for(rows, steps),
            lambda row: self.logits([row], steps)[0],
            self.tolerance,
        )
        return logits if isinstance(logits, Tensor) else torch.stack(list(logits))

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
    """A language model whose every word is one token."""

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
        return placed(tokens.places[1:], cross_entropies(logits, torch.tensor(tokens.ids[1:])))


def places_by_word(
    text: str, ids: Sequence[int], tokenize: Callable[[str], Sequence[int]]
) -> list[Place | None]:
    """Each token's span, for a tokeniser that gives no offsets.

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
