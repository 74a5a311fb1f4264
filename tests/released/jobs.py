"""One small job for each kind of folder. Fixtures hold their results, so never edit them."""

from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn

import seqfool
from released import models

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"

THINGS = "ox ant bee cat cow dog eel elk fox hen jay owl pug ram rat yak".split()
ROWS = [
    {"text": f"good {thing}", "label": "good"}
    if number % 4
    else {"text": f"{thing} {thing}", "label": "bad"}
    for number, thing in enumerate(THINGS)
]
STEPS = 4


def run(out):
    texts = ["the company said it", "shares of the", "in new york stock", "he is chief"]
    return seqfool.attack("ptb-lstm", texts, out=out, figures=False)


def function_run(out):
    return seqfool.attack(models.mood, ROWS, out=out, max_edits=2, figures=False)


def text_function_run(out):
    texts = ["ab", "cd", "ef", "gh"]
    return seqfool.attack(models.letters_only, texts, out=out, any_change=True, figures=False)


def defended_run(out):
    return seqfool.attack(
        models.mood, ROWS[:6], out=out, defence="unicode", method="random", seed=3, figures=False
    )


def smoothed_run(out):
    options = {"defence": "deletion", "method": "random", "max_queries": 5, "figures": False}
    return seqfool.attack(models.has_a_g, ["gg egg", "go", "grog", "big"], out=out, **options)


def audit(out):
    return seqfool.audit(models.mood, ROWS[1:4] + ROWS[5:8], out=out)


def exact_certificates(out):
    return seqfool.certify(models.mood, ROWS, out=out)


def deletion_certificates(out):
    texts = ["gggggggggg", "good", "a dull day", "grog and eggnog"]
    options = {"unit": "char", "deletion_rate": 0.6, "samples": 100, "seed": 5}
    return seqfool.certify(models.has_a_g, texts, method="deletion", out=out, **options)


def transfer(out):
    """Of a run that must already lie beside `out`, in the folder `source`."""
    receivers = [seqfool.from_function(models.has_a_g, ["bad", "good"]), models.mood]
    return seqfool.transfer(out.with_name("source"), receivers, out=out)


def _two_live_units(lstm):
    """The other units stay at zero, so the checkpoint compresses from megabytes to kilobytes."""
    with torch.no_grad():
        for weight in lstm.parameters():
            weight.zero_()
        lstm.weight_ih_l0.view(4, lstm.hidden_size, -1)[:, :2] = 0.125
        output_gates = lstm.bias_ih_l0.view(4, -1)[3]
        output_gates[2:] = -1000


def training(out):
    with patch.object(nn.LSTM, "reset_parameters", _two_live_units):
        return seqfool.train("classifier", ROWS, out=out, steps=STEPS)


def hardening(out, audit_rows=0):
    return seqfool.harden(
        models.bag(), ROWS, out=out, steps=STEPS, rows_a_step=4, audit_rows=audit_rows
    )
