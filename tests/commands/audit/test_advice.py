"""An audit's advice, held against the fixed model itself."""

import json
import shlex
import tarfile
from collections import Counter
from functools import partial
from itertools import count, product
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import pytest
import toys
from released import c7a5b1e

import seqfool
from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.advice.commands import Invocation
from seqfool.commands.audit.advice.fixes import Fix
from seqfool.commands.audit.advice.job import AdviceJob
from seqfool.commands.audit.advice.report import what_to_do
from seqfool.commands.audit.advice.scoring import Outcome
from seqfool.commands.audit.advice.trial import p_value
from seqfool.options.declaring import picked

ADVICE = "seqfool.commands.audit.advice"
PLACES = "garden kitchen market school river forest harbour castle".split()
ROWS = [{"text": f"wonderful {place}", "label": 1} for place in PLACES]
JARGON = "wonderfl"
"""Every corrector takes this for a typo, unless it has learnt it."""


def wonder(text):
    return [0.5, float("wonderful" in text.split())]


def shorter(original, edited):
    """Allow only deletions. They are few, and any corrector undoes those of `wonderful`."""
    return len(edited) < len(original)


audit_of = partial(seqfool.audit, constraints=shorter, protect=PLACES)
SHORTER = ("--constraints", f"{__name__}:shorter")


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(f"{ADVICE}.trial.MOST_DRAWS_A_ROW", 12)


def trials_of(audit):
    return {trial["defence"]: trial for trial in audit["advice"]["trials"]}


def said(audit):
    answer = what_to_do(audit)
    return f"{answer.verdict} {answer.note}"


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def without_times(value):
    if isinstance(value, dict):
        timed = ("seconds", "added_seconds", "latency", "cost")
        return {name: without_times(each) for name, each in value.items() if name not in timed}
    return list(map(without_times, value)) if isinstance(value, list) else value


def test_each_command_and_code_does_what_was_measured(cli, tmp_path, no_page):
    data = saved(tmp_path / "my rows.jsonl", [{"body": row["text"], "label": 1} for row in ROWS])
    command = ["audit", f"{__name__}:wonder", "--input", data, "--text-column", "body"]
    command += [*SHORTER, "--protect", "river", "--fail-under", 0.8, "--out", tmp_path / "audit"]
    outcome = cli(*command, "--json")
    (audit,) = outcome.records
    advice, trials = audit["advice"], trials_of(audit)
    assert (outcome.status, list(trials)) == (1, ["dictionary", "guard"])
    best = trials[advice["recommended"]]
    assert (best["figure"], best["rows"], best["before"], best["clean_lost"]) == ("typos", 8, 0, 0)
    assert best["p_value"] == pytest.approx(2 * 0.5 ** (8 * best["gained"]))
    for name, trial in trials.items():
        proofs = seqfool.certify(wonder, ROWS, defence=name, non_word=True, constraints=shorter)
        assert trial["after"] == sum(each["certified"] for each in proofs) / 8
        again = cli(*shlex.split(trial["command"])[1:], "--json", "--advice-share", 0)
        assert again.records[0]["accuracy"]["typos"]["1"] == trial["after"]
        assert (again.status == 0) == (trial["after"] >= 0.8) >= (trial is best)
        assert "Protected words" in again.records[0]["threat_model"]
        made = {}
        exec(trial["code"], made)
        (answer,) = made["defended"].predict(["wonderfl garden"])
        assert answer.flagged if name == "guard" else answer.output == "1"
    printed = cli(*command, "--same-model").out
    assert all(trial["command"] in printed for trial in trials.values())
    stored = json.loads((tmp_path / "audit/audit.json").read_text())["advice"]
    assert without_times(stored) == without_times(advice)


def test_the_same_rows_give_the_same_advice_whatever_the_clock(monkeypatch):
    usual = audit_of(wonder, ROWS, fail_under=0.9)["advice"]
    hours = count(step=3600).__next__
    for module in ("job", "latency"):
        clock = SimpleNamespace(monotonic=hours, perf_counter=hours)
        monkeypatch.setattr(f"{ADVICE}.{module}.time", clock)
    slow = audit_of(wonder, ROWS, fail_under=0.9)["advice"]
    assert slow["latency"]["median_seconds"] >= 3600
    assert without_times(slow) == without_times(usual)
    assert usual["recommended"]


