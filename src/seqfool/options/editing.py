"""These options say which edits are allowed."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from annotated_types import Interval, Predicate

from seqfool.core.parts import Part
from seqfool.options.answers import KeepDigits
from seqfool.options.declaring import (
    Count,
    NameOrPath,
    Option,
    Positive,
    Regex,
    section,
)
from seqfool.options.rewrites import RewriteOptions

Words = str | os.PathLike[str] | Sequence[str]
"""Words come from a file with one a line, or are given as they are."""
Thesaurus = str | os.PathLike[str] | Mapping[str, Sequence[str]]
"""A thesaurus is in WORDNETS, a file with a word and its substitutes on each line, or a table."""
_Constraint = str | Part | Callable[[str, str], bool]

UNITS = ("char", "word")
WORDNET, WORDNET_CHECKED, WORDNET_UNCHECKED = "wordnet", "wordnet-checked", "wordnet-unchecked"
WORDNETS = (WORDNET, WORDNET_CHECKED, WORDNET_UNCHECKED)
"""A plan turns the first into one of the others, and a run stores which."""
EDITS, CONSTRAINTS, NATURAL = "Edits", "Constraints", "Naturalness"
OwnConstraints = Annotated[
    _Constraint | Sequence[_Constraint] | None,
    Option(
        "Your own constraints: functions of the original and the edited text.",
        flags=("--constraints", "--constraint"),
        repeatable=True,
        may_name_code=True,
    ),
]
"""Each returns whether the edit is allowed. It is called for every edited field of every candidate,
so keep it quick. Name it as `package.module:name`, or by an entry point in `seqfool.constraints`.
"""
Unit = Annotated[
    Annotated[str, Predicate(UNITS.__contains__), "char or word"] | None,
    Option("char or word. Default: word for ptb-lstm, else char.", "UNIT", section=EDITS),
]
"""A character is what a reader sees as one, such as a letter with its accents or an emoji. Words
end at white space, or in scripts without spaces where ICU's dictionary ends them. A word edit
leaves the punctuation around the word in place. It can change the right answer, as `good` to `bad`
does, so read such breaks before you count them.
"""
Edits = Annotated[
    str | Part | Sequence[str | Part] | None,
    Option(
        "Any of substitute, insert, delete, swap, case, punctuation, quotes, accents, forms, "
        "spaces, contractions, ocr, confusables, option_order, example_order, format, "
        "names, numbers, distractor, courtesy, speech, "
        "homophones, paraphrase, synonym and your own, joined by commas. "
        "Default: the first four for characters, substitute for words.",
        "KINDS",
        may_name_code=True,
    ),
]
"""Kinds combine, as in `names,numbers,swap`. Edits apply to the original text and never overlap.
None touches the prefix, spells a special token or leaves the text blank. A row that allows no edit
is `untested`, never `robust`.

`substitute`, `insert`, `delete` and `swap` edit one `--unit`. The everyday variations are:

- `case`: a word in lower case, capitalised or in capitals.
- `punctuation`: a mark dropped or doubled, but not that of a number.
- `quotes`: a straight quote, hyphen or `...` to its typeset form, or back.
- `accents`: an accent stripped.
- `forms`: another Unicode form: composed, decomposed, full-width or a ligature.
- `spaces`: a space dropped, doubled, added or made unbreakable.
- `contractions`: `do not` to `don't`, or back.
- `ocr`: what a scanner misreads, such as `m` and `rn`.
- `confusables`: a look-alike from Unicode's table.

These say the same in another way, and the right answer follows the edit. They need the method
`guided`, `random` or `exhaustive`, and all but `example_order` and `format` need English:

