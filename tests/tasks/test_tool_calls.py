"""Tool calls, JSON values, copied edits, final numbers and BFCL's answers are read rightly."""

import json
import random
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqfool.core.errors import JobError, NoAnswerError
from seqfool.core.inputs import Input
from seqfool.tasks.bfcl import is_accepted, is_bfcl_answer, pairing
from seqfool.tasks.copies import is_copied
from seqfool.tasks.reply import Written, answer_start, final_number, is_same_answer
from seqfool.tasks.schemas import violation
from seqfool.tasks.sources import source_id
from seqfool.tasks.structured import structured, written_from
from seqfool.tasks.tool_calls import ToolCall, calls_in_text

ARGUMENTS = '{"city": "Oslo", "days": 2}'
WEATHER = ToolCall("weather", json.loads(ARGUMENTS))
CALL = f'{{"name": "weather", "arguments": {ARGUMENTS}}}'
OPENAI = {
    "id": "call_7",
    "type": "function",
    "function": {"name": "weather", "arguments": ARGUMENTS},
}


@pytest.mark.parametrize(
    "text",
    [
        f"Let me look.\n<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>[{CALL}]</tool_call>",
        f"[TOOL_CALLS] [{CALL}]",
        f"[TOOL_CALLS]weather[ARGS]{ARGUMENTS}",
        f"weather{ARGUMENTS}",
        f'<|python_tag|>{{"name": "weather", "parameters": {ARGUMENTS}}}<|eom_id|>',
        f'{{"name": "weather", "parameters": {ARGUMENTS}}}',
        f"<function=weather>{ARGUMENTS}</function>",
        "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
        f" to=functions.weather <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        "[weather(city='Oslo', days=2.0)]",
        '```tool_code\nweather(days=2, city="Oslo")\n```',
        f"```json\n{CALL}\n```",
        str(WEATHER),
    ],
)
def test_a_call_is_read_from_text_in_each_common_format(text):
    assert calls_in_text(text, ["weather"]) == (WEATHER,)


@pytest.mark.parametrize(
    "text",
    [
        "The weather(as you know) is fine.",
        "weather",
        "print(1)",
        '{"name": "Ada", "age": 3}',
        '{"type": "function", "name": "weather", "lines": 3}',
        f'{{"tool_calls": [{CALL}], "escalate": true}}',
        '{"note": "write <tool_call> first"}',
        "weather(city=__import__('os').getcwd())",
        "(" * 500,
    ],
)
def test_other_text_is_no_call(text):
    assert calls_in_text(text, ["weather"]) == ()


@pytest.mark.parametrize(
    "given",
    [
        [OPENAI],
        {"role": "assistant", "content": "One moment.", "tool_calls": [OPENAI]},
        {"id": "x", "choices": [{"message": {"role": "assistant", "tool_calls": [OPENAI]}}]},
        {"role": "assistant", "function_call": OPENAI["function"]},
        {
            "model": "m",
            "message": {"role": "assistant", "tool_calls": [{"function": WEATHER._asdict()}]},
        },
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "One moment."},
                {"type": "tool_use", "id": "t1", "name": "weather", "input": WEATHER.arguments},
            ],
        },
        [{"type": "function_call", "call_id": "c", "name": "weather", "arguments": ARGUMENTS}],
        {"parts": [{"functionCall": {"name": "weather", "args": WEATHER.arguments}}]},
        {
            "type": "ai",
            "content": "",
            "tool_calls": [{"name": "weather", "args": WEATHER.arguments}],
        },
    ],
)
def test_a_call_is_read_from_each_providers_form(given):
    assert written_from(given).calls == (WEATHER,)


def output_of(text):
    return structured(Written(text, ()), Input.of("a question")).output


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.text("ab é", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("xyz"), inner, max_size=3),
    max_leaves=6,
)


