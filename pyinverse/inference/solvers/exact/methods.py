"""The solver for each exact method that forms no matrix."""

from ....covariances import Covariance
from ....operators import Operator
from ....priors.forms import GaussianForm
from ...exact_choice import ExactChoice
from .circular import CircularSolver
from .periodic import PeriodicSolver
from .structured import (
    BandedSolver,
    CosineSolver,
    IterativeSolver,
    StructuredSolver,
    ToeplitzSolver,
    WholeResponseSolver,
)


def structured_solver(
    A: Operator,
    prior: GaussianForm,
    noise: Covariance,
    choice: ExactChoice,
    iterations: int | None = None,
    tol: float | None = None,
) -> StructuredSolver:
    kinds: dict[str, type[StructuredSolver]] = {
        "periodic": PeriodicSolver,
        "toeplitz": ToeplitzSolver,
        "banded": BandedSolver,
        "cg": WholeResponseSolver if choice.uses_precision else IterativeSolver,
    }
    kind = kinds[choice.method] if choice.cosine_power is None else CosineSolver
    kind = kind if choice.sampled is None else CircularSolver
    return kind(A, prior, noise, choice, iterations, tol)
