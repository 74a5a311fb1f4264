"""Habits that run through a whole text, such as writing in capitals."""

from collections.abc import Sequence
from unicodedata import normalize


def lower(old: str, _others: Sequence[str]) -> str:
    return old.lower()


def upper(old: str, _others: Sequence[str]) -> str:
    return old.upper()


def decomposed(old: str, _others: Sequence[str]) -> str:
    return normalize("NFD", old)


def first(_old: str, others: Sequence[str]) -> str:
    """Each variation lists its commonest other way first."""
    return others[0]
