"""Tikhonov, quadratic and Lavrentiev regularisation, with and without a noise weight."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_parameter
from ..arrays.kinds import is_sparse
from ..linalg import LinAlgError
from ..linalg.errors import warn_unconverged
from ..linalg.foreign import is_foreign
from ..linalg.semidefinite import EPS, symmetrized, whitener
from ..operators import Operator, OperatorLike, single_operator
from .arguments import with_shared_arguments
from .estimator import AffineEstimator, Solution
from .gradient import train_regularizer
from .sample import Sample
from .selection import Candidate, select
from .statistics import Statistics
from .tikhonov import solve_tikhonov
from .unweighted import UnweightedProblem


class NoSuchParameterError(ValueError, AttributeError):
    """The best map exists, but only as a limit of its family's parameters."""


class Regularizer(AffineEstimator):
    """``x̂ = (AᵀΩA + M)⁻¹ (AᵀΩ (y − noise_mean) + M x0)``, where Ω = I without a `noise_weight`."""

    _family: ClassVar[str]

    def __init__(
        self,
        A: OperatorLike,
        noise_weight: bool = True,
        moments: str = "auto",
        shrinkage: str | float = "auto",
        solver: str = "exact",
        *,
        noise: str = "full",
        tol: float = 1e-6,
        max_iterations: int = 2000,
    ) -> None:
        super().__init__(
            A, moments, shrinkage, solver, noise=noise, tol=tol, max_iterations=max_iterations
        )
        self.noise_weight = noise_weight

    def _checked_operator(self) -> Operator:
        if not isinstance(self.noise_weight, bool | np.bool_):
            raise TypeError(f"noise_weight must be True or False, not {self.noise_weight!r}.")
        if self.noise_weight and (self.moments == "empirical" or self.solver == "gradient"):
            raise ValueError(
                "A noise weight comes from model moments and the exact solver. "
                "Pass noise_weight=False, or use LMMSE."
            )
        return super()._checked_operator()

    def _select(self, sample: Sample) -> Candidate:
        free = super()._select(sample)
        if not self.noise_weight or free.kind == "model":
            return free
        bound = select(sample, "model", self.shrinkage, self.noise)
        if bound.forecast > 1.1 * free.forecast:
            warnings.warn(
                f"Y − A(X) depends on X, so A does not fit the data. A noise weight must trust A, "
                f"for a risk of {bound.forecast:.4g}; LMMSE would reach {free.forecast:.4g}.",
                stacklevel=4,
            )
        return bound

    def _map(self, statistics: Statistics) -> tuple[Array, dict[str, Any]]:
        if self.noise_weight:
            return statistics.lmmse, {"weighted": True}
        return self.unweighted_map(UnweightedProblem(statistics))

    def unweighted_map(self, problem: UnweightedProblem) -> tuple[Array, dict[str, Any]]:
        """The family's best W for `problem`, and what else its solver reports."""
        if self.solver == "gradient":
            return self._trained(
                train_regularizer(problem, self._family, self.tol, self.max_iterations)
            )
        return self._exact_map(problem)

    def _exact_map(self, problem: UnweightedProblem) -> tuple[Array, dict[str, Any]]:
        raise NotImplementedError

    @classmethod
    def from_parameters(
        cls,
        A: OperatorLike,
        M: ArrayLike,
        Omega: ArrayLike | None = None,
        x0: ArrayLike = 0.0,
        noise_mean: ArrayLike = 0.0,
    ) -> Self:
        """Make the map that has your own parameters, with no fit.

        Args:
            A: The operator, or anything that `as_operator` takes.
            M: The (n, n) regulariser. A number stands for that multiple of the identity.
            Omega: The (m, m) noise weight, or a number. By default it is the identity.
            x0: The signal that the estimates are pulled towards, or a number.
            noise_mean: What is subtracted from each observation, or a number.

        Returns:
            An estimator that is ready to `predict`. Its `risk_` is NaN, since no data is known.

        Example:
            >>> pi.Quadratic.from_parameters(np.eye(2), M=3).predict([4, 8])
            array([1., 2.])
        """
        estimator = cls(A, noise_weight=Omega is not None)
        operator = estimator._operator = single_operator(A)
        dense, (m, n) = operator.to_dense(), operator.shape
        given = {
            "M": _as_matrix(M, "M", n, symmetric=cls._family != "lavrentiev"),
            "Omega": _as_matrix(1.0 if Omega is None else Omega, "Omega", m, symmetric=True),
            "x0": _as_vector(x0, "x0", operator.in_shape),
            "noise_mean": _as_vector(noise_mean, "noise_mean", operator.out_shape),
        }
        weighted = dense.T @ given["Omega"]
        system = weighted @ dense + given["M"]
        if not np.linalg.cond(system, 1) < 0.1 / EPS:
            raise LinAlgError("AᵀΩA + M is singular. Regularise the null space of A too.")
        W = np.linalg.solve(system, weighted)
        b = given["x0"] - W @ (dense @ given["x0"] + given["noise_mean"])
        estimator._solution = Solution(W, b, math.nan, None, given)
        return estimator

    def _parameter(self, name: str) -> Array:
        solution = self._fitted()[1]
        if name not in solution.details:
            assert solution.statistics is not None
            solution.details[name] = self._derive(name, solution, solution.statistics)
        return np.asarray(solution.details[name])

    def _derive(self, name: str, solution: Solution, statistics: Statistics) -> Array:
        weighted = "weighted" in solution.details
        if name in ("x0", "noise_mean"):
            return statistics.mean_x if name == "x0" else statistics.noise_mean
        if name == "Omega" and not weighted:
            return np.eye(len(statistics.Cy))
        if name == "Omega":
            # Se is a difference of moments, so it is known only to the rounding of Cy.
            silent = np.diagonal(statistics.Se) <= 100 * EPS * np.diagonal(statistics.Cy)
            return _precision(statistics.Se * ~silent * ~silent[:, None], "Ω", "noise")
        if weighted:
            return _precision(statistics.Sx, "M", "signal")
        M = UnweightedProblem(statistics).regularizer(solution.W, self._family != "lavrentiev")
        if M is None:
            raise NoSuchParameterError(
                "M does not exist: the best map holds some direction at x0, which takes infinite "
                "regularisation. coef_ and predict are not affected."
            )
        return M

    @property
    def M_(self) -> Array:
        """The (n, n) regulariser. Reading it raises if no finite M gives the fitted map."""
        return self._parameter("M")

    @property
    def Omega_(self) -> Array:
        """The (m, m) noise weight. Reading it raises if it would invert a singular covariance."""
        return self._parameter("Omega")

    @property
    def x0_(self) -> Array:
        """The flattened signal that the estimates are pulled towards: the signals' mean."""
        return self._parameter("x0")

    @property
    def noise_mean_(self) -> Array:
        """The mean of ``y − A x``, flattened."""
        return self._parameter("noise_mean")


