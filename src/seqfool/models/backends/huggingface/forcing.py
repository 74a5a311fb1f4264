"""Score continuations of a prompt by teacher forcing, with a causal model or an encoder-decoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqfool.models.backends.huggingface.causal import CausalModel
from seqfool.models.backends.huggingface.config import crosses_rope_switch
from seqfool.models.backends.huggingface.seq2seq import Seq2SeqModel
from seqfool.models.backends.tensors import Ids, length_mask, pad, replacing
from seqfool.models.speed.prefix_cache import CachedStart, Row
from seqfool.models.speed.shortcuts import Logits, Shortcut


class Forced(NamedTuple):
    prompt: Ids
    output: Ids

    def length(self) -> int:
        return len(self.prompt) + len(self.output)


def each_alone(run: Callable[[Forced], Tensor], prompt: Ids, outputs: Sequence[Ids]) -> Logits:
    """Run the outputs one at a time. Those that differ only in their last token share a pass."""
    distinct = {output[:-1]: output for output in outputs}
    logits = {read: run(Forced(prompt, output)) for read, output in distinct.items()}
    return [logits[output[:-1]] for output in outputs]


class Forcing(ABC):
    """Score continuations. Logits are [step, vocabulary], with a step for each output token."""

    positions: int
    """The written sequence has at most this many tokens, with those that it starts from."""
    longest_reply: int
    """A reply of this many tokens still leaves a prompt a fair share of the window."""

    @abstractmethod
    def plain(self, pair: Forced) -> Tensor:
        """Run one pair as transformers itself would."""

    @abstractmethod
    def batched(self, pairs: list[Forced]) -> Logits:
        """Run one padded batch, with gradients and no check."""

    @abstractmethod
    def shortcuts_for(self, pairs: list[Forced]) -> dict[str, Shortcut[Forced]]:
        """List the faster ways to run these pairs, for `Shortcuts.run` to check."""

    @abstractmethod
    def from_vectors(self, prompt: Ids, vectors: Tensor, outputs: Sequence[Ids]) -> Logits:
        """Run with `vectors` in place of the prompt's embeddings."""

    @abstractmethod
    def output_ids(self, text: str, after: str) -> Ids:
        """Tokenise `text` as the model would write it after a prompt that ends in `after`."""

    @abstractmethod
    def room(self, written: int) -> int:
        """Return the most tokens in a prompt, if `written` more are to follow."""

    @abstractmethod
    def generation_settings(self) -> dict[str, Any]:
        """Return the arguments for `generate` that override the model's own config."""

    def agrees_with_decoding(self, pair: Forced) -> bool:
        return True

    def forget(self) -> None:  # noqa: B027
        """Drop all that was worked out from the weights."""


class CausalForcing(Forcing):
    def __init__(self, network: CausalModel) -> None:
        self.network, self.start = network, CachedStart(network)
        self.positions, self.longest_reply = network.positions, network.positions // 2

    def plain(self, pair: Forced) -> Tensor:
        return self.network.decoder.plain(*_row(pair))

    def batched(self, pairs: list[Forced]) -> Logits:
        rows, steps = zip(*map(_row, pairs), strict=True)
        return self.network.decoder.padded(rows, steps).split_with_sizes(steps)

    def shortcuts_for(self, pairs: list[Forced]) -> dict[str, Shortcut[Forced]]:
        def of_pairs(shortcut: Shortcut[Row]) -> Shortcut[Forced]:
            return lambda batch: shortcut(list(map(_row, batch)))

        lengths = [len(_row(pair).ids) for pair in pairs]
        found = self.network.decoder.shortcuts_for(lengths, self.start)
        refuted = self.network.shortcuts.refuted
        if "trees" in refuted:
            found.pop("cached start", None)
        return {name: of_pairs(each) for name, each in found.items() if name not in refuted}

    def from_vectors(self, prompt: Ids, vectors: Tensor, outputs: Sequence[Ids]) -> Logits:
        def run(pair: Forced) -> Tensor:
            with replacing(self.network.embedding, vectors):
                return self.plain(pair)

        return each_alone(run, prompt, outputs)

    def output_ids(self, text: str, after: str) -> Ids:
        end, whole = (
            self.network.tokenizer.encode(each, add_special_tokens=False)
            for each in (after.rstrip(" "), after + text)
        )
        if whole[: len(end)] == end:
            return tuple(whole[len(end) :])
        return tuple(self.network.following(text))

    def room(self, written: int) -> int:
        return self.positions - written

    def generation_settings(self) -> dict[str, Any]:
        return self.network.piped.decoding

    def agrees_with_decoding(self, pair: Forced) -> bool:
        lengths = [len(pair.prompt), len(_row(pair).ids)]
        return not crosses_rope_switch(self.network.module.config, lengths)

    def forget(self) -> None:
        self.start.forget()


def _row(pair: Forced) -> Row:
    return Row(pair.prompt + pair.output[:-1], len(pair.output))


class Seq2SeqForcing(Forcing):
    """An encoder reads in both directions, so the start of a prompt cannot be kept."""

    def __init__(self, network: Seq2SeqModel) -> None:
        self.network = network
        self.positions, self.longest_reply = network.output_window, network.output_window - 1

    def plain(self, pair: Forced) -> Tensor:
        return self.network.force([pair.prompt], [pair.output])[0]

    def batched(self, pairs: list[Forced]) -> Logits:
        """Run the encoder once for each prompt, however many outputs it has."""
        network = self.network
        prompts = list(dict.fromkeys(pair.prompt for pair in pairs))
        own = [prompts.index(pair.prompt) for pair in pairs]
        ids, lengths = pad(prompts, network.padding, network.device)
        mask = length_mask(ids, lengths)
        written = [(network.start, *pair.output[:-1]) for pair in pairs]
        with network.running():
            encoder = network.module.get_encoder()
            encoded = encoder(input_ids=ids, attention_mask=mask, return_dict=True)
            encoded.last_hidden_state = encoded.last_hidden_state[own]
            logits = network.module(
                encoder_outputs=encoded,
                attention_mask=mask[own],
                decoder_input_ids=pad(written, network.padding, network.device)[0],
                use_cache=False,
                return_dict=True,
            ).logits.to(torch.float32)
        return [row[: len(pair.output)] for row, pair in zip(logits, pairs, strict=True)]

    def shortcuts_for(self, pairs: list[Forced]) -> dict[str, Shortcut[Forced]]:
        return self.network.batch_shortcuts([len(pair.prompt) for pair in pairs], self.batched)

    def from_vectors(self, prompt: Ids, vectors: Tensor, outputs: Sequence[Ids]) -> Logits:
        with replacing(self.network.embedding, vectors):
            return self.batched([Forced(prompt, output) for output in outputs])

    def output_ids(self, text: str, after: str) -> Ids:
        return tuple(self.network.languages.output_ids(text))

    def room(self, written: int) -> int:
        return self.network.window if written < self.positions else 0

    def generation_settings(self) -> dict[str, Any]:
        return self.network.generation_settings()
