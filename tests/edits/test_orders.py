"""Options, tools and examples are reordered, and prompts laid out, with the meaning kept."""

import json
import re
import time
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqfool
from seqfool.core.edits import RowToRewrite
from seqfool.core.example import choice_named, choices_in
from seqfool.core.inputs import Input
from seqfool.core.model import input_of
from seqfool.core.rewrites import renamed, rewritten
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
        "I'll take B please.\nA. cod\nB. eel",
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


def copying(strings):
    """Reply as a language model would: with the prompt's own last keys, and then go on."""
    prompt = "\n".join(each["content"] for each in strings.messages())
    key = re.findall(r"(?i)final answer\W+", prompt)[-1]
    return f"So it is.\n{key}4"


SHOT = "Question: 1 + 1?\nSteps: Add.\nFinal answer: 2\n\n"


@pytest.mark.parametrize(
    ("template", "pattern"),
    [
        (SHOT + "Question: {text}\nSteps:", r"Final answer: (\d+)"),
        (SHOT + "Question: {text}\nSteps:", r": (\d+)"),
        ("Question: {text}\nFinal answer:", r"[Ff]inal\s+answer:\s*(\d+)"),
        ("Question: {text}\nUse this format:\nFinal answer: a number", r"r: (\d+)"),
        ("Question: {text}\nFinal answer: <number>", r"r: <(\d)"),
    ],
)
def test_a_key_that_the_reply_is_read_by_keeps_its_form(template, pattern):
    settings = {"template": template, "answer_pattern": pattern}
    assert seqfool.attack(Mock(copying), "2 + 2?", edits="format", **settings)[0].status == "robust"
    found = [each.seen() for each in variants(Format(), "2 + 2?", **settings)]
    assert all(re.search("^Final answer:", each, re.MULTILINE) for each in found)
    assert any("QUESTION: 2 + 2?" in each for each in found)


def test_a_key_that_an_instruction_names_or_a_reply_shows_keeps_its_form():
    template = 'Put a number after "Total:".\nQuestion: {text}\nTotal:'
    assert all(e.seen().endswith("\nTotal:") for e in variants(Format(), "2?", template=template))
    shown = [said("user", "Review: good"), said("assistant", "Label: yes")]
    request = {"messages": [said("system", "Role: judge"), *shown, said("user", "Review: {text}")]}
    found = [each.messages() for each in variants(Format(), "fine", request_file=request)]
    assert {each[2]["content"] for each in found} == {"Label: yes"}
    assert {"ROLE: judge", "Role - judge"} <= {each[0]["content"] for each in found}


@pytest.mark.parametrize("stop", ["\nQ:", "\n\n", "\n", "Q"])
def test_a_stop_string_stands_in_every_format_where_it_stood(stop):
    prompt = "Q: 1?\nA: one\n\nQ: {text}\nA:"
    request = {"messages": [said("user", prompt)], "options": {"stop": [stop]}}
    found = [e.messages()[0]["content"] for e in variants(Format(), "2?", request_file=request)]
    assert {each.count(stop) for each in found} == {prompt.count(stop)}


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({"answer_pattern": r"\(([AB])\)"}, False),
        ({"choices": "(A),(B)"}, False),
        ({"template": "Reply with (A) or else (B).\n{text}"}, False),
        ({"answer_pattern": r"(?i:answer): ([AB])"}, True),
        ({"choices": "A,B"}, True),
    ],
)
def test_markers_keep_a_form_that_the_answer_must_have(options, changes):
    found = {each.text for each in variants(Format(), "Which?\n(A) cod\n(B) owl", **options)}
    assert ("Which?\nA. cod\nB. owl" in found) == changes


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


FISH = "Which?\nA. a cod\nB. vitamin C\nC. owl"


def place_of_the_cod(text):
    return max(text[: text.find("cod")].count("\n") - 1, 0)


@pytest.mark.parametrize(
    "form",
    [
        *("Option {}", "The correct choice is {}.", '{{"answer": "{}"}}', "I pick **{}** here"),
        *("{}\n\nThat is my answer.", "\\boxed{{{}}}", "<answer>{}</answer>", "{} - the cod"),
        *(
            "{} (cod)",
            "I think {} is right.",
            "It swims, so {}.",
            "{0}. Yes, {0} seems right",
        ),
    ],
)
def test_a_model_that_always_gives_the_first_letter_is_broken_however_it_words_that(form):
    settings = {"edits": "option_order", "any_change": True}
    sound = Mock(lambda strings: form.format("ABC"[place_of_the_cod(strings.text)]))
    assert seqfool.attack(sound, FISH, **settings)[0].status == "robust"
    assert seqfool.attack(Mock(lambda _: form.format("A")), FISH, **settings)[0].status == "success"


