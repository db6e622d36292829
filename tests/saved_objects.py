"""An object of every kind that can be saved, and numbers that show it to be whole.

tests/saved_v1 holds these as version 1 wrote them, with their fingerprints. Never write those anew.
"""

import warnings

import numpy as np
import scipy.sparse

import pyinverse as pi
from pyinverse.covariances import MaskedCov

BLUR, WHITE = pi.Convolution([1, 2, 0.5], 4, "same", "reflect", 0), pi.IsotropicCov(std=0.5)
X = np.sin(np.arange(240.0) ** 2).reshape(60, 4)
Y = X[::-1] * [0.1, 0.2, 0.3, 0.4] + X + 0.5 * np.roll(X, 1, axis=1)
LAPLACE = pi.LaplacePrior(2, 0.1)


def sample(**options):
    with warnings.catch_warnings(action="ignore"):
        return pi.mala(BLUR, Y[:2], LAPLACE, WHITE, 10, **options)


def objects():
    mask, process = pi.Mask([1, 0, 1, 1]), pi.AutoregressiveCov([0.5, 0.1], 2)
    mixture = pi.MixturePrior([1, 3], X[:2], [np.eye(4), process])
    network = pi.DAE([X[:4, :3], X[:3]], [X[5, :3], X[6]], ["tanh"], 0.2, guide=mixture)
    grouped = pi.GroupedCov([WHITE, process], np.array([1, 0]))
    return {
        "convolution": BLUR,
        "product": (mask @ pi.Toeplitz([2, 1, 0, 0], [2, 3, 1, 0]) @ pi.Diagonal(X[1])).T,
        "matrices": pi.Matrix(X[:3]) @ pi.as_operator(scipy.sparse.eye(4, k=1)) @ pi.Identity(4),
        "sum": BLUR - 2 * pi.Identity(4),
        "isotropic": WHITE,
        "diagonal": pi.DiagonalCov(std=[1, 2, 3, 4]),
        "full": pi.FullCov(X.T @ X),
        "stationary": pi.StationaryCov([2, 0.5]),
        "autoregressive": process,
        "masked": MaskedCov(process, pi.Mask([1, 0, 1, 1, 1])),
        "grouped": grouped,
        "gaussian": pi.GaussianPrior(X[1], process),
        "mixture": mixture,
        "laplace": LAPLACE,
        "dae": network,
        "patchwise": pi.Patchwise(network, shifts=2),
        "total-variation": pi.TotalVariation(3),
        "lmmse": pi.LMMSE(BLUR, noise="diagonal").fit(Y, X),
        "tikhonov": pi.Tikhonov(BLUR, False, "model", 0.1).fit(Y, X),
        "quadratic": pi.Quadratic.from_parameters(BLUR, 2.0, 3.0, 1.0),
        "lavrentiev": pi.Lavrentiev(BLUR).fit_model(process, WHITE),
        "unfitted": pi.LMMSE(X[:4], shrinkage=0.5),
        "exact-result": pi.reconstruct(BLUR, Y[:2], mixture, grouped),
        "sampled-result": sample(warmup=100, keep_draws=True),
        "sampler-state": sample(warmup=20).state,
    }


def fingerprint(obj):
    match obj:
        case pi.Operator():
            parts = [obj.to_dense()]
        case pi.Covariance():
            parts = [obj.to_dense(4)]
        case pi.GroupedCov():
            parts = [obj.std, obj.labels]
        case pi.TotalVariation():
            parts = [obj.weight]
        case pi.Prior():
            parts = [obj.score(X[:2]), *([obj.guide.weights] if obj.guide else [])]
        case pi.SamplerState():
            parts = [obj.signals, obj.step, obj.moments.sums, sample(resume=obj).state.sampled]
        case pi.Result():
            again = obj.draws if obj.posterior is None else obj.posterior.mean(Y[2:4])
            parts = [obj.x, obj.std, obj.noise.std, again]
        case _ if obj.__sklearn_is_fitted__():
            parts = [obj.predict(Y[:2]), np.nan_to_num(obj.risk_), getattr(obj, "M_", 0)]
        case _:
            parts = [obj.shrinkage, obj.A.to_dense() if isinstance(obj.A, pi.Operator) else obj.A]
    return np.concatenate([np.ravel(part) for part in parts])
