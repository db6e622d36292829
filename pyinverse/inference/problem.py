"""The arguments that all inference calls share. Here they are checked and become objects, once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Batch,
    Shape,
    as_array,
    contiguous,
    require_choice,
    require_finite,
    require_same_device,
    returned_like,
    split_batch,
    split_masked,
    to_device_of,
    to_host,
)
from ..arrays.kinds import is_distributed
from ..backends.batch import as_batch
from ..covariances import Covariance, GroupedCov
from ..likelihoods import GaussianNoise, Likelihood, StudentNoise, known_noise
from ..likelihoods.gaussian import as_weights
from ..operators import Operator, OperatorLike, single_operator
from ..operators.structure import Blur, blur_of
from ..priors import CANDIDATES, Prior, PriorLike, as_prior
from ..priors.terms import Bounds
from .arguments import BoundsLike, GroupsLike, NoiseLike
from .bank import Bank, kernel_of
from .calibration import Calibration
from .fitting.baseline import BASELINES
from .fitting.families import AUTO, ISOTROPIC, NOISE_FAMILIES, NoiseFamily
from .units import require_safe_units

CRITERIA = ("likelihood", "gcv", "discrepancy")
_NAMED_PRIORS = {"stationary": None} | {prior.name: prior for prior in CANDIDATES}
PRIOR_NAMES = tuple(_NAMED_PRIORS)
NOISE_NAMES = (*NOISE_FAMILIES, "student")


@dataclass(frozen=True, eq=False)
class Problem:
    """``Y = A x + noise``, and all that is known of x and of the noise."""

    A: Operator
    Y: Batch
    prior: Prior | None = None  # None is to be fitted.
    chooses_prior: bool = False  # Whether a fitted prior may be other than stationary.
    likelihood: Likelihood | None = None  # None is Gaussian noise of `family`, to be fitted.
    family: NoiseFamily = AUTO
    groups: Array | None = None  # Who shares a fit: a label from 0 up for each observation.
    # (1 or observations, *out_shape), on the host. Solvers never see any: `weighting.py` moves
    # them into A and Y.
    weights: Array | None = None
    bounds: Bounds | None = None
    criterion: str = "likelihood"
    baseline: str | None = None  # One of `BASELINES`. `run.solve` takes it off first.
    initial: Array | None = None  # The caller's starting signals, as (observations, *in_shape).
    calibration: Calibration | None = None  # What an earlier fit found, in place of a new one.
    is_complex: bool = False  # Whether A is a `RealForm`, perhaps weighted.
    bank: Bank | None = None
    is_one_of_many: bool = False  # Whether others like it follow, each with its own operator.

    @classmethod
    def of(
        cls,
        A: OperatorLike,
        Y: ArrayLike,
        prior: PriorLike | str | None,
        noise: NoiseLike,
        groups: GroupsLike = None,
        *,
        weights: ArrayLike | None = None,
        bounds: BoundsLike | None = None,
        criterion: str = "likelihood",
        baseline: str | None = None,
        start: ArrayLike | None = None,
        calibration: Calibration | None = None,
    ) -> Self:
        chooses_prior = prior is None
        if isinstance(prior, str):
            prior = named_prior(prior)
        if baseline is not None:
            require_choice(baseline, "baseline", BASELINES)
        operator = single_operator(A)
        Y, present = split_masked(Y, "Y")
        all_weights = [given for given in (weights, present) if given is not None]
        if isinstance(noise, GaussianNoise) and noise.weights is not None:
            all_weights.append(noise.weights)
            noise = GaussianNoise(noise.cov)
        combined = None
        if all_weights:
            Y, combined = _without_missing(Y, all_weights, operator.out_shape)
        batch = as_batch(Y, "Y", operator.out_shape)
        if not batch.count:
            raise ValueError(f"Y holds no observation: its batch axes are {batch.batch_shape}.")
        require_choice(criterion, "criterion", CRITERIA)
        if criterion != "likelihood" and (prior is not None or bounds is not None):
            raise ValueError(
                "criterion sets the strength of the fitted prior. Give no prior or bounds."
            )
        likelihood, family = _noise_model(noise, batch)
        if calibration is None and (likelihood is None or likelihood.needs_level):
            require_safe_units(operator, batch)
        if calibration is not None:
            if len(calibration.priors) > 1 and len(calibration.labels) != batch.count:
                raise ValueError(
                    f"The model was fitted to each of {len(calibration.labels)} signals, but here "
                    f"there are {batch.count}."
                )
            calibration = calibration.for_rows(0, batch.count)
        return cls(
            A=operator,
            Y=batch,
            prior=None if prior is None else _checked_prior(prior, operator, batch),
            chooses_prior=chooses_prior,
            likelihood=likelihood,
            family=family,
            groups=None if groups is None else group_labels(groups, batch.batch_shape),
            weights=combined,
            bounds=None if bounds is None else _checked_bounds(bounds, operator.in_shape),
            criterion=criterion,
            baseline=baseline,
            initial=None if start is None else starting_signals(start, operator, batch),
            calibration=calibration,
        )

    @cached_property
    def blur(self) -> Blur | None:
        return blur_of(self.A)

    def kernel_of(self, rows: slice | Array, first: int = 0) -> Array:
        assert self.blur is not None
        return kernel_of(self.blur, self.bank, rows, first)

    def operator_of(self, rows: int | slice | Array) -> Operator:
        """That of these observations. With a bank, it leaves out any weights."""
        return self.A if self.bank is None else self.bank.operator(rows)

    def for_sample(self, numbers: Array, y: Array) -> Self:
        """With just these observations, which are `y`. What is given for each is dropped."""
        bank = self.bank and replace(self.bank, kernels=self.bank.kernels[numbers])
        Y = Batch(y, "Y", self.Y.shape)
        return replace(self, Y=Y, bank=bank, prior=None, likelihood=None, groups=None)

    @property
    def signal_shape(self) -> Shape:
        """Without the axis that holds the two parts of a complex signal."""
        return self.A.in_shape[self.is_complex :]

    @property
    def covariance(self) -> GroupedCov | None:
        """The noise's, if that is known and Gaussian."""
        return None if self.likelihood is None else self.likelihood.covariance

    @property
    def is_gaussian(self) -> bool:
        """Whether the noise is, be it known or not."""
        return self.likelihood is None or self.covariance is not None

    @property
    def is_linear(self) -> bool:
        """Whether the arguments ask for a fitted stationary filter, and for nothing more."""
        prior = self.prior
        is_fitted = prior is None or (prior.free_level and prior.form is not None)
        is_plain = self.bounds is None and self.is_gaussian and not self.family.is_counts
        return is_fitted and is_plain and not self.chooses_prior

    @property
    def given_prior(self) -> Prior:
        """For the methods that cannot fit one."""
        if self.prior is None:
            raise TypeError("This method needs a prior. To have one fitted, use reconstruct.")
        return self.prior

    @property
    def groupings(self) -> list[Array]:
        """The labels of each way of sharing a fit that is in question, the simplest first."""
        if self.groups is not None:
            return [self.groups]
        shared = np.zeros(self.Y.count, int)
        return [shared] if self.Y.count == 1 else [shared, np.arange(self.Y.count)]

    def grouped(self, covs: Sequence[Covariance] | Array, labels: Array) -> GroupedCov:
        return GroupedCov(covs, labels, len(self.A.out_shape))

    def with_noise(self, cov: GroupedCov) -> Self:
        return replace(self, likelihood=GaussianNoise(cov))

    def with_white_noise(self, groups: Array | None) -> Self:
        """Of a level that is to be fitted."""
        return replace(self, likelihood=None, family=ISOTROPIC, groups=groups)


