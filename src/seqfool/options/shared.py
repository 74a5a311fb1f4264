"""Several commands share these options.

A command declares its own options beside its code. docs/attacks.md explains those of a search.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from annotated_types import Ge, Gt, Interval, Le, Predicate

from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.parts import Part
from seqfool.core.result import Prediction, Result
from seqfool.options.answers import AnswerPath, KeepDigits
from seqfool.options.declaring import (
    Count,
    NameOrPath,
    NotBlank,
    OpenFraction,
    Option,
    Positive,
    Regex,
    section,
)
from seqfool.options.judging import REPLIES, JudgeOptions
from seqfool.options.requests import SERVER, ServerOptions
from seqfool.options.rewrites import RewriteOptions
from seqfool.options.sampling import SamplingOptions

PathLike = str | os.PathLike[str]
Words = PathLike | Sequence[str]
"""Words come from a file with one a line, or are given as they are."""
Thesaurus = PathLike | Mapping[str, Sequence[str]]
"""A thesaurus is WORDNET, a file with a word and its substitutes on each line, or a table."""
Defence = str | Part | Callable[[str], str]
Defences = Defence | Sequence[Defence] | None
"""Text passes through the defences in this order. Names may be joined by commas."""
GivenLanguage = PathLike | Language | None
"""A language is given as a code, a TOML file, a name or an object."""
Effort = Literal["low", "medium", "high", "max"]
EditCount = Annotated[Count, Le(1000)]
_FORMATS = "txt, csv, tsv, jsonl, json, parquet, arrow, excel, conll, fasttext, label-first"
_Format = Annotated[str, Predicate({"", *_FORMATS.split(", ")}.__contains__), f"one of {_FORMATS}"]
_Constraint = str | Part | Callable[[str, str], bool]

UNITS = ("char", "word")
WORDNET = "wordnet"

MODEL, INPUT, SEARCH, GOAL, EDITS = "Model", "Input", "Search", "Goal", "Edits"
USE = "Prompts, choices and documents"
CONSTRAINTS, NATURAL, COMPUTE = "Constraints", "Naturalness", "Compute"
SECTIONS = (INPUT, SEARCH, GOAL, REPLIES, EDITS, CONSTRAINTS, NATURAL, MODEL, USE, SERVER, COMPUTE)
"""`--help-all` shows these in this order, after a command's own sections."""

# These options occur in groups that are otherwise unrelated.

Seed = Annotated[int, Ge(0), Option("The random seed.", default=0)]
Limit = Annotated[Count | None, Option("Use only the first N rows.")]
Prefix = Annotated[str, Option("Text put before each input, and never edited.", "TEXT", "")]
LabelMap = Annotated[
    str | Mapping[Any, Any] | None, Option("Rename labels, as in 0=NEGATIVE,1=POSITIVE.", "MAP")
]
Target = Annotated[NotBlank[Any], Option("The label or word that the model must give.", "LABEL")]
Chrf = Annotated[
    Annotated[float, Interval(gt=0, le=100)] | None,
    Option("The output's chrF must fall under this. Default: 50; any change for a corrector."),
]
MinChange = Annotated[
    Positive | None,
    Option(
        "How far a model's number must move. Default: its spread over some test sentences; any "
        "change for certify."
    ),
]
AnyChange = Annotated[bool, Option("Any change in a sequence or a number will do.")]
OwnGoal = Annotated[
    str | Part | Callable[[Prediction, Prediction], bool] | None,
    Option("Your own goal: a function of the clean and the edited prediction.", may_name_code=True),
]
OwnConstraints = Annotated[
    _Constraint | Sequence[_Constraint] | None,
    Option(
        "Your own constraints: functions of the original and the edited text.",
        flags=("--constraints", "--constraint"),
        repeatable=True,
        may_name_code=True,
    ),
]
Unit = Annotated[
    Annotated[str, Predicate(UNITS.__contains__), "char or word"] | None,
    Option("char or word. Default: word for ptb-lstm, else char.", "UNIT", section=EDITS),
]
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
Alphabet = Annotated[
    str | None,
    Option("letters, human, keyboard, ascii, homoglyph or invisible. attack's default is human."),
]
Synonyms = Annotated[Thesaurus | None, Option("Use synonyms, from wordnet or your file.", "TABLE")]
Position = Annotated[int | None, Option("Edit only unit N, from 0, or from the end if N < 0.")]
Protected = Annotated[
    str | Sequence[str], Option("Leave this word alone.", "WORD", (), repeatable=True)
]
ProtectedPatterns = Annotated[
    Regex[str | Sequence[Any] | set[Any]],
    Option("Leave what this matches alone.", "REGEX", (), repeatable=True),
]
WordList = Annotated[Words | None, Option("The real words, in place of the bundled list.")]
Field = Annotated[
    str | None,
    Option("Edit only this: text, pair, template, a column, system, turn.N, tool.N or tools."),
]
_JUDGE = Option(
    "The language model that scores fluency. Default: distilgpt2.", "MODEL", may_name_code=True
)
Judge = Annotated[NameOrPath | None, _JUDGE]
AnyJudge = Annotated[Any, _JUDGE]
"""A command that stores no settings can also take a loaded model."""
Encoder = Annotated[
    NameOrPath | None,
    Option("The sentence encoder for similarity. Default: all-MiniLM-L6-v2.", "MODEL"),
]
Threads = Annotated[
    Count | None, Option("Threads a process. Default: its share of the cores; 1 for a small model.")
]
SameModel = Annotated[
    bool, Option("The model has not changed since --out was begun, so keep its stored proofs.")
]
OnResult = Annotated[
    Callable[[Result], object] | None,
    Option("This is called with each result, in the order of the rows.", python_only=True),
]


