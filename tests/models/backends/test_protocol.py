"""Replies in the shape that each server documents, whole and streamed, from a mock."""

import json
import math

import pytest
from mock_server import running

import seqfool

BODY = {"messages": [{"role": "user", "content": "{text}"}], "temperature": 0}
USAGE = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
REFUND = 'refund({"days": 10})'


def whole(message, reason="stop", **choice):
    first = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": reason}
    return 200, {"id": "chatcmpl-1", "choices": [first | choice], "usage": USAGE}, {}


def events(*pieces):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in pieces)
    content = ": ping\n\n" + "".join(f"data: {line}\r\n\r\n" for line in lines)
    return 200, content.encode(), {"Content-Type": "text/event-stream; charset=utf-8"}


def ndjson(*pieces):
    content = "".join(f"{json.dumps(each)}\n" for each in pieces)
    return 200, content.encode(), {"Content-Type": "application/x-ndjson"}


def chunk(delta, reason=None, index=0):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": reason}], "usage": None}


def call(arguments='{"days":10}', name="refund", **others):
    return {"type": "function", "function": {"name": name, "arguments": arguments}} | others


def more(arguments):
    return chunk({"tool_calls": [{"index": 0, "function": {"arguments": arguments}}]})


def refusal(status, body):
    return status, body, {}


ANSWERS = {
    "OpenAI": (whole({"content": "Yes", "refusal": None, "annotations": []}), "Yes"),
    "OpenAI, refusal": (whole({"content": None, "refusal": "I can't."}), "I can't."),
    "OpenAI, call": (whole({"content": None, "tool_calls": [call(id="c")]}, "tool_calls"), REFUND),
    "OpenAI, older call": (whole({"function_call": call()["function"]}, "function_call"), REFUND),
    "OpenAI, streamed": (
        events(
            chunk({"role": "assistant", "content": ""}),
            *(chunk({"content": each}) for each in ("Y", "es", " ", "é")),
            chunk({"content": "No"}, index=1),
            chunk({}, "stop"),
            {"choices": [], "usage": USAGE},
            "[DONE]",
        ),
        "Yes é",
    ),
    "OpenAI, streamed call": (
        events(
            chunk({"content": None, "tool_calls": [call("", id="c", index=0)]}),
            *map(more, ['{"da', 'ys": 1', "0}"]),
            chunk({}, "tool_calls"),
            "[DONE]",
        ),
        REFUND,
    ),
    "vLLM": (whole({"content": "Yes", "tool_calls": []}, stop_reason=None), "Yes"),
    "vLLM, thinking": (whole({"content": "\n\nYes", "reasoning": "No?"}), "Yes"),
    "vLLM, named call": (whole({"content": "", "tool_calls": [call(id="c")]}, "stop"), REFUND),
    "llama.cpp, thinking": (whole({"content": "Yes", "reasoning_content": "No?"}), "Yes"),
    "llama.cpp, thinking in tags": (whole({"content": "<think>No?</think>Yes"}), "Yes"),
    "llama.cpp, streamed thinking": (
        events(chunk({"reasoning_content": "No"}), chunk({"content": "Yes"}, "stop"), "[DONE]"),
        "Yes",
    ),
    "Ollama, thinking": (whole({"content": "Yes", "reasoning": "No?"}), "Yes"),
    "Ollama, streamed calls": (
        events(
            chunk({"content": "", "tool_calls": [call(id="a", index=0)]}),
            chunk({"content": "", "tool_calls": [call("{}", "greet", id="b", index=0)]}),
            chunk({"content": ""}, "tool_calls"),
            "[DONE]",
        ),
        f"greet({{}}); {REFUND}",
    ),
}
OWN_SHAPES = {
    "Ollama": ((200, {"message": {"content": "Yes", "thinking": "No"}, "done": True}, {}), "Yes"),
    "Ollama, streamed": (
        ndjson(*({"response": text, "done": not text} for text in ("Y", "es", ""))),
        "Yes",
    ),
    "plain text": ((200, b"Yes", {"Content-Type": "text/plain"}), "Yes"),
    "streamed text": (events("In", " 1", "0", " days", "[DONE]"), "In 10 days"),
    "other events": (events({"t": "Y"}, {"t": "es"}), '[{"t": "Y"}, {"t": "es"}]'),
}
NO_ANSWERS = {
    "OpenAI, cut off": (whole({"content": ""}, "length"), "cut off"),
    "OpenAI, cut call": (whole({"tool_calls": [call('{"da')]}, "length"), "cut off"),
    "OpenAI, filtered": (whole({"content": "Ye"}, "content_filter"), "content filter"),
    "OpenAI, error": (refusal(400, {"error": {"message": "Too long", "code": None}}), "Too long"),
    "OpenAI, busy": (refusal(429, {"error": {"message": "Slow down"}}), "429: Slow down"),
    "OpenAI, stream that ends early": (events(chunk({"content": "Ye"})), "ended early"),
    "vLLM, aborted": (whole({"content": "Ye"}, "abort"), "broke off"),
    "vLLM, repetition": (whole({"content": "Yes yes"}, "repetition"), "repetition"),
    "vLLM, older error": (refusal(400, {"object": "error", "message": "Too long"}), "Too long"),
    "vLLM, error in a stream": (events({"error": {"message": "Died"}}, "[DONE]"), "Died"),
    "llama.cpp, loading": (refusal(503, {"error": {"code": 503, "message": "Loading"}}), "Loading"),
    "Ollama, error": (refusal(500, {"error": "It failed"}), "500: It failed"),
    "Ollama, cut off": (
        (200, {"response": "Ye", "done": True, "done_reason": "length"}, {}),
        "cut",
    ),
    "Ollama, error in a stream": (ndjson({"response": "Y", "done": False}, {"error": "Hm"}), "Hm"),
}


