"""Show the conversation and the tools of a row, a line for each part that was not edited."""

import json
from collections.abc import Iterator
from typing import Any

from seqfool.core.conversation import (
    MESSAGES,
    SYSTEM,
    TOOLS,
    TURN,
    are_messages,
    is_system,
    last_user_turn,
    text_path,
    value_at,
)
from seqfool.core.result import Result
from seqfool.reporting.marks import shortened


def conversation_texts(result: Result) -> Iterator[tuple[str, str]]:
    """Yield each turn under the name that `--field` gives it, and then the names of the tools."""
    messages, turn, has_system = result.columns.get(MESSAGES), 0, False
    if not are_messages(messages):
        return
    for number, message in enumerate(messages):
        if is_system(message) and not has_system:
            name, text, has_system = SYSTEM, _said(message), True
        else:
            turn += 1
            said = "(the text)" if number == last_user_turn(messages) else _said(message)
            name, text = f"{TURN}.{turn}", f"{message['role']}: {said}"
        is_plainly_last = number == last_user_turn(messages) == len(messages) - 1
        if name not in result.adversarial_columns and not is_plainly_last:
            yield name, shortened(text)
    if isinstance(tools := result.columns.get(TOOLS), list) and tools:
        yield TOOLS, shortened(", ".join(str(_function(each).get("name", each)) for each in tools))


def _function(given: Any) -> dict[str, Any]:
    inner = given.get("function", given) if isinstance(given, dict) else None
    return inner if isinstance(inner, dict) else {}


def _said(message: dict[str, Any]) -> str:
    words = [value_at(message, inside)] if (inside := text_path(message)) else []
    for call in map(_function, message.get("tool_calls") or ()):
        arguments = call.get("arguments")
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        words.append(f"{call.get('name')}({written})")
    return " ".join(filter(None, words))
