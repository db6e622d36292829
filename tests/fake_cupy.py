"""A strict stand-in for CuPy, over host memory, for machines without a GPU.

Like CuPy's, its arrays neither convert to NumPy's nor mix with them, and reductions stay arrays.
The CUDA kernels themselves run, as host loops; see csrc/cuda/block.cuh.
"""

import types

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special

# What the library may ask of CuPy. Each name is in CuPy 14; a test checks that where it is
# installed.
FUNCTIONS = """
    arange argmax argmin array asarray bincount broadcast_to clip concatenate copyto cumsum
    diagonal einsum empty empty_like eye flip full linalg.cholesky linalg.eigh may_share_memory
    mean moveaxis nan_to_num ndim ones_like outer pad repeat reshape shape stack take tile tril
    vdot where zeros zeros_like
""".split()  # noqa: SIM905
ATTRIBUTES = """
    T all any astype clip conj copy dtype flags flatten imag itemsize max mean min ndim ravel real
    reshape shape size sum swapaxes transpose var
""".split()  # noqa: SIM905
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


def _lifted(function, uploads=False):
    def call(*arguments, **options):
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
        return _lifted(function, name in _UPLOADS)(*arguments, **options)

    def __getattr__(self, name):
        if name not in ATTRIBUTES:
            raise AttributeError(name)
        value = getattr(self._data, name)
        return _lifted(value) if callable(value) else _wrapped(value)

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
        (scipy.fft, "rfftn irfftn dctn idctn"),
        (scipy.linalg, "solve_triangular"),
        (scipy.special, "ndtr log_ndtr"),
    ]:
        name = f"cupyx.{source.__name__}"
        found[name] = _module(name, **{n: _lifted(getattr(source, n)) for n in names.split()})
    return found
