"""Answer a prompt with a Hugging Face generator: write a reply, or score each choice."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from seqfool.core.arrays import Array
from seqfool.core.conversation import TOOLS
from seqfool.core.errors import InputError, NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Ratings, Reply, Tokens
from seqfool.models.backends.huggingface.causal import CausalModel
from seqfool.models.backends.huggingface.config import NO_LIMIT
from seqfool.models.backends.huggingface.forcing import Forced, each_alone
from seqfool.models.backends.huggingface.generation import (
    GREEDY_SETTINGS,
    decode,
    is_cut_off,
    refuse_pipeline,
    with_settings,
)
from seqfool.models.backends.huggingface.prompts import Generating, PromptedModel
from seqfool.models.backends.huggingface.requests import Decoding, refuse
from seqfool.models.backends.huggingface.sampled import SampledReply
from seqfool.models.backends.huggingface.seq2seq import Seq2SeqModel
from seqfool.models.backends.tensors import Ids, cross_entropies, require_numbers
from seqfool.models.batching import settle_near_ties
from seqfool.models.speed.shortcuts import Logits, Shortcut
from seqfool.models.uses.prompts import (
    Completion,
    Generator,
    Prompting,
    ScoringGenerator,
    is_unfinished,
)
from seqfool.models.uses.scored_choices import ChoiceModel, Spellings, spellings_of
from seqfool.tasks.application import ApplicationReply
from seqfool.tasks.classification import ChoiceByPrompt
from seqfool.tasks.reply import (
    DEFAULT_REPLY_TOKENS,
    DEFAULT_THINKING_TOKENS,
    OPENS_THINKING,
    Written,
    answer_start,
    cut_off,
)
from seqfool.tasks.structured import structured

CONTINUED_TOKENS = 32
"""A plain language model writes this many by default, and any reply is left room for them."""
CACHED_PROMPTS = 64
CACHED_LISTS = 1000
LEAST_IN_A_CHAT = 1e-6
"""A choice must be this likely to open the reply. A small model, if asked for one, gives 1e-4."""
LEAST_OUTSIDE_A_CHAT = 1e-7
"""A plain language model spreads its first token widely, and a choice may be a rare word."""
_REMEDY = "Give --answer-pattern in place of --choices, to read what follows the thinking."


class PromptedReply(PromptedModel):
    task = ApplicationReply()

    def __init__(self, network: Generating, prompting: Prompting) -> None:
        super().__init__(network, prompting, has_choices=False)
        given = (self.use.request and self.use.request.given) or {}
        defaults = self.module.generation_config.to_diff_dict()
        self.decoding = Decoding.of(given, defaults, len(network.tokenizer))
        chat, max_new_tokens = self.chat, prompting.max_new_tokens or self.decoding.limit
        self.piped = replace(network.piped, prefix=self._piped_prefix)
        if max_new_tokens:
            self.piped = replace(self.piped, new_tokens=None, total_tokens=None)
        piped = self.piped.new_tokens or self.piped.total_tokens
        asked = max_new_tokens or (piped and min(piped, self.forcing.longest_reply))
        is_causal = not self.module.config.is_encoder_decoder
        is_plain = is_causal and not network.tokenizer.chat_template
        # A language model outside a chat need never end, so its next tokens are its answer.
        self.continues = is_plain or (is_causal and chat is None and bool(asked))
        self._room_kept = asked or CONTINUED_TOKENS
        if given and self.piped.beams > 1:
            refuse_pipeline(self.name, "uses beam search beside --request-file")
        thinks = OPENS_THINKING.search(str(network.tokenizer.chat_template))
        usual = DEFAULT_THINKING_TOKENS if thinks else DEFAULT_REPLY_TOKENS
        usual = min(usual, self.forcing.positions - 1)
        self.max_new_tokens = most = self._room_kept if asked or is_plain else usual
        if self.forcing.room(self._room_kept) < 1:
            raise InputError(
                f"{self.name} has no room for a reply of {self._room_kept:,} tokens. Lower "
                "--max-new-tokens."
            )
        self._cut_off: deque[Ids] = deque(maxlen=CACHED_PROMPTS)
        search = "greedy" if self.piped.beams == 1 else "beam search's"
        search = search if self.decoding.sampling is None else "sampled"
        kind = "continuation" if self.continues else "reply"
        where = ", in a chat" if chat else ""
        self.output_type = (
            f"the {search} {kind} of up to {most:,} tokens{where}{self.piped.stated()}"
        )

    def _limit(self, prompt: Ids) -> int:
        """Return the most tokens that the reply to `prompt` may have."""
        total = min(self.piped.total_tokens or NO_LIMIT, self.forcing.positions)
        before = 1 if self.module.config.is_encoder_decoder else len(prompt)
        return min(total - before, self.max_new_tokens)

    @property
    def decodes_greedily(self) -> bool:  # type: ignore[override]
        """Say whether a forced pass predicts the reply. Under a repetition penalty it does not."""
        settings = {*self.module.generation_config.to_diff_dict(), *self.piped.decoding}
        is_plain = settings <= GREEDY_SETTINGS and not self.decoding.moves_scores
        return self.network.decodes_greedily and is_plain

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
        written = self.network.texts_so_far(tokens[thought:])
        if self.decoding.stops and written:
            written = [text[: len(self.decoding.before_a_stop(written[-1]))] for text in written]
        texts = [""] * thought + [text.strip() for text in written]
        spans = tuple(pairwise([0, *map(len, texts)]))
        return Written(texts[-1], tuple(tokens), spans, self._in_full(tokens[:thought]))

    def _in_full(self, tokens: Sequence[int]) -> str:
        """Decode the special tokens too, since some models' tags for thinking are among them."""
        return str(self.network.tokenizer.decode(list(tokens)))

    def _thought(self, tokens: list[int]) -> int | None:
        """Count the tokens that the model thinks for, or return None if it never stops."""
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
        replies = zip(settle_near_ties(prompts, run, self.tolerance), inputs, strict=True)
        return [
            structured(self._with_markers(cast(Written, reply.answer), strings), strings)
            for reply, strings in replies
        ]

    def _with_markers(self, answer: Written, strings: Input) -> Written:
        """Keep the special tokens with which a model that has tools may mark its calls."""
        if not strings.setting(TOOLS):
            return answer
        own = [token for token in answer.tokens if token not in self._stops]
        text = self._in_full(own).removeprefix(answer.thinking)
        return replace(answer, text=self.decoding.before_a_stop(text).strip())

    def measure_noise(self) -> None:
        self._cut_off.clear()
        super().measure_noise()

    def _generate(self, prompts: list[Ids]) -> list[tuple[Reply, float]]:
        """Reply to prompts of one length, each with the smallest margin while it was written."""
        rows = zip(prompts, self._decoded([(prompt, 0) for prompt in prompts]), strict=True)
        return [(self._reply(prompt, tokens), margin) for prompt, (tokens, margin) in rows]

    def _decoded(self, rows: list[tuple[Ids, int]]) -> list[tuple[list[int], float]]:
        """Each row is a prompt and the number of its sample."""
        ids = torch.tensor([prompt for prompt, _ in rows], device=self.device)
        settings: dict[str, Any] = {"num_beams": self.piped.beams}
        settings["pad_token_id"] = self.network.padding
        settings |= self.forcing.generation_settings() | self.decoding.settings
        start = 1 if self.module.config.is_encoder_decoder else ids.shape[1]
        end, limit = next(iter(self._stops), None), self._limit(rows[0][0])
        settings["processors"] = self.decoding.processors(rows, start, self.network.tokenizer, end)
        found = decode(self.network, ids, limit, self._stops, **settings)
        return [(tokens[: self._count_to_a_stop(tokens)], margin) for tokens, margin in found]

    def _count_to_a_stop(self, tokens: Sequence[int]) -> int | None:
        """Count the tokens that it takes to write one of the request's stop strings, if they do."""
        texts = self.network.texts_so_far(tokens) if self.decoding.stops else []
        stopped = (
            n for n, text in enumerate(texts, 1) if self.decoding.before_a_stop(text) != text
        )
        return next(stopped, None)

    def _is_cut_off(self, prompt: Ids, tokens: list[int]) -> bool:
        is_cut = is_cut_off(tokens, self._limit(prompt), self._stops, self.module.generation_config)
        return is_cut and self._count_to_a_stop(tokens) is None

    def completions(self, inputs: Sequence[Input]) -> list[Completion]:
        """Write each reply as a server would give it, with any thinking."""
        for strings in {each.template.request: each for each in inputs}.values():
            self.require_honoured(strings)
        rows = list(zip(self._prompts(inputs), (each.sample for each in inputs), strict=True))
        found = self._in_batches(rows, self._decoded, _prompt_length, _prompt_length)
        completions = []
        for strings, (prompt, _), (tokens, _) in zip(inputs, rows, found, strict=True):
            thought, is_cut = self._thought(tokens), self._is_cut_off(prompt, tokens)
            answer = self._answer(tokens, len(tokens) if thought is None else thought)
            text = self._with_markers(answer, strings).text
            completions.append(Completion(text, (), is_cut, answer.thinking))
        return completions

    def _reply(self, prompt: Ids, tokens: list[int]) -> Reply:
        limit, is_cut = self._limit(prompt), self._is_cut_off(prompt, tokens)
        thought = self._thought(tokens)
        if is_unfinished(thought, is_cut, self.continues):
            self._cut_off.append(prompt)
            raise cut_off(self.name, limit)
        answer = replace(
            self._answer(tokens, thought or 0), limit_reached=limit if is_cut else None
        )
        if thought and not answer.text:
            raise NoAnswerError(f"{self.name} gave an empty reply after its thinking.")
        return Reply(answer)

    def _pairs(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> list[Forced]:
        return list(map(Forced, self._prompts(inputs), (answer.tokens for answer in answers)))

    @torch.no_grad()
    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Ratings:
        pairs = self._pairs(inputs, answers)
        return Ratings.join(self._in_batches(pairs, self._rate_batch, Forced.length))

    def _rate_batch(self, pairs: list[Forced]) -> list[Ratings]:
        shortcuts = self.forcing.shortcuts_for(pairs)
        logits = self.network.shortcuts.run(
            pairs,
            list(map(Forced.length, pairs)),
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
        """Say whether the reply fits, since a prompt of another length moves the limit."""
        spare = self._limit(pair.prompt) - len(pair.output)
        has_ended = pair.output[-1] in self._stops or self._count_to_a_stop(pair.output) is not None
        return spare == 0 or (spare > 0 and has_ended)

    def fingerprint(self) -> str:
        piped = self.piped
        beams = piped.beams if piped.beams > 1 else None
        settings = (piped.decoding, beams, piped.new_tokens, piped.total_tokens)
        return with_settings(super().fingerprint(), *settings)

    def forced_logits(self, tokens: Tokens, vectors: Tensor, answer: Answer) -> Array:
        return self.forcing.from_vectors(tuple(tokens.ids), vectors, [answer.tokens])[0]

    def losses(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> Tensor:
        self.forcing.forget()
        logits = torch.cat(list(self.forcing.batched(self._pairs(inputs, answers))))
        return cross_entropies(logits, torch.tensor([t for each in answers for t in each.tokens]))


def _prompt_length(row: tuple[Ids, int]) -> int:
    return len(row[0])


class _Question(NamedTuple):
    prompt: Ids
    spellings: Spellings

    def pairs(self) -> list[Forced]:
        return [Forced(self.prompt, each) for each in self.spellings.ids]

    def length(self) -> int:
        return len(self.prompt) + sum(map(len, self.spellings.ids))


class PromptedChoices(PromptedModel, ChoiceModel):
    task = ChoiceByPrompt()

    def __init__(self, network: Generating, prompting: Prompting, choices: Sequence[str]) -> None:
        super().__init__(network, prompting, has_choices=True)
        if self.thinks_at_once:
            raise InputError(f"The prompt makes {self.name} think before it answers. {_REMEDY}")
        given = (self.use.request and self.use.request.given) or {}
        decoding = Decoding.of(given, {}, len(network.tokenizer))
        if decoding.bias or decoding.settings not in ({}, {"repetition_penalty": 1}):
            refuse(self.name, "logit_bias or repetition_penalty while it scores --choices")
        self.labels = list(choices)
        where = ", in a chat" if self.chat else ""
        self.output_type = f"the likeliest choice, each scored whole{where}"
        self._least = LEAST_IN_A_CHAT if self.chat else LEAST_OUTSIDE_A_CHAT
        vocabulary = network.tokenizer.get_vocab()
        self._opens_thinking = {n for each, n in vocabulary.items() if OPENS_THINKING.match(each)}
        self._known: dict[tuple[str, ...], Spellings] = {}
        self._spellings(tuple(choices))

    def _spellings(self, choices: tuple[str, ...]) -> Spellings:
        if choices not in self._known:
            if len(self._known) > CACHED_LISTS:
                self._known = {}
            unknown = self.network.tokenizer.unk_token_id
            self._known[choices] = spellings_of(
                choices, self._output_ids, unknown, self._instructions, self.name
            )
        return self._known[choices]

    def _longest_output(self, strings: Input) -> int:
        return max(map(len, self._spellings(strings.choices).ids))

    def _questions(self, inputs: Sequence[Input]) -> list[_Question]:
        spellings = (self._spellings(each.choices) for each in inputs)
        return list(map(_Question, self._prompts(inputs), spellings))

    @torch.no_grad()
    def plain_scores(self, inputs: Sequence[Input]) -> list[Tensor]:
        return self._in_batches(self._questions(inputs), self._checked_scores, _Question.length)

    def _checked_scores(self, questions: list[_Question]) -> list[Tensor]:
        """Check shortcuts on whole scores, since errors add up over a choice's tokens."""

        def of_questions(shortcut: Shortcut[Forced]) -> Shortcut[_Question]:
            return lambda batch: list(map(self._with_opening, batch, _logits_by(shortcut, batch)))

        def plain(question: _Question) -> Tensor:
            logits = each_alone(self.forcing.plain, question.prompt, question.spellings.ids)
            return self._with_opening(question, logits)

        shortcuts = self.forcing.shortcuts_for([pair for q in questions for pair in q.pairs()])
        scores = self.network.shortcuts.run(
            questions,
            [len(each.prompt) + max(map(len, each.spellings.ids)) for each in questions],
            {f"choices by {name}": of_questions(each) for name, each in shortcuts.items()},
            plain,
            self.tolerance,
        )
        rows = [each[0].cpu() for each in scores]
        for question, row in zip(questions, rows, strict=True):
            if row[-1] < math.log(self._least):
                raise self._no_choice(question)
        return [row[:-1] for row in rows]

    def _with_opening(self, question: _Question, logits: Logits) -> Tensor:
        """Return the choices' scores, and then the log-probability that any opens the reply."""
        first = logits[0][0].log_softmax(dim=0)
        opening = first[sorted({ids[0] for ids in question.spellings.ids})].logsumexp(dim=0)
        if int(first.argmax()) in self._opens_thinking:
            opening = opening.clamp(max=math.log(self._least) - 1)
        return torch.cat([question.spellings.scores(logits), opening[None]])[None]

    def _no_choice(self, question: _Question) -> NoAnswerError:
        first = int(self.forcing.plain(question.pairs()[0])[0].argmax())
        if first in self._opens_thinking:
            return NoAnswerError(f"The reply opens with thinking, not with a choice. {_REMEDY}")
        return NoAnswerError(
            f"The choices have next to no probability: the reply of {self.name} opens with "
            f"{self.network.choice_name(first)!r}. Ask for one of them alone in --template, or "
            "give --answer-pattern in place of --choices."
        )

    def forced_scores(self, tokens: Tokens, vectors: Tensor) -> Tensor:
        spellings = self._spellings(tokens.input.choices)
        logits = self.forcing.from_vectors(tuple(tokens.ids), vectors, spellings.ids)
        return spellings.scores(logits)

    def scores_to_learn(self, inputs: Sequence[Input]) -> list[Tensor]:
        self.forcing.forget()
        questions = self._questions(inputs)
        logits = _logits_by(self.forcing.batched, questions)
        return [q.spellings.scores(own) for q, own in zip(questions, logits, strict=True)]


def _logits_by(run: Shortcut[Forced], questions: list[_Question]) -> list[Logits]:
    logits = iter(run([pair for question in questions for pair in question.pairs()]))
    return [list(islice(logits, len(each.spellings.ids))) for each in questions]


class _Promptable(ScoringGenerator):
    @property
    def can_chat(self) -> bool:  # type: ignore[override]
        return bool(cast(Generating, self).tokenizer.chat_template)

    def sampling(self) -> Generator:
        return SampledReply(PromptedReply(cast(Generating, self), Prompting()))

    def writing(self, prompting: Prompting) -> Model:
        return PromptedReply(cast(Generating, self), prompting)

    def choosing(self, prompting: Prompting, choices: Sequence[str]) -> Model:
        return PromptedChoices(cast(Generating, self), prompting, choices)


class CausalGenerator(CausalModel, _Promptable):
    """Give the next word, until a prompt is given."""


class Seq2SeqGenerator(Seq2SeqModel, _Promptable):
    """Translate the text as it is, until a prompt is given."""
