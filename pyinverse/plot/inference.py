"""Estimates, noises and traces."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, ShapeLike, as_array, as_shape, to_host
from ..covariances import Covariance, DiagonalCov, FullCov, GroupedCov
from ..inference import Result
from ..likelihoods import Likelihood
from .canvas import BAND_STDS, new_figure
from .spectra import decibels, gaussian_part, model_spectrum

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type BatchIndex = int | tuple[int, ...]

_MOST_LINES = 10
_IMAGE_SIDE = 128


def _host(values: Any, index: Any = ()) -> Array:
    return to_host(as_array(values[index] if index != () else values, "values"))


def estimate(
    result: Result,
    index: BatchIndex = (),
    truth: ArrayLike | None = None,
    observed: ArrayLike | None = None,
) -> "Figure":
    """Draw one estimate with its uncertainty: a 95% band in 1-D, and a map in 2-D.

    Args:
        result: The result of an inference call.
        index: Which signal of the batch to draw. It is not needed for a single signal.
        truth: The true signal, to draw beside it.
        observed: Its observation, to draw beside it.

    Returns:
        A Matplotlib figure.

    Example:
        >>> white = pi.IsotropicCov(std=1)
        >>> result = pi.reconstruct(np.eye(5), np.ones((3, 5)), white, white)
        >>> pi.plot.estimate(result, index=2).savefig("estimate.png")
    """
    x, std = _host(result.x, index), None if result.std is None else _host(result.std, index)
    others = {
        name: _host(v) for name, v in (("observed", observed), ("true", truth)) if v is not None
    }
    if x.ndim == 2:
        return _images(others | {"estimate": x}, std)
    if x.ndim != 1:
        raise ValueError(f"index must pick one 1-D or 2-D signal, but leaves shape {x.shape}.")
    figure, ((panel,),) = new_figure(1, 1, (9, 3.2))
    for (name, values), colour in zip(
        others.items(),
        ("0.72", "black")[-len(others) :] if truth is not None else ("0.72",),
        strict=False,
    ):
        panel.plot(values, color=colour, linewidth=0.9, label=name)
    if std is not None:
        band = x - BAND_STDS * std, x + BAND_STDS * std
        panel.fill_between(np.arange(len(x)), *band, alpha=0.25, linewidth=0, label="95% band")
    panel.plot(x, color="C0", linewidth=1.2, label="estimate")
    panel.set_xlabel("sample")
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def _images(images: dict[str, Array], std: Array | None) -> "Figure":
    figure, (panels,) = new_figure(1, len(images) + (std is not None), (3.8, 3.8))
    low, high = np.quantile(images["estimate"], [0.002, 0.998])
    for panel, (name, image) in zip(panels, images.items(), strict=False):
        panel.imshow(image, cmap="gray", vmin=low, vmax=high)
        panel.set(title=name, xticks=[], yticks=[])
    if std is not None:
        figure.colorbar(panels[-1].imshow(std, vmin=0), shrink=0.7)
        panels[-1].set(title="standard deviation", xticks=[], yticks=[])
    return figure


def noise(cov: Covariance | GroupedCov | Likelihood, shape: ShapeLike | None = None) -> "Figure":
    """Draw a full covariance as a matrix, a diagonal one as levels, and any other as a spectrum.

    Args:
        cov: A covariance or a noise model, such as a result's `noise`. Of many groups, the first
            ten are drawn. Counts and heavy tails are white, and are drawn at their mean power.
        shape: The shape of one signal. By default it has as many axes as the covariance.

    Returns:
        A Matplotlib figure.

    Example:
        >>> pi.plot.noise(pi.AutoregressiveCov([0.9])).savefig("noise.png")
    """
    cov = gaussian_part(cov)
    grouped = isinstance(cov, GroupedCov)
    members = (
        [cov[g] for g in range(min(len(cov), _MOST_LINES))]
        if isinstance(cov, GroupedCov)
        else [cov]
    )
    figure, ((panel,),) = new_figure(1, 1, (6, 3.8))
    for group, member in enumerate(members):
        if isinstance(member, FullCov):
            limit = abs(member.matrix).max()
            figure.colorbar(panel.imshow(member.matrix, cmap="RdBu_r", vmin=-limit, vmax=limit))
            panel.set_title("covariance" + " of group 0" * grouped)
            return figure
        if isinstance(member, DiagonalCov):
            panel.plot(
                member.std.ravel(), marker="." * (member.std.size < 60), label=f"group {group}"
            )
            panel.set(xlabel="sample", ylabel="standard deviation")
            continue
        own = (_IMAGE_SIDE,) * member.signal_ndim((_IMAGE_SIDE,) * 3) or (_IMAGE_SIDE,)
        own = own if shape is None else as_shape(shape)
        if not member.is_independent and member.lags(own) is None:
            raise TypeError(f"A {type(member).__name__} cannot be drawn.")
        if len(own) > 1:
            grid = (_IMAGE_SIDE,) * len(own)
            power = np.broadcast_to(member.spectrum(grid), (*grid[:-1], grid[-1] // 2 + 1))
            plane = np.fft.fftshift(decibels(power)[(0,) * (len(own) - 2)], 0)
            figure.colorbar(panel.imshow(plane, extent=(0, 0.5, 0.5, -0.5)), label="power (dB)")
            panel.set_title("spectrum" + " of group 0" * grouped)
            return figure
        frequency, power = model_spectrum(member, own, 0)
        panel.semilogx(frequency, decibels(power), label=f"group {group}")
        panel.set(xlabel="frequency (cycles a sample)", ylabel="power (dB)")
    if grouped:
        figure.legend(loc="outside right upper", fontsize=8)
    return figure


def traces(result: Result, index: BatchIndex = ()) -> "Figure":
    """Draw the noise level through EM's iterations, or each chain's draws of three samples.

    Args:
        result: A result of `agem`, or of `mala` with ``keep_draws=True``.
        index: Which signal of the batch to draw the chains of.

    Returns:
        A Matplotlib figure.

    Example:
        >>> white = pi.IsotropicCov(std=1)
        >>> result = pi.mala(np.eye(3), np.ones(3), white, white, keep_draws=True)
        >>> pi.plot.traces(result).savefig("traces.png")
    """
    if "noise_trace" in result.diagnostics:
        figure, ((panel,),) = new_figure(1, 1, (6, 3.8))
        trace = np.array(np.broadcast_arrays(*result.diagnostics["noise_trace"]))
        panel.semilogy(trace.reshape(len(trace), -1)[:, : 4 * _MOST_LINES], ".-", linewidth=1)
        panel.set(xlabel="EM iteration", ylabel="noise standard deviation")
        panel.locator_params("x", integer=True)
        return figure
    if result.draws is None:
        raise ValueError("Traces need a result of agem, or of mala with keep_draws=True.")
    draws = _host(result.draws)[(slice(None), slice(None), *np.index_exp[index])]
    draws = draws.reshape(*draws.shape[:2], -1)[..., :3]
    figure, panels = new_figure(draws.shape[2], 1, (8, 1.8), sharex=True)
    for k, panel in enumerate(panels[:, 0]):
        panel.plot(draws[:_MOST_LINES, :, k].T, linewidth=0.6)
        panel.set_ylabel(f"x[{k}]")
    panels[-1, 0].set_xlabel("draw")
    return figure
