"""A blurred random field, and whole calls that restore it: ours, and each installed peer's."""

import functools
import importlib.util
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.fft
import scipy.signal
from numpy.typing import DTypeLike

from ..arrays import Array, Shape
from ..backends import backend_info
from ..inference import deconvolve
from .timing import Contender

_POLE = 0.95  # Of the field along each axis. Its variance is 1.
_LEVEL = 8.0  # Richardson-Lucy needs positive data.
_NOISE = 0.05
_RICHARDSON_LUCY_STEPS = 30


@dataclass(frozen=True)
class BlurredField:
    """`y` is a window on the blur of a larger field, and `x` is the field within it."""

    x: Array
    y: Array
    kernel: Array

    @classmethod
    def draw(cls, batch: int, shape: Shape, taps: Shape, dtype: DTypeLike) -> Self:
        """The kernel is cut to odd lengths within `shape`, so that all agree on its centre."""
        rng = np.random.default_rng(0)
        radii = [(min(k, n) - 1) // 2 for k, n in zip(taps, shape, strict=True)]
        profiles = [np.exp(-abs(np.linspace(-4, 4, 2 * radius + 1))) for radius in radii]
        kernel = functools.reduce(np.multiply.outer, [p / p.sum() for p in profiles])
        field = rng.standard_normal((batch, *np.add(shape, kernel.shape) - 1))
        axes = range(1, field.ndim)
        for axis in axes:
            field = scipy.signal.lfilter([(1 - _POLE**2) ** 0.5], [1, -_POLE], field, axis)
        field += _LEVEL
        y = scipy.signal.fftconvolve(field, kernel[None], "valid", tuple(axes))
        y += _NOISE * rng.standard_normal(y.shape)
        window = (slice(radius, radius + n) for radius, n in zip(radii, shape, strict=True))
        return cls(field[(slice(None), *window)], y.astype(dtype), kernel)

    def error(self, estimate: Array) -> float:
        return float(np.sqrt(np.mean((estimate - self.x) ** 2)))

    def contenders(self) -> dict[str, Contender]:
        axes = tuple(range(-self.kernel.ndim, 0))

        def ours(prior: str | None) -> Array:
            return deconvolve(self.y, self.kernel, prior, origin="center", axes=axes).x

        calls: dict[str, Contender] = {
            "pyinverse stationary": functools.partial(ours, "stationary"),
            "pyinverse default": functools.partial(ours, None),
            "SciPy Wiener, gains given": self._plain_wiener(axes),
        }
        if self.kernel.ndim > 1 and importlib.util.find_spec("skimage"):
            calls |= self._by_scikit_image()
        return calls

    def _plain_wiener(self, axes: Shape) -> Contender:
        """With the true spectra. It takes the window to wrap round."""
        shape = self.y.shape[1:]
        padded = np.pad(
            self.kernel, [(0, extra) for extra in np.subtract(shape, self.kernel.shape)]
        )
        transfer = scipy.fft.rfftn(np.roll(padded, [-(k // 2) for k in self.kernel.shape], axes))
        powers = [
            (1 - _POLE**2) / abs(1 - _POLE * np.exp(2j * np.pi * np.arange(kept) / n)) ** 2
            for kept, n in zip(transfer.shape, shape, strict=True)
        ]
        power = functools.reduce(np.multiply.outer, powers)
        gains = transfer.conj() * power / (abs(transfer) ** 2 * power + _NOISE**2)
        gains = gains.astype(np.result_type(self.y, np.complex64))
        workers = backend_info().workers

        def restore() -> Array:
            spectra = scipy.fft.rfftn(self.y, axes=axes, workers=workers)
            spectra *= gains
            return scipy.fft.irfftn(spectra, shape, axes, overwrite_x=True, workers=workers)

        return restore

    def _by_scikit_image(self) -> dict[str, Contender]:
        restoration: Any = importlib.import_module("skimage.restoration")
        kernel = self.kernel.astype(self.y.dtype)

        def on_each(restore: Any, setting: float) -> Array:
            return np.stack([restore(y, kernel, setting, clip=False) for y in self.y])

        return {
            "scikit-image wiener": functools.partial(on_each, restoration.wiener, 0.01),
            f"scikit-image Richardson-Lucy, {_RICHARDSON_LUCY_STEPS} steps": functools.partial(
                on_each, restoration.richardson_lucy, _RICHARDSON_LUCY_STEPS
            ),
        }
