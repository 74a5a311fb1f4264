"""A label means to the model what it means in the data: a class, a choice or a document."""

import hashlib
import json

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import seqfool
from seqfool.core.example import choice_named, choices_in


def mood(text):
    return "glad" if "good" in text else "sad"


def scores(text):
    return {"sad": 0.1, "glad": 0.9} if "good" in text else {"sad": 0.9, "glad": 0.1}


def fingerprint(model, rows, **options):
    return seqfool.attack(model, rows, max_queries=1, **options).description["input"]["fingerprint"]


def as_written(*rows):
    """Return the frozen fingerprint of rows of a text and a label."""
    written = (json.dumps([text, None, label, None, None]) for text, label in rows)
    return hashlib.sha256("".join(written).encode()).hexdigest()


@pytest.mark.parametrize("model", [mood, scores])
def test_a_list_of_one_label_is_that_label(model):
    rows = [("good", ["glad"]), ("bad", ["sad"]), ("good", ["sad"])]
    assert seqfool.evaluate(model, rows)["accuracy"] == 2 / 3
    assert [each.label for each in seqfool.attack(model, [*rows[:2], ("good", [])])] == [
        "glad",
        "sad",
        None,
    ]


def test_a_classifier_trains_on_lists_of_one_label(tmp_path):
    rows = [("good", ["glad"]), ("bad", ["sad"])] * 20
    seqfool.train("classifier", rows, out=tmp_path, steps=1)
    assert seqfool.load(tmp_path).labels == ["glad", "sad"]


def test_a_multi_label_model_keeps_its_lists():
    rows = [("good", ["glad"]), ("bad", ["sad"])]
    assert fingerprint(scores, rows, returns="multilabel") == as_written(*rows)


def test_spans_that_a_preset_found_are_no_labels_for_a_classifier():
    entity = {"label": "X", "start_offset": 0, "end_offset": 4}
    rows = [{"text": "good", "entities": [entity]}]
    assert fingerprint(mood, rows) == as_written(("good", None))
    found = seqfool.evaluate(lambda text: [(0, 4, "X")], rows, returns="spans")
    assert found["f1"] == 1


def test_a_job_that_needs_no_labels_takes_any():
    assert seqfool.predict(mood, [("good", ["sad", "glad"])])[0].output == "glad"


def test_nested_answers_stay_labels():
    row = {"q": {"ask": "Who?", "in": "Ann did"}, "answers": [{"text": "Ann", "answer_start": 0}]}
    rows = seqfool.read([row], columns={"text": "q.ask", "pair": "q.in", "label": "answers"})
    assert seqfool.evaluate(lambda question, passage: "Ann", rows, task="qa")["f1"] == 1


def with_classes(path, names, labels, kind=lambda classes: classes):
    features = {"label": kind({"_type": "ClassLabel", "names": names})}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table({"text": ["good", "bad"], "label": labels}, metadata=about), path)
    return path


def test_a_class_goes_by_its_name(tmp_path):
    swapped = with_classes(tmp_path / "a.parquet", ["GLAD", "SAD"], [0, 1])
    for model in (mood, scores):
        assert seqfool.evaluate(model, swapped)["accuracy"] == 1
    several = with_classes(
        tmp_path / "b.parquet", ["glad", "sad"], [[0], [1]], lambda each: {"feature": each}
    )
    assert seqfool.evaluate(scores, several, returns="multilabel")["accuracy"] == 1
    short = with_classes(tmp_path / "c.parquet", ["pos", "neg"], [0, 1])
    for label_map in ({"pos": "glad", "neg": "sad"}, {0: "glad", 1: "sad"}):
        assert seqfool.evaluate(scores, seqfool.read(short, label_map=label_map))["accuracy"] == 1


@pytest.mark.parametrize("names", [["sad", "glad"], ["neg", "pos"], ["1", "2"]])
def test_a_class_keeps_its_number_where_no_name_says_otherwise(names, tmp_path):
    path = with_classes(tmp_path / "a.parquet", names, [1, 0])
    for model in (scores, lambda text: int("good" in text)):
        assert seqfool.evaluate(model, path)["accuracy"] == 1
        assert fingerprint(model, path) == as_written(("good", 1), ("bad", 0))


@pytest.mark.parametrize("role", ["label", "reference"])
def test_a_worked_solution_counts_as_its_final_answer(role, tmp_path):
    rows = [{"text": "2 and 5", role: "2 + 5 = 7\n#### 7"}, {"text": "1 and 1", role: "#### 3\n"}]

    def solver(text):
        return f"I make it {sum(int(word) for word in text.split() if word.isdigit())} in all."

    assert seqfool.evaluate(solver, rows, answer_pattern=r"it (\d+)")["accuracy"] == 0.5
    seqfool.augment(rows, out=tmp_path / "a.jsonl")
    assert next(seqfool.read(tmp_path / "a.jsonl")).columns[role] == rows[0][role]


CHOICES = [[1, 2, 3], [2, 0, 1], [4, 5, 6]]
QUESTIONS = ["first", "second", "third"]


def choice_files(tmp_path, choices, labels):
    frame = pd.DataFrame(
        {"question": QUESTIONS[: len(labels)], "choices": choices, "label": labels}
    )
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.assign(choices=list(map(json.dumps, choices))).rename(columns=str.title).to_csv(
        tmp_path / "a.csv"
    )
    return tmp_path / "a.jsonl", tmp_path / "a.csv"


