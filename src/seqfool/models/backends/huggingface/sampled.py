"""A local model whose request samples only writes replies, as a server does."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from seqfool.core.inputs import Input
from seqfool.models.uses.prompts import Completion, Generator, Prompting
from seqfool.models.wrapper import Wrapper

if TYPE_CHECKING:
    from seqfool.models.backends.huggingface.prompted import PromptedReply


class SampledReply(Wrapper["PromptedReply"], Generator):
    """A reply depends only on its prompt and on the number of its sample."""

    def __init__(self, writer: "PromptedReply") -> None:
        super().__init__(writer)
        self.use = replace(Generator.use, request=writer.use.request)
        self.training_refusal = (
            "The request makes {name} sample, so it has no one answer to train on. Set its "
            "temperature to 0."
        )

    def configured(self, prompting: Prompting, wants_log_probs: bool) -> Self:
        own = super().configured(prompting, wants_log_probs)
        own.output_type = self.inner.output_type
        return own

    @property
    def max_new_tokens(self) -> int:
        return self.inner.max_new_tokens

    @property
    def continues(self) -> bool:
        return self.inner.continues

    def generate(self, inputs: Sequence[Input], fresh: bool = False) -> list[Completion]:
        return self.inner.completions(inputs)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return list(zip(self.inner.keys(inputs), (each.sample for each in inputs), strict=True))

    def is_sampling(self) -> bool:
        return True

    def is_repeatable(self, strings: Input) -> bool:
        return False
