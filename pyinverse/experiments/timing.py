"""Wall-clock timing, and other libraries' convolutions in their fastest form."""

import importlib.util
import math
import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal

from ..arrays import Array, Shape
from ..backends import backend_info
from ..operators import Convolution

Contender = Callable[[], Any]

_TURNS = 3
_TURN_SECONDS = 0.08
_TURN_SAMPLES = 15
_IDLE_SECONDS = 0.01
_MOST_WAITS = 30
_ENOUGH_SECONDS = 2.0  # A contender that has run this long takes no more turns.


def median_seconds(call: Contender) -> float:
    return statistics.median(alternated_seconds({"": call})[""])


def alternated_seconds(contenders: Mapping[str, Contender]) -> dict[str, list[float]]:
    """Samples of the time of each one's call.

    They take turns, so that a slow spell of the machine or of its allocator falls on all alike.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(_TURNS):
        for name, call in contenders.items():
            if sum(samples[name]) < _ENOUGH_SECONDS:
                samples[name] += _turn(call)
    return samples


def _wait_for_idle_threads() -> None:
    """A library's threads spin for a while after its last call."""
    for _ in range(_MOST_WAITS):
        before = time.process_time()
        time.sleep(_IDLE_SECONDS)
        if time.process_time() - before < _IDLE_SECONDS / 10:
            return


def _turn(call: Contender) -> list[float]:
    _wait_for_idle_threads()
    first = timeit.timeit(call, number=1)
    if first > _ENOUGH_SECONDS:
        return [first]
    if first < _TURN_SECONDS:  # The first call found the caches cold.
        first = timeit.timeit(call, number=1)
    calls = math.ceil(1e-3 / first)
    samples: list[float] = []
    while calls * sum(samples) < _TURN_SECONDS and len(samples) < _TURN_SAMPLES:
        samples.append(timeit.timeit(call, number=calls) / calls)
    return samples


def convolution_peers(x: Array, kernel: Array, mode: Any = "full") -> dict[str, Contender]:
    """Convolutions of the batch `x`, "full" or "valid", by each installed peer worth trying."""
    A = Convolution(kernel, x.shape[1:], mode)
    axes, workers = tuple(range(1, x.ndim)), backend_info().workers
    ends = np.maximum(A.in_shape, A.out_shape).tolist()
    padded = [scipy.fft.next_fast_len(n, real=True) for n in ends]
    crop = (slice(None), *(slice(end - m, end) for end, m in zip(ends, A.out_shape, strict=True)))
    spectrum = scipy.fft.rfftn(kernel, padded)

    def by_rfft() -> Array:
        product = scipy.fft.rfftn(x, padded, axes, workers=workers)
        product *= spectrum
        return scipy.fft.irfftn(product, padded, axes, overwrite_x=True, workers=workers)[crop]

    def by_overlap_add() -> Any:
        with scipy.fft.set_workers(workers):
            return scipy.signal.oaconvolve(x, kernel[None], mode, axes)

    peers: dict[str, Contender] = {"SciPy rfft": by_rfft, "SciPy oaconvolve": by_overlap_add}
    if x.ndim == 2 and len(x) == 1 and x.size * kernel.size < 1e9:
        peers["numpy.convolve"] = lambda: np.convolve(x[0], kernel, mode)[None]
    if math.prod(A.shape) < 4e6:
        dense = A.to_dense().T.astype(x.dtype, order="C")
        peers["dense product"] = lambda: (x.reshape(len(x), -1) @ dense).reshape(-1, *A.out_shape)
    if importlib.util.find_spec("torch"):
        import torch

        torch.set_num_threads(workers)
        signals, gains = torch.from_numpy(x), torch.from_numpy(spectrum)
        peers["torch fft"] = lambda: torch.fft.irfftn(
            torch.fft.rfftn(signals, padded, axes).mul_(gains), padded, axes
        )[crop]
        if x.size * kernel.size < 3e8:  # Its float64 path unfolds the input, once for each tap.
            # A group for each signal is torch's fast path; a batch of one channel is not.
            taps = torch.from_numpy(np.repeat(np.flip(kernel)[None, None], len(x), axis=0))
            slide = getattr(torch.nn.functional, f"conv{kernel.ndim}d")
            padding = tuple(k - 1 if mode == "full" else 0 for k in kernel.shape)
            peers["torch conv"] = lambda: slide(signals[None], taps, None, 1, padding, 1, len(x))[0]
    if importlib.util.find_spec("ducc0"):
        peers["ducc0"] = _by_ducc(x, kernel, A.out_shape)
    return peers


def _by_ducc(x: Array, kernel: Array, out_shape: Shape) -> Contender:
    """Its input is padded beforehand, and its output has warm pages. Neither is counted."""
    fft = importlib.import_module("ducc0").fft
    ends = np.maximum(x.shape[1:], out_shape).tolist()
    sizes = [fft.good_size(end, True) for end in ends]
    padded = np.pad(
        x, [(0, 0), *((0, size - n) for size, n in zip(sizes, x.shape[1:], strict=True))]
    )
    taps = np.pad(kernel, [(0, size - k) for size, k in zip(sizes, kernel.shape, strict=True)])
    crop = (slice(None), *(slice(end - m, end) for end, m in zip(ends, out_shape, strict=True)))
    axes, threads = tuple(range(1, x.ndim)), backend_info().workers
    out = padded.copy()
    if kernel.ndim == 1:
        return lambda: fft.convolve_axis(padded, out, 1, taps, threads)[crop]
    spectrum = fft.r2c(taps)
    product = fft.r2c(padded, axes)

    def convolve() -> Any:
        np.multiply(fft.r2c(padded, axes, out=product, nthreads=threads), spectrum, out=product)
        options = {"forward": False, "inorm": 2, "allow_overwriting_input": True}
        return fft.c2r(product, axes, sizes[-1], out=out, nthreads=threads, **options)[crop]

    return convolve


def copy_floor(x: Array, out_elements: int) -> Contender:
    """Moves as many bytes as reading `x` and writing its result do, on all workers.

    It writes to pages that are already there, so its time does not depend on the allocator.
    """
    from concurrent.futures import ThreadPoolExecutor

    source = np.resize(x, (x.size + out_elements) // 2)
    target = source.copy()
    workers = backend_info().workers if source.nbytes > 1 << 22 else 1
    pool = ThreadPoolExecutor(workers)
    own, *others = zip(*(np.array_split(part, workers) for part in (target, source)), strict=True)

    def copy() -> None:
        helpers = [pool.submit(np.copyto, *pair) for pair in others]
        np.copyto(*own)
        for helper in helpers:
            helper.result()

    return copy
