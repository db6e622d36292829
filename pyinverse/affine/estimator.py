"""What the seven estimators share, and the unrestricted one."""

import inspect
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Cache,
    Constant,
    as_array,
    map_rows,
    require_choice,
    require_finite,
    require_integer,
    require_memory,
    require_positive,
    to_host,
)
from ..arrays.parts import to_parts
from ..backends.blas import serial_blas
from ..backends.lone import LoneMap, lone_kernels, shortcut
from ..covariances import FAMILIES, Covariance, CovarianceLike, as_covariance
from ..operators import Operator, OperatorLike, single_operator
from ..operators.real_form import RealForm
from ..operators.simple import multiply_rows
from ..priors import GaussianPrior, as_gaussian_prior
from ..priors.complex_signals import covariance_of_parts, prior_of_parts
from .arguments import with_shared_arguments
from .complex_maps import circular, complex_matrix, complex_vector, real_pairs
from .gradient import Trained, train_affine
from .sample import PairSummary, Sample
from .scikit import not_fitted_error, r2_score
from .selection import Candidate, select
from .statistics import Statistics

_MOST_LONE_ENTRIES = 1 << 13  # Past this, BLAS repays the general path.


@dataclass
class Solution:
    """A fitted map, and what its parameters are derived from."""

    W: Array
    b: Array
    risk: float
    statistics: Statistics | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def lone_maps(self) -> Cache:
        return Cache()

    @cached_property
    def constants(self) -> tuple[Constant, Constant]:
        return Constant(np.ascontiguousarray(self.W.T)), Constant(self.b)

    @cached_property
    def complex_constants(self) -> tuple[Constant, Constant]:
        """Where it maps the parts of complex signals."""
        matrix = np.ascontiguousarray(complex_matrix(self.W).T)
        return Constant(matrix), Constant(complex_vector(self.b))