def rarely_wrong(text):
    """A sweep finds the few typos that break it, and a search mostly does not."""
    is_odd = text not in PLACES and crc32(text.encode()) % 500 == 0
    return "b" if is_odd or (text.startswith("ca") and text != "castle") else "a"


@pytest.mark.parametrize("gate", [{}, {"fail_under": 0.6}])
def test_the_advice_does_not_depend_on_how_quick_the_model_seemed(gate, monkeypatch):
    only = {"only": "typos", "train": ["kubelet"], "returns": "label"}
    audits = []
    for seconds in (0, 60):
        monkeypatch.setattr("seqfool.commands.audit.job.CHEAP_SECONDS", seconds)
        audits.append(seqfool.audit(rarely_wrong, PLACES[4:], **only, **gate))
    slow, quick = audits
    assert gate or slow["accuracy"]["typos"] != quick["accuracy"]["typos"]
    assert slow["advice"]["trials"]
    assert without_times(slow["advice"]) == without_times(quick["advice"])


def test_advice_that_the_time_cuts_short_is_not_given_in_part(monkeypatch):
    ticks = count(step=0.1)
    monkeypatch.setattr(f"{ADVICE}.job.time", SimpleNamespace(monotonic=ticks.__next__))
    monkeypatch.setattr(
        f"{ADVICE}.job.AdviceJob._helps",
        lambda job, *_: setattr(job, "deadline", 0) or True,
    )
    audit = audit_of(wonder, ROWS, fail_under=0.9, minutes=60)
    assert (audit["advice"]["trials"], audit["advice"]["recommended"]) == ([], None)
    assert "--minutes ran out" in said(audit)


def test_latency_is_that_of_one_uncached_text_at_a_time(monkeypatch):
    now = SimpleNamespace(seconds=0)

    def slow(text):
        now.seconds += 3 if "castle" in text else 1
        return wonder(text)

    clock = SimpleNamespace(perf_counter=lambda: now.seconds)
    monkeypatch.setattr(f"{ADVICE}.latency.time", clock)
    advice = audit_of(slow, ROWS, rate=1e-9)["advice"]
    expected = {"median_seconds": 1, "p95_seconds": pytest.approx(1 + 2 * 0.65)}
    assert advice["latency"] == advice["trials"][0]["latency"] == expected


def test_harm_is_counted_on_the_whole_file_and_only_changed_rows_are_asked(tmp_path):
    asked = set()

    def model(text):
        asked.add(text)
        return [0.5, float("wonderful" in text.split() or f"{JARGON} pods" in text)]

    rest = [("a wonderfl film", 1), (f"the {JARGON} pods", 1), (f"no {JARGON} day", 0)]
    rest += [("recieve it", 0), ("nothing to correct here", 0), ("", 0)]
    rows = ROWS + [{"text": text, "label": label} for text, label in rest]
    audit = audit_of(model, saved(tmp_path / "rows.jsonl", rows), limit=len(ROWS))
    trial, clean = trials_of(audit)["dictionary"], seqfool.cleaner("dictionary")
    assert "nothing to correct here" not in asked
    changed = [row for row in rows if clean(row["text"]) != row["text"]]
    moves = Counter(
        tuple((model(text)[1] > 0.5) == row["label"] for text in (row["text"], clean(row["text"])))
        for row in changed
    )
    assert (trial["clean_rows"], trial["rows_changed"]) == (13, len(changed)) == (13, 4)
    assert (trial["rows_lost"], trial["rows_won"]) == (moves[True, False], moves[False, True])
    assert (trial["rows_lost"], trial["rows_won"], trial["clean_lost"]) == (1, 1, 0)
    lost = trial["examples"][0]
    assert (lost["id"], lost["changed"], lost["outcome"]) == (10, "no wonderful day", "lost")
    assert "no [wonderfl \u2192 wonderful] day" in audit._repr_html_()
    assert not audit["advice"]["is_partial"]


def test_a_file_with_no_end_is_read_only_so_far(monkeypatch):
    monkeypatch.setattr(f"{ADVICE}.job.MOST_ROWS", 20)
    audit = audit_of(wonder, (f"wonderful {n}" for n in count()), limit=2)
    assert (trials_of(audit)["dictionary"]["clean_rows"], audit["advice"]["is_partial"]) == (
        20,
        True,
    )


