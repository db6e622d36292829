"""A result at a glance: the input, the estimate, its band and the noise's spectrum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from ..arrays import Array, as_array, require_positive, split_masked, to_host
from ..covariances import Covariance
from ..inference import Result
from .canvas import BAND_STDS, blank_figure
from .spectra import covariance_of_row, data_spectrum, decibels, model_spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SIGNALS = 4
_MOST_POINTS = 4000  # A longer curve is drawn by its extremes in half as many bins.
_DETAIL_SAMPLES = 160
_GREY_QUANTILES = (0.002, 0.998)
_FEW_DECADES = 0.003  # In cycles a sample. An axis that starts above it needs more labels.
_INPUT_COLOUR = "0.45"


@dataclass(frozen=True)
class View:
    """One signal of a result, on the host."""

    observed: Array  # NaN marks a gap.
    x: Array
    std: Array | None
    baseline: Array | None
    noise: Covariance
    name: str = ""


def overview(
    result: Result,
    observed: ArrayLike,
    axes: int | Sequence[int] | None = None,
    rows: Sequence[int] | None = None,
    *,
    step: float = 1,
    unit: str = "samples",
) -> "Figure":
    """Draw the input, the estimate, its 95% band, and the spectra of the input and the noise.

    A long 1-D signal also gets a close view of its largest swing. An image gets a map of the
    band's half-width, and the row that varies most. A volume is shown by the slice that does.

    Args:
        result: The result of an inference call.
        observed: The observations that it came from. NaN and masked samples are gaps.
        axes: The one to three axes that a signal runs along, as in `deconvolve`. The others are
            the batch. By default the whole array is one signal.
        rows: Which signals of the flattened batch to draw. By default they are the first four.
        step: The distance between the samples of a 1-D signal.
        unit: The unit of `step`. With "s", frequencies are in Hz.

    Returns:
        A Matplotlib figure.

    Example:
        >>> y = np.sin(np.arange(300) / 9) + np.random.default_rng(0).normal(0, 0.1, (2, 300))
        >>> result = pi.deconvolve(y, [0.25, 0.5, 0.25], "stationary")
        >>> pi.plot.overview(result, y, axes=-1, step=0.001, unit="s").savefig("overview.png")
    """
    return draw(views_of(result, observed, axes, rows), require_positive(step, "step"), unit)


def views_of(
    result: Result,
    observed: ArrayLike,
    axes: int | Sequence[int] | None,
    rows: Sequence[int] | None,
) -> list[View]:
    """The arguments are those of `overview`."""
    values, present = split_masked(observed, "observed")
    y = as_array(values, "observed")
    x = as_array(result.x, "result.x")
    own = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim, "axes")
    if not 1 <= len(own) <= 3:
        raise ValueError(f"axes must name the one to three axes of a signal. x is {x.shape}.")
    batch = tuple(n for axis, n in enumerate(x.shape) if axis not in own)
    if y.ndim != x.ndim or batch != tuple(n for axis, n in enumerate(y.shape) if axis not in own):
        raise ValueError(
            f"observed must have the axes and the batch of the result, {x.shape}, not {y.shape}."
        )
    count = math.prod(batch)
    chosen = range(min(count, MOST_SIGNALS)) if rows is None else rows
    if not len(chosen) or not all(0 <= row < count for row in chosen):
        raise ValueError(f"rows must hold numbers from 0 to {count - 1}, not {rows}.")

    def signal(array: Any, row: int) -> Any:
        if array is None:
            return None
        moved = np.moveaxis(as_array(array, "observed"), own, range(-len(own), 0))
        return np.array(to_host(moved[np.unravel_index(row, batch)]), np.float64)

    def view(row: int) -> View:
        seen = signal(y, row)
        return View(
            observed=seen if present is None else np.where(signal(present, row), seen, np.nan),
            x=signal(x, row),
            std=signal(result.std, row),
            baseline=signal(result.baseline, row),
            noise=covariance_of_row(result.noise, row),
            name=f"row {row}" if count > 1 else "",
        )

    return [view(row) for row in chosen]


def draw(views: Sequence[View], step: float = 1, unit: str = "samples") -> "Figure":
    """A block of panels for each view. Each panel's label is its block's number and its name."""
    ndim = views[0].x.ndim
    if ndim == 1:
        is_long = len(views[0].x) > 2 * _DETAIL_SAMPLES
        block = [
            ["input", "input", "spectra"],
            ["estimate", "estimate", "detail" if is_long else "spectra"],
        ]
        size = (13.0, 6.0 if len(views) == 1 else 4.4)
    elif len(views) == 1:
        block = [["input", "estimate", "band"], ["detail", "detail", "spectra"]]
        size = (13.0, 8.0)
    else:
        block = [["input", "estimate", "band", "detail", "spectra"]]
        size = (20.0, 3.7)
    figure = blank_figure(size[0], size[1] * len(views))
    mosaic: Any = [[f"{k} {name}" for name in row] for k in range(len(views)) for row in block]
    everything = figure.subplot_mosaic(mosaic)
    for k, view in enumerate(views):
        panels = {name: everything[f"{k} {name}"] for row in block for name in row}
        if ndim == 1:
            _draw_curves(panels, view, step, unit)
            _draw_spectra(panels["spectra"], view, step, unit)
        else:
            _draw_images(panels, view)
            _draw_spectra(panels["spectra"], view, 1, "pixels")
        if view.name:  # It comes from a file's header, where a dollar sign is no mathematics.
            title = f"{view.name}: {panels['input'].get_title()}"
            panels["input"].set_title(title, parse_math=False)
    return figure


def _extremes(places: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """In few enough bins to draw. Taking every nth sample instead would hide clicks."""
    if len(places) <= _MOST_POINTS:
        return places, low, high
    starts = np.linspace(0, len(places), _MOST_POINTS // 2, endpoint=False).astype(int)
    return places[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


def _draw_curve(panel: "Axes", places: Array, values: Array, **style: Any) -> None:
    if len(places) > _MOST_POINTS:
        starts, low, high = _extremes(places, values, values)
        places = np.repeat(starts, 2)
        values = np.column_stack([low, high]).ravel()
    panel.plot(places, values, linewidth=0.9, **style)
    panel.margins(x=0)


def _draw_estimate(panel: "Axes", places: Array, x: Array, std: Array | None) -> None:
    if std is not None:
        band = _extremes(places, x - BAND_STDS * std, x + BAND_STDS * std)
        panel.fill_between(*band, color="C1", alpha=0.45, linewidth=0, label="95% band")
    _draw_curve(panel, places, x, color="C0", label="estimate")


def _legend(panel: "Axes") -> None:
    panel.legend(loc="upper right", ncols=2, fontsize=8)


def _draw_curves(panels: "dict[str, Axes]", view: View, step: float, unit: str) -> None:
    label = f"{unit} from the start"
    places = step * np.arange(len(view.observed))
    _draw_curve(panels["input"], places, view.observed, color=_INPUT_COLOUR, label="input")
    if view.baseline is not None:
        _draw_curve(panels["input"], places, view.baseline, color="C2", label="baseline")
        _legend(panels["input"])
    panels["input"].set_title("input")

    places = step * np.arange(len(view.x))
    _draw_estimate(panels["estimate"], places, view.x, view.std)
    title = "estimate" if view.std is not None else "estimate (this method gives no band)"
    panels["estimate"].set(title=title, xlabel=label)
    _legend(panels["estimate"])
    if "detail" in panels:
        peak = int(np.argmax(abs(view.x - np.median(view.x))))
        first = min(max(peak - _DETAIL_SAMPLES // 2, 0), len(view.x) - _DETAIL_SAMPLES)
        near = slice(first, first + _DETAIL_SAMPLES)
        std = None if view.std is None else view.std[near]
        _draw_estimate(panels["detail"], places[near], view.x[near], std)
        panels["detail"].set(title="estimate about its largest swing", xlabel=label)
        panels["detail"].locator_params("x", nbins=5)


def _liveliest(values: Array) -> int:
    """The index along the first axis at which `values` vary most."""
    return int(np.argmax(values.reshape(len(values), -1).var(axis=1)))


def _draw_image(panel: "Axes", image: Array, title: str, **style: Any) -> None:
    # Each image has its own scale, since a kernel's gain and a baseline change the level.
    low, high = np.nanquantile(image, _GREY_QUANTILES)
    if low == high:  # A few points on an even ground.
        low, high = np.nanmin(image), np.nanmax(image)
    is_narrow = max(image.shape) > 4 * min(image.shape)
    style = {"cmap": "gray", "vmin": low, "vmax": high} | style
    shown = panel.imshow(image, aspect="auto" if is_narrow else "equal", **style)
    panel.figure.colorbar(shown, ax=panel, shrink=0.8)
    panel.set_title(title)


def _draw_images(panels: "dict[str, Axes]", view: View) -> None:
    observed = view.observed
    x = view.x
    std = view.std
    where = ""
    if x.ndim == 3:
        depth = _liveliest(x)
        where = f", slice {depth}"
        # In the modes "full" and "valid" one volume has a margin around the other.
        observed = observed[np.clip(depth + (len(observed) - len(x)) // 2, 0, len(observed) - 1)]
        x = x[depth]
        std = None if std is None else std[depth]
    _draw_image(panels["input"], observed, "input" + where)
    _draw_image(panels["estimate"], x, "estimate" + where)
    if std is None:
        panels["band"].set_axis_off()
        panels["band"].set_title("this method gives no band")
    else:
        title = "half-width of the 95% band"
        _draw_image(panels["band"], BAND_STDS * std, title, cmap="viridis", vmin=0)
    row = _liveliest(x)
    detail = panels["detail"]
    _draw_estimate(detail, np.arange(x.shape[1]), x[row], None if std is None else std[row])
    detail.set(title=f"estimate along row {row}", xlabel="column")
    _legend(detail)


def _draw_spectra(panel: "Axes", view: View, step: float, unit: str) -> None:
    shape = view.observed.shape
    lowest = 0.5
    for axis, letter in enumerate("zyx"[-len(shape) :]):
        if shape[axis] < 2:
            continue
        along = f" along {letter}" if len(shape) > 1 else ""
        linestyle = (":", "--", "-")[axis - len(shape)]
        seen = data_spectrum(view.observed, axis)
        fitted = model_spectrum(view.noise, shape, axis)
        lowest = min(lowest, seen[0][0])
        for name, colour, (frequency, power) in (
            ("input", _INPUT_COLOUR, seen),
            ("noise", "C3", fitted),
        ):
            style: dict[str, Any] = {"color": colour, "linestyle": linestyle, "linewidth": 1}
            panel.plot(frequency / step, decibels(power), label=name + along, **style)
    one = unit.removesuffix("s") if unit in ("samples", "pixels") else unit
    label = "Hz" if unit == "s" else f"cycles per {one}"
    panel.set_xlim(min(lowest, 0.25) / step, 0.5 / step)
    panel.set_xscale("log")
    panel.set(title="spectra", xlabel=f"frequency ({label})", ylabel="power (dB)")
    if lowest > _FEW_DECADES:
        panel.locator_params("x", subs=(1, 2, 5))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.tick_params("x", which="minor", labelbottom=False)  # They would run into each other.
    if panel.lines:
        panel.legend(fontsize=8)
