"""Which edits are allowed, for any row, and the table from options to those parts."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqfool.core.edits import Constraint, EditKind, FieldConstraint, FunctionConstraint
from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.model import Model
from seqfool.core.parts import Registry
from seqfool.edits import constraints
from seqfool.edits.characters import KINDS, character_kinds
from seqfool.edits.languages.alphabets import alphabet_in
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.synonyms import synonyms_from
from seqfool.edits.variations import VARIATIONS
from seqfool.edits.words import NearestWords, Vocabulary, WordSource, word_kinds
from seqfool.options.declaring import listed, strings_in
from seqfool.options.shared import SearchOptions

EDIT_KINDS = Registry("kind of edit", "edits", (*KINDS, *VARIATIONS))
CONSTRAINTS = Registry("constraint", "constraints")


@dataclass(frozen=True)
class EditRules:
    unit: str
    """What `position` counts: char or word."""
    kinds: Sequence[EditKind]
    constraints: Sequence[Constraint | FieldConstraint] = ()
    word_source: WordSource | None = None
    position: int | None = None
    field: str | None = None
    language: Language = ENGLISH

    def describe(self) -> str:
        """Such as "character edits that do not overlap (delete, swap), where ..."."""
        unit = "word" if self.unit == "word" else "character"
        phrase = f"{unit} edits that do not overlap ({', '.join(k.describe() for k in self.kinds)})"
        if self.language is not ENGLISH:
            phrase += f" in {self.language.name} text"
        if sources := dict.fromkeys(filter(None, (kind.puts_in() for kind in self.kinds))):
            phrase += f", putting in {' or '.join(sources)}"
        conditions = [part.describe() for part in (self.word_source, *self.constraints) if part]
        if self.field:
            conditions.append(f"only one field is edited (--field {self.field})")
        if self.position is not None:
            conditions.append(f"only one {unit} is edited (--position {self.position})")
        return f"{phrase}, where {' and '.join(conditions)}" if conditions else phrase


def rules_from(options: SearchOptions, model: Model, language: Language = ENGLISH) -> EditRules:
    """`options` have their defaults for this model filled in."""
    unit = options["unit"] or model.default_unit
    _check_synonyms(options)
    _check_unit(options)
    if options["keep_stop_words"] and not language.stop_words():
        raise InputError(f"--keep-stop-words needs stop_words, and {language.name} lists none.")
    vocabulary = _vocabulary(options, model, language)
    alphabet = alphabet_in(language, options["alphabet"] or "letters")
    of_characters = alphabet.own_kinds or character_kinds(alphabet)
    built_in = word_kinds(vocabulary) if unit == "word" else of_characters
    asked = listed(options["edits"])
    kinds = [kind for kind in (*built_in, *VARIATIONS.values()) if kind.name in asked]
    if options["synonyms"]:
        synonyms = synonyms_from(options["synonyms"], language)
        kinds = [synonyms if kind.name == synonyms.name else kind for kind in kinds]
    kinds += [EDIT_KINDS.part(each, EditKind) for each in asked if not EDIT_KINDS.is_built_in(each)]
    return EditRules(
        unit,
        kinds,
        _constraints(options),
        _nearest_words(options, model, vocabulary),
        options["position"],
        options["field"] or model.default_field,
        language,
    )


def _vocabulary(options: SearchOptions, model: Model, language: Language) -> Vocabulary:
    if words := strings_in(options["vocabulary"]):
        return Vocabulary(words, "the words of --vocabulary")
    return Vocabulary(model.words or language.common_words(), "the default vocabulary")


def _nearest_words(
    options: SearchOptions, model: Model, vocabulary: Vocabulary
) -> WordSource | None:
    if not options["neighbours"] or options["masked_lm"]:
        return None
    if model.gradients is None:
        raise InputError(
            f"--neighbours needs embeddings, and {model.name} is a black box. "
            "Give the allowed words with --vocabulary."
        )
    return NearestWords(model.gradients, vocabulary.words, options["neighbours"])


def _constraints(options: SearchOptions) -> list[Constraint | FieldConstraint]:
    found: list[Constraint | FieldConstraint] = []
    if options["protect"]:
        found.append(constraints.Protect(strings_in(options["protect"])))
    if options["protect_pattern"]:
        found.append(constraints.ProtectPattern(strings_in(options["protect_pattern"])))
    if options["keep_stop_words"]:
        found.append(constraints.KeepStopWords())
    if options["within_words"]:
        found.append(constraints.WithinWords())
    if options["keep_ends"]:
        found.append(constraints.KeepEnds())
    if options["one_per_word"]:
        found.append(constraints.OnePerWord())
    if options["keep_negations"]:
        found.append(constraints.KeepNegations())
    if options["non_word"]:
        found.append(constraints.NonWord(frozenset(strings_in(options["word_list"])) or None))
    for each in listed(options["constraints"]):
        found.append(CONSTRAINTS.part(each, Constraint, FunctionConstraint))
    return found


def _check_synonyms(options: SearchOptions) -> None:
    if not options["synonyms"]:
        return
    if options["unit"] != "word":
        raise InputError("--synonyms replaces whole words. Leave out --unit char.")
    if "substitute" not in listed(options["edits"]):
        raise InputError("--synonyms gives the words of substitute. Add that to --edits.")
    if options["vocabulary"] or options["neighbours"] or options["masked_lm"]:
        raise InputError(
            "--synonyms chooses the words. Leave out --vocabulary, --neighbours and --masked-lm."
        )


def _check_unit(options: SearchOptions) -> None:
    is_by_word = options["unit"] == "word"
    for_characters = {
        "--non-word": options["non_word"],
        "--within-words": options["within_words"],
        "--keep-ends": options["keep_ends"],
        "--alphabet": options["alphabet"] not in (None, "letters"),
        **{f"--edits {name}": name in listed(options["edits"]) for name in VARIATIONS},
    }
    for_words = {
        "--neighbours": options["neighbours"],
        "--vocabulary": options["vocabulary"],
        "--masked-lm": options["masked_lm"],
    }
    unit, misplaced = ("char", for_characters) if is_by_word else ("word", for_words)
    for flag, is_given in misplaced.items():
        if is_given and options["synonyms"]:
            raise InputError(f"{flag} is for char edits, and synonyms are words. Leave it out.")
        if is_given:
            raise InputError(f"{flag} is for {unit} edits. Add --unit {unit}.")
    if options["masked_lm"] and options["vocabulary"]:
        raise InputError("--masked-lm and --vocabulary both choose the words. Give one.")
