from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import pyinverse as pi
from pyinverse.backends.config import native_isas

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")

NUMBA = pytest.param({"backend": "numba"}, id="numba")
BUILDS = [pytest.param({"backend": "native", "isa": isa}, id=isa) for isa in native_isas()]


@pytest.fixture(params=[*BUILDS, NUMBA])
def kernels(request):
    """Runs a test on every instruction set and on Numba."""
    with pi.configure(**request.param) as info:
        yield info


@pytest.fixture(params=[*BUILDS[-1:], NUMBA])
def backend(request):
    """Runs a test on the best instruction set and on Numba."""
    with pi.configure(**request.param) as info:
        yield info


@pytest.fixture(params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings are not beside the checkout")
    return folder
