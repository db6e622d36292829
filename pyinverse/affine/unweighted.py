"""The best maps of the form ``N Aᵀ``: those of regularisers without a noise weight."""

from functools import cached_property

import numpy as np

from ..arrays import Array
from ..linalg.semidefinite import EPS, root, symmetrized, whitener
from .statistics import Statistics

_RESOLVED = 1e-13  # Singular values under this share of the largest are rounding error.


class UnweightedProblem:
    """With ``A = U diag(s) Vᵀ`` over its rank.

    N's entries from range(Aᵀ) into A's null space are free in every family, so those rows of W are
    always Lavrentiev's. The rest of N is held in `basis`, where ``B = Aᵀ Cy A`` is diagonal.
    """

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics
        U, s, Vt = np.linalg.svd(statistics.A, full_matrices=False)
        if not s[0]:
            raise ValueError("A is zero, so its observations say nothing about the signal.")
        rank = int(np.sum(s > max(statistics.A.shape) * EPS * s[0]))
        self.U, self.s, self.V = U[:, :rank], s[:rank], Vt[:rank].T
        self._Cxy = statistics.Cxy @ self.U
        self._Cy = symmetrized(self.U.T @ statistics.Cy @ self.U)

    @cached_property
    def lavrentiev(self) -> Array:
        factor = whitener(self._Cy)
        return (self._Cxy @ factor.T) @ (factor @ self.U.T)

    @cached_property
    def _eigenpairs(self) -> tuple[Array, Array]:
        """By the SVD of a root of B, since forming B would square its condition number."""
        basis, roots, _ = np.linalg.svd(self.s[:, None] * root(self._Cy))
        return np.where(roots > _RESOLVED * roots[0], roots, 0) ** 2, basis

    @property
    def basis(self) -> Array:
        return self._eigenpairs[1]

    @property
    def eigenvalues(self) -> Array:
        """B's, with those that are not resolved raised to the limit of resolution."""
        values = self._eigenpairs[0]
        return np.maximum(values, _RESOLVED**2 * values[0] or 1.0)

    @cached_property
    def scaled_basis(self) -> Array:
        """``diag(s) basis``: G in this basis is its transpose times itself."""
        return self.s[:, None] * self.basis

    @cached_property
    def cross(self) -> Array:
        """``Cxy A`` in this basis."""
        cross: Array = (self.V @ self.basis).T @ self._Cxy @ self.scaled_basis
        return cross * (self._eigenpairs[0] > 0)

    @cached_property
    def quadratic(self) -> Array:
        """The best symmetric N: the solution of ``N B + B N = Cxy A + Aᵀ Cxyᵀ``."""
        return 2 * symmetrized(self.cross) / np.add.outer(self.eigenvalues, self.eigenvalues)

    def map_of(self, N: Array) -> Array:
        """W, for N in this basis."""
        in_range = (self.basis @ N) @ (self.U @ self.scaled_basis).T
        if self.V.shape[0] == self.V.shape[1]:
            return self.V @ in_range
        return self.lavrentiev + self.V @ (in_range - self.V.T @ self.lavrentiev)

    def regularizer(self, W: Array, symmetric: bool) -> Array | None:
        """M with ``W = (G + M)⁻¹ Aᵀ``, or None where N is singular."""
        columns = W @ self.U / self.s  # N V
        core = self.V.T @ columns
        # Scaling by s takes out the part of N's condition number that is only A's.
        balance = np.sqrt(np.outer(self.s, self.s))
        spread = np.linalg.svd(core * balance, compute_uv=False)
        if not spread[-1] > 1e-11 * spread[0]:
            return None
        inverse = np.linalg.inv(core * balance) * balance
        M = self.V @ (inverse - np.diag(self.s**2)) @ self.V.T
        if self.V.shape[0] > self.V.shape[1]:
            # W leaves M's strength on the null space open; it is set to G's largest eigenvalue.
            link = np.eye(len(W)) - columns @ inverse @ self.V.T
            M += self.s[0] ** 2 * (link.T @ link if symmetric else link)
        return symmetrized(M) if symmetric else M
