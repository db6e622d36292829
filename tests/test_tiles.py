"""Streams, tiles and mapped batches, against the answer for the whole record."""

import pickle
import tracemalloc

import dask.array
import numpy as np
import pytest
import scipy.signal
import skimage
import soundfile

import pyinverse as pi
from pyinverse.arrays import chunks, mapped
from pyinverse.inference.tiles import sample, stream, tiled

from cli_runner import run
from oracles import assert_close_normwise

BELL = np.hanning(13)[1:-1] / 6
ECHO = np.append(1, 0.3 * 0.8 ** np.arange(30))
AR = pi.AutoregressiveCov([0.9])
WHITE = pi.IsotropicCov(std=0.1)
# The distance from the whole record's estimate, as a share of that estimate's error. At this
# share, the error grows by 0.04 dB.
SEAM = 0.1


def observed(rng, signal, kernel, noise=0.1):
    shape = (1,) * (signal.ndim - kernel.ndim) + kernel.shape
    blurred = scipy.signal.convolve(signal, kernel.reshape(shape), "same")
    return blurred + noise * rng.normal(size=signal.shape)


def steps(rng, n):
    return np.repeat(rng.normal(size=n // 50), 50)


def bursts(rng, n):
    return np.sin(np.arange(n) / 3) * np.repeat(rng.random(n // 400) < 0.3, 400)


def streamed(stream, y, cuts, axis=-1):
    parts = [stream.push(block) for block in np.array_split(y, cuts, axis)]
    return np.concatenate([*parts, stream.flush()], axis)


def assert_no_seams(x, whole, truth):
    """Also in the worst stretch along each axis, where a seam would be."""
    squares = (x - whole) ** 2 / np.mean((whole - truth) ** 2)
    assert squares.mean() < SEAM**2
    for axis in range(squares.ndim):
        lines = np.moveaxis(squares, axis, 0).reshape(x.shape[axis], -1).mean(axis=1)
        width = max(1, 256 * len(lines) // squares.size)
        assert np.convolve(lines, np.ones(width) / width, "valid").max() < 0.25


@pytest.fixture
def small_tiles(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tiled, "LARGEST_STORED_SIGNAL", 4000)
    monkeypatch.setattr(tiled, "TILE_SIDE", (2048, 64, 16))
    monkeypatch.setattr(tiled, "_SIDE_TO_MARGIN", 2)
    monkeypatch.setattr(sample, "_SIDE", (2048, 96, 16))
    monkeypatch.setattr(mapped, "LARGE_ELEMENTS", 4000)


def stored(array, name="y.npy"):
    np.save(name, array)
    return np.load(name, mmap_mode="r")


@pytest.mark.parametrize("mode", ["same", "valid"])
def test_a_stream_gives_the_dense_answer(rng, mode):
    y = observed(rng, AR.sample(700, rng=rng), ECHO)
    a = pi.Convolution(ECHO, 730, "valid").to_dense()
    cross = a @ AR.to_dense(730)
    dense = np.linalg.solve(cross @ a.T + WHITE.to_dense(700), y) @ cross
    result = pi.deconvolve(y[:100], ECHO, AR, WHITE, "causal", mode=mode)
    x = streamed(result.stream(hop=64), y, 9)
    assert_close_normwise(x, dense if mode == "valid" else dense[30:], 1e-6)


@pytest.mark.parametrize(("make", "prior"), [(steps, "tv"), (bursts, "adaptive")])
def test_a_stream_of_a_chosen_prior_gives_the_whole_answer(rng, monkeypatch, make, prior):
    monkeypatch.setattr(stream, "_LEAST_HISTORY", (2048,))
    signal = make(rng, 8000)
    y = observed(rng, signal, BELL)
    result = pi.deconvolve(y, BELL)
    assert result.prior.name == prior
    assert_no_seams(streamed(result.stream(hop=1024), y, 7), result.x, signal)


def test_a_stream_leaves_out_clicks(rng):
    signal = AR.sample(6000, rng=rng)
    y = observed(rng, signal, BELL)
    y[500::900] += 30
    result = pi.deconvolve(y, BELL)
    assert result.diagnostics["outliers"] == 7
    assert_no_seams(streamed(result.stream(hop=2048), y, 5), result.x, signal)


def test_a_stream_keeps_its_delay_however_it_is_cut(rng):
    signals = AR.sample(3000, 2, rng) * [[1], [30]]
    y = observed(rng, signals, BELL).T.astype(np.float32)
    result = pi.deconvolve(y, BELL, "stationary", axes=0)
    stream = result.stream(hop=256)
    parts = [stream.push(y[at : at + 1]) for at in range(len(y))]
    assert (np.arange(1, len(y) + 1) - np.cumsum(list(map(len, parts)))).max() == stream.delay
    x = np.concatenate([*parts, stream.flush()])
    assert x.dtype == np.float32
    assert np.array_equal(streamed(stream, y, [0, 1, 1000], 0), x)
    for channel in range(2):
        assert_no_seams(x[:, channel], result.x[:, channel], signals[channel])


def test_a_streams_memory_is_flat(rng):
    block = observed(rng, AR.sample(8192, rng=rng), BELL)
    stream = pi.deconvolve(block, BELL, "stationary").stream(hop=8192)
    sizes = []
    for _ in range(12):
        stream.push(block)
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes[6:]) < 1.01 * sizes[5]


def test_a_saved_result_streams_alike(rng, tmp_path):
    y = observed(rng, steps(rng, 2000), BELL)
    result = pi.deconvolve(y, BELL, bounds=(-1, None))
    pi.save(result, tmp_path / "result")
    for copy in (pi.load(tmp_path / "result"), pickle.loads(pickle.dumps(result))):
        assert_close_normwise(streamed(copy.stream(), y, 2), result.x, 1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "linear"}, "baseline is fitted to the whole"),
        ({"mode": "full"}, "ends of the record"),
        ({"bounds": (np.full(60, -9), None)}, "sample by sample"),
        ({"prior": pi.FullCov(np.eye(60))}, "prior is for signals of one size"),
        ({"noise": pi.DiagonalCov(std=np.ones(60))}, "noise is for observations of one size"),
    ],
)
def test_a_model_that_is_tied_to_its_record_says_so(rng, options, message):
    result = pi.deconvolve(rng.normal(size=60), BELL, **{"prior": AR, "noise": WHITE} | options)
    with pytest.raises(ValueError, match=message):
        result.stream()


def test_a_bad_block_leaves_the_stream_as_it_was(rng):
    y = observed(rng, AR.sample(300, 2, rng) * [[1], [99]], BELL)
    result = pi.deconvolve(y, BELL, "stationary")
    stream = result.stream(hop=64)
    with pytest.raises(ValueError, match="each of 2 signals, but here there are 3"):
        stream.push(np.ones((3, 5000)))
    first = stream.push(y[:, :200])
    with pytest.raises(ValueError, match=r"block\[0, 1\] is nan"):
        stream.push([[0, np.nan], [0, 0]])
    with pytest.raises(ValueError, match="must match the earlier blocks"):
        stream.push(y[0])
    x = np.concatenate([first, stream.push(y[:, 200:]), stream.flush()], axis=1)
    assert np.array_equal(x, streamed(stream, y, 1))
    with pytest.raises(ValueError, match="Only a result of deconvolve"):
        pi.reconstruct(np.eye(2), [1, 2], WHITE, WHITE).stream()


@pytest.mark.usefixtures("small_tiles")
class TestTiles:
    @pytest.mark.parametrize("mode", ["same", "valid"])
    def test_under_a_known_model_they_give_the_whole_answer(self, rng, mode):
        y = observed(rng, AR.sample(7000, 2, rng), ECHO).T
        y[1000:1010] = np.nan
        arguments = ECHO, AR, WHITE, "causal", 0
        whole = pi.deconvolve(y, *arguments, mode=mode, mask=~np.isnan(y))
        out = np.lib.format.open_memmap("x.npy", "w+", float, whole.x.shape)
        result = pi.deconvolve(stored(y), *arguments, mode=mode, mask=~np.isnan(y), out=out)
        assert result.diagnostics["tiles"] == 3
        assert result.x is out
        assert_close_normwise(out, whole.x, 1e-6)
        assert result.std.mean() == pytest.approx(whole.std.mean(), rel=0.01)
        lazy = dask.array.from_array(y, (900, 1))
        x = pi.deconvolve(lazy, *arguments, mode=mode, mask=~np.isnan(lazy)).x
        assert np.array_equal(x.compute(), out)

    def test_the_default_is_fitted_once_and_has_no_seams(self, rng):
        signal = steps(rng, 12_000)
        y = observed(rng, signal, BELL)
        result = pi.deconvolve(stored(y), BELL)
        assert (result.prior.name, result.diagnostics["tiles"]) == ("tv", 6)
        assert mapped.is_mapped(result.x)
        assert_no_seams(result.x, streamed(result.stream(hop=len(y)), y, 1), signal)
        assert np.std(result.x - signal) < 1.05 * np.std(pi.deconvolve(y, BELL).x - signal)

    def test_a_picture_has_no_seams(self, rng):
        scene = skimage.data.camera()[60:460, 150:270] / 255
        kernel = np.outer(BELL[::2], BELL[1::2])[:5]
        y = observed(rng, scene, kernel, 0.01)[4:-4, 4:-4].astype(np.float32)
        result = pi.deconvolve(dask.array.from_array(y, 50), kernel, "adaptive", origin=2)
        assert result.diagnostics["tiles"] > 1
        whole = streamed(result.stream(hop=len(y)), y, 1, 0)
        assert_no_seams(result.x.compute(), whole, scene[4:-4, 4:-4])

    def test_the_fit_finds_a_lone_event_and_bridges_a_gap_wider_than_a_tile(self, rng):
        signal = np.zeros(80_000)
        signal[33_000:34_000] = 5 * AR.sample(1000, rng=rng)
        y = observed(rng, signal, BELL)
        whole = pi.deconvolve(y, BELL, "stationary").x
        for mask in (None, abs(np.arange(len(y)) - 10_000) > 5000):
            x = pi.deconvolve(stored(y), BELL, "stationary", mask=mask).x
            assert np.std(x - signal) < 1.1 * np.std(whole - signal)

    @pytest.mark.parametrize("wrap", [stored, dask.array.from_array])
    def test_a_nan_is_named(self, rng, wrap):
        y = rng.normal(size=(9000, 2))
        y[7000, 1] = np.nan
        with pytest.raises(ValueError, match=r"Y\[7000, 1\] is nan"):
            pi.deconvolve(wrap(y), BELL, axes=0)

    def test_memory_does_not_grow_with_the_record(self, rng, monkeypatch):
        monkeypatch.setattr(tiled, "TILE_SIDE", (1 << 16,))
        monkeypatch.setattr(sample, "_SIDE", (1 << 13,))
        y = stored(rng.normal(size=1 << 21))
        peaks = []
        for length in (len(y) // 8, len(y)):
            tracemalloc.start()
            pi.deconvolve(y[:length], BELL, "stationary")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert peaks[1] < peaks[0] + y.nbytes / 20

    def test_a_mapped_batch_gives_the_answer_of_one_in_memory(self, rng, monkeypatch):
        monkeypatch.setattr(chunks, "CHUNK_BYTES", 8 * 2000)
        Y = observed(rng, steps(rng, 6000).reshape(6, -1), BELL)
        whole = pi.deconvolve(Y, BELL, "tv")
        result = pi.deconvolve(stored(Y), BELL, "tv")
        assert mapped.is_mapped(result.x)
        assert np.array_equal(result.x, whole.x)
        assert np.array_equal(result.std, whole.std)

    def test_a_mapped_batch_with_gaps_and_baselines_goes_in_sections(self, rng):
        Y = observed(rng, AR.sample(1100, 5, rng), BELL) + np.linspace(0, 9, 1100)
        options = {"mask": rng.random(Y.shape) > 0.001, "baseline": "linear"}
        options["mask"][range(5), range(5)] = False
        whole = pi.deconvolve(Y, BELL, AR, WHITE, **options)
        result = pi.deconvolve(stored(Y), BELL, AR, WHITE, **options)
        for name in ("x", "baseline", "std"):
            assert_close_normwise(getattr(result, name), getattr(whole, name), 1e-9)

    def test_changes_to_a_private_mapping_survive(self, rng):
        stored(rng.normal(size=9000))
        y = np.load("y.npy", mmap_mode="c")
        y[:] = 0
        assert not pi.deconvolve(y, BELL, AR, WHITE).x.any()

    def test_the_command_line_uses_them(self, rng):
        y = observed(rng, AR.sample(9000, 2, rng), BELL).T.astype(np.float32) / 20
        soundfile.write("y.wav", y, 8000, "FLOAT")
        np.save("k.npy", BELL)
        said = run("deconvolve y.wav -k k.npy -o x.wav --prior stationary")
        assert "4 tiles" in said
        expected = pi.deconvolve(stored(y.astype(float)), BELL, "stationary", axes=0).x
        assert_close_normwise(soundfile.read("x.wav")[0], expected, 1e-6)


@pytest.mark.parametrize("prior", [None, "stationary"])
def test_a_dask_batch_stays_lazy(rng, prior):
    Y = observed(rng, AR.sample(500, 6, rng), BELL).T
    result = pi.deconvolve(dask.array.from_array(Y, (200, 2)), BELL, prior, axes=0)
    whole = pi.deconvolve(Y, BELL, prior, axes=0)
    for lazy, expected in ((result.x, whole.x), (result.std, whole.std)):
        assert isinstance(lazy, dask.array.Array)
        assert_close_normwise(lazy.compute(), expected, 1e-6)
