import math
from collections import Counter
from importlib.resources import files
from random import Random

import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.inputs import Input
from seqfool.edits.random_typos import add_typos
from seqfool.metrics.tasks import correction_rates
from seqfool.models.backends.bundled.corrector import split_text
from seqfool.tasks.correction import classify_failure

MISSPELT = "Spellin is difficult, whch is wyh you need to study everyday."


def plain_log_probs(words):
    model = toys.model("ptb-lstm")
    ids = torch.tensor([[model.index[word] for word in ["<eos>", *words]]])
    return model.network(ids)[0][0].log_softmax(dim=1)


@pytest.mark.parametrize("name", ["ptb-lstm", "spell-lstm"])
def test_weights_are_under_ten_megabytes_and_have_a_card(name):
    folder = files("seqfool") / "assets" / name
    assert len((folder / "model.safetensors").read_bytes()) < 10_000_000
    assert "seqfool train" in (folder / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("typed", "treebank"),
    [
        ("No, it wasn't", "no it was n't"),
        ("We can\u2019t; they won't. I cannot!", "we ca n't they wo n't i can not"),
        ("Mr. Smith's U.S. unit rose 3.5% to $1,200.", "mr. smith 's u.s. unit rose N N to $ N"),
        ("a 10-year bond\nzzyzx (N)", "a 10-year bond <eos> <unk> N"),
        ("N <unk> 's & 1\\/2-year", "N <unk> 's & 1\\/2-year"),
    ],
)
def test_typed_text_is_mapped_to_the_treebank(typed, treebank):
    model = toys.model("ptb-lstm")
    tokens = model.tokenise(Input.of(typed))
    assert " ".join(model.labels[n] for n in tokens.ids[1:]) == treebank
    assert len(tokens.places) == len(tokens.ids)


def test_unknown_words_are_pointed_out():
    (prediction,) = seqfool.predict("ptb-lstm", "the Zzyzx <unk> said")
    assert prediction.notes == ["Outside the vocabulary, and read as <unk>: Zzyzx"]


def test_the_top_ten_are_the_plain_networks():
    model, best = toys.model("ptb-lstm"), plain_log_probs(["the", "company"])[-1].exp().topk(10)
    (prediction,) = seqfool.predict(model, "the company")
    assert [each["answer"] for each in prediction.top] == [model.labels[n] for n in best.indices]
    assert [each["probability"] for each in prediction.top] == pytest.approx(
        best.values.tolist(), rel=1e-4
    )


def test_the_cached_prefix_agrees_with_the_plain_network():
    model = toys.model("ptb-lstm")
    texts = ["it was the " + tail for tail in ("", "first", "first time", "last time", "only way")]
    answer = model.continuation("of the year")
    ratings = model.rate([Input.of(text) for text in texts], [answer] * len(texts))
    for text, rated in zip(texts, ratings.log_probs, strict=True):
        plain = plain_log_probs([*text.split(), "of", "the"])[-3:]
        assert np.allclose(rated, plain[range(3), list(answer.tokens)], atol=1e-4)


def test_perplexity_is_that_of_one_stream(monkeypatch):
    monkeypatch.setattr("seqfool.models.backends.bundled.word_models.TOKENS_A_PASS", 3)
    model, lines = toys.model("ptb-lstm"), ["the market fell", "it rose N points"]
    words = " <eos> ".join([*lines, ""]).split()
    plain, ids = plain_log_probs(words)[:-1], torch.tensor([model.index[word] for word in words])
    scores = seqfool.evaluate(model, lines)
    assert scores["perplexity"] == pytest.approx(
        math.exp(-plain[range(len(ids)), ids].mean()), rel=1e-4
    )
    assert scores["accuracy"] == pytest.approx(float((plain.argmax(dim=1) == ids).float().mean()))


def test_flips_to_special_tokens_are_counted_apart():
    run = seqfool.attack("ptb-lstm", ["it rose to", "he said it was"], method="random", target="N")
    successes = [r for r in run if r.status == "success"]
    assert successes
    assert run.summary["outcomes"] == {"special": len(successes)}


def test_the_classic_sentence_is_corrected():
    assert toys.outputs("spell-lstm", [MISSPELT]) == [
        "Spelling is difficult, which is why you need to study everyday."
    ]


