import functools
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import pyinverse as pi
from pyinverse.affine import gradient
from pyinverse.experiments import datasets
from pyinverse.linalg.moments import Moments

from oracles import assert_close, assert_close_normwise

REGULARIZERS = [pi.Lavrentiev, pi.Quadratic, pi.Tikhonov]
UNWEIGHTED = [functools.partial(family, noise_weight=False) for family in REGULARIZERS]
ALL_SEVEN = [pi.LMMSE, *REGULARIZERS, *UNWEIGHTED]


def covariance(rng, n, rank=None):
    root = rng.normal(size=(n, rank or n + 2))
    return root @ root.T


def pairs(rng, A, count, noise=1.0):
    m, n = A.shape
    X = rng.multivariate_normal(np.arange(n), covariance(np.random.default_rng(5), n), count)
    E = rng.multivariate_normal(np.ones(m), covariance(np.random.default_rng(6), m), count)
    return X @ A.T + noise * E, X


def measured_risk(estimator, Y, X):
    return np.mean(np.sum((estimator.predict(Y) - X) ** 2, axis=1))


@given(st.integers(0, 300), st.sampled_from([0, 1e9]))
def test_moments_merge(cut, offset):
    X = np.random.default_rng(cut).normal(size=(300, 4)) + offset
    merged = Moments.of((cut,), X=X[:cut]) + Moments.of((300 - cut,), X=X[cut:])
    assert_close(merged.mean, (X - offset).mean(axis=0) + offset, terms=abs(X).mean(axis=0))
    assert_close_normwise(
        merged.covariance, np.cov((X - offset).T, bias=True), 1e-13 + 1e-16 * offset
    )


def test_lmmse_is_the_formula(backend, dtype, rng):
    A = pi.Convolution([1, 2, 1], 6)
    a = A.to_dense()
    Y, X = (data.astype(dtype) for data in pairs(rng, a, 500))
    Sx, Se = np.cov(X.T), np.cov((Y - X @ a.T).T)
    W = Sx @ a.T @ np.linalg.inv(a @ Sx @ a.T + Se)
    estimator = pi.LMMSE(A, "model", 0).fit(Y, X)
    assert_close_normwise(estimator.coef_, W, 1e-11)
    assert estimator.predict(Y).dtype == dtype
    assert_close_normwise(estimator.predict(Y), (Y - Y.mean(0, float)) @ W.T + X.mean(0, float))
    regression = LinearRegression().fit(Y.astype(float), X.astype(float))
    assert_close_normwise(pi.LMMSE(A, "empirical", 0).fit(Y, X).coef_, regression.coef_, 1e-11)


@pytest.mark.parametrize("make", ALL_SEVEN)
def test_streaming_units_and_pickling(make, rng):
    A = rng.normal(size=(7, 5))
    Y, X = pairs(rng, A, 60)
    whole, streamed = make(A).fit(Y, X), make(A)
    for part in np.split(np.arange(60), [1, 1, 25]):
        streamed = pickle.loads(pickle.dumps(streamed.partial_fit(Y[part], X[part])))
    assert_close(streamed.predict(Y), whole.predict(Y), 1e-9)
    assert streamed.risk_ == pytest.approx(whole.risk_)
    for units in (1e-8, 1e8):
        scaled = make(A).fit(units * Y, units * X)
        assert_close(scaled.predict(units * Y) / units, whole.predict(Y), 1e-9)
        assert_close(make(A / units).fit(Y, units * X).predict(Y) / units, whole.predict(Y), 1e-9)


@pytest.mark.parametrize("solver", ["exact", "gradient"])
def test_known_answer(backend, solver):
    A, prior = [[-1, 3], [3, -2], [2, -2]], pi.GaussianPrior(0, [[10, 7], [7, 5]])
    noise = pi.DiagonalCov(var=[0.01, 9, 0.1])
    risks = [
        make(A, solver=solver).fit_model(prior, noise).risk_ for make in [pi.LMMSE, *UNWEIGHTED]
    ]
    assert risks == pytest.approx([0.061279, 0.744125, 0.952733, 1.126013], abs=1e-6)


