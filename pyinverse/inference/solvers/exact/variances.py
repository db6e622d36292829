"""Posterior variances where no n × n matrix fits."""

import numpy as np

from ....arrays import Array, Shape, to_device_of
from ....arrays.chunks import rows_per_chunk
from ....backends.deferred import deferred_checks
from ....backends.fourier import inverse_transform
from ....covariances import Covariance
from ....covariances.spectra import fast_shape
from ....operators import Convolution, Operator
from ....operators.real_form import RealForm, convolution_behind
from ....operators.structure import Blur
from ....priors.forms import GaussianForm
from ... import tuning
from ...circular import CircularModel
from ...exact_choice import choose_solver_for_variances, choose_structured_solver
from ...plan import has_dense_variance
from .dense import DenseModel, DenseSolver
from .methods import structured_solver
from .structured import StructuredSolver


def posterior_variance(solver: StructuredSolver, error: float, like: Array, is_free: bool) -> Array:
    """To a relative standard error of `error` in its root. If it `is_free`, the draws may come from
    a quicker method than the solver's.

    Under a stationary model the variance is constant away from the edges, so a smaller signal with
    the same edges is solved, and its middle stretched.
    """
    shape = solver.A.in_shape
    convolution, margins = _edges(solver)
    if convolution is None:
        return _by_draws(solver, solver.A, is_free, error, like)
    small = tuple(min(n, 3 * margin) for n, margin in zip(shape, margins, strict=True))
    A: Operator = Blur(convolution).resized(small[-convolution.kernel.ndim :])
    A = RealForm(A) if isinstance(solver.A, RealForm) else A
    is_quick = solver.draws_only_edges and max(A.shape) > tuning.LARGEST_DENSE_PERIODIC_VARIANCE
    if has_dense_variance(A) and not is_quick:
        variance = to_device_of(dense_variance(A, solver.prior.cov, solver.noise), like)
    else:
        variance = _by_draws(solver, solver.A if small == shape else A, is_free, error, like)
    for axis, (n, margin) in enumerate(zip(shape, margins, strict=True)):
        if n > 2 * margin:
            line = variance.swapaxes(0, axis)
            middle = line[margin:-margin].mean(axis=0, keepdims=True)
            stretched = np.broadcast_to(middle, (n - 2 * margin, *middle.shape[1:]))
            variance = np.concatenate([line[:margin], stretched, line[-margin:]]).swapaxes(0, axis)
    return variance


def dense_variance(A: Operator, prior: Covariance, noise: Covariance) -> Array:
    model = DenseModel(A, GaussianForm(mean=np.zeros(()), cov=prior))
    solver = DenseSolver(model, noise.to_dense(A.out_shape))
    return solver.variance(np.zeros((1, A.shape[0]))).reshape(A.in_shape)


def _edges(solver: StructuredSolver) -> tuple[Convolution | None, list[int]]:
    """The convolution of a model that is stationary but for its edges, and their margins."""
    model = solver.stationary
    if model is not None and model.is_exact:
        grid = _grid_for(model.blur.convolution)
        lags = inverse_transform(model.error_spectrum(grid)[None], grid)[0]
        return model.blur.convolution, _margins(model.blur.convolution, lags)
    blur = convolution_behind(solver.A)
    if blur is None:
        return None, []
    circular = CircularModel.of(solver.A, solver.prior.cov, solver.noise, _grid_for(blur))
    if circular is None:
        return None, []
    return blur, [2, *_margins(blur, np.fft.ifftn(circular.error_spectrum))]  # Both parts stay.


def _grid_for(blur: Convolution) -> Shape:
    longest = (1 << 18, 512, 96)[len(blur.in_shape) - 1]
    lengths = zip(blur.in_shape, blur.kernel.shape, strict=True)
    return fast_shape(tuple(min(2 * n, max(longest, 8 * k)) for n, k in lengths))


def _margins(blur: Convolution, error_lags: Array) -> list[int]:
    """How far an edge's effect reaches along each axis: the kernel, and the Wiener filter. Where
    the error's autocorrelation has died out, one sample no longer informs another."""
    shape = blur.in_shape
    kernel = blur.kernel.shape
    energy = abs(error_lags) ** 2
    margins = []
    for axis, size in enumerate(energy.shape):
        profile = np.moveaxis(energy, axis, 0).reshape(size, -1).sum(axis=1)[: size // 2 + 1]
        beyond = np.cumsum(profile[::-1])[::-1]
        reach = int(np.sum(beyond > tuning.NEGLECTED_ENERGY * beyond[0]))
        margins.append(shape[axis] if reach >= size // 2 else reach + kernel[axis] + 4)
    return margins


def _by_draws(
    solver: StructuredSolver, A: Operator, is_free: bool, error: float, like: Array
) -> Array:
    """Under the solver's prior and noise. `A` is its operator, or a smaller one."""
    choose = choose_solver_for_variances if is_free else choose_structured_solver
    choice = choose(A, solver.prior.cov, solver.noise)
    is_quicker = is_free and choice.method != solver.choice.method
    if A is solver.A and not is_quicker:
        return _drawn(solver, error, like)
    centred = GaussianForm(mean=np.zeros(()), cov=solver.prior.cov)
    other = structured_solver(A, centred, solver.noise, choice)
    variance = _drawn(other, error, like)
    solver.converged &= other.converged
    return variance


@deferred_checks()
def _drawn(solver: StructuredSolver, error: float, like: Array) -> Array:
    count = tuning.variance_draws(error)
    known, draw = solver.variance_parts(like)
    total = np.zeros(solver.A.in_shape, like=like)
    step = rows_per_chunk(like, sum(solver.A.shape))
    for start in range(0, count, step):
        seeds = [[0, number] for number in range(start, min(start + step, count))]
        total += (draw(seeds) ** 2).sum(axis=0)
    return known + total / count