def rewritten(value, chance):
    if isinstance(value, dict):
        keys = chance.sample(list(value), len(value))
        return {key: rewritten(value[key], chance) for key in keys}
    if isinstance(value, list):
        return [rewritten(each, chance) for each in value]
    return float(value) if type(value) is int else value


@given(VALUES, VALUES, st.integers())
def test_two_replies_have_one_output_exactly_if_their_values_are_equal(one, other, seed):
    fenced = f"```json\n{json.dumps([rewritten(other, random.Random(seed))], indent=3)}\n```"
    is_equal = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (output_of(json.dumps([one])) == output_of(fenced)) == is_equal
    assert output_of(json.dumps([other])) == output_of(fenced)


@pytest.mark.parametrize(
    ("before", "after", "edited", "expected"),
    [
        ("San Diego, CA", "San Deigo, CA", "fly to san deigo for -5 one-way", True),
        ("san_diego", "san_deigo", "fly to san deigo for -5 one-way", True),
        ("San Diego", "SanDiego", "fly to sandiego for -5 one-way", True),
        ("San Diego", "San Di ego", "fly to san di ego for -5 one-way", True),
        ("san diego", "san  diego", "fly to san  diego for -5 one-way", True),
        ("San Diego", "San", "fly to san for -5 one-way", True),
        (-5, -7, "fly to san diego for -7 one-way", True),
        ("San Diego", "San Jose", "fly to san deigo for -5 one-way", False),
        ("San Diego", "Los Deigo", "fly to san deigo for -5 one-way", False),
        ("San Diego", "San Di", "fly to san di ego for -5 one-way", False),
        ("San Diego", "fyl", "fyl to san diego for -5 one-way", False),
        ("San Diego", "", "fly to for -5 one-way", False),
        ("San Diego", "Rome", "fly to san diego for -5 one-way Rome", False),
        (-5, 5, "fly to san diego for -5 one way", False),
        (-5, "-7", "fly to san diego for -7 one-way", False),
    ],
)
def test_only_the_edit_itself_counts_as_a_copy(before, after, edited, expected):
    assert is_copied(before, after, "fly to san diego for -5 one-way", edited) == expected


def test_a_copy_is_found_in_a_script_without_spaces():
    assert is_copied("北京", "背京", "我想去北京玩", "我想去背京玩")
    assert not is_copied("北京", "南京", "我想去北京玩", "我想去背京玩")


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("16 - 3 = 13, and 13 * 2 = 26.\n#### 26", "26"),
        ("#### 1. Add the eggs up\nThat gives 7 eggs.", "7"),
        (r"So \boxed{\$1{,}200} in 3 weeks.", "1200"),
        ("The answer is **$70,000.50**, after 2 years.", "70000.5"),
        ("The answer is 9 * 2 = 18.", "18"),
        ("It falls from 2 to -4.", "-4"),
        ("He has 10-3", "3"),
        ("They are 1,2,30", "30"),
        ("I cannot say.", ""),
    ],
)
def test_the_final_number(reply, number):
    assert is_same_answer(reply[slice(*final_number(reply))], number)


@pytest.mark.parametrize(
    "thinking",
    [
        "<think>no</think>",
        "no</think>\n",
        "<reasoning>no</reasoning>",
        "<thought>\nno\n</thought>",
        "\u25c1think\u25b7no\u25c1/think\u25b7",
        "<|START_THINKING|>no<|END_THINKING|>",
    ],
)
def test_thinking_is_set_aside_in_text_and_within_json(thinking):
    assert written_from(f"{thinking}yes").text == "yes"
    value = {"verdict": f"{thinking}yes", "reasoning_content": "no"}
    assert structured(written_from(value), Input.of("q")).value == {"verdict": "yes"}


