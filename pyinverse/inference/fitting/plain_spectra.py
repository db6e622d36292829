"""White noise under a complex signal whose log spectrum is flat, or has a few harmonics."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...backends.blas import serial_blas
from .. import tuning
from .scoring import Fit, best_fit, deviances, schwarz_penalty

_MOST_HARMONICS = 3  # Along each axis.
_MOST_FREQUENCIES = 1 << 14  # More are thinned out.
_RANGE = 30.0  # Of each logarithm, about its start.


@dataclass(frozen=True)
class WhiteNoise:
    variance: float
    doubt: float = 0.0  # What the estimate's error gains if that is one standard error too low.


class PlainSpectra:
    """For (kernels, *grid) periodograms that are each the mean of `count`, under this `gain`."""

    def __init__(self, power: Array, gain: Array, count: float) -> None:
        places = np.arange(1, power.size, max(1, power.size // _MOST_FREQUENCIES) | 1)
        places = places[places % power[0].size > 0]  # The mean was removed.
        self._used = places % power[0].size
        self._power = power.ravel()[places] + 1e-300
        self._gain = gain.ravel()[places]
        self._count = count
        turns = np.meshgrid(*map(np.fft.fftfreq, power.shape[1:]), indexing="ij")
        self._angles = 2 * np.pi * np.reshape(turns, (len(turns), -1))[:, self._used]

    def log_likelihood(self, signal: Array, noise: float) -> float:
        return -self._cost(signal.ravel()[self._used] * self._gain + noise)

    def _cost(self, total: Array) -> float:
        return self._count * float(np.sum(deviances(1.0, total / self._power)))

    def best(self, noise: float) -> Fit[WhiteNoise]:
        """From a guess at its variance. It scores its log likelihood, less Schwarz's penalty."""
        with serial_blas():
            return best_fit(self._fit(count, noise) for count in range(_MOST_HARMONICS + 1))

    def _fit(self, harmonics: int, noise: float) -> Fit[WhiteNoise]:
        from scipy.optimize import minimize

        angles = np.multiply.outer(np.arange(1, harmonics + 1), self._angles)
        angles = angles.reshape(-1, len(self._power))
        basis = np.vstack([np.ones(len(self._power)), np.cos(angles), np.sin(angles)])
        units = self._gain * (self._power.mean() / self._gain.mean())
        # Where the data leave the split open, it is settled as for real signals.
        pull = np.zeros(1 + len(basis))
        pull[:2] = tuning.NOISE_PULL, tuning.SIGNAL_PULL

        def cost(logs: Array) -> tuple[float, Array]:
            floor = noise * np.exp(logs[0])
            signal = units * np.exp(logs[1:] @ basis)
            total = signal + floor
            slope = self._count * (1 - self._power / total) / total
            gradient = np.append(floor * slope.sum(), basis @ (signal * slope))
            return self._cost(total) - float(pull @ logs), gradient - pull

        limits = [(-_RANGE, _RANGE)] * len(pull)
        found = minimize(cost, np.zeros(len(pull)), jac=True, method="L-BFGS-B", bounds=limits)
        penalty = schwarz_penalty(len(basis) - 1, self._count * len(self._power))
        score = -(found.fun + pull @ found.x) - penalty
        variance = noise * float(np.exp(found.x[0]))
        doubt = self._doubt(variance, units * np.exp(found.x[1:] @ basis), basis)
        return Fit(WhiteNoise(variance, doubt), float(score), bool(found.success))

    def _doubt(self, noise: float, signal: Array, basis: Array) -> float:
        """By Fisher's information. The noise can be no more than the least of the total power."""
        total = signal + noise
        least = total.min()
        slopes = np.vstack([np.full(len(total), least), basis * signal]) / total
        information = self._count * slopes @ slopes.T
        information += tuning.QUIETEST * np.trace(information) * np.eye(len(slopes))
        error = least * np.sqrt(np.linalg.inv(information)[0, 0])
        return float(min(error, least - noise) * np.mean((signal / total) ** 2 / self._gain))
