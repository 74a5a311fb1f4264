"""Run a Hugging Face sequence-to-sequence model, which may be a multilingual translator."""

import copy
import difflib
import hashlib
import math
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from torch import Tensor

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.replies import Answer, Reply, Tokens
from seqfool.models.backends.huggingface.config import output_window_of
from seqfool.models.backends.huggingface.generation import (
    GREEDY_SETTINGS,
    GeneratingTransformer,
    PipelineGeneration,
    decode,
    is_cut_off,
    with_settings,
)
from seqfool.models.backends.network import Seq2SeqNetwork
from seqfool.models.backends.tensors import Ids, length_mask, pad, replacing
from seqfool.models.batching import answer_in_batches
from seqfool.models.speed import kernels
from seqfool.tasks.reply import cut_off

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]+")
"""NLLB writes a language as `fra_Latn`, and mBART as `fr_XX`."""


def language_tokens(tokenizer: Any) -> dict[str, int]:
    """Return the token of each language's code, or nothing for a model that takes no language."""
    if not hasattr(tokenizer, "src_lang"):
        return {}
    if codes := getattr(tokenizer, "lang_code_to_id", None):
        return dict(codes)
    added = tokenizer.get_added_vocab()
    return {code: token for code, token in added.items() if _LANGUAGE_TOKEN.fullmatch(code)}


class _Languages:
    """Set a translator's two languages on `tokenizer`, which must be seqfool's own copy."""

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
        """Return `text` as the tokens that the model would write."""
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


class Seq2SeqModel(GeneratingTransformer, Seq2SeqNetwork):
    output_window: int
    may_approximate = True

    def __init__(
        self,
        name: str,
        module: Any,
        tokenizer: Any,
        source_language: str | None = None,
        target_language: str | None = None,
        piped: PipelineGeneration | None = None,
    ) -> None:
        super().__init__(name, module, tokenizer, piped)
        self.languages = _Languages(name, tokenizer, source_language, target_language)
        self.generation = config = copy.deepcopy(module.generation_config)
        vars(config).update(self.piped.decoding)
        self.languages.steer(config)
        if self.piped != PipelineGeneration():
            self.output_type = f"the text that it writes{self.piped.stated()}"
        self.output_window = min(self.window, output_window_of(module))
        self.decodes_greedily = set(config.to_diff_dict()) <= GREEDY_SETTINGS
        starts = (config.decoder_start_token_id, config.bos_token_id, self.padding)
        self.start = next(token for token in starts if token is not None)
        stops = config.eos_token_id
        self.stops = set(stops) if isinstance(stops, list) else {stops}

    def probe_answer(self, text: str) -> Answer:
        return Answer(text, tuple(self.pieces([text])[0]))

    def encode(self, inputs: Sequence[Input]) -> list[Ids]:
        return self.token_ids(inputs)

    def _output_limit(self, source: Ids) -> int:
        """Return the pipeline's limit or, without one, over twice the length of `source`."""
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
        """Batch greedy decoding, since each step reads every weight, however few its rows."""
        return self.decodes_greedily and not self.is_noisy

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def tokens(source: Ids) -> int:
            return len(source) + self._output_limit(source) // 2

        sources = self.encode(inputs)
        return answer_in_batches(self, sources, self._generate, tokens, self._output_limit)

    def _may_share_a_batch(self, sources: list[Ids]) -> bool:
        """Return whether padding leaves the first step's logits unchanged at these lengths."""
        if (self.generation.num_beams or 1) > 1 and self.is_noisy:
            return False  # Rounding may reorder the beams, and no margin would show it.
        lengths = [len(source) for source in sources]
        if not self.shortcuts.is_confirmed("padding", lengths):
            self._checked_force([(source, (self.start,)) for source in sources])
        return self.shortcuts.is_confirmed("padding", lengths)

    def _generate(self, sources: list[Ids]) -> list[tuple[Reply, float]]:
        """Return each source's reply, and the smallest margin of any token in it."""
        if len(sources) > 1 and not self._may_share_a_batch(sources):
            return [self._generate([source])[0] for source in sources]
        ids, lengths = pad(sources, self.padding, self.device)
        settings = self.generation_settings() | {"attention_mask": length_mask(ids, lengths)}
        limit = self._output_limit(sources[0])
        with kernels.using(kernels.exact_kernel() if len(sources) > 1 else None):
            rows = decode(self, ids, limit, self.stops, **settings)
        if any(is_cut_off(tokens, limit, self.stops, self.generation) for tokens, _ in rows):
            raise cut_off(self.name, limit)
        return [(Reply(self._answer(tokens)), margin) for tokens, margin in rows]

    def force(self, sources: Sequence[Ids], outputs: Sequence[Ids]) -> Tensor:
        written, _ = pad([(self.start, *each[:-1]) for each in outputs], self.padding, self.device)
        with self.running():
            logits: Tensor = self.module(
                **self._arguments(sources),
                decoder_input_ids=written,
                use_cache=False,
                return_dict=True,
            ).logits
        return logits.float()

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        with replacing(self.embedding, vectors):
            return self.force([tuple(tokens.ids)], [answer.tokens])[0]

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
