"""No built-in cleaner destroys information, however it is reached."""

# ruff: noqa: RUF001

import string
import unicodedata
from functools import cache
from random import Random

import pytest
import toys

import seqfool
from seqfool.core.words import is_non_word
from seqfool.data.languages import language_from
from seqfool.edits.languages import ENGLISH

BY_FREQUENCY = "context:model=none"
CORRECTORS = ["dictionary", BY_FREQUENCY, "masked", "spell-lstm", f"unicode,{BY_FREQUENCY}"]
ADDRESSES = [
    "https://{}.org/{}",
    "www.{}.com/{}",
    "{}@{}.example",
    "<{}@{}.de>",
    "{}-{}.yaml",
    "{}_{}.PDF",
    ".{}{}",
    "/{}/{}",
    "~/{}/{}",
    "C:\\{}\\{}",
]
NUMBERS = "10⁶ 1½ 10⁻³ 2⁸ 2ⁿ x² H₂O ①② 5㎡ 1º 3¾ 2\u20623 1,200.50 4th 5mg covid-19".split()


@pytest.fixture(scope="module")
def cleaner(tmp_path_factory):
    """A masked model with random weights prefers any word, so no rule may lean on its sense."""
    masked = f"context:model={toys.save_masked_model(tmp_path_factory.mktemp('masked'))}"
    return cache(lambda name, **more: seqfool.cleaner(masked if name == "masked" else name, **more))


def typo_of(word, draw, letters=string.ascii_lowercase):
    return draw.choice(sorted(toys.one_edit_away(word, letters) - {""}))


@pytest.mark.parametrize("name", [*CORRECTORS, "unicode"])
def test_addresses_and_numbers_pass_and_the_typo_beside_them_is_corrected(name, cleaner):
    draw, words = Random(0), [word for word in ENGLISH.common_words() if len(word) > 4]
    odd = [lambda w: typo_of(w, draw), lambda w: f"{w}\u043e{w}", lambda w: f"{w}ﬁ\u200b"]
    kept = [
        form.format(*(spoil(word) for word in draw.sample(words, 2)))
        for form in ADDRESSES
        for spoil in odd
    ]
    kept += NUMBERS
    typo = "wonder\u200bful" if name == "unicode" else "wonderfl"
    cleaned = cleaner(name)([f"see {each} , a {typo} film" for each in kept])
    assert [text.split()[1] for text in cleaned] == kept
    assert sum("wonderful" in text for text in cleaned) > len(kept) / 2


def test_every_numeric_character_keeps_its_value_beside_a_digit():
    numeric = [c for c in map(chr, range(0x3300)) if unicodedata.category(c) in ("No", "Nd")]
    for character, text in zip(
        numeric, seqfool.cleaner("unicode")([f"1{c}" for c in numeric]), strict=True
    ):
        assert text == f"1{character}" or int(text) == int(f"1{character}")


@pytest.mark.parametrize("name", CORRECTORS)
def test_right_words_that_are_not_listed_stay(name, cleaner):
    texts = [
        "it is unfixable, unrefundable, uncancellable and asymptomatic",
        "my contactless topup and the chargeback, by passcode at the helpdesk",
        "ok, a pre-owned sci-fi tv from the UK, with an IBAN",
        "doxycycline with shakshuka, by Qzxjvk",
        "take 5 mcg at 40 kph in chapter xvii",
        "fourty or ninty",
        "it isn t, can t, didn;t and doesn´t",
    ]
    assert cleaner(name)(texts) == texts


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_word_that_is_near_no_other_stays(name, cleaner):
    draw = Random(1)
    words = ["".join(draw.choices("qzxjvkw", k=draw.randint(6, 50))) for _ in range(15)]
    texts = [f"{word} and {word.title()}" for word in words]
    assert cleaner(name)(texts) == texts


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_dropped_apostrophe_comes_back(name, cleaner):
    words = [w for w in sorted(ENGLISH.real_words()) if w[1:].endswith("n't")]
    words = [w for w in words if w.replace("'", "") not in ENGLISH.real_words()]
    typed = [f"it {word} work".replace("'", "") for word in words]
    assert cleaner(name)(typed) == [f"it {word} work" for word in words]


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_negation_that_has_lost_its_end_is_not_turned_around(name, cleaner):
    texts = ["the card isn working", "it didn work", "that wasn me", "it doesn load"]
    assert [text.replace("'t", "") for text in cleaner(name)(texts)] == texts


