"""Parses the command line, and turns errors into one line."""

import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from . import bench, deconvolve, estimators, experiments
from .support import Parser

_USER_ERRORS = (
    ValueError,
    TypeError,
    OSError,
    MemoryError,
    OverflowError,
    ImportError,
    RuntimeError,
)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="pyinverse", description="Recover signals from y = A x + noise.")
    parser.add_argument("--version", action="version", version=f"pyinverse {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (deconvolve, estimators, experiments, bench):
        module.add_commands(commands)
    options = parser.parse_args(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.simplefilter("default", RuntimeWarning)
        warnings.showwarning = lambda message, *_: _complain("warning", message)
        try:
            options.run(options)
        except _USER_ERRORS as error:
            _complain("error", error)
            return 1
        except KeyboardInterrupt:
            return 130
    return 0


def _complain(kind: str, message: object) -> None:
    print(f"pyinverse: {kind}: {' '.join(str(message).split())}", file=sys.stderr)
