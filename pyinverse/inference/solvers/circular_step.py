"""ADMM's data step for a window on a complex convolution: three filters, and no inner iteration.

As in `periodic/data_step.py`, the observation is split off as a variable of its own, on a periodic
grid. The terms act only within the signal, so the step adds the distance from the last signal that
makes their system periodic too. That changes the pace and not the answer.
"""

import numpy as np

from ...arrays import Array, to_device_of, to_host
from ...backends.arithmetic import subtract
from ...backends.fusion import Formula
from ...covariances.circular import complex_filter
from ...covariances.spectra import fast_shape
from ...likelihoods import Likelihood
from ...likelihoods.base import row_means
from ...operators.real_form import SampledComplexBlur
from ...priors.terms import Term, per_row
from .. import tuning
from ..circular import two_sided_transfer
from .periodic.data_step import split_step
from .periodic.grid import padded

_less_multiple = Formula(lambda total, factor, values: total - factor * values)
_sum = Formula(lambda a, b, c: a + b + c)


class CircularDataStep:
    """For independent Gaussian noise. Signals are (rows, 2, *shape), as `RealForm` has them."""

    def __init__(
        self,
        window: SampledComplexBlur,
        y: Array,
        likelihood: Likelihood,
        terms: list[Term],
        x: Array,
    ) -> None:
        blur = window.convolution
        grid = fast_shape(blur.in_shape)
        ndim = len(grid)
        self.coverage = np.ones_like(x, shape=(1,))
        self._terms = terms
        self._penalties = [to_device_of(term.penalty, x, x.dtype) for term in terms]
        self._inside = (..., *map(slice, blur.in_shape))

        data = window.on_grid(y)
        precision = window.precision_on_grid(likelihood.information(y, y))
        typical = to_host(row_means(precision) / row_means(precision > 0))
        variance = per_row(tuning.LOOSE_COMPLEX_SPLIT / typical, ndim)
        tie = to_device_of(variance[:, None], x, x.dtype) * precision
        self._data, self._pull, self._x = (
            padded(v, (2, *grid)) for v in (data, tie / (1 + tie), x)
        )

        transfer = two_sided_transfer(blur, grid)
        total = abs(transfer) ** 2 / variance
        frequencies = [np.zeros(1), *map(np.fft.fftfreq, grid)]
        for term in terms:
            total = total + (term.penalty * term.power_gain(frequencies))[:, 0]
        inverse = 1 / np.maximum(total, tuning.QUIETEST * total.max())
        self._blurred = complex_filter(transfer, grid)
        self._from_data = complex_filter(_shared(transfer.conj() * inverse / variance), grid)
        self._from_terms = complex_filter(_shared(inverse), grid, fills_grid=True)
        self._image = self._blurred(self._x)
        self._split = self._image.copy()
        self._target = self._image.copy()
        self._update_split()

    def _update_split(self) -> None:
        state = self._split, self._target
        split_step(self._image, *state, self._data, self._pull, out=state)

    def solve(self, right_side: Array, x: Array) -> Array:
        for term, penalty in zip(self._terms, self._penalties, strict=True):
            curvature = x if term.acts_on_signal else term.adjoint(term.forward(x))
            _less_multiple(right_side, penalty, curvature, out=right_side)
        misfit = subtract(self._target, self._image, out=self._image)
        self._x = _sum(self._from_terms(right_side), self._from_data(misfit), self._x)
        self._image = self._blurred(self._x)
        self._update_split()
        return self._x[self._inside]


def _shared(gains: Array) -> Array:
    """One row of them serves all signals."""
    return gains[0] if (gains == gains[:1]).all() else gains
