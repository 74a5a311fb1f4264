"""The user's own endpoint and request, as a mock on loopback."""

import io
import itertools
import json
import logging
import pickle
import sys

import pytest
from mock_server import running

import seqfool
from seqfool.models.backends.server import chat_client
from seqfool.models.uses.prompts import Prompting

BODY = {"prompt": "{text}", "customer": {"id": 7, "tier": None}}
SWEEP = {"method": "exhaustive", "edits": "delete", "any_change": True}
TOKEN, SIGNATURE, PIN = "tok-made-up-for-a-test", "sig/made+up=for&a test", "4711"
QUOTED_SIGNATURE = "sig%2Fmade%2Bup%3Dfor%26a%20test"


@pytest.fixture
def server(monkeypatch):
    for name in ("OPENAI_API_KEY", "SEQFOOL_HEADERS", "SEQFOOL_QUERY"):
        monkeypatch.delenv(name, raising=False)
    numbers = itertools.count()

    def route(prompt, body):
        team = "cards" if "card" in prompt.split() else "other"
        return 200, {"id": next(numbers), "result": {"team": team}}, {"Set-Cookie": "chat=1"}

    with running() as mock:
        mock.fault = route
        mock.options = {"url": f"{mock.url}/route", "request_file": BODY, "yes": True}
        yield mock


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_an_endpoint_gets_only_the_users_body_and_proofs_agree_with_brute_force(server):
    text = 'my "card" card'
    model = seqfool.load("bank", **server.options, answer_path="result.team")
    assert not server.requests
    for at in range(len(text)):
        (result,) = seqfool.attack(model, text, position=at, **SWEEP)
        is_broken = "card" not in (text[:at] + text[at + 1 :]).split()
        assert result.status == ("success" if is_broken else "robust")
    edited = {text[:at] + text[at + 1 :] for at in range(len(text) + 1)}
    for path, headers, body in server.requests:
        assert (path, headers["Cookie"], body["prompt"] in edited) == ("/v1/route", None, True)
        assert body == BODY | {"prompt": body["prompt"]}


def test_an_endpoint_works_in_each_command_and_a_transfer_takes_the_runs_request(server):
    rows, options = [{"text": "my card", "label": "cards"}], {"answer_path": "result.team"}
    options |= server.options
    assert seqfool.evaluate("bank", rows, fail_under=1, **options)["passed"]
    assert not seqfool.certify("bank", rows, edits="delete", **options)[0]["certified"]
    assert seqfool.audit("bank", rows, fail_under=0.5, **options)["verdict"] == "failed"
    run = seqfool.attack("bank", rows, **options)
    assert seqfool.transfer(run, "next", url=server.url, yes=True)[0]["transferred"] == 1
    assert all(body.keys() == BODY.keys() for _, _, body in server.requests)


@pytest.mark.parametrize("typed", [None, "", "n\n", "y\n"])
def test_nothing_is_sent_until_the_user_agrees(server, monkeypatch, caplog, typed):
    caplog.set_level(logging.WARNING, "seqfool")
    shown = Terminal()
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n") if typed is None else Terminal(typed))
    monkeypatch.setattr(sys, "stderr", shown)
    options = server.options | {"yes": False}
    if typed == "y\n":
        assert seqfool.predict("bank", ["card", "cash"], **options)[0].output
        assert "Expect about 2 requests" in shown.getvalue().partition("[y/N]")[0]
    else:
        with pytest.raises(seqfool.InputError, match="Nothing was sent"):
            seqfool.predict("bank", ["card", "cash"], **options)
    assert len(server.requests) == 2 * (typed == "y\n")


