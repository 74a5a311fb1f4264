"""What a generator has in common, whether it picks a choice or replies freely."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from seqfool.core.edits import MAIN_FIELD
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.prompts import Prompt
from seqfool.core.replies import Span
from seqfool.core.tokens import Tokens
from seqfool.models.batching import run_in_batches
from seqfool.models.derived import Derived
from seqfool.models.huggingface.base import ANCHOR
from seqfool.models.huggingface.causal import CausalModel
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.decoder import Ids
from seqfool.models.huggingface.forcing import CausalForcing, Forcing, Seq2SeqForcing
from seqfool.models.huggingface.piped import refuse_pipeline
from seqfool.models.huggingface.prompt_tokens import PromptTokeniser
from seqfool.models.huggingface.seq2seq import Seq2SeqModel
from seqfool.models.huggingface.special_tokens import markers_of, require_plain_text
from seqfool.tasks.reply import OPENS_THINKING

Generator = CausalModel | Seq2SeqModel
Row = TypeVar("Row")
Out = TypeVar("Out")

COUNTED_TOKENS = 96
"""A longer row counts as this long in a batch. Alone, it would share nothing with other rows."""


class PromptedModel(Derived[Generator]):
    default_field = MAIN_FIELD
    module: Any
    forcing: Forcing

    def __init__(self, network: Generator, template: str, chat: Chat | None) -> None:
        super().__init__(network)
        self.prompt = Prompt(template)
        drops_end = isinstance(network, CausalModel) and network.appends_end
        self.tokeniser = PromptTokeniser(network.tokenizer, chat, drops_end)
        self._frame = chat.before + chat.after if chat else ""
        self.reserved = markers_of(network.tokenizer, self._frame)
        self._before_a_reply = _before_a_reply(template, chat)
        end = (chat.after if chat else template).rstrip()
        self.thinks_at_once = any(tag.end() == len(end) for tag in OPENS_THINKING.finditer(end))
        """Whether the prompt opens the model's thinking, so that its reply only closes it."""
        # A pipeline puts its prefix before a plain text, and not into a chat.
        self._piped_prefix = "" if chat else network.piped.prefix
        if chat and (extras := network.piped.chat_extras):
            refuse_pipeline(self.name, f"gives its chat template {' and '.join(extras)}")

    def _use(self, network: Generator) -> None:
        super()._use(network)
        if isinstance(network, CausalModel):
            self.forcing = CausalForcing(network)
        else:
            self.forcing = Seq2SeqForcing(network)

    @abstractmethod
    def _longest_output(self, strings: Input) -> int: ...

    def _room(self, strings: Input) -> int:
        return self.forcing.room(self._longest_output(strings))

    def _prompts(self, inputs: Sequence[Input]) -> list[Ids]:
        return self.tokeniser.ids(inputs, list(map(self._room, inputs)))

    def _output_ids(self, text: str) -> Ids:
        return self.forcing.output_ids(text, self._before_a_reply)

    def _in_batches(
        self,
        rows: Sequence[Row],
        run: Callable[[list[Row]], Sequence[Out]],
        length: Callable[[Row], int],
        group: Callable[[Row], Hashable] | None = None,
    ) -> list[Out]:
        return run_in_batches(
            self,
            rows,
            run,
            lambda row: min(length(row), COUNTED_TOKENS),
            group or (lambda row: length(row) // COUNTED_TOKENS),
        )

    def measure_noise(self) -> None:
        self.forcing.forget()  # The user may have trained the model since the last job.
        super().measure_noise()

    def input_of(self, example: Example, prefix: str = "") -> Input:
        prefix = prefix or self._piped_prefix
        strings = super().input_of(example, prefix)
        require_plain_text(self, strings, prefix)
        self.network.require_room(self._prompts([strings]))  # Both raise if it cannot fit.
        return strings

    def tokenise(self, strings: Input) -> Tokens:
        return self.tokeniser.fitted(strings, self._room(strings))[0]

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(zip(self._prompts(inputs), (each.choices for each in inputs), strict=True))

    def visible(self, strings: Input) -> dict[str, Span]:
        return Model.visible(self, strings) | self.tokeniser.fitted(strings, self._room(strings))[1]

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{super().fingerprint()} {self._frame}".encode()).hexdigest()


def _before_a_reply(template: str, chat: Chat | None) -> str:
    """Text like the end of the prompt, with any space that a reply starts with."""
    if chat:
        return ANCHOR + chat.after + chat.space_before_a_reply()
    return ANCHOR + (template[-1] if template[-1:].isspace() else " ")
