"""The prior that is fitted to the observations themselves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, Shape
from ..covariances import group_rows
from .base import Prior
from .terms import Scale, Term


class FittedPrior(Prior):
    """A Gaussian prior for each group of signals, about an unknown constant level for each signal.

    Signal i of the flattened batch has the prior ``members[labels[i]]``. One member needs no
    `labels`, and serves a batch of any size.
    """

    name = "stationary"
    has_convex_terms = True
    needs_pilot = True
    free_level = True

    def __init__(self, members: Sequence[Prior], labels: Array | None = None) -> None:
        self._members = list(members)
        self.labels = None if len(self._members) == 1 else np.asarray(labels)
        self.form = self._members[0].form

    @property
    def members(self) -> list[Prior]:
        return self._members

    def require_fit(self, shape: Shape) -> None:
        for member in self._members:
            member.require_fit(shape)

    def for_rows(self, first: int, count: int) -> Prior:
        if self.labels is None:
            return self
        used, labels = np.unique(self.labels[first : first + count], return_inverse=True)
        return FittedPrior([self._members[group] for group in used], labels)

    def terms(self, scale: Scale) -> list[Term]:
        own = [member.terms(scale)[0] for member in self._members]

        def proximal(v: Array, penalty: Array) -> Array:
            level = v.mean(tuple(range(1, v.ndim)), keepdims=True)
            centred = v - level
            if self.labels is None:
                return own[0].proximal(centred, penalty) + level
            penalties = np.broadcast_to(penalty, level.shape)
            for group, rows in group_rows(self.labels):
                centred[rows] = own[group].proximal(centred[rows], penalties[rows])
            return centred + level

        return [replace(own[0], proximal=proximal)]

    def __repr__(self) -> str:
        groups = "" if self.labels is None else f" for each of {len(self._members)} groups"
        return f"<FittedPrior: a stationary Gaussian{groups}>"