@pytest.mark.parametrize("make", UNWEIGHTED)
def test_gradient_steps_report_that_they_ran_out(make, rng):
    A = rng.normal(size=(7, 5))
    with pytest.warns(pi.ConvergenceWarning, match="short of its minimum after 2 steps"):
        make(A, solver="gradient", max_iterations=2).fit(*pairs(rng, A, 60))


def test_a_failed_line_search_is_not_convergence():
    def loss_with_a_wrong_gradient(point):
        return 1 + point @ point, -2 * point

    descent = gradient._descend(loss_with_a_wrong_gradient, np.ones(3), 1e-6, 50, rounding=1e-15)
    assert descent.stuck
    assert not descent.settled


@pytest.mark.parametrize("make", [pi.LMMSE, *UNWEIGHTED])
@pytest.mark.parametrize("units", [1e-8, 1, 1e8])
def test_gradient_steps_reach_the_optimum_in_any_units(make, units, rng):
    A = rng.normal(size=(7, 5))
    Y, X = pairs(rng, A, 200)
    learned = make(A, solver="gradient").fit(units * Y, units * X)
    assert learned.risk_ / units**2 == pytest.approx(make(A).fit(Y, X).risk_, rel=1e-5)
    assert (np.diff(learned.losses_) <= 0).all()


@pytest.mark.parametrize("make", [pi.LMMSE, *REGULARIZERS])
def test_singular_noise_and_prior_mean(make):
    singular = make(np.eye(2)).fit_model(pi.GaussianPrior(0, np.eye(2)), np.ones((2, 2)))
    assert_close(singular.predict([1, 0]), [2 / 3, -1 / 3])
    shifted = make(np.eye(2)).fit_model(pi.GaussianPrior([2, 2], np.eye(2)), np.eye(2))
    assert_close(shifted.predict([4, 0]), [3, 1])


@pytest.mark.parametrize("make", [*REGULARIZERS, *UNWEIGHTED])
@pytest.mark.parametrize(("m", "n", "rank"), [(6, 4, 4), (3, 5, 3), (5, 5, 3)])
def test_parameters_give_the_map(make, rng, m, n, rank):
    A = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n))
    Y, X = pairs(rng, A, 400, noise=0.3)
    fitted = make(A).fit(Y, X)
    M, Omega = fitted.M_, fitted.Omega_
    right = (Y - fitted.noise_mean_) @ Omega @ A + M @ fitted.x0_
    assert_close_normwise(np.linalg.solve(A.T @ Omega @ A + M, right.T).T, fitted.predict(Y), 1e-8)
    given = fitted.R_ if isinstance(fitted, pi.Tikhonov) else M
    rebuilt = type(fitted).from_parameters(A, given, Omega, fitted.x0_, fitted.noise_mean_)
    assert_close(rebuilt.predict(Y), fitted.predict(Y), 1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_unweighted_optima_against_general_solvers(seed):
    rng = np.random.default_rng(seed)
    m, n = [(5, 3), (3, 4), (4, 4)][seed % 3]
    A, Sx = rng.normal(size=(m, n)), covariance(rng, n)
    Se = covariance(rng, m, rank=2) * 10 + 0.01 * np.eye(m)
    Cy, G = A @ Sx @ A.T + Se, A.T @ A
    _, quadratic, tikhonov = (make(A).fit_model(pi.GaussianPrior(0, Sx), Se) for make in UNWEIGHTED)
    B = A.T @ Cy @ A
    system = np.kron(B, np.eye(n)) + np.kron(np.eye(n), B)
    N = np.linalg.lstsq(system, (Sx @ G + G @ Sx).ravel())[0].reshape(n, n)
    assert_close(quadratic.coef_, N @ A.T, 1e-8)

    def risk(entries):
        R = entries.reshape(n, n)
        W = np.linalg.solve(G + R.T @ R, A.T)
        return np.trace(W @ Cy @ W.T - 2 * W @ A @ Sx + Sx)

    searched = min(
        scipy.optimize.minimize(risk, start).fun for start in rng.normal(size=(3, n * n))
    )
    assert tikhonov.risk_ - tikhonov.duality_gap_ <= searched * (1 + 1e-9)
    assert tikhonov.risk_ == pytest.approx(searched, rel=1e-4)
    assert tikhonov.duality_gap_ <= 1e-6 * tikhonov.risk_


@given(
    st.integers(1, 7), st.integers(1, 7), st.integers(1, 8), st.integers(1, 8), st.integers(1, 7)
)
def test_risks_are_ordered_however_singular(m, n, signal_rank, noise_rank, rank):
    rng = np.random.default_rng([m, n, signal_rank, noise_rank, rank])
    A = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n))
    Sx, Se = covariance(rng, n, signal_rank), covariance(rng, m, noise_rank)
    risks = [
        make(A).fit_model(pi.GaussianPrior(1, Sx), Se).risk_ for make in [pi.LMMSE, *UNWEIGHTED]
    ]
    best = np.trace(Sx - Sx @ A.T @ scipy.linalg.pinvh(A @ Sx @ A.T + Se, rtol=1e-12) @ A @ Sx)
    slack = 1e-8 * np.trace(Sx)
    assert risks[0] == pytest.approx(best, abs=slack)
    assert (np.diff([*risks, np.trace(Sx)]) >= -slack).all()


