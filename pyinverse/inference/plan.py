"""What will run, and why. These functions are pure, and no other module picks by size.

`choose_plan` settles all that the arguments settle. The functions after it settle what must wait
for a fitted prior or noise.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..arrays import Shape, require_choice
from ..covariances import Covariance, GroupedCov
from ..operators import Operator
from ..operators.structure import Blur, blur_of
from ..priors import Prior
from ..priors.forms import Form, GaussianForm
from . import tuning
from .fitting.families import NoiseFamily, Statistic
from .problem import Problem
from .stationary import StationaryModel

EXACT_METHODS = ("dense", "periodic", "toeplitz", "banded", "cg")
METHODS = ("auto", "exact", *EXACT_METHODS, "admm", "agem", "dmsp", "daep")

# "known":    nothing is fitted.
# "blind":    white noise, together with a stationary prior.
# "dense":    the marginal likelihood under the prior's form, by matrices.
# "spectral": Whittle's likelihood under the prior's spectrum.
# "dmsp":     DMSP's estimate, which the paper calls "+NE".
# "solver":   the solver fits it as it goes.
NoiseFit: TypeAlias = Literal["known", "blind", "dense", "spectral", "dmsp", "solver"]
# The prior of the exact posterior that comes first: the problem's own, a blind fit, or the
# moments of its guide.
Pilot: TypeAlias = Literal["prior", "blind", "guide", "none"]
Solver: TypeAlias = Literal[
    "exact", "window", "reweighting", "admm", "agem", "dmsp", "daep", "mala"
]


@dataclass(frozen=True)
class Plan:
    """Under noise that is not Gaussian, `noise_fit` and `pilot` are for a white stand-in."""

    noise_fit: NoiseFit
    solver: Solver
    reason: str
    pilot: Pilot = "none"
    exact_method: str = "auto"  # One of `EXACT_METHODS`, if the caller chose.


def choose_plan(problem: Problem, method: str = "auto") -> Plan:
    """Raises if the `method` that was asked for cannot solve `problem`."""
    prior = problem.prior
    if require_choice(method, "method", METHODS) == "auto" and (reason := _window_reason(problem)):
        noise_fit: NoiseFit = _blind_fit(problem)
        return Plan(noise_fit=noise_fit, solver="window", reason=reason, pilot="blind")
    if prior is not None and prior.needs_blur:
        raise ValueError(
            f'{type(prior).__name__} needs method="auto", a convolution of at least '
            f"{tuning.SHORTEST_PERIODOGRAM} samples and noise that is stationary or independent."
        )
    if method == "auto":
        method, reason = _best_method(problem)
    else:
        reason = f"The method {method} was asked for."
    if method == "admm":
        return _splitting_plan(problem, reason)
    if problem.bounds is not None:
        raise ValueError(f'The method {method} cannot keep bounds. Use method="admm".')
    if method in ("exact", *EXACT_METHODS):
        return _exact_plan(problem, method, reason)
    return _stochastic_plan(problem, method, reason)


def choose_sampling_plan(problem: Problem) -> Plan:
    """For `mala`. Only noise that is not Gaussian needs a pilot, to be approximated about."""
    if problem.likelihood is None:
        raise ValueError("This needs a known noise covariance. To estimate one, use agem.")
    problem.given_prior.require_score()
    reason = "The method mala was asked for."
    if problem.is_gaussian:
        return Plan(noise_fit="known", solver="mala", reason=reason)
    noise_fit, pilot = _first_guess(problem)
    return Plan(noise_fit=noise_fit, solver="mala", reason=reason, pilot=pilot)


def _window_reason(problem: Problem) -> str | None:
    """Why the solvers on a periodic grid are the ones, if they are."""
    blur = problem.blur
    prior = problem.prior
    if blur is None or problem.criterion != "likelihood" or problem.initial is not None:
        return None
    is_linear = problem.bounds is None and problem.is_gaussian and not problem.family.is_counts
    is_fitted = prior is None or (prior.free_level and prior.form is not None)
    if is_fitted and is_linear and not problem.chooses_prior:
        return None
    if not _suits_window(problem, blur):
        return None
    if problem.chooses_prior:
        return "No prior was given, so one is chosen from the data."
    if prior is None or is_fitted:
        return "The prior is stationary, but the bounds or the noise call for iterations."
    if prior.is_open:
        return "The prior's settings are chosen from the data."
    if prior.needs_blur:
        return "The prior is solved on a periodic grid."
    is_penalty = prior.form is None and not prior.has_density
    if is_penalty and blur.is_window and not is_small(problem.A):
        return "The prior has no exact posterior, and a large window is fastest on a periodic grid."
    return None


def _suits_window(problem: Problem, blur: Blur) -> bool:
    convolution = blur.convolution
    if problem.A.shape[0] < tuning.SHORTEST_PERIODOGRAM or not problem.family.allows_white:
        return False
    # A window knows nothing of the signal's ends, which matter if the kernel is nearly as long.
    lengths = zip(convolution.in_shape, convolution.kernel.shape, strict=True)
    if not blur.is_window and any(k > 1 and n < tuning.SIGNAL_TO_KERNEL * k for n, k in lengths):
        return False
    known = problem.covariance
    if known is not None:
        return all(_is_periodic_noise(blur, known[group]) for group in range(len(known)))
    likelihood = problem.likelihood
    return likelihood is None or (blur.gain is None and np.ndim(likelihood.std) == 0)


def _is_periodic_noise(blur: Blur, noise: Covariance) -> bool:
    """Whether it is stationary on the blur's grid, apart from each sample's own extra variance."""
    if noise.is_independent:
        return (blur.is_uniform and np.ndim(noise.std) == 0) or bool(np.all(noise.std))
    counts_places = blur.mask is None or noise.unmasked is not noise
    whole = noise.unmasked
    is_stationary = whole.has_spectrum or whole.lags(blur.grid) is not None
    return blur.gain is None and counts_places and is_stationary


def _best_method(problem: Problem) -> tuple[str, str]:
    prior = problem.prior
    if problem.bounds is not None:
        return "admm", "Bounds leave no exact posterior, so splitting finds the mode."
    if prior is None:
        return "exact", "A stationary Gaussian prior is fitted to the data."
    if prior.form is not None:
        if _noise_fit_under(problem, prior) is not None:
            return "exact", "The prior is Gaussian, or a mixture, so the posterior is exact."
        if problem.is_gaussian and prior.has_score:
            return "agem", "This noise is too large to fit by matrices, so sampling fits it."
    if not prior.has_score:
        return "admm", "The prior is a penalty, so splitting finds the mode."
    if not problem.is_gaussian:
        return "admm", "The noise is not Gaussian, so splitting finds the mode."
    if not prior.has_density and not is_small(problem.A) and problem.family.allows_white:
        # Chains in so many dimensions take far longer than ADMM, and come out no better.
        return "admm", "The prior is a denoiser of large signals, where splitting beats sampling."
    return "agem", "The prior has no exact posterior, but it can be sampled."


def _exact_plan(problem: Problem, method: str, reason: str) -> Plan:
    prior = problem.prior
    if prior is not None and prior.form is None:
        raise TypeError(
            f"The method {method} needs a Gaussian or mixture prior, not a "
            f'{type(prior).__name__}. Use method="auto".'
        )
    noise_fit = _blind_fit(problem) if prior is None else _noise_fit_under(problem, prior)
    if noise_fit is None:
        raise ValueError(
            f"The method {method} cannot estimate this noise at this size. Give a known noise, or "
            'use method="auto".'
        )
    if not problem.is_gaussian:
        reason += " The noise is not Gaussian, so the samples are reweighted until that settles."
    return Plan(
        noise_fit=noise_fit,
        solver="exact" if problem.is_gaussian else "reweighting",
        reason=reason,
        pilot="blind" if prior is None else "prior",
        exact_method="auto" if method == "exact" else method,
    )


def _splitting_plan(problem: Problem, reason: str) -> Plan:
    prior = problem.prior
    if prior is not None and not (prior.has_convex_terms or prior.has_denoiser):
        raise TypeError(f"{type(prior).__name__} has no denoiser, which admm needs. Use mala.")
    noise_fit, pilot = _first_guess(problem)
    return Plan(noise_fit=noise_fit, solver="admm", reason=reason, pilot=pilot)


def _stochastic_plan(problem: Problem, method: str, reason: str) -> Plan:
    prior = problem.given_prior
    if not problem.is_gaussian:
        raise TypeError(f"The method {method} needs Gaussian noise. Use admm or mala.")
    known = problem.likelihood is not None
    if method == "agem":
        prior.require_score()
        return Plan(noise_fit="known" if known else "solver", solver="agem", reason=reason)
    if not prior.has_denoiser:
        raise TypeError(f"{type(prior).__name__} has no denoiser, which {method} needs.")
    if method == "dmsp":
        return Plan(noise_fit="known" if known else "solver", solver="dmsp", reason=reason)
    return Plan(noise_fit="known" if known else "dmsp", solver="daep", reason=reason)


def _first_guess(problem: Problem) -> tuple[NoiseFit, Pilot]:
    """For a solver that needs a noise and a start, but no exact posterior."""
    prior = problem.prior
    if prior is None:
        return _blind_fit(problem), "blind"
    if prior.form is not None and (noise_fit := _noise_fit_under(problem, prior)):
        return noise_fit, "prior"
    fits_noise = _fits_noise(problem)
    # DMSP fits only Gaussian noise, and only under a denoiser.
    needs_blind = fits_noise and not (prior.has_denoiser and problem.is_gaussian)
    if (
        needs_blind
        or (prior.needs_pilot and prior.form is None)
        or (problem.family.allows_white and is_large_blur(problem))
    ):
        return _blind_fit(problem), "blind"
    return "dmsp" if fits_noise else "known", "guide" if prior.has_score else "none"


def _fits_noise(problem: Problem) -> bool:
    """Outliers are found by a fit even where their noise is known, if there can be one."""
    likelihood = problem.likelihood
    if likelihood is None or likelihood.needs_level:
        return True
    return likelihood.has_outliers and can_fit_blind(problem)


def _blind_fit(problem: Problem) -> NoiseFit:
    if not problem.family.allows_white:
        raise ValueError(
            f"Without a prior, {problem.family.name} noise cannot be told from the signal: only "
            'their sum is seen. Use noise="stationary", a noise covariance fitted on a stretch of '
            "pure noise, or a prior fitted on examples."
        )
    if not can_fit_blind(problem):
        raise ValueError(
            "At this size a prior or a noise can be fitted only under a Convolution, perhaps "
            "masked. Give a prior with all its settings, and a noise covariance."
        )
    return "blind" if _fits_noise(problem) else "known"


def _noise_fit_under(problem: Problem, prior: Prior) -> NoiseFit | None:
    return choose_noise_fit(problem, prior) if _fits_noise(problem) else "known"


def choose_noise_fit(problem: Problem, prior: Prior) -> NoiseFit | None:
    """Under a prior with a form. None if it is too large for matrices, and has no structure."""
    if prior.free_level:
        return _blind_fit(problem)  # Only that fit leaves each signal's level out.
    gaussian = prior.gaussian
    if gaussian is None or gaussian.cov.is_dense or is_small(problem.A):
        return "dense"
    family = problem.family
    blur = problem.blur
    # Dividing by uneven gains leaves white noise white, but not coloured noise stationary.
    suits_spectrum = blur is not None and (blur.gain is None or family.allows_white)
    suits_spectrum &= family.is_stationary
    if suits_spectrum and gaussian.cov.lags(problem.A.in_shape) is not None:
        return "spectral"
    return "dense" if family.is_dense or _size(problem.A) <= tuning.LARGEST_DENSE_FIT else None


@dataclass(frozen=True)
class ExactChoice:
    """How an exact posterior is solved."""

    method: str  # One of `EXACT_METHODS`.
    reason: str
    model: StationaryModel | None = None
    blur: Blur | None = None  # For "periodic".
    band: int = 0  # The diagonals on one side, for "banded".
    uses_precision: bool = False  # Whether "cg" solves for the signal, and not the observation.


def choose_exact_solver(
    A: Operator, form: Form, noise: Covariance, groups: int = 1, method: str = "auto"
) -> ExactChoice:
    """For one of `groups` noises. Raises if the `method` that was asked for does not apply."""
    if method == "dense":
        return ExactChoice("dense", "It is solved by matrices.")
    if not isinstance(form, GaussianForm):
        if method != "auto":
            raise ValueError(f'The method {method} cannot solve a mixture. Use method="dense".')
        return ExactChoice("dense", "A mixture is solved by matrices.")
    if method == "auto" and (form.cov.is_dense or noise.is_dense):
        return ExactChoice("dense", "A full covariance is solved by matrices.")
    if periodic := _periodic_choice(A, form.cov, noise, method):
        return periodic
    if method == "auto" and _size(A) <= (
        tuning.GROUPED_DENSE_SIZE if groups > 1 else tuning.DENSE_SIZE
    ):
        return ExactChoice("dense", "It is small, so matrices are fastest.")
    return choose_structured_solver(A, form.cov, noise, method)


def choose_structured_solver(
    A: Operator, prior: Covariance, noise: Covariance, method: str = "auto"
) -> ExactChoice:
    """The fastest that forms no matrix, for the structure that these objects declare."""
    if periodic := _periodic_choice(A, prior, noise, method):
        return periodic
    model = StationaryModel.of(A, prior, noise)
    uniform = model is not None and model.is_exact
    line = model.blur if model is not None and len(model.blur.grid) == 1 else None
    if method in ("auto", "toeplitz") and uniform and line and line.is_window:
        reason = "A stationary window on a line is a Toeplitz system."
        return ExactChoice("toeplitz", reason, model)
    band = _band(line, prior, noise) if line else math.inf
    largest = tuning.LARGEST_UNIFORM_BAND if uniform else tuning.LARGEST_BAND
    narrow = band <= tuning.WIDEST_BAND and A.shape[1] * (band + 1) <= largest
    if (method == "auto" and narrow) or (method == "banded" and band < math.inf):
        reason = "The kernel and the covariances have short memories, so the system is banded."
        return ExactChoice("banded", reason, model, band=int(band))
    if method == "toeplitz":
        raise ValueError(
            'The method toeplitz needs a 1-D "valid" convolution with no gaps or weights, and a '
            'stationary prior and Gaussian noise. Use method="cg".'
        )
    if method == "banded":
        raise ValueError(
            "The method banded needs a 1-D convolution that does not wrap, and a prior and a noise "
            'that are autoregressive or independent. Use method="cg".'
        )
    whole_response = (
        line is not None
        and line.is_uniform
        and (line.convolution.mode, line.convolution.boundary) == ("full", "zero")
    )
    return ExactChoice(
        "cg",
        "It is solved by conjugate gradients, with no matrix.",
        model,
        uses_precision=whole_response and model is not None and model.is_invertible(),
    )


def _periodic_choice(
    A: Operator, prior: Covariance, noise: Covariance, method: str
) -> ExactChoice | None:
    if method != "periodic" and not (method == "auto" and prior.has_spectrum):
        return None
    blur = blur_of(A)
    is_stationary = prior.has_spectrum or prior.lags(A.in_shape) is not None
    if blur is None or not (blur.is_window and is_stationary and _is_periodic_noise(blur, noise)):
        if method == "auto":
            return None
        raise ValueError(
            'The method periodic needs a "valid" convolution, a stationary prior, and noise that '
            'is stationary or independent. Use method="cg".'
        )
    if method == "auto":
        is_even = blur.is_uniform and (not noise.is_independent or np.ndim(noise.std) == 0)
        if A.shape[0] < tuning.SHORTEST_PERIODOGRAM or (is_small(A) and not is_even):
            return None
        if blur.has_gap_of(tuning.WIDE_GAP[len(blur.grid) - 1]):
            return None
    reason = "On a periodic grid it is one filter, once the unseen samples are solved for."
    return ExactChoice("periodic", reason, blur=blur)


def _band(blur: Blur, prior: Covariance, noise: Covariance) -> float:
    if blur.convolution.boundary == "wrap" or (blur.mask and noise.memory):
        return math.inf
    return max(blur.convolution.kernel.size - 1 + noise.memory, prior.memory)


def choose_data_step(A: Operator, is_shared: bool) -> Literal["dense", "preconditioned", "plain"]:
    """ADMM's. `is_shared` says that one system serves all rows and all iterations."""
    if is_shared and is_small(A):
        return "dense"
    large_enough = A.shape[1] > tuning.LARGEST_UNPRECONDITIONED
    return "preconditioned" if large_enough and blur_of(A) is not None else "plain"


