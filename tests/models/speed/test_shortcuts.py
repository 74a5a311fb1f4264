"""Which batches are checked against the plain model, before a shortcut is trusted with them."""

import pytest
import torch

from seqfool.models.speed.shortcuts import Shortcuts

WINDOW = 6


@pytest.mark.parametrize(
    ("is_causal", "checked_lengths"), [(False, [5, 3, 4, 7]), (True, [5, 7])], ids=["any", "causal"]
)
def test_a_shortcut_that_fails_past_some_length_is_caught_there(is_causal, checked_lengths):
    shortcuts, run_alone = Shortcuts(), []
    shortcuts.longer_covers_shorter = is_causal

    def plain(length):
        run_alone.append(length)
        return torch.tensor([[0.0, min(length, WINDOW)]])

    def blind_to_the_window(lengths):
        return torch.tensor([[[0.0, length]] for length in lengths])

    for length in (5, 3, 4, 5, 7):
        rows = [length, length]
        logits = shortcuts.run(rows, rows, {"quick": blind_to_the_window}, plain, 1e-3)
        assert [float(row[0, 1]) for row in logits] == [min(length, WINDOW)] * 2
    assert list(dict.fromkeys(run_alone)) == checked_lengths
    assert shortcuts.refuted == {"quick"}
