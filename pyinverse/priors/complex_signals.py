"""Priors and covariances of complex signals, as those of the parts that `to_parts` gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Shape, as_parameter
from ..arrays.parts import PART_SCALE, real_matrix, to_parts
from ..backends.arithmetic import multiply
from ..backends.fusion import Formula
from ..covariances import Covariance, FullCov, as_covariance
from ..covariances.circular import CircularCov
from ..covariances.spectra import RowMap
from .base import Prior
from .forms import GaussianForm
from .gaussian import GaussianPrior
from .grouped import GroupedPrior
from .sparse import SparsePrior
from .terms import Differences, Proximal, Scale, Term, Transform
from .total_variation import TotalVariation


@dataclass(frozen=True, eq=False)
class _CircularForm(GaussianForm):
    cov: CircularCov

    def rms_difference(self, shape: Shape) -> float:
        power = self.cov.typical_spectrum
        roughness = Differences().power_gain(list(map(np.fft.fftfreq, power.shape)))
        return float(np.sqrt(np.mean(power * roughness)))


class CircularPrior(GaussianPrior):
    """Stationary complex signals of zero mean."""

    def __init__(self, cov: CircularCov) -> None:
        super().__init__(0, cov)
        self.form = _CircularForm(mean=self.mean, cov=cov)
        self._circular = cov

    def _smoother(self, shape: Shape, sigma: float) -> RowMap:
        solve = self._circular.solver(shape, sigma**2)
        return lambda x: x - sigma**2 * solve(x)


class _OnEachPart(Transform):
    """The parts' planes lie along the first axis, beside those of the transform itself."""

    def __init__(self, inner: Transform) -> None:
        self._inner = inner

    def forward(self, x: Array) -> Array:
        return np.concatenate([self._inner.forward(x[:, part]) for part in range(2)])

    def add_forward(self, total: Array, weight: float, x: Array, copy: Array) -> None:
        for part, planes in enumerate(_planes_of_parts(total)):
            self._inner.add_forward(total[planes], weight, x[:, part], copy[planes])

    def add_adjoint(
        self, total: Array | float, weight: Array | float, copy: Array, point: Array, out: Array
    ) -> Array:
        parts = [
            self._inner.add_adjoint(0.0, 1.0, copy[planes], point[planes], None)
            for planes in _planes_of_parts(copy)
        ]
        return np.add(total, weight * np.stack(parts, axis=1), out=out)

    def power_gain(self, frequencies: Sequence[Array]) -> Array:
        return self._inner.power_gain(frequencies[1:])[None]


def _planes_of_parts(planes: Array) -> tuple[slice, slice]:
    return slice(len(planes) // 2), slice(len(planes) // 2, None)


class ModulusPrior(Prior):
    """A penalty on lengths, where these are now moduli. It favours no phase."""

    has_convex_terms = True

    def __init__(self, inner: Prior) -> None:
        self.inner = inner
        self.name = inner.name
        self.is_open = inner.is_open
        self.needs_pilot = inner.needs_pilot

    def variants(self, scale: Scale, shape: Shape) -> list[Prior]:
        return [ModulusPrior(own) for own in self.inner.variants(_of_moduli(scale), shape[1:])]

    def terms(self, scale: Scale) -> list[Term]:
        return [_on_parts(term) for term in self.inner.terms(_of_moduli(scale))]


def _of_moduli(scale: Scale) -> Scale:
    differences = None if scale.rms_difference is None else scale.rms_difference[:, 0]
    return replace(
        scale, precision=PART_SCALE**2 * scale.precision[:, 0], rms_difference=differences
    )


def _on_parts(term: Term) -> Term:
    penalty = term.penalty[:, None] / PART_SCALE**2
    if term.acts_on_signal:
        return replace(term, proximal=partial(_keeping_phase, term.proximal), penalty=penalty)
    proximal = partial(_unscaled, term.proximal)
    return replace(term, proximal=proximal, penalty=penalty, transform=_OnEachPart(term.transform))


def _unscaled(proximal: Proximal, v: Array, penalty: Array) -> Array:
    return PART_SCALE * proximal(v / PART_SCALE, PART_SCALE**2 * penalty[:, 0])


@Formula
def _modulus(real: Array, imaginary: Array) -> Array:
    """Of scaled parts. No square leaves the type's range."""
    size = np.maximum(abs(real), abs(imaginary))
    smaller = np.minimum(abs(real), abs(imaginary)) / np.where(size > 0, size, 1)
    return size * np.sqrt(1 + smaller**2) / PART_SCALE


_share = Formula(lambda part, whole: part / np.where(whole > 0, whole, 1))


def _keeping_phase(proximal: Proximal, v: Array, penalty: Array) -> Array:
    modulus = _modulus(v[:, 0], v[:, 1])
    kept = _share(proximal(modulus, PART_SCALE**2 * penalty[:, 0]), modulus)
    return multiply(v, kept[:, None])


def covariance_of_parts(cov: Any, shape: Shape, name: str) -> Covariance:
    """For a circular signal of `shape` with this covariance, or this Hermitian matrix."""
    if isinstance(cov, Covariance) and not cov.is_dense:
        return cov  # It acts on the last axes, and leaves the parts independent.
    if isinstance(cov, Covariance):
        matrix = cov.to_dense(shape)
    elif isinstance(cov, str) or np.ndim(cov) != 2:
        return as_covariance(cov, name)
    else:
        matrix = as_parameter(cov, name, allows_complex=True)
    if matrix.shape != (np.prod(shape),) * 2 or not _is_hermitian(matrix):
        raise ValueError(f"{name} must be a Hermitian matrix over signals of {shape}.")
    return FullCov(real_matrix(matrix + matrix.conj().T) / 2, (2, *shape))


def _is_hermitian(matrix: Array) -> bool:
    """As nearly as float32 can be."""
    return bool(abs(matrix - matrix.conj().T).max() <= 1e-5 * abs(matrix).max())


def prior_of_parts(prior: Prior, shape: Shape) -> Prior:
    """For circular signals of `shape`."""
    if prior.free_level or isinstance(prior, CircularPrior):
        return prior
    if isinstance(prior, GroupedPrior) and prior.labels is not None:
        return GroupedPrior([prior_of_parts(own, shape) for own in prior.members], prior.labels)
    if prior.gaussian is not None:
        prior.require_fit(shape)
        mean = to_parts(prior.gaussian.mean_of(shape), len(shape))
        return GaussianPrior(mean, covariance_of_parts(prior.gaussian.cov, shape, "prior"))
    if isinstance(prior, SparsePrior | TotalVariation):
        return ModulusPrior(prior)
    raise TypeError(
        f"{type(prior).__name__} describes only real signals, and this problem is complex. Use a "
        'Gaussian prior, "stationary", "sparse" or "tv".'
    )


def as_given(prior: Prior) -> Prior:
    """Without what `prior_of_parts` wraps a penalty in."""
    if isinstance(prior, GroupedPrior) and prior.labels is not None:
        return GroupedPrior(list(map(as_given, prior.members)), prior.labels)
    return prior.inner if isinstance(prior, ModulusPrior) else prior
