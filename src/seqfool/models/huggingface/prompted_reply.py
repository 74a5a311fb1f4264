"""A generator's reply to a prompt."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Reply
from seqfool.core.tokens import Tokens
from seqfool.models.batching import settle_near_ties
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.huggingface.forcing import Forced
from seqfool.models.huggingface.generation import GREEDY_SETTINGS, Margins, generate, is_cut_off
from seqfool.models.huggingface.limits import NO_LIMIT
from seqfool.models.huggingface.piped import with_settings
from seqfool.models.huggingface.prompted_model import Generator, PromptedModel
from seqfool.models.likelihoods import cross_entropies
from seqfool.models.tensors import no_answer, require_numbers
from seqfool.tasks.reply import DEFAULT_REPLY_TOKENS, FreeReply, Written, answer_start, cut_off

CONTINUED_TOKENS = 32
"""How far a plain language model goes on by default, and the least room that a reply is left."""
REMEMBERED_PROMPTS = 64


class PromptedReply(PromptedModel):
    task = FreeReply()

    def __init__(
        self, network: Generator, template: str, chat: Chat | None, max_new_tokens: int | None
    ) -> None:
        super().__init__(network, template, chat)
        self.piped = replace(network.piped, prefix=self._piped_prefix)
        if max_new_tokens:
            self.piped = replace(self.piped, new_tokens=None, total_tokens=None)
        piped = self.piped.new_tokens or self.piped.total_tokens
        asked = max_new_tokens or (piped and min(piped, self.forcing.longest_reply()))
        is_causal = not self.module.config.is_encoder_decoder
        is_plain = is_causal and not network.tokenizer.chat_template
        # A language model outside a chat need never end, so its next tokens are its answer.
        self._continues = is_plain or (is_causal and chat is None and bool(asked))
        self._room_kept = asked or CONTINUED_TOKENS
        usual = min(DEFAULT_REPLY_TOKENS, self.forcing.positions() - 1)
        self.max_new_tokens = most = self._room_kept if asked or is_plain else usual
        if self.forcing.room(self._room_kept) < 1:
            raise InputError(
                f"{self.name} has no room for a reply of {self._room_kept:,} tokens. Lower "
                "--max-new-tokens."
            )
        self._cut_off: deque[Ids] = deque(maxlen=REMEMBERED_PROMPTS)
        search = "greedy" if self.piped.beams == 1 else "beam search's"
        kind = "continuation" if self._continues else "reply"
        where = ", in a chat" if chat else ""
        self.reading = f"the {search} {kind} of up to {most:,} tokens{where}{self.piped.stated()}"

    def _limit(self, prompt: Ids) -> int:
        """The most tokens in the reply to `prompt`."""
        total = min(self.piped.total_tokens or NO_LIMIT, self.forcing.positions())
        return min(total - self._length_before_a_reply(prompt), self.max_new_tokens)

    @property
    def decodes_greedily(self) -> bool:  # type: ignore[override]
        """A penalty on repeats, say, is kept. A forced pass then says nothing of the reply."""
        settings = {*self.module.generation_config.to_diff_dict(), *self.piped.decoding}
        return self.network.decodes_greedily and settings <= GREEDY_SETTINGS

    @property
    def _stops(self) -> list[int]:
        stops = self.piped.decoding.get("eos_token_id", self.module.generation_config.eos_token_id)
        if stops is None:
            return []
        return stops if isinstance(stops, list) else [stops]

    def _longest_output(self, strings: Input) -> int:
        return self._room_kept

    def _answer(self, tokens: Sequence[int], thought: int = 0) -> Written:
        """The first `thought` tokens are thinking, and write no part of the text."""
        texts = [""] * thought + [t.strip() for t in self.network.texts_so_far(tokens[thought:])]
        spans = tuple(pairwise([0, *map(len, texts)]))
        return Written(texts[-1], tuple(tokens), spans, self._in_full(tokens[:thought]))

    def _in_full(self, tokens: Sequence[int]) -> str:
        """With the special tokens, among which some models have their tags for thinking."""
        return str(self.network.tokenizer.decode(list(tokens)))

    def _thought(self, tokens: list[int]) -> int | None:
        """How many tokens the model thinks for, or None if it never stops."""
        if not (start := answer_start(self._in_full(tokens))):
            return None if self.thinks_at_once else start

        def has_stopped(count: int) -> bool:
            return bool(answer_start(self._in_full(tokens[:count])))

        return bisect_left(range(len(tokens)), True, key=has_stopped)

    def answer(self, text: str) -> Answer:
        tokens = self._output_ids(text)
        if not set(tokens[-1:]) & set(self._stops):
            # A chat may stop at several tokens, and the tokeniser's own ends a turn.
            own = self.network.tokenizer.eos_token_id
            tokens += (own,) if own in self._stops else tuple(self._stops[:1])
        return self._answer(tokens[: self.max_new_tokens])

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        def run(prompts: Sequence[Ids]) -> list[tuple[Reply, float]]:
            # No margin shows a near-tie of beams, and a batch pads a row after its stop string.
            may_share = self.piped.beams == 1 and "stop_strings" not in self.piped.decoding
            if not (may_share and self.network.shortcuts.allowed):
                return [self._generate([prompt])[0] for prompt in prompts]
            return self._in_batches(prompts, self._generate, len, group=len)

        prompts = self._prompts(inputs)
        # A failed batch is halved until its culprit is alone, and only then is that written again.
        if len(prompts) > 1 and (known := [each for each in prompts if each in self._cut_off]):
            raise cut_off(self.name, self._limit(known[0]))
        return settle_near_ties(prompts, run, self.tolerance)

    def measure_noise(self) -> None:
        self._cut_off.clear()
        super().measure_noise()

    def _generate(self, prompts: list[Ids]) -> list[tuple[Reply, float]]:
        """For prompts of one length: each reply, and the smallest margin while it was written."""
        start, margins = self._length_before_a_reply(prompts[0]), Margins(len(prompts))
        settings = {"num_beams": self.piped.beams, "pad_token_id": self.network.padding}
        written = generate(
            self.network,
            torch.tensor(prompts, device=self.device),
            start + self._limit(prompts[0]),
            [margins],
            **settings | self.forcing.generation_settings(),
        )
        return list(map(self._reply, prompts, written[:, start:].tolist(), margins.by_row()))

    def _length_before_a_reply(self, prompt: Ids) -> int:
        return 1 if self.module.config.is_encoder_decoder else len(prompt)

    def _reply(self, prompt: Ids, tokens: list[int], margins: Tensor) -> tuple[Reply, float]:
        ends = (number + 1 for number, token in enumerate(tokens) if token in self._stops)
        count = next(ends, len(tokens))
        if margins[:count].isnan().any():
            raise no_answer(self.name)
        tokens, limit = tokens[:count], self._limit(prompt)
        is_cut = is_cut_off(tokens, limit, self._stops, self.module.generation_config)
        thought = self._thought(tokens)
        if thought is None or (is_cut and (thought or not self._continues)):
            self._cut_off.append(prompt)
            raise cut_off(self.name, limit)
        answer = replace(self._answer(tokens, thought), limit_reached=limit if is_cut else None)
        if thought and not answer.text:
            raise NoAnswerError(f"{self.name} gave an empty reply after its thinking.")
        return Reply(answer), float(margins[:count].min())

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
            if not (self.forcing.agrees_with_decoding(pair) and self._ends_in_time(pair)):
                rows[-1].margins.fill(0)  # A near-tie, so that decoding decides.
        return rows

    def _ends_in_time(self, pair: Forced) -> bool:
        """A prompt of another length may have its reply cut elsewhere."""
        spare = self._limit(pair.prompt) - len(pair.output)
        return spare == 0 or (spare > 0 and pair.output[-1] in self._stops)

    def fingerprint(self) -> str:
        piped = self.piped
        beams = piped.beams if piped.beams > 1 else None
        settings = (piped.decoding, beams, piped.new_tokens, piped.total_tokens)
        return with_settings(super().fingerprint(), *settings)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Tensor:
        return self.forcing.from_vectors(tuple(tokens.ids), vectors, [answer.tokens])[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        self.forcing.forget()
        logits = torch.cat(list(self.forcing.batched(self._pairs(inputs, answers))))
        return cross_entropies(logits, torch.tensor([t for each in answers for t in each.tokens]))


def _length(pair: Forced) -> int:
    return len(pair.prompt) + len(pair.output)
