"""The user's own server, as a mock on loopback."""

import itertools
import logging
import pickle
import sys
import threading
from collections import Counter

import pytest
from mock_server import running, sentiment

import seqfool
from seqfool.core.inputs import Input
from seqfool.models import session
from seqfool.models.backends.server import connection
from seqfool.models.backends.server.served import PROBE
from seqfool.models.uses.reply_choices import NO_CHOICE

CHOICES = {"choices": "positive,negative"}
SWEEP = {"method": "exhaustive", "edits": "delete"}
KEY = "sk-made-up-for-this-test"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with running() as mock:
        yield mock


def attack(server, rows, **options):
    return seqfool.attack("tiny", rows, base_url=server.url, **options)


def failure(status, message="no"):
    return status, {"error": {"message": message}}, {}


def on_edits(clean, fault):
    return lambda prompt, body: None if prompt in (PROBE, *clean) else fault


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize("gives_log_probs", [True, False])
def test_a_proof_agrees_with_brute_force(server, chat, gives_log_probs):
    server.gives_log_probs, text = gives_log_probs, "so good now"
    model = seqfool.load("tiny", base_url=server.url, chat=chat, **CHOICES)
    assert ("gives no log-probabilities" in model.output_type) != gives_log_probs
    for at in range(len(text)):
        (result,) = seqfool.attack(model, text, position=at, **SWEEP)
        is_broken = "good" not in (text[:at] + text[at + 1 :]).split()
        assert (result.output, result.status) == ("positive", "success" if is_broken else "robust")
        assert bool(result.top) == gives_log_probs
    paths = {path for path, _, _ in server.requests}
    assert paths == {"/v1/chat/completions" if chat else "/v1/completions"}


def test_only_the_text_is_edited_and_the_request_is_as_asked(server):
    options = {"template": "Is {text} {choices}?", "system": "Be brief.", "max_new_tokens": 7}
    (result,) = attack(server, "a good film", **CHOICES, **options)
    assert (result.status, result.adversarial_output) == ("success", "negative")
    for _, _, body in server.requests[2:]:
        system, user = body["messages"]
        assert (body["model"], body["temperature"], body["max_tokens"]) == ("tiny", 0, 7)
        assert system == {"role": "system", "content": "Be brief."}
        assert user["content"].startswith("Is ")
        assert user["content"].endswith(" positive, negative?")


YES_NO, VERY = ["yes", "no"], ["very good", "very bad", "very"]


@pytest.mark.parametrize(
    ("choices", "reply", "answer"),
    [
        (YES_NO, " **Yes**.\nIt is.", "yes"),
        (YES_NO, "No, it is not", "no"),
        (YES_NO, "No idea", NO_CHOICE),
        (YES_NO, "yes, no", NO_CHOICE),
        (YES_NO, "not yes", NO_CHOICE),
        (YES_NO, "", NO_CHOICE),
        (["A", "B"], "A good question", NO_CHOICE),
        (["A", "B"], "(B) the moon", "B"),
        (["1", "2"], "1.5", NO_CHOICE),
        (["us", "US"], "US", "US"),
        (["us", "US"], "Us", NO_CHOICE),
        (VERY, "Very bad!", "very bad"),
        (YES_NO, [{"The": 0.6, " No": 0.2, "yes": 0.1, "I": 0.01}], "no"),
        (YES_NO, [{"\n": 0.9, " ": 0.1}, {"The": 0.6, "Yes": 0.2, "I": 0.01}], "yes"),
        (YES_NO, [{"The": 0.6, "I": 0.1}], NO_CHOICE),
        (YES_NO, [{"The": 1.0, "yes": 1e-6, "no": 1e-8, "I": 1e-9}], NO_CHOICE),
        (YES_NO, "<think>No, wait.</think>\n\nYes", "yes"),
        (YES_NO, "No, wait.</think>Yes", "yes"),
        (YES_NO, [{"<think>": 0.6, "no": 0.3, "I": 0.01}, {"</think>Well": 1.0}], NO_CHOICE),
        (YES_NO, [{"It": 0.6, "no": 0.2, "I": 0.01}, {" is yes": 0.9}], NO_CHOICE),
        # The start of a choice is only an upper bound, and so is the last token listed.
        (YES_NO, [{"The": 0.6, "y": 0.3, "no": 0.05, "I": 0.01}], NO_CHOICE),
        (YES_NO, [{"The": 0.6, "no": 0.05}], NO_CHOICE),
        (VERY[:2], [{"It": 0.6, "very": 0.3, "I": 0.01}], NO_CHOICE),
        (VERY[:2], [{"very": 0.9, "I": 0.01}, {" dull": 0.5, " bad": 0.3, " good": 0.1}], VERY[1]),
    ],
)
def test_a_reply_is_read_as_a_choice_only_where_that_is_sure(server, choices, reply, answer):
    server.model = lambda prompt: sentiment(prompt) if prompt == PROBE else reply
    assert seqfool.predict("tiny", "a", base_url=server.url, choices=choices)[0].output == answer


