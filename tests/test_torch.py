"""Gradients flow or are refused, and a user's network is left as it was."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyinverse as pi

from oracles import PAD_MODES, convolution_matrix

torch = pytest.importorskip("torch")

A = pi.Convolution([1, 2, 0.5], 4, "same")
WHITE = pi.IsotropicCov(std=1)

# torch's forward mode loads its rules through TorchScript, which it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

DENSE = torch.tensor(convolution_matrix([1, 2, 0.5], 4, "same"))
WAYS = {
    "call": (lambda x: A(x), lambda x: DENSE @ x),
    "adjoint": (lambda x: A.adjoint(x), lambda x: DENSE.T @ x),
    "A @ x": (lambda x: A @ x, lambda x: DENSE @ x),
    "x @ A": (lambda x: x @ A, lambda x: x @ DENSE),
    "A @ columns": (lambda x: A @ x.outer(x), lambda x: DENSE @ x.outer(x)),
    "rows @ A": (lambda x: x.outer(x) @ A, lambda x: x.outer(x) @ DENSE),
    "matvec": (A.matvec, lambda x: DENSE @ x),
    "rmatvec": (A.rmatvec, lambda x: DENSE.T @ x),
    "algebra": (A.T @ A - 2 * A, lambda x: (DENSE.T @ DENSE - 2 * DENSE) @ x),
    "mask": (pi.Mask([1, 0, 1, 0]) @ A, lambda x: DENSE[::2] @ x),
    "scipy": (pi.as_operator(A.to_scipy()), lambda x: DENSE @ x),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_applying_passes_gradients(rng, way):
    x, batch = torch.tensor(rng.normal(size=4)), torch.tensor(rng.normal(size=(4, 3)))

    def derivatives(function):
        def loss(v):
            return function(v).sin().sum()

        return (
            torch.autograd.functional.jacobian(function, x),
            torch.func.grad(loss)(x),
            torch.func.hessian(loss)(x),
            torch.vmap(function, in_dims=1)(batch),
            torch.vmap(torch.func.grad(loss), in_dims=1)(batch),
        )

    torch.testing.assert_close(*map(derivatives, WAYS[way]), rtol=1e-12, atol=1e-13)


def convolution(shape, *options):
    return lambda kernel: pi.Convolution(kernel, shape, *options)


LEARNABLE = {
    **{edge: (convolution(4, "same", edge), (6,)) for edge in PAD_MODES},
    "full": (convolution(5), (3,)),
    "valid": (convolution(5, "valid"), (3,)),
    "causal": (convolution(5, "same", "zero", "causal"), (3,)),
    "long": (convolution(9, "same", "wrap"), (35,)),
    "image": (convolution((3, 4), "same", "reflect"), (2, 3)),
    "wide image": (convolution((3, 2), "same", "mirror"), (6, 6)),
    "bank": (convolution(4), (3, 1, 2)),
    "long bank": (convolution(4, "same"), (2, 33)),
    "matrix": (pi.Matrix, (2, 3)),
    "as_operator": (lambda a: pi.as_operator(a, (2, 2)), (4, 4)),
    "diagonal": (lambda d: pi.Diagonal(d=d), (2, 3)),
    "symmetric toeplitz": (pi.Toeplitz, (4,)),
    "toeplitz": (lambda p: pi.Toeplitz(p[:3], p[3:]), (7,)),
    "toeplitz row": (lambda row: pi.Toeplitz([1, 2], row), (3,)),
    "algebra": (lambda k: A @ pi.Convolution(k, 4, "same").T + 3 * pi.Diagonal(k), (4,)),
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", LEARNABLE)
def test_gradients_reach_parameters(rng, name, transposed):
    family, shape = LEARNABLE[name]

    def build(parameter):
        return family(parameter).T if transposed else family(parameter)

    def apply(parameter, x):
        return build(parameter)(x)

    values = rng.normal(size=shape)
    signals = rng.normal(size=(2, *build(values).in_shape))
    inputs = [torch.tensor(array, requires_grad=True) for array in (values, signals)]
    assert np.array_equal(apply(*inputs).detach(), apply(values, signals))
    assert torch.autograd.gradcheck(apply, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(apply, inputs, fast_mode=True)


def test_transforms_over_kernels_and_banks(rng):
    kernels, x = torch.tensor(rng.normal(size=(5, 3))), torch.tensor(rng.normal(size=(5, 8)))

    def ours(kernel, signal):
        return pi.Convolution(kernel, 8, "valid")(signal).square().sum()

    def theirs(kernel, signal):
        return torch.conv1d(signal[None], kernel.flip(0)[None, None]).square().sum()

    for transform in [
        lambda f: torch.vmap(torch.func.grad(f))(kernels, x),
        lambda f: torch.vmap(torch.func.grad(f), (None, 0))(kernels[0], x),
        lambda f: torch.vmap(f, (0, None))(kernels, x[0]),
        lambda f: torch.func.grad(lambda signal: f(kernels[0], signal))(x[0]),
    ]:
        torch.testing.assert_close(transform(ours), transform(theirs))
    bank = pi.Convolution(kernels, 8)
    torch.testing.assert_close(torch.vmap(bank)(x), torch.stack([bank(signal) for signal in x]))


def test_an_operator_follows_its_optimiser(rng, tmp_path):
    x = torch.tensor(rng.normal(size=(50, 4)), dtype=torch.float32)
    with torch.no_grad():
        kernel = torch.nn.Parameter(torch.zeros(3))
        learned = pi.Convolution(kernel, 4, "same")
    optimiser = torch.optim.SGD([kernel], lr=0.5)
    for _ in range(100):
        optimiser.zero_grad()
        (learned(x) - A(x)).square().mean().backward()
        optimiser.step()
    pi.save(learned, tmp_path / "learned.pyinv")
    for fixed in (learned.detach(), pi.load(tmp_path / "learned.pyinv")):
        np.testing.assert_allclose(fixed.kernel, [1, 2, 0.5], rtol=1e-5)


@pytest.mark.parametrize(
    "use",
    [
        lambda B: B(np.ones(4)),
        lambda B: B.to_dense(),
        lambda B: pi.reconstruct(A @ B, np.ones(4), WHITE, WHITE).x,
        lambda B: pi.LMMSE(B).fit_model(WHITE, WHITE).coef_,
    ],
)
def test_a_kernels_gradient_is_never_cut_silently(use):
    learned = pi.Convolution(torch.tensor([1, 2, 0.5], requires_grad=True), 4, "same")
    with pytest.raises(ValueError, match=r"kernel requires a gradient.*detach"):
        use(learned)
    with torch.no_grad():
        assert np.array_equal(use(learned), use(A))


@pytest.mark.parametrize(
    "write", [A, lambda y, out: pi.reconstruct(A, y, WHITE, WHITE, out=out)], ids=["map", "batch"]
)
def test_out_cannot_spoil_a_backward_pass(write):
    weights, buffer = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weights * buffer).sum()
    write(torch.ones(4), out=buffer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="out requires a gradient"):
        write(torch.ones(4), out=weights)
    with pytest.raises(ValueError, match=r"out must be float64.*not torch\.bfloat16"):
        write(torch.ones(4).double(), out=buffer.bfloat16())


def test_out_cannot_carry_a_gradient():
    with pytest.raises(ValueError, match="out= cannot carry a gradient"):
        A(torch.ones(4, requires_grad=True), out=torch.ones(4))


WITHOUT_GRADIENTS = {
    "covariance": lambda v: WHITE.solve(v),
    "in a list": lambda v: WHITE.solve([v, v]),
    "parameter": lambda v: pi.DiagonalCov(std=v).std,
    "coefficients": lambda v: pi.AutoregressiveCov(v / 20).coefs,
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


def exported(network):
    return torch.export.export(network, (torch.ones(2, 4).double(),)).module()


def exported_before_dropout(network):
    return torch.nn.Sequential(exported(network), torch.nn.Dropout(0.5))


def scripted(network):
    if not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    return torch.jit.script(network)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "wrap", [lambda net: net, torch.nn.DataParallel, exported, exported_before_dropout, scripted]
)
def test_a_network_that_takes_no_noise_level(rng, wrap):
    layer, x = torch.nn.Linear(4, 4, bias=False).double(), rng.normal(size=(2, 4))
    expected = x @ layer.weight.detach().numpy().T
    network = wrap(layer)
    np.testing.assert_allclose(pi.DenoiserPrior(network, 1).denoise(x), expected, rtol=1e-12)
    assert all(part.training for part in network.modules())


def test_a_function_may_return_what_its_network_gave():
    gain = torch.tensor(0.5, requires_grad=True)
    prior = pi.DenoiserPrior(lambda x, sigma: gain * torch.from_numpy(x), 1)
    assert prior.denoise([[2.0, 4.0]]).tolist() == [[1, 2]]
