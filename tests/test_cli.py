import json
import re
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import scipy.io
import scipy.signal
import skimage
import soundfile
import tifffile

import pyinverse as pi
from pyinverse import files
from pyinverse.inference.problem import NOISE_NAMES, PRIOR_NAMES

from cli_runner import run, scratch_folder  # noqa: F401
from oracles import assert_close_normwise

KERNEL = np.array([0.2, 0.5, 0.3])
SIGNALS = pi.AutoregressiveCov([0.9], 0.05).sample(3000, 2, rng=0)
OBSERVED = scipy.signal.convolve(SIGNALS, KERNEL[None], "same") + pi.IsotropicCov(std=0.002).sample(
    3000, 2, 1
)


@pytest.fixture(autouse=True)
def kernel_file(scratch_folder):  # noqa: F811
    np.save("k.npy", KERNEL)


def test_every_format_gives_the_same_signals():
    expected = pi.deconvolve(OBSERVED, KERNEL)
    np.save("y.npy", OBSERVED)
    np.savez("y.npz", other=[1], y=OBSERVED)
    scipy.io.savemat("y.mat", {"data": OBSERVED.T, "rate": 8000})
    np.savetxt("y.tsv", OBSERVED.T, delimiter="\t")
    soundfile.write("y.WAV", OBSERVED.T, 22050, "PCM_24", format="WAV")
    for source, target, read in [
        ("y.npy", "x.npy", np.load),
        ("y.npy", "x.csv", lambda path: np.loadtxt(path, delimiter=",").T),
        ("y.npz:y", "x.npz", lambda path: np.load(path)["x"]),
        ("y.mat", "x.mat", lambda path: scipy.io.loadmat(path)["data"].T),
        ("y.tsv", "x.tsv", lambda path: np.loadtxt(path).T),
        ("y.WAV", "x.flac", lambda path: soundfile.read(path)[0].T),
    ]:
        said = run(f"deconvolve {source} --kernel k.npy -o {target}")
        assert f"method {expected.method}," in said
        assert_close_normwise(read(target), expected.x, 1e-4)
    assert (soundfile.info("x.flac").samplerate, soundfile.info("x.flac").subtype) == (
        22050,
        "PCM_24",
    )


def test_loud_audio_is_never_clipped_silently():
    soundfile.write("y.wav", OBSERVED[0], 8000, "PCM_16")
    np.save("quiet.npy", KERNEL / 10)
    assert "32-bit floats" in run("deconvolve y.wav -k quiet.npy -o x.wav")
    assert soundfile.read("x.wav")[0].max() > 2
    assert "would clip" in run("deconvolve y.wav -k quiet.npy -o x.flac", status=1)
    assert "were clipped" in run("deconvolve y.wav -k quiet.npy -o x.flac --clip")


@pytest.mark.parametrize(
    ("suffix", "dtype"), [("png", np.uint8), ("png", np.uint16), ("tif", np.uint16)]
)
def test_pictures_keep_depth_and_transparency(suffix, dtype, tmp_path):
    sharp, kernel = skimage.data.astronaut()[100:160, 200:270] / 255, np.ones((3, 3)) / 9
    blurred = scipy.signal.convolve(sharp, kernel[..., None], "valid")
    pixels = np.round(np.dstack([blurred, blurred[..., 0]]) * np.iinfo(dtype).max).astype(dtype)
    if suffix == "png":
        (tmp_path / "y.png").write_bytes(imagecodecs.png_encode(pixels))
    else:
        tifffile.imwrite("y.tif", pixels, photometric="rgb", extrasamples=["unassalpha"])
    np.savetxt("k.csv", kernel, delimiter=",")
    run(f"deconvolve y.{suffix} -k k.csv -o x.{suffix} --std s.npy")
    result = imagecodecs.imread(f"x.{suffix}")
    assert result.dtype == dtype
    assert np.array_equal(result[..., 3], pixels[..., 3])
    assert np.std(result[..., :3] / np.iinfo(dtype).max - sharp[1:-1, 1:-1]) < 0.6 * np.std(
        blurred - sharp[1:-1, 1:-1]
    )
    assert np.load("s.npy").shape == blurred.shape


def test_large_batches_go_through_files(monkeypatch):
    monkeypatch.setattr("pyinverse.arrays.mapped.LARGE_ELEMENTS", 3000)
    np.save("y.npy", OBSERVED)
    run("deconvolve y.npy -k k.npy -o x.npy --noise-std 0.002")
    assert_close_normwise(
        np.load("x.npy"),
        pi.deconvolve(OBSERVED, KERNEL, noise=pi.IsotropicCov(std=0.002)).x,
        1e-9,
    )


