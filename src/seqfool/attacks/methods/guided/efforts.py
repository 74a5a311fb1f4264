"""What each `--effort` spends."""

from typing import Literal, NamedTuple


class Effort(NamedTuple):
    gradients: int
    words: int
    moves_a_word: int
    round: int
    least: int
    """Queries for each edit, however poor the prospects."""
    most: int
    worth: float
    """Between the two, an edit is sought while a query's chance of success is above this."""
    beam: int
    """How many other starting points are tried for a success with one edit fewer."""
    decodes: Literal["last", "promising", "all"] = "all"
    """Where decoding is costly: only each edit's best, a round's best if it leads, or all."""


EFFORTS = {
    "low": Effort(
        1, words=6, moves_a_word=24, round=4, least=8, most=12, worth=0.05, beam=0, decodes="last"
    ),
    "medium": Effort(
        2,
        words=10,
        moves_a_word=48,
        round=4,
        least=32,
        most=88,
        worth=1e-4,
        beam=1,
        decodes="promising",
    ),
    "high": Effort(2, words=16, moves_a_word=96, round=8, least=96, most=240, worth=1e-6, beam=3),
    "max": Effort(2, words=24, moves_a_word=128, round=8, least=192, most=400, worth=0, beam=6),
}
