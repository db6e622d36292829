"""Shrinkage in sliding DCT blocks; see csrc/cpu/shrink.hpp. Inner loops run along the last axis."""

import math

import numpy as np

from ...arrays import Array
from ..contract import SlidingBlocks
from ..threads import parallel_for
from .runtime import kernel

# For signals with one, two and three axes.
_TILES = ((1, 1, 2048), (1, 64, 256), (16, 16, 128))


@kernel
def _starts(origin: int, count: int, length: int, block: int, stride: int) -> Array:
    """Of the blocks that touch `count` samples from `origin`, counted from `block - 1` before."""
    starts = np.empty(count + block - 1, np.int64)
    found = 0
    for start in range(count + block - 1):
        if (origin - block + 1 + start) % length % stride == 0:
            starts[found] = start
            found += 1
    return starts[:found]


@kernel
def _add_product(matrix: Array, source: Array, target: Array) -> None:
    """``target += matrix @ source``, without BLAS, which workers must not call."""
    for k in range(matrix.shape[0]):
        sums = target[k]
        for i in range(matrix.shape[1]):
            entry = matrix[k, i]
            terms = source[i]
            for column in range(len(sums)):
                sums[column] += entry * terms[column]


@kernel
def _analyse(matrix: Array, source: Array, start: int, target: Array) -> None:
    """From (lines, positions, rest) to (lines × block, rest), for the block at `start`."""
    block = len(matrix)
    target.fill(0)
    for line in range(len(source)):
        coefficients = target[line * block : (line + 1) * block]
        _add_product(matrix, source[line][start : start + block], coefficients)


@kernel
def _synthesise(transposed: Array, source: Array, start: int, target: Array) -> None:
    """The transpose of `_analyse`, which adds to `target` and clears `source`."""
    block = transposed.shape[1]
    for line in range(len(target)):
        coefficients = source[line * block : (line + 1) * block]
        _add_product(transposed, coefficients, target[line][start : start + len(transposed)])
    source.fill(0)


@kernel
def _gather(signal: Array, first: Array, span: Array) -> None:
    for i in range(span.shape[0]):
        for j in range(span.shape[1]):
            line = signal[(first[0] + i) % signal.shape[0], (first[1] + j) % signal.shape[1]]
            column = first[2] % len(line)
            for k in range(span.shape[2]):
                span[i, j, k] = line[column]
                column = column + 1 if column + 1 < len(line) else 0


@kernel
def _last_coefficients(matrix: Array, lines: Array, starts: Array) -> Array:
    """From (lines, positions) to (lines × block, starts)."""
    samples = np.empty((len(lines), len(matrix), len(starts)), lines.dtype)
    for line in range(len(lines)):
        for i in range(len(matrix)):
            for b in range(len(starts)):
                samples[line, i, b] = lines[line, starts[b] + i]
    coefficients = np.empty((len(lines) * len(matrix), len(starts)), lines.dtype)
    _analyse(matrix, samples, 0, coefficients)
    return coefficients


@kernel
def _apply_gains(
    coefficients: Array, guide: Array, scales: Array, has_pilot: bool, keep_mean: bool
) -> Array:
    """Multiplies (coefficients, blocks) by gains and by each block's weight, which it returns."""
    one = coefficients.dtype.type(1)
    weights = np.zeros(coefficients.shape[1], coefficients.dtype)
    for k in range(len(coefficients)):
        scale = scales[k]
        for b in range(len(weights)):
            if k == 0 and keep_mean:
                gain = one
            elif has_pilot:
                ratio = guide[k, b] * scale
                gain = one - one / (one + ratio * ratio)
            else:
                gain = coefficients.dtype.type(abs(guide[k, b]) > scale)
            coefficients[k, b] *= gain
            weights[b] += gain * gain
    for b in range(len(weights)):
        weights[b] = one / max(weights[b], one)
    for k in range(len(coefficients)):
        for b in range(len(weights)):
            coefficients[k, b] *= weights[b]
    return weights


@kernel
def _add_blocks(transposed: Array, coefficients: Array, starts: Array, lines: Array) -> None:
    """The transpose of `_last_coefficients`, which adds to `lines`."""
    samples = np.zeros((len(lines), len(transposed), len(starts)), lines.dtype)
    _synthesise(transposed, coefficients, 0, samples)
    for line in range(len(lines)):
        for i in range(len(transposed)):
            for b in range(len(starts)):
                lines[line, starts[b] + i] += samples[line, i, b]


