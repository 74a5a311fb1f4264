"""How one audited row stands under each figure."""

from seqfool.core.audited import (
    ANY_EDIT,
    AUDITED_EDITS,
    HUMAN_TYPOS,
    NATURAL_TYPOS,
    RANDOM_STAGE,
    RANDOM_TYPOS,
    TYPOS,
    Battery,
    Break,
    Everyday,
)
from seqfool.core.result import Result, break_of, with_break
from seqfool.edits.variations import VARIATIONS

SIZES = range(1, AUDITED_EDITS + 1)
OF_THE_ATTACK = (TYPOS, ANY_EDIT, RANDOM_TYPOS)
TRACKS = (*OF_THE_ATTACK, HUMAN_TYPOS, NATURAL_TYPOS)
UNDER = {
    TYPOS: "one typo",
    ANY_EDIT: "one edit of any kind",
    RANDOM_TYPOS: "one random typo",
    HUMAN_TYPOS: "the worst human slip",
    NATURAL_TYPOS: "natural typos",
    **{name: f"variations of {each.description}" for name, each in VARIATIONS.items()},
}
"""Every figure that a gate can hold. Each completes "accuracy under"."""


def is_right(result: Result) -> bool:
    return result.status != "error" and result.correct is not False


def was_attacked(result: Result) -> bool:
    return "stages" in (result.battery or {})


def everyday_of(result: Result) -> Everyday | None:
    return (result.battery or {}).get("everyday")


def lacks_everyday(result: Result) -> bool:
    """True of rows that the first release stored."""
    return was_attacked(result) and everyday_of(result) is None


def is_untested(result: Result, figure: str) -> bool:
    """Whether the row is right, and no edit of `figure` could be tried on it."""
    if not (result.battery and was_attacked(result)):
        return is_right(result)  # Its clean answer already meets the goal.
    if figure in OF_THE_ATTACK:
        return _allows_no_typo(result.battery)
    everyday = everyday_of(result)
    return everyday is None or (figure in TRACKS and everyday["no_slip_possible"])


def _allows_no_typo(battery: Battery) -> bool:
    if "no_typo_possible" in battery:
        return battery["no_typo_possible"]
    # The first release stored no such flag, but it could draw no random typo for such a row.
    return not battery["typo_edits"] and not battery["stages"][RANDOM_STAGE]["queries"]


def withstood(result: Result, figure: str, size: int = 1) -> float:
    """1 or 0, or the share of its draws. A row that is wrong or untested withstands nothing."""
    if not is_right(result) or is_untested(result, figure):
        return 0
    assert result.battery
    if figure == RANDOM_TYPOS:
        return 1 - result.battery["random_broken"][size - 1]
    if figure == NATURAL_TYPOS:
        return 1 - result.battery["everyday"]["natural_broken"][size - 1]
    if figure == TYPOS:
        edits = result.battery["typo_edits"]
    elif figure == ANY_EDIT:
        edits = result.distance
    elif found := _stored_break(result, figure):
        edits = 1 if figure in VARIATIONS else found["distance"]
    else:
        edits = None
    return 0 if edits and edits <= size else 1


def is_proved(result: Result, figure: str) -> bool:
    """Whether every single edit of `figure` was tried, and none broke the row."""
    if not (result.battery and withstood(result, figure)):
        return False
    if result.battery.get("unstable") or result.battery.get("depends_on_batch"):
        return False
    if figure == HUMAN_TYPOS:
        return result.battery["everyday"]["proved"]
    if figure in VARIATIONS:
        tried = result.battery["everyday"]["variations"].get(figure)
        return tried is None or tried["proved"]
    return {TYPOS, figure} <= set(result.battery.get("proved", ()))


def _stored_break(result: Result, figure: str) -> Break | None:
    if not (everyday := everyday_of(result)):
        return None
    if figure in VARIATIONS:
        tried = everyday["variations"].get(figure)
        return tried["broken"] if tried else None
    return everyday["natural"] if figure == NATURAL_TYPOS else everyday["slips"]


def breaking_edit(result: Result, figure: str) -> Result | None:
    """The success for which the row counts as broken under `figure`, at a size of 1."""
    if not is_right(result) or is_untested(result, figure) or withstood(result, figure) == 1:
        return None
    found = break_of(result) if figure in OF_THE_ATTACK else _stored_break(result, figure)
    return with_break(result, found) if found and found["edits"] else None
