"""The exact posterior of a window under a fitted spectrum, by one filter and a border."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from ....arrays import Array, Shape, row_slices, to_device_of
from ....backends.fourier import filtered
from ....backends.random import philox_normals
from ....linalg.errors import warn_unconverged
from ... import tuning
from ...frame import Frame
from ..periodic.grid import PeriodicBlur, border_widths
from ..periodic.wiener import LocalWiener, WholeWiener, extra_variances, short_filter
from .structured import StructuredSolver


class PeriodicSolver(StructuredSolver):
    """It computes in the data's own type."""

    draws_only_edges = True

    @cached_property
    def _frame(self) -> Frame:
        assert self.choice.blur is not None
        return Frame(self.choice.blur)

    def _blur(self, like: Array) -> PeriodicBlur:
        frame = self._frame
        widths = border_widths(frame.kernel, frame.shape, self.prior.cov, self.noise.unmasked)
        return PeriodicBlur.around(frame.kernel, frame.shape, widths, like)

    def _whole(self, like: Array) -> WholeWiener:
        blur = self._blur(like)
        noise, weights = self._frame.stationary_noise(self.noise)
        power = blur.spectrum(noise)
        extra = None
        if weights is not None:
            extra = extra_variances(weights[None], float(power.mean()), like)
        return WholeWiener(blur, blur.spectrum(self.prior.cov), power, like, extra)

    def _make_filter(self, like: Array) -> WholeWiener | LocalWiener:
        frame = self._frame
        noise, weights = frame.stationary_noise(self.noise)
        taps = None
        if weights is None:
            taps = short_filter(frame.kernel, frame.shape, self.prior.cov, noise)
        if taps is None:
            return self._whole(like)
        return LocalWiener(frame.kernel, frame.shape, self.prior.cov, noise, taps, like)

    def _apply(self, y: Array) -> Array:
        """To rows that are on the frame's grid."""
        wiener = self.cache.get_or_make((y.dtype, str(y.device)), lambda: self._make_filter(y))
        x = wiener(y)
        self._check(wiener)
        return x

    def _check(self, wiener: WholeWiener | LocalWiener) -> None:
        if self.converged and not wiener.converged:
            self.converged = False
            warn_unconverged('The unseen samples had not settled. Try method="cg".')

    def estimate(self, y: Array, rough: bool = False, rounding: float = 0) -> Array:
        return self._apply(self._frame.gridded(y))

    def mean(self, y: Array) -> Array:
        if self.prior.mean.any():
            return super().mean(y)
        parts = [self.estimate(y[part]) for part in row_slices(y, math.prod(self._frame.shape))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def variance_parts(self, like: Array) -> tuple[float, Callable[[list[list[int]]], Array]]:
        """The error on a grid with no unseen samples, and what those add to it."""
        wiener = self._whole(like)

        def draw(seeds: list[list[int]]) -> Array:
            whole, extra = _white(seeds, wiener.blur.grid, like, like.dtype)
            added = wiener.added_errors(whole, extra[wiener.blur.seen])
            self._check(wiener)
            return added.astype(np.float64, copy=False)

        return wiener.error_variance, draw

    def errors(self, seeds: list[list[int]], like: Array, rough: bool = False) -> Array:
        """From draws of the periodic signal and noise."""
        blur = self._blur(like)
        noise, weights = self._frame.stationary_noise(self.noise)
        x, e = (
            filtered(own, np.sqrt(blur.spectrum(cov)))
            for own, cov in zip(
                _white(seeds, blur.grid, like), (self.prior.cov, noise), strict=True
            )
        )
        e = e[blur.seen]
        if weights is not None:
            e = e / to_device_of(
                np.sqrt(np.maximum(weights, tuning.NEGLIGIBLE_EXTRA) + (weights == 0)), e
            )
        y = filtered(x, blur.transfer, out=blur.shape) + e
        return x[blur.reaching] - self._apply(y)


def _white(seeds: list[list[int]], grid: Shape, like: Array, dtype: DTypeLike = float) -> Array:
    """Two standard normal signals for each seed, as (2, seeds, *grid)."""
    template = np.empty((2, *grid), dtype, like=like)
    keys = [int(np.random.default_rng(seed).integers(1 << 62)) for seed in seeds]
    return np.stack([philox_normals(template, key, 0) for key in keys], axis=1)
