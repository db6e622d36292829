"""`deconvolve` with nothing but the data and the kernel, against the truth of a simulation.

A spoiled recording is judged by what the same call makes of the unspoiled one.
"""

import numpy as np
import pytest
from scipy import signal

import pyinverse as pi

from oracles import assert_close_normwise
from recordings import (
    BLUR,
    PSF,
    ROOM,
    band_limited,
    blurred,
    bursts,
    coverage,
    drifting,
    gaussian,
    observed,
    rms,
    smooth,
    spikes,
    staircase,
)


def error(result, x):
    return rms(result.x - x)


def through(kernel, x):
    """The window that a causal kernel gives, and the signal in it."""
    return signal.fftconvolve(x, kernel, "valid"), x[len(kernel) - 1 :]


# Signals that a smooth prior would erase


@pytest.mark.parametrize("place", [25, 1500, 2975])
def test_a_lone_pulse_keeps_its_height_anywhere(rng, place):
    x = 5 / np.cosh((np.arange(3000) - place).clip(-99, 99) / 2.5)
    result = pi.deconvolve(observed(rng, x, 0.004), BLUR)
    assert result.x[place] == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("turns", [0.13, 0.31, 0.47])
def test_a_tone_of_any_pitch_is_signal_if_the_kernel_passes_it(rng, turns):
    y, x = through(ROOM, np.cos(2 * np.pi * turns * np.arange(12_000)))
    result = pi.deconvolve(y + 0.002 * rng.normal(size=len(y)), ROOM, origin="causal")
    assert error(result, x) < 0.02 * rms(x)


def test_a_band_on_the_kernels_slope_is_kept_or_doubted(rng):
    x = band_limited(rng, 12_000, 0.14, 0.2)
    result = pi.deconvolve(observed(rng, x, 5e-4), BLUR)
    assert error(result, x) < 0.1 or coverage(result, x) > 0.85


def test_white_data_under_one_tap_are_kept_or_doubted(rng):
    """Nothing tells this signal from noise."""
    x = rng.normal(size=8000)
    result = pi.deconvolve(2 * x, [2.0])
    assert error(result, x) < 0.1 or coverage(result, x) > 0.85


@pytest.mark.parametrize("prior", [None, "stationary"])
@pytest.mark.parametrize(("hertz", "n"), [(1000, 3000), (261.6, 30_000)])
def test_a_tone_with_only_the_rounding_of_16_bits(prior, hertz, n):
    kernel = np.array([0.7, 0.2, -0.1])
    y, x = through(kernel, 20_000 * np.cos(2 * np.pi * hertz / 44_100 * np.arange(n)))
    result = pi.deconvolve(y.round().astype(np.int16), kernel, prior, origin="causal")
    assert error(result, x) < 1e-3 * rms(x)


@pytest.mark.parametrize("pole", [0, 0.6])
def test_a_clean_record_under_a_mild_kernel_is_not_smoothed(rng, pole):
    """No band holds only noise, so the data give only an upper limit for it."""
    kernel = 0.85 ** np.arange(90)
    y, x = through(kernel, drifting(rng, 8000, pole=pole))
    assert error(pi.deconvolve(y + 1e-3 * rng.normal(size=len(y)), kernel), x) < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_filtered_noise_beside_tones_is_no_signal(seed):
    rng = np.random.default_rng(seed)
    kernel = signal.lfilter(*signal.butter(4, 0.3), np.eye(1, 80)[0])
    y, x = through(kernel, np.sin(np.outer(np.arange(4000), rng.uniform(0.1, 0.5, 3))).sum(axis=1))
    noise = 0.4 * signal.lfilter(*signal.butter(6, 0.6), rng.normal(size=len(y)))
    assert error(pi.deconvolve(y + noise, kernel, origin="causal"), x) < rms(noise)


def test_the_band_covers_a_white_signal_of_which_little_is_seen(rng):
    X = rng.normal(size=(12, 1500))
    shares = [coverage(pi.deconvolve(observed(rng, x), BLUR), x) for x in X]
    assert min(shares) > 0.85


def test_std_does_not_change_with_the_data_or_the_estimate(rng):
    y = observed(rng, spikes(rng, 800))
    expected = pi.deconvolve(y, BLUR).std
    result = pi.deconvolve(y, BLUR)
    y[:] = result.x[:] = 0
    assert np.array_equal(result.std, expected)