def chosen(path, **options):
    return [choice_named(choices_in(row), row.label) for row in seqfool.read(path, **options)]


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize(
    ("labels", "right"), [([1, 2, 0], "214"), ([2, 1, 4], "214"), (list("BCA"), "214")]
)
def test_all_rows_decide_whether_labels_are_places_or_answers(labels, right, kind, tmp_path):
    choices = [list(map(kind, own)) for own in CHOICES]
    answers = dict(zip(QUESTIONS, right, strict=True))
    for path in choice_files(tmp_path, choices, labels):
        assert chosen(path) == list(right)
        for shift, accuracy in ((0, 1), (1, 0)):

            def model(prompt, shift=shift):
                return str(int(answers.get(prompt.split()[0], 0)) + shift)

            found = seqfool.evaluate(model, path, template="{text} {choices}")
            assert (found["accuracy"], found["errors"]) == (accuracy, 0)


def test_labels_that_may_be_places_or_answers_are_asked_about(tmp_path):
    for path in choice_files(tmp_path, CHOICES[:2], [2, 1]):
        with pytest.raises(seqfool.InputError, match="--choice-labels text or"):
            chosen(path)
        assert chosen(path, choice_labels="text") == ["2", "1"]
        assert chosen(path, choice_labels="index") == ["3", "0"]


@pytest.mark.parametrize(
    ("choices", "labels", "answer"),
    [
        (["ice", "steam"], [1, 0], "steam"),
        (["ice", "steam"], ["B", "A"], "steam"),
        (["ice", "steam"], ["B", "A"], "B"),
        (["ice", "steam"], [1, 0], 1),
        (["ice", "steam"], [2, 1], "steam"),
        ({"text": ["ice", "steam", "rain"], "label": ["1", "2", "3"]}, ["2", "1"], "steam"),
    ],
)
def test_a_function_may_answer_with_a_choice_or_as_the_labels_do(choices, labels, answer):
    rows = [{"question": "Which is hot?", "choices": choices, "label": each} for each in labels]
    for each, accuracy in ((rows + rows[:1], 2 / 3), (rows + rows[1:], 1 / 3)):
        found = seqfool.evaluate(lambda _: answer, each, template="{text} {choices}")
        assert (found["accuracy"], found["errors"]) == (accuracy, 0)


WORDS = ("kettle", "ladder", "violin")
CORPUS = [{"_id": f"d{n}", "title": word, "text": f"page {n}"} for n, word in enumerate(WORDS)]
QUERIES = [{"_id": n, "text": word} for n, word in enumerate(["unjudged", *WORDS])]
JUDGED = [(1, "d0", 1), (2, "d0", 0), (2, "d1", 2), (3, "d0", 1)]


def embed(texts):
    return [[0.01, *(float(word in text) for word in WORDS)] for text in texts]


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("test.tsv", "query-id\tcorpus-id\tscore\n", "{}\t{}\t{}\n"),
        ("test.csv", "relevance,doc_id,qid\n", "{2},{1},{0}\n"),
        ("bare.tsv", "", "{}\t{}\t{}\n"),
        ("trec.txt", "", "{} 0 {} {}\n"),
        ("a.jsonl", "", '{{"query-id": {}, "corpus-id": "{}", "score": {}}}\n'),
    ],
)
def test_qrels_give_the_labels_and_titles_are_read(name, header, line, tmp_path):
    (tmp_path / name).write_text(header + "".join(line.format(*each) for each in JUDGED))
    found = seqfool.evaluate(embed, QUERIES, corpus=CORPUS, qrels=tmp_path / name)
    assert (found["accuracy"], found["rows"], found["errors"]) == (2 / 3, 3, 0)


def test_qrels_hold_through_a_limit_a_loaded_model_and_a_replay(tmp_path):
    qrels = {1: {"d0": 1}, 2: ["d1"]}
    model = seqfool.load(embed, corpus=CORPUS, qrels=qrels)
    run = seqfool.attack(model, QUERIES, limit=2, out=tmp_path / "run", figures=False)
    assert [(each.id, each.label, each.status) for each in run] == [
        (0, ["d0"], "success"),
        (1, ["d1"], "success"),
    ]
    (same,) = seqfool.transfer([run], [embed], corpus=CORPUS)
    (other,) = seqfool.transfer([run], [embed], corpus=CORPUS, qrels={1: "d2", 2: "d2"})
    assert same["rows"] == 2
    assert same != other


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        (["kettle"], {}, "Give the rows an id column"),
        (QUERIES, {"qrels": {"q9": "d0"}}, "judge none of the queries"),
        (QUERIES, {"qrels": {1: {"d0": 0}}}, "no document a score above 0"),
        (QUERIES, {"qrels": [{"a": 1, "b": 2}]}, "Their columns are a, b"),
    ],
)
def test_qrels_that_do_not_fit_are_refused(queries, options, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.evaluate(embed, queries, **{"corpus": CORPUS, "qrels": {1: "d0"}, **options})


def test_the_length_of_a_function_s_vectors_does_not_matter():
    def tiny(texts):
        return [[1e-60 * each for each in vector] for vector in embed(texts)]

    found = seqfool.predict(tiny, list(WORDS), corpus=CORPUS)
    assert [each.value[0] for each in found] == ["d0", "d1", "d2"]


def test_a_titled_document_is_still_known_by_its_text():
    rows = [{"text": "ladder", "pair": "page 1"}]
    assert seqfool.evaluate(embed, rows, corpus=CORPUS)["accuracy"] == 1


@pytest.mark.parametrize("model", [mood, scores])
def test_several_labels_are_an_error_for_a_model_that_gives_one(model, caplog):
    found = seqfool.evaluate(model, [("good", ["glad"]), ("bad", ["sad", "glad"])])
    assert (found["accuracy"], found["errors"]) == (1, 1)
    assert "gives one answer" in caplog.text
