"""Ask a masked language model for the words that fit a place, or for the scores in gaps."""

import copy
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.locks import locked
from seqfool.core.replies import Span
from seqfool.core.utils import in_batches
from seqfool.models.backends.huggingface.config import window_of
from seqfool.models.backends.huggingface.hub import config_of, module_of, tokenizer_of
from seqfool.models.backends.tensors import Ids, logits_at, weights_digest
from seqfool.models.speed import kernels

ROWS_A_PASS = 16
CHARACTERS_OF_CONTEXT = 150
_WHOLE_WORD = re.compile(r" (?:[^\W\d_]{2,}|[aAiI])")

TOKENS_A_BLOCK, TOKENS_OF_MARGIN = 64, 32
"""The gaps of one block share a pass, which reads a margin on each side too."""
MOST_NUMBERS_KEPT = 5_000_000
"""The typos of one word come together and share a pass, so few passes need be kept."""
SURPRISALS_KEPT = 64


def _load_masked(name: str, device: torch.device, remedy: str) -> tuple[Any, Any]:
    """Return the tokeniser and the model. `remedy` is the option that names another model."""
    tokenizer, kinds = tokenizer_of(name), config_of(name).architectures or []
    if not tokenizer.mask_token or not any(k.endswith(("MaskedLM", "PreTraining")) for k in kinds):
        raise InputError(
            f"{name} is no masked language model. Give {remedy} one such as "
            "distilbert/distilbert-base-uncased."
        )
    return tokenizer, module_of(name, transformers.AutoModelForMaskedLM, device)


def _token_texts(tokenizer: Any, module: Any) -> list[str]:
    """Return each token as it is written after a word, so with a space if it starts another."""
    anchor = tokenizer.encode("a", add_special_tokens=False)
    lead, count = len(tokenizer.decode(anchor)), min(len(tokenizer), module.config.vocab_size)
    return [text[lead:] for text in tokenizer.batch_decode([[*anchor, n] for n in range(count)])]


