"""Between a batch's model and the models of parts that are solved apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Array
from ...covariances import Covariance, GroupedCov, IsotropicCov
from ...likelihoods import GaussianNoise, Likelihood
from ...priors import FittedPrior, Prior, joined_priors
from ..calibration import Calibration, joined_labels
from ..request import Request
from ..result import Result


def of_rows(request: Request, first: int, count: int, total: int) -> Request:
    """For `count` of the `total` signals, where the prior or the noise has labels."""
    prior = request.prior
    noise = request.noise.cov if isinstance(request.noise, GaussianNoise) else request.noise
    for name, given in (("prior", prior), ("noise", noise)):
        labels = getattr(given, "labels", None)
        if labels is not None and len(labels) != total:
            raise ValueError(f"{name} describes {len(labels)} signals, but Y has {total}.")
    if isinstance(prior, Prior):
        prior = prior.for_rows(first, count)
    if isinstance(noise, GroupedCov) and count == 1:
        noise = noise[int(noise.labels[first])]
    elif isinstance(noise, GroupedCov | Likelihood):
        noise = noise.for_rows(first, count)
    return replace(request, prior=prior, noise=noise)


def of_group(request: Request, row: int, total: int) -> Request:
    """For any number of excerpts that share the model of one signal."""
    return replace(of_rows(request, row, 1, total), groups="all")


def joined(
    parts: Sequence[Result], counts: Sequence[int], request: Request, order: Array | None = None
) -> Result:
    """The first part's result, with the noise and the prior of all. Each has `counts` signals.

    `order` gives, for each signal of the batch, the one among them that stands for it.
    """
    chosen = slice(None) if order is None else order
    noise: Any = request.noise
    if isinstance(noise, str) or getattr(noise, "needs_level", False):
        noise = _noise([part.noise for part in parts], counts, chosen)
    priors = [part.prior for part in parts if part.prior is not None]
    members = [
        FittedPrior([member]) if isinstance(prior, FittedPrior) else member
        for prior in priors
        for member in prior.members
    ]
    prior = joined_priors(members, _labels(priors, counts)[chosen])
    calibration = Calibration.joined([part.calibration for part in parts])
    return replace(
        parts[0],
        noise=noise,
        prior=members[0] if all(member is members[0] for member in members) else prior,
        converged=all(part.converged for part in parts),
        posterior=None,
        calibration=calibration and replace(calibration, labels=calibration.labels[chosen]),
    )


def _labels(models: Sequence[Any], counts: Sequence[int]) -> Array:
    own = [getattr(model, "labels", None) for model in models]
    return joined_labels(
        [
            np.zeros(n, int) if labels is None else labels
            for labels, n in zip(own, counts, strict=True)
        ]
    )


def _noise(noises: Sequence[Any], counts: Sequence[int], chosen: Any) -> Any:
    if len(noises) == 1:
        return noises[0]
    covs: list[Covariance] = []
    for noise in noises:
        if isinstance(noise, GroupedCov):
            covs += [noise[group] for group in range(len(noise))]
        else:  # Counts with a gain for each part have no object, so their mean variance stands in.
            is_gaussian = isinstance(noise, Covariance)
            covs.append(noise if is_gaussian else IsotropicCov(std=np.mean(noise.std)))
    return GroupedCov(covs, _labels(noises, counts)[chosen])
