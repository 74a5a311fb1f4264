"""The context defence: what it corrects, and what it leaves alone."""

import pickle
import random
import string

import numpy as np
import pytest
import torch
import toys
import transformers

import seqfool
from seqfool.core.model import full_fingerprint
from seqfool.defences.context import defence as context_module
from seqfool.defences.context.lexicon import Lexicon
from seqfool.edits.languages import ENGLISH
from seqfool.models.backends.huggingface.masked import GapModel

BY_FREQUENCY = "context:model=none"
RUSSIAN = seqfool.Language.from_words("Russian", ["это", "фильм", "про"], keyboard="jcuken")


@pytest.fixture(scope="module")
def clean():
    return seqfool.cleaner(BY_FREQUENCY)


@pytest.mark.parametrize(
    ("typed", "corrected"),
    [
        ("a wonderfl film", "a wonderful film"),
        ("Teh Wodnerful END", "The Wonderful END"),
        ("xWonderful, WONDERxUL!", "Wonderful, WONDERFUL!"),
        ("she lives in lodnon", "she lives in London"),
        ("it isnt the dirextor's fault", "it isn't the director's fault"),
        ("it 'z a wond3rful film", "it 's a wonderful film"),
        ("a w\u043enderful film", "a wonderful film"),
        ("it inever worked", "it never worked"),
        ("i cnat log in, it dosent work", "i can't log in, it doesn't work"),
        ("I definately recieve it tommorow", "I definitely receive it tomorrow"),
        ("an exelent resturant", "an excellent restaurant"),
        ("she lives in Lodnon", "she lives in London"),
        ("what is cryptocurency", "what is cryptocurrency"),
        ("it does 'nt or does n' work", "it does n't or does n't work"),
        ("it 't good , but it does 't last", "it 's good , but it does 't last"),
        ("we uned it", "we used it"),
        ("a wonderfulfilm", "a wonderful film"),
        ("a wonderfulqfilm", "a wonderful film"),
        ("a wond erful film", "a wonderful film"),
        ("a wonde ful film", "a wonderful film"),
        ("a terribl emovie", "a terrible movie"),
        ("  two\tspaces  and a\nnwe line ", "  two\tspaces  and a\nnew line "),
    ],
)
def test_typos_are_corrected(clean, typed, corrected):
    assert clean(typed) == corrected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "  ",
        "It's 3rd, at 10:45pm, for $5.99 or mp3 and i18n.",
        "See https://exmaple.org/teh/pgae?q=wrod or www.exmaple.org, or write to jhon@exmaple.org",
        "Open /usr/lcoal/bni, C:\\Usres\\teh or raedme.txt with --frce #hashtga @jhon",
        "Call getItme, my_vraiable, fnuc() and `teh wrod` or <unk>\n```\nteh cdoe\n```",
        "it 's what they 've said , is n't it",
        "'a quoted phrase' and 'I am'",
        "buy crypto in the uk, or send aud, nok and inr by venmo",
        "Jayne Smyth takes celexa and lyrica, says Dr Snowe",
        "run npm and grep on ios, ref abc4def",
        "plan B, by J. K. Rowling",
        "Привет, 你好 😀",
    ],
)
def test_numbers_addresses_code_and_real_words_are_left_alone(clean, text):
    assert clean(text) == text


def test_neighbours_are_those_of_brute_force():
    lexicon, draw = Lexicon(ENGLISH, {}), random.Random(0)
    letters = string.ascii_lowercase + "'"
    for word in [*draw.sample(ENGLISH.common_words(), 60), "a", "don't", "film's"]:
        typo = draw.choice(sorted(toys.one_edit_away(word) - {""}))
        expected = {each for each in toys.one_edit_away(typo, letters) if lexicon.has(each)}
        assert set(lexicon.neighbours(typo)) == expected
        assert word in expected


def test_on_request_the_typos_of_an_unknown_word_lead_to_one_string():
    clean = seqfool.cleaner(f"{BY_FREQUENCY}:unknown=replace")
    assert set(clean([f"by {typo}" for typo in toys.one_edit_away("qzxjvkwq")])) == {"by x"}
    assert clean("by Qzxjvk") == "by X"


def test_a_closed_vocabulary_takes_a_rare_word_for_a_typo(clean):
    assert clean("buy crypto") == "buy crypto"
    assert seqfool.cleaner("dictionary:unknown=replace")("buy crypto") == "buy crypt"


