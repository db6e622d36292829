"""Networks whose weights outgrow the cache, so that threads share layers and not chains."""

import itertools

import numpy as np
import pytest

import pyinverse as pi

from oracles import assert_close_normwise


@pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")
@pytest.mark.parametrize("rule", ["simpson", "trapezoid"])
def test_the_steps_are_those_of_numpy_on_any_workers(kernels, rng, rule):
    widths = [5, 457, 301, 5]
    weights = [0.3 * rng.normal(size=s) / s[0] ** 0.5 for s in itertools.pairwise(widths)]
    network = pi.DAE(weights, [rng.normal(size=w) / 9 for w in widths[1:]], ("relu", "tanh"), 0.5)
    A, Y = rng.normal(size=(7, 5)), rng.normal(size=(3, 7))

    def draws(prior, workers):
        options = {"warmup": 0, "start": 0.0, "step_size": 0.3, "rule": rule, "keep_draws": True}
        with pi.configure(workers=workers):
            return pi.mala(A, Y, prior, pi.IsotropicCov(std=1), 6, 7, rng=0, **options).draws

    fused = draws(network, 3)
    assert np.ptp(fused, axis=1).any()
    assert np.array_equal(fused, draws(network, 1))
    assert_close_normwise(fused, draws(pi.DenoiserPrior(network.denoise, 0.5), 1), 1e-6)
