"""A causal model's scores for every token of a text. Long text is read in windows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from seqfool.core.capabilities import Surprisal
from seqfool.core.inputs import Input
from seqfool.core.tokens import Place, Tokens
from seqfool.models.batching import run_in_batches
from seqfool.models.huggingface.base import Transformer
from seqfool.models.huggingface.decoder import Decoder, Ids
from seqfool.models.likelihoods import cross_entropies, placed


class _Window(NamedTuple):
    row: int
    ids: Ids
    places: list[Place | None]
    """Of each token but the first, which is only read."""


def read_along(
    model: Transformer, decoder: Decoder, rows: Sequence[Tokens]
) -> list[list[Surprisal]]:
    """The surprisal of every token in each row, after a start token if the model has one."""
    opening, windows = model.tokenizer.bos_token_id, []
    if opening is None:
        opening = model.tokenizer.eos_token_id
    for number, tokens in enumerate(rows):
        ids, places, size = tokens.ids, tokens.places, model.window
        if opening is not None and ids[:1] != [opening]:
            ids, places = [opening, *ids], [None, *places]
        windows += [
            _Window(number, tuple(ids[at - 1 : at + size]), places[at : at + size])
            for at in range(1, len(ids), size)
        ]

    @torch.no_grad()
    def read(batch: list[_Window]) -> list[list[Surprisal]]:
        steps = [len(each.places) for each in batch]
        logits = decoder.last_logits([each.ids[:-1] for each in batch], steps)
        losses = cross_entropies(logits, torch.tensor([t for each in batch for t in each.ids[1:]]))
        return list(map(placed, (each.places for each in batch), losses.split_with_sizes(steps)))

    found: list[list[Surprisal]] = [[] for _ in rows]
    # Logits over a vocabulary take far more memory than a token does.
    scored = run_in_batches(model, windows, read, lambda window: 4 * len(window.ids))
    for window, surprisals in zip(windows, scored, strict=True):
        found[window.row] += surprisals
    return found


def read_rows(
    model: Transformer, decoder: Decoder, inputs: Iterable[Input]
) -> Iterator[tuple[Tensor, Ids]]:
    """For each window of each input: logits [token, vocabulary], and the tokens that followed."""
    for strings in inputs:
        ids = tuple(model.tokenizer(strings.seen(), verbose=False)["input_ids"])
        for start in range(0, len(ids) - 1, model.window):
            part = ids[start : start + model.window + 1]
            yield decoder.plain(part[:-1], len(part) - 1), part[1:]
