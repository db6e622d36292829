"""How an exact posterior is solved. Like `plan.py`, this is pure."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..covariances import Covariance
from ..covariances.circular import CircularCov, is_stationary
from ..covariances.cosine import CosineCov
from ..operators import Operator
from ..operators.real_form import SampledComplexBlur
from ..operators.structure import Blur, blur_of
from ..priors.forms import Form, GaussianForm
from . import tuning
from .stationary import StationaryModel

EXACT_METHODS = ("dense", "periodic", "toeplitz", "banded", "cg")
_BY_GRADIENTS = "It is solved by conjugate gradients, with no matrix."
_BY_ONE_FILTER = "On a periodic grid it is one filter, once the unseen samples are solved for."


def size_of(A: Operator) -> int:
    return max(A.shape)


def is_small(A: Operator) -> bool:
    return size_of(A) <= tuning.DENSE_SIZE


@dataclass(frozen=True)
class ExactChoice:
    """How an exact posterior is solved."""

    method: str  # One of `EXACT_METHODS`.
    reason: str
    model: StationaryModel | None = None
    blur: Blur | None = None  # For "periodic".
    band: int = 0  # The diagonals on one side, for "banded".
    uses_precision: bool = False  # Whether "cg" solves for the signal, and not the observation.
    cosine_power: Array | None = None  # The prior's, if a cosine transform makes it diagonal.
    sampled: SampledComplexBlur | None = None  # Where "cg" solves for a complex window's gaps.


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
    largest = tuning.GROUPED_DENSE_SIZE if groups > 1 else tuning.DENSE_SIZE
    if method != "auto" or size_of(A) > largest:
        return choose_structured_solver(A, form.cov, noise, method)
    if size_of(A) > tuning.DENSE_BLUR_SIZE and np.all(noise.std):
        structured = choose_structured_solver(A, form.cov, noise)
        if structured.method == "toeplitz":
            return structured
    return ExactChoice("dense", "It is small, so matrices are fastest.")


def choose_method_for_one_use(A: Operator, form: Form, noise: Covariance) -> str:
    """Matrices do not repay their set-up on one observation, if a direct solver can do without."""
    method = choose_exact_solver(A, form, noise, groups=2).method
    return method if method in ("toeplitz", "banded") else "auto"


def choose_structured_solver(
    A: Operator, prior: Covariance, noise: Covariance, method: str = "auto"
) -> ExactChoice:
    """The fastest that forms no matrix, for the structure that these objects declare."""
    if periodic := _periodic_choice(A, prior, noise, method):
        return periodic
    if method in ("auto", "cg") and isinstance(prior, CosineCov) and np.all(noise.std):
        return ExactChoice("cg", _BY_GRADIENTS, uses_precision=True, cosine_power=prior.power)
    sampled = SampledComplexBlur.of(A) if isinstance(prior, CircularCov) else None
    has_gaps = sampled and sampled.is_window and not sampled.is_uniform and not A.bank_shape
    if method in ("auto", "cg") and sampled and has_gaps and is_circular_noise(sampled, noise):
        return ExactChoice("cg", _BY_GRADIENTS, sampled=sampled)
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
        _BY_GRADIENTS,
        model,
        uses_precision=whole_response and model is not None and model.is_invertible(),
    )


def choose_solver_for_variances(A: Operator, prior: Covariance, noise: Covariance) -> ExactChoice:
    """Their draws need less precision than a mean, so a periodic grid may stand in for lags."""
    choice = choose_structured_solver(A, prior, noise)
    blur = _periodic_blur(A, prior, noise) if choice.method == "cg" else None
    if blur is None or not _suits_periodic_grid(A, blur, noise):
        return choice
    return ExactChoice("periodic", _BY_ONE_FILTER, blur=blur)


def _periodic_choice(
    A: Operator, prior: Covariance, noise: Covariance, method: str
) -> ExactChoice | None:
    if method != "periodic" and not (method == "auto" and prior.has_spectrum):
        return None
    blur = _periodic_blur(A, prior, noise)
    if method == "auto" and (blur is None or not _suits_periodic_grid(A, blur, noise)):
        return None
    if blur is None:
        raise ValueError(
            'The method periodic needs a "valid" convolution, a stationary prior, and noise that '
            'is stationary or independent. Use method="cg".'
        )
    return ExactChoice("periodic", _BY_ONE_FILTER, blur=blur)


def _periodic_blur(A: Operator, prior: Covariance, noise: Covariance) -> Blur | None:
    """If the model can be set on a periodic grid."""
    blur = blur_of(A)
    has_lags = prior.has_spectrum or prior.lags(A.in_shape) is not None
    if blur is None or not (blur.is_window and has_lags and is_periodic_noise(blur, noise)):
        return None
    return blur


def _suits_periodic_grid(A: Operator, blur: Blur, noise: Covariance) -> bool:
    is_even = blur.is_uniform and (not noise.is_independent or np.ndim(noise.std) == 0)
    suits_matrices = size_of(A) <= tuning.DENSE_BLUR_SIZE and not is_even
    if A.shape[0] < tuning.SHORTEST_PERIODOGRAM or suits_matrices:
        return False
    return not blur.has_gap_of(tuning.WIDE_GAP[len(blur.grid) - 1])


def _band(blur: Blur, prior: Covariance, noise: Covariance) -> float:
    if blur.convolution.boundary == "wrap" or (blur.mask and noise.memory):
        return math.inf
    return max(blur.convolution.kernel.size - 1 + noise.memory, prior.memory)


def is_periodic_noise(blur: Blur, noise: Covariance) -> bool:
    """Whether it is stationary on the blur's grid, apart from each sample's own extra variance."""
    if noise.is_independent:
        return (blur.is_uniform and np.ndim(noise.std) == 0) or bool(np.all(noise.std))
    counts_places = blur.mask is None or noise.unmasked is not noise
    whole = noise.unmasked
    has_lags = whole.has_spectrum or whole.lags(blur.grid) is not None
    return blur.gain is None and counts_places and has_lags


def is_circular_noise(sampled: SampledComplexBlur, noise: Covariance) -> bool:
    """The same under a complex convolution."""
    if noise.is_independent:
        return bool(np.all(noise.std))
    has_only_gaps = np.isin(sampled.weights, (0, 1)).all() and noise.unmasked is not noise
    return bool(has_only_gaps) and is_stationary(noise.unmasked, len(sampled.convolution.in_shape))
