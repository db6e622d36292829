"""Which tap of a kernel is at lag 0, where the kernel's own shape settles that."""

import numpy as np

from ..arrays import Array, Shape
from .kept import kept_by_kernel

# A mismatch is the energy of the difference from a mirror image, over the kernel's own energy.
_SYMMETRIC = 0.03  # The mismatch that noise in a measured kernel may cause.
_ROUGHLY_SYMMETRIC = 0.5
_FAR_BETTER = 0.1  # The ratio of two mismatches that tells two mirrors half a tap apart.
_SHARP_PEAK = 0.85  # The most that a neighbour reaches, as a share of the peak.
_SIGNIFICANT = 0.02  # Of the peak.
_EARLY = 0.3  # Of the length. A symmetric kernel's energy lies at 0.5.
_NEAR = 0.1  # Of the length.
_DIRECT_PATH = 0.4  # The share of the energy that makes the first tap a signal's direct path.
_LONGEST_STENCIL = 5  # Differences such as [-2, -1, 0, 1, 2] are this short, and are no echoes.
_LONG_TAIL = 4  # Times the delay of the peak.


@kept_by_kernel
def find_origin(taps: Array) -> str | Shape | None:
    """A name that `resolve_origin` knows, or a tap's index. None if the kernel leaves it open."""
    if max(taps.shape) <= 2:  # The centre is the first tap.
        decays = taps.shape == (2,) and taps[1] ** 2 < _EARLY * (taps @ taps)
        return "causal" if decays else "center"
    taps = taps / taps.flat[abs(taps).argmax()]
    return _of_line(taps) if taps.ndim == 1 else _of_image(taps)


def outermost(kernels: Array) -> Array:
    """Of (count, *taps) kernels, those that are earliest, latest and most and least symmetric.

    If any kernel is aligned unlike the rest, one of these is. None of them is zero.
    """
    flat = kernels.reshape(len(kernels), -1)
    flat = flat[flat.any(axis=1)]
    magnitudes = abs(flat)
    magnitudes /= magnitudes.max(axis=1, keepdims=True)
    energy = magnitudes**2
    totals = energy.sum(axis=1)
    places = np.indices(kernels.shape[1:]).reshape(kernels.ndim - 1, -1)
    measures = np.vstack(
        [
            places[:, magnitudes.argmax(axis=1)],
            np.einsum("ak,rk->ar", places, energy) / totals,
            np.einsum("rk,rk->r", magnitudes, magnitudes[:, ::-1]) / totals,
        ]
    )
    chosen = np.union1d(measures.argmin(axis=1), measures.argmax(axis=1))
    return np.asarray(flat[chosen].reshape(-1, *kernels.shape[1:]))


def peak_of(taps: Array) -> Shape:
    return tuple(map(int, np.unravel_index(abs(taps).argmax(), taps.shape)))


def _of_line(taps: Array) -> str | Shape | None:
    length = len(taps)
    middle = (length - 1) / 2
    (peak,) = peak_of(taps)
    energy = taps**2 / (taps @ taps)
    if length > _LONGEST_STENCIL and energy[0] >= _DIRECT_PATH and peak == 0:
        wraps_round = abs(taps[1]) > _SIGNIFICANT and _mismatch(taps[1:]) < _SYMMETRIC
        return None if wraps_round or abs(taps[-1]) == 1 else "causal"
    mismatch = _mismatch(taps)
    if mismatch < _SYMMETRIC:
        return _centre(taps)
    places = np.arange(length)
    centroid = energy @ places
    is_early = centroid < _EARLY * (length - 1)
    if peak == 0:
        wraps_round = length > _LONGEST_STENCIL and _mismatch(taps[1:]) < _SYMMETRIC
        decays = is_early or energy[0] >= _DIRECT_PATH or (np.diff(abs(taps)) <= 0).all()
        return "causal" if decays and not wraps_round else None
    rings = taps.min() < -2 * _SIGNIFICANT
    if is_early:
        # A bell is either a filter with a delay, or a blur that was cropped off centre.
        if _is_bell(taps, centroid):
            return None
        starts_at_once = abs(taps[:2]).max() > _SIGNIFICANT
        has_long_tail = abs(taps[(1 + _LONG_TAIL) * peak :]).max(initial=0) > _SIGNIFICANT
        if rings or starts_at_once or has_long_tail:
            return "causal"
    spread = np.sqrt(energy @ (places - centroid) ** 2)
    near = max(1, min(_NEAR * length, spread))
    if not rings:
        offset = min(abs(peak - middle), abs(taps @ places / taps.sum() - middle))
        is_centred = offset <= near or _ends_at_middle(taps)
    elif mismatch < _ROUGHLY_SYMMETRIC or _is_bell(taps, centroid):
        is_centred = min(abs(peak - middle), abs(centroid - middle)) <= near
    else:  # A delayed response may peak near the middle by chance.
        is_centred = abs(peak - middle) <= 0.5 and abs(taps[:peak]).max() > _SIGNIFICANT
    return _centre(taps) if is_centred else None


