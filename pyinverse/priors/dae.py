"""The denoising autoencoder."""

import itertools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Array,
    Cache,
    RandomLike,
    ShapeLike,
    as_array,
    as_examples,
    as_generator,
    as_parameter,
    as_shape,
    as_table,
    contiguous,
    require_choice,
    require_finite,
    require_integer,
    require_memory,
    require_positive,
    returned_like,
    row_slices,
    split_batch,
    to_device_of,
)
from ..backends.contract import ACTIVATIONS, LINEAR, MOST_LAYERS, Layer
from ..progress import Callback, Progress
from .base import DEFAULT_SMOOTHING, Prior
from .mixture import MixturePrior
from .mixture_fit import fit_mixture
from .network import backward, between, forward
from .training import train_denoiser

type ActivationsLike = str | Sequence[str | None]

_LARGEST_GUIDED = 256


def _activation_codes(activations: ActivationsLike, hidden_layers: int) -> list[int]:
    names = [activations] * hidden_layers if isinstance(activations, str) else list(activations)
    names = ["linear" if name in (None, "identity") else name for name in names]
    if names[hidden_layers:] == ["linear"]:
        names.pop()
    if len(names) != hidden_layers or hidden_layers >= MOST_LAYERS:
        raise ValueError(
            f"Give one activation for each of the {hidden_layers} hidden layers, of which there "
            f"may be {MOST_LAYERS - 1}. The last layer is linear."
        )
    return [ACTIVATIONS.index(require_choice(a, "activations", ACTIVATIONS)) for a in names] + [
        LINEAR
    ]


