"""What will run, and why. These functions are pure, and no other module picks by size.

`choose_plan` settles all that the arguments settle. The functions after it settle what must wait
for a fitted prior or noise.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Shape, on_host, require_choice
from ..backends.config import chosen_backend
from ..covariances import GroupedCov
from ..operators import Convolution, Operator
from ..operators.real_form import SampledComplexBlur, convolution_behind, convolution_within
from ..operators.structure import Blur, blur_of
from ..priors import Prior
from . import tuning
from .exact_choice import EXACT_METHODS, is_circular_noise, is_periodic_noise, is_small, size_of
from .fitting.families import NoiseFamily, Statistic
from .problem import Problem

METHODS = ("auto", "exact", *EXACT_METHODS, "admm", "agem", "dmsp", "daep")

# Samples of an observation from which an eighth of them can tell two priors apart.
_LEAST_CONTESTED = 256

# "known":    nothing is fitted.
# "blind":    white noise, together with a stationary prior.
# "dense":    the marginal likelihood under the prior's form, by matrices.
# "spectral": Whittle's likelihood under the prior's spectrum.
# "screened": the same, unless the batch then speaks against a stationary noise: then "dense".
# "dmsp":     DMSP's estimate, which the paper calls "+NE".
# "solver":   the solver fits it as it goes.
type NoiseFit = Literal["known", "blind", "dense", "spectral", "screened", "dmsp", "solver"]
# The prior of the exact posterior that comes first: the problem's own, a blind fit, or the
# moments of its guide.
type Pilot = Literal["prior", "blind", "guide", "none"]
type Solver = Literal[
    "exact", "window", "contest", "reweighting", "admm", "agem", "dmsp", "daep", "mala"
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
    if require_choice(method, "method", METHODS) == "auto" and (reason := window_reason(problem)):
        noise_fit: NoiseFit = _blind_fit(problem)
        return Plan(noise_fit=noise_fit, solver="window", reason=reason, pilot="blind")
    if method == "auto" and (reason := _contest_reason(problem)):
        return Plan(noise_fit=_blind_fit(problem), solver="contest", reason=reason, pilot="blind")
    if prior is not None and any(member.needs_blur for member in prior.members):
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


def window_reason(problem: Problem) -> str | None:
    """Why the solvers on a periodic grid are the ones, if they are."""
    blur = problem.blur
    prior = problem.prior
    if blur is None or problem.criterion != "likelihood" or problem.initial is not None:
        return None
    if problem.is_linear and (problem.bank is None or not blur.is_window):
        return None
    if not _suits_window(problem, blur):
        return None
    if problem.chooses_prior:
        return "No prior was given, so one is chosen from the data."
    if problem.is_linear:
        return "The prior is stationary, and each signal has its own filter on a periodic grid."
    if prior is None or (prior.free_level and prior.form is not None):
        return "The prior is stationary, but the bounds or the noise call for iterations."
    if prior.is_open:
        return "The prior's settings are chosen from the data."
    if prior.needs_blur:
        return "The prior is solved on a periodic grid."
    is_penalty = prior.form is None and not prior.has_density
    if is_penalty and blur.is_window and not is_small(problem.A):
        return "The prior has no exact posterior, and a large window is fastest on a periodic grid."
    return None


def _contest_reason(problem: Problem) -> str | None:
    """Why held-out samples are to choose the prior, if they are."""
    prior = problem.prior
    known = problem.covariance
    is_plain = problem.criterion == "likelihood" and problem.initial is None
    is_white = problem.family.allows_white and not problem.family.is_counts
    if problem.blur is not None or is_small(problem.A) or not (is_plain and is_white):
        return None
    if not problem.is_gaussian or problem.A.shape[0] < _LEAST_CONTESTED:
        return None
    noises = [] if known is None else [known[group] for group in range(len(known))]
    if not all(noise.is_independent and np.all(noise.std) for noise in noises):
        return None
    if problem.chooses_prior:
        return "No prior was given, so one is chosen from the data."
    if prior is not None and prior.is_open and prior.has_convex_terms:
        return "The prior's weight is the one that best predicts held-out samples."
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
        return all(is_periodic_noise(blur, known[group]) for group in range(len(known)))
    likelihood = problem.likelihood
    return likelihood is None or (blur.gain is None and np.ndim(likelihood.std) == 0)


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
    if prior is not None and not all(m.has_convex_terms or m.has_denoiser for m in prior.members):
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
        or (prior.form is None and any(member.needs_pilot for member in prior.members))
        or (problem.family.allows_white and is_large_blur(problem))
    ):
        return _blind_fit(problem), "blind"
    return "dmsp" if fits_noise else "known", "guide" if prior.has_score else "none"


def _fits_noise(problem: Problem) -> bool:
    """Outliers are found by a fit even where their noise is known, if there can be one."""
    likelihood = problem.likelihood
    if likelihood is None or likelihood.needs_level:
        return True
    return likelihood.has_outliers and has_quick_blind_fit(problem)


def _blind_fit(problem: Problem) -> NoiseFit:
    if not problem.family.allows_white:
        raise ValueError(
            f"Without a prior, {problem.family.name} noise cannot be told from the signal: only "
            'their sum is seen. Use noise="stationary", a noise covariance fitted on a stretch of '
            "pure noise, or a prior fitted on examples."
        )
    if problem.criterion != "likelihood" and not has_quick_blind_fit(problem):
        raise ValueError(
            f'At this size, criterion="{problem.criterion}" works only under a Convolution, '
            'perhaps masked. Use "likelihood".'
        )
    return "blind" if _fits_noise(problem) else "known"


def _noise_fit_under(problem: Problem, prior: Prior) -> NoiseFit | None:
    return choose_noise_fit(problem, prior) if _fits_noise(problem) else "known"


def choose_noise_fit(problem: Problem, prior: Prior) -> NoiseFit | None:
    """Under a prior with a form. None if it is too large for matrices, and has no structure."""
    # Only that fit leaves each signal's level out, or takes a kernel for each.
    if prior.free_level or problem.bank is not None:
        return _blind_fit(problem)
    gaussian = prior.gaussian
    if gaussian is None or gaussian.cov.is_dense or size_of(problem.A) <= tuning.DENSE_BLUR_SIZE:
        return "dense"
    if problem.is_complex:
        return "dense" if is_small(problem.A) else "blind"
    family = problem.family
    blur = problem.blur
    # Dividing by uneven gains leaves white noise white, but not coloured noise stationary.
    suits_spectrum = blur is not None and (blur.gain is None or family.allows_white)
    suits_spectrum &= family.is_stationary
    if suits_spectrum and gaussian.cov.lags(problem.A.in_shape) is not None:
        return _stationary_fit(problem)
    return "dense" if family.is_dense or size_of(problem.A) <= tuning.LARGEST_DENSE_FIT else None


def _stationary_fit(problem: Problem) -> NoiseFit:
    """Only matrices can compare the richer families, which take many observations to fit."""
    if problem.Y.count <= tuning.FEW_OBSERVATIONS or not is_small(problem.A):
        return "spectral"
    blur = problem.blur
    assert blur is not None
    family = problem.family
    has_groups = problem.groupings[0].any()
    if blur.gain is not None or has_groups or (family.needs_recursion and len(blur.grid) > 1):
        return "dense"
    return "screened" if family.is_open else "spectral"


def choose_data_step(
    A: Operator, is_shared: bool, is_independent: bool = False
) -> Literal["dense", "circular", "preconditioned", "circulant", "probed", "plain"]:
    """ADMM's. `is_shared` says that one system serves all rows and all iterations, and
    `is_independent` that the noise is Gaussian and so."""
    if is_shared and is_small(A) and not A.bank_shape:
        return "dense"
    sampled = SampledComplexBlur.of(A)
    if is_independent and sampled and sampled.is_window:
        return "circular"
    if convolution_within(A) is not None:
        return "circulant"
    if blur_of(A) is None:
        return "plain" if is_small(A) else "probed"
    return "preconditioned" if A.shape[1] > tuning.LARGEST_UNPRECONDITIONED else "plain"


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


def is_fused(problem: Problem) -> bool:
    """Whether the native kernel takes all of a small sampler's steps, with no call of BLAS."""
    prior = problem.given_prior
    has_kernel = problem.is_gaussian and (prior.gaussian is not None or bool(prior.layers()))
    return has_kernel and on_host(problem.Y.array) and chosen_backend()[0] == "native"


