"""The cost model that picks a correlation's method and tile.

The choice depends on neither the batch nor the number of workers, so a signal's result does not.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from .contract import ZERO, Correlation, Extent

_DIRECT_TILE_BYTES = {1: 8 << 10, 2: 96 << 10, 3: 256 << 10}
_FEW_TAPS = 8

# With a signal in each lane. Times are in nanoseconds, for one vector.
_LONGEST_IN_LANE = 2048
_LANE_MOVE = 0.9  # Transposing it into or out of the tile.
_LANE_TAP = 0.16
_LANE_BUTTERFLY = 0.36
_LANE_CACHE_BYTES = 16 << 10
_LANE_SPILL = 0.08  # The extra share of time for each doubling of the tile beyond that.


@dataclass(frozen=True)
class Costs:
    """A back end's measured times in nanoseconds, for one vector of `lanes` numbers."""

    itemsize: int
    lanes: int
    tap: float  # One multiply-add of the direct sum.
    copy: float  # Moving into or out of a tile.
    row: float  # Starting a row of a tile, of any length.
    butterfly: float  # One of log2(size) levels, forward and back.
    spill: tuple[tuple[int, float], ...]  # (bytes, extra time for each doubling beyond them)
    folds: bool  # Whether tiles must fold into whole leaves; see csrc/common/fft_tables.hpp.
    largest_tile: float = math.inf  # In bytes.
    odd_factor: float = 0.15  # The extra share of time that radices 3 and 5 take.
    spare_two: float = 0.0  # The extra levels that a pass of radix 2 counts for.
    fft_tile: float = 0.0  # Starting the passes of a tile.


@dataclass(frozen=True)
class Tiling:
    """Each block of `step` outputs is computed from a block of `tile` inputs."""

    by_fft: bool
    tile: Extent
    step: Extent
    nanoseconds: float  # For one signal; infinite if no tile fits.
    by_lanes: bool = False  # Whether each signal is one tile, in a lane of its own.

    def fields(self, problem: Correlation) -> tuple[tuple[Extent, ...], int, bool]:
        """As the compiled modules take a correlation."""
        shapes = problem.in_shape, problem.out_shape, problem.taps_shape, problem.offset
        return (*shapes, self.tile, self.step), problem.boundary, self.by_fft


@functools.lru_cache(maxsize=1024)
def choose_tiling(problem: Correlation, costs: Costs, method: str) -> Tiling:
    if method == "fft":
        return _fft_tiling(problem, costs)
    direct = _direct_tiling(problem, costs)
    if method == "direct" or (problem.used_taps <= _FEW_TAPS and direct.nanoseconds < math.inf):
        return direct
    return min(direct, _fft_tiling(problem, costs), key=lambda tiling: tiling.nanoseconds)


