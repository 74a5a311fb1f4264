"""DeepFool and the FGSM line search, in embedding space."""

import math
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor


RIVALS = 10
OVERSHOOT = 0.02
MAX_STEPS = 50
BISECTIONS = 12
SCAN = [quarters / 4 for quarters in range(-20, 13)]
"""The line search tries its scale times two to each of these powers."""

Out = TypeVar("Out")


def deepfool(start: "Tensor") -> "Generator[Tensor, tuple[Tensor, Tensor], tuple[Tensor, bool]]":
    """Moosavi-Dezfooli et al. 2016: step to the nearest linearised boundary, until across one.

    The generator yields an offset to the embeddings. It is sent the gaps there [boundary], which
    are above zero once crossed, and their gradients [boundary, ...]. It returns the last offset,
    and whether that crosses a boundary.
    """
    offset = start
    for steps in range(MAX_STEPS + 1):
        gaps, gradients = yield offset
        norms = gradients.flatten(1).norm(dim=1)
        if gaps.max() > 0 or steps == MAX_STEPS or not norms.any():
            break
        distances = (gaps.abs() / norms).masked_fill(norms == 0, math.inf)
        nearest = int(distances.argmin())
        # The small extra keeps a point that lies on the boundary from stalling there.
        step = (distances[nearest] + 1e-5) * gradients[nearest] / norms[nearest]
        offset = offset + (1 + OVERSHOOT) * step
    return offset, bool(gaps.max() > 0)


def smallest_crossing(
    direction: "Tensor", scale: float, crosses: "Callable[[Tensor], bool]"
) -> float | None:
    """The least multiple of `direction` that `crosses`, by a geometric scan and then bisection."""
    if not direction.any():
        return None
    low = 0.0
    for high in (2 ** direction.new_tensor(SCAN) * scale / direction.norm()).tolist():
        if crosses(high * direction):
            for _ in range(BISECTIONS):
                middle = (low + high) / 2
                low, high = (low, middle) if crosses(middle * direction) else (middle, high)  # noqa: PLW2901
            return float(high)
        low = high
    return None


def answered(steps: "Generator[Tensor, Any, Out]", respond: "Callable[[Tensor], Any]") -> Out:
    """Run a generator such as `deepfool` to its end, sending it `respond(offset)` each time."""
    try:
        offset = next(steps)
        while True:
            offset = steps.send(respond(offset))
    except StopIteration as finished:
        result: Out = finished.value
        return result
