"""What the overview and the noise's picture show, against closed forms."""

import io

import numpy as np
import pytest

import pyinverse as pi
from pyinverse import plot

from oracles import assert_close

WHITE = pi.IsotropicCov(std=0.1)
RNG = np.random.default_rng(0)


def result_of(x, noise=WHITE, std=0.5, **more):
    std = None if std is None else np.full(np.shape(x), std)
    return pi.Result(np.asarray(x), noise, "made up", std_source=std, **more)


def panels_of(figure):
    return {panel.get_label(): panel for panel in figure.axes}


def curves_of(panel):
    return {line.get_label(): line.get_data() for line in panel.lines}


def autoregressive_decibels(frequency):
    return -20 * np.log10(abs(1 - 0.9 * np.exp(2j * np.pi * frequency)))


def test_a_curve_has_its_input_baseline_and_band():
    x, y, baseline = RNG.normal(size=(3, 100))
    hidden = np.ma.masked_array(y, np.arange(100) == 7)
    panels = panels_of(plot.overview(result_of(x, baseline=baseline), hidden, step=0.5, unit="s"))
    top = curves_of(panels["0 input"])
    assert np.array_equal(top["input"][1], hidden.filled(np.nan), equal_nan=True)
    assert np.array_equal(top["baseline"][1], baseline)
    assert np.array_equal(curves_of(panels["0 estimate"])["estimate"], [np.arange(100) / 2, x])
    outline = panels["0 estimate"].collections[0].get_paths()[0].vertices
    assert_close(
        abs(outline[:, 1] - x[(2 * outline[:, 0]).astype(int)]), np.full(len(outline), 0.98)
    )
    assert curves_of(panels["0 spectra"])["noise"][0].max() == 1  # Half the rate, in Hz.


def test_a_long_curve_keeps_its_clicks():
    y = np.zeros(200_001)
    y[[77_777, -1]] = 5, -3
    panels = panels_of(plot.overview(result_of(y), y))
    drawn = curves_of(panels["0 input"])["input"][1]
    assert len(drawn) <= 4000
    assert (drawn.min(), drawn.max()) == (-3, 5)
    places, near = curves_of(panels["0 detail"])["estimate"]
    assert places[near.argmax()] == 77_777


def test_the_spectra_of_pure_noise_agree():
    noise = pi.AutoregressiveCov([0.9])
    y = noise.sample(100_000, rng=0)
    curves = curves_of(panels_of(plot.overview(result_of(y, noise), y))["0 spectra"])
    assert_close(curves["noise"][1], autoregressive_decibels(curves["noise"][0]), 1e-9)
    # Each point averages 78 segments, which leaves it 0.5 dB of scatter.
    errors = curves["input"][1] - autoregressive_decibels(curves["input"][0])
    assert abs(errors.mean()) < 0.2
    assert errors.std() < 0.7


def test_stripes_raise_the_spectrum_across_them():
    noise = pi.SpectralCov([0], [1], 2, stripes=[9, 0])  # Each column has its own level.
    y = RNG.normal(size=(20, 30))
    curves = curves_of(panels_of(plot.overview(result_of(y, noise), y))["0 spectra"])
    assert abs(curves["noise along x"][1] - 10).max() < 1e-9
    assert abs(curves["noise along y"][1]).max() < 1e-9


def test_hum_is_drawn_at_its_frequency():
    line = [0, 0.09995, 0.1, 0.10005], [1, 1, 1e4, 1]
    noise = pi.SpectralCov(*line, resolution=40_000)
    frequency, power = plot.noise(noise).axes[0].lines[0].get_data()
    assert frequency[power.argmax()] == pytest.approx(0.1, abs=1e-5)
    assert power.max() == pytest.approx(40, abs=0.1)


@pytest.mark.parametrize(
    ("noise", "variance"),
    [
        (pi.PoissonNoise(gain=2, std=3), 9),
        (pi.StudentNoise(scale=2, dof=4), 8),
        (pi.StudentNoise(scale=[1, 2], dof=4), 8),
        (pi.StudentNoise(scale=2, dof=1), 4),  # With no variance, the squared scale stands in.
        (pi.GaussianNoise(pi.IsotropicCov(std=3), np.arange(8)), 9),
        (pi.GroupedCov([pi.SpectralCov([0], [5]), WHITE], [1, 0]), 5),
        (pi.DiagonalCov(var=[1, 3] * 4), 2),
        (pi.FullCov(np.diag([1.0, 3] * 4)), 2),
    ],
)
def test_white_noise_of_every_kind_is_drawn_at_its_variance(noise, variance):
    y = RNG.normal(size=(8, 2))
    panels = panels_of(plot.overview(result_of(y, noise), y, axes=0, rows=[1]))
    assert np.array_equal(curves_of(panels["0 input"])["input"][1], y[:, 1])
    assert abs(curves_of(panels["0 spectra"])["noise"][1] - 10 * np.log10(variance)).max() < 1e-9
    assert plot.noise(noise).axes


def test_the_noise_of_images_needs_no_shape():
    drawn = plot.noise(pi.SpectralCov([0], [100], 2)).axes[0].images[0].get_array()
    assert abs(drawn - 20).max() < 1e-9


def test_a_volume_is_shown_by_the_slice_that_holds_something():
    x = np.zeros((5, 6, 7))
    x[3, 2, 4] = 1
    y = RNG.normal(size=(7, 8, 9))  # A full convolution, with a margin of one.
    figure = plot.overview(result_of(x), y)
    panels = panels_of(figure)
    assert np.array_equal(panels["0 estimate"].images[0].get_array(), x[3])
    assert np.array_equal(panels["0 input"].images[0].get_array(), y[4])
    assert_close(np.asarray(panels["0 band"].images[0].get_array()), np.full((6, 7), 0.98))
    assert np.array_equal(curves_of(panels["0 detail"])["estimate"][1], x[3, 2])
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize("shape", [(1,), (2,), (1, 9), (3, 1, 4)])
def test_blank_point_estimates_of_few_samples_are_drawn(shape):
    zeros = np.zeros(shape)
    figure = plot.overview(result_of(zeros, pi.IsotropicCov(std=0), std=None), zeros)
    assert any("no band" in panel.get_title() for panel in figure.axes)
    figure.savefig(io.BytesIO(), dpi=30)


def test_errors_name_the_argument():
    y = np.ones((3, 8))
    with pytest.raises(ValueError, match="rows must"):
        plot.overview(result_of(y), y, axes=1, rows=[3])
    with pytest.raises(ValueError, match="observed must"):
        plot.overview(result_of(y), y[:2], axes=1)
    with pytest.raises(ValueError, match="axes must"):
        plot.overview(result_of(y[None, None]), y[None, None])
    with pytest.raises(ValueError, match="no level"):
        plot.noise(pi.StudentNoise())
