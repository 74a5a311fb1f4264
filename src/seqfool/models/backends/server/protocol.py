"""Read the replies of OpenAI's protocol and of its relatives, whole or streamed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from seqfool.models.uses.prompts import Completion
from seqfool.models.uses.reply_choices import Step
from seqfool.tasks.messages import THINKING, first_choice, message_in

STEPS_KEPT = 32
"""A choice is read from the first tokens of a reply. All of them would fill a disk."""

_STREAMED_TEXT = ("content", "text", "response", "refusal", "arguments", *THINKING)
_BROKEN_OFF = "broken off"


def completion_in(reply: Any, is_a_servers: bool = True) -> Completion | None:
    """Read a reply with its log-probabilities, or return None if it is in no known form."""
    if (message := message_in(reply, is_a_servers)) is None:
        return None
    steps = _steps((first_choice(reply, is_a_servers) or {}).get("logprobs"))
    return Completion(steps=steps, **message._asdict())


def _steps(given: Any) -> tuple[Step, ...]:
    """Read the log-probabilities. They are optional, so an unknown form counts as none."""
    try:
        if "content" in given:  # llama.cpp uses the form of chats at both endpoints.
            listed = given["content"][:STEPS_KEPT]
            tokens = [each["token"] for each in listed]
            tables = [
                {each["token"]: each["logprob"] for each in reversed([own, *own["top_logprobs"]])}
                for own in listed
            ]
        else:
            tokens, tables = given["tokens"][:STEPS_KEPT], given["top_logprobs"][:STEPS_KEPT]
        steps = tuple(
            Step(token, {str(t): p for t, p in table.items() if p is not None and math.isfinite(p)})
            for token, table in zip(tokens, tables, strict=True)
        )
        is_whole = all(step.token in step.log_probs for step in steps)
    except (AttributeError, LookupError, TypeError, ValueError):
        return ()
    return steps if is_whole and any(len(step.log_probs) > 1 for step in steps) else ()


def shortened(reply: Any, hide: Callable[[Any], Any]) -> Any:
    """Return a reply as it is kept: without secrets, and with few log-probabilities."""
    match reply:
        case {"choices": [{"logprobs": dict(given)}, *_] as choices}:
            bare = [each | {"logprobs": None} for each in choices if isinstance(each, dict)]
            kept = hide(reply | {"choices": bare})
            # The tokens would spell out what was hidden.
            if kept.get("choices") == bare and (steps := _steps(given)):
                tokens, tables = map(list, zip(*steps, strict=True))
                kept["choices"][0]["logprobs"] = {"tokens": tokens, "top_logprobs": tables}
            return kept
    return hide(reply)


def why_broken_off(reply: Any) -> Any:
    """Return what a server said if it gave up in the middle of a reply, and otherwise None."""
    if isinstance(reply, dict) and _BROKEN_OFF in reply:
        return reply[_BROKEN_OFF]
    reason = (first_choice(reply, is_a_servers=True) or {}).get("finish_reason")
    return reason if reason in ("abort", "error") else None


def joined(lines: Sequence[str], parse: Callable[[str], Any]) -> Any:
    """Turn the events of a stream into the reply that would have come whole.

    A stream of another form gives its text, or else the list of its events.
    """
    pieces = [line for line in lines if line.strip() != "[DONE]"]
    events = list(map(parse, pieces))
    records = [each for each in events if isinstance(each, dict)]
    if failed := next((each for each in records if each.get("error")), None):
        return {_BROKEN_OFF: failed}
    if not records:
        return "".join(e if isinstance(e, str) else p for e, p in zip(events, pieces, strict=True))
    whole: dict[str, Any] = {}
    if any(isinstance(each.get("choices"), list) for each in records):
        for each in records:
            _merge(whole, each)
        choices = sorted(whole["choices"], key=lambda choice: choice.get("index") or 0)
        is_whole = choices and (choices[0].get("finish_reason") or len(pieces) < len(lines))
        named = [{"message" if n == "delta" else n: v for n, v in c.items()} for c in choices]
        whole["choices"] = named
    elif all("done" in each and ("message" in each or "response" in each) for each in records):
        for each in records:
            _merge(whole, each)
        is_whole = whole["done"]
    else:
        return events
    return whole if is_whole else {_BROKEN_OFF: "the stream ended early"}


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for name, new in piece.items():
        old = whole.get(name)
        if isinstance(new, dict) and isinstance(old, dict):
            _merge(old, new)
        elif isinstance(new, list) and isinstance(old, list):
            for item in new:
                if (same := _continued(old, item, name)) is None:
                    old.append(item)
                else:
                    _merge(same, item)
        elif name in _STREAMED_TEXT and isinstance(new, str) and isinstance(old, str):
            whole[name] = old + new
        elif name not in whole or new not in (None, ""):
            whole[name] = new


def _continued(items: list[Any], new: Any, name: str) -> dict[str, Any] | None:
    """Find the choice or the tool call that `new` is a further piece of."""
    if not isinstance(new, dict) or not (name == "choices" or "index" in new):
        return None
    for old in reversed(items):
        if isinstance(old, dict) and old.get("index") == new.get("index"):
            # Some servers give every call the index 0, and tell them apart by id.
            return old if (new.get("id") or old.get("id")) == old.get("id") else None
    return None
