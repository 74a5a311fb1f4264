"""A gate on an application asks the user's judge, names it, and passes no constant reply."""

import pytest
from mock_server import running

import seqfool
from seqfool.commands.audit.verdict import headline
from seqfool.commands.evaluate.gate import verdict_text
from seqfool.metrics.gate import ONE_UNCHECKED_ANSWER

SWEEP = {"method": "exhaustive", "edits": "delete"}
GATE = {"only": "case", "gate": "case", "fail_under": 1}
SAID, MEANT = "We will send you a new card soon.", "A replacement is on its way to you."
ROWS = [{"text": "lost it", "label": {"team": "cards", "reply": MEANT}}]


def assistant(text):
    return {"team": "cards", "reply": SAID}


@pytest.mark.parametrize(("word", "is_right"), [("SAME", True), ("UNSURE", False)])
def test_free_text_in_a_label_goes_to_the_users_judge_in_every_command(word, is_right):
    with running() as server:
        server.model = lambda prompt: word
        judge = {"reply_judge": "server:big", "reply_judge_url": server.url}
        gated = seqfool.evaluate(assistant, ROWS, fail_under=1, **judge)
        scored = seqfool.evaluate(assistant, ROWS, **judge)
        audit = seqfool.audit(assistant, ROWS, **GATE, **judge)
        (attacked,) = seqfool.attack(assistant, ROWS, **SWEEP, **judge)
        (certified,) = seqfool.certify(assistant, ROWS, edits="delete", **judge)
    found = gated["passed"], scored["accuracy"], audit["passed"], attacked.correct
    assert (*found, certified["correct"]) == (is_right,) * 5
    for said in (verdict_text(gated), scored["judge"], headline(audit), " ".join(attacked.notes)):
        assert "big on your server" in said


def test_the_default_judge_is_named_only_if_it_was_asked(caplog):
    assert "the NLI model" in verdict_text(seqfool.evaluate(assistant, ROWS, fail_under=1))
    assert "the NLI model" in headline(seqfool.audit(assistant, ROWS, any_change=True, **GATE))
    exact = [{"text": "lost it", "label": assistant("")}]
    assert "judge" not in seqfool.evaluate(assistant, exact, fail_under=1, reply_judge="rules")
    assert "asked about no row" in caplog.text


def test_no_baseline_is_passed_on_replies_that_the_judge_has_become_unsure_of(tmp_path):
    rows = [f"card {letter}" for letter in "abcdefghijkl"]
    options = {"only": "case", "returns": "text", "reply_judge": "rules"}

    def steady(text):
        return f"{SAID} Ask for {text[-1].lower()}."

    def wavering(text):
        return steady(text) if text.islower() else f"{MEANT} Ask for {text[-1].lower()}."

    seqfool.audit(steady, rows, out=tmp_path, **options)
    same, other = (seqfool.audit(e, rows, baseline=tmp_path, **options) for e in (steady, wavering))
    assert (same["verdict"], other["verdict"]) == ("passed", "undecided")
    assert "--strict-judge" in other["failure"]
    assert "The judge is rules alone" in headline(same)


@pytest.mark.parametrize("reply", [{}, "Sorry, something went wrong.", ("No idea.", ["faq"])])
@pytest.mark.parametrize("gate", ["case", "typos", "natural_typos"])
def test_one_reply_to_every_row_passes_no_gate_unless_a_label_confirms_it(reply, gate):
    def passes(function, rows):
        audit = seqfool.audit(function, rows, only=gate, gate=gate, fail_under=0.5, takes="row")
        return audit["passed"], audit["failure"]

    rows = [{"text": "refund", "tier": "gold"}, {"text": "branch", "tier": "plain"}]
    assert passes(lambda _: reply, rows) == (False, ONE_UNCHECKED_ANSWER)
    assert passes(lambda row: {"tier": row["tier"]}, rows) == (True, None)
    assert passes(lambda _: {"a": "b"}, [row | {"label": {"a": "b"}} for row in rows]) == (
        True,
        None,
    )


@pytest.mark.parametrize("message", ["Timed out", "We are closed for today", "HTTPError"])
def test_one_error_message_does_not_pass_for_a_class(message):
    rows = ["refund", "branch"]
    assert seqfool.audit(lambda _: message, rows, **GATE)["failure"] == ONE_UNCHECKED_ANSWER
    assert seqfool.audit(lambda text: "ad" if "prize" in text else "mail", rows, **GATE)["passed"]


@pytest.mark.parametrize("label", ["failed_transfer", "a transfer that came back"])
def test_a_listed_class_is_no_error_message_whatever_its_name(label, tmp_path):
    def intent(text):
        return "card" if "card" in text else label

    model = seqfool.from_function(intent, ["card", label])
    rows = [f"refund {letter}" for letter in "abcdef"]
    assert seqfool.audit(model, rows, **GATE)["passed"]
    seqfool.audit(model, rows, only="case", out=tmp_path)
    assert seqfool.audit(model, rows, only="case", baseline=tmp_path)["passed"]


def test_nor_does_it_pass_a_replay_or_a_baseline(tmp_path):
    rows = [f"card {letter}" for letter in "abcdefghijkl"]
    run = seqfool.attack(lambda text: {"n": len(text)}, rows, returns="json", **SWEEP)
    (cell,) = seqfool.transfer(run, lambda _: {}, returns="json", fail_under=0.5)
    assert cell["failure"].startswith(ONE_UNCHECKED_ANSWER)
    seqfool.audit(lambda _: {}, rows, returns="json", only="case", out=tmp_path)
    again = seqfool.audit(lambda _: {}, rows, returns="json", only="case", baseline=tmp_path)
    assert again["failure"].endswith(ONE_UNCHECKED_ANSWER)
