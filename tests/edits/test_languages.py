"""Other languages, graphemes, and text that is not in the stated language."""

import json
import logging
import pickle
import re
import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from pypinyin import Style, lazy_pinyin, pinyin

import seqfool
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.words import is_non_word
from seqfool.data.languages import language_from
from seqfool.defences.cleaners import clean_unicode
from seqfool.edits import languages
from seqfool.edits.language_detection import foreign_text_warning
from seqfool.edits.space import EditSpace
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan

GERMAN = ["Das Haus ist sehr schön", "Wir haben ein Haus für die Kinder"]
NOODLES = "这里的面条很好吃"
DUTCH_WORDS = {"het": 90, "is": 80, "niet": 40, "huis": 20, "mooi": 10, "muis": 5, "één": 2}
DUTCH = seqfool.Language.from_words("Dutch", DUTCH_WORDS, stop_words=["het", "is"])


def spotting(word):
    return seqfool.from_function(
        lambda texts: [[0.1, 0.9] if word in text else [0.9, 0.1] for text in texts],
        returns="probabilities",
    )


def by_length(texts):
    """No edit or three reaches the other answer."""
    return [[0.1, 0.9] if len(text) > 200 else [0.9, 0.1] for text in texts]


ANY_MODEL = seqfool.from_function(by_length, returns="probabilities")


def space_of(text, **options):
    plan = make_plan(picked(SearchOptions, options), ANY_MODEL)
    return EditSpace(ANY_MODEL, Input.of(text), plan.rules)


def strings(text, distance=1, **options):
    return {each.input.text for each in space_of(text, **options).at_distance(distance)}


def nfd(text):
    return unicodedata.normalize("NFD", text)


@pytest.fixture
def dutch_file(tmp_path):
    lines = "".join(f"{word} {count}\n" for word, count in DUTCH_WORDS.items())
    (tmp_path / "words.txt").write_text(lines, "utf-8")
    path = tmp_path / "dutch.toml"
    path.write_text('name = "Dutch"\nwords = "words.txt"\nstop_words = ["het", "is"]\n')
    return path


@pytest.mark.parametrize(
    ("code", "real", "typos"),
    [
        ("de", "Maus Häusern gingst Straße STRASSE „Haus“", "nciht vieleicht Huas"),
        ("fr", "chevaux finissions l'homme qu\u2019il cœur", "acceuil l'hmme tres"),
        ("es", "comíamos niñas tan ¿qué?", "nesecito tambien csaa"),
        ("ru", "домами бежала ещё еще phone", "извените пожалуста дмоа"),
        ("zh", "面条 好 北京", "面跳 豪"),
    ],
)
def test_inflected_forms_are_real_and_common_typos_are_not(code, real, typos):
    language = language_from(code)
    known = language.real_words()
    assert [w for w in (real + " " + nfd(real)).split() if is_non_word(w, known)] == []
    assert [word for word in typos.split() if not is_non_word(word, known)] == []
    shares = list(language.frequencies().values())
    assert shares == sorted(shares, reverse=True)
    assert language.frequencies().keys() <= known


def test_english_has_frequencies_too():
    shares = language_from("en").frequencies()
    assert next(iter(shares)) == "the"
    assert 0.1 > shares["the"] > shares["house"] > shares["mouse"]


def test_a_real_word_is_no_typo():
    assert "maus" in strings("Haus", non_word=True)
    typos = strings("Haus", language="de", non_word=True)
    assert "Häus" in strings("Haus", language="de")
    assert "Hxus" in typos
    assert not {"maus", "raus", "aus"} & typos
    assert "schon" not in strings(nfd("schön"), language="de", non_word=True)
    assert nfd("schöne") not in strings(nfd("schön"), language="de", non_word=True)


def test_russian_words_get_russian_letters_and_latin_words_latin_ones():
    for edited in strings("дом pc", language="ru", within_words=True):
        assert re.fullmatch("[а-яё]+ [a-z]+", edited)
    assert "дoм" in strings("дом", language="ru", alphabet="homoglyph")


