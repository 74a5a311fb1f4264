"""Generate replies on an OpenAI-compatible server, at /chat/completions or /completions.

Prompts are sent a few at a time and each once, and the replies are watched for sampling.
"""

import hashlib
import logging
import math
import re
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Self

from seqfool.core.capabilities import REMOTE_NOISE
from seqfool.core.errors import JobError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.models.backends.server.connection import Connection, RefusedError
from seqfool.models.uses.prompts import Completion, Generator, Prompting
from seqfool.models.uses.reply_choices import Step

log = logging.getLogger("seqfool")

PROBE = "Make up a name for a boat, and say why."
"""The probe has no one right answer, so a server that samples hardly ever repeats its reply."""
ALTERNATIVES = (20, 5, 0)
"""Servers refuse more log-probabilities than they allow, and some refuse any."""
VARIES = (
    "The server gave different answers to the same request. No row is proved robust, and a break "
    "may be chance. Turn off its sampling, or try --concurrency 1."
)
SAMPLES = (
    "The server refuses temperature 0, so it may sample. No row is proved robust, and a break may "
    "be chance."
)

_THINKING = ("reasoning_content", "reasoning", "thinking")
_CALLS = ("tool_calls", "function_call")
_AT_A_LIMIT = ("length", "max_tokens", "model_length")


class _BrokenOffError(Exception):
    """The server gave up in the middle of a reply."""


class Settings(NamedTuple):
    """Hold all of a request but its prompt."""

    model: str
    chat: bool
    system: str | None
    max_tokens: int
    alternatives: int = 0
    """Each step gets log-probabilities for this many tokens."""
    limit_field: str = "max_tokens"
    sets_temperature: bool = True

    @property
    def path(self) -> str:
        return "/chat/completions" if self.chat else "/completions"

    def after_refusal(self, message: str) -> "Settings | None":
        """Drop the field that a refusal names. Servers of reasoning models refuse these two."""
        if self.limit_field == "max_tokens" and re.search("max_(completion_)?tokens", message):
            return self._replace(limit_field="max_completion_tokens")
        if self.sets_temperature and "temperature" in message.lower():
            return self._replace(sets_temperature=False)
        return None

    def body(self, prompt: str) -> dict[str, Any]:
        body = {"model": self.model, self.limit_field: self.max_tokens}
        body |= {"temperature": 0} if self.sets_temperature else {}
        if not self.chat:
            wanted = {"logprobs": self.alternatives} if self.alternatives else {}
            return {**body, "prompt": prompt, **wanted}
        messages = [{"role": "system", "content": self.system}] if self.system else []
        messages.append({"role": "user", "content": prompt})
        wanted = {"logprobs": True, "top_logprobs": self.alternatives} if self.alternatives else {}
        return {**body, "messages": messages, **wanted}

    def completion_in(self, answer: Any) -> Completion | None:
        """Read the server's answer, or return None if it is not in OpenAI's form."""
        try:
            choice = answer["choices"][0]
            message = choice["message"] if self.chat else {"content": choice["text"]}
            text = _text_of(message.get("content") or message.get("refusal") or "")
            # Half of a surrogate pair could not be saved.
            text = text.encode(errors="replace").decode()
            steps = _steps(choice.get("logprobs")) if self.alternatives else ()
            thinking = _thinking_in(message)
        except (AttributeError, LookupError, TypeError):
            return None
        reason, problem = choice.get("finish_reason"), None
        if reason in ("abort", "error"):
            raise _BrokenOffError
        if any(message.get(name) or reason == name for name in _CALLS):
            problem = (
                f"The reply is a tool call, and seqfool compares only the text of {self.model}. "
                "Give a function that returns the call's name and arguments as text."
            )
        elif reason == "content_filter":
            problem = f"The server's content filter stopped the reply of {self.model}."
        return Completion(text, steps, reason in _AT_A_LIMIT, thinking, problem)


def _text_of(content: Any) -> str:
    """Read a string, or a list of parts that each keep their text under their type."""
    if isinstance(content, str):
        return content
    return "".join(part[part["type"]] for part in content if part["type"] in ("text", "refusal"))


def _thinking_in(message: Any) -> str:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    found = (each.get(name) for each in (message, *parts) for name in _THINKING)
    return "".join(str(each) for each in found if each)


def _steps(given: Any) -> tuple[Step, ...]:
    """Read the log-probabilities. They are optional, so an unknown form counts as none."""
    try:
        if "content" in given:  # llama.cpp uses the form of chats at both endpoints.
            tokens = [each["token"] for each in given["content"]]
            tables = [
                {each["token"]: each["logprob"] for each in reversed([own, *own["top_logprobs"]])}
                for own in given["content"]
            ]
        else:
            tokens, tables = given["tokens"], given["top_logprobs"]
        steps = tuple(
            Step(token, {str(t): p for t, p in table.items() if p is not None and math.isfinite(p)})
            for token, table in zip(tokens, tables, strict=True)
        )
        is_whole = all(step.token in step.log_probs for step in steps)
    except (AttributeError, LookupError, TypeError, ValueError):
        return ()
    return steps if is_whole and any(len(step.log_probs) > 1 for step in steps) else ()


Outcome = Completion | str
"""A string is the message with which the server refused the prompt."""


