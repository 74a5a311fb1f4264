"""Models that stored folders name. Their source and weights are fingerprinted: never edit them."""

import torch
from torch import nn

import seqfool

ASKED = []
"""Every string that `mood` has been given."""


def mood(texts):
    ASKED.extend(texts)
    return [{"bad": 0.5, "good": float(text.split().count("good"))} for text in texts]


def has_a_g(text):
    return [0.25, 0.75] if "g" in text else [0.75, 0.25]


def letters_only(text):
    return "".join(filter(str.isalpha, text)) + " is what was left of the text"


class Bag(nn.Module):
    """Its weights are exact fractions, so that they are the same on every machine."""

    def __init__(self):
        super().__init__()
        self.embedding, self.out = nn.Embedding(128, 4), nn.Linear(4, 2)
        with torch.no_grad():
            for weight in self.parameters():
                steps = torch.arange(weight.numel()) * 37 % 61 - 30
                weight.copy_(steps.reshape(weight.shape) / 32)

    def forward(self, ids):
        return self.out(self.embedding(ids).sum(dim=1))


def bag():
    return seqfool.from_torch(Bag(), lambda text: [ord(c) % 128 for c in text], ["bad", "good"])
