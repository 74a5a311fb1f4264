"""Turn a filled template into the tokens that a Hugging Face generator reads."""

import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from jinja2 import TemplateError

from seqfool.core.capabilities import Window
from seqfool.core.conversation import MESSAGES, TOOLS
from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import MAIN_FIELD, PAIR_FIELD, Input, Prompt
from seqfool.core.model import Use
from seqfool.core.replies import Place, Span, Tokens
from seqfool.core.request import RequestTemplate
from seqfool.models.backends.huggingface.base import ANCHOR
from seqfool.models.backends.huggingface.causal import CausalModel
from seqfool.models.backends.huggingface.forcing import CausalForcing, Forcing, Seq2SeqForcing
from seqfool.models.backends.huggingface.generation import refuse_pipeline
from seqfool.models.backends.huggingface.requests import (
    refuse,
    rendered,
    require_honoured,
    require_whole,
    template_arguments,
)
from seqfool.models.backends.huggingface.seq2seq import Seq2SeqModel
from seqfool.models.backends.network import places_by_word
from seqfool.models.backends.tensors import Ids
from seqfool.models.batching import run_in_batches
from seqfool.models.uses.prompts import Prompting, require_plain_text
from seqfool.models.wrapper import NetworkWrapper
from seqfool.tasks.reply import OPENS_THINKING

