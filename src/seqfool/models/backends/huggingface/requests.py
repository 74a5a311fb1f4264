"""Answer a request for a server with a local model, or refuse what would get another answer."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch
import transformers
from torch import Tensor

from seqfool.core.conversation import MESSAGES, TOOLS, are_messages
from seqfool.core.errors import InputError
from seqfool.core.request import ROW_SETTINGS, samples
from seqfool.models.backends.huggingface.generation import Processor
from seqfool.models.backends.tensors import Ids

_LIMITS = ("max_completion_tokens", "max_tokens", "max_new_tokens", "n_predict")
_PENALTIES = ("presence_penalty", "frequency_penalty", "repetition_penalty")
_WARPERS = {
    "temperature": ("TemperatureLogitsWarper", 1),
    "top_k": ("TopKLogitsWarper", 0),
    "top_p": ("TopPLogitsWarper", 1),
    "min_p": ("MinPLogitsWarper", 0),
    "typical_p": ("TypicalLogitsWarper", 1),
}
"""Each setting of sampling has a class in transformers, and a value at which it does nothing."""
_OF_THE_TEMPLATE = ("add_generation_prompt", "continue_final_message", "documents")
_HONOURED = {
    *(MESSAGES, "prompt", TOOLS, "chat_template_kwargs", "reasoning_effort", *_OF_THE_TEMPLATE),
    *(*_LIMITS, *_PENALTIES, *_WARPERS, "do_sample", "seed", "stop", "logit_bias"),
}
_WITHOUT_EFFECT = {
    *"model stream stream_options user metadata store service_tier safety_identifier".split(),
    *"logprobs top_logprobs prompt_cache_key cache_prompt cache_salt keep_alive priority".split(),
    *"request_id id_slot timings_per_token prediction".split(),
}
_NEUTRAL: dict[str, Any] = {
    "n": 1,
    "best_of": 1,
    "echo": False,
    "min_tokens": 0,
    "repeat_penalty": 1,
    "modalities": ["text"],
    "response_format": {"type": "text"},
    "tool_choice": "auto",
    "parallel_tool_calls": True,
}
"""A local model honours these fields only at these values."""
_STOP_WINDOW = 4
"""A character takes at most this many tokens."""


def refuse(name: str, what: str) -> NoReturn:
    raise InputError(
        f"{name} runs here, and cannot honour {what}. Serve it with llama.cpp or vLLM and give "
        "--base-url, or take that out of the request."
    )


def require_honoured(name: str, body: Any) -> None:
    """Refuse any field that may change the answer. One that a row fills waits for that row."""
    if not isinstance(body, dict) or body.keys().isdisjoint((MESSAGES, "prompt")):
        raise InputError(
            f"{name} needs a request with messages, or a prompt. For another shape, give --url."
        )
    for key, value in body.items():
        is_unused = value in (None, [], {}) or (key in ROW_SETTINGS and value == f"{{{key}}}")
        is_unused |= key in ("tool_choice", "parallel_tool_calls") and not body.get(TOOLS)
        is_neutral = key in _NEUTRAL and value == _NEUTRAL[key]
        if not (key in _HONOURED or key in _WITHOUT_EFFECT or is_unused or is_neutral):
            refuse(name, f"the request's {key}")


def template_arguments(body: Any) -> dict[str, Any]:
    """Return the variables that the request sets for the chat template, as vLLM passes them."""
    given = body.get("chat_template_kwargs") or {}
    if not isinstance(given, dict):
        raise InputError("The request's chat_template_kwargs must be a JSON object.")
    effort = body.get("reasoning_effort")
    return given | ({"reasoning_effort": effort} if effort else {})


def rendered(name: str, tokenizer: Any, template: str, body: Any) -> str:
    """Return all that the model reads before it replies."""
    if not are_messages(body.get(MESSAGES)):
        raise InputError("The request's messages must be a list, each with a role and content.")
    arguments = {"add_generation_prompt": not body.get("continue_final_message")}
    arguments |= {key: body[key] for key in (TOOLS, *_OF_THE_TEMPLATE) if body.get(key) is not None}
    messages = [_for_a_template(name, each, template) for each in body[MESSAGES]]
    try:
        text: str = tokenizer.apply_chat_template(
            messages, **template_arguments(body) | arguments, tokenize=False, chat_template=template
        )
    except InputError:
        raise
    except Exception as error:  # A template may raise anything.
        refuse(name, f"this conversation, which its chat template refuses ({str(error)[:120]})")
    return text


def _for_a_template(name: str, message: dict[str, Any], template: str) -> dict[str, Any]:
    """Do as servers do: join a message's parts, and parse the arguments of its tool calls."""
    content = message.get("content") or ""
    if isinstance(content, list):
        if not all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in content):
            refuse(name, "a message with an image, a sound or a file")
        content = "\n".join(part["text"] for part in content)
    own = message | {"content": content}
    if own["role"] == "developer" and "developer" not in template:
        own["role"] = "system"
    for call in message.get("tool_calls") or ():
        with suppress(KeyError, TypeError, ValueError):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return own


