"""A sliding sum with complex taps, as three real ones."""

import math
from collections.abc import Callable

from ..arrays import Array, RowFunction, new_array, on_host
from ..arrays.chunks import rows_per_chunk
from ..backends.deferred import seems_finite
from ..backends.fusion import Formula, Total
from ..backends.threads import map_blocks

_CACHED_SAMPLES = 1 << 17  # The planes of so many stay in the cache between the passes.


_split = Formula(lambda real, imaginary: (real + imaginary, real, imaginary))


@Formula
def _joined(of_both: Array, of_real: Array, of_imaginary: Array) -> tuple[Array, Array, Total]:
    """The total is NaN if a part has overflowed."""
    real = of_both - of_imaginary
    imaginary = of_both + of_real
    return real, imaginary, Total(0 * real + 0 * imaginary)


class ComplexSum:
    """Gauss's product: with taps c + id and samples a + ib, all of it follows from c (a + b),
    (d − c) a and (c + d) b. `real_sum` makes the sum that has some real taps."""

    def __init__(self, taps: Array, real_sum: Callable[[Array], RowFunction]) -> None:
        real, imaginary = taps.real, taps.imag
        self._sums = list(map(real_sum, (real, imaginary - real, imaginary + real)))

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
        planes = new_array((3, *x.shape), x.real.dtype, x)
        sums = new_array((3, *out.shape), planes.dtype, x)
        _split(x.real, x.imag, out=tuple(planes))
        pairs = zip(self._sums, planes, sums, strict=True)
        if not all(real_sum(plane, total, members) for real_sum, plane, total in pairs):
            return False
        return seems_finite(_joined(*sums, out=(out.real, out.imag))[2])