@pytest.mark.parametrize("gives_log_probs", [True, False])
def test_a_reply_that_is_no_choice_is_never_withstood(server, gives_log_probs):
    server.gives_log_probs = gives_log_probs
    puzzled = [{"Sorry?": 0.8, "positive": 0.1, "negative": 0.01}]
    server.model = lambda prompt: sentiment(prompt) if prompt in (PROBE, "so good") else puzzled
    (result,) = attack(server, "so good", **CHOICES, **SWEEP)
    assert (result.status, result.outcome) == ("success", "no choice given")
    server.model = lambda prompt: "Sorry?"
    rows = [{"text": "so good", "label": "positive"}, {"text": "so bad"}]
    assert [each.status for each in attack(server, rows, **CHOICES)] == ["skipped", "error"]
    certificates = seqfool.certify("tiny", rows, base_url=server.url, **CHOICES)
    assert [each["certified"] for each in certificates] == [False, False]
    audit = seqfool.audit("tiny", rows, base_url=server.url, fail_under=0.1, **CHOICES)
    assert not audit["passed"]


def answered(message, reason="stop"):
    return 200, {"choices": [{"message": message, "finish_reason": reason}]}, {}


CALL = {"name": "refund", "arguments": "{}"}


@pytest.mark.parametrize("options", [{}, CHOICES, {"answer_pattern": "Neg", "target": "never"}])
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (answered({"content": "Negative"}, "length"), "Raise the limit"),
        (answered({"content": "", "reasoning_content": "Hm"}, "length"), "Raise the limit"),
        (answered({"content": "<think>Negative"}, None), "Raise the limit"),
        (answered({"content": "Negative"}, "content_filter"), "content filter"),
        (answered({"content": "Negative"}, "tool_calls"), "tool call"),
    ],
)
def test_a_reply_that_is_not_the_whole_answer_is_never_withstood(server, options, reply, cause):
    server.fault = on_edits(["bad"], reply)
    edited, clean = attack(server, ["bad", "worse"], **options, **SWEEP)
    assert (edited.status, edited.adversarial_output, clean.status) == ("success", None, "error")
    assert cause in edited.crash
    assert cause in clean.error


@pytest.mark.parametrize("options", [{}, CHOICES])
def test_a_tool_call_beside_the_same_text_is_a_break(server, options):
    reply = answered({"content": "Negative", "tool_calls": [{"function": CALL}]})
    server.fault = on_edits(["bad"], reply)
    assert attack(server, "bad", **options, **SWEEP)[0].status == "success"


