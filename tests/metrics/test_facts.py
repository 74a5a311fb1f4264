from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from icu4py.messageformat import MessageFormat

from seqfool.metrics.facts import changed_fact, language_of, numbers_in


def values(text, code):
    return [each.value for each in numbers_in(text, code)]


@given(st.sampled_from(["en", "de", "fr", "es", "ru", "nl", "pt", "zh"]), st.integers(0, 10**7))
def test_a_number_is_read_in_words_and_in_the_digits_of_its_language(code, number):
    for form in ("{n,spellout}", "{n,number}"):
        written = MessageFormat(form, code).format({"n": number}).replace("\xad", "")
        assert values(written, code) == [number], written


@given(st.text(), st.sampled_from(["en", "de", "zh", None]))
def test_any_text_can_be_read_and_agrees_with_itself(text, code):
    numbers_in(text, code)
    assert changed_fact(text, text) is None


@pytest.mark.parametrize(
    ("text", "code", "numbers"),
    [
        ("It is -3, not 5-10", "en", [-3, 5, 10]),
        ("$1,200.50 or 5 million", "en", [Fraction("1200.5"), 5 * 10**6]),
        ("1.200,50 oder 1,200", "de", [Fraction("1200.5"), Fraction("1.2")]),
        ("1. Open it.\n2. Wait 9 days.", "en", [9]),
        ("You may come in May", "en", [5]),
        ("someone is often tense", "en", []),
        ("三百五十万", "zh", [3_500_000]),
        ("٤٢", None, [42]),
    ],
)
def test_numbers(text, code, numbers):
    assert values(text, code) == numbers


def test_a_very_long_number_is_no_error():
    assert len(values("9" * 5000, "en")) == 1


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Use kubectl to restart nginx pods", "en"),
        ("Ouagadougou.", "en"),
        ("Zehn Hunde", "de"),
        ("Die Band spielt in der Bar", "de"),
        ("Je ne sais pas.", "fr"),
        ("Nie mam dzisiaj czasu na spotkanie", None),
        ("今日は時間がありません", None),
    ],
)
def test_the_language_of_a_text(text, code):
    assert language_of(text) == code


@pytest.mark.parametrize(
    ("clean", "edited", "reason"),
    [
        ("Ich habe zehn Hunde.", "Ich habe 10 Hunde.", None),
        ("Ich habe zehn Hunde.", "Ich habe 11 Hunde.", "a number differs: zehn became 11"),
        ("Ich habe zehn Hunde.", "Ich habe Hunde.", "a number is lost: zehn"),
        ("Ein Mann liest ein Buch.", "Der Mann liest das Buch.", None),
        ("Ein Mann liest.", "Zwei Männer lesen.", "a number appears: zwei"),
        ("Das Haus ist nicht klein.", "Das Haus ist klein.", "a negation is lost"),
        ("Das ist nicht ein Haus.", "Das ist kein Haus.", None),
        ("Je ne sais pas.", "Je sais pas.", None),
        ("Je le sais bien.", "Je ne le sais pas.", "a negation appears"),
        ("Er kommt im März.", "Er kommt im Mai.", "a date differs: märz became mai"),
    ],
)
def test_what_changes_a_translation(clean, edited, reason):
    assert changed_fact(clean, edited) == reason


@pytest.mark.parametrize(
    "form", ["5%{}9%", "5°{}9°", "5€{}9€", "5 a.m.{}9 p.m.", "**5 GB**{}$9", "$5+{}$9"]
)
def test_the_dash_of_a_range_is_no_minus(form):
    assert [each.value for each in numbers_in(form.format("\u2013"), "en")] == [5, 9]
