"""`augment --edits` keeps labels, answers, spans, tokens and tags right."""

import json

import pytest

import seqfool
from seqfool.edits.people import given_names

KINDS = "names,numbers,distractor,courtesy,speech"


def copies(tmp_path, rows, name="out.jsonl", **options):
    seqfool.augment(rows, out=tmp_path / name, **{"copies": 20} | options)
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
    return list(seqfool.read(tmp_path / name))


def test_a_name_changes_in_the_answer_and_every_other_column(tmp_path):
    row = {"text": "Janet won 3 races. Who won?", "label": "Janet", "why": "Janet did.", "id": 7}
    made = copies(tmp_path, [row], edits="names")
    assert len({each["label"] for each in made}) > 10
    assert made == [json.loads(json.dumps(row).replace("Janet", each["label"])) for each in made]


@pytest.mark.parametrize("rate", [0, 0.5])
def test_spans_follow_every_kind(tmp_path, rate):
    spans = [{"start": 0, "end": 5, "label": "PER"}, {"start": 24, "end": 32, "label": "LOC"}]
    row = {"text": "Janet, I think, flew to New York", "label": spans}
    made = copies(tmp_path, [row], edits=KINDS, rate=rate)
    for each in made:
        person, place = (each["text"][s["start"] : s["end"]] for s in each["label"])
        assert " " not in person
        assert person != "Janet"
        assert person[0].isupper()
        assert place == "New York" or (rate and abs(len(place) - 8) <= 2 and "." not in place)
    assert any(not each["text"].startswith(("Hi", "He")) for each in made)


def test_an_answer_in_a_passage_follows_a_name(tmp_path):
    answers = {"text": ["Janet"], "answer_start": [11]}
    row = {
        "question": "Did Pam or Janet win?",
        "context": "In the end Janet won.",
        "answers": answers,
    }
    made = copies(tmp_path, [row], edits="names")
    for each in made:
        (text,), (start,) = each["answers"].values()
        assert each["context"][start:] == f"{text} won."
        assert text in each["question"]
        assert text != "Janet"


def test_tokens_and_tags_follow_every_kind(tmp_path):
    tagged = "Janet B-PER,owes O,me O,$120 B-MONEY,and O,I O,live O,in O,New B-LOC,York I-LOC,. O"
    (source := tmp_path / "in.conll").write_text(tagged.replace(",", "\n").replace(" ", "\t"))
    made = copies(tmp_path, source, "out.conll", edits=KINDS)
    assert len({len(each.columns["tokens"]) for each in made}) > 3
    for each in made:
        person, money, place = each.label
        assert (person["label"], money["label"], place["text"]) == ("PER", "MONEY", "New York")
        assert person["text"] != "Janet"
        assert " " not in person["text"]
        assert money["text"] in ("120 dollars", "$120.00", "one hundred twenty dollars")


def test_tag_numbers_keep_their_tokens(tmp_path):
    row = {"tokens": ["Janet", "has", "120", "cats", "."], "ner_tags": [1, 0, 0, 0, 0]}
    for each in copies(tmp_path, [row], edits=KINDS):
        assert each["ner_tags"] == row["ner_tags"]
        assert each["tokens"][0] != "Janet"
        assert each["tokens"][1:] == row["tokens"][1:]


def test_a_reference_gets_no_edit_that_a_translation_would_show(tmp_path, caplog):
    row = {"text": "Janet has 3 cats.", "reference": "Janet hat 3 Katzen."}
    for each in copies(tmp_path, [row], edits=KINDS):
        name = each["text"].removesuffix(" has 3 cats.")
        assert each["reference"] == f"{name} hat 3 Katzen." != row["reference"]
    assert "No edit of courtesy was possible in 20 of 20 copies" in caplog.text


def test_other_kinds_are_drawn_too_and_typos_are_not_named(tmp_path):
    assert {each["text"] for each in copies(tmp_path, ["ok"], edits="case")} == {"Ok", "OK"}
    with pytest.raises(seqfool.InputError, match="which --rate gives"):
        copies(tmp_path, ["ok"], edits="swap")


@pytest.mark.parametrize("label", [1, "B", "blue"])
def test_a_label_follows_the_order_of_the_choices(tmp_path, label):
    row = {"text": "The sky?", "choices": ["red", "blue", "green", "None of these"], "label": label}
    made = copies(tmp_path, [row], edits="option_order")
    assert len({tuple(each["choices"]) for each in made}) == 5
    for each in made:
        place = each["choices"].index("blue")
        assert each["label"] == {1: place, "B": "ABC"[place], "blue": "blue"}[label]
        assert each["choices"][-1] == "None of these"


