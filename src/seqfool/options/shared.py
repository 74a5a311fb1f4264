"""Several commands share these options.

A command declares its own options beside its code.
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
"""A thesaurus is in WORDNETS, a file with a word and its substitutes on each line, or a table."""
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
WORDNET, WORDNET_CHECKED, WORDNET_UNCHECKED = "wordnet", "wordnet-checked", "wordnet-unchecked"
WORDNETS = (WORDNET, WORDNET_CHECKED, WORDNET_UNCHECKED)
"""A plan turns the first into one of the others, and a run stores which."""

MODEL, INPUT, SEARCH, GOAL, EDITS = "Model", "Input", "Search", "Goal", "Edits"
USE = "Prompts, choices and documents"
CONSTRAINTS, NATURAL, COMPUTE = "Constraints", "Naturalness", "Compute"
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
    """Other braces are plain text, so a prompt can show JSON. If the template has `{{`, doubled
    braces stand for single ones. `{choices}` lists the choices. Only the text is edited, unless
    `--field` says otherwise. A prompt that is too long loses the end of the row's text, and never
    the instruction. A row that spells a special token, such as `</s>`, gets an error.

    For an NLI model it is the hypothesis, by default `This example is {choice}.`
    """
    template_file: Annotated[NameOrPath | None, Option("A file that holds the --template.")]
    request_file: Annotated[
        PathLike | Mapping[str, Any] | None,
        Option(
            "The JSON body that your application sends, with {text} and other columns in it.",
            only_for="a chat model, a server or --url",
        ),
    ]
    """It works with a local chat model, `--base-url` or `--url`, and takes the place of
    `--template`, `--system` and `--max-new-tokens`. A run stores the whole body, so keep secrets
    out of it.

    - `"Question: {text}"` becomes that string, with the column's value in it. A name that is no
      column is an error, and `{{name}}` is the plain text `{name}`.
    - `"{passages}"` alone becomes the column's own value, such as a list. Within a list, its items
      take that place.
    - `"{messages}"` becomes the row's conversation, or one user message for a plain text.
    - `"{system}"` becomes the conversation's system message, which `{messages}` then leaves out.
    - `"{tools}"` becomes the row's tools. If it has none, the field is left out. So are
      `tool_choice`, `parallel_tool_calls` and `response_format`.

    Within a longer string, a list gets a line for each item. If your own messages hold `{text}`,
    `{messages}` is the turns before it. In a schema or a grammar, a name that is no column stays.

    A local model honours a request's limit, `stop`, penalties, `logit_bias`, settings of sampling
    and `chat_template_kwargs`, and is greedy without a temperature. It refuses any other field that
    could change the answer, and a row of which its chat template would drop a part.
    """
    chat: Annotated[
        bool | None, Option("Use the chat template. The default with --template.", only_for=_CHAT)
    ]
    """The filled template is then the user's message. On a server, `--no-chat` uses `/completions`
    in place of `/chat/completions`. If a local chat template writes today's date, a run resumes
    only on the same day.
    """
    system: Annotated[str | None, Option("A chat's system message.", "TEXT", only_for=_CHAT)]
    choices: Annotated[
        str | Sequence[str] | None,
        Option(
            "The answers open to a generator or NLI model. Default: a choices column.",
            "A,B",
            only_for="a generator with a --template, or an NLI model",
        ),
    ]
    """The model is then a classifier. A local generator answers with the choice that its reply is
    likeliest to start with, and a server with the one that its reply opens with. An NLI model
    answers with the choice that is most entailed, as in zero-shot classification. A local model
    that thinks before it answers needs `--answer-pattern` instead.

    A local generator's score is the probability of all of a choice's tokens, added up over its
    usual letter cases, and is not adjusted for their number. It gives no answer if no choice has a
    real chance. With `--answer-pattern` or `--max-new-tokens`, its `choices` column is only text
    for the template.
    """
    answer_pattern: Annotated[
        Regex[str] | None,
        Option(
            "The pattern of the answer within a reply.",
            "REGEX",
            only_for="a model that writes a reply",
        ),
    ]
    """The answer is the first group of the first match, or the whole match if there is no group.
    `(?#final number)` picks the number that a worked solution ends with. Labels are compared with
    the answer ignoring case, and numbers by value. No match is a break after an edit, and a wrong
    answer on the clean text. `harden` refuses a pattern.
    """
    answer_path: AnswerPath
    max_new_tokens: Annotated[
        Count | None,
        Option(
            "The longest reply. Default: 1,024, or 32 for a plain language model.",
            only_for="a generator with a --template and no choices",
        ),
    ]
    """A reply that reaches the limit is no answer: an error on the clean text, and a break after an
    edit. Thinking counts towards it, and a local model that thinks gets 32,768 by default. A chat
    on a server gets no limit by default. A language model outside a chat is tested on its next so
    many tokens.
    """
    corpus: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, str] | None,
        Option(
            "The documents to search, each with an id, a text and any title.",
            only_for="an embedding model or a cross-encoder",
        ),
    ]
    """Give a file in any format, of up to 100,000 documents. Without ids they are numbered from 0.
    In Python it may also be a list of texts, rows or `(id, text)` pairs, or a dict from ids to
    texts. A cross-encoder takes up to 200, unless each row lists its `candidates`.

    A query's document is the first of these that it has: those in `--qrels`, its pair, its label,
    or the best document for the clean query. The vectors are cached in `seqfool/corpora` under your
    cache folder, which you may delete.
    """
    qrels: Annotated[
        PathLike | Iterable[Any] | Mapping[Any, Any] | None,
        Option(
            "Each query's relevant documents, by id, as BEIR or TREC lists them.",
            only_for="retrieval with --corpus",
        ),
    ]
    """Give a table with the columns `query-id`, `corpus-id` and `score`, TREC's lines, or in Python
    a dict such as `{"q1": {"d7": 1}}`. A document is right if its score is above 0. Queries without
    one are left out before `--limit` counts. Without `--corpus`, the model's reply is read as a
    list of ids, the best first.
    """
    top_k: Annotated[
        Count | None,
        Option(
            "A query is broken when its document leaves the top N. Default: 1.",
            only_for="retrieval with --corpus, or for ranking",
        ),
    ]
    """With several right documents, it is broken when none is there. The right document loses a
    tie.
    """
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
    """Without it, seqfool reads the function's annotation, its code and its parameter's name, and
    asks if they do not tell.

    - `text`: one string.
    - `texts`: a list of strings.
    - `row`: a dict of the row's columns, with the edited `text` and without the right answer.
    - `messages`: the row's conversation in OpenAI's form, or one message from the user.
    """
    returns: Annotated[
        str | None,
        Option(
            "What a function returns: probabilities, logits, label, text, multilabel, number, "
            "spans or json, as any reply may. Default: what a few test sentences show.",
            "KIND",
            only_for="a function, or a Hugging Face classifier",
        ),
    ]
    """Every verdict rests on this, so nothing is proved while the output fits two types and the
    labels do not settle it. An output that contradicts the type stops the job. The last three are
    never inferred.

    - `probabilities`: a score from 0 to 1 for each class, or one for the second of two classes.
    - `logits`: a score for each class, or one number, where above 0 is the second class.
    - `label`: an integer, a bool or a string, alone or with its score.
    - `text`: a string, such as a translation or a reply.
    - `json`: a record, tool calls, or an answer with its sources. Any other reply is then invalid.
    - `number`: one number, such as a rating.
    - `multilabel`: a list of the labels that are on, or a score for each label by itself.
    - `spans`: entities, as records with `start`, `end` and `label`.

    Scores are numbers in order, a mapping from labels, or a record for each class. A label with its
    score is `{"label": ..., "score": ...}` or a tuple, and the score only steers the search. A
    batch is a list, generator, array, tensor, Series or DataFrame, or the tuple `(labels, scores)`.

    With `probabilities`, a label's score is the probability of that one label. The highest score
    wins, and the first of them wins a tie. With `multilabel`, scores outside 0 to 1 are logits.
    """
    task: Annotated[
        str | Part | None,
        Option(
            "Where the model does not say: classification, multilabel, regression, tagging, qa, "
            "ranking, retrieval, next_word, seq2seq or a task of your own.",
            may_name_code=True,
        ),
    ]
    """The task says when a row is broken, unless an option sets another goal.

    - `classification`: the label changes.
    - `multilabel`: a label goes on or off.
    - `regression`: the number moves by `--min-change`.
    - `tagging`: an entity is lost, gained, retyped or resized.
    - `qa`: the answer's token F1 against the right one falls under 0.5.
    - `retrieval`, `ranking`: the query's document leaves the `--top-k`.
    - `next_word`: the next word changes.
    - `seq2seq`: the output falls under `--chrf`, or a number or a negation changes. For a free
      reply, its meaning changes. A causal language model then writes a continuation.

    Your own is a `seqfool.Task`, named as `package.module:name` or by an entry point in
    `seqfool.tasks`.
    """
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
    """It is for NLLB, M2M100 and mBART, in the model's own codes. By default, that saved with the
    model holds.
    """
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
