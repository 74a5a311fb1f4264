"""This module declares the options that several commands share.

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
from seqfool.options.declaring import (
    Count,
    NameOrPath,
    NotBlank,
    OpenFraction,
    Option,
    Positive,
    Regex,
)

PathLike = str | os.PathLike[str]
Words = PathLike | Sequence[str]
"""This is a file with one word a line, or the words themselves."""
Thesaurus = PathLike | Mapping[str, Sequence[str]]
"""This is WORDNET, a file with a word and its substitutes on each line, or the table itself."""
Defence = str | Part | Callable[[str], str]
Defences = Defence | Sequence[Defence] | None
"""Text passes through them in this order. Names may be joined by commas."""
GivenLanguage = PathLike | Language | None
"""This is a code, a TOML file, a name or the language itself."""
Effort = Literal["low", "medium", "high", "max"]
EditCount = Annotated[Count, Le(1000)]
_Constraint = str | Part | Callable[[str, str], bool]

UNITS = ("char", "word")
WORDNET = "wordnet"

MODEL, INPUT, SEARCH, GOAL, EDITS = "Model", "Input", "Search", "Goal", "Edits"
USE, SERVER = "Prompts, choices and documents", "Your own server"
CONSTRAINTS, NATURAL, JUDGES, COMPUTE = "Constraints", "Natural edits", "Judges", "Compute"
SECTIONS = (INPUT, SEARCH, GOAL, EDITS, CONSTRAINTS, NATURAL, JUDGES, MODEL, USE, SERVER, COMPUTE)
"""`--help-all` shows these in this order, after a command's own sections."""

# These options occur in groups that are otherwise unrelated.

Seed = Annotated[int, Ge(0), Option("The random seed. Default: 0.", None, "S", 0)]
Limit = Annotated[Count | None, Option("Use only the first N rows.", INPUT, "N")]
Prefix = Annotated[str, Option("Text put before each input, and never edited.", INPUT, "TEXT", "")]
Target = Annotated[NotBlank[Any], Option("The label or word that the model must give.", GOAL, "T")]
Chrf = Annotated[
    Annotated[float, Interval(gt=0, le=100)] | None,
    Option(
        "The output's chrF must fall under this. Default: 50; any change for a corrector.",
        GOAL,
        "N",
    ),
]
MinChange = Annotated[
    Positive | None,
    Option(
        "How far a model's number must move. Default: its spread over some test sentences; any "
        "change for certify.",
        GOAL,
        "D",
    ),
]
OwnGoal = Annotated[
    str | Part | Callable[[Prediction, Prediction], bool] | None,
    Option(
        "A goal of your own: a function of the clean and the edited prediction.",
        GOAL,
        "NAME",
        may_name_code=True,
    ),
]
OwnConstraints = Annotated[
    _Constraint | Sequence[_Constraint] | None,
    Option(
        "Constraints of your own: functions of the original and the edited text. Repeatable.",
        CONSTRAINTS,
        "NAME",
        flags=("--constraints", "--constraint"),
        repeatable=True,
        may_name_code=True,
    ),
]
Unit = Annotated[
    Annotated[str, Predicate(UNITS.__contains__), "char or word"] | None,
    Option("char or word. Default: word for ptb-lstm, else char.", EDITS, "UNIT"),
]
Edits = Annotated[
    str | Part | Sequence[str | Part] | None,
    Option(
        "Any of substitute, insert, delete, swap, case, punctuation, quotes, accents, forms, "
        "spaces, contractions, ocr, confusables and your own, joined by commas. "
        "Default: the first four for characters, substitute for words.",
        EDITS,
        "KINDS",
        may_name_code=True,
    ),
]
Alphabet = Annotated[
    str | None,
    Option("letters (the default), human, keyboard, ascii, homoglyph or invisible.", EDITS, "NAME"),
]
Synonyms = Annotated[
    Thesaurus | None,
    Option("Use synonyms, from wordnet or from your own file.", EDITS, "TABLE"),
]
Position = Annotated[
    int | None, Option("Edit only this unit, from 0, or from the end if negative.", EDITS, "N")
]
Protected = Annotated[
    str | Sequence[str],
    Option("Leave this word alone. Repeatable.", CONSTRAINTS, "WORD", (), repeatable=True),
]
ProtectedPatterns = Annotated[
    Regex[str | Sequence[Any] | set[Any]],
    Option("Leave what this matches alone. Repeatable.", CONSTRAINTS, "REGEX", (), repeatable=True),
]
WordList = Annotated[
    Words | None, Option("The real words, in place of the bundled list.", CONSTRAINTS, "FILE")
]
Field = Annotated[
    str | None,
    Option("Edit only this: text, pair, a column of the template, or template.", EDITS, "NAME"),
]
_JUDGE = Option(
    "The language model that scores fluency. Default: distilgpt2.",
    JUDGES,
    "MODEL",
    may_name_code=True,
)
Judge = Annotated[NameOrPath | None, _JUDGE]
AnyJudge = Annotated[Any, _JUDGE]
"""A command that stores no settings can also take a loaded model."""
Encoder = Annotated[
    NameOrPath | None,
    Option("The sentence encoder for similarity. Default: all-MiniLM-L6-v2.", JUDGES, "MODEL"),
]
Threads = Annotated[
    Count | None,
    Option(
        "Threads a process. Default: its share of the cores; 1 for a small model.", COMPUTE, "N"
    ),
]
SameModel = Annotated[
    bool,
    Option(
        "The function or server has not changed since --out was begun, so keep its stored proofs.",
        default=False,
    ),
]
OnResult = Annotated[
    Callable[[Result], object] | None,
    Option("This is called with each result, in the order of the rows.", python_only=True),
]