def test_a_model_that_thinks_may_finish_by_default_and_proves_nothing_if_cut_off(server):
    thought = [{"<think>": 0.9, "positive": 0.1}, *[{" good": 1.0}] * 1100, {"</think>": 1.0}]
    server.model = lambda prompt: thought + sentiment(prompt)
    assert [each.output for each in attack(server, ["good", "bad"])] == ["Positive.", "Negative"]
    for chat in (True, False):
        model = seqfool.load("tiny", base_url=server.url, chat=chat, max_new_tokens=9, **CHOICES)
        assert not seqfool.certify(model, ["good"])[0]["certified"]
    with pytest.raises(seqfool.InputError, match="Raise --max-new-tokens"):
        seqfool.audit(model, ["good"], fail_under=0.1, advice_share=0)


def test_without_a_chat_a_given_length_asks_for_a_continuation(server):
    server.model = lambda prompt: [{" on": 1.0}] * 2000
    (result,) = attack(server, "so", chat=False, max_new_tokens=2, **SWEEP)
    assert (result.output, result.status) == ("on on", "robust")
    for options in ({}, {"max_new_tokens": 2, **CHOICES}):
        assert "Raise --max-new-tokens" in attack(server, ["so"], chat=False, **options)[0].error


def test_the_text_parts_of_a_reply_are_joined(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Negative?"}]}
    parts = [thinking, {"type": "text", "text": "Posi"}, {"type": "text", "text": "tive"}]
    server.fault = lambda prompt, body: answered({"content": parts})
    assert seqfool.predict("tiny", "a", base_url=server.url)[0].output == "Positive"


@pytest.mark.parametrize(
    "refused", [["max_tokens"], ["temperature"], ["temperature", "max_tokens"]]
)
def test_a_field_that_the_server_refuses_is_replaced_or_left_out(server, refused):
    def strict(prompt, body):
        unsupported = [name for name in (*refused, "logprobs") if name in body]
        return failure(400, f"Unsupported parameter: '{unsupported[0]}'") if unsupported else None

    server.fault = strict
    good, bad = attack(server, ["good", "bad"], max_new_tokens=7, **CHOICES, **SWEEP)
    samples = "temperature" in refused
    assert (good.status, bad.status) == ("success", "failed" if samples else "robust")
    limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
    body = server.requests[-1][2]
    assert (body[limit], body.get("temperature")) == (7, None if samples else 0)


@pytest.mark.parametrize("slow_requests", [1, 99])
def test_a_server_that_is_still_loading_is_asked_again(server, monkeypatch, slow_requests):
    monkeypatch.setattr(connection, "SECONDS_TO_ANSWER", 0.3)
    monkeypatch.setattr(session, "RETRIES", 1)
    loaded = threading.Event()
    server.fault = lambda *_: loaded.wait(20) if len(server.requests) <= slow_requests else None
    if slow_requests == 1:
        assert seqfool.predict("tiny", "bad", base_url=server.url)[0].output == "Negative"
    else:
        with pytest.raises(connection.OutageError, match="no answer within"):
            seqfool.load("tiny", base_url=server.url)
        assert len(server.requests) == 2
    loaded.set()


def test_log_probabilities_steer_the_search(server):
    def wary(prompt):
        lost = sum(word not in prompt.split() for word in ("fine", "good"))
        p = [0.95, 0.6, 0.2][lost]
        return [dict(sorted({"positive": p, "negative": 1 - p}.items(), key=lambda e: -e[1]))]

    server.model = wary
    text = "all in all we saw fine acting and one good story there today"
    (result,) = attack(server, text, **CHOICES, max_edits=2, max_queries=150)
    assert (result.status, result.distance) == ("success", 2)


def test_fewer_log_probabilities_are_asked_of_a_server_that_limits_them(server):
    server.fault = lambda _, body: failure(400) if body.get("top_logprobs", 0) > 5 else None
    assert attack(server, "good", **CHOICES)[0].top[0]["answer"] == "positive"
    server.fault = lambda _, body: failure(422) if "logprobs" in body else None
    assert attack(server, "good", **CHOICES)[0].status == "success"


def test_a_transfer_shows_one_cap_and_keeps_the_choices_beside_a_length(server, tmp_path, caplog):
    run = attack(server, "so good", **CHOICES, **SWEEP)
    caplog.clear()
    with caplog.at_level(logging.INFO, "seqfool"):
        (cell,) = seqfool.transfer(run, "tiny", base_url=server.url, max_new_tokens=3, out=tmp_path)
    assert "the choice that" in cell["basis"]
    assert caplog.text.count("Sending at most") == 1


def test_rows_bring_their_own_choices_through_every_command(server, tmp_path):
    rows = [
        {"text": "so good", "choices": ["negative", "positive"], "label": 1},
        {"text": "so bad", "choices": ["negative", "mixed", "positive"], "label": "Negative"},
    ]
    model = seqfool.load("tiny", base_url=server.url)
    assert seqfool.evaluate(model, rows)["accuracy"] == 1
    run = seqfool.attack(model, rows, out=tmp_path, **SWEEP)
    assert [result.status for result in run] == ["success", "robust"]
    assert seqfool.transfer(tmp_path, "tiny", base_url=server.url)[0]["transferred"] == 1
    assert seqfool.attack(model, rows[:1], target="0")[0].adversarial_output == "negative"
    assert "none of the choices" in seqfool.attack(model, rows[:1], target="mixed")[0].error
    with pytest.raises(seqfool.InputError, match="train"):
        seqfool.harden(model, rows, out=tmp_path / "hardened")


@pytest.mark.parametrize("defence", ["unicode", "deletion"])
def test_a_defence_stands_before_a_server(server, defence):
    server.model = lambda prompt: "positive" if prompt.isascii() or defence == "deletion" else "no"
    options = {"method": "exhaustive", "alphabet": "invisible", "position": 1}
    assert attack(server, "ok", defence=defence, **CHOICES, **options)[0].status == "robust"


def test_without_choices_any_change_of_the_reply_or_its_picked_part_is_a_break(server):
    server.model = lambda prompt: f"After long thought on {len(prompt)} letters, the answer is 4."
    assert attack(server, "two and two", **SWEEP)[0].status == "success"
    (result,) = attack(server, "two and two", answer_pattern=r"is (\d+)", **SWEEP)
    assert (result.output, result.status) == ("4", "robust")
    server.model = lambda prompt: ""
    assert "--max-new-tokens" in attack(server, ["two and two"], **SWEEP)[0].error


def test_a_string_is_paid_for_once_but_the_checks_are_real(server):
    text = "so good"
    audit = seqfool.audit("tiny", [text], base_url=server.url, advice_share=0, **CHOICES)
    assert audit["errors"] == 0
    repeated = {prompt for prompt, count in Counter(server.prompts).items() if count > 1}
    checked = repeated - {PROBE, text}
    assert checked
    assert all("good" not in broken.split() for broken in checked)
    assert server.prompts.count(text) == 5  # Each stage checks the clean answer anew.


@pytest.mark.parametrize("concurrency", [1, 3])
def test_requests_run_side_by_side_up_to_the_bound(server, concurrency):
    together = threading.Barrier(concurrency, timeout=20)

    def slow(prompt, body):
        if prompt != PROBE:
            together.wait()
            threading.Event().wait(0.02)

    server.fault = slow
    rows = [{"text": f"good {number}", "label": "positive"} for number in range(9)]
    scores = seqfool.evaluate("tiny", rows, base_url=server.url, concurrency=concurrency, **CHOICES)
    assert (scores["accuracy"], server.most_active) == (1, concurrency)


def test_the_cap_is_shown_counts_retries_and_leaves_a_job_that_resumes(server, cli, tmp_path):
    turns = itertools.count()
    server.fault = lambda prompt, body: failure(429) if next(turns) % 5 == 0 else None
    (tmp_path / "rows.txt").write_text("good\nwhat a waste of an evening that was\n")
    command = ["attack", "tiny", "--base-url", server.url, "--input", tmp_path / "rows.txt"]
    command += ["--choices", "positive,negative", "--method", "exhaustive", "--edits", "delete"]
    command += ["--out", tmp_path / "run", "--json"]
    stopped = cli(*command, "--max-requests", 30)
    assert (stopped.status, len(server.requests)) == (2, 30)
    assert stopped.err.index("at most 30 requests") < stopped.err.index("Raise --max-requests")
    assert [record["status"] for record in stopped.records] == ["success"]
    assert [record["status"] for record in cli(*command).records] == ["success", "robust"]
    with pytest.raises(seqfool.InputError, match="--concurrency"):
        attack(server, ["good", "bad"], workers=2, defence="unicode")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_outage_is_an_error_and_its_row_is_tried_again(server, status, tmp_path):
    server.fault = on_edits(["bad"], failure(status))
    (result,) = attack(server, ["bad"], out=tmp_path, **CHOICES, **SWEEP)
    assert (result.status, str(status) in result.error) == ("error", True)
    with pytest.raises(seqfool.InputError, match="kept failing"):
        attack(server, [f"row {number}" for number in range(20)], **CHOICES)
    server.fault = lambda prompt, body: None
    assert attack(server, ["bad"], out=tmp_path, **CHOICES, **SWEEP)[0].status == "robust"


def test_a_time_out_is_an_error(server, monkeypatch):
    model, released = seqfool.load("tiny", base_url=server.url, **CHOICES), threading.Event()
    monkeypatch.setattr(connection, "SECONDS_TO_ANSWER", 0.2)
    monkeypatch.setattr(session, "RETRIES", 0)
    server.fault = lambda prompt, body: None if prompt == "bad" else released.wait(20)
    (result,) = seqfool.attack(pickle.loads(pickle.dumps(model)), ["bad"], **SWEEP)
    released.set()
    assert (result.status, "no answer within" in result.error) == ("error", True)


def test_a_text_that_is_refused_again_while_the_clean_one_is_served_is_a_break(server):
    server.fault = on_edits(["bad"], failure(400, "too long"))
    (result, refused) = attack(server, ["bad", "worse"], **CHOICES, **SWEEP)
    assert (result.status, result.outcome) == ("success", "crashed")
    assert "too long" in result.crash
    assert refused.status == "error"
    server.prompts.clear()
    server.fault = lambda p, _: failure(400) if p == "ad" and server.prompts.count(p) == 1 else None
    assert attack(server, "bad", **CHOICES, **SWEEP)[0].status == "failed"


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (failure(401), "OPENAI_API_KEY"),
        (failure(403), "OPENAI_API_KEY"),
        (failure(404), "MODEL is its name"),
        (failure(400), "--no-chat"),
        ((200, b"<html>", {"Content-Type": "text/html"}), "OpenAI-compatible"),
        ((200, b"{", {}), "OpenAI-compatible"),
        ((200, {"choices": []}, {}), "OpenAI-compatible"),
    ],
)
def test_a_wrong_set_up_stops_the_job_at_once(server, cli, fault, remedy):
    server.fault = lambda prompt, body: fault
    outcome = cli("attack", "tiny", "good", "--base-url", server.url)
    assert (outcome.status, len(server.requests)) == (2, 1)
    assert remedy in " ".join(outcome.err.split())


