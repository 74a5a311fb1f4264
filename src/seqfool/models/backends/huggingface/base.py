"""Tokenise for any Hugging Face model, cut text to its window, and save it."""

import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from seqfool.core.errors import InputError
from seqfool.core.inputs import TEMPLATE_FIELD, Input
from seqfool.core.replies import Place, Span, Tokens
from seqfool.models.backends.closed_set import Row
from seqfool.models.backends.huggingface.config import (
    LONGEST_UNCUT,
    NO_LIMIT,
    PipelineSettings,
    crosses_rope_switch,
    positions_of,
    stated_window,
    window_of,
)
from seqfool.models.backends.huggingface.hub import quietly
from seqfool.models.backends.network import Network, places_by_word
from seqfool.models.backends.tensors import Ids, eval_mode, length_mask, pad, weights_digest

CACHED_FRAGMENTS = 30_000
ANCHOR = "a"
"""This word goes before a fragment, so that the tokeniser takes that for the middle of a text."""


class Transformer(Network):
    module: Any
    batch_size = 32
    learning_rate = 3e-5
    is_transformer = True
    peft_model: Any = None
    """The user may have given a PEFT model around `module`."""
    pipeline: PipelineSettings | None = None
    """The user may have given a pipeline around `module`, with these settings."""
    reads_past_its_config = True
    """If so, only the tokeniser and a table of positions end a text, and no stated length."""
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
        """Enter `eval_mode`, and restore BigBird's sparse attention, which short text ends."""
        before = [(part, part.attention_type) for part in self._switching_parts]
        try:
            with eval_mode(self.module):
                yield
        finally:
            for part, attention_type in before:
                part.set_attention_type(attention_type)

    def may_pad(self, lengths: Sequence[int]) -> bool:
        return super().may_pad(lengths) and not crosses_rope_switch(self.module.config, lengths)

    def _arguments(self, rows: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """Return the module's arguments for a padded batch of token ids."""
        ids, lengths = pad(rows, self.padding, self.device)
        if self.module.config.model_type == "fnet":  # It has no attention to mask.
            return {"input_ids": ids}
        return {"input_ids": ids, "attention_mask": length_mask(ids, lengths)}

    def _typed_arguments(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        """Return the same for rows of (token, token type) pairs, whose types may be None."""
        arguments = self._arguments([[token for token, _ in row] for row in rows])
        if rows[0] and rows[0][0][1] is not None:
            types = [[token_type for _, token_type in row] for row in rows]
            arguments["token_type_ids"], _ = pad(types, 0, self.device)
        return arguments

    def _segments(self, strings: Input) -> Sequence[str]:
        """Return the text, or the pair of texts, as the tokeniser is given it."""
        return strings.segments()

    def _place(self, segment: int, start: int, end: int) -> Place | None:
        """Map a token's offsets in `_segments` back to the input's own segments."""
        return Place(segment, start, end)

    def _extras(self, strings: Input, batch: Any, row: int) -> dict[str, list[int]]:
        return {"types": batch["token_type_ids"][row] if "token_type_ids" in batch else []}

    def _encode(self, inputs: Sequence[Input], truncate: bool, with_offsets: bool = False) -> Any:
        batch = self.tokenizer(
            [each[0] if len(each) == 1 else tuple(each) for each in map(self._segments, inputs)],
            truncation=truncate and self.truncation,
            max_length=self.window if truncate else None,
            return_attention_mask=False,
            return_offsets_mapping=with_offsets,
            verbose=False,
        )
        if truncate:
            self.require_room(batch["input_ids"])
        return batch

    def token_ids(self, inputs: Sequence[Input], truncate: bool = True) -> list[Ids]:
        return list(map(tuple, self._encode(inputs, truncate)["input_ids"]))

    def tokenise(self, strings: Input) -> Tokens:
        return self._tokenise_all([strings], truncate=True)[0]

    def _tokenise_all(self, inputs: Sequence[Input], truncate: bool) -> list[Tokens]:
        batch, found = self._encode(inputs, truncate, with_offsets=self.tokenizer.is_fast), []
        for row, (strings, ids) in enumerate(zip(inputs, batch["input_ids"], strict=True)):
            if self.tokenizer.is_fast:
                offsets = zip(batch.sequence_ids(row), batch["offset_mapping"][row], strict=True)
                places = [None if n is None else self._place(n, *span) for n, span in offsets]
            else:
                places = places_by_word(
                    strings.seen(), ids, lambda text: self.token_ids([Input.of(text)], truncate)[0]
                )
            found.append(Tokens(strings, ids, places, self._extras(strings, batch, row)))
        return found

    def pieces(self, fragments: Sequence[str]) -> list[Sequence[int]]:
        """Return the tokens of each fragment. They are cached, since each edit asks again."""
        if len(self._pieces) > CACHED_FRAGMENTS:
            self._pieces = {}
        if fresh := [each for each in fragments if each not in self._pieces]:
            bare = [each.removeprefix(" ") for each in fresh] if self._adds_a_space else fresh
            self._pieces.update(zip(fresh, self._encode_fragments(bare), strict=True))
        return [self._pieces[each] for each in fragments]

    @cached_property
    def _adds_a_space(self) -> bool:
        """Return whether the tokeniser puts a space before any text, as that of Llama 2 does."""
        first, spaced, both = self._encode_fragments([ANCHOR, f" {ANCHOR}", f"{ANCHOR} {ANCHOR}"])
        return [*first, *spaced] != list(both) and [*first, *first] == list(both)

    def following(self, text: str) -> Sequence[int]:
        """Return the tokens of `text` where it comes straight after a word."""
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
