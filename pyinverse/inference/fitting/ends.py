"""Records whose signal starts from rest, or was padded with zeros, and so is no window.

A stationary prior cannot follow the step to zero just outside such a record, and would spread it
inside. Where an end of a record shows that step, it gets back what a continuing signal would have
added. Where there is little noise, a false alarm would force a wild signal to explain the edge, so
the zeros must also fit the record better than a continuing signal does.
"""

import numpy as np

from ...arrays import Array, to_host
from ...backends.arithmetic import multiply
from ...backends.fourier import filtered
from ...covariances import Covariance, group_rows
from ...linalg.cg import conjugate_gradients, signal_dots
from ...operators import Convolution
from .. import tuning
from ..solvers.periodic.border import Border
from ..solvers.periodic.grid import spectral_means
from ..solvers.periodic.window import Spectra, Window


def may_be_cut_off(window: Window) -> Array:
    """The numbers of the rows whose signal needs a jump near an end, beyond chance. That is much
    quicker to see than whether zeros explain it."""
    spectra = window.spectra
    blur = window.blur
    innovation = window.pilot.innovation
    # These gains lead to the signal's innovations, which a jump makes large.
    gains = multiply(spectra.precision, np.sqrt(spectra.signal))
    scores = filtered(innovation, blur.adjoint_gains(gains, innovation), out=blur.in_shape)
    reach = blur.taps[0] + tuning.END_MARGIN
    near = to_host(np.concatenate([scores[:, :reach], scores[:, -reach:]], axis=1))
    variances = 1 - to_host(spectral_means(spectra.hidden, blur.grid))
    return np.flatnonzero(abs(near).max(axis=1) ** 2 > 2 * np.log(near.size) * variances)


def end_corrections(
    kernel: Array, signal: Covariance, noise: Covariance, y: Array, doubted: Array
) -> Array:
    """What to add to the first and to the last samples that see the outside, as (2, rows, spare),
    for the `doubted` rows of y. There may be a `kernel` for each of those."""
    spare = kernel.shape[-1] - 1
    length = min(y.shape[1], spare + max(tuning.CHECKED_SAMPLES, 2 * spare))
    corrections = np.zeros((2, len(doubted), spare))
    ways = (1, -1)
    starts = to_host(np.stack([y[:, ::way][:, :length][doubted] for way in ways]))
    for correction, start, way in zip(corrections, starts.astype(np.float64), ways, strict=True):
        taps = kernel[..., ::way]
        inner = Spectra(taps, (length - spare,), signal, noise, start, further_room=2 * spare)
        window = Window.of(inner, start[:, spare:], None)
        start -= start[:, spare : spare + 1] - window.y[:, :1]  # Any offset.
        zeros = _zeros_before(window.at_least_precision(), start[:, :spare])
        for outside, rows in group_rows(zeros):
            if outside:
                own = taps[rows] if inner.blur.is_bank else taps
                spectra = Spectra(own, (length,), signal, noise, start, further_room=spare)
                missing = _missing(spectra, start[rows], window.level[rows], outside)
                correction[rows] = missing[:, :spare][:, ::way]
    return corrections


def _zeros_before(inner: Window, edge: Array) -> Array:
    """For each row, how many of the signal's first samples are zero, if its `edge` shows any.

    The `inner` samples, which cannot see them, predict the edge with and without a signal there.
    """
    spare = edge.shape[1]
    x = np.hstack([inner.pilot.x[:, -spare:], inner.pilot.x[:, :spare]])
    blur = Convolution(inner.blur.kernel, 2 * spare, "valid")

    def misfit(outside: int) -> Array:
        predicted = blur(x * (np.arange(2 * spare) >= outside))
        return np.asarray(((edge - predicted) ** 2).sum(axis=1))

    continuing = misfit(0)
    innovation = np.exp(-inner.spectra.mean(np.log(inner.spectra.precision)))
    surprising = continuing > tuning.END_SURPRISE * spare * innovation
    if not surprising.any():
        return np.zeros(len(x), int)
    # The outside ends where the kernel's origin says: at its first tap, or at its middle.
    lengths = np.unique([0, spare // 2, (spare + 1) // 2, spare])
    misfits = [tuning.END_MISFIT * continuing, *map(misfit, lengths[1:])]
    return np.asarray(lengths[np.argmin(misfits, axis=0)] * surprising)


def _missing(spectra: Spectra, y: Array, level: Array, outside: int) -> Array:
    """The blur of the signal's first samples, as the posterior would continue it into them.

    It is zero for rows whose whitened misfit is less with no zeros there.
    """
    blur = spectra.blur
    inside = np.arange(blur.grid[0]) >= outside
    border = Border(blur, spectra.precision, y)

    def observed(x: Array) -> Array:
        return filtered(x, blur.transfer)[blur.seen]

    def signal_of(dual: Array) -> Array:
        return filtered(inside * filtered(blur.padded(dual), blur.adjoint_transfer), spectra.signal)

    def covariance(dual: Array) -> Array:
        noise = filtered(blur.padded(dual), spectra.noise)[blur.seen]
        return observed(inside * signal_of(dual)) + noise

    def window_inverse(residual: Array) -> Array:
        return filtered(border.fill(blur.padded(residual)), spectra.precision)[blur.seen]

    def misfit(values: Array) -> Array:
        centred = values - level * blur.passed(values)
        return signal_dots(centred, window_inverse(centred), 1)

    centred = y - observed(level * inside)
    noise_share = spectra.noise_variance**0.5 / (float(centred.std()) or 1)
    rtol = max(tuning.CG_NOISE_SHARE * min(noise_share, 1), tuning.TIGHTEST_END_CG)
    dual = conjugate_gradients(
        covariance, centred, window_inverse, 1, rtol, tuning.END_ITERATIONS, may_stall=True
    ).x
    x = level + signal_of(dual)
    missing = observed(~inside * x)
    # A record that opens in silence has no step, whatever the model expects before it.
    before, after = (abs(x[:, at : at + outside]).max(axis=1, keepdims=True) for at in (0, outside))
    missing *= after > tuning.END_STEP * before
    # The two agree once the solve has converged. Either may be too low before that.
    with_zeros = np.maximum(signal_dots(centred, dual, 1), misfit(y + missing))
    return missing * (with_zeros < misfit(y))
