"""The requests and answers of the two endpoints, /chat/completions and /completions."""

import math
from typing import Any, NamedTuple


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


class Settings(NamedTuple):
    """All of a request but its prompt."""

    model: str
    chat: bool
    system: str | None
    max_tokens: int
    alternatives: int = 0
    """How many tokens to get log-probabilities for, at each step."""

    @property
    def path(self) -> str:
        return "/chat/completions" if self.chat else "/completions"

    def body(self, prompt: str) -> dict[str, Any]:
        body = {"model": self.model, "temperature": 0, "max_tokens": self.max_tokens}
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
            text = (choice["message"].get("content") or "") if self.chat else choice["text"]
            steps = _steps(choice.get("logprobs")) if self.alternatives else ()
        except (AttributeError, LookupError, TypeError):
            return None
        if not isinstance(text, str):
            return None
        # Half of a surrogate pair could not be saved.
        return Completion(
            text.encode(errors="replace").decode(), steps, choice.get("finish_reason")
        )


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