def knows_jargon(text):
    return [0.5, float(JARGON in text.split() or "wonderful" in text.split()[1:])]


JARGON_ROWS = [{"text": f"{JARGON} {place}", "label": 1} for place in PLACES[:3]]
JARGON_ROWS += [{"text": f"a wonderful {place}", "label": 1} for place in PLACES]


def test_it_says_to_change_nothing_where_typos_cost_less_than_the_fix():
    audit = audit_of(knows_jargon, JARGON_ROWS)
    advice, trial = audit["advice"], trials_of(audit)["dictionary"]
    assert advice["typo_cost"] < trial["clean_lost"] == 3 / 11
    assert trial["gained"] > trial["clean_lost"]
    assert (advice["change_nothing"], advice["recommended"]) == (True, None)
    assert said(audit).startswith("Change nothing.")


def test_words_are_learnt_from_other_rows(cli, tmp_path):
    data = saved(tmp_path / "rows.jsonl", JARGON_ROWS)
    train = saved(tmp_path / "train.jsonl", [{"text": f"my {JARGON} broke"}])
    command = ["audit", f"{__name__}:knows_jargon", "--input", data, *SHORTER, "--json"]
    (audit,) = cli(*command, "--train", train).records
    trials = trials_of(audit)
    assert [trials[name]["rows_lost"] for name in ("dictionary:learn", "dictionary")] == [0, 3]
    assert list(audit["advice"]["train"].values()) == [1, 0, str(train), True]
    learnt = trials["dictionary:learn"]
    assert f"--defence dictionary:learn={train}" in learnt["command"]
    audit["advice"]["recommended"] = "dictionary:learn"
    assert said(audit).startswith(f"Use --defence dictionary:learn={train}. ")
    (again,) = cli(*shlex.split(learnt["command"])[1:], "--json", "--advice-share", 0).records
    assert again["clean_accuracy"] == 1


@pytest.mark.parametrize("limit", [None, 8])
def test_nothing_is_learnt_from_a_row_of_the_audited_file(limit, tmp_path, no_page):
    rows = JARGON_ROWS[::-1]
    audit = partial(audit_of, knows_jargon, rows, limit=limit)
    same = audit(train=saved(tmp_path / "same.jsonl", rows))
    assert list(trials_of(same)) == ["dictionary"]
    assert "Nothing was learnt" in said(same)
    overlapping = [{"text": f" {row['text'].upper()}!"} for row in rows]
    overlapping += [{"text": "a note", "source": rows[-1]["text"]}, {"text": "kubelet pods"}]
    found = audit(train=overlapping, out=tmp_path / "audit")
    train, trial = found["advice"]["train"], trials_of(found)["dictionary:learn"]
    assert (train["rows"], train["left_out"], trial["rows_lost"]) == (1, 12, 3)
    assert [row.text for row in seqfool.read(train["file"])] == ["kubelet pods"]
    assert train["file"] in trial["command"]
    unsaved = audit(train=saved(tmp_path / "overlapping.jsonl", overlapping), only="typos")
    trial = trials_of(unsaved)["dictionary:learn"]
    assert (trial["rows_lost"], "overlapping.jsonl" in trial["command"]) == (3, True)
    assert "The commands learn from those too" in said(unsaved)


def test_a_bad_training_file_is_refused_before_any_row_is_audited(tmp_path):
    def model(text):
        raise AssertionError

    with pytest.raises(seqfool.InputError, match="Cannot read --train"):
        audit_of(model, ROWS, train=tmp_path / "missing.csv")
    with pytest.raises(seqfool.InputError, match="--advice-share 0"):
        audit_of(model, ROWS, train=ROWS, advice_share=0)


def topics(words):
    pairs = product(enumerate(("transfer", "password", "delivery")), words)
    return [{"text": f"{word} {topic}", "label": label} for (label, topic), word in pairs]


