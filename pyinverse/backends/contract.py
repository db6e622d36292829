"""The kernels that each back end provides.

Arrays are C-contiguous, all float32 or all float64, and outputs alias no input.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..arrays import Array, RowFunction, Shape

BOUNDARIES = ("zero", "wrap", "reflect", "mirror", "nearest")
ZERO, WRAP, REFLECT, MIRROR, NEAREST = range(len(BOUNDARIES))

FACTORED, NOT_DEFINITE, NOT_SYMMETRIC = range(3)

ACTIVATIONS = ("linear", "relu", "tanh", "silu")
LINEAR, RELU, TANH, SILU = range(len(ACTIVATIONS))

RULES = ("simpson", "trapezoid", "paper")
SIMPSON, TRAPEZOID, PAPER = range(len(RULES))

# NumPy's functions that a `Program` may call. `exp` stays within the type's normal numbers, and
# `log` is for those.
OPERATIONS = (
    *("add", "subtract", "multiply", "divide", "minimum", "maximum", "less", "where"),
    *("absolute", "sqrt", "exp", "log"),
)

MOST_LAYERS = 16
LARGEST_SQUARED_GAP = 4.0

type Extent = tuple[int, int, int]


def group_size(dtype: np.dtype[Any]) -> int:
    """How many small factors are interleaved; see csrc/common/factor_layout.hpp."""
    return 64 // dtype.itemsize


def pivot_floor(array: Array, terms: int) -> float:
    """A pivot under this share of its diagonal entry is rounding error."""
    return float(np.finfo(array.dtype).eps) * min(terms, 16)


def asymmetry_limit(array: Array) -> float:
    """Mirrored entries may differ by this share of the sum of their diagonal entries."""
    return 1e-4 if array.itemsize == 4 else 1e-7


def source_index(position: int, length: int, boundary: int) -> int:
    """The sample that stands at `position` of a continued signal, or -1 where that is a zero."""
    if 0 <= position < length:
        return position
    if boundary == ZERO:
        return -1
    if boundary == NEAREST or length == 1:
        return 0 if position < 0 else length - 1
    if boundary == WRAP:
        return position % length
    if boundary == REFLECT:
        phase = position % (2 * length)
        return min(phase, 2 * length - 1 - phase)
    phase = position % (2 * length - 2)
    return min(phase, 2 * length - 2 - phase)


def spectrum_shape(grid: Shape) -> Shape:
    return (*grid[:-1], grid[-1] // 2 + 1)


@dataclass(frozen=True)
class Correlation:
    """``out[i] = Σ_k taps[k] x[i + offset + k]`` on three axes, x continued by `boundary`."""

    in_shape: Extent
    out_shape: Extent
    taps_shape: Extent
    offset: Extent
    boundary: int
    used_taps: int  # Those that are not zero in every filter.


class Layer(NamedTuple):
    weights: Array  # (outputs, inputs)
    bias: Array
    activation: int  # An index into ACTIVATIONS.


class Chains(NamedTuple):
    """Chain c's log density has the gradient
    ``slope[c] - curvature[c] * position[c] + network(centre[c] + position[c])``."""

    position: Array  # (chains, n), as are the next four.
    centre: Array
    slope: Array
    curvature: Array
    scale: Array  # The step size of each element.
    numbers: Array  # int64: each chain's number in the random stream.


class Sweep(NamedTuple):
    """Many steps of every chain."""

    chains: Chains
    layers: tuple[Layer, ...]
    rule: int  # An index into RULES.
    prior_curvature: (
        float  # The prior's share of the curvature, which the paper's rule holds still.
    )
    key: int
    first_step: int
    steps: int
    # (readout, sums, squares): sums, over every thin-th step, of readout @ position, and of its
    # squares.
    record: tuple[Array, Array, Array] | None
    draws: Array | None  # (chains, steps // thin, n), of readout @ position.
    thin: int
    # (chains, 2): sums of the acceptance probability, and of correction² up to LARGEST_SQUARED_GAP.
    tallies: Array


class WhittleFit(NamedTuple):
    """Fits ``gain × signal + colour × noise`` to each row of powers. All is float64, on the host.

    The logarithms of signal and noise are straight between knots.
    """

    place: Array  # (cells): from 0 up to, and not including, the last knot's number.
    gain: Array  # (rows, cells), as are the next three.
    colour: Array
    power: Array
    weight: Array  # How many independent powers each is the mean of.
    # (2 knots, 2, 6). Let d be the first three entries of a penalty p of level i, times the levels
    # i, i + 2 and i + 4. It costs strength × (√(1 + d²) − 1), or with heavy tails, if p[5] is set,
    # strength × log(1 + d²) / 2. The strength is p[3] where d is positive, and otherwise p[4].
    penalties: Array
    signal_pull: float  # Multiplies the logarithm of the signal's total power, as a log prior.
    noise_pull: float  # Multiplies the noise's mean level, likewise.
    tolerance: float  # The fit stops when a step promises less gain than this.
    iterations: int
    levels: Array  # (rows, 2 knots), signal and noise in turn: the start, and then the fit.
    scores: Array  # (rows, 3): the log likelihood, the log prior, and 1 if it converged.


class SlidingBlocks(NamedTuple):
    """Blocks that start at each multiple of a stride, and wrap round the ends of a periodic signal.

    Each coefficient c of a block is multiplied by a gain. Without a pilot, that is 1 where
    ``c² > threshold² × variance`` and otherwise 0. With one, it is ``p² / (p² + variance)`` for the
    pilot's coefficient p. Blocks are then averaged with the weight ``1 / max(Σ gain², 1)``, which
    in the normaliser is times the squared window. The arrays are float64, on the host.
    """

    # For each of three axes, (B, B): the orthonormal DCT-II with its columns times a window that
    # has no zeros. Kernels may read the window from the first row. Synthesis is the transpose.
    matrices: tuple[Array, ...]
    strides: tuple[int, ...]  # For each axis, from 1 to B.
    variances: Array  # (B0, B1, B2): of the noise in each coefficient.
    threshold: float
    keep_mean: bool  # Whether the first coefficient's gain is always 1.


FORMULA_AXES = 4  # That the elementwise kernel takes.


class Program(NamedTuple):
    """A formula. Its registers start with the operands, which it leaves as they are."""

    # Five bytes a step: an index into OPERATIONS, the register for the result, and three to read.
    code: bytes
    registers: int
    outputs: tuple[int, ...]  # The registers that are stored.
    totals: tuple[int, ...]  # Those that are reduced over each row.
    sums: int  # How many of these come first and are summed. Of the rest, the largest is taken.


class Shifted(NamedTuple):
    """Element i along `axis` is the array's element i + shift, round its ends."""

    array: Array
    axis: int
    shift: int


