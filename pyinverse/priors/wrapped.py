"""Priors given by the user's own functions."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    as_array,
    contiguous,
    require_integer,
    require_positive,
)
from ..arrays.kinds import detached
from .base import Prior
from .user_networks import evaluation_mode, is_module, takes_noise_level


def _checked(result: Any, like: Array, name: str) -> Array:
    array = as_array(detached(result), f"The result of {name}")
    if array.shape != like.shape:
        raise ValueError(f"{name} must return shape {like.shape}, not {array.shape}.")
    return contiguous(array, like.dtype)


class DenoiserPrior(Prior):
    """The prior behind any denoiser ``fn(x, sigma)``, used at the noise level `sigma`.

    Args:
        fn: A function of a batch of signals. A torch module gets tensors of its own type and
            device, and images as (batch, channel, height, width). It runs in evaluation mode, and
            is left as it was. One that takes no noise level is called as ``fn(x)``.
        sigma: The standard deviation of the noise that `fn` is asked to remove.
        batched: False calls `fn` on one signal at a time, as scikit-image's denoisers need. By
            default that is so for images, unless `fn` is a torch module, and for any `fn` that is
            found to blend the signals of a batch.
        ndim: How many axes a signal has, for `denoise` and `score`.

    Example:
        >>> prior = pi.DenoiserPrior(lambda x, sigma: x / (1 + sigma**2), sigma=1)
        >>> prior.score([2, 4])
        array([-1., -2.])
    """

    def __init__(
        self, fn: Callable[..., ArrayLike], sigma: float, batched: bool | None = None, ndim: int = 1
    ) -> None:
        if not callable(fn):
            raise TypeError(f"fn must be a function fn(x, sigma), not {type(fn).__name__}.")
        self.fn, self.sigma, self.batched = fn, require_positive(sigma, "sigma"), batched
        self.ndim = require_integer(ndim, "ndim")
        self._is_module = is_module(fn)
        self._takes_noise_level = takes_noise_level(fn)
        self._keeps_rows_apart: bool | None = None

    def _call(self, x: Any, sigma: float) -> Any:
        with evaluation_mode(self.fn):
            return self.fn(x, sigma) if self._takes_noise_level else self.fn(x)

    def _call_module(self, signals: Any, sigma: float) -> Any:
        parameter = next(self.fn.parameters(), signals)  # type: ignore[attr-defined]
        given = signals.to(parameter.device, parameter.dtype, copy=True)
        images = given[:, None] if signals.ndim == 3 else given
        return self._call(images, sigma).reshape(signals.shape).to(signals.device)

    def _takes_batches(self, x: Array, sigma: float) -> bool:
        """An image denoiser would take a batch of 1-D signals for a picture, and blend them."""
        if self.batched is not None or x.ndim > 2:
            return bool(self.batched)
        if self._keeps_rows_apart is None:
            firsts = [
                _checked(self._call(rows.copy(), sigma), rows, "fn")[0]
                for rows in (np.concatenate([x[:1], x[:1] + side * sigma]) for side in (1, -1))
            ]
            self._keeps_rows_apart = not abs(firsts[0] - firsts[1]).max() > 1e-4 * sigma
        return self._keeps_rows_apart

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        """The result of `fn`, which is given a copy."""
        if self._is_module:
            torch = sys.modules["torch"]
            with torch.no_grad():
                return _checked(self._call_module(torch.from_dlpack(x.copy()), sigma), x, "fn")
        if self._takes_batches(x, sigma):
            return _checked(self._call(x.copy(), sigma), x, "fn")
        return np.stack([_checked(self._call(signal.copy(), sigma), signal, "fn") for signal in x])

    def vjp_rows(self, x: Array, v: Array) -> Array:
        if not self._is_module:
            return super().vjp_rows(x, v)
        torch = sys.modules["torch"]
        # Checkpointed layers run again in the backward pass, so the mode must last through it.
        with torch.enable_grad(), evaluation_mode(self.fn):
            signals = torch.from_dlpack(x.copy()).requires_grad_()
            denoised = self._call_module(signals, self.sigma)
            if not denoised.requires_grad:
                return super().vjp_rows(x, v)
            weights = torch.from_dlpack(v.copy()).to(denoised.dtype)
            return _checked(torch.autograd.grad(denoised, signals, weights)[0], x, "fn")


class DensityPrior(Prior):
    """The prior with a density that you give.

    Args:
        log_density: A function from (rows, *shape) signals to the logarithm of the density of each,
            up to a constant.
        score: A function from such signals to the gradient of that logarithm.
        ndim: How many axes a signal has, for the `score` method.

    Example:
        >>> prior = pi.DensityPrior(lambda x: -(x**4).sum(axis=1), lambda x: -4 * x**3)
        >>> prior.score([1, -2])
        array([-4., 32.])
    """

    has_density = True

    def __init__(
        self,
        log_density: Callable[[Array], ArrayLike],
        score: Callable[[Array], ArrayLike],
        ndim: int = 1,
    ) -> None:
        if not callable(log_density) or not callable(score):
            raise TypeError("log_density and score must be functions of a batch of signals.")
        self._log_density, self._score = log_density, score
        self.ndim = require_integer(ndim, "ndim")

    def density_rows(self, x: Array) -> tuple[Array, Array]:
        values = as_array(detached(self._log_density(x.copy())), "The result of log_density")
        if values.shape != x.shape[:1]:
            raise ValueError(f"log_density must return shape {x.shape[:1]}, not {values.shape}.")
        return values, _checked(self._score(x.copy()), x, "score")
