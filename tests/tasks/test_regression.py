"""Models that give a number."""

import numpy as np
import pytest

import seqfool


def length(text):
    return len(text)


def test_correlations_are_those_of_numpy():
    texts, right = ["a", "bbb", "cc", "ddddddd"], [1, 2.5, 3, 4]
    scores = seqfool.evaluate(length, zip(texts, right, strict=True), returns="number")
    assert scores["pearson"] == pytest.approx(np.corrcoef([1, 3, 2, 7], right)[0, 1])
    assert scores["spearman"] == pytest.approx(np.corrcoef([1, 3, 2, 4], [1, 2, 3, 4])[0, 1])
    assert scores["mean_error"] == pytest.approx(4.5 / 4)


@pytest.mark.parametrize("label", ["good", "inf"])
def test_a_label_that_is_no_number_is_an_error(label):
    rows = [("film", label), ("film", 4)]
    bad, good = seqfool.attack(length, rows, returns="number", min_change=1)
    assert "is no number" in bad.error
    assert good.status == "success"


@pytest.mark.parametrize(("target", "edits"), [(6, 2), (3, 1)])
def test_a_number_is_driven_towards_its_target(target, edits):
    (result,) = seqfool.attack(length, "film", returns="number", target=target)
    assert (result.distance, result.adversarial_value) == (edits, target)


@pytest.mark.parametrize(
    ("goal", "flag"),
    [({"min_change": 1}, "--min-change"), ({"chrf": 9}, "--chrf"), ({"damage": True}, "--damage")],
)
def test_a_goal_of_another_task_is_refused(goal, flag):
    with pytest.raises(seqfool.InputError, match=f"{flag} is for"):
        seqfool.attack(length, "film", returns="label", **goal)
