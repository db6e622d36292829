"""A noise covariance for each group of observations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_array, to_device_of, to_host
from .base import Covariance
from .independent import IsotropicCov


def group_rows(labels: Array) -> Iterator[tuple[int, Any]]:
    """Each label that occurs, with the index of its rows: a slice where they lie together."""
    if len(labels) == 1 or (len(labels) and (labels == labels[0]).all()):
        yield int(labels[0]), slice(0, len(labels))
        return
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else ():
        together = rows[-1] - rows[0] == len(rows) - 1
        yield int(labels[rows[0]]), slice(int(rows[0]), int(rows[-1]) + 1) if together else rows


class GroupedCov:
    """A noise covariance for each group of observations, as a fit with `groups` estimates it.

    ``noise[g]`` is the covariance of group g. The whole object can be passed back as `noise`.

    Args:
        covs: A covariance for each group, or an array of their isotropic variances.
        labels: The group of each observation in the flattened batch, counted from 0.
        ndim: How many axes one observation has.

    Example:
        >>> noise = pi.GroupedCov([pi.IsotropicCov(std=1), pi.IsotropicCov(std=3)], [0, 0, 1])
        >>> noise[1]
        IsotropicCov(std=3)
    """

    def __init__(
        self, covs: Sequence[Covariance] | Array, labels: ArrayLike, ndim: int = 1
    ) -> None:
        self.labels, self.ndim = to_host(as_array(labels, "labels")), ndim
        self._members = None if isinstance(covs, np.ndarray) else covs
        if not isinstance(covs, np.ndarray):
            levels = [cov.var for cov in covs if isinstance(cov, IsotropicCov)]
            covs = np.array(levels) if len(levels) == len(covs) else covs
        self.covs = covs

    @property
    def levels(self) -> Array | None:
        """Each group's variance, if all are isotropic."""
        return self.covs if isinstance(self.covs, np.ndarray) else None

    def __len__(self) -> int:
        return len(self.covs)

    def __getitem__(self, group: int) -> Covariance:
        if self._members is None:
            return IsotropicCov(var=np.asarray(self.covs)[group])
        return self._members[group]

    @property
    def std(self) -> Array:
        """Row g broadcasts against an observation of group g."""
        levels = self.levels
        stds = (
            np.sqrt(levels)
            if levels is not None
            else np.stack(np.broadcast_arrays(*(c.std for c in self.covs)))
        )
        return stds.reshape(len(stds), *[1] * (self.ndim + 1 - stds.ndim), *stds.shape[1:])

    def for_rows(self, first: int, count: int) -> "GroupedCov":
        """The noise of `count` observations, from number `first` on."""
        return self.taken(slice(first, first + count))

    def taken(self, rows: slice | Array) -> "GroupedCov":
        """The same, for any rows."""
        return GroupedCov(self.covs, self.labels[rows], self.ndim)

    def solve_rows(self, r: Array) -> Array:
        """``S⁻¹ r``, for a row of `r` for each label."""
        if len(self) == 1:
            return self[0].solver(r.shape[1:])(r)
        if self.levels is not None and self.levels.all():
            variances = to_device_of(self.levels[self.labels], r, r.dtype)
            return r / variances.reshape(-1, *[1] * (r.ndim - 1))
        solved = np.empty_like(r)
        for group, rows in group_rows(self.labels):
            solved[rows] = self[group].solver(r.shape[1:])(r[rows])
        return solved

    def public(self) -> "Covariance | GroupedCov":
        """What a result holds: the covariance itself, if there is only one group."""
        return self[0] if len(self) == 1 else self

    def __repr__(self) -> str:
        return f"<GroupedCov of {len(self)} {type(self[0]).__name__}>"
