"""The option --weights."""

import argparse

import numpy as np

from .. import files
from ..arrays import Array, Shape, require_finite
from .inputs import Source
from .support import Options

_LAYOUT_OPTIONS = ("time_column", "skip_rows", "header_rows", "skip_footer")


def add_weight_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--weights", type=Source.parse, metavar="FILE", help="relative 1/variance; 0 is missing")
    add("--weights-columns", metavar="A,B", help="the weights in a table, which may be IN")


def _read(options: Options) -> files.Recording:
    own = {"columns": options.weights_columns, "linear": False}  # Weights are not light.
    if options.weights.path.resolve() != options.input.path.resolve():
        own |= dict.fromkeys(_LAYOUT_OPTIONS)
    recording: files.Recording = options.weights.read(Options(**vars(options) | own))
    return recording


def read_weights(options: Options, data: files.Recording, axes: Shape) -> Array | None:
    """In the shape of the data, whose signals run along `axes`."""
    if options.weights is None:
        if options.weights_columns:
            raise ValueError("--weights-columns needs --weights.")
        return None
    recording = _read(options)
    weights = recording.values
    name = str(options.weights.path)
    require_finite(weights, name, advice="Give a missing sample the weight 0.")
    if weights.min() < 0:
        raise ValueError(f"Weights must not be negative, but {name} holds {weights.min():g}.")
    shape = data.values.shape
    one_signal = tuple(shape[axis] for axis in axes)
    if weights.squeeze().shape == tuple(n for n in one_signal if n > 1):
        padded = weights.reshape((1,) * (len(shape) - len(axes)) + one_signal)
        return np.broadcast_to(np.moveaxis(padded, range(-len(axes), 0), axes), shape)
    if weights.ndim == len(shape) and not options.axes:
        # A table has a signal in each column, and an array one in each row.
        converted = data.laid_out(recording.signals(len(axes)), len(axes))
        weights = converted if converted.shape == shape else weights
    if weights.shape != shape:
        raise ValueError(
            f"{name} has shape {weights.shape}. Weights must have that of one signal, "
            f"{one_signal}, or of the input, {shape}. --weights-columns picks them from a table."
        )
    return weights
