"""Logits of a causal model at a few last positions, with shared prefixes computed once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from seqfool.models.tensors import borrowed, length_mask, pad

Ids = tuple[int, ...]
BRANCH_TOKENS = 256
"""Tokens packed beside the longest row. Attention over the pack grows with its square."""


class Decoder:
    def __init__(self, module: Any, device: torch.device, tolerance: float) -> None:
        self.module, self.device, self.tolerance = module, device, tolerance

    def last_logits(self, rows: Sequence[Ids], steps: Sequence[int]) -> Tensor:
        """The logits at the last `steps[i]` tokens of each row i, end to end."""
        local_window = getattr(self.module.config, "sliding_window", None) or float("inf")
        if len(rows) > 1 and max(map(len, rows)) < local_window and self.takes_trees:
            return self._as_trees(rows, steps)
        return self.padded(rows, steps)

    def padded(self, rows: Sequence[Ids], steps: Sequence[int]) -> Tensor:
        """The plain path. Padding on the right comes after every token that matters."""
        ids, lengths = pad(rows, 0, self.device)
        wanted = [
            number * ids.shape[1] + at
            for number, (row, count) in enumerate(zip(rows, steps, strict=True))
            for at in range(len(row) - count, len(row))
        ]
        return self._run(wanted, input_ids=ids, attention_mask=length_mask(ids, lengths))

    def _as_trees(self, rows: Sequence[Ids], steps: Sequence[int]) -> Tensor:
        """Pack the rows into one sequence, as a tree in which each token sees its ancestors."""
        logits, tree = [], _Tree()
        for row, count in zip(rows, steps, strict=True):
            if len(tree.tokens) > len(row) + BRANCH_TOKENS:
                logits.append(self._run_tree(tree))
                tree = _Tree()
            tree.add(row, count)
        return torch.cat([*logits, self._run_tree(tree)])

    def _run_tree(self, tree: "_Tree") -> Tensor:
        dtype = self.module.dtype
        mask = torch.zeros(len(tree.tokens), len(tree.tokens), dtype=dtype)
        mask.masked_fill_(~tree.ancestry(), torch.finfo(dtype).min)
        with self._last_mlp_reading_only(tree.wanted):
            return self._run(
                tree.wanted,
                input_ids=torch.tensor([tree.tokens], device=self.device),
                position_ids=torch.tensor([tree.depths], device=self.device),
                attention_mask=mask[None, None].to(self.device),
            )

    @cached_property
    def _last_mlp(self) -> Any:
        """None for a mixture of experts, which gives more than one tensor."""
        found = [part for name, part in self.module.named_modules() if name.endswith(".mlp")]
        return found[-1] if found and not hasattr(found[-1], "experts") else None

    @contextmanager
    def _last_mlp_reading_only(self, wanted: list[int]) -> Iterator[None]:
        """No later layer attends to its output, so the other positions can do without it."""
        index, shapes = torch.tensor(sorted(set(wanted)), device=self.device), []

        def narrow(_mlp: object, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            shapes.append(inputs[0].shape)
            return tuple(each[:, index] for each in inputs)

        def widen(_mlp: object, _inputs: object, output: Tensor) -> Tensor:
            return output.new_zeros(shapes.pop()).index_copy(1, index, output)

        with ExitStack() as stack:
            if self._last_mlp:
                stack.enter_context(self._last_mlp.register_forward_pre_hook(narrow))
                stack.enter_context(self._last_mlp.register_forward_hook(widen))
            yield

    @cached_property
    def takes_trees(self) -> bool:
        """Some models ignore a custom mask or positions, so the shortcut must prove itself."""
        rows = [(5, 6, 7, 8, 9, 10), (5, 6, 11, 12, 13), (5, 14, 15, 16), (17, 6)]
        if "local" in getattr(self.module.config, "attention_layers", ()):
            return False
        with torch.no_grad():
            try:
                packed = self._as_trees(rows, [2] * len(rows))
            except (RuntimeError, ValueError, TypeError, IndexError, AssertionError):
                return False
            difference = packed.log_softmax(1) - self.padded(rows, [2] * len(rows)).log_softmax(1)
        return bool(difference.abs().max() < self.tolerance / 2)

    def _run(self, wanted: list[int], **arguments: Tensor) -> Tensor:
        index = torch.tensor(wanted, device=self.device)
        with borrowed(self.module), self._head_reading_only(index) as narrowed:
            logits: Tensor = self.module(**arguments, use_cache=False).logits.flatten(0, 1)
        return (logits if narrowed else logits[index]).float()

    @contextmanager
    def _head_reading_only(self, index: Tensor) -> Iterator[list[bool]]:
        """The output layer costs as much as the rest, so feed it the wanted positions alone."""
        narrowed = []

        def narrow(_head: object, inputs: tuple[Tensor, ...]) -> tuple[Tensor]:
            narrowed.append(True)
            return (inputs[0].flatten(0, 1)[index][None],)

        hook = self.module.get_output_embeddings().register_forward_pre_hook(narrow)
        try:
            yield narrowed
        finally:
            hook.remove()


class _Tree:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.wanted: list[int] = []
        self._paths: list[tuple[list[int], int]] = []
        self._nodes: dict[tuple[int, int], int] = {}

    def add(self, row: Ids, steps: int) -> None:
        first_new, node, path = len(self.tokens), -1, []
        for depth, token in enumerate(row):
            node = self._nodes.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(depth)
            path.append(node)
        self.wanted += path[len(path) - steps :]
        self._paths.append((path, len(self.tokens) - first_new))

    def ancestry(self) -> Tensor:
        sees = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        for path, new in self._paths:
            if new:
                sees[path[-new] : path[-1] + 1, path] = True
        # A node is numbered after all its ancestors.
        return sees.tril()
