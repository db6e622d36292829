"""Batched factorisations and solvers."""

from .banded import BandedCholesky, cholesky_banded
from .cg import CGResult, cg
from .dense import Cholesky
from .errors import ConvergenceWarning, LinAlgError
from .hermitian import cholesky
from .sylvester import solve_lyapunov, solve_sylvester

__all__ = [
    "BandedCholesky",
    "CGResult",
    "Cholesky",
    "ConvergenceWarning",
    "LinAlgError",
    "cg",
    "cholesky",
    "cholesky_banded",
    "solve_lyapunov",
    "solve_sylvester",
]
