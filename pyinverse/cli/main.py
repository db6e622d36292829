"""Parses the command line, and turns errors into one line."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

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


def _exit_for(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Left to their default, these signals end the process before it removes its scratch files."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    may_handle = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, or that a host handles, stays as it is.
    numbers = [n for n in numbers if may_handle and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _exit_for)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="pyinverse", description="Recover signals from y = A x + noise.")
    parser.add_argument("--version", action="version", version=f"pyinverse {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (deconvolve, estimators, experiments, bench):
        module.add_commands(commands)
    options = parser.parse_args(arguments)
    with warnings.catch_warnings(), _unwinding_on_termination():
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
