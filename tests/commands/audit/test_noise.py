"""An audit of a model that samples shows the noise floor, and blames no edit for it."""

import json
from random import Random

import pytest
from mock_server import running

import seqfool
from seqfool.commands.audit.page import print_audit

TEXTS = [f"Why isn't my card number {n} working, again?" for n in range(50)]
QUICK = {"returns": "label", "advice_share": 0, "samples": 12, "max_queries": 64}


def noisy(noise, broken=None, seed=0):
    """Say "no" at the rate `noise`, or at `broken` if the text has been edited."""
    random = Random(seed)
    return lambda text: (
        "no" if random.random() < (noise if broken is None or text in TEXTS else broken) else "yes"
    )


def stored_rows(folder):
    return [json.loads(line) for line in (folder / "audit.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def by_chance(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by_chance")
    options = QUICK | {"samples": None, "max_queries": 110}
    return seqfool.audit(noisy(0.25), TEXTS, out=folder, **options), folder


def test_all_lines_together_seldom_break_a_row_by_chance(by_chance):
    audit, folder = by_chance
    rows = stored_rows(folder)
    broken = [row for row in rows if any(each["example"] for each in row["findings"].values())]
    assert len(broken) <= 2
    assert len(audit["examples"]) == len(broken)
    assert not any(each["proved"] for row in rows for each in row["findings"].values())
    assert all(row["result"]["noise"]["samples"] == 32 for row in rows)
    assert audit["costs"]["natural_typos"] == 0
    assert audit["noise"]["lines"].keys() >= audit["costs"].keys()
    natural = audit["noise"]["lines"]["natural_typos"]
    assert natural["rate"] == pytest.approx(0.25, abs=0.05)
    assert natural["p_value"] > 0.05
    assert audit["accuracy"]["natural_typos"]["1"] == pytest.approx(natural["unedited"], abs=0.08)


def test_every_report_has_the_floor_beside_each_line(by_chance, tmp_path, capsys, monkeypatch):
    audit, folder = by_chance
    monkeypatch.setenv("COLUMNS", "200")
    print_audit(audit)
    floor = f"{audit['noise']['lines']['case']['rate']:.1%}"
    markdown = seqfool.report(folder, tmp_path / "a.md").read_text()
    for text in (capsys.readouterr().out, markdown):
        for title in ("Natural typos in", "An attacker's one typo", "Letter case"):
            assert floor in next(
                line for line in text.splitlines() if line.lstrip("| ").startswith(title)
            )
        assert "within the noise" in text
    assert "Noise floor" in (folder / "report.html").read_text()
    xml = seqfool.report(folder, tmp_path / "a.xml").read_text()
    assert f"{floor} in the line" in xml
    assert xml.count("<failure") <= 2 * len(audit["examples"])


def test_typos_that_do_harm_are_beyond_the_noise():
    audit = seqfool.audit(noisy(0.1, 0.9), TEXTS[:12], rate=0.3, only="natural_typos", **QUICK)
    assert audit["noise"]["lines"]["natural_typos"]["p_value"] < 1e-6
    assert all(each["result"]["measures"]["p_value"] < 0.025 for each in audit["examples"])
    assert len(audit["examples"]) == 3


@pytest.mark.parametrize(
    ("broken", "gate", "fail_under", "verdict"),
    [
        (None, "typos", 0.1, "undecided"),
        (None, "case", 0.1, "undecided"),
        (1, "typos", 0.5, "failed"),
        (None, "natural_typos", 0.6, "passed"),
        # Most natural draws hold no typo, and their replies are noisy too.
        (None, "natural_typos", 0.88, "failed"),
    ],
)
def test_only_a_sampled_line_can_pass_a_gate(broken, gate, fail_under, verdict):
    audit = seqfool.audit(noisy(0.2, broken), TEXTS[:8], only=gate, fail_under=fail_under, **QUICK)
    assert audit["verdict"] == verdict
    assert verdict != "undecided" or "--gate natural_typos" in audit["failure"]


def test_a_pass_is_withdrawn_if_a_later_line_sees_the_model_sample(tmp_path):
    seen = set()

    def model(text):
        is_new = text not in seen
        seen.add(text)
        return "no" if is_new and text == "YAK" else "yes"

    options = {"returns": "label", "advice_share": 0, "fail_under": 0.5, "out": tmp_path}
    audit = seqfool.audit(model, ["elk", "yak"], **options)
    assert audit["verdict"] == "undecided"
    assert not any(audit["proved"].values())
    assert seqfool.audit(model, ["elk", "yak"], **options)["verdict"] == "undecided"


def test_a_row_whose_usual_answer_turns_wrong_keeps_its_draws_and_withstands_nothing(tmp_path):
    rows = [{"text": text, "label": "yes"} for text in TEXTS[:2]]
    options = QUICK | {"out": tmp_path, "returns": None}

    def model(noise):
        return seqfool.from_function(noisy(noise), ["yes", "no"], returns="label")

    first = seqfool.audit(model(0.25), rows, only="natural_typos", **options)
    assert first["clean_accuracy"] == 1
    later = seqfool.audit(model(0.97), rows, only="natural_typos,typos", **options)
    assert later["accuracy"]["natural_typos"] == first["accuracy"]["natural_typos"]
    assert (later["accuracy"]["typos"]["1"], later["noise"]["too_noisy"]) == (0, 2)


def test_a_baseline_tells_a_worse_model_from_noise(tmp_path):
    def verdict(model, **options):
        options = QUICK | {"only": "typos", "baseline": tmp_path} | options
        return seqfool.audit(model, TEXTS[:12], **options)["verdict"]

    seqfool.audit(noisy(0.15), TEXTS[:12], out=tmp_path, only="typos", **QUICK)
    assert verdict(noisy(0.15, seed=1), samples=None) == "passed"
    assert verdict(noisy(0.15, 1)) == "failed"
    assert verdict(noisy(0.15), samples=5) != "passed"


def test_the_advice_takes_no_noise_for_a_gain(monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.advice.fixes.has_hf", lambda: False)
    options = QUICK | {"advice_share": 0.4, "only": "natural_typos", "rate": 0.3}
    advice = seqfool.audit(noisy(0.3), TEXTS, fail_under=0.95, train=["a card"], **options)[
        "advice"
    ]
    assert advice["trials"]
    assert not advice["recommended"]
    assert abs(advice["typo_cost"]) < 0.1


def test_a_limit_that_allows_a_proof_still_gives_one():
    options = QUICK | {"samples": None, "only": "human_typos"}
    for most in (60, 80, 400):
        audit = seqfool.audit(noisy(0), ["elk"], **options | {"max_queries": most})
        assert audit["errors"] == 0
    assert audit["proved"]["human_typos"] == 1


@pytest.mark.parametrize(("noise", "broken"), [(0, 0), (0, 1), (0.2, 0.2), (0.2, 1)])
def test_the_lines_of_a_servers_audit_keep_to_their_requests(noise, broken):
    with running() as server:
        server.model = noisy(noise, broken)
        options = {"base_url": server.url, "choices": ["yes", "no"], "advice_share": 0}
        audit = seqfool.audit("m", TEXTS[:4], **options, **({"samples": 12} if noise else {}))
    assert len(server.requests) <= 4 * 85
    assert audit["accuracy"]["typos"]["1"] == (broken < 1)


def test_an_audit_of_50_rows_that_finds_out_about_sampling_fits_in_5000_requests(monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.advice.fixes.has_hf", lambda: False)
    audit = seqfool.audit(noisy(0.3, 0.6), TEXTS, returns="label", concurrency=1, train=["a card"])
    assert (audit["noise"]["samples"], len(audit["advice"]["trials"])) == (12, 2)
    assert audit["usage"]["requests"] <= 5000