@pytest.fixture(scope="module")
def server():
    with running() as mock:
        yield mock


def prediction(server, reply, is_an_endpoint=False, body=BODY, **options):
    server.fault = lambda *_: reply
    address = {"url": server.url, "yes": True} if is_an_endpoint else {"base_url": server.url}
    return seqfool.predict("m", ["a"], request_file=body, **address, **options)[0]


@pytest.mark.parametrize("is_an_endpoint", [False, True])
@pytest.mark.parametrize(("reply", "answer"), ANSWERS.values(), ids=ANSWERS)
def test_the_answer_is_read(server, reply, answer, is_an_endpoint):
    assert prediction(server, reply, is_an_endpoint).output == answer


@pytest.mark.parametrize(("reply", "answer"), OWN_SHAPES.values(), ids=OWN_SHAPES)
def test_an_endpoint_may_have_a_shape_of_its_own(server, reply, answer):
    assert prediction(server, reply, is_an_endpoint=True).output == answer


@pytest.mark.parametrize(("reply", "cause"), NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_what_is_no_answer_is_an_error_with_its_cause(server, reply, cause):
    assert cause in prediction(server, reply).error


@pytest.mark.parametrize("concurrency", [None, 3])
def test_llama_cpp_is_asked_in_the_way_that_repeats(server, caplog, concurrency):
    status, reply, headers = whole({"content": "Yes"})
    server.fault = lambda *_: (status, reply | {"timings": {"cache_n": 0}}, headers)
    model = seqfool.load("m", base_url=server.url, concurrency=concurrency)
    seqfool.predict(model, "a")
    assert server.requests[-1][2]["cache_prompt"] is False
    assert (model.session.concurrency, "prompt cache" in caplog.text) == (concurrency or 1, False)
    seqfool.predict("m", "a", base_url=server.url, request_file=BODY)
    assert ("cache_prompt" in server.requests[-1][2], "prompt cache" in caplog.text) == (
        False,
        True,
    )


def listed(**probabilities):
    return [{"token": t, "logprob": math.log(p), "bytes": None} for t, p in probabilities.items()]


TOP = listed(Yes=0.6, No=0.2, I=0.01)
OF_A_CHAT = {"content": [TOP[0] | {"top_logprobs": [*TOP, {"token": "x", "logprob": -9999.0}]}]}
OF_A_COMPLETION = {"tokens": ["Yes"], "top_logprobs": [{e["token"]: e["logprob"] for e in TOP}]}
FIRST_CHUNK = {"choices": [{"index": 0, "delta": {"content": "Yes"}, "logprobs": OF_A_CHAT}]}


@pytest.mark.parametrize(
    "reply",
    [
        whole({"content": "Yes"}, logprobs=OF_A_CHAT | {"refusal": None}),
        (200, {"choices": [{"text": "Yes", "logprobs": OF_A_COMPLETION}]}, {}),
        (200, {"choices": [{"text": "Yes", "logprobs": OF_A_CHAT}]}, {}),
        events(FIRST_CHUNK, chunk({}, "stop"), "[DONE]"),
    ],
    ids=["chat", "completion", "llama.cpp's completion", "stream"],
)
def test_log_probabilities_are_read_in_each_form(server, reply):
    body = BODY | {"logprobs": True, "top_logprobs": 3}
    top = prediction(server, reply, body=body, choices="yes,no").top
    assert [each["probability"] for each in top] == pytest.approx([0.75, 0.25], abs=1e-3)


@pytest.mark.parametrize(
    ("reply", "tokens"),
    [
        (ANSWERS["OpenAI"][0], (11, 3, 0)),
        (ANSWERS["OpenAI, streamed"][0], (11, 3, 0)),
        (
            (200, {"response": "a", "done": True, "prompt_eval_count": 5, "eval_count": 2}, {}),
            (5, 2, 0),
        ),
        ((200, b"twelve bytes", {}), (2, 3, 1)),
    ],
)
def test_tokens_are_counted_as_the_server_does_or_else_estimated(server, reply, tokens):
    server.fault = lambda *_: reply
    rows, body = [{"text": "8 bytes.", "reference": "a"}], {"prompt": "{text}"}
    used = seqfool.evaluate("m", rows, url=server.url, yes=True, request_file=body)["usage"]
    assert (used["prompt_tokens"], used["completion_tokens"], used["estimated"]) == tokens
