"""Declare what the page may ask for, and load its models and the rows to start from.

A model, a defence or a kind of edit is only picked from a list, so a request names no file.
"""

import hashlib
import heapq
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, NonNegativeInt

from seqfool.commands.attack.alphabet import with_default_alphabet
from seqfool.core.capabilities import Outputs, Runtime
from seqfool.core.conversation import MESSAGES, with_texts
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Input, is_of_the_prompt
from seqfool.core.model import Model, columns_of
from seqfool.core.parts import REFERENCE, name_of
from seqfool.core.result import Result, edited_input, other_fields, texts_of
from seqfool.data.languages import language_from
from seqfool.data.spool import Inputs
from seqfool.defences.pipeline import defend
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.edits.rewrite_kinds import REWRITE_KINDS
from seqfool.edits.variations import VARIATIONS
from seqfool.options.config import read_config
from seqfool.options.declaring import chosen, declared_in, listed, picked
from seqfool.options.editing import WORDNET
from seqfool.options.shared import Defences, EditCount, Effort, GoalOptions, SearchOptions
from seqfool.reporting.marks import visible
from seqfool.reporting.wording import status_word
from seqfool.runs.loading import load_bare, output_type_of, spool_texts
from seqfool.runs.planning import Prepared, prepare_plan
from seqfool.runs.run import Run, load_run
from seqfool.web import ServeOptions

Item = TypeVar("Item")

BUNDLED = {"ptb-lstm": "no it was n't", "spell-lstm": "We walked along the rivver at nihgt."}
DEFENCES = ("context", "guard", "guard,context", "dictionary", "unicode")
EDITS = {
    "Any character": SearchOptions(unit="char", alphabet="letters"),
    "Typos that make non-words": SearchOptions(unit="char", non_word=True),
    "Human typos": SearchOptions(unit="char", alphabet="human"),
    "Neighbouring keys": SearchOptions(unit="char", alphabet="keyboard"),
    "Look-alike letters": SearchOptions(unit="char", alphabet="homoglyph"),
    "Everyday variations": SearchOptions(edits=",".join(VARIATIONS)),
    "Synonyms": SearchOptions(synonyms=WORDNET),
}
REWRITE_TITLES = {
    "option_order": "The order of the options",
    "example_order": "The order of the examples",
    "format": "The format of the prompt",
    "names": "People's names",
    "numbers": "Numbers in another form",
    "distractor": "An unrelated sentence",
    "courtesy": "Greetings and thanks",
    "speech": "Dictated speech",
}
REPLACED_BY_A_CHOICE = "unit edits alphabet synonyms neighbours vocabulary masked_lm non_word"
ONLY_FOR_TYPOS = "position within_words keep_ends one_per_word"
PLANS_KEPT, MOST_ROWS, MOST_LABELS = 16, 1000, 100
LONGEST_TEXT = 5000
MOST_RESULTS = 500

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Row(Strict):
    text: Text
    pair: Text | None = None
    columns: dict[str, JsonValue] = {}
    label: Any = None
    """A row has one only where the goal is about it, as it is about a query's document."""


class Settings(Strict):
    """The numbers are places in lists, whose first entry is what the command was given."""

    model: NonNegativeInt = 0
    defence: NonNegativeInt | None = None
    edits: NonNegativeInt = 0
    effort: Effort | None = None
    max_edits: EditCount | None = None
    target: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    field: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class RowRequest(Strict):
    row: Row
    settings: Settings = Settings()


class SpanRequest(RowRequest):
    field: str
    start: NonNegativeInt
    end: NonNegativeInt


class SaveRequest(Strict):
    keys: Annotated[list[str], Field(min_length=1, max_length=MOST_RESULTS)]


class CaseRequest(Strict):
    key: str


class ExperimentRequest(Strict):
    text: Annotated[str, Field(max_length=200)]
    offset: NonNegativeInt | None = None
    """Without an offset, the lesson looks for a place where the attack works."""


def entry(items: Sequence[Item], index: int) -> Item:
    if index >= len(items):
        raise InputError("The page asked for a choice that is not offered. Load it again.")
    return items[index]


