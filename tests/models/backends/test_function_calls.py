"""How a function is called: its argument, `async`, concurrency, the cap and retries."""

import asyncio
import functools
import threading
from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TypedDict

import pytest

import seqfool

SWEEP = {"method": "exhaustive", "edits": "delete", "any_change": True}
ROWS = [{"question": "good film", "tier": "gold", "label": "yes"}]


class Message(TypedDict):
    role: str
    content: str


def verdict(text):
    return "yes" if "good" in text.split() else "no"


def by_name(text):
    return verdict(text)


def by_annotation(messages: str):
    return verdict(messages)


def by_use(items):
    return verdict(items.lower())


def list_by_name(texts):
    return list(map(verdict, texts))


def list_by_annotation(text: Sequence[str]):
    return list(map(verdict, text))


def list_by_use(x):
    return [verdict(each) for each in x]


def text_messages(messages):
    return [verdict(each) for each in messages]


def text_row(row):
    return "yes" if "good " in row else "no"


def chat_by_use(messages):
    return verdict(messages[-1]["content"])


def chat_by_annotation(x: list[Message]):
    return chat_by_use(x)


def row_by_use(x):
    return verdict(x["question"]) if x["tier"] == "gold" else "unknown"


def row_by_annotation(x: dict):
    return row_by_use(x)


def rows_by_annotation(rows: list[dict]):
    return list(map(row_by_use, rows))


async def streamed(history):
    for letter in chat_by_use(history):
        yield letter


def watched(function, seen):
    @functools.wraps(function)
    def watching(argument):
        is_a_list = isinstance(argument, list)
        seen.add((type(argument), type(argument[0])) if is_a_list else type(argument))
        return function(argument)

    return watching


@pytest.mark.parametrize("returns", [None, "label"])
@pytest.mark.parametrize(
    ("function", "kind"),
    [
        *((each, str) for each in (by_name, by_annotation, by_use, text_row, lambda t: verdict(t))),  # noqa: PLW0108
        *((e, (list, str)) for e in (list_by_name, list_by_annotation, list_by_use, text_messages)),
        *((each, (list, dict)) for each in (chat_by_use, chat_by_annotation, rows_by_annotation)),
        (streamed, (list, dict)),
        (row_by_use, dict),
        (row_by_annotation, dict),
    ],
)
def test_a_function_gets_only_the_type_that_it_takes(function, kind, returns, tmp_path):
    seen = set()
    options = {"returns": returns, "out": tmp_path, "figures": False, "position": 0}
    (result,) = seqfool.attack(watched(function, seen), ROWS, **options, **SWEEP)
    assert (result.output, result.adversarial_output, seen) == ("yes", "no", {kind})


def test_the_code_overrules_a_misleading_name():
    for function in (lambda text: list(map(verdict, text)), lambda words: verdict(words)):  # noqa: PLW0108
        assert [each.output for each in seqfool.predict(function, ["good", "a"])] == ["yes", "no"]


def test_what_cannot_be_told_is_asked_for_and_never_tried():
    calls = []

    def assistant(messages):
        calls.append(messages)
        return "Hello"

    with pytest.raises(seqfool.InputError, match="--takes messages"):
        seqfool.predict(assistant, "Hi")
    assert not calls
    seqfool.predict(assistant, "Hi", takes="messages")
    assert calls == [[{"role": "user", "content": "Hi"}]]


def test_a_function_gets_the_edited_row_or_history_but_not_the_right_answer():
    rows, chats = [], []
    seqfool.attack(lambda row: rows.append(row) or "yes", ROWS, takes="row", position=0, **SWEEP)
    assert {tuple(sorted(each.items())) for each in rows} == {
        (("question", text), ("text", text), ("tier", "gold")) for text in ("good film", "ood film")
    }

    def forgetful(messages):
        chats.append(tuple(each["content"] for each in messages))
        messages.clear()
        return "yes"

    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "ab")]
    row = {"messages": [{"role": role, "content": text} for role, text in turns]}
    assert seqfool.attack(forgetful, [row], **SWEEP)[0].status == "robust"
    assert set(chats) == {("Hi", "Hello", text) for text in ("ab", "a", "b")}


def test_an_async_function_runs_in_one_loop_side_by_side_even_inside_another():
    loops, active = set(), Counter()

    async def answer(text):
        loops.add(asyncio.get_running_loop())
        active["now"] += 1
        active["most"] = max(active["most"], active["now"])
        async with asyncio.timeout(20):
            while text.startswith("row") and active["most"] < 3:
                await asyncio.sleep(0.001)
        active["now"] -= 1
        return verdict(text)

    async def notebook():
        rows = [{"text": f"row {number} good", "label": "yes"} for number in range(9)]
        return seqfool.evaluate(answer, rows, concurrency=3)["accuracy"]

    assert (asyncio.run(notebook()), active["most"]) == (1, 3)
    assert (seqfool.attack(answer, "good")[0].status, len(loops)) == ("success", 1)


def test_a_plain_function_stays_in_the_callers_thread_unless_asked():
    threads, together = set(), threading.Barrier(2, timeout=20)

    def answer(messages: list[dict]):
        threads.add(threading.current_thread())
        return together.wait() * 0 or "yes" if len(threads) > 1 else "yes"

    rows = [{"text": text, "reference": "yes"} for text in "ab"]
    seqfool.evaluate(answer, rows, returns="text")
    assert threads == {threading.current_thread()}
    assert seqfool.evaluate(answer, rows, concurrency=2)["errors"] == 0
    assert len(threads) == 3


class RateLimitError(Exception):
    response = SimpleNamespace(status_code=429, headers={"retry-after": "0"})


@pytest.mark.parametrize("options", [{}, {"max_requests": 500}])
@pytest.mark.parametrize("error", [RateLimitError(), TimeoutError()])
def test_a_busy_service_is_asked_again_and_is_never_a_break(options, error):
    tries = Counter()

    def busy(text):
        tries[text] += 1
        if text in ("b", "c") and (text == "c" or tries[text] < 4):
            raise error
        return "yes"

    recovers, fails = seqfool.attack(busy, ["ab", "cd"], returns="label", **options, **SWEEP)
    assert (recovers.status, fails.status, tries["c"]) == ("robust", "error", 6)


def test_the_cap_counts_every_call_and_resuming_repeats_no_edit(tmp_path):
    calls = []

    async def answer(row):
        calls.append(row["text"])
        return ("fine", ["faq-1"]) if "z" in row["text"] else ("unknown", [])

    text = "abcdefghijklmnopqrstuvwxyz"
    with pytest.raises(seqfool.InputError, match="cap of 9 requests"):
        seqfool.attack(answer, [text], max_requests=9, out=tmp_path, **SWEEP)
    assert len(calls) == 9
    run = seqfool.attack(answer, [text], out=tmp_path, figures=False, **SWEEP)
    assert (run[0].adversarial, run.summary["usage"]["requests"]) == (text[:-1], len(calls))
    assert {each for each, count in Counter(calls).items() if count > 1} == {text, text[:-1]}


def test_an_async_function_that_exits_leaves_the_loop_running():
    async def leaves(messages):
        if messages[-1]["content"] == "bye":
            raise SystemExit(0)
        return "Hello"

    gone, greeted = seqfool.predict(leaves, ["bye", "hi"])
    assert ("sys.exit" in gone.error, greeted.output) == (True, "Hello")
