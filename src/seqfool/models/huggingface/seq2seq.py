"""The adapter of Hugging Face sequence-to-sequence models."""

import copy
import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from seqfool.core.edits import Input
from seqfool.core.model import Answer, Reply, Tokens
from seqfool.core.ratings import Ratings
from seqfool.models.batching import run_in_batches, settle_near_ties
from seqfool.models.huggingface.base import Transformer
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.network import cross_entropies
from seqfool.models.tensors import IGNORED, borrowed, length_mask, pad, replacing, top_margin

# Any other generation setting (beams, forced or banned tokens) makes decoding more than greedy.
_GREEDY_SETTINGS = frozenset(
    "bos_token_id eos_token_id pad_token_id decoder_start_token_id max_length max_new_tokens "
    "use_cache transformers_version _from_model_config do_sample temperature top_k top_p "
    "output_attentions output_hidden_states".split()
)


class Seq2SeqModel(Transformer):
    task = "seq2seq"

    def __init__(self, name: str, module: Any, tokenizer: Any) -> None:
        super().__init__(name, module, tokenizer)
        config = module.generation_config
        self.decodes_greedily = set(config.to_diff_dict()) <= _GREEDY_SETTINGS
        starts = (config.decoder_start_token_id, config.bos_token_id, self.padding)
        self.start = next(token for token in starts if token is not None)
        stops = config.eos_token_id
        self.stops = set(stops) if isinstance(stops, list) else {stops}

    def _sources(self, inputs: Sequence[Input]) -> list[Ids]:
        return [tuple(row["input_ids"]) for row in self._tokenize(inputs)]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(self._sources(inputs))

    def _output_limit(self, source: Ids) -> int:
        """Over twice the input's length, in steps, so that like inputs can share a batch."""
        wanted = 2 * len(source) + 8 + (self.module.generation_config.min_length or 0)
        return min(32 * math.ceil(wanted / 32), self.window - 1)

    def _answer(self, tokens: Sequence[int]) -> Answer:
        starts = [list(tokens[:count]) for count in range(1, len(tokens) + 1)]
        texts = self.tokenizer.batch_decode(starts, skip_special_tokens=True)
        return Answer(texts[-1], tuple(tokens), tuple(pairwise([0, *map(len, texts)])))

    def answer(self, text: str) -> Answer:
        return self._answer(self.tokenizer(text_target=text, verbose=False)["input_ids"])

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(sources: Sequence[Ids]) -> list[tuple[Reply, float]]:
            return run_in_batches(self, sources, self._generate, len, self._output_limit)

        return settle_near_ties(self._sources(inputs), run, self.tolerance)

    def _generate(self, sources: list[Ids]) -> list[tuple[Reply, float]]:
        ids, lengths = pad(sources, self.padding, self.device)
        config = copy.deepcopy(self.module.generation_config)
        config.do_sample, config.max_new_tokens = False, None
        config.max_length = self._output_limit(sources[0]) + 1
        margins: list[Tensor] = []
        steps: list[Ratings] = []

        def record_margin(_written: Tensor, scores: Tensor) -> Tensor:
            margins.append(top_margin(scores).view(len(sources), -1).amin(dim=1))
            if len(sources) == 1 and self.decodes_greedily:
                steps.append(Ratings.of(scores.float(), scores.argmax(dim=1)))
            return scores

        with torch.no_grad(), borrowed(self.module):
            written = self.module.generate(
                input_ids=ids,
                attention_mask=length_mask(ids, lengths),
                generation_config=config,
                logits_processor=LogitsProcessorList([record_margin]),
            )
        results = []
        for tokens, row_margins in zip(
            written[:, 1:].tolist(), torch.stack(margins).T, strict=True
        ):
            count = next(
                (n + 1 for n, token in enumerate(tokens) if token in self.stops), len(tokens)
            )
            ended = steps and tokens[count - 1] in self.stops
            ratings = (
                Ratings(*(torch.stack(each, 1) for each in zip(*steps[:count], strict=True)))
                if ended
                else None
            )
            reply = Reply(self._answer(tokens[:count]), ratings=ratings)
            results.append((reply, float(row_margins[:count].min())))
        return results

    def _force(self, sources: Sequence[Ids], outputs: Sequence[Ids]) -> Tensor:
        ids, lengths = pad(sources, self.padding, self.device)
        written, _ = pad(
            [(self.start, *output[:-1]) for output in outputs], self.padding, self.device
        )
        with borrowed(self.module):
            logits: Tensor = self.module(
                input_ids=ids,
                attention_mask=length_mask(ids, lengths),
                decoder_input_ids=written,
                use_cache=False,
            ).logits
        return logits.float()

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        def run(batch: list[tuple[Ids, Ids]]) -> list[Ratings]:
            sources, outputs = zip(*batch, strict=True)
            with torch.no_grad():
                logits = self._force(sources, outputs)
            rows = []
            for source, output, own in zip(sources, outputs, logits, strict=True):
                row = Ratings.of(own[: len(output)], torch.tensor(output))
                limit = self._output_limit(source)
                if len(output) > limit or (output[-1] not in self.stops and len(output) < limit):
                    # The output would be cut at another length, whatever the scores say.
                    row.margins[-1].clamp_(max=0)
                rows.append(row)
            return rows

        pairs = list(zip(self._sources(inputs), (each.tokens for each in answers), strict=True))
        return Ratings.join(run_in_batches(self, pairs, run, lambda p: len(p[0]) + len(p[1])))

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        with replacing(self.embedding, vectors):
            return self._force([tuple(tokens.ids)], [answer.tokens])[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        outputs = [answer.tokens[: self.window] for answer in answers]
        logits = self._force(self._sources(inputs), outputs)
        return cross_entropies(logits, pad(outputs, IGNORED, self.device)[0])

    def remarks(self, strings: Input) -> list[str]:
        tasks = getattr(self.module.config, "task_specific_params", None) or {}
        prefixes = [task["prefix"] for task in tasks.values() if "prefix" in task]
        remarks = super().remarks(strings)
        if prefixes and not strings.prefix:
            remarks.append(
                f"This model expects a task prefix. Give it with --prefix, which no edit "
                f"touches: {' or '.join(map(repr, prefixes))}"
            )
        return remarks
