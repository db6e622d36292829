"""A complex problem as the real one of its parts, and the way back."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import (
    Array,
    Shape,
    as_array,
    require_finite,
    returned_like,
    split_batch,
    split_masked,
)
from ..arrays.chunks import output_array
from ..arrays.kinds import is_distributed
from ..arrays.parts import PART_SCALE, from_parts, split_parts, to_parts
from ..covariances import GroupedCov
from ..likelihoods import GaussianNoise, Likelihood
from ..likelihoods.gaussian import as_weights
from ..operators import Operator
from ..operators.real_form import RealForm
from ..priors import Prior, as_prior
from ..priors.complex_signals import as_given, covariance_of_parts, prior_of_parts
from .problem import Problem, named_prior
from .result import Result

_NOISE_NAMES = ("auto", "isotropic", "stationary")


def problem_of_parts(
    A: Operator, Y: Any, prior: Any, noise: Any, groups: Any, *, weights: Any, **options: Any
) -> Problem:
    """It takes the arguments of `Problem.of`."""
    for name in ("bounds", "baseline"):
        if options[name] is not None:
            raise TypeError(f"{name}= works only on real data, and this problem is complex.")
    if options["criterion"] != "likelihood":
        raise TypeError('This problem is complex, so its criterion must be "likelihood".')
    Y, present = split_masked(Y, "Y")
    observed = Y if is_distributed(Y) else as_array(Y, "Y", allows_complex=True)
    split_batch(observed, A.out_shape, "Y")
    product = None
    for factor in (weights, present, noise.weights if isinstance(noise, GaussianNoise) else None):
        if factor is not None:
            factor = _checked_weights(factor, A.out_shape, observed.shape)
            product = factor if product is None else product * factor
    ndim = len(A.out_shape)
    if product is not None:
        observed = np.where(product > 0, observed, 0)
        product = np.stack([product] * 2, product.ndim - ndim)
    if not is_distributed(observed):
        require_finite(observed, "Y")
    given = named_prior(prior) if isinstance(prior, str) else prior
    own = None if given is None else prior_of_parts(as_prior(given), A.in_shape)
    noise = _noise_of_parts(noise, A.out_shape, own)
    parts = to_parts(observed, ndim)
    problem = Problem.of(
        RealForm(A), parts, own or prior, noise, groups, weights=product, **options
    )
    return replace(problem, is_complex=True)


def _checked_weights(given: Any, one: Shape, whole: Shape) -> Array:
    weights = as_weights(given)
    if weights.shape not in (one, whole):
        raise ValueError(
            f"weights must have the shape of one observation, {one}, or of Y, {whole}, not "
            f"{weights.shape}."
        )
    return weights


def _noise_of_parts(noise: Any, shape: Shape, prior: Prior | None) -> Any:
    if isinstance(noise, GaussianNoise):
        noise = noise.cov
    if isinstance(noise, Likelihood) or (isinstance(noise, str) and noise not in _NOISE_NAMES):
        raise TypeError(
            f"This problem is complex, so its noise must be one of {', '.join(_NOISE_NAMES)}, a "
            f"covariance or a Hermitian matrix, and not {noise!r}."
        )
    if isinstance(noise, str):
        # Under a known prior, the richer families would not be circular.
        is_known = prior is not None and prior.form is not None and not prior.free_level
        return "isotropic" if is_known else noise
    if isinstance(noise, GroupedCov):
        covs = [covariance_of_parts(noise[group], shape, "noise") for group in range(len(noise))]
        return GroupedCov(covs, noise.labels, len(shape) + 1)
    return covariance_of_parts(noise, shape, "noise")


def complex_result(result: Result, A: Operator, Y: Any, prior: Any, noise: Any, out: Any) -> Result:
    """From that of the parts. `prior` and `noise` are the caller's."""
    ndim = len(A.in_shape)
    x = from_parts(result.x, ndim)
    like = None if is_distributed(x) else returned_like(np.empty(0, like=x), Y)
    if out is not None:
        output_array(out, x.shape, x.dtype, Y=x)[...] = x
    found = result.noise if isinstance(noise, str) else noise
    if isinstance(found, GroupedCov):
        found = GroupedCov(found.covs, found.labels, len(A.out_shape))
    is_given = prior is not None and not isinstance(prior, str) and not as_prior(prior).is_open
    return replace(
        result,
        x=returned_like(x, like) if out is None else out,
        noise=found,
        prior=as_prior(prior) if is_given else result.prior and as_given(result.prior),
        posterior=None,
        std_source=None if result.std_source is None else partial(_std, result, ndim, like),
    )


def _std(result: Result, ndim: int, like: Any) -> Array:
    """The root of the mean squared modulus of the error."""
    return returned_like(np.hypot(*split_parts(result.std, ndim)) / PART_SCALE, like)
