"""A generator's greedy reply to a prompt."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Reply
from seqfool.core.tokens import Tokens
from seqfool.models.batching import settle_near_ties
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.huggingface.forcing import Forced
from seqfool.models.huggingface.prompted_model import Generator, PromptedModel
from seqfool.models.huggingface.seq2seq import GREEDY_SETTINGS
from seqfool.models.likelihoods import cross_entropies
from seqfool.models.tensors import no_answer, require_numbers, top_margin
from seqfool.tasks.reply import FreeReply


class PromptedReply(PromptedModel):
    task = FreeReply()

    def __init__(
        self, network: Generator, template: str, chat: Chat | None, max_new_tokens: int
    ) -> None:
        super().__init__(network, template, chat)
        if self.forcing.room(max_new_tokens) < 1:
            raise InputError(
                f"{self.name} has no room for a reply of {max_new_tokens:,} tokens. Lower "
                "--max-new-tokens."
            )
        self.max_new_tokens = max_new_tokens
        self.reading = f"the greedy reply of up to {max_new_tokens} tokens"
        if chat:
            self.reading += ", in a chat"

    @property
    def decodes_greedily(self) -> bool:  # type: ignore[override]
        """A penalty on repeats, say, is kept. A forced pass then says nothing of the reply."""
        settings = set(self.module.generation_config.to_diff_dict())
        return self.network.decodes_greedily and settings <= GREEDY_SETTINGS

    @property
    def _stops(self) -> list[int]:
        stops = self.module.generation_config.eos_token_id
        if stops is None:
            return []
        return stops if isinstance(stops, list) else [stops]

    def _longest_output(self, strings: Input) -> int:
        return self.max_new_tokens

    def _answer(self, tokens: Sequence[int]) -> Answer:
        starts = [list(tokens[:count]) for count in range(1, len(tokens) + 1)]
        decoded = self.network.tokenizer.batch_decode(starts, skip_special_tokens=True)
        texts = [text.strip() for text in decoded]
        return Answer(texts[-1], tuple(tokens), tuple(pairwise([0, *map(len, texts)])))

    def answer(self, text: str) -> Answer:
        tokens = self._output_ids(text)
        if not set(tokens[-1:]) & set(self._stops):
            # A chat may stop at several tokens, and the tokeniser's own ends a turn.
            own = self.network.tokenizer.eos_token_id
            tokens += (own,) if own in self._stops else tuple(self._stops[:1])
        return self._answer(tokens[: self.max_new_tokens])

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(prompts: Sequence[Ids]) -> list[tuple[Reply, float]]:
            if not self.network.shortcuts.allowed:
                return [self._generate([prompt])[0] for prompt in prompts]
            return self._in_batches(prompts, self._generate, len, group=len)

        return settle_near_ties(self._prompts(inputs), run, self.tolerance)

    @torch.no_grad()
    def _generate(self, prompts: list[Ids]) -> list[tuple[Reply, float]]:
        """For prompts of one length: each reply, and the smallest margin while it was written."""
        ids, margins = torch.tensor(prompts, device=self.device), []

        def record_margin(_written: Tensor, scores: Tensor) -> Tensor:
            is_number = scores.amax(dim=1).isfinite()
            margins.append(top_margin(scores).masked_fill(~is_number, torch.nan))
            return scores

        with self.network.running():
            written = self.module.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                do_sample=False,
                num_beams=1,
                num_return_sequences=1,
                return_dict_in_generate=False,
                max_new_tokens=None,
                max_length=self._length_before_a_reply(prompts[0]) + self.max_new_tokens,
                pad_token_id=self.network.padding,
                logits_processor=LogitsProcessorList([record_margin]),
                **self.forcing.generation_settings(),
            )
        replies = written[:, self._length_before_a_reply(prompts[0]) :].tolist()
        return list(map(self._reply, replies, torch.stack(margins).T))

    def _length_before_a_reply(self, prompt: Ids) -> int:
        return 1 if self.module.config.is_encoder_decoder else len(prompt)

    def _reply(self, tokens: list[int], margins: Tensor) -> tuple[Reply, float]:
        ends = (number + 1 for number, token in enumerate(tokens) if token in self._stops)
        count = next(ends, len(tokens))
        if margins[:count].isnan().any():
            raise no_answer(self.name)
        return Reply(self._answer(tokens[:count])), float(margins[:count].min())

    def _pairs(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> list[Forced]:
        return list(map(Forced, self._prompts(inputs), (answer.tokens for answer in answers)))

    @torch.no_grad()
    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        pairs = self._pairs(inputs, answers)
        return Ratings.join(self._in_batches(pairs, self._rate_batch, _length))

    def _rate_batch(self, pairs: list[Forced]) -> list[Ratings]:
        shortcuts = self.forcing.shortcuts_for(pairs)
        logits = self.network.shortcuts.run(
            pairs,
            list(map(_length, pairs)),
            {f"replies by {name}": each for name, each in shortcuts.items()},
            self.forcing.plain,
            self.tolerance,
        )
        rows = []
        for pair, own in zip(pairs, logits, strict=True):
            rows.append(Ratings.of(require_numbers(own, self.name), torch.tensor(pair.output)))
            if not self.forcing.agrees_with_decoding(pair):
                rows[-1].margins.zero_()  # A near-tie, so that decoding decides.
        return rows

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        return self.forcing.from_vectors(tuple(tokens.ids), vectors, [answer.tokens])[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        self.forcing.forget()
        logits = torch.cat(list(self.forcing.batched(self._pairs(inputs, answers))))
        return cross_entropies(logits, torch.tensor([t for each in answers for t in each.tokens]))


def _length(pair: Forced) -> int:
    return len(pair.prompt) + len(pair.output)
