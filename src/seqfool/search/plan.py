"""From a search's options to its parts."""

from dataclasses import dataclass
from typing import Unpack

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Goal
from seqfool.core.model import Model
from seqfool.core.parts import name_of
from seqfool.data.languages import language_from, settled
from seqfool.edits.characters import ALPHABETS, KINDS
from seqfool.edits.rules import EDIT_KINDS, EditRules, rules_from
from seqfool.edits.variations import VARIATIONS
from seqfool.options.declaring import listed, require_choice
from seqfool.options.shared import WORDNET, SearchOptions, Thesaurus
from seqfool.search.methods import method_from
from seqfool.search.protocol import Method
from seqfool.tasks.registry import goal_from

DEFAULT_MAX_EDITS = {"char": 10, "word": 3}
DEFAULT_MAX_SYNONYMS = 10
"""A synonym moves a model far less than a word of any meaning does."""


@dataclass(frozen=True)
class Plan:
    """Everything but the model and the rows that decides a search's results."""

    given: SearchOptions
    options: SearchOptions
    """The same, with the defaults for this model and method filled in."""
    name: str
    """The `method` of its results."""
    method: Method
    goal: Goal
    rules: EditRules
    max_edits: int

    def changed(self, model: Model, **changes: Unpack[SearchOptions]) -> "Plan":
        """The plan for other options. It has none of the parts that need another model."""
        return make_plan(self.given | changes, model)

    def target_of(self, example: Example) -> str | None:
        """The options win over a row's own target."""
        if self.options["target"] is not None:
            return str(self.options["target"])
        return None if self.options["goal"] else example.target

    def goal_for(self, model: Model, example: Example) -> Goal:
        target = self.target_of(example)
        if target is None or self.options["target"] is not None:
            return self.goal
        return goal_from(self.options | {"target": target}, model)


def make_plan(given: SearchOptions, model: Model) -> Plan:
    """Fill in every default, and refuse options that do not fit each other or the model."""
    method = method_from(given)
    if method.needs_gradients and model.gradients is None:
        raise InputError(
            f"{method.name} needs gradients, and {model.name} is a black box. "
            "Use --method guided, or charmer, random or exhaustive."
        )
    given = given | {"language": settled(given["language"])}
    options = given.copy()
    has_variations = any(name in listed(given["edits"]) for name in VARIATIONS)
    usual_unit = "char" if has_variations else model.default_unit
    if method.needs_words:
        options["synonyms"] = _synonyms_for(method, given)
    is_by_word = given["masked_lm"] or options["synonyms"] or method.needs_words
    options["unit"] = unit = given["unit"] or ("word" if is_by_word else usual_unit)
    options["edits"] = _kinds(given, unit)
    if given["non_word"] is None:
        options["non_word"] = model.task.copies_its_input and unit == "char" and not has_variations
    if ALPHABETS[given["alphabet"] or "letters"].one_per_word:
        options["one_per_word"] = True
    is_natural = given["masked_lm"] or given["min_similarity"] or given["max_perplexity_ratio"]
    if is_natural and given["keep_negations"] is None:
        options["keep_negations"] = True
    usual_max_edits = DEFAULT_MAX_SYNONYMS if options["synonyms"] else DEFAULT_MAX_EDITS[unit]
    max_edits = given["max_edits"] or method.default_max_edits or usual_max_edits
    options["max_edits"] = max_edits
    options["max_queries"] = given["max_queries"] or method.default_max_queries
    rules = rules_from(options, model, language_from(options["language"]))
    goal = goal_from(options, model)
    return Plan(given, options, name_of(given["method"]), method, goal, rules, max_edits)


def _synonyms_for(method: Method, given: SearchOptions) -> Thesaurus | None:
    """For a method that needs words: WordNet's, unless some option says what to put in."""
    if given["unit"] == "char":
        raise InputError(f"{method.name} replaces whole words. Leave out --unit char.")
    has_words = (
        given["synonyms"] or given["vocabulary"] or given["neighbours"] or given["masked_lm"]
    )
    substitutes = given["edits"] is None or "substitute" in listed(given["edits"])
    return WORDNET if substitutes and not has_words else given["synonyms"]


def _kinds(given: SearchOptions, unit: str) -> list[str]:
    """The built-in kinds in their fixed order, and then the user's own."""
    alphabet = given["alphabet"] or "letters"
    require_choice("alphabet", alphabet, ALPHABETS)
    if given["edits"] is None:
        return list(ALPHABETS[alphabet].default_kinds) if unit == "char" else ["substitute"]
    asked = listed(given["edits"]) or [""]
    own = [each for each in asked if not EDIT_KINDS.is_built_in(each)]
    return [kind for kind in (*KINDS, *VARIATIONS) if kind in asked] + own