def test_dictionary_is_the_same_corrector_without_a_masked_model(clean):
    draw = random.Random(0)
    words = draw.sample(ENGLISH.common_words(), 60)
    texts = [f"the {draw.choice(sorted(toys.one_edit_away(word)))} of it" for word in words]
    assert seqfool.cleaner("dictionary")(texts) == clean(texts) != texts
    assert seqfool.cleaner("dictionary", learn=["a kubelet"])("kubelte") == "kubelet"


def test_the_words_on_either_side_choose_without_a_masked_model(clean):
    assert clean(["red wime", "first wime"]) == ["red wine", "first time"]


@pytest.mark.parametrize("is_downloaded", [True, False])
def test_the_masked_model_loads_when_first_needed_unless_that_may_fail(
    is_downloaded, monkeypatch, tmp_path
):
    loads, gaps = [], GapModel(toys.save_masked_model(tmp_path), torch.device("cpu"))
    monkeypatch.setattr(context_module, "is_downloaded", lambda _name: is_downloaded)
    monkeypatch.setattr(context_module, "load_gap_model", lambda *_: loads.append(1) or gaps)
    model = seqfool.defend(lambda text: "wonderful" in text, "context")
    assert model(["a wonderfl film", "my contactless card in the UK"]) == ["1", "0"]
    assert len(loads) == (not is_downloaded)
    assert not gaps._passes
    model(["a glass of wime", "no wime to lose"])
    assert (len(loads), len(gaps._passes)) == (1, 2)


def test_it_learns_names_and_jargon_from_a_file_or_rows(clean, tmp_path):
    notes = tmp_path / "notes.csv"
    notes.write_text("text,label\nZbyszko restarts the kubelet,1\nnumpy is fast,0\n")
    typed = "Zbyszko and zbyzsko use numpy on the kubelte"
    assert "kubelet" not in clean(typed)
    for taught in (
        seqfool.cleaner(f"{BY_FREQUENCY}:learn={notes}"),
        seqfool.cleaner(BY_FREQUENCY, learn=notes),
        seqfool.cleaner(BY_FREQUENCY, learn=str(notes)),
        seqfool.cleaner(BY_FREQUENCY, learn=["Zbyszko restarts the kubelet", "numpy is fast"]),
    ):
        assert taught(typed) == "Zbyszko and Zbyszko use numpy on the kubelet"


def test_a_stored_proof_is_not_reused_for_other_words_or_settings(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("kubelet\n")
    options = {"defence": f"{BY_FREQUENCY}:learn={notes}", "non_word": True, "edits": "delete"}
    for _ in range(2):
        (proof,) = seqfool.certify(toys.count_good, ["a film"], out=tmp_path / "run", **options)
        assert proof["certified"]
        assert "context (by word frequencies, own words: 1)" in proof["covers"]
    notes.write_text("numpy\n")
    with pytest.raises(seqfool.InputError, match="model"):
        seqfool.certify(toys.count_good, ["a film"], out=tmp_path / "run", **options)
    settings = ["", ":votes=6", ":unknown=replace"]
    models = [seqfool.defend(toys.count_good, BY_FREQUENCY + each) for each in settings]
    assert len({full_fingerprint(model) for model in models}) == len(settings)


@pytest.mark.parametrize(
    ("language", "typed", "corrected"),
    [
        ("fr", "l'histoier est belle", "l'histoire est belle"),
        (RUSSIAN, "это фиьлм про iPda", "это фильм про iPda"),
        ("zh", "这部电影很有意丝", "这部电影很有意思"),
    ],
)
def test_it_follows_the_language(language, typed, corrected):
    clean = seqfool.cleaner(BY_FREQUENCY, language=language)
    assert clean([typed, corrected]) == [corrected, corrected]


def test_without_transformers_it_goes_by_frequencies_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(context_module, "has_hf", lambda: False)
    context_module._say_once.cache_clear()
    model = seqfool.defend(lambda text: "wonderful" in text, "context")
    assert model("a wonderfl film") == "1"
    assert "by word frequencies" in model.name
    assert "hf extra" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: seqfool.cleaner("context:notes.txt"), "learn=FILE"),
        (lambda: seqfool.cleaner("context:votes=0"), "votes=1 to"),
        (lambda: seqfool.cleaner("context:learn=no-such-file.txt"), "no-such-file"),
        (lambda: seqfool.cleaner(BY_FREQUENCY, learn=["123"]), "no words"),
        (lambda: seqfool.cleaner("unicode", learn=["a"]), "learn words"),
        (lambda: seqfool.cleaner(f"{BY_FREQUENCY}:real=doubt"), "Leave out model=none"),
        (lambda: seqfool.cleaner(BY_FREQUENCY)({"text": "a"}), "a list of strings"),
        (lambda: seqfool.defend(toys.count_good, "unicode")(5), "not 5"),
        (lambda: seqfool.cleaner(f"{BY_FREQUENCY}:votes=2"), "needs a model"),
        (lambda: seqfool.cleaner("dictionary:model=bert"), "use context"),
        (lambda: seqfool.cleaner("deletion"), "needs a model"),
        (lambda: seqfool.cleaner(BY_FREQUENCY)(["a", None]), "not None"),
    ],
)
def test_bad_input_gets_the_remedy(call, message):
    with pytest.raises(seqfool.InputError, match=message):
        call()


