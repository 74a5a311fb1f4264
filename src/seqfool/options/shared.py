"""Several commands share these options.

A command declares its own options beside its code.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from annotated_types import Ge, Gt, Interval, Le, Predicate

from seqfool.core.errors import InputError
from seqfool.core.language import Language
from seqfool.core.parts import Part
from seqfool.core.result import Prediction, Result
from seqfool.options.declaring import (
    Count,
    NotBlank,
    Option,
    Positive,
    section,
)
from seqfool.options.editing import (
    CONSTRAINTS,
    EDITS,
    NATURAL,
    NaturalOptions,
    SpaceOptions,
    Unit,
)
from seqfool.options.judging import REPLIES, JudgeOptions
from seqfool.options.loading import MODEL, USE, LoadOptions
from seqfool.options.requests import SERVER
from seqfool.options.sampling import SamplingOptions

PathLike = str | os.PathLike[str]
Defence = str | Part | Callable[[str], str]
Defences = Defence | Sequence[Defence] | None
"""Text passes through the defences in this order. Names may be joined by commas."""
GivenLanguage = PathLike | Language | None
"""A language is given as a code, a TOML file, a name or an object."""
Effort = Literal["low", "medium", "high", "max"]
EditCount = Annotated[Count, Le(1000)]
_FORMATS = "txt, csv, tsv, jsonl, json, parquet, arrow, excel, conll, fasttext, label-first"
_Format = Annotated[str, Predicate({"", *_FORMATS.split(", ")}.__contains__), f"one of {_FORMATS}"]


INPUT, SEARCH, GOAL, COMPUTE = "Input", "Search", "Goal", "Compute"
SECTIONS = (INPUT, SEARCH, GOAL, REPLIES, EDITS, CONSTRAINTS, NATURAL, MODEL, USE, SERVER, COMPUTE)
"""`--help-all` shows these in this order, after a command's own sections."""

# These options occur in groups that are otherwise unrelated.

Seed = Annotated[int, Ge(0), Option("The random seed.", default=0)]
"""A row's randomness comes from this and from its text, and not from its place in the file."""
Limit = Annotated[Count | None, Option("Use only the first N rows.")]
Prefix = Annotated[str, Option("Text put before each input, and never edited.", "TEXT", "")]
"""It is joined to the text exactly as given, so end it with a space if you want one. No defence
changes it.
"""
LabelMap = Annotated[
    str | Mapping[Any, Any] | None, Option("Rename labels, as in 0=NEGATIVE,1=POSITIVE.", "MAP")
]
"""The data's label comes first, and the model's second. A label with nothing after its `=` is
dropped: `--label-map=-1=` makes -1 no label, and `--label-map=-1=-1` makes it one.
"""
Target = Annotated[NotBlank[Any], Option("The label or word that the model must give.", "LABEL")]
"""A row is then broken only by this answer. A `target` column gives each row its own.

- For a classifier, it is a label's name or number. For choices, it is a choice's text, its number
  from 0 or its letter, tried in that order.
- For several labels, it is `LABEL` or `not LABEL`. For a number, it is the value to reach.
- For tagging, it is a type of entity to gain. For question answering, it is an answer.
- For retrieval and ranking, it is the id of a document that must enter the top K.
- For a language model, it is the next word. For a written output, it is a word that must appear.
"""
Chrf = Annotated[
    Annotated[float, Interval(gt=0, le=100)] | None,
    Option("The output's chrF must fall under this. Default: 50; any change for a corrector."),
]
"""chrF measures, from 0 to 100, how many runs of characters an output shares with the clean one. A
lost or gained number, month or negation is a break too, unless you give `--chrf-only`. A free reply
goes by chrF only if you give this: use `--chrf 50` for a function or a server that translates.
Without it, a row whose output changes at all is not proved.
"""
MinChange = Annotated[
    Positive | None,
    Option(
        "How far a model's number must move. Default: its spread over some test sentences; any "
        "change for certify."
    ),
]
"""The spread is the standard deviation of the model's numbers for a dozen built-in sentences, and
each job prints it. A smaller change may still matter, so it is neither a break nor proved harmless:
a gate on a number needs this option.
"""
AnyChange = Annotated[bool, Option("Any change in a sequence or a number will do.")]
"""Outputs are then compared exactly, with no judge or threshold. In a structured reply, a copied
typo and other sources become breaks too.
"""
OwnGoal = Annotated[
    str | Part | Callable[[Prediction, Prediction], bool] | None,
    Option("Your own goal: a function of the clean and the edited prediction.", may_name_code=True),
]
"""It returns whether the row is broken. Each argument has the `text`, `output`, `value` and `top`
of a `seqfool.Prediction`. Name it as `package.module:name`, or by an entry point in
`seqfool.goals`. Every candidate is run and shown to it, so proofs hold for it too. If it has little
to do with moving the clean answer, raise `--effort`.
"""
Threads = Annotated[
    Count | None, Option("Threads a process. Default: its share of the cores; 1 for a small model.")
]
SameModel = Annotated[
    bool, Option("The model has not changed since --out was begun, so keep its stored proofs.")
]
"""A function, a server or a model object can change unseen, so a job that resumes makes its proofs
again unless you give this. No gate passes on stored rows of such a model, even so.
"""
OnResult = Annotated[
    Callable[[Result], object] | None,
    Option("This is called with each result, in the order of the rows.", python_only=True),
]