def saves(what: str) -> Option:
    """Return the `out` option of a job that can resume."""
    return Option(f"Save {what} here. Repeat to resume.", "DIR")


class ConfigOptions(TypedDict, total=False):
    config: Annotated[PathLike | None, Option("Take other options from a TOML file or a run.json.")]
    progress: Annotated[bool, Option("Show progress on standard error.", python_only=True)]


@section(COMPUTE)
class DeviceOptions(TypedDict, total=False):
    device: Annotated[str, Option("auto, cpu, cuda or mps.", default="auto")]


class CommandOptions(ConfigOptions, DeviceOptions, total=False):
    """Every command that runs a model takes these."""


@section(INPUT)
class LanguageOptions(TypedDict, total=False):
    language: Annotated[
        GivenLanguage,
        Option(
            "The text's language: en, de, fr, es, ru, zh, or a TOML file of your own. Default: "
            "that of the run or calibration, if one is read; else en.",
            "CODE",
            may_name_code=True,
        ),
    ]


_TRANSLATOR = "a multilingual translator, such as NLLB, M2M100 or mBART"
_CHAT = "a generator with a chat template"


@section(USE)
class UseOptions(TypedDict, total=False):
    """These say what a loaded model is asked to do."""

    template: Annotated[
        NotBlank[str] | None,
        Option(
            "A prompt with {text}, and any other column by name.",
            "TEXT",
            only_for="a model that reads one prompt",
        ),
    ]
    template_file: Annotated[NameOrPath | None, Option("The same, from a file.")]
    request_file: Annotated[
        PathLike | Mapping[str, Any] | None,
        Option(
            "The JSON body that your application sends, with {text} and other columns in it.",
            only_for="a chat model, a server or --url",
        ),
    ]
    chat: Annotated[
        bool | None, Option("Use the chat template. The default with --template.", only_for=_CHAT)
    ]
    system: Annotated[str | None, Option("A chat's system message.", "TEXT", only_for=_CHAT)]
    choices: Annotated[
        str | Sequence[str] | None,
        Option(
            "The answers open to a generator or NLI model. Default: a choices column.",
            "A,B",
            only_for="a generator with a --template, or an NLI model",
        ),
    ]
    answer_pattern: Annotated[
        Regex[str] | None,
        Option("The answer within a reply.", "REGEX", only_for="a model that writes a reply"),
    ]
    answer_path: AnswerPath
    max_new_tokens: Annotated[
        Count | None,
        Option(
            "The longest reply. Default: 1,024, or 32 for a plain language model.",
            only_for="a generator with a --template and no choices",
        ),
    ]
    corpus: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, str] | None,
        Option(
            "The documents to search, each with an id, a text and any title.",
            only_for="an embedding model or a cross-encoder",
        ),
    ]
    qrels: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, Any] | None,
        Option(
            "Each query's relevant documents, by id, as BEIR or TREC lists them.",
            only_for="retrieval with --corpus",
        ),
    ]
    top_k: Annotated[
        Count | None,
        Option(
            "A query is broken when its document leaves the top N. Default: 1.",
            only_for="retrieval with --corpus, or for ranking",
        ),
    ]
    threshold: Annotated[
        OpenFraction | None,
        Option(
            "A multi-label model's label is on above this probability. Default: 0.5.",
            only_for="a multi-label model",
        ),
    ]


