"""The kernels that fit spectra and shrink blocks, against the same mathematics written plainly."""

import functools
import itertools

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import pyinverse as pi
from pyinverse.backends import backend_for
from pyinverse.backends.contract import SlidingBlocks, WhittleFit
from pyinverse.priors.blocks import analysis_matrix, denoise_blocks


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


def sliding_blocks(rng, sizes, strides, windowed=False, keep_mean=True):
    matrices = tuple(analysis_matrix(size, windowed) for size in sizes)
    return SlidingBlocks(matrices, strides, rng.uniform(0.5, 2, sizes), 1.2, keep_mean)


def shrink_densely(x, pilot, blocks):
    """The result, and where a coefficient is too near the threshold for its gain to be sure."""
    matrix = functools.reduce(np.kron, blocks.matrices)
    variances = blocks.variances.ravel()
    grid = np.arange(x[0].size).reshape(x.shape[1:])
    x = x.reshape(len(x), -1)
    sums, weights, unsure = np.zeros(x.shape), np.zeros(x.shape), np.zeros(x.shape, bool)
    squared_window = (matrix**2).sum(axis=0)
    for start in itertools.product(*map(range, (0, 0, 0), grid.shape, blocks.strides)):
        axes = zip(start, blocks.variances.shape, grid.shape, strict=True)
        at = np.s_[:, grid[np.ix_(*((s + np.arange(b)) % n for s, b, n in axes))].ravel()]
        c = x[at] @ matrix.T
        if pilot is None:
            gain = 1.0 * (c**2 > blocks.threshold**2 * variances)
            margin = abs(abs(c) - blocks.threshold * np.sqrt(variances)).min(axis=1, keepdims=True)
            unsure[at] |= margin < 30 * np.finfo(x.dtype).eps
        else:
            p = pilot.reshape(x.shape)[at] @ matrix.T
            gain = p**2 / (p**2 + variances)
        if blocks.keep_mean:
            gain[:, 0] = 1
        weight = 1 / np.maximum((gain**2).sum(axis=1, keepdims=True), 1)
        np.add.at(sums, at, weight * (gain * c) @ matrix)
        np.add.at(weights, at, weight * squared_window)
    return (sums / weights).reshape(-1, *grid.shape), unsure.reshape(-1, *grid.shape)


def shrink(x, pilot, blocks):
    out = np.full_like(x, np.nan)
    backend_for(x).shrink_blocks(x, pilot, out, blocks)
    return out


def check_shrinkage(rng, shape, dtype, blocks):
    x, guide = rng.normal(size=(2, *shape)).astype(dtype)
    # A sample that only a window's edge covers is divided by that edge.
    edge = np.prod([matrix[0, 0] * len(matrix) ** 0.5 for matrix in blocks.matrices])
    overlaps = all(
        2 * s <= len(m) for s, m in zip(blocks.strides, blocks.matrices, strict=True) if len(m) > 1
    )
    tolerance = 50 * np.finfo(dtype).eps / (1 if overlaps else edge)
    for pilot in (None, guide):
        expected, unsure = shrink_densely(x, pilot, blocks)
        found = shrink(x, pilot, blocks)
        np.testing.assert_allclose(found[~unsure], expected[~unsure], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("shape", "sizes", "strides", "windowed"),
    [
        *[((1, 1, 23, 37), (1, size, size), (1, 1, 1), False) for size in (4, 5, 6, 7, 8)],
        ((2, 1, 41, 50), (1, 6, 6), (1, 2, 2), False),
        ((1, 1, 271, 9), (1, 5, 5), (1, 2, 2), False),
        ((1, 1, 9, 531), (1, 8, 8), (1, 2, 2), True),
        ((1, 19, 21, 38), (4, 4, 4), (2, 2, 2), False),
        ((3, 5, 6, 7), (4, 4, 4), (1, 1, 1), False),
        ((19, 1, 1, 100), (1, 1, 16), (1, 1, 2), True),
        ((2, 1, 1, 4501), (1, 1, 64), (1, 1, 8), True),
        ((1, 1, 1, 3000), (1, 1, 256), (1, 1, 32), True),
        ((1, 1, 1, 300), (1, 1, 512), (1, 1, 64), True),
        ((1, 1, 1, 700), (1, 1, 100), (1, 1, 12), True),
    ],
)
def test_shrinkage_matches_a_dense_loop(kernels, dtype, rng, shape, sizes, strides, windowed):
    check_shrinkage(rng, shape, dtype, sliding_blocks(rng, sizes, strides, windowed))


