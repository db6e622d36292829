"""MALA under a network prior, as a user of JAX or torch would write it."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

import pyinverse as pi


def random_network(width):
    widths, rng = [10, width, width, width, 10], np.random.default_rng(0)
    weights = [0.3 * rng.normal(size=s) / s[0] ** 0.5 for s in itertools.pairwise(widths)]
    return pi.DAE(weights, [np.zeros(w) for w in widths[1:]], ("relu", "tanh", "relu"), 0.01)


def network_step(library, network, pull, A, h, rule):
    """One step of all chains, for `library`'s arrays."""
    (weights, biases), tanh = network, library.tanh

    def score(x):
        hidden = tanh((x @ weights[0] + biases[0]).clip(0) @ weights[1] + biases[1])
        return ((hidden @ weights[2] + biases[2]).clip(0) @ weights[3] + biases[3] - x) / 0.01**2

    def step(x, s, normals, uniforms):
        g = pull(x @ A.T) @ A + s
        new = x + h * h / 2 * g + h * normals
        new_s = score(new)
        new_g = pull(new @ A.T) @ A + (s if rule == "paper" else new_s)
        ratio = h * h / 8 * (g * g - new_g * new_g).sum(1)
        if rule == "simpson":
            ratio = ratio + 2 / 3 * ((score((x + new) / 2) - (s + new_s) / 2) * (new - x)).sum(1)
        accepted = (library.log(uniforms) < ratio)[:, None]
        return library.where(accepted, new, x), library.where(accepted, new_s, s)

    return score, step


def jax_chain(network, A, Y, h, rule, steps):
    parts = [
        [jnp.asarray(p, Y.dtype) for p in group] for group in (network.weights, network.biases)
    ]
    a = jnp.asarray(A.to_dense(), Y.dtype)

    @jax.jit
    def run(key, x, variances, parts=parts):
        score, step = network_step(jnp, parts, lambda image: (Y - image) / variances, a, h, rule)

        def body(carry, inputs):
            first, second = jax.random.split(inputs[0])
            draws = (
                jax.random.normal(first, x.shape, x.dtype),
                jax.random.uniform(second, x.shape[:1], x.dtype),
            )
            new, s = step(*carry[:2], *draws)
            return (
                new,
                s,
                carry[2] + inputs[1] * new,
                carry[3] + inputs[1] * (Y - new @ a.T) ** 2,
            ), None

        weights = ((jnp.arange(steps) >= steps // 5) / (steps - steps // 5)).astype(x.dtype)
        return jax.lax.scan(
            body, (x, score(x), 0 * x, 0 * Y), (jax.random.split(key, steps), weights)
        )[0]

    return functools.partial(run, parts=parts)
