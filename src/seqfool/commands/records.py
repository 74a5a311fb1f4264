"""The public records, with their look in a notebook in place."""

import seqfool.reporting.notebook  # noqa: F401
from seqfool.core.result import Prediction, Result

__all__ = ["Prediction", "Result"]
