"""A bidirectional LSTM that never reads padding."""

import torch
from torch import Tensor, nn


class BiLSTM(nn.Module):
    """It reverses each row within its own length, since packed sequences are slow on a CPU."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.rightward = nn.LSTM(inputs, width, batch_first=True)
        self.leftward = nn.LSTM(inputs, width, batch_first=True)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """From vectors [row, token, inputs] and lengths [row] to states [row, token, 2 * width]."""
        places = torch.arange(vectors.shape[1], device=vectors.device)
        mirrored = torch.where(places < lengths[:, None], lengths[:, None] - 1 - places, places)
        rows = torch.arange(len(vectors), device=vectors.device)[:, None]
        leftward = self.leftward(vectors[rows, mirrored])[0][rows, mirrored]
        return torch.cat([self.rightward(vectors)[0], leftward], dim=2)
