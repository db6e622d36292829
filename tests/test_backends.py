import os

import pytest

import pyinverse as pi

from oracles import run_python

linux = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")


def test_configure_ends_with_its_block():
    before = pi.backend_info()
    with pi.configure(backend="numba", workers=3):
        assert (pi.backend_info().name, pi.backend_info().workers) == ("numba", 3)
    assert pi.backend_info() == before
    for bad in ({"backend": "gpu"}, {"workers": 0}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            pi.configure(**bad)


def test_environment_variables():
    environment = os.environ | {"PYINVERSE_BACKEND": "numba", "PYINVERSE_WORKERS": "5"}
    said = run_python("import pyinverse; print(pyinverse.backend_info())", env=environment)
    assert "name='numba', isa=None, workers=5" in said


def test_fallback_is_announced_once():
    said = run_python("""
        import sys, warnings
        sys.modules["_pyinverse_native"] = None
        warnings.simplefilter("always")
        import pyinverse as pi
        print(pi.Convolution([1, 2], 2)([1, 1]), pi.Convolution([1], 1)([1]), end=" ")
        print(pi.backend_info().name)
    """)
    assert said.startswith("[1. 3. 2.] [1.] numba")
    assert said.count("without its C++ kernels") == 1


@linux
def test_one_allowed_cpu_means_one_worker():
    assert (
        run_python("""
        import os, pyinverse
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(pyinverse.backend_info().workers)
    """)
        == "1"
    )


@linux
def test_import_is_light_and_starts_no_thread():
    assert (
        run_python("""
        import os, sys, numpy
        threads = len(os.listdir("/proc/self/task"))
        import pyinverse
        heavy = {"numba", "cupy", "torch", "matplotlib", "sklearn", "dask", "scipy.linalg"}
        print(heavy & set(sys.modules), len(os.listdir("/proc/self/task")) - threads)
    """)
        == "set() 0"
    )