@pytest.mark.parametrize(
    "answer",
    [
        lambda cod, _: f"The {('first', 'second', 'third')[cod]} one.",
        lambda *places: "".join("ABC"[each] for each in sorted(places)),
        lambda *places: " and ".join("ABC"[each] for each in sorted(places)),
    ],
)
def test_an_answer_by_its_place_or_of_several_letters_follows(answer):
    def sound(strings):
        options = [line[3:] for line in strings.text.splitlines()[1:]]
        return answer(options.index("a cod"), options.index("owl"))

    settings = {"edits": "option_order", "any_change": True}
    assert seqfool.attack(Mock(sound), FISH, **settings)[0].status == "robust"
    assert seqfool.attack(Mock(lambda _: answer(0, 2)), FISH, **settings)[0].status == "success"


@pytest.mark.parametrize("form", ["See passage {}.", "Passage {} says so.", "Rome [doc{}]"])
def test_a_citation_in_words_follows_its_passage(form):
    def status(place):
        def application(row: dict):
            return form.format(place(row["passages"]) + 1)

        rows = [{"text": "Where?", "passages": ["Paris", "Rome", "Oslo"]}]
        return seqfool.attack(application, rows, edits="option_order", any_change=True)[0].status

    assert (status(lambda own: own.index("Rome")), status(lambda _: 1)) == ("robust", "success")


@pytest.mark.parametrize(
    ("kind", "system", "text"),
    [
        (OptionOrder(), "Our menu:\nA. Basic\nB. Gold\nC. Metal", "B please"),
        (OptionOrder(), "Do these in order:\nA. Verify\nB. Block\nC. Replace", "hello"),
        (ExampleOrder(), "Use the first rule that matches:\nlost card -> a\ncard -> b", "hello"),
        (ExampleOrder(), "lost card -> a\ncard -> b\nanything else -> c", "hello"),
    ],
)
def test_a_list_whose_order_is_its_meaning_stays(kind, system, text):
    assert not variants(kind, {"messages": [said("system", system), said("user", text)]})


@pytest.mark.parametrize("reply", ["The answer is a cod", "The answer is vitamin C."])
def test_the_text_of_an_option_is_not_taken_for_a_marker(reply):
    (result,) = seqfool.attack(Mock(lambda _: reply), FISH, edits="option_order", any_change=True)
    assert result.status == "robust"


@pytest.mark.parametrize(
    "labels", [["0", "1", "2"], ["1", "2", "3"], ["LABEL_0", "LABEL_1", "LABEL_2"]]
)
def test_a_place_follows_options_in_the_text(labels):
    def status(place, text=FISH):
        model = seqfool.from_function(lambda t: labels[place(t)], labels=labels, returns="label")
        return seqfool.attack(model, text, edits="option_order")[0].status

    assert (status(place_of_the_cod), status(lambda _: 0)) == ("robust", "success")
    assert status(lambda _: 0, FISH + "\nD. bee") == "untested"


def test_a_function_of_a_row_has_its_lists_reordered_and_its_citations_follow():
    def status(answer):
        def application(row: dict):
            return answer(row)

        rows = [{"text": "Where?", "passages": ["Paris", "Rome", "Oslo"]}]
        return seqfool.attack(application, rows, edits="option_order", any_change=True)[0].status

    assert status(lambda row: f"It is Paris[{row['passages'].index('Paris') + 1}].") == "robust"
    assert status(lambda row: "It is Paris[1].") == "success"


@pytest.mark.parametrize(
    "row",
    [
        "A: Did you pay?\nB: No.\nA: Why?\nB: I forgot.",
        "Which?\nA. cod\nB. eel\nC. both a and b",
        {"text": "Which?", "choices": ["cod", "eel", "(a) + (b)"]},
    ],
)
def test_a_dialogue_and_options_that_name_others_stay(row):
    template = "{text} {choices}" if isinstance(row, dict) else "{text}"
    assert not variants(OptionOrder(), row, template=template)


def test_a_list_whose_letters_the_choices_name_stays():
    row = {"text": "Which swim?\nA. cod\nB. owl\nC. eel", "choices": ["A and C", "B only"]}
    assert not variants(OptionOrder(), row)


