"""What each `--effort` spends."""

from typing import Literal, NamedTuple

HARD_ROW_QUERIES = 20


class Effort(NamedTuple):
    gradients: int
    """Backward passes for each edit: 1 or 2."""
    words: int
    """How many of the most sensitive words are considered for each edit."""
    moves_a_word: int
    round_size: int
    """How many candidates are scored together before the estimates are updated."""
    min_queries: int
    """Queries spent on each edit, however poor the prospects."""
    max_queries: int
    min_chance: float
    """Past `min_queries`, the search goes on while a query's chance of success is above this."""
    beam: int
    """How many other starting points are tried for a success with one edit fewer."""
    decodes: Literal["last", "promising", "all"] = "all"
    """Which candidates are fully decoded, where that is costly.

    `last`: the best of each edit. `promising`: the best of a round, if it is near the best so far.
    `all`: every one that the screen cannot rule out.
    """
    sweeps: bool = False
    """Whether every single edit is tried at the end, to prove that two are the fewest."""
    optimism: float = 1.5
    """A move is ranked by its expected gain plus this many standard deviations."""
    spreads_at_the_end: bool = True
    """Whether the last edit is sought in more words. Few queries are better spent on the best."""
    share_of_a_sweep: float | None = None
    """The most that the last edit may cost, as a share of what trying every edit would."""
    reuses_the_gradient: bool = False
    """For synonyms: whether one gradient serves every edit, while it has moves left."""
    patience: int | None = None
    """The descent ends if it would take more than this many edits as good as the latest."""
    estimate_rounds: int = 0
    """Rounds of the model's own estimates for each edit."""
    rounds_if_promising: int = 0
    """More of them, once some edit has gone a fair part of the way."""
    estimates_a_round: int = 40
    best_tried: int = 0
    """After each round, this many of the best estimates are tried. If 0, only likely successes."""
    second_try: "Effort | None" = None
    """For a row that withstands many edits, since estimates that few queries check can mislead."""

    def gives_up(self, gain: float, needed: float) -> bool:
        return self.patience is not None and self.patience * gain < needed

    def for_a_hard_row(self) -> "Effort":
        if self.estimate_rounds and not self.rounds_if_promising:
            return self  # Its rounds are many already, and on long text most rows get this far.
        return self._replace(
            estimate_rounds=self.estimate_rounds + self.rounds_if_promising,
            rounds_if_promising=0,
            min_queries=max(self.min_queries, HARD_ROW_QUERIES),
            max_queries=max(self.max_queries, HARD_ROW_QUERIES),
        )

    def for_the_last_edit(self, single_edits: int) -> "Effort":
        """No edit can follow this one, so even poor prospects are worth a try.

        A good gain is of no use either, only a success. That mostly comes from a word that has
        not been tried, so the search spreads over more words, and stays less with the best so far.
        """
        last = self._replace(max_queries=4 * self.max_queries, min_chance=self.min_chance / 25)
        rounds = 2 * self.estimate_rounds + self.rounds_if_promising
        last = last._replace(estimate_rounds=rounds, rounds_if_promising=0)
        if self.spreads_at_the_end:
            last = last._replace(words=24, moves_a_word=max(self.moves_a_word, 96), optimism=4.0)
        if self.share_of_a_sweep:
            fewest = 2 * self.min_queries
            most = max(fewest, round(self.share_of_a_sweep * single_edits))
            last = last._replace(min_queries=fewest, max_queries=min(last.max_queries, most))
        return last


EFFORTS = {
    "low": Effort(
        gradients=1,
        words=6,
        moves_a_word=24,
        round_size=4,
        min_queries=8,
        max_queries=12,
        min_chance=0.05,
        beam=0,
        decodes="last",
        spreads_at_the_end=False,
    ),
    "medium": Effort(
        gradients=2,
        words=10,
        moves_a_word=48,
        round_size=4,
        min_queries=32,
        max_queries=88,
        min_chance=1e-4,
        beam=1,
        decodes="promising",
        share_of_a_sweep=0.1,
    ),
    "high": Effort(
        gradients=2,
        words=16,
        moves_a_word=96,
        round_size=8,
        min_queries=96,
        max_queries=240,
        min_chance=1e-6,
        beam=3,
    ),
    "max": Effort(
        gradients=2,
        words=24,
        moves_a_word=128,
        round_size=8,
        min_queries=192,
        max_queries=400,
        min_chance=0,
        beam=6,
        sweeps=True,
    ),
}

EFFORTS_WITH_ESTIMATES = {
    "low": EFFORTS["low"],  # On short text, a round of estimates costs more than its few queries.
    "medium": EFFORTS["medium"]._replace(
        gradients=1,
        estimate_rounds=2,
        rounds_if_promising=4,
        estimates_a_round=24,
        best_tried=4,
        min_queries=4,
        max_queries=32,
        min_chance=0.01,
        second_try=EFFORTS["medium"],
    ),
    "high": EFFORTS["high"]._replace(estimate_rounds=6, min_queries=32, max_queries=120),
    "max": EFFORTS["max"]._replace(estimate_rounds=16),
}

LONG_TEXT = 300
"""In characters. From here on a query costs as much as dozens of estimates."""
_FEW_QUERIES = EFFORTS_WITH_ESTIMATES["medium"]._replace(
    gradients=2,
    rounds_if_promising=0,
    estimates_a_round=48,
    best_tried=0,
    round_size=2,
    min_queries=2,
)
EFFORTS_ON_LONG_TEXT = EFFORTS_WITH_ESTIMATES | {
    "low": _FEW_QUERIES._replace(
        estimate_rounds=3, max_queries=4, beam=0, second_try=EFFORTS["low"]
    ),
    "medium": _FEW_QUERIES._replace(estimate_rounds=4, max_queries=16),
}

SYNONYM_EFFORTS = {
    name: effort._replace(words=24, moves_a_word=128, beam=max(effort.beam, 2))
    for name, effort in EFFORTS.items()
}
SYNONYM_EFFORTS["low"] = SYNONYM_EFFORTS["low"]._replace(
    max_queries=24, min_chance=0.15, reuses_the_gradient=True, patience=30
)