@pytest.mark.parametrize("case", ["full row rank", "white", "white plus blurred", "uneven"])
def test_gap_theorem(case, rng):
    A = rng.normal(size=(3, 5) if case == "full row rank" else (6, 3))
    m, n = A.shape
    Se = {"white": np.eye(m), "white plus blurred": np.eye(m) + A @ A.T}.get(
        case, covariance(rng, m)
    )
    prior = pi.GaussianPrior(0, covariance(rng, n))
    best, plain = (make(A).fit_model(prior, Se).risk_ for make in (pi.LMMSE, UNWEIGHTED[0]))
    assert plain > 1.01 * best if case == "uneven" else plain == pytest.approx(best, rel=1e-10)
    X = prior.sample(n, 20_000, rng)
    table = pi.compare(A, X @ A.T + pi.FullCov(Se).sample(m, 20_000, rng), X)
    assert table.noise_model_matters == (case == "uneven")


def test_compare_agrees_with_the_estimators(rng):
    A = rng.normal(size=(7, 4))
    train, test = pairs(rng, A, 300), pairs(rng, A, 100)
    table = pi.compare(A, *train, *test)
    fitted = [make(A).fit(*train) for make in ALL_SEVEN]
    assert list(table.forecasts.values()) == pytest.approx([f.risk_ for f in fitted])
    assert list(table.test_risks.values()) == pytest.approx(
        [measured_risk(f, *test) for f in fitted]
    )
    assert table.smallest_eigenvalue == pytest.approx(np.linalg.eigvalsh(fitted[5].M_)[0])
    assert "Quadratic, weighted" in str(table)


def test_forecast_is_leave_one_out(rng):
    A = rng.normal(size=(9, 6))
    Y, X = pairs(rng, A, 30)
    for moments in ("model", "empirical"):
        make = functools.partial(pi.LMMSE, A, moments, 0)
        left_out = [
            measured_risk(make().fit(np.delete(Y, i, 0), np.delete(X, i, 0)), Y[[i]], X[[i]])
            for i in range(30)
        ]
        assert make().fit(Y, X).risk_ == pytest.approx(np.mean(left_out), rel=1e-8)