@kernel
def _shrink_tile(
    x: Array,
    pilot: Array,
    out: Array,
    origin: Array,
    tile: Array,
    strides: Array,
    analysis: tuple[Array, ...],
    synthesis: tuple[Array, ...],
    squared_windows: tuple[Array, ...],
    scales: Array,
    has_pilot: bool,
    keep_mean: bool,
) -> None:
    """Fills `tile` samples of one signal from `origin`, from every block that touches them."""
    b0, b1, b2 = len(analysis[0]), len(analysis[1]), len(analysis[2])
    n0, n1, n2 = tile[0] + 2 * b0 - 2, tile[1] + 2 * b1 - 2, tile[2] + 2 * b2 - 2
    first = np.array([origin[0] - b0 + 1, origin[1] - b1 + 1, origin[2] - b2 + 1])
    inputs = 2 if has_pilot else 1
    spans = np.empty((inputs, n0, n1, n2), x.dtype)
    _gather(x, first, spans[0])
    if has_pilot:
        _gather(pilot, first, spans[1])
    planes = np.empty((inputs * b0, n1 * n2), x.dtype)
    lines = np.empty((inputs * b0 * b1, n2), x.dtype)
    sums = np.zeros((1, n0, n1 * n2), x.dtype)
    plane_sums = np.zeros((b0, n1 * n2), x.dtype)
    line_sums = np.zeros((b0 * b1, n2), x.dtype)
    weights = np.zeros((1, n0, n1 * n2), x.dtype)
    plane_weights = np.zeros((1, n1 * n2), x.dtype)
    line_weights = np.zeros((1, n2), x.dtype)

    starts1 = _starts(origin[1], tile[1], x.shape[1], b1, strides[1])
    starts2 = _starts(origin[2], tile[2], x.shape[2], b2, strides[2])
    for start0 in _starts(origin[0], tile[0], x.shape[0], b0, strides[0]):
        _analyse(analysis[0], spans.reshape(inputs, n0, n1 * n2), start0, planes)
        for start1 in starts1:
            _analyse(analysis[1], planes.reshape(inputs * b0, n1, n2), start1, lines)
            both = _last_coefficients(analysis[2], lines, starts2)
            coefficients, guide = both[: len(scales)], both[-len(scales) :]
            block_weights = _apply_gains(coefficients, guide, scales, has_pilot, keep_mean)
            _add_blocks(synthesis[2], coefficients, starts2, line_sums)
            _add_blocks(squared_windows[2], block_weights.reshape(1, -1), starts2, line_weights)
            _synthesise(synthesis[1], line_sums, start1, plane_sums.reshape(b0, n1, n2))
            _synthesise(squared_windows[1], line_weights, start1, plane_weights.reshape(1, n1, n2))
        _synthesise(synthesis[0], plane_sums, start0, sums)
        _synthesise(squared_windows[0], plane_weights, start0, weights)

    for i in range(tile[0]):
        for j in range(tile[1]):
            line = out[origin[0] + i, origin[1] + j]
            for k in range(tile[2]):
                at = (0, b0 - 1 + i, (b1 - 1 + j) * n2 + b2 - 1 + k)
                line[origin[2] + k] = sums[at] / weights[at]


def shrink_blocks(x: Array, pilot: Array | None, out: Array, blocks: SlidingBlocks) -> None:
    shape = np.array(x.shape[1:])
    strides = np.array(blocks.strides)
    analysis = tuple(matrix.astype(x.dtype) for matrix in blocks.matrices)
    synthesis = tuple(matrix.T.copy() for matrix in analysis)
    # As columns: they spread a block's weight as synthesis spreads its coefficients.
    squared_windows = tuple((len(m) * m[:1].T ** 2).astype(x.dtype) for m in blocks.matrices)
    deviations = np.sqrt(blocks.variances.ravel())
    with np.errstate(divide="ignore"):
        scales = blocks.threshold * deviations if pilot is None else 1 / deviations
    scales = np.minimum(scales, np.finfo(x.dtype).max).astype(x.dtype)
    tile = np.minimum(shape, _TILES[2 if shape[0] > 1 else 1 if shape[1] > 1 else 0])
    counts = (len(x), *-(-shape // tile))
    guide = x if pilot is None else pilot

    def task(begin: int, end: int) -> None:
        for number in range(begin, end):
            row, *place = np.unravel_index(number, counts)
            origin = tile * place
            _shrink_tile(
                x[row], guide[row], out[row], origin, np.minimum(tile, shape - origin), strides,
                analysis, synthesis, squared_windows, scales, pilot is not None, blocks.keep_mean,
            )  # fmt: skip

    block_nanoseconds = scales.size * (2 + len(analysis[2]) / 2)
    parallel_for(math.prod(counts), 2e4 + np.prod(tile / strides) * block_nanoseconds, task)
