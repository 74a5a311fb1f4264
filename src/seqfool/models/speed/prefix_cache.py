"""Compute a causal model's logits at a few last positions, reading shared prefixes once.

Rows that share a prefix are packed into one sequence as a tree. The keys and values of the tokens
that all prompts start with are kept from one batch to the next.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import StoppingCriteriaList

from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.huggingface.config import crosses_rope_switch, most_packed_tokens
from seqfool.models.backends.huggingface.generation import generate
from seqfool.models.backends.tensors import Ids, length_mask, logits_at, pad, shared_start
from seqfool.models.speed.shortcuts import Logits, Shortcut

FEWEST_NEW_TOKENS = 12
"""Fewer tokens are not worth a pass of their own."""

BRANCH_TOKENS = 256
"""So many tokens are packed beside the longest row. Attention grows with the pack's square."""


class CachedStart:
    def __init__(self, model: Transformer) -> None:
        self.model = model
        # Newer versions of transformers have renamed it.
        is_renamed = "cache" in inspect.signature(model.module.forward).parameters
        self._name = "cache" if is_renamed else "past_key_values"
        self.forget()

    def forget(self) -> None:
        """Drop the cache, since the weights may change."""
        self._ids: Ids = ()
        self._cache: Any = None

    def read(self, ids: Ids) -> int:
        """Read as much of `ids` as is new and worth a pass. Return how many of them are known."""
        known = shared_start([ids, self._ids])
        if len(ids) - known < FEWEST_NEW_TOKENS:
            return known
        device = self.model.device
        with torch.no_grad(), self.model.running():
            output = self.model.module.base_model(
                input_ids=torch.tensor([ids[known:]], device=device),
                attention_mask=torch.ones(1, len(ids), dtype=torch.long, device=device),
                return_dict=True,
                **(self.after(known) if known else {"use_cache": True}),
            )
        self._ids, self._cache = ids, output[self._name]
        return len(ids)

    def after(self, count: int) -> dict[str, Any]:
        """Return the arguments that make the model go on from the first `count` tokens."""
        cache = copy.deepcopy(self._cache)  # The model adds to the one that it is given.
        if count < len(self._ids):
            cache.crop(count - len(self._ids))
        return {self._name: cache, "use_cache": True}


class _PrefixTree:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        """Each node has a token, and is known by its index in this list."""
        self.depths: list[int] = []
        """A node's depth is its position in its own row."""
        self.wanted: list[int] = []
        """Logits are wanted at these nodes, row after row."""
        self.steps: list[int] = []
        """Each row has this many of those nodes."""
        self._paths: list[tuple[list[int], int]] = []  # A row's nodes, and how many were new.
        self._nodes: dict[tuple[int, int], int] = {}  # From (parent, token) to the node.

    def new_tokens(self, row: Sequence[int]) -> int:
        """Return how many tokens adding `row` would add."""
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
        """Return the attention mask [node, node], in which a node sees itself and its ancestors."""
        sees = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        for path, new in self._paths:
            if new:
                sees[path[-new] : path[-1] + 1, path] = True
        # A node is numbered after all its ancestors.
        return sees.tril()


class Row(NamedTuple):
    ids: Ids
    steps: int
    """Logits are wanted at this many of its last tokens."""


