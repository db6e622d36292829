"""From a sample's moments to the ones to fit: which kind, and how far shrunk.

Each candidate is scored by a forecast of its LMMSE map's error on new data. Leaving one pair out
changes the moments by terms of rank one, which inflates that pair's error by a known function of
its leverage. The moments give the result at the mean leverage (generalised cross-validation), and
a few kept pairs correct it for their spread: with 300 speech frames it is 20 to 40% low without.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..covariances import FAMILIES, shrunk
from .sample import Sample
from .statistics import Statistics

# A fit that reproduces its training pairs has no errors to inflate; it is forecast from a
# lightly shrunk one.
_LIGHT_SHRINKAGE = 1e-5
_NEGLIGIBLE_LEVERAGE = 0.01


@dataclass(frozen=True)
class Candidate:
    sample: Sample
    kind: str  # "model" or "empirical"
    noise: str
    shrinkage: tuple[float, float]  # Of Sx and of Se.

    @cached_property
    def statistics(self) -> Statistics:
        sample, raw, (signal, noise) = self.sample, self.sample.statistics, self.shrinkage
        if self.kind == "empirical" and not signal and not noise:
            return raw
        Se = raw.Se
        if self.noise != "full":
            fitted = FAMILIES[self.noise].nearest(Se, sample.noise_shape, sample.count)
            Se = fitted.to_dense(sample.noise_shape)
        ridge = signal * np.trace(raw.Sx) / len(raw.Sx)
        Cxy = (1 - signal) * (raw.Cxy - raw.Cxe) + ridge * raw.A.T
        Cy = (1 - signal) * sample.blurred + ridge * sample.gram + shrunk(Se, noise)
        if self.kind == "empirical":
            kept = ((1 - signal) * (1 - noise)) ** 0.5
            Cxy += kept * raw.Cxe
            Cy += kept * (raw.Cy - sample.blurred - raw.Se)
        return Statistics(raw.A, raw.mean_x, raw.mean_y, shrunk(raw.Sx, signal), Cxy, Cy)

    @cached_property
    def _influence(self) -> Array:
        """One pair adds ``[A x, e] @ this @ [A x, e]ᵀ`` to Cy."""
        kept = 1 - np.array(self.shrinkage)
        kept[1] *= self.noise == "full"
        weights = np.sqrt(np.outer(kept, kept)) if self.kind == "empirical" else np.diag(kept)
        return weights / (self.sample.count - 1)

    @cached_property
    def _mean_overlaps(self) -> Array:
        """The mean of ``[A x, e]ᵀ Cy⁻¹ [A x, e]``."""
        sample, raw = self.sample, self.sample.statistics
        precision = self.statistics.whitener.T @ self.statistics.whitener
        signal, noise, both = (np.vdot(precision, c) for c in (sample.blurred, raw.Se, raw.Cy))
        cross = (both - signal - noise) / 2
        return np.array([[signal, cross], [cross, noise]])

    @cached_property
    def leverage(self) -> float:
        """Near 0 with plenty of pairs, and 1 where the fit reproduces them."""
        return float(np.linalg.eigvals(self._influence @ self._mean_overlaps).real.max())

    def _left_out_error(self, overlaps: Array, products: Array) -> float:
        """`products` are those of the error's two parts, ``W A x − x`` and ``W e``."""
        remaining = (1 + 1e-12) * np.eye(2) - self._influence @ overlaps
        inflation = np.linalg.inv(remaining).sum(axis=-1)
        return float(np.einsum("...i,...ij,...j->...", inflation, products, inflation).mean())

    @cached_property
    def forecast(self) -> float:
        if self.leverage > 0.95 and min(self.shrinkage) < _LIGHT_SHRINKAGE:
            light = self.with_shrinkage((_LIGHT_SHRINKAGE, _LIGHT_SHRINKAGE))
            judge = self.with_shrinkage(self.sample.oas_weights).statistics
            extra = judge.risk(self.statistics.lmmse) - judge.risk(light.statistics.lmmse)
            return light.forecast + max(0.0, extra)
        sample, raw, W = self.sample, self.sample.statistics, self.statistics.lmmse
        noise = np.vdot(W @ raw.Se, W)
        cross = np.vdot(W @ sample.blurred_with_noise - raw.Cxe, W)
        products = np.array([[raw.risk(W) - noise - 2 * cross, cross], [cross, noise]])
        typical = self._left_out_error(self._mean_overlaps, products)
        spread = self._spread_correction() if self.leverage > _NEGLIGIBLE_LEVERAGE else 1
        return max(0.0, typical) * spread * (sample.count / (sample.count - 1)) ** 2

    def _spread_correction(self) -> float:
        x, parts = self.sample.kept_parts
        whitened, errors = parts @ self.statistics.whitener.T, parts @ self.statistics.lmmse.T
        errors[0] -= x
        overlaps, products = (np.einsum("irk,jrk->rij", v, v) for v in (whitened, errors))
        typical = self._left_out_error(self._mean_overlaps, products) if len(x) else 0
        return self._left_out_error(overlaps, products) / typical if typical > 0 else 1

    def forecast_of(self, W: Array) -> float:
        """For another map fitted to these statistics: LMMSE's forecast, plus what W gives away."""
        gap = W - self.statistics.lmmse
        return self.forecast + float(np.vdot(gap @ self.statistics.Cy, gap))

    def with_shrinkage(self, shrinkage: tuple[float, float]) -> "Candidate":
        return Candidate(self.sample, self.kind, self.noise, shrinkage)


def select(sample: Sample, moments: str, shrinkage: str | float, noise: str) -> Candidate:
    if isinstance(shrinkage, str):
        weights = sample.oas_weights if noise == "full" else (sample.oas_weights[0], 0.0)
    else:
        weights = shrinkage, shrinkage
    best = Candidate(sample, "model" if moments == "auto" else moments, noise, weights)
    if moments == "auto" and noise == "full":
        best = _better(best, Candidate(sample, "empirical", noise, weights))
    # Shrinking lets noise into directions that low-rank signals never take.
    if isinstance(shrinkage, str) and best.leverage < 0.5:
        best = _better(best, best.with_shrinkage((0.0, 0.0)))
    return best


def _better(standing: Candidate, challenger: Candidate) -> Candidate:
    """The challenger is the more flexible fit, so it must win by more than forecasts are off."""
    margin = 1 + challenger.leverage / 8
    if challenger.leverage < 0.9 and challenger.forecast * margin < standing.forecast:
        return challenger
    return standing