class ConfigOptions(TypedDict, total=False):
    config: Annotated[
        PathLike | None,
        Option("Take other options from a TOML file, or from a run's run.json.", None, "FILE"),
    ]
    progress: Annotated[
        bool, Option("Show progress on standard error.", default=False, python_only=True)
    ]


class DeviceOptions(TypedDict, total=False):
    device: Annotated[str, Option("auto (the default), cpu, cuda or mps.", COMPUTE, "NAME", "auto")]


class CommandOptions(ConfigOptions, DeviceOptions, total=False):
    """Every command that runs a model takes these."""


class LanguageOptions(TypedDict, total=False):
    language: Annotated[
        GivenLanguage,
        Option(
            "The text's language: en, de, fr, es, ru, zh, or a TOML file of your own. Default: "
            "that of the run or calibration, if one is read; else en.",
            INPUT,
            "CODE",
            may_name_code=True,
        ),
    ]


class UseOptions(TypedDict, total=False):
    """These say what a loaded model is asked to do."""

    template: Annotated[
        NotBlank[str] | None,
        Option("A prompt with {text}, and any other column by name.", USE, "TEXT"),
    ]
    template_file: Annotated[NameOrPath | None, Option("The same, from a file.", USE, "FILE")]
    chat: Annotated[
        bool | None, Option("Use the tokeniser's chat template. The default with --template.", USE)
    ]
    system: Annotated[str | None, Option("A chat's system message.", USE, "TEXT")]
    choices: Annotated[
        str | Sequence[str] | None,
        Option(
            "The possible answers of a generator or an NLI model. Default: a choices column.",
            USE,
            "A,B",
        ),
    ]
    answer_pattern: Annotated[
        Regex[str] | None, Option("The part of a free reply that is the answer.", USE, "REGEX")
    ]
    max_new_tokens: Annotated[
        Count | None,
        Option("The longest reply. Default: 1,024, or 32 for a plain language model.", USE, "N"),
    ]
    corpus: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, str] | None,
        Option("The documents to search, each with an id, a text and any title.", USE, "FILE"),
    ]
    qrels: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, Any] | None,
        Option("Each query's relevant documents, by id, as BEIR or TREC lists them.", USE, "FILE"),
    ]
    top_k: Annotated[
        Count | None,
        Option("A query is broken when its document leaves the top K. Default: 1.", USE, "K"),
    ]
    threshold: Annotated[
        OpenFraction | None,
        Option("A multi-label model's label is on above this probability. Default: 0.5.", USE, "T"),
    ]


class ServerOptions(TypedDict, total=False):
    base_url: Annotated[
        str | None,
        Option("Your OpenAI-compatible server. MODEL is then its name there.", SERVER, "URL"),
    ]
    max_requests: Annotated[
        Count | None, Option("The job stops after this many. Default: 10,000.", SERVER, "N")
    ]
    concurrency: Annotated[
        Annotated[Count, Le(256)] | None,
        Option("The most requests at a time. Default: 4.", SERVER, "N"),
    ]