def test_the_order_of_the_clean_text_does_not_matter():
    orders = (["Zorblax", "zorblax"], ["zorblax", "Zorblax"])
    assert len({seqfool.cleaner(BY_FREQUENCY, learn=rows)("zorblx") for rows in orders}) == 1


def test_a_runs_settings_are_read_back(tmp_path):
    options = {"defence": f"{BY_FREQUENCY}:votes=2", "max_edits": 1, "figures": False}
    first = seqfool.attack(toys.count_good, ["a good film"], out=tmp_path, **options)
    again = seqfool.attack(toys.count_good, ["a good film"], config=tmp_path / "run.json")
    assert toys.without_time(again) == toys.without_time(first)


def test_a_chain_cleans_in_order_and_can_be_sent_to_a_worker():
    clean = pickle.loads(pickle.dumps(seqfool.cleaner(["unicode", BY_FREQUENCY])))
    assert clean("a won\u200bderfl film") == "a wonderful film"
    model = seqfool.defend(lambda text: "wonderful" in text, clean)
    assert model(["a won\u200bderfl film", {"text": "a dull film"}]) == ["1", "0"]


def test_gaps_are_scored_as_transformers_scores_them(tmp_path):
    folder = toys.save_masked_model(tmp_path)
    gaps = GapModel(folder, torch.device("cpu"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer("the [MASK] is [MASK] .", return_tensors="pt")
    logits = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()(**batch).logits
    probs = logits[batch["input_ids"] == tokenizer.mask_token_id].softmax(dim=1).detach().numpy()
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    spelt = np.array([token.removeprefix("##") for token in tokens])
    expected = np.stack([probs[:, spelt == word].sum(axis=1) for word in gaps.words], axis=1)
    assert {"cat", "film"} <= set(gaps.words)
    found = np.stack(list(gaps.word_probs(["the ", " is ", " ."])))
    assert np.allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-5)
    # Past the window, and with text that spells the mask.
    assert len(list(gaps.word_probs(["the [MASK] cat " * 50] * 4))) == 3


def test_surprisals_are_those_of_transformers(tmp_path):
    folder = toys.save_masked_model(tmp_path)
    gaps = GapModel(folder, torch.device("cpu"))
    batch = transformers.AutoTokenizer.from_pretrained(folder)("the [MASK] is", return_tensors="pt")
    logits = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()(**batch).logits[0]
    nats = torch.nn.functional.cross_entropy(logits, batch["input_ids"][0], reduction="none")
    assert gaps.surprisals(["the ", " is"]) == [
        [((0, 3), pytest.approx(nats[1].item(), abs=1e-4))],
        [((1, 3), pytest.approx(nats[3].item(), abs=1e-4))],
    ]
    assert list(map(len, gaps.surprisals(["the cat " * 70, " sat"]))) == [140, 1]


@pytest.mark.hub
def test_a_real_word_that_does_not_fit_is_suspected_on_request():
    typed = "The plot is slow, very very glow, and the actng is no better."
    assert seqfool.cleaner("context")(typed) == typed.replace("actng", "acting")
    corrected = "The plot is slow, very very slow, and the acting is no better."
    assert seqfool.cleaner("context:real=doubt")([typed, corrected]) == [corrected, corrected]


@pytest.mark.hub
def test_only_a_sentence_in_which_no_negation_fits_rules_one_out():
    clean = seqfool.cleaner("context")
    assert clean("it is nore fun than ever") == "it is more fun than ever"
    assert clean("i cnat log in") == "i can't log in"
    for text in ("the card isn working", "it didn work", "that wasn me"):
        assert clean(text).replace("'t", "") == text
    assert clean("the app is nox available") in (f"the app is no{c} available" for c in "xt")


@pytest.mark.hub
def test_the_sentence_chooses_the_word():
    typed = ["she drank a glass of wime", "he had no wime to lose"]
    assert seqfool.cleaner("context")(typed) == [
        "she drank a glass of wine",
        "he had no time to lose",
    ]
