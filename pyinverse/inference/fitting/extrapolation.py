"""What a fit cannot know of the signal's spectrum past the last frequency at which it is seen."""

import numpy as np

from ...arrays import Array
from .. import tuning
from .separation import Separation
from .whittle import Cells


def extrapolation_doubt(cells: Cells, separation: Separation, share: Array) -> float:
    """The variance that the signal may have beyond the fit's. `share` is the signal's in each cell.

    The spectrum goes on at a slope that is only guessed, so its mean is above its likeliest value.
    """
    levels = separation.levels.signal
    last_seen = cells.log_frequency[share >= tuning.SEEN_SHARE].max(initial=-np.inf)
    distance = np.maximum(cells.log_frequency - last_seen, 0)
    fitted = cells.hats @ levels
    likeliest = fitted
    if not separation.is_white and last_seen > -np.inf:
        # Beside coloured noise the fit bends the signal down, out of caution and not by evidence.
        places = np.exp([last_seen - tuning.FARTHEST_DOUBTED, last_seen])
        before, last = np.interp(places, cells.knots, levels)
        slope = min(last - before, 0) / tuning.FARTHEST_DOUBTED
        likeliest = np.where(distance > 0, np.maximum(fitted, last + slope * distance), fitted)
    spread = tuning.SLOPE_DOUBT * np.minimum(distance, tuning.FARTHEST_DOUBTED)
    surplus = np.exp(likeliest + spread**2 / 2) - np.exp(fitted)
    return float((surplus * (1 - share)) @ cells.shares)
