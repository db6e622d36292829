"""The experiments of the AGEM supplement, beside its figures and the Bayes floor."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .. import plot
from ..arrays import Array
from ..inference import Result, admm, agem, daep, dmsp, reconstruct
from ..priors import DAE, GaussianPrior, MixturePrior
from ..text import format_table
from . import datasets
from .bayes import bayes_estimate, latent_grid, rmse
from .datasets import Pairs
from .report import Report

Track = Callable[[Any], Iterable[Any]]

_FLOOR, _DEFAULT = "Bayes floor", "agem, default"
# In units of 1e-2, as (mean, standard deviation).
_TABLE_S1 = {
    "DAEP+NE": (1.10, 0.34),
    "ADMM+NE": (0.84, 0.66),
    "DMSP": (0.91, 0.56),
    "AGEM": (0.72, 0.39),
    "AGEM-ADMM": (0.67, 0.52),
}
_TABLE_S2 = {
    "DMSP": (
        (1.62, 2.31, 2.77, 3.78, 1.83, 2.14, 2.98, 3.90),
        (0.07, 0.47, 0.67, 0.53, 0.13, 0.24, 0.28, 0.45),
    ),
    "AGEM": (
        (1.09, 2.14, 2.70, 3.73, 1.27, 1.83, 2.88, 3.91),
        (0.01, 0.03, 0.02, 0.01, 0.01, 0.01, 0.03, 0.02),
    ),
}


class _Methods:
    """The paper's methods under its network, and this library's defaults."""

    def __init__(self, X: Array, width: int, seed: int, **recipe: Any) -> None:
        self._seed, self._recipe = seed, recipe
        self._theirs = DAE.fit(
            X, seed, sigma=0.01, hidden=width, activations=("relu", "tanh", "relu")
        )
        self._ours, self._mixture = DAE.fit(X, seed), MixturePrior.fit(X, seed)
        self._gaussian = GaussianPrior.fit(X)

    def run(self, pairs: Pairs, family: str, groups: Any) -> Iterator[tuple[str, Result]]:
        A, Y, seed, theirs = pairs.A, pairs.Y.astype(np.float32), self._seed, self._theirs
        blind = dmsp(A, Y, theirs, family, groups, seed)
        yield "DAEP+NE", daep(A, Y, theirs, blind.noise, rng=seed)
        yield "ADMM+NE", admm(A, Y, theirs, blind.noise)
        yield "DMSP", blind
        sampled = agem(A, Y, theirs, family, groups, seed, recipe="paper", **self._recipe)
        yield "AGEM", sampled
        yield "AGEM-ADMM", admm(A, Y, theirs, sampled.noise, start=sampled.x)
        yield _DEFAULT, agem(A, Y, self._ours, family, groups, seed)
        yield "mixture, exact EM", reconstruct(A, Y, self._mixture, family, groups)
        yield "Gaussian, exact EM", reconstruct(A, Y, self._gaussian, family, groups)


def _spread(mean: float, std: float) -> str:
    return f"{mean:.2f} ({std:.2f})"


def _summary(values: Array) -> str:
    return _spread(100 * values.mean(), 100 * values.std())


def _errors(results: dict[str, Result], pairs: Pairs, grid: Array, noise: Any) -> dict[str, Array]:
    errors = {name: rmse(result.x, pairs.X) for name, result in results.items()}
    return errors | {_FLOOR: rmse(bayes_estimate(pairs.A, pairs.Y, grid, noise), pairs.X)}


def _paired_test(errors: dict[str, Array], name: str, against: str) -> str:
    from scipy.stats import ttest_rel

    return "" if name == against else f"{ttest_rel(errors[name], errors[against]).pvalue:.1g}"


def timeseries(quick: bool = False, seed: int = 0, track: Track = iter) -> Report:
    """Tables S1 and S2: deconvolution under unknown diagonal noise, in 10 cases of 25 signals."""
    rng = np.random.default_rng(seed)
    train, test = datasets.timeseries(4500, rng), datasets.timeseries(250, rng)
    width, iterations, steps = (64, 10, 300) if quick else (500, 30, 1000)
    methods = _Methods(train.X, width, seed, iterations=iterations, steps=steps)
    results = dict(track(methods.run(test, "diagonal", np.arange(250) // 25)))
    truth = datasets.timeseries_noise().std
    errors = _errors(results, test, latent_grid(10, 1), truth)
    first = [
        [
            name,
            _summary(values),
            _spread(*_TABLE_S1[name]) if name in _TABLE_S1 else "",
            f"{values.mean() / errors[_FLOOR].mean():.2f}",
            *(_paired_test(errors, name, against) for against in ("AGEM", _DEFAULT)),
        ]
        for name, values in errors.items()
    ]
    second = [["true", *(f"{100 * std:.2f}" for std in truth)]]
    for name in ("DMSP", "AGEM", _DEFAULT, "mixture, exact EM"):
        second.append([name, *map(_summary, results[name].noise.std.T)])
        if name in _TABLE_S2:
            second.append(["  paper", *map(_spread, *_TABLE_S2[name])])
    text = [
        f"The paper's methods use width {width}, and AGEM {iterations} iterations of {steps} "
        "steps.",
        "Table S1. RMSE of a signal × 100: mean (standard deviation), and paired t-tests.",
        format_table(["", "ours", "paper", "× floor", "p, AGEM", "p, default"], first),
        "Table S2. Estimated noise standard deviations × 100, over the 10 cases.",
        format_table(["", *(f"Σ{k}{k}" for k in range(1, 9))], second),
    ]
    values = {name: float(per_signal.mean()) for name, per_signal in errors.items()}
    figure = partial(plot.estimate, results[_DEFAULT], 0, test.X[0])
    return Report("\n\n".join(text), values, {"timeseries": figure})


def manifold(quick: bool = False, seed: int = 0, track: Track = iter) -> Report:
    """Denoising on a surface in 50 dimensions, with an unknown noise level for each signal."""
    rng, levels, grid = np.random.default_rng(seed), (0.01, 0.02, 0.03, 0.04), latent_grid(50, 2)
    width, count, iterations, steps = (100, 100, 5, 200) if quick else (2000, 1000, 10, 1000)
    X = datasets.manifold(4500, 0, rng).X
    methods = _Methods(X, width, seed, iterations=iterations, steps=steps, step_size=0.01)
    errors, found = {}, {}
    for level in track(levels):
        test = datasets.manifold(count, level, rng)
        results = dict(methods.run(test, "isotropic", "each"))
        errors[level] = _errors(results, test, grid, level)
        found[level] = {name: result.noise.std for name, result in results.items()}
    header, names = ["noise std", *map(str, levels)], list(errors[levels[0]])
    tables = {
        "RMSE of a signal × 100: mean (standard deviation).": [
            [name, *(_summary(errors[level][name]) for level in levels)] for name in names
        ],
        "Paired t-tests against the default agem: p.": [
            [name, *(_paired_test(errors[level], name, _DEFAULT) for level in levels)]
            for name in names
            if name != _DEFAULT
        ],
        "Estimated noise standard deviation × 100.": [
            [name, *(_summary(found[level][name]) for level in levels)]
            for name in ("DMSP", "AGEM", _DEFAULT, "mixture, exact EM")
        ],
    }
    text = [
        f"{count} test signals. The paper's methods use width {width}, and AGEM {iterations} "
        f"iterations of {steps} steps. The supplement gives no figures for this experiment."
    ]
    text += [f"{title}\n\n{format_table(header, rows)}" for title, rows in tables.items()]
    values = {
        (name, level): float(errors[level][name].mean()) for level in levels for name in names
    }
    return Report("\n\n".join(text), values, {"figure-s1": partial(plot.projections, X)})
