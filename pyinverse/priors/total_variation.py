"""Total variation."""

from functools import partial

import numpy as np

from ..arrays import Array, Shape, new_array, require_integer, require_positive, to_host
from ..backends.fusion import Formula
from ..covariances.spectra import cosine_filter
from ..linalg.errors import warn_unconverged
from .base import Prior
from .terms import CONVEX_OVERRELAXATION, Differences, Scale, Term, cosine_frequencies, per_row

_DIFFERENCES = Differences()
_FACTORS = (0.2, 0.35, 0.6, 1.0, 1.7, 3.0, 5.0)  # Of the usual weight, for the data to choose from.
_PENALTY = 3.0  # Times the squared weight. It sets only the pace.
_DENOISING_PENALTY = 4.0  # Times the noise's precision. It too sets only the pace.
_DENOISING_TOLERANCE = 2e-4  # The root mean square of the last move, in units of sigma.
_DENOISING_ITERATIONS = 5000
# Where noise hides the signal's differences, they are taken to be this share of the noise's.
_LEAST_DIFFERENCE = 0.3


class TotalVariation(Prior):
    """The penalty ``weight × Σ ‖∇x‖``, which keeps edges sharp. The estimate is the mode.

    Args:
        weight: In inverse units of the signal. By default it is chosen from the data under a
            convolution. So it is under other operators above 1024 samples.
            Otherwise, and in `admm`, it is one over the root mean square
            of ∇x under the stationary prior that fits the observations. `denoise` takes that root
            mean square from the noisy signal, less the noise's share.
        ndim: How many axes a signal has, for `denoise`.

    Example:
        >>> steps = np.repeat([0.0, 1.0, -1.0], 100)
        >>> noisy = steps + 0.2 * np.random.default_rng(0).normal(size=300)
        >>> bool(np.std(pi.TotalVariation().denoise(noisy, 0.2) - steps) < 0.1)
        True
    """

    name = "tv"
    has_convex_terms = True

    def __init__(self, weight: float | None = None, ndim: int = 1) -> None:
        self.weight = None if weight is None else require_positive(weight, "weight")
        self.ndim = require_integer(ndim, "ndim")
        self.needs_pilot = self.is_open = weight is None

    def variants(self, scale: Scale, shape: Shape) -> list[Prior]:
        if self.weight is not None:
            return [self]
        assert scale.rms_difference is not None
        usual = 1 / float(scale.rms_difference.mean())
        return [TotalVariation(factor * usual, len(shape)) for factor in _FACTORS]

    def terms(self, scale: Scale) -> list[Term]:
        if self.weight is None:
            assert scale.rms_difference is not None
            weights = 1 / scale.rms_difference
        else:
            weights = per_row(self.weight, scale.precision.ndim - 1)
        term = Term(
            proximal=partial(_shrink, weights),
            penalty=_PENALTY * weights**2,
            overrelaxation=CONVEX_OVERRELAXATION,
            transform=Differences(scale.wraps),
        )
        return [term]

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        axes = tuple(range(1, x.ndim))
        level = x.mean(axes, keepdims=True)
        # Units of sigma and float64 let one tolerance serve all data.
        noisy = (x - level).astype(np.float64) / sigma
        weights = _weights_from(noisy) if self.weight is None else self.weight * sigma
        return level + (sigma * _proximal_map(noisy, weights)).astype(x.dtype)

    def __repr__(self) -> str:
        return f"TotalVariation(weight={self.weight})"


@Formula
def _shortened(*arguments: Array) -> tuple[Array, ...]:
    """For a plane of differences along each axis, and then one over the threshold."""
    *planes, unit = arguments
    first, *others = ((plane * unit) ** 2 for plane in planes)
    kept = 1 - 1 / np.maximum(np.sqrt(sum(others, first)), 1)
    return tuple(kept * plane for plane in planes)


def _shrink(weights: Array | float, planes: Array, penalty: Array | float) -> Array:
    """Shortens each sample's gradient."""
    shrunk = new_array(planes.shape, planes.dtype, planes)
    _shortened(*planes, penalty / weights, out=tuple(shrunk))
    return shrunk


def _weights_from(noisy: Array) -> Array:
    """For rows with white noise of level one."""
    squares = (_DIFFERENCES.forward(noisy) ** 2).sum(axis=0).reshape(len(noisy), -1)
    of_noise = sum(2 * (n - 1) / n for n in noisy.shape[1:]) or 1.0
    of_signal = np.maximum(
        to_host(squares.mean(axis=1)) - of_noise, _LEAST_DIFFERENCE**2 * of_noise
    )
    return per_row(of_signal**-0.5, noisy.ndim - 1)


def _proximal_map(noisy: Array, weights: Array | float) -> Array:
    """Minimises ``‖x − noisy‖² / 2 + weights Σ ‖∇x‖`` by ADMM. Cosines diagonalise its step."""
    gain = _DIFFERENCES.power_gain(cosine_frequencies(noisy.shape[1:]))
    solve = cosine_filter(1 / (1 + _DENOISING_PENALTY * gain))
    x = noisy
    copy = _shrink(weights, _DIFFERENCES.forward(x), _DENOISING_PENALTY)
    dual = np.zeros_like(copy)
    for _ in range(_DENOISING_ITERATIONS):
        previous = x
        x = solve(noisy + _DENOISING_PENALTY * _DIFFERENCES.adjoint(copy - dual))
        planes = _DIFFERENCES.forward(x)
        dual += CONVEX_OVERRELAXATION * planes + (1 - CONVEX_OVERRELAXATION) * copy
        copy = _shrink(weights, dual, _DENOISING_PENALTY)
        dual -= copy
        moved = (x - previous) ** 2 + ((planes - copy) ** 2).sum(axis=0)
        if moved.reshape(len(x), -1).mean(axis=1).max() <= _DENOISING_TOLERANCE**2:
            return x
    warn_unconverged("Denoising by total variation had not settled. Try a smaller weight.")
    return x
