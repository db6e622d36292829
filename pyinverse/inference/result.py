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
from .calibration import Calibration
from .solvers.exact.posterior import Posterior
from .solvers.sampling.summary import SamplerState
from .tiles.stream import Stream, TileSolver


@dataclass(repr=False, eq=False)
class Result:
    """What an inference call found. Printing it says what was chosen, and why.

    Its arrays are of the observations' kind, type and device.

    Attributes:
        x: The estimate of each signal. `std` is its standard deviation.
        noise: The noise that was given or estimated; a `GroupedCov` for several groups. With
            weights, it is that of a sample of weight one.
        method: What was run.
        converged: False whenever a `ConvergenceWarning` was given.
        diagnostics: What the method has to report, such as "iterations", the kernel's "origin",
            the number of "outliers" left out, or the "risks" of the priors that were tried.
        draws: Posterior draws as (chain, draw, ...), if they were asked for.
        posterior: The set-up of an exact method, to reuse on later batches. It is None where the
            estimate did not come from one, or depends on more than the observations' values.
        state: The chains of `mala`, to resume.
        std_source: What `std` is worked out from. Read `std` instead.
        prior: The prior that was given or fitted, fit to be passed back. A saved or pickled result
            leaves out one that holds code which cannot go with it.
        reason: Why that method ran.
        baseline: The fitted background, shaped like the observations, if one was asked for.
        calibration: What a fit to the data found, in the form that `model` needs.
        model: What `stream` applies. Only `deconvolve` gives one.

    Example:
        >>> unit = pi.IsotropicCov(std=1)
        >>> result = pi.reconstruct(np.eye(2), [2, 4], unit, unit)
        >>> print(result.x, result.std.round(2), result.converged)
        [1. 2.] [0.71 0.71] True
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
    calibration: Calibration | None = None
    model: TileSolver | None = None

    @property
    def std(self) -> Array | None:
        """The standard deviation of `x`, worked out on first use; None if the method has none."""
        source = self.std_source
        if callable(source):
            source = self.std_source = source()
        return source

    def stream(self, hop: int | None = None) -> Stream:
        """Apply the model that `deconvolve` fitted to a record that arrives in blocks.

        Args:
            hop: How many samples one solve gives, rounded up to a multiple of 64 in 1-D. A shorter
                hop has less delay, and costs more.

        Returns:
            A `Stream`, with `push`, `flush` and `delay`.

        Raises:
            ValueError: If the model is tied to a record of one size, as a baseline is.

        Example:
            >>> rng = np.random.default_rng(0)
            >>> y = np.convolve(rng.normal(size=9000).cumsum(), [0.2, 0.6, 0.2], "valid")
            >>> y += rng.normal(size=len(y))
            >>> result = pi.deconvolve(y, [0.2, 0.6, 0.2])
            >>> stream = result.stream()
            >>> parts = [stream.push(block) for block in np.array_split(y, 30)]
            >>> bool(np.std(np.concatenate([*parts, stream.flush()]) - result.x) < 0.01)
            True
        """
        if self.model is None:
            raise ValueError(
                "Only a result of deconvolve with one kernel can be streamed, and after saving "
                "only if its prior holds no code."
            )
        return Stream(self.model, hop)

    def to_arviz(self) -> Any:
        """Hand the draws to ArviZ, which must be installed.

        Returns:
            ArviZ's container, whose posterior holds the draws under the name "x".

        Example:
            >>> unit = pi.IsotropicCov(std=1)
            >>> chains = pi.mala(np.eye(2), [2, 4], unit, unit, steps=500, keep_draws=True)
            >>> chains.to_arviz().posterior["x"].shape
            (4, 500, 2)
        """
        if self.draws is None:
            raise ValueError("No draws were kept. Pass keep_draws=True.")
        arviz = require_extra("arviz", "arviz")
        posterior = {"x": to_host(as_array(self.draws, "draws"))}
        return arviz.from_dict({"posterior": posterior})

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self.prior)
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"prior": None, "calibration": None, "model": None}
        return vars(self)

    def __str__(self) -> str:
        state = "" if self.converged else ", not converged"
        lines = {"Why": self.reason, "Prior": self.prior, "Noise": self.noise}
        said = [f"  {name}: {value}" for name, value in lines.items() if value]
        return "\n".join([f"Result of {self.method}: x {tuple(self.x.shape)}{state}", *said])

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"<Result of {self.method}: x {tuple(self.x.shape)}, noise {self.noise!r}{state}>"