# The ends and the level


@pytest.mark.parametrize("std", [1e-2, 1e-3, 1e-5, 0])
def test_the_ends_of_a_quiet_window_are_not_taken_for_zeros(rng, std):
    """Among so many records, some pass near zero just outside an end."""
    X = drifting(rng, 16, 514)
    Y = signal.fftconvolve(X, BLUR[None], "valid") + std * rng.normal(size=(16, 500))
    for y, x in zip(Y, X[:, 7:-7], strict=True):
        assert error(pi.deconvolve(y, BLUR), x) < rms(y - x)


@pytest.mark.parametrize("std", [0.03, 0])
def test_a_signal_that_was_padded_with_zeros(rng, std):
    x = drifting(rng, 600) + 30
    noise = std * rng.normal(size=600)
    padded = pi.deconvolve(np.convolve(x, BLUR, "same") + noise, BLUR)
    assert error(padded, x) < 1.5 * error(pi.deconvolve(blurred(x) + noise, BLUR), x)


@pytest.mark.parametrize(("slope", "baseline"), [(0, None), (1, "linear")], ids=["offset", "drift"])
def test_what_a_kernel_with_no_dc_cannot_have_passed(rng, slope, baseline):
    t = np.arange(-20, 21) / 3
    wavelet = (1 - t**2) * np.exp(-(t**2) / 2)
    x = band_limited(rng, 5000, 0.03, 0.14)
    y = observed(rng, x, 0.05, wavelet)
    added = y.std() * (0.7 + slope * np.linspace(-0.3, 0.3, len(y)))
    assert error(pi.deconvolve(y + added, wavelet, baseline=baseline), x) < 0.1


@pytest.mark.parametrize("seed", range(8))
def test_an_offset_leaves_no_trend_where_the_noise_is_filtered_too(seed):
    """The fit sees next to no noise, and the wavelet turns a parabola into a constant."""
    rng = np.random.default_rng(seed)
    t = np.arange(-30, 31) / 2.4
    wavelet = (1 - t**2) * np.exp(-(t**2) / 2)
    x = rng.normal(size=1500)
    noise = signal.sosfiltfilt(signal.butter(6, [0.04, 0.5], "band", output="sos"), x[::-1])
    y = np.convolve(x, wavelet, "same") + 0.1 * noise + 3
    assert error(pi.deconvolve(y, wavelet), x) < rms(x)


def test_std_allows_for_a_level_that_could_be_an_offset(rng):
    kernel = np.array([1, -0.98])
    y, x = through(kernel, drifting(rng, 10_000) - 60)
    result = pi.deconvolve(y + 0.03 * rng.normal(size=len(y)), kernel, origin="causal")
    assert abs(np.mean(result.x - x)) < 4 * result.std.mean()


# Noise


def test_hum_where_the_kernel_passes_little(rng):
    x = drifting(rng, 8000)
    y = observed(rng, x)
    hum = 0.5 * np.sin(2 * np.pi * 0.19 * np.arange(8000))
    result = pi.deconvolve(y + hum, BLUR)
    assert error(result, x) < 1.1 * error(pi.deconvolve(y, BLUR), x)
    assert result.noise.std == pytest.approx(np.hypot(rms(hum), 0.03), rel=0.2)


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes(rng, axis):
    x = smooth(rng, 96, 96, width=2)
    y = observed(rng, x, 0.02, PSF)
    stripes = np.expand_dims(0.3 * rng.normal(size=96), axis)
    result = pi.deconvolve(y + stripes, PSF)
    assert error(result, x) < 0.6 * rms(y + stripes - x)
    assert result.noise.stripes[axis] == pytest.approx(stripes.var(), rel=0.5)
    assert result.noise.stripes[1 - axis] == 0


def test_rumble_below_the_kernels_band(rng):
    t = np.arange(-20, 21) / 3
    wavelet = (1 - t**2) * np.exp(-(t**2) / 2)
    x = band_limited(rng, 8000, 0.03, 0.14)
    rumble = 2 * band_limited(rng, 8000, 0, 0.005)
    result = pi.deconvolve(observed(rng, x, 0.05, wavelet) + rumble, wavelet)
    assert error(result, x) < 0.1
    assert coverage(result, x) > 0.85


