"""A different prior for each group of signals."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from .base import Prior
from .fitted import FittedPrior


class GroupedPrior(Prior):
    """What the default call chose for a batch. Signal i has the prior ``members[labels[i]]``."""

    needs_blur = True

    def __init__(self, members: Sequence[Prior], labels: Array) -> None:
        self._members = list(members)
        self.labels = np.asarray(labels)

    @property
    def members(self) -> list[Prior]:
        return self._members

    def for_rows(self, first: int, count: int) -> Prior:
        assert self.labels is not None
        used, labels = np.unique(self.labels[first : first + count], return_inverse=True)
        return joined_priors([self._members[group] for group in used], labels)

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(member.name for member in self._members))
        return f"<GroupedPrior for {len(self._members)} groups: {names}>"


def joined_priors(members: Sequence[Prior], labels: Array) -> Prior:
    """One prior for the batch, from that of each group."""
    if len(members) == 1:
        return members[0]
    if all(member.free_level for member in members):
        return FittedPrior([member.members[0] for member in members], labels)
    return GroupedPrior(members, labels)
