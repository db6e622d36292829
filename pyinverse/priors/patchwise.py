"""A prior on patches, lifted to signals of any size."""

import math

import numpy as np

from ..arrays import Array, Shape, ShapeLike, as_shape, require_integer, require_positive
from .base import Prior
from .convert import PriorLike, as_prior


class Patchwise(Prior):
    """A prior on patches, as a denoiser of signals of any size.

    It cuts a signal into patches, denoises each, and averages over several shifts of the cuts.

    Args:
        prior: A prior for patches, such as ``DAE.fit(patches, ndim=2)``.
        shape: The shape of a patch. By default it is the prior's. A flat one is taken as square in
            an image.
        shifts: How many ways of cutting are averaged.
        sigma: The noise level to denoise at. By default it is a denoiser's own, or a fifth of the
            signals' spread for a prior with a density.

    Example:
        >>> prior = pi.Patchwise(pi.IsotropicCov(std=1), shape=(2, 2), sigma=1)
        >>> prior.denoise(np.full((2, 3), 4))
        array([[2., 2., 2.],
               [2., 2., 2.]])
    """

    def __init__(
        self,
        prior: PriorLike,
        shape: ShapeLike | None = None,
        shifts: int = 4,
        sigma: float | None = None,
    ) -> None:
        self.prior = as_prior(prior)
        self.shifts = require_integer(shifts, "shifts")
        if shape is None:
            gaussian = self.prior.gaussian
            shape = (gaussian and gaussian.mean.shape) or self.prior.shape
        if shape is None:
            raise ValueError("This prior has no fixed size, so give the shape of a patch.")
        if sigma is None and not self.prior.has_denoiser:
            raise TypeError(f"{type(prior).__name__} has no denoiser to apply to patches.")
        self.patch = as_shape(shape)
        self.prior.require_fit(self.patch)
        if sigma is None:
            # Where the level is ours to choose, twice the usual gains 1 dB on photographs.
            sigma = self.prior.sigma * (2 if self.prior.has_density else 1)
        self.sigma = require_positive(sigma, "sigma")
        self.has_fixed_level = self.prior.has_fixed_level
        self.ndim = len(self.patch)

    def _patch_for(self, shape: Shape) -> Shape:
        if len(self.patch) == len(shape):
            return self.patch
        side = round(math.prod(self.patch) ** (1 / len(shape)))
        if len(self.patch) > 1 or side ** len(shape) != self.patch[0]:
            raise ValueError(f"Patches of {self.patch} do not fit signals of {shape}. Give shape=.")
        return (side,) * len(shape)

    def require_fit(self, shape: Shape) -> None:
        """Raises unless signals of `shape` can be cut into these patches."""
        self._patch_for(shape)

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        """The mean of the denoised patches that cover each sample."""
        shape = x.shape[1:]
        ndim = x.ndim - 1
        patch = self._patch_for(shape)
        padded = np.pad(x, [(0, 0), *((p, p) for p in patch)], "symmetric")
        # (rows, count₀, patch₀, count₁, patch₁, ...) to (rows, counts..., patch...)
        order = (0, *range(1, 2 * ndim, 2), *range(2, 2 * ndim + 1, 2))
        total = np.zeros_like(x)
        for turn in range(self.shifts):
            leads = [turn * p // self.shifts for p in patch]
            counts = [-(-(n + lead) // p) for n, lead, p in zip(shape, leads, patch, strict=True)]
            cuts = list(zip(counts, patch, leads, shape, strict=True))
            region = padded[
                (slice(None), *(slice(p - lead, p - lead + c * p) for c, p, lead, _ in cuts))
            ]
            tiles = region.reshape(len(x), *(size for cut in cuts for size in cut[:2])).transpose(
                order
            )
            clean = self.prior.denoise_rows(tiles.reshape(-1, *patch), sigma)
            joined = (
                clean.reshape(tiles.shape)
                .transpose(np.argsort(order).tolist())
                .reshape(region.shape)
            )
            total += joined[(slice(None), *(slice(lead, lead + n) for _, _, lead, n in cuts))]
        return total / self.shifts
