"""The adapter of Hugging Face sequence-to-sequence models."""

import copy
import hashlib
import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqfool.core.inputs import Input
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Reply
from seqfool.core.tokens import Tokens
from seqfool.models import kernels
from seqfool.models.batching import run_in_batches, settle_near_ties
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.huggingface.generation import GREEDY_SETTINGS, Margins, generate, is_cut_off
from seqfool.models.huggingface.generator import GeneratingTransformer
from seqfool.models.huggingface.languages import Languages
from seqfool.models.huggingface.limits import output_window_of
from seqfool.models.huggingface.piped import Piped, with_settings
from seqfool.models.likelihoods import cross_entropies
from seqfool.models.shortcuts import Logits, Shortcut, by_equal_lengths
from seqfool.models.tensors import (
    IGNORED,
    length_mask,
    no_answer,
    pad,
    replacing,
    require_numbers,
)
from seqfool.tasks.reply import cut_off
from seqfool.tasks.seq2seq import Seq2Seq

_Pair = tuple[Ids, Ids]
"""A source, and the output that is forced."""


class Seq2SeqModel(GeneratingTransformer):
    task = Seq2Seq()
    ranks_roughly = True

    def __init__(
        self,
        name: str,
        module: Any,
        tokenizer: Any,
        source_language: str | None = None,
        target_language: str | None = None,
        piped: Piped | None = None,
    ) -> None:
        super().__init__(name, module, tokenizer, piped)
        self.languages = Languages(name, tokenizer, source_language, target_language)
        self.generation = config = copy.deepcopy(module.generation_config)
        vars(config).update(self.piped.decoding)
        self.languages.steer(config)
        if self.piped != Piped():
            self.reading = f"the text that it writes{self.piped.stated()}"
        self.output_window = min(self.window, output_window_of(module))
        self.decodes_greedily = set(config.to_diff_dict()) <= GREEDY_SETTINGS
        starts = (config.decoder_start_token_id, config.bos_token_id, self.padding)
        self.start = next(token for token in starts if token is not None)
        stops = config.eos_token_id
        self.stops = set(stops) if isinstance(stops, list) else {stops}

    def probe_answer(self, text: str) -> Answer:
        return Answer(text, tuple(self.pieces([text])[0]))

    def _sources(self, inputs: Sequence[Input]) -> list[Ids]:
        return [tuple(row["input_ids"]) for row in self._encode_inputs(inputs)]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(self._sources(inputs))

    def _output_limit(self, source: Ids) -> int:
        """The most tokens to write. Without a pipeline, over twice the input's."""
        wanted = 2 * len(source) + 8 + (self.generation.min_length or 0)
        rounded = 32 * math.ceil(wanted / 32)  # So that rows can be batched.
        return min(self._piped_limit or rounded, self.output_window - 1)

    @property
    def _piped_limit(self) -> int | None:
        total = self.piped.total_tokens
        return total - 1 if total else self.piped.new_tokens

    def generation_settings(self) -> dict[str, Any]:
        return self.piped.decoding | {
            "decoder_start_token_id": self.start,
            "forced_bos_token_id": self.generation.forced_bos_token_id,
        }

    def _answer(self, tokens: Sequence[int]) -> Answer:
        texts = self.texts_so_far(tokens)
        return Answer(texts[-1], tuple(tokens), tuple(pairwise([0, *map(len, texts)])))

    def answer(self, text: str) -> Answer:
        return self._answer(self.languages.output_ids(text))

    @property
    def pools_replies(self) -> bool:
        """Each step of decoding reads every weight, however few rows it is for."""
        return self.decodes_greedily and not self.is_noisy

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def tokens(source: Ids) -> int:
            return len(source) + self._output_limit(source) // 2

        def run(sources: Sequence[Ids]) -> list[tuple[Reply, float]]:
            return run_in_batches(self, sources, self._generate, tokens, self._output_limit)

        return settle_near_ties(self._sources(inputs), run, self.tolerance)

    def _may_share_a_batch(self, sources: list[Ids]) -> bool:
        """Whether padding leaves the first step's logits unchanged at these lengths."""
        if (self.generation.num_beams or 1) > 1 and self.is_noisy:
            return False  # Rounding may reorder the beams, and no margin would show it.
        lengths = [len(source) for source in sources]
        if not self.shortcuts.is_confirmed("padding", lengths):
            self._checked_force([(source, (self.start,)) for source in sources])
        return self.shortcuts.is_confirmed("padding", lengths)

    def _generate(self, sources: list[Ids]) -> list[tuple[Reply, float]]:
        """Each source's reply, and the smallest margin between two tokens while it was decoded."""
        if len(sources) > 1 and not self._may_share_a_batch(sources):
            return [self._generate([source])[0] for source in sources]
        ids, lengths = pad(sources, self.padding, self.device)
        margins, limit = Margins(len(sources)), self._output_limit(sources[0])
        with kernels.using(kernels.exact_kernel() if len(sources) > 1 else None):
            written = generate(
                self,
                ids,
                limit + 1,
                [margins],
                attention_mask=length_mask(ids, lengths),
                **self.generation_settings(),
            )
        results = []
        for tokens, row_margins in zip(written[:, 1:].tolist(), margins.by_row(), strict=True):
            count = next(
                (n + 1 for n, token in enumerate(tokens) if token in self.stops), len(tokens)
            )
            if row_margins[:count].isnan().any():
                raise no_answer(self.name)
            if is_cut_off(tokens[:count], limit, self.stops, self.generation):
                raise cut_off(self.name, limit)
            results.append((Reply(self._answer(tokens[:count])), float(row_margins[:count].min())))
        return results

    def force(self, sources: Sequence[Ids], outputs: Sequence[Ids]) -> Tensor:
        """Teacher forcing: the logits [row, step, vocabulary] while `outputs` are written."""
        ids, lengths = pad(sources, self.padding, self.device)
        written, _ = pad(
            [(self.start, *output[:-1]) for output in outputs], self.padding, self.device
        )
        with self.running():
            logits: Tensor = self.module(
                input_ids=ids,
                attention_mask=length_mask(ids, lengths),
                decoder_input_ids=written,
                use_cache=False,
                return_dict=True,
            ).logits
        return logits.float()

    @torch.no_grad()
    def _checked_force(self, pairs: list[_Pair]) -> Logits:
        def padded(batch: list[_Pair]) -> Logits:
            sources, outputs = zip(*batch, strict=True)
            logits = self.force(sources, outputs)
            return [own[: len(output)] for own, output in zip(logits, outputs, strict=True)]

        lengths = [len(source) for source, _ in pairs]
        shortcuts: dict[str, Shortcut[_Pair]] = {
            "padding": padded,
            "batches": lambda batch: by_equal_lengths(batch, lengths, padded),
        }
        return self.shortcuts.run(
            pairs, lengths, shortcuts, lambda pair: padded([pair])[0], self.tolerance
        )

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[_Pair]) -> list[Ratings]:
            rows = []
            for (source, output), logits in zip(batch, self._checked_force(batch), strict=True):
                row = Ratings.of(require_numbers(logits, self.name), torch.tensor(output))
                if len(output) > self._output_limit(source):
                    # The output would be cut off, whatever the scores say.
                    row.margins[-1] = min(row.margins[-1], 0)
                rows.append(row)
            return rows

        pairs = list(zip(self._sources(inputs), (each.tokens for each in answers), strict=True))
        return Ratings.join(run_in_batches(self, pairs, run, lambda p: len(p[0]) + len(p[1])))

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        with replacing(self.embedding, vectors):
            return self.force([tuple(tokens.ids)], [answer.tokens])[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        outputs = [answer.tokens[: self.output_window] for answer in answers]
        logits = self.force(self._sources(inputs), outputs)
        return cross_entropies(logits, pad(outputs, IGNORED, self.device)[0])

    def fingerprint(self) -> str:
        own = with_settings(super().fingerprint(), self.piped.decoding, self._piped_limit)
        if not any(self.languages.given):
            return own
        return hashlib.sha256(repr((own, self.languages.given)).encode()).hexdigest()

    def save(self, folder: Path) -> None:
        super().save(folder)
        if any(self.languages.given):
            self.generation.save_pretrained(folder)

    def remarks(self, strings: Input) -> list[str]:
        tasks = getattr(self.module.config, "task_specific_params", None) or {}
        prefixes = [task["prefix"] for task in tasks.values() if "prefix" in task]
        remarks = super().remarks(strings) + self.languages.remarks()
        if prefixes and not strings.prefix:
            remarks.append(
                f"This model expects a task prefix. Give it with --prefix, which no edit "
                f"touches: {' or '.join(map(repr, prefixes))}"
            )
        return remarks