@pytest.mark.parametrize(
    ("code", "key", "beside"),
    [
        ("de", "z", "tugh"),
        ("de", "ö", "pülä"),
        ("fr", "q", "azsw"),
        ("es", "ñ", "pl"),
        ("es", nfd("á"), "aqwsz"),
        ("ru", "ф", "йцыя"),
    ],
)
def test_each_language_has_its_keyboard(code, key, beside):
    assert strings(key, language=code, alphabet="keyboard", edits="substitute") == set(beside)


@pytest.mark.parametrize(
    ("code", "text", "count"),
    [
        ("de", "Nicht gut, keine Nichte", 2),
        ("fr", "Ce n\u2019est pas un repas", 2),
        ("es", nfd("Jamás de noche"), 1),
        ("ru", "Не небо", 1),
        ("zh", "非常不好，特别没意思", 2),
    ],
)
def test_negations(code, text, count):
    assert language_from(code).count_negations(text) == count


@pytest.mark.parametrize(
    ("code", "text", "edited"),
    [
        ("de", nfd("für Haus"), "Haus"),
        ("fr", "c'est bon l'eau", "boneau"),
        ("ru", "это хорошо", "хорошо"),
        ("zh", "我的面条", "面条"),
    ],
)
def test_stop_words_are_kept_and_judgements_are_not_among_them(code, text, edited):
    space = space_of(text, language=code, keep_stop_words=True, within_words=True, edits="delete")
    assert "".join(text[slot.start : slot.end] for slot in space.slots) == edited


@pytest.mark.parametrize("alphabet", ["letters", "keyboard"])
def test_a_chinese_typo_has_the_same_sound(alphabet):
    typos = strings("面条，", language="zh", alphabet=alphabet, edits="substitute")
    assert "面跳，" in typos
    for typo in typos:
        first, second, comma = pinyin(list(typo), Style.NORMAL, heteronym=True)
        assert ("mian" in first, "tiao" in second, comma) == (True, True, ["，"])
    assert strings("面条", language="zh", alphabet=alphabet, edits="insert") == {"面面条", "面条条"}


def test_constraints_see_chinese_words():
    options = {"language": "zh", "edits": "substitute"}
    assert "我卖面条" in strings("我买面条", **options)
    typos = strings("我买面条", non_word=True, **options)
    assert "我卖面条" not in typos
    assert {"我买免条", "我迈面条"} <= typos
    twice = strings("我买面条", 2, one_per_word=True, **options)
    assert "我卖免条" in twice
    assert "我买免跳" not in twice
    assert {each[::2] for each in strings("巧克力", keep_ends=True, **options)} == {"巧力"}
    assert "她的" not in strings("他的", non_word=True, **options)


def test_the_audit_of_chinese_finds_a_typo_of_the_same_sound(tmp_path):
    audit = seqfool.audit(spotting("好吃"), [NOODLES], language="zh", out=tmp_path)
    assert audit["accuracy"]["typos"]["1"] == 0
    assert "same sound" in audit["threat_model"]
    (result,) = seqfool.load_run(tmp_path)
    assert result.adversarial != NOODLES
    assert lazy_pinyin(result.adversarial) == lazy_pinyin(NOODLES)
    mean = seqfool.quality(tmp_path, judge="none", encoder="none")["mean"]
    assert (mean["plain_typo"], mean["word_distance"]) == (1, 1)


class EveryCodePoint(seqfool.EditKind):
    def slots(self, text, language):
        return [seqfool.Slot(at, at + 1, ["x"]) for at in range(len(text))]


GRAPHEMES = ["a", " ", "e\u0301", "\r\n", "🇩🇪", "👩\u200d💻", "👍🏽", "#\ufe0f\u20e3", "好"]


