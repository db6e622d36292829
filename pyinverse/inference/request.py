"""What `deconvolve` and `reconstruct` are asked for, apart from the operator and the data."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from ..arrays import as_array, holds_complex, split_masked, to_host
from ..arrays.kinds import is_distributed
from ..arrays.parts import from_parts
from ..operators import Operator, OperatorLike, as_operator, single_operator
from ..operators.learnable import without_gradient
from ..priors import PriorLike, TotalVariation
from ..priors.complex_signals import as_given
from .arguments import BoundsLike, Controls, GroupsLike, NoiseLike
from .bank import Bank
from .calibration import Calibration
from .complex_data import complex_result, problem_of_parts
from .exact_choice import is_small
from .flattening import has_open_shape, require_line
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
        operator = as_operator(A)
        bank = None
        if operator.bank_shape:
            data = split_masked(Y, "Y")[0]
            shape = (data if is_distributed(data) else as_array(data, "Y", True)).shape
            bank = Bank.of(without_gradient(operator), shape[: -len(operator.out_shape)])
            operator = bank.first
        operator = single_operator(operator, allows_complex=True)
        is_complex = operator.is_complex or holds_complex(Y)
        problem = (problem_of_parts if is_complex else Problem.of)(
            operator,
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
        _require_known_shape(operator, problem)
        if bank is not None and len(bank.kernels) > 1:
            problem = replace(problem, bank=bank.of_parts() if is_complex else bank)
        if not is_complex:
            return solve(problem, self.method, controls)
        result = solve(problem, self.method, replace(controls, out=None))
        return complex_result(result, operator, Y, self.prior, self.noise, controls.out)


def _require_known_shape(A: Operator, problem: Problem) -> None:
    """Where the prior ties neighbours together, and `A` leaves open which those are."""
    prior = problem.prior and as_given(problem.prior)
    is_chosen = problem.chooses_prior and not is_small(problem.A)
    if (is_chosen or isinstance(prior, TotalVariation)) and has_open_shape(A):
        line = problem.A.adjoint(problem.Y.head(1))
        line = from_parts(line, 1) if problem.is_complex else line
        require_line(to_host(line).ravel(), is_image=prior is not None and prior.ndim > 1)
