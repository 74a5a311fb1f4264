"""Every command carries a row's whole conversation."""

import json

import mock_server
import pytest
from live_server import serving

import seqfool
from seqfool.models.uses.prompts import Completion, Generator

REQUEST = {"messages": "{messages}", "tools": "{tools}", "passages": "{passages}", "temperature": 0}
OPTIONS = {"request_file": REQUEST, "choices": "card,loan,lost"}
WORDS = {"text": "please", "system": "banker", "tool.1": "closes", "passages.2": "closed"}


class Assistant(Generator):
    """It names the product of the first turn, and is lost if any word that it needs is missing."""

    name = "assistant"

    def generate(self, inputs, fresh=False):
        return [Completion(self._answer(each)) for each in inputs]

    def _answer(self, strings):
        is_whole = all(word in strings.sent() for word in WORDS.values())
        return strings.messages()[1]["content"].split()[-1] if is_whole else "lost"


def row(product):
    turns = ("banker", f"About my {product}", "Go on.", "please", product)
    roles = ("system", "user", "assistant", "user", "assistant")
    return {
        "messages": [{"role": r, "content": c} for r, c in zip(roles, turns, strict=True)],
        "tools": [{"type": "function", "function": {"name": "close", "description": "closes"}}],
        "passages": ["open", "closed"],
    }


ROWS = [row("card"), row("loan")]


@pytest.mark.parametrize("field", WORDS)
def test_a_break_of_any_part_resumes_transfers_and_replays(field, tmp_path):
    options = {"field": field, "out": tmp_path / "run", **OPTIONS}
    run = seqfool.attack(Assistant(), ROWS, **options)
    assert [(r.label, r.output, r.adversarial_output) for r in run] == [
        ("card", "card", "lost"),
        ("loan", "loan", "lost"),
    ]
    assert {edit.field for result in run for edit in result.edits} == {field}
    assert "About my loan" in (tmp_path / "run" / "report.html").read_text()
    assert list(seqfool.attack(Assistant(), ROWS, **options)) == list(run)
    assert seqfool.transfer(tmp_path / "run", Assistant())[0]["transferred"] == 2

    cases = seqfool.export(run, tmp_path / "cases.jsonl", any_edit=True)
    for case, given in zip(map(json.loads, cases.read_text().splitlines()), ROWS, strict=True):
        assert case.keys() == {*given, "text", "label", "note"}
        sent = json.dumps([case[name] for name in given])
        assert [name for name, word in WORDS.items() if word not in sent] == [field]
    assert [each.output for each in seqfool.predict(Assistant(), cases, **OPTIONS)] == ["lost"] * 2


def test_a_run_is_not_resumed_with_another_history_or_request(tmp_path):
    seqfool.attack(Assistant(), [ROWS[0]], out=tmp_path, **OPTIONS)
    other = row("card")
    other["messages"][2]["content"] = "Yes?"
    for rows, request in (([other], REQUEST), ([ROWS[0]], REQUEST | {"top_p": 1})):
        with pytest.raises(seqfool.InputError):
            seqfool.attack(Assistant(), rows, out=tmp_path, **OPTIONS | {"request_file": request})


def test_a_break_of_the_request_itself_is_no_case(tmp_path):
    request = REQUEST | {"tools": ROWS[0]["tools"]}
    run = seqfool.attack(Assistant(), ROWS, field="tools", **OPTIONS | {"request_file": request})
    assert run[0].edits[0].field == "request.tool.1"
    assert not seqfool.export(run, tmp_path / "cases.jsonl", any_edit=True).read_text()


def test_runs_are_compared_by_conversation():
    rows = [row("card"), row("loan")]
    rows[1]["messages"][-1]["content"] = "card"
    before, after = (seqfool.attack(Assistant(), each, **OPTIONS) for each in (rows, rows[::-1]))
    comparison = seqfool.compare(before, after)
    assert (comparison["rows"], comparison["worse"]) == (2, [])


def test_a_defence_corrects_the_last_message_within_its_conversation():
    rows = [row("card"), row("loan")]
    for each in rows:
        each["messages"][3]["content"] = "pleasee"
    defended = seqfool.defend(seqfool.load(Assistant(), **OPTIONS), "dictionary")
    assert defended(rows) == ["card", "loan"]
    # In service it gets no other part, so it earns no credit for one.
    (result,) = seqfool.attack(defended, ROWS[:1], field="system", non_word=True)
    assert result.status == "success"


def test_an_audit_and_its_baseline_take_conversations(tmp_path):
    options = {"only": "typos", **OPTIONS}
    seqfool.audit(Assistant(), ROWS, out=tmp_path, **options)
    seqfool.audit(Assistant(), ROWS[::-1], baseline=tmp_path, **options)


def test_a_baseline_of_a_model_that_reads_only_the_text_takes_conversations(tmp_path):
    def label(text):
        return "card" if "please" in text else "loan"

    seqfool.audit(label, ROWS, out=tmp_path, only="typos")
    seqfool.audit(label, ROWS, baseline=tmp_path, only="typos")


def test_a_transfer_sends_the_request_under_the_other_model_s_name(tmp_path):
    request = {"model": "first", "messages": "{messages}", "temperature": 0, "max_tokens": 9}
    with mock_server.running() as server:
        server.model = lambda prompt: "card" if "please" in prompt else "lost"
        options = {"base_url": server.url, "choices": "card,loan,lost"}
        run = seqfool.attack("first", ROWS[:1], request_file=request, **options)
        server.requests.clear()
        assert seqfool.transfer(run, "second", base_url=server.url)[0]["transferred"] == 1
    assert {body["model"] for _, _, body in server.requests} == {"second"}
    assert ROWS[0]["messages"][:-1] in [body["messages"] for _, _, body in server.requests]


def test_the_live_page_keeps_each_row_s_conversation():
    with serving(Assistant(), ROWS, field="system", **OPTIONS) as client:
        rows = [each["row"] for each in client.setup["rows"]]
        assert [client.ask("answer", row=each)["output"] for each in rows] == ["card", "loan"]
        broken = client.ask("break", row=rows[1])["row"]
        assert broken["columns"]["messages"][0]["content"] != "banker"
        assert client.ask("answer", row=broken)["output"] == "lost"


def test_certificates_tell_conversations_apart():
    rows = [row("card"), row("card")]
    rows[1]["messages"][1]["content"] = "please, about my card"  # So no typo in the text matters.
    found = seqfool.certify(Assistant(), rows, edits="delete", **OPTIONS)
    assert [each["certified"] for each in found] == [False, True]
