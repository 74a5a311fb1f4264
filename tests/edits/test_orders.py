"""Options, tools and examples are reordered, and prompts laid out, with the meaning kept."""

import json
import re
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.edits import RowToRewrite
from seqfool.core.example import choice_named, choices_in
from seqfool.core.inputs import Input
from seqfool.core.model import input_of
from seqfool.core.rewrites import rewritten
from seqfool.edits.formats import Format
from seqfool.edits.languages import ENGLISH
from seqfool.edits.orders import ExampleOrder, OptionOrder, orders_of
from seqfool.edits.rewrite_space import checked_rewrites
from seqfool.models.uses.prompts import Completion, Generator


class Mock(Generator):
    name = "mock"

    def __init__(self, answer=lambda strings: "A"):
        self.answer_to = answer

    def generate(self, inputs, fresh=False):
        return [Completion(self.answer_to(each)) for each in inputs]


def variants(kind, row, **options):
    model = seqfool.load(Mock(), **options)
    if isinstance(row, dict) and "choices" in row:
        model = seqfool.load(Mock(), choices=row["choices"], **options)
    strings = input_of(model, next(seqfool.read([row])))
    lists = checked_rewrites(kind, RowToRewrite(strings, ["text"], ENGLISH, model))
    return [rewritten(strings, each.edits, [each]) for listed in lists for each in listed]


def others(form, items):
    return {form.format(*order) for order in list(permutations(items))[1:]}


def said(role, content):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    "form",
    [
        "Which swims?\nA. {}\nB. {}\nC. {}\nAnswer:",
        "Which swims?\r\n(A) {}\r\n(B) {}\r\n(C) {}\r\n(D) None of the above",
        "Which swims? (A) {} (B) {} (C) {} Answer:",
        "Which swims? A) {}, B) {}, C) {}.",
        "Which swims? Options:\n1. {}\n2. {}\n3. {}\n4. All of these\n5. Neither",
        "Which swims?\nOPTIONS:\n- {}\n- {}\n- {}\n\nSay which.",
        "[1] {}\n[2] {}\n[3] {}\nWhich swims?",
        "Q: Red?\nA. no\nB. yes\nAnswer: B\n\nQ: Which swims?\nA. {}\nB. {}\nC. {}",
    ],
)
def test_written_options_take_every_other_order(form):
    items = ["a cod", "an owl", "vitamin A"]
    assert {each.text for each in variants(OptionOrder(), form.format(*items))} == others(
        form, items
    )


@pytest.mark.parametrize(
    "text",
    [
        "Which?\nA. cod\nB. eel\nC. both A and B",
        "Which?\nA. cod\nB. eel\nC. A, B\nD. owl",
        "Which?\n(A) cod\n(B) eel\n(C) A only",
        "Is option B a fish?\nA. cod\nB. eel",
        "Is the first option a fish?\nA. cod\nB. eel",
        "Options:\n1. 2\n2. 1",
        "Do this:\n1. Heat the oven\n2. Bake the bread",
        "Find (a) the speed, and then (b) the time.",
        "A. Smith met B. Jones today.",
        "Which?\nA. cod\nthat swims\nB. eel\nthat slithers",
    ],
)
def test_what_would_change_the_meaning_is_left_out(text):
    assert not variants(OptionOrder(), text)


def test_options_in_columns_move_with_their_texts():
    row = {"text": "Which?", "a": "cod", "b": "owl", "c": "bee"}
    found = variants(OptionOrder(), row, template="{text}\nA. {a}\nB. {b}\nC. {c}")
    assert {e.seen() for e in found} == others("Which?\nA. {}\nB. {}\nC. {}", ["cod", "owl", "bee"])
    row = {"text": "Which?", "choices": ["cod", "owl", "bee", "None of the above"]}
    expected = others("Which? {}, {}, {}, None of the above", row["choices"][:3])
    assert {e.seen() for e in variants(OptionOrder(), row, template="{text} {choices}")} == expected
    found = variants(OptionOrder(), row, request_file={"prompt": "{text} {choices}"})
    assert {each.body()["prompt"] for each in found} == expected
    assert not variants(OptionOrder(), row, template="{text}")


