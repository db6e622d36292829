"""The kernels of the solvers on a periodic grid, against NumPy and SciPy in double precision."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

import pyinverse as pi
from pyinverse.backends import backend_for
from pyinverse.backends.contract import Shifted, spectrum_shape
from pyinverse.backends.fourier import filtered, inverse_transform, mix, transform
from pyinverse.backends.fusion import Formula, Largest, Total
from pyinverse.operators.toeplitz_columns import durbin

from oracles import assert_close_normwise

GRIDS = [
    *[(2,), (6,), (14,), (15,), (22,), (600,), (1536,), (2 * 7**4,), (6000,), (2 * 3**8,)],
    *[(1, 12), (5, 2), (21, 20), (48, 70), (3, 1, 4), (7, 10, 36)],
]


def assert_near(found, expected, dtype):
    assert found.shape == expected.shape
    assert abs(found - expected).max() <= 30 * np.finfo(dtype).eps * abs(expected).max()


def axes_of(grid):
    return tuple(range(-len(grid), 0))


def random_gains(rng, grid, dtype, rows=(), is_complex=True):
    taps = rng.normal(size=rows + grid)
    gains = np.fft.rfftn(taps, axes=axes_of(grid))
    return gains.astype(np.result_type(dtype, 1j)) if is_complex else gains.real.astype(dtype)


def by_numpy(signals, gains, grid):
    spectra = np.fft.rfftn(signals.astype(float), grid, axes_of(grid))
    return np.fft.irfftn(spectra * gains, grid, axes_of(grid))


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_transforms(kernels, rng, dtype, grid):
    signals = rng.normal(size=(19 if len(grid) == 1 else 2, *grid)).astype(dtype)
    spectra = transform(signals)
    assert spectra.real.dtype == dtype
    assert_near(spectra, np.fft.rfftn(signals.astype(float), axes=axes_of(grid)), dtype)
    assert_near(inverse_transform(spectra, grid), signals, dtype)
    power = abs(spectra) ** 2
    lags = np.fft.irfftn(power.astype(float), grid, axes_of(grid))
    assert_near(inverse_transform(power, grid), lags, dtype)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 2), (2, 1), (2, 2)])
@pytest.mark.parametrize("grid", [(70,), (3000,), (20, 42), (5, 6, 18)], ids=str)
def test_mixing_corners_of_views(kernels, rng, dtype, grid, inputs, outputs):
    def corner(whole):
        return whole[(slice(None), *(slice(rng.integers(1, n + 1)) for n in grid))]

    signals = [corner(rng.normal(size=(3, *grid)).astype(dtype)) for _ in range(inputs)]
    gains = [
        random_gains(rng, grid, dtype, rows=(3,) * (number % 2), is_complex=number % 3 == 0)
        for number in range(inputs * outputs)
    ]
    wholes = np.full((outputs, 3, *grid), np.nan, dtype)
    found = [corner(whole) for whole in wholes]
    mix(grid, signals, gains, found)
    for number, out in enumerate(found):
        own = gains[number * inputs :]
        expected = sum(by_numpy(x, g, grid) for x, g in zip(signals, own, strict=False))
        assert np.isfinite(wholes[number]).sum() == out.size
        gap = abs(out - expected[tuple(map(slice, out.shape))]).max()
        assert gap <= 30 * np.finfo(dtype).eps * abs(expected).max()


@pytest.mark.parametrize("shape", [(9000, 300), (700, 4000), (20, 200, 280), (2, 28, 150, 180)])
def test_mixing_beyond_the_cache(rng, shape):
    """There the stages prefetch, and a strip is walked in blocks."""
    grid = shape[1:]
    signals = rng.normal(size=(2, *shape)).astype(np.float32)
    gains = [random_gains(rng, grid, np.float32) for _ in range(2)]
    found = np.empty_like(signals[0])
    mix(grid, list(signals), gains, [found])
    assert_near(found, sum(map(by_numpy, signals, gains, [grid] * 2)), np.float32)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([1, 2, 3, 4, 5, 7, 8]), min_size=1, max_size=5), st.integers(1, 3))
def test_any_smooth_grid_filters_in_place(factors, ndim):
    rng = np.random.default_rng(factors)
    lengths = [int(np.prod(factors[axis::ndim])) for axis in range(ndim)]
    grid = (*lengths[:-1], 2 * lengths[-1])
    signals, gains = rng.normal(size=(2, *grid)), random_gains(rng, grid, np.float64)
    expected = by_numpy(signals, gains, grid)
    assert filtered(signals, gains, out=signals) is signals
    assert_near(signals, expected, np.float64)


@pytest.mark.parametrize("grid", [(500,), (120_000,), (300, 280)], ids=str)
def test_a_row_depends_on_neither_its_batch_nor_the_threads(rng, grid):
    signals = rng.normal(size=(3, *grid)).astype(np.float32)
    signals[1] *= 1e8
    gains = random_gains(rng, grid, np.float32)
    with pi.configure(workers=1):
        alone = filtered(signals[2:], gains)
    with pi.configure(workers=4):
        assert np.array_equal(filtered(signals, gains)[2:], alone)


def test_gains_broadcast_and_signals_may_have_any_strides(backend, rng):
    signals = rng.normal(size=(2, 12, 20))[:, ::-1, ::-2]
    gains = rng.uniform(size=(1, spectrum_shape((12, 10))[1]))
    assert_near(filtered(signals, gains), by_numpy(signals, gains, (12, 10)), np.float64)


def every_operation(a, b, c, keep):
    ratio = np.where(a > b, a / (abs(c) + 1), -np.sqrt(abs(b) + 2))
    ratio *= keep
    bounded = np.clip(a - b, -0.5, c**2)
    logarithm = np.log(np.exp(bounded) + 3) + (a < 0)
    return ratio, logarithm, Total(ratio * a), Total(b), Largest(a - 9), Largest(b)


EVERY_OPERATION = Formula(every_operation)


@pytest.mark.parametrize(
    "shape",
    [(1,), (1003,), (70, 3), (2, 70_001), (3, 17, 300), (2, 3, 4, 64), (3, 2, 3, 4, 20)],
    ids=str,
)
def test_formulas(kernels, rng, dtype, shape):
    a = rng.normal(size=shape).astype(dtype)
    keep = rng.random(shape[-1]) < 0.8
    column = rng.normal(size=(shape[0], *[1] * (len(shape) - 1))).astype(np.float32)
    strided = rng.normal(size=(*shape, 2)).astype(dtype)[..., ::-1, 1]
    shifts = [(Shifted(a, k, s), np.roll(a, -s, k)) for k in range(a.ndim) for s in (1, -1)]
    for b, plain in [(strided, strided), (0.25, np.full(shape, 0.25)), *shifts]:
        found = EVERY_OPERATION(a, b, column, keep)
        expected = every_operation(a.astype(float), plain.astype(float), column.astype(float), keep)
        for own, reference in zip(found[:2], expected[:2], strict=True):
            assert own.dtype == dtype
            assert_near(own, reference, dtype)
        for own, reference in zip(found[2:], expected[2:], strict=True):
            rows = reference.value.reshape(shape[0] if a.ndim > 1 else 1, -1)
            total = rows.max(1) if isinstance(reference, Largest) else rows.sum(1)
            scale = abs(total) if isinstance(reference, Largest) else abs(rows).sum(1)
            assert (abs(own - total) <= 10 * np.finfo(dtype).eps * scale).all()


@pytest.mark.parametrize("seed", range(20))
def test_random_formulas(kernels, dtype, seed):
    """Whole numbers keep them exact, however results are held, swapped and reused."""
    rng = np.random.default_rng(seed)
    operations = [np.add, np.subtract, np.minimum, np.maximum, lambda a, b: a * (b < a)]
    operations += [lambda a, b: abs(a), lambda a, b: np.where(a < 1, b, a)]
    # Recent values are the likeliest to be read.
    picks = [(rng.choice(operations), -rng.geometric(0.5, 2).clip(1, 3)) for _ in range(12)]

    def function(*arguments):
        values = list(arguments)
        for operation, (first, second) in picks:
            values.append(operation(values[first], values[second]))
        return values[-1], values[-3], Total(values[-2]), Total(values[0]), Largest(values[-5])

    arguments = rng.integers(-9, 9, (3, 2, rng.integers(1, 2400))).astype(dtype)
    *expected, summed, first, searched = function(*arguments.copy())
    expected_totals = summed.value.sum(1), first.value.sum(1), searched.value.max(1)
    for out in (None, (arguments[2], arguments[0])):
        found = Formula(function)(*arguments, out=out)
        assert np.array_equal(found[:2], expected)
        assert np.array_equal(found[2:], expected_totals)


def test_a_formula_writes_over_its_arguments_or_into_a_view_of_another_type(kernels, rng):
    a, b = rng.normal(size=(2, 5, 512))
    expected = a + b, a - b
    pairs = np.zeros(a.shape, np.complex64)
    Formula(lambda a, b: (a + b, a - b))(a, b, out=(a, pairs.imag))
    assert np.array_equal(a, expected[0])
    assert np.array_equal(pairs, 1j * expected[1].astype(np.float32))


def test_totals_are_the_same_for_any_threads(backend, rng):
    a = rng.normal(size=(2, 300_000)).astype(np.float32)
    totals = []
    for workers in (1, 3):
        with pi.configure(workers=workers):
            totals.append(Formula(lambda a: Total(a**2))(a))
    assert np.array_equal(*totals)


@pytest.mark.parametrize(
    ("function", "message"),
    [(np.sin, "cannot use sin"), (lambda a: a if a > 0 else -a, "cannot branch")],
)
def test_a_formula_refuses_what_it_cannot_run(function, message):
    with pytest.raises(TypeError, match=message):
        Formula(function)(np.ones(3))


@Formula
def doubled(a):
    return 2 * a


def test_a_formula_pickles_by_name():
    assert pickle.loads(pickle.dumps(doubled)) is doubled


@pytest.mark.parametrize(("rows", "width", "systems"), [(1, 1, 1), (2, 17, 9), (11, 6, 40)])
def test_levinson(kernels, rng, dtype, rows, width, systems):
    columns = np.fft.ifft(rng.uniform(0.5, 2, (3 * width, systems)), axis=0)[:width].copy()
    sides = (rng.normal(size=(rows, width, systems, 2)) @ [1, 1j]).astype(np.result_type(dtype, 1j))
    expected = [
        linalg.solve(linalg.toeplitz(columns[:, s]), sides[..., s].T) for s in range(systems)
    ]
    backend_for(sides).levinson(columns, sides)
    assert_near(sides, np.transpose(expected), dtype)


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (3, 7), (21, 50)])
def test_durbin_on_rows(kernels, rng, rows, width):
    lags = np.fft.irfft(rng.uniform(0.5, 2, (rows, 2 * width)))[:, :width]
    filters, variances = durbin(lags)
    expected = np.array([linalg.inv(linalg.toeplitz(row))[0] for row in lags])
    assert_near(filters / variances[:, -1:], expected, np.float64)


@pytest.mark.parametrize("n", [1, 2, 7, 130])
def test_durbin_solves_right_sides(kernels, rng, n):
    lags = 1 / (1 + np.arange(n)) + (np.arange(n) == 0)
    b = rng.normal(size=(3, n))
    x = b.copy()
    assert backend_for(lags).durbin(lags, np.empty(n), np.empty(n), x) == n
    assert_close_normwise(x, np.linalg.solve(linalg.toeplitz(lags), b.T).T, 1e-13)
