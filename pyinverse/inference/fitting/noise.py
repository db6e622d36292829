"""The two entries to the fits: a noise under a given prior, and a prior with its noise."""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...backends.batch import as_batch
from ...covariances import GroupedCov, masked
from ...operators import Diagonal, Mask, Operator
from ...priors import FittedPrior, Prior
from .. import tuning
from ..calibration import Calibration
from ..plan import (
    NoiseFit,
    complex_blur,
    fits_by_matrices,
    fits_by_periodogram,
    sampled_complex_blur,
)
from ..problem import Problem
from .blind import BlindFit, fit_by_periodogram
from .blind_complex import fit_complex_spectra
from .blind_dense import fit_by_eigenvectors
from .blind_free import fit_without_matrices
from .complex_gaps import fit_across_complex_gaps
from .edges import with_edges_explained
from .families import ISOTROPIC
from .marginal import fit_by_matrices
from .scoring import Fit
from .spectral_noise import fit_spectral_noise
from .stationarity import doubts_stationarity


def fit_noise(problem: Problem, prior: Prior, how: NoiseFit) -> Fit[GroupedCov]:
    """Under a prior with a form, in the way that `plan.choose_noise_fit` gave."""
    assert prior.form is not None
    if how == "dense":
        return fit_by_matrices(problem, prior.form)
    if how == "blind":
        blind = fit_blind(problem)
        return Fit(value=blind.value.noise, score=blind.score, converged=blind.converged)
    even, inflation = _at_even_gain(problem)
    fit = fit_spectral_noise(even, prior)
    assert prior.gaussian is not None
    if how == "screened" and doubts_stationarity(problem, prior.gaussian, fit.value):
        return fit_by_matrices(problem, prior.form)
    return (
        fit if even is problem else replace(fit, value=_as_observed(problem, fit.value, inflation))
    )


def fit_blind(problem: Problem) -> Fit[BlindFit]:
    """A stationary prior, and the noise unless that is known."""
    if problem.calibration is not None:
        return Fit(value=_as_calibrated(problem, problem.calibration), score=0.0, converged=True)
    if (blur := complex_blur(problem)) is not None:
        return fit_complex_spectra(problem, blur.kernel)
    if (sampled := sampled_complex_blur(problem)) is not None:
        return fit_across_complex_gaps(problem, sampled)
    if not fits_by_periodogram(problem):
        return (fit_by_eigenvectors if fits_by_matrices(problem) else fit_without_matrices)(problem)
    even, inflation = _at_even_gain(problem)
    fit = fit_by_periodogram(even)
    if even is problem:
        return Fit(with_edges_explained(problem, fit.value), fit.score, fit.converged)
    noise = _as_observed(problem, fit.value.noise, inflation)
    return replace(fit, value=replace(fit.value, noise=noise))


def _as_calibrated(problem: Problem, kept: Calibration) -> BlindFit:
    mask = None if problem.blur is None else problem.blur.mask
    return BlindFit(
        prior=FittedPrior(kept.priors, kept.labels),
        noise=problem.grouped([masked(noise, mask) for noise in kept.noises], kept.labels),
        doubts=kept.doubts,
        depths=np.ones(len(kept.priors)),
    )


def _at_even_gain(problem: Problem) -> tuple[Problem, float]:
    """For a periodogram: the problem with each sample divided by its gain, and the factor by which
    that raises white noise. The noise's level is then uneven, but its spectrum is still flat."""
    blur = problem.blur
    if blur is None or blur.gain is None:
        return problem, 1.0
    strong = abs(blur.gain) >= tuning.FAINT_GAIN
    inverse = 1 / np.where(strong, blur.gain, 1)
    undo: Operator = Diagonal(inverse)
    A = blur.convolution if blur.mask is None else blur.mask @ blur.convolution
    if not strong.all():
        undo = Mask(strong) @ undo
        A = Mask(strong) @ A
    Y = problem.Y.signals(lambda y, first: undo(y), A.out_shape)
    even = replace(problem, A=A, Y=as_batch(Y, "Y", A.out_shape), family=ISOTROPIC)
    known = problem.covariance
    if known is not None:
        levels = [np.mean((known[g].std * inverse)[strong] ** 2) for g in range(len(known))]
        even = even.with_noise(even.grouped(np.array(levels), known.labels))
    return even, float(np.mean(inverse[strong] ** 2))


def _as_observed(problem: Problem, fitted: GroupedCov, inflation: float) -> GroupedCov:
    """The noise of `problem`, in the groups of the one that was `fitted` at even gain."""
    known = problem.covariance
    if known is None:
        return problem.grouped(fitted.std.ravel() ** 2 / inflation, fitted.labels)
    firsts: Array = np.unique(fitted.labels, return_index=True)[1]
    return problem.grouped([known[group] for group in known.labels[firsts]], fitted.labels)
