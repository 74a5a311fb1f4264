"""What a job on a server costs: the forecast, the count, and the replies that a folder keeps."""

import itertools
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from mock_server import running, sentiment

import seqfool
from seqfool.models.backends.server.served import PROBE
from seqfool.runs.replies import REPLIES_FILE

CHOICES = {"choices": "positive,negative"}
SWEEP = {"method": "exhaustive", "edits": "delete", "figures": False}
TEXT = "what a waste of an evening that was"
REVIEWS = [
    f"the {thing} was {opinion} and my {person} said so twice, didn't she?"
    for thing in ("acting", "story", "music", "ending", "camera work")
    for opinion in ("good", "rather good")
    for person in ("sister", "mother", "neighbour", "teacher", "colleague")
]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with running() as mock:
        mock.options = {"base_url": mock.url, **CHOICES}
        yield mock


def stopped(command, *arguments, cap, **options):
    with pytest.raises(seqfool.InputError, match="Stopped at the cap"):
        command("tiny", *arguments, max_requests=cap, **options)


def edits_sent(server, rows):
    """Count the edited texts. Every start of a job checks the probe and the clean ones anew."""
    return Counter(text for text in server.prompts if text not in (PROBE, *rows))


def sent_once(server):
    """List the texts that no check has repeated. A row that is begun again is checked again."""
    return {text for text, count in Counter(server.prompts).items() if count == 1}


def number_in(pattern, text):
    return int(re.search(pattern, text)[1].replace(",", ""))


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("attack --max-queries 30", "summary.json"),
        ("attack --method exhaustive --edits delete", "summary.json"),
        ("audit", "audit.json"),
        ("certify --edits delete", "summary.json"),
        ("predict", None),
        ("evaluate", None),
    ],
)
def test_the_cost_is_shown_before_and_after_and_stored(server, cli, tmp_path, command, file):
    rows = [json.dumps({"text": f"{TEXT} {word}", "label": "negative"}) for word in "abcde"]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(rows))
    name, *flags = command.split()
    flags += ["tiny", "--base-url", server.url, "--choices", "positive,negative", "--input", path]
    server.fault = lambda *_: (401, {}, {})
    expected = number_in(r"Expect \D+([\d,]+) requests .* tokens", cli(name, *flags).err)
    server.requests.clear()
    server.fault = lambda *_: None
    done = cli(name, *flags, *(["--out", tmp_path / "out"] if file else []))
    used = len(server.requests)
    assert number_in(r"Used ([\d,]+) requests, with .* tokens", done.err) == used
    assert 0.6 * expected <= used <= expected
    if file:
        assert json.loads((tmp_path / "out" / file).read_text())["usage"]["requests"] == used


def test_a_local_model_has_no_cost_and_no_stored_replies(cli, tmp_path):
    run = seqfool.attack(lambda text: "good" in text, "good", out=tmp_path, figures=False)
    assert ("usage" in run.summary, (tmp_path / REPLIES_FILE).exists()) == (False, False)


@pytest.mark.parametrize("damage", [b"", b'{"key": "ab', b"\x00\xff\n[]\n"])
def test_a_search_that_resumes_mid_row_pays_for_no_edit_twice(server, tmp_path, damage):
    options = {**server.options, "max_queries": 60, "figures": False}
    whole = seqfool.attack("tiny", [TEXT], **options)
    asked = edits_sent(server, [TEXT])
    server.prompts.clear()
    for cap in (20, 20):
        stopped(seqfool.attack, [TEXT], cap=cap, out=tmp_path, **options)
        with (tmp_path / REPLIES_FILE).open("ab") as file:
            file.write(damage)
    run = seqfool.attack("tiny", [TEXT], out=tmp_path, **options)
    assert edits_sent(server, [TEXT]) == asked
    assert (run[0].status, run[0].queries) == (whole[0].status, whole[0].queries)
    for summary in (run.summary, seqfool.load_run(tmp_path).summary):
        assert summary["usage"]["requests"] == len(server.prompts)


