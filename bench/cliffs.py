"""Looks for cliffs: problems that take over twice as long as a larger or harder one.

python bench/cliffs.py [--problems 120] [--seed 0]

Each random problem is timed with its neighbours, which have more samples, more signals, a longer
kernel, gaps or `std`. It prints each cliff, and then what gaps and `std` cost at worst.
"""

import argparse
import math
import time
import warnings
from dataclasses import dataclass, replace

import numpy as np
import scipy.signal

import pyinverse as pi

CLIFF = 2
# Below this many seconds, a ratio says more of the clock than of the code.
LEAST_SECONDS = 0.02
SIDES = {1: (40, 300_000), 2: (12, 700), 3: (10, 70)}
MOST_SAMPLES = 500_000
PRIORS = (None, None, "stationary", "stationary", "tv", "adaptive", "fitted")


@dataclass(frozen=True)
class Problem:
    ndim: int
    side: int
    batch: int
    taps: int
    prior: str | None
    gaps: float
    std: bool
    seed: int


def log_uniform(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))


def random_problem(seed):
    rng = np.random.default_rng(seed)
    ndim = int(rng.choice([1, 1, 1, 2, 2, 3]))
    side = log_uniform(rng, *SIDES[ndim])
    return Problem(
        ndim=ndim,
        side=side,
        batch=log_uniform(rng, 1, MOST_SAMPLES / side**ndim) if rng.random() < 0.4 else 1,
        taps=log_uniform(rng, 3, min(side // 2, 4000)) | 1,
        prior=PRIORS[rng.integers(len(PRIORS))],
        gaps=float(rng.choice([0, 0, 0, 0.05])),
        std=bool(rng.random() < 0.3),
        seed=seed,
    )


def neighbours(problem):
    """Each is larger or harder in one way."""
    found = {"side": replace(problem, side=round(problem.side * 2 ** (1 / problem.ndim)))}
    if problem.batch > 1:
        found["batch"] = replace(problem, batch=2 * problem.batch)
    else:
        found["taps"] = replace(problem, taps=2 * problem.taps + 1)
    if not problem.gaps:
        found["gaps"] = replace(problem, gaps=0.05)
    if not problem.std:
        found["std"] = replace(problem, std=True)
    return found


def scene(rng, count, shape):
    """Smooth, with a few steps."""
    x = rng.normal(size=(count, *shape))
    for axis in range(1, x.ndim):
        x = scipy.signal.lfilter([0.3], [1, -0.95], x, axis)
    return x + (x > 1)


def call_for(problem):
    rng = np.random.default_rng(problem.seed)
    offsets = np.indices((problem.taps,) * problem.ndim) - problem.taps // 2
    kernel = np.exp(-np.sqrt((offsets**2).sum(axis=0)) / (0.3 + problem.taps / 10))
    kernel /= kernel.sum()
    shape = (problem.side + problem.taps - 1,) * problem.ndim
    axes = tuple(range(1, problem.ndim + 1))
    y = scipy.signal.fftconvolve(scene(rng, problem.batch, shape), kernel[None], "valid", axes)
    y = (y + 0.03 * rng.normal(size=y.shape)).astype(np.float32)
    mask = rng.random(y.shape[1:]) > problem.gaps if problem.gaps else None
    prior = problem.prior
    if prior == "fitted":
        examples = scene(rng, 4, tuple(min(n, 20_000) for n in shape))
        prior = pi.GaussianPrior.fit(examples, family="stationary", ndim=problem.ndim)

    def call():
        result = pi.deconvolve(y, kernel, prior, origin="center", axes=axes, mask=mask)
        return result.std if problem.std else result.x

    return call


def seconds(problem, clock):
    """The lesser of two runs, if they are short."""
    call = call_for(problem)
    least = math.inf
    for _ in range(2):
        start = clock()
        call()
        least = min(least, clock() - start)
        if least > 0.1:
            break
    return least


def sweep(seeds, clock=time.perf_counter):
    costs = {"gaps": [], "std": []}
    cliffs = 0
    for problem in map(random_problem, seeds):
        own = seconds(problem, clock)
        for change, harder in neighbours(problem).items():
            other = seconds(harder, clock)
            if own > CLIFF * other and own > LEAST_SECONDS:
                cliffs += 1
                print(f"{own:.3f} s, but {other:.3f} s with more {change}: {problem}", flush=True)
            costs.get(change, []).append((other / own, other, problem))
    print(f"{cliffs} cliffs in {len(seeds)} problems")
    for change, found in costs.items():
        ranked = sorted(found, key=lambda cost: -cost[0])
        median = ranked[len(ranked) // 2][0]
        print(f"With {change}, a call takes {median:.1f} times as long. At worst:")
        for ratio, taken, problem in ranked[:3]:
            print(f"  {ratio:.0f} times, {taken:.2f} s: {problem}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pi.ConvergenceWarning)
    sweep(range(arguments.seed, arguments.seed + arguments.problems))
