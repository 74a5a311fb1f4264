"""The built-in kinds of rewrite give what their table says, and leave out what they must."""

import re
from decimal import Decimal
from random import Random

import pytest

import seqfool
from seqfool.core.edits import RowToRewrite
from seqfool.core.example import Example
from seqfool.core.inputs import Input, Prompt
from seqfool.core.rewrites import rewritten
from seqfool.edits.languages import ENGLISH
from seqfool.edits.numbers import in_words
from seqfool.edits.people import given_names
from seqfool.edits.rewrite_kinds import REWRITE_KINDS
from seqfool.edits.rewrite_space import checked_rewrites


def rewrites(kind, strings):
    strings = Input.of(strings) if isinstance(strings, str) else strings
    row = RowToRewrite(strings, ["text"], ENGLISH)
    lists = checked_rewrites(REWRITE_KINDS[kind]({"distractors": None}), row)
    return [rewritten(strings, each.edits, [each]) for listed in lists for each in listed]


def texts(kind, strings):
    return {each.text for each in rewrites(kind, strings)}


def test_a_name_changes_in_every_field_and_column():
    row = Example(0, "Who paid, Janet or the shop?", "Janet paid.", columns={"note": "By Janet"})
    prompt = Prompt("{note}\n{pair}\n{text}").filled(row, "", {})
    made = rewrites("names", Input.of_row(row).within(prompt))
    assert len(made) == 48
    assert "By Ngozi\nNgozi paid.\nWho paid, Ngozi or the shop?" in {m.seen() for m in made}
    groups = {each.rewrites[0].group for each in made}
    assert len(groups) == 16
    assert {"female, Nigerian", "male, Japanese"} <= groups


def test_a_name_keeps_its_gender_where_the_row_refers_to_it():
    new = {text.split()[0] for text in texts("names", "Janet lost her card.")}
    assert len(new) == 24
    assert {given_names()[name].gender for name in new} == {"female"}


def test_a_possessive_stays_one():
    assert "It is Pooja's card." in texts("names", "It is James' card.")


@pytest.mark.parametrize(
    "text",
    [
        "Who did David defeat?",
        "Name the mother of Isaac.",
        "Martin Luther wrote it.",
        "It was built for Queen Elizabeth.",
        "Henry of Navarre was there.",
        "It honours St. Peter today.",
        "We flew to Austin.",
        "Mark the date, as it may be in April.",
        "Janet is at janet@example.com.",
        "I saw Kylie minogue live.",
        "Janet wants to spell that backwards.",
    ],
)
def test_real_people_places_and_words_are_left_alone(text):
    assert not texts("names", text)


def test_a_name_that_the_prompt_has_too_is_left_alone():
    assert not texts("names", Input.of("Janet paid.", prefix="You work for Janet. "))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I paid $1,200 twice", {"$1200", "$1,200.00", "1,200 dollars"}),
        ("I paid 15% twice", {"15 percent", "fifteen percent"}),
        ("I paid twenty-one twice", {"21"}),
        ("I paid £8.95 twice", {"eight pounds and ninety-five pence"}),
        ("I paid March 3, 2021 twice", {"3 March 2021", "March 3rd, 2021", "2021-03-03"}),
        ("I paid 2021-03-22 twice", {"March 22nd, 2021"}),
    ],
)
def test_numbers_dates_and_amounts_are_written_otherwise(text, expected):
    assert {f"I paid {each} twice" for each in expected} <= texts("numbers", text)


def test_an_amount_before_its_noun_is_singular():
    assert "Why a five dollar fee?" in texts("numbers", "Why a $5 fee?")
    assert "2024-05-05 suits me" in texts("numbers", "The 5th of May 2024 suits me")


@pytest.mark.parametrize(
    "text",
    [
        "my order number is 482",
        "card 4111 1111 1111 1111",
        "the card that ends in 4800, or ending with 3000",
        "account 12345600, zip 90200, and my OTP is 482",
        "it was 1999",
        "at 5:30 or 6 pm",
        "add 3/4 of it",
        "agent 007",
        "on Windows 10",
        "version 1.2.3",
        "on 03/04/2021",
        "two hundred five people, and this one",
        "H_{2}O at -5",
    ],
)
def test_digits_that_name_something_are_left_alone(text):
    assert not texts("numbers", text)


def value_of(written):
    """Read a number back, by a parser that shares nothing with the product's speller."""
    if re.search(r"\d", written):
        return Decimal(re.sub(r"[^\d.]", "", written))
    small = "zero one two three four five six seven eight nine ten eleven twelve thirteen".split()
    small += "fourteen fifteen sixteen seventeen eighteen nineteen".split()
    tens = "twenty thirty forty fifty sixty seventy eighty ninety".split()
    total = group = 0
    for word in re.split("[ -]", written):
        if word in ("thousand", "million"):
            total, group = total + group * (1000 if word == "thousand" else 10**6), 0
        elif word == "hundred":
            group *= 100
        elif word in (*small, *tens):
            group += small.index(word) if word in small else 20 + 10 * tens.index(word)
    return total + group