@with_shared_arguments
class Lavrentiev(Regularizer):
    """Lavrentiev regularisation, whose learned M may be any matrix.

    The estimate is ``(AᵀΩA + M)⁻¹ (AᵀΩ (y − noise_mean) + M x0)``.

    Args:
        {shared arguments}

    Example:
        >>> prior, noise = pi.IsotropicCov(var=1), pi.IsotropicCov(var=4)
        >>> pi.Lavrentiev([[1]], noise_weight=False).fit_model(prior, noise).M_
        array([[4.]])
    """

    _family = "lavrentiev"

    def _exact_map(self, problem: UnweightedProblem) -> tuple[Array, dict[str, Any]]:
        return problem.lavrentiev, {}


@with_shared_arguments
class Quadratic(Regularizer):
    """Quadratic regularisation, whose learned M is symmetric but may be indefinite.

    The estimate is ``(AᵀΩA + M)⁻¹ (AᵀΩ (y − noise_mean) + M x0)``.

    Args:
        {shared arguments}

    Example:
        >>> prior, noise = pi.IsotropicCov(var=1), pi.IsotropicCov(var=4)
        >>> pi.Quadratic([[1]]).fit_model(prior, noise).Omega_
        array([[0.25]])
    """

    _family = "quadratic"

    def _exact_map(self, problem: UnweightedProblem) -> tuple[Array, dict[str, Any]]:
        return problem.map_of(problem.quadratic), {}


