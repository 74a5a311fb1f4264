"""The test for a regression agrees with brute force, and keeps to its level."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

from seqfool.metrics.statistics import LEVEL, regression_p_values


@pytest.mark.parametrize(("worse", "better"), [(5, 0), (9, 3), (40, 28), (2, 7)])
def test_one_metric_of_whole_rows_gets_mcnemars_one_sided_test(worse, better):
    (p_value,) = regression_p_values([(1.0,)] * worse + [(-1.0,)] * better + [(0.0,)] * 9)
    exact = binomtest(worse, worse + better, alternative="greater").pvalue
    assert p_value == pytest.approx(exact, abs=0.01)


def test_several_metrics_agree_with_every_flip_of_the_signs_in_any_order():
    losses = np.random.default_rng(1).choice([-1, -0.25, 0, 0.5, 1, 1], (11, 3))
    scaled = losses / np.linalg.norm(losses, axis=0)
    largest = (np.array(list(product([-1, 1], repeat=11))) @ scaled).max(axis=1)
    exact = [(largest >= each - 1e-9).mean() for each in scaled.sum(axis=0)]
    found = regression_p_values(map(tuple, losses))
    assert found == pytest.approx(exact, abs=0.01)
    assert found == regression_p_values(map(tuple, losses[::-1]))
    assert regression_p_values([(0.0, 0.0)]) == [1, 1]


def test_false_alarms_stay_at_the_level_however_many_metrics_there_are(monkeypatch):
    monkeypatch.setattr("seqfool.metrics.statistics.SIGN_FLIPS", 200)
    trials = np.random.default_rng(2).choice([-1.0, 0, 1], (400, 25, 12))
    alarms = [min(regression_p_values(map(tuple, losses))) < LEVEL for losses in trials]
    assert 0.01 < np.mean(alarms) < 0.075
