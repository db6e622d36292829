"""A strict stand-in for CuPy, over host memory, for machines without a GPU.

Like CuPy's, its arrays neither convert to NumPy's nor mix with them, and reductions stay arrays.
It counts what would cross between host and device, and records and replays graphs.
The CUDA kernels themselves run, as host loops; see csrc/cuda/block.cuh.
"""

import contextlib
import functools
import sys
import types
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special

# What the library may ask of CuPy: each name with its parameters. All are in CuPy 14, and a test
# checks that where it is installed. NumPy's `full`, `ones` and `eye` hand on `device=`, which
# CuPy's lack.
FUNCTIONS = {
    "arange": "start stop step dtype",
    "argmax": "a axis out keepdims",
    "argmin": "a axis out keepdims",
    "array": "obj dtype copy order ndmin",
    "asarray": "a dtype order copy",
    "bincount": "x weights minlength",
    "broadcast_to": "array shape",
    "clip": "a a_min a_max out",
    "concatenate": "tup axis out dtype casting",
    "copyto": "dst src casting where",
    "cumsum": "a axis dtype out",
    "diagonal": "a offset axis1 axis2",
    "einsum": "",
    "empty": "shape dtype order",
    "empty_like": "prototype dtype order shape",
    "eye": "N M k dtype order",
    "flatnonzero": "a",
    "flip": "a axis",
    "full": "shape fill_value dtype order",
    "linalg.cholesky": "a",
    "linalg.eigh": "a UPLO",
    "may_share_memory": "a b",
    "mean": "a axis dtype out keepdims",
    "interp": "x xp fp left right period",
    "moveaxis": "a source destination",
    "nan_to_num": "x copy nan posinf neginf",
    "ndim": "a",
    "ones_like": "a dtype order shape",
    "outer": "a b out",
    "pad": "array pad_width mode",
    "repeat": "a repeats axis",
    "shape": "a",
    "stack": "tup axis out dtype casting",
    "take": "a indices axis out",
    "tile": "A reps",
    "tril": "m k",
    "vdot": "a b",
    "where": "condition x y",
    "zeros": "shape dtype order",
    "zeros_like": "a dtype order shape",
}
METHODS = {
    "all": "axis out keepdims",
    "any": "axis out keepdims",
    "astype": "dtype order copy",
    "clip": "min max out",
    "conj": "",
    "copy": "order",
    "flatten": "order",
    "max": "axis out keepdims",
    "mean": "axis dtype out keepdims",
    "min": "axis out keepdims",
    "ravel": "order",
    "reshape": "order",
    "sum": "axis dtype out keepdims",
    "swapaxes": "axis1 axis2",
    "transpose": "",
    "var": "axis dtype out ddof keepdims",
    "view": "dtype",
}
ATTRIBUTES = (
    "T",
    "dtype",
    "flags",
    "imag",
    "itemsize",
    "nbytes",
    "ndim",
    "real",
    "shape",
    "size",
    "strides",
)
SCIPY = {
    "fft.dctn": "x type s axes norm overwrite_x",
    "fft.fft": "x n axis norm overwrite_x",
    "fft.fftn": "x s axes norm overwrite_x",
    "fft.idctn": "x type s axes norm overwrite_x",
    "fft.ifft": "x n axis norm overwrite_x",
    "fft.ifftn": "x s axes norm overwrite_x",
    "fft.irfft": "x n axis norm overwrite_x",
    "fft.irfftn": "x s axes norm overwrite_x",
    "fft.rfft": "x n axis norm overwrite_x",
    "fft.rfftn": "x s axes norm overwrite_x",
    "linalg.solve_triangular": "a b trans lower unit_diagonal overwrite_b check_finite",
    "special.log_ndtr": "",
    "special.ndtr": "",
}
# CuPy has NumPy's other ufuncs, and of their keywords the library may use these.
MISSING_UFUNCS = {"bitwise_count", "isnat", "matvec", "spacing", "vecdot", "vecmat"}
UFUNC_KEYWORDS = "out dtype casting"

# The shared memory that a block may ask for.
H200_BYTES = 227 << 10
TURING_BYTES = 64 << 10

_UPLOADS = ("array", "asarray")
_ALLOCATIONS = ("empty", "empty_like")
_WAITING = ("bincount", "flatnonzero")  # The size of the result depends on the data.
_BY_LIBRARY = ("cholesky", "eigh", "einsum", "matmul", "solve_triangular", "vdot")


@dataclass
class Traffic:
    waits: int = 0  # Times that the host stood still for the device, downloads among them.
    downloads: int = 0  # Arrays that were copied to the host.
    launches: int = 0  # Kernels, array operations, uploads and whole graphs.