@section(MODEL)
class LoadOptions(UseOptions, ServerOptions, total=False):
    takes: Annotated[
        str | None,
        Option(
            "What a function takes: text, texts, row or messages. Default: what its code shows.",
            "KIND",
            only_for="a function",
        ),
    ]
    returns: Annotated[
        str | None,
        Option(
            "What a function returns: probabilities, logits, label, text, multilabel, number, "
            "spans or json, as any reply may. Default: what a few test sentences show.",
            "KIND",
            only_for="a function, or a Hugging Face classifier",
        ),
    ]
    task: Annotated[
        str | Part | None,
        Option(
            "Where the model does not say: classification, multilabel, regression, tagging, qa, "
            "ranking, retrieval, next_word, seq2seq or a task of your own.",
            may_name_code=True,
        ),
    ]
    revision: Annotated[
        str | None,
        Option(
            "The branch, tag or commit of a Hugging Face model.",
            only_for="a model named on the Hugging Face Hub",
        ),
    ]
    source_language: Annotated[
        str | None, Option("A translator's input, as in eng_Latn.", "CODE", only_for=_TRANSLATOR)
    ]
    target_language: Annotated[
        str | None, Option("A translator's output, as in deu_Latn.", "CODE", only_for=_TRANSLATOR)
    ]


@section(MODEL)
class ModelOptions(LoadOptions, DeviceOptions, LanguageOptions, total=False):
    defence: Annotated[
        Defences,
        Option(
            "Put a defence before the model. guard flags an answer that a typo may have changed, "
            "and context corrects typos. Join several with commas, as in guard,context. Others: "
            "dictionary, unicode, spell-lstm, deletion or your own. guard:learn=FILE and "
            "context:learn=FILE learn the names in your clean text.",
            repeatable=True,
            may_name_code=True,
        ),
    ]


@section(INPUT)
class RowOptions(TypedDict, total=False):
    prefix: Prefix
    limit: Limit


@section(INPUT)
class TextOptions(RowOptions, total=False):
    """These are for commands that take either one text or many rows."""

    pair: Annotated[str | None, Option("A second sentence for one text.", "TEXT")]


class RowJobOptions(CommandOptions, ModelOptions, RowOptions, total=False):
    """A command takes these if it runs a model on rows."""


class TextJobOptions(RowJobOptions, TextOptions, total=False):
    """A command takes these if it runs a model on one text or on rows."""


@section(COMPUTE)
class ClusterOptions(TypedDict, total=False):
    workers: Annotated[Count | None, Option("Worker processes on this machine.")]
    scheduler: Annotated[str | None, Option("A Dask scheduler to send the rows to.", "ADDRESS")]
    pool: Annotated[
        Count | None, Option("Rows sharing a batch. Default: 1; 16 for a generator; 32 on a GPU.")
    ]


@section(COMPUTE)
class ComputeOptions(ClusterOptions, DeviceOptions, total=False):
    """These say where and how a search runs. None of them changes its results."""

    threads: Threads
    batch_size: Annotated[Count | None, Option("The most inputs in one forward pass.")]


@section(SEARCH)
class MethodOptions(SamplingOptions, total=False):
    method: Annotated[
        str | Part,
        Option(
            "guided, fgsm, fgsm-sign, deepfool, deepfool-top5, hotflip, charmer, pwws, random, "
            "exhaustive or your own.",
            default="guided",
            may_name_code=True,
        ),
    ]
    effort: Annotated[
        Effort, Option("How hard guided searches: low, medium, high or max.", "LEVEL", "medium")
    ]
    epsilon: Annotated[Positive | None, Option("A fixed step for fgsm, fgsm-sign, deepfool-top5.")]
    max_edits: Annotated[
        EditCount | None,
        Option("The edit budget. Default: 10 characters or synonyms, 3 words, 1 for exhaustive."),
    ]
    max_queries: Annotated[
        Count | None,
        Option("The query budget. Default: 1000; none for guided, charmer, pwws, exhaustive."),
    ]


