"""Measuring the figures that only the character corrector has."""

import torch

from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.replies import TOP
from seqfool.core.result import Likely, Result
from seqfool.metrics.figure_data import AttentionFigure, FragilityFigure
from seqfool.models.corrector import Corrector
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.attack import start_search
from seqfool.search.plan import Plan, make_plan
from seqfool.tasks.alignment import aligned_offset

FRAGILITY_WIDTH = 80


def likeliest_characters(
    model: Corrector, result: Result, plan: Plan, offset: int
) -> tuple[list[Likely], list[Likely] | None]:
    """The likeliest output characters for the one at `offset`, before and after the edits."""
    original = Input.of(result.text, prefix=plan.options["prefix"])
    answer = model.predict([original])[0].answer
    at = aligned_offset(original.seen(), answer.text, len(plan.options["prefix"]) + offset)
    step = max((n for n, (start, _) in enumerate(answer.spans) if start <= at), default=0)

    def characters(strings: Input) -> list[Likely]:
        """The model is forced to write the clean output up to that character."""
        tokens = model.tokenise(strings)
        with torch.no_grad():
            logits = model.forced_logits(tokens, model.vectors(tokens.ids), answer)
        best = logits[step].softmax(0).topk(TOP)
        pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        return [Likely(answer=model.choice_name(choice), probability=p) for choice, p in pairs]

    before = characters(original)
    after = characters(original.edited(result.edits)) if result.edits else None
    return before, after


def attention_figure(model: Corrector, strings: Input, offset: int) -> AttentionFigure | None:
    attention = model.attention(strings, offset)
    if attention is None:
        return None
    source, output, weights = attention
    return AttentionFigure(kind="attention", source=source, output=output, weights=weights)


def fragility_figure(model: Corrector, result: Result, plan: Plan, around: int) -> FragilityFigure:
    """For each character, the share of its legal substitutions that change the output."""
    start = max(0, min(around - FRAGILITY_WIDTH // 2, len(result.text) - FRAGILITY_WIDTH))
    text = result.text[start : start + FRAGILITY_WIDTH]
    plain = picked(SearchOptions, {})
    plain["edits"], plain["word_list"] = "substitute", plan.options["word_list"]
    plain["non_word"] = bool(plan.options["non_word"])
    search, _ = start_search(model, Example(0, text), make_plan(plain, model))
    shares: list[float | None] = [None] * len(text)
    for slot in search.space.slots:
        inputs = [each.input for each in search.space.extensions(search.space.clean, slot.edits())]
        if inputs:
            ratings = model.rate(inputs, [search.screen.answer] * len(inputs))
            shares[slot.start] = float(search.screen.suspects(ratings).mean(dtype="float32"))
    return {"kind": "fragility", "text": text, "shares": shares}