class _State:
    traffic = Traffic()
    recording = None  # While a stream is captured, the operations of its graph.


@contextlib.contextmanager
def counting():
    _State.traffic = Traffic()
    try:
        yield _State.traffic
    finally:
        _State.traffic = Traffic()


def _refuse_in_graph(what):
    if _State.recording is not None:
        raise RuntimeError(f"{what} is not permitted during stream capture")


def _wait():
    _refuse_in_graph("Waiting for the device")
    _State.traffic.waits += 1


def _launch(operation):
    """As on a device, an operation that is captured does not run until its graph does."""
    if _State.recording is None:
        _State.traffic.launches += 1
        operation()
    else:
        _State.recording.append(operation)


def _launched(result, compute):
    """For a new array, which has been computed already since its shape is needed."""
    if _State.recording is None:
        _State.traffic.launches += 1
    else:
        _State.recording.append(lambda: np.copyto(result._data, compute()))


class _Device:
    id = 0

    def __str__(self):
        return "<CUDA Device 0>"


def _plain(value, uploads=False):
    if isinstance(value, ndarray):
        return value._data
    if isinstance(value, list | tuple):
        return type(value)(_plain(item, uploads) for item in value)
    if isinstance(value, np.ndarray) and not uploads:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value


def _wrapped(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return tuple(map(_wrapped, value)) if isinstance(value, tuple) else value


def _lifted(function, parameters):
    name = function.__name__
    uploads = name in _UPLOADS

    def call(*arguments, **options):
        for keyword in set(options) - set(parameters.split()):
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
        plain = _plain(arguments, uploads)
        keywords = {keyword: _plain(value, uploads) for keyword, value in options.items()}

        def compute():
            with np.errstate(all="ignore"):
                return function(*plain, **keywords)

        if name in _BY_LIBRARY or (uploads and not isinstance(arguments[0], ndarray)):
            _refuse_in_graph(name)
        if name in _WAITING:
            _wait()
        out = options.get("out")
        if out is not None or name == "copyto":
            _launch(compute)
            return out[0] if isinstance(out, tuple) else out
        found = compute()
        # An upload is a copy.
        result = _wrapped(found.copy() if uploads and found is arguments[0] else found)
        source = getattr(function, "__self__", plain[0] if plain else None)
        is_view = isinstance(result, ndarray) and _is_view(result._data, source)
        if (
            isinstance(result, ndarray | tuple)
            and name not in (*_ALLOCATIONS, "shape")
            and not is_view
        ):
            _launched(result, compute)
        return result

    return call


def _is_view(array, source):
    return isinstance(source, np.ndarray) and np.may_share_memory(array, source)


def _plain_index(index):
    """The index for NumPy, and whether it takes a kernel. A mask must be counted on the host."""
    plain = _plain(index, uploads=True)
    parts = plain if isinstance(plain, tuple) else (plain,)
    arrays = [np.asarray(part) for part in parts if isinstance(part, np.ndarray | list)]
    if any(array.dtype == bool for array in arrays):
        _wait()
    return plain, bool(arrays)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    device = _Device()

    def __init__(self, data):
        self._data = data

    def get(self):
        _wait()
        _State.traffic.downloads += 1
        return self._data.copy()

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if method != "__call__" or ufunc.__name__ in MISSING_UFUNCS:
            return NotImplemented
        return _lifted(ufunc, UFUNC_KEYWORDS)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name not in FUNCTIONS:
            return NotImplemented
        return _lifted(function, FUNCTIONS[name])(*arguments, **options)

    def __getattr__(self, name):
        if name in METHODS:
            return _lifted(getattr(self._data, name), METHODS[name])
        if name not in ATTRIBUTES:
            raise AttributeError(name)
        return _wrapped(getattr(self._data, name))

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._data.__array_interface__["data"][0])

    def __getitem__(self, index):
        plain, gathers = _plain_index(index)
        result = _wrapped(self._data[plain])
        if gathers:
            _launched(result, lambda: self._data[plain])
        return result

    def __setitem__(self, index, value):
        _launch(functools.partial(self._data.__setitem__, _plain_index(index)[0], _plain(value)))

    def __iter__(self):
        return map(_wrapped, self._data)

    def __len__(self):
        return len(self._data)

    def __bool__(self):
        _wait()
        return bool(self._data)

    def __float__(self):
        _wait()
        return float(self._data)

    def __int__(self):
        _wait()
        return int(self._data)


