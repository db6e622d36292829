import functools
import os
import signal
import threading
import time

import dask.array
import numpy as np
import pylops
import pytest
import scipy.sparse.linalg
import skimage
from dask.distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyinverse as pi
from pyinverse import plot

from oracles import assert_close, assert_close_normwise

A, PRIOR = pi.Convolution([1, 2, 0.5], 8), pi.GaussianPrior(1, pi.AutoregressiveCov([0.9]))
NOISE = pi.DiagonalCov(std=np.linspace(0.2, 2, 10))
X = PRIOR.sample(8, 600, 0)
Y = A(X) + NOISE.sample(10, 600, 1)


def test_scikit_learn():
    assert clone(pi.Tikhonov(A, False, shrinkage=0.2)).get_params()["shrinkage"] == 0.2
    pipeline = make_pipeline(StandardScaler(with_std=False), pi.LMMSE(A))
    search = GridSearchCV(pipeline, {"lmmse__shrinkage": [0.0, 1.0]}, cv=3).fit(Y, X)
    assert search.best_params_ == {"lmmse__shrinkage": 0.0}
    assert_close_normwise(search.predict(Y), pi.LMMSE(A, shrinkage=0).fit(Y, X).predict(Y), 1e-9)


def test_other_libraries_solvers():
    expected = np.linalg.lstsq(A.to_dense(), Y[0])[0]
    assert_close(scipy.sparse.linalg.lsqr(A, Y[0], atol=1e-14, btol=1e-14)[0], expected, 1e-9)
    assert_close(pylops.optimization.basic.cgls(A, Y[0], niter=50, tol=1e-25)[0], expected, 1e-9)
    assert_close(pylops.aslinearoperator(A.to_scipy()).H @ Y[0], A.adjoint(Y[0]))


def test_scikit_image_denoiser(rng):
    x, blur = (
        skimage.data.camera()[80:130, 200:250] / 255,
        pi.Convolution(np.eye(5) / 5, (50, 50), "valid"),
    )
    y = blur(x) + 0.02 * rng.normal(size=blur.out_shape)
    denoiser = functools.partial(
        skimage.restoration.denoise_tv_chambolle, eps=1e-7, max_num_iter=2000
    )
    # Its weight is sigma, so plugging it in amounts to total variation of weight 1 / sigma.
    plugged, ours = (
        pi.reconstruct(blur, y, p, method="admm").x
        for p in (pi.DenoiserPrior(denoiser, 0.05), pi.TotalVariation(20))
    )
    assert np.std((plugged - ours)[4:-4, 4:-4]) < 0.1 * np.std((ours - x)[4:-4, 4:-4])


def test_torch_shares_memory_and_passes_gradients():
    torch = pytest.importorskip("torch")
    x, out = torch.tensor(X[:3]), torch.empty(3, 10, dtype=torch.float64)
    assert A(x, out=out) is out
    assert_close(out, A(X[:3]))
    bank = pi.Convolution(X[:6, :3].reshape(2, 1, 9), 8, "same", "mirror")
    assert torch.autograd.gradgradcheck(bank, x.requires_grad_())
    assert torch.autograd.gradcheck(bank.adjoint, x)


def test_a_torch_module_is_a_prior(rng):
    torch = pytest.importorskip("torch")

    class Denoiser(torch.nn.Linear):
        def forward(self, x, sigma):
            return super().forward(x)

    def sixteenths(values):
        """Float32 sums these exactly, so a score that nearly cancels keeps its precision."""
        return np.round(16 * values) / 16

    module, x = Denoiser(8, 8), sixteenths(X[:5])
    for parameter in module.parameters():
        parameter.data.copy_(torch.from_numpy(sixteenths(rng.normal(size=parameter.shape))))
    ours = pi.DAE([module.weight.detach().T], [module.bias.detach()], [], 0.5)
    theirs, v = pi.DenoiserPrior(module, 0.5), rng.normal(size=(5, 8))
    assert_close(theirs.score(x), ours.score(x), 1e-5)
    assert_close_normwise(theirs.vjp_rows(x, v), ours.vjp(x, v), 1e-5)


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options, silence_logs=50) as local, Client(local) as client:
        yield client


def distributed(array):
    return dask.array.from_array(array, chunks=(170, 5))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
class TestDask:
    def test_fit_and_predict(self, cluster):
        local, spread = pi.LMMSE(A).fit(Y, X), pi.LMMSE(A).fit(distributed(Y), X)
        assert spread.risk_ == pytest.approx(local.risk_)
        lazy = spread.predict(distributed(Y).reshape(30, 20, 10))
        assert isinstance(lazy, dask.array.Array)
        assert_close_normwise(lazy.compute(), local.predict(Y).reshape(30, 20, 8), 1e-12)

    @pytest.mark.parametrize(
        "prior", [None, PRIOR, pi.MixturePrior.fit(X, components=2), pi.TotalVariation(1)]
    )
    def test_reconstruct(self, cluster, prior):
        family = "diagonal" if prior is PRIOR else "isotropic"
        local, spread = (pi.reconstruct(A, y, prior, family, "all") for y in (Y, distributed(Y)))
        assert_close(spread.noise.std, local.noise.std, 1e-8)
        assert_close_normwise(spread.x.compute(), local.x, 1e-2 if local.method == "admm" else 1e-8)

    def test_nan_is_placed(self, cluster):
        spoiled = np.where(np.arange(6000).reshape(600, 10) == 4003, np.nan, Y)
        with pytest.raises(ValueError, match=r"Y\[400, 3\] is nan"):
            pi.reconstruct(A, distributed(spoiled), PRIOR)

    def test_agem_survives_a_killed_worker(self, cluster):
        network, groups = pi.DAE.fit(X, hidden=16, max_steps=600), np.arange(600) // 200
        local = pi.agem(A, Y, network, "diagonal", groups, chains=4)

        def kill_once(state):
            if state["done"] == 1:
                victim = min(cluster.run(os.getpid).values())
                threading.Timer(0.05, os.kill, (victim, signal.SIGKILL)).start()
                time.sleep(0.02)

        before = set(cluster.run(os.getpid).values())
        spread = pi.agem(
            A, distributed(Y), network, "diagonal", groups, chains=4, callback=kill_once
        )
        assert_close_normwise(spread.x.compute(), local.x, 1e-8)
        assert_close(spread.noise.std, local.noise.std, 1e-8)
        assert set(cluster.run(os.getpid).values()) != before


def test_plots_show_the_results():
    sampled, exact = (
        pi.mala(A, Y[:2], PRIOR, NOISE, keep_draws=True),
        pi.reconstruct(A, Y, PRIOR, "diagonal"),
    )
    assert np.array_equal(plot.estimate(exact, 3, X[3]).axes[0].lines[-1].get_ydata(), exact.x[3])
    assert np.array_equal(plot.noise(exact.noise).axes[0].lines[0].get_ydata(), exact.noise.std)
    assert np.array_equal(
        plot.traces(sampled, 1).axes[2].lines[3].get_ydata(), sampled.draws[3, :, 1, 2]
    )
    frequency, decibels = plot.noise(PRIOR.cov).axes[0].lines[0].get_data()
    assert_close(decibels, -20 * np.log10(abs(1 - 0.9 * np.exp(2j * np.pi * frequency))), 1e-9)
