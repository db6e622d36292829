"""Notices a matrix that acts on flattened images, which a prior would take for long lines."""

import math

import numpy as np

from ..arrays import Array
from ..operators import Operator
from ..operators.base import ForeignOperator, Product, Scaled, Sum, Transpose
from ..operators.simple import Matrix

_SHORTEST_SIDE = 8
# How far the correlation between lines must stand above that half a line away: this much, and so
# many standard errors of a white signal's.
_LEAST_PEAK = 0.1
_PEAK_ERRORS = 5


def has_open_shape(A: Operator) -> bool:
    """Whether it takes flat vectors only because nobody said what else they are."""
    if isinstance(A, Product):
        return has_open_shape(A.inner)
    if isinstance(A, Sum):
        return has_open_shape(A.left) and has_open_shape(A.right)
    if isinstance(A, Scaled | Transpose):
        return len(A.in_shape) == 1 and has_open_shape(A.original)
    return isinstance(A, Matrix | ForeignOperator) and len(A.in_shape) == 1


def image_width(line: Array) -> int | None:
    """The length of the lines of the image that `line` seems to be, if it seems to be one."""
    n = len(line)
    centred = line - line.mean()
    centred /= abs(centred).max() or 1
    spectrum = np.fft.fft(centred)
    correlation = np.fft.ifft(abs(spectrum) ** 2).real
    correlation /= correlation[0] or 1
    widths = [w for w in range(_SHORTEST_SIDE, n // _SHORTEST_SIDE + 1) if n % w == 0]
    peaks = {w: correlation[w] - correlation[w // 2] for w in widths}
    least = max(_LEAST_PEAK, _PEAK_ERRORS * math.sqrt(2 / n))
    found = [w for w, peak in peaks.items() if peak > least]
    return max(found, key=lambda w: correlation[w], default=None)


def require_line(back_projection: Array, is_image: bool) -> None:
    """`is_image` says that the prior expects images, whatever the data show."""
    n = len(back_projection)
    width = image_width(back_projection.astype(complex))
    if width is None and not is_image:
        return
    shape = "(height, width)" if width is None else (n // width, width)
    raise ValueError(
        f"A takes flat vectors of {n} samples, which seem to be images, and the prior must know "
        f"which samples are neighbours. Pass as_operator(A, shape={shape}) if they are, and "
        f"otherwise as_operator(A, shape={n})."
    )