class LoadOptions(UseOptions, ServerOptions, total=False):
    returns: Annotated[
        str | None,
        Option(
            "What a function returns: probabilities, logits, label, text, multilabel, number or "
            "spans. Default: what a few test sentences show.",
            MODEL,
            "KIND",
        ),
    ]
    task: Annotated[
        str | Part | None,
        Option(
            "Where the model does not say: classification, multilabel, regression, tagging, qa, "
            "ranking, retrieval, next_word, seq2seq or a task of your own.",
            MODEL,
            "TASK",
            may_name_code=True,
        ),
    ]
    revision: Annotated[
        str | None, Option("The branch, tag or commit of a Hugging Face model.", MODEL, "REV")
    ]
    source_language: Annotated[
        str | None, Option("A translator's code for the input, such as eng_Latn.", MODEL, "CODE")
    ]
    target_language: Annotated[
        str | None, Option("A translator's code for the output, such as deu_Latn.", MODEL, "CODE")
    ]


class ModelOptions(LoadOptions, DeviceOptions, LanguageOptions, total=False):
    defence: Annotated[
        Defences,
        Option(
            "Put context, unicode, dictionary, spell-lstm, deletion or your own before the model. "
            "Join several with commas. context:learn=FILE learns the names in your clean text.",
            MODEL,
            "D",
            repeatable=True,
            may_name_code=True,
        ),
    ]


class RowOptions(TypedDict, total=False):
    prefix: Prefix
    limit: Limit


class TextOptions(RowOptions, total=False):
    """These are for commands that take either one text or many rows."""

    pair: Annotated[str | None, Option("A second sentence for one text.", INPUT, "TEXT")]


class ClusterOptions(TypedDict, total=False):
    workers: Annotated[Count | None, Option("Worker processes on this machine.", COMPUTE, "N")]
    scheduler: Annotated[
        str | None, Option("A Dask scheduler to send the rows to.", COMPUTE, "ADDRESS")
    ]
    pool: Annotated[
        Count | None,
        Option(
            "Rows that share batches. Default: 1; 16 for a generator; 32 on a GPU.", COMPUTE, "N"
        ),
    ]


class ComputeOptions(ClusterOptions, DeviceOptions, total=False):
    """These say where and how a search runs. None of them changes its results."""

    threads: Threads
    batch_size: Annotated[
        Count | None, Option("The most inputs in one forward pass.", COMPUTE, "N")
    ]


class MethodOptions(TypedDict, total=False):
    method: Annotated[
        str | Part,
        Option(
            "guided (the default), fgsm, fgsm-sign, deepfool, deepfool-top5, hotflip, charmer, "
            "pwws, random, exhaustive or your own.",
            SEARCH,
            "M",
            "guided",
            may_name_code=True,
        ),
    ]
    effort: Annotated[
        Effort,
        Option(
            "How hard guided searches: low, medium (the default), high or max.",
            SEARCH,
            "LEVEL",
            "medium",
        ),
    ]
    epsilon: Annotated[
        Positive | None, Option("A fixed step for fgsm, fgsm-sign and deepfool-top5.", SEARCH, "E")
    ]
    max_edits: Annotated[
        EditCount | None,
        Option(
            "The edit budget. Default: 10 characters or synonyms, 3 words, or 1 for exhaustive.",
            SEARCH,
            "K",
        ),
    ]
    max_queries: Annotated[
        Count | None,
        Option(
            "The query budget. Default: 1000; none for guided, charmer, pwws, exhaustive.",
            SEARCH,
            "N",
        ),
    ]


class GoalOptions(TypedDict, total=False):
    target: Target
    remove: Annotated[
        NotBlank[str] | None, Option("A word that must leave the output.", GOAL, "WORD")
    ]
    chrf: Chrf
    damage: Annotated[
        bool, Option("A corrector must damage an untouched word.", GOAL, default=False)
    ]
    any_change: Annotated[
        bool, Option("Any change in a sequence or a number will do.", GOAL, default=False)
    ]
    continuation: Annotated[
        NotBlank[str] | None, Option("Raise the perplexity of this continuation.", GOAL, "TEXT")
    ]
    perplexity_ratio: Annotated[
        Positive, Gt(1), Option("By how many times. Default: 2.", GOAL, "R", 2.0)
    ]
    min_change: MinChange
    goal: OwnGoal


