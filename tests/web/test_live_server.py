"""The live page's server answers, saves runs, and turns away other requests."""

import json
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import pytest
import toys
from live_server import SECONDS, Client, serving
from task_toys import TOYS

import seqfool
from seqfool.web.app import MOST_AT_ONCE

ROW = {"text": "a good film"}
MARKUP = "good <script>hacked=1</script>\u202e"


@pytest.fixture(scope="module")
def counter():
    with serving(toys.count_good) as client:
        yield client


def test_without_a_model_both_bundled_ones_answer_as_predict_does(bundled):
    models = bundled.setup["models"]
    assert [each["name"] for each in models] == ["ptb-lstm", "spell-lstm"]
    for number, each in enumerate(models):
        answer = bundled.ask("answer", row=each["row"], settings={"model": number})
        assert answer["output"] == seqfool.predict(each["name"], each["row"]["text"])[0].output


def test_the_heat_map_marks_the_one_word_that_matters(counter):
    (field,) = counter.ask("heat", row=ROW)["fields"]
    assert max(field["words"], key=lambda word: word["level"])["text"] == "good"
    assert field["words"][-1]["level"] == 0


def test_a_listed_edit_says_truly_whether_it_breaks(counter):
    for start, end, breaks in ((2, 6, True), (8, 11, False)):
        edits = counter.ask("edits", row=ROW, field="text", start=start, end=end)["edits"]
        assert {each["breaks"] for each in edits} == {breaks}
        assert all(("good" in each["row"]["text"].split()) != breaks for each in edits)


@pytest.mark.parametrize("name", TOYS)
def test_every_task_can_be_mapped_and_broken(name):
    toy = TOYS[name]
    with serving(toy.model, toy.rows, field="text", max_queries=3000, **toy.goal) as client:
        row = client.setup["models"][0]["row"]
        assert client.ask("answer", row=row)["html"].strip()
        assert client.ask("heat", row=row)["tried"]
        assert toy.is_broken(toy.rows[0], client.ask("break", row=row)["row"]["text"])


def test_a_proof_agrees_with_the_model(counter):
    assert "Proved." in counter.ask("prove", row={"text": "good good good"})["html"]
    refuted = counter.ask("prove", row=ROW)
    assert "Not proved." in refuted["html"]
    assert "good" not in refuted["row"]["text"].split()


def test_a_proof_on_foreign_text_carries_a_warning(counter):
    assert "English" in counter.ask("prove", row={"text": "это очень хороший фильм"})["html"]


def test_foreign_text_gets_the_edits_that_attack_gives_it(counter):
    text = "это очень хороший фильм good"
    (result,) = seqfool.attack(toys.count_good, text)
    assert counter.ask("break", row={"text": text})["row"]["text"] == result.adversarial


def test_the_name_of_a_function_is_not_looked_up_as_a_model(tmp_path):
    seqfool.attack(toys.count_good, "good", out=tmp_path, figures=False)
    with pytest.raises(seqfool.InputError, match="Give it as MODEL"):
        seqfool.serve(run=tmp_path, port=0, browser=False)


def test_a_defence_changes_only_the_request_that_names_it(counter):
    number = counter.setup["models"][0]["defences"].index("unicode")
    row = {"text": "a g\u043eod film"}
    asked = ({"defence": number}, {}, {"defence": number})
    outputs = [counter.ask("answer", row=row, settings=each)["output"] for each in asked]
    assert outputs == ["1", "0", "1"]


def test_a_guard_s_flag_is_shown_with_its_word(counter):
    settings = {"defence": counter.setup["models"][0]["defences"].index("guard")}
    flagged, plain = (
        counter.ask("answer", row={"text": text}, settings=settings)["html"]
        for text in ("a gxood film", "a good film")
    )
    assert "Flagged." in flagged
    assert "Did you mean &#34;good&#34;?" in flagged
    assert "Flagged." not in plain
    word = {"field": "text", "start": 3, "end": 5, "settings": settings | {"edits": 2}}
    edits = counter.ask("edits", row={"text": "a good film"}, **word)["edits"]
    assert any(each["flagged"] for each in edits)


def test_the_command_that_is_shown_finds_the_same(bundled, cli):
    settings = {"model": 1, "edits": 4, "effort": "low", "max_edits": 3}
    found = bundled.ask("break", row={"text": "-We walked 'along' $it."}, settings=settings)
    _, name, *words = shlex.split(found["command"])
    (record,) = cli(name, "--json", *words).records
    assert record["adversarial"] == found["row"]["text"]


def test_results_are_saved_as_a_run_that_repeats_and_opens_again(tmp_path, cli):
    with serving("ptb-lstm", out=tmp_path) as client:
        found = [client.ask("break", row={"text": text}) for text in ("no it was n't", "he said")]
        (saved,) = client.ask("save", keys=[each["key"] for each in found])["runs"]
    edited = [each["row"]["text"] for each in found]
    assert [result.adversarial for result in seqfool.load_run(saved["folder"])] == edited
    again = cli(*shlex.split(saved["command"])[1:], "--json").records
    assert [each["adversarial"] for each in again] == edited
    with serving(run=saved["folder"]) as client:
        assert [each["broken"]["text"] for each in client.setup["rows"]] == edited


def test_the_experiments_stop_where_the_attacks_do(bundled):
    measured = bundled.ask("fgsm", text="no it was n't", offset=6)
    assert 0.01 * measured["raw"]["length"] < measured["nearest"]
    for name, method in (("raw", "fgsm"), ("sign", "fgsm-sign")):
        (result,) = seqfool.attack("ptb-lstm", "no it was n't", method=method, position=2)
        assert measured[name]["stops"][-1]["output"] == result.adversarial_output
    steps = bundled.ask("deepfool", text="Spellin is difficult.", offset=9)["steps"]
    is_across = [step["runner_up"]["probability"] > step["own"]["probability"] for step in steps]
    assert is_across == [False] * (len(steps) - 1) + [True]