def _direct_tiling(problem: Correlation, costs: Costs) -> Tiling:
    halo = [taps - 1 for taps in problem.taps_shape]
    # A device keeps a tile's sums beside it, and pads its rows.
    room = costs.largest_tile / 3 / costs.itemsize
    budget = min(_DIRECT_TILE_BYTES[1 + sum(map(bool, halo[:2]))] // costs.itemsize, room)
    step = list(problem.out_shape)
    # Long rows cost less than their halo suggests, so the last axis is cut last.
    least = [max(1, halo[0]), max(1, halo[1]), max(4 * halo[2], 32 * costs.lanes)]
    while math.prod(s + h for s, h in zip(step, halo, strict=True)) > budget:
        axis = max(range(3), key=lambda a: step[a] / least[a])
        if step[axis] < 2 * least[axis]:
            break
        unit = costs.lanes if axis == 2 else 1
        step[axis] = unit * math.ceil(step[axis] / (2 * unit))
    tile = (step[0] + halo[0], step[1] + halo[1], step[2] + halo[2])
    # Under four vectors, a row waits on the latency of its sums.
    summed = step[0] * step[1] * max(4, math.ceil(step[2] / costs.lanes))
    tile_time = (
        summed * (problem.used_taps * costs.tap + costs.copy)
        + math.prod(tile) / costs.lanes * costs.copy
        + (tile[0] * tile[1] + step[0] * step[1]) * costs.row
    )
    tiles = math.prod(problem.out_shape) / math.prod(step)
    fits = tile[0] * tile[1] * (tile[2] + 5) + math.prod(step) <= 3 * room
    return Tiling(False, tile, (step[0], step[1], step[2]), tiles * tile_time if fits else math.inf)


@functools.cache
def _smooth_lengths() -> Array:
    powers = [base ** np.arange(count) for base, count in ((2, 41), (3, 5), (5, 4))]
    return np.sort(functools.reduce(np.multiply.outer, powers), axis=None)


def _whole_length(problem: Correlation, axis: int) -> int:
    """The shortest transform that gives all the outputs of one axis."""
    taps, outputs = problem.taps_shape[axis], problem.out_shape[axis]
    whole = outputs + taps - 1
    if problem.boundary != ZERO:
        return whole
    # A lone tile wraps round, so one run of zeros can pad both ends.
    before = -problem.offset[axis]
    shared = max(0, min(before, whole - before - problem.in_shape[axis]))
    return max(whole - shared, outputs, taps)


def _axis_choices(problem: Correlation, axis: int, costs: Costs) -> tuple[Array, Array]:
    """The tile lengths worth trying on one axis, and the step that each allows."""
    taps, outputs = problem.taps_shape[axis], problem.out_shape[axis]
    whole = _whole_length(problem, axis)
    lengths = _smooth_lengths()
    unit = costs.lanes if axis == 2 else 1
    longest = 2 * max(min(whole, 64 * taps + 4096), 2 * unit * unit)
    lengths = lengths[(lengths >= taps) & (lengths <= longest) & (lengths % unit == 0)]
    if axis < 2 and taps == 1:
        lengths = lengths[:1]
    return lengths, np.where(lengths >= whole, outputs, np.minimum(lengths - taps + 1, outputs))


def _fft_tiling(problem: Correlation, costs: Costs) -> Tiling:
    choices = [_axis_choices(problem, axis, costs) for axis in range(3)]
    tile = np.ix_(*(lengths for lengths, _ in choices))
    step = np.ix_(*(steps for _, steps in choices))
    counts = [-(-outputs // s) for outputs, s in zip(problem.out_shape, step, strict=True)]
    rows = tile[0] * tile[1]
    size = rows * tile[2]
    doublings = np.log2(size)
    passes = tile[0], tile[1], tile[2] // costs.lanes
    if costs.folds:
        passes = _folded(*passes)
    extra_levels = sum(_extra_levels(lengths, costs) for lengths in passes)
    vector_time = 2 * costs.copy + costs.butterfly * (doublings + extra_levels)
    for limit, extra in costs.spill:
        vector_time += extra * np.maximum(0, doublings - math.log2(limit / costs.itemsize))
    tile_time = size / costs.lanes * vector_time + (rows + step[0] * step[1]) * costs.row
    time = counts[0] * counts[1] * counts[2] * (tile_time + costs.fft_tile)
    time[size * costs.itemsize > costs.largest_tile] = np.inf
    if costs.folds:
        folded = np.where(tile[0] > 1, tile[0], np.where(tile[1] > 1, tile[1], tile[2]))
        time[(folded % 2 != 0) | (size % (2 * costs.lanes**2) != 0)] = np.inf
    best = np.unravel_index(np.argmin(time), time.shape)
    (t0, s0), (t1, s1), (t2, s2) = (
        (int(lengths[i]), int(steps[i])) for (lengths, steps), i in zip(choices, best, strict=True)
    )
    return Tiling(True, (t0, t1, t2), (s0, s1, s2), float(time[best]))


def _folded(planes: Array, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    """The lengths with the first that is over one halved."""
    return (
        np.maximum(planes // 2, 1),
        np.where(planes > 1, rows, np.maximum(rows // 2, 1)),
        np.where(planes * rows > 1, columns, np.maximum(columns // 2, 1)),
    )


def _extra_levels(lengths: Array, costs: Costs) -> Array:
    """Radices other than 4 take longer than their share of the logarithm."""
    even_part = lengths & -lengths
    has_spare_two = np.log2(even_part) % 2
    return costs.odd_factor * np.log2(lengths // even_part) + costs.spare_two * has_spare_two


@functools.lru_cache(maxsize=1024)
def choose_tiling_or_lanes(problem: Correlation, costs: Costs, method: str) -> Tiling:
    """For one filter, on a back end that can also give each short signal a lane."""
    choices = [choose_tiling(problem, costs, method)]
    shapes = problem.in_shape, problem.out_shape, problem.taps_shape
    if all(shape[:2] == (1, 1) and shape[2] <= _LONGEST_IN_LANE for shape in shapes):
        choices += [_lane_sums(problem, costs)] if method != "fft" else []
        # As in choose_tiling, a few taps are summed, which is exact for integers.
        if method == "fft" or (method == "auto" and problem.used_taps > _FEW_TAPS):
            choices.append(_lane_fft(problem, costs))
    return min(choices, key=lambda tiling: tiling.nanoseconds)


def _in_lanes(problem: Correlation, costs: Costs, by_fft: bool, tile: int, work: float) -> Tiling:
    """`work` is the time of the arithmetic for a vector of signals."""
    moved = problem.in_shape[2] + problem.out_shape[2]
    spilled = max(0.0, math.log2(tile * costs.lanes * costs.itemsize / _LANE_CACHE_BYTES))
    time = (work + moved * _LANE_MOVE) * (1 + _LANE_SPILL * spilled) / costs.lanes
    return Tiling(by_fft, (1, 1, tile), problem.out_shape, time, by_lanes=True)


def _lane_sums(problem: Correlation, costs: Costs) -> Tiling:
    n, m, taps = problem.in_shape[2], problem.out_shape[2], problem.taps_shape[2]
    products = (min(m, n + 8) if problem.boundary == ZERO else m) * taps
    return _in_lanes(problem, costs, False, m + taps - 1, products * _LANE_TAP)


def _lane_fft(problem: Correlation, costs: Costs) -> Tiling:
    whole, lengths = _whole_length(problem, 2), _smooth_lengths()
    lengths = lengths[(lengths >= whole) & (lengths <= 2 * whole + 4)]
    lengths = lengths[(lengths % 4 == 0) | (lengths % 6 == 0)]
    # The leaves absorb a spare 2.
    levels = np.log2(lengths) + _extra_levels(lengths, replace(costs, spare_two=0))
    work = lengths * levels * _LANE_BUTTERFLY
    return _in_lanes(problem, costs, True, int(lengths[work.argmin()]), float(work.min()))
