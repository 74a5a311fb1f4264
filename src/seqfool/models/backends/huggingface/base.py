"""Tokenising for every kind of Hugging Face model."""

import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict, cast

from torch import nn

from seqfool.core.errors import InputError
from seqfool.core.inputs import TEMPLATE_FIELD, Input
from seqfool.core.replies import Place, Span, Tokens
from seqfool.models.backends.huggingface.config import (
    LONGEST_UNCUT,
    NO_LIMIT,
    PipelineSettings,
    positions_of,
    stated_window,
    window_of,
)
from seqfool.models.backends.huggingface.hub import quietly
from seqfool.models.backends.network import Network, places_by_word
from seqfool.models.backends.tensors import eval_mode, weights_digest

REMEMBERED_FRAGMENTS = 30_000
ANCHOR = "a"
"""A word to put before a fragment, so that the tokeniser takes it for the middle of a text."""


class Encoding(TypedDict):
    """What the tokeniser gives for one input."""

    input_ids: list[int]
    token_type_ids: NotRequired[list[int]]
    offset_mapping: NotRequired[list[Span]]
    segments: NotRequired[list[int | None]]
    """For each token, 0 for the text, 1 for its pair, or None for a special token."""


class Transformer(Network):
    module: Any
    batch_size = 32
    learning_rate = 3e-5
    is_transformer = True
    peft_model: Any = None
    """The PEFT model around `module`, if the user gave one."""
    pipeline: PipelineSettings | None = None
    """What the user's pipeline does around `module`, if they gave one."""
    reads_past_its_config = True
    """Whether only the tokeniser and a table of positions end a text, and no stated length."""
    truncation: bool | str = True

    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        super().__init__(name, module, self._embedding_of(module))
        self.tokenizer = tokenizer
        self._pieces: dict[str, Sequence[int]] = {}
        self.padding = tokenizer.pad_token_id or 0
        self.window = window_of(module, tokenizer)
        self.longest_uncut = max(self.window, LONGEST_UNCUT)
        if self.reads_past_its_config:
            self.window = int(min(tokenizer.model_max_length or NO_LIMIT, positions_of(module)))
        specials = sorted(tokenizer.all_special_tokens, key=len, reverse=True)
        self.reserved = re.compile("|".join(map(re.escape, specials))) if specials else None
        self._fingerprinted_window = stated_window(module.config, tokenizer)
        self._switching_parts = [
            part for part in module.modules() if hasattr(part, "set_attention_type")
        ]

    def cut_at(self, tokens: int | None) -> None:
        """Read as much of a text as a pipeline does. With None, that is all that the model can."""
        self.window = min(tokens or NO_LIMIT, positions_of(self.module))
        if tokens and tokens != self.tokenizer.model_max_length:
            # In the tokeniser too, so that a hardened copy keeps it.
            self.tokenizer.model_max_length = self._fingerprinted_window = tokens

    def require_room(self, rows: Iterable[Sized]) -> None:
        """Refuse tokens that no window cuts, and that may be too many for memory."""
        if self.window == NO_LIMIT and max(map(len, rows), default=0) > self.longest_uncut:
            raise InputError(
                f"The text has over {self.longest_uncut:,} tokens, and nothing says where "
                f"{self.name} cuts it. Shorten it, or give a pipeline with truncation=True and "
                "the max_length that you use."
            )

    def _embedding_of(self, module: Any) -> nn.Module:
        reader = module.base_model.get_encoder() if module.config.is_encoder_decoder else module
        embedding: nn.Module = reader.get_input_embeddings()
        return embedding

    @contextmanager
    def running(self) -> Iterator[None]:
        """`eval_mode`, and it restores BigBird's sparse attention, which a short text turns off."""
        before = [(part, part.attention_type) for part in self._switching_parts]
        try:
            with eval_mode(self.module):
                yield
        finally:
            for part, attention_type in before:
                part.set_attention_type(attention_type)

    def _encode_inputs(
        self, inputs: Sequence[Input], *, truncate: bool = True, with_offsets: bool = False
    ) -> list[Encoding]:
        rows = [each[0] if len(each) == 1 else each for each in map(Input.segments, inputs)]
        batch = self.tokenizer(
            rows,
            truncation=truncate and self.truncation,
            max_length=self.window if truncate else None,
            return_attention_mask=False,
            return_offsets_mapping=with_offsets,
            verbose=False,
        )
        if truncate:
            self.require_room(batch["input_ids"])
        encoded = [{name: batch[name][row] for name in batch} for row in range(len(rows))]
        if with_offsets:
            for row, each in enumerate(encoded):
                each["segments"] = batch.sequence_ids(row)
        return cast(list[Encoding], encoded)

    def tokenise(self, strings: Input) -> Tokens:
        return self._tokens_of(strings, truncate=True)

    def _tokens_of(self, strings: Input, truncate: bool) -> Tokens:
        fast = self.tokenizer.is_fast
        (encoded,) = self._encode_inputs([strings], truncate=truncate, with_offsets=fast)
        ids = encoded["input_ids"]
        if fast:
            places = [
                None if number is None else Place(number, *span)
                for number, span in zip(encoded["segments"], encoded["offset_mapping"], strict=True)
            ]
        else:
            places = places_by_word(
                strings.seen(),
                ids,
                lambda text: self._encode_inputs([Input.of(text)], truncate=truncate)[0][
                    "input_ids"
                ],
            )
        return Tokens(strings, ids, places, {"types": encoded.get("token_type_ids", [])})

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        """The tokens of each fragment. Cached, since each edit asks for the same ones."""
        if len(self._pieces) > REMEMBERED_FRAGMENTS:
            self._pieces = {}
        if fresh := [each for each in fragments if each not in self._pieces]:
            self._pieces.update(zip(fresh, self._split(fresh), strict=True))
        return [self._pieces[each] for each in fragments]

    def _split(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        if not self._adds_a_space:
            return self._encode_fragments(fragments)
        return self._encode_fragments([each.removeprefix(" ") for each in fragments])

    @cached_property
    def _adds_a_space(self) -> bool:
        """Llama 2's tokeniser puts a space before any text, even one that starts with a space."""
        first, spaced, both = self._encode_fragments([ANCHOR, f" {ANCHOR}", f"{ANCHOR} {ANCHOR}"])
        return [*first, *spaced] != list(both) and [*first, *first] == list(both)

    def following(self, text: str) -> Sequence[int]:
        """The tokens of `text` where it comes straight after a word."""
        anchor, joined = self._encode_fragments([ANCHOR, ANCHOR + text])
        return joined[len(anchor) :] if joined[: len(anchor)] == anchor else self.pieces([text])[0]

    def _encode_fragments(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        if self.tokenizer.is_fast:
            # Thousands of fragments a step: the Python wrapper would take longer than the work.
            backend = self.tokenizer.backend_tokenizer
            backend.no_padding()
            backend.no_truncation()
            encoded = backend.encode_batch_fast(list(fragments), add_special_tokens=False)
            return [each.ids for each in encoded]
        return [self.tokenizer.encode(each, add_special_tokens=False) for each in fragments]

    def visible(self, strings: Input) -> dict[str, Span]:
        spans = super().visible(strings)
        tokens = self.tokenise(strings)
        if len(tokens.ids) < self.window:
            return spans
        for name, (_, length) in spans.items():
            if name == TEMPLATE_FIELD:
                continue  # It lies on both sides of the text, so it is not one span of tokens.
            segment, shift = strings.segment_of(name), strings.offset(name)
            own = [p for p in tokens.places if p and p.segment == segment and p.end > shift]
            start = max(own[0].start - shift, 0) if own else 0
            end = own[-1].end - shift if own else 0
            text = strings.field(name)
            spans[name] = (
                start if text[:start].strip() else 0,
                end if text[end:].strip() else length,
            )
        return spans

    def choice_name(self, choice: int) -> str:
        return str(self.tokenizer.decode([choice]))

    def copied(self) -> Self:
        own = super().copied()
        if own.peft_model is not None:
            # A model with adapters inside would be saved as a folder that nothing can load.
            own.module, own.peft_model = own.peft_model.merge_and_unload(), None
            own.module.requires_grad_(True)
            own.embedding = own._embedding_of(own.module)
        return own

    def save(self, folder: Path) -> None:
        if self.tokenizer.is_fast:
            self.tokenizer.backend_tokenizer.no_truncation()  # Or the last call's would be saved.
        with quietly():
            self.module.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def fingerprint(self) -> str:
        vocabulary = sorted(self.tokenizer.get_vocab().items())
        return weights_digest(
            self.module, list(self.labels), vocabulary, self._fingerprinted_window
        )