def test_a_pipeline_is_retrained_as_its_command_would(cli, tmp_path, monkeypatch):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    train, rows = topics(PLACES), topics(["my", "the", "one", "new"])
    router = make_pipeline(TfidfVectorizer(), LogisticRegression())
    router.fit(*zip(*(row.values() for row in train), strict=True))
    monkeypatch.setattr(toys, "router", router, raising=False)
    monkeypatch.chdir(tmp_path)
    saved(Path("train.jsonl"), train)
    audit = audit_of("toys:router", rows, train="train.jsonl", rate=0.3, only="typos")
    assert audit["advice"]["recommended"] == "harden --method ngrams"
    trial = audit["advice"]["trials"][0]
    assert trial["natural"]["before"] < 0.9 < trial["natural"]["after"]
    assert cli(*shlex.split(trial["command"])[1:]).status == 0
    made = {}
    exec(trial["code"], made)
    proofs = seqfool.certify(made["pipeline"], rows, non_word=True, constraints=shorter)
    assert sum(each["certified"] for each in proofs) / len(rows) == trial["after"] == 1
    options, scope = picked(AuditOptions, {"out": "other"}), {"model": router}
    exec(Invocation(router, [], options, {}).code(Fix("harden", "ngrams"), "train.jsonl"), scope)
    assert (scope["pipeline"][-1].coef_ == made["pipeline"][-1].coef_).all()


def test_the_advice_aims_at_the_gate_that_failed():
    audit = partial(audit_of, wonder, ROWS, fail_under=0.99, rate=0.3, constraints=None)
    found = {gate: audit(gate=gate)["advice"] for gate in ("forms", "natural_typos")}
    assert [advice["aim"] for advice in found.values()] == list(found)
    assert found["forms"]["recommended"] == "unicode,dictionary"
    assert [trial["defence"] for trial in found["natural_typos"]["trials"]] == ["dictionary"]
    assert found["natural_typos"]["recommended"] == "dictionary"


def test_a_fix_that_does_nothing_for_the_failed_gate_is_not_advised():
    audit = audit_of(wonder, ROWS, gate="case", fail_under=0.9, rate=0.5, constraints=None)
    trial = trials_of(audit)["dictionary"]
    assert trial["natural"]["p_value"] < 0.05 < trial["natural"]["gained"]
    assert (trial["gained"], trial["helps"]) == (0, False)


def test_without_a_gate_it_aims_at_the_largest_loss():
    def reads_only_ascii(text):
        return [0.5, float(text.isascii() and text != "evry single castle")]

    rows, only = [f"every single {each}" for each in PLACES], "typos,forms"
    advice = audit_of(reads_only_ascii, rows, only=only, constraints=None)["advice"]
    assert (advice["aim"], advice["recommended"]) == ("forms", "unicode")
    assert audit_of(wonder, ROWS)["advice"]["aim"] == "typos"


def test_the_guard_shows_its_three_shares():
    rows = [*ROWS, {"text": "a wonderfl day", "label": 0}, {"text": "dull day", "label": 1}]
    audit = audit_of(wonder, rows, fail_under=0.9)
    guard = trials_of(audit)["guard"]
    shares = {name: list(each.values()) for name, each in guard["shares"].items()}
    assert shares["clean"] == pytest.approx([0.8, 0.1, 0.1])
    assert shares["typos"] == pytest.approx([0, 0.9, 0.1])
    assert shares["natural_typos"][0] == guard["natural"]["after"] < 0.8
    assert (guard["rows_lost"], guard["examples"][0]["suspect"]) == (1, "wonderfl")
    assert "Silently wrong" in audit._repr_html_()
    assert "guard" not in trials_of(audit_of(wonder, rows))


def test_it_says_when_no_fix_helps():
    def counts_letters(text):
        """A corrector cannot tell `cat` from `cart`, and their lengths differ."""
        return [0.5, float(len(text.split()[0]) == 3)]

    audit = audit_of(
        counts_letters, [f"cat {n}" for n in range(8)], protect_pattern="^c", constraints=None
    )
    assert audit["advice"]["recommended"] is None
    assert "None of the fixes that were tried helped" in audit._repr_html_()
    assert trials_of(audit)["dictionary"]["gained"] == 0


def test_a_gain_on_few_rows_is_not_recommended():
    audit = audit_of(wonder, ROWS[:2])
    assert trials_of(audit)["dictionary"]["gained"] == 1
    assert audit["advice"]["recommended"] is audit["advice"]["command"] is None
    assert "may be noise" in audit._repr_html_()


