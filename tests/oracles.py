"""Answers that share no code with the library."""

import subprocess
import sys
import textwrap

import numpy as np

PAD_MODES = {
    "zero": "constant",
    "wrap": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
}


def convolve(x, kernel, mode="full", boundary="zero", origin=None):
    """The defining sum, over the last kernel.ndim axes of x."""
    lengths, shape = np.array(kernel.shape), np.array(x.shape[-kernel.ndim :])
    origin = (lengths - 1) // 2 if origin is None else np.array(origin)
    first, size = {
        "full": (0 * lengths, shape + lengths - 1),
        "same": (origin, shape),
        "valid": (lengths - 1, shape - lengths + 1),
    }[mode]
    widths = [(0, 0)] * (x.ndim - kernel.ndim) + [(k - 1, k - 1) for k in lengths]
    padded = np.pad(x.astype(np.float64), widths, PAD_MODES[boundary])
    total = 0
    for tap in np.ndindex(kernel.shape):
        start = first + lengths - 1 - tap
        total = total + kernel[tap] * padded[(..., *map(slice, start, start + size))]
    return total


def convolution_matrix(kernel, shape, *args, **options):
    n = int(np.prod(shape))
    units = np.eye(n).reshape(n, *np.atleast_1d(shape))
    return convolve(units, np.asarray(kernel), *args, **options).reshape(n, -1).T


def assert_close(actual, expected, tolerance=None, terms=None):
    """Each entry is within `tolerance` of its own size; by default, 100 rounding errors.

    An entry that is a sum can cancel. `terms` then gives the sum of its terms' absolute values,
    which takes the place of its size, up to the size of the largest entry.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = 100 * np.finfo(actual.dtype).eps if tolerance is None else tolerance
    size = np.abs(expected)
    size = size if terms is None else np.minimum(terms, size.max(initial=0))
    wrong = ~(np.abs(actual - expected) <= tolerance * size)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} entries are off by more than {tolerance:.1e} of their size."
        f"\nFound:    {actual[wrong][:5]}\nExpected: {expected[wrong][:5]}"
    )


def assert_close_normwise(actual, expected, tolerance=None):
    """Each entry is within `tolerance` of the largest one.

    Only for FFTs, solvers and fits, which spread the error of large entries over small ones.
    """
    assert_close(actual, expected, tolerance, terms=np.inf)


def run_python(code, **options):
    """What `code` prints in a fresh interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return (done.stdout + done.stderr).strip()
