"""What the public calls accept, and the settings that steer a run."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from .. import covariances
from ..arrays import Array, RandomLike, Shape, as_generator, require_integer, require_positive
from ..likelihoods import Likelihood
from ..progress import Callback, Progress

type CovarianceLike = covariances.CovarianceLike | covariances.GroupedCov
type RngLike = RandomLike
type KnownNoiseLike = CovarianceLike | Likelihood
type NoiseLike = KnownNoiseLike | str
type GroupsLike = str | ArrayLike | None
type BoundsLike = tuple[ArrayLike | None, ArrayLike | None]


def random_key(rng: RngLike) -> int:
    return int(as_generator(rng).integers(1 << 62))


@dataclass(frozen=True)
class Controls:
    """How to run, as opposed to what to solve. None leaves a setting to the solver."""

    rng: RngLike = 0
    iterations: int | None = None
    tol: float | None = None
    out: Array | None = None
    progress: bool = False
    callback: Callback | None = None
    # The part of each signal that the caller will keep. A solver may return only that.
    kept: tuple[slice, ...] = ()

    def __post_init__(self) -> None:
        if self.iterations is not None:
            require_integer(self.iterations, "iterations")
        if self.tol is not None:
            require_positive(self.tol, "tol")

    def kept_shape(self, shape: Shape) -> Shape:
        """Of a signal of `shape`. Complex ones have a further axis in front."""
        lead = len(shape) - len(self.kept)
        spans = zip(shape[lead:], self.kept, strict=True)
        return (*shape[:lead], *[len(range(n)[span]) for n, span in spans])

    def report(self, name: str, total: int | None) -> Progress:
        return Progress(name, total, self.progress, self.callback)
