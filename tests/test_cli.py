import json

import imagecodecs
import numpy as np
import pytest
import scipy.io
import scipy.signal
import skimage
import soundfile
import tifffile

import pyinverse as pi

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
    expected = pi.deconvolve(OBSERVED, KERNEL).x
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
        assert "method toeplitz" in run(f"deconvolve {source} --kernel k.npy -o {target}")
        assert_close_normwise(read(target), expected, 1e-4)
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


def test_large_batches_go_in_parts(monkeypatch):
    monkeypatch.setattr("pyinverse.cli.deconvolve._PART_ELEMENTS", 3000)
    np.save("y.npy", OBSERVED)
    run("deconvolve y.npy -k k.npy -o x.npy --noise-std 0.002")
    assert_close_normwise(
        np.load("x.npy"),
        [pi.deconvolve(y, KERNEL, noise=pi.IsotropicCov(std=0.002)).x for y in OBSERVED],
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
