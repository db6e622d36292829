"""A fitted model applied to a record as it arrives."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import (
    Array,
    Shape,
    as_array,
    contiguous,
    require_finite,
    require_integer,
    returned_like,
)
from .spans import Span, aligned

# The default hop is at least so many samples in 1-D, 2-D and 3-D, to spread the cost of a solve.
_LEAST_HOP = (4096, 64, 16)
# Each solve finds the signal's constant level anew, from at least so many samples of the past.
_LEAST_HISTORY = (1 << 14, 64, 16)


class TileSolver(Protocol):
    """What a stream needs of a `FittedModel`."""

    @property
    def axes(self) -> Shape: ...

    @property
    def margins(self) -> Shape: ...

    @property
    def obstacle(self) -> str | None: ...

    def dtype_for(self, y: Array) -> np.dtype[Any]: ...

    def shape_for(self, shape: Shape) -> Shape: ...

    def estimate(self, y: Array, spans: Sequence[Span]) -> Array: ...


class Stream:
    """Deconvolves a record block by block, in flat memory. `Result.stream` makes one.

    What it returns, joined, is the estimate of the whole record, however the blocks were cut.

    Args:
        model: The `model` of a result.
        hop: How many samples one solve gives. A shorter hop has less delay, and costs more.

    Attributes:
        delay: The most samples by which the output lags behind the input.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y = np.convolve(rng.normal(size=9000), [1, 0.5], "same") + 0.1 * rng.normal(size=9000)
        >>> stream = pi.deconvolve(y, [1, 0.5]).stream(hop=1024)
        >>> len(stream.push(y)) >= len(y) - stream.delay
        True
    """

    def __init__(self, model: TileSolver, hop: int | None = None) -> None:
        if model.obstacle is not None:
            raise ValueError(f"This result cannot be streamed, because {model.obstacle}.")
        ndim = len(model.axes)
        self._model = model
        self._margin = model.margins[0]
        self._history = max(self._margin, _LEAST_HISTORY[ndim - 1])
        wanted = max(self._margin, _LEAST_HOP[ndim - 1]) if hop is None else hop
        self.hop = aligned(require_integer(wanted, "hop"), ndim)
        self.delay = self.hop + self._margin - 1
        self._restart()

    def _restart(self) -> None:
        self._held: list[Array] = []  # With the streamed axis first.
        self._first = 0  # The number in the record of the first sample that is held.
        self._given = 0
        self._received = 0
        self._kind: Any = None

    def push(self, block: ArrayLike) -> Array:
        """Add the next samples of the record.

        Args:
            block: Any number of them, laid out as the fitted Y was. The record runs along the first
                of the kernel's axes.

        Returns:
            The samples of the estimate that are now final, which may be none.

        Example:
            >>> white = pi.IsotropicCov(std=1)
            >>> stream = pi.deconvolve(np.ones(100), [1], white, white).stream(hop=64)
            >>> [len(stream.push(np.ones(100))) for _ in range(3)]
            [0, 128, 64]
        """
        samples = self._checked(block)
        kept = list(self._held), self._first, self._given, self._received
        self._held.append(samples)
        self._received += len(samples)
        try:
            parts = []
            while self._received >= self._given + self.hop + self._margin:
                stop = self._given + self.hop
                parts.append(self._advance(stop, stop + self._margin))
        except BaseException:  # A block that was refused or interrupted can be pushed again.
            self._held, self._first, self._given, self._received = kept
            raise
        self._kind = returned_like(np.empty(0, like=samples), block)
        return self._joined(parts)

    def flush(self) -> Array:
        """End the record. The stream is then ready for another.

        Returns:
            The rest of the estimate.

        Example:
            >>> white = pi.IsotropicCov(std=1)
            >>> stream = pi.deconvolve(np.ones(100), [1], white, white).stream()
            >>> stream.push([2, 4]), stream.flush()
            (array([], dtype=float64), array([1., 2.]))
        """
        if not self._held:
            return np.empty((0,) * -min(self._model.axes))
        end = self._received
        rest = self._joined([self._advance(end, end)] if end else [])
        self._restart()
        return rest

    def _checked(self, block: ArrayLike) -> Array:
        """A private copy, with the streamed axis first."""
        axes = self._model.axes
        given = as_array(block, "block", allows_complex=True)
        if given.ndim < -min(axes):
            raise ValueError(f"block has shape {given.shape}, but the kernel's axes are {axes}.")
        require_finite(given, "block", "A stream takes no missing samples.")
        samples = np.moveaxis(given, axes[0], 0)
        earlier = self._held[0] if self._held else samples
        if samples.shape[1:] != earlier.shape[1:]:
            raise ValueError(
                f"block has shape {given.shape}, but must match the earlier blocks on every axis "
                f"but {axes[0]}. They have {earlier.shape[1:]} there."
            )
        dtype = self._model.dtype_for(earlier)
        if samples.dtype.kind == "c" and dtype.kind != "c":
            raise TypeError("block is complex, but the earlier blocks were real.")
        return samples.astype(dtype)

    def _advance(self, stop: int, last: int) -> Array:
        """The estimate up to `stop`, from the record up to `last`."""
        axes = self._model.axes
        held = self._held[0] if len(self._held) == 1 else np.concatenate(self._held)
        ends = range(-len(axes), 0)
        y = np.moveaxis(np.moveaxis(held[: last - self._first], 0, axes[0]), axes, ends)
        span = Span(self._first, self._given, stop, last, is_final=stop == last)
        across = [Span.whole(y.shape[axis]) for axis in ends[1:]]
        x = self._model.estimate(contiguous(y), [span, *across])
        first = max(0, stop - self._history)
        self._held = [held[first - self._first :]]
        self._first = first
        self._given = stop
        return np.moveaxis(x, ends, axes)

    def _joined(self, parts: list[Array]) -> Array:
        axis = self._model.axes[0]
        if not parts:
            held = self._held[0]
            shape = list(self._model.shape_for(np.moveaxis(held, 0, axis).shape))
            shape[axis] = 0
            parts = [np.empty(tuple(shape), held.dtype, like=held)]
        return returned_like(contiguous(np.concatenate(parts, axis)), self._kind)

    def __repr__(self) -> str:
        return f"<Stream with a delay of {self.delay} samples>"
