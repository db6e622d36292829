"""Recognises other libraries' arrays, without importing those libraries."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

_NUMBERS = frozenset((bool, int, float))


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance for an optional library, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_distributed(value: object) -> bool:
    return "dask.array" in sys.modules and is_instance(value, "dask.array", "Array")


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and is_instance(value, "torch", "Tensor")


def is_sparse(value: object) -> bool:
    return any(is_instance(value, "scipy.sparse", kind) for kind in ("sparray", "spmatrix"))


def is_nested(value: object) -> bool:
    """Whether NumPy would read `value` entry by entry, as it does a list."""
    if isinstance(value, (list, tuple)):
        return True
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview | range)


def arrays_within(value: Any, index: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each entry of nested lists that is neither a list nor a Python number, with its index."""
    if not is_nested(value):
        yield index, value
    elif not _NUMBERS.issuperset(map(type, value)):
        for position, entry in enumerate(value):
            yield from arrays_within(entry, (*index, position))


def needs_gradient(value: Any) -> bool:
    """Whether `value` is a tensor through which torch is now recording derivatives.

    Within `torch.func`'s transforms, `vmap` among them, that is every tensor.
    """
    if not is_tensor(value):
        return False
    torch = sys.modules["torch"]
    if value.requires_grad and torch.is_grad_enabled():
        return True
    if torch._C._are_functorch_transforms_active():  # torch has no public way to ask.
        return True
    return torch.autograd.forward_ad.unpack_dual(value).tangent is not None


def detached(value: Any) -> Any:
    """`value` without its gradient, if it is a tensor."""
    return value.detach() if is_tensor(value) else value
