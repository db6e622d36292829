"""Steps of many small array operations, which a device repeats without Python."""

import functools
from collections.abc import Callable

import numpy as np

from ..arrays import Array, on_host

type Matmul = Callable[..., Array]  # As np.matmul, for two matrices.


def replayed(step: Callable[[Matmul], None], like: Array, products: int) -> Callable[[], None]:
    """A function that takes `step` once. On a device it launches a CUDA graph where that pays.

    A graph repeats the operations, not the Python. So `step` must use the same arrays each time,
    read nothing back to the host, and multiply matrices only with the function that it is given.
    `products` is about how many multiply-adds that makes.
    """
    if not on_host(like):
        from .cuda.graph import MOST_GRAPH_PRODUCTS, Graph, multiply

        if products <= MOST_GRAPH_PRODUCTS:
            return Graph(functools.partial(step, multiply))
    return functools.partial(step, np.matmul)