- `option_order`: another order of the choices, tools or passages.
- `example_order`: another order of the few-shot examples.
- `format`: another convention throughout the prompt, or another layout of a JSON input.
- `names`: a person's given name becomes one of 48 others, throughout the row.
- `numbers`: a number, date or amount in another form, as `12` and `twelve`.
- `distractor`: an unrelated sentence before or after the text.
- `courtesy`: a greeting before the text, or thanks or a signature after it.
- `speech`: the text as dictation gives it, or with one "um".

These may change the meaning, so their breaks are marked for review. The last two need the `hf`
extra, and try only what passes `seqfool.same_meaning`:

- `homophones`: a word of the same sound, as `write` for `right`.
- `synonym`: a synonym that fits the sentence.
- `paraphrase`: a sentence in other words, from `--paraphraser` or `--paraphrases`.

Your own is a `seqfool.EditKind`, named as `package.module:name` or by an entry point in
`seqfool.edits`.
"""
Alphabet = Annotated[
    str | None,
    Option("letters, human, keyboard, ascii, homoglyph or invisible. attack's default is human."),
]
"""It says which characters an edit may put in.

- `human`: typos that people make, and that a reader sees through. A word gets at most one, keeps
  its first letter, and never becomes another real word. Short words, digits and spaces stay.
- `letters`: any letter of the language, and any character dropped or swapped.
- `keyboard`: a neighbouring key on the language's keyboard.
- `ascii`: any printable ASCII character.
- `homoglyph`: a look-alike from another script. It only substitutes, unless `--edits` says more.
- `invisible`: a character with no width. It only inserts, unless `--edits` says more.

`certify` and `harden` default to `letters`. So does `attack` with `--method exhaustive`, on the
bundled models and their kinds, on text that is plainly in another language, and with `--position`,
`--within-words`, `--keep-ends`, `--one-per-word`, `--word-list`, `--non-word` or `--no-non-word`.
"""
Synonyms = Annotated[Thesaurus | None, Option("Use synonyms, from wordnet or your file.", "TABLE")]
"""It implies `--unit word`, and is refused beside `--vocabulary`, `--neighbours` or `--masked-lm`.
A verdict covers only the set that it names. WordNet's table is bundled and English, and its breaks
are for review.

- `wordnet-checked`: its synonyms that pass `seqfool.same_meaning`, which needs the `hf` extra.
- `wordnet-unchecked`: all of them. It needs no model, and many of its breaks change the meaning.
- `wordnet`: the first if the check's models load, and else the second, with a warning.

Your file has a word and its substitutes on each line, parted by tabs, commas, semicolons or bars.
It may also be a table with the columns `word` and `synonyms`, or JSON or a dict such as `{"good":
["fine", "excellent"]}`. An entry goes one way, and is not inflected. A word in lower case matches
any capitals, and a substitute may be a phrase. Your own words are not checked.
"""
Position = Annotated[int | None, Option("Edit only unit N, from 0, or from the end if N < 0.")]
"""An insertion goes before that unit, and a swap is with the next."""
Protected = Annotated[
    str | Sequence[str], Option("Leave this word alone.", "WORD", (), repeatable=True)
]
"""The spaces beside it stay too."""
ProtectedPatterns = Annotated[
    Regex[str | Sequence[Any] | set[Any]],
    Option("Leave what this matches alone.", "REGEX", (), repeatable=True),
]
WordList = Annotated[Words | None, Option("The real words, in place of the bundled list.")]
"""Give a file with a word on each line. It decides what `--non-word` and an audit's typos allow."""
Field = Annotated[
    str | None,
    Option("Edit only this: text, pair, template, a column, system, turn.N, tool.N or tools."),
]
"""By default both the text and its pair are edited. Only the text is with `--position` or a
template, and for questions, queries and conversations, whose text is the last user message.

- `text`, `pair`: that one alone. A passage keeps the words of its answer.
- `template`: the prompt itself, outside its braces.
- A column's name: that column, if the template or the request uses it. `passages.2` is one item of
  the column `passages`.
- `system`: the system message.
- `turn.2`: the second message, not counting the system message. `turns` is all the earlier ones.
- `results`: the results of earlier tool calls.
- `tool.1`, `tool.get_balance`: one tool's description. `tools` is all of them.

Write `request.system` or `request.tool.1` for the request file's part, where the row has one too.
"""
_JUDGE = Option(
    "The language model that scores fluency. Default: distilgpt2.", "MODEL", may_name_code=True
)
Judge = Annotated[NameOrPath | None, _JUDGE]
"""`--max-perplexity-ratio`, `quality` and `detect` use it. The default knows only English, and
needs the `hf` extra; `ptb-lstm` needs none. In `quality`, `none` leaves it out. For the judge of a
reply's meaning, see `--reply-judge`.
"""
AnyJudge = Annotated[Any, _JUDGE]
"""A command that stores no settings can also take a loaded model."""
Encoder = Annotated[
    NameOrPath | None,
    Option("The sentence encoder for similarity. Default: all-MiniLM-L6-v2.", "MODEL"),
]
"""`--min-similarity` and `quality` use it. The default knows only English, and needs the `hf`
extra. In `quality`, `none` leaves it out.
"""


