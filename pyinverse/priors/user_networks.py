"""Calls a user's denoiser as it expects, and leaves a torch module as it was."""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..arrays.kinds import is_instance

# A module's mode is shared by all threads, so they take turns at changing it.
_MODE_LOCK = threading.RLock()


def is_module(fn: object) -> bool:
    return is_instance(fn, "torch.nn", "Module")


@contextmanager
def evaluation_mode(fn: Any) -> Iterator[None]:
    """Turns off dropout and the learning of batch statistics in a module, or a method's module."""
    network = getattr(fn, "__self__", fn)
    if not is_module(network):
        yield
        return
    with _MODE_LOCK:
        modes = [(layer, layer.training) for layer in network.modules() if _has_mode(layer)]
        if any(training for _, training in modes):
            _set_mode(network, False)
        try:
            yield
        finally:
            # `train` also sets a layer's children, which come later in the list.
            for layer, training in modes:
                if layer.training != training:
                    _set_mode(layer, training)


def _set_mode(network: Any, training: bool) -> None:
    try:
        network.train(training)
    except NotImplementedError:  # What `torch.export` made keeps the mode that it was made in.
        network.training = training
        for child in network.children():
            _set_mode(child, training)


def _has_mode(layer: object) -> bool:
    """A frozen TorchScript module has none."""
    return hasattr(layer, "training")


def takes_noise_level(fn: Any) -> bool:
    """Whether `fn` has room for a second argument. If its signature is hidden, it is taken to."""
    function = fn.forward if is_module(fn) else fn
    if hasattr(function, "schema"):  # TorchScript's signature, which counts `self`.
        return sum(argument.name != "self" for argument in function.schema.arguments) > 1
    try:
        signature = inspect.signature(function)
    except ValueError:
        return True
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    if is_module(fn) and inspect.Parameter.VAR_POSITIONAL in kinds:
        # Wrappers such as DataParallel pass all arguments on to their one child.
        children = list(fn.children())
        if len(children) == 1 and kinds[0] == inspect.Parameter.VAR_POSITIONAL:
            return takes_noise_level(children[0])
    try:
        signature.bind("x", "sigma")
    except TypeError:
        return False
    return True
