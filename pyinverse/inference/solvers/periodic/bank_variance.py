"""Posterior variances of rows that each have their own kernel."""

import numpy as np

from ....arrays import Array
from ....backends.fusion import Formula
from ....backends.random import philox_normals
from ... import tuning
from .grid import spectral_means
from .wiener import WholeWiener, extra_variances
from .window import Spectra

_add_squares = Formula(lambda total, values: total + values**2)


def bank_variance(spectra: Spectra, weights: Array | None, like: Array, numbers: Array) -> Array:
    """For the signals that reach the window, in float64. `numbers` are the rows' in their batch."""
    blur = spectra.blur
    extra = extra_variances(weights, spectra.noise_variance, like)
    wiener = WholeWiener(blur, spectra.signal, spectra.noise, like, extra)
    template = np.empty((len(numbers), *blur.grid), like.dtype, like=like)
    count = tuning.variance_draws(tuning.STD_ERROR)
    total = np.zeros((len(numbers), *blur.in_shape), like=like)
    for draw in range(count):
        white = philox_normals(template, 0, draw, numbers)
        further = None if extra is None else philox_normals(template, 1, draw, numbers)[blur.seen]
        _add_squares(total, wiener.added_errors(white, further), out=total)
    known = spectral_means(spectra.error, blur.grid)
    return known.reshape(-1, *[1] * len(blur.grid)) + total / count
