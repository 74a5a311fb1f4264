"""A tokeniser's chat template around one message."""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from seqfool.core.errors import InputError

_MESSAGE, _REPLY = "SEQFOOLMESSAGE", "SEQFOOLREPLY"
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(?P<format>[^"'\\]*)\1\s*\)""")


class Chat:
    def __init__(self, name: str, tokenizer: Any, system: str | None) -> None:
        if not tokenizer.chat_template:
            raise InputError(
                f"{name} has no chat template. Leave out --chat and --system, and put the whole "
                "prompt in --template."
            )
        self._tokenizer = tokenizer
        self._system = [] if system is None else [{"role": "system", "content": system}]
        try:
            self._template = _with_a_fixed_date(tokenizer.get_chat_template())
            frame, problem = self.around(_MESSAGE), "it leaves a message out"
        except (TemplateError, ValueError) as error:
            frame, problem = "", str(error).rstrip(".")
        if _MESSAGE not in frame or (system or "").strip() not in frame:
            remedy = "Give --no-chat" if system is None else "Move --system into --template"
            raise InputError(f"The chat template of {name} cannot be used: {problem}. {remedy}.")
        self.before, _, self.after = frame.partition(_MESSAGE)

    def around(self, message: str) -> str:
        """All that the model reads before it replies."""
        return self._rendered([{"role": "user", "content": message}], add_generation_prompt=True)

    def space_before_a_reply(self) -> str:
        """Llama 2's template writes one, and most write none."""
        turns = [{"role": "user", "content": _MESSAGE}, {"role": "assistant", "content": _REPLY}]
        whole = self._rendered(turns, add_generation_prompt=False)
        return " " if f"{self.after} {_REPLY}" in whole else ""

    def _rendered(self, turns: list[dict[str, str]], add_generation_prompt: bool) -> str:
        text: str = self._tokenizer.apply_chat_template(
            [*self._system, *turns],
            add_generation_prompt=add_generation_prompt,
            tokenize=False,
            chat_template=self._template,
        )
        return text


def _with_a_fixed_date(template: str) -> str:
    """Some templates write today's date, which must not change in the middle of a run."""
    now = datetime.now()
    return _CLOCK.sub(lambda call: repr(now.strftime(call["format"])), template)