@pytest.mark.parametrize("only", [None, "case,natural_typos"])
def test_an_audit_that_resumes_pays_again_only_for_its_checks(server, tmp_path, only):
    rows = [f"{TEXT} {word}" for word in ("again", "indeed", "today", "sadly", "alas")]
    options = {**server.options, "only": only}
    whole = seqfool.audit("tiny", rows, **options)
    asked = sent_once(server)
    server.prompts.clear()
    stopped(seqfool.audit, rows, cap=whole["usage"]["requests"] * 3 // 4, out=tmp_path, **options)
    for _ in range(2):
        resumed = seqfool.audit("tiny", rows, out=tmp_path, same_model=True, **options)
        assert (sent_once(server), resumed["variations"]) == (asked, whole["variations"])
    unproved = seqfool.audit("tiny", rows, out=tmp_path, **options)
    assert (sent_once(server), unproved["accuracy"]) == (asked, whole["accuracy"])
    assert not unproved["variations"]["case"]["proved"]
    assert whole["variations"]["case"]["proved"] or not only


def retrained(server, on):
    """Change the answer to texts that have been paid for, and to no other."""
    changed = set(on) - {TEXT, PROBE}
    server.model = lambda prompt: sentiment("good" if prompt in changed else prompt)


@pytest.mark.parametrize("defence", [None, "unicode"])
def test_no_proof_rests_on_the_replies_of_an_earlier_run(server, tmp_path, defence):
    # One at a time, so that the cap stops both runs after the same requests.
    options = {**server.options, **SWEEP, "defence": defence, "concurrency": 1}
    for name in ("changed", "same"):
        stopped(seqfool.attack, [TEXT], cap=12, out=tmp_path / name, **options)
    paid = set(server.prompts)
    server.prompts.clear()
    (same,) = seqfool.attack("tiny", [TEXT], out=tmp_path / "same", same_model=True, **options)
    assert same.status == "robust"
    unchecked = paid - set(server.prompts)
    assert len(unchecked) >= len(paid - {TEXT, PROBE}) - 1  # One edit is asked again, as a check.
    retrained(server, unchecked)
    assert (
        seqfool.attack("tiny", [TEXT], out=tmp_path / "changed", **options)[0].status == "success"
    )


@pytest.mark.parametrize("same_model", [False, True])
@pytest.mark.parametrize("gate", ["natural_typos", "case"])
def test_no_gate_passes_on_the_replies_of_an_earlier_run(server, tmp_path, gate, same_model):
    options = {**server.options, "only": gate, "fail_under": 0.5, "rate": 0.5, "out": tmp_path}
    assert seqfool.audit("tiny", [TEXT], **options)["passed"]
    for file in ("audit.jsonl", "results.jsonl"):  # As if it had been killed before the row ended.
        (tmp_path / file).write_text("")
    retrained(server, server.prompts)
    assert not seqfool.audit("tiny", [TEXT], same_model=same_model, **options)["passed"]


@pytest.mark.parametrize(
    ("content", "remedy"), [('{"format_version": 99}\n', "Upgrade"), ("my notes\n", "Move it")]
)
def test_a_file_of_replies_that_cannot_be_read_is_left_alone(server, tmp_path, content, remedy):
    (tmp_path / REPLIES_FILE).write_text(content)
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.attack("tiny", [TEXT], out=tmp_path, **server.options)
    assert Path(tmp_path, REPLIES_FILE).read_text() == content


def test_an_audit_of_50_rows_with_its_advice_fits_in_5000_requests(server):
    """Most rows withstand everything, and so spend their whole budget. The others need advice."""
    server.model = lambda prompt: sentiment("" if "acting was" in prompt else "good")
    audit = seqfool.audit("tiny", REVIEWS, max_requests=5000, **server.options)
    assert (audit["rows"], audit["stopped"], audit["advice"]["unfinished"]) == (50, None, None)
    assert audit["advice"]["trials"]
    assert audit["usage"]["requests"] == len(server.requests)


def expected_in(log):
    return int(re.findall(r"Expect \D+([\d,]+) requests", log)[-1].replace(",", ""))


def test_the_forecast_counts_the_edits_of_the_part_that_is_named(server, caplog):
    caplog.set_level("INFO", "seqfool")
    request = {"messages": [{"role": "user", "content": "{passages} {text}"}], "temperature": 0}
    rows = [{"text": "so", "passages": [TEXT, TEXT.upper()]}]
    seqfool.attack("tiny", rows, request_file=request, field="passages", **SWEEP, **server.options)
    assert 0.6 * expected_in(caplog.text) <= len(server.requests) <= expected_in(caplog.text)


@pytest.mark.parametrize("varies", ["never", "unasked", "asked"])
@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("attack", {"max_queries": 10}),
        ("evaluate", {"fail_under": 0.5}),
        ("audit", {"only": "natural_typos", "advice_share": 0}),
        ("transfer", {}),
    ],
)
def test_the_last_forecast_holds_for_a_server_that_samples(
    server, caplog, command, options, varies
):
    rows = [{"text": f"good {word}", "label": "positive"} for word in ("film", "book", "play")]
    arguments = ("tiny", rows)
    if command == "transfer":
        arguments = (seqfool.attack(*arguments, **server.options), "tiny")
    if varies != "never":
        numbers = itertools.count()
        server.model = lambda text: f"{'positive' if 'good' in text else 'no'}. {next(numbers)}."
    if varies == "asked":
        options = options | {"request_file": {"messages": "{messages}", "temperature": 1}}
    server.requests.clear()
    caplog.set_level("INFO", "seqfool")
    getattr(seqfool, command)(*arguments, **options, **server.options)
    assert 0.15 * expected_in(caplog.text) <= len(server.requests) <= 1.1 * expected_in(caplog.text)


@pytest.mark.parametrize("stream", [True, False])
def test_no_request_is_lost_on_the_connection_of_a_stream(server, stream):
    body = {"prompt": "{text}", "temperature": 0, "stream": stream}
    seqfool.predict("tiny", "good", base_url=server.url, request_file=body)
    assert {headers["Connection"] == "close" for _, headers, _ in server.requests} == {stream}


def test_a_transfer_that_finds_sampling_part_way_shows_a_new_forecast(caplog):
    run, calls = seqfool.attack(lambda text: "good" in text, ["good"], **SWEEP), itertools.count()

    async def wavering(text):
        return text != "good" or next(calls) % 3 != 1

    with caplog.at_level("INFO", "seqfool"):
        seqfool.transfer(run, wavering, returns="label", fail_under=0.5)
    first, second = (line for line in caplog.messages if line.startswith("Expect"))
    assert ("The model samples" in first, "The model samples" in second) == (False, True)
