"""Everything that decides an attack's results."""

import hashlib
import math
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from seqfool.core.alphabets import ALPHABETS, KINDS
from seqfool.core.edits import FIELDS
from seqfool.core.errors import InputError
from seqfool.options.declaring import flag as flag

UNITS = ("char", "word")
EFFORTS = ("low", "medium", "high", "max")
MAX_EDITS = 1000


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose from: {', '.join(choices)}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if value is not None and (not isinstance(value, int) or value < least):
        raise InputError(f"{flag(name)} must be a whole number of at least {least}, not {value!r}.")


def require_rate(name: str, value: object, ends_allowed: bool = True) -> None:
    if value is not None and not (
        isinstance(value, int | float) and (0 < value < 1 or (ends_allowed and value in (0, 1)))
    ):
        raise InputError(f"{flag(name)} must be a fraction between 0 and 1, not {value!r}.")


def require_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
        raise InputError(f"{flag(name)} must be a number above 0, not {value!r}.")


def listed(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """From names in a list, joined by commas, or both."""
    groups = [names] if isinstance(names, str) else names or ()
    return tuple(name.strip() for group in groups for name in str(group).split(","))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An attack's options, described in docs/attacks.md. None means the default for the model."""

    method: str = "guided"
    effort: str = "medium"
    epsilon: float | None = None
    max_edits: int | None = None
    max_queries: int | None = None
    seed: int = 0
    defence: Sequence[str] = ()

    unit: str | None = None
    edits: Sequence[str] | None = None
    alphabet: str = "letters"
    position: int | None = None
    field: str | None = None
    prefix: str = ""
    neighbours: int | None = None
    vocabulary: Sequence[str] | None = None
    masked_lm: str | None = None

    protect: Sequence[str] = ()
    protect_pattern: Sequence[str] = ()
    keep_stop_words: bool = False
    within_words: bool = False
    keep_ends: bool = False
    one_per_word: bool = False
    non_word: bool | None = None
    word_list: Sequence[str] | None = None
    keep_negations: bool | None = None
    min_similarity: float | None = None
    max_perplexity_ratio: float | None = None
    encoder: str | None = None
    judge: str | None = None
    evade: str | None = None

    target: str | None = None
    remove: str | None = None
    chrf: float | None = None
    damage: bool = False
    any_change: bool = False
    continuation: str | None = None
    perplexity_ratio: float = 2.0
    min_change: float | None = None

    def __post_init__(self) -> None:
        self._normalise()
        require_choice("effort", self.effort, EFFORTS)
        require_choice("alphabet", self.alphabet, ALPHABETS)
        require_choice("unit", self.unit or UNITS[0], UNITS)
        require_choice("field", self.field or FIELDS[0], FIELDS)
        for name in ("max_edits", "max_queries", "neighbours"):
            require_count(name, getattr(self, name))
        require_count("seed", self.seed, least=0)
        if (self.max_edits or 0) > MAX_EDITS:
            raise InputError(f"--max-edits can be at most {MAX_EDITS}.")
        if not isinstance(self.position, int | None):
            raise InputError(f"--position must be a whole number, not {self.position!r}.")
        self._check_range("epsilon", 0, math.inf)
        self._check_range("chrf", 0, 100)
        self._check_range("min_change", 0, math.inf)
        self._check_range("min_similarity", 0, 1)
        self._check_range("max_perplexity_ratio", 0, math.inf)
        self._check_range("perplexity_ratio", 1, math.inf)
        for name in ("target", "remove", "continuation"):
            if (value := getattr(self, name)) is not None and not value.strip():
                raise InputError(f"{flag(name)} is blank. Give it some text, or leave it out.")
        for pattern in self.protect_pattern:
            try:
                re.compile(pattern)
            except re.error as error:
                raise InputError(
                    f"--protect-pattern {pattern!r} is not a regular expression: {error}."
                ) from error

    def _normalise(self) -> None:
        """Accept one string for a list, and a number for a label."""
        for name in ("protect", "protect_pattern", "vocabulary", "word_list"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        object.__setattr__(self, "defence", listed(self.defence))
        for name in ("masked_lm", "encoder", "judge", "evade"):
            if not isinstance(value := getattr(self, name), str | os.PathLike | None):
                raise InputError(f"{flag(name)} is a name or a path, not a {type(value).__name__}.")
            object.__setattr__(self, name, value and os.fspath(value))
        if self.target is not None:
            object.__setattr__(self, "target", str(self.target))
        if self.edits is not None:
            kinds = listed(self.edits) or ("",)
            for kind in kinds:
                require_choice("kind of edit", kind, KINDS)
            object.__setattr__(self, "edits", tuple(kind for kind in KINDS if kind in kinds))

    def _check_range(self, name: str, above: float, at_most: float) -> None:
        value = getattr(self, name)
        if value is not None and not (above < value <= at_most and math.isfinite(value)):
            limit = f" and at most {at_most}" if math.isfinite(at_most) else ""
            raise InputError(f"{flag(name)} must be a number above {above}{limit}, not {value}.")

    def to_dict(self) -> dict[str, Any]:
        """As JSON would hold it, with each long word list replaced by its checksum."""
        values = asdict(self)
        if self.min_change is None:
            del values["min_change"]  # A hardening's checkpoint compares this whole dict.
        for name in ("vocabulary", "word_list"):
            if values[name] is not None:
                digest = hashlib.sha256("\n".join(values[name]).encode()).hexdigest()
                values[name] = f"sha256:{digest}"
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Settings":
        """Without the word lists, of which only checksums are saved."""
        known = {each.name for each in fields(cls)} - {"vocabulary", "word_list"}
        return cls(**{name: value for name, value in saved.items() if name in known})
