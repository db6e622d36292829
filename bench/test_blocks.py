"""The two stages of `shrink_blocks`, against the same sums as matrix products in NumPy."""

import functools
import time

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pyinverse as pi
from pyinverse.priors.blocks import analysis_matrix, denoise_blocks


def denoise_by_products(x, variance, block, stride, windowed):
    """For one signal whose lengths are multiples of the stride."""
    axes = tuple(range(x.ndim))
    matrix = functools.reduce(np.kron, [analysis_matrix(block, windowed)] * x.ndim).astype(x.dtype)
    squared_window = (matrix**2).sum(axis=0)

    def analyse(signal):
        blocks = sliding_window_view(np.pad(signal, (0, block - 1), "wrap"), (block,) * x.ndim)
        return blocks[(slice(None, None, stride),) * x.ndim].reshape(-1, len(matrix)) @ matrix.T

    def overlap_add(samples):
        total = np.zeros_like(x)
        for offset, values in zip(np.ndindex((block,) * x.ndim), samples, strict=True):
            part = total[tuple(slice(i % stride, None, stride) for i in offset)]
            part += np.roll(values.reshape(part.shape), [i // stride for i in offset], axes)
        return total

    def synthesise(coefficients, gains):
        gains[:, 0] = 1
        weights = 1 / np.maximum((gains**2).sum(axis=1), 1)
        sums = overlap_add(matrix.T @ (coefficients * gains).T * weights)
        return sums / overlap_add(np.outer(squared_window, weights))

    coefficients = analyse(x)
    kept = coefficients**2 > 2.5**2 * variance
    powers = analyse(synthesise(coefficients, kept.astype(x.dtype))) ** 2
    return synthesise(coefficients, powers / (powers + variance))


def agree_on_average(ours, theirs):
    """Rounding can put a coefficient on either side of the threshold, which moves a few samples."""
    assert np.abs(ours - theirs).mean() < 100 * np.finfo(ours.dtype).eps


@pytest.mark.parametrize(
    ("shape", "block", "stride"),
    [
        pytest.param((2**20,), 64, 8, id="1M-64-8"),
        pytest.param((2048, 2048), 6, 1, id="2048x2048-6-1"),
        pytest.param((2048, 2048), 6, 2, id="2048x2048-6-2"),
        pytest.param((64, 256, 256), 4, 2, id="64x256x256-4-2"),
    ],
)
def test_shrink_blocks(race, note, rng, shape, block, stride):
    x = rng.standard_normal(shape, np.float32)
    settings = (0.5, block, stride, len(shape) == 1)
    peers = {"NumPy": lambda: denoise_by_products(x, *settings)}
    race(lambda: denoise_blocks(x[None], *settings)[0], peers, 10, check=agree_on_average)
    with pi.configure(workers=1):
        start = time.thread_time()
        denoise_blocks(x[None], *settings)
        milliseconds = 1e3 * (time.thread_time() - start)
    note(f"{shape}, block {block}, stride {stride}: {milliseconds:.0f} ms of CPU on one worker")