def is_large_blur(problem: Problem) -> bool:
    return not is_small(problem.A) and problem.blur is not None


def fits_by_periodogram(problem: Problem) -> bool:
    """Whether a blind fit does, or else by matrices, which are exact across gaps and gains."""
    blur = problem.blur
    if blur is None or problem.A.shape[0] < tuning.SHORTEST_PERIODOGRAM:
        return False
    is_large = size_of(problem.A) > tuning.DENSE_BLUR_SIZE
    return blur.is_uniform or is_large or problem.bank is not None


def complex_blur(problem: Problem) -> Convolution | None:
    """The convolution of a complex problem, if a blind fit can go by its periodogram."""
    blur = convolution_behind(problem.A)
    if blur is None or blur.shape[0] < 2 * tuning.SHORTEST_PERIODOGRAM:
        return None
    return blur


def sampled_complex_blur(problem: Problem) -> SampledComplexBlur | None:
    """The same, for one with gaps or weights."""
    sampled = SampledComplexBlur.of(problem.A)
    is_long = problem.A.shape[0] >= 4 * tuning.SHORTEST_PERIODOGRAM
    if not (sampled and is_long) or sampled.is_uniform or problem.bank is not None:
        return None
    if not sampled.is_window and len(problem.signal_shape) > 1:
        return None  # No solver has a preconditioner for such a spectrum there.
    known = problem.covariance
    noises = [] if known is None else [known[group] for group in range(len(known))]
    return sampled if all(is_circular_noise(sampled, noise) for noise in noises) else None