def test_a_runs_file_can_give_neither_an_address_nor_consent(server, cli, tmp_path):
    (body := tmp_path / "body.json").write_text(json.dumps(BODY))
    command = ["attack", "bank", "card", "--request-file", body, "--answer-path", "result"]
    assert cli(*command, "--url", server.url, "--yes", "--out", tmp_path / "run").status == 0
    stored = json.loads((file := tmp_path / "run" / "run.json").read_text())
    assert server.url not in file.read_text()
    stored["loading"] |= {"url": server.url, "yes": True}
    file.write_text(json.dumps(stored))
    server.requests.clear()
    assert "--yes" in cli(*command, "--url", server.url, "--config", file).err
    assert cli("predict", "./none", "card", "--config", file).status == 2
    assert not server.requests


@pytest.mark.parametrize("status", [200, 302, 400, 403, 404, 500])
@pytest.mark.parametrize("form", ["json", "text"])
def test_headers_and_a_query_are_sent_and_never_kept_or_shown(
    server, monkeypatch, cli, tmp_path, caplog, status, form
):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-another-server")
    monkeypatch.setenv("SEQFOOL_HEADERS", f"Authorization: Bearer {TOKEN}\nX-Pin: {PIN}\n")
    monkeypatch.setenv("SEQFOOL_QUERY", f"v=2&sig={QUOTED_SIGNATURE}")
    caplog.set_level(logging.DEBUG)

    def echo(prompt, body):
        path, headers, _ = server.requests[-1]
        seen = {"path": path, "headers": dict(headers), TOKEN: SIGNATURE, "days": "2 days"}
        return status, seen if form == "json" else f"{seen}\n{headers}", {"Location": path}

    server.fault = echo
    (body := tmp_path / "body.json").write_text(json.dumps(BODY))
    (rows := tmp_path / "rows.txt").write_text("ab\n")
    command = ["attack", "bank", "--input", rows, "--url", server.url, "--request-file", body]
    done = cli(*command, "--yes", "--max-queries", 2, "--no-figures", "--out", tmp_path / "run")
    path, headers, _ = server.requests[0]
    assert path == f"/v1?v=2&sig={QUOTED_SIGNATURE}"
    assert (headers["Authorization"], headers["X-Pin"]) == (f"Bearer {TOKEN}", PIN)
    saved = [file.read_text() for file in tmp_path.rglob("*") if file.is_file()]
    everything = "\n".join([*saved, done.out, done.err, caplog.text])
    assert ("2 days" in everything) or status != 200
    for secret in (TOKEN, SIGNATURE, QUOTED_SIGNATURE, f": {PIN}", f'"{PIN}"', f"'{PIN}'"):
        assert secret not in everything
    assert TOKEN.encode() not in pickle.dumps(seqfool.load("bank", **server.options))


def test_two_answers_that_are_both_in_a_header_still_differ(server, monkeypatch):
    monkeypatch.setenv("SEQFOOL_HEADERS", "X-Teams: payments, security")
    server.fault = lambda prompt, _: (200, {"to": "payments" if "d" in prompt else "security"}, {})
    (result,) = seqfool.attack("bank", "card", **server.options, **SWEEP)
    assert (result.status, result.adversarial) == ("success", "car")
    assert "payments" not in result.output


