"""How a kernel for each signal is solved. Like `plan.py`, this is pure."""

import numpy as np

from ..covariances.circular import is_stationary
from ..operators import Convolution, Operator
from . import tuning
from .exact_choice import is_small, size_of
from .plan import complex_blur, fits_by_periodogram, window_reason
from .problem import Problem


def is_solved_at_once(problem: Problem, method: str) -> bool:
    """Whether a solver takes this problem's whole bank of kernels, or each row goes alone."""
    weights = problem.weights
    if method != "auto" or problem.criterion != "likelihood" or problem.initial is not None:
        return False
    assert problem.bank is not None
    first = problem.bank.first
    # A circulant fits a mirrored picture badly, and a small one has matrices.
    is_mirrored = first.mode != "valid" and first.boundary not in ("zero", "wrap")
    if is_mirrored and len(first.in_shape) > 1 and is_small(problem.A):
        return False
    if weights is not None:
        # Matrices fit a short record better across its gaps, and a few such fits are quick.
        is_few = problem.Y.count <= tuning.FEW_OBSERVATIONS
        least = tuning.DENSE_BLUR_SIZE if is_few else tuning.SHORTEST_PERIODOGRAM
        is_seen = len(weights) == 1 and np.count_nonzero(weights) >= least
        return bool(is_seen and window_reason(problem))
    if window_reason(problem):
        return True
    if problem.bounds is not None or not _has_stationary_noise(problem):
        return False
    has_periodogram = complex_blur(problem) is not None or fits_by_periodogram(problem)
    prior = problem.prior
    if prior is None or (problem.is_complex and prior.form is None):
        return has_periodogram
    ndim = len(problem.signal_shape)
    forms = [member.gaussian for member in prior.members]
    if not all(form is not None and is_stationary(form.cov, ndim) for form in forms):
        return False
    # A few rows are solved as fast by direct methods, which also fit richer noise.
    is_many = problem.Y.count > tuning.FEW_OBSERVATIONS
    return is_many and (has_periodogram or problem.covariance is not None)


def _has_stationary_noise(problem: Problem) -> bool:
    """Gaussian noise, with some power at every frequency."""
    known = problem.covariance
    if known is None:
        family = problem.family
        return problem.is_gaussian and family.allows_white and not family.is_counts
    noises = [known[group] for group in range(len(known))]
    ndim = len(problem.signal_shape)
    return all(is_stationary(noise, ndim) and np.all(noise.std) for noise in noises)


def has_dense_variances(A: Operator) -> bool:
    """Whether each row's own matrices find its variance sooner than draws would."""
    return size_of(A) <= tuning.LARGEST_DENSE_BANK_VARIANCE


def has_dense_ends(A: Convolution) -> bool:
    """Whether small matrices for the ends of a bank's lines repay their set-up."""
    taps = A.kernel.shape[-1]
    if len(A.in_shape) > 1 or A.boundary != "zero" or A.mode == "valid":
        return False
    is_long = A.shape[1] >= tuning.LINE_TO_END[A.mode] * (taps + 4)
    return bool(is_long and taps <= tuning.LONGEST_DENSE_END)
