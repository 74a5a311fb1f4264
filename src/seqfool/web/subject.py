"""A model on the page, with the defences and the edits that can be chosen for it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, TypeVar

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, TEMPLATE_FIELD, Input
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.core.result import Result, other_fields, texts_of
from seqfool.defences.pipeline import defend
from seqfool.edits.variations import VARIATIONS
from seqfool.options.commands import ServeOptions
from seqfool.options.declaring import declared_in, listed, picked
from seqfool.options.shared import WORDNET, Defences, GoalOptions, SearchOptions
from seqfool.runs.loading import load_bare
from seqfool.runs.planning import Prepared, prepare_plan
from seqfool.web.requests import Row, Settings

Item = TypeVar("Item")

DEFENCES = ("context", "context:model=none", "dictionary", "unicode")
EDITS = {
    "Any character": SearchOptions(unit="char"),
    "Typos that make non-words": SearchOptions(unit="char", non_word=True),
    "People's slips": SearchOptions(unit="char", alphabet="human"),
    "Neighbouring keys": SearchOptions(unit="char", alphabet="keyboard"),
    "Look-alike letters": SearchOptions(unit="char", alphabet="homoglyph"),
    "Everyday variations": SearchOptions(edits=",".join(VARIATIONS)),
    "Synonyms": SearchOptions(synonyms=WORDNET),
}
REPLACED_BY_A_CHOICE = "unit edits alphabet synonyms neighbours vocabulary masked_lm non_word"
PLANS_KEPT = 16


def entry(items: Sequence[Item], index: int) -> Item:
    if index >= len(items):
        raise InputError("The page asked for a choice that is not offered. Load it again.")
    return items[index]


class Subject:
    def __init__(
        self, given: Any, options: ServeOptions, columns: Collection[str], stack: ExitStack
    ) -> None:
        """`stack` is closed when the server stops."""
        self.given, self._options, self.columns, self._stack = given, options, columns, stack
        self.bare = load_bare(given, options, options["device"], columns)
        stack.enter_context(self.bare.cached())
        self.has_a_defence = bool(options["defence"])
        self.defences: list[Defences] = [options["defence"]] if self.has_a_defence else []
        self.defences += [each for each in DEFENCES if [each] != listed(options["defence"])]
        self._defended: dict[int, Model] = {}
        self.prepared = lru_cache(PLANS_KEPT)(self._prepared)

    def defence_names(self) -> list[str]:
        return [", ".join(map(name_of, listed(each))) for each in self.defences]

    def model(self, settings: Settings) -> Model:
        if (number := settings.defence) is None:
            return self.bare
        if number not in self._defended:
            defence, language = entry(self.defences, number), self._options["language"]
            self._defended[number] = defend(self.bare, defence, language=language)
            self._stack.enter_context(self._defended[number].cached())
        return self._defended[number]

    def options(self, settings: Settings) -> ServeOptions:
        """Those of the command, with what was chosen on the page."""
        changes: dict[str, object] = {"defence": None}
        if settings.defence is not None:
            changes["defence"] = entry(self.defences, settings.defence)
        if settings.edits:
            changes |= dict.fromkeys(REPLACED_BY_A_CHOICE.split())
            changes |= entry(list(EDITS.values()), settings.edits - 1)
        if settings.target:
            changes |= dict.fromkeys(declared_in(GoalOptions)) | {"target": settings.target}
        changes |= settings.model_dump(include={"effort", "max_edits"}, exclude_none=True)
        return picked(ServeOptions, {**self._options, **changes})

    def _prepared(self, settings: Settings) -> Prepared:
        return prepare_plan(self.options(settings), self.model(settings), self._options["device"])

    def _aliases(self) -> dict[str, str]:
        """A template without {text} reads the text under the name of its first column."""
        names = self.bare.prompt.names if self.bare.prompt else [MAIN_FIELD]
        return {} if MAIN_FIELD in names else dict.fromkeys(names[:1], MAIN_FIELD)

    def example(self, row: Row) -> Example:
        aliases = self._aliases()
        if self.bare.prompt and aliases:
            # A row from a file shows which column its text is, by lacking it.
            lacking = [name for name in self.bare.prompt.names if name not in row.columns]
            aliases = dict(zip(lacking, (MAIN_FIELD, PAIR_FIELD), strict=False))
        named = {name: getattr(row, field) for name, field in aliases.items()}
        return Example(0, row.text, row.pair or None, row.label, columns={**row.columns, **named})

    def row_of(self, source: Example | Result, columns: Mapping[str, Any]) -> dict[str, Any]:
        """As the page holds it. A column that only repeats the text would not follow the typing."""
        text, pair = source.text, source.pair
        label = source.label if self.bare.task.goal_follows_the_label else None
        own = {n: v for n, v in columns.items() if v is not None and v not in (text, pair)}
        return {"text": text, "pair": pair, "columns": own, "label": label}

    def empty_row(self) -> dict[str, Any]:
        """With a box for each column that the model needs."""
        names = self.bare.prompt.names if self.bare.prompt else []
        supplied = {MAIN_FIELD, PAIR_FIELD, "choices", *self._aliases()}
        columns: dict[str, Any] = {name: "" for name in names if name not in supplied}
        columns |= {name: [] for name in ("choices", "candidates") if name in self.columns}
        return self.row_of(Example(0, ""), {}) | {"columns": columns}


def row_after(row: Row, edited: Input) -> dict[str, Any] | None:
    """None if the edit is of the template, which is no part of a row."""
    if TEMPLATE_FIELD in (others := other_fields(edited)):
        return None
    return {**texts_of(edited), "columns": row.columns | others, "label": row.label}
