"""Each peer runs the same steps, compiled, and keeps running moments as we do."""

import functools

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import pyinverse as pi
from pyinverse.experiments import bayes, datasets

from chains import jax_chain, network_step, random_network

pytestmark = pytest.mark.filterwarnings("ignore::pyinverse.ConvergenceWarning")


@pytest.fixture(autouse=True)
def jax_precision(request):
    single = "dtype" in request.fixturenames and request.getfixturevalue("dtype") == np.float32
    jax.config.update("jax_enable_x64", not single and "agem" not in request.node.name)


def gaussian_problem(n, rng, noise_std=0.3):
    A = pi.Convolution(np.hanning(min(n, 15)), n)
    prior, a = pi.GaussianPrior(0, pi.AutoregressiveCov([0.9])), A.to_dense()
    y = A(prior.sample(n, rng=rng)) + noise_std * rng.normal(size=len(a))
    precision = a.T @ a / noise_std**2 + np.linalg.inv(prior.cov.to_dense(n))
    mean = np.linalg.solve(precision, a.T @ y / noise_std**2)
    return (A, y, prior, pi.IsotropicCov(std=noise_std)), precision, mean


def log_density_of(precision, mean, dtype):
    precision, mean = jnp.asarray(precision, dtype), jnp.asarray(mean, dtype)

    @jax.custom_jvp  # One product gives the value and the gradient.
    def log_density(x):
        return -0.5 * (x - mean) @ precision @ (x - mean)

    @log_density.defjvp
    def _(point, tangent):
        gradient = (mean - point[0]) @ precision
        return 0.5 * gradient @ (point[0] - mean), gradient @ tangent[0]

    return log_density


def scanned(sampler, start, steps, keep=False):
    def step(carry, key):
        states, info = jax.vmap(sampler.step)(jax.random.split(key, len(start)), carry[0])
        x = states.position
        return (states, carry[1] + x, carry[2] + x * x), (
            x if keep else None,
            info.acceptance_rate.mean(),
        )

    @jax.jit
    def run():
        carry = jax.vmap(sampler.init)(start), 0 * start, 0 * start
        (_, sums, _), (draws, rates) = jax.lax.scan(
            step, carry, jax.random.split(jax.random.key(0), steps)
        )
        return draws if keep else sums.mean(axis=0) / steps, rates.mean()

    jax.block_until_ready(run())
    return lambda: jax.block_until_ready(run())


@pytest.mark.parametrize(("n", "steps"), [(10, 5000), (200, 1000)])
@pytest.mark.parametrize("backend", ["native", "numba"])
def test_gaussian_steps(race, backend, n, steps, dtype, rng):
    (A, y, prior, noise), precision, mean = gaussian_problem(n, rng)
    start = rng.multivariate_normal(mean, np.linalg.inv(precision), 256).astype(dtype)
    step_size = 0.1 / np.linalg.eigvalsh(precision)[-1]
    peer = scanned(
        blackjax.mala(log_density_of(precision, mean, dtype), float(step_size)), start, steps
    )

    def check(ours, theirs):
        assert np.abs((ours.x - theirs[0]) / ours.std).max() < 0.4

    with pi.configure(backend=backend):
        ours = functools.partial(
            pi.mala, A, y.astype(dtype), prior, noise, steps, 256, start=start, warmup=0
        )
        race(ours, {"BlackJAX": peer}, 6 if backend == "native" else 1, check=check)


