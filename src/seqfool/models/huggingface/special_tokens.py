"""Keeping a row's text from speaking as the model's own markers."""

import re
from collections import Counter
from typing import Any

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model


def markers_of(tokenizer: Any, chat_frame: str) -> re.Pattern[str] | None:
    """The special tokens, with those that only the list of added tokens or the chat knows of."""
    added = (
        token.content
        for token in tokenizer.added_tokens_decoder.values()
        if token.special or (token.content.strip() and token.content in chat_frame)
    )
    markers = sorted({*tokenizer.all_special_tokens, *added}, key=lambda each: (-len(each), each))
    return re.compile("|".join(map(re.escape, markers))) if markers else None


def require_plain_text(model: Model, strings: Input, prefix: str) -> None:
    """Only the prefix and the template may spell a special token."""
    if model.reserved is None:
        return
    own = prefix + (model.prompt.written if model.prompt else "")
    found = model.reserved.findall("\n".join([*strings.segments(), *strings.choices]))
    for token in Counter(found) - Counter(model.reserved.findall(own)):
        raise InputError(
            f"The row holds {token}, which {model.name} would read as a special token and not as "
            "text. Take it out."
        )
