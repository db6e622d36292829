"""The arguments that all inference calls share, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import (
    Array,
    Batch,
    Shape,
    as_array,
    as_batch,
    as_generator,
    contiguous,
    require_choice,
    require_finite,
    require_same_device,
    to_host,
)
from ..covariances import GroupedCov, as_covariance
from ..operators import Operator, single_operator
from ..operators.structure import blur_of
from ..priors import Prior, as_prior

NOISE_FAMILIES = ("auto", "isotropic", "diagonal", "full", "autoregressive")

# Up to this many samples in a signal or an observation, dense matrices are the fastest way.
DENSE_SIZE = 1024


def random_key(rng: Any) -> int:
    return int(as_generator(rng).integers(1 << 62))


def is_white_or_known(noise: GroupedCov | str) -> bool:
    """Whether this noise can be had without a prior to tell it from the signal."""
    return not isinstance(noise, str) or noise in ("auto", "isotropic")


def known_noise(noise: Any, shape: Shape, count: int | None) -> GroupedCov:
    """For `count` observations of `shape`; with None, for any number."""
    if isinstance(noise, str):
        raise ValueError("This needs a known noise covariance. To estimate one, use agem.")
    if isinstance(noise, GroupedCov):
        grouped = noise
    else:
        grouped = GroupedCov([as_covariance(noise, "noise")], np.zeros(count or 0, int), len(shape))
    if count not in (None, len(grouped.labels)):
        raise ValueError(f"noise describes {len(grouped.labels)} observations, but Y has {count}.")
    for group in range(len(grouped) if grouped.levels is None else 0):
        grouped[group].signal_ndim(shape)
    return grouped


@dataclass(frozen=True)
class Problem:
    A: Operator
    Y: Batch

    @classmethod
    def of(cls, A: Any, Y: Any) -> "Problem":
        operator = single_operator(A)
        batch = as_batch(Y, "Y", operator.out_shape)
        if not batch.count:
            raise ValueError(f"Y holds no observation: its batch axes are {batch.batch_shape}.")
        return cls(operator, batch)

    @property
    def is_small(self) -> bool:
        return max(self.A.shape) <= DENSE_SIZE

    @property
    def is_large_blur(self) -> bool:
        return not self.is_small and blur_of(self.A) is not None

    def prior(self, prior: Any) -> Prior:
        checked = as_prior(prior)
        checked.require_fit(self.A.in_shape)
        return checked

    def noise(self, noise: Any) -> GroupedCov | str:
        """A known noise, or the name of the family to estimate."""
        if isinstance(noise, str):
            return require_choice(noise, "noise, unless it is a covariance,", NOISE_FAMILIES)
        return self.known(noise)

    def known(self, noise: Any) -> GroupedCov:
        return known_noise(noise, self.A.out_shape, self.Y.count)

    def groupings(self, groups: Any) -> list[Array]:
        """The labels of each way of sharing noise that is in question. They run from 0 up."""
        shared, each = np.zeros(self.Y.count, int), np.arange(self.Y.count)
        if groups is None:
            return [shared, each][: self.Y.count]
        if isinstance(groups, str):
            return [shared if require_choice(groups, "groups", ("all", "each")) == "all" else each]
        labels = (
            to_host(groups)
            if hasattr(groups, "get") and hasattr(groups, "device")
            else np.asarray(groups)
        )
        if labels.shape not in (self.Y.batch_shape, each.shape):
            raise ValueError(
                f"groups must have a label for each observation, {self.Y.batch_shape}, not shape "
                f"{labels.shape}."
            )
        require_finite(labels, "groups")
        return [np.unique(labels, return_inverse=True)[1].ravel()]

    def grouped(self, covs: Any, labels: Array) -> GroupedCov:
        return GroupedCov(covs, labels, len(self.A.out_shape))

    def start(self, start: Any, leading: Shape = ()) -> Array:
        """The caller's starting signals, as (*leading, observations, *in_shape)."""
        given, shape = as_array(start, "start"), leading + self.Y.batch_shape + self.A.in_shape
        require_finite(given, "start")
        require_same_device(Y=self.Y.array, start=given)
        try:
            signals = np.broadcast_to(given, shape)
        except ValueError:
            raise ValueError(f"start must broadcast to {shape}, but is {given.shape}.") from None
        return contiguous(signals, self.Y.dtype).reshape(*leading, -1, *self.A.in_shape)