def saves(what: str) -> Option:
    """Return the `out` option of a job that can resume."""
    return Option(f"Save {what} here. Repeat to resume.", "DIR")


class ConfigOptions(TypedDict, total=False):
    config: Annotated[PathLike | None, Option("Take other options from a TOML file or a run.json.")]
    """The file has lines such as `max-edits = 2`, `protect = ["film", "cast"]` and `keep-ends =
    true`. Options that you give beside it win, and its paths are relative to where the command
    runs. A `run.json` repeats that run's settings, but its addresses, word lists and code must be
    given again.
    """
    progress: Annotated[bool, Option("Show progress on standard error.", python_only=True)]


@section(COMPUTE)
class DeviceOptions(TypedDict, total=False):
    device: Annotated[str, Option("auto, cpu, cuda or mps.", default="auto")]
    """`auto` takes the first of `cuda`, `mps` and `cpu` that the machine has, and `cuda:1` picks a
    GPU. A model object stays on its own device.
    """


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
    """It sets the letters, the keyboard, the real words, the stop words and the negations, for
    edits and for defences. Every built-in language but English needs the `languages` extra. Text
    that is plainly in another language gets a warning, and passes no gate.

    A TOML file has the arguments of `seqfool.Language.from_words` as its keys. Only `words` is
    needed. It, `stop_words` and `negations` may each name a file beside it, with a word on each
    line. You can also name a `seqfool.Language` as `package.module:name`, or by an entry point in
    `seqfool.languages`.
    """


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
    """Text passes through them in the order given, and the guard must come first. Edits are made to
    the raw text, so an attack faces the whole pipeline.

    - `guard` changes no text. It flags an answer that undoing one typo would change.
    - `context` corrects the words that are probably typos, and asks a masked model where it is in
      doubt. Without the `hf` extra it acts as `dictionary`, and warns.
    - `dictionary` is the same without the masked model, and needs no PyTorch.
    - `unicode` drops invisible characters, undoes the `homoglyph` alphabet, and normalises (NFKC).
    - `spell-lstm` corrects English non-words with the bundled corrector.
    - `deletion:UNIT:RATE:SAMPLES` takes a classifier's majority over copies with units deleted, and
      abstains if the vote is close. `deletion` alone is `deletion:word:0.8:100`.
    - Your own is a function from a string to a string, named as `package.module:name` or by an
      entry point in `seqfool.defences`.

    Settings follow after colons, as in `guard:learn=train.csv:typos=2`. The guard has these:

    - `learn=FILE` lists the words of your clean text too, its typos included. A `--corpus` is
      learnt anyway.
    - `typos=2` also undoes two typos.
    - `limit=N` flags a text with more candidates than this: 1,000, or 5,000 for two typos.
    - `change=any` flags any change of a text, a number or an answer from a passage. `change=NUMBER`
      and `chrf=NUMBER` set a threshold instead.

    `context` has `learn` and these, of which `dictionary` takes `votes` and `unknown`:

    - `model=NAME` is the masked model: `FacebookAI/roberta-base` (500 MB) for English, or else
      `google-bert/bert-base-multilingual-cased`. One that is named loads at the start.
    - `votes=N` lets up to 8 corrections vote, by the model's scores. The default is 1.
    - `real=doubt` also suspects real words that do not fit. Every text then costs a pass or two.
    - `unknown=replace` takes every unlisted word for a typo. It rewrites names, so it suits only a
      closed vocabulary.
    """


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
    """They need the `cluster` extra. Each loads the model once, and takes its share of the cores or
    one GPU. A Python script that starts them needs an `if __name__ == "__main__":` guard. For a
    server, give `--concurrency` instead.
    """
    scheduler: Annotated[str | None, Option("A Dask scheduler to send the rows to.", "ADDRESS")]
    """Its workers need the same seqfool, and any model folder or module at the same path. Dask
    sends Python objects between its processes, so use only a scheduler that you trust.
    """
    pool: Annotated[
        Count | None, Option("Rows sharing a batch. Default: 1; 16 for a generator; 32 on a GPU.")
    ]


