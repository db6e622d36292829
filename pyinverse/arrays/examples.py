"""Training examples and random-number arguments."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .checks import require_finite
from .convert import Array, as_array, to_host

type RandomLike = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None


def as_examples(value: Any, name: str, ndim: int) -> list[Array]:
    """Host arrays of shape (count, *signal): one, or one for each entry of a ragged list."""
    entries = list(value) if isinstance(value, list | tuple) else []
    ragged = len({as_array(entry, f"{name}[{i}]").shape for i, entry in enumerate(entries)}) > 1
    named = {f"{name}[{i}]": entry for i, entry in enumerate(entries)} if ragged else {name: value}
    groups = []
    for label, entry in named.items():
        array = to_host(as_array(entry, label))
        if array.ndim < ndim or array.size == 0:
            raise ValueError(f"{label} has shape {array.shape}, but needs {ndim}-D examples.")
        require_finite(array, label)
        groups.append(array.reshape(math.prod(array.shape[:-ndim]), *array.shape[-ndim:]))
    return groups


def as_table(groups: list[Array], purpose: str, minimum: int = 2) -> Array:
    """Examples of one shape as a single array."""
    if len({group.shape[1:] for group in groups}) > 1:
        raise ValueError(f"{purpose} needs examples of one shape. A stationary family takes any.")
    table = groups[0] if len(groups) == 1 else np.concatenate(groups)
    if len(table) < minimum:
        raise ValueError(f"{purpose} needs at least {minimum} examples, not {len(table)}.")
    return table


def as_generator(rng: RandomLike) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise TypeError(
            f"rng must be None, a non-negative int or a numpy.random.Generator, not {rng!r}."
        ) from None
