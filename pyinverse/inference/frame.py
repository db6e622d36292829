"""Any blur's observations as a window: on their grid, with weights for gaps and gains."""

from functools import cached_property

import numpy as np

from ..arrays import Array, Constant, Shape, to_device_of
from ..covariances import Covariance, IsotropicCov
from ..operators.gaps import GapFiller
from ..operators.structure import Blur
from ..priors.terms import Bounds
from . import tuning
from .bank import Bank, kernel_of, with_kernel


class Frame:
    def __init__(self, blur: Blur, bank: Bank | None = None) -> None:
        self.blur = blur
        self.bank = bank
        self.kernel = blur.convolution.kernel
        self.shape = blur.grid

    def kernel_of(self, rows: slice | Array, first: int) -> Array:
        return kernel_of(self.blur, self.bank, rows, first)

    @cached_property
    def _filler(self) -> GapFiller | None:
        return None if self.blur.mask is None else GapFiller(self.blur.mask)

    @cached_property
    def _inverse_gain(self) -> Constant | None:
        gain = self.blur.gain
        return None if gain is None else Constant((gain != 0) / np.where(gain != 0, gain, 1))

    def gridded(self, y: Array) -> Array:
        """(rows, *shape) observations at even gain, with a first guess in each gap."""
        if self._inverse_gain is not None:
            y = y * self._inverse_gain.like(y)
        return y if self._filler is None else self._filler.about_level(y)

    def observed(self, values: Array) -> Array:
        """The reverse."""
        if self.blur.mask is not None:
            values = self.blur.mask(values)
        return (
            values if self._inverse_gain is None else values * Constant(self.blur.gain).like(values)
        )

    def stationary_noise(self, noise: Covariance) -> tuple[Covariance, Array | None]:
        """A stationary noise on the grid, and each sample's weight under it, up to one."""
        blur = self.blur
        is_even = blur.gain is None and (not noise.is_independent or np.ndim(noise.std) == 0)
        if is_even:
            return noise.unmasked, None if blur.mask is None else blur.mask.keep.astype(float)
        gain = 1.0 if blur.gain is None else blur.gain
        shape = self.shape if blur.mask is None else blur.mask.out_shape
        precision = np.broadcast_to((gain / noise.std) ** 2, shape)
        weights = precision / precision.max()
        weights = weights if blur.mask is None else blur.mask.adjoint(weights)
        return IsotropicCov(var=1 / precision.max()), weights

    def as_window(self, y: Array, first: int) -> Array:
        """Gridded rows from row `first`, as if a dominant level went on past the signal's ends.

        A window would otherwise show a step there, far larger than the signal itself.
        """
        if self.blur.is_window or self.blur.convolution.boundary != "zero":
            return y
        kernel = self.kernel_of(slice(len(y)), first)
        convolution = with_kernel(self.blur.convolution, kernel)
        response = to_device_of(convolution(np.ones(convolution.in_shape)), y, y.dtype)
        axes = tuple(range(-len(self.shape), 0))
        power = (response**2).sum(axes, keepdims=True)
        level = (y * response).sum(axes, keepdims=True) / (power + (power == 0))
        rest = y - level * response
        flat = level * to_device_of(kernel.sum(axes, keepdims=True), y, y.dtype)
        step = level * abs(response).max(axes, keepdims=True)
        variance = rest.astype(np.float64).var(axes, keepdims=True)  # It may not fit float32.
        is_dominant = step.astype(np.float64) ** 2 > tuning.DOMINANT_LEVEL * variance
        return np.where(is_dominant, rest + flat, y)

    def bounds_on(self, grid: Shape, bounds: Bounds) -> Bounds:
        """The signal's bounds, continued over a periodic grid."""
        shape = self.blur.convolution.in_shape
        widths = [(at, size - at - n) for at, size, n in zip(self.start, grid, shape, strict=True)]
        low, high = (
            np.pad(np.broadcast_to(limit, shape), widths, "edge") if limit.ndim else limit
            for limit in (bounds.low, bounds.high)
        )
        return Bounds(low, high)

    @cached_property
    def start(self) -> Shape:
        """Where the operator's signal starts, in the longer one that reaches the window."""
        convolution = self.blur.convolution
        spare = np.subtract(self.kernel.shape, 1)
        starts = {"valid": 0 * spare, "full": spare, "same": spare - convolution.origin}
        return tuple(starts[convolution.mode].tolist())

    def cropped(self, x: Array) -> Array:
        """The operator's part of (rows, ...) signals on a periodic grid."""
        spans = zip(self.start, self.blur.convolution.in_shape, strict=True)
        return x[(slice(None), *(slice(start, start + n) for start, n in spans))]
