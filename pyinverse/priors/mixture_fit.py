"""EM for a mixture of Gaussians, grown by splitting components."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, require_memory
from ..covariances import oas_weight, shrunk
from ..progress import Progress
from .components import Components

_MOST_COMPONENTS = 256
_FLOOR = 1e-5  # Of the mean variance, added to every component's.
_SMALLEST = 5  # Examples in a component: fewer would overfit, and give single examples away.
_GROWTH = 1.5
_HELD_OUT = 0.15
_SIZING_WORK = 3e9  # Multiply-adds that one pass over the examples may take while sizing.


class Mixture(NamedTuple):
    weights: Array
    means: Array
    covs: Array


def _weigh(mixture: Mixture, X: Array) -> tuple[Array, Array]:
    """Each example's shares of the components, and its log density."""
    parts = [
        (e.weights, e.log_density) for e in Components(*mixture, any_noise=False).weigh(X, 0.0)
    ]
    shares, log_density = map(np.concatenate, zip(*parts, strict=True))
    return shares, log_density


def _refit(shares: Array, X: Array, smallest: float) -> Mixture:
    """Components that hold too few examples are dropped."""
    totals, n = shares.sum(axis=0), X.shape[1]
    kept = np.flatnonzero(totals >= min(smallest, totals.max()))
    means, covs = np.empty((len(kept), n)), np.empty((len(kept), n, n))
    for slot, k in enumerate(kept):
        rows = np.flatnonzero(shares[:, k] > 1e-6)
        weights, members = shares[rows, k] / totals[k], X[rows]
        means[slot] = weights @ members / weights.sum()
        members -= means[slot]
        members *= np.sqrt(weights)[:, None]
        covs[slot] = members.T @ members
    return Mixture(totals[kept] / totals[kept].sum(), means, covs)


def _regularized(mixture: Mixture, examples: int, caution: float) -> Mixture:
    covs = [
        shrunk(cov, caution * oas_weight(cov, weight * examples))
        for weight, cov in zip(mixture.weights, mixture.covs, strict=True)
    ]
    return mixture._replace(covs=np.array(covs) + _FLOOR * np.eye(mixture.means.shape[1]))


def _improve(mixture: Mixture, X: Array, rounds: int, caution: float, smallest: float) -> Mixture:
    """Returns the raw fit; `mixture` is raw too."""
    before = -np.inf
    for _ in range(rounds):
        shares, log_density = _weigh(_regularized(mixture, len(X), caution), X)
        mixture = _refit(shares, X, smallest)
        if log_density.mean() - before < 1e-3:
            break
        before = log_density.mean()
    return mixture


def _split(mixture: Mixture, size: int) -> Mixture:
    """Cuts the components that hold the most spread in two, across their longest axes."""
    values, vectors = np.linalg.eigh(mixture.covs)
    chosen = np.argsort(-mixture.weights * np.sqrt(values[:, -1].clip(0)), kind="stable")
    chosen = chosen[: size - len(chosen)]
    # The mean of each half of a Gaussian lies this far from its middle.
    shift = np.sqrt(2 / np.pi * values[chosen, -1:].clip(0)) * vectors[chosen, :, -1]
    shift *= np.sign(shift @ np.sqrt(np.arange(1, shift.shape[1] + 1)))[:, None]
    weights, means, covs = (part.copy() for part in mixture)
    weights[chosen] /= 2
    covs[chosen] -= shift[:, :, None] * shift[:, None]
    means[chosen] -= shift
    halves = weights[chosen], means[chosen] + 2 * shift, covs[chosen]
    return Mixture(*map(np.concatenate, zip((weights, means, covs), halves, strict=True)))


def _grown(mixture: Mixture, limit: int) -> Mixture:
    return _split(mixture, min(limit, int(np.ceil(_GROWTH * len(mixture.weights)))))


def _judged(mixture: Mixture, examples: int, held_out: Array) -> tuple[float, float]:
    """The best held-out likelihood over how much of the OAS shrinkage is applied, and that
    share."""
    return max(
        (float(_weigh(_regularized(mixture, examples, caution), held_out)[1].mean()), caution)
        for caution in (0.0, 0.03, 0.2, 1.0)
    )


def fit_mixture(
    examples: Array,
    components: int | None,
    rng: np.random.Generator,
    report: Progress,
    most: int = _MOST_COMPONENTS,
) -> Mixture:
    total, n = examples.shape
    advice = "Train on patches, and use Patchwise."
    require_memory(10 * (components or 4) * n**2, f"A mixture over {n:,} samples", advice)
    centre = examples.mean(axis=0, dtype=np.float64)
    X = examples[rng.permutation(total)] - centre
    scale = float(np.sqrt(np.mean(X**2))) or float(abs(centre).max()) * 1e-8 or 1.0
    X /= scale
    held = min(max(1, int(_HELD_OUT * total)), 4000)
    held_out, training = X[:held], X[held:]
    limit = components or int(min(most, max(4, _SIZING_WORK / (min(total, 20_000) * n**2))))
    smallest = 1 if components else _SMALLEST

    mixture = best = _refit(np.ones((len(training), 1)), training, smallest)
    record, best_caution = _, caution = _judged(mixture, len(training), held_out)
    setbacks = 0
    while len(mixture.weights) < limit and setbacks < (20 if components else 2):
        size = len(mixture.weights)
        used = training[: max(20_000, 20 * n * size)]
        mixture = _improve(_grown(mixture, limit), used, 12 if size < 8 else 5, caution, smallest)
        likelihood, caution = _judged(mixture, len(used), held_out)
        report.step(components=len(mixture.weights), held_out=likelihood)
        if (components or likelihood > record + 1e-3) and len(mixture.weights) > size:
            best, record, best_caution, setbacks = mixture, likelihood, caution, 0
        else:
            setbacks += 1
    rounds = int(np.clip(3e9 / (total * len(best.weights) * (n + 10) ** 2), 3, 100))
    best = _regularized(_improve(best, X, rounds, best_caution, smallest), total, best_caution)
    return Mixture(best.weights, centre + scale * best.means, scale**2 * best.covs)
