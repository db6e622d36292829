"""Roots and whiteners of covariance matrices that may be singular. All on the host."""

import numpy as np

from ..arrays import Array

EPS = float(np.finfo(np.float64).eps)


def symmetrized(matrix: Array) -> Array:
    return (matrix + matrix.swapaxes(-1, -2)) / 2


def significant_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues that stand above rounding error, and their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values > 4 * len(matrix) ** 0.5 * EPS * values[-1]
    return values[keep], vectors[:, keep]


def stable_axes(matrix: Array) -> Array:
    """Eigenvectors whose signs, and order within a tie, do not hang on rounding errors."""
    ramp = np.sqrt(np.arange(1, len(matrix) + 1) / len(matrix))
    axes = np.linalg.eigh(matrix + np.diag(1e-9 * abs(np.diagonal(matrix)) * ramp))[1]
    return axes * np.where(ramp @ axes < 0, -1, 1)


def _equilibrated(matrix: Array) -> tuple[Array, Array]:
    """To a unit diagonal, so that no sample counts as noise-free for being in smaller units."""
    variances = np.diagonal(matrix)
    scale = np.sqrt(np.where(variances > EPS**2 * variances.max(), variances, np.inf))
    return matrix / scale / scale[:, None], scale


def root(matrix: Array) -> Array:
    """A square F with ``F Fᵀ = matrix``. It is continuous in `matrix`, so seeded draws are."""
    correlation, scale = _equilibrated(matrix)
    values, vectors = significant_eigenpairs(correlation)
    return np.where(np.isfinite(scale), scale, 0)[:, None] * (vectors * np.sqrt(values)) @ vectors.T


def whitener(matrix: Array) -> Array:
    """F of shape (rank, n) with ``F matrix Fᵀ = I``, so that ``Fᵀ F`` inverts it on its range."""
    correlation, scale = _equilibrated(matrix)
    try:
        inverse = triangular_inverse(np.linalg.cholesky(correlation))
        # The sum of the inverse's eigenvalues bounds the largest.
        if np.vdot(inverse, inverse) * len(matrix) * EPS < 1e-2:
            return inverse / scale
    except np.linalg.LinAlgError:
        pass
    values, vectors = significant_eigenpairs(correlation)
    return (vectors / np.sqrt(values)).T / scale


def triangular_inverse(lower: Array) -> Array:
    """By NumPy's products alone: SciPy's BLAS has its own threads, which fight with NumPy's."""
    n = lower.shape[-1]
    if n <= 32:
        return np.tril(np.linalg.inv(lower))
    k, inverse = n // 2, np.zeros_like(lower)
    inverse[..., :k, :k] = triangular_inverse(lower[..., :k, :k])
    inverse[..., k:, k:] = triangular_inverse(lower[..., k:, k:])
    inverse[..., k:, :k] = -inverse[..., k:, k:] @ (lower[..., k:, :k] @ inverse[..., :k, :k])
    return inverse


def with_eigenvalues_clipped(matrix: Array, low: float, high: float = np.inf) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return symmetrized((vectors * np.clip(values, low, high)) @ vectors.T)
