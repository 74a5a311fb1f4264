"""A corrector's failure is told apart even where its output has other words than its input."""

import pytest

from seqfool.tasks.correction import classify_failure


@pytest.mark.parametrize(
    ("typed", "output", "outcome"),
    [
        ("weare on the rivr", "we are on the rivr", "survived"),
        ("weare on the rivr", "we are on the rover", "miscorrected"),
        ("wexre on the river", "were on the river", "miscorrected"),
        ("weare on the rivr", "we are in the river", "damaged"),
    ],
)
def test_words_are_aligned_where_the_corrector_split_one(typed, output, outcome):
    assert classify_failure("weare on the river", "we are on the river", typed, output) == outcome