@pytest.mark.parametrize("family", ["isotropic", "diagonal", "stationary", "autoregressive"])
def test_a_right_noise_family_helps_with_few_pairs(family, rng):
    A, X = pi.Convolution([1, 1, 1], 40), pi.AutoregressiveCov([0.9]).sample(40, 4060, rng)
    noise = {
        "isotropic": pi.IsotropicCov(std=1),
        "diagonal": pi.DiagonalCov(std=np.geomspace(0.1, 10, 42)),
    }.get(family, pi.AutoregressiveCov([-0.9]))
    Y = A(X) + noise.sample(42, 4060, rng)
    structured, free = pi.LMMSE(A, noise=family), pi.LMMSE(A, "model", 0)
    risks = [measured_risk(e.fit(Y[:60], X[:60]), Y[60:], X[60:]) for e in (structured, free)]
    assert risks[0] < risks[1]
    assert structured.risk_ == pytest.approx(risks[0], rel=0.2)


def test_misaligned_kernel():
    train, test = datasets.plateau(10_000, 0), datasets.plateau(10_000, 1)
    wrong = pi.Convolution(np.roll(train.A.kernel, 5), 200)
    default, empirical = (pi.LMMSE(wrong, m).fit(train.Y, train.X) for m in ("auto", "empirical"))
    risk = measured_risk(default, test.Y, test.X)
    assert risk <= 1.001 * measured_risk(empirical, test.Y, test.X)
    assert default.risk_ == pytest.approx(risk, rel=0.1)
    assert pi.LMMSE(train.A).fit(train.Y, train.X).moments_ == "model"
    with pytest.warns(UserWarning, match="A does not fit the data"):
        weighted = pi.Tikhonov(wrong).fit(train.Y, train.X)
    assert weighted.risk_ == pytest.approx(measured_risk(weighted, test.Y, test.X), rel=0.1)


def test_default_does_not_shrink_a_low_rank_signal(rng):
    X = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 50))
    Y = X + 1e-3 * rng.normal(size=X.shape)
    fitted = pi.LMMSE(pi.Identity(50)).fit(Y[:1000], X[:1000])
    assert measured_risk(fitted, Y[1000:], X[1000:]) < 1.2 * 3e-6


@pytest.mark.parametrize("make", ALL_SEVEN)
def test_noise_free_offset_and_constant_data(make, rng):
    A, X = pi.Convolution(rng.normal(size=(2, 2)), (3, 3)), 1e6 + rng.normal(size=(50, 3, 3))
    assert_close_normwise(make(A).fit(A(X), X).predict(A(X)) - 1e6, X - 1e6, 1e-6)
    flat = np.full_like(X, 3)
    assert_close(make(A).fit(A(flat), flat).predict(A(flat)), flat)


def test_missing_parameters_are_reported():
    fitted = pi.Tikhonov(np.eye(2)).fit_model(pi.GaussianPrior(0, np.ones((2, 2))), np.eye(2))
    with pytest.raises(ValueError, match="M does not exist"):
        _ = fitted.R_


def test_bad_arguments(rng):
    A = rng.normal(size=(4, 3))
    Y, X = pairs(rng, A, 10)
    fitted = pi.LMMSE(A).fit(Y, X)
    spoiled = np.where(np.arange(30).reshape(10, 3) == 7, np.nan, X)
    for call, message in [
        (lambda: pi.LMMSE(A).predict(Y), "not fitted"),
        (lambda: fitted.fit(X, Y), r"come first: \(Y, X\)"),
        (lambda: fitted.fit(Y[1:], X), "must pair up"),
        (lambda: fitted.fit(Y[:1], X[:1]), "at least 2"),
        (lambda: fitted.partial_fit(Y, spoiled), r"X\[2, 1\] is nan"),
        (lambda: pi.LMMSE(A, shrinkage=2).fit(Y, X), "shrinkage"),
        (lambda: pi.Tikhonov(A, solver="gradient").fit(Y, X), "noise_weight=False"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_close(fitted.coef_, pi.LMMSE(A).fit(Y, X).coef_)


def test_a_huge_dense_fit_is_refused():
    X = np.zeros((3, 200_000))
    with pytest.raises(MemoryError, match="reconstruct or deconvolve"):
        pi.LMMSE(pi.Identity(200_000)).fit(X, X)
