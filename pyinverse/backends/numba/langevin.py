"""MALA steps, one chain at a time; csrc/common/langevin.hpp explains the arithmetic."""

from typing import Any

import numpy as np

from ...arrays import Array
from ..contract import LARGEST_SQUARED_GAP, PAPER, RELU, SILU, SIMPSON, TANH, Sweep
from ..threads import parallel_for
from .philox import acceptance_uniform, fill_normals
from .runtime import kernel


@kernel
def _propose_row(position: Array, gradient: Array, scale: Array, noise: Array, out: Array) -> None:
    half = out.dtype.type(0.5)
    for i in range(len(out)):
        out[i] = position[i] + scale[i] * (half * scale[i] * gradient[i] + noise[i])


@kernel
def _probability(gradient: Array, proposed: Array, scale: Array, correction: float) -> float:
    ratio = 0.0
    for i in range(len(scale)):
        ratio += scale[i] * (gradient[i] - proposed[i]) * (scale[i] * (gradient[i] + proposed[i]))
    ratio = ratio / 8 + correction
    return float(np.exp(min(ratio, 0.0))) if np.isfinite(ratio) else 0.0


@kernel
def _propose_rows(arrays: Any, numbers: Array, key: int, step: int, begin: int, end: int) -> None:
    position, gradient, scale, proposal = arrays
    noise = np.empty(-(-position.shape[1] // 4) * 4, np.float32)
    for c in range(begin, end):
        fill_normals(key, step, numbers[c], noise)
        _propose_row(position[c], gradient[c], scale[c], noise, proposal[c])


def propose(
    position: Array, gradient: Array, scale: Array, numbers: Array, key: int, step: int, out: Array
) -> None:
    arrays = position, gradient, scale, out
    parallel_for(
        len(out), 20 * out.shape[1], lambda *span: _propose_rows(arrays, numbers, key, step, *span)
    )


@kernel
def accept(
    gradient: Array,
    proposed: Array,
    scale: Array,
    correction: Array,
    numbers: Array,
    key: int,
    step: int,
    probability: Array,
    accepted: Array,
) -> None:
    for c in range(len(gradient)):
        probability[c] = _probability(gradient[c], proposed[c], scale[c], correction[c])
        accepted[c] = acceptance_uniform(key, step, numbers[c]) <= probability[c]


@kernel
def _add_product(x: Array, columns: Array, out: Array) -> None:
    """``out += x @ columns``, four inputs a pass."""
    whole = len(x) // 4 * 4
    for k in range(0, whole, 4):
        x0, x1, x2, x3 = x[k], x[k + 1], x[k + 2], x[k + 3]
        for j in range(len(out)):
            low = out[j] + x0 * columns[k, j] + x1 * columns[k + 1, j]
            out[j] = low + (x2 * columns[k + 2, j] + x3 * columns[k + 3, j])
    for k in range(whole, len(x)):
        for j in range(len(out)):
            out[j] += x[k] * columns[k, j]


@kernel
def _four_products(x: Array, columns: Array, out: Array) -> None:
    """``out = x @ columns`` for four rows, which share each load of a matrix too large for the
    first-level cache. Its height is a multiple of four."""
    out[:] = 0
    a, b, c, d = out[0], out[1], out[2], out[3]
    for k in range(0, len(columns), 4):
        p, q, r, s = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
        a0, a1, a2, a3 = x[0, k], x[0, k + 1], x[0, k + 2], x[0, k + 3]
        b0, b1, b2, b3 = x[1, k], x[1, k + 1], x[1, k + 2], x[1, k + 3]
        c0, c1, c2, c3 = x[2, k], x[2, k + 1], x[2, k + 2], x[2, k + 3]
        d0, d1, d2, d3 = x[3, k], x[3, k + 1], x[3, k + 2], x[3, k + 3]
        for j in range(len(a)):
            w0, w1, w2, w3 = p[j], q[j], r[j], s[j]
            a[j] = a[j] + a0 * w0 + a1 * w1 + a2 * w2 + a3 * w3
            b[j] = b[j] + b0 * w0 + b1 * w1 + b2 * w2 + b3 * w3
            c[j] = c[j] + c0 * w0 + c1 * w1 + c2 * w2 + c3 * w3
            d[j] = d[j] + d0 * w0 + d1 * w1 + d2 * w2 + d3 * w3


@kernel
def _record(c: int, outputs: Any, waiting: Array, signals: Array, last: int) -> None:
    """Reads out the positions that are `waiting`. The latest is draw number `last`."""
    readout, sums, squares, draws, _ = outputs
    _four_products(waiting, readout, signals)
    for row in range(last % 4 + 1):
        for i in range(signals.shape[1]):
            sums[c, i] += signals[row, i]
            squares[c, i] += signals[row, i] * signals[row, i]
        if draws.size:
            draws[c, last - last % 4 + row] = signals[row]


@kernel
def _evaluate(network: Any, centre: Array, a: Array, b: Array, hidden: Array, score: Array) -> None:
    """The network half way between `a` and `b`."""
    parameters, shapes = network
    for i in range(len(a)):
        hidden[0, i] = centre[i] + 0.5 * (a[i] + b[i])
    start, one = 0, score.dtype.type(1)
    for layer in range(len(shapes)):
        inputs, outputs, activation = shapes[layer]
        block = parameters[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        start += block.size
        out = score if layer == len(shapes) - 1 else hidden[1 - layer % 2, :outputs]
        for j in range(outputs):
            out[j] = block[inputs, j]
        _add_product(hidden[layer % 2, :inputs], block, out)
        for j in range(outputs):
            if activation == RELU:
                out[j] = 0 if out[j] < 0 else out[j]
            elif activation == TANH:
                out[j] = one - (one + one) / (np.exp(out[j] + out[j]) + one)
            elif activation == SILU:
                out[j] /= np.exp(-out[j]) + one


@kernel
def _sweep_chain(c: int, chains: Any, network: Any, settings: Any, outputs: Any) -> None:
    position, centre, slope = chains[0][c], chains[1][c], chains[2][c]
    curvature, scale, number = chains[3][c], chains[4][c], chains[5][c]
    rule, prior_curvature, key, first_step, steps, thin = settings
    readout, tallies = outputs[0], outputs[4]
    n, deep = len(position), len(network[1]) > 0
    work = np.zeros((7, n), position.dtype)
    gradient, score, proposal, new_gradient = work[0], work[1], work[2], work[3]
    new_score, middle, seen = work[4], work[5], work[6]
    waiting, signals = np.zeros((4, len(readout)), position.dtype), np.empty((4, n), position.dtype)
    hidden = np.empty((2, network[1][:, :2].max() if deep else n), position.dtype)
    noise = np.empty(-(-n // 4) * 4, np.float32)
    _evaluate(network, centre, position, position, hidden, score)
    gradient[:] = slope - curvature * position + score
    tallies[c] = 0
    for step in range(steps):
        fill_normals(key, first_step + step, number, noise)
        _propose_row(position, gradient, scale, noise, proposal)
        correction = 0.0
        if deep:
            _evaluate(network, centre, proposal, proposal, hidden, new_score)
        if deep and rule == SIMPSON:
            _evaluate(network, centre, position, proposal, hidden, middle)
            for i in range(n):
                bend = middle[i] - 0.5 * (score[i] + new_score[i])
                correction += 2 / 3 * bend * (proposal[i] - position[i])
        for i in range(n):
            seen[i] = new_gradient[i] = slope[i] - curvature[i] * proposal[i] + new_score[i]
        for i in range(n if deep and rule == PAPER else 0):
            seen[i] = gradient[i] - (curvature[i] - prior_curvature) * (proposal[i] - position[i])
        probability = _probability(gradient, seen, scale, correction)
        tallies[c, 0] += probability
        tallies[c, 1] += (
            correction**2 if correction**2 < LARGEST_SQUARED_GAP else LARGEST_SQUARED_GAP
        )
        if acceptance_uniform(key, first_step + step, number) <= probability:
            for i in range(n):
                position[i], gradient[i], score[i] = proposal[i], new_gradient[i], new_score[i]
        if readout.size and (step + 1) % thin == 0:
            draw = step // thin
            for i in range(n):
                waiting[draw % 4, i] = position[i]
            if draw % 4 == 3 or step + thin >= steps:
                _record(c, outputs, waiting, signals, draw)


@kernel
def _sweep_chains(chains: Any, network: Any, settings: Any, out: Any, begin: int, end: int) -> None:
    for c in range(begin, end):
        _sweep_chain(c, chains, network, settings, out)


def sweep(job: Sweep) -> None:
    (count, n), dtype = job.chains.position.shape, job.tallies.dtype
    blocks = [np.vstack([layer.weights.T, layer.bias]).ravel() for layer in job.layers]
    shapes = [(*layer.weights.shape[::-1], layer.activation) for layer in job.layers]
    parameters = np.concatenate([np.empty(0, dtype), *blocks])
    network = parameters, np.array(shapes, np.int64).reshape(-1, 3)
    readout, sums, squares = job.record or [np.empty((0, 0), dtype)] * 3
    sums[...] = squares[...] = 0
    draws = np.empty((0, 0, 0), dtype) if job.draws is None else job.draws
    columns = np.ascontiguousarray(np.pad(readout.T, ((0, -len(readout) % 4), (0, 0))))
    outputs = columns, sums, squares, draws, job.tallies
    settings = job.rule, job.prior_curvature, job.key, job.first_step, job.steps, job.thin
    parallel_for(
        count,
        (job.steps + 1) * (100 + 20 * n + 0.1 * (2 * len(parameters) + readout.size)),
        lambda *span: _sweep_chains(tuple(job.chains), network, settings, outputs, *span),
    )