class MaskedModel:
    """Propose the words that word edits put in, or tell how well a rewording's words fit."""

    def __init__(self, name: str, device: torch.device) -> None:
        tokenizer, self.module = _load_masked(name, device, "--masked-lm")
        self.tokenizer, self._window = tokenizer, window_of(self.module, tokenizer)
        texts = _token_texts(tokenizer, self.module)
        whole = {n: text[1:] for n, text in enumerate(texts) if _WHOLE_WORD.fullmatch(text)}
        self._ids, self._words = torch.tensor(list(whole), device=device), list(whole.values())

    def fill(self, text: str, spans: Sequence[Span], count: int) -> list[Sequence[str]]:
        """Return the `count` likeliest other words for each span. Punctuation gets none."""
        open_spans = [(a, b) for a, b in spans if a == b or any(map(str.isalpha, text[a:b]))]
        found: dict[Span, Sequence[str]] = {}
        for batch in in_batches(open_spans, ROWS_A_PASS):
            logits = self._logits([self._masked(text, *span) for span in batch])[:, self._ids]
            best = logits.topk(min(count + 2, len(self._words))).indices.tolist()
            for (start, end), choices in zip(batch, best, strict=True):
                old = text[start:end]
                words = (self._words[choice] for choice in choices)
                cased = (word.capitalize() if old.istitle() else word for word in words)
                others = [word for word in dict.fromkeys(cased) if word.lower() != old.lower()]
                found[start, end] = others[:count]
        return [found.get(span, ()) for span in spans]

    def worst_new_tokens(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Mask each token that only a pair's second text has. Return each pair's greatest loss.

        The model reads the first text before the second. A loss is in nats.
        """
        tokenizer, rows = self.tokenizer, []
        for number, pair in enumerate(pairs):
            old, new = (tokenizer.encode(text, add_special_tokens=False) for text in pair)
            seen = [*old, *new][2 - self._window :]
            ids = [tokenizer.cls_token_id, *seen, tokenizer.sep_token_id]
            rows += [(number, ids, at) for at, token in enumerate(seen, 1) if token not in old]
        worst = [0.0] * len(pairs)
        for batch in in_batches(sorted(rows, key=lambda row: len(row[1])), ROWS_A_PASS):
            masked = [[*ids[:at], tokenizer.mask_token_id, *ids[at + 1 :]] for _, ids, at in batch]
            logits = self._at_masks(tokenizer.pad({"input_ids": masked}, return_tensors="pt"))
            for (number, ids, at), log_probs in zip(batch, logits.log_softmax(1), strict=True):
                worst[number] = max(worst[number], -float(log_probs[ids[at]]))
        return worst

    def _masked(self, text: str, start: int, end: int) -> str:
        mask = self.tokenizer.mask_token
        # A token takes at least a character, so the mask stays inside the window.
        reach = min(CHARACTERS_OF_CONTEXT, self._window // 3)
        before, after = text[max(start - reach, 0) : start], text[end : end + reach]
        if start == end:
            before, after = before.rstrip() + " ", " " + after.lstrip()
        return f"{before.replace(mask, '')}{mask}{after.replace(mask, '')}".strip()

    def _logits(self, texts: list[str]) -> Tensor:
        settings = {"padding": True, "truncation": True, "max_length": self._window}
        return self._at_masks(self.tokenizer(texts, return_tensors="pt", **settings))

    @torch.no_grad()
    def _at_masks(self, batch: Any) -> Tensor:
        """Return the logits [row, vocabulary] at each row's mask."""
        batch = batch.to(self.module.device)
        is_mask = batch["input_ids"] == self.tokenizer.mask_token_id
        masks = enumerate(is_mask.long().argmax(dim=1).tolist())
        return logits_at(self.module, [row * is_mask.shape[1] + at for row, at in masks], **batch)


class GapModel:
    """Score the candidates of the context corrector. Threads may share it."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name = name
        self._tokenizer, self._module = _load_masked(name, device, "context:model=")
        if not self._tokenizer.is_fast:
            raise InputError(f"{name} has no fast tokeniser. Give context:model= one that has.")
        # transformers' own call takes ten times as long for one word.
        self._plain = copy.deepcopy(self._tokenizer.backend_tokenizer)
        self._plain.no_padding()
        self._plain.no_truncation()
        self._plain.encode_special_tokens = True
        # Each word that it caches between two passes fragments the heap, by about 100 kB.
        if resize_cache := getattr(self._plain.model, "_resize_cache", None):
            resize_cache(0)
        self._mask: int = self._tokenizer.mask_token_id
        around = self._tokenizer.encode(self._tokenizer.mask_token)
        at = around.index(self._mask)
        self._start, self._end = around[:at], around[at + 1 :]
        room = window_of(self._module, self._tokenizer) - len(around) + 1
        self._margin = min(TOKENS_OF_MARGIN, room // 4)
        self._block = min(TOKENS_A_BLOCK, room - 2 * self._margin)
        texts = _token_texts(self._tokenizer, self._module)
        whole = {text[1:].lower() for text in texts if text[:1] == " " and text[1:].isalpha()}
        self.words = {word: number for number, word in enumerate(sorted(whole))}
        """Each word that is one token, in any letter case, has a number."""
        self._word_of = np.array([self.words.get(t.strip().lower(), len(whole)) for t in texts])
        self._passes: dict[Ids, dict[int, np.ndarray]] = {}
        self._numbers = 0
        self._losses = lru_cache(SURPRISALS_KEPT)(self._losses_at)

    def __reduce__(self) -> tuple[type["GapModel"], tuple[str, torch.device]]:
        """Make a worker load its own, since a copy of a tokeniser forgets how it was set."""
        return GapModel, (self.name, self._module.device)

    @cached_property
    def fingerprint(self) -> str:
        return weights_digest(self._module)

    def tokens(self, text: str) -> Ids:
        """Tokenise without adding tokens, and read `[MASK]` and its like as plain text."""
        return tuple(self._encoded(text).ids)

    def word_probs(self, parts: Sequence[str]) -> Iterator[np.ndarray]:
        """Yield the probabilities of `words`, for the gap between each part and the next."""
        ids = self._joined([self.tokens(part) for part in _trimmed(parts)])
        for gap in (at for at, token in enumerate(ids) if token == self._mask):
            start, window = self._window(ids, gap)
            with locked(self):
                probs = self._pass(window)[gap - start]
            yield probs

    def surprisals(self, parts: Sequence[str]) -> list[list[tuple[Span, float]]]:
        """Return each part's tokens as their spans and their losses in nats, with none masked."""
        encoded = [self._encoded(part) for part in _trimmed(parts)]
        ids = self._joined([tuple(each.ids) for each in encoded])
        nats: list[float] = []
        for block in range(0, len(ids), self._block):
            start, window = self._window(ids, block)
            places = range(block - start, min(block + self._block - start, len(window)))
            nats += self._losses(window, places)
        of_words = (each for each, token in zip(nats, ids, strict=True) if token != self._mask)
        return [[(span, next(of_words)) for span in each.offsets] for each in encoded]

    def _losses_at(self, ids: Ids, places: range) -> list[float]:
        logits, own = self._logits(ids, places).float().cpu(), torch.tensor(ids)[list(places)]
        return torch.nn.functional.cross_entropy(logits, own, reduction="none").tolist()

    def _encoded(self, text: str) -> Any:
        return self._plain.encode(text.encode(errors="replace").decode(), add_special_tokens=False)

    def _joined(self, parts: Sequence[Ids]) -> Ids:
        return tuple([token for part in parts for token in (*part, self._mask)][:-1])

    def _window(self, ids: Ids, at: int) -> tuple[int, Ids]:
        """Return where the block that holds `at` starts, with its margins, and its tokens."""
        block = at - at % self._block
        start = max(block - self._margin, 0)
        return start, ids[start : block + self._block + self._margin]

    def _pass(self, ids: Ids) -> dict[int, np.ndarray]:
        if ids not in self._passes:
            if self._numbers > MOST_NUMBERS_KEPT:
                self._passes, self._numbers = {}, 0
            gaps = [at for at, token in enumerate(ids) if token == self._mask]
            probs = self._logits(ids, gaps).float().softmax(dim=1).cpu().numpy()
            self._passes[ids] = dict(zip(gaps, map(self._by_word, probs), strict=True))
            self._numbers += len(gaps) * len(self.words)
        return self._passes[ids]

    def _by_word(self, probs: np.ndarray) -> np.ndarray:
        """Add up the tokens that spell each word, given that the gap holds one of the words."""
        count = len(self.words)
        sums = np.bincount(self._word_of, probs[: len(self._word_of)], count + 1)[:count]
        shares: np.ndarray = sums / (sums.sum() or 1)
        return shares.astype(np.float32)

    @torch.no_grad()
    def _logits(self, ids: Ids, gaps: Sequence[int]) -> Tensor:
        """Run one text alone. A batch would change the last digits, and so perhaps a choice."""
        row = torch.tensor([[*self._start, *ids, *self._end]], device=self._module.device)
        places = [len(self._start) + gap for gap in gaps]
        parts = self._module.modules()
        with locked(self), kernels.using(kernels.exact_kernel()), kernels.installed(parts):
            return logits_at(self._module, places, input_ids=row)


def _trimmed(parts: Sequence[str]) -> list[str]:
    """Drop the space before each gap, since a mask takes it in."""
    return [*(part.rstrip(" ") for part in parts[:-1]), parts[-1]]
