"""Loading the other models that an attack's settings ask for."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from seqfool.core.aids import Admits, Aids, Limit
from seqfool.core.edits import Input
from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.settings import Settings
from seqfool.defences.detector import Calibration
from seqfool.models.judges import fluencies, load_encoder, load_judge, load_masked
from seqfool.models.tensors import weights_digest

if TYPE_CHECKING:
    from seqfool.models.huggingface.encoder import Encoder

WORDS_A_PLACE = 20


def aids_for(settings: Settings, device: str) -> Aids:
    if settings.encoder and not settings.min_similarity:
        raise InputError("--encoder measures --min-similarity. Give that too.")
    if settings.judge and not (settings.max_perplexity_ratio or settings.evade):
        raise InputError("--judge is for --max-perplexity-ratio or --evade. Give one of them.")
    limits, filler = [], None
    fingerprints: dict[str, Callable[[], str]] = {}
    # The cheapest judge goes first, and spares the others what it refuses.
    if settings.min_similarity:
        encoder = load_encoder(settings.encoder, device)
        limits.append(_similar(encoder, settings.min_similarity))
        fingerprints["encoder"] = partial(weights_digest, encoder.module, [])
    if settings.max_perplexity_ratio:
        judge = load_judge(settings.judge, device)
        limits.append(_fluent(judge, settings.max_perplexity_ratio))
        fingerprints["judge"] = judge.fingerprint
    if settings.evade:
        calibration = Calibration.read(Path(settings.evade))
        limits.append(_unflagged(calibration, settings.judge, device))
        fingerprints["calibration"] = calibration.digest
    if settings.masked_lm:
        masked = load_masked(settings.masked_lm, device)
        filler = partial(masked.fill, count=settings.neighbours or WORDS_A_PLACE)
        fingerprints["masked language model"] = partial(weights_digest, masked.module, [])
    return Aids(limits, filler, fingerprints)


def _similar(encoder: "Encoder", least: float) -> Limit:
    def limit(original: Input) -> Admits:
        (clean,) = encoder.embed([original.joined()])
        return lambda inputs: (encoder.embed(_texts(inputs)) @ clean >= least).tolist()

    return limit


def _fluent(judge: Model, ratio: float) -> Limit:
    def limit(original: Input) -> Admits:
        most = ratio * fluencies(judge, [original.joined()])[0].perplexity
        return lambda inputs: [each.perplexity <= most for each in fluencies(judge, _texts(inputs))]

    return limit


def _unflagged(calibration: Calibration, judge: str | None, device: str) -> Limit:
    detector = calibration.detector(load_judge(judge or calibration.named_judge(), device))

    def admits(inputs: Sequence[Input]) -> list[bool]:
        return [each.score <= calibration.threshold for each in detector.suspects(inputs)]

    return lambda _original: admits


def _texts(inputs: Sequence[Input]) -> list[str]:
    return [strings.joined() for strings in inputs]
