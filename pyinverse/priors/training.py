"""Trains a denoiser by Adam, on centred data of unit spread."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..arrays import Array, to_device_of, to_host
from ..backends.contract import RELU, SILU, Layer
from ..backends.random import philox_normals
from ..backends.replay import Matmul, replayed
from ..linalg.moments import Moments
from ..progress import Progress
from .network import backward, forward, with_shortcut

_BATCH = 128
_STEPS_A_ROUND = 200
_PATIENCE = 3
_DECAY = 0.3
_DECAYS = 4


def _views(flat: Array, widths: Sequence[int], activations: Sequence[int]) -> list[Layer]:
    """Layers that lie in one array, so that an Adam step is a few calls."""
    layers, start = [], 0
    for (inputs, outputs), activation in zip(pairwise(widths), activations, strict=True):
        middle, end = start + inputs * outputs, start + (inputs + 1) * outputs
        layers.append(
            Layer(flat[start:middle].reshape(outputs, inputs), flat[middle:end], activation)
        )
        start = end
    return layers


class _Adam:
    def __init__(self, parameters: Array) -> None:
        self.parameters = parameters
        self.gradient = np.zeros_like(parameters)
        self._mean = np.zeros_like(parameters)
        self._square = np.zeros_like(parameters)
        self._rate = np.zeros_like(parameters[:1])  # An array, so that a replayed step sees it.
        self._steps = 0

    def prepare(self, rate: float) -> None:
        """Sets the rate of the next step."""
        self._steps += 1
        warm_up = min(1, self._steps / 50)
        self._rate[...] = rate * warm_up * math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)

    def step(self) -> None:
        """The running means are kept unscaled, and the gradient is used up as scratch."""
        scratch = self.gradient
        scratch += 1e-15  # Dead units would decay into subnormal numbers, which are slow.
        self._mean *= 0.9
        self._mean += scratch
        self._square *= 0.99
        self._square += np.square(scratch, out=scratch)
        np.sqrt(self._square, out=scratch)
        scratch += 1e-6
        np.divide(self._mean, scratch, out=scratch)
        scratch *= self._rate
        self.parameters -= scratch


def train_denoiser(
    X: Array,
    sigma: float,
    widths: Sequence[int],
    activations: Sequence[int],
    max_steps: int,
    rng: np.random.Generator,
    report: Progress,
) -> tuple[list[Layer], list[float]]:
    """The best layers on held-out examples, and the held-out loss of each round over σ².

    `X` is float32 and shuffled. The rate falls when that loss stalls or the steps run out.
    """
    n, key = X.shape[1], int(rng.integers(1 << 63))
    held = min(max(1, len(X) // 10), 2048)
    clean, training = np.tile(X[:held], (max(1, 2048 // held), 1)), X[held:]
    noisy = clean + sigma * philox_normals(clean, key, step=0)

    # The score is the small difference r(x) − x, which a network that must also carry x itself gets
    # badly wrong. So where it can, it learns only what the best linear denoiser leaves over.
    has_shortcut = set(activations[:-1]) <= {RELU, SILU}
    S = Moments.of(X.shape[:1], X=X).covariance
    linear = has_shortcut * np.linalg.solve(S + sigma**2 * np.eye(n), S)
    shortcut = to_device_of(linear, X, np.float32)
    clean -= noisy @ shortcut

    start = np.zeros(sum((i + 1) * o for i, o in pairwise(widths)), np.float32)
    for layer in _views(start, widths, activations)[: len(activations) - has_shortcut]:
        layer.weights[...] = (
            rng.standard_normal(layer.weights.shape) / layer.weights.shape[1] ** 0.5
        )
    adam = _Adam(to_device_of(start, X))
    layers, gradients = (
        _views(flat, widths, activations) for flat in (adam.parameters, adam.gradient)
    )
    top_rate, rounds = (
        0.01 * min(1, (64 / max(widths)) ** 0.75),
        math.ceil(max_steps / _STEPS_A_ROUND),
    )

    def held_out_loss() -> float:
        return float(np.mean((forward(layers, noisy) - clean) ** 2)) / sigma**2

    targets, noise = np.empty((2, _BATCH // 2, n), X.dtype, like=X)
    inputs = np.empty((_BATCH, n), X.dtype, like=X)

    def descend(matmul: Matmul) -> None:
        # Opposite noises on one example cancel most of each other's share of the gradient.
        np.add(targets, noise, out=inputs[: len(targets)])
        np.subtract(targets, noise, out=inputs[len(targets) :])
        tape: list[tuple[Array, Array]] = []
        errors = forward(layers, inputs, tape, matmul) + matmul(inputs, shortcut)
        halves = errors.reshape(2, -1, n)
        halves -= targets
        backward(layers, tape, errors, gradients, matmul)
        adam.step()

    take_step = replayed(descend, X, products=3 * _BATCH * start.size)
    best, losses, stalled, decays = adam.parameters.copy(), [held_out_loss()], 0, 0
    for done in range(rounds):
        picks = to_device_of(rng.integers(len(training), size=(_STEPS_A_ROUND, _BATCH // 2)), X)
        for step, rows in enumerate(picks, done * _STEPS_A_ROUND):
            np.take(training, rows, axis=0, out=targets)
            np.multiply(philox_normals(targets, key, step + 1), sigma, out=noise)
            remaining = 1 - step / (rounds * _STEPS_A_ROUND)
            adam.prepare(top_rate * min(remaining, _DECAY**decays))
            take_step()
        losses.append(held_out_loss())
        report.step(_STEPS_A_ROUND, loss=losses[-1])
        if losses[-1] <= min(losses):
            best[...], stalled = adam.parameters, 0
        elif (stalled := stalled + 1) == _PATIENCE:
            decays, stalled = decays + 1, 0
            if decays > _DECAYS:
                break
    trained = _views(to_host(best).astype(np.float64), widths, activations)
    return with_shortcut(
        trained, linear.T, 20 + 2 * float(abs(X).max())
    ) if has_shortcut else trained, losses