class Decoder:
    def __init__(self, model: Transformer) -> None:
        self.model, self.device = model, model.device
        self._most_packed = min(most_packed_tokens(self.module), model.window)
        self._keeps_logits = "logits_to_keep" in inspect.signature(self.module.forward).parameters

    @property
    def module(self) -> Any:
        return self.model.module

    @torch.no_grad()
    def last_logits(self, rows: Sequence[Ids], steps: Sequence[int]) -> Tensor:
        """Return the logits [sum of steps, vocabulary] at the last `steps[i]` tokens of row i."""
        lengths = [len(row) for row in rows]
        logits = self.model.shortcuts.run(
            list(map(Row, rows, steps)),
            lengths,
            self.shortcuts_for(lengths),
            lambda row: self.plain(*row),
            self.model.tolerance,
        )
        return torch.cat(list(logits))

    def shortcuts_for(
        self, lengths: Sequence[int], start: CachedStart | None = None
    ) -> dict[str, Shortcut[Row]]:
        """Return the unchecked ways to run rows of these lengths, from the fastest."""
        config, shortcuts = self.module.config, dict[str, Shortcut[Row]]()
        if max(lengths) < self._most_packed and not crosses_rope_switch(config, lengths):
            if start and not crosses_rope_switch(config, [1, *lengths]):
                shortcuts["cached start"] = lambda batch: self._after_start(batch, start)
            shortcuts["trees"] = self._as_trees
        return shortcuts | self.model.batch_shortcuts(lengths, self._padded_rows)

    def plain(self, row: Ids, steps: int) -> Tensor:
        """Run one row as transformers itself would, with no padding, hook or mask of ours."""
        ids = torch.tensor([row], device=self.device)
        kept = {"logits_to_keep": steps} if self._keeps_logits else {}
        with self.model.running():
            output = self.module(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                use_cache=False,
                return_dict=True,
                **kept,
            )
        # A copy, or this would keep the logits of every other token in memory.
        logits: Tensor = output.logits[0, -steps:].to(torch.float32, copy=True)
        return logits

    def generate(self, row: Ids, most_tokens: int, choose: Callable[[Tensor], int | None]) -> None:
        """Decode with transformers' own `generate`, and so with its cache.

        `choose` gets each step's raw logits, and gives the next token, or None to stop.
        """
        ids = torch.tensor([row], device=self.device)
        chosen: list[int | None] = []

        def read(_module: object, _inputs: object, output: Any) -> None:
            chosen.append(choose(output.logits[0, -1].to(torch.float32, copy=True)))

        def impose(_written: Tensor, scores: Tensor) -> Tensor:
            imposed = torch.full_like(scores, -torch.inf)
            imposed[:, chosen[-1] or 0] = 0
            return imposed

        def stop(_written: Tensor, _scores: Tensor) -> Tensor:
            return torch.tensor([chosen[-1] is None], device=self.device)

        with self.module.register_forward_hook(read):
            generate(
                self.model,
                ids,
                len(row) + most_tokens,
                [impose],
                num_beams=1,
                pad_token_id=self.model.padding,
                stopping_criteria=StoppingCriteriaList([stop]),
            )

    def _padded_rows(self, rows: list[Row]) -> Logits:
        steps = [row.steps for row in rows]
        return self.padded([row.ids for row in rows], steps).split_with_sizes(steps)

    def padded(self, rows: Sequence[Ids], steps: Sequence[int]) -> Tensor:
        """Return `last_logits` from one padded batch, with gradients and without a check."""
        ids, lengths = pad(rows, 0, self.device)
        wanted = [
            number * ids.shape[1] + at
            for number, (row, count) in enumerate(zip(rows, steps, strict=True))
            for at in range(len(row) - count, len(row))
        ]
        return self._run(wanted, input_ids=ids, attention_mask=length_mask(ids, lengths))

    def _after_start(self, rows: list[Row], start: CachedStart) -> Logits:
        unwanted = [row.ids[: -row.steps] for row in rows]
        known = start.read(unwanted[0][: shared_start(unwanted)])
        return self._as_trees([Row(ids[known:], steps) for ids, steps in rows], start, known)

    def _as_trees(
        self, rows: list[Row], start: CachedStart | None = None, known: int = 0
    ) -> Logits:
        """Pack the rows into one sequence, as a tree in which each token sees its ancestors.

        Every row comes after the first `known` tokens of `start`.
        """
        logits: list[Tensor] = []
        tree = _PrefixTree()
        for ids, steps in rows:
            is_full = len(tree.tokens) > len(ids) + BRANCH_TOKENS
            if is_full or known + len(tree.tokens) + tree.new_tokens(ids) > self._most_packed:
                logits += self._run_tree(tree, start, known).split_with_sizes(tree.steps)
                tree = _PrefixTree()
            tree.add(ids, steps)
        return [*logits, *self._run_tree(tree, start, known).split_with_sizes(tree.steps)]

    def _run_tree(self, tree: _PrefixTree, start: CachedStart | None, known: int) -> Tensor:
        dtype = self.module.dtype
        mask = torch.zeros(len(tree.tokens), known + len(tree.tokens), dtype=dtype)
        mask[:, known:].masked_fill_(~tree.ancestry(), torch.finfo(dtype).min)
        past = start.after(known) if start and known else {}
        return self._run(
            tree.wanted,
            input_ids=torch.tensor([tree.tokens], device=self.device),
            position_ids=torch.tensor([tree.depths], device=self.device) + known,
            attention_mask=mask[None, None].to(self.device),
            **past,
        )

    def _run(self, wanted: list[int], use_cache: bool = False, **arguments: Any) -> Tensor:
        with self.model.running():
            return logits_at(self.module, wanted, **arguments, use_cache=use_cache).float()
