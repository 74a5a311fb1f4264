"""A template holds the text, and no edit touches it unless `field` says so."""

import json
import string

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.example import Example
from seqfool.core.inputs import Input, Prompt

TEMPLATE = "Is it good? {text} Ask {who}."
ROW = {"text": "a good film", "who": "good old Ann"}


def echo(text):
    return text


def three_goods(text):
    return "yes" if text.count("good") == 3 else "no"


def seen(template, row):
    (prediction,) = seqfool.predict(echo, [row], template=template, returns="text")
    return prediction.error or prediction.output


@pytest.mark.parametrize(
    ("template", "row", "expected"),
    [
        ("{who}: {text} {text}", {"text": "{who}", "who": "{text}"}, "{text}: {who} {who}"),
        ('{"a": {"b": 1}} {text}', {"text": "x"}, '{"a": {"b": 1}} x'),
        ("{{who}} {text}", {"text": "x"}, "{who} x"),
        ("{text.__class__} {text}", {"text": "x"}, "no such value"),
        ("{sentence} ({tags})", {"sentence": "x", "tags": [1, "b"]}, "x (1, b)"),
        ("{hypothesis}, so {premise}", {"premise": "x", "hypothesis": "y"}, "y, so x"),
        ("{text} {pair}", {"text": "x"}, "has none"),
        ("{text}", {"text": "x", "pair": "y"}, "Put {pair} in the template"),
    ],
)
def test_a_template_is_filled_once(template, row, expected):
    assert expected in seen(template, row)


def test_a_template_without_the_text_is_refused():
    with pytest.raises(seqfool.InputError, match="no edit would reach the model"):
        seqfool.attack(three_goods, [ROW, ROW], template="Ask {who}.")


def test_a_column_that_is_the_text_follows_the_edits():
    rows = [{"review": "good good good"}]
    (result,) = seqfool.attack(three_goods, rows, template="Say: {review}", method="exhaustive")
    assert result.status == "success"


@pytest.mark.parametrize("field", [None, "who", "template"])
def test_only_the_chosen_field_is_edited(field, tmp_path):
    asked = set()

    def model(text):
        asked.add(text)
        return "yes"

    loaded = seqfool.load(model, template=TEMPLATE, returns="label")
    asked.clear()
    seqfool.attack(loaded, [ROW], field=field, method="exhaustive", edits="delete")
    parts = ROW | {"template": TEMPLATE}
    name = field or "text"
    places = range(len(parts[name]))
    if field == "template":
        places = [*range(11), *range(19, 22)]  # Not a placeholder, nor the character beside one.
    edited = [parts | {name: parts[name][:at] + parts[name][at + 1 :]} for at in places]
    assert asked == {each["template"].format(**each) for each in [parts, *edited]}


@pytest.mark.parametrize("field", ["who", "template"])
@pytest.mark.parametrize("defence", [None, "unicode"])
def test_an_edit_of_another_field_is_recorded_resumed_and_replayed(field, defence, tmp_path, cli):
    options = {"template": TEMPLATE, "field": field, "defence": defence, "out": tmp_path / "run"}
    (result,) = seqfool.attack(three_goods, [ROW], **options)
    assert (result.adversarial, {edit.field for edit in result.edits}) == (ROW["text"], {field})
    edited = toys.applied(result.columns[field], result.edits, field)
    assert result.adversarial_columns == {field: edited}
    assert edited.count("good") == 0
    assert list(seqfool.attack(three_goods, [ROW], **options)) == [result]
    assert seqfool.transfer(tmp_path / "run", three_goods)[0]["transferred"] == 1
    assert "old Ann" in (tmp_path / "run/report.html").read_text()


def test_gradients_find_the_best_typo_in_an_instruction():
    model = seqfool.load(toys.bag(), template="{text} or {text}, ok")
    options = {"field": "template", "max_edits": 1, "edits": "substitute"}
    (proof,) = seqfool.attack(model, "o", method="exhaustive", **options)
    (found,) = seqfool.attack(model, "o", method="hotflip", max_queries=1, **options)
    assert found.status == proof.status == "success"


@given(
    pieces=st.lists(st.sampled_from(["{text}", "{a}", "{{", "}}", "b", "cd ", "\n"]), max_size=8),
    text=st.text(string.digits, min_size=1, max_size=4),
)
def test_each_character_of_a_field_is_where_its_offset_says(pieces, text):
    written = "".join(["{{", *pieces, "{text}"])
    example = Example(0, text, columns={"a": "AAA"})
    strings = Input.of(text).within(Prompt(written, "<", ">").filled(example, "so ", {}))
    for opened in (strings, strings.opened("template")):
        assert opened.seen() == f"<so {written.format(text=text, a='AAA')}>"
        for name, value in opened.fields.items():
            held = {at for start, end in opened.placeholders(name) for at in range(start, end)}
            for at in set(range(len(value))) - held:
                assert opened.seen()[opened.offset(name, at)] == value[at]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"template": "Ask {who}: {text}"}, "another --template"),
        ({"inputs": [ROW | {"who": "Bob"}]}, "another input"),
    ],
)
def test_a_run_resumes_only_with_the_same_template_and_columns(change, cause, tmp_path):
    first = {"inputs": [ROW], "template": TEMPLATE, "out": tmp_path, "figures": False}
    seqfool.attack(three_goods, **first)
    with pytest.raises(seqfool.InputError, match=cause):
        seqfool.attack(three_goods, **first | change)


def test_a_template_comes_from_a_file_and_again_from_the_run(cli, tmp_path):
    (tmp_path / "prompt.txt").write_bytes("\ufeffgood\r\n{text}\r\n".encode())
    command = ["attack", "toys:count_good", "a film", "--no-figures"]
    assert not cli(*command, "--template-file", tmp_path / "prompt.txt", "--out", tmp_path).status
    loading = json.loads((tmp_path / "run.json").read_text())["loading"]
    assert loading == {"template": "good\n{text}"}
    assert cli(*command, "--config", tmp_path, "--json").records[0]["output"] == "1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": "whom", "template": TEMPLATE}, "one of: text, who, template"),
        ({"field": "template"}, "no template to edit"),
        ({"choices": "a"}, "two or more"),
        ({"threshold": 0.3}, "multi-label"),
        ({"top_k": 3}, "retrieval"),
        ({"system": "Be brief."}, "chat template"),
        ({"template": "{text}", "template_file": "a.txt"}, "Give one"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(options, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.attack(toys.count_good, ROW, **options)


def test_a_column_that_only_later_rows_have_is_part_of_the_input(tmp_path):
    def attack(topic):
        rows = [{"text": "good"}, {"text": "so good", "topic": topic}]
        options = {"template": "{topic} {text}", "out": tmp_path, "figures": False}
        return seqfool.attack(toys.count_good, rows, **options)

    assert attack("films")[1].status == "success"
    with pytest.raises(seqfool.InputError, match="another input"):
        attack("books")