def test_fit_apply_and_compare(tmp_path):
    X = SIGNALS.reshape(600, 10)
    A = pi.Convolution(KERNEL, 10)
    Y = A(X) + pi.IsotropicCov(std=0.01).sample(12, 600, 2)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    run("fit -y y.npy -x x.npy -k k.npy --model quadratic --no-noise-weight -o m.pyinv")
    run("apply m.pyinv y.npy -o out.npy")
    assert_close_normwise(np.load("out.npy"), pi.Quadratic(A, False).fit(Y, X).predict(Y))
    assert str(pi.compare(A, Y, X, Y, X)) in run(
        "compare -y y.npy -x x.npy -k k.npy --test y.npy x.npy --figure r.png"
    )
    run("fit -x x.npy --model mixture -o p.pyinv")
    run("deconvolve y.npy -k k.npy --prior p.pyinv --mode full -o out.npy")
    assert np.std(np.load("out.npy") - X) < 0.03


def test_demo_info_and_bench(tmp_path):
    assert pi.backend_info().name in run("info")
    assert "Squared error:  23." in run("demo")
    assert imagecodecs.imread("pyinverse-demo.png").std() > 0
    run("bench --batch 3 --shape 20x20 --taps 3x3 --json t.json")
    assert "SciPy rfft" in json.loads((tmp_path / "t.json").read_text())["seconds"]


def test_errors_are_one_line_and_change_nothing(tmp_path):
    np.save("y.npy", OBSERVED)
    soundfile.write("y.wav", OBSERVED[0], 8000)
    soundfile.write("k.wav", KERNEL, 16000)
    (tmp_path / "bad.npy").write_text("no")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for line, message in [
        ("deconvolve y.npy -k k.npy -o ./y.npy", "also an input"),
        ("deconvolve y.npy -k k.npy -o x.bmp", "not of a known format"),
        ("deconvolve none.npy -k k.npy -o x.npy", "no file none.npy"),
        ("deconvolve bad.npy -k k.npy -o x.npy", "Cannot read bad.npy"),
        ("deconvolve y.wav -k k.wav -o x.wav", "16000 Hz"),
        ("deconvolve y.npy -k k.npy -o y.wav", "needs a sample rate"),
        ("apply bad.npy y.npy -o x.npy", "not a pyinverse file"),
    ]:
        said = run(line, status=1)
        assert message in said
        assert said.count("\n") == 1
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_column_of_taps_blurs_vertically():
    picture = skimage.data.camera()[:60, 200:250].astype(np.float32)
    tifffile.imwrite("y.tif", picture)
    np.savetxt("k.csv", KERNEL)
    run("deconvolve y.tif -k k.csv -o x.tif")
    assert_close_normwise(tifffile.imread("x.tif"), pi.deconvolve(picture, KERNEL[:, None]).x, 1e-4)


BLUR = scipy.signal.windows.gaussian(13, 1.5) / scipy.signal.windows.gaussian(13, 1.5).sum()
SPIKES = np.where(np.arange(400) % 57 == 20, 3.0, 0.0)
PEAKS = np.convolve(SPIKES, BLUR, "same") + np.random.default_rng(0).normal(0, 0.01, 400)


@pytest.fixture
def peaks_file():
    np.save("y.npy", PEAKS)
    np.save("blur.npy", BLUR)


def number_after(words, said):
    return float(re.search(rf"{words} ([-+.e\d]*\d)", said)[1])


@pytest.mark.usefixtures("peaks_file")
@pytest.mark.parametrize("name", PRIOR_NAMES)
def test_every_named_prior_gives_a_std_within_bounds(name):
    said = run(f"deconvolve y.npy -k blur.npy -o x.npy --prior {name} --bounds 0 inf --std s.npy")
    expected = pi.deconvolve(PEAKS, BLUR, name, bounds=(0, np.inf))
    assert f"Prior: {name}\n" in said
    assert f"Why: {expected.reason}\n" in said
    assert_close_normwise(np.load("x.npy"), expected.x)
    assert_close_normwise(np.load("s.npy"), expected.std)


