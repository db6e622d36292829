"""What an operator with no declared structure does to each frequency, measured by probes."""

from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import Array
from .base import Operator

_PROBES = 4
_EVEN_GAINS = 0.05  # Their relative spread, up to which they count as one.
_NEIGHBOURS = (17, 5, 3)  # Frequencies along each axis that are averaged, in 1-D, 2-D and more.

_GAINS: WeakKeyDictionary[Operator, Array] = WeakKeyDictionary()


def cosine_gains(A: Operator) -> Array:
    """About the diagonal of ``AᵀA`` in the cosine basis, on the high side, for a preconditioner."""
    if A not in _GAINS:
        gain = _projections_gain(A)
        _GAINS[A] = _probed_gains(A) if gain is None else np.full(A.in_shape, gain)
    return _GAINS[A]


def _projections_gain(A: Operator) -> float | None:
    """The one gain, if all that `A` sees has the same, as with samples of an orthogonal transform.

    Conjugate gradients remove one gain in one step, which a preconditioner that varied would spoil.
    """
    once = A.adjoint(A(np.random.default_rng(0).standard_normal(A.in_shape)))
    once /= np.linalg.norm(once) or 1
    twice = A.adjoint(A(once))
    gain = float(np.vdot(once, twice))
    return gain if np.linalg.norm(twice - gain * once) <= _EVEN_GAINS * gain else None


def _probed_gains(A: Operator) -> Array:
    from scipy.fft import dctn, idctn
    from scipy.ndimage import convolve1d

    rng = np.random.default_rng(0)
    squares = np.zeros(A.in_shape)
    for _ in range(_PROBES):
        probe = idctn(2.0 * rng.integers(2, size=A.in_shape) - 1, norm="ortho")
        squares += dctn(A.adjoint(A(probe)), norm="ortho") ** 2 / _PROBES
    width = _NEIGHBOURS[min(squares.ndim, 3) - 1]
    for axis in range(squares.ndim):  # A running sum would round small gains below zero.
        squares = convolve1d(squares, np.ones(width) / width, axis)
    return np.sqrt(squares)