@section(EDITS)
class EditOptions(RewriteOptions, total=False):
    edits: Edits
    alphabet: Alphabet
    position: Position
    field: Field
    neighbours: Annotated[Count | None, Option("Substitute only the N nearest words.")]
    """They are the nearest by the model's embeddings, or the likeliest by `--masked-lm`."""
    vocabulary: Annotated[Words | None, Option("The words that word edits may put in.")]
    """Give a file with a word on each line. The default is the model's own words, or else the
    language's 5,000 commonest.
    """
    synonyms: Synonyms


@section(CONSTRAINTS)
class SpaceOptions(EditOptions, total=False):
    """These say which edits are allowed, whatever their unit."""

    protect: Protected
    protect_pattern: ProtectedPatterns
    keep_digits: KeepDigits
    keep_stop_words: Annotated[bool, Option("Leave stop words alone.")]
    within_words: Annotated[bool, Option("Leave spaces, digits and punctuation alone.")]
    keep_ends: Annotated[bool, Option("Keep each word's first and last letter.")]
    """It implies `--within-words`."""
    one_per_word: Annotated[bool, Option("At most one edit a word.")]
    non_word: Annotated[bool | None, Option("Make only non-words. The default for a corrector.")]
    """Edits then stay within words, and never make another real word, as `is` to `it` would."""
    constraints: OwnConstraints
    word_list: WordList


@section(NATURAL)
class NaturalOptions(TypedDict, total=False):
    """These keep edits natural, with the help of other models."""

    masked_lm: Annotated[
        NameOrPath | None, Option("Take the words to put in from this masked LM.", "MODEL")
    ]
    """Word edits then put in only the 20 words, or `--neighbours`, that it finds likeliest in that
    place.
    """
    min_similarity: Annotated[
        Annotated[float, Interval(gt=0, le=1)] | None,
        Option("The least sentence similarity to the original, up to 1."),
    ]
    """It is measured by `--encoder`, and does not show that the meaning is kept: `good` changed to
    `bad` scores high. Proofs hold within the limit, and a string that it refuses costs no query.
    """
    max_perplexity_ratio: Annotated[Positive | None, Option("How many times perplexity may grow.")]
    """It is measured by `--judge`. With either limit, a search that is not exhaustive gives up
    after 5,000 refusals.
    """
    keep_negations: Annotated[
        bool | None,
        Option(
            "Add or drop no negation. The default with --masked-lm, --min-similarity or "
            "--max-perplexity-ratio."
        ),
    ]
    """Negations are words such as `not`, `never` and `without`. Antonyms are not caught."""
    evade: Annotated[NameOrPath | None, Option("Stay under this saved threshold of detect.")]
    """Give the file that `seqfool detect --calibration` wrote."""
    judge: Judge
    encoder: Encoder
