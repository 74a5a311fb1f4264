"""From logits to losses, surprisals and perplexity."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from seqfool.core.capabilities import Surprisal
from seqfool.core.errors import InputError
from seqfool.core.tokens import Place
from seqfool.models.tensors import (
    IGNORED,
)


def cross_entropies(logits: Tensor, forced: Tensor) -> Tensor:
    """A flat tensor of losses, from logits [..., choice] and targets [...] other than IGNORED."""
    forced = forced.flatten().to(logits.device)
    each = nn.functional.cross_entropy(logits.flatten(0, -2).float(), forced, reduction="none")
    return each[forced != IGNORED]


def placed(places: Sequence[Place | None], losses: Tensor) -> list[Surprisal]:
    """Each token's loss in bits, with its span in the text. Special tokens are left out."""
    bits = (losses / math.log(2)).tolist()
    return [Surprisal(p.start, p.end, b) for p, b in zip(places, bits, strict=True) if p]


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
