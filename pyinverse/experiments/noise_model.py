"""The experiments of "Why the noise model matters", beside the figures on its slides."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .. import plot
from ..affine.comparison import asymmetry
from ..affine.gradient import train_affine, train_regularizer
from ..affine.sample import PairSummary, Sample
from ..affine.selection import select
from ..affine.statistics import Statistics
from ..affine.tikhonov import solve_tikhonov
from ..affine.unweighted import UnweightedProblem
from ..arrays import Array
from ..text import format_table
from . import datasets
from .datasets import Pairs
from .report import Report

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5)
_FAMILIES = ("Lavrentiev", "Quadratic", "Tikhonov")

_PLATEAU_SLIDES = {"Optimal LMMSE": 23.12, "Optimal Lavrentiev": 23.23, "Optimal Quadratic": 23.50}
# Risk a sample times 1e4, for each of LEVELS.
_SPEECH_SLIDES = {
    "train": {
        "Optimal LMMSE": (0.705, 1.98, 3.80, 6.03, 8.56),
        "Optimal Lavrentiev": (0.728, 2.05, 3.93, 6.24, 8.84),
        "Optimal Quadratic": (0.916, 2.31, 4.25, 6.62, 9.29),
        "Learned LMMSE": (0.710, 1.99, 3.79, 6.03, 8.55),
        "Learned Lavrentiev": (0.938, 2.54, 4.67, 7.11, 9.80),
        "Learned Quadratic": (1.02, 2.68, 4.82, 7.29, 10.0),
        "Learned Tikhonov": (1.06, 2.76, 4.86, 7.32, 10.1),
    },
    "test": {
        "Optimal LMMSE": (0.751, 2.11, 4.05, 6.41, 9.06),
        "Optimal Lavrentiev": (0.735, 2.05, 3.93, 6.22, 8.81),
        "Optimal Quadratic": (0.892, 2.25, 4.17, 6.48, 9.08),
        "Learned LMMSE": (0.750, 2.10, 4.01, 6.36, 9.05),
        "Learned Lavrentiev": (0.948, 2.53, 4.66, 7.11, 9.86),
        "Learned Quadratic": (1.01, 2.62, 4.72, 7.15, 9.88),
        "Learned Tikhonov": (1.04, 2.69, 4.76, 7.18, 9.91),
    },
}


class _Trial:
    """Every map of the slides, fitted without shrinkage, and its risks."""

    def __init__(self, train: Pairs, test: Pairs, steps: int) -> None:
        sample, held_out = (Sample.of(p.A, PairSummary.of(p.A, p.Y, p.X)) for p in (train, test))
        raw, model = sample.statistics, select(sample, "model", 0.0, "full").statistics
        self.optimal = optimal = UnweightedProblem(model)
        tikhonov = solve_tikhonov(optimal, 1e-5, 1000)
        learned = {"Learned LMMSE": train_affine(raw, 1e-6, 100)}
        problem = UnweightedProblem(raw)
        for family in _FAMILIES if steps else ():
            learned[f"Learned {family}"] = train_regularizer(problem, family.lower(), 1e-6, steps)
        iterated = {"Optimal Tikhonov": tikhonov.converged}
        iterated |= {name: trained.converged for name, trained in learned.items()}
        self.unconverged = [name for name, converged in iterated.items() if not converged]
        self.maps = {
            "Optimal LMMSE": model.lmmse,
            "Optimal Lavrentiev": optimal.lavrentiev,
            "Optimal Quadratic": optimal.map_of(optimal.quadratic),
            "Optimal Tikhonov": optimal.map_of(tikhonov.N),
            **{name: trained.W for name, trained in learned.items()},
        }
        self.maps["Best scalar ridge"] = best_ridge(optimal, raw)
        self.risks = {
            split: {name: on.risk(W, raw.intercept(W)) for name, W in self.maps.items()}
            for split, on in (("train", raw), ("test", held_out.statistics))
        }
        shown = np.argsort(np.sum(test.X**2, axis=1))[len(test.X) * np.array([6, 8, 9]) // 10]
        self._shown = test.X[shown], test.Y[shown]

    def regularizers(self) -> dict[str, Array]:
        found = {
            family: self.optimal.regularizer(self.maps[f"Optimal {family}"], family == "Quadratic")
            for family in _FAMILIES[:2]
        }
        return {family: M for family, M in found.items() if M is not None}

    def figures(self, name: str, delay: float) -> dict[str, Callable[[], Any]]:
        X, Y = self._shown
        maps = {label: self.maps[f"Optimal {label}"] for label in ("LMMSE", "Quadratic")}
        estimates = {k: Y @ W.T + self.optimal.statistics.intercept(W) for k, W in maps.items()}
        return {
            f"{name}-signals": partial(plot.signals, X, Y, estimates, delay),
            f"{name}-regularizers": lambda: plot.regularizers(self.regularizers()),
        }


def _convergence_notes(unconverged: Iterable[str]) -> list[str]:
    names = ", ".join(dict.fromkeys(unconverged))
    return [f"Stopped before converging: {names}."] if names else []


def best_ridge(problem: UnweightedProblem, on: Statistics) -> Array:
    """``(G + λ I)⁻¹ Aᵀ`` with the λ of least risk."""
    from scipy.optimize import minimize_scalar

    U, s, V = problem.U, problem.s, problem.V
    power, cross = np.sum(U * (on.Cy @ U), axis=0), np.sum(V * (on.Cxy @ U), axis=0)

    def gains(log_weight: float) -> Array:
        return np.asarray(s / (s**2 + s[0] ** 2 * np.exp(log_weight)))

    best = minimize_scalar(lambda t: gains(t) @ (gains(t) * power - 2 * cross), bounds=(-25, 10))
    return np.asarray((V * gains(best.x)) @ U.T)


def plateau(train: int = 50_000, test: int = 20_000, steps: int = 300, seed: int = 0) -> Report:
    """Deblurring of plateau signals. `steps` limits gradient training; 0 leaves it out."""
    rng = np.random.default_rng(seed)
    trial = _Trial(datasets.plateau(train, rng), datasets.plateau(test, rng), steps)
    rows = [
        [
            name,
            *(f"{risks[name]:.2f}" for risks in trial.risks.values()),
            f"{_PLATEAU_SLIDES[name]:.2f}" if name in _PLATEAU_SLIDES else "",
        ]
        for name in trial.maps
    ]
    lines = [
        f"Risk summed over 200 points; {train:,} training and {test:,} test signals.\n",
        format_table(["", "train", "test", "slides, test"], rows) + "\n",
    ]
    matrices = trial.regularizers()
    if len(matrices) == 2:
        lines.append(
            f"Asymmetry of Lavrentiev's M: {asymmetry(matrices['Lavrentiev']):.2f}. Smallest "
            f"eigenvalue of the quadratic M: {np.linalg.eigvalsh(matrices['Quadratic'])[0]:.2f} "
            "(slides: -0.19)."
        )
    lines += _convergence_notes(trial.unconverged)
    return Report("\n".join(lines), trial.risks, trial.figures("plateau", 29.5))


def speech(
    data: str | PathLike[str],
    levels: Sequence[float] = LEVELS,
    steps: int = 80,
    seed: int = 0,
    track: Callable[[Sequence[float]], Iterable[float]] = iter,
) -> Report:
    """Dereverberation under wind. `data` holds the folders train and test."""
    rng = np.random.default_rng(seed)
    frames = [datasets.speech_frames(Path(data) / split) for split in ("train", "test")]
    risks = {}
    unconverged: list[str] = []
    figures: dict[str, Callable[[], Any]] = {}
    for level in track(levels):
        train, test = (datasets.speech(part, level, rng) for part in frames)
        trial = _Trial(train, test, steps)
        unconverged += trial.unconverged
        figures = figures or trial.figures("speech", 0)
        for split, column in trial.risks.items():
            for name, risk in column.items():
                risks[split, name, level] = 1e4 * risk / datasets.SPEECH_FRAME

    def cell(split: str, name: str, level: float) -> str:
        slides = dict(zip(LEVELS, _SPEECH_SLIDES[split].get(name, ()), strict=False)).get(level)
        return f"{risks[split, name, level]:.2f} " + (f"({slides:5.2f})" if slides else " " * 7)

    lines = [
        f"Risk a sample, times 1e4, with the slides' in brackets; {len(frames[0]):,} training and "
        f"{len(frames[1]):,} test frames."
    ]
    for split in ("train", "test"):
        rows = [[name, *(cell(split, name, level) for level in levels)] for name in trial.maps]
        lines.append(format_table([split, *(f"η = {level:g}" for level in levels)], rows))
    lines += _convergence_notes(unconverged)
    return Report("\n\n".join(lines), risks, figures)
