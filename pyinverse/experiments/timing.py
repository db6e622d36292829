"""Wall-clock timing, and other libraries' convolutions in their fastest form."""

import importlib.util
import math
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal

from ..arrays import Array
from ..backends import backend_info
from ..operators import Convolution

Contender = Callable[[], Any]


def schedule(call: Contender, seconds: float = 0.3) -> tuple[int, int]:
    """Warms `call` up, and returns how many rounds of how many calls fill `seconds`."""
    time.sleep(0.15)  # The last library's threads are still spinning.
    once = timeit.timeit(call, number=1)
    if once < 1:
        once = min(once, timeit.timeit(call, number=1))
    calls = math.ceil(1e-3 / once)
    return max(3 if once < 1 else 1, min(50, int(seconds / (calls * once)))), calls


def median_seconds(call: Contender) -> float:
    rounds, calls = schedule(call)
    return statistics.median(timeit.repeat(call, repeat=rounds, number=calls)) / calls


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
    return peers


def copy_floor(x: Array, out_elements: int) -> Contender:
    """Reads `x` and writes a new array of the output's size, on all workers."""
    from concurrent.futures import ThreadPoolExecutor

    workers = backend_info().workers
    pool = ThreadPoolExecutor(workers)
    source = np.resize(x, out_elements)

    def copy() -> Array:
        out = np.empty_like(source)
        list(pool.map(np.copyto, np.array_split(out, workers), np.array_split(source, workers)))
        return out

    return copy if source.nbytes > 1 << 22 else source.copy