class DAE(Prior):
    """A denoising autoencoder: a multilayer perceptron that removes white noise of one level.

    Args:
        weights: A matrix for each layer, which computes ``x @ weights + bias``.
        biases: A vector for each layer.
        activations: "relu", "tanh", "silu" or "linear": one name, or one for each hidden layer.
        sigma: The standard deviation of the noise that it removes.
        shape: The shape of a signal, if it is not flat.
        guide: A `MixturePrior` of the same signals, from which chains start.

    Example:
        >>> halving = pi.DAE([np.eye(2) / 2], [np.zeros(2)], [], sigma=1)
        >>> halving.denoise([2, 4])
        array([1., 2.])
    """

    has_fixed_level = True

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        activations: ActivationsLike,
        sigma: float,
        *,
        shape: ShapeLike | None = None,
        guide: MixturePrior | None = None,
    ) -> None:
        self.weights = [as_parameter(w, f"weights[{i}]", ndim=2) for i, w in enumerate(weights)]
        self.biases = [as_parameter(b, f"biases[{i}]", ndim=1) for i, b in enumerate(biases)]
        widths = [len(bias) for bias in self.biases[-1:] + self.biases]
        shapes, wanted = (
            [w.shape for w in self.weights],
            list(itertools.pairwise(widths)),
        )
        if shapes and shapes != wanted and shapes == [pair[::-1] for pair in wanted]:
            self.weights, shapes = [w.T for w in self.weights], wanted  # As torch stores them.
        if not shapes or shapes != wanted:
            raise ValueError(f"For these biases, weights must have shapes {wanted}, not {shapes}.")
        codes = _activation_codes(activations, len(shapes) - 1)
        self.activations = [ACTIVATIONS[code] for code in codes[:-1]]
        self.sigma, self.guide = require_positive(sigma, "sigma"), guide
        self.shape = self._shape = as_shape(widths[0] if shape is None else shape)
        self.ndim = len(self._shape)
        self.require_fit((widths[0],))
        self.losses: list[float] = []
        self._cache = Cache()

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        rng: RandomLike = 0,
        *,
        sigma: float | None = None,
        hidden: ShapeLike | None = None,
        activations: ActivationsLike = "relu",
        max_steps: int = 6000,
        ndim: int = 1,
        progress: bool = False,
        callback: Callback | None = None,
    ) -> Self:
        """Train on clean examples, stopping early by the error on a tenth of them.

        Args:
            X: At least ten examples, all of one shape.
            rng: A seed or a `numpy.random.Generator`. With None, the result differs each time.
            sigma: The noise level to train at. By default it is a tenth of the examples' standard
                deviation.
            hidden: The widths of the hidden layers, or one width for three layers. By default twice
                the signal's size, and at least 64. With ReLU or SiLU activations each layer gets a
                signal's size more, which carries the best linear denoiser.
            activations: "relu", "tanh", "silu" or "linear": one name, or one for each hidden layer.
            max_steps: The most steps of training.
            ndim: How many last axes make one signal.
            progress: Whether to show a progress bar.
            callback: A function that is called with a report as the work goes on.

        Returns:
            The trained prior. For signals of up to 256 samples it has a `guide`.

        Example:
            >>> X = pi.AutoregressiveCov([0.9]).sample(4, size=100, rng=0)
            >>> pi.DAE.fit(X, sigma=0.2, hidden=[8], max_steps=50)
            <DAE 4 → 12 → 4, sigma 0.2>
        """
        table = as_table(as_examples(X, "X", require_integer(ndim, "ndim")), "DAE.fit", minimum=10)
        generator, shape = as_generator(rng), table.shape[1:]
        flat, n = table.reshape(len(table), -1), math.prod(shape)
        hidden = max(64, 2 * n) if hidden is None else hidden
        depth = 3 if isinstance(activations, str) else len(activations)
        widths = [n, *(as_shape(hidden, "hidden") * (1 if np.iterable(hidden) else depth)), n]
        codes = _activation_codes(activations, len(widths) - 2)
        size = sum(a * b for a, b in itertools.pairwise(widths))
        require_memory(8 * size, "This network", "Train on patches, and use Patchwise.")

        centre = flat.mean(axis=0, dtype=np.float64)
        standard = flat[generator.permutation(len(flat))] - centre
        spread = float(np.sqrt(np.mean(standard**2)))
        if not spread:
            raise ValueError("The examples in X are all the same, so there is nothing to learn.")
        sigma = DEFAULT_SMOOTHING * spread if sigma is None else require_positive(sigma, "sigma")
        beside = as_array(X, "X") if hasattr(X, "device") else flat
        standard = to_device_of(standard / spread, beside, np.float32)
        with Progress("DAE", require_integer(max_steps, "max_steps"), progress, callback) as report:
            layers, losses = train_denoiser(
                standard, sigma / spread, widths, codes, max_steps, generator, report
            )
        layers = between(layers, np.eye(n) / spread, -centre / spread, spread * np.eye(n), centre)

        guide = None
        if n <= _LARGEST_GUIDED:
            weights, means, covs = fit_mixture(flat, None, generator, Progress("guide", None), 64)
            guide = MixturePrior(weights, means.reshape(-1, *shape), covs)
        matrices, biases = [layer.weights.T for layer in layers], [layer.bias for layer in layers]
        trained = cls(
            matrices, biases, [ACTIVATIONS[c] for c in codes], sigma, shape=shape, guide=guide
        )
        trained.losses = losses
        return trained

    def layers(self) -> list[Layer]:
        codes = _activation_codes(self.activations, len(self.activations))
        return [
            Layer(w.T, b, code) for w, b, code in zip(self.weights, self.biases, codes, strict=True)
        ]

    def layers_like(self, x: Array) -> list[Layer]:
        return self._cache.get_or_make(
            (x.dtype, str(x.device)),
            lambda: [
                Layer(contiguous(to_device_of(w, x), x.dtype), to_device_of(b, x, x.dtype), code)
                for w, b, code in self.layers()
            ],
        )

    def denoise_rows(self, x: Array, sigma: float) -> Array:
        """The network's output. `sigma` must be its own."""
        if not math.isclose(sigma, self.sigma):
            raise ValueError(f"This DAE was trained for sigma = {self.sigma:g}, not {sigma:g}.")
        flat, layers = x.reshape(len(x), -1), self.layers_like(x)
        result = np.empty_like(flat)
        for part in row_slices(flat, min(1024, 4 * max(map(len, self.biases)))):
            result[part] = forward(layers, flat[part])
        return result.reshape(x.shape)

    def vjp_rows(self, x: Array, v: Array) -> Array:
        flat, layers = x.reshape(len(x), -1), self.layers_like(x)
        result = np.empty_like(flat)
        for part in row_slices(flat, sum(map(len, self.biases))):
            tape: list[tuple[Array, Array]] = []
            forward(layers, flat[part], tape)
            result[part] = backward(layers, tape, v.reshape(flat.shape)[part])
        return result.reshape(x.shape)

    def vjp(self, x: ArrayLike, v: ArrayLike) -> Array:
        """Multiply by the transpose of the denoiser's Jacobian J.

        Args:
            x: The signals at which J is taken.
            v: A vector for each, with the shape of `x`.

        Returns:
            ``Jᵀ v``, with the shape of `x`.

        Example:
            >>> halving = pi.DAE([np.eye(2) / 2], [np.zeros(2)], [], sigma=1)
            >>> halving.vjp([0, 0], [2, 4])
            array([1., 2.])
        """
        at, along = contiguous(as_array(x, "x")), as_array(v, "v")
        split_batch(at, self._shape, "x")
        if along.shape != at.shape:
            raise ValueError(f"v must have x's shape {at.shape}, not {along.shape}.")
        require_finite(at, "x")
        require_finite(along, "v")
        rows = [contiguous(array, at.dtype).reshape(-1, *self._shape) for array in (at, along)]
        return returned_like(self.vjp_rows(*rows).reshape(at.shape) if at.size else at.copy(), x)

    def __repr__(self) -> str:
        widths = " → ".join(str(len(bias)) for bias in self.biases[-1:] + self.biases)
        return f"<DAE {widths}, sigma {self.sigma:.4g}>"
