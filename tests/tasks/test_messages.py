"""A server, an endpoint and a function that give one message get one reading of it."""

import pytest
from mock_server import running

import seqfool

SWEEP = {"method": "exhaustive", "edits": "delete"}
BODY = {"messages": [{"role": "user", "content": "{text}"}], "temperature": 0}


@pytest.fixture(params=["server", "endpoint", "function"])
def run(request):
    with running() as server:

        def run(command, respond, rows, **options):
            server.fault = lambda prompt, body: (200, respond(prompt), {})
            if request.param == "function":
                return command(respond, rows, takes="text", returns="text", **options)
            is_a_server = request.param == "server"
            address = {"base_url": server.url} if is_a_server else {"url": server.url, "yes": True}
            return command("bank", rows, request_file=BODY, **address, **options)

        yield run


def chat(text, reason="stop", beside=(), **fields):
    message = {"role": "assistant", "content": text, **fields}
    return {"choices": [{"message": message, "finish_reason": reason}], **dict(beside)}


@pytest.mark.parametrize(
    ("reason", "problem"),
    [("model_context_window_exceeded", "cut off"), ("content_filter", "filter")],
)
def test_a_reply_that_was_stopped_is_no_answer(run, reason, problem):
    def respond(text):
        return chat("It takes", reason if text == "ab" else "stop")

    assert problem in run(seqfool.predict, respond, ["ab", "c"])[0].error


def annotated(text, urls):
    notes = [{"type": "url_citation", "url_citation": {"url": u, "end_index": 3}} for u in urls]
    return chat(text, annotations=notes)


def anthropic(text, titles):
    part = {"type": "text", "text": text, "citations": [{"document_title": t} for t in titles]}
    return {"role": "assistant", "content": [part], "stop_reason": "end_turn"}


@pytest.mark.parametrize(
    "cite",
    [
        annotated,
        anthropic,
        lambda text, urls: chat(text, beside={"citations": urls}),
        lambda text, urls: chat(text, context={"citations": [{"url": url} for url in urls]}),
    ],
)
def test_citations_are_sources_which_are_reported_apart_from_the_answer(run, cite):
    def respond(text):
        sources = {"b": ["faq"], "c": [], "f": [], "i": []}.get(text, ["fees"])
        return cite(f"It takes {90 if text in ('d', 'f') else 10} days.", sources)

    other, none, same, both, plain = run(
        seqfool.attack, respond, ["bb", "cc", "dd", "ff", "i"], **SWEEP
    )
    assert other.value == {"answer": "It takes 10 days.", "sources": ["fees"]}
    assert [(e.status, list(e.apart)) for e in (other, none)] == [("robust", ["other sources"])] * 2
    assert (same.outcome, both.outcome) == ("answer only", "answer and sources")
    assert plain.output == "It takes 10 days."
