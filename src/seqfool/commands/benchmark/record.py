"""A result of `benchmark` is one small JSON file. It holds no row, path or address."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from seqfool.commands.benchmark import protocol
from seqfool.core.errors import InputError
from seqfool.metrics.statistics import wilson_interval

FORMAT_VERSION = 1

Kind = Literal["exact", "sampled", "searched", "proved"]
Number = Annotated[int, Field(ge=0)]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True)


class Score(_Record):
    """A score counts the trials that were withstood. A row that is wrong when clean has none."""

    kind: Kind
    """A searched score is an upper bound. A proved one rests on trying every edit."""
    count: Number
    trials: Annotated[int, Field(ge=1)]
    """These are the rows, or all their draws for a sampled score."""
    rows: Number
    accuracy: float
    interval: list[float]
    """Wilson's 95% interval counts each row once, since its draws are not independent."""
    queries: Number
    flagged: Number = 0
    """A guard flagged these trials. A worst case counts them as withstood, and may miss some."""
    undecided: Number = 0
    """These rows gave an error or, in a sweep, no break and no proof. They are not withstood."""

    @classmethod
    def of(
        cls, kind: Kind, count: int, rows: int, queries: int, draws: int = 1, **others: int
    ) -> "Score":
        interval = wilson_interval(round(count / draws), rows) or ()
        return cls(
            kind=kind,
            count=count,
            trials=rows * draws,
            rows=rows,
            accuracy=round(count / (rows * draws), 4),
            interval=[round(end, 4) for end in interval],
            queries=queries,
            **others,
        )


class Scores(_Record):
    clean: Score
    natural_typos: Score
    every_swap: Score
    worst_typo: Score


class Protocol(_Record):
    version: int
    digest: str

    @classmethod
    def current(cls) -> "Protocol":
        return cls(version=protocol.VERSION, digest=protocol.digest())


class Tested(_Record):
    name: str
    revision: str | None
    """A model from the Hugging Face Hub has its commit here."""
    fingerprint: str
    """It covers the weights, the prompt and the defence. It cannot cover a server's weights."""
    options: dict[str, str]
    zero_shot: bool
    samples: bool
    """If true, the model answers at random, so nothing is proved."""


class Hardware(_Record):
    processor: str
    device: str
    bfloat16: bool
    """If true, a bfloat16 copy ranked the search's candidates. It never decides one."""


class Entry(_Record):
    format_version: int
    protocol: Protocol
    track: str
    model: Tested
    defence: str | None
    may_flag: bool
    scores: Scores
    hardware: Hardware
    versions: dict[str, str]


class _Header(_Record):
    format_version: int
    protocol: Protocol


def read_entry(path: Path) -> Entry:
    """Read a result, and refuse one that cannot stand beside today's."""
    current = Protocol.current()
    try:
        header = _Header.model_validate(content := json.loads(path.read_bytes()))
        if header.format_version > FORMAT_VERSION:
            raise InputError(f"{path} is of a later format than this reads. Upgrade seqfool.")
        if (own := header.protocol) != current:
            raise InputError(
                f"{path} is of protocol {own.version} ({own.digest!r:.20}), and this seqfool has "
                f"protocol {current.version} ({current.digest!r}). Measure it again."
            )
        entry = Entry.model_validate(content)
    except InputError:
        raise
    except (ValueError, RecursionError):
        raise InputError(f"{path} is damaged, or is no result of seqfool benchmark.") from None
    if not _adds_up(entry):
        raise InputError(f"The numbers in {path} do not fit the protocol. Measure it again.")
    return entry


def _adds_up(entry: Entry) -> bool:
    if entry.track not in protocol.TRACKS:
        return False
    rows, scores = protocol.TRACKS[entry.track].rows, entry.scores
    expected: list[tuple[Score, Kind, int]] = [
        (scores.clean, "exact", 1),
        (scores.natural_typos, "sampled", protocol.DRAWS),
        (scores.every_swap, "proved", 1),
        (scores.worst_typo, "searched", 1),
    ]
    for score, kind, draws in expected:
        others = {"flagged": score.flagged, "undecided": score.undecided}
        if max(score.count, *others.values()) > rows * draws:
            return False
        if score != Score.of(kind, score.count, rows, score.queries, draws, **others):
            return False
    return True
