"""Do arithmetic on scores without importing PyTorch.

A search sees NumPy arrays. A gradient is taken through the same objectives, which then see tensors.
"""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array is a NumPy array, or a tensor where a network runs."""


def is_tensor(value: object) -> bool:
    # No tensor can exist before something has imported PyTorch.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(values: Array) -> Any:
    """Return `torch` or `numpy`, for the functions that they spell alike."""
    return sys.modules["torch"] if is_tensor(values) else np


def to_numpy(values: Array) -> NDArray[Any]:
    """Copy from any device. Half precision is widened. Double stays, since a cast could tie."""
    if is_tensor(values):
        values = values.float() if values.element_size() < 4 else values
        values = values.numpy(force=values.requires_grad or not values.is_cpu)  # Forcing is slow.
    return np.asarray(values)


def against_zero(values: Array) -> Array:
    """Return logits [..., 2] whose second choice leads by `values`."""
    library = namespace(values)
    return library.stack([library.zeros_like(values), values], -1)


def logsumexp(values: Array) -> Array:
    """Reduce over the last axis."""
    if is_tensor(values):
        return values.logsumexp(-1)
    largest = values.max(axis=-1, keepdims=True, initial=-np.inf)
    largest[~np.isfinite(largest)] = 0
    with np.errstate(all="ignore"):
        return np.log(np.exp(values - largest).sum(axis=-1)) + largest[..., 0]


def softmax(values: NDArray[Any]) -> Array:
    with np.errstate(all="ignore"):
        powers = np.exp(values - values.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)


def softplus(values: NDArray[Any]) -> Array:
    with np.errstate(all="ignore"):
        return np.logaddexp(np.zeros_like(values), values)


def sigmoid(values: NDArray[Any]) -> Array:
    with np.errstate(all="ignore"):
        return 1 / (1 + np.exp(-values))


def logit(probabilities: NDArray[Any]) -> Array:
    with np.errstate(all="ignore"):
        return np.log(probabilities / (1 - probabilities))


def best_first(values: NDArray[Any], count: int) -> list[int]:
    """Return the indices of the `count` largest values. Those that tie keep their order."""
    if len(values) <= count:
        return list((-values).argsort(kind="stable").tolist())
    leading = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return [int(place) for place in leading[np.argsort(-values[leading], kind="stable")[:count]]]