class Session:
    """Every use of one loaded model shares it, and so its cap."""

    def __init__(self, connection: Connection, concurrency: int) -> None:
        self.connection, self.concurrency = connection, concurrency
        self.has_varied = False
        self._known: dict[tuple[Settings, str], Outcome] = {}
        self._probed: dict[tuple[Settings, bool], Settings] = {}

    def forget(self) -> None:
        self._known = {}

    def probed(self, settings: Settings, wants_log_probs: bool) -> Settings:
        """Return `settings` as the server takes them, with all the log-probabilities it gives."""
        if (settings, wants_log_probs) not in self._probed:
            self._probed[settings, wants_log_probs] = self._probe(settings, wants_log_probs)
        return self._probed[settings, wants_log_probs]

    def _probe(self, settings: Settings, wants_log_probs: bool) -> Settings:
        for count in ALTERNATIVES if wants_log_probs else [0]:
            asked = settings._replace(alternatives=count)
            outcome = self._send(asked, PROBE)
            while isinstance(outcome, str) and (changed := asked.after_refusal(outcome)):
                asked, outcome = changed, self._send(changed, PROBE)
            if isinstance(outcome, Completion):
                if asked.sets_temperature:
                    self._send(asked, PROBE)
                else:
                    log.warning("%s", SAMPLES)
                return asked if outcome.steps else asked._replace(alternatives=0)
        remedy = "try without --system, or with --no-chat" if settings.chat else "try with --chat"
        if "token" in str(outcome):
            remedy = "lower --max-new-tokens"
        raise JobError(f"{outcome} Check that MODEL is its name there, or {remedy}.")

    def completions(self, settings: Settings, prompts: Sequence[str]) -> list[Completion]:
        """Return a reply to each prompt. Only those that are new are sent."""
        known = self._known  # Another thread may forget them meanwhile.
        outcomes = {each: known[settings, each] for each in prompts if (settings, each) in known}
        new = [each for each in dict.fromkeys(prompts) if each not in outcomes]
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            requests = [pool.submit(self._send, settings, prompt) for prompt in new]
            wait(requests, return_when=FIRST_EXCEPTION)
        finally:
            pool.shutdown(cancel_futures=True)
        errors = [
            error for each in requests if not each.cancelled() and (error := each.exception())
        ]
        if errors:
            raise max(errors, key=lambda error: isinstance(error, JobError))
        outcomes.update(zip(new, (each.result() for each in requests), strict=True))
        return [_completion(outcomes[prompt]) for prompt in prompts]

    def fresh_completion(self, settings: Settings, prompt: str) -> Completion:
        """Send the prompt, even if its reply is known."""
        return _completion(self._send(settings, prompt))

    def is_repeatable(self, settings: Settings, prompt: str) -> bool:
        if self.has_varied or not settings.sets_temperature:
            return False
        self._send(settings, prompt)
        return not self.has_varied

    def _send(self, settings: Settings, prompt: str) -> Outcome:
        outcome: Outcome
        try:
            outcome = self._read(
                settings, self.connection.post(settings.path, settings.body(prompt))
            )
        except RefusedError as refusal:
            outcome = str(refusal)
        before = self._known.get((settings, prompt), outcome)
        self._known[settings, prompt] = outcome
        if not self.has_varied and _differ(before, outcome):
            self.has_varied = True
            log.warning("%s", VARIES)
        return outcome

    def _read(self, settings: Settings, answer: object) -> Completion:
        try:
            completion = settings.completion_in(answer)
        except _BrokenOffError:
            raise self.connection.outage("broke off its reply") from None
        if completion is None:
            raise OutputTypeError(
                f"The answer from {self.connection.url}{settings.path} is no completion "
                f"({self.connection.quoted(answer or 'it is empty or malformed')}). Give the "
                "address of an OpenAI-compatible server, which usually ends in /v1."
            )
        return completion


def _completion(outcome: Outcome) -> Completion:
    if isinstance(outcome, str):
        raise RefusedError(outcome)
    return outcome


def _differ(one: Outcome, other: Outcome) -> bool:
    """Say whether two replies differ by more than the rounding that most servers have."""
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is not type(other)
    firsts = [math.exp(max(e.steps[0].log_probs.values())) for e in (one, other) if e.steps]
    has_moved = bool(firsts) and max(firsts) - min(firsts) > REMOTE_NOISE
    return (one.thinking, one.text) != (other.thinking, other.text) or has_moved


class ServedModel(Generator):
    noun = "server"
    is_remote = True
    training_refusal = (
        "{name} is on a server, where seqfool cannot train it. Give its Hugging Face name or "
        "folder, without --base-url."
    )

    def __init__(self, name: str, session: Session) -> None:
        self.name, self.session = name, session
        self.request = Settings(name, True, None, self.max_new_tokens)

    def configured(self, prompting: Prompting, wants_log_probs: bool) -> Self:
        own = super().configured(prompting, wants_log_probs)
        wanted = Settings(
            own.name, prompting.chat is not False, prompting.system, own.max_new_tokens
        )
        own.request = self.session.probed(wanted, wants_log_probs)
        own.gives_log_probs = own.request.alternatives > 0
        return own

    def generate(self, inputs: Sequence[Input], fresh: bool = False) -> list[Completion]:
        prompts = [strings.seen() for strings in inputs]
        if fresh:
            return [self.session.fresh_completion(self.request, prompt) for prompt in prompts]
        return self.session.completions(self.request, prompts)

    def is_repeatable(self, strings: Input) -> bool:
        return self.session.is_repeatable(self.request, strings.seen())

    def measure_noise(self) -> None:
        self.session.forget()  # Since the last job, another model may have taken this name.

    def warnings(self, strings: Input) -> list[str]:
        if not self.request.sets_temperature:
            return [SAMPLES]
        return [VARIES] if self.session.has_varied else []

    def fingerprint(self) -> str:
        """Leave out the address, so that a job can resume on another port."""
        asked = self.request
        stored = ("server", asked.model, asked.chat, asked.system, asked.max_tokens)
        return hashlib.sha256(repr((*stored, asked.alternatives)).encode()).hexdigest()
