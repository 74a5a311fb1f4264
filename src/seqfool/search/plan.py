"""A plan turns the options of a search into its parts: a method, a goal and the edit rules.

The tables here register the built-in methods, kinds of edit and constraints.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

from seqfool.core.capabilities import ModelVocabulary
from seqfool.core.edits import (
    BASIC_KINDS,
    Constraint,
    EditKind,
    FieldConstraint,
    FunctionConstraint,
    RewriteKind,
)
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.goal import Goal
from seqfool.core.language import Language
from seqfool.core.model import Model, gradients_of
from seqfool.core.parts import Registry, name_of
from seqfool.data.languages import language_from, settled
from seqfool.edits import constraints
from seqfool.edits.characters import ALPHABETS, alphabet_in, character_kinds
from seqfool.edits.rewording import CheckedSynonyms, usual_wordnet
from seqfool.edits.rewrite_kinds import REWRITE_KINDS
from seqfool.edits.space import EditRules
from seqfool.edits.synonyms import synonyms_from
from seqfool.edits.variations import VARIATIONS
from seqfool.edits.words import NearestWords, word_kinds
from seqfool.options.declaring import flag, listed, require_choice, strings_in
from seqfool.options.editing import WORDNET, WORDNET_CHECKED
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.shared import SearchOptions
from seqfool.search.methods.baselines import Charmer, Exhaustive, Pwws, RandomEdits
from seqfool.search.methods.greedy import DeepFool, DeepFoolTop5, Fgsm, FgsmSign, HotFlip
from seqfool.search.methods.guided import Guided
from seqfool.search.protocol import Method
from seqfool.tasks.registry import goal_from

BUILT_IN_METHODS: dict[str, type[Method]] = {
    "guided": Guided,
    "fgsm": Fgsm,
    "fgsm-sign": FgsmSign,
    "deepfool": DeepFool,
    "deepfool-top5": DeepFoolTop5,
    "hotflip": HotFlip,
    "charmer": Charmer,
    "pwws": Pwws,
    "random": RandomEdits,
    "exhaustive": Exhaustive,
}
BUILT_IN_KINDS: dict[str, EditKind | None] = {
    **dict.fromkeys(BASIC_KINDS),
    **VARIATIONS,
    **dict.fromkeys(REWRITE_KINDS),
}
"""The basic kinds and the rewrites are None here, since they are made for the options."""
BUILT_IN_CONSTRAINTS: dict[str, Callable[[SearchOptions], FieldConstraint]] = {
    "protect": lambda options: constraints.Protect(strings_in(options["protect"])),
    "protect_pattern": lambda options: constraints.ProtectPattern(
        strings_in(options["protect_pattern"])
    ),
    "keep_stop_words": lambda _: constraints.KeepStopWords(),
    "within_words": lambda _: constraints.WithinWords(),
    "keep_ends": lambda _: constraints.KeepEnds(),
    "one_per_word": lambda _: constraints.OnePerWord(),
    "keep_negations": lambda _: constraints.KeepNegations(),
    "non_word": lambda options: constraints.NonWord(
        frozenset(strings_in(options["word_list"])) or None
    ),
}
"""A constraint applies if the option of that name is set."""

METHODS = Registry(
    "method",
    "methods",
    BUILT_IN_METHODS,
    "For a recipe of TextAttack, see the manual's page on TextAttack.",
)
EDIT_KINDS = Registry("kind of edit", "edits", BUILT_IN_KINDS)
CONSTRAINTS = Registry("constraint", "constraints")
FOR_ANY_UNIT = [name for name, method in BUILT_IN_METHODS.items() if not method.needs_words]
"""These methods can be compared on any run, since they edit characters as well as words."""

DEFAULT_MAX_EDITS = {"char": 10, "word": 3}
DEFAULT_MAX_SYNONYMS = 10
"""A synonym moves a model far less than a word of any meaning does."""
DEFAULT_MAX_REWRITES = 3
_CHARACTER_OPTIONS = ("non_word", "within_words", "keep_ends")
_WORD_OPTIONS = ("neighbours", "vocabulary", "masked_lm")


@dataclass(frozen=True)
class Plan:
    """A plan holds all that decides a search's results, but for the model and the rows."""

    given: SearchOptions
    options: SearchOptions
    """These options have the defaults for this model and method filled in."""
    name: str
    """Results carry this name as their `method`."""
    method: Method
    goal: Goal
    rules: EditRules
    max_edits: int

    def changed(self, model: Model, **changes: Unpack[SearchOptions]) -> "Plan":
        """Return the plan for other options. It has none of the parts that need another model."""
        return make_plan(self.given | changes, model)

    @property
    def samples(self) -> int:
        """Return how many replies are drawn for an input, or 0 if the model does not sample."""
        return self.options["samples"] or 0

    def sampled(self, samples: int) -> "Plan":
        own = SearchOptions(samples=samples)
        return replace(self, given=self.given | own, options=self.options | own)

    def for_a_gate(self, model: Model) -> "Plan":
        """Return the plan whose judge, if it has one, counts every unsure pair as broken."""
        if self.goal.judge is None:
            return self
        strict = SearchOptions(strict_judge=True)
        given, options = self.given | strict, self.options | strict
        return replace(self, given=given, options=options, goal=goal_from(options, model))

    def target_of(self, example: Example) -> str | None:
        """Return a row's target. The options win over the row's own."""
        if self.options["target"] is not None:
            return str(self.options["target"])
        return None if self.options["goal"] else example.target

    def goal_for(self, model: Model, example: Example) -> Goal:
        target = self.target_of(example)
        if target is None or self.options["target"] is not None:
            return self.goal
        return goal_from(self.options | without_a_judge() | {"target": target}, model)