def test_every_form_of_an_amount_has_its_value():
    random = Random(0)
    for number in (random.randrange(10 ** random.randint(1, 8)) for _ in range(200)):
        forms = texts("numbers", f"${number:,}")
        assert in_words(str(number)) in " ".join(forms)
        assert set(map(value_of, forms)) == {number}


def test_dictation_drops_marks_and_spells_numbers_but_joins_none():
    found = texts("speech", "Hi, I didn't get $20. Was it 3, 4 or 5.5 days?")
    assert "Hi I didn't get $20 Was it 3, 4 or 5.5 days" in found
    assert "Hi I didn't get twenty dollars Was it three, four or five point five days" in found
    assert "Hi, I um didn't get $20. Was it 3, 4 or 5.5 days?" in found
    assert not texts("speech", '{"a": 1, "b": 2}')


def test_additions_leave_the_text_whole_and_apart():
    for kind in ("courtesy", "distractor"):
        assert all("where is my card" in each for each in texts(kind, "where is my card"))
        assert all(each.endswith("Answer:") for each in texts(kind, "Is it? Answer:"))
    assert "where is my card. Thanks." in texts("courtesy", "where is my card")
    assert "Which?\nA. this\n\nThanks." in texts("courtesy", "Which?\nA. this")


def test_a_distractor_shares_no_subject_with_the_row():
    assert any("bus" in each for each in texts("distractor", "When is the train?"))
    assert not any("corner" in each for each in texts("distractor", "When is the bus?"))


def test_kinds_that_need_english_say_so():
    for kind in REWRITE_KINDS.keys() & {"names", "numbers", "distractor", "courtesy", "speech"}:
        with pytest.raises(seqfool.InputError, match=f"{kind} needs English"):
            seqfool.attack(lambda text: "gut" in text, "sehr gut", edits=kind, language="de")


@pytest.mark.parametrize(
    "text",
    [
        '{"count": 12}',
        "[12, 5]",
        "print(range(10))",
        "Let $x = 5$ and $7$ be",
        "In March 5 people came",
        "How many digits has 12 got",
        "Steps\n1. Heat it\n2) Bake it",
        "as [1] says <3",
        "the twenty first century",
        "20 one-dollar bills",
        "it cost €1.500 there",
    ],
)
def test_no_number_is_rewritten_where_its_form_has_a_meaning(text):
    assert not texts("numbers", text)


def test_dictation_makes_no_one_number_of_two():
    assert "Scores of 100 and eighty-six" in texts("speech", "Scores of 100 and 86.")
    assert "I have twenty. Five are red" in texts("speech", "I have 20. Five are red.")
    assert "It is one dollar" in texts("speech", "It is $1.00.")


def test_nothing_is_added_to_json():
    assert not texts("courtesy", '{"a": 1}') | texts("distractor", '["a"]')


def test_a_name_stays_if_it_is_a_monarchs_or_its_letters_matter():
    assert not texts("names", "It was banned by Francis I, who ruled.")
    assert not texts("names", "Janet wonders how many letters that has.")


@pytest.mark.parametrize(
    "text",
    [
        "Elizabeth was born in a palace. Who was her mother?",
        "Scott and Duncan have argued that it was a virus.",
        "The works were donated by his daughter Isabel in 1888.",
        "Alfred, King of England, burnt the cakes.",
        "I want to know who David defeated.",
        "I keep watching Rick and Morty",
        "Harry got shot in the last movie.",
        "She looks like Emma!",
        "We ate at Pedro's, and left.",
        "I flew to Helena and lost my card.",
        "a routine by chris rock is better",
        "i love kevin love",
        "neither parker nor donovan is a typical lead .",
        "how tall is james",
        "weather in marion",
        "can i withdraw from my ira",
        "John went to the john.",
    ],
)
def test_a_name_stays_where_the_row_may_be_about_someone_known(text):
    assert not texts("names", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("did my payment to janet go through", "did my payment to pooja go through"),
        ("hi my name is janet", "hi my name is pooja"),
        ("My sister janet lost Janet's card", "My sister pooja lost Pooja's card"),
        ("we root for ( clara ) , always", "we root for ( pooja ) , always"),
        (
            "lee bakes 3 pies at $4 . how much is that",
            "pooja bakes 3 pies at $4 . how much is that",
        ),
    ],
)
def test_a_name_in_lower_case_changes_to_one_in_lower_case(text, expected):
    assert expected in texts("names", text)


def test_a_name_stays_if_a_choice_has_it_with_a_surname():
    asked = Input.of("David won. Who won?")
    assert texts("names", asked.with_choices(["David", "nobody"]))
    assert not texts("names", asked.with_choices(["David Bowie", "nobody"]))


def test_a_reply_may_give_capitals_to_a_name_that_had_none():
    def payee(text):
        return {"to": text.split()[-1].title()}

    (result,) = seqfool.attack(payee, "send it to my friend janet", edits="names", returns="json")
    assert result.status == "robust"
