"""Prompt a generator, whichever backend runs it, and put any model's text in a template.

A generating backend is of one of two kinds. A `Generator` only writes replies, as a server does. A
`ScoringGenerator` can also score any continuation, as a network does.
"""

import copy
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

from seqfool.core.capabilities import Outputs, Runtime, Window
from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.example import CHOICES
from seqfool.core.inputs import MAIN_FIELD, Input, Prompt
from seqfool.core.json_values import as_json
from seqfool.core.model import Model, Use
from seqfool.core.replies import Reply
from seqfool.core.request import RequestTemplate
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answer_path import (
    asks_for_ids,
    picking_options,
    refuse_beside_choices,
    with_answer,
)
from seqfool.models.uses.answer_pattern import as_text_model
from seqfool.models.uses.reply_choices import ChoicesByReply, Step
from seqfool.models.wrapper import Wrapper
from seqfool.tasks.application import ApplicationReply
from seqfool.tasks.classification import Classification
from seqfool.tasks.next_word import NextWord
from seqfool.tasks.reply import DEFAULT_REPLY_TOKENS, Written, answer_start, cut_off
from seqfool.tasks.seq2seq import Seq2Seq
from seqfool.tasks.structured import structured, written_calls, written_from
from seqfool.tasks.tool_calls import Calls

Some = TypeVar("Some", bound=Model)


class Prompting(NamedTuple):
    """Hold the options that say how a generator is asked. None stands for the default."""

    template: str | None = None
    chat: bool | None = None
    system: str | None = None
    max_new_tokens: int | None = None


class Completion(NamedTuple):
    """Hold one reply as a `Generator` wrote it."""

    text: str
    steps: tuple[Step, ...] = ()
    """Each token has a step, if the log-probabilities are known."""
    is_cut_off: bool = False
    thinking: str = ""
    """Some thinking comes apart from the text. Thinking in tags is part of `text`."""
    problem: str | None = None
    """A problem says why the text is not the model's answer, as when a filter stopped it."""
    calls: Calls = ()
    """The tools that the reply calls are its answer, in place of any text."""
    value: Any = None
    """An endpoint's whole reply is kept, if that is JSON."""
    sources: tuple[str, ...] = ()
    """The reply cites the documents with these ids."""


def is_unfinished(thinking: int | None, is_cut_off: bool, continues: bool) -> bool:
    """Say whether a reply gives no answer. Only a plain continuation may end at the limit.

    `thinking` is the length of the model's thinking, or None if that never ends.
    """
    return thinking is None or (is_cut_off and (thinking > 0 or not continues))


class Generator(Model, Runtime, Window, Outputs):
    """Write replies. By defining `generate`, a backend gets templates, choices and patterns."""

    task = ApplicationReply()
    use = Use(request=RequestTemplate(), default_field=MAIN_FIELD, depends_on_columns=True)
    noun = "model"
    """Reports call it by this word, as in "the server's reply"."""
    prompting = Prompting()
    gives_log_probs = False

    @abstractmethod
    def generate(self, inputs: Sequence[Input], fresh: bool = False) -> list[Completion]:
        """Reply to each `input.seen()` as `prompting` says. If `fresh`, reuse no earlier reply."""

    def configured(self, prompting: Prompting, wants_log_probs: bool) -> Self:
        """Return a copy that asks in this way. Choices are read better with log-probabilities."""
        own = copy.copy(self)
        own.prompting = prompting
        kind = "continuation" if own.continues else "reply"
        own.output_type = f"the {own.noun}'s {kind}, of up to {own.max_new_tokens:,} tokens"
        return own

    @property
    def max_new_tokens(self) -> int:
        return self.prompting.max_new_tokens or DEFAULT_REPLY_TOKENS

    @property
    def reply_limit(self) -> int | None:
        """Return the limit on tokens that seqfool sets, or None if it sets none."""
        return self.max_new_tokens

    @property
    def continues(self) -> bool:
        """Say whether the next few tokens were asked for, and not a whole reply."""
        return self.prompting.chat is False and self.prompting.max_new_tokens is not None

    def written(self, completion: Completion) -> Written:
        """Split off any thinking, or raise if the text is not all of the model's answer."""
        if completion.problem:
            raise NoAnswerError(completion.problem)
        text, start, is_cut = completion.text, answer_start(completion.text), completion.is_cut_off
        if completion.calls and not is_cut:
            return written_calls(completion.calls, as_json(completion.value))
        if is_unfinished(start, is_cut, self.continues and not completion.thinking):
            raise cut_off(self.name, self.reply_limit)
        if completion.value is not None and not (text or completion.thinking):
            return written_from(completion.value)
        limit, value = self.max_new_tokens if is_cut else None, as_json(completion.value)
        own = Written(text[start:].strip(), (), (), text[:start], limit, value=value)
        return replace(own, sources=completion.sources)

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self._reply_from, self.generate(inputs), inputs))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self._reply_from(self.generate([strings], fresh=True)[0], strings)

    def _reply_from(self, completion: Completion, strings: Input) -> Reply:
        written = self.written(completion)
        if not written.text:
            # Otherwise a model that never gets to its answer would look robust.
            raise NoAnswerError(
                f"{self.name} gave an empty reply. If it thinks before it answers, raise "
                "--max-new-tokens."
            )
        return structured(written, strings)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return [(strings.sent(), strings.choices) for strings in inputs]