@given(st.lists(st.sampled_from(GRAPHEMES), min_size=1, max_size=5))
def test_no_edit_splits_a_grapheme(pieces):
    text = "".join(pieces)
    bounds = {len("".join(pieces[:n])) for n in range(len(pieces) + 1)}
    every_kind = "substitute,insert,delete,swap"
    by_word = {"unit": "word", "edits": every_kind, "vocabulary": ["x"]}
    for options in ({}, {"edits": [EveryCodePoint()]}, by_word):
        for candidate in space_of(text, **options).at_distance(1):
            assert all({edit.start, edit.end} <= bounds for edit in candidate.edits)
    without_one = {"".join(pieces[:n] + pieces[n + 1 :]) for n in range(len(pieces))}
    assert strings(text, edits="delete") == set(filter(str.strip, without_one))


def test_a_position_counts_graphemes_and_an_accent_is_part_of_its_word():
    assert strings("👍🏽ab", edits="delete", position=1) == {"👍🏽b"}
    assert strings(nfd("été"), edits="delete", keep_ends=True) == {nfd("éé")}
    assert strings(nfd("été a"), edits="delete", protect=["été"]) == {nfd("été ")}
    assert "é" not in strings(nfd("é"), language="fr", edits="substitute")


@pytest.mark.parametrize(
    ("language", "typed", "corrected"),
    [
        ("de", nfd("Die Häuser"), nfd("Die Häuser")),
        (DUTCH, nfd("ééx huis"), "één huis"),
        ("zh", "我们去图舒馆看书", "我们去图书馆看书"),
        ("zh", NOODLES, NOODLES),
        (DUTCH, "het Hxis is mooj", "het Huis is mooi"),
        (seqfool.Language.from_words("Tiny", ["l'", "homme"]), "l'hmme", "l'homme"),
    ],
)
def test_the_dictionary_defence(language, typed, corrected):
    assert seqfool.cleaner("dictionary", language=language)(typed) == corrected


def test_the_unicode_defence_keeps_russian_in_its_own_letters():
    russian = language_from("ru")
    assert clean_unicode("xopoший сор, ph\u043ene", russian) == "хороший сор, phone"
    assert regex.fullmatch(r"\p{Cyrillic}+", clean_unicode("xopoший", russian))


def test_a_defence_has_its_language():
    def fingerprint(language):
        return seqfool.defend(ANY_MODEL, "dictionary", language=language).fingerprint()

    assert fingerprint(None) == fingerprint("en") != fingerprint(DUTCH)
    (answer,) = seqfool.predict(spotting("huis"), "hxis", defence="dictionary", language=DUTCH)
    assert answer.output == "1"
    with pytest.raises(seqfool.InputError, match="only English"):
        seqfool.defend(ANY_MODEL, "spell-lstm", language="de")


def test_a_certificate_names_the_language():
    (record,) = seqfool.certify(ANY_MODEL, "дом", language="ru")
    assert record["certified"]
    assert "Russian letters" in record["covers"]
    assert "a to z" not in record["covers"]


def test_a_calibration_remembers_its_language(tmp_path, dutch_file, caplog):
    path, options = tmp_path / "saved.json", {"judge": "ptb-lstm"}
    clean = ["het huis is mooi", "het is niet mooi"]
    seqfool.detect(ANY_MODEL, "huis", clean=clean, calibration=path, language=dutch_file, **options)
    assert "knows only English" in caplog.text
    assert json.loads(path.read_text())["format_version"] == 1
    real, typo = seqfool.detect(ANY_MODEL, ["het muis is", "het mxis is"], calibration=path)
    assert typo["score"] == pytest.approx(real["score"] + 20)
    with pytest.raises(seqfool.InputError, match="calibration was made with --language"):
        seqfool.detect(ANY_MODEL, "huis", calibration=path, language="en")
    with pytest.raises(seqfool.InputError, match="calibration was made with --language"):
        seqfool.attack(ANY_MODEL, "huis", evade=path)


def warning_for(texts, code="en"):
    rows = [Example(number, text) for number, text in enumerate(texts)]
    return foreign_text_warning(rows, len(rows), language_from(code))


