"""A deconvolution's fitted model, which solves any tile of any record without a new fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...arrays import Array, Shape, working_dtype
from ...arrays.convert import complex_dtype
from ...covariances import Covariance, GroupedCov
from ...covariances.circular import is_stationary
from ...likelihoods import GaussianNoise
from ...operators import Convolution
from ...priors import Prior, as_prior
from ..arguments import Controls
from ..request import Request
from ..result import Result
from .reach import reach_of
from .spans import Span, aligned, within

# In 1-D, 2-D and 3-D, an estimate that is not linear reaches this many times as far as the linear
# one, and then so many samples more. In 1-D that is two of the adaptive prior's largest blocks.
_NONLINEAR_REACH = (1, 2, 2)
_NONLINEAR_ROOM = (1024, 32, 12)
_MOST_COMPARED_GROUPS = 16  # Whose reach is worked out. A transform for each of many is too dear.


def obstacle_to_tiles(request: Request, mode: str, ndim: int) -> str | None:
    """What ties the request to a record of one size, if anything does."""
    if mode == "full":
        return 'mode="full" ties the signal to the ends of the record'
    if request.baseline is not None:
        return "a baseline is fitted to the whole record"
    limits = request.bounds if isinstance(request.bounds, tuple | list) else ()
    if any(limit is not None and np.ndim(limit) for limit in limits):
        return "the bounds are given sample by sample"
    prior = request.prior
    if not (prior is None or isinstance(prior, str) or _is_uniform_prior(as_prior(prior), ndim)):
        return "the prior is for signals of one size"
    if not _is_uniform_noise(request.noise, ndim):
        return "the noise is for observations of one size"
    return None


def _is_uniform_prior(prior: Prior, ndim: int) -> bool:
    if prior.members != [prior]:
        return all(_is_uniform_prior(member, ndim) for member in prior.members)
    gaussian = prior.gaussian
    if gaussian is not None:
        return set(gaussian.mean.shape[-ndim:]) <= {1} and is_stationary(gaussian.cov, ndim)
    return prior.form is None and prior.shape is None and np.ndim(getattr(prior, "mean", 0)) == 0


def _is_uniform_noise(noise: Any, ndim: int) -> bool:
    if isinstance(noise, str):
        return noise not in ("diagonal", "full")
    covs = _covariances(noise)
    return all(is_stationary(cov.unmasked, ndim) for cov in covs) if covs else np.ndim(noise) == 0


def _covariances(noise: Any) -> list[Covariance]:
    """Of each group, if the noise is known and Gaussian."""
    if isinstance(noise, GaussianNoise):
        noise = noise.cov
    if isinstance(noise, GroupedCov):
        return [noise[group] for group in range(len(noise))]
    return [noise] if isinstance(noise, Covariance) else []


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Its arrays have their signal axes last."""

    kernel: Array
    origin: Shape
    mode: str
    axes: Shape  # The caller's signal axes, counted from the end.
    request: Request
    iterations: int | None = None
    tol: float | None = None

    def fitted(self, result: Result) -> Self:
        """With all that its request left open as `result` settled it."""
        request = replace(self.request, groups=None, calibration=result.calibration)
        has_choices = result.calibration is not None and result.calibration.choices
        if not has_choices and request.prior != "stationary":
            request = replace(
                request, prior=result.prior, noise=result.noise, criterion="likelihood"
            )
        return replace(self, request=request)

    @property
    def _spectra(self) -> list[tuple[Covariance, Covariance]]:
        """Of the signal and the noise in each group. It is empty if either is not known."""
        request = self.request
        if request.calibration is not None:
            priors, noises = request.calibration.priors, request.calibration.noises
        else:
            priors, noises = as_prior(request.prior).members, _covariances(request.noise)
        signals = [prior.gaussian.cov for prior in priors if prior.gaussian]
        groups = range(max(len(signals), len(noises)) if signals and noises else 0)
        return [(signals[g % len(signals)], noises[g % len(noises)].unmasked) for g in groups]

    @property
    def obstacle(self) -> str | None:
        """Why it cannot solve tiles, if it cannot."""
        found = obstacle_to_tiles(self.request, self.mode, self.kernel.ndim)
        if found is None and not all(is_stationary(s, self.kernel.ndim) for s, _ in self._spectra):
            return "the fitted prior is for signals of one size"
        if found is None and not self._spectra:
            return "no spectra of the signal and the noise say how far the estimate reaches"
        return found

    @property
    def _is_linear(self) -> bool:
        request = self.request
        choices = [] if request.calibration is None else request.calibration.choices
        if request.bounds is not None or any(c.prior or c.likelihood for c in choices):
            return False
        if choices or isinstance(request.prior, str):
            return True
        return as_prior(request.prior).form is not None

    @cached_property
    def margins(self) -> Shape:
        """The samples that a tile must read beyond those that it gives, along each axis."""
        ndim = self.kernel.ndim
        spectra = self._spectra
        step = -(-len(spectra) // _MOST_COMPARED_GROUPS)
        reaches = [reach_of(self.kernel, self.origin, *pair) for pair in spectra[::step]]
        reach = np.maximum(np.max(reaches, axis=0), self.kernel.shape)
        if not self._is_linear:
            reach = _NONLINEAR_REACH[ndim - 1] * reach + _NONLINEAR_ROOM[ndim - 1]
        return tuple(aligned(length, ndim) for length in reach.tolist())

    def solved(self, y: Array, weights: Array | None = None) -> Result:
        """For all of the signal that reaches the window `y`."""
        shape = np.add(y.shape[-self.kernel.ndim :], self.kernel.shape) - 1
        controls = Controls(iterations=self.iterations, tol=self.tol)
        return self.request.solved(Convolution(self.kernel, shape, "valid"), y, weights, controls)

    def dtype_for(self, y: Array) -> np.dtype[Any]:
        """Of the estimate."""
        dtype = working_dtype(y)
        return complex_dtype(dtype) if self.kernel.dtype.kind == "c" else dtype

    def shape_for(self, shape: Shape) -> Shape:
        """Of the estimate, for observations of this `shape` in the caller's axes."""
        growth = {"same": 0, "valid": 1, "full": -1}[self.mode]
        lengths = list(shape)
        for axis, taps in zip(self.axes, self.kernel.shape, strict=True):
            lengths[axis] += growth * (taps - 1)
        return tuple(lengths)

    def given_by(self, span: Span, axis: int) -> slice:
        """The part of the whole estimate that a tile gives."""
        if self.mode == "same":
            return slice(span.start, span.stop)
        spare = self.kernel.shape[axis] - 1
        before = spare - self.origin[axis]
        return slice(span.start and span.start + before, span.stop + (before, spare)[span.is_final])

    def cropped(self, values: Array, spans: Sequence[Span]) -> Array:
        """That part, from what `solved` gave for the tile."""
        index = []
        for axis, span in enumerate(spans):
            before = self.kernel.shape[axis] - 1 - self.origin[axis]
            shift = (before if self.mode == "same" else 0) - span.first
            part = self.given_by(span, axis)
            index.append(slice(part.start + shift, part.stop + shift))
        return within(values, index)

    def estimate(self, y: Array, spans: Sequence[Span]) -> Array:
        return self.cropped(self.solved(y).x, spans)
