"""MALA sweeps: in one launch where the network fits a block, and otherwise a step at a time."""

from itertools import pairwise

import numpy as np

from ...arrays import Array, contiguous
from ..contract import SIMPSON, Layer, Sweep, weight_count
from .graph import MOST_GRAPH_PRODUCTS, Graph, multiply
from .launch import kernels_for, launch, shared_bytes


def sweep(job: Sweep) -> None:
    if job.record is not None:
        readout, sums, squares = job.record
        job = job._replace(record=(contiguous(readout.T), sums, squares))
    kernels = kernels_for(job.tallies)
    widths = [job.chains.position.shape[1], *(len(layer.bias) for layer in job.layers)]
    if kernels.sweep_bytes(widths) <= shared_bytes():
        kernels.sweep(launch(), job)
    else:
        _sweep_by_steps(job, widths)


def _sweep_by_steps(job: Sweep, widths: list[int]) -> None:
    like = job.chains.position
    kernels = kernels_for(like)
    chains, n = like.shape
    points, scores = np.empty((2, 2 * chains, n), like.dtype, like=like)
    proposal, score = np.empty((2, chains, n), like.dtype, like=like)
    scratch = (points, scores, proposal, score, np.empty(chains, np.int32, like=like))
    # Simpson's midpoints follow the proposals, and share their products.
    rows = 2 * chains if job.rule == SIMPSON else chains
    hidden = [np.empty((rows, width), like.dtype, like=like) for width in widths[1:-1]]
    values = [points[:rows], *hidden, scores[:rows]]
    in_graph = rows * weight_count(widths) <= MOST_GRAPH_PRODUCTS
    apply = _apply_fused if in_graph else _apply_by_cublas

    def step() -> None:
        for layer, (x, out) in zip(job.layers, pairwise(values), strict=False):
            apply(layer, x, out)
        kernels.advance_chains(launch(), job, scratch)

    kernels.start_chains(launch(), job, scratch)
    take_step = Graph(step) if in_graph else step
    for _ in range(job.steps + 1):  # The first scores the starting positions.
        take_step()


def _apply_fused(layer: Layer, x: Array, out: Array) -> None:
    multiply(x, layer.weights.T, out, layer.bias, layer.activation)


def _apply_by_cublas(layer: Layer, x: Array, out: Array) -> None:
    np.matmul(x, layer.weights.T, out=out)
    kernels_for(out).activate_rows(launch(), out, layer.bias, layer.activation)
