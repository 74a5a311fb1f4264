"""Rows of tokens packed into one sequence, with each shared prefix held once."""

from collections.abc import Sequence

import torch
from torch import Tensor


class PrefixTree:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        """The token at each node. A node is an index into this."""
        self.depths: list[int] = []
        """Each node's position in its own row."""
        self.wanted: list[int] = []
        """The nodes whose logits are wanted, row after row."""
        self.steps: list[int] = []
        """How many of those each row has."""
        self._paths: list[tuple[list[int], int]] = []  # A row's nodes, and how many were new.
        self._nodes: dict[tuple[int, int], int] = {}  # From (parent, token) to the node.

    def new_tokens(self, row: Sequence[int]) -> int:
        """How many tokens adding `row` would add."""
        node = -1
        for depth, token in enumerate(row):
            if (node, token) not in self._nodes:
                return len(row) - depth
            node = self._nodes[node, token]
        return 0

    def add(self, row: Sequence[int], steps: int) -> None:
        first_new, node, path = len(self.tokens), -1, []
        for depth, token in enumerate(row):
            node = self._nodes.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(depth)
            path.append(node)
        self.wanted += path[len(path) - steps :]
        self.steps.append(steps)
        self._paths.append((path, len(self.tokens) - first_new))

    def ancestry(self) -> Tensor:
        """The attention mask [node, node]: each node sees itself and its ancestors."""
        sees = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        for path, new in self._paths:
            if new:
                sees[path[-new] : path[-1] + 1, path] = True
        # A node is numbered after all its ancestors.
        return sees.tril()