def without_a_judge() -> SearchOptions:
    return SearchOptions(reply_judge=None, reply_judge_url=None, strict_judge=False)


def make_plan(given: SearchOptions, model: Model) -> Plan:
    """Fill in every default, and refuse options that do not fit each other or the model."""
    method = _method(given, model)
    given = given | {"language": settled(given["language"])}
    options = given.copy()
    require_choice("alphabet", given["alphabet"] or "letters", ALPHABETS)
    alphabet = ALPHABETS[given["alphabet"] or "letters"]
    # The built-in kinds come in their fixed order, and then the user's own.
    asked = [] if given["edits"] is None else listed(given["edits"]) or [""]
    own = [each for each in asked if not EDIT_KINDS.is_built_in(each)]
    edits = [name for name in BUILT_IN_KINDS if name in asked] + own
    other_kinds = [kind_from(each, given) for each in edits if each not in BASIC_KINDS]
    has_rewrites = any(isinstance(kind, RewriteKind) for kind in other_kinds)
    if has_rewrites:
        _check_rewrites(given, method, other_kinds, len(edits))

    if method.needs_words:
        if given["unit"] == "char":
            raise InputError(f"{method.name} replaces whole words. Leave out --unit char.")
        if "substitute" in (edits or BASIC_KINDS) and not _set(given, "synonyms", *_WORD_OPTIONS):
            options["synonyms"] = WORDNET
    needs_words = method.needs_words or _set(options, "synonyms", "masked_lm")
    needed = (kind.needs_unit for kind in other_kinds if kind.needs_unit)
    usual_unit = "word" if needs_words else next(needed, ModelVocabulary.of(model).default_unit)
    options["unit"] = unit = given["unit"] or usual_unit
    options["edits"] = edits or list(alphabet.default_kinds if unit == "char" else ["substitute"])
    if given["non_word"] is None:
        are_typos = unit == "char" and all(kind.makes_typos for kind in other_kinds)
        options["non_word"] = model.task.copies_its_input and are_typos
    if alphabet.one_per_word:
        options["one_per_word"] = True
    is_natural = _set(given, "masked_lm", "min_similarity", "max_perplexity_ratio")
    if is_natural and given["keep_negations"] is None:
        options["keep_negations"] = True
    usual_max_edits = DEFAULT_MAX_SYNONYMS if options["synonyms"] else DEFAULT_MAX_EDITS[unit]
    usual_max_edits = DEFAULT_MAX_REWRITES if has_rewrites else usual_max_edits
    max_edits = given["max_edits"] or method.default_max_edits or usual_max_edits
    options["max_edits"] = max_edits
    options["max_queries"] = given["max_queries"] or method.default_max_queries

    language = language_from(options["language"])
    _check_fit(options, language, other_kinds)
    if options["synonyms"] == WORDNET and language.code == "en":
        options["synonyms"] = usual_wordnet()
        given["synonyms"] = given["synonyms"] and options["synonyms"]  # Workers get the same set.
    rules = _rules(options, unit, model, language, other_kinds)
    goal = goal_from(options, model)
    return Plan(given, options, name_of(given["method"]), method, goal, rules, max_edits)


def kind_from(given: object, options: RewriteOptions) -> EditKind:
    """Return the kind of edit that a name or an object stands for, unless it is a basic one."""
    if not EDIT_KINDS.is_built_in(given):
        return EDIT_KINDS.part(given, EditKind)
    return BUILT_IN_KINDS[str(given)] or REWRITE_KINDS[str(given)](options)


