"""What a fit found in the data, kept so that other data can be solved in the very same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..covariances import Covariance
from ..priors import Prior


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each list has an entry for each group. A problem that holds one is not fitted again."""

    labels: Array  # The group of each observation.
    priors: list[Prior]  # Stationary ones, whichever prior was chosen.
    noises: list[Covariance]  # Gaussian ones, of observations with no gaps.
    doubts: Array  # The signal's variance that the split between signal and noise left open.
    choices: list[Any]  # The default call's `choice.Model`s. It is empty if none was chosen.

    @classmethod
    def of(cls, blind: Any, choices: Sequence[Any] = ()) -> Self:
        """From a `BlindFit`."""
        noises = [blind.noise[group].unmasked for group in range(len(blind.noise))]
        return cls(blind.noise.labels, blind.prior.members, noises, blind.doubts, list(choices))

    @classmethod
    def joined(cls, parts: Sequence[Self | None]) -> Self | None:
        """Of the batch that these parts make in turn, if all have one of the same kind."""
        known = [part for part in parts if part is not None]
        if len(known) < len(parts) or len({bool(part.choices) for part in known}) > 1:
            return None
        return cls(
            labels=joined_labels([part.labels for part in known]),
            priors=[prior for part in known for prior in part.priors],
            noises=[noise for part in known for noise in part.noises],
            doubts=np.concatenate([part.doubts for part in known]),
            choices=[choice for part in known for choice in part.choices],
        )

    def for_rows(self, first: int, count: int) -> Self:
        """Of these observations. One group serves a batch of any size."""
        is_shared = len(self.priors) == 1
        own = np.zeros(count, int) if is_shared else self.labels[first : first + count]
        used, labels = np.unique(own, return_inverse=True)
        return type(self)(
            labels=labels,
            priors=[self.priors[group] for group in used],
            noises=[self.noises[group] for group in used],
            doubts=self.doubts[used],
            choices=[self.choices[group] for group in used] if self.choices else [],
        )


def joined_labels(parts: Sequence[Array]) -> Array:
    """Each part's groups are numbered on from those before it."""
    firsts = np.cumsum([0, *(labels.max() + 1 for labels in parts[:-1])])
    return np.concatenate([first + labels for first, labels in zip(firsts, parts, strict=True)])
