"""The ADMM iteration: a quadratic data term, and terms that are each given by a proximal map."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Constant, to_device_of, to_host
from ..covariances import GroupedCov
from ..covariances.spectra import cosine_filter, cosine_spectrum
from ..linalg.cg import LinearMap, conjugate_gradients
from ..operators import Convolution, Operator
from ..operators.structure import blur_of
from ..priors.total_variation import differences, differences_adjoint, differences_spectrum
from ..progress import Progress
from .exact.stationary import stationary_lags
from .problem import DENSE_SIZE


@dataclass(frozen=True)
class Split:
    """A term in x, or in its differences."""

    penalty: Array  # λ, as (rows, 1, ...).
    proximal: Callable[[Array], Array]
    on_differences: bool = False
    relaxation: float = 1.0  # Over 1 is faster, and safe for convex terms.

    def forward(self, x: Array) -> Array:
        return differences(x) if self.on_differences else x

    def pull(self, v: Array) -> Array:
        return self.penalty * (differences_adjoint(v) if self.on_differences else v)


class _DataStep:
    """Solves equation (S14): ``(Aᵀ Se⁻¹ A + Σ λ KᵀK) x = right``."""

    def __init__(self, A: Operator, noise: GroupedCov, splits: list[Split], like: Array) -> None:
        self._A, self._noise, self._splits = A, noise, splits
        self._inverse: Constant | None = None
        self._precondition: LinearMap | None = None
        penalties = [float(np.exp(np.log(split.penalty).mean())) for split in splits]
        uniform = len(noise) == 1 and all(split.penalty.size == 1 for split in splits)
        blur, n = blur_of(A), A.shape[1]
        if uniform and max(A.shape) <= DENSE_SIZE:
            units = np.asarray(np.eye(n), like=like).reshape(n, *A.in_shape)
            system = self._apply(units).reshape(n, n)
            self._inverse = Constant(np.linalg.pinv(to_host(system), 1e-13, hermitian=True))
        elif blur is not None and n > 64:
            lags = stationary_lags(noise[int(noise.labels[0])], blur.grid)[0]
            power = cosine_spectrum(lags, A.in_shape)
            seen = 1 if blur.mask is None else blur.mask.keep.mean()
            total = (
                seen
                * cosine_spectrum(blur.autocorrelation, A.in_shape).clip(0)
                / np.maximum(power, 1e-13 * power.max())
            )
            for split, penalty in zip(splits, penalties, strict=True):
                total += penalty * (differences_spectrum(A.in_shape) if split.on_differences else 1)
            self._precondition = cosine_filter(1 / np.maximum(total, 1e-8 * min(penalties)))

    def _apply(self, x: Array) -> Array:
        image = self._A.adjoint(self._noise.solve_rows(self._A(x)))
        for split in self._splits:
            image += split.pull(split.forward(x))
        return image

    def __call__(self, right: Array, x: Array) -> Array:
        if self._inverse is not None:
            flat = right.reshape(len(x), -1).astype(np.float64, copy=False)
            return (flat @ self._inverse.like(flat)).astype(x.dtype, copy=False).reshape(x.shape)
        # Only the correction is solved for, roughly: what is left over is taken up next time.
        limit = 30 if self._precondition is None else 4
        miss = right - self._apply(x)
        return (
            x + conjugate_gradients(self._apply, miss, self._precondition, x.ndim - 1, 0.1, limit).x
        )


def _coverage(A: Operator) -> Array:
    """How fully each sample is observed. Those beyond a window's edge settle late, and matter
    not."""
    blur = blur_of(A)
    if blur is None or blur.convolution.mode != "valid":
        return np.ones(())
    energy = blur.convolution.kernel**2
    share = Convolution(energy / energy.sum(), A.in_shape, "valid").adjoint(np.ones(blur.grid))
    return share**4


def alternate(
    A: Operator,
    y: Array,
    noise: GroupedCov,
    splits: list[Split],
    x: Array,
    tol: float,
    iterations: int,
    report: Progress,
) -> tuple[Array, int, float]:
    """The solution, the iterations taken, and the last change relative to the signals' spread."""
    solve, data = _DataStep(A, noise, splits, x), A.adjoint(noise.solve_rows(y))
    copies = [split.proximal(split.forward(x)) for split in splits]
    duals = [np.zeros_like(copy) for copy in copies]
    axes, change, seen = tuple(range(1, x.ndim)), np.inf, to_device_of(_coverage(A), x, x.dtype)
    # The floor lets constant signals converge.
    spread = x.var(axes, np.float64) + 1e-8 * (x.astype(np.float64) ** 2).mean(axes) + 1e-300
    for iteration in range(1, iterations + 1):
        right = data.copy()
        for split, copy, dual in zip(splits, copies, duals, strict=True):
            right += split.pull(copy - dual)
        previous, x = x, solve(right, x)
        moved = (seen * (x - previous) ** 2).mean(axes, np.float64)
        for k, split in enumerate(splits):
            image = split.forward(x)
            duals[k] += split.relaxation * image + (1 - split.relaxation) * copies[k]
            copies[k] = split.proximal(duals[k])
            duals[k] -= copies[k]
            if not split.on_differences:
                moved += ((image - copies[k]) ** 2).mean(axes, np.float64)
        change = float(np.sqrt(np.mean(moved / spread)))
        report.step(change=change)
        if not change > tol and iteration > 1:
            break
    return x, iteration, change