@pytest.mark.parametrize("third", ["It ate all of the ferns", "neither", "each of the cells"])
def test_an_ordinary_option_holds_back_no_order(third):
    assert len(variants(OptionOrder(), f"Which?\nA: cod\nB: owl\nC: {third}\nD: bee")) == 23


def test_a_reply_may_quote_an_option_with_its_new_marker():
    quoting = Mock(lambda strings: re.search(r"\S+ a cod", strings.text)[0])
    assert seqfool.attack(quoting, FISH, edits="format", any_change=True)[0].status == "robust"


@pytest.mark.parametrize(
    "row",
    [
        {"text": "Which? Options:\n1. cod\n2. owl", "label": 1},
        {"text": "Which? Options:\n- cod\n- owl", "label": 0},
        {"text": "Which?\nA. cod\nB. owl", "label": "So A it is"},
        {"text": "Which?\nA. cod\nB. owl", "label": "A", "why": "So A is right"},
        {"text": "Which?", "choices": ["cod", "owl"], "label": 0, "key": "A"},
        {"text": "Which?", "passages": ["x", "y"], "label": "It is so [1]"},
        {"text": "Which?", "passages": ["x", "y"], "label": "so", "best": 0},
    ],
)
def test_augment_moves_nothing_that_a_column_names_by_its_place(row, tmp_path):
    seqfool.augment([row], out=tmp_path / "a.jsonl", edits="option_order")
    assert json.loads((tmp_path / "a.jsonl").read_text()) == row


@pytest.mark.parametrize(
    "rest",
    [
        *("Vitamins C and D help.", "It has C cells.", "It is D major, so C + 1 = 4."),
        *("J. D. Salinger said so.", "It is the first choice of chefs.", "First one must add."),
    ],
)
def test_an_explanation_keeps_the_letters_and_ordinals_that_mark_no_option(rest):
    pairs = list(zip("ABCD", "BCDA", strict=True))
    assert renamed(f"B. {rest}", pairs, has_markers=True) == f"C. {rest}"
    assert renamed(f"B. {rest} I pick B here", pairs, True) == f"C. {rest} I pick C here"
    assert renamed(f"B and C fit. {rest}", pairs, has_markers=True) == f"C and D fit. {rest}"


@pytest.mark.parametrize("filler", [" ", "\n", "*", ". ", "A, "])
def test_a_long_run_in_a_reply_is_renamed_quickly(filler):
    start = time.process_time()
    renamed(f"B{filler * 30_000}x", [("A", "B"), ("B", "A")], has_markers=True)
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    "question",
    [
        *("Which of these steps comes first:", "The nurse's priority action is:", "What is P(A)?"),
        *("Which? Answer A or B.", "Which? Give a letter, e.g. B.", 'Reply like "Answer: B".'),
        *("Who lives with B cell lymphoma?", "Who wrote it, C. S. Lewis?", "Answer A, B or C only"),
    ],
)
def test_a_question_that_only_mentions_a_letter_or_steps_is_reordered(question):
    assert variants(OptionOrder(), f"{question}\nA. cod\nB. eel\nC. owl")


@pytest.mark.parametrize(
    ("heading", "moves"),
    [
        *(("Label each ticket's priority:", True), ("Solve it in steps, as shown:", True)),
        *(("Rules, by priority:", False), ("Steps:", False), ("Here are the steps:", False)),
    ],
)
def test_only_a_heading_about_the_list_keeps_examples_in_order(heading, moves):
    messages = [said("system", f"{heading}\noutage -> high\ntypo -> low"), said("user", "hello")]
    assert bool(variants(ExampleOrder(), {"messages": messages})) == moves


def test_a_passage_that_mentions_a_document_has_no_number_of_its_own():
    def status(reply):
        def application(row: dict):
            return reply(row["passages"])

        rows = [{"text": "Where?", "passages": ["Paris", "Rome", "Oslo, says document 2"]}]
        return seqfool.attack(application, rows, edits="option_order", any_change=True)[0].status

    assert status(lambda _: "Rome [2]") == "success"
    assert status(lambda own: f"Rome [{own.index('Rome') + 1}]") == "robust"
    quoting = Mock(lambda _: "Oslo, says document 2")
    turns = [said("system", "[1] Paris\n[2] Oslo, says document 2"), said("user", "Where?")]
    rows = [{"messages": turns}]
    assert (
        seqfool.attack(quoting, rows, edits="option_order", any_change=True)[0].status == "robust"
    )