@pytest.mark.parametrize("peer", ["MALA", "NUTS"])
def test_effective_samples(race, peer, rng):
    """Times are for one effective sample of the worst element. Only ours include warm-up."""
    import arviz

    problem, precision, mean = gaussian_problem(200, rng, noise_std=0.03)
    log_density = log_density_of(precision, mean, np.float64)
    start = rng.multivariate_normal(mean, np.linalg.inv(precision), 16)
    if peer == "MALA":
        sizes = np.geomspace(0.1, 1, 6) / np.linalg.eigvalsh(precision)[-1]
        rates = [scanned(blackjax.mala(log_density, size), start, 300)()[1] for size in sizes]
        tuned = blackjax.mala(log_density, sizes[np.argmin(abs(np.array(rates) - 0.574))])
        run = scanned(tuned, start, 10_000, keep=True)
    else:
        warm_up = blackjax.window_adaptation(
            blackjax.nuts, log_density, is_mass_matrix_diagonal=False
        )
        (_, settings), _ = warm_up.run(jax.random.key(1), start[0], 2000)
        run = scanned(blackjax.nuts(log_density, **settings), start, 200, keep=True)

    def effective(result):
        draws = result.draws if isinstance(result, pi.Result) else np.swapaxes(result[0], 0, 1)
        return min(arviz.ess(np.asarray(draws[..., k]), method="mean") for k in range(0, 200, 8))

    def check(ours, theirs):
        assert np.abs((ours.x - theirs[0].mean(axis=(0, 1))) / ours.std).max() < 1.5

    ours = functools.partial(pi.mala, *problem, 4000, 16, keep_draws=True, thin=4)
    race(ours, {f"BlackJAX {peer}": run}, 20 if peer == "MALA" else 3, check=check, work=effective)


@pytest.mark.parametrize(
    ("width", "chains", "steps"),
    [(64, 250, 1000), (500, 25, 300), (500, 250, 100), (2000, 25, 40), (2000, 250, 20)],
)
def test_network_steps(race, width, chains, steps, dtype, rng):
    network, pairs = random_network(width), datasets.timeseries(chains, 0)
    Y, noise, start = (
        pairs.Y.astype(dtype),
        datasets.timeseries_noise(),
        np.zeros((chains, 10), dtype),
    )
    compiled = jax_chain(network, pairs.A, Y, 0.008, "simpson", steps)

    def by_jax():
        return jax.block_until_ready(compiled(jax.random.key(0), start, noise.var.astype(dtype))[2])

    def by_torch():
        a, y, variances, *rest = (
            torch.from_numpy(np.array(v, dtype))
            for v in (pairs.A.to_dense(), Y, noise.var, *network.weights, *network.biases)
        )
        score, step = network_step(
            torch, (rest[:4], rest[4:]), lambda v: (y - v) / variances, a, 0.008, "simpson"
        )
        x, total = torch.zeros(chains, 10, dtype=y.dtype), 0
        s = score(x)
        for _ in range(steps):
            x, s = step(x, s, torch.randn_like(x), torch.rand(chains))
            total = total + x
        return total / steps

    def check(ours, theirs):
        assert np.sqrt(np.mean((ours.x - np.asarray(theirs)) ** 2)) < 0.01

    by_jax()
    ours = functools.partial(
        pi.mala, pairs.A, Y, network, noise, steps, 1, warmup=0, start=start, step_size=0.008
    )
    peers = {"JAX": by_jax, "torch": by_torch}
    # As many multiply-adds as the network takes, in one large product.
    rows = 2 * steps * chains * sum(w.size for w in network.weights) // 2000**2
    left, right = np.ones((rows, 2000), dtype), np.ones((2000, 2000), dtype)
    product = np.empty_like(left)
    floor = functools.partial(np.matmul, left, right, out=product)
    target, least_share = (5, 0.8) if width == 64 else (1.3, 0.85)
    race(ours, peers, target, floor, slack=1 / least_share, least=1, check=check)


def test_default_agem(race):
    """Training is not timed on either side."""
    X, test = datasets.timeseries(4500, 0).X, datasets.timeseries(250, 1)
    Y, cases = test.Y.astype(np.float32), np.arange(250) // 25
    theirs = pi.DAE.fit(X, sigma=0.01, hidden=500, activations=("relu", "tanh", "relu"))
    compiled, ours = jax_chain(theirs, test.A, Y, 0.008, "paper", 1000), pi.DAE.fit(X)

    def paper_recipe(iterations=30):
        x, variances = jnp.zeros((250, 10), jnp.float32), jnp.full(Y.shape, 1e-4, jnp.float32)
        for key in jax.random.split(jax.random.key(0), iterations):
            x, _, mean, squares = compiled(key, x, variances)
            variances = squares.reshape(10, 25, 8).mean(axis=1)[cases]
        return np.asarray(mean)

    def check(result, mean):
        assert bayes.rmse(result.x, test.X).mean() < bayes.rmse(mean, test.X).mean()

    paper_recipe(1)
    race(
        lambda: pi.agem(test.A, Y, ours, "diagonal", cases), {"JAX": paper_recipe}, 20, check=check
    )