def _of_image(taps: Array) -> str | Shape | None:
    if _mismatch(taps) < _SYMMETRIC:
        return _centre(taps)
    peak = peak_of(taps)
    if not any(peak) and abs(taps.flat[1:]).max() < 1:  # Causal, or laid out for an FFT.
        return None
    magnitudes = abs(taps)
    for axis, length in enumerate(taps.shape):
        others = tuple(other for other in range(taps.ndim) if other != axis)
        profile = magnitudes.sum(others)
        middle = (length - 1) / 2
        centroid = profile @ np.arange(length) / profile.sum()
        if min(abs(peak[axis] - middle), abs(centroid - middle)) <= max(1, _NEAR * length):
            continue
        outline = magnitudes.max(others)
        first, last = _support(outline)
        is_path_about_middle = first <= middle <= last and not _is_spot(magnitudes, peak)
        if not (is_path_about_middle or _ends_at_middle(outline)):
            return None
    return _centre(taps)


def _centre(taps: Array) -> str | Shape:
    """An even length has two middle taps. The later is the centre of a PSF made for an FFT."""
    peak = peak_of(taps)
    later = tuple(length // 2 for length in taps.shape)
    origin = []
    for axis, length in enumerate(taps.shape):
        line = np.moveaxis(taps, axis, -1)[peak[:axis] + peak[axis + 1 :]]
        is_later = length % 2 == 0 and length > 2
        if is_later:
            is_sharp = taps.ndim > 1 and peak == later and line[peak[axis] - 1] < _SHARP_PEAK
            is_later = is_sharp or _mismatch(line[1:]) < _FAR_BETTER * _mismatch(line)
        origin.append(length // 2 if is_later else (length - 1) // 2)
    is_usual = origin == [(length - 1) // 2 for length in taps.shape]
    return "center" if is_usual else tuple(origin)


def _mismatch(taps: Array, mirrored: Array | None = None) -> float:
    """Zero for a symmetric or antisymmetric kernel, and 2 for one unlike its mirror image."""
    flat = taps.ravel()
    image = flat[::-1] if mirrored is None else mirrored
    energy = flat @ flat
    difference = flat - np.copysign(1, flat @ image) * image
    return float(difference @ difference / energy) if energy else 2.0


def _is_bell(line: Array, centroid: float) -> bool:
    """Whether it is symmetric about its own centroid, as far as both sides are there."""
    places = np.arange(len(line))
    mirrored = np.interp(2 * centroid - places, places, line, left=0, right=0)
    return _mismatch(line, mirrored) < _SYMMETRIC


def _is_spot(magnitudes: Array, peak: Shape) -> bool:
    """Whether it is symmetric about its peak, to within the half tap that a peak is known to."""
    reach = [min(at, length - 1 - at) for at, length in zip(peak, magnitudes.shape, strict=True)]
    around = magnitudes[tuple(slice(at - r, at + r + 1) for at, r in zip(peak, reach, strict=True))]
    holds_nearly_all = (around**2).sum() > (1 - _SYMMETRIC) * (magnitudes**2).sum()
    return bool(holds_nearly_all) and _mismatch(around) < _ROUGHLY_SYMMETRIC / 2


def _support(line: Array) -> tuple[int, int]:
    significant = np.flatnonzero(abs(line) > _SIGNIFICANT)
    return int(significant[0]), int(significant[-1])


def _ends_at_middle(line: Array) -> bool:
    """As a motion does that starts from the middle of its frame. A bell only fades out there."""
    middle = (len(line) - 1) / 2
    return any(abs(end - middle) <= 1 and line[end] > 5 * _SIGNIFICANT for end in _support(line))
