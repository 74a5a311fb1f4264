"""Extractive question answering, against brute force over the plain model's logits."""

import json
from types import SimpleNamespace

import pytest
import torch
import toys
import transformers
from task_toys.spans import ANSWERS, PASSAGE, QUESTIONS, is_wrong, look_up, read_by, reader, tiny

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.model import input_of
from seqfool.metrics.tasks import exact_match, token_f1

LONG = " ".join(toys.CORPUS[:3] * 4).replace("story", "storyline")
ASKED = {"text": "he said cat", "pair": PASSAGE}


def untrained():
    return tiny(transformers.BertForQuestionAnswering, ["start", "end"])


@pytest.mark.parametrize("passage", [PASSAGE, "catz, dogz", LONG])
def test_the_answer_is_the_best_span_of_any_window(passage, tmp_path):
    pair, questions = untrained(), [*ANSWERS, "wh\u00e9re is it?"]
    for part in pair:
        part.save_pretrained(tmp_path)
    model, wanted = seqfool.load(tmp_path), [read_by(pair, each, passage) for each in questions]
    predictions = seqfool.predict(model, [{"text": each, "pair": passage} for each in questions])
    assert [passage[each.value["start"] : each.value["end"]] for each in predictions] == wanted
    assert not any(each.notes for each in predictions)
    assert [r.output for r in model.replies([Input.of(q, passage) for q in questions])] == wanted


def test_a_pipelines_settings_are_followed():
    def given(pair, **parameters):
        # transformers 5 has no such pipeline, so this is what is taken from one.
        model = seqfool.load(pair).copied()
        del model.options
        model.pipeline = SimpleNamespace(parameters=parameters)
        return model

    pair, rows = untrained(), [{"text": each, "pair": LONG} for each in ANSWERS]
    wanted = [read_by(pair, each, LONG, size=24, stride=4) for each in ANSWERS]
    assert toys.outputs(given(pair, max_seq_len=24, doc_stride=4), rows) == wanted
    assert all(" " not in each for each in toys.outputs(given(pair, max_answer_len=1), rows))
    row = {"text": "fine", "pair": PASSAGE}
    assert toys.outputs(given(reader(), handle_impossible_answer=True), [row]) == ["(no answer)"]
    assert toys.outputs(given(reader()), [row | {"is_impossible": True}]) != ["(no answer)"]


def test_gradients_reach_every_window():
    model, strings = seqfool.load(untrained()), Input.of("he said", LONG)
    tokens, answer = model.tokenise(strings), model.reply(strings).answer
    vectors = model.vectors(tokens.ids).requires_grad_()
    margin = model.forced_logits(tokens, vectors, answer)[0, 1]
    assert margin.item() == pytest.approx(model.rate([strings], [answer]).margins.item(), abs=1e-4)
    assert len(tokens.ids) > 2 * 64
    assert torch.autograd.grad(margin, vectors)[0].any(dim=1).all()


@pytest.mark.parametrize(
    ("answer", "right", "f1", "is_exact"),
    [
        ("The Denver Broncos!", ["denver broncos"], 1, True),
        ("Broncos", ["Carolina", "Denver Broncos"], 2 / 3, False),
        ("one one two", ["one three"], 0.4, False),
        ("北京大学。", ["北京"], 2 / 3, False),
        ("308分", ["308"], 2 / 3, False),
        ("", [""], 1, True),
        ("the", [""], 0, False),
        ("", ["A"], 0, False),
    ],
)
def test_overlap_is_squads(answer, right, f1, is_exact):
    assert (token_f1(answer, right), exact_match(answer, right)) == (pytest.approx(f1), is_exact)


def test_metrics_take_the_best_of_a_rows_answers():
    labels = [["cat", "Mat"], "on mat", "sat on mat while"]
    scores = seqfool.evaluate(look_up, [ASKED | {"label": each} for each in labels], task="qa")
    metrics = [scores[name] for name in ("accuracy", "exact_match", "f1")]
    assert metrics == pytest.approx([2 / 3, 1 / 3, (1 + 2 / 3 + 0.4) / 3])


def test_a_partly_right_answer_is_no_break_unless_any_change_counts():
    def wavering(question, _passage):
        return "dull film" if question == "what" else "film"

    row, options = {"text": "what", "pair": PASSAGE}, {"task": "qa", "method": "exhaustive"}
    assert seqfool.attack(wavering, [row], **options)[0].status == "robust"
    assert seqfool.attack(wavering, [row], any_change=True, **options)[0].status == "success"
    assert seqfool.attack(wavering, [row | {"label": "watching dull"}], **options)[0].distance == 1


def test_only_the_question_is_edited_unless_asked_and_never_the_answer():
    passages = set()

    def spy(_question, passage):
        passages.add(passage)
        return "dull film"

    model = seqfool.from_function(spy, task="qa")
    row = ASKED | {
        "label": [{"answer_start": PASSAGE.index("watching"), "text": "watching a dull"}]
    }
    options = {"method": "exhaustive", "edits": "delete"}
    seqfool.attack(model, [row], **options)
    assert passages == {PASSAGE}
    assert seqfool.attack(model, [row], field="pair", **options)[0].status == "robust"
    assert len(passages) > 30
    assert all(each.endswith(" watching a dull film") for each in passages)


def test_an_edit_of_the_passage_breaks_the_plain_model():
    (result,) = seqfool.attack(reader(), QUESTIONS[:1], field="pair")
    assert (result.adversarial, result.gradients > 0) == (result.text, True)
    assert " mat " in result.adversarial_pair
    assert is_wrong(read_by(reader(), result.text, result.adversarial_pair), "mat")


