import os
import tracemalloc

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

import pyinverse as pi

from oracles import PAD_MODES, assert_close, assert_close_normwise, convolve, run_python


@pytest.fixture(params=["direct", "fft"])
def method(request):
    return request.param


def assert_as_exact_as(method, found, expected):
    """For sums that do not cancel, where only an FFT has any error beyond an entry's own."""
    (assert_close_normwise if method == "fft" else assert_close)(found, expected)


@pytest.mark.parametrize(
    ("x", "h", "mode", "boundary", "expected"),
    [
        ([0, 0, 1, 0, 0], [1, 2, 3, 4], "same", "zero", [0, 1, 2, 3, 4]),
        ([1, 2, 3], [1, 2, 3, 4, 5], "same", "zero", [10, 16, 22]),
        ([1, 2, 3], [1, 2, 3, 4, 5], "same", "wrap", [32, 32, 26]),
        (np.uint8([200, 200, 200]), np.uint8([1, 1]), "full", "zero", [200, 400, 400, 200]),
    ],
)
def test_known_answers(kernels, method, x, h, mode, boundary, expected):
    assert_as_exact_as(
        method, pi.Convolution(h, len(x), mode, boundary, method=method)(x), expected
    )


def test_valid_needs_a_short_kernel():
    with pytest.raises(ValueError, match="no longer than the signal"):
        pi.Convolution([1, 2, 3, 4, 5], 3, "valid")


def test_adjoint_is_not_a_flipped_kernel(kernels, method):
    A = pi.Convolution([1, 2, 3], 4, "same", "reflect", method=method)
    assert_as_exact_as(method, A.adjoint([1, 0, 0, 0]), [5, 1, 0, 0])


def test_float64_kernel_does_not_promote(backend):
    assert pi.Convolution(np.ones(3), 8)(np.ones(8, np.float32)).dtype == np.float32


def test_the_imaginary_part_is_kept():
    assert np.allclose(pi.Convolution([1, 1j], 2)([1, 2]), [1, 2 + 1j, 2j])
    assert np.allclose(pi.Convolution([1, 1], 2)([1, 1j]), [1, 1 + 1j, 1j])


def test_loud_signals_do_not_leak(kernels, method, rng):
    x = (rng.normal(size=(34, 300)) * np.tile([[1e8], [1]], (17, 1))).astype(np.float32)
    h = rng.normal(size=100)
    for row, expected in zip(pi.Convolution(h, 300, method=method)(x), convolve(x, h), strict=True):
        assert_close_normwise(row, expected)


def test_a_direct_sum_keeps_a_quiet_tail(kernels, dtype, rng):
    x, h = np.geomspace(1, 1e-20, 500, dtype=dtype), rng.random(9)
    assert_close(pi.Convolution(h, 500, method="direct")(x), convolve(x, h))


@given(st.data())
def test_random_shapes(kernels, dtype, data):
    ndim = data.draw(st.integers(1, 3))
    longest, most_taps = [(3000, 200), (90, 12), (24, 5)][ndim - 1]
    shape = data.draw(st.tuples(*[st.integers(1, longest)] * ndim))
    taps = data.draw(st.tuples(*[st.integers(1, most_taps)] * ndim))
    origin = tuple(data.draw(st.integers(0, k - 1)) for k in taps)
    fits = all(np.less_equal(taps, shape))
    mode = data.draw(st.sampled_from(["full", "same", "valid"][: 2 + fits]))
    boundary = data.draw(st.sampled_from(list(PAD_MODES)))
    method = data.draw(st.sampled_from(["direct", "fft"]))
    units = data.draw(st.sampled_from([1e-8, 1, 1e8]))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))

    h, x = rng.random(taps), (units * rng.random((2, *shape))).astype(dtype)
    A = pi.Convolution(h, shape, mode, boundary, origin, method=method)
    expected = convolve(x, h, mode, boundary, origin)
    assert_as_exact_as(method, A(x), expected)
    y = rng.random(expected.shape).astype(dtype)
    assert_close(np.vdot(x.astype(float), A.adjoint(y)).astype(dtype), np.vdot(expected, y))


@pytest.mark.parametrize(
    ("shape", "taps"),
    [((300_007,), (3,)), ((200_003,), (1024,)), ((70_000,), (50_000,)), ((400, 700), (27, 27)),
     ((300, 900), (5, 5)), ((70, 80, 90), (3, 3, 3)), ((70, 80, 90), (9, 8, 7)),
     ((300_000,), (300_000,)), ((500, 500), (300, 300)),
     ((40, 50, 60), (30, 31, 32)), ((190, 1, 200), (180, 1, 150))],
)  # fmt: skip
def test_signals_of_many_tiles(kernels, dtype, rng, shape, taps):
    x, h = rng.normal(size=shape).astype(dtype), rng.normal(size=taps)
    A = pi.Convolution(h, shape, "same")
    result = A(x)
    assert_close_normwise(result, scipy.signal.fftconvolve(x.astype(float), h, "same"))
    with pi.configure(workers=3):
        threaded = A(x)
    assert np.array_equal(threaded, result)


