"""What adapters around a PyTorch module have in common."""

import copy
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Answer, Differentiable, Place, Surprisal, Tokens
from seqfool.models import noise
from seqfool.models.chooser import Chooser, Row
from seqfool.models.shortcuts import Shortcut, Shortcuts
from seqfool.models.tensors import (
    IGNORED,
    borrowed,
    device_of,
    replacing,
    shared_start,
    weights_digest,
)

AVERAGED_TOKENS = 2000
ROWS_ON_A_GPU = 8
"""How many times larger batches are on an accelerator."""


class Network(Differentiable):
    learning_rate = 1e-3
    """For fine-tuning."""
    line_end = ""
    """What a language model should write after a row of its training text."""
    longest_answer = 256
    """In tokens, for fine-tuning a language model."""

    def __init__(self, name: str, module: nn.Module, embedding: nn.Module) -> None:
        self.name, self.module, self.embedding = name, module, embedding
        self.device = device_of(embedding)
        if self.device.type != "cpu":
            self.batch_size *= ROWS_ON_A_GPU
        self.shortcuts = Shortcuts()
        self._measured_as_coarse: bool | None = None

    def measure_noise(self) -> None:
        """Set `tolerance` from probes, unless that was done in the precision now in force."""
        coarse = noise.rounds_coarsely(self.module, self.device)
        if coarse == self._measured_as_coarse:
            return
        try:
            with self.shortcuts.measuring():
                seen = noise.batch_noise(self, [self._probe_answer(text) for text in noise.PROBES])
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
            # Forcing an answer of several steps makes its steps share one pass, too.
            self.decodes_greedily = self.task == "classification"

    @property
    def is_noisy(self) -> bool:
        """Whether two ways to compute one answer may differ by more than single precision does."""
        return bool(self._measured_as_coarse) or not self.shortcuts.allowed

    def _probe_answer(self, text: str) -> Answer:
        """Any answer that the model could be forced to give for a probe."""
        return Answer(self.labels[0], (0,)) if self.labels else self.answer(text)

    def _probe_shortcuts(self) -> None:
        """Try the shortcuts on harder batches than a search may bring."""

    def vectors(self, ids: Sequence[int]) -> Tensor:
        with torch.no_grad(), borrowed(self.embedding):
            batch = torch.tensor([ids], dtype=torch.long, device=self.device)
            vectors: Tensor = self.embedding(batch)[0]
        return vectors.float().cpu()

    @cached_property
    def average_vector(self) -> Tensor:
        count = len(next(self.embedding.parameters()))
        return self.vectors(range(0, count, count // AVERAGED_TOKENS + 1)).mean(dim=0)

    def copied(self) -> Self:
        """A copy whose weights may change."""
        if any(weight.is_meta for weight in self.module.parameters()):
            raise InputError(
                f"Some weights of {self.name} are offloaded, so it cannot be trained. Load it "
                "whole on one device."
            )
        own = copy.deepcopy(self)
        vars(own).pop("average_vector", None)
        return own

    def fingerprint(self) -> str:
        return weights_digest(self.module, list(self.labels))

    @abstractmethod
    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        """The cross-entropy of each step of the answers, in any order, with its gradients."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...


class ChoosingNetwork(Network, Chooser):
    """A classifier, or a language model over a closed vocabulary, whose rows are token ids."""

    def row_of(self, tokens: Tokens) -> Row:
        return tuple(tokens.ids)

    def _shortcuts_for(self, rows: list[Row], steps: int) -> dict[str, Shortcut[Row]]:
        return {"batches": lambda batch: self.logits(batch, steps)}

    def _logits_to_rate(self, rows: list[Row], steps: int) -> Tensor:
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

    def continuation(self, text: str) -> Answer:
        ids = self.pieces([f" {text.strip()}"])[0]
        if not ids:
            raise InputError(f"{self.name} reads no words in {text!r}. Give another continuation.")
        return Answer(text, tuple(ids))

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

    def surprisals(self, texts: Sequence[str]) -> list[list[Surprisal]]:
        if self.task != "next_word":
            return super().surprisals(texts)
        return [self._surprisals_of(self.tokenise(Input(text))) for text in texts]

    @torch.no_grad()
    def _surprisals_of(self, tokens: Tokens) -> list[Surprisal]:
        if len(tokens.ids) < 2:
            return []
        logits = self.logits([tuple(tokens.ids[:-1])], len(tokens.ids) - 1)
        return placed(tokens.places[1:], cross_entropies(logits, torch.tensor(tokens.ids[1:])))


def cross_entropies(logits: Tensor, forced: Tensor) -> Tensor:
    """From logits [..., choice] and choices [...], one loss for each that is not IGNORED."""
    forced = forced.flatten().to(logits.device)
    each = nn.functional.cross_entropy(logits.flatten(0, -2).float(), forced, reduction="none")
    return each[forced != IGNORED]


def placed(places: Sequence[Place | None], losses: Tensor) -> list[Surprisal]:
    bits = (losses / math.log(2)).tolist()
    return [Surprisal(p.start, p.end, b) for p, b in zip(places, bits, strict=True) if p]


def places_by_word(
    text: str, ids: Sequence[int], tokenize: Callable[[str], Sequence[int]]
) -> list[Place | None]:
    """For a tokeniser without offsets: a word owns the tokens that writing it adds."""
    places: list[Place | None] = [None] * len(ids)
    done = shared_start([list(ids), list(tokenize(""))])
    closing = len(tokenize("")) - done
    for word in re.finditer(r"\s*\S+", text):
        reached = min(len(tokenize(text[: word.end()])), len(ids)) - closing
        places[done:reached] = [Place("text", *word.span())] * (reached - done)
        done = max(done, reached)
    return places


@torch.no_grad()
def perplexity_of(passes: Iterable[tuple[Tensor, Sequence[int]]]) -> dict[str, float]:
    """From pairs of logits [token, choice] and the tokens that really followed."""
    loss, right, count = 0.0, 0, 0
    for logits, following in passes:
        ids = torch.tensor(following, dtype=torch.long, device=logits.device)
        loss += nn.functional.cross_entropy(logits.float(), ids, reduction="sum").item()
        right += int((logits.argmax(dim=1) == ids).sum())
        count += len(following)
    if not count:
        raise InputError("There is no token to predict. Give rows of at least two words.")
    return {"perplexity": math.exp(loss / count), "accuracy": right / count, "tokens": count}