def choose_target(
    A: Operator, prior: Prior, noise: GroupedCov
) -> Literal["shared", "dense", "operator"]:
    """The sampler's coordinates: one dense basis for all white levels, one a group, or a filter."""
    if not is_small(A):
        return "operator"
    white_levels = len(noise) > 1 and noise.levels is not None and bool(noise.levels.all())
    return "shared" if white_levels and prior.gaussian is None else "dense"


def choose_statistic(family: NoiseFamily, shape: Shape, groups: int) -> Statistic:
    """The least that an M-step must sum of the residuals."""
    m = math.prod(shape)
    if family.is_open:
        small = m <= tuning.LARGEST_COMPARED and groups * m * m <= tuning.MOST_COMPARED_ENTRIES
        return "matrix" if small else "power"
    if family.statistic == "lagged" and shape[-1] <= tuning.LONGEST_MATRIX_LINE:
        return "matrix"
    return family.statistic


def choose_chains(A: Operator) -> int:
    """For each observation in Monte Carlo EM."""
    return tuning.SMALL_PROBLEM_CHAINS if is_small(A) else 1


def choose_thinning(A: Operator, steps: int) -> int:
    """For draws that are summed but not kept."""
    alike = A.shape[1] >= tuning.THINNED_SIZE and steps >= tuning.THINNED_STEPS
    return tuning.THINNING if alike else 1