type Operand = Array | Shifted | float


class Backend(Protocol):
    def correlator(self, problem: Correlation, taps: Array, method: str) -> RowFunction:
        """Plan `problem` for host taps of shape (filters, k0, k1, k2), in the data's type.

        `method` is "auto", "direct" or "fft".
        """
        ...

    def cholesky(self, a: Array, factor: Array, status: Array) -> None:
        """Factor a (count, n, n) into (groups, n (n + 1) / 2, group_size); status is int8."""
        ...

    def cholesky_solve(self, factor: Array, b: Array, out: Array, members: Array | None) -> bool:
        """With `factor` bound, a RowFunction."""
        ...

    def band_cholesky(self, band: Array, status: Array) -> None:
        """Factor (count, n, width) in place. Row j is column j from the diagonal down; the
        factor's diagonal is stored inverted."""
        ...

    def band_solve(self, band: Array, b: Array, out: Array, members: Array | None) -> bool:
        """With `band` bound, a RowFunction."""
        ...

    def eigh(self, a: Array, values: Array, vectors: Array) -> None:
        """For many small symmetric matrices. Eigenvectors are rows, in no order."""
        ...

    def divide_by_sums(self, q: Array, left: Array, right: Array, smallest: Array) -> None:
        """``q[c, i, j] /= left[c, i] + right[c, j]``; smallest[c] is the least ``|sum|``."""
        ...

    def durbin(
        self,
        autocovariance: Array,
        error_filter: Array,
        variances: Array,
        sides: Array | None = None,
    ) -> int:
        """On the host: each order's error variance and the top order's filter. Returns how many
        variances it got, stopping after one that is zero or not finite. The arrays may also be
        (rows, n), for matrices that are definite. Solutions replace a lone matrix's (count, n)
        right `sides`."""
        ...

    def levinson(self, columns: Array, sides: Array) -> None:
        """Solves Hermitian Toeplitz systems in double precision. Their first `columns` are
        complex128 (width, systems). Solutions replace the complex `sides`, (rows, width, systems).
        """
        ...

    def filter(
        self, grid: Shape, inputs: Sequence[Array], gains: Sequence[Array], outputs: Sequence[Array]
    ) -> None:
        """As `fourier.mix`, whose inputs and outputs need only have contiguous lines, and may be
        the same. With no outputs, ``gains[0]`` becomes the input's spectrum, and with no inputs it
        is the output's."""
        ...

    def elementwise(
        self,
        program: Program,
        operands: tuple[Operand, ...],
        outputs: tuple[Array, ...],
        totals: Array | None,
    ) -> None:
        """It computes in the first operand's type, and over its shape of up to four axes.

        Arrays have any strides, and hold floats of either size, or truth. An output may be an
        operand that is not shifted. `totals` is float64 (totals, rows); a lone axis is one row.
        """
        ...

    def whittle(self, fit: WhittleFit) -> None: ...

    def shrink_blocks(
        self, x: Array, pilot: Array | None, out: Array, blocks: SlidingBlocks
    ) -> None:
        """The arrays are finite, of shape (rows, n0, n1, n2), with any lengths from 1 up."""
        ...

    def propose(
        self,
        position: Array,
        gradient: Array,
        scale: Array,
        numbers: Array,
        key: int,
        step: int,
        proposal: Array,
        /,
    ) -> None:
        """``position + scale² gradient / 2 + scale × normals``; see csrc/common/philox.hpp."""
        ...

    def accept(
        self,
        gradient: Array,
        proposed_gradient: Array,
        scale: Array,
        correction: Array,
        numbers: Array,
        key: int,
        step: int,
        probability: Array,
        accepted: Array,
        /,
    ) -> None:
        """The Metropolis test. `correction` is the log ratio of densities less its estimate by the
        trapezoid rule; a ratio that is not finite is rejected."""
        ...

    def sweep(self, sweep: Sweep) -> None: ...

    def fuses(self, widths: list[int], chains: int) -> bool:
        """Whether `sweep` beats matrix products, for a network of these widths from n to n."""
        ...


def weight_count(widths: list[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))
