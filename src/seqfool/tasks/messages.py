"""Read an assistant's message, whether a server, an endpoint or a function gave it.

The forms are those of OpenAI and its relatives, Ollama, Anthropic and LangChain.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from seqfool.core.json_values import written
from seqfool.tasks.sources import SOURCE_KEYS, source_id
from seqfool.tasks.tool_calls import Calls, calls_in

THINKING = ("reasoning_content", "reasoning", "thinking", "thought", "thoughts")
_AT_A_LIMIT = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_STOPPED_BY = {"content_filter": "content filter", "repetition": "check for repetition"}
_CITING = (*SOURCE_KEYS, "search_results", "annotations")
_OF_A_MESSAGE = {
    *("role", "type", "content", "refusal", "name", "id", "model", "usage", "annotations", "audio"),
    *("tool_calls", "function_call", "stop_reason", "stop_sequence", "container", "images"),
    *("additional_kwargs", "response_metadata", "usage_metadata", "invalid_tool_calls", "example"),
    *("provider_specific_fields", "tool_name", "parsed", "citations", *THINKING),
}
"""A message with any other key is the application's own record, all of which counts."""


class Message(NamedTuple):
    text: str
    """Thinking in tags is still part of this."""
    is_cut_off: bool
    thinking: str
    problem: str | None
    """A problem says why the text is not the model's answer, as when a filter stopped it."""
    calls: Calls
    sources: tuple[str, ...]
    """The reply cites the documents with these ids."""


def first_choice(reply: Any, is_a_servers: bool = False) -> dict[str, Any] | None:
    """Return a reply's first choice, and put any other form of a message in that of a choice.

    Unless it `is_a_servers`, a reply that only resembles one of the forms is a record.
    """
    match reply:
        case {"choices": [{"message": dict()} as choice, *_]}:
            return dict(choice)
        case {"choices": [{"text": str()} as choice, *_]}:
            return dict(choice) if is_a_servers or "finish_reason" in choice else None
        case {"done": True, "message": dict()} | {"done": True, "response": str()}:
            message = reply.get("message")
            if not isinstance(message, dict):
                message = {"content": reply["response"], "thinking": reply.get("thinking")}
            is_plain = reply.keys() <= {"done", "done_reason", "message", "response"}
            if is_a_servers or is_plain or "model" in reply:
                return {"message": message, "finish_reason": reply.get("done_reason")}
        case {"message": {"role": "assistant"} as message, "model": _} if not is_a_servers:
            return {"message": message, "finish_reason": reply.get("done_reason")}
        case {"stop_reason": reason, "role": "assistant", "content": list()}:
            if is_a_servers or reply.get("type") == "message" or reply.keys() <= _OF_A_MESSAGE:
                return {"message": reply, "finish_reason": reason}
        case {"role": "assistant"} | {"type": "ai", "content": _} if not is_a_servers:
            if reply.keys() <= _OF_A_MESSAGE:
                about = reply.get("response_metadata")
                about = about | reply if isinstance(about, dict) else reply
                reasons = (about.get(f"{name}_reason") for name in ("finish", "stop", "done"))
                return {"message": reply, "finish_reason": next(filter(None, reasons), None)}
    return None


def message_in(reply: Any, is_a_servers: bool = False) -> Message | None:
    """Read a reply, or return None if it is in no known form."""
    if (choice := first_choice(reply, is_a_servers)) is None:
        return None
    message = choice.get("message") or {"content": choice.get("text")}
    if not isinstance(message, dict):
        return None
    content = message.get("content") or message.get("refusal") or ""
    if is_a_servers and not isinstance(content, str | list):
        return None
    parts = [e for e in content if isinstance(e, dict)] if isinstance(content, list) else []
    reason, problem, calls = str(choice.get("finish_reason")), None, calls_in(message)
    if reason in _STOPPED_BY:
        problem = f"The server's {_STOPPED_BY[reason]} stopped the reply."
    elif reason in ("tool_calls", "function_call") and not calls:
        problem = "The reply ends in a tool call, but holds none that can be read."
    # Some servers give the same thinking under two names.
    thinking = (next(filter(None, map(each.get, THINKING)), "") for each in (message, *parts))
    cited = _cited_in(reply, message, message.get("context"), *parts)
    return Message(
        _text_of(content),
        reason in _AT_A_LIMIT,
        "".join(map(str, thinking)),
        problem,
        calls,
        tuple(dict.fromkeys(cited)),
    )


def _text_of(content: Any) -> str:
    """Read a string, or a list of parts that each keep their text under `text` or `refusal`."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else written(content)
    said = (e.get("text") or e.get("refusal") if isinstance(e, dict) else e for e in content)
    return "".join(each for each in said if isinstance(each, str))


def _cited_in(*holders: Any) -> Iterator[str]:
    """Yield the ids in the first list of sources that each holder has."""
    for holder in (each for each in holders if isinstance(each, dict)):
        lists = (own for key in _CITING if isinstance(own := holder.get(key), list))
        # Ollama's `context` lists tokens.
        for each in next((own for own in lists if own and not isinstance(own[0], int)), ()):
            # OpenAI keeps an annotation's fields under its type.
            inner = each.get(str(each.get("type"))) if isinstance(each, dict) else None
            yield source_id(inner if isinstance(inner, dict) else each)
