"""Prior × noise × operator × size, on both sides of every threshold."""

import pickle

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.inference import exact_choice, plan, tuning
from pyinverse.inference.fitting.families import NOISE_FAMILIES
from pyinverse.inference.problem import Problem
from pyinverse.operators.structure import blur_of

from oracles import assert_close, assert_close_normwise

KERNEL = np.array([1, 2, 0.5])
WHITE = pi.IsotropicCov(std=0.3)
AR = pi.AutoregressiveCov([0.8])
STATIONARY = pi.StationaryCov([2, 1, 0.25])
SMALL = tuning.DENSE_SIZE
LARGE = SMALL + 1
FITTABLE = tuning.LARGEST_DENSE_FIT
HUGE = FITTABLE + 1


def ramp(n):
    return np.linspace(0.5, 2, n)


def gaps(n):
    return pi.Mask(np.arange(n) % 7 != 3)


# Each takes the size: the longer of the signal and the observation.
OPERATORS = {
    "window": lambda n: pi.Convolution(KERNEL, n, "valid"),
    "full": lambda n: pi.Convolution(KERNEL, n - 2),
    "wrap": lambda n: pi.Convolution(KERNEL, n, "same", "wrap"),
    "gaps": lambda n: gaps(n - 2) @ OPERATORS["window"](n),
    "gains": lambda n: pi.Diagonal(ramp(n - 2)) @ OPERATORS["window"](n),
    "image": lambda n: pi.Convolution(np.outer(KERNEL, KERNEL), (32, -(-n // 32)), "valid"),
    "general": lambda n: OPERATORS["window"](n) @ pi.Diagonal(ramp(n)),
}
PRIORS = {
    "none": lambda shape: None,
    "linear": lambda shape: "stationary",
    "adaptive": lambda shape: "adaptive",
    "markov": lambda shape: AR,
    "stationary": lambda shape: STATIONARY,
    "uneven": lambda shape: pi.DiagonalCov(std=ramp(shape[-1])),
    "matrix": lambda shape: pi.FullCov(AR.to_dense(shape)),
    "mixture": lambda shape: pi.MixturePrior([1, 1], np.zeros((2, *shape)), [AR, WHITE]),
    "denoiser": lambda shape: pi.DenoiserPrior(lambda x, sigma: x / 2, 0.1),
    "density": lambda shape: pi.DensityPrior(np.sum, np.negative),
    "laplace": lambda shape: pi.LaplacePrior(1),
    "sparse": lambda shape: pi.SparsePrior(),
    "tv": lambda shape: pi.TotalVariation(),
    "weighted tv": lambda shape: pi.TotalVariation(2),
}
NOISES = {
    "white": WHITE,
    "coloured": pi.AutoregressiveCov([-0.5], 0.3),
    "poisson": pi.PoissonNoise(),
    "student": pi.StudentNoise(),
    "known student": pi.StudentNoise(1),
}


def problem_for(prior, noise, operator, size, **options):
    A = OPERATORS[operator](size)
    y = np.ones(A.out_shape)
    return Problem.of(A, y, PRIORS[prior](A.in_shape), NOISES.get(noise, noise), **options)


@pytest.mark.parametrize(
    ("prior", "noise", "operator", "size", "expected"),
    [
        ("none", "auto", "window", 20, "blind exact blind"),
        ("none", "white", "window", HUGE, "known window blind"),
        ("none", "auto", "gains", HUGE, "blind window blind"),
        ("none", "auto", "general", SMALL, "blind exact blind"),
        ("none", "auto", "general", LARGE, "blind contest blind"),
        ("none", "coloured", "general", HUGE, "known exact blind"),
        ("linear", "auto", "general", HUGE, "blind exact blind"),
        ("none", "poisson", "window", LARGE, "known window blind"),
        ("none", "student", "image", LARGE, "blind window blind"),
        ("none", "auto", "window", tuning.SHORTEST_PERIODOGRAM + 1, "blind exact blind"),
        ("none", "auto", "window", tuning.SHORTEST_PERIODOGRAM + 2, "blind window blind"),
        ("none", "poisson", "gains", LARGE, "known reweighting blind"),
        ("none", "student", "general", LARGE, "blind reweighting blind"),
        ("linear", "auto", "window", HUGE, "blind exact blind"),
        ("linear", "coloured", "gaps", LARGE, "known exact blind"),
        ("linear", "poisson", "window", LARGE, "known window blind"),
        ("adaptive", "coloured", "full", SMALL, "known window blind"),
        ("tv", "auto", "image", SMALL, "blind window blind"),
        ("weighted tv", "white", "full", LARGE, "known admm blind"),
        ("markov", "white", "general", HUGE, "known exact prior"),
        ("markov", "auto", "window", tuning.DENSE_BLUR_SIZE, "dense exact prior"),
        ("markov", "auto", "window", tuning.DENSE_BLUR_SIZE + 1, "spectral exact prior"),
        ("markov", "auto", "window", LARGE, "spectral exact prior"),
        ("markov", "autoregressive", "gaps", LARGE, "spectral exact prior"),
        ("markov", "autoregressive", "gains", LARGE, "dense exact prior"),
        ("markov", "diagonal", "window", FITTABLE, "dense exact prior"),
        ("markov", "diagonal", "window", HUGE, "solver agem none"),
        ("markov", "full", "window", HUGE, "dense exact prior"),
        ("markov", "auto", "general", FITTABLE, "dense exact prior"),
        ("markov", "auto", "general", HUGE, "solver agem none"),
        ("markov", "student", "window", LARGE, "spectral reweighting prior"),
        ("markov", "known student", "general", HUGE, "known reweighting prior"),
        ("uneven", "auto", "window", LARGE, "dense exact prior"),
        ("matrix", "auto", "window", LARGE, "dense exact prior"),
        ("mixture", "auto", "window", 20, "dense exact prior"),
        ("mixture", "poisson", "window", 20, "known reweighting prior"),
        ("denoiser", "auto", "window", SMALL, "solver agem none"),
        ("denoiser", "white", "window", SMALL, "known agem none"),
        ("denoiser", "auto", "window", LARGE, "blind window blind"),
        ("denoiser", "white", "window", LARGE, "known window blind"),
        ("denoiser", "auto", "general", LARGE, "dmsp admm guide"),
        ("denoiser", "diagonal", "window", LARGE, "solver agem none"),
        ("denoiser", "poisson", "window", 20, "known admm guide"),
        ("denoiser", "student", "window", 20, "blind admm blind"),
        ("density", "white", "window", LARGE, "known agem none"),
        ("laplace", "auto", "window", LARGE, "solver agem none"),
        ("sparse", "auto", "window", 20, "blind admm blind"),
        ("sparse", "white", "general", HUGE, "known contest blind"),
        ("tv", "white", "window", 20, "known admm blind"),
        ("weighted tv", "white", "window", SMALL, "known admm none"),
        ("weighted tv", "white", "window", LARGE, "known window blind"),
    ],
)
def test_the_plan(prior, noise, operator, size, expected):
    chosen = plan.choose_plan(problem_for(prior, noise, operator, size))
    assert f"{chosen.noise_fit} {chosen.solver} {chosen.pilot}" == expected
    assert chosen.reason.endswith(".")


def dense_mean(A, cov, noise, y):
    a = A.to_dense()
    cross = a @ cov.to_dense(A.in_shape)
    solved = np.linalg.solve(cross @ a.T + noise.to_dense(A.out_shape), y.ravel())
    return (solved @ cross).reshape(A.in_shape)


@pytest.mark.parametrize(
    ("prior", "noise", "operator", "size", "method"),
    [
        ("markov", "white", "window", tuning.DENSE_BLUR_SIZE, "dense"),
        ("markov", "white", "window", tuning.DENSE_BLUR_SIZE + 1, "toeplitz"),
        ("markov", "white", "full", SMALL, "dense"),
        ("markov", "white", "window", LARGE, "toeplitz"),
        ("stationary", "coloured", "window", LARGE, "toeplitz"),
        ("markov", "coloured", "full", LARGE, "banded"),
        ("stationary", "white", "full", LARGE, "cg"),
        ("markov", "white", "wrap", LARGE, "cg"),
        ("markov", "white", "gaps", LARGE, "banded"),
        ("markov", "coloured", "gaps", LARGE, "cg"),
        ("markov", "coloured", "gains", LARGE, "banded"),
        ("stationary", "white", "gains", LARGE, "cg"),
        ("uneven", "white", "window", LARGE, "banded"),
        ("matrix", "white", "window", LARGE, "dense"),
        ("markov", "white", "image", SMALL, "dense"),
        ("markov", "white", "image", LARGE, "cg"),
        ("markov", "white", "general", LARGE, "cg"),
    ],
)
def test_exact_methods_give_the_dense_answer(rng, prior, noise, operator, size, method):
    A = OPERATORS[operator](size)
    cov = PRIORS[prior](A.in_shape)
    y = rng.normal(size=A.out_shape)
    result = pi.reconstruct(A, y, cov, NOISES[noise], tol=1e-12)
    assert result.method == method
    assert_close_normwise(result.x, dense_mean(A, cov, NOISES[noise], y), 1e-9)


@pytest.mark.parametrize(
    ("A", "groups", "method"),
    [
        (pi.Identity(tuning.GROUPED_DENSE_SIZE), 2, "dense"),
        (pi.Identity(tuning.GROUPED_DENSE_SIZE + 1), 2, "toeplitz"),
        (pi.Convolution(np.ones(tuning.WIDEST_BAND + 1), LARGE), 1, "banded"),
        (pi.Convolution(np.ones(tuning.WIDEST_BAND + 2), LARGE), 1, "cg"),
        (pi.Convolution(np.ones(100), int(tuning.LARGEST_UNIFORM_BAND / 100)), 1, "banded"),
        (pi.Convolution(np.ones(100), int(tuning.LARGEST_UNIFORM_BAND / 100) + 1), 1, "cg"),
    ],
)
def test_thresholds_of_the_exact_methods(A, groups, method):
    assert (
        exact_choice.choose_exact_solver(A, pi.GaussianPrior(0, AR).form, WHITE, groups).method
        == method
    )


@pytest.mark.parametrize(("beyond", "method"), [(0, "banded"), (1, "cg")])
def test_the_largest_band(beyond, method):
    n = int(tuning.LARGEST_BAND / 100) + beyond
    A = gaps(n) @ pi.Convolution(np.ones(100), n, "same")
    assert exact_choice.choose_structured_solver(A, AR, WHITE).method == method


def test_thresholds_of_the_other_choices():
    identity = pi.Identity
    denoiser = PRIORS["denoiser"](None)
    levels = pi.GroupedCov(np.array([1.0, 2.0]), np.arange(2))
    auto = NOISE_FAMILIES["auto"]
    process = NOISE_FAMILIES["autoregressive"]
    for choose, last, at_last, beyond in [
        (lambda n: plan.choose_data_step(identity(n), True), SMALL, "dense", "preconditioned"),
        (lambda n: plan.choose_data_step(identity(n), False), 64, "plain", "preconditioned"),
        (lambda n: plan.choose_target(identity(n), denoiser, levels), SMALL, "shared", "operator"),
        (lambda n: plan.choose_chains(identity(n)), SMALL, 16, 1),
        (lambda n: plan.choose_thinning(identity(n), 100), 63, 1, 4),
        (lambda n: plan.choose_thinning(identity(64), n), 99, 1, 4),
        (lambda n: plan.choose_statistic(auto, (n,), 1), 256, "matrix", "power"),
        (lambda n: plan.choose_statistic(auto, (256,), n), 16, "matrix", "power"),
        (lambda n: plan.choose_statistic(process, (n,), 1), 128, "matrix", "lagged"),
        (lambda n: plan.can_explore(identity(n)), 64, True, False),
        (lambda n: plan.has_dense_variance(identity(n)), 2048, True, False),
        (lambda n: plan.probes_every_column(identity(n)), SMALL, True, False),
        (lambda n: plan.starts_chains_at_mode(identity(n), denoiser), SMALL, False, True),
        (lambda n: plan.affords_rich_families(n, 1, 1), 199, True, False),
        (
            lambda n: plan.fits_by_periodogram(problem_for("none", "auto", "wrap", n)),
            31,
            False,
            True,
        ),
        (
            lambda n: plan.fits_by_periodogram(problem_for("none", "auto", "gaps", n)),
            tuning.DENSE_BLUR_SIZE,
            False,
            True,
        ),
    ]:
        assert (choose(last), choose(last + 1)) == (at_last, beyond)


@pytest.mark.parametrize("method", ["exact", "dense", "toeplitz", "banded", "cg", "admm"])
def test_every_method_that_applies_gives_one_answer(rng, method):
    y = rng.normal(size=40)
    options = {"mode": "valid", "method": method, "tol": 1e-11, "iterations": 5000}
    result = pi.deconvolve(y, KERNEL, AR, WHITE, **options)
    assert result.method == ("dense" if method == "exact" else method)
    assert "asked for" in result.reason
    assert_close_normwise(result.x, dense_mean(OPERATORS["window"](42), AR, WHITE, y), 1e-8)


@pytest.mark.parametrize(
    ("prior", "noise", "operator", "size", "method", "message"),
    [
        ("markov", "white", "window", 20, "fastest", "method must be one of"),
        ("markov", "white", "full", 20, "toeplitz", "toeplitz needs a 1-D"),
        ("stationary", "white", "window", 20, "banded", "banded needs a 1-D"),
        ("mixture", "white", "window", 20, "cg", "cannot solve a mixture"),
        ("markov", "auto", "general", HUGE, "exact", "cannot estimate this noise"),
        ("none", "white", "window", 20, "agem", "needs a prior"),
        ("tv", "white", "window", 20, "dense", "needs a Gaussian or mixture prior"),
        ("sparse", "white", "window", 20, "agem", "cannot be sampled"),
        ("density", "poisson", "window", 20, "auto", "Use mala"),
        ("denoiser", "poisson", "window", 20, "agem", "needs Gaussian noise"),
    ],
)
def test_a_method_that_cannot_apply(prior, noise, operator, size, method, message):
    problem = problem_for(prior, noise, operator, size)
    arguments = problem.A, problem.Y.array, problem.prior, NOISES.get(noise, noise)
    with pytest.raises((TypeError, ValueError), match=message):
        pi.reconstruct(*arguments, method=method)


def test_only_splitting_keeps_bounds():
    problem = problem_for("markov", "white", "window", 20, bounds=(0, None))
    assert plan.choose_plan(problem).solver == "admm"
    with pytest.raises(ValueError, match="cannot keep bounds"):
        plan.choose_plan(problem, "dense")


def convolution(n, *settings):
    return pi.Convolution(KERNEL, n, *settings)


C = convolution(12, "valid")


@pytest.mark.parametrize(
    ("A", "structure"),
    [
        (pi.Identity(10) @ C @ pi.Identity(12), "uniform"),
        (pi.Diagonal(np.full(10, -3)) @ C @ pi.Diagonal(np.full(12, 2)), "uniform"),
        (convolution(10, "valid") @ C, "uniform"),
        (-2 * C, "uniform"),
        (convolution(14) @ convolution(12), "uniform"),
        (convolution(4, "same", "wrap") @ convolution(4, "same", "wrap", 2), "uniform"),
        (convolution(9, "same", "zero", 0) @ convolution(9, "same", "zero", 0), "uniform"),
        (gaps(10) @ (pi.Identity(10) @ C), "uneven"),
        (gaps(9) @ gaps(10), "uneven"),
        (pi.Diagonal(ramp(9) - 1) @ gaps(10) @ pi.Diagonal(ramp(10)) @ C, "uneven"),
        (convolution(9, "same") @ convolution(9, "same"), None),
        (convolution(14, "full", "wrap") @ convolution(12), None),
        (convolution(10) @ C, None),
        (convolution(9) @ gaps(10), None),
        (C @ pi.Diagonal(ramp(12)), None),
    ],
)
def test_products_compose_their_structure(A, structure):
    blur = blur_of(A)
    assert (blur and ("uniform" if blur.is_uniform else "uneven")) == structure
    if blur is not None:
        matrix = blur.convolution.to_dense()[slice(None) if blur.mask is None else blur.mask.keep]
        assert_close(matrix if blur.gain is None else blur.gain[:, None] * matrix, A.to_dense())


def test_a_product_takes_the_path_of_its_convolution(rng):
    inner = convolution(HUGE, "valid")
    product = convolution(HUGE - 2, "valid") @ pi.Identity(HUGE - 2) @ inner
    y = product(AR.sample(HUGE, rng=rng)) + WHITE.sample(HUGE - 4, rng=rng)
    single = pi.Convolution(np.convolve(KERNEL, KERNEL), HUGE, "valid")
    result = pi.reconstruct(product, y)
    assert result.method == "periodic"
    assert_close_normwise(result.x, pi.reconstruct(single, y).x, 1e-9)


@pytest.mark.parametrize("levels", [[1], [0.01, 1, 100]])
@pytest.mark.parametrize("bounds", [None, (None, 1e4)])
def test_a_fitted_prior_can_be_passed_back_and_saved(rng, tmp_path, levels, bounds):
    Y = 50 + np.array(levels)[:, None] * AR.sample(300, len(levels), rng)
    result = pi.deconvolve(Y, KERNEL, bounds=bounds)
    assert result.reason in str(result)
    pi.save(result, tmp_path / "result")
    loaded = pi.load(tmp_path / "result")
    assert loaded.reason == result.reason
    for noise in (loaded.noise, "auto"):
        assert_close_normwise(
            pi.deconvolve(Y, KERNEL, loaded.prior, noise, bounds=bounds).x, result.x, 1e-9
        )


def test_a_prior_that_holds_code_does_not_stop_a_result_being_kept(tmp_path):
    result = pi.admm(C, np.ones(10), PRIORS["denoiser"](None), WHITE)
    pi.save(result, tmp_path / "result")
    assert isinstance(result.prior, pi.DenoiserPrior)
    assert pi.load(tmp_path / "result").prior is None
    assert pickle.loads(pickle.dumps(result)).prior is None


@pytest.mark.parametrize("method", ["exact", "admm", "agem", "dmsp", "daep"])
def test_a_noise_fit_that_does_not_converge_is_reported(rng, monkeypatch, method):
    monkeypatch.setattr(tuning, "FIT_ITERATIONS", 1)
    Y = C(AR.sample(12, 20, rng)) + WHITE.sample(10, 20, rng)
    with pytest.warns(pi.ConvergenceWarning) as caught:
        result = pi.reconstruct(C, Y, AR, "isotropic", "all", method=method)
    assert any("first fit" in str(warning.message) for warning in caught)
    assert not result.converged


@pytest.mark.parametrize(
    ("noise", "method", "message"),
    [
        (WHITE, "cg", "Conjugate"),
        (WHITE, "admm", "ADMM"),
        (pi.PoissonNoise(), "auto", "Reweighting"),
    ],
)
def test_too_few_iterations_are_reported(rng, noise, method, message):
    with pytest.warns(pi.ConvergenceWarning, match=message):
        result = pi.reconstruct(C, rng.poisson(5, 10), AR, noise, method=method, iterations=1)
    assert not result.converged
