"""Local variances in sliding blocks, taken from the signal itself."""

import numpy as np

from ..arrays import Array, Shape, require_integer, to_host
from ..backends.arithmetic import add, row_means, subtract
from .base import Prior
from .blocks import denoise_blocks
from .terms import Scale

_LINE_BLOCKS = (16, 64, 256, 512)  # From a heartbeat's edge to a musical note.
_BLOCKS = (64, 5, 4)  # In 1-D, 2-D and 3-D.
_STRIDES_A_BLOCK = (8, 5, 2)
_LEAST_BLOCKS = 4  # In a signal.
_QUIETEST_BAND = 1e-4  # Of the mean error. A block's window leaks about that much.


class AdaptivePrior(Prior):
    """Signals whose spectrum changes from place to place: speech, pulses and photographs.

    Each coefficient of a sliding cosine transform has a variance of its own, which is estimated
    along with the signal. It needs no training, and gives a point estimate under a convolution.

    Args:
        block: The samples along each side of a block. By default it is chosen from the data in
            1-D, and is 5 in 2-D and 4 in 3-D.
        ndim: How many axes a signal has, for `denoise`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> burst = np.sin(np.arange(2000) / 3) * (abs(np.arange(2000) - 900) < 60)
        >>> noisy = burst + 0.3 * rng.normal(size=2000)
        >>> bool(np.std(pi.AdaptivePrior().denoise(noisy, 0.3) - burst) < 0.1)
        True
    """

    name = "adaptive"
    needs_blur = True

    def __init__(self, block: int | None = None, ndim: int = 1) -> None:
        self.block = None if block is None else require_integer(block, "block", minimum=2)
        self.is_open = block is None
        self.ndim = require_integer(ndim, "ndim")

    def variants(self, scale: Scale, shape: Shape) -> list[Prior]:
        if self.block is not None:
            return [self]
        if len(shape) > 1:
            return [AdaptivePrior(_BLOCKS[len(shape) - 1], len(shape))]
        fitting = [block for block in _LINE_BLOCKS if _LEAST_BLOCKS * block <= shape[0]]
        return [AdaptivePrior(block) for block in fitting or _LINE_BLOCKS[:1]]

    def _block(self, ndim: int) -> int:
        return self.block or _BLOCKS[ndim - 1]

    def noise_shape(self, error: Array) -> Array:
        """In 1-D, where spectra span many decades, it is the error's at a block's resolution."""
        if error.ndim > 1:
            return super().noise_shape(error)
        from scipy.ndimage import uniform_filter1d

        shape = to_host(error / error.mean())
        for _ in range(3):
            shape = uniform_filter1d(shape, max(1, 2 * len(error) // self._block(1)), mode="mirror")
        return np.maximum(shape, _QUIETEST_BAND)

    def denoise_grid(self, x: Array, spectrum: Array, used: tuple[slice, ...]) -> Array:
        ndim = x.ndim - 1
        block = min(self._block(ndim), max(x.shape[1:]))
        stride = max(1, block // _STRIDES_A_BLOCK[ndim - 1])
        level = row_means(x)
        variances: Array | float = float(spectrum.flat[0])
        if spectrum.size > 1:
            variances = np.interp(
                np.arange(block) / block, np.linspace(0, 1, len(spectrum)), spectrum
            )
        denoised = denoise_blocks(subtract(x, level), variances, block, stride, windowed=ndim == 1)
        return add(denoised, level, out=denoised)

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        margin = self._block(x.ndim - 1)
        padded = np.pad(x, [(0, 0)] + [(margin, margin)] * (x.ndim - 1), "symmetric")
        inside = (slice(None), *[slice(margin, -margin)] * (x.ndim - 1))
        return self.denoise_grid(padded, np.full(1, sigma**2), inside)[inside]

    def __repr__(self) -> str:
        return f"AdaptivePrior(block={self.block})"