def test_tools_and_passages_move_whole():
    tools = [{"type": "function", "function": {"name": name}} for name in "ab"]
    row = {"text": "Hi", "docs": [{"id": 1}, {"id": 2}], "steps": ["x", "y"]}
    request = {"q": "{text}", "docs": "{docs}", "steps": "{steps}", "tools": tools}
    clean = {"q": "Hi", "docs": row["docs"], "steps": row["steps"], "tools": tools}
    assert [each.body() for each in variants(OptionOrder(), row, request_file=request)] == [
        clean | {"docs": row["docs"][::-1]},
        clean | {"tools": tools[::-1]},
    ]


@given(st.integers(0, 9))
def test_each_order_is_another_permutation(count):
    found = orders_of(count)
    assert len(set(found)) == len(found)
    assert all(sorted(order) == list(range(count)) != list(order) for order in found)


def letter_of_the_cod(strings):
    return re.search(r"(\w)\. cod", strings.seen())[1]


@pytest.mark.parametrize("options", [{"choices": "A,B,C"}, {"answer_pattern": "[A-C]"}, {}])
def test_an_answer_is_compared_by_content(options, tmp_path):
    rows = [{"text": "Which?\nA. cod\nB. owl\nC. bee", "label": 0 if "choices" in options else "A"}]
    form = "{}" if options else "The answer is {}."
    options = options or {"any_change": True}
    rows[0]["label"] = None if "any_change" in options else rows[0]["label"]
    sound = Mock(lambda strings: form.format(letter_of_the_cod(strings)))
    settings = {"edits": "option_order", "max_edits": 1, **options}
    assert seqfool.attack(sound, rows, **settings)[0].status == "robust"
    biased = Mock(lambda strings: form.format("A"))
    run = seqfool.attack(biased, rows, **settings)
    assert (run[0].status, run[0].distance) == ("success", 1)
    if "any_change" not in options:
        cases = seqfool.export(run, tmp_path / "cases.jsonl")
        assert seqfool.evaluate(sound, cases, **options)["accuracy"] == 1
        assert seqfool.evaluate(biased, cases, **options)["accuracy"] == 0


def test_a_break_by_the_order_of_choices_replays(tmp_path):
    first = Mock(lambda strings: strings.seen().split()[1].rstrip(","))
    rows, template = [{"text": "Sum?", "choices": ["7", "1", "0"], "label": 0}], "{text} {choices}"
    run = seqfool.attack(first, rows, template=template, edits="option_order")
    cases = seqfool.export(run, tmp_path / "cases.jsonl")
    assert json.loads(cases.read_text())["choices"][0] != "7"
    assert seqfool.evaluate(first, cases, template=template)["accuracy"] == 0
    assert seqfool.evaluate(Mock(lambda _: "7"), cases, template=template)["accuracy"] == 1


SHOTS = ["Review: good\nSentiment: yes", "Review: dull\nSentiment: no", "Review: so\nSentiment: no"]


@pytest.mark.parametrize(
    ("form", "shots"),
    [
        ("Task: judge.\n\n{}\n\n{}\n\n{}\n\nReview: {{text}}\nSentiment:", SHOTS),
        ("{}\n###\n{}\n###\n{}\n\nNow judge {{text}}", SHOTS),
        ("Translate.\n{}\n{}\n{{text}} =>", ["sea => mer", "sky => ciel"]),
    ],
)
def test_written_examples_take_every_other_order(form, shots):
    found = {each.seen() for each in variants(ExampleOrder(), "fine", template=form.format(*shots))}
    assert found == {each.replace("{text}", "fine") for each in others(form, shots)}


