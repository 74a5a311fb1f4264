"""The search of a model that gives only labels, on models whose weak spots are known."""

import json
import re
from random import Random

import pytest
from mock_server import running
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import seqfool
from seqfool.search.lessons import FIRST_BATCH
from seqfool.search.methods.guided import LabelOnlySearch

NOUNS = (
    "garden window river market letter winter doctor island animal number summer father "
    "mother castle bridge forest valley school office silver"
).split()
TEXT = "the garden was lovely and the people were friendly"


def sentences(count):
    return [" ".join(Random(number).sample(NOUNS, 2)) for number in range(count)]


def labelled(function):
    return seqfool.from_function(function, ["no", "yes"], returns="label")


def has_a_q(text):
    return "yes" if "q" in text else "no"


def found(run):
    return [(each.status, each.adversarial, each.queries) for each in run]


@pytest.fixture
def searches(monkeypatch):
    """Collect what each search of a label-only model was given."""
    started, run = [], LabelOnlySearch.run
    monkeypatch.setattr(LabelOnlySearch, "run", lambda s: started.append(s.search) or run(s))
    return started


def _estimator():
    chain = make_pipeline(CountVectorizer(), OutputCodeClassifier(MultinomialNB(), random_state=0))
    return chain.fit(["lovely", "dull", "dull", "rain"], ["good", "bad", "bad", "wet"])


def _lovely(text):
    return "lovely" in text.split()


def _differs(clean, edited):
    return clean.output != edited.output


def _places(text):
    return [(*each.span(), "LOC") for each in re.finditer(r"\bgarden\b", text)]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda text: "yes" if _lovely(text) else "no", {"returns": "label"}),
        (lambda text: "yes" if _lovely(text) else "no", {"returns": "label", "target": "no"}),
        (lambda text: int(_lovely(text)), {"returns": "label", "defence": "unicode"}),
        (lambda text: int(_lovely(text)), {"returns": "label", "template": "Rate: {text}"}),
        (lambda text: int(_lovely(text)), {"returns": "label", "goal": _differs}),
        (lambda text: ["nice"] * _lovely(text), {"returns": "multilabel"}),
        (_places, {"returns": "spans"}),
        (_estimator(), {}),
    ],
)
def test_it_is_the_default_without_scores(model, options, searches):
    (result,) = seqfool.attack(model, TEXT, **options)
    assert (result.status, result.distance, result.method) == ("success", 1, "guided")
    assert len(searches) == 1
    assert result.queries <= 24


@pytest.mark.parametrize(
    ("model", "returns"),
    [
        (lambda text: [0.2, 0.8] if _lovely(text) else [0.7, 0.3], "probabilities"),
        (lambda text: {"label": str(_lovely(text)), "score": 0.9}, "label"),
        (lambda text: 5.0 * _lovely(text), "number"),
        (lambda text: "a fine day" if _lovely(text) else "nothing", "text"),
    ],
)
def test_scores_and_graded_answers_keep_the_general_search(model, returns, searches):
    (result,) = seqfool.attack(model, TEXT, returns=returns)
    assert (result.status, searches) == ("success", [])


