import numpy as np
import pytest
import scipy.fft
import scipy.signal

import pyinverse as pi

LINES = [(10000, 200, 60), (2300, 500, 500), (64, 16384, 31), (64, 16384, 255), (1, 2**22, 1024)]


@pytest.mark.parametrize("case", LINES, ids=lambda case: "-".join(map(str, case)))
def test_complex_convolution(race, case, dtype, rng):
    batch, length, taps = case
    kind = np.promote_types(dtype, np.complex64)
    x = rng.standard_normal((batch, 2 * length), dtype).view(kind)
    kernel = rng.standard_normal((1, 2 * taps), dtype).view(kind)
    A = pi.Convolution(kernel[0], length)

    def threaded(convolve):
        with scipy.fft.set_workers(pi.backend_info().workers):
            return convolve(x, kernel, axes=1)

    peers = {
        "oaconvolve": lambda: threaded(scipy.signal.oaconvolve),
        "fftconvolve": lambda: threaded(scipy.signal.fftconvolve),
    }
    race(lambda: A(x), peers, 2)
