"""The excerpts of a long record that its one fit is made on."""

from collections.abc import Callable
from itertools import product

import numpy as np

from ...arrays import Array, Shape
from ...arrays.checks import NotFiniteError
from .spans import cut

# The side of an excerpt in 1-D, 2-D and 3-D, and how many kernels long it is at least.
_SIDE = (1 << 16, 256, 64)
_SIDE_TO_KERNEL = (8, 4, 3)
_EXCERPTS = 16
_MOST_SAMPLES = 1 << 21  # Of all excerpts, as long as that leaves two.
# Steps of these irrational shares of each axis fall in with no period of the record.
_STEPS = np.array([5**0.5 / 2 - 0.5, 2**0.5 - 1, 3**0.5 - 1])


def excerpt_shape(kernel_shape: Shape, shape: Shape, has_weights: bool) -> Shape:
    """Excerpts with different weights cannot share a fit, so then there is one large one."""
    ndim = len(shape)
    side = _SIDE[ndim - 1] * (round(_EXCERPTS ** (1 / ndim) - 0.1) if has_weights else 1)
    sides = np.maximum(side, _SIDE_TO_KERNEL[ndim - 1] * np.array(kernel_shape))
    return tuple(np.minimum(sides, shape).tolist())


def require_finite_tile(y: Array, weights: Array | None, place: Callable[[Shape], str]) -> None:
    """`place` names one of its samples."""
    bad = ~np.isfinite(y) if weights is None else ~np.isfinite(y) & (weights > 0)
    if bad.any():
        index = tuple(np.argwhere(bad)[0].tolist())
        raise NotFiniteError(
            f"Y must be finite, but {place(index)} is {y[index]}. Replace each NaN or "
            "infinity, or describe missing samples with mask=."
        )


def liveliest(y: Array, weights: Array | None, size: Shape) -> Array:
    """The score of the liveliest excerpt of `size` in a tile, followed by where it starts."""
    cells = product(*(cut(length, side, 0) for length, side in zip(y.shape, size, strict=True)))
    found = []
    for spans in cells:
        region = tuple(span.read for span in spans)
        score = _liveliness(y[region], None if weights is None else weights[region])
        found.append((score, *(span.start for span in spans)))
    return np.array(max(found))


def _liveliness(y: Array, weights: Array | None) -> float:
    """The variance, times the share of the samples that were observed."""
    kept = y if weights is None else y[weights > 0]
    if not kept.size:
        return -np.inf
    peak = float(abs(kept).max()) or 1.0  # Squares of the data may leave float32's range.
    return float((kept / peak).var()) * peak**2 * kept.size / y.size


def excerpt_places(
    scores: Array, shape: Shape, size: Shape, has_weights: bool
) -> list[tuple[int, Shape]]:
    """Each one's signal and start, from (signals, tiles, ...) of what `liveliest` gave.

    They are spread over the record, after the liveliest. Without that one, a fit could miss the
    only event in a long silence.
    """
    last = np.subtract(shape, size)
    row, tile = np.unravel_index(np.argmax(scores[..., 0]), scores.shape[:2])
    places = [(int(row), tuple(np.minimum(scores[row, tile, 1:].astype(int), last).tolist()))]
    count = 1 if has_weights else int(np.clip(_MOST_SAMPLES // np.prod(size), 2, _EXCERPTS))
    for number in range(1, count):
        shares = number * _STEPS[: len(shape)] % 1
        places.append((number % len(scores), tuple((shares * last).astype(int).tolist())))
    return list(dict.fromkeys(places))