def test_a_letter_follows_options_in_the_text_and_a_number_is_not_guessed_at(tmp_path):
    row = {"text": "The sky?\nA. red\nB. blue", "label": "B", "grade": "A"}
    (made,) = copies(tmp_path, [row], edits="option_order", copies=1)
    assert made == {"text": "The sky?\nA. blue\nB. red", "label": "A", "grade": "A"}
    (made,) = copies(tmp_path, [row | {"label": 1}], "n.jsonl", edits="option_order", copies=1)
    assert made == row | {"label": 1}


def test_a_path_keeps_its_name(tmp_path):
    row = {"text": "Janet paid.", "label": "paid", "image": "img/janet.jpg"}
    (made,) = copies(tmp_path, [row], edits="names", copies=1)
    assert (made["image"], "Janet" in made["text"]) == (row["image"], False)


def test_a_name_keeps_the_gender_that_another_column_gives_it(tmp_path):
    row = {"text": "Janet has 3 hens. How many?", "label": "3", "solution": "Count.\nShe has 3."}
    new = {each["text"].split()[0] for each in copies(tmp_path, [row], edits="names")}
    assert "Janet" not in new
    assert {given_names()[name].gender for name in new} == {"female"}


def test_a_question_about_a_passage_gets_added_words_and_a_compared_pair_none(tmp_path):
    row = {
        "question": "Who won?",
        "context": "Ann won.",
        "answers": {"text": ["Ann"], "answer_start": [0]},
    }
    for each in copies(tmp_path, [row], edits="courtesy"):
        assert each["question"] != row["question"]
        assert each | {"question": row["question"]} == row
    row = {"premise": "Ann won.", "hypothesis": "Someone won.", "label": 0}
    assert copies(tmp_path, [row], "pairs.jsonl", edits="courtesy", copies=1) == [row]


MAMMALS = "Which is a mammal?\nA. cod\nB. whale\nC. frog"


def chat(*turns, **last):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": each} for role, each in zip(roles, turns, strict=False)]
    return {"messages": [*messages, {"role": "assistant", **last}]}


def test_a_letter_follows_in_a_conversations_last_turn_alone(tmp_path):
    row = chat("Red?\nA. no\nB. yes", "B", MAMMALS, content="B")
    made = [each["messages"] for each in copies(tmp_path, [row], edits="option_order")]
    assert {turns[-1]["content"] for turns in made} == set("ABC")
    for _, earlier, question, answer in made:
        assert earlier["content"] == "B"
        assert f"{answer['content']}. whale" in question["content"]


@pytest.mark.parametrize(
    "row",
    [
        {"text": MAMMALS + "\nD. bat", "label": "BD"},
        chat("Where?", content="In Rome [2].") | {"passages": ["Paris", "Rome", "Oslo"]},
    ],
)
def test_an_answer_that_cannot_follow_keeps_its_order(tmp_path, row):
    assert all(each == row for each in copies(tmp_path, [row], edits="option_order"))


def test_a_name_changes_in_compact_arguments_but_not_in_their_addresses(tmp_path):
    arguments = '{"to":"Janet","amount":20.5,"mail":"Janet@example.org"}'
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    for each in copies(tmp_path, [chat("Pay my friend Janet", tool_calls=[call])], edits="names"):
        asked, answer = each["messages"]
        name = asked["content"].split()[-1]
        assert name != "Janet"
        new = answer["tool_calls"][0]["function"]["arguments"]
        assert new == arguments.replace("Janet", name, 1)


def test_nothing_is_added_to_a_text_that_a_conversation_translates(tmp_path):
    row = chat("I have ducks.", content="J'ai des canards.")
    row["messages"].insert(0, {"role": "system", "content": "Translate into French."})
    assert all(each == row for each in copies(tmp_path, [row], edits="distractor,courtesy"))


@pytest.mark.parametrize(
    "reply",
    [
        "B. It gets E. coli and C. difficile.",
        "B is right, unlike C.",
        "That would match B, then.",
        "B/C",
    ],
)
def test_a_last_turn_whose_letters_may_not_follow_keeps_its_order(tmp_path, reply):
    row = chat(MAMMALS, content=reply)
    assert all(each == row for each in copies(tmp_path, [row], edits="option_order"))


def test_a_citation_follows_in_the_answer_alone(tmp_path):
    row = chat("Who?", "Source 1 says Ann.", "[1] Paris\n[2] Rome\nWhere?", content="See source 2.")
    row |= {"id": "doc1", "file": "doc17"}
    for each in copies(tmp_path, [row], edits="option_order"):
        assert (each["id"], each["messages"][:2]) == ("doc1", row["messages"][:2])
        assert each["messages"][-1]["content"] == "See source 1."
