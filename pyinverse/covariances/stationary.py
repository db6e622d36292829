"""Covariances that depend only on how far apart two samples are."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Cache, Shape, as_parameter, require_memory
from ..linalg import LinAlgError, cg, cholesky_banded
from ..operators import Convolution, Toeplitz
from ..operators.toeplitz_columns import durbin
from .autoregressive import AutoregressiveCov
from .base import Covariance
from .independent import overall_mean
from .lattice import raised_order
from .spectra import (
    RowMap,
    bohman_taper,
    circulant,
    cropped,
    fast_shape,
    outer_product,
    spectrum_on,
    welch_lags,
)

_FITTED_LAGS = 1 << 16


class StationaryCov(Covariance):
    """A covariance that depends only on how far apart two samples are. It fits any signal size.

    Args:
        autocovariance: The covariance at each lag, and zero is assumed past its ends. In 1-D it
            starts at lag 0. In 2-D and 3-D it has odd lengths, with lag 0 in the middle.

    Example:
        >>> pi.StationaryCov([2, 1])([0, 1, 0, 0])
        array([1., 2., 1., 0.])
    """

    def __init__(self, autocovariance: ArrayLike) -> None:
        given = self.autocovariance = as_parameter(autocovariance, "autocovariance")
        if not 1 <= given.ndim <= 3:
            raise ValueError(f"autocovariance must have one to three axes, not {given.ndim}.")
        lags = np.append(given[:0:-1], given) if given.ndim == 1 else given
        self._variance = float(lags.flat[lags.size // 2])
        even = np.abs(lags - np.flip(lags)).max() <= 1e-6 * self._variance
        if abs(lags).max() > self._variance * (1 + 1e-6) or not even or lags.size % 2 == 0:
            raise ValueError(
                "autocovariance must be largest at lag 0, which is its first entry in 1-D. "
                "In 2-D and 3-D it must have odd lengths and be symmetric about its middle."
            )
        self._lags, self._cache = (lags + np.flip(lags)) / 2, Cache()

    @property
    def std(self) -> Array:
        return np.sqrt(self._variance)

    @classmethod
    def _fit(cls, groups: list[Array]) -> Self:
        if groups[0].ndim > 2:
            return cls(welch_lags(groups, overall_mean(groups)))
        return cls._from_process(AutoregressiveCov._fit(groups, most=128, bayesian=False))

    @classmethod
    def nearest(cls, matrix: Array, shape: Shape, count: float) -> Self:
        if len(shape) == 1:
            return cls._from_process(
                AutoregressiveCov.nearest(matrix, shape, count, bayesian=False)
            )
        # Dividing every lag's sum by n, however few its terms, keeps the result semidefinite.
        sizes = tuple(2 * n - 1 for n in shape)
        sums = np.bincount(_lag_indices(shape, sizes).ravel(), matrix.ravel())
        return cls(sums.reshape(sizes) / len(matrix))

    @classmethod
    def _from_process(cls, process: AutoregressiveCov) -> Self:
        lags = process.autocovariance(_FITTED_LAGS)
        if len(lags) == _FITTED_LAGS:  # A cut would make the spectrum negative; this taper cannot.
            lags = lags * bohman_taper(_FITTED_LAGS - 1)[_FITTED_LAGS - 1 :]
        # Rounding in a long recursion can do so too, by a little. White noise makes that up.
        both_sides = np.append(lags[:0:-1], lags)
        lowest = spectrum_on(both_sides, fast_shape((4 * len(both_sides),))).min()
        return cls(np.append(lags[0] + 2 * max(0, -lowest), lags[1:]))

    def signal_ndim(self, shape: Shape) -> int:
        if len(shape) < self._lags.ndim:
            raise ValueError(
                f"A {self._lags.ndim}-D StationaryCov does not fit signals of {shape}."
            )
        return int(self._lags.ndim)

    def lags(self, shape: Shape) -> Array:
        self._require_valid(shape[-self._lags.ndim :])
        return self._lags.reshape((1,) * (len(shape) - self._lags.ndim) + self._lags.shape)

    def _embedding(self, shape: Shape) -> tuple[Shape, Array] | None:
        """A periodic grid and a spectrum that is nowhere negative, with these lags on `shape`."""
        reach = np.array(self._lags.shape) // 2
        roomy = fast_shape(tuple(np.maximum(reach + shape, 2 * reach + 1)))
        spectrum = spectrum_on(self._lags, roomy)
        if spectrum.min() >= -1e-12 * spectrum.max():
            return roomy, np.maximum(spectrum, 0)
        return None

    def _require_valid(self, shape: Shape) -> None:
        def check() -> bool:
            if self._embedding(shape) is not None:
                return True
            try:
                return not math.isnan(self._raised(1e-10)._exact_logdet(shape))
            except LinAlgError:
                return False

        if not self._cache.get_or_make(("valid", shape), check):
            raise ValueError(
                f"autocovariance is not positive semidefinite over signals of {shape}. "
                "Cutting one off can do that: give more lags, or taper them."
            )

    def _raised(self, share: float) -> "StationaryCov":
        given = self.autocovariance.copy()
        given.flat[0 if given.ndim == 1 else given.size // 2] *= 1 + share
        return StationaryCov(given)

    def _column(self, n: int) -> Array:
        return np.pad(self.autocovariance[:n], (0, max(0, n - len(self.autocovariance))))

    def _operator(self, shape: Shape) -> Any:
        own = shape[-self._lags.ndim :]
        self._require_valid(own)
        return self._cache.get_or_make(
            own,
            lambda: (
                Toeplitz(self._column(own[0]))
                if len(own) == 1
                else Convolution(cropped(self._lags, own), own, "same")
            ),
        )

    def multiplier(self, shape: Shape) -> RowMap:
        return self._operator(shape)  # type: ignore[no-any-return]

    def solver(self, shape: Shape) -> RowMap:
        operator = self._operator(shape)
        if isinstance(operator, Toeplitz):
            return operator.solve
        own = operator.in_shape
        lags = cropped(self._lags, own)
        taper = [1 - abs(np.arange(k) - k // 2) / n for k, n in zip(lags.shape, own, strict=True)]
        gains = 1 / spectrum_on(lags * outer_product(taper), own)
        return lambda x: cg(operator, x, circulant(gains, own, own)).x

    def _dense(self, shape: Shape) -> Array:
        return self._operator(shape).to_dense()

    def _logdet(self, shape: Shape) -> float:
        self._require_valid(shape)
        try:
            return self._exact_logdet(shape)
        except LinAlgError:
            return -math.inf

    def _exact_logdet(self, shape: Shape) -> float:
        if len(shape) > 1:
            return float(cholesky_banded(self._bands(shape)).logdet())
        (n,), orders = shape, min(shape[0], max(256, 2 * len(self.autocovariance)))
        while True:  # The error variances settle, and later ones are then known.
            variances = durbin(self._column(orders))[1]
            if len(variances) < orders or not (variances > 0).all():
                raise LinAlgError
            logs = np.log(variances)
            if orders == n or logs[orders // 2] - logs[-1] < 1e-13:
                return float(logs.sum() + (n - orders) * logs[-1])
            orders = min(n, 4 * orders)

    def _bands(self, shape: Shape) -> Array:
        lags, n = cropped(self._lags, shape), math.prod(shape)
        strides = np.cumprod((1, *shape[:0:-1]))[::-1]
        middle = np.array(lags.shape) // 2
        require_memory(3 * n * (middle @ strides + 1), "This log-determinant", "Use fewer lags.")
        bands = np.zeros((middle @ strides + 1, *shape))
        for index in np.argwhere(lags):
            lag = index - middle
            if lag @ strides >= 0:
                inside = (slice(max(0, -k), n - max(0, k)) for k, n in zip(lag, shape, strict=True))
                bands[(lag @ strides, *inside)] = lags[tuple(index)]
        return bands.reshape(len(bands), n)

    def _sample(self, shape: Shape, count: int, rng: np.random.Generator) -> Array:
        self._require_valid(shape)
        embedding = self._cache.get_or_make(("embedding", shape), lambda: self._embedding(shape))
        if embedding is not None:
            grid, spectrum = embedding
            colour, draws = circulant(np.sqrt(spectrum), grid, shape), np.empty((count, *shape))
            step = max(1, (1 << 20) // math.prod(grid))
            for start in range(0, count, step):
                white = rng.standard_normal((min(step, count - start), *grid))
                draws[start : start + step] = colour(white)
            return draws
        if len(shape) > 1:
            raise ValueError("To sample in 2-D or 3-D, taper autocovariance to zero at its ends.")
        return _sample_in_turn(self._raised(1e-10)._column(shape[0]), count, rng)

    def __repr__(self) -> str:
        return f"<StationaryCov with {self.autocovariance.shape} lags, std {self.std:.4g}>"


def _lag_indices(shape: Shape, sizes: Shape) -> Array:
    """For each pair of samples, the flat index of their lag in an array of `sizes`."""
    places: Array = np.ravel_multi_index(tuple(np.indices(shape).reshape(len(shape), -1)), sizes)
    return places[:, None] - places + math.prod(sizes) // 2


def _sample_in_turn(column: Array, count: int, rng: np.random.Generator) -> Array:
    """Each sample given those before it: O(n²), for lags that no periodic process has."""
    draws, error_filter, variance = rng.standard_normal((count, len(column))), np.ones(1), column[0]
    for t in range(len(column)):
        draws[:, t] = math.sqrt(variance) * draws[:, t] - draws[:, :t] @ error_filter[:0:-1]
        if t + 1 < len(column):
            reflection = -(error_filter @ column[t + 1 : 0 : -1]) / variance
            error_filter = raised_order(error_filter, reflection)
            variance *= 1 - reflection**2
    return draws