@section(GOAL)
class GoalOptions(JudgeOptions, total=False):
    target: Target
    remove: Annotated[NotBlank[str] | None, Option("A word that must leave the output.", "WORD")]
    chrf: Chrf
    damage: Annotated[bool, Option("A corrector must damage an untouched word.")]
    any_change: AnyChange
    continuation: Annotated[
        NotBlank[str] | None, Option("Raise the perplexity of this continuation.", "TEXT")
    ]
    perplexity_ratio: Annotated[Positive, Gt(1), Option("By how many times.", default=2.0)]
    min_change: MinChange
    goal: OwnGoal


@section(EDITS)
class EditOptions(RewriteOptions, total=False):
    edits: Edits
    alphabet: Alphabet
    position: Position
    field: Field
    neighbours: Annotated[Count | None, Option("Substitute only the N nearest words.")]
    vocabulary: Annotated[Words | None, Option("The words that word edits may put in.")]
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
    one_per_word: Annotated[bool, Option("At most one edit a word.")]
    non_word: Annotated[bool | None, Option("Make only non-words. The default for a corrector.")]
    constraints: OwnConstraints
    word_list: WordList


@section(NATURAL)
class NaturalOptions(TypedDict, total=False):
    """These keep edits natural, with the help of other models."""

    masked_lm: Annotated[
        NameOrPath | None, Option("Take the words to put in from this masked LM.", "MODEL")
    ]
    min_similarity: Annotated[
        Annotated[float, Interval(gt=0, le=1)] | None,
        Option("The least sentence similarity to the original, up to 1."),
    ]
    max_perplexity_ratio: Annotated[Positive | None, Option("How many times perplexity may grow.")]
    keep_negations: Annotated[
        bool | None, Option("Add or drop no negation. The default with any of the three above.")
    ]
    evade: Annotated[NameOrPath | None, Option("Stay under this saved threshold of detect.")]
    judge: Judge
    encoder: Encoder


class SearchOptions(
    MethodOptions, GoalOptions, SpaceOptions, NaturalOptions, LanguageOptions, total=False
):
    """Together with the model, these decide a search's results."""

    unit: Unit
    seed: Seed
    prefix: Prefix


@section(INPUT)
class FormatOptions(TypedDict, total=False):
    """Each of these is detected unless it is given."""

    format: Annotated[_Format | None, Option(f"If the name does not say: {_FORMATS}.")]
    encoding: Annotated[str | None, Option("The file's encoding, if detection fails.")]
    part: Annotated[str | None, Option("The sheet, split or JSON key, where several hold rows.")]
    choice_labels: Annotated[
        Annotated[str, Predicate({"text", "index"}.__contains__), "text or index"] | None,
        Option("Beside choices, a label is the answer's text, or its index from 0."),
    ]
    answers_file: Annotated[PathLike | None, Option("BFCL's accepted calls for the rows, by id.")]


def _column(role: str) -> Option:
    return Option(f"The {role} column: a name, number, JMESPath or none.")


@section(INPUT)
class TableOptions(FormatOptions, total=False):
    """These tell the command line how to read a file. In Python, `seqfool.read` does that."""

    text_column: Annotated[str | None, _column("text")]
    pair_column: Annotated[str | None, _column("pair")]
    label_column: Annotated[str | None, _column("label")]
    reference_column: Annotated[str | None, _column("reference")]
    target_column: Annotated[str | None, _column("target")]
    label_map: LabelMap
    no_header: Annotated[bool, Option("The table's first row is data.")]


@section(INPUT)
class FileOptions(TableOptions, total=False):
    input: Annotated[str | None, Option("A file or folder of rows, or - for stdin.", "FILE")]


def parse_label_map(written: str | Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    """Parse `0=NEGATIVE,1=POSITIVE`. A label with nothing after its `=` is dropped."""
    if isinstance(written, Mapping):
        return written
    entries = [entry.partition("=") for entry in written.split(",")] if written else []
    if not all(old.strip() and equals for old, equals, _ in entries):
        raise InputError(f"Cannot read --label-map {written!r}. Write it as 0=NEGATIVE,1=POSITIVE.")
    return {old: new if new.strip() else None for old, _, new in entries}
