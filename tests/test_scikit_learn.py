"""The estimators keep scikit-learn's conventions."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_estimator

import pyinverse as pi

A = pi.Convolution(np.ones((2, 2)), (2, 3))


class SizedByData:
    """The checks fit on data of many widths, where a real operator fixes the width."""

    def _sized(self, method, Y, y):
        given = self.A
        widths = [(*getattr(v, "shape", np.asarray(v).shape), 1, 1)[1] or 1 for v in (Y, y)]
        self.A = np.ones(widths) + np.eye(*widths)
        try:
            return method(Y, y)
        finally:
            self.A = given

    def fit(self, Y, y):
        return self._sized(super().fit, Y, y)

    def partial_fit(self, Y, y):
        return self._sized(super().partial_fit, Y, y)


class SizedLMMSE(SizedByData, pi.LMMSE):
    pass


class SizedTikhonov(SizedByData, pi.Tikhonov):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # It must invert A, which did not make the data.
        return tags


CANNOT_APPLY = {
    "check_fit_score_takes_y": "The target is named X, the field's letter for the signal.",
    "check_n_features_in_after_fitting": "It passes y=, and wants the features called X.",
    "check_fit2d_predict1d": "A vector is one observation, which predict takes.",
    "check_estimators_empty_data_messages": "A fixes the number of features, and it is not 0.",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [SizedLMMSE(None), SizedTikhonov(None, False)], ids=repr)
def test_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed.keys() == CANNOT_APPLY.keys(), failed


def test_use_before_fitting():
    estimator = pi.Quadratic(A)
    with pytest.raises(NotFittedError) as caught:
        estimator.predict(np.ones(A.out_shape))
    assert isinstance(caught.value, pi.affine.NotFittedError)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), NotFittedError)
    assert not hasattr(estimator, "n_features_in_")


def test_score_is_r2(rng):
    X = rng.normal(size=(200, 2, 3)) * [1e-2, 1, 1e2]
    X[:, 0, 0] = 0
    Y = A(X) + rng.normal(size=(200, *A.out_shape))
    fitted = pi.LMMSE(A).fit(Y, X)
    assert fitted.n_features_in_ == 12
    for truth in (X, X + 1):
        expected = r2_score(truth.reshape(200, 6), fitted.predict(Y).reshape(200, 6))
        assert fitted.score(Y, truth) == pytest.approx(expected, rel=1e-12)
    with pytest.warns(UserWarning, match="fewer than two"):
        assert np.isnan(fitted.score(Y[0], X[0]))
    with pytest.raises(ValueError, match="X must be finite"):
        fitted.score(Y, X * np.nan)


def test_numbers_held_as_objects(rng):
    Y, X = rng.normal(size=(2, 30, 3))
    fitted = pi.LMMSE(np.eye(3)).fit(Y.astype(object), X.astype(object))
    assert np.array_equal(fitted.coef_, pi.LMMSE(np.eye(3)).fit(Y, X).coef_)