@pytest.mark.parametrize("boundary", ["wrap", "reflect", "mirror", "nearest"])
def test_boundaries_are_those_of_ndimage(rng, boundary):
    x, h = rng.normal(size=(20, 17)), rng.normal(size=(5, 7))
    expected = scipy.ndimage.convolve(x, h, mode=boundary)
    assert_close_normwise(pi.Convolution(h, x.shape, "same", boundary)(x), expected)


@pytest.mark.parametrize(("batch", "bank"), [((5,), (5,)), ((4, 1), (3,)), ((), (2, 3))])
def test_a_kernel_for_each_signal(kernels, method, rng, batch, bank):
    x, h = rng.normal(size=(*batch, 50)), rng.normal(size=(*bank, 9))
    A = pi.Diagonal(np.full(50, 2)) @ pi.Convolution(h, 50, "same", "mirror", method=method)
    expected = np.vectorize(
        lambda x, h: 2 * convolve(x, h, "same", "mirror"), signature="(n),(k)->(n)"
    )(x, h)
    assert_close_normwise(A(x), expected)
    assert_close_normwise(A.adjoint(x), np.einsum("...mn,...m->...n", A.to_dense(), x))
    assert_close_normwise(np.einsum("...mn,...n->...m", A.to_dense(), x), expected)


def test_a_sum_of_banks(backend, rng):
    x, first, second = rng.random((2, 3, 20)), rng.random((2, 1, 5)), rng.random((3, 5))
    A = pi.Convolution(first, 20, method="direct") + 2 * pi.Convolution(second, 20, method="direct")
    expected = np.vectorize(np.convolve, signature="(n),(k)->(m)")(x, first + 2 * second)
    assert_close(A(x), expected)
    assert_close(np.vdot(A.adjoint(expected), x), np.vdot(expected, expected))


def test_more_kernels_than_spectra_are_kept(backend, rng):
    x, h = rng.normal(size=(2, 4000, 500))
    assert_close_normwise(pi.Convolution(h, 500)(x), scipy.signal.fftconvolve(x, h, axes=1))


def test_any_layout(backend, rng, tmp_path):
    x, h = rng.normal(size=(4, 6, 40)), rng.normal(size=7)
    A, expected = pi.Convolution(h, 40, "same"), convolve(x, h, "same")
    np.save(tmp_path / "x.npy", x)
    unaligned = np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for layout in [np.asfortranarray(x), x.astype(">f8"), x[::-1].copy()[::-1], unaligned, mapped]:
        assert_close_normwise(A(layout), expected)
    strided = np.zeros((4, 6, 80))[..., ::2]
    assert A(x, out=strided) is strided
    assert_close_normwise(strided, expected)
    assert_close_normwise(A(x, out=x), expected)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_temporaries_do_not_grow_with_the_batch(backend, layout):
    x = layout(np.ones((10_000, 4096), np.float32))
    A = pi.Convolution(np.ones(255), 4096, "same", "reflect")
    out = A.adjoint(x)
    tracemalloc.start()
    A.adjoint(x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


def test_offsets_past_32_bits(backend, tmp_path):
    # Both arrays map one small file over and over, so they take little memory.
    code = f"""
        import ctypes, mmap, numpy as np, pyinverse as pi
        libc, length, block = ctypes.CDLL(None), 4096, 1 << 24
        libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]

        def repeating(name):
            area = np.frombuffer(mmap.mmap(-1, 513 * block), np.float32)
            with open(name, "w+b") as file:
                file.truncate(block)
                for start in range(0, 512 * block, block):
                    fixed_shared = 0x11
                    libc.mmap(area.ctypes.data + start, block, 3, fixed_shared, file.fileno(), 0)
            return area.reshape(-1, length)

        x, out = repeating("x"), repeating("out")
        x[:1024] = x[-1024:] = np.arange(length)
        pi.configure("{backend.name}")
        pi.Convolution([1, 2], length, "same")(x, out=out)
        print(x.size > 2**31, out[-1, -1], np.array_equal(out[0], out[-1]))
    """
    if not hasattr(os, "sched_getaffinity"):
        pytest.skip("needs Linux")
    assert run_python(code, cwd=tmp_path) == "True 12283.0 True"


@pytest.mark.parametrize(("shape", "taps"), [((10,), (30,)), ((4, 3), (3, 2))])
def test_many_short_signals(backend, dtype, rng, shape, taps):
    x, h = rng.normal(size=(300, *shape)).astype(dtype), rng.normal(size=taps)
    A = pi.Convolution(h, shape, "same", "reflect")
    assert_close_normwise(A(x), convolve(x, h, "same", "reflect"))
    assert_close_normwise(A.adjoint(x).reshape(300, -1), x.reshape(300, -1) @ A.to_dense())
    x[200] = np.nan
    with pytest.raises(ValueError, match=r"x\[200, 0"):
        A(x)
