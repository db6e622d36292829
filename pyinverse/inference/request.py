"""What `deconvolve` and `reconstruct` are asked for, apart from the operator and the data."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from ..operators import OperatorLike
from ..priors import PriorLike, TotalVariation
from .arguments import BoundsLike, Controls, GroupsLike, NoiseLike
from .calibration import Calibration
from .exact_choice import is_small
from .flattening import has_open_shape, require_known_shape
from .problem import Problem
from .result import Result
from .run import solve


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments as the caller gave them. `Problem.of` checks them."""

    prior: PriorLike | str | None
    noise: NoiseLike
    groups: GroupsLike = None
    bounds: BoundsLike | None = None
    criterion: str = "likelihood"
    baseline: str | None = None
    method: str = "auto"
    calibration: Calibration | None = None

    def solved(
        self, A: OperatorLike, Y: ArrayLike, weights: ArrayLike | None, controls: Controls
    ) -> Result:
        problem = Problem.of(
            A,
            Y,
            self.prior,
            self.noise,
            self.groups,
            weights=weights,
            bounds=self.bounds,
            criterion=self.criterion,
            baseline=self.baseline,
            calibration=self.calibration,
        )
        if _ties_neighbours(problem):
            is_image = problem.prior is not None and problem.prior.ndim > 1
            require_known_shape(problem.A, problem.Y.head(1), is_image)
        return solve(problem, self.method, controls)


def _ties_neighbours(problem: Problem) -> bool:
    """Whether the answer hangs on a shape that the operator leaves open."""
    is_chosen = problem.chooses_prior and not is_small(problem.A)
    return has_open_shape(problem.A) and (is_chosen or isinstance(problem.prior, TotalVariation))