@st.composite
def block_axes(draw):
    size = draw(st.integers(1, 8))
    return draw(st.integers(1, 11)), size, draw(st.integers(1, size))


@given(
    axes=st.tuples(*[st.just((1, 1, 1)) | block_axes()] * 2, block_axes()),
    rows=st.integers(1, 5),
    kind=st.sampled_from([np.float32, np.float64]),
    windowed=st.booleans(),
    keep_mean=st.booleans(),
)
def test_shrinkage_of_odd_shapes(kernels, axes, rows, kind, windowed, keep_mean):
    rng = np.random.default_rng(0)
    shape, sizes, strides = zip(*axes, strict=True)
    blocks = sliding_blocks(rng, sizes, strides, windowed, keep_mean)
    check_shrinkage(rng, (rows, *shape), kind, blocks)


@pytest.mark.parametrize("shape", [(3, 9001), (1, 301, 403), (1, 33, 40, 51)])
def test_denoising_is_the_same_on_any_number_of_threads(kernels, rng, shape):
    x = rng.normal(size=shape).astype(np.float32)
    results = []
    for workers in (1, 3):
        with pi.configure(workers=workers):
            results.append(denoise_blocks(x, 0.3, 4, 2, False))
    np.testing.assert_array_equal(*results)


def test_denoising_is_two_stages_and_helps(kernels, rng):
    clean = np.kron(rng.normal(size=(1, 3, 3)), np.ones((10, 10)))
    x = clean + 0.2 * rng.normal(size=clean.shape)
    found = denoise_blocks(x, 0.04, 6, 1, False)
    matrices = tuple(analysis_matrix(size, False) for size in (1, 6, 6))
    blocks = SlidingBlocks(matrices, (1, 1, 1), np.full((1, 6, 6), 0.04), 2.5, True)
    pilot, _ = shrink_densely(x[None], None, blocks)
    np.testing.assert_allclose(found, shrink_densely(x[None], pilot, blocks)[0][0], atol=1e-13)
    assert np.std(found - clean) < 0.5 * np.std(x - clean)


@pytest.mark.parametrize("unit", [2.0**-90, 2.0**-50, 2.0**50, 2.0**90])
def test_denoising_ignores_units(kernels, rng, unit):
    x = rng.normal(size=(2, 20, 30)).astype(np.float32)
    scaled = denoise_blocks(x * unit, 0.3 * unit**2, 5, 1, False)
    np.testing.assert_allclose(scaled / unit, denoise_blocks(x, 0.3, 5, 1, False), atol=1e-6)


@pytest.mark.parametrize("variance", [0.0, 1e-60])
@pytest.mark.parametrize("shape", [(0, 9), (2, 1), (2, 50), (2, 1, 9), (2, 9, 1), (1, 3, 20, 2)])
def test_denoising_without_noise_changes_nothing(kernels, dtype, rng, shape, variance):
    x = rng.normal(size=shape).astype(dtype)
    x[1:] = 0
    found = denoise_blocks(x, variance, 16, 2, True)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, x, rtol=0, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("length", [24, 200])
def test_each_variance_stays_at_its_frequency_when_the_block_is_cut(kernels, length):
    low, high = np.cos(2 * np.pi * np.outer([1 / 8, 3 / 8], np.arange(length)))
    variances = np.where(np.arange(64) < 32, 1e-9, 1e3)
    found = denoise_blocks((low + high)[None], variances, 64, 8, True)
    np.testing.assert_allclose(found[0], low, atol=0.02)


def test_shrinkage_leaves_subnormal_arithmetic_on(kernels, rng):
    denoise_blocks(rng.normal(size=(1, 50)), 1.0, 8, 1, False)
    assert (np.array([1e-310]) * 0.5).view(np.int64)[0] > 0


@pytest.mark.parametrize(
    "change",
    [
        {"strides": (1, 0, 1)},
        {"strides": (1, 1, 5)},
        {"variances": np.ones(4)},
        {"matrices": (np.ones((1, 1)), np.eye(4), np.ones((4, 3)))},
    ],
)
def test_shrinkage_checks_its_arguments(kernels, rng, change):
    if kernels.name != "native":
        pytest.skip("only the bindings check")
    blocks = sliding_blocks(rng, (1, 4, 4), (1, 1, 1))._replace(**change)
    with pytest.raises(ValueError, match=r"must|wrong size"):
        shrink(np.ones((1, 1, 8, 8)), None, blocks)
