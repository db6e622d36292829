"""The posterior of a complex window with gaps or weights, under a fitted spectrum.

Its prior is periodic, so once the unseen samples are solved for, the mean is one filter.
"""

from functools import cached_property, partial

import numpy as np

from ....arrays import Array, Shape, to_device_of
from ....covariances import Covariance
from ....covariances.circular import complex_filter, grid_about
from ....covariances.spectra import RowMap, fast_shape
from ....linalg.errors import warn_unconverged
from ....operators import Convolution
from ....operators.real_form import RealForm, SampledComplexBlur
from ... import tuning
from ...circular import CircularModel, stationary_noise, two_sided_transfer
from ..periodic.bands import ComplexBand
from ..periodic.grid import padded
from ..periodic.unseen import UnseenSamples
from .structured import StructuredSolver


def window_model(blur: Convolution, prior: Covariance, noise: Covariance) -> CircularModel:
    """A line has the prior's own grid. An image's border is narrow, so that its bands are."""
    shape = np.maximum(blur.in_shape, blur.out_shape)
    narrow = fast_shape(tuple((shape + tuning.BORDER_ROOM[len(shape) - 1]).tolist()))
    grid = grid_about(tuple(shape.tolist())) if len(shape) == 1 else narrow
    model = CircularModel.of(RealForm(blur), prior, noise, grid)
    assert model is not None
    return model


def unseen_samples(model: CircularModel, extra: Array) -> UnseenSamples:
    """For float64 parts, with these (1, 2, *shape) `extra` variances."""
    grid = model.grid
    unit = float(np.mean(1 / model.observed))
    relative = unit * model.observed
    make = partial(
        UnseenSamples, complex_filter(1 / relative, grid), unit, extra, (2, *grid), float
    )
    if len(grid) == 1:
        without_level = np.minimum(relative, relative[1:].max())  # It would spread its rounding.
        return make(covariance=complex_filter(without_level, grid))
    lags = np.fft.ifftn(1 / relative)
    widths = np.subtract(grid, extra.shape[2:]).tolist()
    return make(bands=[ComplexBand(lags, axis, width, extra) for axis, width in enumerate(widths)])


def about_levels(parts: Array, is_seen: Array, grid: Shape) -> Array:
    """(rows, 2, *grid), where each unseen sample has the mean of its part's seen ones."""
    axes = tuple(range(-len(grid), 0))
    seen = to_device_of(is_seen, parts, parts.dtype)
    counts = np.maximum(seen.sum(axes, keepdims=True), 1)
    levels = (parts * seen).sum(axes, keepdims=True) / counts
    return padded((parts - levels) * seen, (2, *grid)) + levels


class CircularSolver(StructuredSolver):
    @property
    def _sampled(self) -> SampledComplexBlur:
        assert self.choice.sampled is not None
        return self.choice.sampled

    @cached_property
    def _noise_and_extra(self) -> tuple[Covariance, Array]:
        return stationary_noise(self._sampled, self.noise)

    @cached_property
    def _model(self) -> CircularModel:
        return window_model(self._sampled.convolution, self.prior.cov, self._noise_and_extra[0])

    @cached_property
    def _filter(self) -> RowMap:
        model = self._model
        transfer = two_sided_transfer(self._sampled.convolution, model.grid)
        return complex_filter(model.signal * transfer.conj() / model.observed, model.grid)

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        unseen = self.cache.get_or_make(
            str(y.device),
            lambda: unseen_samples(self._model, to_device_of(self._noise_and_extra[1][None], y)),
        )
        whole = about_levels(self._sampled.on_grid(y), self._sampled.weights > 0, self._model.grid)
        share = 1.0 if rough else tuning.COMPLEX_BORDER_SHARE
        correction, converged = unseen.correction(whole, None, None, share)
        if self.converged and not converged:
            self.converged = False
            warn_unconverged("The unseen samples had not settled. The noise may be too faint.")
        whole += correction
        return self._filter(whole)[(slice(None), *map(slice, self.A.in_shape))]
