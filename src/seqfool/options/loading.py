"""These options say how a model is loaded, and what it is asked to do."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from seqfool.core.parts import Part
from seqfool.options.answers import AnswerPath
from seqfool.options.declaring import (
    Count,
    NameOrPath,
    NotBlank,
    OpenFraction,
    Option,
    Regex,
    section,
)
from seqfool.options.requests import ServerOptions

MODEL = "Model"
USE = "Prompts, choices and documents"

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
        str | os.PathLike[str] | Mapping[str, Any] | None,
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
        str | os.PathLike[str] | Iterable[Any] | Mapping[Any, str] | None,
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
        str | os.PathLike[str] | Iterable[Any] | Mapping[Any, Any] | None,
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
