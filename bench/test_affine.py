import numpy as np
import pytest
from sklearn.linear_model import Ridge

import pyinverse as pi
from pyinverse.experiments import datasets


@pytest.fixture
def plateau(dtype):
    pairs = datasets.plateau(50_000, 0)
    return pairs.A, pairs.Y.astype(dtype), pairs.X.astype(dtype)


def test_lmmse_fit(race, plateau, dtype):
    """All fit in float64: in float32 these moments lose every digit of the weak directions."""
    A, Y, X = plateau

    def by_numpy():
        y, x = Y - Y.mean(0, float), X - X.mean(0, float)
        return np.linalg.solve(y.T @ y, y.T @ x).T

    def by_ridge():
        return Ridge(1e-9).fit(Y.astype(float, copy=False), X.astype(float, copy=False)).coef_

    def check(ours, theirs):
        errors = [np.var(Y[:5000] @ W.T - X[:5000]) for W in (ours, theirs)]
        assert errors[0] == pytest.approx(errors[1], rel=0.02)

    peers = {"NumPy": by_numpy, "Ridge": by_ridge}
    race(lambda: pi.LMMSE(A).fit(Y, X).coef_, peers, 1.5 if dtype == np.float32 else 1, check=check)


def test_lmmse_predict(race, plateau, dtype):
    A, Y, X = plateau
    fitted = pi.LMMSE(A).fit(Y, X)
    W, b = fitted.coef_.astype(dtype), fitted.intercept_.astype(dtype)
    race(lambda: fitted.predict(Y), {"NumPy": lambda: Y @ W.T + b}, 1)