def _check_rewrites(
    given: SearchOptions, method: Method, kinds: list[EditKind], asked: int
) -> None:
    names = [kind.name for kind in kinds if isinstance(kind, RewriteKind)]
    if not method.takes_rewrites:
        raise InputError(
            f"{method.name} edits one place at a time, and {names[0]} rewrites the row. Use "
            "--method guided, random or exhaustive."
        )
    unfit = ["position"] * (given["position"] is not None)
    if len(names) == asked:
        unfit += _set(given, *_CHARACTER_OPTIONS, *_WORD_OPTIONS, "one_per_word", "alphabet")
    for name in unfit:
        if given.get(name) != "letters":
            raise InputError(f"{flag(name)} does not apply to --edits {names[0]}. Leave it out.")


def _set(options: SearchOptions, *names: str) -> list[str]:
    """Return those of `names` whose options are set."""
    return [name for name in names if options.get(name)]


def _method(options: SearchOptions, model: Model) -> Method:
    if METHODS.is_built_in(options["method"]):
        built_in = BUILT_IN_METHODS[str(options["method"])]
        method = built_in(**{name: options.get(name) for name in built_in.option_names})
    else:
        method = METHODS.part(options["method"], Method)
    if options["epsilon"] and "epsilon" not in method.option_names:
        raise InputError(
            "--epsilon is the step of fgsm, fgsm-sign and deepfool-top5. Choose one with --method."
        )
    if method.needs_gradients and gradients_of(model) is None:
        raise InputError(
            f"{method.name} needs gradients, and {model.name} is a black box. "
            "Use --method guided, or charmer, random or exhaustive."
        )
    return method


def _check_fit(options: SearchOptions, language: Language, other_kinds: list[EditKind]) -> None:
    if options["synonyms"]:
        if options["unit"] != "word":
            raise InputError("--synonyms replaces whole words. Leave out --unit char.")
        if "substitute" not in listed(options["edits"]):
            raise InputError("--synonyms gives the words of substitute. Add that to --edits.")
        if _set(options, *_WORD_OPTIONS):
            raise InputError(
                "--synonyms chooses the words. Leave out --vocabulary, --neighbours and "
                "--masked-lm."
            )
    needs: dict[str, str | None] = {
        **{flag(name): "char" for name in _set(options, *_CHARACTER_OPTIONS)},
        "--alphabet": None if options["alphabet"] in (None, "letters") else "char",
        **{f"--edits {kind.name}": kind.needs_unit for kind in other_kinds},
        **{flag(name): "word" for name in _set(options, *_WORD_OPTIONS)},
    }
    for what, unit in needs.items():
        if unit and unit != options["unit"]:
            if options["synonyms"]:
                raise InputError(f"{what} is for char edits, and synonyms are words. Leave it out.")
            raise InputError(f"{what} is for {unit} edits. Add --unit {unit}.")
    if options["masked_lm"] and options["vocabulary"]:
        raise InputError("--masked-lm and --vocabulary both choose the words. Give one.")
    if options["keep_stop_words"] and not language.stop_words():
        raise InputError(f"--keep-stop-words needs stop_words, and {language.name} lists none.")


def _rules(
    options: SearchOptions, unit: str, model: Model, language: Language, other_kinds: list[EditKind]
) -> EditRules:
    given = strings_in(options["vocabulary"])
    words = given or ModelVocabulary.of(model).words or language.common_words()
    if unit == "word":
        source = "the words of --vocabulary" if given else "the default vocabulary"
        basic = word_kinds(words, source)
    else:
        basic = list(character_kinds(alphabet_in(language, options["alphabet"] or "letters")))
    if options["synonyms"]:
        table = synonyms_from(options["synonyms"], language)
        basic[BASIC_KINDS.index("substitute")] = table
    kinds = [kind for kind in basic if kind.name in listed(options["edits"])] + other_kinds

    limits: list[Constraint | FieldConstraint] = [
        BUILT_IN_CONSTRAINTS[name](options) for name in _set(options, *BUILT_IN_CONSTRAINTS)
    ]
    if model.task.keeps_digits if options["keep_digits"] is None else options["keep_digits"]:
        limits.append(constraints.KeepDigits())
    for own in listed(options["constraints"]):
        limits.append(CONSTRAINTS.part(own, Constraint, FunctionConstraint))
    limits += [constraint for kind in other_kinds for constraint in kind.constraints()]
    if options["synonyms"] == WORDNET_CHECKED:
        limits.append(CheckedSynonyms("synonym", table))
    word_source = None
    if options["neighbours"] and not options["masked_lm"]:
        gradients = gradients_of(model)
        if gradients is None:
            raise InputError(
                f"--neighbours needs embeddings, and {model.name} is a black box. "
                "Give the allowed words with --vocabulary."
            )
        word_source = NearestWords(gradients, words, options["neighbours"])
    field = options["field"] or model.use.default_field
    return EditRules(unit, kinds, limits, word_source, options["position"], field, language)