@pytest.mark.parametrize(
    ("text", "stated", "remedy"),
    [
        ("Der Film war schlecht", "en", "--language de"),
        (nfd("Le service était très lent."), "en", "--language fr"),
        ("La comida es muy buena", "en", "--language es"),
        ("очень хороший фильм", "en", "--language ru"),
        (NOODLES, "en", "--language zh"),
        ("Il film era molto bello", "en", "For Italian, give --language a TOML file"),
        ("今日は天気がいい", "en", "a language of your own"),
        ("The house is very nice", "de", "--language en"),
        ("The house is very nice", "zh", "--language en"),
    ],
)
def test_foreign_text_is_noticed(text, stated, remedy):
    assert remedy in warning_for([text], stated)


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ("Rio de la Plata", "en"),
        ("Ludwig van der Waals met Müller", "en"),
        ("we had chili con carne at El Toro", "en"),
        ("teh qick borwn fox jumsp", "en"),
        ("sudo apt install libssl-dev", "en"),
        ("der = die(und, 3)", "en"),
        ("α β γ decay", "en"),
        ("the sign said 北京 in red", "en"),
        ("g\u043e\u043ed m\u043evie", "en"),
        ("12 345", "en"),
        ("Der Quarterback der Broncos war gut", "de"),
        ("iPhone 13 Pro Max", "ru"),
        ("NFL 的 MVP 是谁", "zh"),
    ],
)
def test_names_code_and_typos_are_not_foreign(text, stated):
    assert warning_for([text], stated) is None


def test_a_share_of_foreign_rows_is_noticed_and_a_stray_one_is_not():
    english = ["the film was good"] * 48
    assert warning_for(english + GERMAN[:1]) is None
    assert warning_for(english + GERMAN * 8).startswith("25% of the rows")