def test_a_target_is_overlapped_or_refused():
    (result,) = seqfool.attack(reader(), [ASKED], target="dull film")
    assert not is_wrong(read_by(reader(), result.adversarial, PASSAGE), "dull film")
    assert "no word of the target" in seqfool.attack(reader(), [ASKED], target="zebra")[0].error


def squad_2(folder):
    asked = [
        {"question": q, "answers": [{"text": a, "answer_start": PASSAGE.index(a)}] if a else []}
        for q, a in ANSWERS.items()
    ]
    path = folder / "squad.json"
    path.write_text(json.dumps({"data": [{"paragraphs": [{"context": PASSAGE, "qas": asked}]}]}))
    return path


def test_data_with_unanswerable_questions_lets_the_model_give_no_answer(tmp_path):
    path = squad_2(tmp_path)
    assert seqfool.evaluate(reader(), path)["exact_match"] == 1
    run = seqfool.attack(reader(), path, out=tmp_path / "run")
    last = run[3]
    assert (last.output, last.value, last.expected, last.correct) == ("(no answer)", None, [], True)
    assert last.adversarial_value["text"] == read_by(reader(), last.adversarial, PASSAGE)
    assert seqfool.transfer(tmp_path / "run", reader())[0]["transferred"] == 4
    (alone,) = seqfool.predict(reader(), "fine", pair=PASSAGE)
    assert alone.output == read_by(reader(), "fine", PASSAGE)
    assert seqfool.evaluate(look_up, path, task="qa")["exact_match"] == 0.75


MAT = {"start": 15, "end": 18, "text": "mat"}


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda question, passage: "Mat", MAT),
        (lambda pair: pair[1].split()[4], MAT),
        (lambda pairs: [passage.split()[4] for _, passage in pairs], MAT),
        (lambda question, context=None: {"answer": context[15:18], "start": 15, "end": 18}, MAT),
        (lambda question, passage: [{"start": 15, "end": 18}], MAT),
        (lambda question, passage: {"answer": "mat", "start": 4, "end": 5}, MAT),
        (lambda question, passage: "a rug", {"text": "a rug"}),
        (lambda question, passage: {"answer": "", "start": 0, "end": 0}, None),
        (lambda question, passage: None, None),
    ],
)
def test_a_function_may_answer_in_any_usual_form(function, value):
    assert seqfool.predict(function, [ASKED], task="qa", prefix="Q: ")[0].value == value


def test_a_batched_function_of_two_arguments_gets_two_lists():
    model = seqfool.from_function(
        lambda qs, ps: list(map(look_up, qs, ps)), task="qa", batched=True
    )
    assert seqfool.evaluate(model, QUESTIONS)["exact_match"] == 1


def test_bad_input_is_named():
    with pytest.raises(seqfool.InputError, match="--pair"):
        seqfool.predict(reader(), "he said cat")
    with pytest.raises(seqfool.InputError, match="no room"):
        seqfool.predict(reader(), "we " * 40, pair=LONG)
    with pytest.raises(seqfool.InputError, match="--template"):
        seqfool.load(reader(), template="{text} {pair}")


@pytest.mark.parametrize("output", [0.5, (15, 18), [MAT, MAT]])
def test_a_function_that_gives_something_else_stops_the_job(output):
    with pytest.raises(seqfool.InputError, match="must give a string"):
        seqfool.attack(lambda question, passage: output, QUESTIONS, task="qa")


def test_behind_a_defence_the_span_points_into_the_raw_passage():
    raw = PASSAGE.replace("t", "t\u200b").replace("mat", "m\u200bat")
    (own,) = seqfool.predict(reader(), "he said cat", pair=raw, defence="unicode")
    assert own.value["text"] == raw[own.value["start"] : own.value["end"]] == "m\u200bat"


def test_the_loss_follows_the_answer_into_an_edited_passage():
    pair, edited = untrained(), "x y " + PASSAGE
    model, (row,) = seqfool.load(pair), seqfool.read(QUESTIONS[1:2])
    answer = model.right_answer(row, input_of(model, row))
    batch = pair[1](row.text, edited, return_tensors="pt")
    last = torch.tensor([batch["input_ids"].shape[1] - 2])
    plain = pair[0](**batch, start_positions=last - 1, end_positions=last).loss
    assert torch.allclose(model.losses([Input.of(row.text, edited)], [answer]).mean(), plain)


def test_hardening_learns_the_answers_and_when_to_give_none(tmp_path):
    path, out = squad_2(tmp_path), tmp_path / "model"
    assert seqfool.evaluate(untrained(), path)["exact_match"] < 0.5
    options = {"steps": 200, "learning_rate": 5e-3, "audit_rows": 0, "method": "none"}
    seqfool.harden(untrained(), path, out=out, **options)
    assert seqfool.evaluate(out, path)["exact_match"] == 1


@pytest.mark.hub
def test_a_real_reader_is_read_as_the_plain_model():
    name = "distilbert/distilbert-base-cased-distilled-squad"
    pair = (
        transformers.AutoModelForQuestionAnswering.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    passage = "Marie Curie was born in Warsaw in 1867, and later moved to Paris."
    row = {"text": "Where was she born?", "pair": passage, "label": "Warsaw"}
    (result,) = seqfool.attack(name, [row], device="cpu", max_queries=60)
    assert result.value == {"start": 24, "end": 30, "text": "Warsaw"}
    assert result.adversarial_output == read_by(pair, result.adversarial, passage, 384, 128)
    assert "Warsaw" not in result.adversarial_output