@pytest.mark.parametrize("gives_log_probs", [False, True])
def test_a_server_gets_it_unless_it_gives_log_probabilities(gives_log_probs, searches, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with running() as server:
        server.gives_log_probs = gives_log_probs
        options = {"base_url": server.url, "choices": "negative,positive"}
        (result,) = seqfool.attack("tiny", "it was a good film", **options)
    assert (result.status, result.distance) == ("success", 1)
    assert len(searches) == (not gives_log_probs)


@pytest.mark.parametrize(
    ("text", "word", "options"),
    [
        (TEXT, "lovely", {"alphabet": "human"}),
        (TEXT, "lovely", {"alphabet": "homoglyph"}),
        (TEXT, "lovely", {"alphabet": "invisible"}),
        (TEXT, "lovely", {"edits": "swap", "non_word": True}),
        (TEXT, "lovely", {"unit": "word", "edits": "substitute,insert,delete,swap"}),
        (TEXT, "lovely", {"synonyms": {"lovely": ["pretty"], "people": ["folk"]}}),
        ("der Garten war wunderschön und groß", "wunderschön", {"language": "de"}),
        ("这部电影非常好看", "好看", {"language": "zh"}),
    ],
)
def test_every_kind_of_edit_and_language(text, word, options, searches):
    (result,) = seqfool.attack(labelled(lambda t: "yes" if word in t else "no"), text, **options)
    assert (result.status, result.distance, len(searches)) == ("success", 1, 1)
    assert word not in result.adversarial


@pytest.mark.parametrize("needed", [2, 3, 4])
def test_it_finds_the_fewest_edits(needed):
    words = ["garden", "lovely", "people", "friendly"][:needed]
    model = labelled(lambda text: "yes" if set(words) & set(text.split()) else "no")
    (result,) = seqfool.attack(model, TEXT, within_words=True)
    assert (result.status, result.distance) == ("success", needed)
    (short,) = seqfool.attack(model, TEXT, within_words=True, max_edits=needed - 1)
    assert short.status == "failed"


def test_probes_find_the_word_that_matters_in_a_long_text():
    filler = [Random(0).choice(NOUNS) + str(number) for number in range(200)]
    model = labelled(lambda text: "yes" if "cat" in text.split() else "no")
    texts = [" ".join([*filler[:at], "cat", *filler[at:]]) for at in (20, 100, 190)]
    run = seqfool.attack(model, texts, max_edits=1)
    # It is the least promising word by its spelling, so one typo of each word would come first.
    assert [(each.status, each.queries < 130) for each in run] == [("success", True)] * 3


def test_a_typo_that_makes_another_word_comes_early():
    model = labelled(lambda text: "yes" if "cash" in text.split() else "no")
    (result,) = seqfool.attack(model, "please send the case today", max_edits=1)
    assert result.adversarial == "please send the cash today"
    assert result.queries <= 64  # A sweep takes 1,400.


def test_a_budget_is_used_up_and_max_proves():
    model = labelled(lambda _: "no")
    assert seqfool.attack(model, TEXT, max_edits=1, max_queries=700)[0].queries == 700
    assert seqfool.attack(model, TEXT, max_edits=3, max_queries=700)[0].queries == 700
    assert seqfool.attack(model, "ab", max_edits=1, max_queries=700)[0].status == "failed"
    assert seqfool.attack(model, "ab cd", max_edits=1, effort="max")[0].status == "robust"


def test_queries_go_in_batches():
    sizes = []

    def never(texts: list[str]):
        sizes.append(len(texts))
        return ["no"] * len(texts)

    model = labelled(never)
    sizes.clear()
    (result,) = seqfool.attack(model, TEXT)
    assert result.queries / len(sizes) > 6


ROWS = sentences(FIRST_BATCH + 8)


def attack_rows(rows=ROWS, **options):
    model = labelled(lambda text: "yes" if "q" in text else "no")
    return seqfool.attack(model, rows, max_edits=1, effort="high", figures=False, **options)


@pytest.fixture(scope="module")
def expected():
    return found(attack_rows())


def test_the_first_batch_teaches_the_others(expected):
    untaught = found(attack_rows(ROWS[FIRST_BATCH:]))
    assert {status for status, *_ in expected[FIRST_BATCH:]} == {"success"}
    taught_cost = sum(queries for *_, queries in expected[FIRST_BATCH:])
    assert 2 * taught_cost < sum(queries for *_, queries in untaught)
    assert found(attack_rows(ROWS[:FIRST_BATCH][::-1])) == expected[:FIRST_BATCH][::-1]


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 3, "pool": 7}, {"pool": 64}])
def test_results_do_not_depend_on_batches(expected, options):
    assert found(attack_rows(**options)) == expected


def test_results_do_not_depend_on_workers(expected):
    assert found(attack_rows(workers=2)) == expected


@pytest.mark.parametrize("kept", [range(5), range(FIRST_BATCH + 3), [0, 9, 17, 20]], ids=str)
def test_results_do_not_depend_on_resuming(expected, kept, tmp_path):
    attack_rows(out=tmp_path)
    lines = (tmp_path / "results.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "results.jsonl").write_text("".join(lines[number] for number in kept))
    assert found(attack_rows(out=tmp_path)) == expected


def test_a_stored_row_is_checked_with_the_lessons_that_it_had(tmp_path, searches):
    rows = [*ROWS[:FIRST_BATCH], "never"]
    model = labelled(lambda text: has_a_q(text) if len(text) > 8 else "no")
    for _ in range(2):
        searches.clear()
        seqfool.attack(model, rows, max_edits=1, effort="max", out=tmp_path, figures=False)
        own = [each for each in searches if each.space.original.text == "never"]
        assert own
        assert all({edit.replacement for _, edit in each.lessons} == {"q"} for each in own)


def test_a_run_that_began_with_the_general_search_keeps_it(tmp_path, searches, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("seqfool.runs.job.is_unscored", lambda _: False)
        earlier.setattr("seqfool.search.protocol.is_unscored", lambda _: False)
        before = found(attack_rows(ROWS[:4], out=tmp_path))
    assert "first_batch" not in json.loads((tmp_path / "run.json").read_text())
    lines = (tmp_path / "results.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "results.jsonl").write_text(lines[0])
    assert (found(attack_rows(ROWS[:4], out=tmp_path)), searches) == (before, [])


def test_the_audit_teaches_it_too(searches, monkeypatch):
    monkeypatch.setattr("seqfool.commands.audit.search.RowSearch.can_try_all", lambda *_: False)
    rows = [{"text": f"{noun} lovely", "label": "yes"} for noun in NOUNS]
    seqfool.audit(labelled(lambda t: "yes" if _lovely(t) else "no"), rows, only="typos")
    taught = {each.space.original.text for each in searches if each.lessons}
    assert len(taught) == len(NOUNS) - FIRST_BATCH
