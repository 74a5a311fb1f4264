"""Which batches are checked against the plain model, before a shortcut is trusted with them."""

from types import SimpleNamespace

import pytest
import torch

from seqfool.models.backends.huggingface.config import crosses_rope_switch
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


@pytest.mark.parametrize(("lengths", "crosses"), [([4, 8], False), ([4, 9], True), ([9, 9], False)])
def test_with_dynamic_rope_a_long_row_shares_no_pass_with_a_shorter_one(lengths, crosses):
    config = SimpleNamespace(rope_scaling={"type": "dynamic"}, max_position_embeddings=8)
    assert crosses_rope_switch(config, lengths) == crosses