def named_prior(name: str) -> Prior | None:
    """None is the stationary one, which is to be fitted."""
    return _NAMED_PRIORS[require_choice(name, "prior, if it is a name,", _NAMED_PRIORS)]


def _noise_model(noise: NoiseLike, Y: Batch) -> tuple[Likelihood | None, NoiseFamily]:
    if isinstance(noise, str):
        name = require_choice(noise, "noise, unless it is a covariance,", NOISE_NAMES)
        if name == "student":
            return StudentNoise(), ISOTROPIC
        return None, NOISE_FAMILIES[name]
    if isinstance(noise, Likelihood):
        return noise.checked(Y.shape, Y.count), ISOTROPIC
    return GaussianNoise(known_noise(noise, Y.shape, Y.count)), ISOTROPIC


def _checked_prior(prior: PriorLike, A: Operator, Y: Batch) -> Prior:
    checked = as_prior(prior)
    checked.require_fit(A.in_shape)
    if checked.labels is not None and len(checked.labels) != Y.count:
        raise ValueError(f"prior describes {len(checked.labels)} signals, but Y has {Y.count}.")
    return checked


def group_labels(groups: Any, batch_shape: Shape) -> Array:
    """From 0 up, for each observation."""
    count = math.prod(batch_shape)
    if isinstance(groups, str):
        shared = require_choice(groups, "groups", ("all", "each")) == "all"
        return np.zeros(count, int) if shared else np.arange(count)
    on_device = hasattr(groups, "get") and hasattr(groups, "device")
    labels = to_host(groups) if on_device else np.asarray(groups)
    if labels.shape not in (batch_shape, (count,)):
        raise ValueError(
            f"groups must have a label for each observation, {batch_shape}, not shape "
            f"{labels.shape}."
        )
    require_finite(labels, "groups")
    return np.unique(labels, return_inverse=True)[1].ravel()