class ServedModel:
    """Hold a model, and the defended models and search plans that are made for it."""

    def __init__(
        self, given: Any, options: ServeOptions, columns: Collection[str], stack: ExitStack
    ) -> None:
        """Load the model. Its caches last until the server closes `stack`."""
        self.given, self._options, self._columns, self._stack = given, options, columns, stack
        self.bare = load_bare(given, options, options["device"], columns)
        stack.enter_context(Runtime.of(self.bare).cached())
        self._template_names = _names_read(self.bare)
        self._defences: list[Defences] = [options["defence"]] if options["defence"] else []
        self._defences += [each for each in DEFENCES if [each] != listed(options["defence"])]
        language = language_from(options["language"])
        self._edits = EDITS | {
            REWRITE_TITLES.get(name, name.capitalize()): SearchOptions(edits=name)
            for name, make in REWRITE_KINDS.items()
            if not make(picked(SearchOptions, {})).objection(self.bare, language)
        }
        self._defended = cache(self._defend)
        self.prepared = lru_cache(PLANS_KEPT)(self._prepared)

    def model(self, settings: Settings) -> Model:
        return self.bare if settings.defence is None else self._defended(settings.defence)

    def _defend(self, number: int) -> Model:
        model = defend(self.bare, entry(self._defences, number), language=self._options["language"])
        self._stack.enter_context(Runtime.of(model).cached())
        return model

    def options(self, settings: Settings) -> ServeOptions:
        """Return the command's options, changed by what was chosen on the page."""
        changes: dict[str, object] = {"defence": None}
        if settings.defence is not None:
            changes["defence"] = entry(self._defences, settings.defence)
        if settings.edits:
            title, choice = entry(list(self._edits.items()), settings.edits - 1)
            changes |= dict.fromkeys(REPLACED_BY_A_CHOICE.split())
            changes |= dict.fromkeys([] if title in EDITS else ONLY_FOR_TYPOS.split())
            changes |= choice
        if settings.target:
            changes |= dict.fromkeys(declared_in(GoalOptions)) | {"target": settings.target}
        changes |= settings.model_dump(include={"effort", "max_edits", "field"}, exclude_none=True)
        return picked(ServeOptions, {**self._options, **changes})

    def prepared_for(self, settings: Settings, example: Example) -> Prepared:
        """Return the plan of `attack`, which makes human typos only in a language that it knows."""
        rules = (usual := self.prepared(settings)).plan.rules
        is_foreign = foreign_text_warning([example], 1, rules.language, rules.field)
        return self.prepared(settings, is_foreign=True) if is_foreign else usual

    def _prepared(self, settings: Settings, is_foreign: bool = False) -> Prepared:
        model = self.model(settings)
        plan, fingerprints = prepare_plan(self.options(settings), model, self._options["device"])
        return Prepared(plan if is_foreign else with_default_alphabet(plan, model), fingerprints)

    def example(self, row: Row) -> Example:
        named = {}
        if MAIN_FIELD not in self._template_names:
            # Such a template reads the text and the pair under the names that the row lacks.
            lacking = [name for name in self._template_names if name not in row.columns]
            named = dict(zip(lacking, (row.text, row.pair), strict=False))
        columns = with_texts({**row.columns, **named}, row.text)
        return Example(0, row.text, row.pair or None, row.label, columns=columns)

    def describe_row(self, source: Example | Result, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Describe a row for the page, without columns that repeat its text and would go stale."""
        text, pair = source.text, source.pair
        label = source.label if self.bare.task.goal_follows_the_label else None
        own = {n: v for n, v in columns.items() if v is not None and v not in (text, pair)}
        row = {"text": text, "pair": pair, "columns": own, "label": label}
        return {"id": source.id, "shown": visible(text), "row": row}

    def _first_row(self) -> dict[str, Any]:
        """Return a row with an empty box for each column that the model needs."""
        names = self._template_names
        supplied = {MAIN_FIELD, PAIR_FIELD, "choices", *([] if MAIN_FIELD in names else names[:1])}
        columns: dict[str, Any] = {name: "" for name in names if name not in supplied}
        columns |= {name: [] for name in ("choices", "candidates") if name in self._columns}
        return Row(text=BUNDLED.get(self.bare.name, ""), columns=columns).model_dump()

    def describe(self, number: int, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Return what the page shows and offers for this model, which is `number` in its list."""
        model, is_defended = self.bare, bool(self._options["defence"])
        plan = self.prepared(Settings(model=number, defence=0 if is_defended else None)).plan
        uses_a_pair = PAIR_FIELD in self._template_names
        return {
            "name": visible(model.name),
            "output_type": visible(f"The output is read as {output_type_of(model)}."),
            "labels": list(Outputs.of(model).labels[:MOST_LABELS]) if model.task.has_labels else [],
            "edits": [visible(f"Default: {plan.rules.describe()}"), *self._edits],
            "defences": [visible(", ".join(map(name_of, listed(d)))) for d in self._defences],
            "defended": is_defended,
            "effort": plan.options["effort"],
            "takes_a_pair": model.takes_pairs or uses_a_pair,
            "takes_turns": bool(model.use.request and MESSAGES in model.use.request.names),
            "needs_a_pair": uses_a_pair or PAIR_FIELD in self._columns,
            "row": rows[0]["row"] if rows else self._first_row(),
        }


def row_after(row: Row, edited: Input) -> dict[str, Any] | None:
    """Return the edited row, or None if the edit is in the template, which is no part of a row."""
    if any(map(is_of_the_prompt, others := other_fields(edited))):
        return None
    columns = with_texts(row.columns, edited.text, others)
    return {**texts_of(edited), "columns": columns, "label": row.label}


def _names_read(model: Model) -> list[str]:
    """Return the names that the model's template or request needs a row to fill."""
    if (request := model.use.request) and request.given is not None:
        has_the_text = not {MAIN_FIELD, MESSAGES}.isdisjoint(request.names)
        return [*[MAIN_FIELD] * has_the_text, *request.needed]
    return model.use.prompt.names if model.use.prompt else [MAIN_FIELD]


def set_up(
    model: Any, inputs: Inputs | None, options: ServeOptions, stack: ExitStack
) -> tuple[list[ServedModel], dict[str, Any]]:
    """Load the models, and return them with all that the page needs in order to start."""
    is_reranker = options["task"] == "ranking" and options["corpus"] is None
    run, examples, columns = None, None, frozenset(["candidates"] if is_reranker else [])
    if options["run"] is not None:
        run = load_run(options["run"])
        if inputs is not None:
            raise InputError("--run brings its own rows. Leave out the TEXT or --input.")
        given = chosen(ServeOptions, options)
        stored = read_config(options["run"], declared_in(ServeOptions), given)
        model, options = model or _model_of(run), picked(ServeOptions, {**options, **stored})
        if run:
            columns = frozenset([*run[0].columns, *([PAIR_FIELD] if run[0].pair else [])])
    elif inputs is not None:
        examples = spool_texts(inputs, options)
        columns = examples.columns
    givens = list(BUNDLED) if model is None else [model]
    models = [ServedModel(each, options, columns, stack) for each in givens]
    rows, total = (list(_saved_rows(models[0], run)), len(run)) if run else ([], 0)
    if examples:
        examples.fit_to(models[0].bare)
        usable = islice((each for each in examples if not each.problem and _fits(each)), MOST_ROWS)
        rows = [models[0].describe_row(each, columns_of(models[0].bare, each)) for each in usable]
        total = examples.rows
    described = [each.describe(number, rows) for number, each in enumerate(models)]
    # An open tab outlives the server, and must know if the next one offers something else.
    offered = json.dumps([{**each, "row": None} for each in described])
    key = hashlib.sha256(offered.encode()).hexdigest()
    rows = rows if total > 1 or run else []
    return models, {"models": described, "rows": rows, "of": total, "key": key}


def _model_of(run: Run) -> str:
    name = run.description["model"]["name"].partition(" behind ")[0]
    # Any other name may be that of a function or a class, and must not be looked up on the Hub.
    is_on_the_hub = "/" in name and not REFERENCE.match(name.partition("@")[0])
    if not (name in BUNDLED or os.path.isdir(name) or is_on_the_hub):
        raise InputError(f"The run does not say where its model, {name}, is. Give it as MODEL.")
    return name


def _fits(row: Example | Result) -> bool:
    return max(len(row.text), len(row.pair or "")) <= LONGEST_TEXT


def _saved_rows(served: ServedModel, run: Run) -> Iterator[dict[str, Any]]:
    """Yield the rows of a run, with the broken ones first."""
    usable = (each for each in run if not each.error and _fits(each))
    for result in heapq.nsmallest(MOST_ROWS, usable, key=lambda each: not each.edits):
        item = served.describe_row(result, result.columns)
        broken = row_after(Row(**item["row"]), edited_input(result)) if result.edits else None
        yield item | {"status": status_word(result.status), "broken": broken}
