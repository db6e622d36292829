"""The sRGB transfer curve. A lens blurs light, not the numbers that encode it."""

import numpy as np

from ...arrays import Array

_ENCODED_KNEE = 0.04045  # Below it the curve is a line, which also serves negative overshoot.
_SLOPE = 12.92
_OFFSET = 0.055
_GAMMA = 2.4


def linear_light(encoded: Array) -> Array:
    curved = ((np.maximum(encoded, _ENCODED_KNEE) + _OFFSET) / (1 + _OFFSET)) ** _GAMMA
    return np.where(encoded <= _ENCODED_KNEE, encoded / _SLOPE, curved)


def srgb(light: Array) -> Array:
    knee = _ENCODED_KNEE / _SLOPE
    curved = (1 + _OFFSET) * np.maximum(light, knee) ** (1 / _GAMMA) - _OFFSET
    return np.where(light <= knee, light * _SLOPE, curved)