class _Graph:
    def __init__(self, operations):
        self._operations = operations

    def launch(self):
        _launch(lambda: [operation() for operation in self._operations])


class _Stream(contextlib.nullcontext):
    ptr = 0

    def __init__(self, non_blocking=False):
        super().__init__(self)

    def begin_capture(self):
        _refuse_in_graph("A second capture")
        _State.recording = []

    def end_capture(self):
        graph, _State.recording = _Graph(_State.recording), None
        return graph


class _MemoryPool:
    def malloc(self, size):
        raise AssertionError("The stand-in's arrays are NumPy's.")


class _Plan:
    """For real transforms along all axes but the first."""

    def __init__(self, a, shape, axes, value_type):
        assert a.flags.c_contiguous
        assert len(axes) == 1 or not a._data.flags.f_contiguous
        assert axes == tuple(range(1, a.ndim))
        assert 1 <= len(shape) == len(axes) <= 3
        assert a.dtype.kind == {"R2C": "f", "C2R": "c"}[value_type]
        self._shape = (len(a), *shape)
        self._is_inverse = value_type == "C2R"
        self._types = a.dtype.char.lower() + a.dtype.char.upper()

    def fft(self, a, out, direction):
        real, pairs = (out, a) if self._is_inverse else (a, out)
        assert real.dtype.char + pairs.dtype.char == self._types
        assert all(
            own.flags.c_contiguous and own.data.ptr % pairs.itemsize == 0 for own in (a, out)
        )
        signals = real._data.reshape(self._shape)
        spectra = pairs._data.reshape(*self._shape[:-1], self._shape[-1] // 2 + 1)
        axes = range(1, signals.ndim)

        def forward():
            spectra[...] = scipy.fft.rfftn(signals, axes=axes)

        def inverse():
            signals[...] = scipy.fft.irfftn(spectra, self._shape[1:], axes, "forward")
            again = scipy.fft.rfftn(signals, axes=axes, norm="forward")
            gap = abs(again - spectra).max()
            assert not gap > 1e-3 * abs(spectra).max(), "cuFFT needs the spectra of real signals."
            spectra[...] = np.nan  # cuFFT may overwrite them.

        _launch(inverse if self._is_inverse else forward)


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def modules(shared_bytes=H200_BYTES):
    """What to put in sys.modules."""
    runtime = types.SimpleNamespace(
        cudaDevAttrMaxSharedMemoryPerBlockOptin="shared memory",
        deviceGetAttribute=lambda attrib, device: {"shared memory": shared_bytes}[attrib],
        getDevice=lambda: 0,
    )
    cuda = types.SimpleNamespace(
        Device=_Device,
        MemoryPool=_MemoryPool,
        Stream=_Stream,
        get_current_stream=_Stream,
        runtime=runtime,
        using_allocator=lambda allocator: contextlib.nullcontext(),
    )
    members = {name: _lifted(getattr(np, name), FUNCTIONS[name]) for name in ("asarray", "empty")}
    found = {"cupy": _module("cupy", ndarray=ndarray, cuda=cuda, **members)}
    found["cupyx.scipy.fftpack"] = _module("cupyx.scipy.fftpack", get_fft_plan=_Plan)
    for path, parameters in SCIPY.items():
        part, name = path.split(".")
        module = found.setdefault(f"cupyx.scipy.{part}", _module(f"cupyx.scipy.{part}"))
        setattr(module, name, _lifted(getattr(getattr(scipy, part), name), parameters))
    return found


def _counted(kernel, launch_type):
    def call(*arguments):
        if arguments and isinstance(arguments[0], launch_type):
            return _launch(functools.partial(kernel, *arguments))
        return kernel(*arguments)

    return call


def install(monkeypatch, kernels=None, order=1, shared_bytes=H200_BYTES):
    """Puts the stand-in in CuPy's place, and returns it.

    `kernels` is the module _pyinverse_cuda, whose loops then run forwards or backwards by `order`.
    """
    found = modules(shared_bytes)
    for name, module in found.items():
        monkeypatch.setitem(sys.modules, name, module)
    for name, module in list(sys.modules.items()):  # Some have imported an earlier stand-in.
        if name.startswith("pyinverse.") and "cupy" in vars(module):
            monkeypatch.setattr(module, "cupy", found["cupy"])
    if kernels is not None:
        real = kernels.Launch
        monkeypatch.setattr(kernels, "Launch", lambda stream, room, _: real(stream, room, order))
        for table in (kernels.float32, kernels.float64):
            for name, kernel in list(vars(table).items()):
                if callable(kernel):
                    monkeypatch.setattr(table, name, _counted(kernel, real))
    return found["cupy"]