def test_noise_of_a_known_colour_nearly_as_well_as_if_all_were_known(rng):
    y, x = through(ROOM, drifting(rng, 8000, pole=0.5))
    y += drifting(rng, len(y), pole=0.98)
    prior, noise = (pi.AutoregressiveCov([a], np.sqrt(1 - a * a)) for a in (0.5, 0.98))
    best = pi.deconvolve(y, ROOM, pi.GaussianPrior(0, prior), noise, origin="causal")
    result = pi.deconvolve(y, ROOM, noise=noise, origin="causal")
    assert error(result, x) < 1.15 * error(best, x)
    assert coverage(result, x) > 0.85


@pytest.mark.parametrize("share", [0.8, 0.3])
def test_a_noise_level_that_was_given_too_low(rng, share):
    x = drifting(rng, 4000)
    y = observed(rng, x, 0.03)
    right, low = (pi.deconvolve(y, BLUR, noise=pi.IsotropicCov(std=0.03 * s)) for s in (1, share))
    assert error(low, x) < 1.2 * error(right, x)


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_are_not_magnified_when_the_noise_is_said_to_be_white(rng, axis):
    x = smooth(rng, 120, 120, width=1.5)
    y = observed(rng, x, 0.02, PSF) + 0.03 * np.expand_dims(rng.normal(size=120), axis)
    assert error(pi.deconvolve(y, PSF, "stationary", "isotropic"), x) < rms(y - x)


@pytest.mark.parametrize("period", [60, 400])
@pytest.mark.parametrize("hum", [0, 0.3])
def test_regular_pulses_with_and_without_hum(rng, period, hum):
    time = np.arange(3000)
    x = 2 * np.exp(-(((time % period) - 30) ** 2) / 8)
    clean = observed(rng, x, 0.02)
    result = pi.deconvolve(clean + hum * np.sin(0.75 * time), BLUR)
    assert error(result, x) < 0.7 * rms(clean - x)


@pytest.mark.parametrize("n", [32, 40, 50])
def test_very_short_records_never_fail(rng, n):
    x = np.stack([spikes(rng, n) for _ in range(30)])
    y = observed(rng, x)
    result = pi.deconvolve(y, BLUR, "stationary", groups="each")
    assert error(result, x) < rms(y - x)


def test_the_noise_under_spikes_when_the_kernel_has_no_stop_band(rng):
    y, _ = through(0.8 ** np.arange(30), spikes(rng, 6000) * rng.choice([-1, 1], 6000))
    result = pi.deconvolve(y + 0.1 * rng.normal(size=len(y)), 0.8 ** np.arange(30))
    assert result.noise.std == pytest.approx(0.1, rel=0.2)


def test_regular_pulses_that_start_after_a_silence(rng):
    time = np.arange(6000)
    x = (time > 80) * np.exp(-(((time % 40) - 20) ** 2) / 18)
    y = observed(rng, x, 0.001)
    assert error(pi.deconvolve(y, BLUR), x) < 1.5 * error(pi.deconvolve(y, BLUR, "stationary"), x)


def test_white_noise_is_found_to_be_white(rng):
    noise = pi.deconvolve(observed(rng, drifting(rng, 5000)), BLUR).noise
    assert isinstance(noise, pi.IsotropicCov)
    assert noise.std == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize("noise", ["auto", "poisson"])
def test_the_gain_of_counts(rng, noise):
    x = 400 * np.maximum(smooth(rng, 8000, width=12), 0) ** 2
    y = 2.5 * rng.poisson(blurred(x) / 2.5) + 4 * rng.normal(size=8000)
    result = pi.deconvolve(y, BLUR, "adaptive", noise)
    assert result.noise.gain == pytest.approx(2.5, rel=0.15)
    assert error(result, x) < 0.6 * rms(y - x)
    assert ("counts" in result.reason) == (noise == "auto")


def test_the_read_noise_of_counts_on_a_dim_ground(rng):
    x = 200 * spikes(rng, 6000) + 5
    y = rng.poisson(blurred(x)) + 3 * rng.normal(size=6000)
    noise = pi.deconvolve(y, BLUR, pi.AdaptivePrior(16)).noise
    assert noise.gain == pytest.approx(1, rel=0.15)
    assert noise.read_std == pytest.approx(3, rel=0.15)


