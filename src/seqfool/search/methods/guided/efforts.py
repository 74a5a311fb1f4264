"""These tables say what the guided search spends at each `--effort`."""

from typing import Literal, NamedTuple

HARD_ROW_QUERIES = 20


class Effort(NamedTuple):
    gradients: int
    """Each edit takes one or two backward passes."""
    words: int
    """Each edit is sought in this many of the most sensitive words."""
    moves_a_word: int
    round_size: int
    """This many candidates are scored together before the posterior is updated."""
    min_queries: float
    """Each edit gets this many queries, however poor the prospects."""
    max_queries: float
    min_chance: float
    """Past `min_queries`, the search goes on while a query's chance of success is above this."""
    beam: int
    """This many other starting points are tried for a success with one edit fewer."""
    decodes: Literal["last", "promising", "all"] = "all"
    """Where decoding is costly, `last` decodes only the best candidate of each edit, and
    `promising` the best of a round if it is near the best so far."""
    tries_every_edit: bool = False
    """If true, every single edit is tried at the end, to prove that two are the fewest."""
    exploration: float = 1.5
    """A move is ranked by its expected gain plus this many standard deviations."""
    spreads_at_the_end: bool = True
    """If true, the last edit is sought in more words. Few queries are better spent on the best."""
    share_of_every_edit: float | None = None
    """The last edit may cost at most this share of what trying every edit would."""
    reuses_the_gradient: bool = False
    """If true, one gradient serves every synonym, while it has moves left."""
    patience: int | None = None
    """The search ends if it would take more than this many edits as good as the latest."""
    approximate_rounds: int = 0
    """Each edit starts with this many rounds of approximate scores."""
    rounds_if_promising: int = 0
    """An edit gets this many more rounds, once some edit has gone a fair part of the way."""
    approximations_a_round: int = 40
    best_tried: int = 0
    """After each round this many of the best are tried or, if it is 0, only likely successes."""
    second_try: "Effort | None" = None
    """A row that withstands many edits gets this next, since approximate scores can mislead."""

    def for_a_hard_row(self) -> "Effort":
        if self.approximate_rounds and not self.rounds_if_promising:
            return self  # Its rounds are many already, and on long text most rows get this far.
        return self._replace(
            approximate_rounds=self.approximate_rounds + self.rounds_if_promising,
            rounds_if_promising=0,
            min_queries=max(self.min_queries, HARD_ROW_QUERIES),
            max_queries=max(self.max_queries, HARD_ROW_QUERIES),
        )

    def for_the_last_edit(self, single_edits: int) -> "Effort":
        """Try even poor prospects, since no edit can follow this one.

        A good gain is of no use either, only a success. That mostly comes from a word that has
        not been tried, so the search spreads over more words, and stays less with the best so far.
        """
        last = self._replace(max_queries=4 * self.max_queries, min_chance=self.min_chance / 25)
        rounds = 2 * self.approximate_rounds + self.rounds_if_promising
        last = last._replace(approximate_rounds=rounds, rounds_if_promising=0)
        if self.spreads_at_the_end:
            last = last._replace(words=24, moves_a_word=max(self.moves_a_word, 96), exploration=4.0)
        if self.share_of_every_edit:
            fewest = 2 * self.min_queries
            most = max(fewest, round(self.share_of_every_edit * single_edits))
            last = last._replace(min_queries=fewest, max_queries=min(last.max_queries, most))
        return last


_HIGH = Effort(
    gradients=2,
    words=16,
    moves_a_word=96,
    round_size=8,
    min_queries=96,
    max_queries=240,
    min_chance=1e-6,
    beam=3,
)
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
        share_of_every_edit=0.1,
    ),
    "high": _HIGH,
    "max": _HIGH._replace(
        words=24,
        moves_a_word=128,
        min_queries=192,
        max_queries=400,
        min_chance=0,
        beam=6,
        tries_every_edit=True,
    ),
}

APPROXIMATING_EFFORTS = {
    "low": EFFORTS["low"],  # On short text, approximate scores cost more than its few queries.
    "medium": EFFORTS["medium"]._replace(
        gradients=1,
        approximate_rounds=2,
        rounds_if_promising=4,
        approximations_a_round=24,
        best_tried=4,
        min_queries=4,
        max_queries=32,
        min_chance=0.01,
        second_try=EFFORTS["medium"],
    ),
    "high": EFFORTS["high"]._replace(approximate_rounds=6, min_queries=32, max_queries=120),
    "max": EFFORTS["max"]._replace(approximate_rounds=16),
}

LONG_TEXT = 300
"""From this many characters on, a query costs as much as dozens of approximate scores."""
_FEW_QUERIES = APPROXIMATING_EFFORTS["medium"]._replace(
    gradients=2,
    rounds_if_promising=0,
    approximations_a_round=48,
    best_tried=0,
    round_size=2,
    min_queries=2,
)
EFFORTS_ON_LONG_TEXT = APPROXIMATING_EFFORTS | {
    "low": _FEW_QUERIES._replace(
        approximate_rounds=3, max_queries=4, beam=0, second_try=EFFORTS["low"]
    ),
    "medium": _FEW_QUERIES._replace(approximate_rounds=4, max_queries=16),
}

SYNONYM_EFFORTS = {
    name: effort._replace(words=24, moves_a_word=128, beam=max(effort.beam, 2))
    for name, effort in EFFORTS.items()
}
SYNONYM_EFFORTS["low"] = SYNONYM_EFFORTS["low"]._replace(
    max_queries=24, min_chance=0.15, reuses_the_gradient=True, patience=30
)


class LabelEffort(NamedTuple):
    """Say what the search of a label-only model spends."""

    share_of_every_edit: float
    """Single edits and their probes may cost this share of what trying every edit would."""
    min_queries: int
    max_queries: int
    combinations: int
    """The search ends after this many combinations of edits in a row bring no smaller success."""
    tries_every_edit: bool = False

    def single_edits(self, every_edit: int) -> int:
        wanted = round(self.share_of_every_edit * every_edit)
        return min(max(wanted, self.min_queries), self.max_queries)


LABEL_EFFORTS = {
    "low": LabelEffort(0.01, min_queries=40, max_queries=80, combinations=40),
    "medium": LabelEffort(0.045, min_queries=128, max_queries=400, combinations=160),
    "high": LabelEffort(0.2, min_queries=384, max_queries=1200, combinations=480),
    "max": LabelEffort(0.2, 384, 1200, combinations=1600, tries_every_edit=True),
}