def test_no_gate_passes_on_foreign_text(tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    audit = seqfool.audit(ANY_MODEL, GERMAN, fail_under=0.5, advice_share=0)
    assert (audit["accuracy"]["typos"]["1"], audit["passed"]) == (1, False)
    assert "--language" in audit["failure"]
    assert "--language de" in audit["warnings"][0]
    audit = seqfool.audit(ANY_MODEL, GERMAN, fail_under=0.5, advice_share=0, language="de")
    assert audit["passed"]
    assert "äöüß" in audit["threat_model"]

    caplog.clear()
    run = seqfool.attack(spotting("Haus"), GERMAN[0], out=tmp_path, figures=False)
    assert "--language de" in caplog.text
    assert "--language de" in run.summary["warnings"][0]
    for language in (None, "de"):
        (cell,) = seqfool.transfer(run, ANY_MODEL, fail_under=0.5, language=language)
        assert (cell["accuracy"], cell["passed"]) == (1, False)
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["language_doubt"]  # A run may hold no such check.
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert seqfool.transfer(tmp_path, ANY_MODEL, fail_under=0.5)[0]["passed"] is False


def test_a_run_keeps_a_language_of_your_own(tmp_path, dutch_file):
    model, out = spotting("huis"), tmp_path / "run"
    options = {"non_word": True, "edits": "substitute", "out": out, "figures": False}
    (result,) = seqfool.attack(model, "het huis is mooi", language=dutch_file, **options)
    assert result.adversarial.split()[1] not in DUTCH_WORDS
    assert seqfool.attack(model, "het huis is mooi", config=out, **options)[0] == result
    assert seqfool.quality(out, judge="none", encoder="none")["mean"]["plain_typo"] == 1
    for defence, fooled in ((None, 1), ("dictionary", 0)):
        assert seqfool.transfer(out, model, defence=defence)[0]["transferred"] == fooled
    with pytest.raises(seqfool.InputError, match="--language was"):
        seqfool.attack(model, "het huis is mooi", **options)
    with (tmp_path / "words.txt").open("a") as file:
        file.write("kat 1\n")
    with pytest.raises(seqfool.InputError, match="another language"):
        seqfool.attack(model, "het huis is mooi", language=dutch_file, **options)
    with pytest.raises(seqfool.InputError, match="has changed since"):
        seqfool.quality(out, judge="none", encoder="none")


def test_a_language_is_the_same_from_a_file_and_after_pickling(dutch_file):
    copy = pickle.loads(pickle.dumps(language_from(dutch_file)))
    assert copy.fingerprint == DUTCH.fingerprint
    assert set("éhz") <= set(copy.letters)


def test_workers_get_the_language(dutch_file):
    options = {"language": dutch_file, "unit": "char", "defence": "dictionary", "max_edits": 2}
    here = seqfool.attack("ptb-lstm", ["het is niet"], **options)
    there = seqfool.attack("ptb-lstm", ["het is niet"], workers=1, **options)
    assert (there[0].status, there[0].edits) == ("success", here[0].edits)


def test_a_language_by_reference_or_entry_point(tmp_path, monkeypatch):
    (tmp_path / "tongues.py").write_text(
        "import seqfool\nDUTCH = seqfool.Language.from_words('Dutch', ['huis', 'muis'])\n"
    )
    info = tmp_path / "tongues-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: tongues\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[seqfool.languages]\nnl = tongues:DUTCH\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "muis" not in strings("huis", language="nl", non_word=True)
    run = seqfool.attack(spotting("huis"), "huis", language="tongues:DUTCH")
    with pytest.raises(seqfool.InputError, match="is code"):
        seqfool.quality(run, judge="none", encoder="none")
    assert seqfool.quality(run, judge="none", encoder="none", language="nl")["successes"] == 1


@pytest.mark.parametrize(
    "content",
    [
        'word,count\r\n"huis",3\r\n\r\nmuis,1\r\n',
        "\ufeff# Dutch\nHuis\t3\nmuis;1.0;\n",
        "  3 huis\n  1 muis",
    ],
)
def test_word_lists_as_people_save_them(dutch_file, content):
    dutch_file.with_name("words.txt").write_bytes(content.encode())
    assert language_from(dutch_file).frequencies() == {"huis": 0.75, "muis": 0.25}


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("huis\nmuis", "a TOML file"),
        ('name = "Dutch"', "names no words"),
        ('words = "missing.txt"', "no file beside it"),
        ("words = []", "has no words"),
        ("words = [1]", "text in quotes"),
        ('words = ["huis"]\nkeybord = "qwerty"', "A language has only"),
        ('words = ["huis"]\nkeyboard = "dvorak"', "is no keyboard"),
        ('words = "bad.txt"', "line 2 of"),
        ('words = "points.txt"', "line 3 of"),
    ],
)
def test_a_bad_language_file_gets_a_message(tmp_path, cli, toml, message):
    (tmp_path / "bad.txt").write_text("huis 3\nmuis 1,200\n")
    (tmp_path / "points.txt").write_text("word;count\nhuis;3\nmuis;1.200\n")
    (tmp_path / "bad.toml").write_text(toml)
    outcome = cli("predict", "ptb-lstm", "huis", "--language", tmp_path / "bad.toml")
    assert outcome.status == 2
    assert message in " ".join(outcome.err.split())


def test_an_unknown_language_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(seqfool.InputError, match="one of en, de, fr, es, ru, zh"):
        seqfool.attack(ANY_MODEL, "huis", language="german")
    monkeypatch.setattr(languages, "find_spec", lambda name: None)
    with pytest.raises(seqfool.InputError, match="languages extra"):
        seqfool.attack(ANY_MODEL, "Haus", language="de")


def test_a_corrector_is_evaluated_on_the_typos_of_the_language(monkeypatch, caplog):
    model, text = seqfool.load("spell-lstm"), "очень хороший фильм"
    seen, replies = [], model.replies
    monkeypatch.setattr(model, "replies", lambda inputs: seen.extend(inputs) or replies(inputs))
    seqfool.evaluate(model, [text], typos=1, language="ru")
    assert re.fullmatch("[а-яё ]+", seen[-1].text)
    assert set(seen[-1].text.split()).isdisjoint(text.split())
    seqfool.evaluate(model, [{"text": "очнь", "reference": "очень"}], language="ru")
    assert seen[-1].text == "очнь"
    assert "plainly not" not in caplog.text
    seqfool.evaluate(model, [text], typos=1)
    assert "give --language ru" in caplog.text
