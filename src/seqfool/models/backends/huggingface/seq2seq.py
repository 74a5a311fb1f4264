"""The adapter of Hugging Face sequence-to-sequence models.

The languages of a multilingual translator, which it is told by special tokens.
"""

import copy
import difflib
import hashlib
import math
import re
from collections.abc import Hashable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Ratings, Reply, Tokens
from seqfool.models.backends.huggingface.config import output_window_of
from seqfool.models.backends.huggingface.generation import (
    GREEDY_SETTINGS,
    GeneratingTransformer,
    Margins,
    Piped,
    generate,
    is_cut_off,
    with_settings,
)
from seqfool.models.backends.tensors import (
    IGNORED,
    cross_entropies,
    length_mask,
    no_answer,
    pad,
    replacing,
    require_numbers,
)
from seqfool.models.batching import run_in_batches, settle_near_ties
from seqfool.models.speed import kernels
from seqfool.models.speed.prefix_cache import Ids
from seqfool.models.speed.shortcuts import Logits, Shortcut, by_equal_lengths
from seqfool.tasks.reply import cut_off
from seqfool.tasks.seq2seq import Seq2Seq

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]+")
"""NLLB's `fra_Latn`, and mBART's `fr_XX`."""


def language_tokens(tokenizer: Any) -> dict[str, int]:
    """The token of each language's code. Empty for a model that is told no language."""
    if not hasattr(tokenizer, "src_lang"):
        return {}
    if codes := getattr(tokenizer, "lang_code_to_id", None):
        return dict(codes)
    added = tokenizer.get_added_vocab()
    return {code: token for code, token in added.items() if _LANGUAGE_TOKEN.fullmatch(code)}


class Languages:
    """A translator's two languages. It changes `tokenizer`, which must be seqfool's own copy."""

    def __init__(self, name: str, tokenizer: Any, source: str | None, target: str | None) -> None:
        self.name, self.tokenizer, self.given = name, tokenizer, (source, target)
        self.tokens = language_tokens(tokenizer)
        self.target = target
        for code in self.given:
            if code is not None and code not in self.tokens:
                close = difflib.get_close_matches(code, sorted(self.tokens), n=3, cutoff=0)
                raise InputError(
                    f"{name} has no language {code!r}. Give one of its {len(self.tokens)} codes, "
                    f"such as {', '.join(close)}."
                )
        if source:
            tokenizer.src_lang = tokenizer.init_kwargs["src_lang"] = source

    def steer(self, generation: Any) -> None:
        """Make the generation settings and the tokeniser agree on the output's language."""
        if not self.tokens:
            return
        # The first mBART starts its decoder with the language; the others write it first.
        starts_decoder = self.tokenizer("a")["input_ids"][-1] in self.tokens.values()
        setting = "decoder_start_token_id" if starts_decoder else "forced_bos_token_id"
        if self.target is None:
            codes = {token: code for code, token in self.tokens.items()}
            self.target = codes.get(getattr(generation, setting)) or self.tokenizer.tgt_lang
        if self.target is not None:
            setattr(generation, setting, self.tokens[self.target])
            self.tokenizer.tgt_lang = self.tokenizer.init_kwargs["tgt_lang"] = self.target

    def output_ids(self, text: str) -> list[int]:
        """`text` as the tokens that the model would write."""
        if self.tokens and self.target is None:
            raise InputError(f"{self.name} writes many languages. Give --target-language.")
        ids: list[int] = self.tokenizer(text_target=text, verbose=False)["input_ids"]
        # A language that starts the decoder comes last in the labels, and is never written.
        return ids[:-1] if self.tokens and ids[-1] in self.tokens.values() else ids

    def warnings(self) -> list[str]:
        warnings = []
        if self.tokens and self.given[0] is None:
            warnings.append(
                f"The text is read as {self.tokenizer.src_lang}. Give --source-language for "
                "another."
            )
        if self.tokens and self.target is None:
            warnings.append("The model picks the output's language. Give --target-language.")
        return warnings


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
    def can_batch_exactly(self) -> bool:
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

    def warnings(self, strings: Input) -> list[str]:
        tasks = getattr(self.module.config, "task_specific_params", None) or {}
        prefixes = [task["prefix"] for task in tasks.values() if "prefix" in task]
        warnings = super().warnings(strings) + self.languages.warnings()
        if prefixes and not strings.prefix:
            warnings.append(
                f"This model expects a task prefix. Give it with --prefix, which no edit "
                f"touches: {' or '.join(map(repr, prefixes))}"
            )
        return warnings