def _size(A: Operator) -> int:
    return max(A.shape)


def is_small(A: Operator) -> bool:
    return _size(A) <= tuning.DENSE_SIZE


def is_large_blur(problem: Problem) -> bool:
    return not is_small(problem.A) and problem.blur is not None


def fits_by_periodogram(problem: Problem) -> bool:
    """Whether a blind fit does, or else by matrices, which are exact across gaps and gains."""
    blur = problem.blur
    if blur is None or problem.A.shape[0] < tuning.SHORTEST_PERIODOGRAM:
        return False
    return blur.is_uniform or not is_small(problem.A)


def can_fit_blind(problem: Problem) -> bool:
    return _size(problem.A) <= tuning.LARGEST_DENSE_FIT or fits_by_periodogram(problem)


def can_explore(A: Operator) -> bool:
    """Whether walkers can find the modes of a bare denoiser."""
    return is_small(A) and A.shape[1] <= tuning.LARGEST_EXPLORED


def starts_chains_at_mode(A: Operator, prior: Prior) -> bool:
    """Chains in many dimensions move too slowly to leave a Gaussian draw behind."""
    return not prior.has_density and not is_small(A)


def has_dense_variance(A: Operator) -> bool:
    return _size(A) <= tuning.LARGEST_DENSE_VARIANCE


def probes_every_column(A: Operator) -> bool:
    return A.shape[1] <= tuning.DENSE_SIZE


def affords_rich_families(groups: int, components: int, m: int) -> bool:
    """Whether a dense fit may try more than white noise for so many groups."""
    cost = groups * (components * m**3 + tuning.GROUP_OVERHEAD)
    return groups == 1 or cost <= tuning.AFFORDABLE_EM_STEP
