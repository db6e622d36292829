"""A prior on patches, lifted to signals of any size."""

import math
from typing import Any

import numpy as np

from ..arrays import Array, Shape, as_shape, require_integer, require_positive
from .base import Prior
from .convert import PriorLike, as_prior


class Patchwise(Prior):
    """The denoiser that cuts a signal into patches, denoises each by `prior`, and averages over
    several `shifts` of the cuts.

    Args:
        prior: Trained on patches, such as ``DAE.fit(patches, ndim=2)``.
        shape: Of a patch. By default the prior's; a flat one is taken as square in an image.
        sigma: The noise level to denoise at, by default a denoiser's own.
    """

    def __init__(
        self, prior: PriorLike, shape: Any = None, shifts: int = 4, sigma: float | None = None
    ) -> None:
        self.prior = as_prior(prior)
        self.shifts = require_integer(shifts, "shifts")
        if shape is None:
            gaussian = self.prior.gaussian
            shape = (gaussian and gaussian.mean.shape) or self.prior.shape
        if shape is None:
            raise ValueError("This prior has no fixed size, so give the shape of a patch.")
        if sigma is None and not self.prior.has_denoiser:
            raise TypeError(f"A {type(prior).__name__} has no denoiser to apply to patches.")
        self.patch = as_shape(shape)
        self.prior.require_fit(self.patch)
        if sigma is None:
            # Where the level is ours to choose, twice the usual gains 1 dB on photographs.
            sigma = self.prior.sigma * (2 if self.prior.has_density else 1)
        self.sigma = require_positive(sigma, "sigma")
        self.ndim = len(self.patch)

    def _patch_for(self, shape: Shape) -> Shape:
        if len(self.patch) == len(shape):
            return self.patch
        side = round(math.prod(self.patch) ** (1 / len(shape)))
        if len(self.patch) > 1 or side ** len(shape) != self.patch[0]:
            raise ValueError(f"Patches of {self.patch} do not fit signals of {shape}. Give shape=.")
        return (side,) * len(shape)

    def require_fit(self, shape: Shape) -> None:
        self._patch_for(shape)

    def denoise_rows(self, x: Array, sigma: float) -> Array:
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
