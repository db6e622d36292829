"""scikit-learn's conventions for a regressor, kept without importing it."""

import functools
import math
import sys
import warnings
from typing import Any

import numpy as np

from ..arrays import Array


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before it had seen data or a model."""

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted_error, self.args


def not_fitted_error(message: str) -> NotFittedError:
    """It is scikit-learn's error too, in a program that has imported that to catch it."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
    return (NotFittedError if theirs is None else _joined_with(theirs))(message)


@functools.cache
def _joined_with(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": __name__})


def r2_score(signals: Array, estimates: Array) -> float:
    """The mean over columns of ``1 − error / variance``, as `sklearn.metrics.r2_score` has it."""
    if len(signals) < 2:
        warnings.warn("R² is not defined for fewer than two signals.", UserWarning, stacklevel=3)
        return math.nan
    signals = signals.astype(np.float64, copy=False)
    errors = ((estimates - signals) ** 2).sum(axis=0)
    spreads = ((signals - signals.mean(axis=0)) ** 2).sum(axis=0)
    # A constant column scores 1 if it is estimated exactly, and otherwise 0.
    unexplained = np.divide(errors, spreads, out=np.sign(errors), where=spreads > 0)
    return float(1 - unexplained.mean())
