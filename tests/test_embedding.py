"""The library inside someone else's process."""

import ast
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import pyinverse as pi

from oracles import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")
PACKAGE = Path(pi.__file__).parent


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_child_processes_after_use(backend, start):
    said = run_python(f"""
        import multiprocessing, numpy as np, pyinverse as pi
        pi.configure("{backend.name}", workers=2)
        A, x = pi.Convolution(np.ones(300), 5000), np.ones((200, 5000))
        expected = A(x)
        with multiprocessing.get_context("{start}").Pool(2) as pool:
            print(all(np.allclose(y, expected) for y in pool.map_async(A, [x] * 4).get(120)))
    """)
    assert said.startswith("True")


@pytest.mark.parametrize(
    "call",
    [
        "pi.Convolution(np.ones(size), 10**6, method='direct')(np.ones((40, 10**6)))",
        "pi.mala(pi.Identity(50), np.ones((64, 50)), white, white, size * 1000)",
    ],
)
def test_ctrl_c(backend, call):
    said = run_python(f"""
        import os, signal, threading, time, warnings, numpy as np, pyinverse as pi
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        pi.configure("{backend.name}")
        white, size = pi.IsotropicCov(std=1), 1
        {call}
        size, start = 30_000, time.monotonic()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(time.monotonic() - start < 5, pi.Convolution([1, 2], 2)([1, 1]))
    """)  # Left alone, either call would take minutes.
    assert said == "True [1. 3. 2.]"


def test_many_calls_keep_memory_flat(backend):
    said = run_python(f"""
        import numpy as np, psutil, pyinverse as pi
        pi.configure("{backend.name}")
        A, x = pi.Convolution(np.ones(60), 200), np.ones(200)
        def work(calls):
            for call in range(calls):
                A(x)
                if call % 100 == 0:
                    fresh = pi.Convolution(x, 3, "same", method="fft")
                    pi.linalg.cholesky(np.eye(3)).solve(fresh(x[:3]))
            return psutil.Process().memory_info().rss
        before = work(2000)
        print(work(100_000) - before < 2e6)
    """)
    assert said == "True"


def test_an_install_that_cannot_be_written(tmp_path):
    """Permissions do not stop root, so files stand where Numba would make its cache folders."""
    shutil.copytree(PACKAGE, tmp_path / "pyinverse", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in [
        tmp_path / "cache",
        *(p.parent / "__pycache__" for p in tmp_path.rglob("__init__.py")),
    ]:
        blocked.touch()
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PYINVERSE_BACKEND": "numba",
    }
    environment.pop("NUMBA_CACHE_DIR", None)
    code = "import pyinverse as pi; print(pi.Convolution([1, 2], 2)([1, 1]), pi.__file__)"
    assert run_python(code, cwd=tmp_path, env=environment).startswith(f"[1. 3. 2.] {tmp_path}")


def test_numba_forgets_code_that_was_upgraded(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "pyinverse", ignore=shutil.ignore_patterns("__pycache__"))
    kernels = tmp_path / "pyinverse" / "backends" / "numba"
    header = "from .runtime import kernel\n"
    (kernels / "outer.py").write_text(
        header + "from .inner import inner\n@kernel\ndef outer(): return inner()\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    code = """
        from pyinverse.backends.numba.outer import outer
        print(outer(), len(outer.stats.cache_hits))
    """
    said = []
    for value in (1, 1, 20):
        (kernels / "inner.py").write_text(header + f"@kernel\ndef inner(): return {value}\n")
        said.append(run_python(code, cwd=tmp_path, env=environment))
    assert said == ["1 0", "1 1", "20 0"]


@pytest.mark.parametrize(
    ("solver", "matrix"),
    [
        ("pi.Toeplitz(column, row)", "toeplitz(column, row)"),
        ("pi.StationaryCov(lags)", "toeplitz(lags)"),
        ("pi.linalg.cholesky(toeplitz(lags))", "toeplitz(lags)"),
    ],
)
def test_threads_share_lapack_factors(solver, matrix):
    """In its own process, because a fault corrupts the heap, and with BLAS on all its threads."""
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, pyinverse as pi
        from scipy.linalg import toeplitz
        column, row, *b = np.random.default_rng(0).normal(size=(42, 150))
        lags = 0.5 ** np.arange(150)
        solver, b = {solver}, np.array(b)
        expected = np.linalg.solve({matrix}, b.T).T
        with ThreadPoolExecutor(8) as pool:
            print(all(np.allclose(x, expected) for x in pool.map(solver.solve, [b] * 300)))
    """
    assert run_python(code, env=environment) == "True"


def test_the_kernels_check_their_arguments():
    table = pytest.importorskip("_pyinverse_native").Float64Kernels("baseline")
    factor, b = np.ones((1, 3, 8)), np.ones((2, 2))
    for arguments in [
        (factor, b, np.ones(3), None),
        (factor, b.astype(np.float32), b, None),
        (factor, np.ones((2, 4))[:, ::2], b, None),
        (factor, b, b, np.array([0, 8])),
        (factor, b, np.broadcast_to(1.0, (2, 2)), None),
        (factor[:0], b, b, None),
    ]:
        with pytest.raises(ValueError, match=r"kernel|choice|choose"):
            table.cholesky_solve(*arguments, 1)


LAYERS = [
    {"extras", "limits", "progress", "text"}, {"arrays"}, {"backends"}, {"linalg"}, {"operators"},
    {"covariances"}, {"priors", "likelihoods"}, {"affine", "inference"}, {"files", "plot"},
    {"storage"}, {"experiments"}, {"cli"},
]  # fmt: skip


def test_imports_point_down():
    height = {name: level for level, names in enumerate(LAYERS) for name in names}
    for path in PACKAGE.glob("*/**/*.py"):
        parts = path.relative_to(PACKAGE).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                targets = (
                    [node.module.split(".")[0]] if node.module else [a.name for a in node.names]
                )
                for target in set(targets) - {"__version__"}:
                    assert height[target] < height[parts[0]], f"{path} imports {target}"
