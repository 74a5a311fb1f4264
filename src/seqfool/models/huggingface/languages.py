"""The languages of a multilingual translator, which it is told by special tokens."""

import difflib
import re
from typing import Any

from seqfool.core.errors import InputError

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]+")
"""NLLB's `fra_Latn`, and mBART's `fr_XX`."""


def language_tokens(tokenizer: Any) -> dict[str, int]:
    """The token of each language's code. Empty for a model that is told no language."""
    if not hasattr(tokenizer, "src_lang"):
        return {}
    if codes := getattr(tokenizer, "lang_code_to_id", None):
        return dict(codes)
    added = tokenizer.get_added_vocab()
    return {code: token for code, token in added.items() if _LANGUAGE_TOKEN.fullmatch(code)}


class Languages:
    """A translator's two languages. It changes `tokenizer`, which must be seqfool's own copy."""

    def __init__(self, name: str, tokenizer: Any, source: str | None, target: str | None) -> None:
        self.name, self.tokenizer, self.given = name, tokenizer, (source, target)
        self.tokens = language_tokens(tokenizer)
        self.target = target
        for code in self.given:
            if code is not None and code not in self.tokens:
                close = difflib.get_close_matches(code, sorted(self.tokens), n=3, cutoff=0)
                raise InputError(
                    f"{name} has no language {code!r}. Give one of its {len(self.tokens)} codes, "
                    f"such as {', '.join(close)}."
                )
        if source:
            tokenizer.src_lang = tokenizer.init_kwargs["src_lang"] = source

    def steer(self, generation: Any) -> None:
        """Make the generation settings and the tokeniser agree on the output's language."""
        if not self.tokens:
            return
        # The first mBART starts its decoder with the language; the others write it first.
        starts_decoder = self.tokenizer("a")["input_ids"][-1] in self.tokens.values()
        setting = "decoder_start_token_id" if starts_decoder else "forced_bos_token_id"
        if self.target is None:
            codes = {token: code for code, token in self.tokens.items()}
            self.target = codes.get(getattr(generation, setting)) or self.tokenizer.tgt_lang
        if self.target is not None:
            setattr(generation, setting, self.tokens[self.target])
            self.tokenizer.tgt_lang = self.tokenizer.init_kwargs["tgt_lang"] = self.target

    def output_ids(self, text: str) -> list[int]:
        """`text` as the tokens that the model would write."""
        if self.tokens and self.target is None:
            raise InputError(f"{self.name} writes many languages. Give --target-language.")
        ids: list[int] = self.tokenizer(text_target=text, verbose=False)["input_ids"]
        # A language that starts the decoder comes last in the labels, and is never written.
        return ids[:-1] if self.tokens and ids[-1] in self.tokens.values() else ids

    def remarks(self) -> list[str]:
        remarks = []
        if self.tokens and self.given[0] is None:
            remarks.append(
                f"The text is read as {self.tokenizer.src_lang}. Give --source-language for "
                "another."
            )
        if self.tokens and self.target is None:
            remarks.append("The model picks the output's language. Give --target-language.")
        return remarks