@pytest.mark.parametrize("name", NOISE_NAMES)
def test_every_named_noise_is_summed_up(name):
    # Counts of about 400 are all but Gaussian and white, so every kind must find a level near 20.
    rng = np.random.default_rng(0)
    np.save("examples.npy", 400 + pi.AutoregressiveCov([0.9], 10).sample(200, 50, rng))
    clean = 400 + pi.AutoregressiveCov([0.9], 10).sample(14, 600, rng)
    np.save("y.npy", rng.poisson(scipy.signal.convolve(clean, KERNEL[None], "valid")))
    said = run(
        f"deconvolve y.npy -k k.npy -o x.npy --axes 1 --examples examples.npy --noise {name}"
    )
    assert number_after("noise std", said) == pytest.approx(20, rel=0.25)
    words = {"poisson": "counts", "student": "heavy-tailed", "diagonal": "independent"}
    assert f"Noise: {words.get(name, '')}" in said


def test_the_gain_of_counts_is_in_the_files_integers():
    rate = 5 + 200 * scipy.signal.windows.gaussian(64, 12)
    counts = np.random.default_rng(0).poisson(np.outer(rate, rate) / 200)
    tifffile.imwrite("y.tif", (8 * counts).astype(np.uint16))
    np.save("psf.npy", np.outer(BLUR, BLUR))
    said = run("deconvolve y.tif -k psf.npy -o x.npy --noise poisson --prior stationary")
    assert number_after("gain", said) == pytest.approx(8, rel=0.2)


def test_the_summary_covers_every_part(monkeypatch):
    monkeypatch.setattr("pyinverse.arrays.mapped.LARGE_ELEMENTS", 3000)
    np.save("y.npy", OBSERVED * [[1], [100]])
    said = run("deconvolve y.npy -k k.npy -o x.npy --prior stationary")
    assert number_after("noise std", said) == pytest.approx(0.002, rel=0.3)
    assert number_after(r"\d to", said) == pytest.approx(0.2, rel=0.3)


@pytest.mark.usefixtures("peaks_file")
def test_the_baseline_is_saved_beside_its_axis():
    ramp = np.linspace(5, 9, 400)
    newest_first = np.column_stack([np.arange(400), PEAKS + ramp])[::-1]
    np.savetxt("y.csv", newest_first, delimiter=",", header="time,y", comments="")
    run(
        "deconvolve y.csv -k blur.npy -o x.csv --baseline linear --bounds 0 inf "
        "--save-baseline b.csv"
    )
    time, baseline = np.loadtxt("b.csv", delimiter=",", skiprows=1)[::-1].T
    assert np.array_equal(time, np.arange(400))
    assert abs(baseline - ramp).max() < 0.01  # The noise's level.
    assert np.loadtxt("x.csv", delimiter=",", skiprows=1)[:, 1].sum() == pytest.approx(21, rel=0.1)


def test_weights_of_every_layout_leave_out_the_same_samples(monkeypatch):
    weights = np.ones((2, 300))
    weights[:, 100:] = 4
    weights[:, 40:45] = 0
    clean = OBSERVED[:, :300]
    spoiled = np.where(weights > 0, clean, 1000)
    noise = pi.IsotropicCov(std=0.002)
    expected = [pi.deconvolve(y, KERNEL, "stationary", noise, weights=weights[0]).x for y in clean]
    table = np.column_stack([np.arange(300), *spoiled, weights[0]])
    np.savetxt("y.csv", table[::-1], delimiter=",", header="time,a,b,w", comments="")
    np.savetxt("kernels.csv", np.column_stack([KERNEL, 2 * KERNEL]), delimiter=",")
    np.save("y.npy", spoiled)
    np.save("one.npy", weights[0])
    np.save("all.npy", weights)
    np.savetxt("all.csv", weights.T, delimiter=",")
    model = "--prior stationary --noise-std 0.002 --origin center"
    monkeypatch.setattr("pyinverse.arrays.mapped.LARGE_ELEMENTS", 300)
    for name in ("one.npy", "all.npy", "all.csv"):
        run(f"deconvolve y.npy -k k.npy -o x.npy --weights {name} {model}")
        assert_close_normwise(np.load("x.npy"), expected, 1e-6)
    run(
        "deconvolve y.csv --columns a,b -k kernels.csv --kernel-layout columns -o x.npy "
        f"--weights y.csv --weights-columns w {model}"
    )
    expected[1] = pi.deconvolve(clean[1], 2 * KERNEL, "stationary", noise, weights=weights[0]).x
    assert_close_normwise(np.load("x.npy")[::-1].T, expected, 1e-6)


