"""The rows of gpu.py's table. Each peer is prepared apart, and checked where answers compare."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.fft import next_fast_len

import pyinverse as pi
from pyinverse import linalg
from pyinverse.experiments import datasets

import scenes


@dataclass
class Case:
    ours: Callable
    peers: dict[str, Callable]  # Each returns the call to time.
    moved_bytes: int = 0  # Of input and output, where a copy is the floor.


def normals(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def agreeing(call, expected, tolerance):
    import cupy

    found = cupy.asarray(call()).reshape(expected.shape)
    assert abs(found - expected).max() <= tolerance * abs(expected).max()
    return call


def convolution(batch, shape, taps):
    import cupy
    from cupyx.scipy import fft

    x, kernel = cupy.asarray(normals(batch, *shape)), cupy.asarray(normals(*taps))
    A = pi.Convolution(kernel, shape)
    result = A(x)
    grid = [next_fast_len(n, real=True) for n in A.out_shape]
    axes = tuple(range(1, x.ndim))
    crop = (slice(None), *map(slice, A.out_shape))
    gains = fft.rfftn(kernel, grid)

    def by_cupy():
        product = fft.rfftn(x, grid, axes)
        product *= gains
        return fft.irfftn(product, grid, axes, overwrite_x=True)[crop]

    def with_torch():
        import torch

        signals, spectrum = torch.from_dlpack(x), torch.from_dlpack(gains)

        def by_torch():
            product = torch.fft.rfftn(signals, grid, axes).mul_(spectrum)
            return torch.fft.irfftn(product, grid, axes)[crop]

        return agreeing(by_torch, result, 1e-4)

    peers = {"CuPy": partial(agreeing, by_cupy, result, 1e-4), "torch": with_torch}
    return Case(partial(A, x), peers, x.nbytes + result.nbytes)


def cholesky(count, n):
    import cupy

    root, b = cupy.asarray(normals(count, n, n)), cupy.asarray(normals(count, n, 1))
    a = root @ root.swapaxes(1, 2) / n + cupy.asarray(np.eye(n, dtype="f"))

    def ours():
        return linalg.cholesky(a).solve(b[..., 0])

    def with_torch():
        import torch

        matrices, sides = torch.from_dlpack(a), torch.from_dlpack(b)
        return agreeing(
            lambda: torch.cholesky_solve(sides, torch.linalg.cholesky(matrices)), ours(), 1e-3
        )

    peers = {
        "CuPy": lambda: agreeing(lambda: cupy.linalg.solve(a, b), ours(), 1e-3),
        "torch": with_torch,
    }
    return Case(ours, peers, a.nbytes + 2 * b.nbytes)


def against_the_host(call, *arrays, tolerance=None):
    """The peer is the same call on this machine's CPUs."""
    import cupy

    ours, theirs = partial(call, *map(cupy.asarray, arrays)), partial(call, *arrays)
    return Case(ours, {"CPU": lambda: agreeing(theirs, ours(), tolerance) if tolerance else theirs})


def banded(n, bands, signals):
    ab = normals(bands, n).clip(-1, 1)
    ab[0] = 2 * bands
    return against_the_host(
        lambda ab, b: linalg.cholesky_banded(ab).solve(b), ab, normals(signals, n), tolerance=1e-4
    )


def mala(width, steps, count):
    import cupy

    from chains import jax_chain, random_network

    pairs = datasets.timeseries(count, 0)
    noise = datasets.timeseries_noise()
    network = random_network(width)
    Y, start = pairs.Y.astype("f"), np.zeros((count, 10), "f")

    def with_jax():
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")  # Otherwise it is TF32.
        compiled = jax_chain(network, pairs.A, Y, 0.008, "simpson", steps)
        inputs = (jax.random.key(0), *map(jax.device_put, (start, noise.var.astype("f"))))
        return lambda: jax.block_until_ready(compiled(*inputs))

    options = {"warmup": 0, "start": cupy.asarray(start), "step_size": 0.008}
    ours = partial(pi.mala, pairs.A, cupy.asarray(Y), network, noise, steps, 1, **options)
    return Case(ours, {"JAX": with_jax})


def deconvolution(scene, *sizes, **options):
    _, y, kernel = scene(np.random.default_rng(0), *sizes)
    return against_the_host(lambda y: pi.deconvolve(y, kernel, **options).x, y, tolerance=0.05)


def picture(side, prior=None):
    return deconvolution(scenes.photograph, side, prior=prior, origin="center")


def recordings(rng, *shape):
    return *scenes.recording(rng, shape, np.float32), scenes.DECAY


def on_time_series(count, call):
    pairs = datasets.timeseries(count, 0)
    return against_the_host(partial(call, pairs.A), pairs.Y.astype("f"), pairs.X.astype("f"))


def training(X):
    return pi.DAE.fit(X, max_steps=2000)


def estimator(A, Y, X):
    return pi.LMMSE(A).fit(Y, X)


def agem(count):
    prior = training(datasets.timeseries(count, 1).X)
    return on_time_series(count, lambda A, Y, X: pi.agem(A, Y, prior))


def sizes(*lengths):
    return " × ".join(map(str, lengths))


# By name: what makes the case, and its target.
CASES = {
    f"convolve {sizes(batch, *shape)}, {sizes(*taps)} taps": (
        partial(convolution, batch, shape, taps),
        "1×" if len(shape) == 3 else "4×",
    )
    for batch, shape, taps in [
        (200_000, (200,), (60,)),
        (46_010, (500,), (500,)),
        (4096, (16384,), (31,)),
        (4096, (16384,), (255,)),
        (512, (131072,), (4096,)),
        (1, (2**26,), (1024,)),
        (16, (2048, 2048), (21, 21)),
        (16, (2048, 2048), (41, 41)),
        (1, (256, 256, 256), (15, 15, 15)),
    ]
} | {
    "cholesky and solve, 1000000 × 10²": (partial(cholesky, 1_000_000, 10), "3×"),
    "cholesky and solve, 200000 × 32²": (partial(cholesky, 200_000, 32), "3×"),
    "banded 256 × 65536, 32 bands": (partial(banded, 65536, 32, 256), "1× of 16 cores"),
    "mala, width 64, 4000 chains": (partial(mala, 64, 1000, 4000), "4×"),
    "mala, width 2000, 4000 chains": (partial(mala, 2000, 50, 4000), "1×"),
    "mala, width 500, 25 chains": (partial(mala, 500, 1000, 25), "1×"),
    "deconvolve 2048², stationary": (partial(picture, 2048, "stationary"), "20 ms"),
    "deconvolve 2048², default": (partial(picture, 2048), "60 ms"),
    "deconvolve 2048², tv": (partial(picture, 2048, "tv"), ""),
    "deconvolve 256², default": (partial(picture, 256), ""),
    "deconvolve 64 × 256 × 256 counts, default": (
        partial(deconvolution, scenes.stack_of_counts, bounds=(0, None)),
        "",
    ),
    "deconvolve 256 × 65536, default": (partial(deconvolution, recordings, 256, 65536), ""),
    "DAE.fit, 2000 steps": (partial(on_time_series, 4000, lambda A, Y, X: training(X)), ""),
    "LMMSE.fit, 200000 pairs": (partial(on_time_series, 200_000, estimator), ""),
    "agem, 4000 signals": (partial(agem, 4000), ""),
}
