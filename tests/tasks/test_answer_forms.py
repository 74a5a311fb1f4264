"""A model class must give answers in the form that its task reads."""

import numpy as np
import pytest

import seqfool

ROW = {"text": "a film", "pair": "a passage"}


def model_giving(task, value):
    class Constant(seqfool.Model):
        takes_pairs = True

        def predict(self, inputs):
            return [value] * len(inputs)

    Constant.task = task
    return Constant()


@pytest.mark.parametrize(
    ("task", "value"),
    [
        ("classification", {"pos": 0.7, "neg": 0.3}),
        ("classification", [0.7, 0.3]),
        ("classification", np.array([0.7, 0.3])),
        ("classification", ("pos", 0.7)),
        ("classification", np.float32(0.7)),
        ("multilabel", {"film": 0.9, "music": 0.1}),
        ("multilabel", [0.9, 0.1]),
        ("multilabel", "film"),
        ("regression", [0.7]),
        ("next_word", {"is": 0.7}),
        ("seq2seq", ["ein", "Film"]),
        ("tagging", [(2, 6, "THING")]),
        ("qa", "passage"),
        ("ranking", ["1", "0"]),
    ],
)
def test_scores_are_never_taken_for_an_answer(task, value):
    with pytest.raises(seqfool.InputError, match=rf"task {task} it must give.*from_function"):
        seqfool.attack(model_giving(task, value), [ROW])


@pytest.mark.parametrize(
    ("task", "value", "output"),
    [
        ("classification", np.int64(1), "1"),
        ("classification", np.True_, "True"),
        ("classification", 1.0, "1.0"),
        ("multilabel", {"music", "film"}, "film, music"),
        ("regression", np.float32(0.5), "0.5"),
        ("next_word", "is", "is"),
        ("seq2seq", "ein Film", "ein Film"),
        ("tagging", [], "(no entities)"),
        ("qa", {"text": "passage", "start": 2, "end": 9}, "passage"),
    ],
)
def test_an_answer_of_the_right_form_is_attacked(task, value, output):
    (result,) = seqfool.attack(model_giving(task, value), [ROW], method="exhaustive", edits="swap")
    assert (result.output, result.status) == (output, "robust")
