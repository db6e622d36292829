"""The excerpts of a long record that its one fit is made on."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, Shape, to_host
from ...arrays.checks import NotFiniteError

# The side of an excerpt in 1-D, 2-D and 3-D, and how many kernels long it is at least.
_SIDE = (1 << 16, 256, 64)
_SIDE_TO_KERNEL = (8, 4, 3)
_EXCERPTS = 16
_MOST_SAMPLES = 1 << 21  # Of all excerpts, as long as that leaves two.
_GOLDEN = 0.6180339887  # Steps of this share of a record fall in with no period of it.


def excerpt_shape(kernel_shape: Shape, shape: Shape, has_weights: bool) -> Shape:
    """Excerpts with different weights cannot share a fit, so then there is one large one."""
    ndim = len(shape)
    side = _SIDE[ndim - 1] * (round(_EXCERPTS ** (1 / ndim) - 0.1) if has_weights else 1)
    sides = np.maximum(side, _SIDE_TO_KERNEL[ndim - 1] * np.array(kernel_shape))
    return tuple(np.minimum(sides, shape).tolist())


def liveliness(y: Array, weights: Array | None, place: Callable[[Shape], str]) -> float:
    """The variance of a cell of the record, times the share of it that was observed.

    `place` names one of its samples in an error.
    """
    seen = y if weights is None else np.where(weights > 0, to_host(y), 0)
    if not np.isfinite(seen).all():
        index = tuple(np.argwhere(~np.isfinite(to_host(seen)))[0].tolist())
        raise NotFiniteError(
            f"Y must be finite, but {place(index)} is {seen[index]}. Replace each NaN or "
            "infinity, or describe missing samples with mask=."
        )
    kept = seen if weights is None else seen[weights > 0]
    if not kept.size:
        return -np.inf
    peak = float(abs(kept).max()) or 1.0  # Squares of the data may leave float32's range.
    return float((kept / peak).var()) * peak**2 * kept.size / y.size


def chosen_cells(scores: Array, size: Shape, has_weights: bool) -> list[int]:
    """Flat indices of cells that are spread over the record, after that of the liveliest.

    Without that one, a fit could miss the only event in a long silence.
    """
    liveliest = int(np.argmax(scores))
    if has_weights:
        return [liveliest]
    count = int(np.clip(_MOST_SAMPLES // np.prod(size), 2, _EXCERPTS))
    spread = (np.arange(1, count) * _GOLDEN % 1 * scores.size).astype(int)
    return list(dict.fromkeys([liveliest, *spread.tolist()]))
