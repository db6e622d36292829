"""All seven estimators from one pass over the data."""

import math
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..operators import OperatorLike
from ..text import format_table
from .arguments import EstimatorOptions
from .estimator import LMMSE
from .regularizers import Lavrentiev, Quadratic, Tikhonov
from .sample import PairSummary, Sample
from .selection import Candidate, select
from .statistics import Statistics
from .unweighted import UnweightedProblem

REGULARIZERS = (Lavrentiev, Quadratic, Tikhonov)


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. It prints as a table, and each dict has a key for each estimator.

    Attributes:
        risks: The risks on the moments that were fitted, where the families' order is certain.
        forecasts: The risks that are forecast for new data, as `risk_` is.
        test_risks: The risks on the held-out pairs, or None if none were given.
        moments: The kind of moments that was fitted: "model" or "empirical".
        coupling: ``‖Qᵀ Se (I − Q Qᵀ)‖ / ‖Se‖``, where Se is the noise's covariance and Q spans
            range(A). Lavrentiev without a weight equals LMMSE exactly when this is zero.
        coupling_by_chance: About what sampling error alone would make `coupling`.
        asymmetry: ``‖M − Mᵀ‖ / ‖M + Mᵀ‖`` for Lavrentiev's M, or NaN if no finite M exists.
        smallest_eigenvalue: That of the quadratic M, or NaN if no finite M exists.
        duality_gap: How far unweighted Tikhonov's risk may lie above its optimum.

    Example:
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 500, 3))
        >>> print(pi.compare(np.eye(3), X + noise, X))
        estimator ... fitted risk ... forecast ... gap
        ...
    """

    risks: dict[str, float]
    forecasts: dict[str, float]
    test_risks: dict[str, float] | None
    moments: str
    coupling: float
    coupling_by_chance: float
    asymmetry: float
    smallest_eigenvalue: float
    duality_gap: float

    @property
    def gaps(self) -> dict[str, float]:
        """Each fitted risk's excess over LMMSE's, as a share of it."""
        best = self.risks["LMMSE"]
        return {name: risk / best - 1 if best else math.nan for name, risk in self.risks.items()}

    @property
    def noise_model_matters(self) -> bool:
        """Whether the gap theorem's condition fails by more than chance."""
        return self.coupling > 2 * self.coupling_by_chance + 1e-9

    def __repr__(self) -> str:
        columns = {"fitted risk": self.risks, "forecast": self.forecasts}
        columns |= {"held-out": self.test_risks} if self.test_risks else {}
        rows = [
            [name, *(f"{column[name]:.5g}" for column in columns.values()), f"{gap:+.2%}"]
            for name, gap in self.gaps.items()
        ]
        verdict = "a real gap" if self.noise_model_matters else "no clear gap"
        return "\n".join(
            [
                format_table(["estimator", *columns, "gap"], rows),
                "",
                f"Moments: {self.moments}. Tikhonov's duality gap: {self.duality_gap:.1e}.",
                f"Noise across the edge of range(A): {self.coupling:.3g}, against "
                f"{self.coupling_by_chance:.3g} by chance: {verdict} for Lavrentiev.",
                f"Asymmetry of Lavrentiev's M: {self.asymmetry:.3g}. "
                f"Smallest eigenvalue of the quadratic M: {self.smallest_eigenvalue:.3g}.",
            ]
        )


def compare(
    A: OperatorLike,
    Y: ArrayLike,
    X: ArrayLike,
    Y_test: ArrayLike | None = None,
    X_test: ArrayLike | None = None,
    **options: Unpack[EstimatorOptions],
) -> Comparison:
    """Fit all seven estimators, and report what ignoring the noise model costs on this data.

    Args:
        A: The operator, or anything that `as_operator` takes.
        Y: Observations, of shape (..., *A.out_shape).
        X: The signals behind them, of shape (..., *A.in_shape).
        Y_test: Held-out observations, on which the risks are measured too.
        X_test: The signals behind those.
        **options: `moments`, `shrinkage`, `solver`, `noise`, `tol` and `max_iterations`, as
            `LMMSE` takes them.

    Returns:
        Each estimator's risks, and whether they differ by more than chance.

    Example:
        Two sensors see one number, and the second is much noisier:

        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 1))
        >>> Y = X + rng.normal(size=(2000, 2)) * [0.1, 1]
        >>> pi.compare([[1], [1]], Y, X).noise_model_matters
        True
    """
    if (Y_test is None) != (X_test is None):
        raise ValueError("Give both Y_test and X_test, or neither.")
    settings = LMMSE(A, **options)
    operator = settings._checked_operator()
    sample = Sample.of(operator, PairSummary.of(operator, Y, X))
    held_out = None
    if Y_test is not None:
        moments = PairSummary.of(operator, Y_test, X_test, names=("Y_test", "X_test")).moments
        if not moments.count:
            raise ValueError("Y_test and X_test are empty.")
        held_out = Statistics.of_sample(sample.statistics.A, moments)

    chosen = weighted = settings._select(sample)
    if chosen.kind != "model":
        weighted = select(sample, "model", settings.shrinkage, settings.noise)
    problem = UnweightedProblem(chosen.statistics)
    maps: dict[str, tuple[Array, Candidate]] = {"LMMSE": (chosen.statistics.lmmse, chosen)}
    for family in REGULARIZERS:
        maps[f"{family.__name__}, weighted"] = weighted.statistics.lmmse, weighted
    details: dict[str, Any] = {}
    for family in REGULARIZERS:
        W, reported = family(A, False, **options).unweighted_map(problem)
        maps[family.__name__] = W, chosen
        details |= reported

    general = problem.regularizer(maps["Lavrentiev"][0], symmetric=False)
    symmetric = problem.regularizer(maps["Quadratic"][0], symmetric=True)
    test_risks = None
    if held_out is not None:
        intercept = sample.statistics.intercept
        test_risks = {name: held_out.risk(W, intercept(W)) for name, (W, _) in maps.items()}
    return Comparison(
        {name: chosen.statistics.risk(W) for name, (W, _) in maps.items()},
        {name: source.forecast_of(W) for name, (W, source) in maps.items()},
        test_risks,
        chosen.kind,
        *noise_coupling(problem.U, weighted.statistics.Se, sample.count),
        math.nan if general is None else asymmetry(general),
        math.nan if symmetric is None else float(np.linalg.eigvalsh(symmetric)[0]),
        details.get("duality_gap", math.nan),
    )


def asymmetry(M: Array) -> float:
    return float(np.linalg.norm(M - M.T) / np.linalg.norm(M + M.T))


def noise_coupling(Q: Array, Se: Array, count: int) -> tuple[float, float]:
    """The gap theorem's quantity, and its root mean square under sampling error alone."""
    rows, size = Q.T @ Se, float(np.linalg.norm(Se))
    if not size:
        return 0.0, 0.0
    inside = rows @ Q
    by_chance = abs(np.trace(inside) * (np.trace(Se) - np.trace(inside)) / count) ** 0.5
    return float(np.linalg.norm(rows - inside @ Q.T)) / size, float(by_chance) / size