@pytest.mark.usefixtures("peaks_file")
def test_iterations_reach_the_solver():
    said = run("deconvolve y.npy -k blur.npy -o x.npy --prior tv --iterations 3")
    assert "had not settled after 3 iterations" in said


@pytest.mark.usefixtures("peaks_file")
def test_bad_models_and_plots_change_nothing(tmp_path):
    imagecodecs.imwrite("y.png", skimage.data.camera()[:20, :20])
    (tmp_path / "link.png").symlink_to("y.png")
    (tmp_path / "old.png").write_text("an earlier plot")
    np.save("negative.npy", -np.ones(400))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for line, message in [
        ("y.npy -o x.npy --prior sprase", "one of stationary, adaptive"),
        ("y.npy -o x.npy --save-baseline b.npy", "needs --baseline"),
        ("y.npy -o x.npy --baseline linear --save-baseline y.npy", "also an input"),
        ("y.npy -o x.npy --weights k.npy", "one signal, (400,)"),
        ("y.npy -o x.npy --weights negative.npy", "negative.npy holds -1"),
        ("y.npy -o negative.npy --weights negative.npy", "also an input"),
        ("y.npy -o x.npy --weights-columns w", "needs --weights"),
        ("y.npy -o x.npy --plot p.csv", "must end in one of .png"),
        ("y.npy -o x.npy --plot missing/p.png", "does not exist"),
        ("y.png -o x.png --plot link.png", "also an input"),
        ("y.png -o x.png --plot ./x.png", "same name"),
        ("y.npy -o x.wav --prior stationary --plot old.png", "needs a sample rate"),
    ]:
        assert message in run(f"deconvolve {line} -k blur.npy", status=1)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_plot_names_the_signals_and_their_units(tmp_path):
    import matplotlib

    table = np.column_stack([np.arange(400) / 100, *OBSERVED[:, :400]])
    table[50:55, 1] = np.nan
    np.savetxt("y.csv", table, delimiter=",", header="time (s),left $_$,right", comments="")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run("deconvolve y.csv -k k.npy -o x.csv --gaps --prior stationary --plot p.svg")
    drawn = (tmp_path / "p.svg").read_text()
    for words in ("left $_$: input", "right: input", "95% band", "(Hz)", "Prior: stationary"):
        assert words in drawn


def test_many_columns_with_their_own_kernels_are_one_call(rng):
    kernels = rng.uniform(0.5, 0.8, (20, 1)) ** np.arange(12)
    Y = pi.Convolution(kernels, 300, "same", origin=0)(rng.normal(size=(20, 300)).cumsum(axis=1))
    np.savetxt("y.csv", Y.T + 0.1 * rng.normal(size=(300, 20)), delimiter=",")
    np.savetxt("k.csv", kernels.T, delimiter=",")
    run("deconvolve y.csv -k k.csv --kernel-layout columns -o x.npy")
    expected = pi.deconvolve(np.loadtxt("y.csv", delimiter=","), kernels, axes=0).x
    assert_close_normwise(np.load("x.npy"), expected, 1e-9)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".mat"])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_files(rng, suffix, dtype):
    channel = np.array([1, 0.5j, -0.3 + 0.2j])
    symbols = np.exp(0.5j * np.pi * rng.integers(4, size=600))
    y = (np.convolve(symbols, channel)[:600] + rng.normal(0, 0.05, (600, 2)) @ [1, 1j]).astype(
        dtype
    )
    np.save("y.npy", y)
    np.save("k.npy", channel)
    run(f"deconvolve y.npy -k k.npy --origin causal -o x{suffix} --std std.csv")
    expected = pi.deconvolve(y, channel, origin="causal")
    written = files.read(Path(f"x{suffix}"), files.Options(allows_complex=True)).values
    assert written.dtype == dtype
    assert np.array_equal(written, expected.x)
    assert np.allclose(np.loadtxt("std.csv"), expected.std)
    run(f"deconvolve x{suffix} -k k.npy --origin causal --prior stationary -o again.npy")


@pytest.mark.parametrize(
    ("options", "message"),
    [("-o x.csv", "x.csv cannot hold"), ("-o x.npy --plot x.png", "--plot draws only real")],
)
def test_a_complex_result_needs_a_format_for_it(rng, options, message):
    np.save("y.npy", rng.normal(size=100))
    np.save("k.npy", [1, 0.5j])
    assert message in run(f"deconvolve y.npy -k k.npy --origin causal {options}", status=1)
    assert not list(Path().glob("x.*"))