def test_the_commands_repeat_a_result_under_an_audit_s_settings(tmp_path, cli):
    seqfool.audit("toys:count_good", ["a good film"], out=tmp_path, only="typos", advice_share=0)
    with serving("toys:count_good", run=tmp_path) as client:
        found, refuted = (client.ask(route, row=ROW) for route in ("break", "prove"))
    (record,) = cli(*shlex.split(found["command"])[1:], "--json").records
    assert record["adversarial"] == found["row"]["text"]
    (record,) = cli(*shlex.split(refuted["command"])[1:], "--json").records
    assert record["counterexample"]["text"] == refuted["row"]["text"]


def test_requests_that_the_page_gave_up_leave_the_queue_while_a_model_is_busy():
    is_held, may_go_on = threading.Event(), threading.Event()

    def held(texts):
        if "hold" in texts:
            is_held.set()
            may_go_on.wait(SECONDS)
        return toys.count_good(texts)

    with serving(held) as client, client.opened("POST", "/api/answer", {"row": {"text": "hold"}}):
        try:
            assert is_held.wait(SECONDS)
            statuses = (client.status("POST", "/api/answer", {"row": ROW}) for _ in range(1000))
            assert len(list(islice(filter((200).__eq__, statuses), 50))) == 50
        finally:
            may_go_on.set()


def test_only_the_rewrites_that_fit_a_model_are_offered(counter, bundled):
    assert "People's names" in counter.setup["models"][0]["edits"]
    assert not any("People's names" in each["edits"] for each in bundled.setup["models"])


def test_a_case_is_the_one_that_export_writes_and_is_saved_once(tmp_path):
    with serving(toys.count_good, out=tmp_path) as client:
        key = client.ask("break", row=ROW)["key"]
        first, second = (client.ask("case", key=key) for _ in range(2))
        (run,) = client.ask("save", keys=[key])["runs"]
        proved = client.ask("prove", row={"text": "good good good"})["key"]
        assert "makes no test case" in client.outcome("case", key=proved)["error"]
    assert (first["is_new"], second["is_new"], second["cases"]) == (True, False, 1)
    exported = seqfool.export(run["folder"], tmp_path / "exported.jsonl", any_edit=True)
    assert Path(first["file"]).read_text() == exported.read_text() != ""


def test_text_stays_text(counter):
    for route in ("break", "prove"):
        html = counter.ask(route, row={"text": MARKUP})["html"]
        assert "&lt;script&gt;" in html
        assert "<script" not in html
        assert "\u202e" not in html


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "other.invalid"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Length": "999999"}, 413),
    ],
)
def test_only_the_page_itself_is_served(counter, headers, status):
    assert counter.status("POST", "/api/answer", {"row": ROW}, headers) == status


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"row": ROW, "settings": {"model": "ptb-lstm"}}, "settings.model is refused"),
        ({"row": ROW, "settings": {"defence": "context:learn=a.txt"}}, "defence is refused"),
        ({"row": ROW, "settings": {"model": 1}}, "not offered"),
        ({"row": ROW, "out": "elsewhere"}, "out is refused"),
        ({"row": {"text": "a" * 5001}}, "takes 5,000 characters"),
        ({"row": {"text": " "}}, "empty"),
    ],
)
def test_a_bad_request_gets_a_message(counter, body, message):
    assert message in counter.outcome("break", **body)["error"]


def test_no_file_outside_the_page_is_served(counter):
    assert counter.status("GET", "/main.js") == 200
    assert counter.status("GET", "/../app.py") == 404


def test_a_long_search_lets_typing_through_and_ends_when_the_page_leaves():
    searching = threading.Event()

    def slow(texts):
        if any(len(text) > 100 for text in texts):
            searching.set()
            time.sleep(0.01)
        return [[0.0, 1.0]] * len(texts)

    endless = {"row": {"text": "word " * 900}}
    with serving(slow) as client:
        with ExitStack() as tabs:
            proof = tabs.enter_context(client.opened("POST", "/api/prove", endless))
            assert "progress" in json.loads(proof.readline())
            assert client.ask("answer", row=ROW)["output"] == "1"
            for _ in range(MOST_AT_ONCE - 1):
                tabs.enter_context(client.opened("POST", "/api/prove", endless))
            assert client.status("POST", "/api/answer", {"row": ROW}) == 429
        for _ in range(60):
            searching.clear()
            if not searching.wait(1) and "result" in client.outcome("answer", row=ROW):
                break
        searching.clear()
        assert client.ask("answer", row=ROW)["output"] == "1"
        assert not searching.wait(1)


def test_the_command_prints_its_address_and_ends_quietly_on_ctrl_c(tmp_path):
    (tmp_path / "own.py").write_text("def shout(text):\n    return text.upper()\n")
    command = [sys.executable, "-m", "seqfool", "serve", "own:shout", "he said"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--port=0", "--no-browser"], cwd=tmp_path, **pipes) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert Client(address).setup["models"][0]["row"]["text"] == "he said"
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
            assert process.returncode == 0
        finally:
            process.kill()


def test_a_port_that_is_taken_gets_the_remedy(counter, cli):
    outcome = cli("serve", "ptb-lstm", "--port", counter.port, "--no-browser")
    assert outcome.status == 2
    assert "--port 0" in outcome.err
