"""Every kind of hardening gives the same record, and holds out rows in the same way."""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, NotRequired, TypedDict

from seqfool.commands.audit.built_in import LINES
from seqfool.commands.audit.record import Audit
from seqfool.commands.harden import HardenOptions
from seqfool.commands.harden.trials import Trial
from seqfool.commands.report.comparison import Comparison
from seqfool.core.edits import BASIC_KINDS, EditKind, RewriteKind
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, input_of
from seqfool.edits.rewrite_space import edit_space
from seqfool.edits.space import EditRules
from seqfool.options.declaring import chosen, flag, listed
from seqfool.options.rewrites import RewriteOptions

HARDENING_FILE = "harden.json"
HELD_OUT_SHARE = 0.2
_FOR_A_SEARCH = [
    *"defence epsilon max_edits max_queries unit edits alphabet synonyms constraints".split(),
    *RewriteOptions.__annotations__,
]

Rows = list[Example]


class Hardening(TypedDict):
    """A hardening records what `harden` did. A network has audits, and other models have trials.

    Attributes:
        out, method, steps, rows: The new model's folder, and how it was trained.
        before, after, comparison: An `Audit` of each model, and their `Comparison`.
        trials: For each `method`, its `metric` on so many held-out `rows`, both `clean` and with
            `typos`. Each of those has a `before`, an `after` and the change's 95% `interval`.
            `recovered` is the share of the typos' cost that it wins back, and it `helps` or
            `harms`.
        helps, verdict: Whether the new model gains without harm, or None if nothing was measured,
            and a sentence that says so.
        pipeline: The new scikit-learn pipeline, in Python only. It is None if no method helps.
        notes, format_version: Any warnings, and the version of this record.
    """

    format_version: int
    out: str
    method: str
    steps: int
    rows: int
    before: Audit | None
    after: Audit | None
    comparison: Comparison | None
    trials: NotRequired[list[Trial]]
    helps: NotRequired[bool | None]
    verdict: NotRequired[str]
    notes: NotRequired[list[str]]
    pipeline: NotRequired[Any]


def refuse_options(options: HardenOptions, kind: str, *others: str) -> None:
    """Refuse the options of adversarial training, and `others`, which `kind` cannot honour."""
    for name in chosen(HardenOptions, options):
        if name in (*_FOR_A_SEARCH, *others) and options.get(name):
            raise InputError(f"{flag(name)} does not apply to {kind}. Leave it out.")


def require_occurring(model: Model, rows: Rows, rules: EditRules) -> None:
    """Refuse a kind of rewrite that no row allows, since training would then pass it over."""
    for kind in (each for each in rules.kinds if isinstance(each, RewriteKind)):
        own = replace(rules, kinds=[kind])
        spaces = (edit_space(model, input_of(model, row), own) for row in rows)
        if not any(next(iter(space.at_distance(1)), None) for space in spaces):
            raise InputError(
                f"No row to train on allows an edit of the kind {kind.name}. Leave it out, or give "
                + ("other --distractors." if kind.name == "distractor" else "other rows.")
            )


def lines_to_audit(options: HardenOptions, only: Sequence[EditKind]) -> dict[str, Any]:
    """Return the audit's options that measure `only` those kinds or, with none, every line."""
    names = [kind.name for kind in only]
    known = (*BASIC_KINDS, *(name for name in names if name in LINES))
    added = [each for each in listed(options["edits"]) if each not in known]
    sources = {name: options.get(name) for name in RewriteOptions.__annotations__}
    return {"edits": added or None, "only": names or "all", "advice_share": 0, **sources}


def some_of(rows: Rows, most: int, random: Random) -> Rows:
    """Draw a share of the rows to hold out."""
    return random.sample(rows, min(most, math.ceil(len(rows) * HELD_OUT_SHARE)))


def without(rows: Rows, held_out: Sequence[Example]) -> Rows:
    """Return the rows to train on, which have no text of those held out."""
    unseen = set(map(Input.of_row, held_out))
    training = [row for row in rows if Input.of_row(row) not in unseen]
    if not training:
        raise InputError("Every row is held out for the audit. Give more rows, or --audit-rows 0.")
    return training