def test_counts_with_no_read_noise_on_a_black_ground(rng):
    x = 400 * np.maximum(smooth(rng, 4, 4000, width=(0, 12)), 0) ** 2
    for counts in rng.poisson(blurred(x)):
        noise = pi.deconvolve(counts, BLUR, pi.AdaptivePrior(64)).noise
        assert noise.gain == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("decay", [2, 4, 12])
def test_spikes_under_a_sharp_onset_are_not_taken_for_counts(rng, decay):
    kernel = np.exp(-np.arange(5 * decay) / decay) / decay
    x = rng.exponential(5, 3000) * (rng.random(3000) < 0.01)
    y = signal.lfilter(kernel, 1, x) + 0.02 * rng.normal(size=3000)
    result = pi.deconvolve(y, kernel, origin=0)
    assert not isinstance(result.noise, pi.PoissonNoise)
    known = pi.deconvolve(y, kernel, noise=pi.IsotropicCov(std=0.02), origin=0)
    assert rms(result.x - x) < 1.5 * rms(known.x - x)


@pytest.mark.parametrize("is_counted", [False, True])
def test_counts_are_told_from_spikes_under_a_kernel_for_each_signal(rng, is_counted):
    lags = np.arange(25)
    widths = rng.uniform(4, 5, (4, 1))
    kernels = np.exp(-(((lags - 12) / widths) ** 2) if is_counted else -lags / widths)
    X = 5 + rng.exponential(500, (4, 1524)) * (rng.random((4, 1524)) < 0.02)
    light = signal.fftconvolve(X, kernels, "valid", axes=-1)
    Y = rng.poisson(light) if is_counted else light + rng.normal(size=light.shape)
    result = pi.deconvolve(Y, kernels, pi.AdaptivePrior(16), origin=0, axes=-1)
    assert ("counts" in result.reason) == is_counted


def test_shot_noise_on_narrow_peaks_is_no_outlier(rng):
    for _ in range(3):
        counts = rng.poisson(blurred(200 * spikes(rng, 1000)))
        assert pi.deconvolve(counts, BLUR, pi.AdaptivePrior(16)).diagnostics["outliers"] == 0


@pytest.mark.parametrize("noise", ["auto", "student"])
def test_clicks(rng, noise):
    x = drifting(rng, 4000)
    y = observed(rng, x)
    clicked = y.copy()
    clicked[rng.choice(4000, 25, replace=False)] += rng.choice([-3, -1, 1, 3], 25)
    result = pi.deconvolve(clicked, BLUR, noise=noise)
    assert error(result, x) < 1.1 * error(pi.deconvolve(y, BLUR), x)
    assert result.diagnostics["outliers"] == pytest.approx(25, abs=2)
    assert "outliers" in result.reason


def test_one_faint_click_in_a_long_record(rng):
    """It is too small to sway the fit, so its place is filled without a further solve."""
    y = observed(rng, drifting(rng, 1 << 21))
    clean = pi.deconvolve(y, BLUR)
    y[12345] += 11 * clean.noise.std
    result = pi.deconvolve(y, BLUR)
    assert result.diagnostics["outliers"] == 1
    masked = pi.deconvolve(y, BLUR, mask=np.arange(len(y)) != 12345)
    near = slice(12300, 12400)
    assert abs(result.x - masked.x)[near].max() < 0.1 * clean.noise.std


def test_hot_pixels(rng):
    x = smooth(rng, 64, 64, width=2)
    y = observed(rng, x, kernel=PSF)
    hot = y.copy()
    hot.flat[rng.choice(y.size, 12, replace=False)] += 8
    assert error(pi.deconvolve(hot, PSF), x) < 1.1 * error(pi.deconvolve(y, PSF), x)


def test_hot_pixels_that_read_the_limit_in_pairs_and_on_the_edge(rng):
    x = smooth(rng, 64, 64, width=2)
    y = observed(rng, x, kernel=PSF)
    hot = y.copy()
    hot.flat[rng.choice(y.size, 12, replace=False)] = 8
    hot[[0, 20, 20, 40, 41], [9, 30, 31, 12, 13]] = 8
    assert error(pi.deconvolve(hot, PSF), x) < 1.1 * error(pi.deconvolve(y, PSF), x)


