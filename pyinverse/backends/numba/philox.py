"""The random stream of csrc/common/philox.hpp, equal to it up to rounding."""

from typing import Any

import numpy as np

from ...arrays import Array
from .runtime import kernel

_PROPOSAL, _ACCEPTANCE = 0, 1
_LOW, _SHIFT = np.uint64(0xFFFFFFFF), np.uint64(32)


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
def _normal_pair(for_radius: Any, for_angle: Any) -> tuple[Any, Any]:
    radius = np.sqrt(np.float32(-2) * np.log(_to_uniform(for_radius)))
    radius *= np.float32(1 - 2 * np.int32(for_angle & np.uint64(1)))
    angle = (_to_uniform(for_angle) - np.float32(0.5)) * np.float32(np.pi)
    return radius * np.cos(angle), radius * np.sin(angle)


@kernel
def fill_normals(key: int, step: int, chain: int, normals: Array) -> None:
    """`normals` has a length that is a multiple of four."""
    for block in range(len(normals) // 4):
        w0, w1, w2, w3 = philox(key, block, step, chain, _PROPOSAL)
        normals[4 * block], normals[4 * block + 1] = _normal_pair(w0, w1)
        normals[4 * block + 2], normals[4 * block + 3] = _normal_pair(w2, w3)


@kernel
def acceptance_uniform(key: int, step: int, chain: int) -> Any:
    return _to_uniform(philox(key, 0, step, chain, _ACCEPTANCE)[0])
