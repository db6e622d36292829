"""What every inference call returns."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..arrays import Array, as_array, to_host
from ..covariances import Covariance, GroupedCov
from ..extras import require_extra
from ..likelihoods import Likelihood
from ..priors import Prior
from .solvers.exact.posterior import Posterior
from .solvers.sampling.summary import SamplerState


@dataclass(repr=False, eq=False)
class Result:
    """Arrays are of the observations' kind, type and device.

    Attributes:
        x: The estimate of each signal.
        noise: The noise that was given or estimated; a `GroupedCov` for several groups. With
            weights, it is that of a sample of weight one.
        method: What was run.
        prior: The prior that was given or fitted, fit to be passed back. A saved or pickled result
            leaves out one that holds code which cannot go with it.
        reason: Why that method ran.
        converged: False whenever a `ConvergenceWarning` was given.
        draws: Posterior draws as (chain, draw, ...), if they were asked for.
        posterior: The set-up of an exact method, to reuse on later batches.
        state: The chains of `mala`, to resume.
    """

    x: Array
    noise: Covariance | GroupedCov | Likelihood
    method: str
    converged: bool = True
    diagnostics: dict[str, Any] = field(default_factory=dict)
    draws: Array | None = None
    posterior: Posterior | None = None
    state: SamplerState | None = None
    std_source: Array | Callable[[], Array] | None = None
    prior: Prior | None = None
    reason: str = ""
    baseline: Array | None = None

    @property
    def std(self) -> Array | None:
        """The posterior standard deviation, worked out on first use; None for point estimates."""
        source = self.std_source
        if callable(source):
            source = self.std_source = source()
        return source

    def to_arviz(self) -> Any:
        """The draws as ArviZ's container, under the name "x"."""
        if self.draws is None:
            raise ValueError("No draws were kept. Pass keep_draws=True.")
        arviz = require_extra("arviz", "arviz")
        posterior = {"x": to_host(as_array(self.draws, "draws"))}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self.prior)
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"prior": None}
        return vars(self)

    def __str__(self) -> str:
        state = "" if self.converged else ", not converged"
        lines = {"Why": self.reason, "Prior": self.prior, "Noise": self.noise}
        said = [f"  {name}: {value}" for name, value in lines.items() if value]
        return "\n".join([f"Result of {self.method}: x {tuple(self.x.shape)}{state}", *said])

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<Result of {self.method}: x {tuple(self.x.shape)}, noise {self.noise!r}{state}>"