def test_a_few_saturated_peaks_are_restored(rng):
    x = smooth(rng, 4000, width=6)
    y = observed(rng, x, 0.01)
    limit = np.quantile(abs(y), 0.99)
    lost = abs(y) > limit
    clipped = y.clip(-limit, limit)
    assert rms((pi.deconvolve(clipped, BLUR).x - x)[lost]) < 0.5 * rms((clipped - x)[lost])


@pytest.mark.parametrize(
    ("kind", "coefficients"), [("constant", [2]), ("linear", [2, 1]), ("smooth", [2, 1, -1, 0.5])]
)
def test_a_baseline_under_peaks(rng, kind, coefficients):
    x = spikes(rng, 1000)
    baseline = np.polynomial.polynomial.polyval(np.linspace(-1, 1, 1000), coefficients)
    result = pi.deconvolve(observed(rng, x) + baseline, BLUR, baseline=kind)
    assert rms(result.baseline - baseline) < 0.03  # The noise of one sample.
    assert error(result, x) < 0.5 * rms(x)


# Priors

SUITED = {"sparse": spikes, "tv": staircase, "adaptive": bursts}


@pytest.mark.parametrize("name", SUITED)
def test_the_prior_that_suits_is_chosen_and_named(rng, name):
    x = SUITED[name](rng, 2000)
    y = observed(rng, x)
    result = pi.deconvolve(y, BLUR)
    assert result.prior.name == name
    assert f"under {name}." in result.reason
    assert result.reason in str(result)
    assert error(result, x) < 0.7 * error(pi.deconvolve(y, BLUR, "stationary"), x)
    assert coverage(result, x) > 0.85
    assert_close_normwise(pi.deconvolve(y, BLUR, name).x, result.x, 1e-9)
    assert_close_normwise(pi.deconvolve(y, BLUR, result.prior).x, result.x, 1e-9)


def test_the_positive_prior_sharpens_lines_on_a_dark_ground(rng):
    x = blurred(spikes(rng, 2000), np.array([0.25, 0.5, 0.25]))
    y = observed(rng, x)
    result = pi.deconvolve(y, BLUR, "positive")
    assert result.x.min() > -1e-12
    assert error(result, x) < 0.5 * error(pi.deconvolve(y, BLUR, "stationary"), x)


def test_a_gaussian_signal_nearly_as_well_as_if_all_were_known(rng):
    x = drifting(rng, 6000)
    y = observed(rng, x)
    prior = pi.GaussianPrior(0, pi.AutoregressiveCov([0.95], np.sqrt(1 - 0.95**2)))
    result = pi.deconvolve(y, BLUR)
    assert "looks Gaussian" in result.reason
    assert error(result, x) < 1.03 * error(
        pi.deconvolve(y, BLUR, prior, pi.IsotropicCov(std=0.03)), x
    )
    assert 0.9 < coverage(result, x) < 0.99


