"""The options that several commands share. docs/attacks.md explains those of a search."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from seqfool.core.language import Language
from seqfool.core.parts import Part
from seqfool.core.result import Prediction
from seqfool.options import declaring as checks
from seqfool.options.declaring import Option

PathLike = str | os.PathLike[str]
Words = PathLike | Sequence[str]
"""A file with one word a line, or the words themselves."""
Thesaurus = PathLike | Mapping[str, Sequence[str]]
"""WORDNET, a file with a word and its substitutes on each line, or the table itself."""
Defence = str | Part | Callable[[str], str]
Defences = Defence | Sequence[Defence] | None
"""In the order in which text passes through them. Names may be joined by commas."""
GivenLanguage = PathLike | Language | None
"""A code, a TOML file, a name or the language itself."""

UNITS = ("char", "word")
MAX_EDITS = 1000
WORDNET = "wordnet"

MODEL, INPUT, SEARCH, GOAL, EDITS = "Model", "Input", "Search", "Goal", "Edits"
USE, SERVER = "Prompts, choices and documents", "Your own server"
CONSTRAINTS, NATURAL, JUDGES, COMPUTE = "Constraints", "Natural edits", "Judges", "Compute"

Seed = Annotated[
    int,
    Option("The source of all randomness. Default: 0.", None, "S", 0, check=checks.count(least=0)),
]
Limit = Annotated[
    int | None, Option("Use only the first N rows.", INPUT, "N", check=checks.count())
]
Prefix = Annotated[
    str, Option("Text put before each input, which no edit touches.", INPUT, "TEXT", "")
]
Target = Annotated[
    str | int | None,
    Option("The label or word that the model must give.", GOAL, "T", check=checks.not_blank),
]
Chrf = Annotated[
    float | None,
    Option(
        "The output's chrF must fall under this. Default: 50; any change for a corrector.",
        GOAL,
        "N",
        check=checks.above(0, 100),
    ),
]
MinChange = Annotated[
    float | None,
    Option(
        "How far a model's number must move. Default: its spread over some test sentences; any "
        "change for certify.",
        GOAL,
        "D",
        check=checks.above(0),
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
_Constraint = str | Part | Callable[[str, str], bool]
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
    str | None,
    Option(
        "char or word. Default: word for ptb-lstm, else char.",
        EDITS,
        "UNIT",
        check=checks.one_of(*UNITS),
    ),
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
    Option(
        "Replace words by synonyms: wordnet, or a file with a word and its substitutes a line.",
        EDITS,
        "TABLE",
    ),
]
Position = Annotated[
    int | None,
    Option(
        "Only this unit, from 0, or from the end if negative.",
        EDITS,
        "N",
        check=checks.whole_number,
    ),
]
Protected = Annotated[
    str | Sequence[str],
    Option("Leave this word alone. Repeatable.", CONSTRAINTS, "WORD", (), repeatable=True),
]
ProtectedPatterns = Annotated[
    str | Sequence[str],
    Option(
        "Leave what this matches alone. Repeatable.",
        CONSTRAINTS,
        "REGEX",
        (),
        repeatable=True,
        check=checks.patterns,
    ),
]
WordList = Annotated[
    Words | None, Option("The real words, in place of the bundled list.", CONSTRAINTS, "FILE")
]
Field = Annotated[
    str | None,
    Option("Edit only this: text, pair, a column of the template, or template.", EDITS, "NAME"),
]
Judge = Annotated[
    PathLike | None,
    Option(
        "The language model that judges text. Default: distilgpt2.",
        JUDGES,
        "MODEL",
        check=checks.name_or_path,
        may_name_code=True,
    ),
]
Encoder = Annotated[
    PathLike | None,
    Option(
        "The sentence encoder for similarity. Default: all-MiniLM-L6-v2.",
        JUDGES,
        "MODEL",
        check=checks.name_or_path,
    ),
]
Threads = Annotated[
    int | None,
    Option(
        "Threads a process. Default: its share of the cores; 1 for a small model.",
        COMPUTE,
        "N",
        check=checks.count(),
    ),
]


class DeviceOptions(TypedDict, total=False):
    device: Annotated[str, Option("auto (the default), cpu, cuda or mps.", COMPUTE, "NAME", "auto")]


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


class CommandOptions(DeviceOptions, total=False):
    """What every command that runs a model takes."""

    config: Annotated[
        PathLike | None,
        Option("Options from a TOML file, or from a run's run.json. Others win.", None, "FILE"),
    ]
    progress: Annotated[
        bool, Option("Show progress on standard error.", default=False, python_only=True)
    ]


class UseOptions(TypedDict, total=False):
    """What a loaded model is asked to do."""

    template: Annotated[
        str | None,
        Option(
            "A prompt with {text}, and any other column by name.",
            USE,
            "TEXT",
            check=checks.not_blank,
        ),
    ]
    template_file: Annotated[
        PathLike | None, Option("The same, from a file.", USE, "FILE", check=checks.name_or_path)
    ]
    chat: Annotated[
        bool | None,
        Option("Use the tokeniser's chat template. The default with --template.", USE),
    ]
    system: Annotated[str | None, Option("A chat's system message.", USE, "TEXT")]
    choices: Annotated[
        str | Sequence[str] | None,
        Option(
            "The possible answers of a generator or an NLI model, joined by commas. "
            "Default: a choices column.",
            USE,
            "A,B",
        ),
    ]
    answer_pattern: Annotated[
        str | None,
        Option("The part of a free reply that is the answer.", USE, "REGEX", check=checks.patterns),
    ]
    max_new_tokens: Annotated[
        int | None,
        Option(
            "The longest reply, in tokens. Default: 1,024, or 32 for a plain language model.",
            USE,
            "N",
            check=checks.count(),
        ),
    ]
    corpus: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, str] | None,
        Option("The documents to search, each with an id, a text and any title.", USE, "FILE"),
    ]
    qrels: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, Any] | None,
        Option("Each query's right documents, by id, as BEIR or TREC lists them.", USE, "FILE"),
    ]
    top_k: Annotated[
        int | None,
        Option(
            "A query is broken when its document leaves the top K. Default: 1.",
            USE,
            "K",
            check=checks.count(),
        ),
    ]
    threshold: Annotated[
        float | None,
        Option(
            "The probability above which a multi-label model's label is on. Default: 0.5.",
            USE,
            "T",
            check=checks.fraction(ends_allowed=False),
        ),
    ]


class ServerOptions(TypedDict, total=False):
    base_url: Annotated[
        str | None,
        Option("Your OpenAI-compatible server. MODEL is then its name there.", SERVER, "URL"),
    ]
    max_requests: Annotated[
        int | None,
        Option(
            "The job stops after this many. Default: 10,000.", SERVER, "N", check=checks.count()
        ),
    ]
    concurrency: Annotated[
        int | None,
        Option(
            "The most requests at a time. Default: 4.", SERVER, "N", check=checks.count(most=256)
        ),
    ]


class LoadOptions(UseOptions, ServerOptions, total=False):
    returns: Annotated[
        str | None,
        Option(
            "What a function gives: probabilities, logits, label, text, multilabel, number or "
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
            "Join several with commas. context:learn=FILE knows the names in your clean text.",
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
    """For commands that take one text, or many rows."""

    pair: Annotated[str | None, Option("A second sentence for one text.", INPUT, "TEXT")]


class ClusterOptions(TypedDict, total=False):
    workers: Annotated[
        int | None, Option("Worker processes on this machine.", COMPUTE, "N", check=checks.count())
    ]
    scheduler: Annotated[
        str | None, Option("A Dask scheduler to send the rows to.", COMPUTE, "ADDRESS")
    ]
    pool: Annotated[
        int | None,
        Option(
            "Rows that share batches. Default: 1; 16 for a model that writes; 32 on a GPU.",
            COMPUTE,
            "N",
            check=checks.count(),
        ),
    ]


class ComputeOptions(ClusterOptions, DeviceOptions, total=False):
    """Where and how a search runs. None of this changes its results."""

    threads: Threads
    batch_size: Annotated[
        int | None,
        Option("The most strings in one pass of the model.", COMPUTE, "N", check=checks.count()),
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
        str,
        Option(
            "For guided: low, medium (the default), high or max.",
            SEARCH,
            "LEVEL",
            "medium",
            check=checks.one_of("low", "medium", "high", "max"),
        ),
    ]
    epsilon: Annotated[
        float | None,
        Option(
            "A fixed step for fgsm, fgsm-sign and deepfool-top5.",
            SEARCH,
            "E",
            check=checks.above(0),
        ),
    ]
    max_edits: Annotated[
        int | None,
        Option(
            "Default: 10 characters or synonyms, or 3 other words; 1 for exhaustive.",
            SEARCH,
            "K",
            check=checks.count(most=MAX_EDITS),
        ),
    ]
    max_queries: Annotated[
        int | None,
        Option(
            "Strings scored a row. Default: 1000; no cap for guided, charmer, pwws, exhaustive.",
            SEARCH,
            "N",
            check=checks.count(),
        ),
    ]


class GoalOptions(TypedDict, total=False):
    target: Target
    remove: Annotated[
        str | None,
        Option("A word that must leave the output.", GOAL, "WORD", check=checks.not_blank),
    ]
    chrf: Chrf
    damage: Annotated[
        bool, Option("A corrector must damage an untouched word.", GOAL, default=False)
    ]
    any_change: Annotated[
        bool, Option("Any change in a sequence or a number will do.", GOAL, default=False)
    ]
    continuation: Annotated[
        str | None,
        Option("Raise the perplexity of this continuation.", GOAL, "TEXT", check=checks.not_blank),
    ]
    perplexity_ratio: Annotated[
        float, Option("By how many times. Default: 2.", GOAL, "R", 2.0, check=checks.above(1))
    ]
    min_change: MinChange
    goal: OwnGoal


class SpaceOptions(TypedDict, total=False):
    """Which edits are allowed, whatever their unit."""

    edits: Edits
    alphabet: Alphabet
    position: Position
    field: Field
    neighbours: Annotated[
        int | None, Option("Substitute only the K nearest words.", EDITS, "K", check=checks.count())
    ]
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
    """Keeping edits natural, with the help of other models."""

    masked_lm: Annotated[
        PathLike | None,
        Option(
            "Take the words to put in from this masked language model.",
            NATURAL,
            "MODEL",
            check=checks.name_or_path,
        ),
    ]
    min_similarity: Annotated[
        float | None,
        Option(
            "The least sentence similarity to the original, up to 1.",
            NATURAL,
            "S",
            check=checks.above(0, 1),
        ),
    ]
    max_perplexity_ratio: Annotated[
        float | None,
        Option(
            "The most that the text's perplexity may grow, in times.",
            NATURAL,
            "R",
            check=checks.above(0),
        ),
    ]
    keep_negations: Annotated[
        bool | None,
        Option("Add or drop no negation. The default with any of the three above.", NATURAL),
    ]
    evade: Annotated[
        PathLike | None,
        Option(
            "Stay under the threshold of this calibration from detect.",
            NATURAL,
            "FILE",
            check=checks.name_or_path,
        ),
    ]
    judge: Judge
    encoder: Encoder


class SearchOptions(
    MethodOptions, GoalOptions, SpaceOptions, NaturalOptions, LanguageOptions, total=False
):
    """Everything but the model that decides a search's results."""

    unit: Unit
    seed: Seed
    prefix: Prefix
