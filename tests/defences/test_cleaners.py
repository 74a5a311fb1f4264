"""Cleaners, and models behind them, against cleaning by hand and asking the bare model."""

import sys
from random import Random
from types import ModuleType

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.model import full_fingerprint, gradients_of
from seqfool.defences.cleaners import clean_unicode
from seqfool.edits.characters import ALPHABETS
from seqfool.edits.languages import ENGLISH

TEXT = "the film is good"


@given(st.text("abcdeopxyABCHOP !,", min_size=1, max_size=20), st.integers(0, 99))
def test_unicode_undoes_look_alikes_and_invisible_characters(text, seed):
    random = Random(seed)
    twins, hidden = (
        ALPHABETS["homoglyph"].substitutes,
        ALPHABETS["invisible"].insertions("", ENGLISH),
    )
    attacked = "".join(
        random.choice(c + twins(c, ENGLISH)) + random.choice(["", "", *hidden]) for c in text
    )
    assert clean_unicode(attacked) == text


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("\uff47\uff4f\uff4f\uff44 \ufb01lm", "good film"),
        ("cafe\u0301\u202e\tbar\n", "caf\u00e9\tbar\n"),
        ("\u0441\u043e\u0440 \u0438 \u043f\u044b\u043b\u044c",) * 2,
        ("\u4f60\u597d",) * 2,
    ],
)
def test_unicode_normalises_and_leaves_other_scripts(raw, clean):
    assert clean_unicode(raw) == clean


def test_the_dictionary_changes_only_non_words_and_keeps_their_case():
    text = "Wonderfl,  BEUTIFUL movei: it was n't <unk> 3rd isn't qzxqzxqzx"
    assert seqfool.cleaner("dictionary")(text) == (
        "Wonderful,  BEAUTIFUL movie: it was n't <unk> 3rd isn't qzxqzxqzx"
    )


@pytest.mark.parametrize("name", toys.NAMES)
def test_every_model_is_attacked_through_its_defences(name):
    model = toys.model(name)
    (result,) = seqfool.attack(model, "th\u200be film is good", defence="unicode,dictionary")
    assert result.status == "success"
    by_hand = seqfool.cleaner("dictionary")(map(clean_unicode, (result.text, result.adversarial)))
    assert toys.outputs(model, by_hand) == [result.output, result.adversarial_output]
    assert toys.applied(result.text, result.edits) == result.adversarial
    assert bool(result.gradients) == (name in toys.DIFFERENTIABLE)


@pytest.mark.parametrize("method", ["fgsm", "deepfool", "hotflip", "charmer"])
def test_the_classic_methods_face_the_corrector_too(method):
    model = toys.model("module")
    (result,) = seqfool.attack(
        model, "a fine film", defence="spell-lstm", method=method, max_edits=3
    )
    assert result.status == "success"
    corrected = seqfool.cleaner("spell-lstm")([result.adversarial])
    assert toys.outputs(model, corrected) == [result.adversarial_output] != [result.output]


def test_a_proof_holds_for_the_pipeline():
    for alphabet in ("homoglyph", "invisible"):
        options = {"method": "exhaustive", "alphabet": alphabet}
        assert seqfool.attack(toys.count_good, TEXT, **options)[0].status == "success"
        defended = seqfool.attack(toys.count_good, TEXT, defence="unicode", **options)
        assert defended[0].status == "robust"


def test_defences_apply_in_the_order_given():
    text = "w\u200bo\u200bn\u200bderfl"
    echo = seqfool.from_function(lambda each: each)
    assert toys.outputs(echo, [text], defence=["unicode", "dictionary"]) == ["wonderful"]
    assert toys.outputs(echo, [text], defence=["dictionary", "unicode"]) != ["wonderful"]


def test_a_defended_model_keeps_its_prefix_from_the_defence():
    def model(text):
        return text == "sentimnt: good"

    defended = seqfool.defend(model, "dictionary", prefix="sentimnt: ")
    assert defended(["goood", {"text": "good"}, "dull"]) == ["1", "1", "0"]
    assert seqfool.certify(defended, "good", edits="swap")[0]["output"] == "1"
    assert seqfool.predict(defended, "good", prefix="other: ")[0].output == "0"
    assert full_fingerprint(defended) != full_fingerprint(seqfool.defend(model, "dictionary"))


def test_tokens_and_the_window_map_back_to_the_raw_text():
    model, raw = seqfool.defend(toys.model("bert"), "unicode"), "\u200b\u200bthe fi\u200blm is"
    places = [place for place in gradients_of(model).tokenise(Input.of(raw)).places if place]
    assert [clean_unicode(raw[p.start : p.end]) for p in places] == ["the", "film", "is"]
    long = "the\u200b film " * 50
    start, end = model.visible(Input.of(long))["text"]
    assert (start, len(long[:end].split())) == (0, 62)


def test_emptied_text_still_gets_an_answer():
    assert seqfool.predict(toys.model("gpt"), "\u200b", defence="unicode")[0].output


def test_evaluate_reads_through_the_defence():
    hidden = seqfool.evaluate("ptb-lstm", ["the comp\u200bany said"], defence="unicode")
    assert hidden == seqfool.evaluate("ptb-lstm", ["the company said"])


def test_a_folder_is_not_resumed_with_another_defence(tmp_path):
    seqfool.attack(toys.count_good, TEXT, out=tmp_path, figures=False)
    with pytest.raises(seqfool.InputError, match="--defence was"):
        seqfool.attack(toys.count_good, TEXT, out=tmp_path, defence="unicode")


@pytest.mark.parametrize(
    ("model", "defence", "message"),
    [
        ("ptb-lstm", "magic", "Choose from: context, unicode"),
        ("ptb-lstm", "deletion", "for classifiers"),
        ("toys:count_good", "deletion:word:often", "Cannot read the defence"),
        ("toys:count_good", "deletion:word:0.5:9:9", "Cannot read the defence"),
        ("toys:count_good", "deletion:word:1", "between 0 and 1"),
    ],
)
def test_a_bad_defence_is_explained(model, defence, message, cli):
    outcome = cli("predict", model, TEXT, "--defence", defence)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_module_of_the_user_s_may_be_named_as_a_built_in_cleaner_is(tmp_path, monkeypatch):
    module = ModuleType("dictionary")
    monkeypatch.setitem(sys.modules, "dictionary", module)
    options = {"defence": "dictionary:clean", "out": tmp_path, "figures": False}

    def clean(text):
        return text.lower()

    module.clean = clean
    seqfool.attack(toys.count_good, TEXT, **options)

    def clean(text):
        return text.strip()

    module.clean = clean
    with pytest.raises(seqfool.InputError, match="another defence"):
        seqfool.attack(toys.count_good, TEXT, **options)