@pytest.mark.parametrize("shape", [(56, 56), (14, 16, 18)], ids=["2-D", "3-D"])
def test_a_box_gets_its_edges_back(rng, shape):
    x = np.pad(np.ones(np.array(shape) // 2), [(n // 4, n - n // 2 - n // 4) for n in shape])
    kernel = PSF if len(shape) == 2 else np.einsum("i,j,k", *[np.array([0.25, 0.5, 0.25])] * 3)
    y = observed(rng, x, kernel=kernel)
    result = pi.deconvolve(y, kernel)
    assert error(result, x) < 0.7 * error(pi.deconvolve(y, kernel, "stationary"), x)
    assert coverage(result, x) > 0.85


@pytest.mark.parametrize("prior", [None, "stationary", "adaptive", "sparse", "positive"])
def test_bounds_hold_and_help(rng, prior):
    x = spikes(rng, 600)
    y = observed(rng, x)
    high = np.where(np.arange(600) < 300, 6.0, 8.0)
    result = pi.deconvolve(y, BLUR, prior, bounds=(0, high))
    assert np.all((result.x >= 0) & (result.x <= high))
    assert error(result, x) < error(pi.deconvolve(y, BLUR, "stationary"), x)
    assert coverage(result, x) > 0.85


def test_data_far_below_the_lower_bound(rng):
    y = observed(rng, bursts(rng, 1000))
    assert np.allclose(pi.deconvolve(y, BLUR, "positive", bounds=(5, 6)).x, 5, rtol=1e-3)


def test_total_variation_within_bounds(rng):
    x = staircase(rng, 800).clip(-0.5, 0.5)
    y = observed(rng, x)
    result = pi.deconvolve(y, BLUR, "tv", bounds=(-0.5, 0.5))
    assert abs(result.x).max() <= 0.5
    assert error(result, x) < error(pi.deconvolve(y, BLUR, "tv"), x)


def test_total_variation_takes_more_iterations_when_told_to(rng):
    x = staircase(rng, 1500)
    y = observed(rng, x)
    result = pi.deconvolve(y, BLUR, pi.TotalVariation(), iterations=3000, tol=1e-4)
    assert result.converged
    assert error(result, x) < 0.5 * rms(y - x)


# Batches and geometry


def test_unlike_signals_do_as_well_together_as_alone(rng):
    X = np.stack([drifting(rng, 800), spikes(rng, 800), bursts(rng, 800), 100 * drifting(rng, 800)])
    Y = observed(rng, X)
    Y[0, 400] += 5
    together = pi.deconvolve(Y, BLUR)
    for found, y, x in zip(together.x, Y, X, strict=True):
        assert rms(found - x) < 1.05 * error(pi.deconvolve(y, BLUR), x)
        assert rms(found - x) < rms(y - x)


def test_steps_do_not_share_the_prior_of_a_smooth_signal_with_their_spectrum(rng):
    steps = staircase(rng, 2000)
    phases = np.exp(2j * np.pi * rng.random(1001))
    y = observed(rng, np.stack([np.fft.irfft(np.fft.rfft(steps) * phases), steps]))
    assert rms(pi.deconvolve(y, BLUR).x[1] - steps) < 1.05 * error(pi.deconvolve(y[1], BLUR), steps)


def test_the_number_of_workers_does_not_change_a_batch(rng):
    y = observed(rng, drifting(rng, 700, 1600))
    results = []
    for workers in (1, 3):
        with pi.configure(workers=workers):
            results.append(pi.deconvolve(y, BLUR, "stationary").x)
    np.testing.assert_array_equal(*results)


def test_a_tenth_of_a_record_clipped(rng):
    x = smooth(rng, 4000, width=6)
    y = observed(rng, x, 0.01)
    limit = np.quantile(abs(y), 0.9)
    clipped = y.clip(-limit, limit)
    assert error(pi.deconvolve(clipped, BLUR), x) < 0.5 * rms(clipped - x)


def test_a_signal_below_the_noise_is_not_given_the_batchs_strength(rng):
    X = drifting(rng, 60, 400)
    X[17] /= 200
    found = pi.deconvolve(observed(rng, X), BLUR).x
    assert rms(found[17] - X[17]) < 2 * rms(X[17])


@pytest.mark.parametrize("prior", [None, "adaptive"])
def test_a_dead_channel(rng, prior):
    x = bursts(rng, 800)
    y = observed(rng, x)
    result = pi.deconvolve(np.stack([y, 0 * y, 0 * y + 3]), BLUR, prior)
    assert rms(result.x[0] - x) < 1.05 * error(pi.deconvolve(y, BLUR, prior), x)
    assert np.allclose(result.x[1:], [[0], [3]], rtol=1e-6, atol=1e-100)
    assert np.isfinite(result.std).all()


def test_a_product_with_the_identity_changes_nothing(rng):
    A = pi.Convolution(BLUR, 3000, "valid")
    y = A(bursts(rng, 3000)) + 0.03 * rng.normal(size=A.out_shape)
    expected = pi.reconstruct(A, y).x
    for product in (pi.Identity(A.out_shape) @ A, A @ pi.Identity(3000)):
        assert_close_normwise(pi.reconstruct(product, y).x, expected, 1e-6)


@pytest.mark.parametrize(
    ("mode", "boundary"),
    [("full", "zero"), ("valid", "zero"), ("same", "wrap"), ("same", "reflect")],
)
def test_every_mode_lines_up_with_the_signal(rng, mode, boundary):
    x = bursts(rng, 1400)
    A = pi.Convolution([0.5, 1, 0.3, -0.2, 0.1], 1400, mode, boundary)
    result = pi.reconstruct(A, A(x) + 0.03 * rng.normal(size=A.out_shape))
    assert error(result, x) < 0.1 * rms(x)


def test_missing_samples(rng):
    x = bursts(rng, 2400)
    y = observed(rng, x)
    keep = rng.random(2400) > 0.1
    result = pi.deconvolve(np.where(keep, y, np.nan), BLUR, mask=keep)
    assert error(result, x) < 1.25 * error(pi.deconvolve(y, BLUR), x)


# Units


@pytest.mark.parametrize(
    ("dtype", "unit", "gain"),
    [
        ("f8", 1e-70, 1),
        ("f8", 1e60, 1),
        ("f4", 1e-28, 1),
        ("f4", 1e25, 1),
        ("f4", 1, 1e20),
        ("f8", 1, 1e-20),
    ],
)
@pytest.mark.parametrize("make", [drifting, staircase])
def test_the_units_of_the_data_and_of_the_kernel(rng, make, dtype, unit, gain):
    y = observed(rng, make(rng, 700))
    plain = pi.deconvolve(y, BLUR)
    scaled = pi.deconvolve((unit * y).astype(dtype), gain * BLUR)
    assert scaled.x.dtype == scaled.std.dtype == dtype
    assert rms(scaled.x.astype(float) * gain / unit - plain.x) < 0.01 * rms(plain.x)
    assert rms(scaled.std.astype(float) * gain / unit) == pytest.approx(rms(plain.std), rel=0.05)


def test_the_band_allows_for_a_signal_that_goes_on_under_band_limited_noise(rng):
    square = (0.25 * np.arange(-30, 31)) ** 2
    wavelet = (1 - 2 * square) * np.exp(-square)
    band = signal.butter(4, [0.04, 0.48], "bandpass", output="sos")
    shares = []
    for x, white in rng.normal(size=(8, 2, 2000)):
        y = np.convolve(x, wavelet, "same") + 0.25 * signal.sosfiltfilt(band, white)
        shares.append(coverage(pi.deconvolve(y, wavelet), x))
    assert np.median(shares) > 0.9


def test_total_variation_settles_soon_on_bounds_that_mostly_bind(rng):
    """At the light penalty of the differences, the bounds would take over 10,000 iterations."""
    kernel = gaussian(15, 1.5)
    y = rng.poisson(np.convolve(300 * spikes(rng, 900) + 1, kernel, "same"))
    assert pi.deconvolve(y, kernel, "tv", bounds=(0, None)).diagnostics["iterations"] < 4000


@pytest.mark.parametrize("decay", [0.4, 0.8])
@pytest.mark.parametrize("std", [0.01, 0.1, 0.3])
def test_the_band_allows_for_noise_that_no_frequency_shows(rng, decay, std):
    kernel = decay ** np.arange(40)
    x = drifting(rng, 5039, pole=0.9)
    y = np.convolve(x, kernel, "valid") + std * rng.normal(size=5000)
    assert coverage(pi.deconvolve(y, kernel, mode="valid"), x) > 0.88


@pytest.mark.parametrize("level", [0, 3, 30, 3000])
def test_total_variation_settles_near_its_mode(rng, level):
    kernel = gaussian(31, 3)
    x = level + np.repeat(rng.normal(size=30), 100)
    y = (np.convolve(x, kernel, "valid") + 0.02 * rng.normal(size=2970)).astype(np.float32)
    result = pi.deconvolve(y, kernel, "tv", mode="valid")
    model = result.prior, result.noise
    mode = pi.deconvolve(y.astype(float), kernel, *model, mode="valid", tol=1e-6).x
    assert result.converged
    assert rms(result.x - x) < 1.15 * rms(mode - x)


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e160])
def test_units_past_the_range_of_a_fit_are_refused(rng, unit):
    y = observed(rng, drifting(rng, 3000))
    with pytest.raises(ValueError, match=r"Y has values of about .* other units"):
        pi.deconvolve(unit * y, BLUR)
    with pytest.raises(ValueError, match=r"The kernel has values of about .* other units"):
        pi.deconvolve(y, unit * BLUR)


def test_a_tail_that_fades_past_that_range_is_harmless(rng):
    y = np.concatenate([np.full(2000, 1e-200), observed(rng, drifting(rng, 3000))])
    assert_close_normwise(
        pi.deconvolve(y, BLUR).x, pi.deconvolve(y * (abs(y) > 1e-200), BLUR).x, 1e-6
    )