class SpaceOptions(TypedDict, total=False):
    """These say which edits are allowed, whatever their unit."""

    edits: Edits
    alphabet: Alphabet
    position: Position
    field: Field
    neighbours: Annotated[Count | None, Option("Substitute only the K nearest words.", EDITS, "K")]
    vocabulary: Annotated[
        Words | None, Option("The words that word edits may put in.", EDITS, "FILE")
    ]
    synonyms: Synonyms
    protect: Protected
    protect_pattern: ProtectedPatterns
    keep_stop_words: Annotated[bool, Option("Leave stop words alone.", CONSTRAINTS, default=False)]
    within_words: Annotated[
        bool, Option("Leave spaces, digits and punctuation alone.", CONSTRAINTS, default=False)
    ]
    keep_ends: Annotated[
        bool, Option("Keep each word's first and last letter.", CONSTRAINTS, default=False)
    ]
    one_per_word: Annotated[bool, Option("At most one edit a word.", CONSTRAINTS, default=False)]
    non_word: Annotated[
        bool | None,
        Option("Allow only edits that make non-words. The default for a corrector.", CONSTRAINTS),
    ]
    constraints: OwnConstraints
    word_list: WordList


class NaturalOptions(TypedDict, total=False):
    """These keep edits natural, with the help of other models."""

    masked_lm: Annotated[
        NameOrPath | None,
        Option("Take the words to put in from this masked language model.", NATURAL, "MODEL"),
    ]
    min_similarity: Annotated[
        Annotated[float, Interval(gt=0, le=1)] | None,
        Option("The least sentence similarity to the original, up to 1.", NATURAL, "S"),
    ]
    max_perplexity_ratio: Annotated[
        Positive | None, Option("The most that perplexity may grow, in times.", NATURAL, "R")
    ]
    keep_negations: Annotated[
        bool | None,
        Option("Add or drop no negation. The default with any of the three above.", NATURAL),
    ]
    evade: Annotated[
        NameOrPath | None,
        Option("Stay under the threshold of this calibration from detect.", NATURAL, "FILE"),
    ]
    judge: Judge
    encoder: Encoder


class SearchOptions(
    MethodOptions, GoalOptions, SpaceOptions, NaturalOptions, LanguageOptions, total=False
):
    """Together with the model, these decide a search's results."""

    unit: Unit
    seed: Seed
    prefix: Prefix


def _column(role: str) -> Option:
    return Option(f"The {role} column: a name, number, JMESPath or none.", INPUT, "NAME")


class TableOptions(TypedDict, total=False):
    """These tell the command line how to read a file. In Python, `seqfool.read` does that."""

    text_column: Annotated[str | None, _column("text")]
    pair_column: Annotated[str | None, _column("pair")]
    label_column: Annotated[str | None, _column("label")]
    reference_column: Annotated[str | None, _column("reference")]
    target_column: Annotated[str | None, _column("target")]
    label_map: Annotated[
        str | Mapping[Any, Any] | None,
        Option("Rename the file's labels, as in 0=NEGATIVE,1=POSITIVE.", INPUT, "MAP"),
    ]
    choice_labels: Annotated[
        str | None,
        Option("Beside choices, a label is the answer's text, or its index from 0.", INPUT, "KIND"),
    ]
    no_header: Annotated[bool, Option("The table's first row is data.", INPUT, default=False)]
    format: Annotated[
        str | None,
        Option(
            "If the name does not say: txt, csv, tsv, jsonl, json, parquet, arrow, excel, conll, "
            "fasttext or label-first.",
            INPUT,
            "KIND",
        ),
    ]
    part: Annotated[
        str | None, Option("The sheet, split or JSON key, where several hold rows.", INPUT, "NAME")
    ]
    encoding: Annotated[
        str | None, Option("The file's encoding, if detection fails.", INPUT, "NAME")
    ]


class FileOptions(TableOptions, total=False):
    input: Annotated[
        str | None,
        Option("A file or folder of rows, or - for standard input.", INPUT, "FILE"),
    ]


def parse_label_map(written: str | Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    """Parse `0=NEGATIVE,1=POSITIVE`. A label with nothing after its `=` is dropped."""
    if isinstance(written, Mapping):
        return written
    entries = [entry.partition("=") for entry in written.split(",")] if written else []
    if not all(old.strip() and equals for old, equals, _ in entries):
        raise InputError(f"Cannot read --label-map {written!r}. Write it as 0=NEGATIVE,1=POSITIVE.")
    return {old: new if new.strip() else None for old, _, new in entries}