def require_whole(name: str, body: Any, render: Callable[[Any], str]) -> None:
    """Refuse a request of which the chat template would drop a part in silence."""

    def is_dropped(change: Callable[[Any], object]) -> bool:
        changed = json.loads(json.dumps(body))
        change(changed)
        with suppress(InputError):
            return render(changed) == whole
        return False

    whole = render(body)
    for key in (TOOLS, "documents"):
        if body.get(key) and is_dropped(lambda own, key=key: own.pop(key)):  # type: ignore[misc]
            refuse(name, f"{key}, which its chat template leaves out")
    for number, message in enumerate(body[MESSAGES]):
        calls = message.get("tool_calls")
        if calls and is_dropped(lambda own, n=number: own[MESSAGES][n].pop("tool_calls")):  # type: ignore[misc]
            refuse(name, "an earlier tool call, which its chat template leaves out")
        is_said = message.get("content") and not calls  # Many templates write only the calls.
        if is_said and is_dropped(
            lambda own, n=number: own[MESSAGES][n].update(content="SEQFOOL")  # type: ignore[misc]
        ):
            refuse(name, f"a {message['role']} message, which its chat template leaves out")


def _number(body: Any, key: str, least: float, most: float = float("inf")) -> Any:
    value = body.get(key)
    is_a_number = isinstance(value, int | float) and not isinstance(value, bool)
    if value is not None and not (is_a_number and least <= value <= most):
        raise InputError(
            f"The request's {key} is {value!r:.30}. Give a number that a server takes."
        )
    return value


