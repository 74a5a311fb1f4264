"""The three models through transformers alone: the checker uses them, and so does TextAttack."""

import math
import re
from typing import Any

import torch
import transformers
from sacrebleu import sentence_chrf

NAMES = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilgpt2": "distilbert/distilgpt2",
    "t5-small": "google-t5/t5-small",
}
PREFIX = "translate English to German: "
WORD = re.compile(r"[^\W_]+(?:['\u2019][^\W_]+)*|[^\w\s]|_")


class Plain:
    """Called with texts, padded to the longest, it gives (answer, scores or None) for each."""

    def __init__(self, case: str) -> None:
        kind = {
            "distilbert": transformers.AutoModelForSequenceClassification,
            "distilgpt2": transformers.AutoModelForCausalLM,
            "t5-small": transformers.AutoModelForSeq2SeqLM,
        }[case]
        self.case, self.model = case, kind.from_pretrained(NAMES[case]).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(NAMES[case])
        if case == "distilgpt2":
            self.tokenizer.pad_token, self.tokenizer.padding_side = self.tokenizer.eos_token, "left"

    @torch.no_grad()
    def __call__(self, texts: list[str]) -> list[tuple[Any, Any]]:
        texts = [PREFIX * (self.case == "t5-small") + text for text in texts]
        batch = self.tokenizer(texts, padding=True, return_tensors="pt")
        if self.case == "distilbert":
            return [(int(row.argmax()), row) for row in self.model(**batch).logits]
        if self.case == "distilgpt2":
            return self._next_words(batch)
        limit = 32 * math.ceil((2 * batch["input_ids"].shape[1] + 8) / 32)
        written = self.model.generate(**batch, max_new_tokens=limit, do_sample=False)
        return [
            (text, None) for text in self.tokenizer.batch_decode(written, skip_special_tokens=True)
        ]

    def _next_words(self, batch: Any) -> list[tuple[Any, Any]]:
        start = batch["input_ids"].shape[1]

        def words(ids: torch.Tensor) -> list[re.Match[str] | None]:
            return [WORD.search(text) for text in self.tokenizer.batch_decode(ids[:, start:])]

        def is_whole(ids: torch.Tensor, _scores: Any, **_: Any) -> torch.Tensor:
            return torch.tensor(
                [bool(w and (w.end() < len(w.string) or not w[0].isalnum())) for w in words(ids)]
            )

        written = self.model.generate(
            **batch,
            max_new_tokens=8,
            do_sample=False,
            pad_token_id=self.tokenizer.eos_token_id,
            stopping_criteria=transformers.StoppingCriteriaList([is_whole]),
            return_dict_in_generate=True,
            output_scores=True,
        )
        first = written.scores[0].softmax(dim=1)
        return [
            (word[0] if word else "", row)
            for word, row in zip(words(written.sequences), first, strict=True)
        ]

    def is_broken(self, clean: Any, answer: Any) -> bool:
        if self.case == "t5-small":
            return sentence_chrf(answer, [clean]).score < 50
        return answer != clean