def test_other_characters_pass_through_the_corrector():
    text = (
        " Caf\u00e9 \u201cwhch one\u201d \u4f60\u597d\t\U0001f600  don\u2019t\r\n" + "x" * 90 + "\n"
    )
    assert toys.outputs("spell-lstm", [text]) == [text.replace("whch", "which")]


def test_long_text_is_corrected_throughout():
    text = "We walked along the river, whch was very cold that morning. " * 40
    assert toys.outputs("spell-lstm", [text]) == [text.replace("whch", "which")]


@given(st.text("ab .\n\u00e9\u2019", max_size=300))
def test_segments_and_the_text_between_them_make_the_whole(text):
    segments, between = split_text(text)
    assert "".join(a + b for a, b in zip(between, [*segments, ""], strict=True)) == text
    assert all(each.isascii() and each.isprintable() and len(each) <= 88 for each in segments)


def test_the_gradient_path_rates_a_long_text_as_the_screen_does():
    model, strings = toys.model("spell-lstm"), Input.of(f"{MISSPELT}\nGo \u00e9 on. {MISSPELT * 2}")
    answer, tokens = model.predict([strings])[0].answer, model.tokenise(strings)
    logits = model.forced_logits(tokens, model.vectors(tokens.ids), answer)
    forced = logits.log_softmax(dim=1)[range(len(logits)), list(answer.tokens)]
    assert np.allclose(forced.detach(), model.rate([strings], [answer]).log_probs[0], atol=1e-4)


def test_batching_and_the_screen_agree_with_decoding_alone():
    model, random = toys.model("spell-lstm"), Random(0)
    text = "The old man walked home slowly, and nobody in the quiet village saw him go."
    inputs = [Input.of(each) for each in random.sample(sorted(toys.one_edit_away(text)), 60)]
    alone = [model.predict([strings])[0].output for strings in inputs]
    assert [reply.output for reply in model.predict(inputs)] == alone
    clean = model.predict([Input.of(text)])[0].answer
    unchanged = (model.rate(inputs, [clean] * len(inputs)).margins.min(axis=1) > 0).tolist()
    assert 10 < sum(unchanged) < 55
    assert all(output == clean.text for output, same in zip(alone, unchanged, strict=True) if same)
    assert sum(unchanged) >= alone.count(clean.text) - 6


@pytest.mark.parametrize(
    ("typed", "output", "expected"),
    [
        ("it ib hard whch", "it ib hard which", "survived"),
        ("it ib hard whch", "it in hard which", "miscorrected"),
        ("it ib hard whch", "it is herd which", "damaged"),
        ("it ib hard whch", "it ib hard whch", "damaged"),
        ("it is hard wxch", "it is hard wxch", "survived"),
        ("it ishard whch", "it ishard which", "survived"),
    ],
)
def test_kinds_of_failure(typed, output, expected):
    assert classify_failure("it is hard whch", "it is hard which", typed, output) == expected


def test_damage_can_be_demanded():
    (result,) = seqfool.attack("spell-lstm", MISSPELT, damage=True, effort="max", max_edits=2)
    assert result.outcome == "damaged"
    words = zip(result.text.split(), result.adversarial.split(), result.output.split(), strict=True)
    untouched = Counter(output for typed, edited, output in words if typed == edited)
    assert untouched - Counter(result.adversarial_output.split())


def test_correction_rates():
    rows = [("teh cat sta on", "the cot sta on", "the cat sat on"), ("a bb c", "a c", "a b c")]
    assert correction_rates(rows) == {"corrected": 1 / 3, "kept": 3 / 4}


def test_the_corrector_mends_most_typos_and_keeps_most_words():
    lines = (files("seqfool") / "assets" / "demo-sentences.txt").read_text().splitlines() * 8
    scores = seqfool.evaluate("spell-lstm", lines)
    assert (scores["corrected"] > 0.7, scores["kept"] > 0.98, scores["chrf"] > 95) == (True,) * 3


def test_typos_come_at_the_asked_rate():
    words = add_typos("several people " * 2000, 0.15, Random(0)).split()
    assert len(words) == 4000
    assert sum(word not in ("several", "people") for word in words) == pytest.approx(600, abs=60)