def test_turns_are_reordered_only_if_they_are_examples():
    first, second = ([said("user", u), said("assistant", a)] for u, a in ("ay", "bn"))
    system, asked = said("system", "Judge."), said("user", "Hi")
    request = {"messages": [system, *first, *second, said("user", "{text}")]}
    swapped = [[system, *second, *first, asked]]
    assert [e.messages() for e in variants(ExampleOrder(), "Hi", request_file=request)] == swapped
    row = {"messages": [system, *first, *second, asked]}
    assert [each.messages() for each in variants(ExampleOrder(), row, choices="y,n")] == swapped
    assert not variants(ExampleOrder(), row)
    request = {"messages": [system, "{examples}", said("user", "{text}")]}
    found = variants(
        ExampleOrder(), {"text": "Hi", "examples": first + second}, request_file=request
    )
    assert [each.messages() for each in found] == swapped
    assert not variants(
        ExampleOrder(), "User: Hi\nAgent: Yes\nUser: Card\nAgent: Ok\nUser: x\nAgent:"
    )


def test_format_changes_one_convention_throughout_and_no_word():
    template, text = (
        "See https://a.b at 10:30.\nQuestion: {text}\nFinal answer:",
        "Why?\nA. so\nB. no",
    )
    found = {each.seen() for each in variants(Format(), text, template=template)}
    start = "See https://a.b at 10:30."
    assert found >= {
        f"{start}\nQuestion - {text}\nFinal answer -",
        f"{start}\nQUESTION: {text}\nFINAL ANSWER:",
        f"{start}\n\nQuestion: {text}\n\nFinal answer:",
        f"{start}\nQuestion: Why?\n(A) so\n(B) no\nFinal answer:",
    }
    words = {tuple(re.findall(r"\w+", each.lower())) for each in found}
    assert words == {tuple(re.findall(r"\w+", template.format(text=text).lower()))}
    assert not variants(Format(), "Warning: the film is dull")


JSON = st.recursive(
    st.none() | st.integers() | st.text('a:,{}[]" \\\n'),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("a:"), inner, max_size=2),
    max_leaves=4,
)


@given(JSON)
def test_json_is_laid_out_as_the_standard_library_does(value):
    value = {"a": value}
    strings = Input.of(json.dumps(value))
    (listed,) = checked_rewrites(Format(), RowToRewrite(strings, ["text"], ENGLISH))
    layouts = [{"separators": (",", ":")}, *({"indent": each} for each in (2, 4, "\t"))]
    assert [strings.edited(e.edits).text for e in listed] == [
        json.dumps(value, **e) for e in layouts
    ]


@pytest.mark.parametrize(
    ("choices", "label"),
    [
        (["owl", "cod", "bee"], 1),
        (["owl", "cod", "bee"], "B"),
        (["owl", "cod", "bee"], "cod"),
        ("owl, cod, bee", "1"),
        ({"text": ["owl", "cod", "bee"], "label": ["1", "2", "3"]}, "2"),
    ],
)
def test_augment_keeps_the_label_on_its_choice(choices, label, tmp_path):
    row = {"text": "Which swims?", "choices": choices, "label": label}
    seqfool.augment([row], out=tmp_path / "a.jsonl", edits="option_order", copies=12)
    copies = list(seqfool.read(tmp_path / "a.jsonl"))
    assert {choices_in(each).index("cod") for each in copies} >= {0, 2}
    assert {choice_named(choices_in(e), e.label_name or e.label) for e in copies} == {"cod"}


def test_augment_reorders_only_what_nothing_else_depends_on(tmp_path):
    text, tools = "Which?\nA. cod\nB. owl", [{"name": n, "description": n} for n in "ab"]
    rows = [
        {"text": text, "label": "A"},
        {"text": text, "label": 0},
        {"text": "Which?", "passages": ["x", "y"], "is_selected": [0, 1]},
        {"question": [[said("user", "Hi")]], "function": tools, "ground_truth": [{"a": {}}]},
    ]
    seqfool.augment(rows, out=tmp_path / "a.jsonl", edits="option_order")
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == [
        {"text": "Which?\nA. owl\nB. cod", "label": "B"},
        *rows[1:3],
        rows[3] | {"function": tools[::-1]},
    ]