class AffineEstimator:
    """Learns ``x̂ = W y + b``, in scikit-learn's manner. Observations are the features."""

    _allows_complex = False

    def __init__(
        self,
        A: OperatorLike,
        moments: str = "auto",
        shrinkage: str | float = "auto",
        solver: str = "exact",
        *,
        noise: str = "full",
        tol: float = 1e-6,
        max_iterations: int = 2000,
    ) -> None:
        self.A, self.moments, self.shrinkage, self.solver = A, moments, shrinkage, solver
        self.noise, self.tol, self.max_iterations = noise, tol, max_iterations
        self._operator: Operator | None = None
        self._summary: PairSummary | None = None
        self._solution: Solution | None = None

    def _map(self, statistics: Statistics) -> tuple[Array, dict[str, Any]]:
        """W, and what else the solver reports."""
        if self.solver == "gradient":
            return self._trained(train_affine(statistics, self.tol, self.max_iterations))
        return statistics.lmmse, {}

    def _trained(self, trained: Trained) -> tuple[Array, dict[str, Any]]:
        trained.warn_if_unconverged()
        return trained.W, {"losses": np.array(trained.losses)}

    def _select(self, sample: Sample) -> Candidate:
        return select(sample, self.moments, self.shrinkage, self.noise)

    def _checked_operator(self) -> Operator:
        require_choice(self.moments, "moments", ("auto", "model", "empirical"))
        require_choice(self.solver, "solver", ("exact", "gradient"))
        require_choice(self.noise, "noise", FAMILIES)
        require_positive(self.tol, "tol")
        require_integer(self.max_iterations, "max_iterations")
        if self.shrinkage != "auto" and require_positive(self.shrinkage, "shrinkage", True) > 1:
            raise ValueError(f"shrinkage must be 'auto' or from 0 to 1, not {self.shrinkage}.")
        if self.moments == "empirical" and self.noise != "full":
            raise ValueError("Empirical moments have no noise model. Use moments='model'.")
        operator = single_operator(self.A, self._allows_complex)
        return RealForm(operator) if operator.is_complex else operator

    def fit(self, Y: ArrayLike, X: ArrayLike) -> Self:
        """Learn the map from example pairs, in one pass over them.

        Args:
            Y: Observations, of shape (..., *A.out_shape).
            X: The signals behind them, of shape (..., *A.in_shape).

        Returns:
            This estimator.

        Example:
            >>> X = np.random.default_rng(0).normal(size=(100, 1))
            >>> pi.LMMSE([[2]]).fit(2 * X, X).coef_
            array([[0.5]])
        """
        operator = self._checked_operator()
        summary = PairSummary.of(operator, *real_pairs(operator, Y, X))
        self._solution = self._solve(operator, summary)
        self._operator, self._summary = operator, PairSummary.of_moments(summary.moments)
        return self

    def partial_fit(self, Y: ArrayLike, X: ArrayLike) -> Self:
        """Add example pairs to those seen so far. The map is solved for when it is next used.

        Args:
            Y: Observations, of shape (..., *A.out_shape).
            X: The signals behind them, of shape (..., *A.in_shape).

        Returns:
            This estimator.

        Example:
            >>> estimator = pi.LMMSE([[2]])
            >>> for X in np.random.default_rng(0).normal(size=(4, 25, 1)):
            ...     estimator = estimator.partial_fit(2 * X, X)
            >>> estimator.coef_
            array([[0.5]])
        """
        if self._summary is None and self._solution is not None:
            raise ValueError(
                "This estimator was not fitted on pairs, so none can be added. Use fit."
            )
        operator = self._operator or self._checked_operator()
        seen = 0 if self._summary is None else self._summary.moments.count
        summary = PairSummary.of(operator, *real_pairs(operator, Y, X), first=seen)
        self._summary = summary if self._summary is None else self._summary + summary
        self._operator, self._solution = operator, None
        return self

    def fit_model(self, prior: GaussianPrior | Covariance, noise: CovarianceLike) -> Self:
        """Solve for the map under a known model, with no examples and no shrinkage.

        Args:
            prior: The signals' `GaussianPrior`, or their covariance if their mean is zero.
            noise: The noise's covariance, as an object or a matrix.

        Returns:
            This estimator.

        Example:
            >>> white = pi.IsotropicCov(std=1)
            >>> pi.LMMSE([[1]]).fit_model(white, white).coef_
            array([[0.5]])
        """
        operator = self._checked_operator()
        advice = "Use reconstruct, which forms no matrix for a stationary prior and noise."
        require_memory(8 * sum(operator.shape) ** 2, "A dense fit of this size", advice)
        gaussian = as_gaussian_prior(prior)
        if isinstance(operator, RealForm):
            gaussian = as_gaussian_prior(prior_of_parts(gaussian, operator.original.in_shape))
            noise = covariance_of_parts(noise, operator.original.out_shape, "noise")
        statistics = Statistics.of_model(
            operator.to_dense(),
            gaussian.mean_of(operator.in_shape).ravel(),
            gaussian.cov.to_dense(operator.in_shape),
            as_covariance(noise, "noise").to_dense(operator.out_shape),
        )
        W, details = self._map(statistics)
        details |= {"moments": "model", "shrinkage": (0.0, 0.0)}
        self._solution = Solution(
            W, statistics.intercept(W), statistics.risk(W), statistics, details
        )
        self._operator, self._summary = operator, None
        return self

    def _solve(self, operator: Operator, summary: PairSummary) -> Solution:
        if isinstance(operator, RealForm):
            summary = replace(summary, moments=circular(summary.moments, operator.shape[0]))
        with serial_blas(max(operator.shape)):
            return self._solve_chosen(self._select(Sample.of(operator, summary)))

    def _solve_chosen(self, chosen: Candidate) -> Solution:
        W, details = self._map(chosen.statistics)
        details |= {"moments": chosen.kind, "shrinkage": chosen.shrinkage}
        risk = chosen.forecast if W is chosen.statistics.lmmse else chosen.forecast_of(W)
        return Solution(W, chosen.statistics.intercept(W), risk, chosen.statistics, details)

    def _fitted_operator(self) -> Operator:
        if self._operator is None:
            name = type(self).__name__
            raise not_fitted_error(f"This {name} is not fitted. Call fit or fit_model.")
        return self._operator

    def _fitted(self) -> tuple[Operator, Solution]:
        operator = self._fitted_operator()
        if self._solution is None:
            assert self._summary is not None
            self._solution = self._solve(operator, self._summary)
        return operator, self._solution

    def predict(self, Y: ArrayLike, out: Array | None = None) -> Array:
        """Estimate the signal behind each observation.

        Args:
            Y: Observations, of shape (..., *A.out_shape).
            out: An array to write the result to.

        Returns:
            The estimates, of shape (..., *A.in_shape).

        Example:
            >>> white = pi.IsotropicCov(std=1)
            >>> pi.LMMSE(np.eye(2)).fit_model(white, white).predict([2, 6])
            array([1., 3.])
        """
        solution = self._solution or self._fitted()[1]
        if out is None and (x := shortcut(solution.lone_maps, self._lone_map, Y)) is not None:
            return x
        operator = self._fitted_operator()
        is_complex = isinstance(operator, RealForm)
        shapes = operator.out_shape[is_complex:], operator.in_shape[is_complex:]
        matrix, offset = solution.complex_constants if is_complex else solution.constants

        def estimate(y: Array, x: Array, members: Array | None) -> bool:
            return multiply_rows(y, matrix.like(y), x, offset.like(y))

        return map_rows(estimate, Y, "Y", *shapes, out, is_complex=is_complex)

    def _lone_map(self, like: Array) -> LoneMap | None:
        operator, solution = self._fitted()
        if isinstance(operator, RealForm) or solution.W.size > _MOST_LONE_ENTRIES:
            return None
        matrix, offset = (np.ascontiguousarray(own.like(like)) for own in solution.constants)
        return cast(
            LoneMap | None,
            lone_kernels().affine_map(matrix, offset, operator.out_shape, operator.in_shape),
        )

    def score(self, Y: ArrayLike, X: ArrayLike) -> float:
        """Measure the estimates by scikit-learn's R².

        Args:
            Y: Observations, of shape (..., *A.out_shape).
            X: The signals behind them, of shape (..., *A.in_shape).

        Returns:
            The share of a sample's variance that is explained, averaged over the samples of a
            signal. 1 is perfect, and 0 is what the mean signal scores.

        Example:
            >>> white = pi.IsotropicCov(std=1)
            >>> estimator = pi.LMMSE([[1]]).fit_model(white, white)
            >>> round(estimator.score([[-1], [1]], [[-1], [1]]), 6)
            0.75
        """
        estimates = to_host(as_array(self.predict(Y), "Y", self._is_complex))
        signals = to_host(as_array(X, "X", self._is_complex))
        if estimates.shape != signals.shape:
            raise ValueError(f"X must have shape {estimates.shape}, not {signals.shape}.")
        require_finite(signals, "X")
        n = len(self.coef_)
        if self._is_complex:
            signals, estimates = (to_parts(v.reshape(-1, n), 1) for v in (signals, estimates))
            n *= 2
        return r2_score(signals.reshape(-1, n), estimates.reshape(-1, n))

    @property
    def _is_complex(self) -> bool:
        return isinstance(self._fitted_operator(), RealForm)

    def _detail(self, name: str) -> Any:
        try:
            return self._fitted()[1].details[name]
        except KeyError:
            raise AttributeError(f"This way of fitting gives no {name}_.") from None

    @property
    def n_features_in_(self) -> int:
        """How many samples one observation has."""
        return self._fitted_operator().shape[0] // (1 + self._is_complex)

    @property
    def coef_(self) -> Array:
        """W, of shape (n, m) over flattened signals."""
        W = self._fitted()[1].W
        return complex_matrix(W) if self._is_complex else W

    @property
    def intercept_(self) -> Array:
        """b, of shape (n,) over flattened signals."""
        b = self._fitted()[1].b
        return complex_vector(b) if self._is_complex else b

    @property
    def risk_(self) -> float:
        """The expected squared error of one new signal, summed over its samples."""
        return self._fitted()[1].risk / (1 + self._is_complex)  # Parts have twice the power.

    @property
    def moments_(self) -> str:
        """The kind that was used: "model" or "empirical"."""
        return str(self._detail("moments"))

    @property
    def shrinkage_(self) -> tuple[float, float]:
        """The weights that were used for the signal's and the noise's covariance."""
        signal, noise = self._detail("shrinkage")
        return signal, noise

    @property
    def losses_(self) -> Array:
        """The training loss after each gradient step."""
        return np.asarray(self._detail("losses"))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Read the constructor's arguments, as scikit-learn's `clone` and searches do.

        Args:
            deep: It has no effect, because no argument is an estimator.

        Returns:
            The value of each argument, by name.

        Example:
            >>> pi.LMMSE([[1]], shrinkage=0.2).get_params()["shrinkage"]
            0.2
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: object) -> Self:
        """Change some of the constructor's arguments. They take effect at the next `fit`.

        Args:
            **params: The new values, by name.

        Returns:
            This estimator.

        Example:
            >>> pi.LMMSE([[1]]).set_params(noise="diagonal")
            LMMSE(A=[[1]], noise='diagonal')
        """
        for name, value in params.items():
            setattr(self, require_choice(name, "A parameter's name", self.get_params()), value)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._operator is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        targets = TargetTags(required=True, multi_output=True, single_output=False)
        return Tags("regressor", targets, regressor_tags=RegressorTags())

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if name == "A" or value != defaults[name].default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


@with_shared_arguments
class LMMSE(AffineEstimator):
    """The affine map ``x̂ = W y + b`` of least mean squared error, as a scikit-learn regressor.

    Under a complex operator it takes complex pairs, and W and b are complex.

    Args:
        {shared arguments}

    Example:
        >>> A = pi.Convolution([1, 2, 1], 20)
        >>> X = pi.AutoregressiveCov([0.9]).sample(20, 500, rng=0)
        >>> Y = A(X) + pi.IsotropicCov(std=0.1).sample(22, 500, rng=1)
        >>> pi.LMMSE(A).fit(Y[:400], X[:400]).score(Y[400:], X[400:]) > 0.95
        True
    """

    _allows_complex = True
