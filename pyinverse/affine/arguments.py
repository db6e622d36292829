"""The arguments that all estimators take, described once for their docstrings."""

import inspect
import textwrap
from typing import TypedDict

_DESCRIPTIONS = {
    "A": "The operator, or anything that `as_operator` takes.",
    "noise_weight": (
        "Whether Ω, the inverse of the noise's covariance, weighs the data. With it, the best map "
        "is LMMSE's for model moments. Without it, Ω is the identity."
    ),
    "moments": (
        '"model" trusts A and takes the noise as independent of the signal, and "empirical" does '
        'not. "auto" takes the one that is forecast to do better.'
    ),
    "shrinkage": 'How far covariances move towards isotropic ones: from 0 to 1, or "auto".',
    "solver": '"exact", or "gradient" for the paper\'s learned maps.',
    "noise": (
        'The family of the noise\'s covariance: "full", "diagonal", "isotropic", "stationary" or '
        '"autoregressive".'
    ),
    "tol": "The relative duality gap, or gain in risk per gradient step, at which a solver stops.",
    "max_iterations": "The most iterations that a solver may take.",
}


class EstimatorOptions(TypedDict, total=False):
    """The optional arguments of `LMMSE`."""

    moments: str
    shrinkage: str | float
    solver: str
    noise: str
    tol: float
    max_iterations: int


def with_shared_arguments[Class: type](cls: Class) -> Class:
    """Describes the constructor's arguments where the docstring has "{shared arguments}"."""
    entries = [
        textwrap.fill(f"{name}: {_DESCRIPTIONS[name]}", 88, subsequent_indent=" " * 8)
        for name in inspect.signature(cls).parameters
    ]
    docstring = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = docstring.replace("{shared arguments}", "\n    ".join(entries))
    return cls