def test_the_test_of_a_gain_weighs_each_row_by_its_draws():
    changes = [1, 1, 1, 1, 1, 1, 1, 2, -8]
    flips = product((1, -1), repeat=len(changes))
    sums = [sum(sign * each for sign, each in zip(f, changes, strict=True)) for f in flips]
    exact = sum(abs(each) >= sum(changes) for each in sums) / len(sums)
    before, after = [Outcome(10, 8)] * 9, [Outcome(10, 8 + each) for each in changes]
    assert p_value(before, after) == p_value(after, before) == pytest.approx(exact, abs=0.02)


def test_a_defence_that_changes_unlabelled_answers_is_charged_for_it():
    trial = trials_of(audit_of(knows_jargon, [f"{JARGON} runs"]))["dictionary"]
    assert (trial["clean_lost"], trial["after"], trial["helps"]) == (1, 0, False)


def test_a_defence_that_is_there_is_not_tried_again_and_a_robust_model_needs_none():
    audit = audit_of(toys.count_good, ["good"], defence="unicode,context:model=none")
    assert audit["advice"]["trials"] == []
    robust = audit_of(lambda text: [0, 1], ["a film"])
    assert "nothing for a defence to correct" in robust._repr_html_()


@pytest.mark.parametrize(
    ("present", "fix", "defences"),
    [
        ("unicode,mine:clean", Fix("dictionary"), ["unicode", "dictionary", "mine:clean"]),
        ("guard", Fix("dictionary", after_unicode=True), ["guard", "unicode", "dictionary"]),
        ("dictionary:learn=a", Fix("context", learns=True), ["context:learn=a:learn=b"]),
        ("dictionary:learn=b", Fix("dictionary", learns=True), ["dictionary:learn=b"]),
        ("context", Fix("guard", "change=any"), ["guard:change=any", "context"]),
    ],
)
def test_a_fix_takes_its_place_among_the_defences(present, fix, defences):
    assert fix.defences(present, "b") == defences


def test_a_masked_model_that_cannot_be_had_leaves_the_advice_whole(monkeypatch):
    def offline(*_arguments):
        raise seqfool.InputError("It cannot be downloaded.")

    monkeypatch.setattr(f"{ADVICE}.fixes.FEWEST_ROWS_FOR_A_MASKED_MODEL", 0)
    monkeypatch.setattr("seqfool.defences.context.defence.load_gap_model", offline)
    monkeypatch.setattr("seqfool.defences.context.defence.is_downloaded", lambda _: False)
    trials = trials_of(audit_of(toys.count_good, ["good"], fail_under=1))
    assert trials["context"]["error"] == "It cannot be downloaded."
    assert trials["dictionary"]["rows"] == trials["guard"]["rows"] == 1


def test_no_trial_is_proved_on_a_guessed_output_type():
    def rating(text):
        return 0.95 if "wonderful" in text.split() else 0.05

    guessed, stated = (
        trials_of(audit_of(rating, ["wonderful"], fail_under=1, **options))["guard"]
        for options in ({}, {"returns": "probabilities"})
    )
    assert (guessed["after"], guessed["proved"], stated["proved"]) == (1, None, 1)


def test_stored_advice_is_kept_only_for_the_same_model_and_training_rows(tmp_path, no_page):
    audit = partial(audit_of, wonder, ["wonderful"], out=tmp_path)
    first, same = audit()["advice"], audit(same_model=True)["advice"]
    assert first == same
    assert audit(same_model=True, train=["kubelet"])["advice"]["train"]["rows"] == 1
    assert audit(same_model=True, train=["kubelet", "pods"])["advice"]["train"]["rows"] == 2
    assert audit()["advice"]["seconds"] != audit()["advice"]["seconds"]


