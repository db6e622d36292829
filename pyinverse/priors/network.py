"""A multilayer perceptron's forward and backward passes, on any device."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..backends.contract import RELU, SILU, TANH, Layer
from ..backends.replay import Matmul


def _sigmoid(x: Array) -> Array:
    result = np.tanh(x / 2)
    result += 1
    result /= 2
    return result


def forward(
    layers: Sequence[Layer],
    x: Array,
    tape: list[tuple[Array, Array]] | None = None,
    matmul: Matmul = np.matmul,
) -> Array:
    """With `tape`, notes each layer's input and its activation's slope."""
    for weights, bias, activation in layers:
        given, slope = x, None
        x = matmul(given, weights.T)
        x += bias
        if activation == RELU:
            np.maximum(x, 0, out=x)
            slope = None if tape is None else x > 0
        elif activation == TANH:
            np.tanh(x, out=x)
            slope = None if tape is None else 1 - x * x
        elif activation == SILU:
            gate = _sigmoid(x)
            x *= gate
            slope = None if tape is None else gate + x * (1 - gate)
        if tape is not None:
            tape.append((given, slope))
    return x


def backward(
    layers: Sequence[Layer],
    tape: list[tuple[Array, Array]],
    v: Array,
    gradients: Sequence[Layer] | None = None,
    matmul: Matmul = np.matmul,
) -> Array:
    """``Jᵀ v`` for the input. With `gradients`, also fills in those of the parameters."""
    for index in reversed(range(len(layers))):
        given, slope = tape[index]
        v = v if slope is None else v * slope
        if gradients is not None:
            matmul(v.T, given, out=gradients[index].weights)
            v.sum(axis=0, out=gradients[index].bias)
        v = matmul(v, layers[index].weights)
    return v


def between(
    layers: Sequence[Layer], into: Array, origin: Array, out_of: Array, shift: Array
) -> list[Layer]:
    """The layers of ``z ↦ out_of @ network(origin + into @ z) + shift``; the last is linear."""
    result = list(layers)
    weights, bias, activation = result[0]
    result[0] = Layer(weights @ into, weights @ origin + bias, activation)
    weights, bias, activation = result[-1]
    result[-1] = Layer(out_of @ weights, out_of @ bias + shift, activation)
    return result


def with_shortcut(layers: Sequence[Layer], matrix: Array, lift: float) -> list[Layer]:
    """The layers of ``x ↦ network(x) + matrix @ x``, for ReLU or SiLU activations.

    Extra units carry x, raised by `lift` to where those are linear.
    """
    from scipy.linalg import block_diag

    n, (first, *middle, last) = len(matrix), layers
    return [
        Layer(
            np.vstack([first.weights, np.eye(n)]),
            np.append(first.bias, np.full(n, lift)),
            first.activation,
        ),
        *(Layer(block_diag(w, np.eye(n)), np.pad(b, (0, n)), code) for w, b, code in middle),
        Layer(
            np.hstack([last.weights, matrix]),
            last.bias - lift * matrix.sum(axis=1),
            last.activation,
        ),
    ]
