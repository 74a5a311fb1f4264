"""Loading the other models that keep a search's edits natural."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from seqfool.core.constraint import Constraint
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.defences.detector import Calibration
from seqfool.edits.natural import MaxPerplexityRatio, MinSimilarity, Unflagged
from seqfool.edits.word_sources import FittingWords, WordSource
from seqfool.models.auxiliary import fluencies, load_encoder, load_judge, load_masked
from seqfool.options.shared import SearchOptions
from seqfool.runs.languages import english_only

log = logging.getLogger("seqfool")

WORDS_A_PLACE = 20


@dataclass
class NaturalParts:
    constraints: list[Constraint] = field(default_factory=list)
    word_source: WordSource | None = None
    fingerprints: dict[str, Callable[[], str]] = field(default_factory=dict)
    """Of each model and calibration. They are slow to find, and only a saved run needs them."""


def natural_parts(options: SearchOptions, language: Language, device: str) -> NaturalParts:
    if options["encoder"] and not options["min_similarity"]:
        raise InputError("--encoder measures --min-similarity. Give that too.")
    if options["judge"] and not (options["max_perplexity_ratio"] or options["evade"]):
        raise InputError("--judge is for --max-perplexity-ratio or --evade. Give one of them.")
    for what, is_used, is_given in (
        ("encoder", options["min_similarity"], options["encoder"]),
        ("judge", options["max_perplexity_ratio"], options["judge"]),
    ):
        if is_used and not is_given and (warning := english_only(what, language)):
            log.warning("%s", warning)
    parts = NaturalParts()
    # The cheapest goes first, and spares the others what it refuses.
    if options["min_similarity"]:
        encoder = load_encoder(options["encoder"], device)
        parts.constraints.append(MinSimilarity(encoder.embed, options["min_similarity"]))
        parts.fingerprints["encoder"] = partial(_digest, encoder.module)
    if ratio := options["max_perplexity_ratio"]:
        judge = load_judge(options["judge"], device)
        parts.constraints.append(MaxPerplexityRatio(partial(_perplexities, judge), ratio))
        parts.fingerprints["judge"] = judge.fingerprint
    if options["evade"]:
        saved = Calibration.read(Path(options["evade"]))
        judge = load_judge(options["judge"] or saved.named_judge(), device)
        detector = saved.detector(judge, language)
        parts.constraints.append(Unflagged(detector.scores, saved.threshold))
        parts.fingerprints["calibration"] = saved.digest
    if options["masked_lm"]:
        masked = load_masked(str(options["masked_lm"]), device)
        parts.word_source = FittingWords(masked.fill, options["neighbours"] or WORDS_A_PLACE)
        parts.fingerprints["masked language model"] = partial(_digest, masked.module)
    return parts


def _digest(module: Any) -> str:
    from seqfool.models.tensors import weights_digest

    return weights_digest(module, [])


def _perplexities(judge: Model, texts: Sequence[str]) -> list[float]:
    return [each.perplexity for each in fluencies(judge, texts)]
