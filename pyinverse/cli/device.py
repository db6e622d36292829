"""The option --device. Files are read and written on the host, so arrays go there and back."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..arrays import Array, contiguous, to_host
from ..backends import backend_info
from ..extras import require_extra
from ..inference import Result


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cpu", help="where to compute (default cpu)"
    )


class Device:
    """Raises at once if the GPU is asked for and cannot be used."""

    def __init__(self, name: str) -> None:
        self._cupy = require_extra("cupy", "cuda") if name == "cuda" else None
        if self._cupy is not None and not backend_info().cuda:
            raise RuntimeError(
                "--device cuda needs an NVIDIA GPU with its driver, and pyinverse built with nvcc "
                "on the PATH and PYINVERSE_CUDA=ON. Leave the option out to use the CPU."
            )

    def upload(self, array: Array) -> Array:
        """A file may hold a type or a byte order that CuPy does not take."""
        return array if self._cupy is None else self._cupy.asarray(contiguous(array))

    def run(self, solve: Callable[..., Result], Y: Array, **arguments: Any) -> Result:
        """The result's `x`, `std` and `baseline` are on the host."""
        result = solve(Y=self.upload(Y), **arguments)
        if self._cupy is None:
            return result
        return replace(
            result,
            x=to_host(result.x),
            std_source=None if result.std_source is None else lambda: to_host(result.std),
            baseline=None if result.baseline is None else to_host(result.baseline),
        )