def _without_missing(Y: Any, factors: list[ArrayLike], shape: Shape) -> tuple[Any, Array | None]:
    """Y with zero for each missing sample, and the product of the weights as `Problem` holds it."""
    observed = Y if is_distributed(Y) else as_array(Y, "Y")
    split_batch(observed, shape, "Y")
    product = np.ones(shape)
    for factor in map(as_weights, factors):
        if factor.shape not in (shape, observed.shape):
            raise ValueError(
                f"weights must have the shape of one observation, {shape}, or of Y, "
                f"{observed.shape}, not {factor.shape}."
            )
        product = product * factor
    rows = product.reshape(-1, *shape)
    if (rows == 1).all():
        return Y, None
    if not rows.reshape(len(rows), -1).any(axis=1).all():
        raise ValueError("Every observation needs at least one sample that is not missing.")
    if not rows.all():
        keep = product > 0 if is_distributed(Y) else to_device_of(product > 0, observed)
        Y = returned_like(np.where(keep, observed, 0), Y)
    return Y, rows[:1] if (rows == rows[0]).all() else rows


def _checked_bounds(bounds: BoundsLike, shape: Shape) -> Bounds:
    try:
        low, high = (
            to_host(as_array(default if given is None else given, "bounds"))
            for given, default in zip(bounds, (-np.inf, np.inf), strict=True)
        )
        ordered = bool(np.broadcast_to(low <= high, shape).all())
    except (TypeError, ValueError):
        ordered = False
    if not ordered:
        raise ValueError("bounds must be (lowest, highest), each a number, a signal or None.")
    return Bounds(low=low, high=high)


def starting_signals(start: ArrayLike, A: Operator, Y: Batch, leading: Shape = ()) -> Array:
    """The caller's `start`, as (*leading, observations, *in_shape)."""
    given = as_array(start, "start")
    shape = leading + Y.batch_shape + A.in_shape
    require_finite(given, "start")
    require_same_device(Y=Y.array, start=given)
    try:
        signals = np.broadcast_to(given, shape)
    except ValueError:
        raise ValueError(f"start must broadcast to {shape}, but is {given.shape}.") from None
    return contiguous(signals, Y.dtype).reshape(*leading, -1, *A.in_shape)
