"""A strict stand-in for CuPy, over host memory, for machines without a GPU.

Like CuPy's, its arrays neither convert to NumPy's nor mix with them, and reductions stay arrays.
The CUDA kernels themselves run, as host loops; see csrc/cuda/block.cuh.
"""

import types

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special

# What the library may ask of CuPy: each name with its parameters. All are in CuPy 14, and a test
# checks that where it is installed. NumPy's `full` and `eye` hand `device=` on, which CuPy's lack.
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
    "reshape": "a shape order",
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
ATTRIBUTES = ("T", "dtype", "flags", "imag", "itemsize", "ndim", "real", "shape", "size")
_UPLOADS = ("array", "asarray")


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


def _lifted(function, uploads=False, parameters=None):
    def call(*arguments, **options):
        for name in () if parameters is None else set(options) - set(parameters.split()):
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        options = {name: _plain(value, uploads) for name, value in options.items()}
        result = function(*_plain(arguments, uploads), **options)
        # An upload is a copy.
        return _wrapped(result.copy() if uploads and result is arguments[0] else result)

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    device = _Device()
    downloads = 0

    def __init__(self, data):
        self._data = data

    def get(self):
        ndarray.downloads += 1
        return self._data.copy()

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if method != "__call__" or "where" in options:
            return NotImplemented
        with np.errstate(all="ignore"):
            return _lifted(ufunc)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name not in FUNCTIONS:
            return NotImplemented
        return _lifted(function, name in _UPLOADS, FUNCTIONS[name])(*arguments, **options)

    def __getattr__(self, name):
        if name in METHODS:
            return _lifted(getattr(self._data, name), parameters=METHODS[name])
        if name not in ATTRIBUTES:
            raise AttributeError(name)
        return _wrapped(getattr(self._data, name))

    @property
    def __cuda_array_interface__(self):
        return self._data.__array_interface__

    def __getitem__(self, index):
        return _wrapped(self._data[_plain(index, uploads=True)])

    def __setitem__(self, index, value):
        self._data[_plain(index, uploads=True)] = _plain(value)

    def __iter__(self):
        return map(_wrapped, self._data)

    def __len__(self):
        return len(self._data)

    def __bool__(self):
        return bool(self._data)

    def __float__(self):
        return float(self._data)

    def __int__(self):
        return int(self._data)


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def modules():
    """What to put in sys.modules."""
    cuda = types.SimpleNamespace(
        Device=_Device, get_current_stream=lambda: types.SimpleNamespace(ptr=0)
    )
    members = {"asarray": _lifted(np.asarray, uploads=True), "empty": _lifted(np.empty)}
    found = {"cupy": _module("cupy", ndarray=ndarray, cuda=cuda, **members)}
    for source, names in [
        (scipy.fft, "fft ifft rfft irfft rfftn irfftn dctn idctn"),
        (scipy.linalg, "solve_triangular"),
        (scipy.special, "ndtr log_ndtr"),
    ]:
        name = f"cupyx.{source.__name__}"
        found[name] = _module(name, **{n: _lifted(getattr(source, n)) for n in names.split()})
    return found
