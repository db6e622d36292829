"""A sliding sum with complex taps, as three real ones."""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array, RowFunction, all_finite, on_host
from ..arrays.chunks import rows_per_chunk
from ..backends.threads import map_blocks

_CACHED_SAMPLES = 1 << 17  # The planes of so many stay in the cache between the passes.


class ComplexSum:
    """Gauss's product: with taps c + id and samples a + ib, all of it follows from c (a + b),
    (d − c) a and (c + d) b. `real_sum` makes the sum that has some real taps."""

    def __init__(self, taps: Array, real_sum: Callable[[Array], RowFunction]) -> None:
        self._of_both = real_sum(taps.real)
        self._of_real = real_sum(taps.imag - taps.real)
        self._of_imaginary = real_sum(taps.imag + taps.real)

    def __call__(self, x: Array, out: Array, members: Array | None) -> bool:
        size = max(math.prod(x.shape[1:]), math.prod(out.shape[1:]))
        step = max(1, _CACHED_SAMPLES // size) if on_host(x) else rows_per_chunk(x, 5 * size)

        def block(start: int) -> bool:
            rows = slice(start, start + step)
            return self._block(x[rows], out[rows], None if members is None else members[rows])

        starts = list(range(0, len(x), step))
        is_shared = on_host(x) and len(starts) > 1
        return all(map_blocks(block, starts) if is_shared else map(block, starts))

    def _block(self, x: Array, out: Array, members: Array | None) -> bool:
        real = x.real.copy()
        imaginary = x.imag.copy()
        shared, own = np.empty((2, *out.shape), real.dtype, like=x)
        try:
            with np.errstate(over="raise", invalid="ignore"):
                if not self._of_both(real + imaginary, shared, members):
                    return False
                if not self._of_imaginary(imaginary, own, members):
                    return False
                np.subtract(shared, own, out=out.real)
                if not self._of_real(real, own, members):
                    return False
                np.add(shared, own, out=out.imag)
        except FloatingPointError:
            return False
        return on_host(out) or all_finite(out)  # A device raises nothing on overflow.
