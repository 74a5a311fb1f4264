"""The requests and answers of the two endpoints, /chat/completions and /completions."""

import math
import re
from typing import Any, NamedTuple

_THINKING = ("reasoning_content", "reasoning", "thinking")
_CALLS = ("tool_calls", "function_call")


class Step(NamedTuple):
    """One token of a reply."""

    token: str
    log_probs: dict[str, float]
    """Of the likeliest tokens at this place, and of `token` itself."""


class Completion(NamedTuple):
    text: str
    steps: tuple[Step, ...] = ()
    """Empty if the server gave no log-probabilities."""
    finish_reason: str | None = None
    thinking: str = ""
    """What the server gave in a field of its own. Thinking in tags is part of `text`."""
    calls_a_tool: bool = False


class Settings(NamedTuple):
    """All of a request but its prompt."""

    model: str
    chat: bool
    system: str | None
    max_tokens: int
    alternatives: int = 0
    """How many tokens to get log-probabilities for, at each step."""
    continues: bool = False
    """Whether the next `max_tokens` tokens are what was asked for, and not a whole reply."""
    limit_field: str = "max_tokens"
    sets_temperature: bool = True

    @property
    def path(self) -> str:
        return "/chat/completions" if self.chat else "/completions"

    def after_refusal(self, message: str) -> "Settings | None":
        """Without the field that a refusal names. Servers of reasoning models refuse these two."""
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
        """None if the answer is not in the form of OpenAI's."""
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
        reason = choice.get("finish_reason")
        calls_a_tool = any(message.get(name) or reason == name for name in _CALLS)
        return Completion(text, steps, reason, thinking, calls_a_tool)


def _text_of(content: Any) -> str:
    """`content` is a string or a list of parts. Each part keeps its text under its type."""
    if isinstance(content, str):
        return content
    return "".join(part[part["type"]] for part in content if part["type"] in ("text", "refusal"))


def _thinking_in(message: Any) -> str:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    found = (each.get(name) for each in (message, *parts) for name in _THINKING)
    return "".join(str(each) for each in found if each)


def _steps(given: Any) -> tuple[Step, ...]:
    """They are optional, so those in an unknown form count as missing."""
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
