"""The stand-in for CuPy allows no more than CuPy does. None of this needs the CUDA kernels."""

import ast
import functools
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import pyinverse as pi

import fake_cupy


@functools.cache
def nodes_of(folder, pattern="**/*.py"):
    trees = (ast.parse(path.read_text("utf-8")) for path in folder.glob(pattern))
    return [node for tree in trees for node in ast.walk(tree)]


LIBRARY = Path(pi.__file__).parent


@pytest.fixture
def cupy(monkeypatch):
    return fake_cupy.install(monkeypatch)


@pytest.fixture
def real():
    """CuPy imports without a GPU."""
    return pytest.importorskip("cupy", exc_type=ImportError)


def member(owner, path):
    return functools.reduce(getattr, path.split("."), owner)


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # Cython puts the signature in the docstring's first line.
        return re.findall(r"\w+", function.__doc__.splitlines()[0])


def assert_takes(function, claimed, name):
    """In this order, since the library passes some by position."""
    if claimed:
        assert [p for p in parameters_of(function) if p in claimed] == claimed, name


def test_it_claims_only_what_cupy_has(real):
    for owner, table in [(real, fake_cupy.FUNCTIONS), (real.ndarray, fake_cupy.METHODS)]:
        for name, claimed in table.items():
            assert_takes(member(owner, name), claimed.split(), name)
    assert all(hasattr(real.ndarray, name) for name in fake_cupy.ATTRIBUTES)


def test_it_claims_only_what_cupyx_has(real):
    """By its source, since some parts do not import without CUDA's libraries."""
    root = Path(importlib.import_module("cupyx").__file__).parent / "scipy"
    for path, claimed in fake_cupy.SCIPY.items():
        part, name = path.split(".")
        assert name in {
            n.name for n in nodes_of(root / part, "__init__.py") if isinstance(n, ast.alias)
        }
        if claimed:
            functions = (n for n in nodes_of(root / part) if isinstance(n, ast.FunctionDef))
            (arguments,) = (function.args.args for function in functions if function.name == name)
            assert [argument.arg for argument in arguments] == claimed.split(), path


def test_it_claims_only_the_ufuncs_that_cupy_has(real):
    names = {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc)}
    assert {name for name in names if not hasattr(real, name)} <= fake_cupy.MISSING_UFUNCS
    described = real.ufunc.__call__.__doc__
    assert [word for word in ("out", "dtype") if word not in described] == []


def test_its_streams_and_graphs_are_cupys(real):
    cuda = fake_cupy.modules()["cupy"].cuda
    stream = cuda.Stream()
    stream.begin_capture()
    for ours, path in [
        (stream.end_capture().launch, "Graph.launch"),
        (stream.begin_capture, "Stream.begin_capture"),
        (stream.end_capture, "Stream.end_capture"),
        (cuda.MemoryPool().malloc, "MemoryPool.malloc"),
        (cuda.using_allocator, "using_allocator"),
        (cuda.runtime.deviceGetAttribute, "runtime.deviceGetAttribute"),
    ]:
        assert_takes(member(real.cuda, path), parameters_of(ours), path)
    assert "non_blocking" in real.cuda.Stream.__doc__
    assert [name for name in vars(cuda.runtime) if not hasattr(real.cuda.runtime, name)] == []


def test_its_plans_are_cupys(real):
    """By its source, since that part does not import without cuFFT."""
    ours = fake_cupy.modules()["cupyx.scipy.fftpack"].get_fft_plan
    root = Path(importlib.import_module("cupyx").__file__).parent / "scipy" / "fftpack"
    functions = (node for node in nodes_of(root) if isinstance(node, ast.FunctionDef))
    (arguments,) = (function.args.args for function in functions if function.name == "get_fft_plan")
    assert [argument.arg for argument in arguments] == parameters_of(ours)
    source = (Path(real.__file__).parent / "cuda" / "cufft.pyx").read_text()
    for kind in ("Plan1d", "PlanNd"):
        declared = re.search(r"def fft\((.*)\)", source.partition(f"cdef class {kind}:")[2])[1]
        assert declared.split(", ") == parameters_of(ours.fft)