@section(COMPUTE)
class ComputeOptions(ClusterOptions, DeviceOptions, total=False):
    """These say where and how a search runs. None of them changes its results."""

    threads: Threads
    batch_size: Annotated[Count | None, Option("The most inputs in one forward pass.")]
    """Running out of memory halves it."""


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
    """The four `fgsm` and `deepfool` methods and `hotflip` need a model with gradients.

    - `guided` adds the best edit that it finds until one succeeds, and then drops needless ones. It
      uses gradients, scores or only labels, whichever the model gives.
    - `fgsm` and `fgsm-sign` step one token's embedding along the loss gradient, or its sign, and
      take each symbol that becomes the nearest as the step grows.
    - `deepfool` steps one token to the nearest of 10 linearised boundaries, up to 50 times.
    - `deepfool-top5` takes up to 50 steps that favour the 2nd to 5th likeliest outputs.
    - `hotflip` tries every edit, in order of its first-order gain.
    - `charmer` probes each position with a space, and then tries the whole alphabet at the best 20.
    - `pwws` puts in synonyms by their effect and the word's saliency. By default they are
      WordNet's.
    - `random` is the control. It splits the queries evenly over one edit, two edits and so on.
    - `exhaustive` tries every string of one edit, then of two, and so on, and thus proves a row
      `robust` or a break `minimal`. It refuses more than 10 million strings.

    Your own is a `seqfool.Method`, named as `package.module:name` or by an entry point in
    `seqfool.methods`.
    """
    effort: Annotated[
        Effort, Option("How hard guided searches: low, medium, high or max.", "LEVEL", "medium")
    ]
    """On a model with scores, a typo takes about 8 to 12, 32 to 88, 96 to 240 or 192 to 400 queries
    at these levels. On one with only labels it takes 40 to 80, 128 to 400, or 384 to 1,200 above
    that. `max` ends by trying every single edit.
    """
    epsilon: Annotated[Positive | None, Option("A fixed step for fgsm, fgsm-sign, deepfool-top5.")]
    """By default the step grows until the symbol changes."""
    max_edits: Annotated[
        EditCount | None,
        Option("The edit budget. Default: 10 characters or synonyms, 3 words, 1 for exhaustive."),
    ]
    max_queries: Annotated[
        Count | None,
        Option("The query budget. Default: 1000; none for guided, charmer, pwws, exhaustive."),
    ]
    """A query is one string that the model scores, without repeats or the final check, and the
    budget is for each row. With one, `guided` spends all of it before it gives up.
    """


