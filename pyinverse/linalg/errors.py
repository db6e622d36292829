"""What solvers raise and warn."""

import contextlib
import os
import sys
import warnings

import numpy as np
from numpy.linalg import LinAlgError

from ..arrays import Shape

__all__ = ["ConvergenceWarning", "LinAlgError", "member_name", "warn_unconverged"]

# A context manager that decorates a function leaves a frame among the package's own.
_INSIDE = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__)


class ConvergenceWarning(RuntimeWarning):
    """An iteration stopped short of its tolerance, or chains did not mix.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=pi.ConvergenceWarning):
        ...     pi.linalg.cg(np.diag([1, 2, 3]), np.ones(3), max_iterations=1).converged
        False
    """


def warn_unconverged(message: str) -> None:
    """Warn, pointing at the caller's line however deep in the package this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)


def member_name(name: str, flat_index: int, batch: Shape) -> str:
    """Such as "a[3, 1]", or just "a" where there is no batch."""
    if not batch:
        return name
    return f"{name}[{', '.join(str(int(i)) for i in np.unravel_index(flat_index, batch))}]"