_MESSAGE, _REPLY = "SEQFOOLMESSAGE", "SEQFOOLREPLY"
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(?P<format>[^"'\\]*)\1\s*\)""")

Generating = CausalModel | Seq2SeqModel
Row = TypeVar("Row")
Out = TypeVar("Out")

COUNTED_TOKENS = 96
"""A longer row counts as this long in a batch. Alone, it would share nothing with other rows."""


class _Chat:
    def __init__(self, name: str, tokenizer: Any, system: str | None, given: Any = None) -> None:
        """`given` is the user's own request, if there is one."""
        if given is not None and not tokenizer.chat_template:
            raise InputError(
                f"{name} has no chat template for the request's messages. Give a chat model, or a "
                'request with a "prompt".'
            )
        if not tokenizer.chat_template:
            raise InputError(
                f"{name} has no chat template. Leave out --chat and --system, and put the whole "
                "prompt in --template."
            )
        self._name, self._tokenizer = name, tokenizer
        self._arguments = template_arguments(given or {})
        self._system = [] if system is None else [{"role": "system", "content": system}]
        try:
            self._template = _with_a_fixed_date(tokenizer.get_chat_template())
            frame, problem = self.around(_MESSAGE), "it leaves a message out"
        except (TemplateError, TypeError, ValueError) as error:
            frame, problem = "", str(error).rstrip(".")
        if _MESSAGE not in frame or (system or "").strip() not in frame:
            remedy = "Give --no-chat" if system is None else "Move --system into --template"
            raise InputError(f"The chat template of {name} cannot be used: {problem}. {remedy}.")
        self.before, _, self.after = frame.partition(_MESSAGE)
        if (given or {}).get("reasoning_effort") and "reasoning_effort" not in self._template:
            refuse(name, "the request's reasoning_effort")

    def for_request(self, body: Any) -> str:
        template = self._template
        if body.get(TOOLS) and isinstance(self._tokenizer.chat_template, dict):
            template = self._tokenizer.get_chat_template(tools=body[TOOLS])  # It has one for them.
        return rendered(self._name, self._tokenizer, template, body)

    def around(self, message: str) -> str:
        """Return all that the model reads before it replies."""
        return self._rendered([{"role": "user", "content": message}], add_generation_prompt=True)

    def space_before_a_reply(self) -> str:
        """Return the space that Llama 2's template writes there. Most templates write none."""
        turns = [{"role": "user", "content": _MESSAGE}, {"role": "assistant", "content": _REPLY}]
        whole = self._rendered(turns, add_generation_prompt=False)
        return " " if f"{self.after} {_REPLY}" in whole else ""

    def _rendered(self, turns: list[dict[str, str]], add_generation_prompt: bool) -> str:
        text: str = self._tokenizer.apply_chat_template(
            [*self._system, *turns],
            add_generation_prompt=add_generation_prompt,
            tokenize=False,
            chat_template=self._template,
            **self._arguments,
        )
        return text


def _with_a_fixed_date(template: str) -> str:
    """Fix the date that some templates write, so that it cannot change during a run."""
    now = datetime.now()
    return _CLOCK.sub(lambda call: repr(now.strftime(call["format"])), template)


class _PromptTokeniser:
    """A prompt that is too long loses the end of the row's text, and none of its instruction."""

    def __init__(self, tokenizer: Any, chat: _Chat | None, drops_end: bool) -> None:
        """`drops_end` is for a causal model whose tokeniser closes every text with an end token."""
        self._tokenizer, self.chat = tokenizer, chat
        self._end = -1 if drops_end and chat is None else None

    def ids(self, inputs: Sequence[Input], rooms: Sequence[int]) -> list[Ids]:
        """`rooms` holds the most tokens that each may have."""
        rows = self._encoded([self._text(each) for each in inputs])["input_ids"]
        return [
            tuple(ids[: self._end] if len(ids) <= room else self.fitted(strings, room)[0].ids)
            for strings, room, ids in zip(inputs, rooms, rows, strict=True)
        ]

    def fitted(self, strings: Input, room: int) -> tuple[Tokens, dict[str, Span]]:
        """Return the tokens, and what is left of any field that had to be cut."""
        whole = self._whole(strings)
        excess = len(whole.ids) - room
        if excess <= 0:
            return whole, {}
        texts = [name for name in (MAIN_FIELD, PAIR_FIELD) if name in strings.fields]
        name = max(texts, key=lambda name: len(strings.field(name)))
        start = strings.offset(name)
        end = start + len(strings.field(name))
        segment = strings.segment_of(name)
        own = [
            (number, place)
            for number, place in enumerate(whole.places)
            if place and place.segment == segment and start < place.end <= end
        ]
        copies = self._text(strings.with_field(name, _MESSAGE)).count(_MESSAGE)
        if len(own) <= excess or copies > 1:
            raise InputError(
                f"The prompt has {len(whole.ids):,} tokens, and the model has room for "
                f"{max(room, 0):,}. Shorten the template, the row or the reply."
            )
        cut = {number for number, _ in own[-excess:]}
        kept = [number for number in range(len(whole.ids)) if number not in cut]
        tokens = Tokens(strings, [whole.ids[n] for n in kept], [whole.places[n] for n in kept])
        return tokens, {name: (0, own[-excess - 1][1].end - start)}

    def _text(self, strings: Input) -> str:
        if (body := strings.body()) is not None:
            return self.chat.for_request(body) if self.chat else str(body["prompt"])
        return self.chat.around(strings.seen()) if self.chat else strings.seen()

    def _in_the_segments(
        self, places: Sequence[Place | None], text: str, strings: Input
    ) -> list[Place | None]:
        """Map places in the rendered request to places in the input's segments."""
        found: list[Place | None] = [None] * len(places)
        for segment, message in enumerate(strings.segments()):
            name = next(n for n in strings.fields if strings.segment_of(n) == segment)
            at = self._text(strings.with_field(name, _MESSAGE)).find(_MESSAGE)
            if at >= 0:
                lead = len(message) - len(message.lstrip())
                earliest = max(at - max(strings.offset(name), lead), 0)
                own = _in_the_message(places, text, message, earliest, segment)
                found = [before or place for before, place in zip(found, own, strict=True)]
        return found

    def _encoded(self, texts: list[str], with_offsets: bool = False) -> Any:
        return self._tokenizer(
            texts,
            add_special_tokens=self.chat is None,  # A chat template writes its own.
            return_attention_mask=False,
            return_offsets_mapping=with_offsets,
            verbose=False,
        )

    def _whole(self, strings: Input) -> Tokens:
        text, is_fast = self._text(strings), self._tokenizer.is_fast
        encoded = self._encoded([text], with_offsets=is_fast)
        ids = encoded["input_ids"][0]
        if is_fast:
            found = zip(encoded.sequence_ids(0), encoded["offset_mapping"][0], strict=True)
            places = [None if segment is None else Place(0, *span) for segment, span in found]
        else:
            places = places_by_word(text, ids, lambda part: self._encoded([part])["input_ids"][0])
        if strings.template.request:
            places = self._in_the_segments(places, text, strings)
        elif self.chat:
            places = _in_the_message(places, text, strings.seen(), len(self.chat.before))
        return Tokens(strings, ids[: self._end], places[: self._end])


def _in_the_message(
    places: Sequence[Place | None], chat: str, message: str, earliest: int, segment: int = 0
) -> list[Place | None]:
    """Map places in the chat to places in the message, which the chat may have trimmed."""
    first = max(chat.find(message.strip(), earliest), earliest)
    last = first + len(message.strip())
    shift = first - (len(message) - len(message.lstrip()))
    return [
        Place(segment, max(place.start, first) - shift, min(place.end, last) - shift)
        if place and first < place.end and place.start < last
        else None
        for place in places
    ]


def _special_tokens(tokenizer: Any, chat_frame: str) -> re.Pattern[str] | None:
    """Match the special tokens, also those that only the added tokens or the chat list."""
    added = (
        token.content
        for token in tokenizer.added_tokens_decoder.values()
        if token.special or (token.content.strip() and token.content in chat_frame)
    )
    markers = sorted({*tokenizer.all_special_tokens, *added}, key=lambda each: (-len(each), each))
    return re.compile("|".join(map(re.escape, markers))) if markers else None


class PromptedModel(NetworkWrapper[Generating]):
    """Hold what a generator needs for a prompt, whether it picks a choice or replies freely."""

    module: Any
    forcing: Forcing

    def __init__(self, network: Generating, prompting: Prompting, has_choices: bool) -> None:
        super().__init__(network)
        self.chat = chat = _chat_for(network, prompting)
        template = Prompt().written if prompting.template is None else prompting.template
        if has_choices and isinstance(network, CausalModel) and chat is None:
            template = template.rstrip(" ")  # The space is part of a choice's first token.
        request = network.use.request
        if chat and not request:
            request = RequestTemplate(system=prompting.system)
        is_given = request and request.given is not None
        prompt = None if is_given else Prompt(template)
        self.use = Use(prompt=prompt, request=request, default_field=MAIN_FIELD)
        drops_end = isinstance(network, CausalModel) and network.appends_end
        self.tokeniser = _PromptTokeniser(network.tokenizer, chat, drops_end)
        self._frame = chat.before + chat.after if chat else ""
        self.reserved = _special_tokens(network.tokenizer, self._frame)
        self._instructions = self._frame + template
        self._instructions += json.dumps(request.given) if request and is_given else ""
        self._before_a_reply = _before_a_reply(template, chat)
        end = (chat.after if chat else template).rstrip()
        self.thinks_at_once = any(tag.end() == len(end) for tag in OPENS_THINKING.finditer(end))
        """A prompt may open the model's thinking, so that its reply only closes it."""
        # A pipeline puts its prefix before a plain text, and not into a chat.
        self._piped_prefix = "" if chat else network.piped.prefix
        if chat and (extras := network.piped.chat_extras):
            refuse_pipeline(self.name, f"gives its chat template {' and '.join(extras)}")

    def _adopt(self, network: Generating) -> None:
        super()._adopt(network)
        self.forcing = (
            CausalForcing(network) if isinstance(network, CausalModel) else Seq2SeqForcing(network)
        )

    @abstractmethod
    def _longest_output(self, strings: Input) -> int: ...

    def _room(self, strings: Input) -> int:
        return self.forcing.room(self._longest_output(strings))

    def _prompts(self, inputs: Sequence[Input]) -> list[Ids]:
        return self.tokeniser.ids(inputs, list(map(self._room, inputs)))

    def _output_ids(self, text: str) -> Ids:
        return self.forcing.output_ids(text, self._before_a_reply)

    def _in_batches(
        self,
        rows: Sequence[Row],
        run: Callable[[list[Row]], Sequence[Out]],
        length: Callable[[Row], int],
        group: Callable[[Row], Hashable] | None = None,
    ) -> list[Out]:
        return run_in_batches(
            self,
            rows,
            run,
            lambda row: min(length(row), COUNTED_TOKENS),
            group or (lambda row: length(row) // COUNTED_TOKENS),
        )

    def measure_noise(self) -> None:
        self.forcing.forget()  # The user may have trained the model since the last job.
        super().measure_noise()

    def input_of(self, example: Example, prefix: str = "") -> Input:
        prefix = prefix or self._piped_prefix
        strings = super().input_of(example, prefix)
        require_plain_text(self, strings, prefix)
        self.require_honoured(strings)
        self.network.require_room(self._prompts([strings]))  # Both raise if it cannot fit.
        return strings

    def require_honoured(self, strings: Input) -> None:
        """Refuse a row's request if a part of it would not reach the model."""
        if (body := strings.body()) is not None:
            require_honoured(self.name, body)
            if self.chat:
                require_whole(self.name, body, self.chat.for_request)

    def tokenise(self, strings: Input) -> Tokens:
        return self.tokeniser.fitted(strings, self._room(strings))[0]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(zip(self._prompts(inputs), (each.choices for each in inputs), strict=True))

    def visible(self, strings: Input) -> dict[str, Span]:
        _, cut = self.tokeniser.fitted(strings, self._room(strings))
        return Window.visible(self, strings) | cut

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{super().fingerprint()} {self._frame}".encode()).hexdigest()


def _chat_for(network: Generating, prompting: Prompting) -> _Chat | None:
    request = network.use.request
    if request and request.given is not None:
        require_honoured(network.name, request.given)
        has_messages = MESSAGES in request.given
        return _Chat(network.name, network.tokenizer, None, request.given) if has_messages else None
    by_default = (prompting.template is not None or request) and network.tokenizer.chat_template
    is_asked = prompting.chat or prompting.system is not None or by_default
    if prompting.chat is False or not is_asked:
        return None
    return _Chat(network.name, network.tokenizer, prompting.system)


def _before_a_reply(template: str, chat: _Chat | None) -> str:
    """Return text like the end of the prompt, with any space that a reply starts with."""
    if chat:
        return ANCHOR + chat.after + chat.space_before_a_reply()
    return ANCHOR + (template[-1] if template[-1:].isspace() else " ")
