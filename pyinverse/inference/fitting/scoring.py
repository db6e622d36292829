"""What a fit returns, how it is scored, and how fits are compared."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from .. import tuning


@dataclass(frozen=True)
class Fit[Value]:
    value: Value
    score: float  # The log likelihood, less Schwarz's penalty.
    converged: bool


def schwarz_penalty(parameters: float, data: Array | float) -> Array:
    """Half the logarithm of the `data` behind each parameter."""
    return parameters / 2 * np.log(np.maximum(data, tuning.LEAST_DATA))


def deviances(powers: Array, expected: Array) -> Array:
    """Twice the negative log likelihood of each Gaussian square, but for a constant."""
    return np.asarray(np.log(expected) + powers / expected)


def best_fit[Value](fits: Iterable[Fit[Value]], tie: float = tuning.TIE) -> Fit[Value]:
    """The one with the best score. Give the simplest first, since it wins a tie."""
    candidates = list(fits)
    top = max(fit.score for fit in candidates)
    return next(fit for fit in candidates if not fit.score < top - tie)
