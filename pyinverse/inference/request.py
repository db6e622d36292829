"""What `deconvolve` and `reconstruct` are asked for, apart from the operator and the data."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from ..operators import OperatorLike
from ..priors import PriorLike
from .arguments import BoundsLike, Controls, GroupsLike, NoiseLike
from .calibration import Calibration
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
        return solve(problem, self.method, controls)
