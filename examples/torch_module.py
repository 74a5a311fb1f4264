"""Attack your own PyTorch module, with gradients."""

import torch
from torch import nn

import seqfool


class Network(nn.Module):
    """Stands in for yours: token ids [batch, token] in, logits [batch, label] out."""

    def __init__(self):
        super().__init__()
        self.embedding, self.out = nn.Embedding(256, 16), nn.Linear(16, 2, bias=False)

    def forward(self, ids):
        return self.out(self.embedding(ids).tanh().mean(dim=1))


torch.manual_seed(0)
model = seqfool.from_torch(Network(), lambda text: list(text.encode()), labels=["no", "yes"])

if __name__ == "__main__":
    (result,) = seqfool.attack(model, "a fine film")
    print(result.status, result.adversarial, result.output, "->", result.adversarial_output)
