"""Gradients flow or are refused, and a user's network is left as it was."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyinverse as pi

torch = pytest.importorskip("torch")

A = pi.Convolution([1, 2, 0.5], 4, "same")
WHITE = pi.IsotropicCov(std=1)

WITHOUT_GRADIENTS = {
    "covariance": lambda v: WHITE.solve(v),
    "in a list": lambda v: WHITE.solve([v, v]),
    "parameter": lambda v: pi.DiagonalCov(std=v).std,
    "number": lambda v: pi.LaplacePrior(v[0]).scale,
    "linalg": lambda v: pi.linalg.cholesky(np.eye(4)).solve(v),
    "estimator": lambda v: pi.LMMSE(A).fit_model(WHITE, WHITE).predict(v),
    "inference": lambda v: pi.reconstruct(A, v, WHITE, WHITE).x,
}


@pytest.mark.parametrize("name", WITHOUT_GRADIENTS)
def test_a_gradient_is_never_cut_silently(name):
    call, v = WITHOUT_GRADIENTS[name], torch.tensor([1.0, 2, 3, 4], requires_grad=True)
    with pytest.raises(ValueError, match=r"requires a gradient.*detach"):
        call(v)
    with torch.no_grad():
        assert np.array_equal(call(v), call(v.detach()))


def image_network():
    layers = torch.nn.Conv2d(1, 1, 3, padding=1), torch.nn.BatchNorm2d(1), torch.nn.Dropout()
    return torch.nn.Sequential(*layers).double()


def test_a_network_is_evaluated_and_left_as_it_was(rng):
    network, x = image_network(), rng.normal(size=(3, 5, 5))
    network[0].eval()
    before = copy.deepcopy(network)
    expected = copy.deepcopy(network).eval()(torch.tensor(x[:, None]))[:, 0].detach()
    prior = pi.DenoiserPrior(network, 0.1, ndim=2)
    with ThreadPoolExecutor(4) as pool:
        for denoised in pool.map(prior.denoise, [x] * 40):
            np.testing.assert_allclose(denoised, expected, rtol=1e-12)
    assert [layer.training for layer in network.modules()] == [True, False, True, True]
    torch.testing.assert_close(network.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in network.parameters())


def test_a_failing_network_gets_its_mode_back():
    network = torch.nn.Linear(3, 3)
    with pytest.raises(RuntimeError, match="shapes"):
        pi.DenoiserPrior(network, 1).denoise(np.ones((2, 4)))
    assert network.training


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("wrap", [lambda net: net, torch.nn.DataParallel, torch.jit.script])
def test_a_network_that_takes_no_noise_level(rng, wrap):
    layer, x = torch.nn.Linear(4, 4, bias=False).double(), rng.normal(size=(2, 4))
    expected = x @ layer.weight.detach().numpy().T
    np.testing.assert_allclose(pi.DenoiserPrior(wrap(layer), 1).denoise(x), expected, rtol=1e-12)


def test_a_function_may_return_what_its_network_gave():
    gain = torch.tensor(0.5, requires_grad=True)
    prior = pi.DenoiserPrior(lambda x, sigma: gain * torch.from_numpy(x), 1)
    assert prior.denoise([[2.0, 4.0]]).tolist() == [[1, 2]]