class ScoringGenerator(Model):
    """Score continuations too, so its choices need no reply, and its replies can be rated."""

    can_chat = False
    """If true, it has a chat template, and reads rows that are conversations."""

    def sampling(self) -> Generator:
        """Return the model that draws its replies as `use.request` says."""
        raise InputError(f"{self.name} cannot sample. Set the request's temperature to 0.")

    @abstractmethod
    def writing(self, prompting: Prompting) -> Model:
        """Return the model that generates a reply to each prompt."""

    @abstractmethod
    def choosing(self, prompting: Prompting, choices: Sequence[str]) -> Model:
        """Return the `ChoiceModel` that scores each choice as a continuation of the prompt."""


def as_prompted(model: Model, request: LoadRequest) -> Model | None:
    """Make a generator a classifier among choices, or a writer of replies."""
    if isinstance(model, Generator):
        return with_answer(_by_replies(model, request), request)
    if isinstance(model, ScoringGenerator) and _asks_for_a_prompt(model, request):
        return with_answer(_by_scores(model, request), request)
    return None


def _prompting(request: LoadRequest) -> Prompting:
    if request["chat"] is False and request["system"] is not None:
        raise InputError("--system is a message of a chat. With --no-chat, put it in --template.")
    return Prompting(*(request[name] for name in Prompting._fields))


def _by_replies(model: Generator, request: LoadRequest) -> Model:
    prompting = _prompting(request)
    has_choices = request["choices"] is not None or CHOICES in request.columns
    if has_choices:
        refuse_beside_choices(request)
    request.allow_uses(model.name, *Prompting._fields, "choices", *picking_options(model, request))
    writer = model.configured(prompting, wants_log_probs=has_choices)
    writer = _with_template(writer, prompting.template)
    return ChoicesByReply(writer, request["choices"] or ()) if has_choices else writer


def _by_scores(model: ScoringGenerator, request: LoadRequest) -> Model:
    prompting = _prompting(request)
    has_a_prompt = prompting.template is not None or model.use.request is not None
    has_a_column = CHOICES in request.columns and has_a_prompt
    is_stated = request["choices"] is not None or request.task_name == Classification.name
    if is_stated or (has_a_column and not _asks_for_a_reply(request)):
        name = f"{model.name} with choices"
        request.allow_uses(name, *set(Prompting._fields) - {"max_new_tokens"}, "choices")
        return model.choosing(prompting, request["choices"] or ())
    request.allow_uses(model.name, *Prompting._fields, *picking_options(model, request))
    return model.writing(prompting)


def would_reply(model: Model, request: LoadRequest) -> bool:
    """Say whether a language model is one for chat, or is given a prompt."""
    if not isinstance(model, ScoringGenerator):
        return False
    return model.can_chat or bool(request["request_file"]) or _asks_for_a_prompt(model, request)


def _asks_for_a_prompt(model: Model, request: LoadRequest) -> bool:
    """Say whether the request is for more than the next word, or a plain translation."""
    if request.task_name == NextWord.name:
        return False
    if not model.task.writes_text and _asks_for_a_reply(request):
        return True
    names = ("template", "system", "choices", "max_new_tokens")
    is_a_chat = bool(request["chat"] or model.use.request)
    return is_a_chat or any(request[name] is not None for name in names)


def _asks_for_a_reply(request: LoadRequest) -> bool:
    is_implied = any(map(request.options.get, ("answer_pattern", "answer_path", "max_new_tokens")))
    return is_implied or request.task_name == Seq2Seq.name


def as_templated(model: Model, request: LoadRequest) -> Model:
    """Put the text of any other model in a template, and pick the answer out of any text."""
    allowed = ["template"] if model.use.takes_templates else []
    picks = request["answer_pattern"] is not None or request["answer_path"] is not None
    writer = as_text_model(model) if picks or asks_for_ids(model, request) else None
    if writer:
        allowed += picking_options(model, request)
    request.allow_uses(model.name, *allowed)
    templated = _with_template(writer or model, request["template"])
    return with_answer(templated, request) if writer else templated


def _with_template(model: Some, template: str | None) -> Some:
    if template is None:
        return model
    own = copy.copy(model)
    own.use = replace(model.use, prompt=Prompt(template), default_field=MAIN_FIELD)
    return own


def require_plain_text(model: Wrapper[Any], strings: Input, prefix: str) -> None:
    """Refuse a row that spells a special token. Only the prefix and the template may do that."""
    if model.reserved is None:
        return
    own = prefix + (model.use.prompt.written if model.use.prompt else "")
    found = model.reserved.findall("\n".join([*strings.segments(), *strings.choices]))
    for token in Counter(found) - Counter(model.reserved.findall(own)):
        raise InputError(
            f"The row holds {token}, which {model.name} would read as a special token and not as "
            "text. Take it out."
        )