def test_advice_that_a_release_stored_still_shows(tmp_path):
    with tarfile.open(c7a5b1e.FIXTURES / "folders.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "advised_audit"
    stored = json.loads((folder / "audit.json").read_text())["advice"]
    page = seqfool.report(folder, tmp_path / "a.md").read_text()
    assert stored["trials"]
    for trial in stored["trials"]:
        assert f"{100 * trial['gained']:+.1f}".lstrip("+") in page
        assert trial["defence"].partition(":")[0] in page


def prefixed(text):
    return "yes" if text.startswith("review: ") and "wonderful" in text else "no"


def test_the_advised_code_keeps_the_prefix():
    options = picked(AuditOptions, {"prefix": "review: "})
    scope = {"model": prefixed}
    exec(Invocation(prefixed, [], options, {}).code(Fix("unicode")), scope)
    assert scope["defended"]("wonderful film") == "yes"


@pytest.mark.parametrize(
    ("proved_before", "proved_after", "shown"),
    [
        (0.5, 1, ["50.0%", "100.0%", "+50.0"]),
        (0.5, None, ["50.0%", "at most 100.0%", "at most +50.0"]),
        (None, 1, ["at most 50.0%", "100.0%", "at least +50.0"]),
        (None, None, ["at most 50.0%", "at most 100.0%", "+50.0, unproved"]),
    ],
)
def test_the_advice_claims_no_more_of_a_gain_than_is_proved(proved_before, proved_after, shown):
    found = audit_of(wonder, ["wonderful", "12 ox"])
    found["advice"]["trials"][0]["proved_before"] = proved_before
    found["advice"]["trials"][0]["proved"] = proved_after
    assert what_to_do(found).tables[0].rows[0][3:6] == shown


def test_no_fix_is_tried_for_a_failure_that_none_answers(cli, tmp_path):
    data = saved(tmp_path / "rows.jsonl", [{"text": "wonderful"}])
    outcome = cli("audit", f"{__name__}:rating", "--input", data, "--fail-under", 0.9)
    assert "No fix answers this failure: the model's output may be" in " ".join(outcome.out.split())
    assert outcome.err.count("is read as a probability") == 1


def rating(text):
    return 0.95 if "wonderful" in text.split() else 0.55


@pytest.mark.parametrize("label", [{}, {"label": 1}])
def test_a_defence_that_changes_clean_answers_is_named_as_the_cause(label):
    rows = [{"text": text, **label} for text in ("wonderful", "so wonderful", "a dull day")]
    audit = audit_of(wonder, rows, defence=str.upper, fail_under=0.9)
    assert "counting 2 rows whose clean answer the defence changes" in audit["failure"]
    assert "clean text of 2 rows, and so is the cause" in " ".join(audit["warnings"])
    assert said(audit).startswith("The defence itself loses 2 of 3 clean rows.")


def test_the_advice_scores_no_string_again_but_to_time_or_to_verify_it(monkeypatch):
    asked, advise = [], AdviceJob.advise

    class Counted(seqfool.Model):
        task = seqfool.load(lambda text: "a", returns="label").task

        def predict(self, inputs):
            asked.extend(each.text for each in inputs)
            return [str("wonderful" in each.text.split()) for each in inputs]

        def reply(self, strings, in_full=False):
            reply = super().reply(strings)
            asked.pop()  # A string that is run alone is being verified.
            return reply

    def after_the_audit(job, stored):
        asked[:] = dict.fromkeys(asked)
        return advise(job, stored)

    monkeypatch.setattr(AdviceJob, "advise", after_the_audit)
    monkeypatch.setattr(f"{ADVICE}.trial.TEXTS_TIMED", 0)
    audit = audit_of(Counted(), [row["text"] for row in ROWS], fail_under=0.9, rate=0.3)
    assert [trial["rows"] for trial in audit["advice"]["trials"]] == [8, 8]
    assert max(Counter(asked).values()) == 1


def test_the_advice_takes_the_audits_own_draws(monkeypatch):
    monkeypatch.setattr(f"{ADVICE}.trial.MOST_DRAWS_A_ROW", 0)
    audit = audit_of(wonder, ROWS * 2, only="natural_typos", rate=0.3)
    before = trials_of(audit)["dictionary"]["before"]
    assert 0 < before == audit["accuracy"]["natural_typos"]["1"] < 1


def test_a_gate_that_stopped_early_still_gets_advice_with_training_rows():
    audit = audit_of(wonder, ROWS, only="typos", fail_under=0.9, train=["kubelet"])
    trial = trials_of(audit)["dictionary"]
    assert (audit["stopped"], trial["rows"], trial["before"], trial["helps"]) == (
        "gate",
        8,
        0,
        True,
    )
