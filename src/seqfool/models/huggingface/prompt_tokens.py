"""From a filled template to the tokens that a generator reads."""

from collections.abc import Sequence
from typing import Any

from seqfool.core.edits import MAIN_FIELD, PAIR_FIELD
from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.replies import Span
from seqfool.core.tokens import Place, Tokens
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.network import places_by_word


class PromptTokeniser:
    """A prompt that is too long loses the end of the row's text, and none of its instruction."""

    def __init__(self, tokenizer: Any, chat: Chat | None, drops_end: bool) -> None:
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
        """The tokens, and what is left of the field that had to be cut, if one had."""
        whole = self._whole(strings)
        excess = len(whole.ids) - room
        if excess <= 0:
            return whole, {}
        texts = [name for name in (MAIN_FIELD, PAIR_FIELD) if name in strings.fields]
        name = max(texts, key=lambda name: len(strings.field(name)))
        start = strings.offset(name)
        end = start + len(strings.field(name))
        own = [(n, p) for n, p in enumerate(whole.places) if p and start < p.end <= end]
        copies = strings.template.segments[0].count(strings.template.names.index(name))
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
        return self.chat.around(strings.seen()) if self.chat else strings.seen()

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
        if self.chat:
            places = _in_the_message(places, text, strings.seen(), len(self.chat.before))
        return Tokens(strings, ids[: self._end], places[: self._end])


def _in_the_message(
    places: Sequence[Place | None], chat: str, message: str, earliest: int
) -> list[Place | None]:
    """From places in the chat to places in the message, which the chat may have trimmed."""
    first = max(chat.find(message.strip(), earliest), earliest)
    last = first + len(message.strip())
    shift = first - (len(message) - len(message.lstrip()))
    return [
        Place(0, max(place.start, first) - shift, min(place.end, last) - shift)
        if place and first < place.end and place.start < last
        else None
        for place in places
    ]