@dataclass(frozen=True)
class Decoding:
    """Hold how a request wants its reply written. The defaults are plain greedy decoding."""

    limit: int | None = None
    stops: tuple[str, ...] = ()
    penalties: dict[str, float] = field(default_factory=dict)
    bias: dict[int, float] = field(default_factory=dict)
    sampling: dict[str, float] | None = None
    seed: int | None = None

    @classmethod
    def of(cls, body: Any, defaults: dict[str, Any], vocabulary: int) -> "Decoding":
        """Read a request. As in vLLM, the model's own `defaults` say how it samples otherwise."""
        limits = [_number(body, key, -1) for key in _LIMITS]
        stops = body.get("stop") or []
        stops = [stops] if isinstance(stops, str) else stops
        if not (isinstance(stops, list) and all(each and isinstance(each, str) for each in stops)):
            raise InputError("The request's stop must be a string, or a list of strings.")
        penalties = {key: _number(body, key, -2) for key in _PENALTIES[:2]}
        penalties = {key: value for key, value in penalties.items() if value}
        if (repetition := _number(body, _PENALTIES[2], 1e-6)) is not None:
            penalties[_PENALTIES[2]] = float(repetition)
        sampling = {key: defaults.get(key) for key in _WARPERS}
        for key in (key for key in _WARPERS if body.get(key) is not None):
            sampling[key] = _number(body, key, -(key == "top_k"), 1 if "_p" in key else 1e9)
        return cls(
            next((int(each) for each in limits if each and each > 0), None),
            tuple(stops),
            penalties,
            _bias(body.get("logit_bias") or {}, vocabulary),
            {key: v for key, v in sampling.items() if v and v > 0} if samples(body) else None,
            _number(body, "seed", float("-inf")),
        )

    @property
    def moves_scores(self) -> bool:
        return bool(self.penalties or self.bias or self.sampling is not None)

    @property
    def settings(self) -> dict[str, Any]:
        """Return the arguments for `generate`."""
        return {key: value for key, value in self.penalties.items() if key == _PENALTIES[2]}

    def before_a_stop(self, text: str) -> str:
        return text[: min((text.index(s) for s in self.stops if s in text), default=len(text))]

    def processors(
        self, rows: Sequence[tuple[Ids, int]], start: int, tokenizer: Any, end: int | None
    ) -> list[Processor]:
        """Each row is a prompt and the number of its sample. Its reply begins at `start`."""
        found: list[Processor] = []
        if self.bias or self.penalties.keys() - self.settings.keys():
            found.append(lambda ids, scores: self._penalised(ids[:, start:], scores))
        if self.sampling is not None:
            for key, (warper, neutral) in _WARPERS.items():
                if (value := self.sampling.get(key, neutral)) != neutral:
                    value = int(value) if key == "top_k" else float(value)
                    found.append(getattr(transformers, warper)(value))
            found.append(_drawing([row if self.seed is None else self.seed for row in rows]))
        if self.stops and end is not None:
            found.append(lambda ids, scores: self._ended(ids[:, start:], scores, tokenizer, end))
        return found

    def _penalised(self, written: Tensor, scores: Tensor) -> Tensor:
        """Apply OpenAI's penalties, which count the reply's tokens and not the prompt's."""
        counts = torch.zeros_like(scores).scatter_add(
            1, written, torch.ones_like(written).to(scores)
        )
        scores = scores - self.penalties.get("frequency_penalty", 0) * counts
        scores -= self.penalties.get("presence_penalty", 0) * (counts > 0)
        scores[:, list(self.bias)] += scores.new_tensor(list(self.bias.values()))
        return scores

    def _ended(self, written: Tensor, scores: Tensor, tokenizer: Any, end: int) -> Tensor:
        """Have each row that has written a stop string write its `end` token next."""
        recent = written[:, -_STOP_WINDOW * (max(map(len, self.stops)) + 1) :].tolist()
        for row, text in enumerate(tokenizer.batch_decode(recent, skip_special_tokens=True)):
            if self.before_a_stop(text) != text:
                scores[row] = -torch.inf
                scores[row, end] = 0
        return scores


def _bias(given: Any, vocabulary: int) -> dict[int, float]:
    with suppress(AttributeError, TypeError, ValueError):
        bias = {int(token): float(value) for token, value in given.items()}
        if all(0 <= token < vocabulary for token in bias):
            return bias
    raise InputError("The request's logit_bias must map ids of this model's tokens to numbers.")


def _drawing(seeds: Sequence[object]) -> Processor:
    """Add Gumbel noise, so that the best token is a sample. No row depends on its batch."""
    digests = (hashlib.sha256(repr(seed).encode()).digest() for seed in seeds)
    generators = [torch.Generator().manual_seed(int.from_bytes(each[:7])) for each in digests]

    def draw(_ids: Tensor, scores: Tensor) -> Tensor:
        noise = [torch.empty(scores.shape[1]).exponential_(generator=g) for g in generators]
        return scores - torch.stack(noise).clamp_min(1e-30).log().to(scores)

    return draw