NEGATIONS = {
    "en": "not never nothing without isn't wasn't doesn't",
    "de": "nicht kein ohne nie",
    "fr": "pas jamais sans rien",
    "es": "nunca nada sin",
    "ru": "нет без нельзя",
}


@pytest.mark.parametrize(
    ("name", "code"),
    [(name, "en") for name in CORRECTORS]
    + [(name, code) for code in ("de", "fr", "es", "ru") for name in ("dictionary", "masked")],
)
def test_a_misspelt_negation_is_corrected_or_stays(name, code, cleaner):
    language, draw = language_from(code), Random(2)
    typos = [
        typo_of(word, draw, language.letters) for word in NEGATIONS[code].split() for _ in range(8)
    ]
    typos = [each for each in typos if is_non_word(each, language.real_words())]
    corrected = cleaner(name, language=code)(typos)
    lost = [
        (a, b) for a, b in zip(typos, corrected, strict=True) if not language.count_negations(b)
    ]
    assert [pair for pair in lost if pair[0] != pair[1]] == []
    assert len(lost) < len(typos)


@pytest.mark.parametrize("name", CORRECTORS)
def test_a_negative_affix_is_never_dropped(name, cleaner):
    stems = Random(3).sample([w for w in ENGLISH.common_words() if len(w) > 5], 15)
    words = [form.format(stem) for stem in stems for form in ("un{}", "non{}", "{}less")]
    assert cleaner(name)(words) == words
    typos = {"unecessary": "unnecessary", "ilogical": "illogical", "iregular": "irregular"}
    for typed, corrected in zip(typos, cleaner(name)(list(typos)), strict=True):
        assert corrected in (typed, typos[typed])


@pytest.mark.parametrize("setting", [":votes=8", ":votes=8:real=doubt"])
def test_no_correction_that_votes_has_lost_anything(setting, tmp_path):
    seen = []

    def model(text):
        seen.append(text)
        return 0.9

    defence = ["unicode", f"context:model={toys.save_masked_model(tmp_path)}{setting}"]
    defended = seqfool.defend(seqfool.load(model, returns="probabilities"), defence)
    seen.clear()
    defended("teh topup wasnt 10⁶ , not at jhon@exmaple.org , no baad doxycycline")
    assert len(seen) > 1
    for text in seen:
        assert {"topup", "wasn't", "10⁶", "not", "jhon@exmaple.org", "no"} <= set(text.split())
        assert text.endswith("doxycycline")


@pytest.mark.parametrize("name", ["dictionary", BY_FREQUENCY])
@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("de", "Die Katzenfutterlieferung ist unzustellbar, siehe rechnugn.pdf"),
        ("fr", "un colis irremboursable, voir exmaple.fr/histoier"),
        ("es", "un pedido incancelable, en correo@ejmplo.es"),
        ("ru", "недоставленный заказ, см. фиьлм.рф"),
        ("zh", "请打开图舒馆.docx，访问https://exmaple.org/teh/图舒馆"),
        ("zh", "他不分昼夜，三是，一思"),
    ],
)
def test_other_languages_keep_the_same_things(name, code, text, cleaner):
    assert cleaner(name, language=code)(text) == text


@pytest.mark.parametrize("name", ["dictionary", BY_FREQUENCY])
def test_no_chinese_numeral_or_negation_is_taken_for_a_typo(name, cleaner):
    chinese = language_from("zh")
    texts = [
        word[:at] + character + word[at + 1 :]
        for character in "不没无未一三四五十百万"
        for word in chinese.common_words()[:1500]
        for at in range(len(word))
        if len(word) > 1 and word[at] in chinese.sound_alikes(character)
    ]
    assert len(texts) > 100
    for text, cleaned in zip(texts, cleaner(name, language="zh")(texts), strict=True):
        assert chinese.count_negations(cleaned) >= chinese.count_negations(text)
        assert all(new == old for old, new in zip(text, cleaned, strict=True) if old.isnumeric())
