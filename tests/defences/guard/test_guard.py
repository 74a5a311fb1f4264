"""What the guard flags, what that costs, and the three shares that commands show behind it."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import mock_server
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.model import full_fingerprint
from seqfool.core.result import FLAGGED

ROWS = [
    {"text": "wonderful wonderful", "label": "good"},
    {"text": "wonderful", "label": "good"},
    {"text": "wonderfl", "label": "bad"},
    {"text": "boring", "label": "good"},
]
"""No typo changes the first, and any the second. The third is flagged, and the last is wrong."""
THREE = {
    "clean": {"right": 0.5, "flagged": 0.25, "silently_wrong": 0.25},
    "under_attack": {"right": 0.25, "flagged": 0.5, "silently_wrong": 0.25},
}


def mood(text):
    return "good" if "wonderful" in text.split() else "bad"


MOOD = seqfool.from_function(mood, ["bad", "good"], returns="label")


class Counting:
    def __init__(self, defence="guard", **options):
        self.seen = []
        bare = seqfool.from_function(self.answer, returns="label", batched=False)
        self.model = seqfool.defend(bare, defence, **options)

    def answer(self, text):
        self.seen.append(text)
        return mood(text)

    def reply(self, text):
        self.seen.clear()
        return self.model.reply(Input.of(text))


@pytest.mark.parametrize(
    ("text", "word", "correction"),
    [
        ("a wonderfl film", "wonderfl", "wonderful"),
        ("Zorn's flim is 'wondreful' wonderfl", "wonderfl", "wonderful"),
        ("so won derful", "won derful", "wonderful"),
        ("a wonderfulfilm", "wonderfulfilm", "wonderful film"),
        ("w0nderful", "w0nderful", "wonderful"),
        ("3wonderful days", "3wonderful", "3 wonderful"),
    ],
)
def test_a_flag_names_the_word_and_its_correction(text, word, correction):
    reply = Counting().reply(text)
    start = text.index(word)
    place = {"field": "text", "start": start, "end": start + len(word)}
    assert reply.suspect == place | {"word": word, "correction": correction}
    assert reply.output == mood(text)


def test_a_correction_has_the_case_of_the_typed_word():
    model = seqfool.defend(lambda text: "wonderful" in text.lower(), "guard")
    for typed, meant in [
        ("WONDERFL", "WONDERFUL"),
        ("Xonderful", "Wonderful"),
        ("'xonderful'", "wonderful"),
    ]:
        assert model.reply(Input.of(typed)).suspect["correction"] == meant


def test_a_correction_keeps_the_spaces_around_it():
    for text in ("I won ' t go", "Ca n ' t watch"):
        suspect = (
            seqfool.defend(lambda each, text=text: each == text, "guard")
            .reply(Input.of(text))
            .suspect
        )
        assert all(suspect[key] == suspect[key].strip() for key in ("word", "correction"))


def test_listed_words_cost_one_pass_and_a_harmless_typo_no_flag():
    counting = Counting()
    for text in ("a wonderful film, isn't it 's 42?", "", " ", "?!"):
        assert not counting.reply(text).flagged
        assert counting.seen == [text]
    assert not counting.reply("a wonderful flim").flagged
    assert "a wonderful film" in counting.seen


def test_the_work_grows_in_step_with_the_typos_until_the_limit_flags():
    counting, passes = Counting("guard:limit=50"), []
    for typos in (1, 2, 4):
        assert not counting.reply("cinemma " * typos).flagged
        passes.append(len(counting.seen) - 1)
    assert passes == [passes[0] * typos for typos in (1, 2, 4)]
    for word in ("cinemma", "qqqqqqq"):
        assert counting.reply(f"{word} " * 10_000).suspect["word"] == word
        assert len(counting.seen) == 1


@pytest.mark.parametrize("settings", [{}, {"lowercase": False}, {"preprocessor": str.strip}])
def test_a_letter_case_is_spared_only_if_a_pipeline_cannot_see_it(settings):
    texts = ["wonderFul", "boring", "dull"]
    pipeline = make_pipeline(CountVectorizer(**settings), LogisticRegression(C=100))
    model = seqfool.load(pipeline.fit(texts, [1, 0, 0]))
    assert seqfool.defend(model, "guard").reply(Input.of("wonderxul")).flagged
    one, other = model.keys([Input.of("wonderful"), Input.of("wonderFul")])
    assert (one == other) == (not settings)


def test_two_typos_are_undone_on_request():
    assert not Counting().reply("wnderfl").flagged
    assert Counting("guard:typos=2").reply("wnderfl").suspect["correction"] == "wonderful"


def test_learnt_words_are_listed(tmp_path):
    def is_kubelet(text):
        return "kubelet" in text

    (tmp_path / "own.txt").write_text("The kubelet is wonderfl.\n")
    assert not seqfool.defend(is_kubelet, "guard").reply(Input.of("kubelte")).flagged
    learnt = seqfool.defend(is_kubelet, f"guard:learn={tmp_path / 'own.txt'}")
    assert learnt.reply(Input.of("kubelte")).suspect["correction"] == "kubelet"
    assert not Counting(learn=["wonderfl"]).reply("wonderfl").flagged


def test_the_candidates_go_through_the_corrector():
    def corrector(text):
        return text.replace("wonderfl", "wonderful")

    counting = Counting(["guard", corrector])
    reply = counting.reply("wonderfl")
    assert reply.output == "good"
    assert "wonderfl" not in counting.seen
    shouting = Counting(["guard", str.upper])
    assert not shouting.reply("wonderfl").flagged
    assert all(map(str.isupper, shouting.seen))


@pytest.mark.parametrize("defence", ["unicode,guard", "guard,guard", "deletion,guard"])
def test_the_guard_comes_first(defence):
    with pytest.raises(seqfool.InputError, match="must come first"):
        seqfool.defend(MOOD, defence)


def test_a_vote_cannot_be_certified_behind_the_guard():
    with pytest.raises(seqfool.InputError, match="--method exact"):
        seqfool.certify(MOOD, "wonderful", method="deletion", defence="guard")


@pytest.mark.parametrize("setting", ["typos=3", "limit=0", "change=nan", "chrf=101", "learn=", "x"])
def test_a_bad_setting_is_refused(setting):
    with pytest.raises(seqfool.InputError, match="Its settings are"):
        seqfool.defend(MOOD, f"guard:{setting}")


def test_every_setting_is_fingerprinted_and_a_worker_gets_the_same_guard():
    models = [seqfool.defend(MOOD, each) for each in ("guard", "guard:typos=2", "guard:limit=9")]
    models += [
        seqfool.defend(MOOD, "guard:change=any"),
        seqfool.defend(MOOD, "guard", learn=["xq"]),
    ]
    assert len(set(map(full_fingerprint, models))) == len(models)
    sent = pickle.loads(pickle.dumps(seqfool.defend(seqfool.from_function(str.isupper), "guard")))
    assert sent.reply(Input.of("GOOx")).flagged


def test_threads_share_a_guard():
    model = seqfool.defend(MOOD, "guard")
    inputs = [Input.of(f"wonder{letter}ul {n}") for n in range(20) for letter in "fx"]
    with ThreadPoolExecutor(8) as pool:
        assert [each.flagged for each in pool.map(model.reply, inputs)] == [False, True] * 20


def test_a_server_is_guarded():
    with mock_server.running() as server:
        served = {"base_url": server.url, "template": "{text}", "choices": "Positive,Negative"}
        (record,) = seqfool.certify("mock", "good film", defence="guard", non_word=True, **served)
        assert record["certified"]
        assert record["flagged_under_attack"]
        assert len(server.prompts) < 200  # There are over 400 such typos.


def test_an_attack_shows_three_shares(tmp_path):
    run = seqfool.attack(
        MOOD, ROWS, defence="guard", method="exhaustive", non_word=True, out=tmp_path, figures=False
    )
    assert [each.status for each in run] == ["robust", "robust", "skipped", "skipped"]
    assert (run[2].flagged, run[2].correct, run[2].notes) == (True, False, [FLAGGED])
    assert run.summary["shares"] == seqfool.load_run(tmp_path).summary["shares"] == THREE
    assert (run.summary["clean_accuracy"], run.summary["accuracy_under_attack"]) == (0.5, 0.5)
    assert (
        "25.0% right, 50.0% flagged, 25.0% silently wrong" in (tmp_path / "report.html").read_text()
    )
    assert "shares" not in seqfool.attack(MOOD, ROWS).summary


@pytest.mark.parametrize("method", ["guided", "random", "charmer"])
def test_a_search_reports_only_silent_breaks(method):
    model = seqfool.defend(lambda text: "good" in text.split(), "guard")
    (result,) = seqfool.attack(model, "good film", method=method, max_edits=1)
    assert result.status == "success"
    assert not model.reply(Input.of(result.adversarial)).flagged
    (result,) = seqfool.attack(model, "good film", method=method, max_edits=1, non_word=True)
    assert (result.status, result.flagged_under_attack, result.notes) == ("failed", True, [])


def test_a_certificate_shows_three_shares(tmp_path):
    records = seqfool.certify(MOOD, ROWS, defence="guard", non_word=True, out=tmp_path)
    assert [each["certified"] for each in records] == [True, True, False, True]
    assert records[2]["suspect"]["correction"] == "wonderful"
    assert "or a flag" in records[0]["covers"]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["shares"] == THREE
    assert summary["certified_accuracy"] == {"0": 0.5, "1": 0.5}


def test_a_transfer_shows_three_shares_and_gates_on_silent_errors():
    rows = [
        {"text": "wonderful", "label": "good"},
        {"text": "wonderful flim", "label": "good"},
    ]
    run = seqfool.attack(MOOD, rows, non_word=True, max_edits=1, protect="flim")

    def target(text):
        return "bad" if "film" in text else mood(text)

    model = seqfool.from_function(target, ["bad", "good"], returns="label")
    (cell,) = seqfool.transfer(run, model, defence="guard", fail_under=0.5)
    assert cell["shares"] == {
        "clean": {"right": 0.5, "flagged": 0.5, "silently_wrong": 0.0},
        "under_attack": {"right": 0.0, "flagged": 1.0, "silently_wrong": 0.0},
    }
    assert (cell["transferred"], cell["accuracy"], cell["passed"]) == (0, 0.0, True)
    assert not seqfool.transfer(run, model, defence="guard", fail_under=0.6)[0]["passed"]