@with_shared_arguments
class Tikhonov(Regularizer):
    """Tikhonov regularisation, whose learned ``M = RᵀR`` is positive semidefinite.

    The estimate is ``(AᵀΩA + M)⁻¹ (AᵀΩ (y − noise_mean) + M x0)``.

    Args:
        {shared arguments}

    Example:
        >>> prior, noise = pi.IsotropicCov(var=1), pi.IsotropicCov(var=4)
        >>> pi.Tikhonov([[1]], noise_weight=False).fit_model(prior, noise).R_
        array([[2.]])
    """

    _family = "tikhonov"

    def _exact_map(self, problem: UnweightedProblem) -> tuple[Array, dict[str, Any]]:
        solution = solve_tikhonov(problem, self.tol, self.max_iterations)
        if not solution.converged:
            warn_unconverged(
                f"Tikhonov's risk may be {solution.duality_gap:.2g} above its optimum after "
                f"{solution.iterations} iterations. Raise max_iterations or tol."
            )
        return problem.map_of(solution.N), {"duality_gap": solution.duality_gap}

    @classmethod
    def from_parameters(
        cls,
        A: OperatorLike,
        R: OperatorLike,
        Omega: ArrayLike | None = None,
        x0: ArrayLike = 0.0,
        noise_mean: ArrayLike = 0.0,
    ) -> Self:
        """Make the map that has your own parameters, with no fit.

        Args:
            A: The operator, or anything that `as_operator` takes.
            R: A matrix or operator of n columns, or a number for that multiple of the identity.
            Omega: The (m, m) noise weight, or a number. By default it is the identity.
            x0: The signal that the estimates are pulled towards, or a number.
            noise_mean: What is subtracted from each observation, or a number.

        Returns:
            An estimator that is ready to `predict`. Its `risk_` is NaN, since no data is known.

        Example:
            >>> pi.Tikhonov.from_parameters(np.eye(2), R=2).predict([5, 10])
            array([1., 2.])
        """
        is_operator = is_foreign(R) or is_sparse(R)
        factor = single_operator(R).to_dense() if is_operator else as_parameter(R, "R")
        M = factor.T @ factor if factor.ndim == 2 else factor**2
        return super().from_parameters(A, M, Omega, x0, noise_mean)

    @property
    def R_(self) -> Array:
        """The symmetric root of M."""
        values, vectors = np.linalg.eigh(self.M_)
        return symmetrized((vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T)

    @property
    def duality_gap_(self) -> float:
        """How far the fitted risk may lie above the global optimum, without a noise weight."""
        return float(self._detail("duality_gap"))


def _precision(covariance: Array, name: str, of: str) -> Array:
    factor = whitener(covariance)
    if len(factor) < len(covariance):
        raise NoSuchParameterError(
            f"{name} does not exist, because the {of} covariance is singular. coef_ and predict "
            "are not affected; shrinkage above 0 makes it regular."
        )
    return factor.T @ factor


def _as_matrix(value: ArrayLike, name: str, n: int, symmetric: bool) -> Array:
    matrix = as_parameter(value, name)
    if matrix.ndim == 0:
        return matrix * np.eye(n)
    if matrix.shape != (n, n):
        raise ValueError(f"{name} must be a number or of shape {(n, n)}, not {matrix.shape}.")
    if symmetric and abs(matrix - matrix.T).max() > 1e-6 * abs(matrix).max():
        raise ValueError(f"{name} must be symmetric. Only Lavrentiev's M need not be.")
    return matrix


def _as_vector(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    vector, n = as_parameter(value, name), math.prod(shape)
    if vector.size not in (1, n):
        raise ValueError(f"{name} must be a number or of shape {shape}, not {vector.shape}.")
    return np.broadcast_to(vector.ravel(), n)