def fits_by_matrices(problem: Problem) -> bool:
    """Whether a blind fit that has no periodogram does, or else by iterations."""
    if size_of(problem.A) > tuning.LARGEST_DENSE_FIT:
        return False
    if problem.is_complex:  # The prior of a fit by matrices would tie the two parts together.
        return math.prod(problem.signal_shape) == 1
    known = problem.covariance
    is_singular = known is not None and not np.all(known.std)
    return (
        problem.A.shape[0] <= tuning.DENSE_SIZE or problem.criterion != "likelihood" or is_singular
    )


def has_quick_blind_fit(problem: Problem) -> bool:
    return size_of(problem.A) <= tuning.LARGEST_DENSE_FIT or fits_by_periodogram(problem)


def can_explore(A: Operator) -> bool:
    """Whether walkers can find the modes of a bare denoiser."""
    return is_small(A) and A.shape[1] <= tuning.LARGEST_EXPLORED


def starts_chains_at_mode(A: Operator, prior: Prior) -> bool:
    """Chains in many dimensions move too slowly to leave a Gaussian draw behind."""
    return not prior.has_density and not is_small(A)


def has_dense_variance(A: Operator) -> bool:
    return size_of(A) <= tuning.LARGEST_DENSE_VARIANCE


def probes_every_column(A: Operator) -> bool:
    return A.shape[1] <= tuning.DENSE_SIZE


def affords_rich_families(groups: int, components: int, m: int) -> bool:
    """Whether a dense fit may try more than white noise for so many groups."""
    cost = groups * (components * m**3 + tuning.GROUP_OVERHEAD)
    return groups == 1 or cost <= tuning.AFFORDABLE_EM_STEP