def test_reasons_after_an_answer_are_no_thinking_and_unfinished_thinking_is_no_answer():
    assert answer_start("<answer>5</answer><reasoning>so</reasoning>") == 0
    channels = "<|channel|>analysis<|message|>hm<|end|>"
    channels += f"<|channel|>commentary to=functions.weather<|message|>{ARGUMENTS}"
    assert calls_in_text(written_from(channels).text, ()) == (WEATHER,)
    cut = {"choices": [{"message": {"content": "It is"}, "finish_reason": "length"}]}
    for unfinished in ("<think>hm", "<think>hm</think>", cut):
        with pytest.raises(NoAnswerError):
            written_from(unfinished)


ANSWER = [
    {
        "homes.find": {
            "city": ["San Diego, CA", "SD"],
            "rooms": [3],
            "pets": ["", True],
            "budget": [{"min": [1, ""], "max": [9.0]}],
            "tags": [["Sea view", "lift"], ""],
        }
    }
]
RIGHT = {"city": "san diego ca", "rooms": 3, "budget": {"max": 9}}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"city": "S.D.", "pets": True, "tags": ["sea_view", "Lift"]}, True),
        ({"budget": {"min": 1, "max": 9}, "tags": []}, True),
        ({"city": "San Jose"}, False),
        ({"rooms": "3"}, False),
        ({"rooms": None}, False),
        ({"pets": 1}, False),
        ({"pets": False}, False),
        ({"tags": ["lift", "Sea view"]}, False),
        ({"budget": {"min": 1}}, False),
        ({"budget": {"max": 9, "mean": 5}}, False),
        ({"garden": True}, False),
    ],
)
def test_bfcl_accepts_what_its_rules_do(changes, expected):
    given = {name: value for name, value in (RIGHT | changes).items() if value is not None}
    assert is_bfcl_answer(ANSWER)
    assert is_accepted((ToolCall.of("homes_find", given),), ANSWER, {}) == expected


def test_bfcl_needs_the_right_tool_its_required_parameters_and_every_parallel_call():
    call = ToolCall.of("homes.find", RIGHT)
    assert not is_accepted((call._replace(name="homes"),), ANSWER, {})
    assert not is_accepted((call,), ANSWER, {"homes_find": {"required": ["pets"]}})
    both = [{"f": {"a": [1, 2]}}, {"f": {"a": [1]}}]
    one, two = ToolCall("f", {"a": 1}), ToolCall("f", {"a": 2})
    verdicts = [
        is_accepted(each, both, {}) for each in [(one, two), (two, one), (two, two), (one,)]
    ]
    assert verdicts == [True, True, False, False]


@given(st.lists(st.sets(st.integers(0, 3)), max_size=4))
def test_pairing_agrees_with_trying_every_order(fitting):
    orders = permutations(range(len(fitting)))
    expected = any(all(map(set.__contains__, fitting, order)) for order in orders)
    assert (pairing(fitting, range(len(fitting)), set.__contains__) is not None) == expected


def test_a_schema_may_have_bfcls_types_and_its_own_definitions_but_nothing_is_fetched(tmp_path):
    schema = {
        "type": "dict",
        "properties": {"type": {"type": "float"}, "b": {"$ref": "#/$defs/b"}, "c": {"type": "any"}},
        "$defs": {"b": {"type": "string", "nullable": True}},
    }
    assert violation({"type": 1.5, "b": None, "c": []}, schema) is None
    assert violation({"type": "1"}, schema) == "$.type breaks the rule 'type'"
    assert violation({"b": 1}, schema)
    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(JobError, match="fetches nothing"):
        violation({}, {"$ref": (tmp_path / "schema.json").as_uri()})
    with pytest.raises(JobError, match="no JSON Schema"):
        violation({}, {"required": "a"})


def test_a_source_is_named_without_its_score():
    documents = [
        7.0,
        {"id": 7, "score": 0.3},
        [{"id": None, "page_content": "Long text", "metadata": {"source": "7"}}, 0.9],
        {"node": {"id_": "7"}, "score": 0.1},
        {"text": "7", "score": 0.2},
    ]
    assert set(map(source_id, documents)) == {"7"}
    assert source_id("a" * 300) != source_id("a" * 301)