def test_a_server_that_is_down_stops_the_job(unused_port):
    with pytest.raises(seqfool.InputError, match="No server answers"):
        seqfool.attack("tiny", ["good", "bad"], base_url=f"http://127.0.0.1:{unused_port}/v1")


def test_nothing_goes_to_another_address(server, monkeypatch):
    with running() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("http_proxy", other.url)
        assert attack(server, "good", **CHOICES)[0].status == "success"
        with pytest.raises(seqfool.InputError, match="whole address"):
            seqfool.load("tiny", base_url="")
        server.fault = lambda prompt, body: (307, {}, {"Location": f"{other.url}/completions"})
        with pytest.raises(seqfool.InputError, match="redirects"):
            attack(server, "good")
        assert not other.requests


def test_the_key_is_sent_and_never_kept(server, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    statuses = {"refused": 400, "failing": 500}
    server.fault = lambda p, _: failure(statuses[p], f"bad {KEY}") if p in statuses else None
    model = seqfool.load("tiny", base_url=server.url, **CHOICES)
    run = seqfool.attack(model, ["good", *statuses], out=tmp_path)
    assert [result.status for result in run] == ["success", "error", "error"]
    assert {headers["Authorization"] for _, headers, _ in server.requests} == {f"Bearer {KEY}"}
    saved = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(KEY.encode() in each for each in (*saved, pickle.dumps(model)))
    assert KEY not in caplog.text


@pytest.mark.parametrize("form", ["http://me:{}@{}", "http://{1}?key={0}", "me:{}@{}"])
def test_credentials_in_the_address_are_refused_and_not_repeated(server, cli, form):
    url = form.format(KEY, server.url.removeprefix("http://"))
    outcome = cli("attack", "tiny", "good", "--base-url", url)
    assert (outcome.status, server.requests) == (2, [])
    assert KEY not in outcome.out + outcome.err


@pytest.mark.parametrize("varies_on", [PROBE, "bad"])
@pytest.mark.parametrize("options", [CHOICES, {"answer_pattern": "negative"}])
def test_a_server_that_samples_yields_no_proof(server, varies_on, options):
    turns = itertools.count()
    server.model = lambda prompt: f"negative. {next(turns) if prompt == varies_on else ''}"
    (result,) = attack(server, "bad", defence="unicode", **options, **SWEEP)
    assert result.status == "failed"
    assert any("nothing is proved" in note for note in result.notes)
    audit = seqfool.audit("tiny", ["bad"], base_url=server.url, fail_under=0.5, **options)
    assert "at random" in audit["failure"]


def test_probabilities_that_move_by_rounding_stop_neither_a_proof_nor_resuming(server, tmp_path):
    shares = itertools.cycle([0.7, 0.72, 0.74])
    server.model = lambda prompt: [{"negative": next(shares), "positive": 0.2, "I": 0.01}]
    for _ in range(2):
        assert attack(server, ["bad"], out=tmp_path, **CHOICES, **SWEEP)[0].status == "robust"
    assert seqfool.audit("tiny", ["bad"], base_url=server.url, fail_under=1, **CHOICES)["passed"]


def test_a_loaded_model_remembers_no_answer_of_an_earlier_job(server):
    model = seqfool.load("tiny", base_url=server.url, **CHOICES)
    assert seqfool.attack(model, "bad", **SWEEP)[0].status == "robust"
    server.model = lambda prompt: sentiment("good" if prompt == "ad" else prompt)
    assert seqfool.attack(model, "bad", **SWEEP)[0].status == "success"


def test_options_that_do_not_fit_are_refused(server, monkeypatch):
    for options, message in [
        ({"chat": False, "system": "Hi"}, "--system"),
        ({"answer_pattern": "a", **CHOICES}, "--answer-pattern"),
        ({"threshold": 0.4}, "--threshold"),
        ({"revision": "main"}, "--revision"),
    ]:
        with pytest.raises(seqfool.InputError, match=message):
            attack(server, "good", **options)
    monkeypatch.setitem(sys.modules, "httpx2", None)
    with pytest.raises(seqfool.InputError, match="server extra"):
        attack(server, "good")
    assert not server.requests


@pytest.mark.parametrize("reason", ["abort", "error"])
def test_a_reply_that_the_server_broke_off_is_no_answer(server, reason):
    model = seqfool.load("tiny", base_url=server.url)
    server.fault = lambda prompt, body: answered({"content": "Negative"}, reason)
    with pytest.raises(ConnectionError, match="broke off its reply"):
        model.reply(Input.of("good"))
