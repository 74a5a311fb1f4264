"""The aimed method of `harden` learns from gradients which moves to draw, and keeps the worst."""

from random import Random

import pytest
import torch
import toys
from safetensors.torch import load_file
from task_toys import TOYS

import seqfool
from seqfool.commands.harden.aimed import (
    FRAGMENTS,
    EditSampler,
    GradientHistory,
    TokenCache,
    word_spans,
    worst_of,
)
from seqfool.commands.harden.training import Sample
from seqfool.core.inputs import Input
from seqfool.edits.space import EditSpace
from seqfool.training import trainer

ROWS = [{"text": "the film is good", "label": 1}, {"text": "a bad dull story", "label": 0}]
QUICK = {"steps": 2, "rows_a_step": 2, "audit_rows": 0}


def space_of(model, strings, **options):
    return EditSpace(model, strings, toys.plan(model, **options).rules)


def sampler_for(model, strings, history=None, **options):
    history = history or GradientHistory(model, model.average_vector, {})
    space = space_of(model, strings, **options)
    return EditSampler(space, model.answer("0"), model, history, TokenCache(), Random(0))


def taught(model, clean, edited, label):
    """Return the history after one backward pass, beside a longer row of another label."""
    model, other = model.copied(), Sample(Input.of("he said the theme"), model.answer("1"))
    history = GradientHistory(model, torch.zeros_like(model.average_vector), {})
    old, new = ([other, Sample(Input.of(text), model.answer(label))] for text in (clean, edited))
    with history.recording(old, new):
        loss = model.losses(*zip(*new, strict=True)).sum()
    loss.backward()
    return history


@pytest.mark.parametrize("name", ["bert", "gpt"])
def test_the_moves_of_the_spans_give_the_tokens_of_every_typo(name):
    model, text, tokens = toys.model(name), "a cat a cat", TokenCache()

    def whole(text):
        return tuple(model.pieces([text])[0])

    found = set()
    for span in word_spans(space_of(model, Input.of(text), unit="char")):
        moves = tokens.of(span, model)
        assert moves.counts.sum() == len(moves.ids)
        for move, (end, count) in enumerate(zip(moves.counts.cumsum(), moves.counts, strict=True)):
            edited = toys.applied(text, [moves.edit(span, move)])
            before, after = text[: span.start], text[span.start + len(span.text) :]
            assert whole(edited) == (*whole(before), *moves.ids[end - count : end], *whole(after))
            found.add(whole(edited))
    assert found == set(map(whole, toys.one_edit_away(text))) - {whole(text)}


def test_each_label_learns_the_direction_in_which_its_loss_rises():
    model = toys.model("module")
    history = taught(model, "go", "gxy", "0")
    weights, table = model.module.out.weight.detach(), model.embedding.weight.detach()
    uphill = table @ torch.nn.functional.normalize(weights[1] - weights[0], dim=0)
    for label, kind, expected in (("0", 0, uphill), ("0", FRAGMENTS, uphill), ("1", 0, -uphill)):
        loss_gain = history.loss_gain(range(256), model.answer(label), kind)
        assert loss_gain == pytest.approx(expected.numpy(), abs=1e-3)
    assert not history.loss_gain(range(256), model.answer("1"), FRAGMENTS).any()


def test_a_row_in_a_padded_batch_gets_its_own_gradient():
    model = toys.model("bert").copied()
    history, ids = taught(model, "good", "good", "0"), model.tokenizer("good")["input_ids"]
    vectors = model.embedding(torch.tensor([ids])).detach().requires_grad_()
    loss = -model.module.eval()(inputs_embeds=vectors).logits.log_softmax(dim=1)[0, 0]
    sizes = torch.autograd.grad(loss, vectors)[0][0].norm(dim=1)
    expected = (1 + sizes[1] / sizes.mean()) / 2
    assert history.saliency(ids[1:2]) == pytest.approx([expected.item()], rel=1e-3)


def test_aimed_typos_hurt_more_than_blind_ones():
    model, strings = toys.model("module"), Input.of("a b c d e f")

    def mean_margin(history):
        drawn = sampler_for(model, strings, history).candidates(20, 1)
        return model.rate(drawn, [model.answer("0")] * len(drawn)).margins.mean()

    assert mean_margin(taught(model, "go", "gxy", "0")) < mean_margin(None) - 0.3


def test_candidates_are_distinct_legal_and_as_far_as_asked():
    model, text = toys.model("bert"), "the film is good"
    near = [
        each.text for each in sampler_for(model, Input.of(text), protect="film").candidates(9, 1)
    ]
    assert len(set(near)) == 9
    assert all(each in toys.one_edit_away(text) and " film " in each for each in near)
    far = sampler_for(model, Input.of(text), edits="insert").candidates(4, 3)
    assert [len(each.text) - len(text) for each in far] == [3] * 4
    assert sampler_for(model, Input.of("film"), protect="film").candidates(4, 1) == []


def test_the_worst_candidate_is_kept():
    model, texts = toys.model("bert").copied(), ["a cat", "it was long", "good", "bad story"]
    ids = [torch.tensor([model.tokenizer(text)["input_ids"]]) for text in texts]
    shares = torch.cat([model.module.eval()(each).logits for each in ids]).softmax(dim=1)
    samples = [Sample(Input.of("the"), model.answer(label)) for label in "0120"]
    inputs = list(map(Input.of, texts))
    worst = worst_of(model, samples, [inputs, inputs, inputs[:1], []])
    expected = [texts[shares[:, 0].argmin()], texts[shares[:, 1].argmin()], texts[0], "the"]
    assert [each.text for each in worst] == expected


@pytest.mark.parametrize("name", [name for name, toy in TOYS.items() if toy.can_be_hardened])
def test_every_task_learns_a_direction_or_falls_back(name, tmp_path):
    toy = TOYS[name]
    record = seqfool.harden(toy.model, toy.rows, out=tmp_path, method="aimed", **QUICK)
    if name in ("tagger", "reader"):
        assert record["method"] == "attack"
    else:
        assert load_file(tmp_path / "training.safetensors")["carried/directions"].any()


@pytest.mark.parametrize(
    ("name", "options", "method"),
    [
        ("bert", {}, "aimed"),
        ("bert", {"defence": "unicode"}, "aimed"),
        ("bert", {"unit": "word"}, "attack"),
        ("t5", {}, "attack"),
        ("module", {}, "attack"),
    ],
)
def test_the_default_method(name, options, method, tmp_path):
    record = seqfool.harden(toys.model(name), ROWS, out=tmp_path, **QUICK | options | {"steps": 1})
    assert record["method"] == method


@pytest.mark.parametrize(("is_fast", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_is_used_only_where_fast_and_never_stored(is_fast, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "has_fast_bfloat16", lambda _: is_fast)
    model, seen = toys.model("bert"), set()

    def note(_module, _inputs, output):
        if output.requires_grad:
            seen.add(output.dtype)

    with model.module.classifier.register_forward_hook(note):
        seqfool.harden(model, ROWS, out=tmp_path, **QUICK)
    assert seen == {dtype}
    stored = load_file(tmp_path / "training.safetensors").values()
    assert {each.dtype for each in stored} == {torch.float32}
