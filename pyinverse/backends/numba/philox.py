"""The random stream of csrc/common/philox.hpp, equal to it up to rounding."""

import math
from typing import Any

import numpy as np

from ...arrays import Array
from .runtime import kernel

_PROPOSAL, _ACCEPTANCE = 0, 1
_LOW, _SHIFT = np.uint64(0xFFFFFFFF), np.uint64(32)

# Taylor series in x², highest power first: of 2 artanh(x) / x, cos(x) and sin(x) / x.
_LOG_SERIES = tuple(np.float32(2 / k) for k in range(9, 0, -2))
_COSINE_SERIES = tuple(np.float32((-1) ** k / math.factorial(2 * k)) for k in range(6, -1, -1))
_SINE_SERIES = tuple(np.float32((-1) ** k / math.factorial(2 * k + 1)) for k in range(6, -1, -1))
_LOG_TWO = np.float32(math.log(2))
_ROOT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)


@kernel
def philox(key: Any, block: int, step: int, chain: int, purpose: int) -> tuple[Any, Any, Any, Any]:
    w0, w1, w2, w3 = np.uint64(block), np.uint64(step), np.uint64(chain) & _LOW, np.uint64(purpose)
    key0, key1 = np.uint64(key) & _LOW, np.uint64(key) >> _SHIFT
    for _ in range(10):
        first, second = w0 * np.uint64(0xD2511F53), w2 * np.uint64(0xCD9E8D57)
        w0, w2 = (second >> _SHIFT) ^ w1 ^ key0, (first >> _SHIFT) ^ w3 ^ key1
        w1, w3 = second & _LOW, first & _LOW
        key0, key1 = (key0 + np.uint64(0x9E3779B9)) & _LOW, (key1 + np.uint64(0xBB67AE85)) & _LOW
    return w0, w1, w2, w3


@kernel
def _to_uniform(word: Any) -> Any:
    return (np.float32(np.int32(word >> np.uint64(1))) + np.float32(0.5)) * np.float32(2.0**-31)


@kernel
def _series(coefficients: Any, x: Any) -> Any:
    total = np.float32(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@kernel
def _logarithm(x: Any) -> Any:
    """Of a normal float32. Numba's own is a call to the C library, which does not vectorise."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> np.int32(23)
    mantissa = np.int32(bits - (exponent << np.int32(23))).view(np.float32)
    ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    return np.float32(exponent) * _LOG_TWO + ratio * _series(_LOG_SERIES, ratio * ratio)


@kernel
def _normal_pair(for_radius: Any, for_angle: Any) -> tuple[Any, Any]:
    radius = np.sqrt(np.float32(-2) * _logarithm(_to_uniform(for_radius)))
    radius *= np.float32(np.int32(1 - 2 * np.int32(for_angle & np.uint64(1))))
    angle = (_to_uniform(for_angle) - np.float32(0.5)) * np.float32(np.pi)
    square = angle * angle
    return radius * _series(_COSINE_SERIES, square), radius * angle * _series(_SINE_SERIES, square)


@kernel
def fill_normals(key: int, step: int, chain: int, normals: Array) -> None:
    """`normals` has a length that is a multiple of four."""
    # In two loops, each is simple enough to vectorise.
    words = normals.view(np.uint32)
    for block in range(len(normals) // 4):
        w0, w1, w2, w3 = philox(key, block, step, chain, _PROPOSAL)
        words[4 * block], words[4 * block + 1] = w0, w1
        words[4 * block + 2], words[4 * block + 3] = w2, w3
    for pair in range(len(words) // 2):
        first, second = _normal_pair(words[2 * pair], words[2 * pair + 1])
        words[2 * pair] = np.float32(first).view(np.uint32)
        words[2 * pair + 1] = np.float32(second).view(np.uint32)


@kernel
def acceptance_uniform(key: int, step: int, chain: int) -> Any:
    return _to_uniform(philox(key, 0, step, chain, _ACCEPTANCE)[0])
