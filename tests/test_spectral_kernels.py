"""The kernels that fit spectra and shrink blocks, against the same mathematics written plainly."""

import numpy as np
import pytest
import scipy.optimize

import pyinverse as pi
from pyinverse.backends import backend_for
from pyinverse.backends.contract import WhittleFit


def whittle_problem(rows, cells, knots, heavy=False, log_unit=0.0):
    rng = np.random.default_rng(cells)
    place = rng.uniform(0, knots - 1, cells)
    share = place / (knots - 1)
    gain = np.exp(-8 * share**2) * rng.uniform(0.5, 1, (rows, cells))
    colour = rng.uniform(0.5, 2, (rows, cells))
    weight = rng.integers(1, 30, (rows, cells)).astype(float)
    expected = gain * np.exp(5 - 4 * share) + colour * np.exp(share - 1)
    power = np.exp(log_unit) * expected * rng.gamma(weight) / weight
    penalties = np.zeros((2 * knots, 2, 6))
    penalties[:-4, 0] = 2, -4, 2, 5, 8, heavy
    penalties[:-2:2, 1] = -1, 1, 0, 3, 0, 0
    penalties[1:-2:2, 1] = -3, 3, 0, 4, 4, 0
    levels = np.tile([log_unit + 3, log_unit], (rows, knots))
    scores = np.empty((rows, 3))
    return WhittleFit(
        place, gain, colour, power, weight, penalties, 0.5, 0.25, 1e-10, 2000, levels, scores
    )


def whittle_scores(fit, row, levels):
    knots = np.arange(len(levels) // 2)
    signal = fit.gain[row] * np.exp(np.interp(fit.place, knots, levels[0::2]))
    noise = fit.colour[row] * np.exp(np.interp(fit.place, knots, levels[1::2]))
    total = signal + noise
    likelihood = -fit.weight[row] @ (np.log(total) + fit.power[row] / total)
    padded = np.append(levels, np.zeros(4))
    neighbours = np.stack([padded[:-4], padded[2:-2], padded[4:]], axis=1)
    d = np.einsum("ipk,ik->ip", fit.penalties[..., :3], neighbours)
    strength = np.where(d > 0, fit.penalties[..., 3], fit.penalties[..., 4])
    cost = np.where(fit.penalties[..., 5], np.log1p(d**2) / 2, np.sqrt(1 + d**2) - 1)
    pulls = fit.signal_pull * np.log(fit.weight[row] @ signal)
    pulls += fit.noise_pull * levels[1::2].mean()
    return np.array([likelihood, pulls - (strength * cost).sum()])


def run_whittle(fit):
    fit = fit._replace(levels=fit.levels.copy(), scores=fit.scores.copy())
    backend_for(fit.power).whittle(fit)
    return fit


@pytest.mark.parametrize(
    ("rows", "cells", "knots", "heavy"), [(1, 50, 2, False), (3, 201, 6, False), (2, 90, 9, True)]
)
def test_whittle_finds_the_maximum_that_scipy_does(kernels, rows, cells, knots, heavy):
    start = whittle_problem(rows, cells, knots, heavy)
    fit = run_whittle(start)
    for row, levels in enumerate(fit.levels):
        best = scipy.optimize.minimize(
            lambda levels, row=row: -whittle_scores(fit, row, levels).sum(),
            start.levels[row],
            jac="3-point",
        )
        assert fit.scores[row, 2] == 1
        np.testing.assert_allclose(fit.scores[row, :2], whittle_scores(fit, row, levels), 1e-12)
        np.testing.assert_allclose(fit.scores[row, :2].sum(), -best.fun, rtol=0, atol=1e-7)
        np.testing.assert_allclose(levels, best.x, rtol=0, atol=1e-3)


@pytest.mark.parametrize("log_unit", [-300.0, 0.0, 300.0])
@pytest.mark.parametrize(("cells", "knots"), [(20, 70), (2000, 70)])
def test_whittle_takes_the_same_steps_on_every_back_end(kernels, cells, knots, log_unit):
    start = whittle_problem(3, cells, knots, True, log_unit)._replace(iterations=6)
    start.penalties[-3:, 0] = 0.01, -0.02, 0.03, 1, 1, 0  # These reach past the last level.
    fit = run_whittle(start)
    with pi.configure(backend="numba"):
        twin = run_whittle(start)
    assert not fit.scores[:, 2].any()
    np.testing.assert_allclose(fit.levels, twin.levels, rtol=0, atol=1e-9)
    np.testing.assert_allclose(fit.scores, twin.scores, rtol=1e-10)


@pytest.mark.parametrize(
    "change",
    [
        {"place": np.full(50, 3.0)},
        {"place": np.full(50, -0.5)},
        {"place": np.full(50, np.nan)},
        {"gain": np.ones((50, 2))},
        {"power": np.ones((2, 50), np.float32)},
        {"penalties": np.zeros((6, 2, 6))},
        {"levels": np.zeros((2, 7))},
        {"scores": np.zeros((2, 2))},
    ],
)
def test_whittle_checks_its_arguments(kernels, change):
    if kernels.name != "native":
        pytest.skip("only the bindings check")
    with pytest.raises(ValueError, match=r"must|needs"):
        run_whittle(whittle_problem(2, 50, 4)._replace(**change))
