"""What every inference call returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..arrays import Array, as_array, to_host
from ..covariances import Covariance, GroupedCov
from ..extras import require_extra

if TYPE_CHECKING:
    from .exact import Posterior
    from .sampling import SamplerState


@dataclass(repr=False, eq=False)
class Result:
    """Arrays are of the observations' kind, type and device.

    Attributes:
        x: The estimate of each signal.
        noise: The covariance that was given or estimated; a `GroupedCov` for several groups.
        method: What was run.
        converged: False whenever a `ConvergenceWarning` was given.
        draws: Posterior draws as (chain, draw, ...), if they were asked for.
        posterior: The set-up of an exact method, to reuse on later batches.
        state: The chains of `mala`, to resume.
    """

    x: Array
    noise: Covariance | GroupedCov
    method: str
    converged: bool = True
    diagnostics: dict[str, Any] = field(default_factory=dict)
    draws: Array | None = None
    posterior: "Posterior | None" = None
    state: "SamplerState | None" = None
    std_source: Array | Callable[[], Array] | None = None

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
        arviz, posterior = (
            require_extra("arviz", "arviz"),
            {"x": to_host(as_array(self.draws, "draws"))},
        )
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<Result of {self.method}: x {tuple(self.x.shape)}, noise {self.noise!r}{state}>"