def test_cupy_has_each_name_that_the_library_spells_out(real):
    paths = {ast.unparse(node) for node in nodes_of(LIBRARY) if isinstance(node, ast.Attribute)}
    paths = {path for path in paths if re.fullmatch(r"cupy(\.\w+)+", path)}
    assert "cupy.cuda.Stream" in paths
    for path in paths - {"cupy.cuda.cufft"}:  # That needs the library itself.
        assert member(real, path.removeprefix("cupy.")) is not None


def test_each_array_that_the_library_makes_with_like_can_be_made(cupy):
    """This also covers the lines that no device test reaches."""
    calls = [
        n
        for n in nodes_of(LIBRARY)
        if isinstance(n, ast.Call) and ast.unparse(n.func).startswith("np.")
    ]
    forwarded = [call for call in calls if "like" in {k.arg for k in call.keywords}]
    assert len(forwarded) > 20
    for call in forwarded:
        allowed = fake_cupy.FUNCTIONS[call.func.attr].split()
        assert {k.arg for k in call.keywords} <= {*allowed, "like"}, ast.unparse(call)
        # NumPy adds keywords of its own to some.
        assert isinstance(getattr(np, call.func.attr)(1, like=cupy.empty(1)), cupy.ndarray)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.full(3, 1.0, like=x),
        lambda x: np.eye(3, like=x),
        lambda x: np.take(x, 0, mode="clip"),
        lambda x: x.max(initial=0),
        lambda x: np.sqrt(x, where=True),
        lambda x: importlib.import_module("cupyx.scipy.fft").rfft(x, workers=2),
    ],
)
def test_it_refuses_keywords_that_cupy_lacks(cupy, call):
    with pytest.raises(TypeError, match="unexpected keyword"):
        call(cupy.asarray(np.ones(3)))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: x.reshape(2, 2).T[1:], (0, 0, 0)),
        (lambda x: np.empty(5, like=x), (0, 0, 0)),
        (lambda x: (2 * x + 1).sum(), (0, 0, 3)),
        (lambda x: float(x.sum()), (1, 0, 1)),
        (lambda x: x[x > 0], (1, 0, 2)),
        (lambda x: x.get(), (1, 1, 0)),
    ],
)
def test_it_counts_waits_downloads_and_launches(cupy, call, expected):
    x = cupy.asarray(np.ones(4))
    with fake_cupy.counting() as traffic:
        call(x)
    assert traffic == fake_cupy.Traffic(*expected)


def test_a_graph_runs_only_when_it_is_launched(cupy):
    x, stream = cupy.asarray(np.ones(2)), cupy.cuda.Stream()
    stream.begin_capture()
    x += 2 * x
    graph = stream.end_capture()
    assert x.get().tolist() == [1, 1]
    with fake_cupy.counting() as traffic:
        graph.launch()
        graph.launch()
    assert x.get().tolist() == [9, 9]
    assert traffic.launches == 2


@pytest.mark.parametrize(
    "call", [lambda x: x @ x, lambda x: bool(x[0]), lambda x: np.asarray([1], like=x)]
)
def test_a_graph_holds_no_cublas_call_wait_or_upload(cupy, call):
    x, stream = cupy.asarray(np.ones(2)), cupy.cuda.Stream()
    stream.begin_capture()
    try:
        with pytest.raises(RuntimeError, match="stream capture"):
            call(x)
    finally:
        stream.end_capture()


def test_an_estimator_fits_on_the_device(cupy, rng):
    Y, X = rng.normal(size=(2, 50, 3))
    fitted = pi.LMMSE(np.eye(3), "empirical", 0).fit(cupy.asarray(Y), cupy.asarray(X))
    expected = np.linalg.lstsq(Y - Y.mean(0), X - X.mean(0))[0].T
    np.testing.assert_allclose(fitted.coef_, expected, rtol=1e-10)
