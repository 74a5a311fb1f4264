"""An audit of a model that samples shows beside each line what happens with no edit at all."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np

from seqfool.commands.audit.line import Line, SampledLine
from seqfool.commands.audit.record import Audit, AuditedRow, LineNoise, NoiseFloor
from seqfool.core.utils import counted, percent
from seqfool.metrics.statistics import LEVEL, fisher_chances

NOISE_FLOOR = "Noise floor"


def noise_floor(
    rows: Sequence[AuditedRow], lines: Iterable[Line], samples: int | None
) -> NoiseFloor | None:
    if not samples:
        return None
    rates = [row.result.noise["rate"] for row in rows if row.result.noise and not row.error]
    floors = {line.name: _of_line(rows, line) for line in lines}
    return NoiseFloor(
        samples=samples,
        rate=fmean(rates) if rates else None,
        too_noisy=sum(row.is_too_noisy for row in rows),
        lines={name: own for name, own in floors.items() if own},
    )


def _of_line(rows: Sequence[AuditedRow], line: Line) -> LineNoise | None:
    measured, rates, unedited, excess, chances = 0, [], 0.0, 0, np.ones(1)
    for row in rows:
        if row.error or line.is_unmeasured(row):
            continue
        measured, noise, finding = measured + 1, row.result.noise, row.findings[line.name]
        if not (noise and row.is_right and finding.tested):
            continue
        rates.append(noise["rate"])
        unedited += 1 - noise["rate"]
        if isinstance(line, SampledLine) and finding.broken:
            draws, samples = line.draws_a_size, noise["samples"]
            broken = round(finding.broken[0] * draws)
            every = broken + round(noise["rate"] * samples)
            chances = np.convolve(chances, fisher_chances(every, draws, samples))
            excess += broken
    if not rates:
        return None
    # Each row's draws are held against its own clean replies, in Birch's exact test.
    p_value = min(float(chances[excess:].sum()), 1.0)
    return LineNoise(
        rate=fmean(rates),
        unedited=unedited / measured if line.is_sampled else None,
        p_value=p_value if line.is_sampled else None,
    )


def floor_of(audit: Audit, line: Line) -> LineNoise | None:
    return noise["lines"].get(line.name) if (noise := audit.get("noise")) else None


def floor_text(audit: Audit, line: Line) -> str:
    return percent(own["rate"]) if (own := floor_of(audit, line)) else ""


def against_the_noise(audit: Audit, line: Line) -> str:
    """Complete the accuracy of a sampled line, so that its edits are not blamed for the noise."""
    if not (own := floor_of(audit, line)) or own["p_value"] is None:
        return ""
    verdict = "beyond" if own["p_value"] < LEVEL else "within"
    return f" ({percent(own['unedited'])} with no edit: {verdict} the noise)"


def noise_sentences(audit: Audit) -> Iterator[str]:
    if not (noise := audit.get("noise")) or noise["rate"] is None:
        return
    yield (
        f"The model samples: {percent(noise['rate'])} of its replies to clean text disagree with "
        "its usual answer."
    )
    if rows := noise["too_noisy"]:
        yield (
            f"In {counted(rows, 'row')} that noise hides what an edit does, and the worst cases "
            "count such rows as not withstood."
        )


def noise_note(audit: Audit) -> str:
    if not (noise := audit.get("noise")):
        return ""
    return (
        " The noise floor is the share of replies that look broken with no edit, from "
        f"{noise['samples']} a row. Clean text is judged by its usual answer. Random edits count "
        "every reply, noise included. A worst case counts only breaks that a test has confirmed."
    )
