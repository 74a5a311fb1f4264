"""Kernels, bfloat16 copies and approximate scores stay close to the model, and decide no row."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from architectures import SIZES, build

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.replies import TOP
from seqfool.models.backends.tensors import has_fast_bfloat16
from seqfool.models.speed import bfloat16, kernels
from seqfool.models.speed.splicing import Splicer

BERT = "BertForSequenceClassification"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ROWS = ["the film is good and fine", "a bad movie with a dull story", "the cat sat on the mat"]

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@torch.no_grad()
def plain_logits(module, tokenizer, text):
    return module.eval()(**tokenizer(text, return_tensors="pt")).logits[0]


@pytest.mark.parametrize("tokens", [3, 300])
@pytest.mark.parametrize(
    ("kind", "error"),
    [
        pytest.param(kernels.OneDnn, 1e-4, marks=needs_onednn),
        (kernels.Bfloat16, 0.1),
        pytest.param(lambda: kernels.Bfloat16(exact_below=96), 0.1, marks=needs_onednn),
    ],
)
def test_a_kernel_gives_the_layers_output_and_gradient(kind, error, tokens):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(400, 300), torch.randn(1, tokens, 400, requires_grad=True)
    expected = layer(inputs)
    with kernels.using(kind()), kernels.installed([layer]):
        assert "forward" in vars(layer)
        found = layer(inputs)
    assert torch.allclose(found, expected, atol=error)
    gradients = [torch.autograd.grad(each.square().sum(), inputs)[0] for each in (found, expected)]
    assert torch.allclose(*gradients, atol=error)


def test_a_kernel_is_taken_out_even_after_an_error():
    layer = torch.nn.Linear(4, 3)
    with pytest.raises(RuntimeError), kernels.using(kernels.OneDnn()), kernels.installed([layer]):
        layer(torch.ones(5))
    assert "forward" not in vars(layer)


@pytest.mark.parametrize("is_allowed", [True, False])
def test_bfloat16_is_fast_only_where_onednn_may_use_its_instructions(is_allowed, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    supported = "_is_mkldnn_bf16_supported"
    monkeypatch.setattr(torch.ops.mkldnn, supported, lambda: is_allowed, raising=False)
    assert has_fast_bfloat16(torch.device("cpu")) == is_allowed


@pytest.mark.parametrize("name", [BERT, "CamembertForSequenceClassification"])
def test_an_approximate_score_is_exact_for_one_layer_and_a_replaced_token(name):
    """There the first token reads only the embeddings, and none of the others has moved."""
    module, tokenizer = build(name, num_hidden_layers=1)
    model, text = seqfool.load((module, tokenizer)), ROWS[0]
    edited = [text[:at] + "z" + text[at + 1 :] for at in range(len(text))]
    answer = model.answer(model.labels[0])
    found = model.approximate_scores.rate(Input.of(text), list(map(Input.of, edited)), answer)
    logits = torch.stack([plain_logits(module, tokenizer, each) for each in edited])
    assert np.allclose(found.margins[:, 0], logits[:, 0] - logits[:, 1], atol=1e-4)


def test_an_approximate_score_does_not_depend_on_the_others_in_its_pack():
    model, text = toys.model("bert"), ROWS[1]
    edited = [Input.of(each) for each in sorted(toys.one_edit_away(text, "x"))]
    answer = model.answer("bad")
    together = model.approximate_scores.rate(Input.of(text), edited, answer).margins
    alone = [
        model.approximate_scores.rate(Input.of(text), [each], answer).margins for each in edited
    ]
    assert np.allclose(together, np.concatenate(alone), atol=1e-4)


@pytest.mark.parametrize("kind", ["Bert", "DistilBert", "Camembert", "Electra"])
def test_later_packs_for_a_text_leave_it_out_and_are_the_same(kind):
    module, tokenizer = build(f"{kind}ForSequenceClassification", SIZES)
    model, lengths = seqfool.load((module, tokenizer)), []
    approximate_scores, answer = model.approximate_scores, model.answer(model.labels[0])
    module.get_input_embeddings().register_forward_hook(
        lambda _layer, _ids, vectors: lengths.append(vectors.shape[1])
    )
    for text in ROWS:
        edited = [Input.of(each) for each in sorted(toys.one_edit_away(text, "x"))[::4]]
        first, later = (
            approximate_scores.rate(Input.of(text), edited, answer).margins for _ in range(2)
        )
        assert lengths[-2] - lengths[-1] == len(tokenizer(text).input_ids)
        afresh = model.approximate_scores.rate(Input.of(text), edited, answer).margins
        assert np.array_equal(first, afresh)
        assert np.allclose(later, afresh, atol=1e-5)


def test_attention_in_blocks_gives_what_the_models_own_gives():
    module, tokenizer = build(BERT, num_hidden_layers=2)
    own = copy.deepcopy(module)
    own.set_attn_implementation("eager")
    edited = [Input.of(each) for each in sorted(toys.one_edit_away(ROWS[1], "x"))]
    found = [
        model.approximate_scores.rate(
            Input.of(ROWS[1]), edited, model.answer(model.labels[0])
        ).margins
        for model in (seqfool.load((each, tokenizer)) for each in (module, own))
    ]
    assert np.allclose(*found, atol=1e-4)
    assert module.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("kind", ["ModernBert", "FNet", "Mistral"])
def test_a_model_that_reads_other_tokens_gives_no_approximate_scores(kind):
    assert seqfool.load(build(f"{kind}ForSequenceClassification")).approximate_scores is None


@pytest.mark.parametrize("lie", [50.0, -50.0], ids=["all withstand", "all break"])
def test_no_verdict_rests_on_an_approximation(lie, monkeypatch):
    module, tokenizer = toys.tiny_bert()
    model, asked = seqfool.load((module, tokenizer)), []

    def lying(ratings):
        asked.append(len(ratings.margins))
        return ratings._replace(margins=np.full_like(ratings.margins, lie))

    liar, true_scores = copy.copy(model), Splicer.rate
    liar.rate = lambda *given: lying(model.rate(*given))
    monkeypatch.setattr(type(model), "bfloat16_copy", liar)
    liar.kernel = None
    monkeypatch.setattr(Splicer, "rate", lambda *given: lying(true_scores(*given)))

    def label(text):
        return int(plain_logits(module, tokenizer, text).argmax())

    for text in ROWS:
        can_break = any(label(each) != label(text) for each in toys.one_edit_away(text))
        (proof,) = seqfool.attack(model, text, method="exhaustive")
        assert proof.status == ("success" if can_break else "robust")
        (result,) = seqfool.attack(model, text, max_edits=1)
        assert result.status == "failed" or label(result.adversarial) != label(text)
    assert asked


def test_a_search_that_approximate_scores_have_misled_starts_again_without_them(monkeypatch):
    true_scores = Splicer.rate

    def upside_down(*given):
        ratings = true_scores(*given)
        return ratings._replace(margins=50 - ratings.margins)

    monkeypatch.setattr(Splicer, "rate", upside_down)
    model = toys.model("bert")
    (result,) = seqfool.attack(model, ROWS[2], target="good", max_edits=4)
    assert result.status == "success"
    assert toys.outputs(model, [result.adversarial]) == ["good"]


def test_a_bfloat16_copy_follows_the_weights_and_stays_out_of_a_copy(monkeypatch):
    monkeypatch.setattr(kernels, "FEWEST_WEIGHTS", 1)
    monkeypatch.setattr(bfloat16, "FEWEST_WEIGHTS", 1)
    monkeypatch.setattr(bfloat16, "has_fast_bfloat16", lambda _: True)
    module, tokenizer = toys.tiny_bert()
    model, inputs = seqfool.load((module, tokenizer)), list(map(Input.of, ROWS))
    answers = [model.answer("bad")] * len(ROWS)
    for _ in range(2):
        found, plain = (each.rate(inputs, answers).margins for each in (model.bfloat16_copy, model))
        assert 0 < abs(found - plain).max() < model.bfloat16_copy.tolerance
        module.classifier.weight.data.neg_()
    assert pickle.loads(pickle.dumps(model))._bfloat16 is None


@pytest.mark.hub
def test_a_real_search_does_not_depend_on_order_batches_or_pooling():
    model, rows = toys.pretrained(DISTILBERT), [*ROWS, "it is a charming journey . " * 12]

    def found(texts, **compute):
        run = seqfool.attack(model, texts, effort="low", max_edits=2, **compute)
        return {result.text: (result.adversarial, result.queries) for result in run}

    assert found(rows) == found(rows[::-1], batch_size=3, pool=3)


@pytest.mark.parametrize("name", ["t5", "gpt"])
def test_decoding_many_rows_together_changes_no_result(name):
    model = toys.model(name)
    together, alone = (seqfool.attack(model, ROWS, effort="low", pool=n) for n in (3, 1))
    assert model.can_batch_exactly
    assert [replace(r, seconds=0) for r in together] == [replace(r, seconds=0) for r in alone]
    edited = [result for result in together if result.edits]
    assert edited
    assert all(toys.outputs(model, [r.adversarial]) == [r.adversarial_output] for r in edited)


@pytest.mark.parametrize("tipped", [slice(None), slice(1, None)], ids=["answers", "other words"])
def test_next_words_that_a_shared_pass_could_tip_are_written_again_alone(tipped, monkeypatch):
    model, inputs = seqfool.load(toys.tiny_gpt()), [Input.of(text) for text in ROWS]
    model.measure_noise()
    alone, last_logits = [model.reply(each).top for each in inputs], model.decoder.last_logits

    def barely_wrong(rows, steps):
        logits = last_logits(rows, steps)
        if len(rows) > TOP:
            for words in logits.split(TOP):
                words[tipped] = -1
                words[tipped, model.pieces(["a"])[0][-1]] += model.tolerance / 10
        return logits

    monkeypatch.setattr(model.decoder, "last_logits", barely_wrong)
    assert [reply.top for reply in model.plain_replies(inputs)] == alone