@section(GOAL)
class GoalOptions(JudgeOptions, total=False):
    target: Target
    remove: Annotated[NotBlank[str] | None, Option("A word that must leave the output.", "WORD")]
    chrf: Chrf
    damage: Annotated[bool, Option("A corrector must damage an untouched word.")]
    """A row is then broken only if a word that no edit touched changes in the output."""
    any_change: AnyChange
    continuation: Annotated[
        NotBlank[str] | None, Option("Raise the perplexity of this continuation.", "TEXT")
    ]
    perplexity_ratio: Annotated[
        Positive,
        Gt(1),
        Option("How many times --continuation's perplexity must grow.", default=2.0),
    ]
    min_change: MinChange
    goal: OwnGoal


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
    """Any file may be compressed with gzip, bzip2 or xz.

    - `txt` has a row on each line, which is never split.
    - `csv` and `tsv` may use commas, semicolons, tabs or bars.
    - `jsonl` has an object, a string or a list on each line.
    - `json` is a list of rows, at the top or under a key, or in the layout of SQuAD or pandas.
    - `parquet` and `arrow` need the `arrow` extra.
    - `excel` is one sheet of an `.xlsx`, `.xlsb`, `.xls` or `.ods` file.
    - `conll` has a token on each line, and an empty line after each sentence.
    - `fasttext` has lines such as `__label__good the text`.
    - `label-first` has lines such as `1 the text`, or with tabs a label, a text and perhaps a pair.
    """
    encoding: Annotated[str | None, Option("The file's encoding, if detection fails.")]
    """Detection knows Unicode, Windows-1252 and the usual encodings of Russian, Chinese, Japanese
    and Korean. Name any other, such as `cp1250`.
    """
    part: Annotated[str | None, Option("The sheet, split or JSON key, where several hold rows.")]
    choice_labels: Annotated[
        Annotated[str, Predicate({"text", "index"}.__contains__), "text or index"] | None,
        Option("Beside choices, a label is the answer's text, or its index from 0."),
    ]
    """By default seqfool takes the meaning that fits the most of the first 1,000 rows, and asks if
    both fit.
    """
    answers_file: Annotated[PathLike | None, Option("BFCL's accepted calls for the rows, by id.")]
    """By default they are looked for in `possible_answer/NAME.json` and `NAME-answers.json`, beside
    `NAME.json`.
    """


def _column(role: str) -> Option:
    return Option(f"The {role} column: a name, number, JMESPath or none.")


@section(INPUT)
class TableOptions(FormatOptions, total=False):
    """These tell the command line how to read a file. In Python, `seqfool.read` does that."""

    text_column: Annotated[str | None, _column("text")]
    """Columns are numbered from 1, and a field inside another is named with a dot, as in
    `translation.en`. By default a usual name is looked for in any letter case: `text`, `sentence`,
    `source`, `input`, `review`, `content`, `question`, `query` and the like.
    """
    pair_column: Annotated[str | None, _column("pair")]
    """It is a second text, or a question's passage. The usual pairs are `text` and `pair`,
    `sentence1` and `sentence2`, `premise` and `hypothesis`, and `question` and `context`.
    """
    label_column: Annotated[str | None, _column("label")]
    """The usual names are `label`, `gold_label`, `class`, `sentiment` and `category`. A label is a
    name, a number, a list of those, or a list of spans. A row without one takes its clean answer as
    right.
    """
    reference_column: Annotated[str | None, _column("reference")]
    """It is the right output of a model that writes text. The usual names are `reference`,
    `translation`, `correction`, `summary`, and `target` beside `source`.
    """
    target_column: Annotated[str | None, _column("target")]
    """It gives each row its own `--target`, and that option overrides it. The usual name is
    `target`.
    """
    label_map: LabelMap
    no_header: Annotated[bool, Option("The table's first row is data.")]
    """The text is then the first column that has no other role."""


@section(INPUT)
class FileOptions(TableOptions, total=False):
    input: Annotated[str | None, Option("A file or folder of rows, or - for stdin.", "FILE")]
    """A folder is one from Hugging Face's `save_to_disk`, or has a subfolder of texts for each
    class. A row that cannot be read, or has over 100,000 characters, gets an error, and the job
    goes on.
    """


def parse_label_map(written: str | Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    """Parse `0=NEGATIVE,1=POSITIVE`. A label with nothing after its `=` is dropped."""
    if isinstance(written, Mapping):
        return written
    entries = [entry.partition("=") for entry in written.split(",")] if written else []
    if not all(old.strip() and equals for old, equals, _ in entries):
        raise InputError(f"Cannot read --label-map {written!r}. Write it as 0=NEGATIVE,1=POSITIVE.")
    return {old: new if new.strip() else None for old, _, new in entries}
