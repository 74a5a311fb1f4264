"""What causal and encoder-decoder models have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.models.huggingface.base import Transformer
from seqfool.models.huggingface.piped import Piped, with_settings


class GeneratingTransformer(Transformer):
    def __init__(self, name: str, module: Any, tokenizer: Any, piped: Piped | None = None) -> None:
        super().__init__(name, module, tokenizer)
        self.piped = piped or Piped()

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return super().input_of(example, prefix or self.piped.prefix)

    def texts_so_far(self, tokens: Sequence[int]) -> list[str]:
        """What has been written after each of `tokens`."""
        if not tokens:
            return []
        texts: list[str] = self.tokenizer.batch_decode(
            [list(tokens[:count]) for count in range(1, len(tokens) + 1)],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=self.piped.tidies_spaces,
        )
        return texts

    def fingerprint(self) -> str:
        return with_settings(super().fingerprint(), self.piped.prefix)

    def save(self, folder: Path) -> None:
        self.piped.save_in(self.module.config)
        super().save(folder)
