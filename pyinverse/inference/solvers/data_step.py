"""ADMM's data step for any operator and any noise: equation (S14) of the AGEM supplement."""

import numpy as np

from ...arrays import Array, Constant, to_device_of, to_host
from ...covariances.circular import complex_filter, grid_about
from ...covariances.spectra import cosine_filter, cosine_spectrum
from ...likelihoods import Likelihood
from ...likelihoods.base import row_means
from ...linalg.cg import LinearMap, conjugate_gradients
from ...operators import Convolution, Operator
from ...operators.probing import cosine_gains
from ...operators.real_form import SampledComplexBlur, convolution_within
from ...operators.structure import Blur, blur_of
from ...priors.terms import Term, cosine_frequencies, per_row
from .. import tuning
from ..circular import two_sided_gain
from ..plan import choose_data_step
from ..stationary import stationary_lags
from .circular_step import CircularDataStep
from .splitting import DataStep


def data_step_for(
    A: Operator, y: Array, likelihood: Likelihood, terms: list[Term], x: Array
) -> tuple[DataStep, list[Term]]:
    """With the terms, at the pace that suits it."""
    cov = likelihood.covariance
    is_shared = cov is not None and len(cov) == 1 and all(t.penalty.size == 1 for t in terms)
    is_independent = cov is not None and all(cov[g].is_independent for g in range(len(cov)))
    choice = choose_data_step(A, is_shared, is_independent)
    window = SampledComplexBlur.of(A) if choice == "circular" else None
    if window is None:
        return GeneralDataStep(A, y, likelihood, terms, x, choice), terms
    terms = [term.with_penalty_share(tuning.COMPLEX_PENALTY_SHARE) for term in terms]
    return CircularDataStep(window, y, likelihood, terms, x), terms


class GeneralDataStep:
    """By one dense inverse, or by a few conjugate gradients.

    A likelihood that is not Gaussian is replaced at each step by its quadratic at the last x.
    """

    def __init__(
        self,
        A: Operator,
        y: Array,
        likelihood: Likelihood,
        terms: list[Term],
        x: Array,
        choice: str,
    ) -> None:
        self._A = A
        self._y = y
        self._likelihood = likelihood
        self._terms = terms
        self._penalties = [to_device_of(term.penalty, x, x.dtype) for term in terms]
        self._approximate_at(x)
        blur = blur_of(A)
        self.coverage = to_device_of(_coverage(blur), x, x.dtype)

        cov = likelihood.covariance
        self._inverse = self._dense_inverse(x) if choice == "dense" else None
        self._precondition: LinearMap | None = None
        self._iterations = tuning.DATA_STEP_ITERATIONS
        if choice == "preconditioned":
            assert blur is not None
            self._precondition = self._stationary_inverse(blur, x)
            self._iterations = tuning.PRECONDITIONED_DATA_STEP_ITERATIONS
            if cov is None or blur.gain is not None:
                self._iterations = tuning.UNEVEN_DATA_STEP_ITERATIONS
        elif choice == "circulant":
            self._precondition = self._circulant_inverse(x)
            self._iterations = tuning.PRECONDITIONED_DATA_STEP_ITERATIONS
        elif choice == "probed":
            precision = float(likelihood.information(y, A(x)).mean())
            self._precondition = self._cosine_inverse(precision * cosine_gains(A))
            self._iterations = tuning.UNEVEN_DATA_STEP_ITERATIONS

    def _approximate_at(self, x: Array) -> None:
        self._quadratic = self._likelihood.quadratic(self._y, self._A(x))
        self._pull = self._A.adjoint(self._quadratic.weigh(self._quadratic.data))

    def _apply(self, x: Array) -> Array:
        image = self._A.adjoint(self._quadratic.weigh(self._A(x)))
        for term, penalty in zip(self._terms, self._penalties, strict=True):
            image += penalty * term.adjoint(term.forward(x))
        return image

    def _dense_inverse(self, like: Array) -> Constant:
        n = self._A.shape[1]
        units = to_device_of(np.eye(n), like).reshape(n, *self._A.in_shape)
        system = to_host(self._apply(units)).reshape(n, n)
        return Constant(np.linalg.pinv(system, 1e-13, hermitian=True))

    def _stationary_inverse(self, blur: Blur, x: Array) -> LinearMap:
        """Of the system that has typical weights everywhere, and reflects at its edges."""
        shape = self._A.in_shape
        cov = self._likelihood.covariance
        if cov is None:
            information = self._likelihood.information(self._y, self._A(x))
            lags = np.full((1,) * len(shape), 1 / float(information.mean()))
        else:
            lags = stationary_lags(cov[int(cov.labels[0])], blur.grid)
        noise = cosine_spectrum(lags, shape)
        gain = blur.coverage * cosine_spectrum(blur.autocorrelation, shape).clip(0)
        return self._cosine_inverse(gain / np.maximum(noise, 1e-13 * noise.max()))

    def _circulant_inverse(self, x: Array) -> LinearMap:
        """Of a complex convolution's system, on a periodic grid."""
        A = self._A
        blur = convolution_within(A)
        assert blur is not None
        grid = grid_about(blur.in_shape)
        information = np.broadcast_to(self._likelihood.information(self._y, A(x)), self._y.shape)
        precision = to_host(row_means(information)) * A.shape[0] / (2 * blur.shape[0])
        total = per_row(precision, len(grid)) * two_sided_gain(blur, grid)
        frequencies = [np.zeros(1), *map(np.fft.fftfreq, grid)]
        for term in self._terms:
            total = total + (term.penalty * term.power_gain(frequencies))[:, 0]
        return complex_filter(1 / np.maximum(total, tuning.QUIETEST * total.max()), grid)

    def _cosine_inverse(self, total: Array) -> LinearMap:
        """Of the system in which the data have this precision for each cosine."""
        shape = self._A.in_shape
        typical = [float(np.exp(np.log(term.penalty).mean())) for term in self._terms]
        for term, penalty in zip(self._terms, typical, strict=True):
            total += penalty * term.power_gain(cosine_frequencies(shape))
        return cosine_filter(1 / np.maximum(total, 1e-8 * min(typical)))

    def solve(self, right_side: Array, x: Array) -> Array:
        if self._likelihood.covariance is None:
            self._approximate_at(x)
        right_side += self._pull
        if self._inverse is not None:
            flat = right_side.reshape(len(x), -1).astype(np.float64, copy=False)
            return (flat @ self._inverse.like(flat)).astype(x.dtype, copy=False).reshape(x.shape)
        correction = conjugate_gradients(
            self._apply,
            right_side - self._apply(x),
            self._precondition,
            ndim=x.ndim - 1,
            rtol=tuning.DATA_STEP_TOLERANCE,
            max_iterations=self._iterations,
        )
        return x + correction.x


def _coverage(blur: Blur | None) -> Array:
    """How fully each sample is observed. Those beyond a window's edge settle late, and do not
    matter."""
    if blur is None or blur.convolution.mode != "valid":
        return np.ones(())
    energy = blur.convolution.kernel**2
    spreading = Convolution(energy / energy.sum(), blur.convolution.in_shape, "valid")
    return spreading.adjoint(np.ones(blur.grid)) ** 4
