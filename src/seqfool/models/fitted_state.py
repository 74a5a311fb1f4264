"""What a scikit-learn estimator has learnt, as bytes that are the same in every process.

Its pickle would not do: that holds memory addresses, timings and caches.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from seqfool.core.parts import name_of

_TIMINGS = ("cv_results_", "refit_time_")
_OF_A_TREE = ("feature", "threshold", "value")


def fitted_state(value: Any) -> Iterator[bytes]:
    """The options and the public attributes of an estimator, and of those inside it."""
    if hasattr(value, "toarray"):
        table = value.tocoo()
        value = [table.row, table.col, table.data]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "O":
        value = value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        yield value.tobytes()
    elif isinstance(value, str | int | float | None):
        yield repr(value).encode()
    elif isinstance(value, Mapping):
        yield from fitted_state(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, set | frozenset):
        yield from fitted_state(sorted(value, key=str))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from fitted_state(each)
    else:
        yield name_of(value).encode()
        yield from fitted_state(_attributes(value))


def _attributes(value: Any) -> dict[str, Any] | None:
    if isinstance(value, type):
        return None
    if hasattr(value, "get_params"):
        public = (name for name in vars(value) if not name.startswith("_"))
        return {name: vars(value)[name] for name in public if name not in _TIMINGS}
    if hasattr(value, "node_count"):
        return {name: getattr(value, name) for name in _OF_A_TREE}
    return None