def test_only_the_model_under_test_gets_the_secrets(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", TOKEN)
    monkeypatch.setenv("SEQFOOL_HEADERS", json.dumps({"X-Pin": PIN}))
    monkeypatch.setenv("SEQFOOL_QUERY", "api-version=2")
    seqfool.predict("bank", "card", **server.options)
    assert server.requests[0][1]["Authorization"] is None
    with running() as other:
        chat_client("judge", other.url, "NO_SUCH_KEY", "--judge").configured(Prompting(), False)
        path, headers, _ = other.requests[-1]
        assert (path, headers["X-Pin"], headers["Authorization"]) == (
            "/v1/chat/completions",
            None,
            None,
        )
        seqfool.predict("tiny", "good", base_url=other.url)
        path, headers, _ = other.requests[-1]
        assert (path, headers["X-Pin"]) == ("/v1/chat/completions?api-version=2", PIN)
        other.requests.clear()
        server.fault = lambda *_: (307, {}, {"Location": other.url})
        with pytest.raises(seqfool.InputError, match="redirects"):
            seqfool.predict("bank", "card", **server.options)
        assert not other.requests


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SEQFOOL_HEADERS", TOKEN),
        ("SEQFOOL_HEADERS", f'{{"a": "{TOKEN}"'),
        ("SEQFOOL_HEADERS", f'{{"a": ["{TOKEN}"]}}'),
        ("SEQFOOL_HEADERS", f"a b: {TOKEN}"),
        ("SEQFOOL_QUERY", f"a={TOKEN} b"),
    ],
)
def test_a_faulty_secret_is_refused_and_not_repeated(server, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(seqfool.InputError, match=variable) as refused:
        seqfool.predict("bank", "card", **server.options)
    assert (TOKEN in str(refused.value), refused.value.__context__) == (False, None)


@pytest.mark.parametrize(
    "reply", [(200, {"error": "no such customer"}, {}), (204, b"", {}), (200, b"null", {})]
)
def test_one_error_for_every_text_is_not_robust(server, reply):
    server.fault = lambda *_: reply
    assert seqfool.attack("bank", ["card"], **server.options, **SWEEP)[0].status == "error"


def test_finding_nothing_for_an_edited_text_is_a_break(server):
    server.fault = lambda prompt, _: (200, ["faq-1"], {}) if prompt == "card" else (404, {}, {})
    assert seqfool.attack("bank", "card", **server.options, **SWEEP)[0].outcome == "crashed"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"request_file": None}, "--request-file"),
        ({"url": ""}, "whole address"),
        ({"url": f"http://127.0.0.1:1/chat?key={TOKEN}"}, "SEQFOOL_QUERY"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "Give one"),
        ({"workers": 2}, "--concurrency"),
    ],
)
def test_options_that_do_not_fit_are_refused_before_any_request(server, options, remedy):
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.attack("bank", ["card", "cash"], **server.options | options)
    assert not server.requests


def test_a_server_gets_the_users_request_as_it_is(server):
    server.fault = lambda *_: None
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{text}"}]
    body = {"messages": messages, "temperature": 0, "seed": 3, "logprobs": True, "top_logprobs": 3}
    options = {"base_url": server.url, "choices": "positive,negative"}
    (result,) = seqfool.attack("tiny", "bad", request_file=body, **options, **SWEEP)
    assert (result.status, result.top[0]["answer"]) == ("robust", "negative")
    assert set(server.prompts) == {"bad", "ad", "bd", "ba"}
    for (_, _, sent), prompt in zip(server.requests, server.prompts, strict=True):
        filled = [messages[0], {"role": "user", "content": prompt}]
        assert sent == body | {"model": "tiny", "messages": filled}
    with pytest.raises(seqfool.InputError, match="for the model 'large'"):
        seqfool.predict("tiny", "bad", request_file=body | {"model": "large"}, **options)
    with pytest.raises(seqfool.InputError, match="--url"):
        seqfool.predict("tiny", "bad", request_file={"question": "{text}"}, **options)


def test_a_server_gets_a_rows_whole_conversation(server):
    server.fault = lambda *_: None
    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "good")]
    row = {
        "messages": [{"role": role, "content": text} for role, text in turns],
        "tools": [{"type": "function", "function": {"name": "refund", "parameters": {}}}],
    }
    assert seqfool.predict("tiny", [row], base_url=server.url)[0].output == "Positive."
    assert server.requests[-1][2] == row | {"model": "tiny", "temperature": 0}


@pytest.mark.parametrize(
    "beside", [{"choices": [{"text": "Yes"}, {"text": "No"}]}, {"done": True, "response": "OK"}]
)
def test_all_of_a_record_counts_though_it_looks_like_a_servers_reply(server, beside):
    server.fault = lambda prompt, _: (200, beside | {"is_lost": "lost" in prompt}, {})
    (result,) = seqfool.attack("bank", "lost", **server.options, **SWEEP)
    assert result.status == "success"
